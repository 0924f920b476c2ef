"""The search for several uncommon alleles that each have the same effect, as independent knock-outs do.

A candidate is a set of three to five such alleles, and its feature is whether a sample carries any of them.
Its prior weight falls with the span of the set, so that alleles within one gene count most.
"""

from functools import cache

import numpy as np
from scipy.special import comb

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.alleles import Alleles, counted_alleles
from gwaskpsi.association.search import (
    MAX_APART,
    Candidates,
    Windows,
    best_entries,
    enlist,
    exact_tests,
    full_reach,
    new_shortlist,
    screening_scales,
    skew_corrected,
)
from gwaskpsi.association.tags import through_tags
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

MOST_CARRIERS = 0.3  # share of the samples that an uncommon allele may have
SIZE_WEIGHTS = np.array([0, 0, 0, 0.5, 0.3, 0.2])  # by the size of the set
SMALLEST, LARGEST = 3, 5
PARTNERS = 8  # of each allele: those to its right with the largest scores of its sign
LEAST_Z = 0.5  # that an allele needs on its own
TESTED = 24
TOO_FEW = Outcome.undefined("fewer than three uncommon alleles")


@through_tags
def carriers(gene: GeneScores, settings: Settings) -> Outcome:
    """Carrying any of several uncommon alleles.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the best set.
    """
    assert gene.samples is not None
    block, snps = gene.samples.block, gene.testable[0]
    snps = snps[block.genotypes.once(_uncommon)[gene.samples.snps[snps]] >= 0]
    if len(snps) < SMALLEST:
        return TOO_FEW
    least = gene.tails.quantile(min(TESTED / len(snps) ** 3, 1), 1) - 1e-3
    found = _search(block, gene.samples.snps[snps], full_reach(len(snps)), least, TESTED)
    return found.outcome(float(_total_weights(np.array([len(snps)]))[0]), snps)


def carriers_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`carriers` for all the windows of a block, from its best sets.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values.
    """
    snps = np.flatnonzero(block.genotypes.once(_uncommon) >= 0)
    begin, end = np.searchsorted(snps, [windows.begin, windows.end])
    windows = windows._replace(begin=begin, end=end)
    reach = windows.reach(len(snps) + 1)[:-1]
    found = _search(block, snps, reach, block.tails.quantile(windows.level / 20, 1), windows.most)
    return found.by_window(_total_weights(end - begin), windows)


def carriers_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw one candidate, roughly by its prior weight.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    tuple or None
        The whitened feature and its weight; None if the gene has no candidate.
    """
    assert gene.samples is not None
    block = gene.samples.block
    alleles = block.genotypes.once(_uncommon)[gene.samples.snps]
    alleles = alleles[alleles >= 0]
    if len(alleles) < SMALLEST:
        return None
    priors = _span_weights()[:, : len(alleles)] * (len(alleles) - np.arange(min(len(alleles), MAX_APART + 1)))
    size, span = divmod(rng.choice(priors.size, p=priors.ravel() / priors.sum()), priors.shape[1])
    chosen = (
        rng.integers(len(alleles) - span) + np.r_[0, 1 + rng.choice(span - 1, size - 2, replace=False), span]
    )
    feature = _any_of(block.genotypes.once(counted_alleles), alleles[chosen][None])
    return block.whiten(feature)[0][:, 0], _span_weights()[size, span] / comb(
        span - 1, size - 2
    ) / priors.sum()


@cache
def _span_weights() -> Floats:
    """The weight that all sets with one first allele share, by their size and by their span."""
    sizes, spans = np.arange(LARGEST + 1)[:, None], np.arange(MAX_APART + 1)
    return np.where(spans >= sizes - 1, SIZE_WEIGHTS[:, None] / np.maximum(spans, 1), 0.0)


def _total_weights(counts: Ints) -> Floats:
    """The weight of all the sets among so many alleles."""
    by_span, last = _span_weights().sum(axis=0), np.clip(counts - 1, 0, MAX_APART)
    return counts * by_span.cumsum()[last] - (by_span * np.arange(len(by_span))).cumsum()[last]


