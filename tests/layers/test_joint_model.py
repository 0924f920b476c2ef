import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gwaskpsi.joint.gene import leading_components, ridge_tests, snp_tests
from gwaskpsi.joint.model import JointModel, correlation
from gwaskpsi.joint.traits import effective_traits, identical_traits
from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings

RAW = Settings(transform="none")


def families(rng, n=240, m=3000):
    """Centred dosages of sibships of eight, and their kinship."""
    parents = rng.binomial(1, 0.4, (n // 8, 2, 2, m))
    picks = rng.integers(2, size=(n, 2, 1, m))
    x = np.take_along_axis(np.repeat(parents, 8, axis=0), picks, axis=2).sum(axis=(1, 2)).astype(float)
    x -= x.mean(axis=0)
    return x, (x / x.std(axis=0)) @ (x / x.std(axis=0)).T / m


def joint(y, kinship):
    rows = [np.flatnonzero(np.isfinite(column)) for column in y.T]
    kinships = [None if kinship is None else kinship[np.ix_(own, own)] for own in rows]
    models = [fit_null(y[own, t], kinship=kinships[t], settings=RAW) for t, own in enumerate(rows)]
    model = JointModel(models, rows, kinship)
    model.models, model.rows = models, rows
    return model


def test_complete_traits_of_unrelated_samples_give_manova():
    from statsmodels.multivariate.manova import MANOVA

    rng = np.random.default_rng(0)
    x = families(rng, m=20)[0]
    y = rng.uniform(-1, 1, (240, 3)) @ [[1, 0.5, 0.3], [0, 1, -0.4], [0, 0, 1]] + 0.3 * x[:, :1]
    model = joint(y, None)
    found = snp_tests(model, model.features(x), np.ones(3))
    for snp in range(5):
        fit = MANOVA(y, np.c_[np.ones(240), x[:, snp]]).mv_test().results["x1"]["stat"]
        assert found.any[snp] == pytest.approx(np.log(fit.at["Pillai's trace", "Pr > F"]), rel=0.02)


def test_opposite_genetic_and_residual_correlations_are_found_and_the_tests_hold():
    rng = np.random.default_rng(1)
    x, kinship = families(rng)
    windows = [leading_components(x[:, a : a + 12]) for a in range(0, 3000, 60)]
    found, ridges, estimates = [], [], []
    for _ in range(10):
        genetic = x @ rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
        y = genetic / genetic.std(axis=0) + rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], 240)
        y[rng.random(240) < 0.25, 1] = np.nan
        model = joint(y, kinship)
        snps = model.features(x)
        found.append(snp_tests(model, snps, np.ones(2))[1:5])
        ridges += [ridge_tests(model, model.features(one), np.ones(2), RAW) for one in windows]
        estimates.append([correlation(matrix)[0, 1] for matrix in (model.genetic, model.residual)])
    np.testing.assert_allclose(np.median(estimates, axis=0), [0.8, -0.6], atol=0.2)
    np.testing.assert_allclose(np.mean(np.array(found) < np.log(0.01), axis=(0, 2)), 0.01, rtol=0.25)
    for outcomes in zip(*ridges, strict=True):
        assert stats.kstest([outcome.p for outcome in outcomes], "uniform").pvalue > 0.01


def test_the_covariance_of_the_scores_is_that_of_the_stacked_traits():
    rng = np.random.default_rng(2)
    x, kinship = families(rng, n=80, m=500)
    y = (x @ rng.normal(0, 0.06, 500))[:, None] + rng.uniform(-1.5, 1.5, (80, 2))
    y[:20, 0] = y[70:, 1] = np.nan
    model = joint(y, kinship)
    weights = np.zeros((2, 3, 80))
    for t, (null, own) in enumerate(zip(model.models, model.rows, strict=True)):
        weights[t][:, own] = null.whitener.transpose(null.whiten(x[own, :3])).T
    stacked = np.kron(model.genetic, kinship) + np.kron(model.residual, np.eye(80))
    scores = np.block([[weights[0], 0 * weights[0]], [0 * weights[1], weights[1]]])
    across = model.covariance(model.features(x[:, :3]), across=True)[0]
    np.testing.assert_allclose(
        correlation(across.reshape(6, 6)), correlation(scores @ stacked @ scores.T), atol=1e-3
    )
    within = model.covariance(model.features(x[:, :3]), across=False)[0]
    np.testing.assert_allclose(within[1], across[:, 1, :, 1], rtol=1e-4)


def test_one_swapped_value_does_not_make_its_rare_alleles_significant():
    rng = np.random.default_rng(3)
    y = rng.multivariate_normal([0, 0], [[1, 0.97], [0.97, 1]], 100)
    y[:2] = [[2.5, -2.5], [2.2, -2.0]]
    x = (rng.random((100, 400)) < 0.03).astype(float)
    x[:2] = 1
    model = joint(y, None)
    assert model.n_outliers >= 2
    assert np.median(snp_tests(model, model.features(x - x.mean(axis=0)), np.ones(2)).any) > np.log(1e-3)


def test_effective_traits_against_the_bivariate_normal():
    bound = stats.norm.isf(5e-7)
    grid = np.linspace(bound, bound + 4, 4000)
    both = np.average(stats.norm.sf((bound - 0.9 * grid) / np.sqrt(0.19)), weights=stats.norm.pdf(grid))
    assert effective_traits(np.array([[1, -0.9], [-0.9, 1]])) == pytest.approx(2 - both, abs=0.02)
    assert effective_traits(np.eye(5)) == pytest.approx(5, abs=0.01)
    assert effective_traits(np.ones((3, 3))) == pytest.approx(1, abs=0.01)


def test_identical_traits():
    a = pd.Series(np.random.default_rng(4).normal(size=50))
    traits = {"a": a[3:], "log": -np.exp(a), "rounded": a.round(), "few": a[:10]}
    assert identical_traits(traits) == [{"trait": "a", "same_as": "log", "n_shared": 47}]
