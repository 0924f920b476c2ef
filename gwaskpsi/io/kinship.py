"""A kinship matrix: a square table with ids, PLINK's .rel or GCTA's .grm.bin."""

import os
import re
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.frames import as_text, read_frame
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import is_number, to_numbers
from gwaskpsi.io.samples import Roster, is_row_number, n_matched
from gwaskpsi.io.tables import Rows, is_path, read_rows
from gwaskpsi.io.text import checksum, examples, read_text

_WITH_ID_FILE = re.compile(r"(.*\.(?:rel|grm))(?:\.gz|\.zst|\.sp|\.id|\.bin|\.N\.bin)?")
_NOT_READ = {
    ".rel.zst": "is compressed with Zstandard. Unzip it first: unzstd {path}",
    ".grm.sp": "is GCTA's sparse matrix, which is not read. Give the .grm.bin that it was made from.",
    **dict.fromkeys(
        (".grm", ".grm.gz", ".grm.zst"),
        "lists the pairs as text, which is not read. Write a .grm.bin: plink2 --make-grm-bin, or "
        "gcta --grm-gz PREFIX --make-grm.",
    ),
}


@dataclass(frozen=True, eq=False)
class Kinship:
    """A symmetric matrix, and where the genotyped samples are in it."""

    matrix: Floats
    rows: Ints  # of each genotyped sample, or -1

    def among(self, samples: Ints) -> Floats:
        """Cut out the kinship of some samples.

        Parameters
        ----------
        samples : ndarray of int
            Indices of genotyped samples.

        Returns
        -------
        ndarray
            float64, samples x samples.
        """
        return self.matrix[np.ix_(self.rows[samples], self.rows[samples])].astype(float, copy=False)


def read_kinship(source: Any, roster: Roster, row_order: bool, ledger: Ledger) -> Kinship:
    """Read --kinship, and join it to the samples.

    Parameters
    ----------
    source : path, DataFrame or ndarray
    roster : Roster
    row_order : bool
        Whether a matrix without ids may be taken to be in the genotypes' order.
    ledger : Ledger

    Returns
    -------
    Kinship
    """
    if is_path(source) and (stem := _stem(os.fspath(source))):
        fids, ids = _read_ids(f"{stem}.id")
        label, matrix = _beside_ids(stem, os.fspath(source), len(ids), ledger)
        found = roster.find(ids, fids)
    else:
        if isinstance(source, pd.DataFrame | np.ndarray):
            label, table = read_frame(pd.DataFrame(source), "kinship", ledger)
            matrix, down, across = _square_frame(label, table)
        else:
            label, _, rows = read_rows(source, "kinship", ledger)
            matrix, down, across = _square_table(label, rows)
        if down and sorted(down) == sorted(across):
            place = {name: column for column, name in enumerate(across)}
            matrix = matrix[:, [place[name] for name in down]]
        # One side may be numbered, or spelt as R spells names. Symmetry shows if it has the other's order.
        sides = [side for side in (down, across) if side and not _is_numbering(side, roster)]
        ids = max(sides, key=lambda side: (not is_row_number(side), n_matched(roster.find(side))), default=[])
        if not ids and not (row_order and len(matrix) == len(roster)):
            raise InputError(
                f"{label} is {len(matrix):,} x {len(matrix):,} without ids. Put the ids in its first row or "
                f"column; or pass --row-order, if it has the {len(roster):,} genotyped samples in their "
                "order."
            )
        ids, found = (ids, roster.find(ids)) if ids else (roster.iid, np.arange(len(roster)))
    if found.max() < 0:
        raise InputError(roster.mismatch(label, ids))
    if n_matched(found) < (found >= 0).sum():
        twice = np.flatnonzero(np.bincount(found[found >= 0]) > 1)
        raise InputError(
            f"{label} has the same sample twice: {examples(roster.iid[i] for i in twice)}. Keep one."
        )
    roster.report("kinship", label, ids, found, ledger)
    used = np.flatnonzero(found >= 0)
    rows_of = np.full(len(roster), -1)
    rows_of[found[used]] = np.arange(len(used))
    return Kinship(_checked(matrix[np.ix_(used, used)], [ids[i] for i in used], label), rows_of)


def _stem(path: str) -> str | None:
    """`x.rel` or `x.grm`, if the path is one of their files or the prefix `x`."""
    if named := _WITH_ID_FILE.fullmatch(path):
        plain_table = path.endswith((".grm", ".grm.gz")) and not os.path.exists(f"{named[1]}.id")
        return None if plain_table and os.path.exists(path) else named[1]
    stems = (path + kind for kind in (".grm", ".rel") if os.path.exists(f"{path}{kind}.id"))
    return None if os.path.exists(path) else next(stems, None)


def _read_ids(path: str) -> tuple[list[str] | None, list[str]]:
    """The FIDs, if given, and the IIDs of a .id file. Its only header is PLINK 2's #FID or #IID."""
    rows = [line.split() for line in read_text(path).split("\n") if line.strip()]
    header = rows.pop(0)[0] if rows and rows[0][0] in ("#FID", "#IID") else ""
    if len({len(row) for row in rows}) != 1:
        raise InputError(f"{path} must have a sample on each line, as FID and IID or as IID. Write it again.")
    first = [row[0] for row in rows]
    return (None, first) if header == "#IID" or len(rows[0]) == 1 else (first, [row[1] for row in rows])


