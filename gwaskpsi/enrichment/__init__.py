"""Competitive tests of gene sets on a finished scan."""
