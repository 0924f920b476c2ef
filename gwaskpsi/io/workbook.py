"""The cells of an .xlsx workbook."""

import io
import warnings
from typing import Any

from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.text import examples


def read_workbook(data: bytes, path: str, wanted: str | None, ledger: Ledger) -> list[list[Any]]:
    """Read one sheet of a workbook.

    Parameters
    ----------
    data : bytes
        The file's content.
    path : str
        Its name, for messages.
    wanted : str or None
        The sheet. By default, the first visible one with over half the rows of the longest.
    ledger : Ledger
        Told which sheet was read, if there was a choice.

    Returns
    -------
    list of list
        Rows of equal length. An error cell is None, and a formula with no stored value is its own text.
    """
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book, formulas = (load_workbook(io.BytesIO(data), True, data_only=flag) for flag in (True, False))
            sheets = {
                sheet.title: _rows(sheet, formulas[sheet.title])
                for sheet in book.worksheets
                if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible")
            }
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each have their own
        raise InputError(f"{path} is not a readable .xlsx workbook ({error}). Save it again.") from None
    filled = {name: rows for name, rows in sheets.items() if rows}
    if not filled:
        names = examples(book.sheetnames, 20)
        problem = "no data to show" if wanted in (None, *sheets) else f"no sheet {wanted}"
        raise InputError(f"{path} has {problem}. Its sheets are {names}.")
    longest = max(map(len, filled.values()))
    chosen = next(name for name, rows in filled.items() if 2 * len(rows) > longest)
    if len(filled) > 1:
        ledger.note(
            f"{path}: read the sheet '{chosen}' of {examples(filled)}. For another, give {path}#NAME."
        )
    return filled[chosen]


def _rows(values: Any, formulas: Any) -> list[list[Any]]:
    values.reset_dimensions()  # some programs state a wrong size
    formulas.reset_dimensions()
    rows = []
    for cells, typed in zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        row = [
            None
            if cell.data_type == "e"
            else text
            if cell.data_type == "n" and cell.value is None
            else cell.value
            for cell, text in zip(cells, typed, strict=True)
        ]
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    return [row + [None] * (width - len(row)) for row in rows]
