"""Small dense factorisations, without the checks of scipy's wrappers, which cost more than the work."""

import math

import numpy as np
from scipy.linalg import lapack, ldl

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints

RANK_TOLERANCE = 1e-10  # eigenvalues below this share of the largest are rounding
SMALL = 128  # rows, up to which `_diagonalise` is quicker than LAPACK: three times at 40 rows


def gram(columns: Floats) -> Floats:
    """Give the smaller of F'F and FF', which have the same positive eigenvalues.

    Parameters
    ----------
    columns : (d, k) array
        F.

    Returns
    -------
    (min(d, k), min(d, k)) array
    """
    return columns.T @ columns if columns.shape[1] < columns.shape[0] else columns @ columns.T


def eigenvalues(matrix: Floats) -> Floats:
    """Find all the eigenvalues of a symmetric matrix.

    Parameters
    ----------
    matrix : (d, d) array

    Returns
    -------
    (d,) array
        Ascending.
    """
    room = 10 * len(matrix) + 1  # for blocks of 8 columns, the quickest at a gene's size
    return lapack.dsyevd(matrix.T, compute_v=0, lower=1, lwork=room)[0]


def eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Find the eigenvalues of a symmetric matrix that are not zero, and their vectors.

    Parameters
    ----------
    matrix : (d, d) array

    Returns
    -------
    values : (rank,) array
        Ascending.
    vectors : (d, rank) array
        Orthonormal columns.
    """
    if len(matrix) <= SMALL:
        values, rows = _diagonalise(np.array(matrix, float, order="C"))
    else:
        values, vectors, _ = lapack.dsyevd(matrix.T, lower=1)
        rows = vectors.T
    order = values.argsort()
    order = order[np.abs(values[order]) > RANK_TOLERANCE * max(values[order[-1]], -values[order[0]])]
    return values[order], rows[order].T


@compiled
def _diagonalise(matrix: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues in any order, and their vectors as rows, by the QR algorithm. Overwrites `matrix`."""
    size = len(matrix)
    values, beside, work, rows = np.empty(size), np.zeros(size), np.empty(size), np.zeros((size, size))
    norm = 1e-300
    for i in range(size):
        for j in range(i + 1):
            norm = max(norm, abs(matrix[i, j]))
    for i in range(size):
        rows[i, i] = 1.0
        for j in range(size):
            matrix[i, j] /= norm
    # Reflections I - vv' make the matrix tridiagonal, from its last row up. Each v takes its row's place.
    for k in range(size - 1, 0, -1):
        v, length = matrix[k], math.sqrt(_dot(matrix[k], matrix[k], k))
        beside[k - 1] = -math.copysign(length, v[k - 1])
        v[k - 1] -= beside[k - 1]
        unit = 1 / math.sqrt(length * abs(v[k - 1])) if length > 1e-100 else 0.0
        for i in range(k):
            v[i] *= unit
        for i in range(k):
            work[i] = _dot(matrix[i], v, k)
        along = _dot(work, v, k) / 2
        for i in range(k):
            work[i] -= along * v[i]
        for i in range(k):
            first, second = v[i], work[i]
            for j in range(k):
                matrix[i, j] -= first * work[j] + second * v[j]
    for k in range(size):
        values[k] = matrix[k, k]
        for i in range(k):
            along = _dot(rows[i], matrix[k], k)
            for j in range(k):
                rows[i, j] -= along * matrix[k, j]
    # Each sweep of rotations, with Wilkinson's shift, shrinks the last entry beside the diagonal cubically.
    for last in range(size - 1, 0, -1):
        for _ in range(100):  # two or three are usual
            if not abs(beside[last - 1]) > 1e-16:
                break
            start = last - 1
            while start > 0 and abs(beside[start - 1]) > 1e-16:
                start -= 1
            gap, square = (values[last - 1] - values[last]) / 2, beside[last - 1] ** 2
            x = values[start] - values[last] + square / (gap + math.copysign(math.sqrt(gap**2 + square), gap))
            bulge = beside[start]
            for k in range(start, last):
                length = math.sqrt(x * x + bulge * bulge)
                cos, sin = x / length, bulge / length
                if k > start:
                    beside[k - 1] = length
                moved = sin * (values[k + 1] - values[k]) + 2 * cos * beside[k]
                values[k], values[k + 1] = values[k] + sin * moved, values[k + 1] - sin * moved
                x = beside[k] = cos * moved - beside[k]
                bulge, beside[k + 1] = sin * beside[k + 1], cos * beside[k + 1]
                upper, lower = rows[k], rows[k + 1]
                for j in range(size):
                    upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
    for i in range(size):
        values[i] *= norm
    return values, rows


