"""Binary and tied traits: the fits against independent ones, and the tails against exact laws."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

from gwaskpsi.null import fit_null
from gwaskpsi.null.discrete import LEAST_VARIANCE, relative_variances
from gwaskpsi.settings import Settings


def p_values(model, columns):
    whitened = model.whiten(columns)
    share = model.score(whitened) ** 2 / (whitened**2).sum(axis=0) / model.dof
    return stats.beta.sf(share, 0.5, (model.dof - 1) / 2)


def families(rng, count=40, size=4, snps=3000):
    """Inbred sibs: their genotypes, and the kinship that these follow."""
    parents = rng.random((2, count, snps)) < rng.uniform(0.1, 0.5, snps)
    first, second = np.repeat(parents, size, axis=1)
    dosages = 2.0 * np.where(rng.random(first.shape) < 0.5, first, second)
    scaled = (dosages - dosages.mean(axis=0)) / np.maximum(dosages.std(axis=0), 0.1)
    return dosages[:, dosages.std(axis=0) > 0.4], scaled @ scaled.T / snps, scaled / snps**0.5


@pytest.mark.parametrize(("cases", "carriers"), [(8, 10), (8, 30), (16, 16), (16, 60), (40, 20)])
def test_binary_tails_follow_the_hypergeometric_law(cases, carriers):
    n = 160
    model = fit_null((np.arange(n) < cases) * 1.0, settings=Settings())
    counts = np.arange(min(cases, carriers) + 1)
    columns = np.zeros((n, len(counts)))
    for count in counts:
        columns[:count, count] = columns[cases : cases + carriers - count, count] = 2
    law = stats.hypergeom(n, cases, carriers)
    mid_p = law.sf(counts) + law.pmf(counts) / 2
    tail = mid_p < 1e-3
    ratio = p_values(model, columns)[tail] / mid_p[tail]
    assert tail.sum() >= 3
    assert ratio.min() > 0.7
    assert ratio[mid_p[tail] > 1e-9].max() < 3


def test_tied_tails_follow_the_permutation_law():
    rng = np.random.default_rng(0)
    y = np.maximum(rng.normal(size=120) - 1, 0)
    columns = rng.permuted(np.tile(np.arange(120) < 8, (100_000, 1)), axis=1).T * 2.0
    corrected = p_values(fit_null(y, settings=Settings()), columns)
    naive = p_values(fit_null(y, settings=Settings(trait_type="continuous")), columns)
    assert np.mean(naive < 1e-3) > 2e-3
    assert 0.4e-3 < np.mean(corrected < 1e-3) < 1.2e-3


def test_small_binary_scores_are_the_logistic_score_test():
    rng = np.random.default_rng(1)
    covariates, columns = rng.normal(size=(300, 2)), rng.binomial(2, 0.3, size=(300, 20)) * 1.0
    y = 1.0 + (rng.random(300) < expit(covariates[:, 0] - 1))
    model = fit_null(y, covariates, settings=Settings())
    whitened = model.whiten(columns)
    chi2 = model.score(whitened) ** 2 / (whitened**2).sum(axis=0)
    fit = sm.GLM(y - 1, sm.add_constant(covariates), family=sm.families.Binomial()).fit()
    expected = np.array([fit.score_test(exog_extra=column[:, None])[0].item() for column in columns.T])
    np.testing.assert_allclose(chi2[expected < 2], expected[expected < 2], rtol=1e-5)
    assert not model.gaussian
    assert "binary" in model.reason


def test_the_logistic_mixed_model_solves_its_equations():
    rng = np.random.default_rng(2)
    _, kinship, factors = families(rng)
    y = (factors @ rng.normal(size=factors.shape[1]) > 0.3) * 1.0
    model = fit_null(y, kinship=kinship, settings=Settings())
    variance = np.pi**2 / 3 * model.heritability / (1 - model.heritability) * 159 / np.trace(kinship)
    means = expit(model.law.offsets)
    assert variance > 0.3
    assert means.sum() == pytest.approx(y.sum(), abs=0.3)
    response = model.law.offsets + (y - means) / (means * (1 - means))
    covariance = np.diag(1 / (means * (1 - means))) + variance * kinship
    predicted = []
    for sample in range(160):  # by generalised least squares on the others
        others = np.arange(160) != sample
        inverse = np.linalg.inv(covariance[np.ix_(others, others)])
        mean = inverse.sum(axis=0) @ response[others] / inverse.sum()
        predicted.append(mean + covariance[sample, others] @ inverse @ (response[others] - mean))
    assert np.std(model.law.offsets - predicted) < 0.02
    inverse = np.linalg.inv(covariance)
    projector = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
    residual = projector @ response
    assert residual @ kinship @ residual == pytest.approx(np.sum(projector * kinship), rel=0.02)


def test_a_covariate_that_separates_the_cases_is_survived():
    rng = np.random.default_rng(3)
    dosages, kinship, _ = families(rng, snps=500)
    batch = (np.arange(160) < 30) * 1.0
    y = (rng.random(160) < 0.3) * (1 - batch)
    p = p_values(fit_null(y, batch, kinship=kinship, settings=Settings()), dosages)
    assert 0.01 < np.mean(p < 0.05) < 0.08


@pytest.mark.parametrize("kind", ["rare cases", "half zeros", "copied records"])
def test_heritable_traits_of_relatives_are_not_inflated(kind):
    rng = np.random.default_rng(4)
    dosages = families(rng)[0]
    _, kinship, factors = families(rng)
    rows = np.r_[0:160, 0:80] if kind == "copied records" else np.arange(160)
    p = []
    for _ in range(15):
        liability = factors @ rng.normal(size=factors.shape[1]) + 0.5 * rng.normal(size=160)
        y = {
            "rare cases": liability > np.quantile(liability, 0.9),
            "half zeros": np.maximum(liability, 0),
            "copied records": liability,
        }[kind]
        model = fit_null(y[rows], kinship=kinship[np.ix_(rows, rows)], settings=Settings())
        assert model.summary["n_copies"] == len(rows) - 160
        p.append(p_values(model, dosages[rows]))
    assert 0.5e-2 < np.mean(np.array(p) < 1e-2) < 1.2e-2
    assert np.mean(np.array(p) < 1e-3) < 1.5e-3


@pytest.mark.parametrize("related", [False, True])
def test_prediction_errors_are_those_of_refitting_without_each_sample(related):
    rng = np.random.default_rng(5)
    _, kinship, factors = families(rng, count=10, snps=300)
    design = np.column_stack([np.ones(40), rng.normal(size=(40, 2))])
    y = factors @ rng.normal(size=300) + design[:, 1] + 0.5 * rng.normal(size=40)
    model = fit_null(
        y, design[:, 1:], kinship=kinship if related else None, settings=Settings(transform="none")
    )
    covariance = np.eye(40)
    if related:
        assert 0.2 < model.heritability < 0.99
        unit = np.trace(kinship - design @ np.linalg.pinv(design) @ kinship) / 37
        covariance += model.heritability / (1 - model.heritability) * kinship / unit
    expected = []
    for left_out, rest in enumerate(~np.eye(40, dtype=bool)):
        fit = sm.GLS(y[rest], design[rest], covariance[np.ix_(rest, rest)]).fit()
        relatives = covariance[left_out, rest] @ np.linalg.solve(covariance[np.ix_(rest, rest)], fit.resid)
        expected.append(y[left_out] - design[left_out] @ fit.params - relatives)
    np.testing.assert_allclose(model.whitener.prediction_errors(y), expected, atol=1e-7)


def test_variances_follow_the_mean_as_in_the_known_families():
    means = np.linspace(1, 3, 9)
    counts = stats.poisson.ppf((np.arange(100_000) + 0.5) / 100_000, 2)
    binary = np.arange(100) < 40
    for y, predicted, variances in ((counts, means, means), (binary, means / 4, means / 4 * (1 - means / 4))):
        expected = variances + LEAST_VARIANCE * y.var()
        np.testing.assert_allclose(relative_variances(y, predicted), expected / expected.mean(), rtol=0.01)


@pytest.mark.parametrize("structure", ["covariate", "kinship"])
def test_counts_are_not_inflated_at_snps_of_the_population_with_more_of_them(structure):
    rng = np.random.default_rng(6)
    high = np.arange(240) < 80
    background = rng.binomial(2, rng.beta(2, 2, size=(2, 1000))[high * 1])
    scaled = (background - background.mean(axis=0)) / background.std(axis=0)
    # These vary in one population alone. They have one mean in both, so that only the variances matter.
    private = np.where(high[:, None], rng.binomial(2, 0.5, size=(240, 1000)), 1.0)
    given = {"covariates": high * 1.0} if structure == "covariate" else {"kinship": scaled @ scaled.T / 1000}
    p = [
        p_values(fit_null(rng.poisson(np.where(high, 1.0, 0.1)), **given, settings=Settings()), private)
        for _ in range(30)
    ]
    assert 0.3e-3 < np.mean(np.array(p) < 1e-3) < 2e-3
