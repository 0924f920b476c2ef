"""Copies and clusters of SNPs in linkage disequilibrium."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints

SAME = 1 - 1e-10  # an r2 above this is 1


@compiled
def first_copies(covariance: Floats) -> Ints:
    """Find the variables that repeat an earlier one, up to a factor.

    Parameters
    ----------
    covariance : ndarray
        The covariance or correlation matrix of k variables.

    Returns
    -------
    ndarray
        For each variable, the first one with which it has r2 = 1.
    """
    first = np.arange(len(covariance))
    for j in range(len(covariance)):
        for i in range(j):
            if first[i] == i and covariance[j, i] ** 2 > SAME * covariance[i, i] * covariance[j, j]:
                first[j] = i
                break
    return first


def cluster_snps(ld: Floats, count: int) -> Ints:
    """Cluster SNPs by average linkage on 1 - r2.

    Parameters
    ----------
    ld : ndarray
        SNPs x SNPs, of r.
    count : int
        How many clusters to make. SNPs with r2 = 1 are never split, so there may be fewer.

    Returns
    -------
    ndarray
        Each SNP's cluster. Clusters are numbered from 0 in the order of their first SNPs.
    """
    copies = first_copies(ld)
    distinct = (copies == np.arange(len(ld))).nonzero()[0]
    if len(distinct) <= count:
        return distinct.searchsorted(copies)
    # Small panels have many equal distances. Rounding lets position break those ties, not the order of
    # the samples or the coding of the alleles.
    distances = np.round(1 - np.minimum(squareform(ld, checks=False) ** 2, 1), 10)
    return _cut(linkage(distances, method="average"), count)


@compiled
def _cut(tree: Floats, count: int) -> Ints:
    """The leaves' labels once the last `count` - 1 merges are undone.

    scipy's `cut_tree` does this in Python, at a large share of a gene's whole time.
    """
    size = len(tree) + 1
    top = np.arange(2 * size)
    for merge in range(size - count - 1, -1, -1):
        top[int(tree[merge, 0])] = top[int(tree[merge, 1])] = top[size + merge]
    numbers = np.zeros(2 * size, np.int64)
    used = 0
    for leaf in range(size):
        if numbers[top[leaf]] == 0:
            used += 1
            numbers[top[leaf]] = used
        top[leaf] = numbers[top[leaf]] - 1
    return top[:size]
