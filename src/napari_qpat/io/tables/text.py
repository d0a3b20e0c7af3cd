"""Tables of numbers as people save them, and our own tables as CSV."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import warn
from ..reading import FileError, decoding, existing, read_text
from ..writing import atomically
from .headings import Heading, is_unit_row, with_unit
from .numbers import (
    MARKS,
    decimal_marks,
    is_number,
    open_mark,
    plain_floats,
    thousands_marks,
    to_float,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_BYTES = 20_000_000
"""Far more than any table of positions, spectra or tissues: a larger file is something else."""
_SEPARATORS = (";", "\t", "|", ", ")
"""A bare comma is not among them, since it may be a decimal one."""
_SAMPLED_LINES = 20
"""The last so many lines tell the separator. Titles and headers are further up."""
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]?\s*(?:[,;\t]|$|[-+.\d])|[0-9a-fA-F]{6}\s*[,;\t])")
"""A spreadsheet's error, such as #N/A or #DIV/0!, is a bad cell and no comment. Nor is a colour."""
_QUOTED = re.compile(r'"[^"]*"')
_COMMON_NAMES = {"x", "y", "z", "wavelength", "lambda", "label"}
"""A comment that names one of these, just above the rows, is their header, as NumPy writes it."""


@dataclass(frozen=True)
class Table:
    """Rows of text under a header, which is empty if the file has none."""

    path: Path
    header: list[Heading]
    rows: dict[int, list[str]]
    """By line number."""
    separator: str
    decimal_marks: set[str]
    thousands_marks: set[str]
    """Those that some cell of the file proves to be such."""
    remarks: tuple[str, ...] = ()
    """The comments, and the titles above the header."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(next(iter(self.rows.values())))

    def find(self, what: str, names: str) -> int | None:
        """The column whose name fits a regular expression. `what` is what a message calls it."""
        found = [n for n, heading in enumerate(self.header) if re.fullmatch(names, heading.name)]
        if len(found) > 1:
            listed = " and ".join(repr(self.header[column].text) for column in found)
            raise FileError(f"{self.path} has several columns for {what}, {listed}; keep one.")
        return found[0] if found else None

    def note_unused(self, used: Collection[int | None], understood: str) -> None:
        """Name the other columns, since one of them may have been meant to count."""
        unused = [
            repr(heading.text) if heading.text else str(column + 1)
            for column, heading in enumerate(self.header)
            if column not in used
        ]
        if unused:
            warn(f"{self.path}: column {', '.join(unused)} was not used; only {understood} are.")

    def filled(self, column: int) -> "Table":
        """The rows that have something in one column."""
        return replace(self, rows={n: cells for n, cells in self.rows.items() if cells[column]})

    def text(self, column: int) -> list[str]:
        """One column, as it was typed."""
        return [cells[column] for cells in self.rows.values()]

    def numbers(self, column: int) -> np.ndarray:
        """One column, with a decimal point or a decimal comma."""
        values = np.array(plain_floats(self.text(column)) or self._interpreted(column))
        if not np.isfinite(values).all():
            raise FileError(f"{self.path}: a number in column {column + 1} is too large.")
        return values

    def _interpreted(self, column: int) -> list[float]:
        cells = self.text(column)
        for line, cell in zip(self.rows, cells, strict=True):
            if not is_number(cell):
                raise FileError(f"{self.path}, line {line}: {cell!r} is not a number; correct it.")
        if len(decimal_marks(cells)) > 1:
            raise FileError(f"{self.path} mixes points and commas in column {column + 1}; use one.")
        unsettled = self._unsettled_marks(cells)
        values = []
        for line, cell in zip(self.rows, cells, strict=True):
            if (mark := open_mark(cell)) in unsettled:
                raise FileError(
                    f"{self.path}, line {line}: the {MARKS[mark]} of {cell} could mark thousands "
                    f"or decimals; write {cell.replace(mark, '')} or {cell}0."
                )
            values.append(to_float(cell, mark in self.thousands_marks))
        return values

    def _unsettled_marks(self, cells: list[str]) -> set[str]:
        """The marks that leave it open whether 1,794 or 1.794 is nearly two in this column."""
        unsettled = self.decimal_marks & self.thousands_marks
        if "," not in self.thousands_marks and self.decimal_marks != {","}:
            unsettled.add(",")
        # A point is a decimal one, unless the file looks as if it came from where commas are.
        beside_whole_numbers = self.separator == ";" and any(map(str.isdecimal, cells))
        is_proven = "." in self.decimal_marks | self.thousands_marks
        if not is_proven and ("," in self.decimal_marks or beside_whole_numbers):
            unsettled.add(".")
        return unsettled


def read_table(path: str | Path, one_column: bool = False) -> Table:
    """Read columns split by semicolons, tabs, commas or spaces.

    Blank rows and columns, ``#`` comments and any title above the header are passed over. A row of
    units joins the header above it. With `one_column`, a heading over single numbers is a table.
    """
    path = existing(path)
    with decoding(path):
        if path.stat().st_size > _MOST_BYTES:
            raise FileError(f"{path} is over {_MOST_BYTES // 10**6} MB; give a table of numbers.")
        lines = dict(enumerate(read_text(path).splitlines(), 1))
        lines = {n: line for n, line in lines.items() if line.strip(' \t;,"')}
        comments = {n: line for n, line in lines.items() if _COMMENT.match(line)}
        kept = {n: line for n, line in lines.items() if n not in comments}
        separator = find_separator(list(kept.values()))
        rows = {n: split_cells(line, separator) for n, line in kept.items()}
        first = next((n for n, cells in rows.items() if _is_data(cells)), None)
        is_single = one_column and all(not any(cells[1:]) for cells in rows.values())
        if is_single:
            first = next((n for n, cells in rows.items() if is_number(cells[0])), None)
        if first is None:
            raise FileError(f"{path} holds no rows of numbers; save the table as CSV in UTF-8.")
        preceding = [cells for n, cells in rows.items() if n < first]
        header = _single_heading(preceding) if is_single else _header(preceding)
        above = [line for n, line in comments.items() if n < first]
        if not header and above:
            header = _header_in_comment(split_cells(above[-1].lstrip("#"), separator))
    titles = [lines[n] for n, cells in rows.items() if n < first and sum(map(bool, cells)) == 1]
    rows = {n: cells for n, cells in rows.items() if n >= first}
    if header:
        _require_headed(path, header, rows, separator)
    width = max(map(len, rows.values()))
    rows = {n: _padded(cells, width) for n, cells in rows.items()}
    used = [column for column in range(width) if any(cells[column] for cells in rows.values())]
    if empty := [repr(text) for column, text in enumerate(header) if text and column not in used]:
        warn(f"{path}: column {', '.join(empty)} is empty.")
    every_cell = {cell for cells in rows.values() for cell in cells}
    return Table(
        path,
        [Heading.parse(header[column]) for column in used] if header else [],
        {n: [cells[column] for column in used] for n, cells in rows.items()},
        separator,
        decimal_marks(every_cell),
        thousands_marks(every_cell),
        (*comments.values(), *titles),
    )


def _header(above: list[list[str]]) -> list[str]:
    """The headings among the rows above the numbers. A row with one cell is a title."""
    header = above[-1] if above else []
    if len(above) > 1 and is_unit_row(header) and sum(map(bool, above[-2])) > 1:
        header = [with_unit(*pair) for pair in zip_longest(*above[-2:], fillvalue="")]
    return header if sum(map(bool, header)) > 1 else []


def _single_heading(above: list[list[str]]) -> list[str]:
    """The heading of a table's only column, with any unit in the row below it."""
    if len(above) > 1 and is_unit_row(above[-1]):
        return [with_unit(above[-2][0], above[-1][0])]
    return above[-1][:1] if above else []


