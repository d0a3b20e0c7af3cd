"""The OADAT data sets: HDF5 with an array of signals per probe, and per wavelength."""

import re
from pathlib import Path

import h5py
import numpy as np

from ...data.stored_array import StoredArray
from ...settings.answers import Answers
from ..containers import hdf5
from ..containers.stored import as_signals, stacked
from ..reading import DamageError, FileError
from .contents import ScanContents, SpeedEstimate

_RECORDING = re.compile(r"(sc|ms|vc|linear)([,_](ss|lv)\d+)?_raw")
"""A probe, and perhaps its sparse or limited-view subset."""
_WHOLE_PROBE = re.compile(r"[a-z]+_raw")
_WAVELENGTH = re.compile(r"_w(\d+)")
_RATE_MHZ = 40.0
"""That of all the data sets. The files do not state it."""
_SPEED = SpeedEstimate(1510.0, "taken from OADAT's description")
_DELAY_SAMPLES = 64
"""From the laser to sample 0, as in the examples of pyoat, the authors' reconstruction."""
_VIRTUAL_CIRCLE, _TRUTH = "vc", "ground_truth"
"""Only the simulated data set has these."""
_UNSTATED_NM = 0


def holds_scan(path: Path) -> bool:
    """Whether `path` holds OADAT's signals."""
    return hdf5.holds(path) and bool(_recordings(path))


def list_signals(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each recording, at one wavelength."""
    return {name: arrays[min(arrays)].shape for name, arrays in _recordings(path).items()}


def _recordings(path: Path) -> dict[str, dict[int, StoredArray]]:
    """The arrays of each recording by wavelength in nm."""
    found: dict[str, dict[int, StoredArray]] = {}
    with h5py.File(path) as file:
        for key in hdf5.names(file):
            name = _WAVELENGTH.sub("", key)
            if _RECORDING.fullmatch(name):
                stated = _WAVELENGTH.search(key)
                wavelength_nm = int(stated[1]) if stated else _UNSTATED_NM
                found.setdefault(name, {})[wavelength_nm] = hdf5.stored(file[key])
    return found


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """The recording that the user named, or else the one that suits the probe."""
    contents = ScanContents(sampling_rate_mhz=_RATE_MHZ, speed_estimate=_SPEED)
    if not answers.sampling_rate_mhz:
        contents.notes.append(f"OADAT's {_RATE_MHZ:g} MHz was assumed.")
    if answers.start_us is None:
        contents.start_us = _DELAY_SAMPLES / (answers.sampling_rate_mhz or _RATE_MHZ)
        contents.notes.append(f"OADAT's delay of {_DELAY_SAMPLES} samples was assumed.")
    if answers.probe is None:
        contents.questions["probe"] = "states no probe (OADAT's are its arrays/*Cup.mat files)"
    shapes = list_signals(path)
    names = [answers.variable] if answers.variable else list(shapes)
    if names[0] not in shapes:
        raise FileError(f"{path} has no recording {names[0]}; name one of {'; '.join(shapes)}.")
    if answers.probe is not None:
        names = [name for name in names if len(answers.probe) in shapes[name][1:]] or names
    names = [name for name in names if _WHOLE_PROBE.fullmatch(name)] or names
    if len(names) > 1:
        contents.questions["variable"] = f"holds several recordings ({'; '.join(shapes)})"
        return contents

    # pyoat negates what the scanner recorded. Its forward model has the sign of pressure, and
    # nothing says with which sign the simulations were stored.
    if not (names[0].startswith(_VIRTUAL_CIRCLE) or hdf5.holds(path, _TRUTH)):
        contents.polarity = -1
        if answers.polarity is None:
            contents.notes.append("OADAT's scanner was taken to record pressure as negative.")

    arrays = _recordings(path)[names[0]]
    wavelengths_nm = sorted(arrays)
    signals = stacked(path, [arrays[wavelength] for wavelength in wavelengths_nm])
    if signals.ndim != 4:
        raise DamageError(f"{names[0]} is not (instance, sample, element)")
    # No probe of OADAT's has as many elements as its traces have samples.
    pulse_axes = "se" if signals.shape[2] > signals.shape[3] else "es"
    if _UNSTATED_NM in wavelengths_nm:
        contents.rf = as_signals(path, signals, "-f" + pulse_axes)
    else:
        contents.rf = as_signals(path, signals, "wf" + pulse_axes)
        contents.wavelengths_nm = np.array(wavelengths_nm)
    return contents
