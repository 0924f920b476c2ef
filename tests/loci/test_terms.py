"""Each effect belongs to the term that its row names."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gwaskpsi
from gwaskpsi.cli.closing import describe
from gwaskpsi.reporting.api import write_report

SAMPLE_COUNT, SNP_COUNT = 400, 60
PLAIN = {"structure": "none", "transform": "none", "null_model": "plain", "window": 0}


def make_inputs(calls, **traits):
    """Gene G<k> holds the SNPs 6k to 6k + 5, and the counted allele of each SNP is T."""
    sample_ids, snp_ids = (
        [f"i{index}" for index in range(len(calls))],
        [f"s{index}" for index in range(SNP_COUNT)],
    )
    positions = 1000 * np.arange(1, SNP_COUNT + 1)
    genes = {"gene": [f"G{index}" for index in range(10)], "start": positions[::6], "end": positions[5::6]}
    return {
        "genotypes": pd.DataFrame(calls, sample_ids, snp_ids),
        "map": pd.DataFrame({"snp": snp_ids, "chrom": "1", "pos": positions}),
        "genes": pd.DataFrame(genes).assign(chrom="1"),
        "pheno": pd.DataFrame({"IID": sample_ids, **traits}),
        "trait": "all",
    } | PLAIN


@pytest.mark.parametrize(
    ("compute_term", "label"),
    [
        (lambda a, b: (a - a.mean()) * (b - b.mean()), "(product of centred copies)"),
        (lambda a, b: 1.0 * ((a > 0) != (b > 0)), "carrier of exactly one of"),
        (lambda a, b: 1.0 * ((a > 0) & (b > 0)), "carrier of s13"),
    ],
)
def test_an_interaction_has_its_own_effect_and_variance(compute_term, label, rng):
    calls = rng.binomial(2, 0.3, (SAMPLE_COUNT, SNP_COUNT)).astype(float)
    term = compute_term(calls[:, 13], calls[:, 16])
    y = 0.8 * term / term.std() + rng.standard_normal(SAMPLE_COUNT)
    (locus,) = gwaskpsi.scan(**make_inputs(calls, y=y), methods="omnibus")["y"].loci.itertuples()
    fit = stats.linregress(term, y)
    assert label in locus.effect_term and "s13 " in locus.effect_term and "s16 " in locus.effect_term
    assert locus.lead_snp in ("s13", "s16")
    assert (locus.effect_plain, locus.effect_se) == pytest.approx((fit.slope, fit.stderr), rel=1e-3)
    assert locus.variance_explained == pytest.approx(fit.rvalue**2, rel=0.01)


def test_a_burden_is_never_printed_per_allele_of_a_snp(rng, tmp_path):
    calls = rng.binomial(2, 0.4, (SAMPLE_COUNT, SNP_COUNT)).astype(float)
    calls[:, 18:23] = np.arange(SAMPLE_COUNT)[:, None] % 40 == np.arange(5)
    burden = calls[:, 18:23].sum(axis=1)
    y = 2.2 * burden + rng.standard_normal(SAMPLE_COUNT)
    effects = pd.DataFrame(
        {"snp": [f"s{index}" for index in range(18, 23)], "gene": "G3", "consequence": "stop_gained"}
    )
    result = gwaskpsi.scan(**make_inputs(calls, y=y), effects=effects, methods="omnibus", out=tmp_path)["y"]
    (locus,) = result.loci.itertuples()
    assert locus.effect_term == "damaged copy of G3"
    assert locus.effect_plain == pytest.approx(stats.linregress(burden, y).slope, rel=1e-3)
    page = write_report(tmp_path).read_text("utf-8")
    for text in (describe(result.folder), page, (result.folder / "tables" / "loci.tex").read_text("utf-8")):
        assert "per damaged copy of g3" in text.lower()
    assert "allele (frequency" not in page and "is not that of this SNP" in page


def test_every_effect_in_a_tetraploid_is_per_copy(rng):
    calls = rng.binomial(4, 0.4, (SAMPLE_COUNT, SNP_COUNT)).astype(float)
    a, b = 0.6 * calls[:, 20] + rng.standard_normal((2, SAMPLE_COUNT))
    results = gwaskpsi.scan(**make_inputs(calls, a=a, b=b), ploidy=4, methods="acat", joint=True)
    fit, snp = stats.linregress(calls[:, 20], a), results["a"].snps.set_index("snp").loc["s20"]
    locus, by_trait = results["a"].loci.iloc[0], results["joint"].trait_effects.iloc[0]
    for actual in (
        snp[["beta", "se"]],
        locus[["beta", "se"]],
        locus[["effect_plain", "effect_se"]],
        by_trait[["effect", "se"]],
    ):
        assert actual.tolist() == pytest.approx([fit.slope, fit.stderr], rel=1e-3)
    # The joint test's common effect is in standard deviations.
    common = results["joint"].snps.set_index("snp").at["s20", "beta"]
    assert common == pytest.approx(
        (fit.slope / a.std() + stats.linregress(calls[:, 20], b).slope / b.std()) / 2, rel=0.05
    )


def test_the_lead_snp_is_the_best_of_the_signal_even_outside_every_window(rng):
    calls = rng.binomial(2, 0.4, (SAMPLE_COUNT, SNP_COUNT)).astype(float)
    calls[100:, 20] = calls[100:, 40]
    y = calls[:, 40] + rng.standard_normal(SAMPLE_COUNT)
    result = gwaskpsi.scan(**make_inputs(calls, y=y), gene_list=["G3"], methods="acat")["y"]
    (locus,), fit = result.loci.itertuples(), stats.linregress(calls[:, 40], y)
    assert (locus.lead_gene, locus.lead_snp, locus.candidate) == ("G3", "s40", "G6")
    assert locus.effect_term == f"s40 {locus.effect_allele}"
    actual = result.snps.set_index("snp").loc["s40", ["beta", "p"]].tolist()
    assert actual == pytest.approx([fit.slope, fit.pvalue], rel=1e-3, abs=0)
