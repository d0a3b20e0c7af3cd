"""Images in MATLAB files, and in the other containers of named arrays."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import xarray as xr

from ...data.history import provenance_attrs
from ...data.images import has_spacing, quantity_attrs
from ...data.provenance import Provenance
from ...errors import InputError
from ..containers.members import contents, opened
from ..containers.stored import Array, number
from ..reading import entry
from .layout import decode_layout, encode_layout, interpret_array, is_picture, with_pixel_size

_MOST_BYTES = 2**31
"""Of a variable in a v7 file."""
_LONGEST_NAME = 40
"""MATLAB allows 63 characters, which leaves room for the prefix of a layout and a number."""
_LAYOUT = "qpat_layout_"
EAPNET_QUANTITIES = {
    "p0_data": "pressure",
    "ua_data": "absorption",
    "tissue_data": "labels",
    "Seg_mouse": "mask",
}
"""The variables of the EAPNet authors' files, whose examples are unrelated and come first."""


def is_written_by_us(path: Path) -> bool:
    """Whether we wrote this file, as MAT or as NetCDF, which is HDF5 inside."""
    with opened(path) as members:
        return "qpat_images" in members or any(name.startswith(_LAYOUT) for name in members)


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a container."""
    found, images = contents(path), {}
    for name, values in found.items():
        if not isinstance(values, Array):
            continue
        if _LAYOUT + name in found:
            image = decode_layout(path, np.asarray(values), entry(found, _LAYOUT + name, str))
            images[str(image.name)] = image
        elif name in EAPNET_QUANTITIES:
            attrs = quantity_attrs(EAPNET_QUANTITIES[name]) | provenance_attrs(
                Provenance(unrelated_frames=True)
            )
            images[name] = interpret_array(path, values, "first").assign_attrs(attrs)
        elif is_picture(values):
            images[name.replace("/", ".")] = interpret_array(path, values, stack)
    if spacing := number(found.get("spacing_mm")):
        return {k: v if has_spacing(v) else with_pixel_size(v, spacing) for k, v in images.items()}
    return images


def write(images: xr.Dataset, path: Path) -> None:
    """Write each image with its layout, and the coordinates as vectors for MATLAB's own use."""
    if max(image.nbytes for image in images.data_vars.values()) >= _MOST_BYTES:
        raise InputError("A MAT file holds at most 2 GB per image; write .nc instead.")
    variables: dict[str, Any] = {}
    for key, image in images.data_vars.items():
        name = _identifier(str(key), variables)
        # The layout comes first, so that a cut file never holds an image without it.
        variables |= {_LAYOUT + name: encode_layout(str(key), image), name: image.values}
    for key, coord in images.coords.items():
        unit = coord.attrs.get("units", "index")
        variables[_identifier(f"{key}_{unit}", variables)] = coord.values
    # Compression brings a checksum with it.
    scipy.io.savemat(path, variables, long_field_names=True, do_compression=True)


def _identifier(name: str, taken: dict[str, Any]) -> str:
    """A name that MATLAB accepts and that is not in use."""
    name = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"\W", "_", name, flags=re.ASCII))[:_LONGEST_NAME]
    return f"{name}_{len(taken)}" if name in taken else name