def _is_numbering(names: list[str], roster: Roster) -> bool:
    """Whether names are pandas' 0, 1, 2 or R's V1, V2, V3, and not the samples' ids."""
    numbered = is_row_number([name.lstrip("VX") for name in names])
    return (
        numbered and roster.find(names[:1])[0] < 0 and (names[0] == "0" or int(roster.find(names).max()) < 0)
    )


def _beside_ids(stem: str, given: str, n: int, ledger: Ledger) -> tuple[str, Floats]:
    """A square or a lower triangle, as text or as raw little-endian floats."""
    choices = [f"{stem}.bin"] if stem.endswith(".grm") else [stem, f"{stem}.gz", f"{stem}.bin"]
    path = given if given in choices else next(filter(os.path.exists, choices), choices[0])
    for other in () if os.path.exists(path) else (given, *(stem + end for end in ("", ".gz", ".zst", ".sp"))):
        cause = next((text for end, text in _NOT_READ.items() if other.endswith(end)), None)
        if cause and os.path.exists(other):
            raise InputError(f"{other} {cause.format(path=other)}")
    triangle = n * (n + 1) // 2
    if path.endswith(".bin"):
        try:
            sizes = {count * width: width for count in (triangle, n * n) for width in (8, 4)}
            width = sizes.get(os.path.getsize(path)) if stem.endswith(".rel") else 4
            values = np.fromfile(path, f"<f{width}") if width else np.empty(0)
            ledger.checksums["kinship"] = checksum([path])
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    else:
        _, _, rows = read_rows(path, "kinship", ledger)
        values = np.concatenate([np.empty(0), *(_numbers(cells) for _, cells in rows)])
    if len(values) == triangle:
        matrix = np.zeros((n, n), values.dtype)
        matrix[np.tri(n, dtype=bool)] = values
    elif len(values) == n * n and stem.endswith(".rel"):
        matrix = values.reshape(n, n)
    else:
        raise InputError(
            f"{path} does not have the size that the {n:,} samples of {stem}.id need. Write both again."
        )
    return path, matrix if np.triu(matrix, 1).any() else matrix + np.tril(matrix, -1).T


def _numbers(cells: list[str]) -> Floats:
    return to_numbers(cells, "," if any("," in cell for cell in cells) else ".")


def _square_frame(label: str, table: pd.DataFrame) -> tuple[Floats, list[str], list[str]]:
    """The matrix of a table from `read_frame`, and the names down and across it."""
    n, extra = len(table), table.shape[1] - len(table)
    if n < 2 or extra not in (0, 1, 2):
        raise _not_square(label, *table.shape)
    matrix = table.iloc[:, extra:].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    return matrix, as_text(table.iloc[:, extra - 1]) if extra else [], list(table.columns[extra:])


def _square_table(label: str, rows: Rows) -> tuple[Floats, list[str], list[str]]:
    """The matrix of a file, and the names down and across it. The shape tells which of them it has."""
    head = list(islice(rows, 2))
    while len(head) == 2 and 2 * sum(map(bool, head[0][1])) < len(head[1][1]) + (len(head[1][1]) == 1):
        head = [head[1], *islice(rows, 1)]  # a title
    if len(head) < 2:
        raise InputError(f"{label} has fewer than two rows. Give a square table with a row for each sample.")
    top, width = head[0][1], len(head[1][1])
    firsts, body = [], []
    for line, cells in chain(head[1:], rows):
        if len(cells) != width:
            raise InputError(
                f"{label}, line {line}: {len(cells):,} cells where {width:,} were expected. Mend it."
            )
        firsts.append(cells[0])
        body.append(_numbers(cells[1:]))
    rest, n = np.array(body), len(body)
    corner = top[:-n]  # a number there is the first entry of a matrix without ids
    if n == width - 1 and len(top) in (n, width) and not any(map(is_number, corner)):
        return rest, firsts, top[-n:]
    if len(top) == width:
        if n == width:
            return np.column_stack([_numbers(firsts), rest]), [], top
        rest, firsts = np.vstack([_numbers(top[1:]), rest]), [top[0], *firsts]
        if n == width - 2:
            return rest, firsts, []
        if n == width - 1:
            return np.column_stack([_numbers(firsts), rest]), [], []
    raise _not_square(label, n + 1, width)


def _not_square(label: str, n_rows: int, width: int) -> InputError:
    return InputError(
        f"{label}: its {n_rows:,} rows of {width:,} cells are not a square matrix with the same ids across "
        "and down. Give such a table, PLINK's .rel or GCTA's .grm.bin."
    )


def _checked(matrix: Floats, ids: list[str], label: str) -> Floats:
    def refuse(bad: Any, cause: str) -> None:
        if bad.any():
            i, j = np.unravel_index(np.argmax(bad), bad.shape)
            raise InputError(f"{label}: the entry for {ids[i]} and {ids[j]} {cause}")

    refuse(
        ~(np.abs(matrix) < 1e30), "is not a number. Remove the samples that lack values, or compute it again."
    )
    diagonal, tolerance = np.diag(matrix), 1e-4 * np.abs(matrix).max()
    refuse(np.diag(diagonal <= 0), "is not positive. Give similarities, not distances.")
    refuse(np.abs(matrix - matrix.T) > tolerance, "differs from its mirror image. Give a symmetric matrix.")
    return (matrix + matrix.T) / 2
