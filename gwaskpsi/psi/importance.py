"""Importance sampling of P(tail | event), for events that a tilted Gaussian meets often enough.

A moderate p is a ratio of two sums over the same, *shared* draws. A small one gets its *own* draws for the
numerator, tilted toward the event and the tail together.
"""

import math
from contextlib import suppress

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.psi.blocks import BLOCK, KEPT
from gwaskpsi.psi.draws import Sampler
from gwaskpsi.psi.lanes import LANES
from gwaskpsi.psi.problem import NEGLIGIBLE, Estimate, Precision, Problem, Tail
from gwaskpsi.psi.tilt import Tilt, fit_tail, fit_tilt

FIRST_BLOCKS = 5
MOST_BLOCKS = 256  # in one call, which bounds memory
LEAST_DRAWS = 50  # effective ones, below which a standard error is not to be trusted
FIT_BLOCKS = 0.25  # what fitting a tail's tilt costs, for each coordinate
RARE = 0.2  # a tail may get draws of its own below this probability
THIN = 0.1  # effective draws per block below which splitting is quicker; a tail needs fewer
EVENT = 0  # its place in a tally, before the tails


class TooThin(Exception):
    """The draws meet the event too rarely."""


@compiled
def _add(
    sums: Floats, products: Floats, weights: Floats, inside: Bools, shares: Floats, halves: Ints, blocks: int
) -> None:
    """Tally draws, given `inside` (sides x draws) and the `shares` of the sides (places x sides)."""
    weighted, by_half = np.zeros((len(sums), len(weights))), np.zeros((len(sums), 2 * LANES * blocks))
    for i in range(len(sums)):
        for draw in range(len(weights) if i == EVENT else 0):
            weighted[i, draw] = weights[draw]
        for side in range(len(inside)):
            for draw in range(len(weights) if shares[i, side] else 0):
                weighted[i, draw] += shares[i, side] * inside[side, draw] * weights[draw]
    for draw in range(len(weights)):
        for i in range(len(sums)):
            sums[i] += weighted[i, draw]
            by_half[i, halves[draw, 0]] += weighted[i, draw]
            by_half[i, halves[draw, 1]] += weighted[i, draw]
    for i in range(len(sums)):
        for j in range(i + 1):  # a draw shares both halves with itself, and must count once
            product = np.dot(by_half[i], by_half[j]) - np.dot(weighted[i], weighted[j])
            products[j, i] = products[i, j] = products[i, j] + product


@compiled
def _ratios(sums: Floats, products: Floats) -> tuple[Floats, Floats]:
    """Each tail's share of the event, and their covariance by the delta method.

    One more draw is allowed for in the variances, as none may have fallen outside a tail yet.
    """
    total, count = max(sums[EVENT], 1e-150), len(sums) - 1
    p, covariance = np.empty(count), np.empty((count, count))
    for i in range(count):
        p[i] = min(sums[i + 1] / total, 1.0)
        for j in range(i + 1):
            joint = products[i + 1, j + 1] - p[i] * products[EVENT, j + 1] - p[j] * products[EVENT, i + 1]
            covariance[i, j] = covariance[j, i] = (joint + p[i] * p[j] * products[EVENT, EVENT]) / total**2
        one_draw = min(products[EVENT, EVENT] / total**2, 1.0) if sums[EVENT] > 0 else 1.0
        covariance[i, i] = abs(covariance[i, i]) + (p[i] * one_draw) ** 2
    return p, covariance


class _Tally:
    """Sums of a sampler's weights, relative to the tilt's bound. Place 0 is the event; the tails follow.

    For variances, products of weights are summed over all the pairs of draws that share a half.
    """

    def __init__(
        self, sampler: Sampler, tails: list[Tail], rng: np.random.Generator, log_share: float = 0.0
    ) -> None:
        self.sampler, self.rng, self.log_share = sampler, rng, log_share
        self.sides = [side for tail in tails for side in tail]
        self.shares = np.zeros((len(tails) + 1, len(self.sides)))
        for at, place in enumerate(place for place, tail in enumerate(tails, 1) for _ in tail):
            self.shares[place, at] = math.exp(self.sides[at].log_share - log_share)
        self.blocks, self.sums, self.products = 0, np.zeros(len(tails) + 1), np.zeros((len(tails) + 1,) * 2)
        self.add(FIRST_BLOCKS)

    def add(self, blocks: int) -> None:
        values, weights, halves, blocks = self.sampler.draw(blocks, self.rng)
        inside = np.array([side.holds(values) for side in self.sides])
        _add(self.sums, self.products, weights, inside, self.shares, halves, blocks)
        self.blocks += blocks
        pairs = zip(self.sums.tolist(), self.products.diagonal().tolist(), strict=True)
        self.effective = [total**2 / squares if squares > 0 else 0.0 for total, squares in pairs]  # draws

    def grow(self, factor: float, place: int) -> None:
        """Draw toward `factor` times as many, unless too few draws count at this place for that to end."""
        if self.effective[place] + 2 < THIN * self.blocks / (1 if place == EVENT else 4):
            raise TooThin
        self.add(min(math.ceil(self.blocks * (min(1.05 * factor, 3) - 1)), MOST_BLOCKS))

    def log_mean(self, place: int, unseen: float = 0.0) -> float:
        """The log probability, with this many more draws of the greatest weight."""
        total = self.sums[place] + unseen
        log_unit = self.sampler.tilt.log_bound + self.log_share
        return log_unit + math.log(total / (self.blocks * BLOCK)) if total else -math.inf

    def variance(self, place: int) -> float:
        """The variance of that log probability."""
        return max(1 / max(self.effective[place], 1e-9) - 2 / (self.blocks * LANES), 0.0)


