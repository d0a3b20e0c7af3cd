"""On which side of a 3-D array its sample is.

A flat array hears a source and its mirror image alike, so its signals cannot tell. The probe's
`facing` tells, or the user's answer, or the grid. Failing those, an array that has the origin in
front of it faces that.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..errors import InputError
from ..settings.answers import Unanswered
from . import probe_shape
from .grid import Grid
from .probe import Probe

_CLEAR = 0.02
"""A point is clearly on one side beyond this share of the array's radius from its plane."""
_LEAST_COSINE = 0.3
"""An axis that is nearer to a flat array's plane than this does not name a side of it."""


def _height_mm(probe: Probe, point_mm: np.ndarray) -> float:
    """How far a point is from a flat array's plane, or from a line."""
    return float(np.linalg.norm(probe.shape.across(point_mm - probe.positions_mm.mean(axis=0))))


def _normal_name(probe: Probe) -> str:
    """The axis that is nearest to a flat array's normal."""
    return "xyz"[abs(probe.shape.axes[-1]).argmax()]


def _may_face_either_way(probe: Probe) -> bool:
    return not (probe.is_planar or probe.states_facing) and probe.shape.is_flat


def faces_origin(probe: Probe) -> bool:
    """Whether it is the origin that tells a flat array's side, since it lies in front of that."""
    if not _may_face_either_way(probe) or probe.shape.kind != "flat":
        return False
    across_mm = probe.positions_mm @ probe.shape.axes[:2].T
    is_in_front = np.all((across_mm.min(axis=0) < 0) & (across_mm.max(axis=0) > 0))
    return bool(is_in_front) and _height_mm(probe, np.zeros(3)) > _CLEAR * probe.radius_mm


def is_side_unknown(probe: Probe) -> bool:
    """Whether only a grid, or the user, can tell where the sample is."""
    return _may_face_either_way(probe) and not faces_origin(probe)


def require_side(probe: Probe, source: str = "") -> None:
    """Ask where the sample is, unless that is known."""
    if is_side_unknown(probe):
        axis = _normal_name(probe)
        reason = (
            f"has {len(probe):,} elements in one plane, which fit a volume on either side of them "
            f"(+{axis} or -{axis}) and a slice through them (plane)"
        )
        error = Unanswered.about(source or "The scan", {"sample_side": reason})
        error.args = (f"{error} The probe's facing, or a grid to one side, also settles it.",)
        raise error


def with_side(probe: Probe, side: str) -> Probe:
    """A flat array that faces as the answer `sample_side` says."""
    if not probe.shape.is_flat:
        raise InputError(f"sample_side is for flat arrays, and this is {probe}; leave it out.")
    if side == "plane":
        return _in_own_plane(probe)
    toward = np.eye(3)["xyz".index(side[1])] * (1 if side[0] == "+" else -1)
    facing = probe.shape.across(toward)
    if np.linalg.norm(facing) < _LEAST_COSINE:
        axis = _normal_name(probe)
        raise InputError(
            f"sample_side is {side}, which runs along the elements of {probe}; give +{axis}, "
            f"-{axis} or plane."
        )
    return replace(probe, facing_deg=None, facing=facing.round(12) + 0.0)


def _in_own_plane(probe: Probe) -> Probe:
    """The 2-D probe that a flat array is within its plane. A tilted one is turned the least."""
    from scipy.spatial.transform import Rotation

    if probe.is_planar:
        return probe
    normal = probe.shape.axes[-1]
    dropped = int(abs(normal).argmax())
    turn, _ = Rotation.align_vectors(np.eye(3)[dropped], normal * np.sign(normal[dropped]))
    x, y = np.delete(probe.positions_mm @ turn.as_matrix().T, dropped, axis=1).T
    laid = replace(probe, x_mm=x, y_mm=y, z_mm=None, facing_deg=None, facing=None)
    if laid.is_planar:
        return laid
    inward = laid.positions_mm.mean(axis=0) - laid.positions_mm
    return replace(laid, facing=probe_shape.unit_vectors(inward, np.array([0.0, 1.0, 0.0])))


@lru_cache(maxsize=2)
def facing_grid(probe: Probe, grid: Grid) -> Probe:
    """The probe with its directions stated. Unless it was told otherwise, it faces the grid."""
    if probe.is_planar or probe.states_facing:
        return probe
    middle_mm = np.mean([grid.x_mm, grid.y_mm, grid.z_mm or (0, 0)], axis=1)
    is_between = _height_mm(probe, middle_mm) < grid.spacing_mm / 2
    is_ring = probe_shape.is_ring(probe.positions_mm, probe.shape)
    if probe.shape.is_flat and is_between and not is_ring:
        require_side(probe)
        return replace(probe, facing=probe.directions)
    facing = probe_shape.surface_directions(probe.positions_mm, probe.shape, middle_mm)
    return replace(probe, facing=facing)
