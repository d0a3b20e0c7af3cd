"""Probes by name, from a table of positions, and in our own JSON files."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ..data.probe import Probe
from ..errors import InputError
from .containers.members import arrays, container_kind
from .containers.stored import Array
from .reading import existing, reading
from .tables.text import MM_PER_UNIT, read_table
from .versions import versioned_json
from .writing import write_json

VERSION = 1
_STORED_MM = {"positions_mm": 1.0, "positions_m": 1e3, "transducerPos": 1e3}
"""Arrays of positions whose name gives their unit, with the mm in it. The last is OADAT's."""


def _band(center_mhz: float, bandwidth: float, width_mm: float | None = None) -> dict[str, Any]:
    return {
        "center_frequency_mhz": center_mhz,
        "bandwidth": bandwidth,
        "element_width_mm": width_mm,
    }


PRESETS = {
    probe.name.lower(): probe
    for probe in (
        Probe.arc(256, 40.5, 270, name="inVision-256", **_band(5.0, 0.6)),
        Probe.line(128, 0.108, name="L22-8v", **_band(15.625, 0.86, 0.0703)),
        Probe.line(256, 0.108, name="L22-8v-256", **_band(15.625, 0.86, 0.0703)),
        Probe.line(128, 0.3, name="L11-5v", **_band(7.6, 0.77, 0.27)),
        Probe.line(192, 0.2, name="L12-3v", **_band(7.54, 0.93, 0.17)),
    )
}
"""Nominal figures; a measured response and positions are better."""


def read_probe(source: str | Path, unit: str | None = None) -> Probe:
    """A preset by name, a file from `write_probe`, or a table of positions.

    A table has a row per channel, in the order of the signals. Its columns are ``x`` and ``y``
    or ``z``, with the unit in their headings, as in ``x_mm`` or ``x (m)``; otherwise give `unit`.
    It may be text, or an array in a MATLAB, NumPy or HDF5 file.
    """
    if str(source).lower() in PRESETS:
        return PRESETS[str(source).lower()]
    if not Path(source).expanduser().exists():
        names = ", ".join(probe.name for probe in PRESETS.values())
        raise InputError(f"{source} is neither a file nor a preset; the presets are {names}.")
    path = existing(source)
    with reading(path):
        if path.suffix.lower() != ".json":
            return Probe.in_plane(read_positions(path, unit), name=path.stem)
        return Probe(**versioned_json(path, "qpat_probe", VERSION, "make one with qpat probe"))


def write_probe(probe: Probe, path: str | Path) -> None:
    """Save a probe, whole, as JSON."""
    write_json({"qpat_probe": VERSION} | probe_fields(probe), path)


def probe_fields(probe: Probe) -> dict[str, Any]:
    """The arguments that make this probe."""
    return {field.name: getattr(probe, field.name) for field in fields(probe)}


def stored_positions(found: Mapping[str, Array]) -> np.ndarray | None:
    """``(point, 2 or 3)`` in mm, from the array whose name says that it holds positions."""
    name = next((name for name in _STORED_MM if name in found), None)
    return None if name is None else _STORED_MM[name] * _points(found[name])


def _points(array: Array) -> np.ndarray:
    if array.ndim != 2 or min(array.shape) not in (2, 3) or max(array.shape) <= 3:
        raise InputError(f"The positions have shape {array.shape}; give points × 2 or 3.")
    return np.array(array, float) if array.shape[1] <= 3 else np.array(array, float).T


def _scale(path: Path, unit: str | None, stated: str = "") -> float:
    """The mm in the unit that the file states or the user gives."""
    given = MM_PER_UNIT.get(unit.lower()) if unit else None
    if unit and not given:
        raise InputError(f"The unit is {unit!r}; give m, cm, mm or um.")
    if stated in MM_PER_UNIT and given and given != MM_PER_UNIT[stated]:
        raise InputError(f"{path} states {stated} and you gave {unit}; leave the unit out.")
    if (scale := given or MM_PER_UNIT.get(stated)) is None:
        raise InputError(
            f"{path} states no unit of length; head its columns x_mm and y_mm, or give the "
            "unit (m, cm, mm or um) to qpat probe --unit."
        )
    return scale


def _array_positions(path: Path, unit: str | None) -> np.ndarray:
    found = arrays(path)
    if (positions := stored_positions(found)) is not None:
        return positions
    fitting = [a for a in found.values() if a.ndim == 2 and min(a.shape) in (2, 3)]
    if len(fitting) != 1:
        raise InputError(f"{path} has no clear positions; name one array positions_mm.")
    return _scale(path, unit) * _points(fitting[0])


def read_positions(path: str | Path, unit: str | None = None) -> np.ndarray:
    """A table of points as ``(point, 2 or 3)`` in mm."""
    path = existing(path)
    with reading(path):
        if container_kind(path) and path.suffix.lower() not in (".csv", ".txt", ".tsv", ".xlsx"):
            return _array_positions(path, unit)
    table = read_table(path)
    if table.header:
        columns = [found for axis in "xyz" if (found := table.find(axis))]
    else:
        columns = [(column, "") for column in range(len(next(iter(table.rows.values()))))]
    if len(columns) not in (2, 3):
        raise InputError(f"{path} has no clear positions; head two columns x_mm and y_mm.")
    axes = [_scale(path, unit, stated) * table.numbers(column) for column, stated in columns]
    if not table.header and np.all(np.diff(table.numbers(0)) == 1) and len(axes) == 3:
        raise InputError(f"The first column of {path} may be channel numbers; head the columns.")
    return np.column_stack(axes)
