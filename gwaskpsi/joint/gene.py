"""The tests of SNPs and of genes over several traits."""

from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.association.search_linear import ridge
from gwaskpsi.genes.genotypes import FEATURE_WEIGHT
from gwaskpsi.joint.model import Features, JointModel, correlation
from gwaskpsi.null.tails import Tails
from gwaskpsi.psi.linalg import principal_axes
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

ROUNDING = 1e-5  # the relative error of covariances in single precision
COMPONENTS = 8  # the principal components of a window that the ridge tests take


class SnpTests(NamedTuple):
    """Each SNP's tests. The log p-values are NaN where too few traits have the SNP."""

    z: Floats  # SNPs x T, each trait alone
    one: Floats  # log p: the best of those, with Sidak's correction
    any: Floats  # log p: an effect on any of the traits, with T degrees of freedom
    common: Floats  # log p: the same effect on all
    differs: Floats  # log p: effects that differ, with T - 1
    beta: Floats  # the common effect per allele,
    se: Floats  # and its standard error


def snp_tests(model: JointModel, snps: Features, units: Floats) -> SnpTests:
    """Test each SNP on all traits.

    With z the traits' z-scores and C their correlation, `any` tests z'C^-1 z, which is Pillai's trace if no
    value is missing and no samples are related. `common` is the generalised least squares fit of one effect,
    and `differs` tests what that leaves: Cochran's Q for correlated estimates.

    Parameters
    ----------
    model : JointModel
    snps : Features
    units : ndarray
        Each trait's standard deviation on the scale of its model's residual. Effects are compared in these.

    Returns
    -------
    SnpTests
    """
    cov, variances = model.covariance(snps, across=False)
    tested, sd = variances.T > 0, np.sqrt(variances.T)
    inverse_sd = np.divide(1, sd, out=np.zeros_like(sd), where=tested)
    z, slopes = snps.u.T * inverse_sd, sd * units
    cov = cov * inverse_sd[:, :, None] * inverse_sd[:, None, :] + np.eye(len(units)) * ~tested[:, :, None]
    sides = np.stack([z, slopes], axis=2)
    products = sides.transpose(0, 2, 1) @ np.linalg.solve(cov, sides)
    information = np.where(tested.any(axis=1), products[:, 1, 1], np.nan)
    total, beta = products[:, 0, 0], products[:, 0, 1] / information
    common, counts, tails = beta**2 * information, tested.sum(axis=1), Tails(model.dof)

    log_any, log_differs = np.full((2, len(z)), np.nan)
    for count in np.unique(counts[counts > 0]).tolist():
        rows = counts == count
        log_any[rows] = tails.projection(total[rows], count)
        if count > 1:
            log_differs[rows] = tails.projection(np.maximum(total - common, 0)[rows], count - 1)
    best = np.where(counts > 0, tails.projection(np.max(z * z, axis=1), 1), np.nan)
    p = np.clip(np.exp(best), 1e-100, 1 - 1e-12)
    log_one = best + np.log(-np.expm1(counts * np.log1p(-p)) / p)
    return SnpTests(z, log_one, log_any, tails.projection(common, 1), log_differs, beta, information**-0.5)


def leading_components(dosages: Floats) -> Floats:
    """Find the leading principal components of a window.

    Parameters
    ----------
    dosages : ndarray
        Centred, samples x SNPs.

    Returns
    -------
    ndarray
        Samples x at most `COMPONENTS`, largest last. A column's length is its singular value.
    """
    variances, axes = principal_axes(dosages.astype(float))
    return (axes * np.sqrt(variances))[:, -COMPONENTS:]


def ridge_tests(
    model: JointModel, features: Features, units: Floats, settings: Settings
) -> tuple[Outcome, Outcome]:
    """Test a window for many small effects, by the scan's own ridge test.

    Parameters
    ----------
    model : JointModel
    features : Features
        Of its `leading_components`.
    units : ndarray
        See `snp_tests`.
    settings : Settings

    Returns
    -------
    any, common : Outcome
        With independent effects on the decorrelated traits, and with the same effects on all traits.
    """
    cov, variances = model.covariance(features, across=True)
    sd = np.sqrt(variances.sum(axis=1))
    inverse_sd = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    decorrelate = np.linalg.inv(np.linalg.cholesky(model.correlation))
    pool = (decorrelate @ (sd * units)) @ decorrelate

    def test(mix: Floats) -> Outcome:
        """The ridge test on the scores of these combinations of the traits."""
        mixing = np.kron(mix * inverse_sd, np.eye(features.u.shape[1]))
        u, mixed = mixing @ features.u.ravel(), mixing @ cov.reshape(features.u.size, -1) @ mixing.T
        mixed += ROUNDING * mixed.diagonal().max() * np.eye(len(u))
        weights, tails = np.full(len(u), FEATURE_WEIGHT), Tails(model.dof * len(mix))
        gene = GeneScores(u, mixed, correlation(mixed), weights, model.dof + 1, tails=tails)
        return ridge(gene, settings)._replace(selected=())

    return test(decorrelate), test(pool[None])
