"""The layout of a genotype table or its map: the header, the columns that describe a row, and the calls."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from sys import intern
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import chunks
from gwaskpsi.io.coding import MAX_PLOIDY, to_numbers
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.letters import parse_call
from gwaskpsi.io.stream import Line, distinct, positions, read_blocks, read_lines, with_tabs
from gwaskpsi.io.tables import plain, read_rows

_NAMES = {
    "id": "rs rsid snp snps snpid snpname marker markers markerid markername name id iid variant locus "
    "taxa taxon sample samples sampleid line lines genotype accession accessionid individual ind gid",
    "chrom": "chrom chr chromosome chromosomes contig scaffold lg",
    "pos": "pos position positions bp posbp positionbp physicalposition physpos basepair",
    "alleles": "alleles allele",
    "ref": "ref reference",
    "alt": "alt alternative",
    "counted": "counted",
    "fid": "fid",
    "sex": "sex",
    "": "strand assembly center protlsid assaylsid panel panellsid qccode cm maf pat mat phenotype",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_HAPMAP = ["id", "alleles", "chrom", "pos", *[""] * 7]
_PED = ["fid", "id", "", "", "sex", "trait"]
_HEAD_LINES = 30


@dataclass(frozen=True)
class Cells:
    """Some rows of a table."""

    lines: Sequence[int]
    described: pd.DataFrame  # a column for each role, such as id, chrom and pos
    words: Sequence[Any]  # the distinct calls
    which: Ints  # each call's place among them, row after row


@dataclass(frozen=True)
class Matrix:
    """A table of calls. Its rows may be SNPs or samples."""

    label: str
    roles: list[str]  # of the leading columns; "" for one that is not used
    names: list[str] | None  # of the columns of calls
    width: int  # their number
    numeric: bool
    blocks: Iterator[Cells]


def open_matrix(source: Path | pd.DataFrame, progress: bool = False) -> Matrix:
    """Find the layout of a table from its first rows.

    Parameters
    ----------
    source : Path or DataFrame
        Text, gzipped or not, or a workbook. A DataFrame's index counts as a column, unless it is the default.
    progress : bool

    Returns
    -------
    Matrix
    """
    if isinstance(source, pd.DataFrame):
        return _frame_matrix(source)
    label, (head, rest) = str(source), _tabbed_lines(source, progress)
    rows = [line.rstrip("\n").split("\t") for _, line in head]
    header = None
    if any(_role(cell) is not None or not cell for cell in rows[0][:1]) or not _are_calls(rows[0][1:]):
        header, rows, head = _trimmed(rows[0]), rows[1:], head[1:]
        if not rows:
            raise InputError(f"{label} has no rows below its header. Export it again.")
        if _has_row_names(header, rows):
            header.insert(0, "")
    roles, numeric = _leading_roles(header, rows, label)
    width = len(header or rows[0]) - len(roles)
    names = header and [normalize("NFC", name.strip()) for name in header[len(roles) :]]
    return Matrix(label, roles, names, width, numeric, _text_blocks(chain(head, rest), label, roles, width))


def open_ped(path: Path, n_snps: int, progress: bool = False) -> Matrix:
    """Open a PLINK .ped file, which has two columns for each SNP, or one of two letters.

    Parameters
    ----------
    path : Path
    n_snps : int
        The rows of its map.
    progress : bool

    Returns
    -------
    Matrix
    """

    def lines() -> Iterator[Line]:
        for number, line in read_lines(path, progress):
            if line.startswith("#"):
                continue
            cells = line.split()
            alleles = cells[6:]
            if len(alleles) == n_snps and set(map(len, alleles)) == {2}:
                alleles = list("".join(alleles))
            if len(alleles) != 2 * n_snps:
                raise InputError(
                    f"{path}, line {number}: {len(cells):,} columns, but the {n_snps:,} SNPs of its map need "
                    f"{6 + 2 * n_snps:,}. The line is truncated, or the map is another file's."
                )
            pairs = map(" ".join, zip(alleles[::2], alleles[1::2], strict=True))
            yield number, "\t".join(chain(cells[:6], pairs)) + "\n"

    return Matrix(str(path), _PED, None, n_snps, False, _text_blocks(lines(), str(path), _PED, n_snps))


def read_map(source: Any) -> pd.DataFrame:
    """Read the places of SNPs.

    Parameters
    ----------
    source : path or DataFrame
        Columns for SNP, chromosome and position, known by their names or else in that order; or PLINK's .map
        or .bim.

    Returns
    -------
    DataFrame
        Columns id, chrom and pos.
    """
    if isinstance(source, pd.DataFrame):
        label, table = "The map table", _with_index(source)
        header, lines = list(map(str, table.columns)), list(range(2, len(table) + 2))
    else:
        label, numbered = str(source), list(chain(*_tabbed_lines(Path(source))))
        lines, rows = (
            [n for n, _ in numbered],
            [_trimmed(line.rstrip("\n").split("\t")) for _, line in numbered],
        )
        header = []
        if not any(re.fullmatch(r"-?[0-9][0-9.e+]*", cell) for cell in rows[0][2:]):
            header, lines = rows.pop(0), lines[1:]
        width = max(map(len, rows), default=0)
        if not header and (short := [n for n, row in zip(lines, rows, strict=True) if len(row) < width]):
            raise InputError(f"{label}, line {short[0]}: fewer than the {width} columns of the other lines.")
        table = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)
        header = [""] * (width == len(header) + 1) + header
    if table.shape[1] < 3 or table.empty:
        raise InputError(f"{label} must have a row for each SNP, with its name, chromosome and position.")
    roles = [_role(name) for name in header[: table.shape[1]]]
    if {"chrom", "pos"} <= set(roles):
        places = [roles.index("id") if "id" in roles else 0, roles.index("chrom"), roles.index("pos")]
    elif table.iloc[:, 1].nunique() > table.iloc[:, 0].nunique() or label.endswith((".map", ".bim")) > (
        table.iloc[:, 0].nunique() > table.iloc[:, 1].nunique()
    ):
        places = [1, 0, 3 if table.shape[1] in (4, 6) else 2]
    else:
        places = [0, 1, 2]
    return _described(table.iloc[:, places], ["id", "chrom", "pos"], lines, label)


def _role(name: str) -> str | None:
    return _ROLES.get(plain(name))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells = cells[:-1]
    return cells


def _tabbed_lines(path: Path, progress: bool = False) -> tuple[list[Line], Iterator[Line]]:
    """The first lines of a table and the rest, with tabs between the cells, and without any titles."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        lines: Iterator[Line] = ((n, "\t".join(row) + "\n") for n, row in read_rows(path, "", Ledger())[2])
    else:
        lines = read_lines(path, progress)
    head: list[Line] = []
    for pair in dropwhile(lambda pair: re.match(r'##|# |<\w+>\s*$|"?sep=.\W*$', pair[1]), lines):
        head.append(pair)
        if len(head) >= 5 and len(head) * len(pair[1]) > 2**22 or len(head) == _HEAD_LINES:
            break
    separator = next((x for x in "\t;," if 2 * sum(x in line for _, line in head) > len(head)), " ")

    def tabbed(pairs: Iterable[Line]) -> Iterator[Line]:
        for number, line in pairs:
            line = line if separator == "\t" and '"' not in line else with_tabs(line, separator)
            if line and not line.isspace():
                yield number, line

    head = list(dropwhile(lambda pair: "\t" not in pair[1].rstrip(), tabbed(head)))
    if not head:
        raise InputError(f"{path} is empty, or has a single column. Export it again.")
    return head, tabbed(lines)


