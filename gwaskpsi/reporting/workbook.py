"""Tables as an Excel workbook in which names stay text."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.styles import Font

from gwaskpsi.results.storage import atomic


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """Write a workbook.

    Parameters
    ----------
    sheets : mapping of str to DataFrame
        Each sheet's title and table.
    path : Path
    """
    book = Workbook()
    book.remove(book.active)
    bold = Font(bold=True)
    for title, frame in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "B2"
        for column, (name, values) in enumerate(frame.items(), start=1):
            header = sheet.cell(1, column)
            _fill(header, name)
            header.font = bold
            for row, value in enumerate(values, start=2):
                if pd.notna(value):
                    _fill(sheet.cell(row, column), value)
            longest = max(len(text) for text in [name, *values] if isinstance(text, str))
            sheet.column_dimensions[header.column_letter].width = min(max(longest, 9), 60) + 2
    with atomic(path) as file:
        book.save(file)


def _fill(cell: Cell, value: str | float) -> None:
    if isinstance(value, str):
        cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
        cell.data_type = "s"  # =1+1 is no formula
        cell.number_format = "@"  # SEP3 does not turn into a date when the cell is edited
    else:
        cell.value = value
        if isinstance(value, float):
            cell.number_format = "0.00E+00" if 0 < abs(value) < 1e-3 else "0.000"
