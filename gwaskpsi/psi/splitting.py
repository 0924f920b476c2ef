"""Sequential Monte Carlo for events too thin to draw from, such as a whole order of twelve kernels.

Particles reach the event by multilevel splitting, which also weighs the parts of a disconnected event. They
reach a far tail by a gradual tilt, whose cost grows with the depth and is limited by a `Budget`.

Standard errors come from a jackknife over *families*: the particles that descend from one ancestor (Chan and
Lai 2013). Families of the first draws count every source of error, but few of them survive. Families of the
particles that entered the event are many, but miss the error in the weights of its parts. The larger of the
two estimates is taken.
"""

import copy
import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.psi.population import FIRST_DRAWS, PARTICLES, Budget, BudgetExceeded, Population, Unreachable
from gwaskpsi.psi.problem import NEGLIGIBLE, Estimate, Precision, Problem, Tail
from gwaskpsi.psi.tilt import DEEP_LOG_P, Tilt, fit_tail, fit_tilt

MOST_ROUNDS = 100  # at the default precision
# The limits on rounds, pushes, levels and bounces multiply, and a deeper tail uses more of each. These two
# limit the total, in `Budget` steps for each problem.
MAX_PARTICLE_STEPS = 2e7  # at the default precision
MAX_DEEP_PARTICLE_STEPS = 1e6  # for the tails below `DEEP_LOG_P`, where an upper bound is as significant
REFERENCE_STEP_COST = 2e5  # forms * d^2; a costlier step reduces `MAX_DEEP_PARTICLE_STEPS` in proportion
MOST_PUSHES = 16
SWEEPS = 4  # of the particles, once they are where they should be
MODERATE = 0.05  # a smaller p is reached by tilting
START_BARRIER = 2.0  # times the usual: the first tilt goes well into the event
TAIL_BARRIER = 0.25  # the moves hold the event, so a tail's tilt need not push far into it

logsumexp = np.logaddexp.reduce


class Splitting:
    """The rounds of particles run so far for a problem. Asking for more precision adds to them, within a
    limit.

    Parameters
    ----------
    problem : Problem
    rng : numpy.random.Generator
    precision : float
        The relative standard error of the tests. A value below 0.1 enlarges the budgets.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator, precision: float) -> None:
        self.problem, self.rng = problem, rng
        # Each family's log probability: for the tail and the event, and for both kinds of family.
        self.rounds: dict[str, list[Floats]] = defaultdict(list)
        self.far: dict[str, Tail] = {}  # the tails that are reached by tilting
        self.budget = Budget(MAX_PARTICLE_STEPS * _compute_work_factor(precision))
        step_cost = max(len(problem.offsets) * problem.forms.size**2 / REFERENCE_STEP_COST, 1)
        self.deep_budget = Budget(MAX_DEEP_PARTICLE_STEPS * _compute_work_factor(precision) / step_cost)
        self.aborted_tails: set[str] = set()  # those that exceeded a budget
        self.log_event: float | None = None  # the latest round's estimate of log P(event)

    def estimate(self, precisions: dict[str, Precision]) -> dict[str, Estimate]:
        """Run rounds until some tails' probabilities, given the event, are precise, or the limit is reached.

        Parameters
        ----------
        precisions : dict
            For each tail that is wanted.

        Returns
        -------
        dict
            Each one's log p and relative standard error. log p is -inf if no particle reached the tail
            within the budget.
        """
        while True:
            estimates = {name: _ratio(self.rounds[name]) for name in precisions}
            waiting = {
                name: precision
                for name, precision in precisions.items()
                if name not in self.aborted_tails
                and _needs_round(estimates[name], len(self.rounds[name]), precision)
            }
            if not waiting:
                return estimates
            try:
                self._run(waiting)
            except Unreachable, BudgetExceeded:
                return estimates

    @cached_property
    def _start(self) -> Tilt:
        problem = self.problem
        if problem.margin or not len(problem.event):
            return Tilt.null(problem.forms)
        return fit_tilt(problem.forms, problem.event, START_BARRIER * problem.barrier).tilt

    def _run(self, precisions: dict[str, Precision]) -> None:
        population, tails = Population(self.problem, self._start, self.rng, self.budget), self.problem.tails
        if self._start.exponent.any():
            population.temper(Tilt.null(self.problem.forms))
        event, self.log_event = _by_family(population, np.zeros(PARTICLES)), population.log_mass
        near = {name: tails[name] for name in precisions if name not in self.far}
        found = _sweep(population, near, SWEEPS) if near else {}
        for name, precision in precisions.items():
            if not self.rounds[name] and logsumexp(found[name][0]) < population.log_mass + math.log(MODERATE):
                self.far[name] = tails[name]
            if name in self.far:
                try:
                    found[name], self.far[name] = _far_tail(
                        population, self.far[name], precision, self.deep_budget
                    )
                except BudgetExceeded:
                    self.aborted_tails.add(name)
                    continue
            self.rounds[name].append(np.array([found[name], event])[:, :, (event > -np.inf).any(axis=0)])


def _by_family(population: Population, log_weights: Floats) -> Floats:
    """The log of each family's part in the mean weight (2 kinds x families)."""
    sums = np.full((2, PARTICLES * FIRST_DRAWS), -np.inf)
    for kind, families in zip(sums, population.families, strict=True):
        np.logaddexp.at(kind, families, log_weights)
    return sums + population.log_mass - math.log(PARTICLES)


