"""The prototype likelihood ratio (Reid, Taylor and Tibshirani 2018) of a hat matrix H.

The model is r = theta H r + noise. With h the eigenvalues of H, a = r'Hr and b = r'H^2 r, twice the log
likelihood ratio against theta = 0 is

    T = max over theta < 1 / max(h) of  2 sum_i log(1 - theta h_i) + 2 theta a - theta^2 b.

The function is concave, with slope 2 (a - sum(h)) at 0, so the maximum lies at theta > 0 exactly when
a > sum(h). For a projector of rank k it has the closed form T = a - k - k log(a / k).
"""

import math

import numpy as np
from scipy import optimize, special

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Bools, Floats
from gwaskpsi.psi.tails import projection_tail

RIDGE = 1.0  # lambda of the kernel ridge regression
COMPONENT_FLOOR = 1e-4  # a kernel's principal component is kept if its eigenvalue / n exceeds this


def hat_spectrum(name: str, eigenvalues: Floats, n: int, components: int | None = None) -> Floats:
    """Give the eigenvalues of a kernel's hat matrix: K (K + I)^-1, or a projector on leading components.

    Parameters
    ----------
    name : {"krr", "kpcr"}
    eigenvalues : (rank,) array
        The kernel's positive eigenvalues, ascending.
    n : int
        The number of samples.
    components : int, optional
        How many KPCR keeps. By default, those above `COMPONENT_FLOOR`.

    Returns
    -------
    (rank,) array
        h, ascending.
    """
    if name == "krr":
        return eigenvalues / (eigenvalues + RIDGE)
    if components is None:
        return (eigenvalues > COMPONENT_FLOOR * n).astype(float)
    return (np.arange(len(eigenvalues)) >= len(eigenvalues) - components).astype(float)


@compiled
def log_determinant(h: Floats, theta: float) -> float:
    """Give log det(I - theta H).

    Parameters
    ----------
    h : (rank,) array
    theta : float
        Below 1 / max(h).

    Returns
    -------
    float
    """
    total = 0.0
    for first in range(0, len(h), 16):  # one logarithm for many factors
        product = 1.0
        for i in range(first, min(first + 16, len(h))):
            product *= 1 - theta * h[i]
        total += math.log(product)
    return total


@compiled
def likelihood_ratio(h: Floats, a: float, b: float, theta: float) -> tuple[float, float]:
    """Find T by Newton's method.

    Parameters
    ----------
    h : (rank,) array
        Ascending.
    a, b : float
        r'Hr and r'H^2 r.
    theta : float
        Where to start.

    Returns
    -------
    ratio : float
        T, with the sign of theta.
    theta : float
        Where the maximum lies.
    """
    for _ in range(200):
        slope, curvature = a - theta * b, b
        for i in range(len(h)):
            tilted = h[i] / (1 - theta * h[i])
            slope -= tilted
            curvature += tilted * tilted
        if slope * slope < 1e-9 * curvature:
            break
        theta = min(theta + slope / curvature, 0.2 * theta + 0.8 / h[-1])
    ratio = 2 * log_determinant(h, theta) + theta * (2 * a - theta * b) + slope * slope / curvature
    theta += slope / curvature
    return math.copysign(max(ratio, 0.0), theta), theta


@compiled
def ratio_reaches(h: Floats, a: Floats, b: Floats, theta: float, threshold: float, constant: float) -> Bools:
    """Tell which draws have T >= threshold, with the sign of theta. Two bounds spare most of them a search.

    Parameters
    ----------
    h : (rank,) array
    a, b : (draws,) arrays
        r'Hr and r'H^2 r.
    theta, threshold : float
    constant : float
        2 log det(I - theta H) - threshold.

    Returns
    -------
    (draws,) array of bool
    """
    trace = tilted = 0.0
    for value in h:
        trace, tilted = trace + value, tilted + value / (1 - theta * value)
    inside = np.empty(len(a), np.bool_)
    for draw in range(len(a)):
        excess = theta * (2 * a[draw] - theta * b[draw]) + constant  # at most T - threshold
        inside[draw] = excess >= 0
        # The curvature in theta is at least 2b, so another theta adds at most slope^2 / b.
        slope = a[draw] - theta * b[draw] - tilted
        if (excess < 0) & (excess * b[draw] + slope**2 >= 0) & ((a[draw] - trace) * theta > 0):
            inside[draw] = abs(likelihood_ratio(h, a[draw], b[draw], theta)[0]) >= threshold
    return inside


def typical_theta(h: Floats, ratio: float, sign: int) -> float:
    """Find the theta under which T has this value when r'Hr and r'H^2 r equal their means.

    Parameters
    ----------
    h : (rank,) array
    ratio : float
        T.
    sign : {1, -1}
        Of theta.

    Returns
    -------
    float
    """

    def theta(depth: float) -> float:
        return -math.expm1(-sign * depth) / float(h.max())

    def excess(depth: float) -> float:
        factors = 1 - theta(depth) * h
        return float(np.sum(2 * np.log(factors) + factors**-2 - 1)) - ratio

    return theta(optimize.brentq(excess, 0, math.log(ratio + 3) if sign > 0 else min(ratio / 2 + 1, 300)))


def _projector_ratio(log_share: float) -> float:
    """T / rank of a projector, given log(r'Hr / rank)."""
    return math.expm1(log_share) - log_share


def mirrored_sum_of_squares(sum_of_squares: float, rank: int) -> float:
    """Find the other r'Hr that gives a projector the same T. The two bound a two-sided test's tail.

    Parameters
    ----------
    sum_of_squares : float
        r'Hr, above 0.
    rank : int

    Returns
    -------
    float
        On the other side of `rank`, where T is 0.
    """
    ratio = _projector_ratio(math.log(sum_of_squares / rank))
    if ratio < 1e-14:
        return sum_of_squares
    far = -(ratio + 2) if sum_of_squares > rank else math.log(2 * ratio + 4)
    return rank * math.exp(optimize.brentq(lambda log_share: _projector_ratio(log_share) - ratio, 0.0, far))


def projector_test(
    sum_of_squares: float, rank: int, dof: int, known: bool, two_sided: bool
) -> tuple[float, float]:
    """Test the prototype of a projector, without selection. One-sided, it is the F or chi-square test.

    Parameters
    ----------
    sum_of_squares, rank, dof, known
        r'Hr and its law, as for `tails.projection_tail`.
    two_sided : bool
        Whether a fit worse than chance counts too.

    Returns
    -------
    statistic : float
        T; 0 for a fit worse than chance, if one-sided.
    log_p : float
        Exact.
    """

    def upper(value: float) -> float:
        possible = known or value < dof * (1 + 1e-9)
        return float(projection_tail(np.array([value]), rank, dof, known)[0]) if possible else -math.inf

    sum_of_squares = max(sum_of_squares, 1e-300)
    statistic = rank * _projector_ratio(math.log(sum_of_squares / rank))
    if not two_sided:
        return statistic if sum_of_squares > rank else 0.0, upper(sum_of_squares)
    low, high = sorted((sum_of_squares, mirrored_sum_of_squares(sum_of_squares, rank)))
    below = special.chdtr(rank, low) if known else special.betainc(rank / 2, (dof - rank) / 2, low / dof)
    with np.errstate(divide="ignore"):
        return statistic, min(float(np.logaddexp(upper(high), np.log(below))), 0.0)
