"""Windows around genes, blocks of their genotypes, and clusters of SNPs. Nothing here knows a trait."""
