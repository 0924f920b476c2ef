"""The fitted null model of one trait: what the tests need to know about it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.null.discrete import Law, corrected_scores
from gwaskpsi.null.firth import Effects, firth_effects
from gwaskpsi.null.logistic import LogisticFit
from gwaskpsi.null.whitening import Rotation, Whitener, orthonormal_basis


@dataclass(frozen=True)
class NullModel:
    """y ~ N(C b, s2 V), reduced to a residual that is uniform on the sphere of squared radius N."""

    kind: str  # continuous, binary or tied
    whitener: Whitener
    residual: Floats  # W y / scale, (N,)
    scale: float  # s, in the units of the tested trait
    heritability: float | None  # None without a kinship
    sample_residual: Floats  # W' residual, (n,): a column's product with it is its uncorrected score
    law: Law | None = None  # of a binary or tied trait
    at_cap: bool = False  # whether the fit leaves no room for noise
    logistic: LogisticFit | None = None  # of a binary trait
    conditions: Floats | None = None  # n x k, the columns that were `given`
    genetic: float = 0.0  # the kinship's coefficient in V

    @property
    def n(self) -> int:
        return len(self.sample_residual)

    @property
    def dof(self) -> int:
        return len(self.residual)

    @cached_property
    def unit_residual(self) -> Floats:
        """`sample_residual` scaled so that its product with a random sign for each line has variance n."""
        lines = self.whitener.lines
        sums = self.sample_residual if lines is None else np.bincount(lines.labels, self.sample_residual)
        return self.sample_residual / np.sqrt(sums @ sums / self.n)

    @property
    def gaussian(self) -> bool:
        """Whether any function of the residual follows the sphere's law, or only the corrected scores."""
        return self.law is None

    @property
    def reason(self) -> str:
        """Why tests that need a Gaussian residual are not run."""
        return "" if self.gaussian else f"not calibrated for a {self.kind} trait"

    @property
    def summary(self) -> dict[str, float | None]:
        """What was estimated, for the run's record."""
        lines = self.whitener.lines
        repeats = 0 if lines is None else self.n - len(lines.counts)
        return {"h2": self.heritability, "h2_at_cap": self.at_cap, "n_copies": repeats}

    def whiten(self, columns: Floats) -> Floats:
        """W @ columns, from n x k to N x k.

        Parameters
        ----------
        columns : ndarray
            With a row for each sample, even if replicates are averaged.

        Returns
        -------
        ndarray
        """
        return self.whitener.apply(columns)

    def score(self, whitened: Floats) -> Floats:
        """Score whitened columns: each one's product with the residual.

        If the model has a `law`, each score is then shrunk, so that the tail which holds for a normal
        trait gives its p-value under that law.

        Parameters
        ----------
        whitened : ndarray
            N x k, from `whiten`.

        Returns
        -------
        ndarray
            k scores.
        """
        scores = whitened.T @ self.residual
        if self.law is None:
            return scores
        if self.kind == "binary":  # the variance follows from the mean, and needs no estimate
            scores *= self.scale
        return corrected_scores(scores, whitened, self.whitener, self.law)

    def added_variances(self, directions: Floats, change: Floats) -> Floats:
        """Find what another kinship would add to the residual's variance, which the model takes to be 1.

        Parameters
        ----------
        directions : ndarray
            N x k, each of length 1.
        change : ndarray
            That kinship less the model's own, samples x samples.

        Returns
        -------
        ndarray
            For the residual along each direction.
        """
        weights = self.whitener.transpose(directions)
        lines, scales = self.whitener.lines, self.whitener.scales
        if scales is not None:
            weights *= (scales if lines is None else scales[lines.labels])[:, None]
        return self.genetic * np.einsum("ij,ij->j", weights, change @ weights.astype(change.dtype))

    def given(self, columns: Floats) -> NullModel:
        """Condition on further covariates, such as SNPs, keeping the variance components and the law.

        Parameters
        ----------
        columns : ndarray
            n x k, finite. They may be redundant.

        Returns
        -------
        NullModel
        """
        whitened = self.whiten(columns)
        new = np.einsum("ij,ij->j", whitened, whitened) > 1e-7 * np.maximum(
            columns.var(axis=0) * self.n, 1e-6
        )
        if not new.any():
            return self
        before = replace(self.whitener, after=None)
        conditions = columns[:, new] if self.conditions is None else np.c_[self.conditions, columns[:, new]]
        after = Rotation.of(orthonormal_basis(before.apply(conditions)))
        left = self.residual[:, None] * self.scale
        left = after.drop(left if self.whitener.after is None else self.whitener.after.lift(left))
        scale, whitener = float(np.sqrt(np.mean(left**2))), replace(before, after=after)
        return replace(
            self,
            whitener=whitener,
            residual=left[:, 0] / scale,
            scale=scale,
            sample_residual=whitener.transpose(left)[:, 0] / scale,
            conditions=conditions,
        )

    def firth(self, dosages: Floats) -> Effects:
        """Each SNP's log odds ratio, its standard error and whether a cell is empty: see `firth_effects`.

        Parameters
        ----------
        dosages : ndarray
            Samples x SNPs, NaN for missing.

        Returns
        -------
        Effects
        """
        return firth_effects(self, dosages)
