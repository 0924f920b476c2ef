"""Score statistics: what genotypes and a trait's null model leave for the tests.

The null model whitens the trait into a residual r of N independent coordinates, and a feature g of the
genotypes into Wg. The feature's score is u = (Wg)'r, and the scores of features G have the covariance
V = (WG)'(WG). Most tests need nothing but u, V and the LD between the SNPs.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.genes.clusters import first_copies
from gwaskpsi.genes.genotypes import FEATURE_WEIGHT, BlockGenotypes, Memo, correlation
from gwaskpsi.null import NullModel
from gwaskpsi.null.tails import Tails
from gwaskpsi.psi.linalg import eigenpairs, principal_axes

# With this many samples, products over samples cost most, and overlapping windows share those of a block
# up to a few times their width.
SHARING_SAMPLES, SHARED_WIDTH, SHARED_COLUMNS = 1000, 3, 1500
WHITENED_CALLS = 2_000_000  # at once, which bounds the temporary arrays


class BlockScores(Memo):
    """A block's features under one trait's null model, whitened once for all its windows.

    Parameters
    ----------
    genotypes : BlockGenotypes
    model : NullModel
    sigma : float, optional
        See `Tails`.
    additive : bool
        Whether to leave out every feature but the dosages.

    Attributes
    ----------
    whitened : ndarray
        N x features. The first columns are the SNPs' dosages.
    variances, u : ndarray
        Each feature's score variance, which is 0 if the covariates explain it, and its score.
    """

    def __init__(
        self, genotypes: BlockGenotypes, model: NullModel, sigma: float | None = None, additive: bool = False
    ) -> None:
        self.genotypes, self.model, self.tails = genotypes, model, Tails(model.dof, sigma)
        self.features = genotypes.dosages if additive else genotypes.features[0]
        self.snp_of: Ints = np.arange(genotypes.size) if additive else genotypes.features[1]
        self.whitened, self.variances = self.whiten(self.features)
        self.residual = model.residual / self.tails.unit
        self.u = self.score(self.whitened)
        self._bands: dict[bytes, tuple[Floats, Ints]] = {}

    def whiten(self, features: Floats) -> tuple[Floats, Floats]:
        """Whiten any features of the samples.

        Parameters
        ----------
        features : ndarray
            Samples x k.

        Returns
        -------
        whitened : ndarray
            N x k. A feature that the covariates explain would be rounding error alone, and is set to 0.
        variances : ndarray
            The squared length of each column.
        """
        whitened, step = (
            np.empty((self.model.dof, features.shape[1]), order="F"),
            WHITENED_CALLS // len(features) + 64,
        )
        for first in range(0, features.shape[1], step):
            whitened[:, first : first + step] = self.model.whiten(features[:, first : first + step])
        variances = np.einsum("ij,ij->j", whitened, whitened)
        small = np.flatnonzero(variances < 1e-6 * len(features))
        empty = small[variances[small] < 1e-7 * np.maximum(features[:, small].var(axis=0) * len(features), 1)]
        whitened[:, empty] = variances[empty] = 0
        return whitened, variances

    def score(self, whitened: Floats) -> Floats:
        """Score whitened features.

        Parameters
        ----------
        whitened : ndarray
            N x k.

        Returns
        -------
        ndarray
            Their scores, corrected by a saddlepoint if the trait is binary or tied.
        """
        return self.model.score(whitened) / self.tails.unit

    @cached_property
    def score_covariance(self) -> Floats:
        """V of all the block's features."""
        return self.whitened.T @ self.whitened

    def banded_covariance(self, reach: Ints) -> tuple[Floats, Ints]:
        """Compute V between neighbouring SNPs only.

        Parameters
        ----------
        reach : ndarray
            For each SNP i, one past the last SNP j that is wanted.

        Returns
        -------
        cov, rows : ndarray
            V[i, j] is ``cov[rows[i] + j]``, for j from i on.
        """
        if (key := reach.tobytes()) not in self._bands:
            self._bands[key] = _band(self.whitened.T, reach)
        return self._bands[key]

    def with_residual(self, residual: Floats) -> BlockScores:
        """Score the same whitened features against another residual, such as a null draw.

        Parameters
        ----------
        residual : ndarray
            N normal coordinates.

        Returns
        -------
        BlockScores
        """
        other, on_samples = copy(self), self.model.whitener.transpose(residual[:, None])[:, 0]
        other.model = replace(
            self.model, residual=residual * self.tails.unit, sample_residual=on_samples, law=None
        )
        other.residual, other.u = residual, residual @ self.whitened
        vars(other).pop("_results", None)
        return other

    def gene(self, snps: Ints) -> GeneScores:
        """Cut out one window.

        Parameters
        ----------
        snps : ndarray
            Its SNPs among the block's, ascending.

        Returns
        -------
        GeneScores
        """
        features = snps
        if len(self.snp_of) > self.genotypes.size:
            features = np.flatnonzero(np.isin(self.snp_of, snps, kind="table"))
        return GeneScores(
            self.u[features],
            None,
            None,
            np.full(len(features), FEATURE_WEIGHT),
            self.model.n,
            Samples(self, snps, features),
            tails=self.tails,
            snp_of=np.searchsorted(snps, self.snp_of[features]),
        )


