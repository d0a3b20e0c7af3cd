"""Typed tables of poses: where a probe was for each frame, and how it was turned."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.poses import as_poses
from ..reading import FileError
from .positions import AXIS, mm_per_unit, row_order
from .text import Table, read_table

_TURN = "r|rot|rotation|angle|turn|theta"
_ANGLE = r"(({turn}) ?(about |around )?{axis}|{axis} ?({turn}))( in)?( deg\w*| rad\w*)?"
_SOME_ANGLE = re.compile(
    r"angle|rot|turn|tilt|theta|phi|roll|pitch|yaw|deg|°|rad\b|radian|^q[wxyz]"
)
_DEGREES_IN = {r"deg|°": 1.0, r"(?<![a-z])rad": 180 / np.pi}
_ENERGY = r"((pulse|laser) )?energy( .*)?"
_NUMBER = r"(frame|pose|pulse|step|shot|index|idx|number|no|nr|n)s?( (no|nr|num|number|id|index))?"
_HEADINGS = "x_mm, y_mm, z_mm, rx_deg, ry_deg or rz_deg"


@dataclass(frozen=True)
class PoseTable:
    """A row for each frame."""

    poses: np.ndarray
    """``(frame, 6)``, as in `data.poses`."""
    energy: np.ndarray | None


def read_poses(path: Path) -> PoseTable:
    """Shifts along any axes and angles about any. A column that is missing is all zeros."""
    table = read_table(path, one_column=True)
    turned = [table.find(f"r{a}", _ANGLE.format(turn=_TURN, axis=a)) for a in "xyz"]
    others = [replace(one, name="") if n in turned else one for n, one in enumerate(table.header)]
    moved = [replace(table, header=others).find(a, AXIS.format(axis=a)) for a in "xyz"]
    for column, heading in enumerate(table.header):
        if column not in turned and _SOME_ANGLE.search(heading.text.lower()):
            raise FileError(
                f"{path}: {heading.text!r} does not name the axis of a rotation; head each angle "
                "rx_deg, ry_deg or rz_deg."
            )
    if all(column is None for column in (*moved, *turned)):
        found = ", ".join(repr(heading.text) for heading in table.header) or "no headings"
        raise FileError(
            f"{path} has no clear poses under {found}; "
            "give each frame a row, with its number under frame, and "
            f"head the other columns {_HEADINGS}."
        )
    shifts_mm, angles_deg = np.zeros((2, len(table.rows), 3))
    for axis, (shift, angle) in enumerate(zip(moved, turned, strict=True)):
        if shift is not None:
            shifts_mm[:, axis] = _in_mm(table, shift)
        if angle is not None:
            angles_deg[:, axis] = _in_degrees(table, angle)
    energy, numbering = table.find("the energy", _ENERGY), table.find("the frame", _NUMBER)
    order = slice(None) if numbering is None else row_order(table, numbering)
    table.note_unused([*moved, *turned, energy, numbering], f"frame, energy and {_HEADINGS}")
    energies = None if energy is None else table.numbers(energy)[order]
    return PoseTable(as_poses(shifts_mm, angles_deg)[order], energies)


def _in_mm(table: Table, column: int) -> np.ndarray:
    heading = table.header[column]
    if not heading.unit:
        raise FileError(f"{table.path}: {heading.text!r} states no unit; head it as in x_mm.")
    return mm_per_unit(table.path, None, heading) * table.numbers(column)


def _in_degrees(table: Table, column: int) -> np.ndarray:
    heading = table.header[column].text
    for unit, degrees in _DEGREES_IN.items():
        if re.search(unit, heading.lower()):
            return degrees * table.numbers(column)
    raise FileError(f"{table.path}: {heading!r} states no unit; head it as in rz_deg or rz_rad.")
