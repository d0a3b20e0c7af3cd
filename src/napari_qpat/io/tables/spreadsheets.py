"""Tables for spreadsheets: CSV or XLSX, by the file's name."""

from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import InputError
from ..writing import atomically, check_output
from .text import write_table

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".xlsx")
_MOST_ROWS = 2**20 - 1
"""A worksheet's, less one for the header."""


def export_table(table: "pd.DataFrame", path: str | Path) -> None:
    """Write a table with its header. Text stays text: no name becomes a formula or a link."""
    path = check_output(path, SUFFIXES)
    if path.suffix.lower() == ".csv":
        write_table(table, path)
    elif len(table) > _MOST_ROWS:
        raise InputError(f"The table has {len(table):,} rows, too many for XLSX; write CSV.")
    else:
        with atomically(path) as draft, draft.open("wb") as file:
            _write_workbook(table, file)


def _write_workbook(table: "pd.DataFrame", file: object) -> None:
    import pandas as pd
    from xlsxwriter import Workbook

    with Workbook(file, {"in_memory": True}) as book:
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for column, (name, values) in enumerate(table.items()):
            for row, cell in enumerate([str(name), *values.tolist()]):
                if isinstance(cell, str) or cell in (float("inf"), -float("inf")):
                    sheet.write_string(row, column, str(cell), text)
                elif not pd.isna(cell):
                    sheet.write(row, column, cell)
        sheet.autofit()
