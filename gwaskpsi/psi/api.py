"""Kernel selection and post-selection inference, for any kernels."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import helmert

from gwaskpsi.arrays import Floats, as_floats
from gwaskpsi.errors import InputError
from gwaskpsi.psi.forms import CONSTANT, LENGTH
from gwaskpsi.psi.inference import Inference, compared_scores, constraint_rows, random_stream
from gwaskpsi.psi.linalg import kernel_factor
from gwaskpsi.psi.scores import Kernels, Score, span, unbiased_matrix
from gwaskpsi.psi.selection import Rule, select
from gwaskpsi.psi.statistics import STATISTICS
from gwaskpsi.settings import CHOICES


@dataclass(frozen=True)
class KernelFit:
    """What `kernel_psi` found. The dictionaries are keyed by statistic."""

    selected: list[int]  # counted from 0; best first, where the strategy ranks them
    scores: Floats  # of each kernel alone, less the penalty
    statistic: dict[str, float]
    p: dict[str, float]  # NaN if the test is undefined
    se: dict[str, float]  # the standard error of p
    neg_log10_p: dict[str, float]  # exact even where p is below the smallest double
    note: dict[str, str]  # why p is NaN, or that the precision was not reached


class Constraint(NamedTuple):
    """y' matrix y + constant >= 0."""

    matrix: Floats
    constant: float


def kernel_psi(
    y: ArrayLike,
    kernels: Iterable[ArrayLike],
    n_select: int | str = 3,
    *,
    strategy: str = "screening",
    score: str = "centred",
    condition: str = "set",
    penalty: float = 0.0,
    statistics: Sequence[str] = STATISTICS,
    sigma: float | None = None,
    two_sided: bool = False,
    components: int | None = None,
    precision: float = 0.1,
    seed: int = 0,
) -> KernelFit:
    """Select the kernels that explain y, and test their sum, allowing for that selection.

    Each p-value is P(T >= T observed | the selection event) under y ~ N(mu, sigma^2 I) (Slim, Chatelain,
    Azencott and Vert 2019). y is centred and not transformed.

    Parameters
    ----------
    y : (n,) array_like
        The outcome.
    kernels : iterable of (n, n) array_like
        Gram matrices. They are centred here.
    n_select : int or "adaptive"
        How many kernels to select. "adaptive" takes the number with the best score.
    strategy : {"screening", "forward", "backward"}
        The best single kernels, or stepwise addition or removal.
    score : {"centred", "biased", "unbiased", "krr", "kpcr"}
        What selects: an estimator of HSIC, or a prototype.
    condition : {"set", "order"}
        Whether to condition on the selected set, or also on the order of selection.
    penalty : float
        Taken from a score for each kernel summed in it.
    statistics : sequence of {"hsic", "krr", "kpcr"}
        The tests to run.
    sigma : float, optional
        The standard deviation of y, if known. Otherwise the test conditions on the length of y.
    two_sided : bool
        Whether a prototype that fits worse than chance counts as a signal.
    components : int, optional
        How many principal components KPCR keeps. By default, those with eigenvalue / n above 1e-4.
    precision : float
        The standard error to reach, relative to p.
    seed : int
        With the data, it fixes the random draws.

    Returns
    -------
    KernelFit
        The selected kernels, and each statistic with its p-value and standard error.
    """
    names = list(dict.fromkeys([statistics] if isinstance(statistics, str) else statistics))
    for name in names:
        _check_choice("statistics", name, STATISTICS)
    _check_number("precision", precision, "above 0 and at most 1", lambda value: 0 < value <= 1)
    _check_number("seed", seed, "that is whole and not negative", lambda value: value >= 0 and value % 1 == 0)
    scorer, rule = _prepare(
        y, kernels, n_select, strategy, score, condition, penalty, sigma, components, True
    )
    selection = select(scorer, rule)
    rng = random_stream(scorer, int(seed))
    outcomes = Inference(scorer, rule, selection, names, bool(two_sided), precision, rng).outcomes
    return KernelFit(
        list(selection.chosen),
        np.array(scorer.singles) - penalty,
        {name: outcome.statistic for name, outcome in outcomes.items()},
        {name: outcome.p for name, outcome in outcomes.items()},
        {name: outcome.se for name, outcome in outcomes.items()},
        {name: abs(outcome.log_p) / math.log(10) for name, outcome in outcomes.items()},
        {name: outcome.note for name, outcome in outcomes.items()},
    )


def selection_event(
    y: ArrayLike,
    kernels: Iterable[ArrayLike],
    n_select: int | str = 3,
    *,
    strategy: str = "screening",
    score: str = "centred",
    condition: str = "set",
    penalty: float = 0.0,
    sigma: float | None = None,
    components: int | None = None,
) -> list[Constraint]:
    """Give the event that `kernel_psi` conditions on, as quadratic constraints on the outcome (Theorem 1).

    Parameters
    ----------
    y, kernels, n_select, strategy, score, condition, penalty, sigma, components
        As for `kernel_psi`.

    Returns
    -------
    list of Constraint
        An outcome meets them all exactly if it leads to the same selection as y, ties aside.
    """
    scorer, rule = _prepare(
        y, kernels, n_select, strategy, score, condition, penalty, sigma, components, False
    )
    selection = select(scorer, rule)
    if not selection.complete:
        raise InputError(
            f"Several paths lead to this set under the {score} score, so the event is a union of "
            'intersections of constraints. Use condition="order" for the constraints of the observed path.'
        )
    forms, offsets, _, pairs = compared_scores(scorer, selection.comparisons)
    matrices, constraints = forms.matrices(forms.columns, range(len(offsets))), []
    basis = helmert(forms.dof + 1) / (sigma or 1)
    for row in constraint_rows(offsets, pairs, len(offsets) + 2):
        matrix = row[LENGTH] / forms.dof * np.eye(forms.dof)
        matrix += sum(row[index] * matrices[index] for index in np.flatnonzero(row[:LENGTH]))
        constraints.append(Constraint(basis.T @ matrix @ basis, float(row[CONSTANT])))
    return constraints


