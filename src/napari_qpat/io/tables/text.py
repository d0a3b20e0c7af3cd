"""Tables of numbers as people save them, and our own tables as CSV."""

import csv
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..reading import FileError, decoding, existing
from ..writing import atomically

if TYPE_CHECKING:
    import pandas as pd

_MOST_BYTES = 20_000_000
"""Far more than any table of positions, spectra or tissues: a larger file is something else."""
_SEPARATORS = (";", "\t", "|", ", ")
"""A bare comma is not among them, since it may be a decimal one."""
_SAMPLED_LINES = 20
"""The last so many lines tell the separator. Titles and headers are further up."""
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]?\s*(?:[,;\t]|$|[-+.\d]))")
"""A spreadsheet's error, such as #N/A or #DIV/0!, is a bad cell and no comment."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_UNIT_CELL = re.compile(r"[(\[]?\s*((1?/)?[cmnuµμ]?m(\^?-1|⁻¹)?|-|)\s*[)\]]?", re.IGNORECASE)
"""What a row of units has in each cell: a length, its inverse, a dash or nothing."""


@dataclass(frozen=True)
class Table:
    """Rows of text under a header, which is empty if the file has none."""

    path: Path
    header: list[str]
    rows: dict[int, list[str]]
    """By line number."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(next(iter(self.rows.values())))

    def find(self, *names: str) -> tuple[int, str] | None:
        """The column whose heading starts with one of these words, and its last word.

        That word, in lower case, is where a unit would be. It is empty if there is only one.
        """
        found = []
        for column, heading in enumerate(self.header):
            words = re.findall(r"[^\s_()\[\],/]+", heading.lower())
            if words and words[0] in names:
                found.append((column, words[-1] if len(words) > 1 else ""))
        if len(found) > 1:
            raise FileError(f"{self.path} has several columns for {names[0]}; keep one.")
        return found[0] if found else None

    def text(self, column: int) -> list[str]:
        """One column, as it was typed."""
        return [cells[column] for cells in self.rows.values()]

    def numbers(self, column: int) -> np.ndarray:
        """One column, with a decimal point or a decimal comma."""
        cells = [cell.replace("−", "-") for cell in self.text(column)]
        for line, cell in zip(self.rows, cells, strict=True):
            if not _NUMBER.fullmatch(cell):
                raise FileError(f"{self.path}, line {line}: {cell!r} is not a number; correct it.")
        if all(any(mark in cell for cell in cells) for mark in ".,"):
            raise FileError(f"{self.path} mixes points and commas in column {column + 1}; use one.")
        return np.array([float(cell.replace(",", ".")) for cell in cells])


def read_table(path: str | Path) -> Table:
    """Read columns split by semicolons, tabs, commas or spaces.

    Blank rows and columns, ``#`` comments and any title above the header are passed over. A row of
    units joins the header above it.
    """
    path = existing(path)
    with decoding(path):
        if path.stat().st_size > _MOST_BYTES:
            raise FileError(f"{path} is over {_MOST_BYTES // 10**6} MB; give a table of numbers.")
        lines = path.read_text("utf-8-sig", "replace").splitlines()
        kept = {
            n: line
            for n, line in enumerate(lines, 1)
            if line.strip(' \t;,"') and not _COMMENT.match(line)
        }
        separator = _find_separator(list(kept.values()))
        rows = {n: _cells(line, separator) for n, line in kept.items()}
    data = [n for n, cells in rows.items() if _is_data(cells)]
    if not data:
        raise FileError(f"{path} holds no rows of numbers; save the table as CSV in UTF-8.")
    above = [cells for n, cells in rows.items() if n < data[0]]
    rows = {n: cells for n, cells in rows.items() if n >= data[0]}
    width = max(map(len, rows.values()))
    if len(above) > 1 and all(map(_UNIT_CELL.fullmatch, above[-1])):
        pairs = zip_longest(*above[-2:], fillvalue="")
        above.append([f"{name} {unit.strip('-–')}".strip() for name, unit in pairs])
    header = _padded(above[-1] if above else [], width)
    rows = {n: _padded(cells, width) for n, cells in rows.items()}
    used = [column for column in range(width) if any(cells[column] for cells in rows.values())]
    header = [header[column] for column in used]
    rows = {n: [cells[column] for column in used] for n, cells in rows.items()}
    is_title = sum(map(bool, header)) <= 1
    return Table(path, [] if is_title else header, rows)


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _find_separator(lines: list[str]) -> str:
    sample = lines[len(lines) // 2 :][-_SAMPLED_LINES:]
    for mark in _SEPARATORS:
        if sample and all(mark in line.strip() for line in sample):
            return mark[0]
    is_spaced = all(re.search(r"\d\s+[-+\d]", line) for line in sample)
    return " " if is_spaced else ","


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(r"\S+(?:\s+[(\[]\S+)?", line)  # a unit in brackets stays with its name
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _is_data(cells: list[str]) -> bool:
    """Whether a row starts with a number or is half numbers, as no title or header does."""
    numeric = [bool(_NUMBER.fullmatch(cell.replace("−", "-"))) for cell in cells if cell]
    return len(cells) > 1 and any(numeric) and (numeric[0] or 2 * sum(numeric) >= len(numeric))


def as_text(table: "pd.DataFrame", separator: str = ",") -> str:
    """A table with its header, in which a spreadsheet takes no text for a formula."""

    def inert(cell: object) -> object:
        formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if formula else cell

    text = table.select_dtypes(exclude="number")
    table = table.assign(**{name: column.map(inert) for name, column in text.items()})
    return table.to_csv(index=False, sep=separator, float_format="%.7g", lineterminator="\n")


def write_table(table: "pd.DataFrame", path: str | Path) -> None:
    """Write CSV."""
    with atomically(path) as draft:
        draft.write_text(as_text(table), "utf-8")
