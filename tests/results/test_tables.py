"""Ranks, corrections and concordance, on findings small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gwaskpsi.association.block import FINDINGS, as_tables
from gwaskpsi.results.concordance import concordance_table, lambda_gc
from gwaskpsi.results.tables import correct, gene_tables, rank_genes

# SNP i lies at 1000 (i + 1), and gene i from 100 to 200 bases after it.
# Each gene: its SNPs, its lead SNP, and its log p-value.
GENES = {
    "best": ([0, 1], 1, -2000.0),
    "holds": ([1, 2], 2, -30.0),  # its window holds the best gene's lead SNP
    "linked": ([3, 4], 4, -20.0),  # its lead SNP is in LD with the best gene's
    "chained": ([4, 5], 5, -25.0),  # linked only to genes that the best one takes
    "weak": ([1, 6], 1, -1.0),
    "undefined": ([7], 7, np.nan),
}


@pytest.fixture(scope="module")
def tables():
    pos = 1000 * np.arange(1, 9)
    snps = pd.DataFrame(
        {"snp": [f"s{i}" for i in range(8)], "chrom": "1", "pos": pos, "frequency": pos / 1e4}
    )
    genes = pd.DataFrame({"gene": [*GENES, "empty", "unlisted"], "start": pos + 100, "end": pos + 200})
    genes.loc[7, ["start", "end"]] = 5990, 6010
    genes = genes.assign(
        name=genes["gene"],
        chrom="1",
        strand="+",
        description="",
        window_start=1,
        window_end=2,
        n_snps=2,
        window=[*range(6), -1, 0],
        status=[""] * 6 + ["no SNPs", ""],
        requested=genes["gene"] != "unlisted",
        background=False,
    )
    rows = {name: [] for name in FINDINGS}
    for window, (_, lead, log_p) in enumerate(GENES.values()):
        rows["windows"].append((window, "ok", 2, lead, "a", np.array([lead, 0])))
        rows["tests"].append((window, "a", "", 1.0, log_p, 0.0, "spans all" if np.isnan(log_p) else ""))
    found = as_tables(rows)
    ranked, _ = correct(rank_genes(genes, snps, found, ["a"], "a"), 2.5, "genome", 0.05)
    return gene_tables(ranked.assign(locus=None, probability=None), snps, found, 9)


def test_ranks_and_corrections_count_only_tested_genes(tables):
    genes = tables["genes"]
    assert genes["gene"].tolist() == ["best", "holds", "chained", "linked", "weak", "undefined", "empty"]
    assert genes["status"].tolist() == ["ok"] * 5 + ["spans all", "no SNPs"]
    p = genes["p"][:5].to_numpy()
    assert genes["p_bonferroni"][:5].to_numpy() == pytest.approx(np.minimum(5 * p, 1), abs=0)
    assert genes["q"][:5].to_numpy() == pytest.approx(stats.false_discovery_control(p), abs=0, rel=1e-12)
    assert genes.loc[5:, ["rank", "p", "q"]].isna().all(axis=None)
    assert genes["lead_distance"][:3].tolist() == [800, 800, 1800]


def test_a_p_value_too_small_for_a_double_keeps_its_logarithm(tables):
    best = tables["genes"].iloc[0]
    assert 0 < best["p"] < 1e-300
    assert best["neg_log10_p"] == pytest.approx(2000 / np.log(10))


@pytest.mark.parametrize(
    "correction, column", [("genome", "p_genome"), ("bonferroni", "p_bonferroni"), ("fdr", "q")]
)
def test_the_threshold_is_where_the_corrected_p_value_passes_alpha(correction, column):
    p = np.r_[np.sort(np.random.default_rng(0).random(500) ** 4), np.nan]
    genes, threshold = correct(pd.DataFrame({"p": p}), 40.0, correction, 0.05)
    assert genes["p_genome"][:500].to_numpy() == pytest.approx(stats.beta.cdf(p[:500], 1, 40))
    assert (p < threshold).tolist() == (genes[column] < 0.05).tolist() == genes["significant"].tolist()


def test_concordance_is_tau_b_by_size_without_single_clusters():
    rng = np.random.default_rng(0)
    log_p = pd.DataFrame(-rng.integers(8, size=(40, 2)), columns=["a", "b"], dtype=float).assign(flat=0.0)
    log_p.loc[::9, "b"] = np.nan
    genes = pd.DataFrame({"n_snps": np.arange(40), "n_clusters": [1] * 5 + [6] * 35})
    table = concordance_table(log_p, genes, 20).set_index(["group", "method_a", "method_b"])
    for group, rows in {"small": log_p[5:20], "large": log_p[20:], "all": log_p[5:]}.items():
        a, b = (
            np.sign(np.subtract.outer(column, column)) for column in rows.dropna()[["a", "b"]].to_numpy().T
        )
        tau = (a * b).sum() / np.sqrt((a**2).sum() * (b**2).sum())
        assert table.loc[group, "a", "b"].tolist() == pytest.approx([tau, len(a)])
        assert np.isnan(table.at[(group, "a", "flat"), "tau"])


@pytest.mark.parametrize("inflation", [0.5, 1.0, 3.0])
def test_lambda_gc_recovers_a_known_inflation(inflation):
    p = stats.chi2.sf(inflation * stats.chi2.isf(np.linspace(0.001, 0.999, 101), 1), 1)
    assert lambda_gc(np.append(p, np.nan)) == pytest.approx(inflation)
    assert lambda_gc(np.array([np.nan])) is None
