"""Typed tables of points: a probe's elements, an outline, or a stage's positions."""

import re
from pathlib import Path

import numpy as np

from ...data.units import UnitError, conversion_factor
from ..reading import FileError
from .headings import Heading
from .text import Table, read_table

AXIS = r"((pos|position|cent(er|re)|element|coord|coordinate) )?{axis}( .*)?"
_FACING = r"(n|d|dir|direction|normal|facing|orientation) ?{axis}"
_NUMBERED = r"({names})s?( (no|nr|num|number|id|index))?"
_CHANNEL = _NUMBERED.format(names="channel|chan|ch")
_ROW_NUMBER = _NUMBERED.format(
    names="element|elem|detector|sensor|transducer|point|vertex|index|idx|id|number|no|nr|n"
)
"""Where there is no column for the channel, the signals are in the order of this one."""
_NUMBER_IN_NAME = re.compile(r"([^\d.,+-]*)(\d+)(?:[.,]0+)?")
"""As in 7, 7.0 and E7."""


def mm_per_unit(path: Path, given: str | None, heading: Heading | None = None) -> float:
    """The mm in the unit that the user gives, or that a column's heading states."""
    try:
        from_user = conversion_factor(given.lower(), "mm") if given else None
    except UnitError as error:
        raise UnitError(f"The unit is {given!r}; give a length such as m, cm, mm or µm.") from error
    if heading is not None and heading.unit:
        from_file = heading.factor("mm")
        if from_file is None:
            raise FileError(
                f"{path}: the unit of {heading.text!r} is no length; give the positions in m, cm, "
                "mm or µm, under headings such as x_mm."
            )
        if from_user not in (None, from_file):
            raise FileError(
                f"{path} states {heading.unit} and you gave {given}; leave the unit out."
            )
        return from_file
    if from_user is None:
        raise FileError(
            f"{path} states no unit of length; head its columns x_mm and y_mm, or give the "
            "unit (m, cm, mm or µm) with the file, as in qpat probe FILE --unit mm."
        )
    return from_user


def read_typed_positions(path: Path, unit: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    """``(point, 2 or 3)`` in mm, and the ``(point, 3)`` directions that they face, if any.

    They are in the order of the column that numbers them, if there is one.
    """
    table = read_table(path, one_column=True)
    if not table.header:
        return _unheaded_positions(table, unit), None
    found = [table.find(axis, AXIS.format(axis=axis)) for axis in "xyz"]
    columns = [column for column in found if column is not None]
    if len(columns) < 2:
        raise FileError(f"{path} has no clear positions; head two columns x_mm and y_mm.")
    axes = [mm_per_unit(path, unit, table.header[n]) * table.numbers(n) for n in columns]
    numbering = _numbering_column(table)
    order = slice(None) if numbering is None else row_order(table, numbering)
    facing = [table.find(f"n{axis}", _FACING.format(axis=axis)) for axis in "xyz"]
    if None in (*found, *facing):
        table.note_unused([*columns, numbering], "x, y, z, channel and, with all three, nx, ny, nz")
        return np.column_stack(axes)[order], None
    table.note_unused([*columns, numbering, *facing], "x, y, z, nx, ny, nz and channel")
    directions = [table.numbers(column) for column in facing if column is not None]
    return np.column_stack(axes)[order], np.column_stack(directions)[order]


def _unheaded_positions(table: Table, unit: str | None) -> np.ndarray:
    if table.width not in (2, 3):
        raise FileError(f"{table.path} has no clear positions; head two columns x_mm and y_mm.")
    factor = mm_per_unit(table.path, unit)
    axes = [table.numbers(column) for column in range(table.width)]
    for column, values in enumerate(axes):
        counts = np.all(np.diff(np.sort(values)) == 1) and (column == 0 or values.min() in (0, 1))
        if counts and table.width == 3:
            raise FileError(
                f"Column {column + 1} of {table.path} may be channel numbers; head the columns, "
                "as in channel, x_mm, y_mm."
            )
    return factor * np.column_stack(axes)


def _numbering_column(table: Table) -> int | None:
    channel = table.find("the channel", _CHANNEL)
    if channel is not None:
        return channel
    column = table.find("the order of the rows", _ROW_NUMBER)
    return 0 if column is None and table.header[0].text in ("", "#") else column


def row_order(table: Table, column: int) -> np.ndarray:
    """The rows by rising number."""
    heading, prefixes = table.header[column].text, set()
    lines: dict[int, int] = {}
    for line, cell in zip(table.rows, table.text(column), strict=True):
        parts = _NUMBER_IN_NAME.fullmatch(cell)
        prefixes.add(parts[1] if parts else "")
        if parts is None or len(prefixes) > 1 or int(parts[2]) in lines:
            raise FileError(
                f"{table.path}, line {line}: {heading or 'the first column'} is {cell!r}; give "
                "each row a whole number of its own, in the order of the signals."
            )
        lines[int(parts[2])] = line
    numbers = list(lines)
    if not heading and numbers != sorted(numbers):
        raise FileError(
            f"The first column of {table.path} numbers the rows in another order than they are "
            "in; head it channel if that is the order of the signals, or else delete it."
        )
    return np.argsort(numbers)
