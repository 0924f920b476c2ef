"""Where the header and the ids are in a table of samples. The genotyped ids are the evidence."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.frames import as_text
from gwaskpsi.io.numbers import is_missing, is_number, to_number
from gwaskpsi.io.samples import Roster, is_row_number, n_matched
from gwaskpsi.io.tables import HEAD_ROWS, Grid, plain

YEAR = re.compile(r"(19|20)[0-9]{2}")
_EDGE = 30  # of a wide table, only so many columns at each end are searched for ids and names
_FID_NAMES = {"fid", "famid", "familyid"}
_ID_NAME = re.compile(
    r"i?id|name|taxa|taxon|eid|(sample|accession|individual|indiv|ind|line|strain|ecotype|genotype|subject"
    r"|animal|participant|variety|cultivar)s?(id|name)?"
)


def is_id_name(name: str) -> bool:
    """Whether a column's name is a usual one for samples' ids, such as IID or accession_id.

    Parameters
    ----------
    name : str

    Returns
    -------
    bool
    """
    return bool(_ID_NAME.fullmatch(plain(name)))


@dataclass(frozen=True)
class Joined:
    """A table whose rows have been matched to the genotyped samples."""

    values: pd.DataFrame  # the columns that are not ids, indexed by line
    ids: list[str]
    found: Ints  # each row's sample, or -1
    named: bool  # a header names the id column


def join_by_id(table: pd.DataFrame, label: str, roster: Roster, *, with_values: bool) -> Joined:
    """Join a table to the samples by the column that names most of them.

    A column counts triple if it matches with its FIDs, double if it is headed IID, and half if it holds
    numbers where no id is expected. If another fits as well and names other samples, the table is refused.

    Parameters
    ----------
    table : DataFrame
    label : str
        Its name in messages.
    roster : Roster
    with_values : bool
        Whether a column must remain beside the ids.

    Returns
    -------
    Joined
    """
    names, width = [plain(name) for name in table.columns], table.shape[1]
    named = [i for i, name in enumerate(names) if is_id_name(name)]
    family = next((i for i, name in enumerate(names) if name in _FID_NAMES), None)
    row_names = 0 if table.columns[0] == "" and any(names) else None
    order = [*named, *range(min(width, _EDGE)), width - 1, family or 0]
    cells = {i: as_text(table.iloc[:, i]) for i in order}
    # Where ids are expected, and each one's column of FIDs.
    expected = dict.fromkeys(named, family) or ({1: 0} if width > 1 + with_values else {}) | {0: None}

    found, scores = {}, {}
    for i in expected | cells:
        fids, likely = None if (f := expected.get(i)) is None else cells[f], i in (*expected, family)
        found[i] = rows = roster.find(cells[i], fids)
        paired = sum(pair in roster.by_pair for pair in zip(fids or (), cells[i], strict=False))
        weight = 3 if 2 * paired > (rows >= 0).sum() else 2 if names[i] == "iid" else 1.0
        if weight == 1 and i not in named and all(map(is_number, filter(None, cells[i][:HEAD_ROWS]))):
            measured = any("." in cell for cell in cells[i]) and 2 * n_matched(rows) < len(table)
            repeats, counter = n_matched(rows) < (rows >= 0).sum(), is_row_number(cells[i])
            if measured or (repeats and not likely) or (counter and named):
                rows[:] = -1  # these numbers equal some ids by chance
            weight = 1 if likely and not (counter and i == row_names) else 0.5
        scores[i] = weight * n_matched(rows)
    best = max(scores, key=scores.__getitem__) if any(scores.values()) else next(iter(named), 0)
    ours = found[best]
    for i, theirs in found.items() if scores[best] < 3 * n_matched(ours) else ():
        both, n_rows = (ours >= 0) & (theirs >= 0), (theirs >= 0).sum()
        better = n_rows > (ours >= 0).sum() and n_matched(theirs) >= n_matched(ours)
        rival = (i in named and names[best] != "iid") if best in named else i != row_names
        equal = rival and n_rows == n_matched(theirs) >= n_matched(ours) / 2
        if (better or equal) and 2 * (ours != theirs)[both].sum() > both.sum():
            one, two = (table.columns[k] or k + 1 for k in sorted((i, best)))
            raise InputError(
                f"{label}: either of its columns {one} and {two} could be the ids, and they name different "
                "samples. Head the right one IID, and remove the other."
            )
    fid = expected.get(best, family)
    if fid is not None and pd.Series(cells[fid])[ours >= 0].groupby(ours[ours >= 0]).nunique().max() > 1:
        fid = None  # it differs among a sample's rows, so it is a label such as a site
    kept = [i for i in range(width) if i not in (best, fid, row_names)]
    return Joined(table.iloc[:, kept], cells[best], ours, bool(named))


def table_without_ids(grid: Grid, n_samples: int) -> pd.DataFrame:
    """The table of a file that has a row for each of `n_samples` and no ids, as GEMMA's files do.

    Parameters
    ----------
    grid : Grid
    n_samples : int

    Returns
    -------
    DataFrame
        The cells, without any header rows.
    """
    headers = [i for i in range(min(HEAD_ROWS, len(grid.rows))) if _reads_as_names(grid.rows, i)]
    start = 1 if 0 in headers and len(grid.rows) == n_samples + 1 else max(headers, default=-1) + 1
    table = grid.table(start - 1 if start else None, start)
    if grid.separator == "," and list(table.columns[:-1]) == [""] and table.iloc[:, 1].str.isdigit().all():
        raise InputError(
            f"{grid.label}: '{','.join(table.iloc[0])}' may be one number or two. "
            "Use decimal points, or give both columns a name."
        )
    return table


def headed_table(grid: Grid, roster: Roster) -> pd.DataFrame:
    """Find the header of a table of samples, if it has one. A sample's row is never skipped.

    The header is the fullest row above the first sample that reads as names. A second row joins it if it
    is TASSEL's `<Header>`, or if it tells apart columns that share a name.

    Parameters
    ----------
    grid : Grid
    roster : Roster

    Returns
    -------
    DataFrame
        The rows below the header, indexed by line. Without a header the columns' names are empty.
    """
    top = grid.rows[:HEAD_ROWS]
    first = next((i for i, row in enumerate(top) if _names_sample(row, roster)), len(top))
    fullness, width = [len(set(row) - {""}) for row in top], grid.width
    ranks = {}
    for i, row in enumerate(top):  # titles, group names and units have fewer different cells than a header
        named = _heads_ids(top, i, roster) and (i <= first or fullness[i] > fullness[first])
        if len(row) >= width - 1 and (named or (i < first and _reads_as_names(grid.rows, i))):
            ranks[i] = fullness[i] + 1.5 * named, i < first, i
    if first and len(top[first - 1]) == width - 1 and all(map(is_number, top[first - 1])):
        ranks = ranks or {first - 1: (0, True, 0)}  # R writes no name above its row names
    full = (i for i in range(first) if len(top[i]) == width and fullness[i] >= min(width, 2))
    start = next(full, first if first < len(top) else 0)
    header = next((i for i, row in enumerate(top) if row[0].lower() == "<trait>"), None)
    if header is None and not ranks and not (start < first and _numbers_are_names(top[start:])):
        return grid.table(None, start)
    header = max(ranks, key=ranks.__getitem__, default=start) if header is None else header
    names, start = top[header], header + 1
    for row in top[start:first]:
        counts = Counter(names)
        unclear = [
            cell for name, cell in zip(names[1:], row[1:], strict=False) if not name or counts[name] > 1
        ]
        if len(row) == len(names) and (row[0] == "<Header>" or (not row[0] and unclear and all(unclear))):
            merged = pd.Series(names).replace("", None).ffill().fillna("")  # a cell over several columns
            names = (
                names[:1] + [f"{a}_{b}" if b else c for a, b, c in zip(merged, row, names, strict=True)][1:]
            )
        elif not row[0].startswith("<"):
            break
        start += 1
    return Grid(grid.label, None, grid.lines, [names, *grid.rows[1:]]).table(0, start)


def _names_sample(row: list[str], roster: Roster) -> bool:
    """Whether a row starts with a genotyped id, or has one that cannot be a measurement."""
    cells = [cell for cell in row[:_EDGE] + row[_EDGE:][-1:] if cell] or [""]
    words = cells[:1] + [cell for cell in cells[1:] if not is_number(cell)]
    return bool(
        roster.find(words).max() >= 0 or (len(cells) > 1 and roster.find(cells[1:2], cells[:1])[0] >= 0)
    )


def _heads_ids(top: list[list[str]], index: int, roster: Roster) -> bool:
    """Whether a row has a name such as IID or accession_id, which is neither a sample nor a category."""
    return any(
        roster.find([cell])[0] < 0
        and top.index(top[index]) == index
        and all(row == top[index] for row in top if cell in row)
        for cell in filter(is_id_name, top[index][:_EDGE] + top[index][-1:])
    )


def _reads_as_names(rows: list[list[str]], index: int) -> bool:
    """Whether a row has words above numbers or categories, which are met nowhere below it."""
    row, below = rows[index], rows[index + 1 : index + 1 + HEAD_ROWS]
    verdicts = []
    for back, cell in enumerate(row[: -_EDGE - 1 : -1], 1):  # from the right: R's header lacks its first cell
        column = [other[-back] for other in below if len(other) >= back]
        numeric = 2 * sum(is_number(other) or is_missing(other) for other in column) > len(column)
        if column and not is_missing(cell) and (numeric or 2 * len(set(column)) <= len(column)):
            verdicts.append(not is_number(cell) and cell not in column)
    return 2 * sum(verdicts) >= len(verdicts) > 0


def _numbers_are_names(rows: list[list[str]]) -> bool:
    """Whether the first row has an empty corner, years, or after a word whole or rising numbers."""
    corner, *cells = rows[0]
    numbers = [to_number(cell.replace(",", ".")) for cell in cells if is_number(cell)]
    years = [bool(YEAR.fullmatch(row[-1])) for row in rows]
    whole = "".join(cells).isdigit() and 2 * sum(row[-1].isdigit() for row in rows) < len(rows)
    series = (whole or (len(numbers) > 1 and min(np.diff(numbers)) > 0)) and not re.search("[0-9]", corner)
    return series or (years[0] and sum(years) == 1) or (not corner and all(row[0] for row in rows[1:]))