def _uncommon(genotypes: BlockGenotypes) -> Ints:
    """Each SNP's minor allele among the counted ones, or -1 if it is common."""
    coded = genotypes.once(counted_alleles)
    alleles = np.searchsorted(coded.snp, np.arange(genotypes.size))
    return np.where(coded.carriers.mean(axis=1, dtype=float)[alleles] <= MOST_CARRIERS + 1e-6, alleles, -1)


def _any_of(coded: Alleles, sets: Ints) -> Floats:
    """Samples x sets."""
    return coded.carriers[sets].max(axis=1).T


def _search(block: BlockScores, snps: Ints, reach: Ints, least: float, most: int) -> Candidates:
    coded, alleles = block.genotypes.once(counted_alleles), block.genotypes.once(_uncommon)[snps]
    residual, _, skewness = block.once(screening_scales)
    entries = best_entries(_screen(coded.carriers[alleles], residual, skewness, reach, least, most))
    sizes, sets = entries[:, 1].astype(int), np.sort(entries[:, 2:].astype(int), axis=1)
    spans = sets[:, -1] - sets[:, 0]
    weights = _span_weights()[sizes, spans] / comb(spans - 1, sizes - 2)
    return Candidates(
        sets, weights, *exact_tests(block, _any_of(coded, alleles[sets]), coded.any_missing(alleles[sets]))
    )


@compiled
def _screen(
    carried: Floats, residual: Floats, skewness: float, reach: Ints, least: float, most: int
) -> Floats:
    """Shortlist (statistic, size, alleles). From each allele, sets grow while a partner adds to the fit."""
    count, n = carried.shape
    shortlist, z = new_shortlist(most, 2 + LARGEST, least), np.zeros(count)
    unions, fits = np.zeros((LARGEST + 1, n), np.float32), np.zeros(LARGEST + 1)
    for i in range(count):
        z[i] = np.rint(1e4 * _unite(unions[0], carried[i], unions[1], residual, 0.0)) / 1e4
    partners, path = np.empty(PARTNERS + 1, np.int64), np.zeros(LARGEST + 1, np.int64)
    for i in range(count):
        if abs(z[i]) < LEAST_Z:
            continue
        sign, found = np.sign(z[i]), 0
        for j in range(i + 1, reach[i]):  # an insertion sort, which passes over copies
            place = found
            while place and sign * z[partners[place - 1]] < sign * z[j]:
                place -= 1
            if sign * z[j] >= LEAST_Z and place < PARTNERS and not (place and z[partners[place - 1]] == z[j]):
                for slot in range(found, place, -1):
                    partners[slot] = partners[slot - 1]
                partners[place], found = j, min(found + 1, PARTNERS)

        fits[1] = sign * _unite(unions[0], carried[i], unions[1], residual, skewness)
        size, path[2] = 2, 0  # the set in hand holds i and partners[path[2 : size + 1]]
        while size > 1:
            if path[size] == found:
                size -= 1
                path[size] += 1
                continue
            fits[size] = sign * _unite(
                unions[size - 1], carried[partners[path[size]]], unions[size], residual, skewness
            )
            better = fits[size] > fits[size - 1] + 0.05
            if better and size >= SMALLEST and fits[size] ** 2 > shortlist[0, 1]:
                row = enlist(shortlist, fits[size] ** 2)
                shortlist[row, 1] = size
                for place in range(1, LARGEST + 1):
                    shortlist[row, 1 + place] = partners[path[place]] if 1 < place <= size else i
            if better and size < LARGEST:
                size += 1
                path[size] = path[size - 1]
            path[size] += 1
    return shortlist


@compiled
def _unite(union: Floats, carried: Floats, out: Floats, residual: Floats, skewness: float) -> float:
    """Put the union of two sets of carriers in `out`, and return its approximate z-score."""
    count = score = np.float32(0)
    for sample in range(len(out)):
        value = union[sample] if union[sample] > carried[sample] else carried[sample]
        out[sample] = value
        count += value
        score += value * residual[sample]
    share = float(count) / len(out)
    variance = max(float(count) * (1 - share), 0.5)
    return np.sign(score) * np.sqrt(
        skew_corrected(float(score), variance, variance * (1 - 2 * share), skewness)
    )
