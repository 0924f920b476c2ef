"""Delimited text and workbooks as rows of text cells."""

import csv
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io.frames import cell_text, is_frame, read_frame
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.text import decode, open_bytes
from gwaskpsi.io.workbook import read_workbook

Rows = Iterator[tuple[int, list[str]]]  # line number, cells

HEAD_ROWS = 50  # titles and the header lie within these
_SEPARATORS = ("\t", ";", ",", " ")  # in order of preference; a space stands for any run of blanks
_COMMENTED_HEADER = re.compile(r"#\s+(?=(fid|iid|id|chr|chrom|gene)[\s,;])", re.IGNORECASE)
_CLEARLY_SEPARATED = re.compile(r";|,[^0-9]|[^0-9],")
_TASSEL_HEADER = re.compile(r"<[Hh]eader [^>\n]*>")  # one cell, in spite of its space
_REMARK = re.compile(r"##|#\s|#$|```|\"?sep=.\"?$")


@dataclass(frozen=True)
class Grid:
    """The rows of a table that are not blank, before anything is known of headers."""

    label: str
    separator: str | None  # None for a workbook or a Python object
    lines: list[int]
    rows: list[list[str]]
    headed: bool = False  # the first row is known to be a header, as a DataFrame's is

    @property
    def width(self) -> int:
        """The commonest number of cells in a row."""
        return _usual_width(self.rows)[0]

    def table(self, header: int | None, start: int) -> pd.DataFrame:
        """Cut out a table, refusing rows of unequal length.

        Parameters
        ----------
        header : int or None
            The row of names. Without one, the names are empty.
        start : int
            The first row of data.

        Returns
        -------
        DataFrame
            Text, indexed by line.
        """
        rows, lines = self.rows[start:], self.lines[start:]
        if not rows:
            raise InputError(f"{self.label} has no rows below its header. Export it again.")
        width = _usual_width(rows)[0]
        names = [""] * width if header is None else list(self.rows[header])
        while len(names) > width and not names[-1]:
            names.pop()
        if len(names) < width and not any(row[-1] for row in rows):
            names.append("")
        if len(names) == width - 1:
            names.insert(0, "")  # R writes no name above its row names
        ragged = [(line, len(row)) for line, row in zip(lines, rows, strict=True) if len(row) != len(names)]
        if ragged:
            raise InputError(
                f"{self.label}, line {ragged[0][0]}: {ragged[0][1]} cells where {len(names)} were expected "
                f"({len(ragged):,} such lines). Give every row the same columns: "
                "write NA for a missing value, and put quotes round text that holds the separator."
            )
        table = pd.DataFrame(rows, index=lines, columns=pd.Index(names, dtype=object), dtype=object)
        return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]


def plain(name: str) -> str:
    """A column's name without case or punctuation: `Gene start (bp)` is `genestartbp`.

    Parameters
    ----------
    name : str

    Returns
    -------
    str
    """
    return re.sub(r"[\W_]", "", name.lower())


def is_path(source: Any) -> bool:
    """Whether an input is a file's name, and not an object in memory.

    Parameters
    ----------
    source : object

    Returns
    -------
    bool
    """
    return isinstance(source, str | os.PathLike)


def read_grid(source: Any, role: str, ledger: Ledger, *, may_be_empty: bool = False) -> Grid:
    """Read a table as text.

    Parameters
    ----------
    source : path, DataFrame or list
        `book.xlsx#Name` names a sheet of a workbook.
    role : str
        The option that gave it, under which `ledger` keeps its checksum.
    ledger : Ledger
    may_be_empty : bool

    Returns
    -------
    Grid
    """
    label, separator, numbered = read_rows(source, role, ledger)
    pairs = list(numbered)
    if not pairs and not may_be_empty:
        raise InputError(f"{label} is empty. Export it again.")
    return Grid(label, separator, [n for n, _ in pairs], [cells for _, cells in pairs], is_frame(source))


def read_rows(source: Any, role: str, ledger: Ledger) -> tuple[str, str | None, Rows]:
    """Read a table as text, a row at a time.

    Parameters
    ----------
    source, role, ledger
        As for `read_grid`.

    Returns
    -------
    label : str
    separator : str or None
    rows : iterator of (int, list of str)
        Each row's line number and cells.
    """
    if is_frame(source):
        label, table = read_frame(source, role, ledger)
        return label, None, _typed_rows([table.columns, *table.itertuples(index=False, name=None)])
    if not is_path(source):
        if isinstance(source, dict) or not isinstance(source, Iterable):
            raise InputError(f"{role} must be a path or a DataFrame, not {type(source).__name__}.")
        rows = list(
            _typed_rows(row if isinstance(row, list | tuple | np.ndarray) else [row] for row in source)
        )
        ledger.checksums[role] = hashlib.sha256(repr(rows).encode()).hexdigest()
        return f"The {role} table", None, iter(rows)
    label = os.fspath(source)
    named = not os.path.exists(label) and re.fullmatch(r"(?i)(.*\.xls[xm])#(.+)", label)
    path, sheet = named.groups() if named else (label, None)
    with open_bytes(path) as stream:
        data = stream.read()
    ledger.checksums[role] = hashlib.sha256(data + (sheet or "").encode()).hexdigest()
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{label} is an old or password-protected workbook. Save it as a plain .xlsx.")
    if data.startswith(b"PK\x03\x04"):
        return label, None, _typed_rows(read_workbook(data, path, sheet, ledger))
    lines = [
        "" if _REMARK.match(line := _COMMENTED_HEADER.sub("", raw, 1) if raw[:1] == "#" else raw) else line
        for raw in _TASSEL_HEADER.sub("<Header>", decode(data, label)).split("\n")
    ]
    separator = _separator(lines)
    return label, separator, _filled(_split(lines, separator))


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    for line, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield line, cells


def _typed_rows(rows: Iterable[Iterable[Any]]) -> Rows:
    return _filled((line, list(map(cell_text, row))) for line, row in enumerate(rows, 1))


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def _separator(lines: list[str]) -> str:
    """The separator under which most rows have the same number of cells, two or more."""
    head = list(islice((line for line in lines if line.strip("\t;, ")), 4 * HEAD_ROWS))
    if any(re.match(r"#?FID +IID\s", line) for line in head):
        return " "  # PLINK's own files mix spaces and tabs

    def agreement(separator: str) -> int:
        # Spaces in ids and titles line up by chance, so a line with another separator is no vote for them.
        voters = [line for line in head if separator != " " or not _CLEARLY_SEPARATED.search(line)]
        width, count = _usual_width([cells for _, cells in _split(voters, separator)])
        return count if width > 1 else 0

    return max(_SEPARATORS, key=agreement)


def _split(lines: list[str], separator: str) -> Rows:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    done = 0
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    while done < len(lines):
        try:
            yield done + 1, next(reader)
        except csv.Error:  # a quote that opens no quoted cell is text, and must not swallow the next rows
            for number in range(done, reader.line_num):
                yield number + 1, lines[number].split(None if separator == " " else separator)
        done = reader.line_num
