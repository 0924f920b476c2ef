"""`protolasso`: the least-squares prototype on the lasso's support, given that selection.

Write the residual as u + v, where u is its projection on the selected SNPs. Given the support, its signs
and the directions of u and v, only |u|^2 is left random: a chi-square, or on the sphere a beta variable.
The lasso's optimality conditions confine it to an interval, so the p-value is a ratio of two exact tails.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.baselines import why_undefined
from gwaskpsi.association.tags import through_tags
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.psi.prototype import mirrored_sum_of_squares, projector_test
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

NULL_EXCEEDANCES = 2  # about how many SNPs have a z-score above the penalty when none has an effect
TIE_BREAK = 1e-3  # relative spread of the SNPs' penalties
ROUNDING = 1e-5  # a smaller product of a unit column with the residual is 0


class Segment(NamedTuple):
    """The lasso's path while support and signs stay fixed, as linear functions of the penalty t.

    The coefficients are `fit - t * shrinkage`, and the columns' products with the lasso's residual are
    `left + t * slope`. `fit` depends on u alone, and `left` on v alone.
    """

    support: Ints
    signs: Floats
    fit: Floats
    shrinkage: Floats
    left: Floats
    slope: Floats


@through_tags
def protolasso(gene: GeneScores, settings: Settings) -> Outcome:
    """The lasso prototype test, on the standardised distinct SNPs.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the lasso's support. If that is empty, p is 1.
    """
    snps = gene.testable[0]
    if reason := why_undefined(gene, min(len(snps), 1)):
        return Outcome.undefined(reason)
    penalty, weights = penalties(len(snps))
    scale = 1 / (weights * np.sqrt(gene.snp_variances[snps]))
    gram = gene.snp_cov.take(snps, 0).take(snps, 1)
    gram *= scale
    gram *= scale[:, None]
    scores = gene.snp_scores[snps] * scale

    segment = solve(gram, scores, penalty)
    if segment is None:
        return Outcome.undefined("the SNPs are too nearly collinear for the lasso")
    rank, dof, known = len(segment.support), gene.tails.dof, gene.tails.known
    if rank == 0:
        return Outcome(0.0, statistic=0.0, note="the lasso selected no SNP")
    selected = tuple(sorted(snps[segment.support].tolist()))
    if reason := why_undefined(gene, rank):
        return Outcome.undefined(reason, selected)
    sum_of_squares = float(segment.fit @ scores[segment.support])
    low, high = _interval(segment, penalty, sum_of_squares, None if known else dof)

    smaller, larger = low, sum_of_squares  # the tail is what lies outside these, within the interval
    if settings.two_sided:
        smaller, larger = sorted((sum_of_squares, mirrored_sum_of_squares(sum_of_squares, rank)))
    ends = np.array([low, smaller, larger, high])
    log_tails = np.full(4, -np.inf)
    possible = ends < (math.inf if known else dof * (1 + 1e-9))
    log_tails[possible] = gene.tails.projection(ends[possible], rank)

    def log_mass(start: int, end: int) -> float:
        if ends[start] >= ends[end] or log_tails[start] == -math.inf:
            return -math.inf
        return log_tails[start] + math.log(max(-math.expm1(log_tails[end] - log_tails[start]), 1e-16))

    log_p = float(np.logaddexp(log_mass(0, 1), log_mass(2, 3)) - log_mass(0, 3))
    statistic, _ = projector_test(sum_of_squares, rank, dof, known, settings.two_sided)
    return Outcome(min(log_p, 0.0), statistic=statistic, selected=selected)


def penalties(count: int) -> tuple[float, Floats]:
    """Choose the lasso's penalties, without looking at the trait.

    With equal penalties, collinear SNPs can give the lasso many solutions. With penalties that satisfy no
    linear relation it has one, whose support is linearly independent.

    Parameters
    ----------
    count : int
        The number of SNPs.

    Returns
    -------
    penalty : float
        On the scale of z-scores.
    multiples : (count,) array
        Each SNP's multiple of it, near 1.
    """
    penalty = -special.ndtri(NULL_EXCEEDANCES / (count + NULL_EXCEEDANCES) / 2)
    return float(penalty), 1 + TIE_BREAK * np.sin(np.arange(count) ** 2)


def solve(gram: Floats, scores: Floats, penalty: float) -> Segment | None:
    """Minimise b'Gb / 2 - b'scores + penalty |b|_1 by following the path down from b = 0.

    The test needs the exact support and signs, which an iterative solver does not give among SNPs in LD.
    scikit-learn's `lars_path_gram` does, but every worker would have to import it.

    Parameters
    ----------
    gram : (m, m) array
        G.
    scores : (m,) array
    penalty : float

    Returns
    -------
    Segment or None
        The part of the path that holds this penalty; None if rounding makes the path circle.
    """
    first = int(np.abs(scores).argmax())
    if abs(scores[first]) <= penalty:
        none = np.empty(0)
        return Segment(np.empty(0, int), none, none, none, scores, np.zeros(len(scores)))
    signed = {first: math.copysign(1, scores[first])}  # the support, with its signs
    for _ in range(10 * len(scores) + 10):
        support, signs = np.array(list(signed)), np.array(list(signed.values()))
        rows = gram[support]
        *_, solution, singular = lapack.dgesv(rows[:, support], np.array([scores[support], signs]).T)
        if singular:
            break
        (fit, shrinkage), (fitted, slope) = solution.T, solution.T @ rows
        left = scores - fitted
        left[np.abs(left) < ROUNDING] = left[support] = 0
        segment = Segment(support, signs, fit, shrinkage, left, slope)
        entries = _entries(segment)
        exits = np.divide(fit, shrinkage, out=np.zeros(len(fit)), where=signs * fit < 0)
        entering, leaving = entries.argmax(), exits.argmax()
        if max(entries[entering], exits[leaving]) <= penalty:
            return segment
        if entries[entering] > exits[leaving]:
            signed[int(entering)] = math.copysign(1, left[entering])
        else:
            del signed[support[leaving]]
    return None


def _entries(segment: Segment) -> Floats:
    """The penalty below which each column would join the support."""
    return np.abs(segment.left) / np.maximum(1 - np.sign(segment.left) * segment.slope, 1e-12)


def _interval(
    segment: Segment, penalty: float, sum_of_squares: float, sphere: int | None
) -> tuple[float, float]:
    """The values of |u|^2 that leave support and signs as they are. `sphere` is |u|^2 + |v|^2, if fixed."""
    # Stretching u must keep each coefficient's sign.
    stretch = penalty * segment.shrinkage / segment.fit
    agrees = segment.signs * segment.fit > 0
    low = sum_of_squares * stretch[agrees].max(initial=0) ** 2
    high = sum_of_squares * stretch[~agrees].min(initial=np.inf) ** 2
    if sphere is not None:
        # Then v stretches the other way, which must keep the other columns' products within the penalty.
        rest = max(sphere - sum_of_squares, 0)
        if (entry := _entries(segment).max()) > 0:
            low = max(low, sphere - rest * (penalty / entry) ** 2)
        overshoot = -1 - np.sign(segment.left) * segment.slope
        if (bound := overshoot > 0).any():
            least = penalty * (overshoot[bound] / np.abs(segment.left[bound])).max()
            high = min(high, sphere - rest * least**2)
    return min(low, sum_of_squares), max(high, sum_of_squares * (1 + 1e-15))
