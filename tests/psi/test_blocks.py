"""The compiled sampler, against plain draws of the same problem."""

import numpy as np
import pytest

from gwaskpsi.psi.blocks import BLOCK
from gwaskpsi.psi.draws import Sampler
from gwaskpsi.psi.forms import Form, Forms
from gwaskpsi.psi.inference import _problem
from gwaskpsi.psi.scores import Kernels, Score
from gwaskpsi.psi.selection import Rule, select
from gwaskpsi.psi.statistics import Prototype
from gwaskpsi.psi.tilt import Tilt, fit_tilt


@pytest.mark.parametrize(
    ("size", "dof", "width", "known"), [(5, 5, 2, True), (9, 40, 3, False), (70, 400, 40, False)]
)
def test_weighted_draws_give_the_means_of_the_values_in_the_event(size, dof, width, known):
    """Odd and even sizes, few and many other coordinates, and late forms in one panel and in two."""
    rng = np.random.default_rng(size)
    factors = [rng.normal(size=(size, width)) / np.sqrt(size) for _ in range(4)]
    score = Score(Kernels(factors, rng.normal(size=size), dof + 1, dof, known), "centred")
    selection = select(score, Rule(2))
    prototypes = {"krr": Prototype.of(score.kernels, "krr", frozenset(selection.chosen))}
    problem = _problem(score, Rule(2), selection, score, prototypes, two_sided=True)
    forms = problem.forms

    others = rng.gamma((dof - size) / 2, 2, 60_000)
    plain = forms.scaled(forms.values(rng.normal(size=(60_000, size)), others))
    plain *= (plain @ problem.event.T >= 0).all(axis=1, keepdims=True)

    tilt = fit_tilt(forms, problem.event, problem.barrier).tilt
    sampler, means = Sampler(problem, tilt, 0.0), []
    for _ in range(40):
        draws = sampler.draw(10, rng)
        assert (draws.values @ problem.event.T).min() > -1e-4
        means.append(draws.weights @ draws.values * np.exp(tilt.log_bound) / (draws.blocks * BLOCK))
    error = np.sqrt(np.var(means, axis=0) / len(means) + plain.var(axis=0) / len(plain))
    assert (np.abs(np.mean(means, axis=0) - plain.mean(axis=0)) < 4 * error).all()
    assert (error < 0.03 * plain.mean(axis=0)).all()


@pytest.mark.parametrize(("size", "width"), [(1, 1), (7, 30), (64, 16), (150, 50)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-11)])
def test_a_tilt_is_the_dense_gaussian(size, width, dtype, tolerance):
    rng = np.random.default_rng(size)
    each = [Form(rng.normal(size=(size, width)), rng.random(width) / (size + width)) for _ in range(4)]
    forms = Forms.of(each, size, size + 10, True)
    exponent = np.array([0.1, -0.5, -0.2, 0, 1, 3])
    ridge = 1 - 2 / forms.dof
    inverse = ridge * np.eye(size) - 2 * sum(exponent[m] * each[m].matrix() for m in range(4))
    tilt = Tilt.of(forms, exponent, dtype)
    assert tilt.whitened.dtype == dtype
    np.testing.assert_allclose(tilt.cholesky, np.linalg.cholesky(inverse), atol=tolerance)
    np.testing.assert_allclose(tilt.cholesky @ tilt.whitened, forms.columns, atol=tolerance)
    expected = -np.linalg.slogdet(inverse)[1] / 2 - 5 * np.log(ridge)
    assert tilt.log_volume == pytest.approx(expected, abs=tolerance)
    assert Tilt.of(forms, np.array([1e4, 0, 0, 0, 0, 0]), dtype) is None
