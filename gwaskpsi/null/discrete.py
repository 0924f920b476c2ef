"""The law of a binary or tied trait, and the correction that it makes to a score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, logsumexp, ndtri_exp

from gwaskpsi.arrays import Floats
from gwaskpsi.null.whitening import Whitener
from gwaskpsi.psi.tails import projection_tail

REACH = 30.0  # the cumulant function is tabulated over +-REACH ...
NODES = 1201  # ... at this many points
GRID = np.linspace(-REACH, REACH, NODES)
MAX_LEVELS = 200
SMALL_DEVIATE = 1.5  # below this, the two tails' errors cancel and a score is left alone
LEAST_VARIANCE = 0.1  # of a sample predicted to lie at the floor or the ceiling, as a share of the trait's


@dataclass(frozen=True)
class Law:
    """Independent observations, each drawn from a set of levels tilted by its own offset."""

    offsets: Floats  # (n,)
    table: Floats  # the cumulant function of the levels and three derivatives, NODES x 4
    values: Floats  # (n,) the trait's own levels, ascending
    gap: float  # the widest step between levels
    freedom: float  # how freely the sum of squares varies given the sum: 0 if binary, 1 if normal
    variances: Floats | None = None  # (n,) relative to their mean, where the model takes them to be equal

    @classmethod
    def bernoulli(cls, logits: Floats) -> Law:
        """The law of a binary trait.

        Parameters
        ----------
        logits : ndarray
            The fitted log odds of each observation.

        Returns
        -------
        Law
        """
        values = (np.arange(len(logits)) >= len(logits) - round(expit(logits).sum())).astype(float)
        return cls(logits, _tabulate(np.array([0.0, 1.0]), np.full(2, 0.5)), values, gap=1.0, freedom=0.0)

    @classmethod
    def empirical(cls, residuals: Floats, gap: float, heritability: float, variances: Floats | None) -> Law:
        """The law of a trait's residuals themselves.

        Parameters
        ----------
        residuals : ndarray
        gap : float
            The widest step between the trait's levels.
        heritability : float
        variances : ndarray or None
            Of the observations, relative to their mean.

        Returns
        -------
        Law
        """
        values = np.sort(residuals - residuals.mean()) / residuals.std()
        freedom = float(np.mean(values**4) - 1 - np.mean(values**3) ** 2) / 2
        freedom = float(np.clip(freedom, 0, 1)) * (1 - heritability)  # take no credit for it among relatives
        table = _tabulate_sample(values)
        return cls(np.zeros(len(values)), table, values, gap / float(residuals.std()), freedom, variances)

    def correct(self, weights: Floats, z: Floats, dof: int) -> Floats:
        """Find how rare some weighted sums of the observations are.

        Parameters
        ----------
        weights : ndarray
            Observations x k.
        z : ndarray
            How many standard deviations each sum lies from its mean, above 0.
        dof : int

        Returns
        -------
        ndarray
            The deviates on a sphere of `dof` dimensions that are as rare, both tails together.
        """
        from gwaskpsi.null.saddlepoint import deviates

        rows = np.ascontiguousarray(weights.T)
        squares = rows * rows
        if self.variances is not None:
            z = z / np.sqrt(np.maximum(squares @ self.variances / squares.sum(axis=1), 1))
        smoothing = self._steps(squares) ** 2 / 12
        tails = log_ndtr(-deviates(rows, z, smoothing, np.array(self.offsets), np.array(self.table), REACH))
        chi2 = ndtri_exp(np.minimum(np.logaddexp(tails[:, 0], tails[:, 1]), 0) - np.log(2)) ** 2
        chi2 *= 1 + self.freedom * chi2 / (2 * dof)  # the sum of squares is given too
        return np.sqrt(-dof * np.expm1(-chi2 / (dof - 1.5)))

    def attained_share(self, weights: Floats, z: float, dof: int) -> float:
        """Find how often a sum's test reaches a level, as a share of how often it would in a normal trait.

        A trait has only its own values. So a feature that few samples carry reaches a high level less often
        than its p-value says, or never. A corrected score is never made larger, and moves in steps.

        Parameters
        ----------
        weights : ndarray
            Of the observations.
        z : float
            The level, as a deviate on the sphere.
        dof : int

        Returns
        -------
        float
            From 0 to 1.
        """
        means, variances = (np.interp(self.offsets, GRID, self.table[:, k]) for k in (1, 2))
        weights = weights - weights @ variances / variances.sum()
        extremes = np.sort(weights) @ np.column_stack([self.values, self.values[::-1]]) - weights @ means
        spread = np.sqrt(weights**2 @ variances)
        most, step = np.abs(extremes).max() / spread, self._steps(weights[None] ** 2)[0] / spread
        if most <= z:
            return 0.0
        places = np.array([z, min(z + step, most), most])
        deviates = self.correct(np.column_stack([weights] * 3), places, dof)
        nominal, at_level, beyond = projection_tail(np.r_[z, deviates[:2]] ** 2, 1, dof, False)
        # If a lattice's tail falls R times a step, a mid-p attains 2 (R - 1) / ((R + 1) log R) of a level.
        half_log_r = max((at_level - beyond) * step / (places[1] - z) / 2, 1e-6)
        return float(
            np.exp(min(at_level - nominal, 0)) * np.tanh(half_log_r) / half_log_r * (deviates[2] > z)
        )

    def _steps(self, squares: Floats) -> Floats:
        """The step of each sum's lattice, given rows of squared weights. It is exact for two weights."""
        return self.gap * np.sqrt(
            np.einsum("ij,ij->i", squares, squares) / squares.sum(axis=1) + 3 * squares.mean(axis=1)
        )


