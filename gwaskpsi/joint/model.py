"""The joint null distribution of several traits' scores.

Each trait keeps its own samples and its own null model, with the whitener W and the projection P = W'W. A
SNP x has the score x'Py. Two traits have the covariance g K + e I, where K is the kinship and I pairs a
sample with itself, so their scores have the covariance g (P1 x)'K(P2 x) + e (P1 x)'(P2 x). It differs from
SNP to SNP: a SNP that follows the structure takes more of the genetic correlation.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtri

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.null import NullModel

# The least variance of any combination of standardised traits. A contrast of two discrete traits that nearly
# always agree rests on a few samples and is far from normal, so it needs a higher floor.
FLOOR, DISCRETE_FLOOR = 0.02, 0.3
PRIOR = 0.5  # the precision of a weak prior on g and e, which settles those that few samples inform
OUTLIER_ROUNDS = 8


class Features(NamedTuple):
    """k features of the genotypes, in the kinship's eigenvectors, and their scores for T traits."""

    u: Floats  # T x k scores
    genotypes: Floats  # k x n
    projected: Floats  # T x k x n: P x, and 0 where the feature is not tested for the trait

    def take(self, columns: slice) -> Features:
        """Cut out a run of the features.

        Parameters
        ----------
        columns : slice

        Returns
        -------
        Features
        """
        return Features(self.u[:, columns], self.genotypes[columns], self.projected[:, columns])


class JointModel:
    """Several traits' null models, and the genetic and residual covariances that link them.

    The covariances solve the REML equations of each pair, with each trait's own weights (Rao's MINQUE).

    Parameters
    ----------
    models : sequence of NullModel
    rows : sequence of ndarray
        Each model's samples, among the n that have any of the traits.
    kinship : ndarray or None
        Of those n; None without a mixed model.

    Attributes
    ----------
    genetic, residual : ndarray
        T x T covariances, on the scales of the models' residuals.
    correlation : ndarray
        T x T, of the scores of a typical SNP, with the floor on its eigenvalues.
    n_outliers : int
        The samples whose combination of traits was so unusual that it was drawn in.
    """

    def __init__(self, models: Sequence[NullModel], rows: Sequence[Ints], kinship: Floats | None) -> None:
        # Only a discrete trait needs its own model again, to correct its scores.
        self._discrete = {t: (model, rows[t]) for t, model in enumerate(models) if not model.gaussian}
        self._dofs = np.array([model.dof for model in models])
        count, n = len(models), max(int(own.max()) for own in rows) + 1
        self.dof = int(self._dofs.max())
        self._values, vectors = np.zeros(n), np.eye(n)
        if kinship is not None:
            values, vectors = np.linalg.eigh(np.asarray(kinship, float))
            self._values = np.maximum(values, 0) / max(values.mean(), 1e-12)
        self._vectors = vectors.astype(np.float32)

        self._projections = np.empty((count, n, n), np.float32)
        residuals, precisions = np.zeros((2, count, n))
        for trait, (model, own) in enumerate(zip(models, rows, strict=True)):
            whitened = model.whiten(vectors[own])
            self._projections[trait] = whitened.T @ whitened
            residuals[trait, own] = model.sample_residual
            precisions[trait] = np.einsum("ij,ij->i", self._vectors @ self._projections[trait], vectors)
        gaussian = np.array([model.gaussian for model in models])
        shifts = outlier_shifts(residuals, precisions * gaussian[:, None])
        self.n_outliers = int(shifts.any(axis=0).sum())
        self._residuals = residuals @ vectors + np.einsum("tij,tj->ti", self._projections, shifts @ vectors)
        self._estimate(FLOOR if gaussian.all() else DISCRETE_FLOOR)

    def _estimate(self, floor: float) -> None:
        count, basis = len(self._dofs), np.stack([self._values, np.ones(len(self._values))])
        information, moments = np.empty((count, count, 2, 2)), np.empty((count, count, 2, 1))
        for s, t in combinations_with_replacement(range(count), 2):
            information[s, t] = information[t, s] = (
                basis @ (self._projections[s] * self._projections[t]) @ basis.T
            )
            moments[s, t, :, 0] = moments[t, s, :, 0] = basis @ (self._residuals[s] * self._residuals[t])
        # A typical SNP varies as the kinship does, and its score's variance is proportional to share * g + e.
        own, kind = information[np.arange(count), np.arange(count)], 0 if self._values.any() else 1
        share = float(np.mean(own[:, kind, 0] / own[:, kind, 1]))
        precision = np.sqrt(own[:, 1, 1] / self._dofs)
        prior = PRIOR * np.outer(precision, precision)[:, :, None, None] * np.diag([share**2 or 1, 1])
        genetic, residual = np.moveaxis(np.linalg.solve(information + prior, moments)[..., 0], 2, 0)

        # Make both matrices covariances without changing a typical SNP's, by bounding the heritability of
        # each canonical trait.
        total = share * genetic + residual
        total += _deficit(total, 1e-3)
        heritabilities, axes = eigh(share * genetic, total)
        loadings = total @ axes
        self.genetic = (loadings * np.clip(heritabilities, 0, 1)) @ loadings.T / (share or 1)
        self.residual = total - share * self.genetic
        self._floor = _deficit(total, floor)
        typical = information[..., kind, 0] * self.genetic + information[..., kind, 1] * self.residual
        self.correlation = correlation(typical + information[..., kind, 1] * self._floor)

    def features(self, dosages: Floats, tested: Bools | bool = True) -> Features:
        """Score SNPs, or other features, for every trait.

        Parameters
        ----------
        dosages : ndarray
            n x m, centred, with no missing values.
        tested : ndarray, optional
            T x m: whether each SNP passes the filters among each trait's samples.

        Returns
        -------
        Features
        """
        genotypes = dosages.T.astype(np.float32) @ self._vectors
        projected = genotypes @ self._projections
        u = self._residuals @ genotypes.T
        for trait, (model, own) in self._discrete.items():
            u[trait] = model.score(model.whiten(dosages[own]))
        variances = np.einsum("tkn,kn->tk", projected, genotypes)
        tested = tested & (variances > 1e-4 * np.einsum("kn,kn->k", genotypes, genotypes))
        return Features(u * tested, genotypes, projected * tested[:, :, None])

    def covariance(self, features: Features, *, across: bool) -> tuple[Floats, Floats]:
        """The null covariance of the scores. Each score has the variance that its own trait's model gives.

        Parameters
        ----------
        features : Features
        across : bool
            Whether to give the covariances between different features too.

        Returns
        -------
        cov : ndarray
            k x T x T; or T x k x T x k if `across`.
        variances : ndarray
            T x k, before the floor is added.
        """
        projected, values = features.projected, self._values.astype(np.float32)
        variances = np.maximum(np.einsum("tkn,kn->tk", projected, features.genotypes, dtype=float), 0)
        weights = np.outer(self.genetic.diagonal(), values) + self.residual.diagonal()[:, None]
        modelled = ((projected * projected) @ weights[:, :, None].astype(np.float32))[..., 0]
        scaled = projected * np.sqrt(variances / np.maximum(modelled, 1e-30), dtype=np.float32)[:, :, None]
        genetic, residual = self.genetic, self.residual + self._floor
        if across:
            flat, shape = scaled.reshape(-1, len(values)), variances.shape * 2
            through_kinship, direct = (
                ((flat * values) @ flat.T).reshape(shape),
                (flat @ flat.T).reshape(shape),
            )
            return genetic[:, None, :, None] * through_kinship + residual[
                :, None, :, None
            ] * direct, variances
        left, right = scaled.transpose(1, 0, 2), scaled.transpose(1, 2, 0)
        return genetic * ((left * values) @ right) + residual * (left @ right), variances