@compiled
def _band(features: Floats, reach: Ints) -> tuple[Floats, Ints]:
    rows, size = np.empty(len(reach), np.int64), 0
    for i in range(len(reach)):
        rows[i] = size - i
        size += max(reach[i] - i, 0)
    cov = np.empty(size)
    for i in range(len(reach)):
        for j in range(i, reach[i]):
            first, second, total = features[i], features[j], 0.0
            for k in range(len(first)):
                total += first[k] * second[k]
            cov[rows[i] + j] = total
    return cov, rows


class Samples(NamedTuple):
    """Where a gene's genotypes are: its SNPs and its features, as columns of a block."""

    block: BlockScores
    snps: Ints
    features: Ints

    @property
    def dosages(self) -> Floats:
        """Samples x SNPs, mean-imputed."""
        return self.block.genotypes.dosages[:, self.snps]

    @property
    def whitened(self) -> Floats:
        """N x SNPs."""
        return self.block.whitened[:, self.snps]

    @property
    def shares_products(self) -> bool:
        """Whether V and LD are cheaper to cut from those of the whole block."""
        return (
            self.block.model.n >= SHARING_SAMPLES
            and self.block.genotypes.size <= SHARED_WIDTH * len(self.snps)
            and len(self.block.u) <= SHARED_COLUMNS
        )


class DistinctFeatures(NamedTuple):
    """Each of a gene's features is a multiple of one of these."""

    columns: Ints  # the distinct features, among the gene's
    cov: Floats | None  # their V; None if they are so many that N x N products are cheaper
    of_feature: Ints  # each feature's distinct one,
    multiples: Floats  # and the square of the multiple