def _prepare(
    y: ArrayLike,
    kernels: Iterable[ArrayLike],
    n_select: Any,
    strategy: str,
    score: str,
    condition: str,
    penalty: float,
    sigma: float | None,
    components: int | None,
    reduce: bool,
) -> tuple[Score, Rule]:
    _check_choice("strategy", strategy, CHOICES["strategy"])
    _check_choice("score", score, CHOICES["score"])
    _check_choice("condition", condition, CHOICES["condition_on"])
    _check_number("penalty", penalty, "of 0 or more", lambda value: value >= 0)
    if sigma is not None:
        _check_number("sigma", sigma, "above 0", lambda value: value > 0)
    if components is not None:
        _check_number("components", components, "that is whole, from 1", lambda value: value % 1 == 0 < value)
    outcome = _outcome(y)
    n = len(outcome)
    matrices = [_kernel(kernel, index, n) for index, kernel in enumerate(kernels)]
    if not matrices:
        raise InputError("There are no kernels. Give a list of n x n Gram matrices.")
    if n_select != "adaptive":
        wanted = f'from 1 to {len(matrices)}, the number of kernels, or "adaptive"'
        _check_number("n_select", n_select, wanted, lambda value: value in range(1, len(matrices) + 1))

    basis = helmert(n)  # orthonormal rows, orthogonal to the intercept
    x = basis @ (outcome - outcome.mean())
    x /= np.abs(x).max() if sigma is None else sigma
    rho = float(x @ x) / (n - 1)
    if sigma is None:
        x, rho = x / math.sqrt(rho), 1.0
    factors = [_factor(basis @ matrix @ basis.T, matrix, index) for index, matrix in enumerate(matrices)]
    unbiased = (
        [basis @ unbiased_matrix(matrix) @ basis.T for matrix in matrices] if score == "unbiased" else []
    )
    unbiased = [matrix * bool(factor.size) for matrix, factor in zip(unbiased, factors, strict=False)]
    ends = list(accumulate(factor.shape[1] for factor in factors))
    if reduce and not unbiased and 0 < ends[-1] < n - 1:
        joined = np.concatenate(factors, axis=1)
        lengths = np.linalg.norm(joined, axis=0)
        units = joined / lengths
        coordinates, x = span(units.T @ units, x @ units)
        factors = np.split(coordinates * lengths, ends[:-1], axis=1)
    known = sigma is not None
    held = Kernels(
        factors, x, n, n - 1, known, rho, not known, None, unbiased, components and int(components)
    )
    return Score(held, score, penalty), Rule(
        None if n_select == "adaptive" else int(n_select), strategy, condition
    )


def _factor(centred: Floats, kernel: Floats, index: int) -> Floats:
    factor, negative = kernel_factor(centred, np.abs(kernel).max())
    if negative > 1e-3:
        raise InputError(
            f"Kernel {index} is not positive semi-definite: once centred, it has a negative eigenvalue of "
            f"{negative:.2g} times the size of its largest. Give Gram matrices, not distances."
        )
    return factor


def _outcome(y: ArrayLike) -> Floats:
    outcome = as_floats(y, "y").squeeze()
    if outcome.ndim != 1 or len(outcome) < 4:
        raise InputError(f"y has shape {np.shape(y)}. Give one number a sample, for four samples or more.")
    if np.ptp(outcome) == 0:
        raise InputError("y is constant, so there is nothing to test.")
    return outcome


def _kernel(kernel: ArrayLike, index: int, n: int) -> Floats:
    matrix = as_floats(kernel, f"Kernel {index}")
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(
            f"Kernel {index} is not square: its shape is {matrix.shape}. Give a list of {n} x {n} matrices."
        )
    if len(matrix) != n:
        raise InputError(
            f"Kernel {index} is {len(matrix)} x {len(matrix)}, but y has size {n}. "
            "Use the same samples in both."
        )
    gap = np.abs(matrix - matrix.T).max()
    if gap > 1e-6 * np.abs(matrix).max():
        raise InputError(
            f"Kernel {index} is not symmetric: it differs from its transpose by up to {gap:.3g}. "
            "Give a Gram matrix, with the samples in the same order in its rows and columns."
        )
    return (matrix + matrix.T) / 2


def _check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. Choose from {', '.join(choices)}.")


def _check_number(name: str, value: Any, wanted: str, allowed: Any) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and allowed(value)):
        raise InputError(f"{name} cannot be {value!r}. Give a number {wanted}.")