class Importance:
    """The draws made so far for a problem. Asking for more precision adds to them.

    Parameters
    ----------
    problem : Problem
    rng : numpy.random.Generator
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.fit, self.thinning = problem, rng, None, math.log(KEPT / BLOCK)
        if len(problem.event):
            self.fit = fit_tilt(
                problem.forms, problem.event, problem.barrier, null=problem.moments, dtype=problem.dtype
            )
            self.thinning = float(self.fit.multipliers.sum()) - 1  # a rare event has fewer draws to thin
        tilt = self.fit.tilt if self.fit else Tilt.null(problem.forms, problem.dtype)
        self.shared = _Tally(Sampler(problem, tilt, self.thinning), list(problem.tails.values()), rng)
        self.own: dict[str, list[_Tally]] = {}  # a tally for each side of the tails that have their own draws
        self.event_correlation = dict.fromkeys(problem.tails, 0.0)  # of their errors with the event's

    def estimate(self, precisions: dict[str, Precision]) -> dict[str, Estimate]:
        """Draw until some tails' probabilities, given the event, are precise.

        Parameters
        ----------
        precisions : dict
            For each tail that is wanted.

        Returns
        -------
        dict
            Each one's log p and relative standard error. Tails that are left out need another estimator.
        """
        try:
            estimates = self._from_shared_draws(precisions)
        except TooThin:
            return {}
        for name in [name for name in precisions if name not in estimates]:
            with suppress(TooThin):
                estimates[name] = self._from_own_draws(name, precisions[name])
        return estimates

    @property
    def blocks(self) -> int:
        """How many have been drawn."""
        return self.shared.blocks + sum(tally.blocks for sides in self.own.values() for tally in sides)

    def variance(self, errors: dict[str, float]) -> float:
        """Give the variance of a weighted sum of the estimates, allowing for the draws that they share.

        Parameters
        ----------
        errors : dict
            For each tail, its weight times its standard error.

        Returns
        -------
        float
        """
        covariance, total = _ratios(self.shared.sums, self.shared.products)[1].tolist(), 0.0
        for i, first in enumerate(names := list(self.problem.tails)):
            total += errors[first] ** 2
            for j, second in enumerate(names[:i]):
                correlation = self.event_correlation[first] * self.event_correlation[second]
                if first not in self.own and second not in self.own:
                    correlation = covariance[i][j] / math.sqrt(
                        max(covariance[i][i] * covariance[j][j], 1e-300)
                    )
                total += 2 * max(min(correlation, 1), -1) * errors[first] * errors[second]
        return total

    def _from_shared_draws(self, precisions: dict[str, Precision]) -> dict[str, Estimate]:
        """Draw until the event's probability is precise, and each tail's is too or needs its own draws."""
        tally, names = self.shared, list(self.problem.tails)
        fit = FIRST_BLOCKS + FIT_BLOCKS * self.problem.forms.size
        least = max(LEAST_DRAWS, *(precision.relative**-2 for precision in precisions.values()))
        while True:
            shares, covariance = _ratios(tally.sums, tally.products)
            factor, estimates = least / max(tally.effective[EVENT], 1.0), {}
            for name, precision in precisions.items():
                at = names.index(name)
                p = max(shares.item(at), 1e-300)
                aim, error = precision.aim(math.log(p)), math.sqrt(covariance.item(at, at)) / p
                needed = max((error / aim) ** 2, LEAST_DRAWS / max(tally.effective[at + 1], 1e-9))
                # With draws of its own, a tail leaves the event 40% of the variance, and costs a fit.
                alone = tally.variance(EVENT) / (0.4 * aim**2)
                dearer = needed > max(alone, 1) + alone + fit / tally.blocks
                if name in self.own or (p < RARE and dearer):
                    factor = max(factor, alone)
                else:
                    factor, estimates[name] = max(factor, needed), (math.log(p), error)
            if factor <= 1:
                return estimates
            tally.grow(factor, EVENT)

    def _from_own_draws(self, name: str, precision: Precision) -> Estimate:
        problem, sides = self.problem, self.own.setdefault(name, [])
        for side in problem.tails[name][len(sides) :]:
            floor = _total(sides)[0] + math.log(NEGLIGIBLE * precision.relative)
            tilt, side, boundary = fit_tail(problem, problem.barrier, side, self.fit, floor, problem.dtype)
            tally = _Tally(
                Sampler(problem, tilt, self.thinning, boundary), [[side]], self.rng, side.log_share
            )
            while tally.effective[1] < LEAST_DRAWS and tally.log_mean(1, unseen=1) >= floor:
                tally.grow(2 * LEAST_DRAWS / max(tally.effective[1], 1.0), 1)
            sides.append(tally)
        log_event, event_variance = self.shared.log_mean(EVENT), self.shared.variance(EVENT)
        while True:
            log_tail, variances = _total(sides)
            log_p = min(log_tail - log_event, 0.0)
            allowed = max(precision.aim(log_p) ** 2 - event_variance, precision.aim(log_p) ** 2 / 4)
            if sum(variances) <= allowed:
                error = math.sqrt(sum(variances) + event_variance)
                self.event_correlation[name] = math.sqrt(event_variance) / max(error, 1e-300)
                return log_p, error
            sides[variances.index(max(variances))].grow(sum(variances) / allowed, 1)


def _total(sides: list[_Tally]) -> tuple[float, list[float]]:
    """The log probability of the event and the tail, and each side's part of its variance."""
    log_total = float(np.logaddexp.reduce([side.log_mean(1) for side in sides]))
    return log_total, [side.variance(1) * math.exp(2 * (side.log_mean(1) - log_total)) for side in sides]
