"""The verdict on calibration, on p-values whose law is known."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from gwaskpsi.reporting.verdict import judge

GENES, OVERLAP = 20_000, 10


def null_p(seed=0, count=GENES):
    """Uniform p-values that go together as those of overlapping windows do."""
    noise = np.random.default_rng(seed).standard_normal(count + OVERLAP - 1)
    return ndtr(np.convolve(noise, np.ones(OVERLAP), "valid") / np.sqrt(OVERLAP))


def heavy_tail(share=0.02):
    """The median stays right, and so does λ_GC."""
    p = null_p()
    return np.where(p < share, p / 30, p)


def verdict(
    p,
    *,
    background=None,
    screened=0,
    h2=0.4,
    lambda_gc=1.0,
    n_samples=300,
    independent_gene_count=2000,
    **null,
):
    place = np.arange(len(p))
    genes = pd.DataFrame({"chrom": (place * 5 // len(p) + 1).astype(str), "start": place * 4000, "p": p})
    genes["locus"] = pd.Series(place // 50 + 1).where(p < 1e-6)
    genes = genes.assign(window_start=genes["start"], window_end=genes["start"] + 4000 * OVERLAP)
    run = {
        "inputs": {} if background is None or screened else {"gene_list": "list.txt"},
        "n_first_pass": screened,
        "n_significant": genes["locus"].count(),
        "threshold": 1e-6,
        "settings": {"alpha": 0.05, "structure": null.get("structure", "lmm")},
        "n_corrected": len(p),
        "primary": "omnibus",
        "n_samples": n_samples,
        "h2": h2,
        "lambda_gc": {"skat": lambda_gc},
        "n_lambda_gc_apart": independent_gene_count,
        "null": {"trait_type": "continuous", "structure": "lmm", "transform": "rint"} | null,
    }
    listed = genes[:0] if background is None else genes.drop(columns="p").assign(p_skat=background)
    return judge(run, genes.assign(driver="interaction").sort_values("p"), listed)


def test_calibrated_scans_are_seldom_doubted():
    headlines = Counter(verdict(null_p(seed)).headline for seed in range(40))
    assert headlines["Well calibrated"] >= 36 and not headlines["Inflated"]


def test_a_few_strong_loci_are_no_inflation():
    p = null_p()
    for first in (1000, 7000, 15_000):
        p[first : first + 150] = 1e-4
        p[first + 70 : first + 80] = 1e-12
    assert verdict(p).headline == "Well calibrated"
    assert "away from the top loci" in verdict(p).evidence


def test_the_tail_decides_and_not_the_median():
    found = verdict(heavy_tail())
    assert (found.level, found.headline) == ("bad", "Inflated")
    assert verdict(null_p(), lambda_gc=1.6).level == "good"
    assert verdict(null_p() / 2.5).headline == "Mildly inflated"


def test_an_excess_in_a_few_long_runs_is_only_doubtful():
    p = null_p()
    p[3000:3070] = p[12_000:12_070] = 5e-4
    assert verdict(p).headline == "Possibly inflated"


def test_an_empty_tail_is_conservative():
    found = verdict(np.maximum(null_p(), 2e-3), trait_type="binary")
    assert found.headline == "Conservative" and "binary" in found.advice
    assert found.evidence.startswith("Of 20,000 genes, 0 have p < 0.001.")


def test_more_loci_than_the_samples_can_show():
    p = null_p()
    p[500::1500] = 1e-9
    found = verdict(p, n_samples=100)
    assert found.level != "good" and "13 separate loci" in found.evidence
    assert verdict(p, n_samples=5000).level == "good"


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"structure": "none"}, "--structure lmm"),
        ({"transform": "none"}, "--transform rint"),
        ({"h2": 0.9999}, "at its upper bound. The likely cause is samples that are more alike"),
        ({"lambda_gc": 1.7}, "highly polygenic trait, or a missing covariate"),
        ({"lambda_gc": 1.7, "h2": 0.0}, "cause is a missing covariate"),
        ({}, "commonest driver of these genes is interaction"),
    ],
)
def test_the_likely_cause(facts, cause):
    assert cause in verdict(heavy_tail(), **facts).advice


def test_an_excess_on_one_chromosome_is_named():
    p = np.where(np.arange(GENES) >= 0.8 * GENES, heavy_tail(0.1), null_p())
    assert "on chromosome 5" in verdict(p).advice


def test_h2_at_its_cap_is_remarked_on_in_a_sound_scan():
    assert "upper bound" in verdict(null_p(), h2=0.9999).advice
    assert verdict(null_p()).advice == ""


def test_a_list_is_judged_by_its_background():
    assert verdict(heavy_tail(), background=null_p()).level == "good"
    assert verdict(null_p(), background=heavy_tail()).level == "bad"


def test_a_screened_scan_is_judged_by_its_own_far_tail():
    p = np.where(null_p() < 2e-3, null_p(), 0.5)
    assert verdict(p).headline == "Conservative"
    assert verdict(p, screened=GENES, background=heavy_tail()).level == "good"
    assert verdict(heavy_tail(), screened=GENES, background=null_p()).level == "bad"


def test_too_few_genes():
    assert verdict(null_p(count=150) / 100).level == "unknown"


def test_a_very_high_lambda_is_never_mild():
    for p, structure in ((null_p() / 2.5, "lmm"), (null_p(), "pcs")):
        actual = verdict(p, lambda_gc=4.55, structure=structure)
        assert actual.headline == "Inflated" and "4.5 times" in actual.evidence
    # On 20 independent genes, chance alone gives such a median.
    assert verdict(null_p(), lambda_gc=2.5, structure="pcs", independent_gene_count=20).level == "good"


def test_advice_for_a_large_sample_can_be_followed():
    assert "at most 20,000 samples" in verdict(heavy_tail(), structure="pcs", n_samples=25_000).advice
