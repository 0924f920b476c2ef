"""Sheets with several rows for a sample: replicates, plots in different environments, or a row a trait."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.layout import YEAR, is_id_name
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import is_number
from gwaskpsi.io.sheets import Sheet
from gwaskpsi.io.tables import plain
from gwaskpsi.io.text import examples
from gwaskpsi.settings import Settings

STATUS_WORDS = dict.fromkeys(("case", "affected", "yes", "true"), 1.0)
STATUS_WORDS |= dict.fromkeys(("control", "unaffected", "no", "false"), 0.0)
_NUMBERED = "(id|no|nr|num|number|name|code)?"
_REPLICATE = re.compile(rf"(rep|replicate|replication|obsunit|plot|iid){_NUMBERED}|plant(id|no)?")
_ENVIRONMENT = re.compile(rf"(env|environment|site|loc|location|year|season|trial|exp|experiment){_NUMBERED}")
_DESIGN = re.compile(rf"(i?block|row|col|column|range|tray|batch|treatment|trt|day|week|time){_NUMBERED}")
_VALUE = re.compile(r"(trait|phenotype|observation)?value")
_TRAIT_NAME = re.compile(
    r"(trait|phenotype|(observation)?variable|measure|measurement|parameter|character|attribute|key)?(name)?"
)


def label_columns(sheet: Sheet) -> list[str]:
    """Find the columns that say what a row is, and so are no traits.

    Parameters
    ----------
    sheet : Sheet

    Returns
    -------
    list of str
        Columns of text or of ids. Where samples repeat, also numbered years, sites, blocks and replicates.
    """
    n_rows = np.bincount(sheet.subjects)
    most = n_rows.max()

    def is_label(name: str) -> bool:
        short = plain(name)
        if name in sheet.types:
            return sheet.types[name] == "factor"
        if is_id_name(short) or short in ("replicateid", "replicate", "obsunitid"):
            return True
        if most == 1 and (not sheet.is_text(name) or all(map(is_number, sheet.cells[name].to_numpy()[:3]))):
            return False
        levels = set(cells := sheet.text(name)) - {"", "-9"}
        numbers = sum(is_number(cell) or cell[0] == "=" for cell in levels)
        if 2 * numbers <= len(levels) and not {cell.lower() for cell in levels} <= STATUS_WORDS.keys():
            return True
        if most == 1 or not levels:
            return False
        years = len(levels) < len(n_rows) / 4 and all(map(YEAR.fullmatch, levels))
        if years or any(kind.fullmatch(short) for kind in (_REPLICATE, _ENVIRONMENT, _DESIGN)):
            return True
        return 1 < len(levels) <= max(int(most), 12) and all(cells) and _is_crossed(cells, sheet.subjects)

    return list(filter(is_label, sheet.cells.columns))


def _is_crossed(cells: np.ndarray, subjects: Ints) -> bool:
    """Whether levels are spread over the samples more evenly than a trait's values could be."""
    codes, n_rows = pd.factorize(cells)[0], np.bincount(subjects)
    between = np.sum(np.bincount(subjects, codes - codes.mean()) ** 2 / n_rows) / len(n_rows)
    expected_ties = np.sum(n_rows * (n_rows - 1) / 2) * np.sum((np.bincount(codes) / len(codes)) ** 2)
    no_ties = len(set(zip(subjects, codes, strict=True))) == len(codes)
    return between < 0.2 * codes.var() or (no_ties and expected_ties >= 4)


