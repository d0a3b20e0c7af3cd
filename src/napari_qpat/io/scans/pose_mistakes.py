"""Tables of poses that were typed for other axes than ours, or as steps.

Most texts on linear probes call depth z and elevation y. Here a 2-D probe's depth is y. A table in
the other convention keeps the probe in its plane, and would give an image that means nothing.
"""

import numpy as np

from ...data.poses import pose_numbers, turns
from ...data.positions import SAME_POSITION_MM, number_positions
from ...data.probe import Probe, is_handheld
from ..reading import FileError

_OUR_AXES = "A 2-D probe's image has x across and y in depth, and z leads out of it"
_TOWARD_Y = 0.5
"""The mean size of the y of the elements' directions. A ring has 0.64, and a line along y none."""
_ON_THE_SPOT = 0.25
"""A probe turns on the spot if its middle moves by under this share of its width."""
_WIDEST_SWAY_DEG = 60
"""No probe is tilted further than this to see one sample from several angles."""


def require_movement(name: str, poses: np.ndarray) -> None:
    """Refuse a table whose rows are all one pose."""
    is_shifted = np.ptp(poses[:, :3], axis=0).max() > SAME_POSITION_MM
    if len(poses) > 1 and not is_shifted and not pose_numbers(poses * (0, 0, 0, 1, 1, 1)).any():
        raise FileError(
            f"{name} has the probe at one place in all its {len(poses):,} rows; give where it was "
            "for each frame, not the step from the last, and check the unit."
        )


def require_our_axes(name: str, poses: np.ndarray, probe: Probe, is_asked_for: bool) -> None:
    """Refuse to join a 2-D probe's poses within its plane if they were meant to leave it.

    A ring may well be shifted along y, if one array `is_asked_for`.
    """
    if _steps_along_depth(poses, probe) and (is_handheld(probe) or not is_asked_for):
        remedy = "" if is_handheld(probe) else " If it did move within the image, give poses_as."
        raise FileError(
            f"{name} moves the probe along y. {_OUR_AXES}, so head the column of a sweep across "
            f"the image z_mm.{remedy}"
        )
    if is_handheld(probe) and _turns_on_the_spot(poses, probe):
        raise FileError(
            f"{name} turns the probe about its own middle, within its image. {_OUR_AXES}, so head "
            "a spin about the depth ry_deg. For a probe that circles the sample, give its "
            "elements' positions from the centre of that circle."
        )


def _steps_along_depth(poses: np.ndarray, probe: Probe) -> bool:
    """Whether it does not turn, and has poses that differ only in y."""
    if np.ptp(poses[:, 3:], axis=0).any() or abs(probe.directions[:, 1]).mean() < _TOWARD_Y:
        return False
    x, y = number_positions(poses[:, 0]), number_positions(poses[:, 1])
    return len(set(zip(x, y, strict=True))) > len(set(x))


def _turns_on_the_spot(poses: np.ndarray, probe: Probe) -> bool:
    matrices = turns(poses)
    middles_mm = matrices @ probe.positions_mm.mean(axis=0) + poses[:, :3]
    width_mm = np.ptp(probe.positions_mm, axis=0).max()
    facing = matrices @ (0, 1, 0)
    is_turned = (facing @ facing[0]).min() < np.cos(np.deg2rad(_WIDEST_SWAY_DEG))
    return bool(is_turned and np.ptp(middles_mm, axis=0).max() < _ON_THE_SPOT * width_mm)
