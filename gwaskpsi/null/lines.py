"""Samples that are one line: replicates, clones and copied records.

The kinship of such samples is that of a sample with itself, so a mixed model takes whatever they share for
heritability. That runs to its cap, and distinct lines with similar genotypes become huge residuals. The cure
is to test the lines' means.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.null.relatives import SAME_HEIGHT, Tree
from gwaskpsi.null.transform import robust_residual

# Heights in the tree, where 1 is the distance between two random samples.
IDENTICAL = 0.02
CLOSE = 0.4  # missing calls and genotyping errors can set clones this far apart
# The fall in deviance that is asked for before identical samples, or merely close ones, are averaged.
EVIDENCE_IDENTICAL, EVIDENCE_CLOSE = 4.0, 14.0
LEAST_VARIANCE = 2e-4  # of a contrast, as a share of the trait's: what the cap on the heritability leaves
# The most variance within lines, as a share of that between them.
REPLICATE_VARIANCE, CLONE_VARIANCE, COPY_VARIANCE = 0.8, 0.5, 0.01
# A fit that needs a higher heritability than these leaves too little noise to be believed.
HERITABILITIES = 1 / (1 + np.geomspace(0.02, 200, 16))


@dataclass(frozen=True)
class Lines:
    """The line of each sample, numbered from 0."""

    labels: Ints
    identical: bool = False  # whether the samples of each line have practically one genotype

    @cached_property
    def counts(self) -> Ints:
        """The number of samples of each line."""
        return np.bincount(self.labels)

    @cached_property
    def _averaging(self) -> Any:
        from scipy.sparse import csr_array

        shares = 1 / self.counts[self.labels]
        return csr_array((shares, (self.labels, np.arange(len(self.labels)))))

    def means(self, values: Floats) -> Floats:
        """Average each line's samples: A @ values, where A is lines x samples.

        Parameters
        ----------
        values : ndarray
            A row for each sample.

        Returns
        -------
        ndarray
            A row for each line.
        """
        return self._averaging @ values

    def covariance(self, matrix: Floats) -> Floats:
        """A M A', the covariance of the lines' means.

        Parameters
        ----------
        matrix : ndarray
            M, the covariance of the samples.

        Returns
        -------
        ndarray
            Lines x lines.
        """
        averaging = self._averaging.astype(matrix.dtype)
        return averaging @ (averaging @ matrix).T

    def share_out(self, columns: Floats) -> Floats:
        """Divide each line's value equally among its samples: A' @ columns.

        Parameters
        ----------
        columns : ndarray
            Lines x k.

        Returns
        -------
        ndarray
            Samples x k.
        """
        return (columns / self.counts[:, None])[self.labels]


def line_covariates(lines: Lines, y: Floats, covariates: Floats) -> Floats:
    """The covariates of the lines' means.

    Many blocks or trays would take a degree of freedom each from a few lines. Their effects are then
    estimated within the lines, which is independent of the lines' means, and become one column.

    Parameters
    ----------
    lines : Lines
    y : ndarray
        The samples' trait.
    covariates : ndarray
        Samples x columns.

    Returns
    -------
    ndarray
        Lines x columns.
    """
    means = lines.means(covariates)
    if covariates.shape[1] <= max(len(means) / 20, 3) or len(y) - len(means) < 2 * covariates.shape[1]:
        return means
    spread = np.maximum(covariates.std(axis=0), 1e-300)
    basis, values, axes = np.linalg.svd((covariates - means[lines.labels]) / spread, full_matrices=False)
    varying = values > 0.1 * np.sqrt(len(y))
    within = y - lines.means(y)[lines.labels]
    if not varying.any() or within.var() < COPY_VARIANCE * y.var():
        return means
    design = np.c_[np.full(len(y), len(y) ** -0.5), basis[:, varying]]
    effects = (within - robust_residual(within, design)) @ basis[:, varying] / values[varying]
    return (means / spread) @ np.c_[axes[varying].T @ effects, axes[~varying].T]


def find_lines(tree: Tree, residuals: Floats, values: Floats) -> Lines | None:
    """Find the samples whose genotypes are close and whose traits agree more than the kinship explains.

    Parameters
    ----------
    tree : Tree
    residuals : ndarray
        The trait's normal scores less the covariates' effects, with equal variances.
    values : ndarray
        The same with the covariates' effects. A record that is copied under another covariate repeats here.

    Returns
    -------
    Lines or None
        None if every sample can stand for itself.
    """
    tied = np.sum((np.unique(values, return_counts=True)[1] / len(values)) ** 2)
    floor = max(tied**2, LEAST_VARIANCE)  # so that equal values count as no more than their chance
    joins = 0
    for trait, most in ((values, COPY_VARIANCE), (residuals, REPLICATE_VARIANCE)):
        squares = tree.contrasts(trait) ** 2 / trait.var()
        while more := _quiet_joins(squares[joins:], tree.genetic[joins:], tree.heights[joins:], floor, most):
            joins += more
    return Lines(tree.clusters(joins), bool(tree.heights[joins - 1] < IDENTICAL)) if joins else None


def _quiet_joins(squares: Floats, genetic: Floats, heights: Floats, floor: float, most: float) -> int:
    """How many of the lowest contrasts have a small variance of their own; 0 if the mixed model fits all.

    The contrasts are taken as independent, with variances s2 (h2 genetic + 1 - h2). That gives the deviance
    of every change point at every h2 by cumulative sums.
    """
    total = len(squares)
    cuts = 1 + np.flatnonzero((heights[:-1] < CLOSE) & (np.diff(heights) > SAME_HEIGHT))
    cuts = cuts[cuts <= total - 10]
    if len(cuts) == 0:
        return 0
    shapes = genetic[:, None] * HERITABILITIES + 1 - HERITABILITIES
    firsts = np.r_[0, cuts]
    scales = np.cumsum((squares[:, None] / shapes)[::-1], axis=0)[::-1][firsts] / (total - firsts)[:, None]
    scales = np.maximum(scales, 1e-12)
    deviances = np.cumsum(np.log(shapes)[::-1], axis=0)[::-1][firsts]
    deviances += (total - firsts)[:, None] * (np.log(scales) + 1)
    best = deviances.argmin(axis=1)
    deviance, scale = (table[np.arange(len(firsts)), best] for table in (deviances, scales))

    observed = np.cumsum(squares)[cuts - 1] / cuts
    within = np.maximum(observed, floor)
    gain = deviance[0] - deviance[1:] - cuts * (np.log(within) + observed / within)
    expected = scale[1:] * (np.cumsum(shapes, axis=0)[cuts - 1, best[1:]] / cuts)
    # The contrasts of a trait with rare values have heavy tails, which overstate the evidence.
    ratios = np.minimum(squares / (scale[0] * shapes[:, best[0]]), 20)
    gain /= max(ratios.var() / 2, 1) if floor > 0.01 else 1
    identical = heights[cuts - 1] < IDENTICAL
    gain -= np.where(identical, EVIDENCE_IDENTICAL, EVIDENCE_CLOSE)
    gain[observed > expected * np.where(identical, most, min(most, CLONE_VARIANCE))] = 0
    return int(cuts[gain.argmax()]) if gain.max() > 0 else 0
