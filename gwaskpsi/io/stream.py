"""Large text tables, read a few megabytes at a time. Arrow splits the cells and finds the distinct ones."""

import csv
import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io import calls
from gwaskpsi.io.numbers import LARGEST_POSITION
from gwaskpsi.io.text import open_bytes

Line = tuple[int, str]  # its number in the file, and its text

_PROGRESS_SECONDS = 5
_NOT_READ = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unzip it first: unzstd {}",
    b"BZh": "compressed with bzip2. Unzip it first: bunzip2 {}",
    b"\xfd7zXZ": "compressed with xz. Unzip it first: unxz {}",
    b"PK\x03\x04": "a zip archive. Unzip it first: unzip {}",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook. Save it as CSV",
    b"\x89HDF": "an HDF5 file, which is not read. Export it as VCF or HapMap",
    b"COREARRAY": "a GDS file, which is not read. Export it as VCF or as a PLINK fileset",
    b"RDX": "an R workspace, which is not read. Export the table with write.csv",
    b"X\n\0\0": "an R object, which is not read. Export the table with write.csv",
}


def first_bytes(path: Path, count: int = 64) -> bytes:
    """The start of a file's content, after any gzip compression is undone.

    Parameters
    ----------
    path : Path
    count : int, optional
        The most bytes to read.

    Returns
    -------
    bytes
    """
    with open_bytes(path) as stream:
        return stream.read(count)


def progress_meter(label: str, wanted: bool) -> Callable[[float], None]:
    """Make a function that reports, every few seconds, the share of a file that has been read.

    Parameters
    ----------
    label : str
    wanted : bool
        If false, nothing is shown.

    Returns
    -------
    callable
        Takes the share, from 0 to 1.
    """
    shown = time.monotonic()

    def report(share: float) -> None:
        nonlocal shown
        if wanted and time.monotonic() - shown >= _PROGRESS_SECONDS:
            shown = time.monotonic()
            print(f"Reading {label}: {share:.0%}", file=sys.stderr, flush=True)

    return report


def read_lines(path: Path, progress: bool = False) -> Iterator[Line]:
    """Stream a text file, gzipped or not.

    Parameters
    ----------
    path : Path
    progress : bool

    Yields
    ------
    tuple of (int, str)
        Each line that is not blank, with its number. It ends in a newline, unless the file ends first.
    """
    from charset_normalizer import from_bytes

    head = first_bytes(path, 2**18)
    for magic, problem in _NOT_READ.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {problem.format(path)}.")
    head = head[: head.rfind(b"\n")] if b"\n" in head else head
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is neither text nor a binary format that is read. Export it as VCF.")
    encoding = "utf-8-sig" if match.encoding in ("utf_8", "ascii") else match.encoding
    report, size, done = progress_meter(str(path), progress), max(1, path.stat().st_size), 0
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        while lines := text.readlines(2**20):
            yield from (pair for pair in enumerate(lines, done + 1) if not pair[1].isspace())
            done += len(lines)
            report(os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size)


def with_tabs(line: str, separator: str) -> str:
    """A line's cells joined by tabs, without their quotes. A space as separator stands for any blanks.

    Parameters
    ----------
    line, separator : str

    Returns
    -------
    str
        It ends in a newline if `line` does.
    """
    end, line = "\n" * line.endswith("\n"), line.rstrip("\n")
    if '"' in line:
        line = line.replace("\t", " ").strip() if separator == " " else line
        csv.field_size_limit(max(len(line), csv.field_size_limit()))
        return "\t".join(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) + end
    return ("\t".join(line.split()) if separator == " " else line.replace(separator, "\t")) + end


@dataclass(frozen=True)
class Block:
    """Some rows of a table: the leading cells, which describe a row, and the calls."""

    lines: list[int]
    leading: list[list[str]]
    calls: Any  # an Arrow array of text, row after row


def read_blocks(lines: Iterable[Line], label: str, n_leading: int, n_calls: int) -> Iterator[Block]:
    """Split tab-separated lines into blocks of a few megabytes, refusing any line of another width.

    Parameters
    ----------
    lines : iterable of (int, str)
    label : str
        The file's name, for messages.
    n_leading, n_calls : int
        The cells before the calls in each line, and the calls.

    Yields
    ------
    Block
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def block() -> Block:
        cells = pc.split_pattern(pa.array(rests, pa.large_string()), "\t")
        for row in np.flatnonzero(pc.list_value_length(cells).to_numpy() != n_calls):
            if rests[row].count("\t") + 1 < n_calls or "".join(rests[row].split("\t")[n_calls:]).strip():
                raise ragged(numbers[row], n_leading + rests[row].count("\t") + 1)
        return Block(numbers, leading, pc.list_slice(cells, 0, n_calls).flatten() if n_calls else None)

    def ragged(number: int, width: int) -> InputError:
        return InputError(
            f"{label}, line {number}: {width:,} columns where {n_leading + n_calls:,} were expected. "
            "The line is truncated or damaged: every row needs a cell for each column of the header."
        )

    numbers: list[int] = []
    leading: list[list[str]] = []
    rests: list[str] = []
    size, most = 0, min(calls.snps_per_chunk(n_calls), 50_000)
    for number, line in lines:
        cells = line.split("\t", n_leading)
        if len(cells) <= n_leading:
            raise ragged(number, len(cells))
        rest = cells.pop()
        if not rest.endswith("\n") and _ends_inside_a_call(rest):
            raise InputError(
                f"{label}, line {number}: the file is truncated within its last call. Copy it again, or if "
                "it is whole, end it with a line break."
            )
        numbers.append(number)
        leading.append(cells)
        rests.append(rest.rstrip("\n"))
        size += len(line)
        if len(rests) >= most or size > 2**24:
            yield block()
            numbers, leading, rests, size = [], [], [], 0
    if rests:
        yield block()


def _ends_inside_a_call(text: str) -> bool:
    """`A` of `AG`, or `0` of `0/1`, would pass for a call. It is shorter than its neighbours, though."""
    *others, last = text.split("\t")
    shorter = len(others) >= 5 and 0 < len(last) < min(map(len, others))
    return shorter and any(cell.startswith(last) for cell in others)


def distinct(cells: Any) -> tuple[list[str], Ints]:
    """Find the distinct cells, so that each is interpreted only once.

    Parameters
    ----------
    cells : pyarrow.Array

    Returns
    -------
    words : list of str
    indices : ndarray of int
        Each cell's place among the words.
    """
    coded = cells.dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def positions(cells: Any, lines: Sequence[int], label: str) -> Ints:
    """Read positions of any size, also as R writes them (2e+05).

    Parameters
    ----------
    cells : array_like
    lines : sequence of int
        Each cell's line, for messages.
    label : str

    Returns
    -------
    ndarray of int64
        0 where the position is unknown.
    """
    cells = pd.Series(cells).reset_index(drop=True)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    odd = cells[np.isnan(values)]
    values[odd.index[odd.isna() | odd.astype(str).str.strip().isin(["", ".", "NA", "NaN", "#N/A"])]] = 0
    if len(bad := np.flatnonzero(~(np.abs(values) < LARGEST_POSITION) | (values != np.round(values)))):
        raise InputError(
            f"{label}, line {lines[bad[0]]}: position '{str(cells[bad[0]])[:40]}' is not a whole number of "
            "bases. Correct it, or write 0 for an unknown position."
        )
    return values.astype(np.int64)
