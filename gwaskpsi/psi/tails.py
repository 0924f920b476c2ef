"""Exact upper tails of quadratic forms, on the log scale.

The null vector has `dof` coordinates. They are standard normal if sigma is `known`, and otherwise uniform
on the sphere of squared radius `dof`.
"""

import cmath
import math

import numpy as np
from scipy import special

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats

EXACT_ERROR = 1e-6  # relative accuracy of these tails
UNDERFLOW = 1e-280
STEP = 0.11  # of the trapezoid rule along the contour
BEND = 0.35  # real part of the contour per unit of imaginary part, far from the saddlepoint


def quadratic_tail(eigenvalues: Floats, value: float, dof: int, known: bool, rest: float = 0.0) -> float:
    """Give log P(Q >= value), for Q = sum_i eigenvalues_i x_i^2 + rest * (the sum of the other x_i^2).

    The Laplace transform of Q is inverted along a contour through its saddlepoint, where the integrand does
    not cancel. So the relative error, `EXACT_ERROR`, is the same at any depth, unlike that of Davies' method.

    Parameters
    ----------
    eigenvalues : (k,) array
        The weights of the first k <= dof coordinates, of any sign.
    value : float
        The observed Q.
    dof : int
        The dimension of x.
    known : bool
        Whether sigma is known.
    rest : float
        The weight of each other coordinate.

    Returns
    -------
    float
        The log p-value.
    """
    weights = np.ascontiguousarray(eigenvalues, float)  # one set of types, so one compilation
    return compiled_quadratic_tail(weights, float(value), int(dof), bool(known), float(rest))


@compiled
def compiled_quadratic_tail(eigenvalues: Floats, value: float, dof: int, known: bool, rest: float) -> float:
    """Give `quadratic_tail` to compiled code.

    Parameters
    ----------
    eigenvalues, value, dof, known, rest
        As there, and all required.

    Returns
    -------
    float
        The log p-value.
    """
    size = len(eigenvalues)
    # On the sphere, Q >= value exactly where Q - value |x|^2 / dof >= 0, for standard normal x too.
    shift, value = (0.0, value) if known else (value / dof, 0.0)
    weights, scale, top = np.zeros(size + 1), 0.0, 0
    for i in range(size + (dof > size)):
        weights[i] = (eigenvalues[i] if i < size else rest) - shift
        scale, top = max(scale, abs(weights[i])), i if weights[i] > weights[top] else top
    if scale == 0:
        return 0.0 if value <= 0 else -math.inf
    for i in range(size + 1):
        weights[i] /= scale
    if value >= 0 and weights[top] < 1e-14:
        if known:
            return -math.inf
        weights[top] = 1e-14  # a perfect fit: report the tail at the limit of rounding
    return min(_invert(weights, float(max(dof - size, 0)), value / scale), 0.0)


@compiled
def _invert(weights: Floats, last_df: float, value: float) -> float:
    """log P(Q >= value), where Q is a weighted sum of chi2(1) variables and, last, one chi2(last_df)."""
    last, top = len(weights) - 1, 0.0
    for weight in weights:
        top = max(top, weight)
    # The saddlepoint c > 0 of E exp(s (Q - value)) / s, by Newton's method within a bracket.
    low, high = 0.0, 0.5 / top if top > 0 else 1e300
    c = min(0.5 * high, 1.0)
    curvature = skew = 0.0
    for _ in range(300):
        slope, curvature, skew = -value - 1 / c, 1 / c**2, -2 / c**3
        for i in range(last + 1):
            tilted, df = weights[i] / (1 - 2 * c * weights[i]), last_df if i == last else 1.0
            slope += df * tilted
            curvature += 2 * df * tilted * tilted
            skew += 8 * df * tilted * tilted * tilted
        if slope * slope < 1e-4 * curvature:
            break
        low, high = (low, c) if slope > 0 else (c, high)
        c -= slope / curvature
        if not low < c < high:
            c = 0.5 * (low + high)
    width, height, rates = 1 / math.sqrt(curvature), -c * value, np.empty(last + 1)
    for i in range(last + 1):
        height -= 0.5 * (last_df if i == last else 1.0) * math.log1p(-2 * c * weights[i])
        rates[i] = 2 * weights[i] / (1 - 2 * c * weights[i])

    # Bending the contour damps its oscillation. If the integrand grows on one side, take the other, and
    # failing both, the straight line, along which it always shrinks.
    for attempt in range(3):
        bend = math.copysign(BEND, skew) * (1.0, -1.0, 0.0)[attempt]
        step = STEP if attempt < 2 else STEP / 20
        total, smallest, grew, growth, power = 0.5, 1.0, False, math.exp(step), 1.0
        for _ in range(20_000):
            power *= growth
            sinh, cosh = (power - 1 / power) / 2, (power + 1 / power) / 2
            shift = width * complex(bend * (cosh - 1), sinh)
            logs = _log_product(rates, 0, last, shift) + last_df * _log_product(rates, last, last + 1, shift)
            term = cmath.exp(-shift * value - 0.5 * logs) * complex(cosh, -bend * sinh) / (1 + shift / c)
            total += term.real
            size = math.sqrt(term.real**2 + term.imag**2)
            smallest = min(smallest, size)
            grew = attempt < 2 and not size < 2 * smallest
            if grew or size < 1e-9:
                break
        if not grew:
            return height + math.log(total * step * width / (math.pi * c))
    return math.nan


