"""Poses that were given in other axes than ours, or as steps.

Most texts on linear probes call depth z and elevation y. Here a 2-D probe's depth is y. Poses in
the other convention keep the probe in its plane, and would give an image that means nothing.

Each function takes the poses as ``(pose, 3)`` shifts in mm and ``(pose, 3, 3)`` rotations.
"""

import numpy as np

from ..errors import InputError
from .positions import SAME_POSITION_MM, number_positions
from .probe import Probe, is_handheld

_OUR_AXES = "A 2-D probe's image has x across and y in depth, and z leads out of it"
_SAME_TURN_RAD = 1e-4
"""A probe that turns by less has not turned."""
_TOWARD_Y = 0.5
"""The mean size of the y of the elements' directions. A ring has 0.64, and a line along y none."""
_ON_THE_SPOT = 0.25
"""A probe turns on the spot if its middle moves by under this share of its width."""
_WIDEST_SWAY_DEG = 60
"""No probe is tilted further than this to see one sample from several angles."""


def require_movement(source: str, shifts_mm: np.ndarray, turns: np.ndarray) -> None:
    """Refuse several poses that are all one."""
    is_shifted = np.ptp(shifts_mm, axis=0).max() > SAME_POSITION_MM
    if len(shifts_mm) > 1 and not is_shifted and not _is_turning(turns):
        raise InputError(
            f"{source} has the probe at one place in all {len(shifts_mm):,} frames; give where it "
            "was for each, not the step from the last, and check the unit."
        )


def require_our_axes(
    source: str, shifts_mm: np.ndarray, turns: np.ndarray, probe: Probe, is_asked_for: bool = True
) -> None:
    """Refuse to join a 2-D probe's poses within its plane if they were meant to leave it.

    A ring may well be shifted along y, if one array `is_asked_for`.
    """
    if len(probe) == 1 or not probe.is_planar or not stays_in_plane(shifts_mm, turns, np.eye(3)[2]):
        return
    if _steps_along_depth(shifts_mm, turns, probe) and (is_handheld(probe) or not is_asked_for):
        remedy = "" if is_handheld(probe) else " If it did move within the image, give poses_as."
        raise InputError(
            f"{source} moves the probe along y. {_OUR_AXES}, so give a sweep across the image as "
            f"z_mm.{remedy}"
        )
    if is_handheld(probe) and _turns_on_the_spot(shifts_mm, turns, probe):
        raise InputError(
            f"{source} turns the probe about its own middle, within its image. {_OUR_AXES}, so "
            "give a spin about the depth as ry_deg. For a probe that circles the sample, give its "
            "elements' positions from the centre of that circle."
        )


def stays_in_plane(shifts_mm: np.ndarray, turns: np.ndarray, normal: np.ndarray) -> bool:
    """Whether a 2-D probe neither tilts out of the plane with this normal nor leaves it."""
    is_level = abs(turns @ normal - normal).max() < _SAME_TURN_RAD
    return bool(is_level and abs((shifts_mm - shifts_mm[0]) @ normal).max() <= SAME_POSITION_MM)


def _is_turning(turns: np.ndarray) -> bool:
    return bool(np.ptp(turns, axis=0).max() > _SAME_TURN_RAD)


def _steps_along_depth(shifts_mm: np.ndarray, turns: np.ndarray, probe: Probe) -> bool:
    """Whether it does not turn, and has poses that differ only in y."""
    if _is_turning(turns) or abs((probe.directions @ turns[0].T)[:, 1]).mean() < _TOWARD_Y:
        return False
    x, y = number_positions(shifts_mm[:, 0]), number_positions(shifts_mm[:, 1])
    return len(set(zip(x, y, strict=True))) > len(set(x))


def _turns_on_the_spot(shifts_mm: np.ndarray, turns: np.ndarray, probe: Probe) -> bool:
    middles_mm = turns @ probe.positions_mm.mean(axis=0) + shifts_mm
    width_mm = np.ptp(probe.positions_mm, axis=0).max()
    depths = turns[:, :, 1]
    is_turned = (depths @ depths[0]).min() < np.cos(np.deg2rad(_WIDEST_SWAY_DEG))
    return bool(is_turned and np.ptp(middles_mm, axis=0).max() < _ON_THE_SPOT * width_mm)
