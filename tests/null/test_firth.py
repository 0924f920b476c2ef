"""Firth's refit against a closed form, and against general-purpose optimisers."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings


def test_a_two_by_two_table_gets_half_a_count_in_each_cell():
    carrier = np.arange(84) < 19
    y = 1.0 * (np.arange(84) >= 28)  # 0 of 19 against 56 of 65
    dosages = np.c_[2.0 * carrier, 2.0 * ~carrier, 2.0 * (np.arange(84) % 2), np.ones(84)]
    beta, se, empty = fit_null(y, settings=Settings()).firth(dosages)
    expected = np.log((0.5 / 19.5) / (56.5 / 9.5)) / 2
    np.testing.assert_allclose(beta[:2], [expected, -expected], atol=1e-4)
    np.testing.assert_allclose(se[:2], 0.756, atol=1e-3)
    assert empty.tolist() == [True, True, False, False]
    assert np.isnan(beta[3])


def test_covariates_and_conditions_are_refitted_with_the_snp():
    rng = np.random.default_rng(0)
    design = np.c_[rng.binomial(2, 0.15, (80, 2)), rng.normal(size=80), np.ones(80)]
    y = 1.0 * (rng.random(80) < expit(design @ [2, 1, 1, -1]))

    def loss(b):
        means = expit(design @ b)
        information = design.T @ (design * (means * (1 - means))[:, None])
        return -y @ np.log(means) - (1 - y) @ np.log1p(-means) - np.linalg.slogdet(information)[1] / 2

    expected = minimize(loss, np.zeros(4)).x[0]
    model = fit_null(y, design[:, 2], settings=Settings()).given(design[:, 1:2])
    assert model.firth(design[:, :1]).beta[0] == pytest.approx(expected, abs=1e-3)


def test_the_mixed_refit_is_close_to_refitting_every_random_effect():
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(240, 30)) / 30**0.5
    snp = 2.0 * (factors[:, 0] * 5 + rng.normal(size=240) > 0.7)
    y = 1.0 * (rng.random(240) < expit(0.9 * snp + 1.5 * factors @ rng.normal(size=30) - 0.5))
    kinship = factors @ factors.T
    model = fit_null(y, kinship=kinship, settings=Settings())
    unit = (np.trace(kinship) - kinship.sum() / 240) / 239
    variance = np.pi**2 / 3 * model.heritability / (1 - model.heritability) / unit
    design, prior = np.c_[snp, np.ones(240), factors], np.r_[0, 0, np.full(30, 1 / variance)]
    b = minimize(lambda b: np.logaddexp(0, design @ b).sum() - y @ design @ b + prior @ b**2 / 2, 0 * prior).x
    weights = expit(design @ b) * expit(-design @ b)
    se = np.linalg.inv(design.T @ (design * weights[:, None]) + np.diag(prior))[0, 0] ** 0.5

    found = model.firth(snp[:, None])
    assert found.beta[0] == pytest.approx(b[0], rel=0.05)
    assert found.se[0] == pytest.approx(se, rel=0.03)
    assert fit_null(y, settings=Settings()).firth(snp[:, None]).se[0] < 0.9 * se
