"""What a kinship says about its samples: their tree, its clusters, and the axes of ancestry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.null.structure import leading_vectors
from gwaskpsi.null.whitening import orthonormal_basis

N_AXES = 5
MAX_CLADES = 64
# Heights at which a tree is cut into families. Full sibs are joined near 0.5 and half sibs near 0.75.
CUTS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MIN_JOINS = 5  # that one cut must add to the one before
SAME_HEIGHT = 1e-4  # rounding error cannot set two heights this far apart


@dataclass(frozen=True)
class Tree:
    """The average-linkage tree of n samples. Arrays have an entry for each of its n - 1 joins, lowest first.

    A join's *contrast* is the difference between the means of its two branches, scaled to unit length. The
    contrasts are orthonormal, and nearly independent under the kinship.
    """

    order: Ints  # (n,) the samples, so that each branch is a run
    start: Ints  # a join's branches are order[start:middle] and order[middle:stop]
    middle: Ints
    stop: Ints
    heights: Floats  # the mean squared distance between its branches, over that between any two samples
    genetic: Floats  # the variance of its contrast under the kinship, on the same scale

    @classmethod
    def of(cls, kinship: Floats, called: Floats | None = None) -> Tree:
        """Build the tree of the squared distances K[i, i] + K[j, j] - 2 K[i, j].

        Parameters
        ----------
        kinship : ndarray
            K, samples x samples.
        called : ndarray, optional
            Each sample's share of calls, if the others were set to the mean. That shrinks K[i, j] by both
            samples' shares and K[i, i] by one, which is undone here.

        Returns
        -------
        Tree
        """
        from scipy.cluster.hierarchy import leaves_list, linkage

        n = len(kinship)
        factors = np.ones(n) if called is None else 1 / np.maximum(called, 0.05)
        diagonal = kinship.diagonal() * factors
        rows = kinship.T if kinship.flags.f_contiguous else kinship
        distances = np.concatenate(
            [
                diagonal[i] + diagonal[i + 1 :] - 2 * factors[i] * factors[i + 1 :] * rows[i, i + 1 :]
                for i in range(n)
            ]
        )
        np.maximum(distances, 0, out=distances)
        distances /= max(distances.mean(), 1e-300)
        joins = linkage(distances, "average")
        order = leaves_list(joins)
        first, sizes = np.argsort(order).tolist(), [1] * n
        scatter, genetic, middle = [0.0] * n, [], []  # scatter: the sum of squares about a branch's centre
        for left, right, height in zip(*joins[:, :2].astype(int).T.tolist(), joins[:, 2], strict=True):
            a, b = sizes[left], sizes[right]
            genetic.append(max(height - scatter[left] / a - scatter[right] / b, 0) * a * b / (a + b))
            scatter.append(scatter[left] + scatter[right] + genetic[-1])
            middle.append(first[right])
            first.append(first[left])
            sizes.append(a + b)
        start = np.array(first[n:])
        return cls(order, start, np.array(middle), start + sizes[n:], joins[:, 2], 2 * np.array(genetic))

    def contrasts(self, values: Floats) -> Floats:
        """Each join's contrast of the samples' values.

        Parameters
        ----------
        values : ndarray
            One for each of the n samples.

        Returns
        -------
        ndarray
            n - 1 contrasts, lowest join first.
        """
        sums = np.r_[0, np.cumsum(values[self.order])]
        a, b = self.middle - self.start, self.stop - self.middle
        difference = (sums[self.middle] - sums[self.start]) / a - (sums[self.stop] - sums[self.middle]) / b
        return difference * np.sqrt(a * b / (a + b))

    def clusters(self, joins: int) -> Ints:
        """Cut the tree into clusters.

        Parameters
        ----------
        joins : int
            How many of the lowest joins are made.

        Returns
        -------
        ndarray of int
            Each sample's cluster, from 0.
        """
        begins = np.ones(len(self.order), bool)
        begins[self.middle[:joins]] = False
        return (np.cumsum(begins) - 1)[np.argsort(self.order)]

    def clades(self, least: int) -> Bools:
        """Find the largest branches whose sister branch is large too.

        Parameters
        ----------
        least : int
            The fewest samples in a branch and in its sister.

        Returns
        -------
        ndarray of bool
            Samples x clades: which samples each holds.
        """
        smaller = np.minimum(self.middle - self.start, self.stop - self.middle)
        least = max(least, np.sort(smaller)[-MAX_CLADES // 2 :][0] + 1)
        joins = (smaller >= least) & (self.heights > SAME_HEIGHT)
        starts = np.r_[self.start[joins], self.middle[joins]]
        stops = np.r_[self.middle[joins], self.stop[joins]]
        places = np.argsort(self.order)[:, None]
        return (starts <= places) & (places < stops)


class Relatives:
    """A kinship, and what is derived from it once for all traits.

    Parameters
    ----------
    kinship : ndarray
        Samples x samples, on any scale.
    called : ndarray, optional
        Each sample's share of calls, if the kinship was computed with the missing ones at the mean.
    """

    def __init__(self, kinship: Floats, called: Floats | None = None) -> None:
        self.kinship, self._called = kinship, called

    @cached_property
    def tree(self) -> Tree:
        """The samples' tree."""
        return Tree.of(self.kinship, self._called)

    @cached_property
    def axes(self) -> Floats:
        """The first principal components, samples x at most five."""
        return leading_vectors(self.kinship, min(N_AXES, len(self.kinship) // 4))

    @cached_property
    def families(self) -> list[Ints]:
        """Ways to sort the samples into families, each as a label for every sample.

        They are cuts of two trees. In a structured panel, sibs of a wide cross are farther apart than
        strangers of one subpopulation, so the second tree is of the correlations that the axes leave.
        """
        basis = orthonormal_basis(np.c_[np.ones(len(self.kinship)), self.axes]).astype(self.kinship.dtype)
        local = self.kinship - basis @ (basis.T @ self.kinship)
        local -= (local @ basis) @ basis.T
        roots = np.sqrt(np.maximum(local.diagonal(), 1e-6 * self.kinship.diagonal().mean() + 1e-30))
        local /= roots
        local /= roots[:, None]
        found = []
        for tree in (self.tree, Tree.of(local)):
            made = 0
            for joins in np.searchsorted(tree.heights, CUTS).tolist():
                if made + MIN_JOINS <= joins < len(basis) - 2:
                    found.append(tree.clusters(made := joins))
        return found
