"""The genotypes of a block of neighbouring genes, coded once for all its windows and traits.

At ploidy P, the centred IBS kernel of one SNP is 2 / P times the sum of the outer products of P indicators,
[copies >= 1] to [copies >= P]. An orthogonal rotation of the indicators gives the same kernel from features
that each weigh one half: the dosage, and P - 1 contrasts. In diploids the one contrast is heterozygosity.
These do not depend on which allele is counted, and inbred lines need only the dosage. Between whole numbers
of copies the features are interpolated, so they are continuous in an uncertain call.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from gwaskpsi.arrays import Bools, Floats, Ints

FEATURE_WEIGHT = 0.5  # of each feature in its SNP's IBS kernel
# Dosages are rounded to this fraction of 1, which holds every hard call of ploidy 1 to 6, 8, 10 and 12. So
# a file's last digits cannot break the ties between SNPs, on which the clusters of a small panel depend.
DOSAGE_STEPS = 240


class Memo:
    """Keeps what functions of this object have returned."""

    def once[Result](self, work: Callable[..., Result], *arguments: Hashable) -> Result:
        """Call ``work(self, *arguments)``, unless that was done before.

        Parameters
        ----------
        work : callable
        *arguments : hashable

        Returns
        -------
        object
            What `work` returned the first time.
        """
        results: dict[tuple[Hashable, ...], Any] = vars(self).setdefault("_results", {})
        if (key := (work, *arguments)) not in results:
            results[key] = work(self, *arguments)
        return results[key]


class BlockGenotypes(Memo):
    """The dosages of a run of SNPs, and their features in the IBS kernel.

    Parameters
    ----------
    dosages : ndarray
        Samples x SNPs, from 0 to 2 at any ploidy, NaN for missing.
    ploidy : int

    Attributes
    ----------
    raw : ndarray
        The dosages, NaN for missing.
    dosages : ndarray
        The same, with the SNP's mean for a missing call.
    """

    def __init__(self, dosages: Floats, ploidy: int = 2) -> None:
        self.raw = np.rint(np.asfortranarray(dosages, dtype=np.float32) * DOSAGE_STEPS) / DOSAGE_STEPS
        self.missing, self.ploidy, self.size = np.isnan(self.raw), ploidy, self.raw.shape[1]
        self.dosages = mean_imputed(self.raw, self.missing)

    @cached_property
    def features(self) -> tuple[Floats, Ints]:
        """Samples x features, the dosages first and then the contrasts that vary; and each feature's SNP."""
        columns, owners = [self.dosages], [np.arange(self.size)]
        snps = np.flatnonzero(((self.raw > 0) & (self.raw < 2)).any(axis=0))
        copies, raw = np.arange(self.ploidy + 1), self.raw[:, snps]
        for order in range(1, self.ploidy if len(snps) else 0):
            # The cumulative sums of the rows of the discrete cosine transform.
            steps = np.cos(np.pi * order * (copies[1:] - 0.5) / self.ploidy) * np.sqrt(8) / self.ploidy
            contrast = np.interp(raw.T, 2 * copies / self.ploidy, np.r_[0, steps.cumsum()].round(12)).T
            columns.append(mean_imputed(contrast, self.missing[:, snps]))
            owners.append(snps)
        return (np.concatenate(columns, axis=1) if columns[1:] else self.dosages), np.concatenate(owners)

    @cached_property
    def correlation(self) -> Floats:
        """SNPs x SNPs, of the dosages."""
        return correlation(self.dosages)


def mean_imputed(values: Floats, missing: Bools) -> Floats:
    """Replace each missing entry by the mean of its column.

    Parameters
    ----------
    values : ndarray
        Samples x columns.
    missing : ndarray of bool
        Of the same shape.

    Returns
    -------
    ndarray
        float32, in Fortran order.
    """
    result = np.asfortranarray(values, dtype=np.float32)
    if missing.any():
        result = np.where(missing, np.float32(0), result)
        means = result.sum(axis=0, dtype=float) / np.maximum(len(result) - missing.sum(axis=0), 1)
        np.copyto(result, means, where=missing, casting="same_kind")
    return np.asfortranarray(result)


def correlation(dosages: Floats) -> Floats:
    """The LD matrix of some SNPs.

    Parameters
    ----------
    dosages : ndarray
        Samples x SNPs, none missing.

    Returns
    -------
    ndarray
        SNPs x SNPs, of Pearson's r; 0 for a SNP that does not vary.
    """
    centred = dosages - dosages.mean(axis=0, dtype=float)
    centred /= np.sqrt(np.maximum(np.einsum("ij,ij->j", centred, centred), 1e-150))
    return centred.T @ centred
