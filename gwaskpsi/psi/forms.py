"""Quadratic forms of the null vector: all that a selection event or a statistic depends on.

The null vector has `dof` coordinates, of which the forms see the first d. A draw is summarised by its
*values* (q_1, ..., q_M, rho, 1), where q_m is a form and rho is the squared length over `dof`. A *row* is a
linear function of the values, and a *constraint* says that a row is not negative. If sigma is not known, the
vector is scaled to rho = 1, and lies *on the sphere*.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Floats, Ints

LENGTH, CONSTANT = -2, -1  # where rho and 1 stand among the values


class Form(NamedTuple):
    """The function sum_i weights_i (columns_i' x)^2 + shift * rho."""

    columns: Floats  # d x k
    weights: Floats  # (k,)
    shift: float = 0.0

    def at(self, x: Floats, rho: Floats | float) -> Floats:
        """Evaluate the form.

        Parameters
        ----------
        x : (d,) or (draws, d) array
        rho : float or (draws,) array

        Returns
        -------
        float or (draws,) array
        """
        return (x @ self.columns) ** 2 @ self.weights + self.shift * rho

    def matrix(self) -> Floats:
        """Give the form's d x d matrix, without the shift.

        Returns
        -------
        ndarray
        """
        return (self.columns * self.weights) @ self.columns.T


@dataclass
class Forms:
    """M forms on k shared columns: q = weights @ (columns' x)^2."""

    columns: Floats  # d x k
    weights: Floats  # M x k
    spans: Ints  # M x 2: each form's first column, and the one after its last
    dof: int
    known: bool  # whether sigma is known

    @classmethod
    def of(cls, forms: list[Form], size: int, dof: int, known: bool) -> Forms:
        """Gather forms, without their shifts.

        Parameters
        ----------
        forms : list of Form
        size, dof : int
            d, and the dimension of the null vector.
        known : bool

        Returns
        -------
        Forms
        """
        columns = np.concatenate([np.empty((size, 0)), *(form.columns for form in forms)], axis=1)
        spans = list(pairwise(accumulate((len(form.weights) for form in forms), initial=0)))
        weights = np.zeros((len(forms), columns.shape[1]))
        for row, form, (start, stop) in zip(weights, forms, spans, strict=True):
            row[start:stop] = form.weights
        return cls(columns, weights, np.array(spans, np.int64).reshape(-1, 2), dof, known)

    def extended(self, columns: Floats, weights: list[Floats]) -> Forms:
        """Append forms that share some new columns.

        Parameters
        ----------
        columns : (d, j) array
        weights : list of (j,) arrays
            One for each new form.

        Returns
        -------
        Forms
        """
        count, start = self.weights.shape
        table = np.zeros((count + len(weights), start + columns.shape[1]))
        table[:count, :start], table[count:, start:] = self.weights, weights
        spans = np.empty((len(table), 2), np.int64)
        spans[:count], spans[count:] = self.spans, (start, table.shape[1])
        return Forms(np.concatenate([self.columns, columns], axis=1), table, spans, self.dof, self.known)

    @property
    def size(self) -> int:
        """d, the number of coordinates that the forms see."""
        return len(self.columns)

    @cached_property
    def single(self) -> Floats:
        """The columns in single precision."""
        return self.columns.astype(np.float32, order="C")

    def values(self, x: Floats, other_squares: Floats) -> Floats:
        """Summarise vectors by their values.

        Parameters
        ----------
        x : (draws, d) array
        other_squares : (draws,) array
            The sum of squares of the other coordinates.

        Returns
        -------
        (draws, M + 2) array
        """
        values = np.ones((len(x), len(self.weights) + 2))
        values[:, :LENGTH] = (x @ self.columns) ** 2 @ self.weights.T
        values[:, LENGTH] = (np.einsum("ij,ij->i", x, x) + other_squares) / self.dof
        return values

    def matrices(self, columns: Floats, which: Iterable[int]) -> Floats:
        """Give some forms' matrices in another basis.

        Parameters
        ----------
        columns : (d, k) array
            The columns in that basis.
        which : iterable of int

        Returns
        -------
        (forms, d, d) array
        """
        parts = [(index, slice(*self.spans[index])) for index in which]
        weights = self.weights.astype(columns.dtype, copy=False)
        matrices = [Form(columns[:, part], weights[index, part]).matrix() for index, part in parts]
        return np.array(matrices).reshape(-1, self.size, self.size)

    def scaled(self, values: Floats) -> Floats:
        """Put values on the sphere, unless sigma is known.

        Parameters
        ----------
        values : (draws, M + 2) array
            Changed in place.

        Returns
        -------
        (draws, M + 2) array
            The values as the statistics see them.
        """
        if not self.known:
            values[:, :CONSTANT] *= 1 / values[:, LENGTH, None]
        return values

    def homogeneous(self, rows: Floats) -> Floats:
        """Rewrite rows so that their sign is the same for scaled and unscaled values.

        On the sphere rho = 1, so a constant c can be written as c * rho.

        Parameters
        ----------
        rows : array
            Its last axis ends with the coefficients of rho and of 1.

        Returns
        -------
        array
        """
        if self.known:
            return rows
        rows = rows.copy()
        rows[..., LENGTH] += rows[..., CONSTANT]
        rows[..., CONSTANT] = 0
        return rows
