"""Tables that come with types, as DataFrames do. Only their ids and labels become text."""

import hashlib
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import AMBIGUOUS


def is_frame(source: Any) -> bool:
    """Whether an input is a DataFrame or a Series.

    Parameters
    ----------
    source : object

    Returns
    -------
    bool
    """
    return isinstance(source, pd.DataFrame | pd.Series)


def read_frame(source: pd.DataFrame | pd.Series, role: str, ledger: Ledger) -> tuple[str, pd.DataFrame]:
    """Take a DataFrame as a table, leaving its numbers as they are.

    Parameters
    ----------
    source : DataFrame or Series
        Its index counts as a column, unless it is the default.
    role : str
        The option that gave it, under which `ledger` keeps its checksum.
    ledger : Ledger

    Returns
    -------
    label : str
        A name for messages.
    table : DataFrame
        Indexed by line, with the header as line 1. Each column holds numbers or text.
    """
    frame = source.to_frame(role if source.name is None else source.name) if source.ndim == 1 else source
    keyed = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    names = [cell_text(name) for name in [*(frame.index.names if keyed else ()), *frame.columns]]
    table = pd.concat([frame.index.to_frame()] * keyed + [frame], axis=1, ignore_index=True)
    table = table.set_axis(np.arange(len(table)) + 2)
    for i in np.flatnonzero([dtype.kind not in "iuf" for dtype in table.dtypes]):
        table[i] = pd.Series([cell_text(value) for value in table[i]], table.index, object)
    digest = hashlib.sha256(repr(names).encode() + pd.util.hash_pandas_object(table).to_numpy().tobytes())
    ledger.checksums[role] = digest.hexdigest()
    return f"The {role} table", table.set_axis(pd.Index(names, object), axis=1)


def cell_text(value: Any) -> str:
    """A value of a workbook or a DataFrame as text: 7.0 is `7`, and a missing value is empty.

    Parameters
    ----------
    value : object

    Returns
    -------
    str
    """
    if isinstance(value, float | np.floating):
        text = "" if value != value else repr(float(value)).removesuffix(".0")
        return text + "0" * bool(AMBIGUOUS.fullmatch(text))  # a stored 1.234 is never a thousand
    return "" if value is None or value is pd.NA or value is pd.NaT else normalize("NFC", str(value)).strip()


def as_text(column: pd.Series) -> list[str]:
    """A column of a table as text, for ids and labels that a DataFrame holds as numbers.

    Parameters
    ----------
    column : Series
        If its dtype is object, it is taken to be text already.

    Returns
    -------
    list of str
    """
    return column.tolist() if column.dtype == object else [cell_text(value) for value in column.tolist()]
