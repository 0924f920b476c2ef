"""Kernel selection and post-selection inference (Slim et al. 2019). Knows no genetics."""
