"""Single-SNP tests and the Cauchy combination against textbook formulas."""

import math

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from windows import block_of

from gwaskpsi.association.combine import cauchy
from gwaskpsi.association.snps import acat, snp_notes, snp_tests
from gwaskpsi.null import fit_null
from gwaskpsi.null.tails import Tails
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.settings import Settings

RAW = Settings(transform="none")


def outcomes(p_values, error=0.0):
    return [Outcome(math.log(p), error) for p in p_values]


def test_snp_tests_are_linear_regression():
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.3, size=(70, 6)) * 1.0
    covariates = np.column_stack([rng.normal(size=70), dosages[:, 5]])
    y = dosages[:, 0] + 3 * rng.normal(size=70)
    block = block_of(dosages, fit_null(y, covariates, settings=RAW))
    beta, se, log_p = snp_tests(block)
    fits = [sm.OLS(y, np.column_stack([snp, np.ones(70), covariates])).fit() for snp in dosages.T[:5]]
    expected = np.array([[fit.params[0], fit.bse[0], fit.pvalues[0]] for fit in fits])
    np.testing.assert_allclose(np.column_stack([beta, se, np.exp(log_p)])[:5], expected)
    assert np.isnan([beta[5], se[5], log_p[5]]).all()

    combined = stats.cauchy.sf(np.mean(np.tan((0.5 - expected[:, 2]) * np.pi)))
    assert acat(block.gene(np.arange(6)), RAW).p == pytest.approx(combined)
    assert acat(block.gene(np.arange(6)), RAW).selected == (expected[:, 2].argmin(),)
    assert "covariates" in acat(block.gene(np.array([5])), RAW).note


def test_binary_effects_are_log_odds_whose_errors_give_the_p_value():
    rng = np.random.default_rng(1)
    dosages = rng.binomial(2, 0.4, size=(3000, 3)) * 1.0
    y = (rng.logistic(size=3000) + 0.3 * dosages[:, 0] > 1.5) * 1.0
    beta, se, log_p = snp_tests(block_of(dosages, fit_null(y, settings=Settings())))
    fits = [sm.Logit(y, sm.add_constant(snp)).fit(disp=False) for snp in dosages.T]
    np.testing.assert_allclose(beta, [fit.params[1] for fit in fits], rtol=0.03)
    np.testing.assert_allclose(se, [fit.bse[1] for fit in fits], rtol=0.03)
    np.testing.assert_allclose(np.log(2 * stats.t.sf(np.abs(beta / se), 2998))[1:], log_p[1:], rtol=1e-6)


def test_a_strong_binary_effect_is_firth_s_and_its_empty_cell_is_flagged():
    """In a two-by-two table, Firth's estimate adds a half to each cell."""
    snp, y = np.repeat([0.0, 2.0, 2.0], [19, 9, 56])[:, None], np.repeat([0.0, 0.0, 1.0], [19, 9, 56])
    block = block_of(snp, fit_null(y, settings=Settings()))
    assert snp_tests(block)[0][0] == pytest.approx(np.log(56.5 * 19.5 / (9.5 * 0.5)) / 2, rel=1e-3)
    assert snp_notes(block).tolist() == ["Firth fit; empty cell"]


@pytest.mark.parametrize("chi_square", [3.0, 100.0, 4000.0])
def test_tails_do_not_underflow(chi_square):
    unknown = mpmath.betainc(2499.5, 0.5, 0, 1 - chi_square / 5000, regularized=True)
    known = mpmath.erfc(math.sqrt(chi_square / 2))
    for sigma, expected in ((None, unknown), (1.0, known)):
        assert Tails(5000, sigma).projection(np.array([chi_square]), 1)[0] == pytest.approx(
            float(mpmath.log(expected))
        )


@pytest.mark.parametrize("least", [-0.2, -5, -50, -2000])
def test_cauchy_at_any_depth(least):
    log_p, weights = [least, least + 0.1, -0.1, 0.0], [1, 2, 3, 4]
    with mpmath.workdps(40):
        cotangents = [mpmath.cot(mpmath.pi * min(mpmath.exp(value), 0.99)) for value in log_p]
        expected = mpmath.log(mpmath.atan2(1, mpmath.fdot(cotangents, weights) / 10) / mpmath.pi)
    combined, _ = cauchy([Outcome(value) for value in log_p], weights)
    assert combined.log_p == pytest.approx(float(expected), rel=1e-9)


def test_cauchy_drops_the_undefined_and_names_its_driver():
    parts = [Outcome.undefined("no SNP"), Outcome(-8.0, selected=(1,)), Outcome(-7.0, selected=(2,))]
    combined, driver = cauchy(parts, [5, 1, 9])
    assert (driver, combined.selected) == (2, (2,))
    assert combined.log_p == cauchy(parts[1:], [1, 9])[0].log_p
    assert cauchy(parts[:1])[0].note == "no SNP"
    assert cauchy(parts[:1])[1] == -1


@pytest.mark.parametrize("p_values", [(0.2, 0.7, 0.5), (1e-9, 1e-8, 0.995)])
def test_cauchy_error_is_that_of_inputs_erring_together(p_values):
    combined = cauchy(outcomes(p_values, error=1e-4))[0]
    shifted = cauchy(outcomes(np.array(p_values) * (1 + 1e-4)))[0]
    assert combined.error == pytest.approx(shifted.log_p - combined.log_p, rel=1e-2)


@pytest.mark.parametrize("truth", [0.9, 0.97, 0.985])
def test_cauchy_error_covers_an_input_that_strays_past_the_cap(truth):
    exact = outcomes((0.5, 0.4, 0.4))
    expected = cauchy([*exact, *outcomes([truth])])[0].p
    for estimate in np.minimum(truth + 0.012 * np.linspace(-2.5, 2.5, 21), 1):
        combined = cauchy([*exact, Outcome(math.log(estimate), 0.012 / estimate)])[0]
        assert abs(combined.p - expected) <= 3 * combined.se
