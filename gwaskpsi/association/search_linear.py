"""Searches for additive effects of several SNPs. They need only the scores and their covariance."""

import math

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.combine import top_indices
from gwaskpsi.association.search import (
    TOO_FEW,
    UNTESTED,
    Candidates,
    Windows,
    best_entries,
    enlist,
    full_reach,
    new_shortlist,
    pair_weight,
)
from gwaskpsi.association.snps import NOTHING_LEFT
from gwaskpsi.association.tags import MOST_SNPS, through_tags
from gwaskpsi.null.tails import Tails
from gwaskpsi.psi.linalg import RANK_TOLERANCE, eigenvalues, gram, ridge_solve
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

# The signal that the ridge tests are tuned to, as a non-centrality: about what a significant gene needs.
SIGNAL = 28.0
PAIRS_TESTED = 256
PAIRS_CORRECTED = 32  # for a binary or tied trait, each takes a saddlepoint
RIDGE_SNPS = 3  # reported as drivers
COLLINEAR = 1e-4  # 1 - r2 below which two SNPs are one
# A likelihood ratio of L has a p-value of about 1 / (50 L), and never more than 1 / L.
RATIO_TO_P = 100.0
LEAST_MEAN = 1.2  # chi-square of its SNPs, without which a window has next to no chance of a small p-value


def shrinkage(block: BlockScores, fits: Floats) -> Floats:
    """Correct sums of squares for a binary or tied trait.

    A regression's sum of squares is the squared score of its own fit, taken as one feature. So it is
    shrunk by the factor by which the saddlepoint shrinks that squared score.

    Parameters
    ----------
    block : BlockScores
    fits : ndarray
        N x k, whitened.

    Returns
    -------
    ndarray
        The k factors.
    """
    plain = block.residual @ fits
    return np.divide(block.score(fits), plain, out=np.ones(len(plain)), where=np.abs(plain) > 1e-12) ** 2


def ridge_test(block: BlockScores, whitened: Floats) -> tuple[float, float]:
    """Test the ridge regression on some features.

    Its r'Hr orders outcomes as does the likelihood ratio of normal effects that add up to `SIGNAL`, so it
    is the best test of them. SKAT is its limit for a vanishing signal, and the F test for a huge one.

    Parameters
    ----------
    block : BlockScores
    whitened : ndarray
        N x k.

    Returns
    -------
    statistic, log_p : float
    """
    variances = eigenvalues(products := gram(whitened))
    variances = variances[variances > RANK_TOLERANCE * variances[-1]]
    if not len(variances):
        return 0.0, 0.0
    penalty = variances.sum() / SIGNAL
    if whitened.shape[1] < len(whitened):
        fit = whitened @ ridge_solve(products, penalty, block.residual @ whitened)
    else:
        fit = products @ ridge_solve(products, penalty, block.residual)
    statistic = float(block.residual @ fit)
    if not block.model.gaussian:
        statistic *= shrinkage(block, fit[:, None])[0]
    return statistic, block.tails.quadratic(variances / (variances + penalty), statistic)


@through_tags
def ridge(gene: GeneScores, settings: Settings) -> Outcome:
    """Many SNPs with small effects: `ridge_test` on the whole window.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the three SNPs that add most to the fit.
    """
    snps, _ = gene.testable
    if len(snps) == 0:
        return Outcome.undefined(NOTHING_LEFT)
    penalty = float(gene.snp_variances.sum()) / SIGNAL
    contributions = ridge_solve(gene.snp_cov, penalty, gene.snp_scores) * gene.snp_scores
    if gene.samples is not None and gene.reason:
        statistic, log_p = ridge_test(gene.samples.block, gene.samples.whitened)
    else:
        statistic, variances = float(contributions.sum()), gene.components[0]  # shared with `pcr`
        log_p = gene.tails.quadratic(variances / (variances + penalty), statistic)
    drivers = snps[top_indices(np.bincount(gene.copies, contributions)[snps].astype(float), RIDGE_SNPS)]
    return Outcome(log_p, statistic=statistic, selected=tuple(sorted(drivers.tolist())))


def ridge_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`ridge` for those windows whose likelihood ratio, which needs no eigenvalues, is large.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values.
    """
    reach = windows.reach(block.genotypes.size)
    scores, dof = block.u[: len(reach)], math.inf if block.tails.known else block.tails.dof
    ratios = _ridge_log_ratios(
        *block.banded_covariance(reach),
        reach,
        scores,
        windows.begin,
        windows.end,
        dof,
        LEAST_MEAN * (windows.level < 0.01),
    )
    log_p = np.where(np.isnan(ratios), np.nan, math.log(UNTESTED))
    for index in np.flatnonzero(ratios > -math.log(RATIO_TO_P * windows.level)):
        snps = np.arange(windows.begin[index], windows.end[index])
        large = len(snps) > MOST_SNPS
        log_p[index] = (
            ridge(block.gene(snps), Settings()).log_p
            if large
            else ridge_test(block, block.whitened[:, snps])[1]
        )
    return log_p


def ridge_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw an effect of the kind that `ridge` looks for.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    effect : ndarray
        Whitened, on any scale.
    share : float
        Roughly, the share of the test's prior weight that lies on effects like it.
    """
    return gene.whitened(np.arange(gene.size)) @ rng.standard_normal(gene.size), gene.size**-1.5


