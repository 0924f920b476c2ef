"""Against closed forms, at any depth: the errors must look like the reported standard errors.

The kernels are orthogonal projectors of rank 2, so with a known sigma their scores are independent
exponentials, and the sum of the largest ones has a known law whatever their order.
"""

import math

import mpmath
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.linalg import helmert

from gwaskpsi import kernel_psi
from gwaskpsi.psi.tails import log_beta_tail, log_chi2_tail, quadratic_tail

mpmath.mp.dps = 60


def projectors(count, rank, n):
    bases = helmert(n)[: count * rank].reshape(count, rank, n)
    return bases, [basis.T @ basis for basis in bases]


def outcome(bases, squares):
    return np.sqrt(squares) @ bases[:, 0]


def assert_standard_normal(z):
    """Loose enough for a true standard normal to fail about once in a thousand seeds."""
    z = np.array(z)
    print(f"{len(z)} z-scores: mean {z.mean():.2f}, sd {z.std():.2f}, largest {np.abs(z).max():.2f}")
    assert abs(z.mean()) < 3.5 / math.sqrt(len(z)) + 0.05
    assert abs(z.std() - 1) < 3.5 / math.sqrt(2 * len(z)) + 0.05
    assert np.abs(z).max() < 4.6


def z_score(fit, name, log_p):
    assert not fit.note[name]
    return (-fit.neg_log10_p[name] * math.log(10) - log_p) / (fit.se[name] / fit.p[name])


def test_the_best_of_several_projectors_down_to_1e_100():
    z = []
    for case in range(240):
        rng = np.random.default_rng(case)
        count, rank = int(rng.integers(2, 13)), int(rng.integers(1, 5))
        p = 10 ** -rng.uniform(*[(0.05, 1), (1, 12), (12, 100)][case % 3])
        best = stats.chi2.isf(-math.expm1(math.log1p(-p) / count), rank)  # p = 1 - F(best)^count
        bases, kernels = projectors(count, rank, count * rank + int(rng.integers(3, 20)))
        y = outcome(bases, np.append(best, min(best, 5) * rng.random(count - 1)))
        name = ("hsic", "krr", "kpcr")[case // 3 % 3]
        fit = kernel_psi(y, kernels, 1, score="biased", sigma=1, statistics=name, seed=case)
        assert fit.se[name] <= min(0.1 * fit.p[name], 0.025) * (1 + 1e-9)
        z.append(z_score(fit, name, math.log(p)))
    assert_standard_normal(z)


def log_top_sum_tail(total, size, count):
    """The sum of the `size` largest of `count` chi2(2) is sum_i min(1, size / i) chi2(2) (Renyi)."""
    means = [2 * mpmath.mpf(size) / i for i in range(size + 1, count + 1)]
    tail = mpmath.gammainc(size, total / 2, regularized=True)
    for mean in means:  # by partial fractions of the exponentials, each convolved with the gamma
        share = mpmath.fprod(mean / (mean - other) for other in means if other != mean)
        integral = total**size / 2**size / mpmath.factorial(size)
        integral *= mpmath.hyp1f1(size, size + 1, total * (1 / mean - mpmath.mpf(1) / 2))
        tail += share * mpmath.exp(-total / mean) * integral
    return float(mpmath.log(tail))


@pytest.mark.parametrize(
    ("size", "condition", "cases"), [(3, "set", 45), (6, "set", 45), (6, "order", 18), (12, "order", 12)]
)
def test_the_best_few_of_twelve_in_thick_and_thin_events(size, condition, cases):
    bases, kernels = projectors(12, 2, 30)
    z = []
    for case in range(cases):
        rng = np.random.default_rng([size, case])
        log_p = -math.log(10) * rng.uniform(*[(0.1, 1), (1, 12), (12, 100)][case % 3])
        total = optimize.brentq(lambda t, goal=log_p: log_top_sum_tail(t, size, 12) - goal, 1, 1000)
        shares = np.sort(rng.random(12))[::-1]
        y = outcome(bases, rng.permutation(total * shares / shares[:size].sum()))
        fit = kernel_psi(y, kernels, size, score="biased", condition=condition, sigma=1, statistics="hsic")
        z.append(z_score(fit, "hsic", log_p))
    assert_standard_normal(z)


def test_a_whole_order_on_the_sphere():
    """The sum of all the scores does not depend on their order, and its share of the length is a beta."""
    z = []
    for case, p in enumerate([0.5, 0.1, 1e-3, 1e-8, 1e-20, 1e-60]):
        bases, kernels = projectors(10, 1, 120)
        share, shares = stats.beta.isf(p, 5, 109 / 2), np.random.default_rng(case).random(10)
        y = outcome(bases, share * shares / shares.sum()) + math.sqrt(1 - share) * helmert(120)[-1]
        fit = kernel_psi(y, kernels, 10, condition="order", statistics="krr")
        z.append(z_score(fit, "krr", math.log(p)))
    assert_standard_normal(z)


@pytest.mark.parametrize("value", [0.5, 20, 300, 5000])
def test_quadratic_tail_of_distinct_exponentials(value):
    weights = [1.0, 0.7, 0.31, 0.002, -0.5]
    exact = sum(
        mpmath.fprod(w / (mpmath.mpf(w) - other) for other in weights if other != w)
        * mpmath.exp(-value / (2 * w))
        for w in weights[:-1]
    )
    assert quadratic_tail(np.repeat(weights, 2), value, 50, True) == pytest.approx(
        mpmath.log(exact), abs=1e-6
    )


@pytest.mark.parametrize("rank", [1, 2, 7, 60])
@pytest.mark.parametrize("rest", [1, 30, 5000])
@pytest.mark.parametrize("share", [1e-4, 0.05, 0.6, 0.999])
def test_tails_of_a_projector(rank, rest, share):
    dof = rank + rest
    beta = float(mpmath.log(mpmath.betainc(rest / 2, rank / 2, 0, 1 - mpmath.mpf(share), regularized=True)))
    assert quadratic_tail(np.ones(rank), share * dof, dof, False) == pytest.approx(beta, abs=1e-6)
    assert log_beta_tail(share, rank / 2, rest / 2) == pytest.approx(beta, abs=1e-6)
    chi2 = float(mpmath.log(mpmath.gammainc(rank / 2, share * dof / 2, regularized=True)))
    assert quadratic_tail(np.ones(rank), share * dof, dof, True) == pytest.approx(chi2, abs=1e-6)
    assert log_chi2_tail(share * dof, rank) == pytest.approx(chi2, abs=1e-6)


@pytest.mark.parametrize("name", ["krr", "kpcr"])
@pytest.mark.parametrize("rank", [1, 3])
def test_both_sides_of_a_two_sided_tail_at_any_depth(name, rank):
    """With the order of two projectors as the event, the total sum of squares is still a chi-square."""
    bases, kernels = projectors(2, rank, 20)
    z = []
    for seed, squares in enumerate((1e-9, 0.01, 12, 30, 90, 400)):
        y = outcome(bases, np.array([0.6, 0.4]) * squares)
        fit = kernel_psi(
            y, kernels, 2, condition="order", sigma=1, two_sided=True, statistics=name, seed=seed
        )
        share = mpmath.mpf(squares) / (2 * rank)
        other = -mpmath.lambertw(-share * mpmath.exp(-share), 0 if share > 1 else -1).real  # has the same T
        low, high = sorted((share * rank, other * rank))
        p = mpmath.gammainc(rank, 0, low, regularized=True) + mpmath.gammainc(rank, high, regularized=True)
        z.append(z_score(fit, name, float(mpmath.log(p))))
    assert_standard_normal(z)
