"""What surrounds the pipeline: its plan, workers, shards, locks and stored parts."""
