"""Numbers as people write them, with a decimal point or a decimal comma, and the codes for no value."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError

MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"})
AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 is one and a bit, or over a thousand
LARGEST_POSITION = 2**40


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def _ascii(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says NA or the like.

    Parameters
    ----------
    cell : str

    Returns
    -------
    bool
    """
    return cell.lower() in MISSING_WORDS


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark.

    Parameters
    ----------
    cell : str

    Returns
    -------
    bool
    """
    cell = _ascii(cell)
    return bool(_GRAMMARS["."].fullmatch(cell) or _GRAMMARS[","].fullmatch(cell))


def to_number(cell: str, mark: str = ".") -> float:
    """Read a cell as a number.

    Parameters
    ----------
    cell : str
    mark : {".", ","}, optional
        The decimal mark.

    Returns
    -------
    float
        NaN if it is not a number with that mark.
    """
    cell = _ascii(cell)
    return float(cell.translate(_PLAIN[mark])) if _GRAMMARS[mark].fullmatch(cell) else np.nan


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove: 1,5 and 1.234,5 prove the comma, 1,234 proves nothing.

    Parameters
    ----------
    cells : iterable of str

    Returns
    -------
    set of str
        Empty, or with `.`, `,` or both.
    """
    marked = [cell for cell in cells if "." in cell or "," in cell]
    # One point alone never proves the comma, which spares most files the second search.
    suspects = {".": marked, ",": [cell for cell in marked if "," in cell or cell.count(".") > 1]}
    return {
        mark
        for mark, other in (".,", ",.")
        if any(
            _GRAMMARS[mark].fullmatch(c) and not _GRAMMARS[other].fullmatch(c)
            for c in map(_ascii, suspects[mark])
        )
    }


def to_numbers(cells: list[str], mark: str) -> Floats:
    """`to_number` of each cell; through numpy, many times faster, if all are written plainly.

    Parameters
    ----------
    cells : list of str
    mark : {".", ","}
        The decimal mark.

    Returns
    -------
    ndarray
        NaN where a cell is not a number.
    """
    if mark == "." and re.fullmatch(r"[0-9.eE+-]*", "".join(cells)):
        with suppress(ValueError):
            return np.array(cells, float)
    return np.array([to_number(cell, mark) for cell in cells], float)


def parse_numbers(
    cells: list[str], place: Callable[[int], str], file_marks: Callable[[], set[str]], separator: str | None
) -> Floats:
    """Read a column of text as finite numbers.

    Parameters
    ----------
    cells : list of str
        Without the missing ones.
    place : callable
        The file, line and column of the cell with this index, for a message.
    file_marks : callable
        The decimal marks that the whole file proves. If neither the column nor the file proves one, it is
        the point, or between semicolons the comma.
    separator : str or None

    Returns
    -------
    ndarray
    """
    marks = decimal_marks(cells) or file_marks()
    if len(marks) != 1:
        commas, points = (sum(mark in cell for cell in cells) for mark in ",.")
        marks, other = {"," if commas > points else "."}, "." if separator == ";" else ","
        for index, cell in enumerate(cells if other == "," or points < len(cells) else ()):
            if other in cell and AMBIGUOUS.fullmatch(cell):
                raise InputError(
                    f"{place(index)}: '{cell}' may have a decimal mark or a thousands separator. Save the "
                    "numbers without thousands separators, as .xlsx or with tabs and decimal points."
                )
    values = to_numbers(cells, *marks)
    if len(bad := np.flatnonzero(~(np.abs(values) < 1e100))):
        cell, cure = cells[bad[0]], "Correct it, or name it in --missing if it stands for no value."
        mixed = is_number(cell) and np.isnan(values[bad[0]])
        cause = "has another decimal mark than the rest" if mixed else "is not a usable number"
        if cell.startswith("="):
            cause, cure = "is a formula with no stored value", "Open the file in a spreadsheet and save it."
        raise InputError(f"{place(bad[0])}: '{cell[:40]}' {cause} ({len(bad):,} such cells). {cure}")
    return values


def parse_positions(cells: pd.Series, label: str, name: str) -> pd.Series:
    """Read positions, written 16000000, 1.6e+07, 16,000,000 or 16.000.000.

    Parameters
    ----------
    cells : Series
        Text or numbers, indexed by line.
    label, name : str
        The file and the column, for a message.

    Returns
    -------
    Series of int64
    """

    def position(cell: str) -> float:
        if cell.isascii() and cell.isdigit():
            return float(cell)
        if AMBIGUOUS.fullmatch(cell):
            return float(re.sub("[.,]", "", cell))
        return to_number(cell, "," if decimal_marks([cell]) == {","} else ".")

    values = cells if cells.dtype.kind in "iuf" else [position(cell) for cell in cells]
    values = pd.Series(values, cells.index, float)
    bad = ~values.between(0, LARGEST_POSITION) | (values != values.round())
    if bad.any():
        raise InputError(
            f"{label}, line {cells.index[bad][0]}: the {name} '{cells[bad].iloc[0]!s:.40}' is not a position "
            f"in bases ({bad.sum():,} such lines). Correct or remove the line."
        )
    return values.astype(np.int64)
