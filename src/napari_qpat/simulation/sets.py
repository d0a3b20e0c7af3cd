"""Training sets: HDF5 files with one row per example, written and read a row at a time."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import InputError
from ..core.progress import track, watch
from ..core.settings import SimulateSettings
from ..core.threads import cores, slices, spread
from ..core.version import __version__
from ..io.hdf5 import holds
from ..io.reading import existing, reading
from ..io.versions import require_version
from ..io.writing import atomically, check_output
from .examples import FAMILIES, Example

VERSION = 1
_TYPES = {
    "pressure": "f2",
    "mua": "f2",
    "labels": "u1",
    "mask": "?",
    "spacing_mm": "f8",
    "scale": "f8",
}


def simulate(path: str | Path, **settings: Any) -> None:
    """Write a training set. `settings` are the fields of `SimulateSettings`.

    Each example has its own seed, so the set does not depend on the number of cores.
    """
    options = SimulateSettings(**settings)
    path = check_output(path, (".h5", ".hdf5"))
    with atomically(path) as draft, h5py.File(draft, "w") as file, threadpool_limits(1):
        file.attrs.update(
            training_set=VERSION, settings=options.model_dump_json(), version=__version__
        )
        for name, kind in _TYPES.items():
            plane = () if kind == "f8" else (options.pixels, options.pixels)
            file.create_dataset(name, (options.count, *plane), kind)

        def add(index: int) -> None:
            with watch(None):
                rng = np.random.default_rng([options.seed, index])
                example = FAMILIES[options.kind].draw(rng, options.pixels)
            for name, kind in _TYPES.items():
                file[name][index] = np.asarray(getattr(example, name), kind)

        for part in track("Simulating", slices(options.count, 8 * cores())):
            spread(add, range(options.count)[part])


class TrainingSet:
    """A file that `simulate` wrote. Examples stay on disk until they are asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path = existing(path)
        with reading(self.path):
            if not holds(self.path, *_TYPES):
                raise InputError(f"{path} is not a training set; make one with qpat simulate.")
            with h5py.File(self.path) as file:
                require_version(self.path, file.attrs["training_set"], VERSION)
                self.settings = SimulateSettings.model_validate_json(file.attrs["settings"])
                # Rows are read straight from their place in the file, ten times as fast as
                # through HDF5, and safely from several processes.
                self._layout = {n: (file[n].id.get_offset(), file[n].shape[1:]) for n in _TYPES}

    def __len__(self) -> int:
        return self.settings.count

    def __getitem__(self, index: int) -> Example:
        values: list[Any] = []
        with reading(self.path):
            for name, kind in _TYPES.items():
                start, shape = self._layout[name]
                count = math.prod(shape)
                offset = start + index * count * np.dtype(kind).itemsize
                value = np.fromfile(self.path, kind, count, offset=offset).reshape(shape)[()]
                values.append(value.astype("f4") if kind == "f2" else value)
        return Example(*values)
