"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

import zipfile
from pathlib import Path

import numpy as np
import xarray as xr

from ..core.limits import require_memory
from .layout import interpreted, is_picture

SUFFIXES = (".npy", ".npz")


def variables(path: Path) -> dict[str, np.ndarray]:
    """A file's arrays. That of a .npy stays on disk."""
    if not zipfile.is_zipfile(path):
        return {path.stem: np.lib.format.open_memmap(path, "r")}
    with np.load(path) as file:
        require_memory(sum(entry.file_size for entry in file.zip.filelist), str(path), "split it")
        return dict(file)


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file."""
    found = variables(path).items()
    return {name: interpreted(path, values, stack) for name, values in found if is_picture(values)}
