"""Guards on a gene's `p`: its formula, its values on the example, and its tail under the null."""

from pathlib import Path

import calibration
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from trials import Panel

import gwaskpsi
from gwaskpsi.association.methods import method_table
from gwaskpsi.settings import Settings
from gwaskpsi.simulation import Design, simulate

EXAMPLE = Path(__file__).parents[2] / "data" / "example"
# After a deliberate change of the tests, write it again from the columns of the example's genes.tsv.
PINNED = Path(__file__).with_name("example_omnibus.tsv")


@pytest.fixture(scope="module")
def genes():
    tables = {name: f"{EXAMPLE}.{name}.tsv" for name in ("genes", "pheno", "covar")}
    (result,) = gwaskpsi.scan(bfile=EXAMPLE, **tables).values()
    return result.genes.set_index("gene").dropna(subset="p")


def test_p_is_the_weighted_cauchy_combination_of_its_parts(genes):
    weights = pd.Series(method_table(Settings())["omnibus"].parts).add_prefix("p_")
    parts = genes[weights.index].clip(upper=0.99)
    statistic = (weights / np.tan(np.pi * parts)).sum(axis=1) / (weights * parts.notna()).sum(axis=1)
    assert (genes["p"] < 1e-3).sum() >= 5
    np.testing.assert_allclose(genes["p"], np.arctan2(1, statistic) / np.pi, rtol=0.01)


def test_the_example_keeps_its_values(genes):
    pinned = pd.read_csv(PINNED, sep="\t", index_col="gene")["neg_log10_p"]
    assert (pinned > 3).sum() >= 5
    # The sampled tests may differ by their standard errors.
    np.testing.assert_allclose(genes["neg_log10_p"][pinned.index], pinned, atol=0.05)


def test_the_tail_below_one_in_a_thousand_is_uniform(tmp_path):
    design = Design(samples=100, snps=4000, spacing=10_000, planted=0)
    panel = Panel.read(simulate(tmp_path / "panel", design).bfile)
    p = calibration.null_tests(panel, "normal", 8, 800, methods="omnibus", screen=True)["omnibus"].dropna()
    assert len(p) > 6000
    assert 2 <= (p < 1e-3).sum() <= stats.binom.ppf(0.999, len(p), 1e-3)
    assert (p < 2e-5).sum() <= stats.binom.ppf(0.999, len(p), 2e-5)
