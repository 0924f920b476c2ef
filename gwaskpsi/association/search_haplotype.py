"""The search for a stretch of SNPs whose haplotypes have effects of their own."""

import math

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.combine import top_indices
from gwaskpsi.association.search import TOO_FEW, UNTESTED, Candidates, Windows
from gwaskpsi.association.search_linear import RATIO_TO_P, SIGNAL, ridge_test
from gwaskpsi.association.tags import choose_tags
from gwaskpsi.genes.genotypes import BlockGenotypes, mean_imputed
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

HAPLOTYPE_SNPS = 6
HAPLOTYPES = 3**HAPLOTYPE_SNPS
HAPLOTYPES_KEPT = 16  # the commonest; the others get no effect of their own
STRETCHES_TESTED = 4


def haplotype(gene: GeneScores, settings: Settings) -> Outcome:
    """A normal effect for each set of genotypes at six adjacent SNPs: a haplotype, in inbred lines.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the best stretch.
    """
    assert gene.samples is not None
    if not choose_tags(gene).gene.copies.any():
        return TOO_FEW
    block, snps, width = gene.samples.block, gene.samples.snps, min(HAPLOTYPE_SNPS, gene.size)
    ratios = _screen(block.genotypes.once(_hard_calls)[snps], block.model.unit_residual, width)
    stretches = top_indices(ratios, STRETCHES_TESTED)[:, None] + np.arange(width)
    return _tested(block, snps, stretches).outcome(len(ratios), np.arange(gene.size))


def haplotype_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`haplotype` for all the windows of a block, from its best stretches.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values. A window that is shorter than a stretch is left untested.
    """
    ratios = _screen(block.genotypes.once(_hard_calls), block.model.unit_residual, HAPLOTYPE_SNPS)
    ratios[ratios < -math.log(RATIO_TO_P * windows.level / 8)] = -np.inf
    stretches = top_indices(ratios, max(windows.most // 64, STRETCHES_TESTED))[:, None] + np.arange(
        HAPLOTYPE_SNPS
    )
    sizes = windows.end - windows.begin
    log_p = _tested(block, np.arange(block.genotypes.size), stretches).by_window(
        sizes - HAPLOTYPE_SNPS + 1, windows
    )
    return np.where((sizes > 1) & np.isnan(log_p), math.log(UNTESTED), log_p)


def haplotype_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw normal effects for the haplotypes of a random stretch.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    tuple or None
        The whitened effect and roughly its weight; None if the gene is shorter than a stretch.
    """
    assert gene.samples is not None
    if gene.size < HAPLOTYPE_SNPS:
        return None
    snps = gene.samples.snps[rng.integers(gene.size - HAPLOTYPE_SNPS + 1) :][:HAPLOTYPE_SNPS]
    features = _indicators(gene.samples.block.genotypes, snps.tolist())
    effect = features @ rng.standard_normal((features.shape[1], 1))
    return gene.samples.block.whiten(effect)[0][:, 0], 0.01 / gene.size


def _tested(block: BlockScores, snps: Ints, stretches: Ints) -> Candidates:
    """Overlapping windows share the test of a stretch."""
    tests = [block.once(_test_stretch, *stretch) for stretch in snps[stretches].tolist()]
    statistics, log_p = np.array(tests).reshape(-1, 2).T.copy()
    return Candidates(stretches, np.ones(len(stretches)), log_p, statistics)


def _test_stretch(block: BlockScores, *snps: int) -> tuple[float, float]:
    features = _indicators(block.genotypes, list(snps))
    return ridge_test(block, block.whiten(features)[0]) if features.size else (0.0, 0.0)


def _indicators(genotypes: BlockGenotypes, snps: list[int]) -> Floats:
    """Samples x the commonest haplotypes. A sample that lacks a call gets each indicator's mean."""
    codes = 3 ** np.arange(len(snps), dtype=np.int16) @ genotypes.once(_hard_calls)[snps]
    missing = np.count_nonzero(genotypes.missing[:, snps], axis=1) > 0
    counts = np.bincount(codes[~missing], minlength=HAPLOTYPES)
    kept = np.flatnonzero(counts > np.partition(counts, -HAPLOTYPES_KEPT - 1)[-HAPLOTYPES_KEPT - 1])
    indicators = (kept.astype(np.int16)[:, None] == codes).T
    return mean_imputed(indicators, np.broadcast_to(missing[:, None], indicators.shape))


def _hard_calls(genotypes: BlockGenotypes) -> Ints:
    """SNPs x samples of 0, 1 and 2. For the screen, a missing call is the one nearest to the mean."""
    dosages = genotypes.dosages.T
    calls = (dosages >= 0.5).astype(np.int16) + (dosages > 1.5)
    if genotypes.missing.any():  # ... among inbred lines, the commoner homozygote
        inbred = ~(np.abs(genotypes.raw.T - 1) <= 0.5).any(axis=1, keepdims=True)
        calls = np.where(genotypes.missing.T & inbred, np.sign(dosages - 1).astype(np.int16) + 1, calls)
    return calls


@compiled
def _screen(calls: Ints, residual: Floats, width: int) -> Floats:
    """Each stretch's log likelihood ratio for normal effects of its haplotypes, in unrelated samples."""
    n = len(residual)
    ratios = np.zeros(max(len(calls) - width + 1, 0))
    codes, seen = np.zeros(n, np.int16), np.zeros(n + 1, np.int16)
    counts, sums = np.zeros(HAPLOTYPES), np.zeros(HAPLOTYPES)
    oldest = 3 ** (width - 1)
    for snp in range(len(calls)):
        leaving, weight = max(snp - width, 0), oldest if snp >= width else 0
        for sample in range(n):
            codes[sample] = 3 * (codes[sample] - weight * calls[leaving, sample]) + calls[snp, sample]
        if snp < width - 1:
            continue
        distinct, spread = 0, 0.0
        for sample in range(n):
            seen[distinct] = codes[sample]
            distinct += counts[codes[sample]] == 0
            counts[codes[sample]] += 1
            sums[codes[sample]] += residual[sample]
        for code in seen[:distinct]:
            spread += counts[code] * (1 - counts[code] / n)
        penalty = max(spread, 1.0) / SIGNAL
        for code in seen[:distinct]:
            fit = sums[code] ** 2 / (counts[code] + penalty)
            ratios[snp - width + 1] += (fit - math.log1p(counts[code] / penalty)) / 2
            counts[code] = sums[code] = 0.0
    return ratios
