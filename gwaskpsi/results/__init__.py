"""Ranked tables and concordance, and the run folder that stores them."""
