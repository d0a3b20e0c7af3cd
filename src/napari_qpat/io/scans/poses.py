"""IPASC's poses: where the probe was for each frame, and how it was turned.

They become the frames' positions, so that frames at different poses are never averaged, nor taken
for one slice. The images stay in the probe's own coordinates.
"""

import numpy as np

from ...data.positions import SAME_POSITION_MM

_POSE_LENGTHS = (3, 6, 7)
"""x1, x2 and x3 in metres, alone or followed by three angles or a quaternion."""
_DECIMALS = 6
"""Poses that agree to a µm and a µrad are one."""
_OWN_COORDINATES = "Each image is in the probe's own coordinates."


def frame_positions(poses: np.ndarray, frames: int) -> tuple[np.ndarray | None, list[str]]:
    """A position in mm for each frame, and a note on it; neither if the probe stood still."""
    poses = np.atleast_2d(np.nan_to_num(poses).round(_DECIMALS))
    if len(poses) != frames == poses.shape[-1]:  # as MATLAB's writers leave them
        poses = poses.T
    poses = poses.reshape(len(poses), -1)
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
    along_mm = shifts_mm @ direction
    if abs(shifts_mm - np.outer(along_mm, direction)).max() > SAME_POSITION_MM:
        return None
    return along_mm
