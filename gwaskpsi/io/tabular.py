"""HapMap, .ped, and tables of numbers or allele letters, with SNPs in the rows or in the columns.

A table is read in two passes. The first turns its cells into numbers in a temporary file. Only then are its
coding and ploidy known, and the second pass makes dosages of them, SNP by SNP.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import UNNAMED_ALLELES, Fileset, Parsed, chunks, scratch_file
from gwaskpsi.io.coding import Coding, Numbers, to_numbers
from gwaskpsi.io.letters import Letters
from gwaskpsi.io.matrix import Cells, Matrix, open_matrix, open_ped, read_map
from gwaskpsi.io.plink import sex_codes
from gwaskpsi.io.text import examples

_NO_VALUE = -128  # NaN, among values that are kept in one byte


def read_tables(
    sources: list[Path] | list[pd.DataFrame],
    snp_map: Any = None,
    ploidy: int | None = None,
    coding: str | None = None,
    progress: bool = False,
) -> list[Fileset]:
    """Read genotype tables.

    Parameters
    ----------
    sources : list of Path or of DataFrame
        One table, or several with the same samples. All their numbers have one coding.
    snp_map : path or DataFrame, optional
        The SNPs' places. A .ped file has its own beside it.
    ploidy : int, optional
    coding : str, optional
        The genotypes of a numeric table, such as ``-1/0/1``.
    progress : bool

    Returns
    -------
    list of Fileset
    """
    places, numbers = None if snp_map is None else read_map(snp_map), Numbers()
    with scratch_file() as stream:
        tables = [_Table(source, places, numbers, stream, progress) for source in sources]
        numeric = [table for table in tables if table.letters is None]
        if not numeric:
            if coding:
                raise InputError(
                    f"--coding is for numbers, but {tables[0].label} has allele letters. Drop it."
                )
            return [table.from_letters() for table in tables]
        scale = numbers.coding(coding, ploidy, next(numeric[0].by_snp()), numeric[0].label)
        filesets = [table.from_letters() if table.letters else table.from_numbers(scale) for table in tables]
    if not coding and (scale.low, scale.high, scale.ploidy, np.isnan(scale.missing)) != (0, 2, 2, True):
        filesets[0].notes.append(f"{numeric[0].label}: took {scale}. If that is wrong, give --coding.")
    return filesets


class _Table:
    """One table after the first pass: its SNPs, its samples, and its cells as numbers."""

    def __init__(
        self, source: Any, places: pd.DataFrame | None, numbers: Numbers, stream: IO[bytes], progress: bool
    ) -> None:
        self.files, self.stream = [source] if isinstance(source, Path) else [], stream
        ped = bool(self.files) and source.name.lower().removesuffix(".gz").endswith(".ped")
        if ped and places is None:
            self.files.append(source.with_name(source.name.removesuffix(".gz")[:-3] + "map"))
            if not self.files[1].exists():
                raise InputError(f"{self.files[1]} does not exist. Give the SNPs of {source} with --map.")
            places = read_map(self.files[1])
        matrix = open_ped(source, len(places), progress) if places is not None and ped else None
        matrix = matrix or open_matrix(source, progress)
        self.label, self.width = matrix.label, matrix.width
        if places is None and not {"chrom", "pos"} <= set(matrix.roles):
            raise InputError(
                f"{self.label} has no columns named chrom and pos. Give its SNPs' names, chromosomes and "
                "positions with --map."
            )
        self.letters = None if matrix.numeric else Letters(ped)
        self.notes: list[str] = []
        self.blocks: list[tuple[int, int, np.dtype[Any]]] = []  # where each starts, its rows and its type
        described = [self._keep(cells, matrix, numbers) for cells in matrix.blocks]
        if not described:
            raise InputError(f"{self.label} is empty. Export it again.")
        rows = pd.concat(described, ignore_index=True)
        columns = pd.DataFrame({"id": matrix.names} if matrix.names else {}, range(self.width), dtype=object)
        self.snps_in_rows = not ped and (places is None or self._rows_are_snps(rows, columns, places))
        self.snps, samples = (rows, columns) if self.snps_in_rows else (columns, rows)
        if places is not None:
            self._place(places)
        self.samples = self._samples(samples)

    def _keep(self, cells: Cells, matrix: Matrix, numbers: Numbers) -> pd.DataFrame:
        """Append a block to the temporary file, column after column, and return what describes its rows."""

        def where(place: int) -> str:
            row, column = divmod(int(np.argmax(cells.which == place)), self.width)
            name = matrix.names[column] if matrix.names else len(matrix.roles) + column + 1
            return f"{self.label}, line {cells.lines[row]}, column {name}"

        values: Any
        if self.letters is None:
            values, bad = to_numbers(cells.words)
            problems = dict.fromkeys(bad, "is not a number, as the other calls are. Correct it, or write NA")
        else:
            values, problems = self.letters.number(cells.words, cells.which)
        if problems:
            place = min(problems)
            raise InputError(f"{where(place)}: '{str(cells.words[place])[:40]}' {problems[place]}.")
        if self.letters is None:
            numbers.note(values, where)
        small = np.isnan(values) | (values == np.round(values)) & (np.abs(values) < 128)
        values = np.nan_to_num(values, nan=_NO_VALUE).astype("i1") if small.all() else values.astype("f4")
        self.blocks.append((self.stream.seek(0, os.SEEK_END), len(cells.lines), values.dtype))
        np.ascontiguousarray(values.take(cells.which).reshape(-1, self.width).T).tofile(self.stream)
        return cells.described

    def _columns(self, block: tuple[int, int, Any], part: slice) -> Floats:
        """Columns x rows of one block."""
        (start, n_rows, dtype), columns = block, range(self.width)[part]
        self.stream.seek(start + columns.start * n_rows * dtype.itemsize)
        values = np.fromfile(self.stream, dtype, len(columns) * n_rows).reshape(-1, n_rows)
        return np.where(values == _NO_VALUE, np.float32("nan"), values) if self.letters is None else values

    def by_snp(self) -> Iterator[Floats]:
        """The cells' numbers, SNPs x samples, a few megabytes at a time."""
        if self.snps_in_rows:
            return (np.ascontiguousarray(self._columns(block, slice(None)).T) for block in self.blocks)
        parts = chunks(self.width, len(self.samples))
        return (np.hstack([self._columns(block, part) for block in self.blocks]) for part in parts)

    def _rows_are_snps(self, rows: pd.DataFrame, columns: pd.DataFrame, places: pd.DataFrame) -> bool:
        """The side whose names are in the map holds the SNPs; failing that, a side of its length."""
        sides = (rows, columns)
        found = [np.mean(_in_map(side["id"], places) >= 0) if "id" in side else 0 for side in sides]
        if not any(found):
            found = ["id" not in side and len(side) == len(places) for side in sides]
        if found[0] != found[1]:
            return bool(found[0] > found[1])
        if found[0]:
            raise InputError(
                f"{self.label}: both its rows and its columns fit the map, so either may be the SNPs. "
                "Name the SNPs and the samples, each in their own way."
            )
        row_names, column_names = (examples(side.get("id", []), 3) for side in sides)
        raise InputError(
            f"{self.label}: neither its {len(rows):,} rows (names: {row_names}) nor its {len(columns):,} "
            f"columns (names: {column_names}) are the {len(places):,} SNPs of --map "
            f"({examples(places['id'], 3)}). Give the map that belongs to it."
        )

    def _place(self, places: pd.DataFrame) -> None:
        if "id" not in self.snps:
            self.snps = pd.concat([self.snps.drop(columns=["chrom", "pos"], errors="ignore"), places], axis=1)
            return
        rows = _in_map(self.snps["id"], places)
        if (twice := places["id"].duplicated(keep=False).to_numpy()[rows] & (rows >= 0)).any():
            if not np.array_equal(self.snps["id"], places["id"]):
                raise InputError(
                    f"--map lists {examples(self.snps['id'][twice].unique())} more than once. Give each SNP "
                    f"a name of its own, or list them in the order of {self.label}."
                )
            rows = np.arange(len(places))
        names, known = self.snps["id"].to_numpy(), rows >= 0
        found = places.iloc[rows].reset_index(drop=True)
        self.snps = self.snps.assign(id=found["id"].where(known, names), chrom=found["chrom"])
        self.snps["pos"] = found["pos"] * known
        if not known.all():
            self.notes.append(
                f"{self.label}: --map lacks {(~known).sum():,} SNPs ({examples(names[~known])})."
            )
        if not self.snps_in_rows and "counted" not in self.snps:  # PLINK's .raw appends the counted allele
            tails = [name.removeprefix(f"{snp}_") for name, snp in zip(names, self.snps["id"], strict=True)]
            if all(re.fullmatch("[ACGT0]+", tail) for tail in tails):
                self.snps = self.snps.assign(counted=tails, alt=".")

    def _samples(self, described: pd.DataFrame) -> pd.DataFrame:
        if "id" not in described:
            described["id"] = [f"unnamed_{i}" for i in range(1, len(described) + 1)]
            self.notes.append(f"{self.label} does not name its samples: join the traits with --row-order.")
        samples = pd.DataFrame({"fid": described.get("fid", "0"), "iid": described["id"]}, dtype=object)
        samples["sex"] = sex_codes(described.get("sex", [""] * len(samples)))
        return samples.assign(PHENO=described["trait"]) if "trait" in described else samples

    def from_numbers(self, scale: Coding) -> Fileset:
        """Numbers count the ALT allele, or the one that PLINK calls COUNTED, if the table names it."""
        alleles: dict[str, Any] = UNNAMED_ALLELES
        for counted, other in (("alt", "ref"), ("counted", "alt")):
            if counted in self.snps and other in self.snps:
                alleles = {"counted": self.snps[counted], "other": self.snps[other]}
        store = Parsed.collect(map(scale.dosages, self.by_snp()), len(self.samples))
        return self._fileset(self.snps.assign(**alleles), store, scale.ploidy, 0)

    def from_letters(self) -> Fileset:
        """Each allele of a site but its commonest gets a SNP."""
        letters, parts = self.letters, []
        assert letters is not None
        declared = np.zeros(len(self.snps), bool)
        for role in {"alleles", "ref", "alt"} & set(self.snps):
            words = [word for word in self.snps[role].unique() if "-" in word and word != "-/-"]
            declared |= self.snps[role].isin(words).to_numpy()

        def blocks() -> Iterator[Ints]:
            done = 0
            for numbers in self.by_snp():
                dosages, snps = letters.split(numbers.astype(np.intp), declared[done : done + len(numbers)])
                parts.append(snps.assign(site=snps["site"] + done))
                done += len(numbers)
                yield dosages

        store = Parsed.collect(blocks(), len(self.samples))
        found = pd.concat(parts, ignore_index=True)
        snps = self.snps.iloc[found["site"]].reset_index(drop=True).assign(**found[["counted", "other"]])
        return self._fileset(snps, store, letters.ploidy, int((np.bincount(found["site"]) > 1).sum()))

    def _fileset(self, snps: pd.DataFrame, store: Parsed, ploidy: int, multiallelic: int) -> Fileset:
        snps = snps.reindex(columns=["chrom", "id", "pos", "counted", "other"], fill_value=".")
        return Fileset(
            self.label, self.samples, snps, store, self.files, ploidy, multiallelic, notes=self.notes
        )


def _in_map(names: pd.Series, places: pd.DataFrame) -> Ints:
    """Each name's row of the map, or -1. R may have put dots in the names, and PLINK an allele after them."""

    def look_up(keys: pd.Series, among: pd.Series) -> Ints:
        once = among.drop_duplicates()
        return np.append(once.index, -1)[pd.Index(once).get_indexer(keys)]

    rows = look_up(names, places["id"])
    if (rows < 0).any():
        as_in_r = (
            places["id"].str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^(?=\d)", "X", regex=True)
        )
        rows = np.where(rows < 0, look_up(names, as_in_r.drop_duplicates(keep=False)), rows)
    if (rows < 0).all():
        rows = look_up(names.str.replace(r"_[ACGT0]+$", "", regex=True), places["id"])
    return rows
