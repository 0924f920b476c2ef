"""Loci in crosses, whose LD reaches tens of megabases."""

import numpy as np
import pytest
from validation import crosses

import gwaskpsi


def test_the_interval_holds_every_snp_in_tight_ld_with_the_lead(tmp_path):
    rng = np.random.default_rng(0)
    inputs = crosses.simulate_study(rng, tmp_path / "panel", "RIL", 7500, False, 100, 6)
    results = gwaskpsi.scan(**inputs, methods="acat", screen=True)
    assert sum(len(result.loci) == 1 for result in results.values()) >= 5
    for gene, result in results.items():
        for locus in result.loci.itertuples():
            snps = result.locus_snps.query("locus == @locus.locus")
            # On a side that stops short of the chromosome's end, LD has decayed at the last SNP.
            assert snps["r2"].iat[0] < 0.6 or snps["pos"].iat[0] < 1e6
            assert snps["r2"].iat[-1] < 0.6 or snps["pos"].iat[-1] > crosses.CHROMOSOME_BASES - 1e6
            assert gene in set(result.candidates["gene"])
            assert snps.loc[snps["p"].idxmin(), "p"] == snps.set_index("snp").at[locus.lead_snp, "p"]


@pytest.mark.parametrize(("population", "density"), [("F2", "dense"), ("NAM", "sparse"), ("MAGIC", "dense")])
def test_one_untyped_qtl_is_one_locus_whose_set_holds_the_gene(population, density):
    table = crosses.measure_loci(np.random.default_rng(0), population, density, False, 12, methods="acat")
    assert table["in_interval"].all()
    assert table["covered"].sum() >= 9 and table["one_locus"].sum() >= 10
