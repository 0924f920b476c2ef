"""Every way of selecting, against dense rejection sampling and under the null."""

import itertools

import numpy as np
import pytest
from psi.dense import Dense, random_kernels, z_score
from psi.test_closed_forms import assert_standard_normal
from scipy import stats

from gwaskpsi import kernel_psi, selection_event
from gwaskpsi.psi.importance import Importance

STRATEGIES = ("screening", "forward", "backward")
SCORES = ("centred", "biased", "unbiased", "krr", "kpcr")
WAYS = list(itertools.product(STRATEGIES, SCORES, ("set", "order"), (False, True), (False, True)))


def made_up(way, rng, count=4):
    """Kernels and options for one way of selecting."""
    strategy, score, condition, adaptive, penalised = way
    n = int(rng.integers(16, 26))
    kernels = random_kernels(
        rng, n, count, ("linear", "ibs") if score == "kpcr" else ("linear", "ibs", "gaussian")
    )
    centred_trace = np.trace(kernels[0]) - kernels[0].sum() / n
    return kernels, {
        "n_select": "adaptive" if adaptive else int(rng.integers(1, count)),
        "strategy": strategy,
        "score": score,
        "condition": condition,
        "penalty": penalised * (1.5 if score in ("krr", "kpcr") else 0.4 * centred_trace / n**2),
        "sigma": (None, 1.3)[rng.integers(2)],
        "two_sided": bool(rng.integers(2)),
    }


def against_dense(way, rng):
    kernels, options = made_up(way, rng, int(rng.integers(3, 5)))
    y = 5 + rng.standard_normal(len(kernels[0])) * (options["sigma"] or 3)
    fit = kernel_psi(y, kernels, **options)
    names = [name for name, p in fit.p.items() if not np.isnan(p)]
    selected, results = Dense(kernels, **options).test(y, names, rng, accepted=1200, most=100_000)
    assert selected == set(fit.selected)
    z = {}
    for name, (statistic, hits, draws) in results.items():
        assert fit.statistic[name] == pytest.approx(
            statistic if name == "hsic" else max(statistic, 0), abs=1e-6
        )
        assert fit.se[name] <= min(0.1 * fit.p[name], 0.025) * (1 + 1e-9)
        if draws >= 200:
            z[name] = z_score(fit.p[name], fit.se[name], hits, draws)
    return z


def test_every_way_agrees_with_rejection_sampling():
    found = [against_dense(way, np.random.default_rng([1, case])) for case, way in enumerate(2 * WAYS)]
    assert sum(map(bool, found)) >= 220
    for name in ("hsic", "krr", "kpcr"):
        assert_standard_normal([z[name] for z in found if name in z])


def test_the_estimator_for_thin_events_agrees_too(monkeypatch):
    monkeypatch.setattr(Importance, "estimate", lambda *_: {})
    found = [against_dense(way, np.random.default_rng([2, case])) for case, way in enumerate(WAYS[::3])]
    assert_standard_normal([z["krr"] for z in found if "krr" in z])


def null_p_values(way, traits, seed):
    """Each trait's p-values, by statistic."""
    rng = np.random.default_rng(seed)
    kernels, options = made_up(way, rng, 3)
    outcomes = rng.standard_normal((traits, len(kernels[0]))) * (options["sigma"] or 3)
    return np.array([list(kernel_psi(y, kernels, precision=0.3, **options).p.values()) for y in outcomes])


def test_every_way_is_uniform_under_the_null():
    found = np.array([null_p_values(way, 20, [3, case]) for case, way in enumerate(WAYS)])
    for factor in range(5):  # pooled over the ways that share a strategy, a score, and so on
        for level in {way[factor] for way in WAYS}:
            for p in found[[way[factor] == level for way in WAYS]].reshape(-1, 3).T:
                assert stats.kstest(p[~np.isnan(p)], "uniform").pvalue > 1e-4
    assert min(stats.kstest(p[:, 0], "uniform").pvalue for p in found) > 1e-5


@pytest.mark.parametrize("size", [1, 2, "adaptive"])
def test_uniform_given_one_set_but_not_without_the_event(size):
    rng = np.random.default_rng(4)
    kernels = random_kernels(rng, 30, 4, ("ibs",))
    outcomes = rng.standard_normal((900, 30))
    fits = [kernel_psi(y, kernels, size) for y in outcomes]
    sets = [frozenset(fit.selected) for fit in fits]
    common = max(
        (chosen for chosen in sorted(set(sets), key=sorted) if len(chosen) > 1 or size == 1), key=sets.count
    )
    given = np.flatnonzero([chosen == common for chosen in sets])
    naive = [kernel_psi(outcomes[index], [kernels[k] for k in common], len(common)) for index in given]
    for name in ("hsic", "krr", "kpcr"):
        p = np.array([fit.p[name] for fit in fits])
        checks = [
            stats.kstest(values, "uniform").pvalue for values in (p, p[given], [fit.p[name] for fit in naive])
        ]
        print(
            f"{name}: KS p overall {checks[0]:.2g}, given {len(given)} {checks[1]:.2g}, naive {checks[2]:.2g}"
        )
        assert min(checks[:2]) > 1e-3 > checks[2]


def test_the_constraints_are_the_event():
    checked = 0
    for case, way in enumerate(WAYS):
        rng = np.random.default_rng([5, case])
        kernels, options = made_up(way, rng)
        if way[1] in ("krr", "kpcr") and way[2] == "set":
            continue  # mostly a union of such events
        del options["two_sided"]
        outcomes = 2 + rng.standard_normal((1500, len(kernels[0]))) * (options["sigma"] or 3)
        dense = Dense(kernels, **options)
        events = dense.select(dense.residuals(outcomes))[1]
        inside, tied = np.ones(len(outcomes), bool), np.zeros(len(outcomes), bool)
        for matrix, constant in selection_event(outcomes[0], kernels, **options):
            slack = ((outcomes @ matrix) * outcomes).sum(axis=1) + constant
            if slack.std() > 1e-12:
                inside &= slack >= 0
                tied |= np.abs(slack) < 1e-7 * slack.std()
        assert tied.sum() <= 5 and (inside == (events == events[0]).all(axis=1))[~tied].all(), way
        checked += inside.sum()
    assert checked > 5000
