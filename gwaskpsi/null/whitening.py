"""The linear map that takes n correlated samples to N independent coordinates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import get_blas_funcs, lapack

from gwaskpsi.arrays import Bools, Floats

if TYPE_CHECKING:
    from gwaskpsi.null.lines import Lines

# Up to this many samples, n x n products are cheap enough to do in double precision.
DOUBLE_PRECISION_SAMPLES = 500
COLUMNS_AT_ONCE = 512


def working_type(n: int) -> type[np.floating]:
    """Choose the floating-point type of n x n matrices.

    Parameters
    ----------
    n : int

    Returns
    -------
    type
        float64 up to `DOUBLE_PRECISION_SAMPLES` samples, and float32 beyond.
    """
    return np.float64 if n <= DOUBLE_PRECISION_SAMPLES else np.float32


def independent_columns(design: Floats, tolerance: float | Floats = 1e-9) -> Bools:
    """Find the columns that add a direction to those before them.

    Parameters
    ----------
    design : ndarray
        Samples x columns.
    tolerance : float or ndarray
        The share of its length that a column's residual must exceed: one for all, or one for each.

    Returns
    -------
    ndarray of bool
    """
    basis, rank, kept = np.empty(design.T.shape), 0, np.zeros(design.shape[1], bool)
    for index, least in enumerate(tolerance * np.linalg.norm(design, axis=0)):
        column = design[:, index]
        for _ in range(2):  # Gram-Schmidt loses orthogonality unless it is repeated
            column = column - (basis[:rank] @ column) @ basis[:rank]
        if (length := np.linalg.norm(column)) > least:
            basis[rank], kept[index], rank = column / length, True, rank + 1
    return kept


def orthonormal_basis(design: Floats) -> Floats:
    """An orthonormal basis of the span of the columns, whatever their scales.

    Parameters
    ----------
    design : ndarray
        Samples x columns, which may be redundant.

    Returns
    -------
    ndarray
        Samples x rank.
    """
    return np.linalg.qr(design[:, independent_columns(design)])[0]


@dataclass(frozen=True)
class Rotation:
    """The orthogonal Q = I - Y T Y' whose first c columns span a design; it takes O(n c) memory."""

    reflectors: Floats  # Y, n x c
    pivots: Floats  # Y T, n x c

    @classmethod
    def of(cls, design: Floats) -> Rotation:
        """The rotation of the QR factorisation of a design of full rank.

        Parameters
        ----------
        design : ndarray
            n x c.

        Returns
        -------
        Rotation
        """
        rank = design.shape[1]
        packed, triangle, _ = lapack.dgeqrt(rank, design)
        reflectors = np.tril(packed, -1) + np.eye(*design.shape)
        return cls(reflectors, reflectors @ np.triu(triangle))

    @property
    def rank(self) -> int:
        return self.reflectors.shape[1]

    def drop(self, columns: Floats) -> Floats:
        """Remove the design from some columns, by taking their coordinates in its orthogonal complement.

        Parameters
        ----------
        columns : ndarray
            n x k.

        Returns
        -------
        ndarray
            (n - c) x k.
        """
        shift = ((columns.T @ self.pivots) @ self.reflectors[self.rank :].T).T
        return np.subtract(columns[self.rank :], shift, out=shift)

    def lift(self, coordinates: Floats) -> Floats:
        """The transpose of `drop`.

        Parameters
        ----------
        coordinates : ndarray
            (n - c) x k.

        Returns
        -------
        ndarray
            n x k, orthogonal to the design.
        """
        columns = ((coordinates.T @ self.reflectors[self.rank :]) @ -self.pivots.T).T
        columns[self.rank :] += coordinates
        return columns

    def compress(self, matrix: Floats, skip: int) -> Floats:
        """The lower triangle of Q' M Q for a symmetric M, less its first `skip` rows and columns.

        Parameters
        ----------
        matrix : ndarray
            M, n x n.
        skip : int

        Returns
        -------
        ndarray
            (n - skip) x (n - skip). The entries above the diagonal have no meaning.
        """
        left = self.reflectors.astype(matrix.dtype)
        right = matrix @ self.pivots.astype(matrix.dtype)
        right -= left @ (self.pivots.T @ right / 2).astype(matrix.dtype)
        update = get_blas_funcs("syr2k", (matrix,))
        corner = np.array(matrix[skip:, skip:], order="F")
        return update(-1.0, left[skip:], right[skip:], beta=1.0, c=corner, lower=True, overwrite_c=True)


