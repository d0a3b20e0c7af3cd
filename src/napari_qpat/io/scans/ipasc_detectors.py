"""The probe that IPASC's detectors, their orientations and the field of view describe.

A curve in a plane of two axes is a 2-D probe. Any other array keeps x1, x2 and x3 as x, y and z.
"""

from dataclasses import replace

import numpy as np

from ...data.probe import Probe
from ...data.probe_shape import UNUSED_SHARE, unused_axes
from ...data.sides import with_side

_SAME_MM = 1e-6
_UNIT_LENGTH = 0.01
"""An orientation is a direction if its length is this near to 1. Some writers give angles."""
_FACING_COSINE = 0.5
"""Orientations name a side of a flat array if they are on average this near to its normal."""


def plane_axes(positions: np.ndarray, field: np.ndarray | None) -> list[int] | None:
    """The file's axes for a 2-D probe's x, y and z. A line's depth is where its field has room."""
    unused = unused_axes(positions)
    if not unused:
        return None
    if len(unused) != 2:
        return [*(axis for axis in range(3) if axis != unused[0]), unused[0]]
    room = np.arange(3) if field is None else abs(field[:, 1] - field[:, 0])
    depth, across = sorted(unused, key=lambda axis: -room[axis])
    return [int(np.ptp(positions, axis=0).argmax()), depth, across]


def placing(positions: np.ndarray | None, field: np.ndarray | None) -> np.ndarray:
    """``(3, 4)``, from a 2-D probe's coordinates to the file's. By default depth is x3."""
    axes = None if positions is None else plane_axes(positions, field)
    matrix = np.eye(3)[:, axes or [0, 2, 1]]
    level_mm = 0 if positions is None or axes is None else positions[:, axes[2]].mean()
    return np.column_stack([matrix, level_mm * matrix[:, 2]])


def detectors_probe(
    positions: np.ndarray, orientations: np.ndarray | None, field: np.ndarray | None
) -> Probe:
    """From ``(detector, 3)`` in mm. The field, ``(3, 2)`` in mm, tells where the sample is."""
    probe = Probe.from_positions(positions)
    if probe.is_planar:
        if len(positions) == 1 or not probe.is_linear:
            return probe
        along, depth, _ = plane_axes(positions, field) or range(3)
        x, y = positions[:, along], positions[:, depth]
        behind = field is not None and field[depth].mean() < y.mean() - _SAME_MM
        return Probe(x, y, facing_deg=np.full(len(x), -90.0) if behind else None)
    if field is not None and not (np.isfinite(field).all() and np.ptp(field, axis=1).any()):
        field = None
    if orientations is not None and np.any(
        abs(np.hypot.reduce(orientations, 1) - 1) > _UNIT_LENGTH
    ):
        orientations = None
    if probe.shape.is_flat:
        return _flat_array(probe, orientations, field)
    if orientations is None or field is None:
        return replace(probe, facing=orientations) if probe.shape.kind == "irregular" else probe
    points_away = np.sum(orientations * (field.mean(axis=1) - positions)) < 0
    return replace(probe, facing=-orientations if points_away else orientations)


def _flat_array(probe: Probe, orientations: np.ndarray | None, field: np.ndarray | None) -> Probe:
    """The field of view counts first, since some programs' orientations point away from it."""
    normal, middle = probe.shape.axes[-1], probe.positions_mm.mean(axis=0)
    if field is not None:
        height_mm = (field.mean(axis=1) - middle) @ normal
        thickness_mm = np.ptp(field, axis=1) @ abs(normal)
        if abs(height_mm) > UNUSED_SHARE * thickness_mm + _SAME_MM:
            return replace(probe, facing=np.sign(height_mm) * normal.round(12))
        if thickness_mm <= _SAME_MM:
            return with_side(probe, "plane")
    if orientations is not None and abs(orientations.mean(axis=0) @ normal) > _FACING_COSINE:
        return replace(probe, facing=orientations)
    return probe