def correlation(cov: Floats) -> Floats:
    """Convert a covariance matrix to correlations.

    Parameters
    ----------
    cov : ndarray

    Returns
    -------
    ndarray
        A variable of variance 0 has 0 throughout its row and column.
    """
    sd = np.sqrt(np.maximum(cov.diagonal(), 1e-150))
    return cov / np.outer(sd, sd)


def _deficit(cov: Floats, floor: float) -> Floats:
    """What must be added to a matrix for the eigenvalues of its correlations to reach a floor."""
    values, vectors = np.linalg.eigh(correlation(cov))
    vectors *= np.sqrt(cov.diagonal())[:, None]
    return (vectors * np.maximum(floor - values, 0)) @ vectors.T


def outlier_shifts(residuals: Floats, precisions: Floats) -> Floats:
    """Winsorise the samples whose traits are each ordinary but do not go together.

    Ranking makes each trait normal, but not the difference of two correlated traits: one swapped plot would
    give that a long tail, and the rare alleles of its line small p-values.

    Parameters
    ----------
    residuals : ndarray
        T x n: Py, which is each value's error of prediction from the other samples, times its precision.
    precisions : ndarray
        T x n: the diagonal of P; 0 for a value that is missing or is to be left alone.

    Returns
    -------
    ndarray
        T x n: what to add to the traits, for no sample's Mahalanobis distance to exceed the largest that is
        expected among n.
    """
    present = precisions > 1e-4 * precisions.max(axis=1, keepdims=True)
    errors = np.where(present, residuals, 0) / np.sqrt(np.where(present, precisions, 1))
    counts, identity = present.sum(axis=0), np.eye(len(errors))
    limits = np.where(counts > 1, chdtri(np.maximum(counts, 1), 0.5 / len(counts)), np.inf)
    both, kept = present.T[:, :, None] & present.T[:, None, :], np.ones(len(counts))
    for _ in range(OUTLIER_ROUNDS):
        cov = (errors * kept) @ (errors * kept).T / np.maximum(both.sum(axis=0), 1) + 1e-9 * identity
        each = np.where(both, cov + _deficit(cov, 2 * FLOOR), identity)
        distances = np.einsum("tn,nt->n", errors, np.linalg.solve(each, errors.T[:, :, None])[..., 0])
        kept = np.sqrt(np.minimum(limits / np.maximum(distances, 1e-12), 1))
    return (kept - 1) * errors / np.sqrt(np.where(present, precisions, 1))