@through_tags
def pairs(gene: GeneScores, settings: Settings) -> Outcome:
    """Two SNPs with additive effects: the F test of every pair.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the best pair.
    """
    snps, weights = gene.testable
    if len(snps) < 2:
        return TOO_FEW
    cov, scores = gene.snp_cov.take(snps, 0).take(snps, 1), gene.snp_scores[snps]
    block, most = None, PAIRS_TESTED
    if gene.samples is not None and gene.reason:
        block, most = gene.samples.block, PAIRS_CORRECTED
        scores = block.residual @ gene.whitened(snps)
    rows, reach = np.arange(len(snps)) * len(snps), full_reach(len(snps))
    entries = best_entries(_screen_pairs(cov.ravel(), rows, reach, scores, -1.0, most))
    columns = snps if gene.samples is None else gene.samples.snps[snps]
    return _tested_pairs(entries, weights, gene.tails, block, columns).outcome(pair_weight(weights), snps)


def pairs_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`pairs` for all the windows of a block, from its best pairs.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values.
    """
    size, least = block.genotypes.size, block.tails.quantile(windows.level / 4, 2)
    most = 4 * windows.most if block.model.gaussian else max(windows.most // 8, PAIRS_CORRECTED)
    reach, scores = windows.reach(size), block.residual @ block.whitened[:, :size]
    entries = _screen_pairs(*block.banded_covariance(reach), reach, scores, least, most)
    discrete = None if block.model.gaussian else block
    found = _tested_pairs(best_entries(entries), np.ones(size), block.tails, discrete, np.arange(size))
    return found.by_window(windows.n_pairs(), windows)


def pairs_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw an effect of the kind that `pairs` looks for, as `ridge_effect` does.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    tuple or None
        None if the gene has no pair.
    """
    if gene.size < 2:
        return None
    plane = np.linalg.svd(gene.whitened(rng.choice(gene.size, 2, replace=False)), full_matrices=False)
    return plane.U @ (rng.standard_normal(2) * (1e-2 * plane.S[0] < plane.S)), 0.4 / gene.size**2


def _tested_pairs(
    entries: Floats, weights: Floats, tails: Tails, block: BlockScores | None, columns: Ints
) -> Candidates:
    snps, sums_of_squares = entries[:, 1:3].astype(int), entries[:, 0]
    if block is not None:
        fits = (block.whitened[:, columns[snps]] * entries[:, 3:]).sum(axis=2)
        sums_of_squares = sums_of_squares * shrinkage(block, fits)
    return Candidates(snps, weights[snps].prod(axis=1), tails.projection(sums_of_squares, 2), sums_of_squares)


@compiled
def _screen_pairs(cov: Floats, rows: Ints, reach: Ints, u: Floats, least: float, most: int) -> Floats:
    """Shortlist (sum of squares, two SNPs, their coefficients). V[i, j] is cov[rows[i] + j]."""
    shortlist, variances = new_shortlist(most, 5, least), np.zeros(len(u))
    for i in range(len(u)):
        variances[i] = cov[rows[i] + i] if reach[i] > i else 0.0
    for i in range(len(u)):
        for j in range(i + 1, reach[i]):
            both = cov[rows[i] + j]
            determinant = variances[i] * variances[j] - both * both
            first, second = variances[j] * u[i] - both * u[j], variances[i] * u[j] - both * u[i]
            explained = first * u[i] + second * u[j]
            if (
                explained > shortlist[0, 1] * determinant
                and determinant > COLLINEAR * variances[i] * variances[j]
            ):
                row = enlist(shortlist, explained / determinant)
                shortlist[row, 1], shortlist[row, 2] = i, j
                shortlist[row, 3], shortlist[row, 4] = first / determinant, second / determinant
    return shortlist


@compiled
def _ridge_log_ratios(
    cov: Floats, rows: Ints, reach: Ints, u: Floats, begin: Ints, end: Ints, dof: float, least_mean: float
) -> Floats:
    """Each window's log likelihood ratio, by a Cholesky factor. It is infinite if V is not all at hand."""
    ratios, width = np.full(len(begin), np.inf), 0
    for window in range(len(begin)):
        if reach[begin[window]] >= end[window]:
            width = max(width, end[window] - begin[window])
    factor = np.empty((width + 1, width))  # the last row in use holds the solution for u
    for window in range(len(begin)):
        first, size, penalty, squares = begin[window], end[window] - begin[window], 0.0, 0.0
        if reach[first] < end[window]:
            continue
        for i in range(first, first + size):
            penalty += cov[rows[i] + i] / SIGNAL
            squares += u[i] * u[i]
        if penalty > 0 and squares < least_mean * SIGNAL * penalty:
            ratios[window] = -np.inf
            continue
        explained = log_determinant = 0.0
        for j in range(size):
            pivot_row, pivot = factor[j, :j], 1.0
            for i in range(j, size + 1):
                value, row = u[first + j] if i == size else cov[rows[first + j] + first + i], factor[i, :j]
                for k in range(j):
                    value -= row[k] * pivot_row[k]
                if i == j:
                    pivot = 1 / math.sqrt(value + penalty)
                    log_determinant += math.log1p(value / penalty)
                factor[i, j] = value * pivot
            explained += factor[size, j] ** 2
        fit = explained if dof == math.inf else -dof * math.log1p(-min(explained / dof, 0.999))
        ratios[window] = (fit - log_determinant) / 2
    return ratios
