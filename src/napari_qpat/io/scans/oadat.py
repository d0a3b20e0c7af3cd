"""The OADAT data sets: HDF5 with an array of signals per probe, and per wavelength."""

import re
from pathlib import Path
from typing import Any

import h5py

from ...errors import InputError
from ...settings.answers import Answers
from ..containers.hdf5 import holds, stored
from ..containers.stored import StoredArray, pulses, stacked

_KEY = re.compile(r"(sc|ms|vc|linear)([,_](ss|lv)\d+)?_raw")
_WAVELENGTH = re.compile(r"_w(\d+)")
_RATE_MHZ, _SPEED = 40.0, 1540.0


def recognises(path: Path) -> bool:
    """Whether `path` holds OADAT's signals."""
    return holds(path) and bool(recordings(path))


def recordings(path: Path) -> dict[str, dict[int, str]]:
    """The keys of each recording by wavelength, which is 0 where none is stated."""
    found: dict[str, dict[int, str]] = {}
    with h5py.File(path) as file:
        for key in file:
            if _KEY.fullmatch(name := _WAVELENGTH.sub("", key)):
                stated = _WAVELENGTH.search(key)
                found.setdefault(name, {})[int(stated[1]) if stated else 0] = key
    return found


def signals_of(path: Path) -> dict[str, list[StoredArray]]:
    """Each recording's arrays, by rising wavelength."""
    with h5py.File(path) as file:
        found = recordings(path).items()
        return {name: [stored(file[keys[nm]]) for nm in sorted(keys)] for name, keys in found}


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    found = recordings(path)
    fields: dict[str, Any] = {
        "probe": lambda: None,
        "sampling_rate_mhz": _RATE_MHZ,
        "estimated_speed": _SPEED,
        "basis": "taken from OADAT's own tools",
        "notes": () if answers.sampling_rate_mhz else (f"OADAT's {_RATE_MHZ:g} MHz was assumed.",),
        "questions": {},
    }
    if answers.probe is None:
        fields["questions"]["probe"] = "states no probe (OADAT's are its arrays/*Cup.mat files)"
    names = [answers.variable] if answers.variable else list(found)
    if names[0] not in found:
        raise InputError(f"{path} has no recording {names[0]}; name one of {'; '.join(found)}.")
    parts = signals_of(path)
    if answers.probe is not None:
        names = [name for name in names if len(answers.probe) in parts[name][0].shape[1:]] or names
    names = [name for name in names if name.count("_") == 1 and "," not in name] or names
    if len(names) > 1:
        fields["questions"]["variable"] = f"holds several recordings ({'; '.join(found)})"
        return fields
    signals, colours = stacked(path, parts[names[0]]), sorted(found[names[0]])
    if signals.ndim != 4:
        raise ValueError(f"{names[0]} is not (instance, sample, element)")
    # No array of OADAT's has as many elements as its traces have samples.
    axes = ("wf" if all(colours) else "-f") + (
        "se" if signals.shape[2] > signals.shape[3] else "es"
    )
    colours_nm = colours if all(colours) else None
    return fields | {"rf": pulses(path, signals, axes), "wavelengths_nm": colours_nm}
