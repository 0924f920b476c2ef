"""PLINK 2 filesets (.pgen, .pvar, .psam), through pgenlib."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import Fileset, Store
from gwaskpsi.io.consequences import Annotations
from gwaskpsi.io.extras import require
from gwaskpsi.io.plink import fileset_paths, read_fam, read_variants
from gwaskpsi.io.text import FilePath
from gwaskpsi.io.vcf import tested_alleles

_ALLELES = 256  # a store's row is 256 times the variant's index, plus the allele's number


@dataclass(frozen=True)
class PgenFile:
    """A .pgen file, read by slices."""

    path: Path
    n_samples: int
    n_snps: int
    multiallelic: Ints  # pairs (variant, number of alleles): pgenlib needs them to find its way in the file
    rows: Ints  # for each SNP, its variant and allele

    def open(self) -> Any:
        """Open the .pgen file.

        Returns
        -------
        pgenlib.PgenReader
            The caller closes it.
        """
        offsets = None
        if len(self.multiallelic):
            alleles = np.full(self.n_snps + 1, 2, np.uintp)
            alleles[0], alleles[self.multiallelic[:, 0] + 1] = 0, self.multiallelic[:, 1]
            offsets = np.cumsum(alleles, dtype=np.uintp)
        reader = require("pgenlib", "pgen", "PGEN").PgenReader
        return reader(os.fsencode(self.path), self.n_samples, self.n_snps, allele_idx_offsets=offsets)

    def read(self, rows: Ints, samples: Ints) -> Floats:
        variants, alleles = np.divmod(self.rows[rows], _ALLELES)
        several = np.isin(variants, self.multiallelic[:, 0])
        out, counts = np.empty((len(rows), self.n_samples), np.float32), np.empty(self.n_samples, np.int8)
        try:
            with self.open() as reader:
                for row, (variant, allele) in enumerate(
                    zip(variants.tolist(), alleles.tolist(), strict=True)
                ):
                    if several[row]:  # the format has no dosages for these
                        reader.read(variant, counts, allele)
                        out[row] = counts
                    else:
                        reader.read_dosages(variant, out[row])
        except RuntimeError as error:
            raise InputError(
                f"{self.path} is damaged, or does not hold the {self.n_samples:,} samples and "
                f"{self.n_snps:,} variants listed beside it ({str(error).strip()}). "
                "Copy all three files again."
            ) from None
        # Dosages are stored in steps of 1 / 16,384. Rounding gives back the decimals that were imported.
        out = out.take(samples, axis=1).astype(float).round(4).astype(np.float32)
        out[out < 0] = np.nan
        return out

    def subset(self, rows: Ints) -> tuple[Store, Ints]:
        part = PgenFile(self.path, self.n_samples, self.n_snps, self.multiallelic, self.rows[rows])
        return part, np.arange(len(rows))


def read_pgen(prefix: FilePath) -> Fileset:
    """Read the dosage of each ALT allele, or its hard calls where the file has no dosages.

    Parameters
    ----------
    prefix : path
        The name that the three files share, or any one of them.

    Returns
    -------
    Fileset
    """
    require("pgenlib", "pgen", "PGEN")
    pgen, pvar, psam = paths = fileset_paths(prefix, (".pgen", ".pvar", ".psam"))
    samples, (sites, header) = read_fam(psam), read_variants(pvar)
    annotations = Annotations(header)
    if "info" in sites:
        for record in sites[["chrom", "pos", "other", "counted", "info"]].itertuples(index=False, name=None):
            annotations.add(*record)
    n_alleles = np.array([alt.count(",") + 2 for alt in sites["counted"]])
    tested = {alt: tested_alleles(alt) for alt in sites["counted"].unique()}
    pairs = [pair for alt in sites["counted"] for pair in tested[alt]]
    n_tested = np.array([len(tested[alt]) for alt in sites["counted"]])
    variants = np.repeat(np.arange(len(sites)), n_tested)
    snps = sites.drop(columns="info", errors="ignore").iloc[variants].reset_index(drop=True)
    snps["counted"] = np.array([name for _, name in pairs], object)
    store = PgenFile(
        pgen.absolute(),
        len(samples),
        len(sites),
        np.column_stack([np.flatnonzero(n_alleles > 2), n_alleles[n_alleles > 2]]),
        variants * _ALLELES + np.array([max(number, 1) for number, _ in pairs], np.int64),
    )
    store.read(np.array([len(snps) - 1]), np.arange(1))  # the last variant is what a truncated file lacks
    return Fileset(str(pgen), samples, snps, store, paths, 2, int((n_tested > 1).sum()), annotations.table())
