"""A probe's poses, from its scan's file or from a table, as frames or as one array.

As frames, they become positions, so that frames at different poses are never averaged, nor taken
for one slice. The images then stay in the probe's own coordinates.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ...data.pose_mistakes import require_movement, require_our_axes, stays_in_plane
from ...data.poses import joined, pose_numbers, turns
from ...data.positions import SAME_POSITION_MM
from ...data.probe import is_handheld
from ...data.scan import Scan
from ...errors import InputError
from ...settings.answers import Answers, Unanswered
from ..reading import existing
from ..tables.poses import read_poses
from .contents import ScanContents

_POSE_LENGTHS = (3, 6, 7)
"""x1, x2 and x3 in metres, alone or followed by three angles or a quaternion."""
_DECIMALS = 6
"""Poses that agree to a µm and a µrad are one."""
_OWN_COORDINATES = (
    "Each image is in the probe's own coordinates; for one from all poses, give poses_as array."
)
_LARGEST_ANGLE_RAD = 2 * np.pi + 1e-3
"""A larger angle was written in degrees, against the standard."""
_ANGLES_NOTE = (
    "The poses' angle was taken as radians about the file's x{}, right-handed and before the shift."
)


def with_poses(scan: Scan, contents: ScanContents, answers: Answers) -> Scan:
    """The scan as its poses and the answer `poses_as` make it; or the question which to make."""
    stated, placing = contents.poses, np.eye(3, 4)
    # The scan without the note that the file's poses became positions, for when they do not.
    plain = replace(scan, notes=tuple(n for n in scan.notes if not stated or n != stated.note))
    poses = None
    if answers.poses:
        plain, poses = _with_table(plain, answers.poses)
    elif stated is None:
        if answers.poses_as != "array":
            return scan
        if scan.positions_mm is None or not scan.probe.is_planar:
            raise InputError("poses_as is array, and the probe has no poses; give them as poses.")
        poses = np.outer(scan.positions_mm, np.eye(6)[2])  # a scanner's own steps are along z
    else:
        placing = stated.placing if scan.probe.is_planar else placing
        poses = _of_frames(stated.poses, contents.pose_rows, scan.frames)

    choice = answers.poses_as or _usual_choice(scan, poses, placing, bool(answers.poses))
    if choice == "frames":
        scan = _as_frames(plain, poses) if answers.poses and poses is not None else scan
        is_z = poses is not None and _steps_across_plane(poses, placing)
        return replace(scan, positions_are_z=is_z and scan.probe.is_planar)
    if poses is None:
        reason = (
            "has poses that fit no frames, differ within a sweep of wavelengths, or have angles "
            "whose order or unit is unknown (or give poses_as frames, to do without them)"
        )
        raise Unanswered.about(scan.source, {"poses": reason})
    if not answers.poses and poses[:, 3:].any():
        axis = 1 + abs(poses[:, 3:]).max(axis=0).argmax()
        plain = replace(plain, notes=(*plain.notes, _ANGLES_NOTE.format(axis)))
    if answers.poses:
        is_asked_for = answers.poses_as is not None
        require_our_axes(answers.poses, poses[:, :3], turns(poses), scan.probe, is_asked_for)
    return joined(plain, poses, placing)


def _with_table(scan: Scan, name: str) -> tuple[Scan, np.ndarray]:
    """The poses of a table, and the scan with any energies that it has."""
    table = read_poses(existing(name))
    if len(table.poses) != scan.frames:
        raise InputError(
            f"{name} has {len(table.poses):,} poses, and the signals are {scan.frames:,} frame(s) "
            f"× {scan.wavelengths} wavelength(s); give a row for each frame, or correct axes."
        )
    require_movement(name, table.poses[:, :3], turns(table.poses))
    scan = replace(scan, notes=(*scan.notes, f"The poses come from {Path(name).name}."))
    if table.energy is None:
        return scan, table.poses
    if scan.wavelengths > 1 or scan.pulse_energy is not None:
        raise InputError(
            f"{name} has a column of energies, which is for a scan of one wavelength that states "
            "none; leave that column out."
        )
    return replace(scan, pulse_energy=table.energy), table.poses


def _of_frames(poses: np.ndarray | None, rows: np.ndarray | None, frames: int) -> np.ndarray | None:
    """A pose for each frame, if all of a frame's wavelengths share it."""
    if poses is None or rows is None:
        return None
    rows = rows.reshape(frames, -1)
    return None if np.ptp(pose_numbers(poses)[rows], axis=1).any() else poses[rows[:, 0]]


