"""Very strong signals: the counted work is bounded, and p is a correct estimate or a flagged upper bound."""

import math
from collections import Counter

import numpy as np
import pytest
from psi.test_closed_forms import log_top_sum_tail, outcome, projectors
from scipy import stats

from gwaskpsi import kernel_psi
from gwaskpsi.psi import population, splitting
from gwaskpsi.psi.outcome import IMPRECISE
from gwaskpsi.psi.scores import Kernels
from gwaskpsi.psi.statistics import STATISTICS, Prototype


@pytest.fixture
def move_counts(monkeypatch):
    """Count the particles' moves, and fail as soon as `actual` exceeds `limit`."""
    counts, move = Counter(), population.Population.move

    def count_move(self):
        counts["actual"] += 1
        assert counts["actual"] <= counts["limit"]
        move(self)

    monkeypatch.setattr(population.Population, "move", count_move)
    return counts


def simulate_gene(seed, chi_square, sample_count=120):
    """Simulate 12 correlated kernels of rank 6, and a trait with unit noise and this noncentrality."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((12, sample_count, 6)) + rng.standard_normal((sample_count, 6))
    features -= features.mean(axis=1, keepdims=True)
    signal = features[0, :, 0] * math.sqrt(chi_square) / np.linalg.norm(features[0, :, 0])
    return signal + rng.standard_normal(sample_count), [factor @ factor.T for factor in features]


def fit_projectors(total, condition, **options):
    """Test the best 6 of 12 projectors, whose sum of squares is `total`. Also return the exact log p."""
    bases, kernels = projectors(12, 2, 30)
    fractions = np.linspace(1, 0.1, 12)
    y = outcome(bases, total * fractions / fractions[:6].sum())
    fit = kernel_psi(y, kernels, 6, score="biased", condition=condition, sigma=1, **options)
    return fit, log_top_sum_tail(total, 6, 12)


@pytest.mark.parametrize("chi_square", [3000, 100_000])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_selection_needs_no_particles(move_counts, chi_square, seed):
    move_counts["limit"] = 0
    fit = kernel_psi(*simulate_gene(seed, chi_square), 3, sigma=1)
    for name in STATISTICS:
        assert not fit.note[name]
        assert fit.neg_log10_p[name] > chi_square / 50


@pytest.mark.parametrize("total", [3000, 100_000])
def test_a_deep_tail_matches_the_closed_form(move_counts, total):
    move_counts["limit"] = 0
    fit, expected_log_p = fit_projectors(total, "set")
    for name in STATISTICS:
        assert not fit.note[name]
        # 4 standard errors at the default precision
        assert -fit.neg_log10_p[name] * math.log(10) == pytest.approx(expected_log_p, abs=0.4)


@pytest.mark.parametrize(
    "options",
    [
        {"condition": "order", "sigma": 1},
        {"condition": "order", "sigma": 1, "two_sided": True},
        {"condition": "order"},
        {"score": "krr", "strategy": "forward", "sigma": 1},
    ],
    ids=["order", "two_sided", "near_perfect_fit", "random_walk"],
)
def test_a_thin_event_stays_within_the_budget(monkeypatch, move_counts, options):
    monkeypatch.setattr(splitting, "MAX_DEEP_PARTICLE_STEPS", 2e4, raising=False)
    move_counts["limit"] = 100
    y, kernels = simulate_gene(0, 1e7, sample_count=400)
    fit = kernel_psi(y, kernels[:8], 7 if "condition" in options else 2, **options)
    assert IMPRECISE in fit.note.values()
    for name in STATISTICS:
        assert fit.note[name] in ("", IMPRECISE)
        assert fit.neg_log10_p[name] > 12


@pytest.mark.parametrize("total", [3000, 100_000])
def test_an_exhausted_budget_gives_a_flagged_upper_bound(monkeypatch, total):
    monkeypatch.setattr(splitting, "MAX_DEEP_PARTICLE_STEPS", 0, raising=False)
    fit, expected_log_p = fit_projectors(total, "order")
    for name in STATISTICS:
        assert fit.note[name] == IMPRECISE
        assert expected_log_p < -fit.neg_log10_p[name] * math.log(10) < 0.98 * expected_log_p


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("two_sided", [True, False])
def test_the_closed_form_bound_is_conservative_under_the_null(known, two_sided):
    rng, dof, log_bounds = np.random.default_rng(0), 20, []
    for x in rng.standard_normal((2000, dof)):
        x *= 1 if known else math.sqrt(dof / (x @ x))
        kernels = Kernels([np.diag([0.7, 3.0])], x[:2], dof + 1, dof, known, standardised=not known)
        log_bounds.append(Prototype.of(kernels, "krr", frozenset([0])).compute_tail_bound(kernels, two_sided))
    for level in 0.5, 0.1, 0.01:
        assert np.sum(np.exp(log_bounds) <= level) <= stats.binom.isf(1e-3, len(log_bounds), level)
