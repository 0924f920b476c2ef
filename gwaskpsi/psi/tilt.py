"""Gaussian proposals under which a set of constraints is typical.

Tilting the null by exp(sum_i lambda_i c_i), with c_i the constraints, gives another Gaussian. The multipliers
minimise

    log E exp(sum_i lambda_i c_i) - sum_i barrier_i log lambda_i,

which is convex, and puts the mean of c_i at barrier_i / lambda_i: just inside the event. As no multiplier is
negative, the importance weights are bounded wherever the constraints hold, and so cannot be heavy-tailed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.forms import CONSTANT, LENGTH, Forms
from gwaskpsi.psi.lanes import LANES, load, store, table
from gwaskpsi.psi.problem import Problem, Side

CLOSE = 0.15  # a fit stops when a step would gain less: any tilt is valid, and a close one is as efficient
NEARLY = 1.0  # an event's fit also stops after a full step that gained less than this
EASY = 3.5  # or after its first step, if the multipliers' sum is below this: an event of about 1 in 300
MAX_STEPS = 60
TAIL_BARRIER = 0.7
MILD = 300.0  # the widest ratio of variances that single precision is trusted with
LEAST_OTHERS = 0.1  # coordinates assumed beyond the forms' own, which keeps their variance finite
DEEP_LOG_P = math.log(1e-100)  # a tail with a smaller `Tilt.log_bound` is fitted by continuation
# The fractions of a deep tail's threshold, measured from the null mean, that are fitted in turn. Each has 4
# times the odds of the last, so -log p grows by a bounded factor, also near a perfect fit on the sphere.
THRESHOLD_FRACTIONS = 1 / (1 + 4.0 ** np.arange(8, -9, -1))
MAX_CONTINUATION_STEPS = 10  # Newton steps for each of those thresholds


@dataclass(eq=False)
class Tilt:
    """The Gaussian with density proportional to exp(-|x|^2 / 2 + exponent . values)."""

    exponent: Floats  # a row
    # With LL' the inverse covariance of the first d coordinates, z = L'x is standard normal.
    cholesky: Floats | None  # L; None for the null law, where it is the identity
    whitened: Floats  # L^-1 times the forms' columns: the same forms, of z
    other_precision: float  # 1 / the variance of each other coordinate
    log_volume: float  # log det(covariance) / 2, over all coordinates

    @classmethod
    def of(cls, forms: Forms, exponent: Floats, dtype: type = np.float64) -> Tilt | None:
        """Make the tilt with a given exponent.

        Parameters
        ----------
        forms : Forms
        exponent : (M + 2,) array
            A row.
        dtype : type
            The working precision. Single precision is used only for a tilt that it can hold.

        Returns
        -------
        Tilt or None
            None if the density has no finite integral.
        """
        other_precision = 1 - 2 * float(exponent[LENGTH]) / forms.dof
        if not other_precision > 0:
            return None
        single = dtype == np.float32
        columns = forms.single if single else np.ascontiguousarray(forms.columns)
        upper, whitened, log_det, spread = _factorise(
            columns, np.dot(exponent[:LENGTH], forms.weights), other_precision
        )
        if spread == math.inf:
            return None
        if single and not spread < MILD:
            return cls.of(forms, exponent)
        log_volume = -(log_det + (forms.dof - forms.size) * math.log(other_precision)) / 2
        return cls(exponent, upper.T, whitened, other_precision, log_volume)

    @classmethod
    def null(cls, forms: Forms, dtype: type = np.float64) -> Tilt:
        """Make the null law itself, with an exponent of 0.

        Parameters
        ----------
        forms : Forms
        dtype : type

        Returns
        -------
        Tilt
        """
        columns = forms.single if dtype == np.float32 else forms.columns
        return cls(np.zeros(len(forms.weights) + 2), None, columns, 1.0, 0.0)

    def log_weights(self, forms: Forms, values: Floats) -> Floats:
        """Give the importance weights of draws from this tilt.

        Parameters
        ----------
        forms : Forms
        values : (draws, M + 2) array
            Scaled.

        Returns
        -------
        (draws,) array
            log(null density / this density).
        """
        return self.log_volume + log_ratio(forms, values[:, :CONSTANT] @ self.exponent[:CONSTANT])

    @property
    def log_bound(self) -> float:
        """The largest log weight where the constraints hold, and so a bound on their log probability."""
        return self.log_volume + self.exponent[CONSTANT]


@compiled
def _factorise(columns: Floats, weights: Floats, ridge: float) -> tuple[Floats, Floats, float, float]:
    """Factor P = ridge I - 2 C diag(weights) C' as LL', for columns C.

    Gives L', L^-1 C, log det(P), and P's largest diagonal entry over its smallest pivot, which is infinite if
    P is not positive definite. Elimination on the rows of [P, C] gives [L', L^-1 C], here in panels of 64
    columns. At a gene's size that is quicker than calls of LAPACK.
    """
    size, count = columns.shape
    left = (size + LANES - 1) // LANES  # the panels of P
    panels = left + (count + LANES - 1) // LANES
    rows, transposed = table(panels * size, columns), table(left * count, columns)
    upper, whitened, pivots = np.zeros((size, size), columns.dtype), np.empty_like(columns), np.empty(size)
    for i in range(size):
        for c in range(count):
            transposed[i // LANES * count + c, i % LANES] = -2 * weights[c] * columns[i, c]
            rows[(left + c // LANES) * size + i, c % LANES] = columns[i, c]
    while count and weights[count - 1] == 0:
        count -= 1
    log_det, largest, smallest = 0.0, ridge, math.inf
    for panel in range(panels):
        for i in range(min(size, (panel + 1) * LANES)):
            at, row = panel * size + i, load(rows, panel * size + i)
            for c in range(count if panel < left else 0):
                row += columns[i, c] * load(transposed, panel * len(weights) + c)
            if panel == i // LANES:  # it holds the diagonal entry
                store(rows, at, row)
                rows[at, i % LANES] += ridge
                largest, row = max(largest, rows[at, i % LANES]), load(rows, at)
            for j in range(i):
                row = row - rows[i // LANES * size + j, i % LANES] * load(rows, panel * size + j)
            if panel == i // LANES:
                store(rows, at, row)
                pivots[i] = rows[at, i % LANES]
                if not pivots[i] > 0:
                    return upper, whitened, log_det, math.inf
                log_det, smallest = log_det + math.log(pivots[i]), min(smallest, pivots[i])
            store(rows, at, row * (1 / math.sqrt(pivots[i])))
    for i in range(size):
        for c in range(i, size):
            upper[i, c] = rows[c // LANES * size + i, c % LANES]
        for c in range(len(weights)):
            whitened[i, c] = rows[(left + c // LANES) * size + i, c % LANES]
    return upper, whitened, log_det, largest / smallest


def log_ratio(forms: Forms, exponents: Floats) -> Floats:
    """Give `Tilt.log_weights` less `Tilt.log_volume`.

    On the sphere the length is integrated out. A Gaussian's direction u has density proportional to
    (u'Pu)^(-dof / 2), with P its inverse covariance, which gives dof / 2 * log(1 - 2 * exponent / dof).

    Parameters
    ----------
    forms : Forms
    exponents : (draws,) array
        The tilt's exponent at scaled values, without its constant.

    Returns
    -------
    (draws,) array
    """
    return (
        -exponents
        if forms.known
        else forms.dof / 2 * np.log1p(np.maximum(-2 / forms.dof * exponents, 1e-15 - 1))
    )


def form_moments(forms: Forms, count: int, tilt: Tilt) -> tuple[Floats, Floats]:
    """Give the mean and covariance of some forms under a tilt: tr(A) and 2 tr(AB), for whitened matrices.

    Parameters
    ----------
    forms : Forms
    count : int
        How many of the first forms.
    tilt : Tilt

    Returns
    -------
    mean : (count,) array
    covariance : (count, count) array
    """
    columns = tilt.whitened[:, : forms.spans[count - 1, 1] if count else 0]
    if columns.shape[1] <= 3 * len(columns):
        return _sum_products(columns.T @ columns, forms.spans[:count], forms.weights)
    # With many columns, the forms' own matrices are smaller than the columns' products.
    matrices = forms.matrices(columns, range(count))
    flat = matrices.reshape(count, -1)
    return np.einsum("mii->m", matrices, dtype=float), (flat @ flat.T).astype(float) * 2


def value_moments(forms: Forms, moments: tuple[Floats, Floats], exponent: Floats) -> tuple[Floats, Floats]:
    """Extend `form_moments` to all the values. Those of the later forms are left at 0.

    Parameters
    ----------
    forms : Forms
    moments : tuple of arrays
        From `form_moments`.
    exponent : (M + 2,) array
        The tilt's.

    Returns
    -------
    mean : (M + 2,) array
    covariance : (M + 2, M + 2) array
    """
    return _with_length(*moments, exponent, forms.size + _others(forms), forms.dof - 2 * exponent[LENGTH])


def _others(forms: Forms) -> float:
    return float(max(forms.dof - forms.size, LEAST_OTHERS))


@compiled
def _sum_products(products: Floats, spans: Ints, weights: Floats) -> tuple[Floats, Floats]:
    count = len(spans)
    mean, covariance, squares = np.zeros(count), np.zeros((count, count)), np.empty(len(products))
    for form in range(count):
        squares[:] = 0
        for column in range(spans[form, 0], spans[form, 1]):
            row, weight = products[column], weights[form, column]
            mean[form] += weight * row[column]
            for other in range(len(row)):
                squares[other] += weight * row[other] * row[other]
        for second in range(count):
            for other in range(spans[second, 0], spans[second, 1]):
                covariance[form, second] += 2 * weights[second, other] * squares[other]
    return mean, covariance


@compiled
def _with_length(
    form_mean: Floats, form_covariance: Floats, exponent: Floats, dof: float, scale: float
) -> tuple[Floats, Floats]:
    """Add rho's moments. rho = (z'z + 2 exponent . q) / scale, where z is the standardised vector."""
    count, last = len(form_mean), len(exponent) - 2
    mean, covariance = np.zeros(last + 2), np.zeros((last + 2, last + 2))
    for i in range(count):
        mean[i] = form_mean[i]
        for j in range(count):
            covariance[i, j] = form_covariance[i, j]
    expected, spread = 0.0, 0.0
    for i in range(last):
        cross = 2 * mean[i]
        for j in range(last):
            cross += 2 * covariance[i, j] * exponent[j]
        covariance[i, last] = covariance[last, i] = cross / scale
        expected += 2 * exponent[i] * mean[i]
        spread += 2 * exponent[i] * cross
    mean[last], mean[last + 1] = (dof + expected) / scale, 1.0
    covariance[last, last] = (2 * dof + 2 * expected + spread) / scale**2
    return mean, covariance


@compiled
def _newton(
    rows: Floats, mean: Floats, covariance: Floats, barrier: Floats, current: Floats
) -> tuple[Floats, float, float]:
    """The step that minimises a quadratic model of the cumulant plus the exact barrier.

    Also the variance of the change in the exponent, and the gain that the model predicts.
    """
    count, width = rows.shape
    step, spread, slope = np.zeros(count), np.zeros((count, width)), np.zeros(count)
    curvature, moved = np.zeros(count), np.zeros(width)
    for i in range(count):
        for j in range(width):
            if rows[i, j] != 0:
                slope[i] += rows[i, j] * mean[j]
                for k in range(width):
                    spread[i, k] += rows[i, j] * covariance[j, k]
        for k in range(width):
            curvature[i] += spread[i, k] * rows[i, k]
    for _ in range(300):  # one multiplier at a time, each the root of a quadratic
        change = 0.0
        for i in range(count):
            linear = slope[i] - curvature[i] * (current[i] + step[i])
            for k in range(width):
                linear += rows[i, k] * moved[k]
            root = math.sqrt(linear * linear + 4 * max(curvature[i], 0.0) * barrier[i])
            new = 2 * barrier[i] / (root + linear) if linear > 0 else (root - linear) / (2 * curvature[i])
            delta = new - current[i] - step[i]
            step[i] += delta
            change += delta * delta * curvature[i]
            for k in range(width):
                moved[k] += delta * spread[i, k]
        if change < 1e-4:
            break
    size = gain = 0.0
    for i in range(count):
        gain += barrier[i] * math.log1p(step[i] / current[i]) - step[i] * slope[i]
        for k in range(width):
            size += step[i] * rows[i, k] * moved[k]
    return step, size, gain - size / 2


class Fit(NamedTuple):
    """A fitted tilt."""

    tilt: Tilt
    multipliers: Floats
    mean: Floats  # of the values


def fit_tilt(
    forms: Forms,
    rows: Floats,
    barrier: Floats,
    start: Fit | None = None,
    floor: float = -math.inf,
    null: tuple[Floats, Floats] | None = None,
    dtype: type = np.float64,
    max_steps: int = MAX_STEPS,
) -> Fit:
    """Fit the tilt under which some constraints are typical, by Newton's method.

    Parameters
    ----------
    forms : Forms
    rows : (constraints, M + 2) array
        Homogeneous constraints.
    barrier : (constraints,) array
        Their weights in the log barrier. A larger one puts the draws further inside.
    start : Fit, optional
        The fit of the first constraints.
    floor : float
        The fit ends once the constraints' log probability is known to be below this.
    null : tuple of arrays, optional
        The values' moments under the null. They are given for an event alone, whose fit may be rough.
    dtype : type
        The working precision. Single precision is used only for a tilt that it can hold.
    max_steps : int
        The limit on Newton steps.

    Returns
    -------
    Fit
    """
    multipliers = np.zeros(len(rows))
    tilt = Tilt.null(forms, dtype) if start is None else start.tilt
    if start is not None:
        multipliers[: len(start.multipliers)] = start.multipliers
    padding = (_others(forms) - (forms.dof - forms.size)) / 2
    objective = math.inf
    for steps in range(max_steps):
        if null and not steps:
            mean, covariance = null
        else:
            count = int(rows[:, :LENGTH].nonzero()[1].max(initial=0)) + 1  # of the forms in the constraints
            mean, covariance = value_moments(forms, form_moments(forms, count, tilt), tilt.exponent)
        step, size, gain = _newton(rows, mean, covariance, barrier, multipliers)
        if not size < math.inf or gain < CLOSE:
            break
        # A step shorter than 1 / sqrt(2 size) is sure to leave a distribution; try a longer one first.
        length = min(1.0, 2.5 / math.sqrt(abs(size) + 1e-12))
        for _ in range(12):
            trial = np.maximum(multipliers + length * step, 1e-12 * multipliers)
            candidate = Tilt.of(forms, trial @ rows, dtype)
            if candidate is not None:
                value = (
                    candidate.log_bound
                    - padding * math.log(candidate.other_precision)
                    - float(barrier @ np.log(trial))
                )
                if value < objective:
                    break
            length *= 0.6
        else:
            break
        assert candidate is not None
        tilt, multipliers, objective = candidate, trial, value
        if tilt.log_bound < floor or (null and length == 1 and (gain < NEARLY or trial.sum() < EASY)):
            break
    return Fit(tilt, multipliers, mean)


def fit_tail(
    problem: Problem,
    barrier: Floats,
    side: Side,
    start: Fit | None,
    floor: float,
    dtype: type = np.float64,
) -> tuple[Tilt, Side, Floats]:
    """Fit the tilt for an event together with one side of a tail.

    Parameters
    ----------
    problem : Problem
    barrier : (constraints,) array
        For the event, as in `fit_tilt`.
    side : Side
    start : Fit or None
        The event's fit.
    floor : float
        The log probability below which the side does not matter.
    dtype : type
        The working precision. Single precision is used only for a tilt that it can hold.

    Returns
    -------
    tilt : Tilt
    side : Side
        With its boundary where the draws will be.
    row : (M + 2,) array
        That boundary's part of the exponent.
    """
    forms, barrier, floor = problem.forms, np.append(barrier, TAIL_BARRIER), floor - side.log_share
    for _ in range(6):
        boundary = forms.homogeneous(side.boundary)
        rows = np.vstack([problem.event, boundary])
        fit = fit_tilt(forms, rows, barrier, start, max(floor, DEEP_LOG_P), dtype=dtype)
        if floor <= fit.tilt.log_bound < DEEP_LOG_P:
            fit = _fit_by_continuation(forms, rows, barrier, floor)
        better = side.recentred(forms.scaled(fit.mean[None])[0])
        if better is None:
            break
        side = better
    return fit.tilt, side, fit.multipliers[-1] * boundary


def _fit_by_continuation(forms: Forms, rows: Floats, barrier: Floats, floor: float) -> Fit:
    """Run `fit_tilt` while the threshold of the last row rises from its null mean to its actual value.

    From a cold start, the number of damped Newton steps grows with -log p and exceeds `MAX_STEPS`. From the
    fit of the previous threshold, it is a few at any depth.
    """
    null = Tilt.null(forms)
    null_mean, _ = value_moments(forms, form_moments(forms, len(forms.weights), null), null.exponent)
    relaxation = np.zeros_like(rows)
    relaxation[-1, CONSTANT] = max(-rows[-1] @ null_mean, 0.0)
    fit = None
    for fraction in (*THRESHOLD_FRACTIONS, 1.0):
        relaxed_rows = forms.homogeneous(rows + (1 - fraction) * relaxation)
        if fit is not None:
            fit = fit._replace(tilt=Tilt.of(forms, fit.multipliers @ relaxed_rows) or fit.tilt)
        fit = fit_tilt(forms, relaxed_rows, barrier, fit, floor, max_steps=MAX_CONTINUATION_STEPS)
    assert fit is not None
    return fit
