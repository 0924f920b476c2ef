"""A table with a row for each sample or plot, and its columns as text or as numbers."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.frames import as_text, is_frame, read_frame
from gwaskpsi.io.layout import Joined, headed_table, join_by_id, table_without_ids
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import MISSING_WORDS, decimal_marks, is_number, parse_numbers, to_number
from gwaskpsi.io.samples import Roster, n_matched
from gwaskpsi.io.tables import HEAD_ROWS, read_grid
from gwaskpsi.io.text import examples
from gwaskpsi.settings import Settings

_PLINK_MISSING = -9
_NINES = re.compile(r"-?9{2,}(\.9+)?")
_TASSEL_TYPES = {"taxa", "data", "factor", "covariate"}


@dataclass(frozen=True)
class Sheet:
    """A table of traits or covariates, joined to the genotyped samples."""

    label: str
    separator: str | None
    cells: pd.DataFrame  # indexed by line, without the id columns; text, or a DataFrame's numbers
    samples: Ints  # of each row; -1 if it is not genotyped
    ids: np.ndarray  # of each row, as the table spells them
    n_samples: int
    missing: tuple[str, ...] | None
    types: dict[str, str] = field(default_factory=dict)  # by column, if TASSEL's header gives them
    lines: dict[str, Ints] = field(default_factory=dict)  # by column, if a long sheet was pivoted

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(self.cells.loc[:, self.cells.dtypes == "object"].to_numpy().ravel())

    @cached_property
    def subjects(self) -> Ints:
        """A number for each row, the same for the rows of one sample, whether it is genotyped or not."""
        return pd.factorize(np.where(self.samples >= 0, self.samples, -1 - pd.factorize(self.ids)[0]))[0]

    def place(self, name: str, row: int) -> str:
        """The file, line and column of a cell, for a message.

        Parameters
        ----------
        name : str
            The column.
        row : int
            A position in `cells`, from 0.

        Returns
        -------
        str
        """
        return f"{self.label}, line {self.lines.get(name, self.cells.index)[row]}, column {name}"

    def column(self, name: str) -> str:
        """The column that a user means by this name, in any letter case.

        Parameters
        ----------
        name : str

        Returns
        -------
        str
            The name as the table spells it. If none matches, or several do, an InputError is raised.
        """
        names = self.cells.columns
        alike = [name] if name in names else [other for other in names if other.lower() == name.lower()]
        if len(alike) != 1:
            from difflib import get_close_matches

            close = alike or get_close_matches(name, list(names))
            hint = f"Did you mean {examples(close)}?" if close else f"Its columns are {examples(names, 20)}."
            raise InputError(f"{self.label} has no column '{name}'. {hint}")
        return alike[0]

    def text(self, name: str) -> np.ndarray:
        """A column as text, empty where it says NA or the like, or has a code of --missing.

        Parameters
        ----------
        name : str

        Returns
        -------
        ndarray
            A str for each row.
        """
        codes = MISSING_WORDS | {code.lower() for code in self.missing or ()}
        return np.array(["" if cell.lower() in codes else cell for cell in as_text(self.cells[name])], object)

    def levels(self, name: str) -> np.ndarray:
        """`text`, with one spelling for the cells that differ only in letter case or a final point.

        Parameters
        ----------
        name : str

        Returns
        -------
        ndarray
            A str for each row.
        """
        cells = pd.Series(self.text(name), dtype=object)
        keys = cells.str.normalize("NFKC").str.casefold().str.rstrip(".")
        return keys.map(dict(sorted(set(zip(keys, cells, strict=True))))).to_numpy(object)

    def is_text(self, name: str) -> bool:
        """Whether a column came as text, which may yet spell numbers.

        Parameters
        ----------
        name : str

        Returns
        -------
        bool
        """
        return self.cells[name].dtype == object

    def numbers(self, name: str) -> Floats:
        """Read a column as numbers.

        Words such as NA become NaN, and so does each code in --missing. Without that option -9 does too, as
        in PLINK, unless other values lie on both sides of it: then it is refused. With the option, -9 is a
        measurement unless it is listed.

        Any other value that looks like a code for missing, such as an outlying -999, is refused with an
        InputError. Listing NA in --missing turns that check off.

        Parameters
        ----------
        name : str

        Returns
        -------
        ndarray
            A value for each row, NaN where missing.
        """
        if self.is_text(name):
            cells, values = self.text(name), np.full(len(self.cells), np.nan)
            rows = np.flatnonzero(cells != "")
            values[rows] = parse_numbers(
                cells[rows].tolist(), lambda i: self.place(name, rows[i]), lambda: self._marks, self.separator
            )
        else:
            values = self.cells[name].to_numpy(float, copy=True, na_value=np.nan)
            if len(rows := np.flatnonzero(np.abs(values) >= 1e100)):
                raise InputError(f"{self.place(name, rows[0])}: {values[rows[0]]} is not a usable number.")
        given = self.missing or ()
        values[np.isin(values, [to_number(code) for code in given])] = np.nan
        code = None if "NA" in map(str.upper, given) else _possible_code(values, self.missing is None)
        if code is not None:
            low, high = (end(values[values != code]) for end in (np.nanmin, np.nanmax))
            side = "far below" if code < low else "far above" if code > high else "among"
            before = "".join(f"{other}," for other in given)
            raise InputError(
                f"{self.place(name, int(np.argmax(values == code)))}: {code:.10g} lies {side} the "
                "other values "
                f"({low:g} to {high:g}). Pass --missing={before}{code:.10g} if it stands for no value, or "
                f"--missing={before}NA if it is a measurement."
            )
        return np.where((values == _PLINK_MISSING) & (self.missing is None), np.nan, values)

    def by_sample(self, values: Floats) -> Floats:
        """Average the rows of each genotyped sample.

        Parameters
        ----------
        values : ndarray
            One for each row, NaN where missing.

        Returns
        -------
        ndarray
            One for each genotyped sample; NaN if none of its rows has a value.
        """
        order = np.argsort(values)  # so that a mean's last digit owes nothing to the rows' order
        order = order[np.isfinite(values[order]) & (self.samples[order] >= 0)]
        totals, counts = (np.bincount(self.samples[order], w, self.n_samples) for w in (values[order], None))
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _possible_code(values: Floats, plink: bool) -> float | None:
    """A value that may be a measurement or may stand for none. PLINK's -9 is one only among the others."""
    levels, counts = np.unique(values[np.isfinite(values) & (values != _PLINK_MISSING)], return_counts=True)
    if len(levels) < 2:
        return None
    for end, inner, far in ((0, 1, -1), (-1, -2, 0)):
        code, repeated = float(levels[end]), counts[end] > 1
        gap, span = abs(code - levels[inner]), abs(levels[far] - levels[inner])
        if _NINES.fullmatch(f"{code:.10g}"):
            least = (0 if repeated else -code / 2) if code < 0 else span / 2 if repeated else code / 2 + span
            if gap > least:
                return code
        elif repeated and code.is_integer() and (len(levels) > 10 or code == 9):
            heaped = code < 0 and counts[end] > 2 * np.median(counts)
            if gap > (0.1 if heaped else 3) * span > 0:
                return code
    if (counts[levels == -999] > 3 * np.median(counts)).any():
        return -999
    return _PLINK_MISSING if plink and levels[0] < -9 < levels[-1] and _PLINK_MISSING in values else None


