"""A probe that was moved or turned between frames, as one array of all its elements' places.

A pose is a row of six numbers: a shift (x, y, z) in mm, and a rotation vector in radians. The
probe is turned about the origin of its own coordinates, and then shifted.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .pose_mistakes import require_movement, require_our_axes
from .probe import MAX_POSITIONS, Probe
from .scan import Scan, require_scan
from .sides import is_side_unknown, require_side
from .stored_array import StoredArray

_MOST_MISSED_SHARE = 0.5
_DECIMALS = (3, 3, 3, 6, 6, 6)
"""Poses that agree to a µm and a µrad are one."""


def join_poses(
    scan: Scan, shifts_mm: ArrayLike | None = None, angles_deg: ArrayLike | None = None
) -> Scan:
    """Make one array of a probe that was moved or turned from frame to frame.

    For a scan in a file, give `read_scan` a table as `poses`, which a recipe can repeat.

    Parameters
    ----------
    scan
        With a frame for each pose.
    shifts_mm
        ``(frame, 3)``: how far the probe was moved along x, y and z, in mm. A 2-D probe's depth
        is y, and z leads out of its image.
    angles_deg
        ``(frame, 3)``: how far it was turned about the fixed x, y and z axes, in that order and
        before it was moved. A positive angle about z turns +x toward +y.

    Returns
    -------
    Scan
        Its probe has the elements of all poses, and its signals stay where they are until they
        are used. Each pulse is divided by its energy, relative to the mean over the poses. If all
        poses were visited equally often, each visit is a frame.

    Examples
    --------
    A linear probe that steps sideways, which is along z:

    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((21, 64, 500)), qpat.Probe.line(64, 0.3), 40)
    >>> qpat.join_poses(scan, shifts_mm=np.outer(np.arange(21), [0, 0, 0.5])).probe
    Probe (1344 elements, flat array of 18.9 × 10 mm)
    """
    require_scan(scan)
    if shifts_mm is None and angles_deg is None:
        raise InputError("join_poses has no poses; give shifts_mm, angles_deg or both.")
    parts = []
    for name, given in (("shifts_mm", shifts_mm), ("angles_deg", angles_deg)):
        parts.append(np.zeros((scan.frames, 3)) if given is None else np.array(given, float))
        if parts[-1].shape != (scan.frames, 3) or not np.isfinite(parts[-1]).all():
            raise InputError(
                f"{name} has shape {parts[-1].shape}; give finite x, y and z for each of the "
                f"scan's {scan.frames} frame(s)."
            )
    poses = as_poses(*parts)
    require_movement("join_poses", poses[:, :3], turns(poses))
    require_our_axes("join_poses", poses[:, :3], turns(poses), scan.probe)
    return joined(scan, poses)


def as_poses(shifts_mm: np.ndarray, angles_deg: np.ndarray) -> np.ndarray:
    """``(pose, 6)``, from shifts and from angles about the fixed x, y and z axes in turn."""
    from scipy.spatial.transform import Rotation

    return np.hstack([shifts_mm, Rotation.from_euler("xyz", angles_deg, degrees=True).as_rotvec()])


def pose_numbers(poses: np.ndarray) -> np.ndarray:
    """A number for each row, which is the same for one pose. They count up as poses first occur."""
    rounded = np.column_stack([one.round(n) for one, n in zip(poses.T, _DECIMALS, strict=True)])
    _, first, kinds = np.unique(rounded + 0.0, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[kinds.ravel()]


def turns(poses: np.ndarray) -> np.ndarray:
    """The matrices of the poses' rotations, ``(pose, 3, 3)``."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(poses[:, 3:]).as_matrix()


