"""PLINK 1 filesets (.bed, .bim, .fam), and the text tables that PLINK 2 shares with them."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError, RunError
from gwaskpsi.io.calls import Fileset, Store
from gwaskpsi.io.stream import positions, read_lines
from gwaskpsi.io.text import FilePath, open_bytes, read_text

_MAGIC = b"\x6c\x1b\x01"
_SEXES = {"1": 1, "m": 1, "male": 1, "2": 2, "f": 2, "female": 2}
_PVAR_NAMES = {"chrom": "#CHROM", "id": "ID", "pos": "POS", "counted": "ALT", "other": "REF"}


@dataclass(frozen=True)
class BedFile:
    """A .bed file, read by slices."""

    path: Path
    n_samples: int
    n_snps: int

    def read(self, rows: Ints, samples: Ints) -> Floats:
        try:
            view = _open(self)[samples, rows]
            return view.read(order="F", dtype="float32", num_threads=1).val.T
        except (OSError, ValueError) as error:
            raise RunError(f"{self.path} can no longer be read ({error}). Was it moved or changed?") from None

    def subset(self, rows: Ints) -> tuple[Store, Ints]:
        return self, rows


@lru_cache(maxsize=4)
def _open(file: BedFile) -> Any:
    """pysnptools' reader, given blank metadata: its own parser takes only numbers for chromosomes."""
    from pysnptools.snpreader import Bed

    return Bed(
        str(file.path),
        count_A1=True,
        iid=np.zeros((file.n_samples, 2), "U1"),
        sid=np.zeros(file.n_snps, "U1"),
        pos=np.zeros((file.n_snps, 3), np.int8),
        skip_format_check=True,
        num_threads=1,
    )


def fileset_paths(prefix: FilePath, suffixes: tuple[str, ...]) -> list[Path]:
    """Find the files of a fileset.

    Parameters
    ----------
    prefix : path
        The name that they share, or any one of them.
    suffixes : tuple of str

    Returns
    -------
    list of Path
        One for each suffix.
    """
    stem = str(prefix)
    if not Path(stem + suffixes[0]).exists():
        for suffix in suffixes:
            for ending in (".gz", ".zst", ""):
                stem = stem.removesuffix(suffix + ending)
    paths = [Path(stem + suffix) for suffix in suffixes]
    for path in paths:
        if path.is_file():
            continue
        for ending, tool in ((".gz", "gunzip"), (".zst", "unzstd")):
            if Path(f"{path}{ending}").exists():
                raise InputError(f"{path}{ending} is compressed. Unzip it first: {tool} {path}{ending}")
        others = [Path(stem + ending) for ending in ("", ".bed", ".pgen", ".ped")] * (path == paths[0])
        if other := next((other for other in others if other.is_file()), None):
            raise InputError(f"{other} is not a {suffixes[0]} fileset. Give it as --genotypes {other}")
        raise InputError(f"{path} does not exist. Give the prefix shared by the {', '.join(suffixes)} files.")
    return paths