@dataclass(frozen=True)
class Whitener:
    """W = L^-1 Q' D A: average each line's samples, weigh, remove the covariates, and undo the kinship.

    The rows of A are the model's *observations*: the lines, or else the samples.
    """

    rotation: Rotation
    weights: Floats | None = None  # the diagonal of D
    inverse_root: Floats | None = None  # L^-1, lower triangular, N x N
    lines: Lines | None = None  # A; None for the identity
    scales: Floats | None = None  # the part of 1 / D that scales the genetic effect as well as the noise
    after: Rotation | None = None  # removes further covariates from the whitened coordinates

    def apply(self, columns: Floats) -> Floats:
        """Whiten some columns: W @ columns.

        Parameters
        ----------
        columns : ndarray
            Samples x k.

        Returns
        -------
        ndarray
            N x k.
        """
        columns = np.asarray(columns, dtype=np.float64)
        return self.apply_lines(columns if self.lines is None else self.lines.means(columns))

    def apply_lines(self, columns: Floats) -> Floats:
        """Whiten columns in which each line's samples are already averaged: L^-1 Q' D @ columns.

        Parameters
        ----------
        columns : ndarray
            Observations x k.

        Returns
        -------
        ndarray
            N x k.
        """
        if self.weights is not None:
            columns = columns * self.weights[:, None]
        coordinates = self._decorrelate(self.rotation.drop(columns), transpose=False)
        return coordinates if self.after is None else self.after.drop(coordinates)

    def transpose(self, coordinates: Floats) -> Floats:
        """Take whitened coordinates back to the samples: W' @ coordinates.

        Parameters
        ----------
        coordinates : ndarray
            N x k.

        Returns
        -------
        ndarray
            Samples x k.
        """
        columns = self._transpose_lines(coordinates)
        return columns if self.lines is None else self.lines.share_out(columns)

    def observation_weights(self, whitened: Floats) -> Floats:
        """Write the scores of whitened columns as weights on the independent observations of a `Law`.

        Parameters
        ----------
        whitened : ndarray
            N x k.

        Returns
        -------
        ndarray
            Observations x k.
        """
        columns = self._transpose_lines(whitened)
        return columns if self.weights is None else columns / self.weights[:, None] ** 2

    def precision(self, dtype: DTypeLike) -> Floats:
        """Form P = B'B, the observations' inverse covariance with the covariates projected out.

        B = L^-1 Q' D is the map of `apply_lines`: W without A, the averaging of a line's samples. So W'W is
        A'PA, which is P only if no samples are averaged.

        Parameters
        ----------
        dtype : dtype

        Returns
        -------
        ndarray
            Observations x observations.
        """
        n = len(self.rotation.reflectors)
        matrix = np.empty((n, n), dtype, order="F")
        for start in range(0, n, COLUMNS_AT_ONCE):
            identity = np.eye(n, min(COLUMNS_AT_ONCE, n - start), -start, order="F")
            matrix[:, start : start + COLUMNS_AT_ONCE] = self._transpose_lines(self.apply_lines(identity))
        return matrix

    def precisions(self) -> Floats:
        """The diagonal of `precision`, found without forming that matrix. It ignores `after`.

        Returns
        -------
        ndarray
            One for each observation.
        """
        rank, pivots = self.rotation.rank, self.rotation.pivots
        reflectors = self._decorrelate(self.rotation.reflectors[rank:], transpose=False)
        diagonal = np.einsum("ij,ij->i", pivots @ (reflectors.T @ reflectors), pivots)
        diagonal[rank:] -= 2 * np.einsum(
            "ij,ij->i", self._decorrelate(reflectors, transpose=True), pivots[rank:]
        )
        root = self.inverse_root
        diagonal[rank:] += 1 if root is None else np.einsum("ij,ij->j", root, root)
        return diagonal if self.weights is None else diagonal * self.weights**2

    def prediction_errors(self, y: Floats) -> Floats:
        """Each observation less its prediction by the covariates and all the others: Py / diag(P).

        Parameters
        ----------
        y : ndarray
            One value for each observation.

        Returns
        -------
        ndarray
        """
        return self._transpose_lines(self.apply_lines(y[:, None]))[:, 0] / np.maximum(self.precisions(), 1e-6)

    def _transpose_lines(self, coordinates: Floats) -> Floats:
        coordinates = coordinates if self.after is None else self.after.lift(coordinates)
        columns = self.rotation.lift(self._decorrelate(coordinates, transpose=True))
        if self.weights is not None:
            columns *= self.weights[:, None]
        return columns

    def _decorrelate(self, coordinates: Floats, transpose: bool) -> Floats:
        if self.inverse_root is None or coordinates.size == 0:
            return coordinates
        multiply = get_blas_funcs("trmm", (self.inverse_root,))
        product = multiply(1.0, self.inverse_root, coordinates, lower=True, trans_a=transpose)
        return product.astype(np.float64, copy=False)


def inverse_root(covariance: Floats) -> Floats:
    """L^-1 for the Cholesky factor L of a matrix given by its lower triangle, which is overwritten.

    Parameters
    ----------
    covariance : ndarray

    Returns
    -------
    ndarray
        Lower triangular.
    """
    factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), (covariance,))
    root, failed = factorise(covariance, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the covariance of the samples is not positive definite")
    return invert(root, lower=True, overwrite_c=True)[0]
