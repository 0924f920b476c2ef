"""The first pass against the tests of single genes, and the threshold against null scans."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from windows import block_of

import gwaskpsi
from gwaskpsi.association.methods import METHODS
from gwaskpsi.association.search import Windows
from gwaskpsi.null import fit_null
from gwaskpsi.null.discrete import Law
from gwaskpsi.null.tails import Tails
from gwaskpsi.settings import Settings
from gwaskpsi.simulation import Design, simulate


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("method", [method for method in METHODS if method.draw_effect], ids=lambda m: m.name)
def test_a_first_pass_is_the_full_test_where_that_is_small_and_never_much_smaller(method, binary):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, rng.uniform(0.05, 0.3, 90), (250, 90)).astype(float)
    dosages[:, 40:46] = 2 * (rng.random((250, 6)) < 0.08)
    y = 2.0 * dosages[:, 40:44].any(axis=1) + rng.normal(size=250)
    block = block_of(dosages, fit_null((y > 1.5) * 1.0 if binary else y, settings=Settings()))
    begin = np.arange(0, 70, 3)
    rough = method.first_pass(block, Windows(begin, begin + 20, 2e-3, 2000))
    full = np.array([method.test(block.gene(np.arange(a, a + 20)), Settings()).log_p for a in begin])
    small = full < np.log(1e-5)
    assert 0 < small.sum() < len(begin)
    np.testing.assert_allclose(rough[small], full[small], atol=0.5)
    assert (np.exp(rough) > np.minimum(0.6 * np.exp(full), 0.3)).all()


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    design = Design(samples=200, snps=1500, genes=150, spacing=2000, planted=2, effect=0.2, traits=2, seed=3)
    return simulate(tmp_path_factory.mktemp("screen") / "panel", design).inputs | {"trait": "trait1"}


def test_the_screen_keeps_the_significant_genes_and_their_p_values(panel):
    full, screened = (gwaskpsi.scan(**panel, screen=screen)["trait1"] for screen in (False, True))
    assert screened.run["threshold"] == full.run["threshold"] > 0.05 / 150
    assert 0 < screened.run["n_first_pass"] < 150 == screened.genes["p"].notna().sum()
    both = full.genes.merge(screened.genes, on="gene")
    found = both[both["p_genome_x"] < 0.05]
    assert len(found) and found["p_y"].to_numpy() == pytest.approx(found["p_x"].to_numpy(), rel=1e-3)
    assert full.loci["candidate"].tolist() == screened.loci["candidate"].tolist()
    assert set(screened.tests["gene"]) == set(
        screened.genes["gene"][screened.genes["driver"] != "first_pass"]
    )


def test_a_trait_does_not_depend_on_the_others_or_on_the_workers(panel):
    sheet = pd.read_csv(panel["pheno"], sep="\t")
    rng = np.random.default_rng(0)
    sheet = sheet.assign(
        **{f"x{i}": np.where(rng.random(200) < 0.1 * (i % 2), np.nan, rng.random(200)) for i in range(6)}
    )
    options = panel | {"pheno": sheet, "screen": True}
    together = gwaskpsi.scan(**options | {"trait": "all"}, jobs=2)
    for name in ("trait1", "x3"):
        alone = gwaskpsi.scan(**options | {"trait": name})[name]
        pd.testing.assert_frame_equal(alone.genes, together[name].genes, rtol=1e-12, atol=0)


def test_p_genome_is_the_chance_of_so_small_a_p_value_in_a_null_scan(panel):
    """Ten genes share each SNP, so Bonferroni's correction would fail this."""
    ids = pd.read_csv(panel["pheno"], sep="\t").iloc[:, :2]
    values = np.random.default_rng(1).normal(size=(200, 60))
    genes = pd.read_csv(panel["genes"], sep="\t")
    genes = pd.concat(
        [genes.assign(gene=genes["gene"] + f"_{i}", end=genes["end"] + 1500 * i) for i in range(4)]
    )
    options = panel | {
        "pheno": ids.join(pd.DataFrame(values).add_prefix("t")),
        "genes": genes,
        "trait": "all",
    }
    results = gwaskpsi.scan(**options, methods="acat", screen=True, structure="none", alpha=1e-3)
    best = pd.DataFrame([result.genes.iloc[0] for result in results.values()])
    assert stats.kstest(best["p_genome"], "uniform").pvalue > 0.01
    assert stats.kstest(best["p_bonferroni"], "uniform").pvalue < 1e-6


@pytest.mark.parametrize("carriers", [3, 5, 8, 20])
def test_the_share_of_a_level_that_ranks_attain_is_that_of_permutations(carriers):
    n, p = 50, 5e-4
    values, feature = stats.norm.ppf((np.arange(n) + 0.5) / n), (np.arange(n) < carriers) - carriers / n
    draws = np.random.default_rng(0).permuted(np.tile(values, (400_000, 1)), axis=1)
    level = Tails(n - 1).quantile(p, 1)
    counted = np.mean((n - 1) * (draws @ feature) ** 2 / (values @ values * (feature @ feature)) > level) / p
    share = Law.empirical(values, 0.1, 0.0, None).attained_share(feature, level**0.5, n - 1)
    # At the edge of the range the saddlepoint errs upward, which makes the threshold stricter.
    assert counted - 0.2 < share < counted + (0.3 if carriers == 3 else 0.2)


def test_the_share_of_a_level_that_few_cases_attain_is_the_hypergeometric_one():
    """For one number of carriers the exact share is a sawtooth in the level, so their mean is compared."""
    shares, exact = np.mean([attained(carriers) for carriers in range(5, 41)], axis=0)
    assert shares == pytest.approx(exact, abs=0.08)


def attained(carriers):
    n, cases, levels = 162, 16, np.geomspace(3e-8, 3e-6, 15)
    model, counts = (
        fit_null((np.arange(n) < cases) * 1.0, settings=Settings()),
        np.arange(min(carriers, cases) + 1),
    )
    rows = np.arange(n)[:, None]
    whitened = model.whiten((rows < counts) | ((rows >= cases) & (rows < cases + carriers - counts)))
    tails, weights = Tails(model.dof), model.whitener.observation_weights(whitened)[:, 0]
    p = np.exp(tails.projection(model.score(whitened) ** 2 / (whitened**2).sum(axis=0), 1))
    exact = [stats.hypergeom.pmf(counts, n, cases, carriers)[p <= level].sum() / level for level in levels]
    shares = [
        model.law.attained_share(weights, tails.quantile(level, 1) ** 0.5, model.dof) for level in levels
    ]
    return np.mean(shares), np.mean(exact)
