"""Tests of all the SNPs of a window at once. Their p-values are exact."""

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.association.snps import NOTHING_LEFT
from gwaskpsi.association.tags import choose_tags, through_tags
from gwaskpsi.psi.linalg import eigenvalues, gram
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.psi.prototype import projector_test
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

KEPT_VARIANCE = 0.999  # of the SNPs, in the components that `pcr` tests
SKAT_ROWS = 800  # of the largest matrix whose eigenvalues `skat` finds; beyond it, it takes tag SNPs


def skat(gene: GeneScores, settings: Settings) -> Outcome:
    """The sequence kernel association test (Wu et al. 2011), with the window's unweighted IBS kernel K.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        The statistic is r'Kr, the weighted sum of the squared scores.
    """
    if min(len(gene.u), gene.tails.dof if gene.samples else len(gene.u)) <= SKAT_ROWS:
        return _skat(gene, gene.weights / gene.size)
    tags = choose_tags(gene)
    return tags.noted(_skat(tags.gene, tags.gene.weights * tags.counts[tags.gene.snp_of] / gene.size))


def _skat(gene: GeneScores, weights: Floats) -> Outcome:
    if not gene.snp_variances.any():
        return Outcome.undefined(NOTHING_LEFT)
    distinct = gene.distinct_features
    roots = np.sqrt(np.bincount(distinct.of_feature, weights * distinct.multiples))
    if distinct.cov is None or (gene.samples is not None and len(roots) > gene.tails.dof):
        products = gram(gene.whitened(distinct.columns) * roots)
    else:
        products = distinct.cov * roots * roots[:, None]
    scores = gene.u[distinct.columns] * roots
    statistic = float(scores @ scores)
    return Outcome(gene.tails.quadratic(eigenvalues(products), statistic), statistic=statistic)


@through_tags
def pcr(gene: GeneScores, settings: Settings) -> Outcome:
    """The F test on the leading principal components of the whitened SNPs, as in MAGMA.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        The statistic is F or, if sigma is known, a chi-square over its degrees of freedom.
    """
    variances, coordinates = gene.components
    rank = int(np.count_nonzero(variances.cumsum() > (1 - KEPT_VARIANCE) * variances.sum()))
    if reason := why_undefined(gene, rank):
        return Outcome.undefined(reason)
    dof, explained = gene.tails.dof, float(np.square(coordinates[-rank:]).sum())
    variance = 1.0 if gene.tails.known else max(dof - explained, 1e-15 * dof) / (dof - rank)
    log_p = float(gene.tails.projection(np.array([explained]), rank)[0])
    return Outcome(log_p, statistic=explained / rank / variance)


@through_tags
def protools(gene: GeneScores, settings: Settings) -> Outcome:
    """The likelihood ratio of the least-squares prototype (Reid, Taylor and Tibshirani 2018).

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        Unless `settings.two_sided`, its p-value is that of the F test on all the SNPs.
    """
    _, coordinates = gene.components
    if reason := why_undefined(gene, len(coordinates)):
        return Outcome.undefined(reason)
    statistic, log_p = projector_test(
        float(coordinates @ coordinates),
        len(coordinates),
        gene.tails.dof,
        gene.tails.known,
        settings.two_sided,
    )
    return Outcome(log_p, statistic=statistic)


def why_undefined(gene: GeneScores, rank: int) -> str:
    """Say why a trait cannot be regressed on part of a window.

    Parameters
    ----------
    gene : GeneScores
    rank : int
        The dimension of that part.

    Returns
    -------
    str
        Empty if it can.
    """
    if gene.reason:
        return gene.reason
    if rank == 0:
        return NOTHING_LEFT
    if rank >= gene.tails.dof:
        return f"the SNPs span all {gene.tails.dof} dimensions, so they fit any trait exactly"
    return ""