@compiled
def _log_product(rates: Floats, start: int, stop: int, shift: complex) -> complex:
    """The sum of log(1 - rate * shift) over rates[start:stop], for Im(shift) > 0.

    It is the logarithm of their product, plus 2 pi i for each time that the product crosses the negative
    real axis. A factor turns the product by less than pi, anticlockwise if its rate is negative.
    """
    product, turns, log_size = 1.0 + 0j, 0, 0.0
    for i in range(start, stop):
        was_below = product.imag < 0
        product *= complex(1 - rates[i] * shift.real, -rates[i] * shift.imag)
        crossed = int(product.imag < 0) - int(was_below)
        turns += crossed if crossed * rates[i] < 0 else 0
        size = abs(product.real) + abs(product.imag)
        if size > 1e50 or size < 1e-50:
            product *= 1 / size
            log_size += math.log(size)
    log_size += 0.5 * math.log(product.real**2 + product.imag**2)
    return complex(log_size, math.atan2(product.imag, product.real) + 2 * math.pi * turns)


def projection_tail(sums_of_squares: Floats, rank: int, dof: int, known: bool) -> Floats:
    """Test projections of the residual r on subspaces of one rank: by F, or by chi-square if sigma is known.

    Parameters
    ----------
    sums_of_squares : (m,) array
        r'Hr for each projector H. If sigma is known they are already divided by sigma^2, and follow
        chi2(rank). Otherwise |r|^2 = dof, and r'Hr / dof follows Beta(rank / 2, (dof - rank) / 2).
    rank : int
        The rank of the projectors.
    dof : int
        The dimension of r.
    known : bool
        Whether sigma is known.

    Returns
    -------
    (m,) array
        The log p-values, which do not underflow. NaN gives NaN.
    """
    if known:
        p = special.chdtrc(rank, sums_of_squares)
    else:
        p = special.betainc((dof - rank) / 2, rank / 2, np.maximum(1 - sums_of_squares / dof, 1e-15))
    log_p = np.log(np.maximum(p, UNDERFLOW))
    for index in (p <= UNDERFLOW).nonzero()[0]:
        value = sums_of_squares[index]
        log_p[index] = (
            log_chi2_tail(value, rank) if known else log_beta_tail(value / dof, rank / 2, (dof - rank) / 2)
        )
    return log_p


def log_chi2_tail(value: float, df: float) -> float:
    """Give the upper tail of a chi-square variable, without underflow.

    Parameters
    ----------
    value : float
    df : float
        The degrees of freedom, 1 or more.

    Returns
    -------
    float
        log P(chi2(df) >= value).
    """
    p = special.chdtrc(df, max(value, 0.0))
    if p > UNDERFLOW:
        return math.log(p)
    return _invert(np.ones(1), float(df), float(value))


def log_beta_tail(value: float, a: float, b: float) -> float:
    """Give the upper tail of a beta variable, without underflow.

    Parameters
    ----------
    value : float
        A value of 1 is taken at the limit of rounding.
    a, b : float
        The shapes.

    Returns
    -------
    float
        log P(Beta(a, b) >= value).
    """
    left = min(max(1 - value, 1e-15), 1.0)
    p = special.betainc(b, a, left)
    if p > UNDERFLOW:
        return math.log(p)
    # The hypergeometric series of the incomplete beta function, whose terms shrink geometrically here.
    k = np.arange(int(40 / -math.log(left * max(1.0, (a + b) / (b + 1)))) + 2)
    series = 1 + np.cumprod((a + b + k) / (b + 1 + k) * left).sum()
    return b * math.log(left) + a * math.log1p(-left) - special.betaln(a, b) + math.log(series / b)
