"""The search for two SNPs that act together.

Each candidate is one feature, (x - a)(y - b), where x and y code two minor alleles from 0 to 1. The origins
a and b give its form.
"""

from typing import NamedTuple

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.alleles import Alleles, counted_alleles
from gwaskpsi.association.combine import index_of_max
from gwaskpsi.association.search import (
    TOO_FEW,
    Candidates,
    Windows,
    best_entries,
    enlist,
    exact_tests,
    full_reach,
    new_shortlist,
    pair_weight,
    screening_scales,
    skew_corrected,
)
from gwaskpsi.association.tags import through_tags
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings


class Form(NamedTuple):
    """One way in which two alleles can act together."""

    first: float  # the origins; NaN stands for the allele's mean
    second: float
    of_dosages: bool  # x and y are dosages, and not indicators of carrying the allele
    weight: float


FORMS = {
    "both alleles": Form(0, 0, False, 0.2),
    "either allele": Form(1, 1, False, 0.14),
    "exclusive or": Form(0.5, 0.5, False, 0.26),
    "the first without the second": Form(0, 1, False, 0.03),
    "the second without the first": Form(1, 0, False, 0.03),
    "product of centred dosages": Form(np.nan, np.nan, True, 0.26),
    "product of dosages": Form(0, 0, True, 0.08),
}
ORIGINS = np.array([form[:2] for form in FORMS.values()], np.float32)
OF_DOSAGES = np.array([form.of_dosages for form in FORMS.values()])
WEIGHTS = np.array([form.weight for form in FORMS.values()])

EXPECTED, TESTED = 24, 48  # candidates that pass a gene's screen by chance; and the most that are tested
DISTINCT = 3.84  # the chi-square that a product must add to the additive pair
LIKE_ADDITIVE = "no better than additive SNPs"


@through_tags
def interaction(gene: GeneScores, settings: Settings) -> Outcome:
    """Two SNPs that act together, in any of `FORMS`.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the best pair. Its note is `LIKE_ADDITIVE` unless their product fits better than the two
        SNPs added and than the gene's best SNP, and the genotypes can tell it from all three added.
    """
    assert gene.samples is not None
    block, (snps, weights) = gene.samples.block, gene.testable
    if len(snps) < 2:
        return TOO_FEW
    by_chance = min(EXPECTED / (len(FORMS) * len(snps) * (len(snps) - 1) / 2), 1)
    columns, least = gene.samples.snps[snps], gene.tails.quantile(by_chance, 1) - 1e-3
    found, features = _search(block, columns, weights, full_reach(len(snps)), least, TESTED)
    outcome = found.outcome(pair_weight(weights), snps)
    if outcome.selected:
        lead = index_of_max(gene.snp_scores**2 / np.maximum(gene.snp_variances, 1e-300))
        added = gene.whitened(np.array([*outcome.selected, lead]))
        product = block.whiten(features[:, [found.best()]])[0]
        models = added[:, :2], added[:, 2:], added, product, np.column_stack([added, product])
        pair, single, additive, alone, both = (_explained(model, block.residual) for model in models)
        if alone <= max(pair, single) or both - additive < DISTINCT:
            return outcome._replace(note=LIKE_ADDITIVE)
    return outcome


def interaction_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`interaction` for all the windows of a block, from its best candidates.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values.
    """
    size, least = block.genotypes.size, block.tails.quantile(windows.level / 8, 1)
    found, _ = _search(block, np.arange(size), np.ones(size), windows.reach(size), least, windows.most)
    return found.by_window(windows.n_pairs(), windows)


def interaction_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw one candidate by its prior weight.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    tuple or None
        The whitened feature and roughly its weight; None if the gene has no pair.
    """
    assert gene.samples is not None
    if gene.size < 2:
        return None
    coded = gene.samples.block.genotypes.once(counted_alleles)
    pair = np.searchsorted(coded.snp, rng.choice(gene.samples.snps, (1, 2), replace=False))
    feature = _products(coded, pair, rng.choice(len(FORMS), 1, p=WEIGHTS))
    return gene.samples.block.whiten(feature)[0][:, 0], 0.4 / gene.size**2


def _search(
    block: BlockScores, snps: Ints, weights: Floats, reach: Ints, least: float, most: int
) -> tuple[Candidates, Floats]:
    """The tested candidates among some SNPs of a block, and their features."""
    coded = block.genotypes.once(counted_alleles)
    alleles, owners = coded.of(snps)
    residual, factors, skewness = block.once(screening_scales)
    start, stop = np.searchsorted(owners, [owners + 1, reach[owners]])
    shortlist, inbred = new_shortlist(most, 4, least), coded.carriers is coded.dosages
    # Without heterozygotes, the product of dosages is "both alleles" again.
    passes = (
        [(coded.carriers, np.arange(len(FORMS) - 1))]
        if inbred
        else [(coded.carriers, np.flatnonzero(~OF_DOSAGES)), (coded.dosages, np.flatnonzero(OF_DOSAGES))]
    )
    for codes, forms in passes:
        scales = residual, factors[coded.snp[alleles]], skewness
        _screen(codes[alleles], codes is coded.carriers, *scales, start, stop, forms, shortlist)
    entries = best_entries(shortlist)[:, 1:].astype(int)
    entries = entries[np.lexsort(entries.T[::-1])]
    pairs, forms = entries[:, :2], entries[:, 2]

    features = _products(coded, alleles[pairs], forms)
    priors = (weights[owners] * coded.shares[alleles])[pairs].prod(axis=1)
    priors *= WEIGHTS[forms] + (inbred & (forms == 0)) * WEIGHTS[-1]
    return Candidates(
        owners[pairs], priors, *exact_tests(block, features, coded.any_missing(alleles[pairs]))
    ), features


