"""The Cauchy combination of dependent p-values (Liu and Xie 2020), on the log scale."""

import math
from collections.abc import Sequence

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.psi.tails import EXACT_ERROR

CAP = 0.99  # a p-value of 1 would veto all the others
STEEP = 0.8  # above this, errors are not propagated to first order


@compiled
def cauchy_log_p(log_p: Floats, weights: Floats) -> float:
    """Combine p-values.

    Parameters
    ----------
    log_p : ndarray
    weights : ndarray
        They sum to 1.

    Returns
    -------
    float
        log P(Cauchy > sum of weights * cot(pi p)).
    """
    least = min(float(log_p.min()), math.log(CAP))
    if least == -math.inf:
        return least
    total = 0.0  # the sum, times pi * least p
    for index in range(len(log_p)):
        value = min(log_p[index], math.log(CAP))
        angle = math.pi * math.exp(max(value, -40.0))
        total += weights[index] * math.exp(least - value) * angle / math.tan(angle)
    if least < -300:
        return least - math.log(total)
    return math.log(math.atan2(math.pi * math.exp(least), total) / math.pi)


def cauchy(outcomes: Sequence[Outcome], weights: Sequence[float] | None = None) -> tuple[Outcome, int]:
    """Combine the outcomes that are defined.

    Parameters
    ----------
    outcomes : sequence of Outcome
    weights : sequence of float, optional
        Equal by default.

    Returns
    -------
    Outcome
        Its error is an upper bound: tests may share their draws, so their errors are added as if they were
        fully correlated.
    int
        The outcome that contributes most, or -1 if none is defined.
    """
    used, log_p, shares = _defined(outcomes, weights)
    if not used:
        return Outcome.undefined(outcomes[0].note if outcomes else "no test to combine"), -1
    driver = used[index_of_max(np.log(shares) - log_p)]
    combined = Outcome(cauchy_log_p(log_p, shares), selected=outcomes[driver].selected)
    error = float(cauchy_errors(outcomes, combined, weights).sum())
    return combined._replace(error=max(error, EXACT_ERROR)), driver


def cauchy_errors(
    outcomes: Sequence[Outcome], combined: Outcome, weights: Sequence[float] | None = None
) -> Floats:
    """What each outcome's error adds to the relative error of their combination.

    That is the derivative times the error. Near 1 the cotangent is too steep for that, and flat beyond the
    cap: there it is half of the most that two standard errors, up or down, would change.

    Parameters
    ----------
    outcomes : sequence of Outcome
    combined : Outcome
        Their combination.
    weights : sequence of float, optional

    Returns
    -------
    ndarray
        One share of the error for each outcome.
    """
    used, log_p, shares = _defined(outcomes, weights)
    outer = _angle_ratio(combined.log_p)
    errors = np.zeros(len(outcomes))
    for index, value, share in zip(used, log_p.tolist(), shares.tolist(), strict=True):
        p, error = math.exp(value), outcomes[index].error
        if p > STEEP and combined.log_p > -20:
            others = _cotangent(combined.p) - share * _cotangent(min(p, CAP))
            ends = max(p * (1 - 2 * error), p / 2), p * (1 + 2 * error)
            moved = [math.atan2(1, others + share * _cotangent(min(end, CAP))) / math.pi for end in ends]
            errors[index] = max(abs(other / combined.p - 1) for other in moved) / 2
        elif -math.inf < value < math.log(CAP):
            errors[index] = (
                share * math.exp(combined.log_p - value) * (_angle_ratio(value) / outer) ** 2 * error
            )
    return errors


def top_indices(values: Floats, count: int) -> Ints:
    """Find the largest finite values. Position breaks ties, not rounding error.

    Parameters
    ----------
    values : ndarray
    count : int
        At most how many.

    Returns
    -------
    ndarray
        Their indices, largest first.
    """
    limit = np.partition(values, -count)[-count] - 1e-6 if count < len(values) else -math.inf
    chosen = ((values >= limit) & (values > -math.inf)).nonzero()[0]
    return chosen[(-_rounded(values[chosen])).argsort(kind="stable")[:count]]


def index_of_max(values: Floats) -> int:
    """Find the largest value.

    Parameters
    ----------
    values : ndarray

    Returns
    -------
    int
        The first of `top_indices`.
    """
    return int(_rounded(values).argmax())


def _rounded(values: Floats) -> Floats:
    return np.rint(values * 1e7)


def _cotangent(p: float) -> float:
    return 1 / math.tan(math.pi * p)


def _angle_ratio(log_p: float) -> float:
    angle = math.pi * math.exp(max(log_p, -40.0))
    return angle / math.sin(angle)


def _defined(
    outcomes: Sequence[Outcome], weights: Sequence[float] | None
) -> tuple[list[int], Floats, Floats]:
    """The outcomes that take part, their log p-values, and their shares of the weight."""
    weights = [1.0] * len(outcomes) if weights is None else weights
    used = [index for index, outcome in enumerate(outcomes) if outcome.defined and weights[index] > 0]
    shares = np.array([weights[index] for index in used], dtype=float)
    return used, np.array([outcomes[index].log_p for index in used]), shares / shares.sum()
