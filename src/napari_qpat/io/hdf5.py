"""Signals inside an HDF5 file, for the formats that are built on it."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from .reading import reading


def holds(path: Path, *names: str) -> bool:
    """Whether `path` is an HDF5 file with all these entries."""
    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return all(name in file for name in names)


def optional(group: h5py.Group, name: str) -> np.ndarray | None:
    """A numeric dataset, or None if it is absent, empty or text."""
    found = group.get(name)
    if not isinstance(found, h5py.Dataset) or found.dtype.kind not in "iuf" or not found.size:
        return None
    return np.array(found, float)


@dataclass(frozen=True)
class PulseReader:
    """Reads one pulse at a time, and holds no open file in between."""

    path: Path
    dataset: str
    wavelengths: int
    pulses_last: bool = False
    """``(element, sample, wavelength, frame)``, which may lack its last axes."""

    def __call__(self, pulse: int) -> np.ndarray:
        frame, wavelength = divmod(pulse, self.wavelengths)
        with reading(self.path), h5py.File(self.path) as file:
            signals = file[self.dataset]
            if self.pulses_last:
                return signals[(slice(None), slice(None), wavelength, frame)[: signals.ndim]]
            return signals[frame, wavelength]
