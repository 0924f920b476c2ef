"""One inference problem, as the estimators see it: forms, a selection event, and the statistics' tails."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.psi.forms import CONSTANT, Forms
from gwaskpsi.psi.outcome import IMPRECISE, Outcome
from gwaskpsi.psi.prototype import likelihood_ratio, log_determinant, ratio_reaches

NEGLIGIBLE = 0.02  # share of the standard error that a side of a tail may be left out for
SLACK = 0.2  # of T, that a tangent may miss where the draws are

Estimate = tuple[float, float]  # log p, and the standard error relative to p


@dataclass
class Flat:
    """A tail, or one side of a two-sided tail, that is a single constraint."""

    boundary: Floats  # the constraint's row
    log_share: float = 0.0  # the side stands for a smaller one, with this share of its probability

    def holds(self, values: Floats) -> Bools:
        """Tell which draws are in this side.

        Parameters
        ----------
        values : (draws, M + 2) array
            Scaled.

        Returns
        -------
        (draws,) array of bool
        """
        return _meets(values.T, self.boundary)

    def recentred(self, values: Floats) -> Flat | None:
        """As `Curved.recentred`, but a flat boundary is exact and never moves.

        Parameters
        ----------
        values : (M + 2,) array
            The draws' mean; unused.

        Returns
        -------
        None
        """
        return None


@compiled
def _meets(values: Floats, row: Floats) -> Bools:
    sums, inside = np.zeros(values.shape[1]), np.empty(values.shape[1], np.bool_)
    for place in range(len(row)):
        for draw in range(len(sums) if row[place] else 0):
            sums[draw] += row[place] * values[place, draw]
    for draw in range(len(sums)):
        inside[draw] = sums[draw] >= 0
    return inside


@dataclass
class Curved:
    """One side of a prototype's tail: T >= threshold, with the sign of `theta`.

    T is a maximum over theta of functions that are linear in r'Hr and r'H^2 r. So each theta gives a
    constraint that implies T >= threshold, and is tangent to the tail's edge. That is the `boundary`.
    """

    h: Floats  # the eigenvalues of H
    at: int  # r'Hr is the value at this place, and r'H^2 r the next one
    width: int  # the number of values
    threshold: float
    theta: float
    log_share: float = 0.0  # as in `Flat`

    def __post_init__(self) -> None:
        self.boundary = np.zeros(self.width)
        self.boundary[self.at], self.boundary[self.at + 1] = 2 * self.theta, -(self.theta**2)
        self.boundary[CONSTANT] = 2 * log_determinant(self.h, self.theta) - self.threshold

    def holds(self, values: Floats) -> Bools:
        """Tell which draws are in this side, by the likelihood ratio itself and not its tangent.

        Parameters
        ----------
        values : (draws, M + 2) array
            Scaled.

        Returns
        -------
        (draws,) array of bool
        """
        a, b = np.ascontiguousarray(values[:, self.at]), np.ascontiguousarray(values[:, self.at + 1])
        return ratio_reaches(self.h, a, b, self.theta, self.threshold, self.boundary[CONSTANT])

    def recentred(self, values: Floats) -> Curved | None:
        """Move the tangent to where the draws are.

        Parameters
        ----------
        values : (M + 2,) array
            The draws' mean.

        Returns
        -------
        Curved or None
            The same side with a better boundary, or None if this one will do.
        """
        ratio, theta = likelihood_ratio(self.h, values[self.at], values[self.at + 1], self.theta)
        if theta * self.theta <= 0 or abs(ratio) - self.threshold - values @ self.boundary < SLACK:
            return None
        return replace(self, theta=theta)


Side = Flat | Curved
Tail = list[Side]  # disjoint, the observed side first


@dataclass
class Problem:
    """P(tail | event) is wanted for each tail.

    Score m is form m plus offsets[m] . (rho, 1), and score -1 is 0. The event says of some pairs of scores
    that the first is at least the second.
    """

    forms: Forms
    offsets: Floats  # scores x 2
    pairs: Ints  # comparisons x 2
    event: Floats  # the same comparisons, as constraints of unit variance
    barrier: Floats  # each constraint's weight in the log barrier of `tilt.fit_tilt`
    moments: tuple[Floats, Floats]  # the values' mean and covariance under the null
    dtype: type  # precise enough to compare the scores
    tails: dict[str, Tail]
    # If the event is wider than its constraints: a function of vectors, their rho and a floor, that is
    # negative outside the event.
    margin: Callable[[Floats, Floats, float], Floats] | None = None


@dataclass(frozen=True)
class Precision:
    """The standard error to aim for."""

    relative: float
    limit: float = math.inf  # a further bound, relative to p, for a part of a combination

    def aim(self, log_p: float) -> float:
        """Give the standard error that sampling aims for.

        Parameters
        ----------
        log_p : float

        Returns
        -------
        float
            Relative to p: at most `relative` and `limit`, and at most `relative` / 4 in absolute terms.
        """
        return min(self.relative * min(1.0, 0.25 * math.exp(min(-log_p, 2.0))), self.limit)

    def enough(self, log_p: float) -> float:
        """Give the largest standard error that keeps the promise.

        Parameters
        ----------
        log_p : float

        Returns
        -------
        float
            As `aim`, except that below 1e-12 only log p needs to be right, to a tenth of `relative`.
        """
        return self.relative * -log_p / 10 if log_p < math.log(1e-12) else self.aim(log_p)

    def checked(self, outcome: Outcome) -> Outcome:
        """Note on an outcome if its standard error is more than `enough`, whatever the `limit`.

        Parameters
        ----------
        outcome : Outcome

        Returns
        -------
        Outcome
        """
        missed = outcome.error > Precision(self.relative).enough(outcome.log_p) * (1 + 1e-9)
        return outcome._replace(note=IMPRECISE) if missed else outcome
