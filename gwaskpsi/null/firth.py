"""Effects on a binary trait, refitted with Firth's penalty."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from gwaskpsi.arrays import Bools, Floats
from gwaskpsi.null.whitening import independent_columns

if TYPE_CHECKING:
    from gwaskpsi.null.model import NullModel

MAX_STEPS = 100
TOLERANCE = 1e-10  # on the rise of the penalised log likelihood


class Effects(NamedTuple):
    """For each SNP. `beta` and `se` are NaN if the covariates explain it."""

    beta: Floats  # the log odds ratio per allele
    se: Floats
    empty_cell: Bools  # whether the cases, or the controls, lack one of the alleles


def firth_effects(model: NullModel, dosages: Floats) -> Effects:
    """Fit each SNP's effect on a binary trait by Firth's (1993) penalised likelihood.

    The estimate is finite even if an allele occurs in cases alone. Without a polygenic effect this is Firth's
    logistic regression on the covariates and the SNP. With one, its variance is that of the null model, and
    its predicted values may move, under their prior, in the one direction in which they can stand in for the
    SNP. That is the mixed model's own fit to first order, at a cost of O(n) a step.

    Parameters
    ----------
    model : NullModel
        Of a binary trait. Columns that it was `given` are refitted with each SNP.
    dosages : ndarray
        Samples x SNPs, NaN for missing.

    Returns
    -------
    Effects
        Standard errors are from the information at the estimate.
    """
    fit, lines = model.logistic, model.whitener.lines
    if fit is None:
        raise ValueError("Firth's penalty applies to binary traits only.")
    dosages = np.asarray(dosages, dtype=float).reshape(model.n, -1)
    called = ~np.isnan(dosages)
    columns = np.where(called, dosages, np.nansum(dosages, axis=0) / np.maximum(called.sum(axis=0), 1))
    status = fit.cases if lines is None else fit.cases[lines.labels]
    cells = [np.array([status, 1 - status]) @ np.where(called, count, 0) for count in (dosages, 2 - dosages)]

    testable = np.flatnonzero(np.sum(model.whiten(columns) ** 2, axis=0) > 1e-7)
    given = np.arange(0 if model.conditions is None else model.conditions.shape[1]) + columns.shape[1]
    if model.conditions is not None:
        columns = np.c_[columns, model.conditions]
    whitener = replace(model.whitener, after=None)
    adjusted = whitener.observation_weights(whitener.apply(columns))  # less what the null model predicts
    columns = columns if lines is None else lines.means(columns)
    columns = columns - columns.mean(axis=0)
    variances = expit(fit.logits) * expit(-fit.logits)
    errors = variances * whitener.observation_weights(whitener.apply_lines(fit.response[:, None]))[:, 0]
    fitted = fit.response - errors / variances

    estimates = np.full((2, dosages.shape[1]), np.nan)
    for snp in testable:
        free = np.r_[snp, given]
        fixed = np.c_[columns[:, free], fit.design]
        fixed = fixed[:, independent_columns(fixed)]
        # The directions in which the polygenic effect follows these columns, and its prior along them.
        predicted = columns[:, free] - adjusted[:, free]
        curvatures, axes = np.linalg.eigh(predicted.T @ (variances[:, None] * adjusted[:, free]))
        kept = curvatures > 1e-6 * np.sum(variances @ adjusted[:, free] ** 2)
        random, zeros = predicted @ axes[:, kept], np.zeros(fixed.shape[1])
        prior = np.r_[zeros, errors @ random], np.r_[zeros, curvatures[kept]]
        estimates[:, snp] = _first_coefficient(fit.cases, fitted, np.c_[fixed, random], *prior)
    return Effects(estimates[0], estimates[1], np.min(cells, axis=(0, 1)) < 0.25)


def _first_coefficient(
    y: Floats, offsets: Floats, design: Floats, slopes: Floats, curvatures: Floats
) -> tuple[float, float]:
    """Maximise log likelihood - slopes'b - curvatures'b^2 / 2 + log det(information) / 2."""

    def evaluate(b: Floats) -> tuple[float, Floats, Floats]:
        logits = offsets + design @ b
        means = expit(logits)
        weighted = design * (means * expit(-logits))[:, None]
        information = design.T @ weighted + np.diag(curvatures + 1e-12)
        covariance = np.linalg.inv(information)
        value = y @ logits - np.logaddexp(0, logits).sum() - (slopes + curvatures * b / 2) @ b
        leverages = np.einsum("ij,ij->i", weighted @ covariance, design)
        gradient = (y - means + leverages * (0.5 - means)) @ design - slopes - curvatures * b
        return value + np.linalg.slogdet(information)[1] / 2, gradient, covariance

    b = np.zeros(design.shape[1])
    value, gradient, covariance = evaluate(b)
    for _ in range(MAX_STEPS):
        step = covariance @ gradient
        if step @ gradient < TOLERANCE:
            break
        step /= max(np.abs(design @ step).max() / 4, 1)
        while (trial := evaluate(b + step))[
            0
        ] < value + 0.2 * step @ gradient and step @ gradient > TOLERANCE:
            step /= 2
        b, (value, gradient, covariance) = b + step, trial
    return float(b[0]), float(np.sqrt(covariance[0, 0]))
