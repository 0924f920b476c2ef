"""The methods paragraph, and what a scan without a hit could have found."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t

from gwaskpsi.reporting.findings import detectable_variance
from gwaskpsi.reporting.paragraph import methods_paragraph
from gwaskpsi.settings import Settings


@pytest.mark.parametrize(("n", "level"), [(30, 1e-4), (84, 1e-7), (1000, 1e-6)])
def test_a_snp_with_the_detectable_variance_is_found_four_times_in_five(n, level):
    rng, share = np.random.default_rng(0), detectable_variance(n, level)
    x = np.resize([-1.0, 1.0], n)
    y = np.sqrt(share) * x + np.sqrt(1 - share) * rng.standard_normal((2000, n))
    r = (y @ x / n) / y.std(axis=1)
    assert np.mean(2 * t.sf(r * np.sqrt((n - 2) / (1 - r**2)), n - 2) < level) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("correction", "phrase"),
    [
        ("genome", "significant at p < 0.0012, the threshold that holds the chance of any false gene"),
        ("bonferroni", "Bonferroni-corrected level of 0.05 (p < 0.0012)"),
        ("fdr", "false discovery rate of 0.05 (Benjamini and Hochberg 1995), which gave p < 0.0012"),
    ],
)
def test_the_paragraph_follows_the_threshold_the_scope_and_the_null_models_additions(
    usual, correction, phrase
):
    run = usual.result.run
    run = run | {
        "threshold": 0.0012,
        "scope": "chromosome 3",
        "settings": run["settings"] | {"correction": correction},
        "null": run["null"] | {"adjustments": ["Sex was a covariate."]},
    }
    text, _ = methods_paragraph(replace(usual.result, run=run))
    assert (
        phrase in text
        and "not genome-wide: it covers chromosome 3" in text
        and "Sex was a covariate." in text
    )


def test_the_paragraph_of_a_default_scan(usual):
    text, references = methods_paragraph(usual.result)
    run = usual.result.run
    for phrase in (
        "60 genes for association with trait in 300 samples",
        "within 20 kb",
        "leaving out the tested chromosome",
        f"h² = {run['h2']:.2f}",
        f"at least {run['size_threshold']} SNPs",
        "the set of the selected kernels",
        "standard error of 30%",
        f"p < {run['threshold']:.2g}",
    ):
        assert phrase in text
    assert all(reference.split()[0] in text for reference in references)
    assert {"Slim", "Liu", "Wu"} <= {reference.split()[0] for reference in references}


def test_the_paragraph_follows_other_settings(usual):
    settings = Settings.from_options(preset="paper", upstream="2kb", downstream=500, condition="snp7", seed=4)
    null = usual.result.run["null"] | {"structure": "pcs", "n_pcs": 7, "transform": "none"}
    run = usual.result.run | {"settings": settings.to_json(), "null": null, "primary": "kernelpsi"}
    text, _ = methods_paragraph(replace(usual.result, run=run))
    for phrase in (
        "above 0.1",
        "2 kb upstream to 500 bp downstream",
        "not transformed",
        "genotypes at snp7",
        "7 principal components",
        "σ = 1",
        "unbiased HSIC",
        "two-sided",
        "the order of the selected kernels",
        "seed 4",
    ):
        assert phrase in text
    assert "mixed model" not in text


def test_the_paragraph_names_only_what_was_run(awkward):
    text, references = methods_paragraph(awkward.result)
    assert (
        "p-value is that of the sequence kernel" in text
        and "No correction was made for population structure" in text
    )
    assert "cluster" not in text and "Monte Carlo" not in text
    assert [reference.split()[0] for reference in references] == ["Benjamini", "Wu"]
