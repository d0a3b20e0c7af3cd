"""Wavelengths that repeat: a list such as 1064, 750, 1064, 750 nm is two frames of two."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ...data.stored_array import StoredArray
from ..containers.stored import Array
from .contents import ScanContents

_DECIMALS = 1
"""Wavelengths that agree to 0.1 nm are one."""
_CLEARLY_QUICKER = 0.5
"""A sweep starts at another wavelength than the file does, if it then takes this share as long."""


def with_sweeps_as_frames(contents: ScanContents) -> ScanContents:
    """The contents with a frame for each sweep through the wavelengths. No signals are read.

    Times and positions that are given for each pulse become those of each frame's first pulse.
    """
    rf, listed = contents.rf, contents.wavelengths_nm
    sweeps = None
    if rf is not None and rf.ndim == 4 and _fits(contents) and repeats(listed):
        sweeps = _find_sweeps(np.asarray(listed).ravel(), contents.times_s)
    if rf is None or sweeps is None:
        times, positions = _of_first_pulse(contents.times_s), _of_first_pulse(contents.positions_mm)
        return replace(contents, times_s=times, positions_mm=positions)

    frames, pulses = rf.shape[:2]
    shape = (frames * len(sweeps), sweeps.shape[1], *rf.shape[2:])
    path = rf.path if isinstance(rf, StoredArray) else None
    note = f"The {pulses} pulses repeat their wavelengths, and are {len(sweeps)} frames"
    note += " for each frame of the file." if frames > 1 else "."
    if left_out := pulses - sweeps.size:
        note += f" {left_out} pulse(s) of no whole sweep were left out."

    def by_wavelength(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else np.ravel(values)[sweeps[0]]

    def by_pulse(values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        each = np.broadcast_to(np.reshape(values, (frames, -1)), (frames, pulses))
        return each[:, sweeps].reshape(shape[:2])

    times = _of_first_pulse(by_pulse(contents.times_s))
    pictures = contents.ultrasound
    if pictures is not None:
        pictures = pictures.isel(frame=np.arange(shape[0]) // len(sweeps), missing_dims="ignore")
    return replace(
        contents,
        ultrasound=pictures,
        rf=StoredArray.from_planes(shape, rf.dtype, partial(_read_pulse, rf, sweeps.ravel()), path),
        wavelengths_nm=by_wavelength(listed),
        water_transmission=by_wavelength(contents.water_transmission),
        pulse_energy=by_pulse(contents.pulse_energy),
        pose_rows=by_pulse(contents.pose_rows),
        times_s=times if times is not None and np.ptp(times) else None,
        positions_mm=_of_first_pulse(by_pulse(contents.positions_mm)),
        notes=[*contents.notes, note],
    )


def repeats(wavelengths_nm: np.ndarray | None) -> bool:
    """Whether a wavelength is listed more than once."""
    if wavelengths_nm is None:
        return False
    return len(np.unique(np.round(wavelengths_nm, _DECIMALS))) < np.size(wavelengths_nm)


def _fits(contents: ScanContents) -> bool:
    """Whether each list is as long as the signals need. `Scan` names one that is not."""
    assert contents.rf is not None
    frames, pulses = contents.rf.shape[:2]
    sizes = {
        "wavelengths_nm": (pulses,),
        "water_transmission": (pulses,),
        "pulse_energy": (frames * pulses,),
        "times_s": (frames, frames * pulses),
        "positions_mm": (frames, frames * pulses),
    }
    stated = {name: values for name in sizes if (values := getattr(contents, name)) is not None}
    return all(np.size(values) in sizes[name] for name, values in stated.items())


def _of_first_pulse(values: np.ndarray | None) -> np.ndarray | None:
    return values[:, 0] if values is not None and np.ndim(values) == 2 else values


def _find_sweeps(wavelengths_nm: np.ndarray, times_s: np.ndarray | None) -> np.ndarray | None:
    """The pulses of each sweep, ``(sweep, wavelength)``; None if the list falls into no sweeps."""
    kinds, distinct = pd.factorize(np.round(wavelengths_nm, _DECIMALS), use_na_sentinel=False)
    order = np.arange(len(distinct))
    runs = _runs(kinds, order)
    if times_s is not None and np.ndim(times_s) == 2 and len(runs):
        # A recording may begin in the middle of a sweep, and the laser then pauses between sweeps.
        clock = times_s[0]
        shifted = [_runs(kinds, np.roll(order, -first)) for first in order]
        seconds = [np.median(np.ptp(clock[one], axis=1)) if len(one) else np.inf for one in shifted]
        quickest = int(np.argmin(seconds))
        if seconds[quickest] < _CLEARLY_QUICKER * seconds[0] and len(shifted[quickest]) > 1:
            runs = shifted[quickest]
    if len(runs) > 1 and 2 * runs.size > len(kinds):
        return runs
    if not np.ptp(np.bincount(kinds)):  # such as all pulses of one wavelength, then of the next
        return np.argsort(kinds, kind="stable").reshape(len(distinct), -1).T
    return None


def _runs(kinds: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The pulses of each unbroken run through `order`, as ``(run, wavelength)``."""
    starts = np.flatnonzero(kinds[: len(kinds) - len(order) + 1] == order[0])
    runs = starts[:, None] + np.arange(len(order))
    return runs[(kinds[runs] == order).all(axis=1)]


def _read_pulse(rf: Array, kept: np.ndarray, number: int) -> np.ndarray:
    frame, place = divmod(number, len(kept))
    return rf[frame, int(kept[place])]
