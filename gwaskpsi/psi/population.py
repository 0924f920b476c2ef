"""Particles that follow a tilt within an event, by resampling and moves."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from gwaskpsi.arrays import Floats
from gwaskpsi.psi.bounce import bounce
from gwaskpsi.psi.forms import CONSTANT, LENGTH
from gwaskpsi.psi.problem import Problem, Side
from gwaskpsi.psi.tilt import Tilt, log_ratio

PARTICLES = 640
FIRST_DRAWS = 8  # for each particle: independent draws are cheaper than moves
SURVIVORS = 0.3  # the share of particles that pass a level
STEP = 0.45  # the spread of the log weights in a step of the tilt
MOST_LEVELS = 300
MOST_STEPS = 24  # in one move, where the event is not an intersection of constraints
RANDOM_WALK_COST = 4  # of one particle's random-walk step, in steps of `bounce`
TIMES = 1.1, 1.55  # of a path; without walls, its end at pi / 2 is independent of its start


class Unreachable(Exception):
    """The particles cannot get into the event."""


class BudgetExceeded(Exception):
    """The particles' moves have taken more steps than their `Budget` allows."""


@dataclass
class Budget:
    """A limit on the particles' work. It counts steps of `bounce`, not time, so results are deterministic."""

    remaining_steps: float

    def consume_steps(self, step_count: int) -> None:
        """Subtract `step_count` from `remaining_steps`, and raise `BudgetExceeded` if that is negative."""
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise BudgetExceeded