class GeneScores(Memo):
    """All that the tests know of one gene and one trait.

    Parameters
    ----------
    u : ndarray
        The scores of k features: the dosages of the gene's m SNPs in order of position, then any others.
    cov : ndarray or None
        V, k x k. None takes it from `samples`, on first use.
    ld : ndarray or None
        The SNPs' correlations, m x m. None takes them from `samples`.
    weights : ndarray
        Each feature's weight in its SNP's IBS kernel: 0.5 for a dosage.
    n : int
        The number of samples.
    samples : Samples, optional
        The genotypes and the null model, for the tests that need them.
    tails : Tails, optional
        By default, those of an intercept and an unknown variance.
    snp_of : ndarray, optional
        Each feature's SNP. By default all features are dosages.

    Attributes
    ----------
    size : int
        m.
    snp_scores, snp_variances : ndarray
        The dosages' part of u and of V's diagonal.
    burdens : dict
        By burden test, samples x burdens of the gene's own damaging variants. The caller fills it.
    reason : str
        Why tests that need a normal residual are not run; empty if the residual is normal.
    """

    def __init__(
        self,
        u: Floats,
        cov: Floats | None,
        ld: Floats | None,
        weights: Floats,
        n: int,
        samples: Samples | None = None,
        *,
        tails: Tails | None = None,
        snp_of: Ints | None = None,
    ) -> None:
        self.u, self.weights, self.n, self.samples, self.tails = u, weights, n, samples, tails or Tails(n - 1)
        self.snp_of = np.arange(len(u)) if snp_of is None else snp_of
        self.size = int(self.snp_of.max()) + 1
        self.burdens: dict[str, Floats] = {}
        if samples is None:
            assert cov is not None and ld is not None
            self.cov, self.ld, variances, self.reason = cov, ld, cov.diagonal(), ""
        else:
            variances, self.reason = samples.block.variances[samples.features], samples.block.model.reason
        self.snp_scores, self.snp_variances = u[: self.size], variances[: self.size]

    @cached_property
    def cov(self) -> Floats:
        """V, k x k."""
        return self._covariance(len(self.u))

    @cached_property
    def snp_cov(self) -> Floats:
        """V of the dosages, m x m."""
        if self.samples is None or len(self.u) == self.size:
            return self.cov[: self.size, : self.size]
        return self._covariance(self.size)

    def _covariance(self, count: int) -> Floats:
        assert self.samples is not None
        block, columns = self.samples.block, self.samples.features[:count]
        if self.samples.shares_products:
            return block.score_covariance.take(columns, 0).take(columns, 1)
        whitened = block.whitened[:, columns]
        return whitened.T @ whitened

    @cached_property
    def ld(self) -> Floats:
        """The SNPs' correlations, m x m."""
        assert self.samples is not None
        if self.samples.shares_products:
            return self.samples.block.genotypes.correlation[np.ix_(self.samples.snps, self.samples.snps)]
        return correlation(self.samples.dosages)

    @cached_property
    def copies(self) -> Ints:
        """For each SNP, the first one with which it has r2 = 1."""
        return first_copies(self.ld)

    @cached_property
    def testable(self) -> tuple[Ints, Floats]:
        """The distinct SNPs that the covariates leave something of, and how many SNPs each stands for."""
        snps = np.flatnonzero((self.copies == np.arange(self.size)) & (self.snp_variances > 0))
        return snps, np.bincount(self.copies)[snps].astype(float)

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        """The whitened dosages' principal variances, ascending, and a normal residual along each axis."""
        snps = self.testable[0]  # each with the weight of all its copies
        roots = np.sqrt(np.bincount(self.copies, self.snp_variances)[snps] / self.snp_variances[snps])
        if len(snps) == 0:
            return np.empty(0), np.empty(0)
        if self.samples is not None and len(snps) > self.tails.dof:
            values, axes = principal_axes(self.samples.whitened[:, snps] * roots)
            return values, self.samples.block.residual @ axes
        values, vectors = eigenpairs(self.snp_cov.take(snps, 0).take(snps, 1) * (roots * roots[:, None]))
        return values, (self.snp_scores[snps] * roots) @ vectors / np.sqrt(values)

    @cached_property
    def distinct_features(self) -> DistinctFeatures:
        """The features, less those that are multiples of an earlier one."""
        every = np.arange(len(self.u))
        if self.samples is not None and len(every) > 2 * self.tails.dof:
            return DistinctFeatures(every, None, every, np.ones(len(every)))
        first = first_copies(self.cov)
        variances, kept = np.maximum(self.cov.diagonal(), 1e-300), first == every
        cov = self.cov.compress(kept, 0).compress(kept, 1)
        return DistinctFeatures(every[kept], cov, (np.cumsum(kept) - 1)[first], variances / variances[first])

    def whitened(self, features: Ints) -> Floats:
        """Some of the features after whitening. This needs the samples.

        Parameters
        ----------
        features : ndarray
            Among the gene's k.

        Returns
        -------
        ndarray
            N x as many.
        """
        assert self.samples is not None
        return self.samples.block.whitened[:, self.samples.features[features]]