def _sweep(population: Population, tails: dict[str, Tail], sweeps: int) -> dict[str, Floats]:
    """Each family's part in the probability of each tail, averaged over some moves."""
    totals = {name: np.full(PARTICLES, -np.inf) for name in tails}
    for sweep in range(sweeps):
        if sweep:
            population.move()
        values = population.values
        log_weights = population.tilt.log_weights(population.forms, values)
        for name, tail in tails.items():
            for side in tail:
                hits = np.where(side.holds(values), log_weights + side.log_share, -np.inf)
                totals[name] = np.logaddexp(totals[name], hits)
    return {name: _by_family(population, total - math.log(sweeps)) for name, total in totals.items()}


def _far_tail(
    population: Population, tail: Tail, precision: Precision, deep_budget: Budget
) -> tuple[Floats, Tail]:
    """Each family's part in the probability of a tail, and the sides that are not negligible."""
    problem, barrier = population.problem, TAIL_BARRIER * population.problem.barrier
    total, sides = np.full((2, PARTICLES * FIRST_DRAWS), -np.inf), []
    for side in tail:
        floor = logsumexp(total[0]) + math.log(NEGLIGIBLE * precision.relative)
        goal, side, push = fit_tail(problem, barrier, side, None, floor)
        if goal.log_bound + side.log_share > floor or problem.margin:
            tilted = copy.copy(population)
            if goal.log_bound + side.log_share - population.log_mass < DEEP_LOG_P:
                tilted.budget = deep_budget
            tilted.temper(goal, side)
            # The event may hold the particles back from the tail. Then push on along its boundary.
            for _ in range(MOST_PUSHES):
                if side.holds(tilted.values).mean() >= 0.3:
                    break
                further = Tilt.of(problem.forms, tilted.tilt.exponent + push)
                if further is not None:
                    tilted.temper(further, side)
                push = push * (0.5 if further is None else 1.5)
            part = _sweep(tilted, {"": [side]}, SWEEPS // 2)[""]
            total = np.logaddexp(total, part)
            sides += [] if logsumexp(part[0]) < floor else [side]
    return total, sides


def _needs_round(estimate: Estimate, rounds: int, precision: Precision) -> bool:
    """Whether an estimate needs another round. A tail that two rounds have not found is empty."""
    log_p, error = estimate
    if log_p == -math.inf:
        return rounds < 2
    return error > precision.enough(log_p) and rounds < MOST_ROUNDS * _compute_work_factor(precision.relative)


def _compute_work_factor(precision: float) -> float:
    """Compute the factor by which a relative standard error below 0.1 raises the limits on work."""
    return max(0.1 / precision, 1) ** 2


def _ratio(rounds: list[Floats]) -> Estimate:
    """The ratio of the sums over rounds, with the jackknife's standard error over families."""
    log_tails, log_events = np.concatenate(rounds, axis=2) if rounds else np.full((2, 2, 1), -np.inf)
    log_tail, log_event = logsumexp(log_tails[0]), logsumexp(log_events[0])
    if log_tail == -np.inf:
        return -math.inf, math.inf
    tails, events = np.exp(log_tails - log_tail), np.exp(log_events - log_event)
    left_out = np.log(np.maximum(1 - tails, 1e-3) / np.maximum(1 - events, 1e-3))
    variance = (left_out**2).sum(axis=1).max() + (len(rounds) * PARTICLES) ** -2
    return min(float(log_tail - log_event), 0.0), math.sqrt(variance)