def read_bed(prefix: FilePath) -> Fileset:
    """Open a PLINK 1 fileset, counting the first allele of the .bim.

    Parameters
    ----------
    prefix : path
        The name that the three files share, or any one of them.

    Returns
    -------
    Fileset
    """
    bed, bim, fam = paths = fileset_paths(prefix, (".bed", ".bim", ".fam"))
    samples, snps = read_fam(fam), read_variants(bim)[0]
    try:
        with open(bed, "rb") as stream:
            magic = stream.read(3)
    except OSError as error:
        raise InputError(f"{bed}: {error.strerror}. Check its permissions.") from None
    if magic[:2] == b"\x1f\x8b":
        raise InputError(f"{bed} is gzipped. Unzip it first.")
    if magic != _MAGIC:
        raise InputError(f"{bed} is not a SNP-major PLINK .bed file. Write it again with plink --make-bed.")
    size, expected = bed.stat().st_size, len(_MAGIC) + len(snps) * ((len(samples) + 3) // 4)
    if size != expected:
        raise InputError(
            f"{bed} has {size:,} bytes, but {len(samples):,} samples in {fam.name} and {len(snps):,} SNPs in "
            f"{bim.name} need {expected:,}. It is truncated, or the files are not of one set: "
            "copy all three again."
        )
    # The size cannot show the loss of up to three samples, but their calls stay in the bits that pad a SNP.
    last_bytes = np.memmap(bed, np.uint8, "r", len(_MAGIC)).reshape(len(snps), -1)[:200, -1]
    if len(samples) % 4 and np.ptp(last_bytes >> 2 * (len(samples) % 4)):
        raise InputError(
            f"{bed} holds more samples than the {len(samples):,} of {fam.name}. Restore the .fam, and drop "
            "samples with --remove."
        )
    return Fileset(str(bed), samples, snps, BedFile(bed.absolute(), len(samples), len(snps)), paths)


def sex_codes(cells: Iterable[str]) -> list[int]:
    """Read PLINK's column of sexes.

    Parameters
    ----------
    cells : iterable of str

    Returns
    -------
    list of int
        1 for male, 2 for female and 0 for unknown.
    """
    return [_SEXES.get(cell.lower(), 0) for cell in cells]


def read_fam(path: Path) -> pd.DataFrame:
    """Read a .fam, or a .psam, whose header line names its columns.

    Parameters
    ----------
    path : Path

    Returns
    -------
    DataFrame
        Columns fid, iid and sex, then the traits as text.
    """
    lines = [(n, line.split()) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    header = next((i for i, (_, cells) in enumerate(lines) if cells[0] in ("#FID", "#IID")), None)
    if header is None:
        width = max(5, len(lines[0][1])) if lines else 5
        traits = ["PHENO"] if width == 6 else [f"PHENO{i}" for i in range(1, width - 4)]
        names = ["FID", "IID", "PAT", "MAT", "SEX", *traits]
    else:
        names, lines = [name.removeprefix("#") for name in lines[header][1]], lines[header + 1 :]
    if not lines or "IID" not in names or len(set(names)) < len(names):
        raise InputError(f"{path} lists no samples, or its header is damaged. Write the fileset again.")
    for number, cells in lines:
        if len(cells) != len(names):
            raise InputError(
                f"{path}, line {number}: {len(cells)} columns where {len(names)} were expected. "
                "Ids must have no spaces, and every row the same columns."
            )
    table = pd.DataFrame([cells for _, cells in lines], columns=names, dtype=object)
    traits = [
        name for name in names if name not in ("FID", "IID", "SID", "PAT", "MAT", "SEX", "fid", "iid", "sex")
    ]
    sex = sex_codes(table.get("SEX", [""] * len(table)))
    return pd.concat(
        [pd.DataFrame({"fid": table.get("FID", "0"), "iid": table["IID"], "sex": sex}), table[traits]], axis=1
    )


def read_variants(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Read a .bim or a .pvar. Without a #CHROM line both have a .bim's columns, with or without the cM.

    Parameters
    ----------
    path : Path

    Returns
    -------
    variants : DataFrame
        Columns chrom, id, pos, counted and other; filter if the file has it, and info if that holds
        consequences.
    header : list of str
        The lines above the variants.
    """
    header, skip, width = [], 0, 0
    for number, line in read_lines(path):
        if not line.startswith("#"):
            skip, width = number - 1, len(line.split())
            break
        header.append(line)
    names = next((line.split() for line in header if line.startswith("#CHROM")), None)
    if names is None:
        names = ["#CHROM", "ID", *["CM"] * (width != 5), "POS", "ALT", "REF"]
    if absent := [name for name in _PVAR_NAMES.values() if name not in names]:
        raise InputError(f"{path}, line {skip}: no column {absent[0]}. Write the fileset again.")
    wanted = _PVAR_NAMES | {"filter": "FILTER"}
    if any(line.startswith(("##INFO=<ID=ANN,", "##INFO=<ID=CSQ,", "##INFO=<ID=EFF,")) for line in header):
        wanted["info"] = "INFO"
    roles = {names.index(name): role for role, name in wanted.items() if name in names}
    with open_bytes(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", errors="replace") as text:
        try:
            table = pd.read_csv(
                text,
                sep=r"\s+",
                header=None,
                skiprows=skip,
                # With five columns a longer line must fail, or its cM would pass for its position.
                usecols=None if width == len(names) == 5 else list(roles),
                dtype={index: object for index, role in roles.items() if role != "pos"},
                na_filter=False,
                quoting=csv.QUOTE_NONE,
                low_memory=False,
            )[list(roles)].rename(columns=roles)
        except ValueError, OverflowError, KeyError:
            raise InputError(
                f"{path} is empty, or its lines do not all have the columns {' '.join(names).lstrip('#')}. "
                "Write the fileset again."
            ) from None
    lines = range(skip + 1, skip + 1 + len(table))
    if len(short := np.flatnonzero(table[roles[max(roles)]] == "")):
        raise InputError(
            f"{path}, line {lines[short[0]]}: a column is missing ({len(short):,} such lines). "
            "Write the fileset again."
        )
    return table.assign(pos=positions(table["pos"], lines, str(path))), header
