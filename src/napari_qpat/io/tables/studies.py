"""A study's design, and its table of measurements, as people save them. Names stay text."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from ...errors import collecting_warnings
from ..reading import FileError, decoding, existing, read_text
from .numbers import is_number
from .text import Table, read_table

_MOST_BYTES = 5_000_000
"""Room for the design of tens of thousands of scans."""
_SEPARATORS = ",;\t| "
_OTHER_HEADINGS = {
    "scan": r"(scan|file|folder)_?(name|id|path)?|path|input",
    "group": r"group_(name|id)|treatment(_group)?|arm|cohort",
    "animal": r"(animal|mouse|rat|subject|patient|participant)_?(name|id|no|number)?",
    "visit": r"visit_(name|id|no|number)|time_?point|session|day|week",
}
"""What each column of a design may be called, if none has its own name."""
_NAMING_COLUMNS = ("scan", "group", "animal", "visit", "name", "layer", "unit", "note")
_NO_NUMBER = ("", "nan", "na", "n/a", "#n/a", "-")


def column_name(heading: str) -> str:
    """A heading in lower case, with its words joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def read_design_table(path: str | Path) -> dict[int, dict[str, str]]:
    """The rows of a design by their line, each with `scan`, `animal` and any other columns.

    Blank rows and columns, comments and any title above the header are passed over.
    """
    path = existing(path)
    with decoding(path, csv.Error):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods") or path.stat().st_size > _MOST_BYTES:
            raise FileError(f"{path} is no short table of text; save the design as CSV in UTF-8.")
        lines = read_text(path).splitlines(keepends=True)
        start, separator = _find_header(path, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        headings = list(map(_as_typed, next(reader)))
        rows = [(start + reader.line_num, list(map(_as_typed, row))) for row in reader]
    columns = _design_columns(path, headings)
    design = {}
    for line, cells in rows:
        if not any(cells) or cells == headings or _is_comment(cells):
            continue
        cells += [""] * (len(columns) - len(cells))
        if any(cell and not name for name, cell in zip_longest(columns, cells)):
            raise FileError(
                f"{path}, line {line}, has an entry under no heading; head each column, and put a "
                f"name that holds {separator!r} in quotes."
            )
        design[line] = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        for name in _OTHER_HEADINGS:
            if design[line].get(name) == "":
                raise FileError(f"{path}, line {line}, has no {name}; fill it in.")
    if not design:
        raise FileError(f"{path} has no rows; give it one for each scan.")
    return design


def _as_typed(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking -/- for a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", " ".join(cell.split()))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))


def _meanings(heading: str) -> list[str]:
    name = column_name(heading)
    return [own for own, other in _OTHER_HEADINGS.items() if re.fullmatch(f"{own}|{other}", name)]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The first line with a heading for the scan and one for the animal, and its separator."""
    for separator in _SEPARATORS:
        for number, line in enumerate(lines):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if {"scan", "animal"} <= {meaning for cell in cells for meaning in _meanings(cell)}:
                return number, separator
    raise FileError(
        f"{path} has no header with the columns scan and animal; head it scan,group,animal,visit."
    )


def _design_columns(path: Path, headings: list[str]) -> list[str]:
    columns = list(map(column_name, headings))
    for name, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise FileError(f"{path} has {count} columns called {name}; keep one.")
    for own in _OTHER_HEADINGS:
        fitting = [place for place, one in enumerate(headings) if own in _meanings(one)]
        if own in columns or not fitting:
            continue
        if len(fitting) > 1:
            listed = " or ".join(repr(headings[place]) for place in fitting)
            raise FileError(f"{path}: the {own} could be {listed}; head that column {own}.")
        columns[fitting[0]] = own
    return columns


def read_measurements(path: str | Path, value: str, names: Collection[str] = ()) -> pd.DataFrame:
    """A table such as study.csv. The column `value` must hold numbers, and `names` stay text."""
    with collecting_warnings():  # a column of notes may well be empty
        table = read_table(path)
    headings = [column_name(heading.text) for heading in table.header]
    if not headings or len(set(headings)) < len(headings):
        raise FileError(f"{table.path} needs a header that names each column once; correct it.")
    columns = {}
    for place, name in enumerate(headings):
        if name in ("", "unnamed_0") and place == 0:  # the numbers that pandas and R give the rows
            continue
        cells = pd.Series(map(_as_typed, table.text(place)), list(table.rows), object)
        stated = cells[~cells.str.lower().isin(_NO_NUMBER)]
        if name in (*_NAMING_COLUMNS, *names):
            columns[name] = cells
        elif len(stated) and stated.str.lower().isin(["true", "false"]).all():
            columns[name] = cells.str.lower().map({"true": True, "false": False})
        elif name in (value, "reliable_share") or stated.map(is_number).all():
            columns[name] = _numbers(table, place, stated).reindex(cells.index)
        else:
            columns[name] = cells
    return pd.DataFrame(columns).reset_index(drop=True)


def _numbers(table: Table, place: int, stated: pd.Series) -> pd.Series:
    rows = {line: table.rows[line] for line in stated.index}
    values = pd.Series(replace(table, rows=rows).numbers(place), stated.index, float)
    return values.astype(int) if stated.str.isdecimal().all() and values.max() < 2**53 else values
