"""One test for each gene over several traits."""
