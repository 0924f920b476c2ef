"""The tables of this stage and their columns, which docs/loci.md explains."""

_COLUMNS = {
    "loci": """locus chrom start end lead_gene lead_snp lead_pos nearest_gene effect_allele frequency beta
        beta_note p neg_log10_p n_genes genes selected_snps selected_genes candidate candidate_name
        candidate_probability n_candidates p_conditional se effect effect_low effect_high variance_explained
        effect_plain effect_se effect_unit other_allele interval_start interval_end conditioned_on
        effect_term""",
    "candidates": """locus gene name probability in_set distance description chrom start end strand
        consequences""",
    "haplotypes": "locus gene haplotype alleles n mean se samples snps raw_mean",
    "locus_genotypes": "locus snp genotype copies n mean se",
    "locus_samples": "locus sample value genotype haplotype",
    "locus_snps": "locus snp pos p neg_log10_p neg_log10_p_conditional r2",
    "locus_ld": "locus snp_a snp_b pos_a pos_b r2",
    "ld": "snp_a snp_b r2",
}
TABLES = {name: columns.split() for name, columns in _COLUMNS.items()}