def read_sheet(source: Any, role: str, roster: Roster, settings: Settings, ledger: Ledger) -> Sheet:
    """Read the table of --pheno or --covar.

    Parameters
    ----------
    source : path, DataFrame or list of rows
    role : {"pheno", "covar"}
        Columns without names are called PHENO1, COVAR1 and so on.
    roster : Roster
    settings : Settings
    ledger : Ledger

    Returns
    -------
    Sheet
        The rows of genotyped samples. A trial keeps its other lines too, as they link its environments.
    """
    grid = None if is_frame(source) else read_grid(source, role, ledger)
    label, table = (grid.label, headed_table(grid, roster)) if grid else read_frame(source, role, ledger)
    if table.empty:
        raise InputError(f"{label} is empty.")
    joined = join_by_id(table, label, roster, with_values=True)
    matched = [name for name, row in zip(joined.ids, joined.found, strict=True) if row >= 0]
    # Unnamed numbers that repeat, or seldom match, may be counts or scores that meet numbered samples.
    by_chance, distinct = not joined.named and all(map(is_number, matched)), n_matched(joined.found)
    has_ids = not by_chance or distinct >= max(len(table) / 2, 0.9 * len(matched))
    unnamed_samples = not matched and roster.iid[0] == "unnamed_1"
    if settings.row_order and (unnamed_samples or not has_ids):
        if joined.named:
            table = joined.values
        elif grid:
            table = table_without_ids(grid, len(roster))
        if len(table) != len(roster):
            raise InputError(
                f"{label} has {len(table):,} rows of data, but --row-order needs one for each of the "
                f"{len(roster):,} samples of {roster.label}. Write NA for a sample without a value."
            )
        row_names = table.columns[0] == "" and any(table.columns)
        joined = Joined(table.iloc[:, int(row_names) :], roster.iid, np.arange(len(roster)), False)
    elif not matched or (by_chance and distinct < len(matched) and not any(table.columns[1:])):
        problem = f"{label}: its ids repeat. If they are ids, head their column IID."
        hint = " If it has no ids and its rows follow the genotypes' order, pass --row-order."
        raise InputError((problem if matched else roster.mismatch(label, joined.ids)) + hint * by_chance)
    roster.report(role, label, joined.ids, joined.found, ledger)

    names = pd.Index(
        [" ".join(name.split()) or f"{role.upper()}{i}" for i, name in enumerate(joined.values.columns, 1)],
        object,
    )
    if names.empty:
        raise InputError(f"{label} has ids but no values. Separate its columns by tabs, commas or spaces.")
    if len(repeated := names[names.duplicated()]):
        raise InputError(f"{label}: several columns are called {examples(repeated)}. Rename them.")
    top, separator = (grid.rows[:HEAD_ROWS], grid.separator) if grid else ([], None)
    typed = next((row for row in top if row[1:] and set(row[1:]) <= _TASSEL_TYPES), [])
    types, ids = dict(zip(names[::-1], typed[::-1], strict=False)), np.array(joined.ids, object)
    rows = (joined.found >= 0) | ((ids != "") & (role == "pheno" and bool(settings.environment)))
    cells = joined.values.set_axis(names, axis=1)[rows]
    return Sheet(label, separator, cells, joined.found[rows], ids[rows], len(roster), settings.missing, types)
