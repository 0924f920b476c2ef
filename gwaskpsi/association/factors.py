"""The clusters' kernels, as whitened factors."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gwaskpsi import kernels
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.linalg import kernel_factor
from gwaskpsi.psi.scores import Kernels, span, unbiased_matrix
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

DENSE_KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": kernels.gaussian,
    "polynomial": kernels.polynomial,
}


def cluster_kernels(gene: GeneScores, labels: Ints, counts: Ints, settings: Settings) -> Kernels:
    """Build the kernel of each cluster of SNPs.

    Parameters
    ----------
    gene : GeneScores
        It needs its samples for the unbiased score, and for any kernel but `ibs` and `linear`.
    labels : ndarray
        Each SNP's cluster, from 0.
    counts : ndarray
        How many SNPs each one stands for: 1, unless it is a tag.
    settings : Settings

    Returns
    -------
    Kernels
        The kernels and the trait's residual, in coordinates that span the kernels.
    """
    count, tails, samples = int(labels.max()) + 1, gene.tails, gene.samples
    x, sums_of_squares, dense = np.empty(0) if samples is None else samples.block.residual, None, []

    def whitened(matrix: Floats) -> Floats:
        assert samples is not None
        return samples.block.model.whiten(samples.block.model.whiten(matrix).T)

    if settings.kernel in DENSE_KERNELS:
        assert samples is not None
        centred = samples.dosages - samples.dosages.mean(axis=0, dtype=float)
        dense = [DENSE_KERNELS[settings.kernel](centred[:, labels == label]) for label in range(count)]
        factors = [kernel_factor(whitened(matrix), np.abs(matrix).max())[0] for matrix in dense]
    else:
        distinct, weights = gene.distinct_features, _feature_weights(gene, labels, counts, settings.kernel)
        scores, owners = gene.u[distinct.columns], labels[gene.snp_of]
        if settings.score == "unbiased":
            assert samples is not None
            raw = samples.block.features[:, samples.features] * np.sqrt(weights)
            dense = [part @ part.T for part in (raw[:, owners == label] for label in range(count))]
        if dense or distinct.cov is None or (samples is not None and len(scores) >= tails.dof):
            coordinates = gene.whitened(distinct.columns)
        else:
            coordinates, x = span(distinct.cov, scores)
        # Features of one cluster that are multiples of each other become one column.
        table = np.bincount(
            owners * len(scores) + distinct.of_feature, weights * distinct.multiples, count * len(scores)
        ).reshape(count, -1)
        clusters, used = np.nonzero(table)
        columns = (coordinates.T[used] * np.sqrt(table[clusters, used])[:, None]).T
        ends = np.searchsorted(clusters, np.arange(count + 1)).tolist()
        factors = [columns[:, start:stop] for start, stop in pairwise(ends)]
        sums_of_squares = np.dot(table, scores**2)

    return Kernels(
        factors,
        x,
        n=gene.n,
        dof=tails.dof,
        known=tails.known,
        rho=tails.unit**-2,
        sums_of_squares=sums_of_squares,
        unbiased=[whitened(unbiased_matrix(matrix)) for matrix in dense if settings.score == "unbiased"],
    )


def _feature_weights(gene: GeneScores, labels: Ints, counts: Ints, kernel: str) -> Floats:
    """The weight of each feature in its cluster's kernel, which is a mean over SNPs."""
    weights = np.arange(len(gene.u)) < gene.size if kernel == "linear" else gene.weights
    snp_weights: Floats = counts.astype(float)
    if kernel == "weighted_ibs":
        assert gene.samples is not None
        snp_weights *= kernels.rarity(gene.samples.dosages)
    totals = np.maximum(np.bincount(labels, snp_weights), 1e-300)
    return weights * (snp_weights / totals[labels])[gene.snp_of]