@compiled
def _dot(first: Floats, second: Floats, stop: int) -> float:
    total = 0.0
    for i in range(stop):
        total += first[i] * second[i]
    return total


def principal_axes(columns: Floats) -> tuple[Floats, Floats]:
    """Find the positive eigenvalues of FF', and their vectors, from the smaller of F'F and FF'.

    Parameters
    ----------
    columns : (d, k) array
        F.

    Returns
    -------
    values : (rank,) array
        Ascending.
    vectors : (d, rank) array
        Orthonormal columns.
    """
    if not columns.size:
        return np.empty(0), np.empty((len(columns), 0))
    values, vectors = eigenpairs(gram(columns))
    return values, columns @ (vectors / np.sqrt(values)) if columns.shape[1] < len(columns) else vectors


def ridge_solve(matrix: Floats, penalty: float, right: Floats) -> Floats:
    """Solve (matrix + penalty I) x = right.

    Parameters
    ----------
    matrix : (d, d) array
        Positive semi-definite.
    penalty : float
        Above 0.
    right : (d,) or (d, k) array

    Returns
    -------
    array
        x, in the shape of `right`.
    """
    shifted = matrix.copy()
    shifted.ravel()[:: len(matrix) + 1] += penalty
    return lapack.dposv(shifted.T, right, lower=1, overwrite_a=1)[1]


def root(matrix: Floats) -> tuple[Floats, Ints]:
    """Factor a positive semi-definite matrix as LL', by Cholesky's method with pivoting.

    Parameters
    ----------
    matrix : (d, d) array

    Returns
    -------
    factor : (d, rank) array
        L.
    pivots : (rank,) array
        Linearly independent rows of the matrix. `factor[pivots]` is lower triangular.
    """
    tolerance = RANK_TOLERANCE * matrix.diagonal().max()
    triangle, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=1)
    factor = np.empty((len(matrix), rank))
    factor[pivots - 1] = np.tril(triangle[:, :rank])
    return factor, pivots[:rank] - 1


def signed_factor(matrix: Floats) -> tuple[Floats, Floats]:
    """Factor a symmetric matrix as F diag(w) F', from its LDL' form. That is quicker than eigenvectors.

    Parameters
    ----------
    matrix : (d, d) array

    Returns
    -------
    factor : (d, d) array
    weights : (d,) array
        Of either sign.
    """
    factor, middle, _ = ldl(matrix, check_finite=False)
    weights, pairs = middle.diagonal().copy(), np.flatnonzero(middle.diagonal(-1))[:, None] + np.arange(2)
    weights[pairs], rotations = np.linalg.eigh(middle[pairs[:, :, None], pairs[:, None]])  # D's 2 x 2 blocks
    factor[:, pairs] = np.einsum("dpi,pij->dpj", factor[:, pairs], rotations)
    return factor, weights


def kernel_factor(centred: Floats, magnitude: float) -> tuple[Floats, float]:
    """Factor a centred kernel as FF', leaving out any negative eigenvalues.

    Parameters
    ----------
    centred : (d, d) array
    magnitude : float
        The largest entry before centring, which sets the size of the rounding errors.

    Returns
    -------
    factor : (d, rank) array
    negative : float
        The size of the most negative eigenvalue, as a share of the largest in size; 0 if there is none.
    """
    rounding = 1e-13 * len(centred) * magnitude
    if (scale := centred.diagonal().max()) * RANK_TOLERANCE > rounding / len(centred):
        factor = root(centred)[0]  # several times quicker, and exact unless an eigenvalue is negative
        if np.abs(factor @ factor.T - centred).max() <= 2 * RANK_TOLERANCE * scale:
            return factor, 0.0
    values, vectors = eigenpairs(centred)
    real = np.abs(values) > rounding
    values, vectors = values[real], vectors[:, real]
    negative = -values.min(initial=0) / np.abs(values).max(initial=1e-300)
    return vectors[:, values > 0] * np.sqrt(values[values > 0]), float(negative)