def _kinds(cells: Sequence[Any]) -> tuple[int, int, int]:
    """How many cells are calls as numbers, calls as letters, and neither. Missing ones are not counted."""
    values, bad = to_numbers(cells)
    letters = [parse_call(str(cells[place])) for place in bad]
    large = int((np.abs(values) > MAX_PLOIDY).sum())
    return int((np.abs(values) <= MAX_PLOIDY).sum()), sum(map(bool, letters)), large + letters.count(None)


def _are_calls(cells: Sequence[Any]) -> bool:
    numbers, letters, neither = _kinds(cells[:1000])
    return neither <= 0.1 * (numbers + letters)


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes no name above its row names. A header that lost a name would put a label over calls."""
    if not (all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)):
        return False
    labels = [i + 1 for i, name in enumerate(header[:12]) if _role(name) in ("id", "pos") or name == "QCcode"]
    numbers, letters, neither = _kinds([row[labels[-1]] for row in rows] if labels else [])
    return neither > 0 or not numbers + letters


def _leading_roles(header: list[str] | None, rows: list[list[Any]], label: str) -> tuple[list[str], bool]:
    """The roles of the columns before the calls, and whether the calls are numbers."""
    width = len(header or rows[0])
    numbers, letters, _ = _kinds([cell for row in rows for cell in row[max(1, width // 2) :][-200:]])
    numeric = numbers > letters
    if header and len(header) > 11 and plain(header[10]) == "qccode":
        return _HAPMAP, numeric
    roles: list[str | None] = []
    for column in range(width):
        name = header[column] if header else "?"
        numbers, letters, neither = _kinds([row[column] for row in rows if column < len(row)])
        text = neither + letters * numeric
        described = (
            column < 2
            and not name.strip()
            or text > 0.5 * (numbers + letters + neither)
            or (column == 0 and not header and neither > 1)
        )
        # After the first columns, one that holds nothing like the others' calls is a mistake, not a label.
        if _role(name) is None and not (described and (column < 2 or numeric and letters)):
            break
        roles.append(_role(name))
    if len(roles) == width:
        raise InputError(
            f"{label} has no columns of calls. --genotypes takes HapMap, .ped, BGEN, and tables of numbers "
            "or allele letters, separated by tabs, commas, semicolons or spaces."
        )
    if "id" not in roles and None in roles[:2]:
        roles[1 if roles[1:2] == [None] else 0] = "id"
    return [role if role and role not in roles[:i] else "" for i, role in enumerate(roles)], numeric


def _described(table: pd.DataFrame, roles: list[str], lines: Sequence[int], label: str) -> pd.DataFrame:
    """The used columns by role: whole numbers for the position, and text for the others."""

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return normalize("NFC", cell.strip())
        return "" if pd.isna(cell) else str(cell).removesuffix(".0")

    columns = {}
    for place, role in enumerate(roles):
        cells = table.iloc[:, place]
        if role == "pos":
            columns[role] = pd.Series(positions(cells, lines, label))
        elif role:
            keep: Callable[[str], str] = str if role == "id" else intern
            columns[role] = pd.Series([keep(text(cell)) for cell in cells.tolist()], dtype=object)
    return pd.DataFrame(columns, index=range(len(table)))


def _text_blocks(lines: Iterator[Line], label: str, roles: list[str], width: int) -> Iterator[Cells]:
    for block in read_blocks(lines, label, len(roles), width):
        described = _described(pd.DataFrame(block.leading, dtype=object), roles, block.lines, label)
        yield Cells(block.lines, described, *distinct(block.calls))


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(frame.index.names) and frame.index.equals(pd.RangeIndex(len(frame))):
        return frame
    return frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)


def _frame_matrix(frame: pd.DataFrame) -> Matrix:
    label = "The genotypes table"
    if frame.empty or frame.columns.nlevels > 1:
        raise InputError(f"{label} must have rows, and a single row of column names.")
    unnamed = isinstance(frame.columns, pd.RangeIndex) and frame.columns.start == 0
    frame = _with_index(frame.copy(deep=False))
    header = [str(name) for name in frame.columns]
    head = frame.iloc[:_HEAD_LINES, :1000]
    roles, numeric = _leading_roles(header[:1000], head.to_numpy(object).tolist(), label)
    width = len(header) - len(roles)

    def blocks() -> Iterator[Cells]:
        for part in chunks(len(frame), width):
            rows, lines = frame.iloc[part], range(2, len(frame) + 2)[part]
            which, words = pd.factorize(rows.iloc[:, len(roles) :].to_numpy().ravel(), use_na_sentinel=False)
            yield Cells(lines, _described(rows, roles, lines, label), words, which)

    return Matrix(label, roles, None if unnamed else header[len(roles) :], width, numeric, blocks())
