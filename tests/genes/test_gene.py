"""One gene's clusters and tests, against the same computed from dense kernels."""

import numpy as np
import pytest
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from windows import block_of

from gwaskpsi import InputError, analyse_gene, kernel_psi, kernels
from gwaskpsi.association.methods import method_table
from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings
from gwaskpsi.simulation import simulate_dosages


def gene(samples=90, snps=40, seed=0, inbred=False, effect=0.4):
    dosages = simulate_dosages(samples, snps, inbred=inbred, seed=seed).astype(float)
    dosages = dosages[:, np.abs(dosages.mean(axis=0) - 1) <= 0.88]
    noise = np.random.default_rng(seed).standard_normal(samples)
    return dosages, noise + effect * dosages[:, 3]


def assert_same(p, se, other_p, other_se):
    assert np.isnan(p) == np.isnan(other_p)
    assert not abs(p - other_p) > 4 * np.hypot(se, other_se) + 1e-4 * p


BUILDERS = {
    "ibs": kernels.ibs,
    "weighted_ibs": kernels.weighted_ibs,
    "linear": lambda x: kernels.linear(x) / x.shape[1],
    "gaussian": kernels.gaussian,
    "polynomial": lambda x: kernels.polynomial(x - x.mean(axis=0)),
}


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"inbred": True, "snps": 120}, {}),
        ({"samples": 30, "snps": 200}, {}),
        *(({}, {"kernel": kernel}) for kernel in list(BUILDERS)[1:]),
        ({}, {"score": "unbiased", "condition_on": "order", "two_sided": True}),
        ({}, {"score": "krr", "strategy": "forward", "condition_on": "order", "penalty": 2.0}),
    ],
)
def test_low_rank_factors_give_what_dense_kernels_give(shape, options):
    dosages, y = gene(**shape)
    options = options | {"precision": 0.05}  # coarser estimates are skewed, and four errors is then less rare
    fit = analyse_gene(dosages, y, transform="none", **options)
    options = {"condition" if name == "condition_on" else name: value for name, value in options.items()}
    build = BUILDERS[options.pop("kernel", "ibs")]
    grams = [build(dosages[:, snps]) for snps in fit.clusters]
    large = len(fit.snps) >= 58
    assert len(grams) == (12 if large else 6)
    for size in (*Settings().n_select[large], "adaptive", None):
        dense = kernel_psi(y, grams, size or len(grams), **options | ({} if size else {"condition": "set"}))
        for name in dense.p:
            method = f"{name}_{size}" if size else name
            assert fit.selected[method] == (dense.selected if size else [])
            assert fit.statistic[method] == pytest.approx(
                dense.statistic[name], rel=1e-5, abs=1e-7, nan_ok=True
            )
            assert_same(fit.p[method], fit.se[method], dense.p[name], dense.se[name])


def test_skat_is_the_whole_window_s_kernel_against_simulation():
    dosages, y = gene(effect=0.2)
    fit, kernel = analyse_gene(dosages, y, transform="none", methods="skat"), kernels.ibs(dosages)
    draws = np.vstack([y, np.random.default_rng(1).standard_normal((40_000, len(y)))])
    draws -= draws.mean(axis=1, keepdims=True)
    ratios = ((draws @ kernel) * draws).sum(axis=1) / (draws**2).sum(axis=1)
    assert stats.binomtest(int((ratios[1:] >= ratios[0]).sum()), 40_000, fit.p["skat"]).pvalue > 1e-3


def test_clusters_are_scipy_s_average_linkage():
    dosages, y = gene(samples=300, snps=100, seed=2)
    labels = fcluster(linkage(1 - (1 - pdist(dosages.T, "correlation")) ** 2, "average"), 12, "maxclust")
    expected = sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))
    assert analyse_gene(dosages, y, methods="hsic").clusters == expected


def test_a_window_gives_the_same_with_its_block_s_products_as_with_its_own():
    dosages, y = gene(samples=1100, snps=120, effect=0.1)
    model, columns = fit_null(y, settings=Settings()), np.delete(np.arange(10, 70), 7)
    shared, own = (block_of(np.tile(dosages, copies), model).gene(columns) for copies in (1, 3))
    np.testing.assert_allclose(shared.ld, np.corrcoef(dosages[:, columns].T), atol=1e-12)
    np.testing.assert_allclose(shared.cov, own.cov, atol=1e-8)
    assert shared.samples.shares_products and not own.samples.shares_products