def _header_in_comment(cells: list[str]) -> list[str]:
    names = {Heading.parse(cell).name for cell in cells}
    return _header([cells]) if names & _COMMON_NAMES else []


def _require_headed(
    path: Path, header: list[str], rows: dict[int, list[str]], separator: str
) -> None:
    """Refuse a row whose cells do not stand under the headings, or one would pass for another."""
    headed = [column for column, heading in enumerate(header) if heading]
    for line, cells in rows.items():
        if any(cells[headed[-1] + 1 :]) or (separator == " " and len(cells) != len(header)):
            raise FileError(
                f"{path}, line {line}, has {sum(map(bool, cells))} entries under {len(headed)} "
                "headings; head each column, and put no separator within a number or a name."
            )


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def find_separator(lines: list[str]) -> str:
    sample = [_QUOTED.sub("_", line) for line in lines[len(lines) // 2 :][-_SAMPLED_LINES:]]
    for mark in _SEPARATORS:
        if sample and all(mark in line.strip(" ") for line in sample):
            return mark[0]
    return " " if all(map(_is_spaced, sample)) else ","


def _is_spaced(line: str) -> bool:
    """Whether a line has several words, and commas only within numbers."""
    words = line.split()
    return len(words) > 1 and all("," not in word or is_number(word) for word in words)


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":  # a unit in brackets stays with its name
        found = re.findall(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]*\S*)?', line)
        return [cell.strip('"') for cell in found]
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _is_data(cells: list[str]) -> bool:
    """Whether a row has a number beside another cell, as no title or header does."""
    return len(cells) > 1 and any(map(is_number, cells))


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