def joined(scan: Scan, poses: np.ndarray, placing: np.ndarray | None = None) -> Scan:
    """The scan of one array, from one with a pose for each frame.

    `placing` is ``(3, 4)``, and takes the probe's coordinates to those that the poses are in.
    """
    numbers = pose_numbers(poses)
    visits = np.bincount(numbers)
    frames = np.arange(len(poses))[None]
    if not np.ptp(visits):
        frames = np.argsort(numbers, kind="stable").reshape(len(visits), -1).T
    missed = _missed_poses(scan, frames)
    frames = frames[:, ~missed]
    probe = _at_poses(scan, poses[frames[0]], np.eye(3, 4) if placing is None else placing)
    notes = [*scan.notes, f"{frames.shape[1]:,} poses of the probe were joined into one array."]
    gains = energy = None
    if scan.pulse_energy is not None:
        gains, energy = _evening_out(scan.pulse_energy[frames])
        notes.append("Each pose's signals were divided by its pulse's relative energy.")
        if missed.any():
            notes.append(f"{missed.sum()} pose(s) had a pulse with no energy, and were left out.")
    if scan.ultrasound is not None:
        notes.append("The ultrasound was left out.")
    time_gain = scan.time_gain
    if time_gain is not None and time_gain.ndim == 2:
        time_gain = np.tile(time_gain, (frames.shape[1], 1))
    stack = (len(frames), scan.wavelengths)[: scan.rf.ndim - 2]
    stack = () if stack == (1,) else stack
    dtype = scan.rf.dtype if gains is None else np.dtype(np.float32)
    read = partial(_read_poses, scan.rf, frames, gains, dtype)
    path = scan.rf.path if isinstance(scan.rf, StoredArray) else None
    return replace(
        scan,
        rf=StoredArray.from_planes((*stack, len(probe), scan.samples), dtype, read, path),
        probe=probe,
        times_s=None if scan.times_s is None else scan.times_s[frames[:, 0]],
        positions_mm=None,
        pulse_energy=energy,
        time_gain=time_gain,
        ultrasound=None,
        notes=tuple(notes),
    )


def _missed_poses(scan: Scan, frames: np.ndarray) -> np.ndarray:
    """Those at which the laser ever missed. Kept, they would count as elements that hear nothing.

    All images leave out the same, so that a spectrum is not coloured by what each has lost.
    """
    if scan.pulse_energy is None:
        return np.zeros(frames.shape[1], bool)
    energy = scan.pulse_energy[frames]
    missed = ~(np.isfinite(energy) & (energy > 0)).all(axis=(0, 2))
    if missed.mean() > _MOST_MISSED_SHARE:
        raise InputError(
            f"{missed.sum():,} of {len(missed):,} poses have a pulse with no energy; leave out the "
            "visits or the wavelengths at which the laser failed."
        )
    return missed


def _at_poses(scan: Scan, poses: np.ndarray, placing: np.ndarray) -> Probe:
    """The elements of the first pose, then those of the next."""
    probe = scan.probe
    if len(poses) * len(probe) > MAX_POSITIONS:
        raise InputError(
            f"{len(poses):,} poses of {len(probe):,} elements are more than {MAX_POSITIONS:,} "
            "positions; split the scan."
        )

    def turned(vectors: np.ndarray) -> np.ndarray:
        return np.einsum("pij,ej->pei", turns(poses), vectors)

    positions = turned(probe.positions_mm @ placing[:, :3].T + placing[:, 3]) + poses[:, None, :3]
    if len(probe) > 1 and poses[:, 3:].any():
        require_side(probe, scan.source)
    facing = None
    if probe.states_facing or (len(probe) > 1 and not is_side_unknown(probe)):
        facing = turned(probe.directions @ placing[:, :3].T).reshape(-1, 3).round(12)
    return Probe.from_positions(positions.reshape(-1, 3), facing=facing, **probe.properties())


def _evening_out(energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ``(frame, pose, wavelength)`` energies: the gains to their mean, and that mean."""
    mean = energy.mean(axis=1, keepdims=True)
    return mean / energy, mean[:, 0]


def _read_poses(
    rf: Any, frames: np.ndarray, gains: np.ndarray | None, dtype: np.dtype, pulse: int
) -> np.ndarray:
    frame, wavelength = divmod(pulse, rf.shape[1] if rf.ndim > 3 else 1)
    traces = np.empty((frames.shape[1], *rf.shape[-2:]), dtype)
    for pose, stored in enumerate(frames[frame].tolist()):
        traces[pose] = rf[(stored, wavelength)[: rf.ndim - 2]]
    if gains is not None:
        traces *= gains[frame, :, wavelength, None, None].astype(np.float32)
    return traces.reshape(-1, rf.shape[-1])
