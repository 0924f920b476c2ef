"""Gram matrices for `kernel_psi`. Each builder takes samples x variables and returns n x n, uncentred."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Floats, as_floats
from gwaskpsi.errors import InputError

__all__ = ["gaussian", "ibs", "linear", "polynomial", "weighted_ibs"]


def ibs(X: ArrayLike) -> Floats:
    """Build the kernel of identity by state: the fraction of alleles shared, 1 - |g_i - g_j|_1 / 2m.

    Parameters
    ----------
    X : (n, m) array_like
        Genotypes, as dosages from 0 to 2.

    Returns
    -------
    (n, n) array
        The Gram matrix, uncentred.
    """
    genotypes = _genotypes(X)
    return _shared_alleles(genotypes, np.ones(genotypes.shape[1]))


def weighted_ibs(X: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """Build identity by state with a weight for each SNP: 1 - sum_k w_k |g_ik - g_jk| / (2 sum_k w_k).

    Parameters
    ----------
    X : (n, m) array_like
        Genotypes, as dosages from 0 to 2.
    weights : (m,) array_like, optional
        By default 1 / sqrt(minor allele frequency), so that sharing a rare allele counts for more, and 0 for
        a SNP with one allele.

    Returns
    -------
    (n, n) array
        The Gram matrix, uncentred.
    """
    genotypes = _genotypes(X)
    if weights is None:
        return _shared_alleles(genotypes, rarity(genotypes))
    given = as_floats(weights, "weights")
    if given.shape != genotypes.shape[1:]:
        raise InputError(
            f"weights has shape {given.shape}, but X has {genotypes.shape[1]} SNPs. Give one weight a SNP."
        )
    if given.min() < 0 or given.max() == 0:
        raise InputError(
            f"weights run from {given.min():g} to {given.max():g}. Give weights of 0 or more, not all 0."
        )
    return _shared_alleles(genotypes, given)


def linear(X: ArrayLike) -> Floats:
    """Build the kernel of inner products, x_i'x_j.

    Parameters
    ----------
    X : (n, m) array_like
        A row for each sample, and a column for each variable.

    Returns
    -------
    (n, n) array
        The Gram matrix, uncentred.
    """
    variables = _variables(X)
    return variables @ variables.T


def gaussian(X: ArrayLike, bandwidth: float | None = None) -> Floats:
    """Build the kernel exp(-|x_i - x_j|^2 / bandwidth).

    Parameters
    ----------
    X : (n, m) array_like
        A row for each sample, and a column for each variable.
    bandwidth : float, optional
        By default m, which suits variables of unit variance.

    Returns
    -------
    (n, n) array
        The Gram matrix, uncentred.
    """
    from scipy.spatial.distance import cdist

    variables = _variables(X)
    return np.exp(-cdist(variables, variables, "sqeuclidean") / _divisor(bandwidth, "bandwidth", variables))


def polynomial(X: ArrayLike, degree: int = 2, offset: float = 1.0, scale: float | None = None) -> Floats:
    """Build the kernel (offset + x_i'x_j / scale)^degree.

    The origin matters: centre genotypes first, or the kernel depends on which allele is counted.

    Parameters
    ----------
    X : (n, m) array_like
        A row for each sample, and a column for each variable.
    degree : int
        1 or more.
    offset : float
        0 or more.
    scale : float, optional
        By default m.

    Returns
    -------
    (n, n) array
        The Gram matrix, uncentred.
    """
    variables = _variables(X)
    if not isinstance(degree, numbers.Integral) or degree < 1:
        raise InputError(f"degree is {degree!r}. Give a whole number, 1 or more.")
    if not isinstance(offset, numbers.Real) or not 0 <= offset < np.inf:
        raise InputError(f"offset is {offset!r}. Give a finite number, 0 or more.")
    return (offset + variables @ variables.T / _divisor(scale, "scale", variables)) ** degree


def rarity(genotypes: Floats) -> Floats:
    """Give the default weights of `weighted_ibs`.

    Parameters
    ----------
    genotypes : (n, m) array
        Dosages from 0 to 2, which are not checked.

    Returns
    -------
    (m,) array
        1 / sqrt(minor allele frequency), or 0 for a SNP with one allele.
    """
    frequency = genotypes.mean(axis=0, dtype=float) / 2
    minor = np.minimum(frequency, 1 - frequency)
    return np.where(minor > 0, minor, np.inf) ** -0.5


def _shared_alleles(genotypes: Floats, weights: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    scaled = genotypes * (weights / (2 * weights.sum() or 1))
    return 1 - cdist(scaled, scaled, "cityblock")


def _divisor(value: float | None, name: str, variables: Floats) -> float:
    if value is None:
        return variables.shape[1]
    if not isinstance(value, numbers.Real) or not 0 < value < np.inf:
        raise InputError(f"{name} is {value!r}. Give a finite number above 0.")
    return value


def _variables(X: ArrayLike) -> Floats:
    array = as_floats(X, "X")
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"X has shape {array.shape}. Give a row a sample and at least one column.")
    return array.reshape(len(array), -1)


def _genotypes(X: ArrayLike) -> Floats:
    array = _variables(X)
    bad = np.argwhere((array < 0) | (array > 2))
    if len(bad):
        raise InputError(
            f"X has {len(bad)} values outside 0 to 2, such as {array[tuple(bad[0])]:g} at {bad[0].tolist()}. "
            "Code genotypes as counts of one allele."
        )
    return array