def corrected_scores(scores: Floats, whitened: Floats, whitener: Whitener, law: Law) -> Floats:
    """Shrink scores until their tails on the sphere are those that they have under a discrete law.

    Parameters
    ----------
    scores : ndarray
        (k,), the whitened columns' products with the residual. They are overwritten.
    whitened : ndarray
        N x k.
    whitener : Whitener
    law : Law

    Returns
    -------
    ndarray
        (k,), none of them larger than it was.
    """
    lengths = np.sqrt(np.einsum("ij,ij->j", whitened, whitened))
    z = np.abs(scores) / np.maximum(lengths, 1e-6)
    large = np.flatnonzero(z > SMALL_DEVIATE)
    if len(large):
        corrected = law.correct(whitener.observation_weights(whitened[:, large]), z[large], len(whitened))
        scores[large] *= np.clip(corrected, SMALL_DEVIATE, z[large]) / z[large]
    return scores


def relative_variances(y: Floats, predicted: Floats) -> Floats:
    """Each sample's variance over their mean, given what the other samples predict for it.

    It is the variance of the trait's own values, tilted until their mean is the prediction. That is m (1 - m)
    for a binary trait, m for Poisson counts and a constant for a normal trait, with no parameter to fit.

    Parameters
    ----------
    y, predicted : ndarray

    Returns
    -------
    ndarray
    """
    centre, spread = y.mean(), y.std()
    table = _tabulate_sample((y - centre) / spread)
    variances = np.interp((predicted - centre) / spread, table[:, 1], table[:, 2]) + LEAST_VARIANCE
    return variances / variances.mean()


def _tabulate_sample(values: Floats) -> Floats:
    """The values of a large sample are pooled into narrow bins."""
    bins = np.round(values * MAX_LEVELS / np.ptp(values)) if len(values) > MAX_LEVELS else values
    _, level, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return _tabulate(np.bincount(level, values) / counts, counts / len(values))


def _tabulate(levels: Floats, shares: Floats) -> Floats:
    exponents = GRID[:, None] * levels + np.log(shares)
    value = logsumexp(exponents, axis=1)
    tilted = np.exp(exponents - value[:, None])
    mean = tilted @ levels
    centred = levels - mean[:, None]
    squares = tilted * centred * centred
    return np.column_stack([value, mean, squares.sum(axis=1), (squares * centred).sum(axis=1)])
