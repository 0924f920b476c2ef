"""One gene's whitened features in, all its tests out, baselines included."""
