"""pcr, protools and protolasso against statsmodels, scikit-learn's lasso and brute force."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import Lasso
from windows import gene_of

from gwaskpsi.association.baselines import pcr, protools
from gwaskpsi.association.lasso import penalties, protolasso, solve
from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings
from gwaskpsi.simulation import simulate_dosages

TESTS = [pcr, protools, protolasso]


def run(test, genotypes, y, covariates=None, **options):
    settings = Settings(transform="none", **options)
    return test(gene_of(genotypes, fit_null(y, covariates, settings=settings), settings.sigma), settings)


def panel(samples, snps, seed=0, effect=0.5):
    genotypes = simulate_dosages(samples, snps, inbred=True, seed=seed)
    genotypes = genotypes[:, genotypes.std(axis=0) > 0]
    noise = np.random.default_rng(seed).normal(size=samples)
    return genotypes, effect * stats.zscore(genotypes[:, 3] - genotypes[:, -1]) + noise


def test_protools_and_pcr_are_f_tests():
    genotypes, y = panel(200, 80)
    covariates = np.random.default_rng(9).normal(size=(200, 2))
    design = sm.add_constant(covariates)
    null = sm.OLS(y, design).fit()
    axes, singular, _ = np.linalg.svd(genotypes - design @ np.linalg.lstsq(design, genotypes)[0])
    leading = np.argmax(np.cumsum(singular**2) >= 0.999 * np.sum(singular**2)) + 1
    rank = np.sum(singular > 1e-8)
    assert leading < rank < genotypes.shape[1]
    for test, kept in ((protools, rank), (pcr, leading)):
        full = sm.OLS(y, np.column_stack([design, axes[:, :kept]])).fit()
        f, p, _ = full.compare_f_test(null)
        assert run(test, genotypes, y, covariates).p == pytest.approx(p, rel=1e-6)
        chi2 = (null.ssr - full.ssr) / null.scale / 0.9**2
        known = run(test, genotypes, y, covariates, sigma=0.9)
        assert known.p == pytest.approx(stats.chi2.sf(chi2, kept), rel=1e-6)
    assert run(pcr, genotypes, y, covariates).statistic == pytest.approx(f)


@pytest.mark.parametrize("test", TESTS)
def test_tails_have_no_floor(test):
    rng = np.random.default_rng(0)
    snp = rng.binomial(2, 0.4, (3000, 1)).astype(float)
    y = 3 * snp[:, 0] + rng.normal(size=3000)

    def log_tail(r2):
        return float(mpmath.log(mpmath.betainc(2998 / 2, 0.5, 0, 1 - r2, regularized=True)))

    expected = log_tail(np.corrcoef(snp[:, 0], y)[0, 1] ** 2)
    if test is protolasso:  # one SNP is selected when its z-score exceeds the penalty
        expected -= log_tail(penalties(1)[0] ** 2 / 2999)
    assert expected < -2000
    assert run(test, snp, y).log_p == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("sigma", [None, 1.0])
def test_a_perfect_fit_has_a_finite_logarithm(test, sigma):
    genotypes, _ = panel(200, 20)
    y = genotypes @ np.random.default_rng(0).normal(size=genotypes.shape[1])
    assert -np.inf < run(test, genotypes, y, sigma=sigma, trait_type="continuous").log_p < 0


@pytest.mark.parametrize("test", TESTS)
def test_allele_coding_does_not_matter(test):
    genotypes, y = panel(150, 60)
    flipped = np.where(np.arange(genotypes.shape[1]) % 3, genotypes, 2 - genotypes)
    assert run(test, flipped, y).log_p == pytest.approx(run(test, genotypes, y).log_p, rel=1e-7)


@pytest.mark.parametrize("test", [protools, protolasso])
def test_copies_of_snps_do_not_matter(test):
    genotypes, y = panel(150, 60)
    doubled = np.column_stack([genotypes, 2 - genotypes])
    assert run(test, doubled, y).log_p == pytest.approx(run(test, genotypes, y).log_p, rel=1e-7)


@pytest.mark.parametrize("test", TESTS)
def test_undefined_tests_say_why(test):
    genotypes, y = panel(60, 20)
    explained = run(test, genotypes[:, :2], y, genotypes[:, :2])
    binary = run(test, genotypes, (y > 1).astype(float))
    assert np.isnan([explained.p, binary.p]).all()
    assert "covariates" in explained.note and "binary" in binary.note


def test_more_snps_than_dimensions():
    genotypes, y = panel(30, 600, effect=3)
    for test in (pcr, protools):
        assert "span all 29 dimensions" in run(test, genotypes, y).note
    assert 0 < run(protolasso, genotypes, y).p < 1


def test_an_empty_support_gives_one():
    genotypes, y = panel(100, 20)
    design = sm.add_constant(genotypes)
    outcome = run(protolasso, genotypes, y - design @ np.linalg.lstsq(design, y)[0])
    assert (outcome.p, outcome.selected) == (1, ())


@pytest.mark.parametrize("seed", range(5))
def test_the_path_reaches_the_optimum_among_collinear_snps(seed):
    genotypes, y = panel(25, 150, seed, effect=2)
    columns = stats.zscore(genotypes) / 5 / penalties(genotypes.shape[1])[1]
    gram, scores = columns.T @ columns, columns.T @ y
    segment = solve(gram, scores, 0.05)
    coefficients = segment.fit - 0.05 * segment.shrinkage
    products = scores - gram[:, segment.support] @ coefficients
    assert np.linalg.matrix_rank(columns[:, segment.support]) == len(segment.support) > 10
    assert np.abs(products).max() < 0.05 + 1e-8
    np.testing.assert_allclose(products[segment.support], 0.05 * np.sign(coefficients))


@pytest.mark.parametrize("sigma", [None, 0.8])
@pytest.mark.parametrize("two_sided", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_protolasso_matches_rejection_along_the_ray(seed, sigma, two_sided):
    """Keep the lengths of the projection, from a grid, at which scikit-learn's lasso selects the same."""
    rng = np.random.default_rng(seed)
    genotypes = np.digitize(rng.normal(size=(16, 1)) + 0.8 * rng.normal(size=(16, 5)), [-0.5, 0.5]) * 1.0
    y = stats.zscore(genotypes @ rng.normal(size=5) + rng.normal(size=16), ddof=1) / (sigma or 1)
    penalty, weights = penalties(5)
    columns = np.asfortranarray(stats.zscore(genotypes) / 4 / weights)

    def signs(outcomes):
        path = Lasso.path(columns, outcomes, l1_ratio=1, alphas=[penalty / 16], tol=1e-10, check_input=False)
        return np.sign(path[1][:, 0])

    observed = signs(y)
    support = np.flatnonzero(observed)
    inside = columns[:, support] @ np.linalg.lstsq(columns[:, support], y)[0]
    fitted, rank = inside @ inside, len(support)
    law = stats.chi2(rank) if sigma else stats.beta(rank / 2, (15 - rank) / 2, scale=15)
    edges = np.linspace(0, np.sqrt(60 if sigma else 15), 400) ** 2

    def kept(length):
        outside = 1 if sigma else np.sqrt((15 - length) / (15 - fitted))
        return (signs(np.sqrt(length / fitted) * inside + outside * (y - inside)) == observed).all()

    def ratio(length):
        return length - rank - rank * np.log(length / rank) if two_sided else length

    accepted = np.flatnonzero([kept(length) for length in (edges[1:] + edges[:-1]) / 2])
    assert np.ptp(accepted) == len(accepted) - 1
    ends = []
    for good, bad in ((fitted, 0), (fitted, edges[-1])):  # sharpen the two ends by bisection
        for _ in range(20):
            good, bad = (middle, bad) if kept(middle := (good + bad) / 2) else (good, middle)
        ends.append(good)
    lengths = np.linspace(*ends, 200_000)
    expected = np.average(ratio(lengths) >= ratio(fitted), weights=law.pdf(lengths))
    outcome = run(protolasso, genotypes, y, sigma=sigma, two_sided=two_sided)
    assert outcome.selected == tuple(support)
    assert outcome.p == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("two_sided", [False, True])
def test_null_p_values_are_uniform(two_sided):
    genotypes, _ = panel(40, 30)
    traits = np.random.default_rng(1).normal(size=(600, 40))
    for test in TESTS:
        outcomes = [run(test, genotypes, y, two_sided=two_sided) for y in traits]
        p = [outcome.p for outcome in outcomes if not outcome.note]
        assert len(p) > 300
        assert stats.kstest(p, "uniform").pvalue > 1e-3
