"""Filter SNPs by their missing calls and their frequency among a trait's samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.io.calls import Reader, chunks
from gwaskpsi.settings import Settings

_LEAST_RANGE = 0.01  # dosages that differ by less are one genotype, up to rounding


@dataclass(frozen=True)
class Filtered:
    """Which SNPs a trait keeps, the effect allele's frequency, and how many were dropped for each reason."""

    kept: Bools
    frequency: Floats
    dropped: dict[str, int]  # missing, monomorphic, rare
    rare: Bools  # dropped for their frequency alone; burden tests still take them


def filter_snps(reader: Reader, snps: Ints, samples: Ints, settings: Settings) -> Filtered:
    """Filter SNPs by missingness and frequency, reading a few megabytes at a time.

    Parameters
    ----------
    reader : Reader
    snps, samples : array of int
    settings : Settings

    Returns
    -------
    Filtered
    """
    samples = np.sort(samples)
    blocks = (reader.read(snps[part], samples) for part in chunks(len(snps), len(samples)))
    return _filter(blocks, len(samples), reader.ploidy, settings)


def filter_dosages(dosages: Floats, settings: Settings) -> Filtered:
    """Filter the SNPs of an array by missingness and frequency.

    Parameters
    ----------
    dosages : ndarray, samples x SNPs
        From 0 to 2, NaN for missing.
    settings : Settings

    Returns
    -------
    Filtered
    """
    return _filter([dosages], len(dosages), settings.ploidy or 2, settings)


def _filter(blocks: Iterable[Floats], n: int, ploidy: int, settings: Settings) -> Filtered:
    """The threshold sees the nearest whole number of alleles.

    So neither swapping the alleles nor rounding the dosages can move a SNP across it.
    """
    tallies = [np.zeros((3, 0))]
    for block in blocks:
        gaps = np.isnan(block)
        spread = np.fmax.reduce(block, axis=0) - np.fmin.reduce(block, axis=0)
        total = (np.fmax(block, 0) if gaps.any() else block).sum(axis=0, dtype=float)
        tallies.append(np.array([np.bitwise_count(np.packbits(gaps.T, axis=1)).sum(axis=1), total, spread]))
    absent, total, spread = np.hstack(tallies)
    ploidy, called = max(ploidy, 2), np.maximum(n - absent, 1)
    effect, alleles = np.rint(total * ploidy / 2), ploidy * called
    minor = np.minimum(effect, alleles - effect) / alleles
    gappy = absent / n > settings.max_missing
    constant = ~gappy & ~(spread > _LEAST_RANGE)
    rare = ~gappy & ~constant & (minor <= settings.maf if settings.maf_exclusive else minor < settings.maf)
    dropped = {"missing": int(gappy.sum()), "monomorphic": int(constant.sum()), "rare": int(rare.sum())}
    return Filtered(~(gappy | constant | rare), total / (2 * called), dropped, rare)
