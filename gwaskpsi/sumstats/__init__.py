"""Gene tests from a GWAS's summary statistics and an LD reference."""