def _usual_choice(
    scan: Scan, poses: np.ndarray | None, placing: np.ndarray, is_asked_for: bool
) -> Literal["frames", "array"]:
    """A ring images slices, and so does a probe that stays in its plane, unless it was given poses.

    Another 2-D probe that leaves its plane could do either.
    """
    if len(scan.probe) == 1 or not scan.probe.is_planar:
        return "array"
    if poses is None:
        return "frames"
    if stays_in_plane(poses[:, :3], turns(poses), placing[:, 2]):
        return "array" if is_asked_for else "frames"
    if _steps_across_plane(poses, placing) and not is_handheld(scan.probe):
        return "frames"
    reason = (
        f"has a 2-D probe at {pose_numbers(poses).max() + 1:,} poses, which fit both a slice at "
        "each (frames) and one volume from all of them (array)"
    )
    raise Unanswered.about(scan.source, {"poses_as": reason})


def _steps_across_plane(poses: np.ndarray, placing: np.ndarray) -> bool:
    """Whether the probe does not turn, and moves only along the normal of its imaging plane."""
    normal, shifts_mm = turns(poses[:1])[0] @ placing[:, 2], poses[:, :3] - poses[0, :3]
    is_straight = abs(shifts_mm - np.outer(shifts_mm @ normal, normal)).max() <= SAME_POSITION_MM
    return bool(is_straight and not np.ptp(poses[:, 3:], axis=0).any())


def _as_frames(scan: Scan, poses: np.ndarray) -> Scan:
    """A table's shifts along the probe's own z, or else along any one axis, are the positions."""
    positions_mm, notes = frame_positions(poses / (1e3, 1e3, 1e3, 1, 1, 1), scan.frames)
    (changing,) = np.nonzero(np.ptp(poses, axis=0))
    if len(changing) and _steps_across_plane(poses, np.eye(3, 4)):
        positions_mm = (poses[:, :3] @ turns(poses[:1])[0, :, 2]).round(_DECIMALS) + 0.0
    elif len(changing) == 1 and changing[0] < 3:
        positions_mm = poses[:, changing[0]]
    return replace(scan, positions_mm=positions_mm, notes=(*scan.notes, *notes))


def _in_rows(poses: np.ndarray, frames: int) -> np.ndarray:
    poses = np.atleast_2d(poses)
    if len(poses) != frames == poses.shape[-1]:  # as MATLAB's writers leave them
        poses = poses.T
    return poses.reshape(len(poses), -1)


def ipasc_poses(stored: np.ndarray, frames: int) -> np.ndarray | None:
    """IPASC's poses as ours, or None where that would be a guess.

    The standard gives six numbers in SI units, and no order of rotations. With one angle, none is
    needed.
    """
    poses = _in_rows(stored, frames)
    if poses.shape not in ((frames, 3), (frames, 6)) or not np.isfinite(poses).all():
        return None
    angles = poses[:, 3:] if poses.shape[1] == 6 else np.zeros((frames, 3))
    angles = angles * angles.round(_DECIMALS).any(axis=0)
    if np.count_nonzero(angles.any(axis=0)) > 1 or abs(angles).max() > _LARGEST_ANGLE_RAD:
        return None
    return np.hstack([1000 * poses[:, :3], angles])


def frame_positions(poses: np.ndarray, frames: int) -> tuple[np.ndarray | None, list[str]]:
    """For poses in metres, a position in mm for each frame and a note; neither if none differ."""
    poses = _in_rows(np.nan_to_num(poses).round(_DECIMALS), frames)
    if frames == 1 or (poses == poses[0]).all():
        return None, []
    if len(poses) != frames:
        return np.arange(frames, dtype=float), [
            f"The file has {len(poses)} poses for {frames} frames, so each frame is taken for a "
            f"slice of its own. Its position is only its number. {_OWN_COORDINATES}"
        ]
    if (along_mm := _along_a_line(poses)) is not None:
        return along_mm, [
            f"The probe's poses span {np.ptp(along_mm):.4g} mm along a line, and give each frame "
            f"its position. {_OWN_COORDINATES}"
        ]
    numbers: dict[tuple[float, ...], int] = {}
    positions = [numbers.setdefault(tuple(pose), len(numbers)) for pose in poses]
    return np.array(positions, float), [
        f"The probe has {len(numbers)} poses that turn or leave a line, and each is taken for a "
        f"slice of its own. A frame's position is only the number of its pose. {_OWN_COORDINATES}"
    ]


def _along_a_line(poses: np.ndarray) -> np.ndarray | None:
    """How far each pose is from the first, in mm, if the probe went straight and did not turn."""
    if poses.shape[1] not in _POSE_LENGTHS or np.ptp(poses[:, 3:], axis=0).any():
        return None
    shifts_mm = 1000 * (poses[:, :3] - poses[0, :3])
    furthest_mm = shifts_mm[np.linalg.norm(shifts_mm, axis=1).argmax()]
    direction = furthest_mm / np.linalg.norm(furthest_mm)
    direction *= np.sign(direction[abs(direction).argmax()])  # or a stack would be mirrored
    along_mm = shifts_mm @ direction
    if abs(shifts_mm - np.outer(along_mm, direction)).max() > SAME_POSITION_MM:
        return None
    return along_mm
