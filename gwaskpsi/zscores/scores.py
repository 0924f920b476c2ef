"""z-scores whose correlations are known only approximately, and conditioning that allows for that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.loci.data import sums_of_squares, unit_columns
from gwaskpsi.loci.linkage import Scorer
from gwaskpsi.psi.tails import projection_tail

MIN_VARIANCE = 0.02  # of a conditional z-score, so that rounding error is never tested


@dataclass(frozen=True)
class ZScores:
    """The z-scores of a scan's SNPs, and how far their correlations can be trusted.

    Attributes
    ----------
    read : Scorer
        For SNPs of one chromosome.
    test : callable
        From rows of SNPs on one chromosome to their `beta`, `se` and `log_p`, as in snps.tsv.
    noise : float
        The variance of a null z-score that the correlations do not describe.
    r_error : float
        The standard error of a correlation near 0; 0 if they are those of the tested samples.
    sample_count : float
        Of the GWAS, if its z-scores may be Wald statistics, which are not linear in the effect.
    """

    read: Scorer
    test: Callable[[Ints], tuple[Floats, Floats, Floats]]
    noise: float = 0.0
    r_error: float = 0.0
    sample_count: float = np.inf

    def condition_on(
        self, leads: Sequence[int], weights: Floats, rows: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """Score the SNPs `rows` given the SNPs `leads`.

        Given a lead with the z-score z, a SNP has the residual z_j - w r z. The weight w, leads x rows, is
        the regression of the true correlation on the estimate r. The residual's variance is 1 - (w r)^2, plus
        the noise, plus z^2 w var(r). If z is a Wald statistic, r z is too large by up to
        r (1 - r^2) z^3 / 2N, and the square of that is added too.

        Returns
        -------
        z, columns : ndarray
            As a `Scorer` gives them.
        error_variances : (m,) array
            The part of each residual's variance that grows with the leads' z-scores.
        """
        z, columns = self.read(np.r_[leads, rows].astype(int))
        if not len(leads):
            return z, columns, np.zeros(len(rows))
        (lead_z, z), (lead_columns, columns) = np.split(z, [len(leads)]), np.hsplit(columns, [len(leads)])
        lead_chi_squares, r = np.sum(lead_z**2, axis=1), lead_columns.T @ columns
        r_variances = weights * self._estimate_r_variances(lead_columns, columns, r)
        r *= weights
        slopes = np.linalg.solve(lead_columns.T @ lead_columns + MIN_VARIANCE**2 * np.eye(len(leads)), r)
        curvature = r * (1 - r**2) * lead_chi_squares[:, None] / (2 * self.sample_count)
        error_variances = lead_chi_squares @ (r_variances + curvature**2)
        variances = np.maximum(1 - np.sum(slopes * r, axis=0), 0) + error_variances
        variances += weights.max(axis=0) * (MIN_VARIANCE + self.noise * (1 + sums_of_squares(slopes)))
        residuals = (z - slopes.T @ lead_z) / np.sqrt(variances)[:, None]
        return residuals, unit_columns(columns - lead_columns @ slopes), error_variances

    def _estimate_r_variances(self, x: Floats, y: Floats, r: Floats) -> Floats:
        """Estimate the sampling variance of the correlations r = x'y of unit columns.

        The sum of the squared influences x y - r (x^2 + y^2) / 2 exceeds 1 / n where a few samples carry both
        alleles. It is too small where the reference happens to have no such sample, so 1 / n is the floor.
        """
        x2, y2 = x * x, y * y
        cross_term = r * ((x2 * x).T @ y + x.T @ (y2 * y))
        fourth_moments = sums_of_squares(x2)[:, None] + sums_of_squares(y2)
        influence = (1 + r**2 / 2) * (x2.T @ y2) - cross_term + r**2 * fourth_moments / 4
        return self.r_error**2 * np.maximum(len(x) * influence, 1)


def compute_log_p(z: Floats) -> Floats:
    """Return the log p-values of SNPs from their z-scores (m x t), with t degrees of freedom."""
    return projection_tail(np.sum(z * z, axis=1), z.shape[1], 0, True)
