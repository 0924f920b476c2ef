"""BGEN, through the package bgen. The file is parsed once, so workers need no index."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import Fileset, Parsed, allele_shares, encode, snps_per_chunk
from gwaskpsi.io.extras import require
from gwaskpsi.io.plink import sex_codes
from gwaskpsi.io.stream import progress_meter
from gwaskpsi.io.text import read_text


def read_bgen(path: Path, progress: bool = False) -> Fileset:
    """Read the expected dosage of each allele after the first.

    Parameters
    ----------
    path : Path
        The samples are named by the .sample file beside it, or else by the file itself.
    progress : bool

    Returns
    -------
    Fileset
    """
    bgen = require("bgen", "bgen", "BGEN")
    snps: list[tuple[Any, ...]] = []
    sites: list[tuple[int, int]] = []  # the number of alleles, and the ploidy
    report = progress_meter(str(path), progress)

    def blocks(file: Any, n_samples: int) -> Iterator[Ints]:
        rows: list[Floats] = []
        for variant in file:
            name = next((name for name in (variant.rsid, variant.varid) if name not in ("", ".")), ".")
            first, *others = variant.alleles
            rows += list(2 * _shares(variant).T[1:])
            snps.extend((variant.chrom or "0", name, variant.pos, allele, first) for allele in others)
            sites.append((1 + len(others), int(variant.ploidy.max())))
            if len(rows) >= snps_per_chunk(n_samples):
                yield encode(rows)
                rows = []
                report(len(sites) / file.header.nvariants)
        if len(sites) < file.header.nvariants or not sites:
            raise ValueError(f"its header announces {file.header.nvariants:,} variants")
        yield encode(rows).reshape(-1, n_samples)

    try:
        with bgen.BgenReader(str(path.absolute()), delay_parsing=True) as file:
            samples, named_in = _samples(path, file)
            store = Parsed.collect(blocks(file, len(samples)), len(samples))
    except InputError:
        raise
    except (ValueError, IndexError, OverflowError, MemoryError, RuntimeError) as error:
        raise InputError(
            f"{path} is truncated or damaged at variant {len(sites) + 1:,} ({error}). Copy it again."
        ) from None
    table = pd.DataFrame(snps, columns=["chrom", "id", "pos", "counted", "other"], dtype=object)
    alleles, ploidies = np.array(sites).T
    return Fileset(
        str(path),
        samples,
        table.astype({"pos": np.int64}),
        store,
        [path, *named_in],
        int(ploidies.max()),
        int((alleles > 2).sum()),
    )


def _shares(variant: Any) -> Floats:
    """Samples x alleles: the expected share of a sample's chromosomes that carry each."""
    probabilities, ploidies, n_alleles = variant.probabilities, variant.ploidy, len(variant.alleles)
    shares = np.full((len(ploidies), n_alleles), np.nan)
    for ploidy in np.unique(ploidies[ploidies > 0]).tolist():
        # Phased data give the alleles' probabilities for one haplotype after the other.
        table = (
            np.tile(np.eye(n_alleles), (ploidy, 1)) if variant.is_phased else allele_shares(ploidy, n_alleles)
        )
        shares[ploidies == ploidy] = probabilities[ploidies == ploidy, : len(table)] @ table
    total = shares.sum(axis=1, keepdims=True)
    return shares / np.where(total > 0, total, np.nan)


def _samples(path: Path, file: Any) -> tuple[pd.DataFrame, list[Path]]:
    beside = path.with_suffix(".sample")
    if not beside.exists():
        if not file.header.has_sample_ids:
            raise InputError(f"{path} does not name its samples. Put its sample file beside it, as {beside}.")
        return pd.DataFrame({"fid": "0", "iid": list(file.samples)}, dtype=object), []
    rows = [line.split() for line in read_text(beside).split("\n") if line.strip()]
    if len(rows) != file.header.nsamples + 2 or len(set(map(len, rows))) > 1:
        raise InputError(
            f"{beside} must have two lines of header and then a line of the same width for each of the "
            f"{file.header.nsamples:,} samples of {path.name}. Copy both again."
        )
    table = dict(zip(map(str.lower, rows[0]), zip(*rows[2:], strict=True), strict=True))
    first = [row[0] for row in rows[2:]]
    ids = {"fid": first, "iid": list(table["id_2"])} if "id_2" in table else {"fid": "0", "iid": first}
    samples = pd.DataFrame(ids, dtype=object)
    return samples.assign(sex=sex_codes(table.get("sex", [""] * len(first)))), [beside]
