"""SNPs coded by their minor alleles, for the searches that ask who carries which."""

from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.genes.genotypes import BlockGenotypes, mean_imputed

BOTH_ALLELES = 0.15  # share of the samples that the rarer homozygote needs for both alleles to be counted


class Alleles(NamedTuple):
    """The counted alleles of a block: each SNP's minor one and, if the two are about as common, the other.

    None of this depends on which allele the file counts.
    """

    snp: Ints  # of each allele, ascending
    shares: Floats  # of its SNP's prior weight
    dosages: Floats  # alleles x samples, from 0 to 1, mean-imputed
    carriers: Floats  # 1 for at least one copy; the same array as `dosages` if no call is heterozygous
    missing: Bools | None  # SNPs x samples

    def of(self, snps: Ints) -> tuple[Ints, Ints]:
        """Find the alleles of some SNPs.

        Parameters
        ----------
        snps : ndarray
            Ascending.

        Returns
        -------
        alleles : ndarray
        owners : ndarray
            The position of each one's SNP in `snps`.
        """
        alleles = np.flatnonzero(np.isin(self.snp, snps, kind="table"))
        return alleles, np.searchsorted(snps, self.snp[alleles])

    def any_missing(self, alleles: Ints) -> Bools | None:
        """Find the samples that lack a call in some sets of alleles.

        Parameters
        ----------
        alleles : ndarray
            A row for each set.

        Returns
        -------
        ndarray or None
            Samples x sets; None if the block has no missing call.
        """
        return None if self.missing is None else np.asarray(self.missing[self.snp[alleles]].any(axis=1)).T


def counted_alleles(genotypes: BlockGenotypes) -> Alleles:
    """Code a block by its minor alleles.

    Parameters
    ----------
    genotypes : BlockGenotypes

    Returns
    -------
    Alleles
    """
    calls, n = genotypes.raw.T, len(genotypes.raw)
    low, high = np.count_nonzero(calls < 0.5, axis=1), np.count_nonzero(calls > 1.5, axis=1)
    excess = genotypes.dosages.mean(axis=0, dtype=float) - 1
    tied = np.abs(excess) < 1e-6
    mixed = np.count_nonzero(np.abs(calls - 1) <= 0.5, axis=1)
    twice = tied | (np.minimum(np.minimum(low, high), mixed) >= BOTH_ALLELES * n)

    snp = np.repeat(np.arange(genotypes.size), 1 + twice)
    second = np.r_[False, snp[1:] == snp[:-1]]
    dosages: Floats = calls[snp] * np.float32(0.5)
    flipped = (excess[snp] > 0) != second
    dosages[flipped] = 1 - dosages[flipped]
    missing = genotypes.missing.T
    carriers = np.minimum(dosages * np.float32(genotypes.ploidy), 1)
    inbred = not (carriers > dosages).any()
    dosages = mean_imputed(dosages.T, missing[snp].T).T
    carriers = dosages if inbred else mean_imputed(carriers.T, missing[snp].T).T
    return Alleles(snp, np.where(twice[snp], 0.5, 1.0), dosages, carriers, missing if missing.any() else None)
