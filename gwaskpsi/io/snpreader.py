"""Any pysnptools `SnpReader`, from Python."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import UNNAMED_ALLELES, Fileset, Parsed, chunks, encode


def read_snpreader(reader: Any, ploidy: int | None = None) -> Fileset:
    """Read it once. A reader names no alleles, so the one that it counts is the effect allele, called A1.

    Parameters
    ----------
    reader : pysnptools.snpreader.SnpReader
        Of dosages from 0 to the ploidy, NaN for missing.
    ploidy : int, optional
        By default 2.

    Returns
    -------
    Fileset
    """
    label = f"The {type(reader).__name__} reader"
    try:
        ids, names, places = reader.iid, reader.sid, np.nan_to_num(reader.pos)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{label} cannot be opened ({error}). For PLINK files, give their prefix instead."
        ) from None
    if not len(ids):
        raise InputError(f"{label} has no samples. Check how it was sliced.")
    chrom = [f"{number:.0f}" for number in places[:, 0]]
    snps = pd.DataFrame({"chrom": chrom, "id": names.tolist(), **UNNAMED_ALLELES}, dtype=object)
    snps["pos"] = places[:, 2].round().astype(np.int64)
    samples = pd.DataFrame(ids.tolist(), columns=["fid", "iid"], dtype=object)
    ploidy = max(ploidy or 2, 2)
    store = Parsed.collect(_blocks(reader, label, ploidy), len(samples))
    return Fileset(label, samples, snps, store, ploidy=ploidy)


def _blocks(reader: Any, label: str, ploidy: int) -> Iterator[Ints]:
    for part in chunks(reader.sid_count, reader.iid_count):
        values = reader[:, np.arange(reader.sid_count)[part]].read(num_threads=1).val
        if (bad := np.abs(values - ploidy / 2) > ploidy / 2 + 0.02).any():
            raise InputError(
                f"{label} has the value {values[bad][0]:g}. Genotypes must be from 0 to {ploidy}, or NaN: "
                "do not standardise them, and for polyploids give the ploidy."
            )
        yield encode(values.T * (2 / ploidy))
