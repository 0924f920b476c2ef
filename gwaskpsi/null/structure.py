"""Kinship and principal components, from SNPs read a chunk at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh, get_blas_funcs, qr

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.null.whitening import working_type

Reader = Callable[[Ints], Floats]

CHUNK_CALLS = 8_000_000  # genotype calls held at once
EXACT_SAMPLES = 2_000  # above this, components are found without an n x n matrix
COMPONENT_SNPS = 20_000  # ... and from at most this many SNPs, evenly spaced
KRYLOV_PASSES = 4


def standardised(dosages: Floats, dtype: type[np.floating]) -> Floats:
    """Minor-allele dosages with mean 0 and variance 1; missing calls and monomorphic SNPs become 0.

    Parameters
    ----------
    dosages : ndarray
        Samples x SNPs, NaN for missing.
    dtype : type

    Returns
    -------
    ndarray
        In Fortran order.
    """
    columns = np.array(dosages, dtype=dtype, order="F")
    means = columns.mean(axis=0)
    gaps = np.flatnonzero(np.isnan(means))
    if len(gaps):
        patchy = columns[:, gaps]
        absent = np.isnan(patchy)
        patchy[absent] = 0
        means[gaps] = patchy.sum(axis=0) / np.maximum(len(patchy) - absent.sum(axis=0), 1)
        columns[:, gaps] = patchy + absent * means[gaps]
    columns -= means
    spread = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
    columns *= (np.where(means > 1, -1, 1) / np.where(spread > 1e-5, spread, np.inf)).astype(dtype)
    return columns


def pieces(snps: Ints, n: int) -> Iterator[Ints]:
    """The SNPs, in runs whose calls in `n` samples take bounded memory.

    Parameters
    ----------
    snps : ndarray of int
    n : int

    Yields
    ------
    ndarray of int
        Consecutive parts of `snps`.
    """
    width = min(max(CHUNK_CALLS // n, 64), 2048)
    return (snps[start : start + width] for start in range(0, len(snps), width))


def chunks(read: Reader, snps: Ints, n: int, dtype: type[np.floating]) -> Iterator[Floats]:
    """The standardised SNPs, in chunks of bounded size.

    Parameters
    ----------
    read : callable
        Gives the dosages at some SNPs, samples x SNPs.
    snps : ndarray of int
    n : int
        The number of samples.
    dtype : type

    Returns
    -------
    iterator of ndarray
    """
    return (standardised(read(part), dtype) for part in pieces(snps, n))


def thinned(count: int, most: int) -> Ints:
    """At most `most` evenly spaced indices below `count`.

    Parameters
    ----------
    count, most : int

    Returns
    -------
    ndarray of int
        Ascending, from 0.
    """
    kept = min(count, most)
    return np.arange(kept) * count // max(kept, 1)


def cross_product(read: Reader, snps: Ints, n: int) -> Floats:
    """Z Z' of the standardised SNPs: the kinship times their number.

    Parameters
    ----------
    read : callable
        Gives the dosages at some SNPs, samples x SNPs.
    snps : ndarray of int
    n : int
        The number of samples.

    Returns
    -------
    ndarray
        n x n.
    """
    total = np.zeros((n, n), dtype=working_type(n), order="F")
    for columns in chunks(read, snps, n, working_type(n)):
        total = add_products(total, columns)
    return symmetric(total)


def add_products(total: Floats | None, columns: Floats) -> Floats:
    """Add columns @ columns' to the lower triangle of `total`, in place; None stands for zeros.

    Parameters
    ----------
    total : ndarray or None
        n x n.
    columns : ndarray
        n x k.

    Returns
    -------
    ndarray
        The sum, with only its lower triangle filled.
    """
    if total is None:
        total = np.zeros((len(columns), len(columns)), dtype=columns.dtype, order="F")
    return get_blas_funcs("syrk", (total,))(1.0, columns, beta=1.0, c=total, lower=True, overwrite_c=True)


def symmetric(lower: Floats) -> Floats:
    """Fill the empty upper triangle of a matrix, in place.

    Parameters
    ----------
    lower : ndarray
        Square, with zeros above the diagonal.

    Returns
    -------
    ndarray
        The same array.
    """
    lower += np.tril(lower, -1).T
    return lower


def leading_vectors(kinship: Floats, count: int) -> Floats:
    """The first eigenvectors of a kinship once it is centred, less those of eigenvalue 0.

    Parameters
    ----------
    kinship : ndarray
    count : int

    Returns
    -------
    ndarray
        Samples x at most `count`, the first one first.
    """
    n, means = len(kinship), kinship.mean(axis=0)
    centred = kinship - means
    centred -= (means - means.mean())[:, None]
    if n > EXACT_SAMPLES and centred.any():
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(centred, count, which="LA", v0=centred @ centred.diagonal() + 1, tol=1e-5)
    else:
        values, vectors = eigh(centred, subset_by_index=(n - count, n - 1), overwrite_a=True)
    return vectors[:, values > 1e-5 * values[-1]][:, ::-1].astype(float)


def principal_components(read: Reader, n_snps: int, n: int, count: int) -> Floats:
    """The first principal components of the standardised SNPs, n x at most `count`.

    Large panels use a randomised block Krylov space (Musco and Musco 2015). Its few passes over the genotypes
    resolve the components that stand out of the noise, which are the ones that can confound.

    Parameters
    ----------
    read : callable
        Gives the dosages at some SNPs, samples x SNPs.
    n_snps, n : int
        The numbers of SNPs and of samples.
    count : int

    Returns
    -------
    ndarray
        With columns of unit length.
    """
    if n <= EXACT_SAMPLES:
        return leading_vectors(cross_product(read, np.arange(n_snps), n), count)
    snps = thinned(n_snps, COMPONENT_SNPS)
    generator = np.random.default_rng(0)
    width = 2 * count + 10
    image = np.zeros((n, width))
    for columns in chunks(read, snps, n, np.float32):
        image += columns @ generator.standard_normal((columns.shape[1], width), dtype=np.float32)

    basis, images = np.empty((n, 0)), np.empty((n, 0))
    for _ in range(KRYLOV_PASSES - 1):
        block = qr(np.column_stack([basis, image]), mode="economic")[0][:, basis.shape[1] :]
        single = block.astype(np.float32)
        image = np.zeros_like(block)
        for columns in chunks(read, snps, n, np.float32):
            image += columns @ (columns.T @ single)
        basis, images = np.column_stack([basis, block]), np.column_stack([images, image])
    values, vectors = eigh(basis.T @ images)
    components = images @ vectors[:, values > 1e-5 * values[-1]][:, ::-1][:, :count]
    return components / np.linalg.norm(components, axis=0)
