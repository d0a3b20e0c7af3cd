"""Probes by name, from a table of positions, and in our own JSON files."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..data.probe import Probe
from ..data.probe_shape import unused_axes
from ..errors import InputError
from .containers.members import arrays, container_kind
from .containers.stored import Array
from .reading import FileError, decoding, existing
from .tables.positions import mm_per_unit, read_typed_positions
from .versions import versioned_json
from .writing import write_json

VERSION = 2
"""Version 1 is the same, without `facing`."""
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
    """Load a probe: a preset, a file from `write_probe`, or a table of positions.

    Parameters
    ----------
    source
        A preset (inVision-256, L22-8v, L22-8v-256, L11-5v or L12-3v, in any letter case) or a
        file. A table has a row per channel, in the order of the signals or numbered in a column
        ``channel``. It has two or three of ``x``, ``y`` and ``z``, with the unit in their
        headings, as in ``x_mm`` or ``x (m)``. With all three, ``nx``, ``ny`` and ``nz`` may give
        the direction that each element faces. It may be text, or an array in a MATLAB, NumPy or
        HDF5 file.
    unit
        The unit of length of a table that states none, such as "m", "cm", "mm" or "µm".

    Returns
    -------
    Probe
        With its positions in mm. A table gives no frequency band.

    Examples
    --------
    >>> from pathlib import Path
    >>> import napari_qpat as qpat
    >>> len(qpat.read_probe("L11-5v"))
    128
    >>> _ = Path("elements.csv").write_text("x (cm),y (cm)\\n-1,0\\n0,0\\n1,0\\n")
    >>> qpat.read_probe("elements.csv").x_mm.tolist()
    [-10.0, 0.0, 10.0]
    """
    if str(source).lower() in PRESETS:
        return PRESETS[str(source).lower()]
    if not Path(source).expanduser().exists():
        names = ", ".join(probe.name for probe in PRESETS.values())
        raise InputError(f"{source} is neither a file nor a preset; the presets are {names}.")
    path = existing(source)
    with decoding(path):
        if path.suffix.lower() != ".json":
            positions_mm, facing = _positions_and_facing(path, unit)
            return Probe.from_positions(positions_mm, facing=facing, name=path.stem)
        return probe_from_dict(
            versioned_json(path, "qpat_probe", VERSION, "make one with qpat probe")
        )


def write_probe(probe: Probe, path: str | Path) -> None:
    """Save a probe, whole, for `read_probe` and for the answer `probe`.

    Parameters
    ----------
    probe
        Its positions, directions, band and impulse response are all kept.
    path
        It ends in ``.json``.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> ring = qpat.Probe.arc(elements=64, radius_mm=40)
    >>> qpat.write_probe(ring, "ring.json")
    >>> qpat.read_probe("ring.json") == ring
    True
    """
    write_json({"qpat_probe": VERSION} | probe.to_dict(), path)


def probe_from_dict(stated: Mapping[str, Any]) -> Probe:
    """The probe that `Probe.to_dict` gave, or that a user typed in that form."""
    required = ("x_mm", "y_mm")
    optional = [name for name in inspect.signature(Probe).parameters if name not in required]
    if not set(required) <= set(stated) <= {*required, *optional}:
        raise InputError(f"probe needs x_mm and y_mm, and may have {', '.join(optional)}.")
    return Probe(**stated)


def stored_positions(found: Mapping[str, Array]) -> np.ndarray | None:
    """``(point, 2 or 3)`` in mm, from the array whose name says that it holds positions."""
    name = next((name for name in _STORED_MM if name in found), None)
    return None if name is None else _STORED_MM[name] * _points(found[name])


def _points(array: Array) -> np.ndarray:
    if array.ndim != 2 or min(array.shape) not in (2, 3) or max(array.shape) <= 3:
        raise InputError(f"The positions have shape {array.shape}; give points × 2 or 3.")
    return np.array(array, float) if array.shape[1] <= 3 else np.array(array, float).T


def _array_positions(path: Path, unit: str | None) -> np.ndarray:
    found = arrays(path)
    if (positions := stored_positions(found)) is not None:
        return positions
    fitting = [a for a in found.values() if a.ndim == 2 and min(a.shape) in (2, 3)]
    if len(fitting) != 1:
        raise FileError(f"{path} has no clear positions; name one array positions_mm.")
    return mm_per_unit(path, unit) * _points(fitting[0])


def read_outline(path: str | Path) -> np.ndarray:
    """A polygon as ``(corner, 2)`` in mm. Of three axes, the constant one is dropped."""
    corners = read_positions(path)
    if corners.shape[1] == 2:
        return corners
    if not (unused := unused_axes(corners)):
        raise FileError(
            f"The outline in {path} varies along x, y and z; give its corners in the imaging "
            "plane, as x_mm and y_mm."
        )
    return np.delete(corners, unused[0], axis=1)


def read_positions(path: str | Path, unit: str | None = None) -> np.ndarray:
    """A table of points as ``(point, 2 or 3)`` in mm."""
    positions_mm, _ = _positions_and_facing(existing(path), unit)
    return positions_mm


def _positions_and_facing(path: Path, unit: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    with decoding(path):
        if container_kind(path) and path.suffix.lower() not in (".csv", ".txt", ".tsv", ".xlsx"):
            return _array_positions(path, unit), None
    return read_typed_positions(path, unit)