def pivot_long(sheet: Sheet, ledger: Ledger) -> Sheet:
    """Give each trait a column, if the sheet has one column of traits' names and one of values.

    Parameters
    ----------
    sheet : Sheet
    ledger : Ledger

    Returns
    -------
    Sheet
        The same sheet, unless it is long.
    """
    naming = [name for name in sheet.cells.columns if _TRAIT_NAME.fullmatch(plain(name) or "-")]
    labels = label_columns(sheet) if naming else []
    values = [name for name in sheet.cells.columns if name not in labels] if naming else []
    headed = [name for name in values if _VALUE.fullmatch(plain(name))]
    within = np.zeros(len(sheet.ids)) if headed else sheet.subjects  # beside `value`, no sample need repeat
    key = next((name for name in naming if name in labels and _differs(sheet, name, [within])), None)
    if key is None or len(values := headed or values) != 1:
        return sheet
    long = pd.DataFrame({name: sheet.text(name) for name in labels}, dtype=object)
    traits = long.pop(key).to_numpy()
    # Units follow from the trait, and a record's number is its own: neither belongs to the sample's row.
    long = long.loc[:, (long.groupby(traits).nunique().max() > 1) & (long.nunique() < len(long))]
    group = long.groupby([sheet.subjects, *long.columns], sort=False).ngroup()
    row = pd.factorize(group * len(long) + group.groupby([group, traits]).cumcount())[0]
    column, names = pd.factorize(traits)
    first, text = np.unique(row, return_index=True)[1], sheet.is_text(values[0])
    wide = np.full((len(first), len(names)), "" if text else np.nan, object if text else float)
    lines = np.zeros(wide.shape, int)
    wide[row, column], lines[row, column] = sheet.cells[values[0]].to_numpy(), sheet.cells.index
    if clash := [name for name in names if not name or name in long]:
        raise InputError(
            f"{sheet.label}: column {key} calls a trait '{clash[0]}'. Give it a name of its own."
        )
    ledger.note(f"{sheet.label}: read as {len(names):,} traits, named in column {key} ({examples(names)}).")
    cells = pd.DataFrame(wide, sheet.cells.index[first], pd.Index(names, object), wide.dtype)
    cells = pd.concat([long.iloc[first].set_axis(cells.index), cells], axis=1)
    by_trait = dict(zip(names, lines.T, strict=True))
    return replace(sheet, cells=cells, samples=sheet.samples[first], ids=sheet.ids[first], lines=by_trait)


def check_repeats(
    sheet: Sheet, labels: list[str], given: list[str], settings: Settings, ledger: Ledger
) -> None:
    """Refuse rows of one sample that cannot be combined as the options ask.

    Parameters
    ----------
    sheet : Sheet
    labels : list of str
        Label columns. Rows that differ in one are not replicates.
    given : list of str
        The columns of --environment.
    settings : Settings
    ledger : Ledger
    """
    repeated = np.flatnonzero(pd.Index(sheet.samples).duplicated() & (sheet.samples >= 0))
    environment = [np.zeros(len(sheet.ids)), *map(sheet.levels, given)]
    factors = []
    for name in (name for name in labels if name not in given and not _REPLICATE.fullmatch(plain(name))):
        left_out = _ENVIRONMENT.fullmatch(plain(name)) and _differs(sheet, name, environment)
        if len(repeated) and _differs(sheet, name, [sheet.subjects, *([] if left_out else environment)]):
            factors.append(name)
        elif left_out:
            ledger.note(f"{sheet.label}: if {name} says where or when lines grew, add it to --environment.")
    if factors:
        wanted = ",".join(given + factors)
        raise InputError(
            f"{sheet.label}: rows of one sample differ in {examples(factors)} "
            f"({examples(pd.unique(sheet.text(factors[0])), 3)}), so they are not replicates. For the lines' "
            f"means adjusted for sites, years and blocks, pass --environment {shlex.quote(wanted)}. If the "
            "column names traits, head it 'trait' and their column 'value'; if it numbers replicates, "
            "'rep'; if it is a remark, remove it."
        )
    if len(repeated) and not (settings.average_replicates or settings.environment):
        same = np.flatnonzero(sheet.samples == sheet.samples[repeated[0]])
        raise InputError(
            f"{sheet.label}, lines {examples(sheet.cells.index[same])}: sample {sheet.ids[same[0]]} appears "
            f"{len(same)} times ({len(set(sheet.samples[repeated])):,} samples repeat). Remove the repeats, "
            "or pass --average-replicates."
        )


def _differs(sheet: Sheet, name: str, keys: list[np.ndarray]) -> bool:
    """Whether a label, other than a serial number, differs among rows that agree in the keys."""
    cells = pd.Series(sheet.levels(name), dtype=object)
    return not cells.is_unique and cells.mask(cells == "").groupby(keys).nunique().max() > 1
