"""The null models of one trait across a genome."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.null.adjust import fit_null, specify
from gwaskpsi.null.cohort import Cohort
from gwaskpsi.null.model import NullModel
from gwaskpsi.null.structure import chunks, thinned

TARGET_INFLATION = 1.05
INFLATION_SNPS = 20_000
CHI2_MEDIAN = 0.4549364231195724


class TraitNull:
    """What is decided once for a trait, without looking at any gene.

    Parameters
    ----------
    cohort : Cohort
        The trait's samples.
    y : ndarray
        The trait, one finite value for each sample.
    weights : ndarray, optional
        Known relative precisions of the samples' residuals.
    ids : sequence of str, optional
        The samples' names, for the sentences of `summary`.
    """

    def __init__(
        self, cohort: Cohort, y: Floats, *, weights: Floats | None = None, ids: Sequence[str] | None = None
    ) -> None:
        self.cohort, self._y, self._settings = cohort, np.asarray(y, dtype=float), cohort.settings
        self._inflation: list[float] | None = None
        self._n_pcs = cohort.components.shape[1]
        if self._n_pcs and self._settings.n_pcs is None:
            self._n_pcs = self._enough_components()
        self.covariates = np.column_stack([cohort.covariates, cohort.components[:, : self._n_pcs]])
        self._form = specify(
            self._y, self.covariates, cohort.relatives, cohort.profile, self._settings, weights, ids
        )

    def model(self, group: int) -> NullModel:
        """Fit the model for a group of chromosomes. It is not kept here, as it can hold an n x n matrix.

        Parameters
        ----------
        group : int
            From `Cohort.group_of`.

        Returns
        -------
        NullModel
        """
        return self._form.fit(self.cohort.kinship(group))

    def summary(self) -> dict[str, Any]:
        """What the groups' models share, for the run's record. The rest is in each model's `summary`.

        Returns
        -------
        dict
            Plain values. ``adjustments`` lists, as sentences, what the model added and why.
        """
        kind = self._form.kind
        return {
            "trait_type": kind,
            "n": len(self._y),
            "n_cases": int(np.sum(self._y == self._y.max())) if kind == "binary" else None,
            "transform": "none" if kind == "binary" else self._settings.transform,
            "structure": self._settings.structure,
            "kinship": self.cohort.kinship_source,
            "n_folds": self.cohort.n_groups,
            "n_pcs": self._n_pcs,
            "snp_lambda_by_n_pcs": self._inflation,  # from 0 components up, if their number was chosen
            "adjustments": list(self._form.adjustments),
        }

    def _enough_components(self) -> int:
        """The fewest components that bring the single-SNP inflation near 1, or else the nearest."""
        cohort = self.cohort
        snps = thinned(cohort.n_snps, INFLATION_SNPS)
        if len(snps) == 0:
            return 0
        models = [
            fit_null(
                self._y,
                np.column_stack([cohort.covariates, cohort.components[:, :count]]),
                settings=self._settings,
            )
            for count in range(cohort.components.shape[1] + 1)
        ]
        squares: list[list[Floats]] = [[] for _ in models]
        for columns in chunks(cohort.read, snps, cohort.n, np.float64):
            for model, found in zip(models, squares, strict=True):
                whitened = model.whiten(columns)
                lengths = np.einsum("ij,ij->j", whitened, whitened)
                found.append(((model.residual @ whitened) ** 2)[lengths > 1e-6] / lengths[lengths > 1e-6])
        inflation = np.array([np.median(np.concatenate(found)) for found in squares]) / CHI2_MEDIAN
        inflation = np.nan_to_num(inflation)
        self._inflation = inflation.round(3).tolist()
        return int(np.argmin(np.maximum(inflation, TARGET_INFLATION)))
