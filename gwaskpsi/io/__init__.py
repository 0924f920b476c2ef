"""Files in, checked arrays and frames out."""