def _products(coded: Alleles, pairs: Ints, forms: Ints) -> Floats:
    """Samples x candidates."""
    codes = np.where(OF_DOSAGES[forms, None, None], coded.dosages[pairs], coded.carriers[pairs])
    origins = ORIGINS[forms, :, None]
    codes -= np.where(np.isnan(origins), codes.mean(axis=2, keepdims=True, dtype=float), origins)
    return (codes[:, 0] * codes[:, 1]).T


def _explained(whitened: Floats, residual: Floats) -> float:
    return float(residual @ whitened @ np.linalg.lstsq(whitened, residual, rcond=1e-5)[0])


@compiled
def _screen(
    codes: Floats,
    indicators: bool,
    residual: Floats,
    factors: Floats,
    skewness: float,
    start: Ints,
    stop: Ints,
    forms: Ints,
    shortlist: Floats,
) -> None:
    """Shortlist (statistic, i, j, form) for each allele i and its partners j, from start[i] to stop[i].

    Every form's score and variance follow from a few sums over the samples: of r x y, x y, x2 y, x y2 and
    x2 y2. For `indicators` the last four are taken to be one.
    """
    count, n = codes.shape
    sums, squares, scores = np.zeros(count), np.zeros(count), np.zeros(count)
    for i in range(count):
        for sample in range(n):
            sums[i] += codes[i, sample]
            squares[i] += codes[i, sample] if indicators else codes[i, sample] ** 2
            scores[i] += codes[i, sample] * residual[sample]
    moments, weighted, chi_squares = np.empty((5, count)), np.empty(n, np.float32), np.empty(count)
    for i in range(count):
        x = codes[i]
        for sample in range(n):
            weighted[sample] = x[sample] * residual[sample]
        for j in range(start[i], stop[i]):
            y = codes[j]
            rxy = xy = x2y = xy2 = x2y2 = np.float32(0)
            if indicators:
                for sample in range(n):
                    rxy += weighted[sample] * y[sample]
                    xy += x[sample] * y[sample]
                x2y = xy2 = x2y2 = xy
            else:
                for sample in range(n):
                    product = x[sample] * y[sample]
                    rxy += weighted[sample] * y[sample]
                    xy += product
                    x2y += product * x[sample]
                    xy2 += product * y[sample]
                    x2y2 += product * product
            moments[0, j], moments[1, j], moments[2, j], moments[3, j], moments[4, j] = (
                rxy,
                xy,
                x2y,
                xy2,
                x2y2,
            )

        for form in forms:
            centred = np.isnan(ORIGINS[form, 0])
            a, fixed = (
                sums[i] / n if centred else float(ORIGINS[form, 0]),
                0.0 if centred else ORIGINS[form, 1],
            )
            for k in range(start[i], stop[i]):
                # An unsigned index cannot wrap around, so this loop is vectorised.
                j = np.uint64(k)  # type: ignore[assignment]
                b = fixed + centred * sums[j] / n
                score = moments[0, j] - b * scores[i] - a * scores[j]
                total = moments[1, j] - b * sums[i] - a * sums[j] + n * a * b
                variance = (
                    moments[4, j] - 2 * b * moments[2, j] - 2 * a * moments[3, j] + 4 * a * b * moments[1, j]
                )
                variance += b * b * (squares[i] - 2 * a * sums[i]) + a * a * (
                    squares[j] - 2 * b * sums[j] + n * b * b
                )
                variance -= total * total / n
                chi_squares[j] = (
                    score * score / (variance * factors[i] * factors[j]) if variance > 0.01 else -1.0
                )
            for j in range(start[i], stop[i]):
                statistic = chi_squares[j]
                if statistic > shortlist[0, 1] and skewness != 0:
                    b = fixed + centred * sums[j] / n
                    statistic *= _skew_factor(x, codes[j], a, b, residual, skewness)
                if statistic > shortlist[0, 1]:
                    row = enlist(shortlist, statistic)
                    shortlist[row, 1], shortlist[row, 2], shortlist[row, 3] = i, j, form


@compiled
def _skew_factor(x: Floats, y: Floats, a: float, b: float, residual: Floats, skewness: float) -> float:
    """The share of a product's chi-square that is left after `skew_corrected`."""
    first = second = third = score = np.float32(0)
    for sample in range(len(x)):
        product = (x[sample] - np.float32(a)) * (y[sample] - np.float32(b))
        first, second, third = first + product, second + product**2, third + product**3
        score += product * residual[sample]
    mean, total = float(first) / len(x), float(score)
    variance = float(second) - mean * float(first)
    cubes = float(third) - 3 * mean * float(second) + 2 * mean**2 * float(first)
    return skew_corrected(total, variance, cubes, skewness) * variance / total**2