def test_identical_snps_count_as_one():
    dosages, y = gene()
    fit = analyse_gene(np.column_stack([dosages[:, 0], dosages[:, 20], 2 - dosages[:, 0]]), y)
    assert fit.clusters == [[0, 2], [1]]
    assert fit.note["hsic_4"] == "too few clusters" and fit.p["hsic_2"] == fit.p["hsic"]


def test_with_one_inbred_snp_the_tests_are_the_t_test():
    dosages, y = gene(inbred=True)
    fit = analyse_gene(dosages[:, 3], y, transform="none")
    expected = stats.linregress(dosages[:, 3], y).pvalue
    for method in ("skat", "acat", "pcr", "hsic_1", "kpcr_adaptive"):
        assert fit.p[method] == pytest.approx(expected, rel=1e-5)
    assert_same(fit.p["krr_1"], fit.se["krr_1"], expected, 0)


@pytest.mark.parametrize("seed", range(4))
def test_kernelpsi_is_the_cauchy_combination_and_every_error_is_within_the_precision(seed):
    fit = analyse_gene(*gene(seed=seed, snps=30 + 30 * seed, effect=0.2 * seed))
    p = np.array([fit.p[name] for name in method_table(Settings())["kernelpsi"].parts])
    expected = stats.cauchy.sf(np.nanmean(stats.cauchy.isf(np.minimum(p, 0.99))))
    assert fit.p["kernelpsi"] == pytest.approx(expected)
    for name, p in fit.p.items():
        assert 0 < fit.se[name] <= min(0.1 * p, 0.025) * (1 + 1e-9) or (np.isnan(p) and fit.note[name])


def test_missing_calls_traits_and_covariates():
    dosages, y = gene()
    rng = np.random.default_rng(3)
    dosages[rng.random(dosages.shape) < 0.02] = np.nan
    covariate, holed = rng.standard_normal(len(y)), y.copy()
    holed[0] = covariate[1] = np.nan
    fit, same = analyse_gene(dosages, holed, covariate), analyse_gene(2 - dosages[2:], y[2:], covariate[2:])
    assert fit.clusters == same.clusters
    for name in fit.p:
        assert_same(fit.p[name], fit.se[name], same.p[name], same.se[name])


def test_a_gene_that_cannot_be_tested_has_a_status():
    dosages, y = gene()
    assert analyse_gene(np.zeros((len(y), 3)), y).status == "no SNPs"
    explained = analyse_gene(dosages[:, 3] > 0, y, dosages[:, 3] > 0)
    assert explained.status != "ok" and np.isnan(list(explained.p.values())).all()


def test_a_perfect_fit_has_a_p_value():
    dosages, y = gene(inbred=True, effect=1e9)
    fit = analyse_gene(dosages, y, transform="none")
    assert min(fit.neg_log10_p[name] for name in ("omnibus", "kernelpsi", "skat")) > 8
    assert not any("null outcome" in note or "precision" in note for note in fit.note.values())


def test_a_huge_effect_has_no_floor():
    dosages, y = gene(samples=3000, effect=6, inbred=True)
    fit = analyse_gene(dosages, y, transform="none")
    assert fit.neg_log10_p["omnibus"] > 400 and fit.neg_log10_p["krr_adaptive"] > 400 and fit.p["omnibus"] > 0
    # So far out, the selection costs about the inverse of its own probability.
    alone = analyse_gene(
        dosages[:, fit.clusters[fit.selected["hsic_1"][0]]], y, transform="none", methods="skat"
    )
    assert 0 < alone.neg_log10_p["skat"] - fit.neg_log10_p["hsic_1"] < 2
    assert 3 in fit.driver_snps and "precision not reached" not in fit.note.values()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g, y: (g[1:], y), "a row a sample"),
        (lambda g, y: (g - 1, y), "outside 0 to 2"),
        (lambda g, y: (g, 0 * y), "constant"),
        (lambda g, y: (g, y, None, np.triu(np.ones((len(y), len(y))))), "symmetric"),
    ],
)
def test_bad_arrays_are_named(change, message):
    with pytest.raises(InputError, match=message):
        analyse_gene(*change(*gene()))
