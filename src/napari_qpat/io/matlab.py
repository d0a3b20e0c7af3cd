"""MATLAB files, v5 and v7.3."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import xarray as xr

from ..core.errors import InputError
from ..core.images import described
from ..core.limits import require_memory
from .layout import interpreted, is_picture, layout_of, restored

SUFFIXES = (".mat",)
_LAYOUT = "qpat_layout_"
_EAPNET = {
    "p0_data": "pressure",
    "ua_data": "absorption",
    "tissue_data": "labels",
    "Seg_mouse": "mask",
}
"""The variables of the EAPNet authors' files, whose examples are unrelated and come first."""


def variables(path: Path) -> dict[str, Any]:
    """A file's arrays and text, with the axes that MATLAB shows."""
    if not h5py.is_hdf5(path):
        try:
            shapes = [shape for _, shape, _ in scipy.io.whosmat(path)]
            require_memory(8 * sum(np.prod(s, dtype=float) for s in shapes), str(path), "split it")
            found = scipy.io.loadmat(path, mat_dtype=True)
        except scipy.io.matlab.MatReadError as error:
            raise ValueError(error) from error
        return {name: value for name, value in found.items() if not name.startswith("__")}
    with h5py.File(path) as file:
        arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        require_memory(sum(item.nbytes for item in arrays.values()), str(path), "split it")
        return {
            name: item[()].T
            for name, item in arrays.items()
            if item.attrs.get("MATLAB_class") != b"char"
        }


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file."""
    found, images = variables(path), {}
    for name, values in found.items():
        if _LAYOUT + name in found:
            image = restored(path, values, found[_LAYOUT + name].item())
            images[str(image.name)] = image
        elif name in _EAPNET:
            attrs = described(_EAPNET[name], unrelated_frames=1)
            images[name] = interpreted(path, values, "first").assign_attrs(attrs)
        elif is_picture(values):
            images[name] = interpreted(path, values, stack)
    return images


def write(images: xr.Dataset, path: Path) -> None:
    """Write each image with its layout, and the coordinates as vectors for MATLAB's own use."""
    if max(image.nbytes for image in images.data_vars.values()) >= 2**31:
        raise InputError("A MAT file holds at most 2 GB per image; write .nc instead.")
    contents: dict[str, Any] = {}
    for key, coord in images.coords.items():
        contents[_identifier(f"{key}_{coord.attrs.get('units', 'index')}", contents)] = coord.values
    for key, image in images.data_vars.items():
        name = _identifier(str(key), contents)
        contents |= {name: image.values, _LAYOUT + name: layout_of(str(key), image)}
    scipy.io.savemat(path, contents, long_field_names=True)


def _identifier(name: str, taken: dict[str, Any]) -> str:
    """A name that MATLAB accepts and that is not in use."""
    name = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"\W", "_", name, flags=re.ASCII))[:40]
    return f"{name}_{len(taken)}" if name in taken else name