class Population:
    """Particles from a tilt within the event.

    They enter it by multilevel splitting: the constraints are relaxed to a `level` below 0, which rises as
    the particles closest to the event are kept and moved. exp(log_mass) times their mean of f then estimates
    the tilt's expectation of f over the event. The coordinates that no form sees are carried as their sum of
    squares. Arrays are replaced and never changed, so a shallow copy is a population of its own.

    Parameters
    ----------
    problem : Problem
    tilt : Tilt
    rng : numpy.random.Generator
    budget : Budget
        Every move consumes it.
    """

    def __init__(self, problem: Problem, tilt: Tilt, rng: np.random.Generator, budget: Budget) -> None:
        self.budget = budget
        self.problem, self.forms, self.tilt, self.rng = problem, problem.forms, tilt, rng
        self.level, self.angle, self.log_mass = -math.inf, 0.5, 0.0
        self.x, self.other_squares = self._from_standard(self._normals(PARTICLES * FIRST_DRAWS))
        self.raw = self.forms.values(self.x, self.other_squares)
        self.families = np.tile(np.arange(len(self.x)), (2, 1))  # the first ancestor, and one in the event
        margins = self._margins(self.x, self.other_squares, self.raw)
        for _ in range(MOST_LEVELS):
            higher = margins[margins > self.level]
            if not len(higher):
                break
            share = SURVIVORS if len(margins) == PARTICLES else 1 / FIRST_DRAWS
            self.level = min(float(max(np.quantile(margins, 1 - share), higher.min())), 0.0)
            self.families[1] = np.arange(len(margins))
            self._resample(np.where(margins >= self.level, 0.0, -np.inf))
            self.move()
            if self.level == 0:
                return
            margins = self._margins(self.x, self.other_squares, self.raw)
        raise Unreachable

    @property
    def values(self) -> Floats:
        """The particles' values, scaled."""
        return self.forms.scaled(self.raw.copy())

    def temper(self, goal: Tilt, side: Side | None = None) -> None:
        """Change the tilt step by step, reweighting, resampling and moving the particles.

        Parameters
        ----------
        goal : Tilt
        side : Side, optional
            Stop early once half of the particles are in it.
        """
        for _ in range(MOST_LEVELS):
            values = self.values
            if self.tilt is goal or (side is not None and side.holds(values).mean() >= 0.5):
                return
            here, there = (values[:, :CONSTANT] @ tilt.exponent[:CONSTANT] for tilt in (self.tilt, goal))
            share, log_weights = 1.0, log_ratio(self.forms, here)
            while (
                share > 1e-6
                and (log_weights - log_ratio(self.forms, here + share * (there - here))).std() > STEP
            ):
                share *= 0.9
            exponent = self.tilt.exponent + share * (goal.exponent - self.tilt.exponent)
            tilt = goal if share == 1 else Tilt.of(self.forms, exponent) or goal
            self._resample(self.tilt.log_weights(self.forms, values) - tilt.log_weights(self.forms, values))
            self.tilt = tilt
            if not self.forms.known:  # only directions were weighed, so lengths are drawn anew
                ratios = self.rng.chisquare(self.forms.dof, PARTICLES) / (
                    self._to_standard(self.x, self.other_squares) ** 2
                ).sum(axis=1)
                self.x, self.other_squares = self.x * np.sqrt(ratios)[:, None], self.other_squares * ratios
                self.raw[:, :CONSTANT] *= ratios[:, None]
            self.move()

    def move(self) -> None:
        """Move each particle in a way that keeps the tilt's law within the relaxed event."""
        if self.problem.margin:
            self.x, self.other_squares = self._random_walk()
            self.raw = self.forms.values(self.x, self.other_squares)
            return
        z = self._to_standard(self.x, self.other_squares)
        velocities, times = self._normals(PARTICLES), self.rng.uniform(*TIMES, PARTICLES)
        self.budget.consume_steps(bounce(z, velocities, times, *self._walls(), self.budget.remaining_steps))
        x, other_squares = self._from_standard(z)
        raw = self.forms.values(x, other_squares)
        inside = (
            self._margins(x, other_squares, raw) >= self.level
        )  # rounding may leave a particle just outside
        self.x, self.raw = np.where(inside[:, None], x, self.x), np.where(inside[:, None], raw, self.raw)
        self.other_squares = np.where(inside, other_squares, self.other_squares)

    def _random_walk(self) -> tuple[Floats, Floats]:
        """Random steps along ellipses, refused if they leave the event, until they add up to a fresh draw."""
        x, other_squares, renewed = self.x, self.other_squares, 0.0
        for _ in range(MOST_STEPS):
            self.budget.consume_steps(RANDOM_WALK_COST * PARTICLES)
            angles = np.minimum(self.angle * self.rng.exponential(size=(PARTICLES, 1)), math.pi / 2)
            z = self._to_standard(x, other_squares) * np.cos(angles) + self._normals(PARTICLES) * np.sin(
                angles
            )
            new_x, new_squares = self._from_standard(z)
            inside = self._margins(new_x, new_squares, self.raw) >= self.level
            x, other_squares = (
                np.where(inside[:, None], new_x, x),
                np.where(inside, new_squares, other_squares),
            )
            self.angle = min(self.angle * math.exp(2 * (inside.mean() - 0.35)), 10.0)
            renewed += float(np.mean(inside * np.sin(angles[:, 0]) ** 2))
            if renewed > 0.9:
                break
        return x, other_squares

    def _walls(self) -> tuple[Floats, Floats]:
        """The relaxed event in terms of the standard vector, as `bounce` takes it."""
        forms, tilt = self.forms, self.tilt
        walls = self.problem.event.copy()
        walls[:, LENGTH] /= tilt.other_precision * forms.dof
        walls[:, :LENGTH] += 2 * np.outer(walls[:, LENGTH], tilt.exponent[:LENGTH])
        walls[:, CONSTANT] -= self.level
        used = np.flatnonzero(walls[:, :LENGTH].any(axis=0))
        matrices: Floats = np.zeros((forms.size + 2, len(used) + 1, forms.size + 2), self.problem.dtype)
        matrices[:-2, :-1, :-2] = forms.matrices(tilt.whitened, used).transpose(1, 0, 2)
        matrices[:, -1] = np.eye(forms.size + 2)
        return matrices.reshape(len(matrices), -1), np.ascontiguousarray(walls[:, [*used, LENGTH, CONSTANT]])

    def _margins(self, x: Floats, other_squares: Floats, raw: Floats) -> Floats:
        """Negative outside the event. Constraints need the raw values, and a wider event the vectors."""
        if self.problem.margin is None:
            return (raw @ self.problem.event.T).min(axis=1, initial=0.0)
        rho = ((x**2).sum(axis=1) + other_squares) / self.forms.dof
        if not self.forms.known:
            x, rho = x / np.sqrt(rho)[:, None], np.ones(len(x))
        return self.problem.margin(x, rho, self.level)

    def _resample(self, log_weights: Floats) -> None:
        totals = np.exp(log_weights - log_weights.max()).cumsum()
        self.log_mass += float(log_weights.max()) + math.log(totals[-1] / len(totals))
        points = (self.rng.random() + np.arange(PARTICLES)) / PARTICLES
        chosen = np.searchsorted(totals, points * totals[-1], "right")
        self.x, self.other_squares, self.raw = self.x[chosen], self.other_squares[chosen], self.raw[chosen]
        self.families = self.families[:, chosen]

    # A standard vector has two coordinates for all that no form sees: along the particle, and across it.

    def _normals(self, count: int) -> Floats:
        others = self.forms.dof - self.forms.size
        z = self.rng.standard_normal((count, self.forms.size + 2))
        z[:, -2] *= others > 0
        z[:, -1] = np.sqrt(2 * self.rng.standard_gamma(max(others - 1, 0) / 2, count))
        return z

    def _to_standard(self, x: Floats, other_squares: Floats) -> Floats:
        z = x if self.tilt.cholesky is None else x @ self.tilt.cholesky
        return np.column_stack([z, np.sqrt(other_squares * self.tilt.other_precision), np.zeros(len(x))])

    def _from_standard(self, z: Floats) -> tuple[Floats, Floats]:
        x = z[:, :-2]
        if self.tilt.cholesky is not None:
            x = solve_triangular(self.tilt.cholesky, x.T, trans="T", lower=True, check_finite=False).T
        return x, (z[:, -2:] ** 2).sum(axis=1) / self.tilt.other_precision
