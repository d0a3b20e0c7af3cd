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
from ...data.units import optional_factor
from ...errors import InputError
from ..containers.members import contents, opened
from ..containers.stored import Array, number
from ..reading import FileError, entry
from .axes import stored_vectors, unit_of_variable, where_stack_is, with_vectors
from .layout import (
    as_stored,
    described_image,
    encode_layout,
    fits,
    interpret_array,
    is_picture,
    with_labels_marked,
    with_pixel_size,
)
from .stated_units import stated_unit, with_our_values

_MOST_BYTES = 2**31
"""Of a variable in a v7 file."""
_LONGEST_NAME = 40
"""MATLAB allows 63 characters, which leaves room for the prefix of a layout and a number."""
_LAYOUT = "qpat_layout_"
_COEFFICIENT = re.compile(r"(?<![a-z])(mu|u)_?[as]|absor|scatter", re.IGNORECASE)
"""In the names of arrays that a file's one unit, such as 1/cm, can be meant for."""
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
    vectors, bare = stored_vectors(found), {}
    for name, values in found.items():
        if not isinstance(values, Array):
            continue
        if _LAYOUT + name in found:
            described = described_image(path, entry(found, _LAYOUT + name, str))
            image = _ours(described, np.asarray(values), found)
            if image is None:
                image = _reshaped(path, described, values, stack, vectors)
            images[str(described.name)] = image
        elif name in EAPNET_QUANTITIES:
            attrs = quantity_attrs(EAPNET_QUANTITIES[name]) | provenance_attrs(
                Provenance(unrelated_frames=True)
            )
            images[name] = interpret_array(path, values, "first").assign_attrs(attrs)
        elif is_picture(values):
            image = interpret_array(path, values, stack or where_stack_is(values.shape, vectors))
            bare[name] = with_vectors(path, image, vectors) if vectors else image
    for name, image in _with_units(path, bare, found).items():
        images[name.replace("/", ".")] = image
    if spacing := number(found.get("spacing_mm")):
        return {k: v if has_spacing(v) else with_pixel_size(v, spacing) for k, v in images.items()}
    return images


def _ours(
    described: xr.DataArray, values: np.ndarray, found: dict[str, Any]
) -> xr.DataArray | None:
    """An image of ours, with the vectors that stand beside it now; None if it does not fit them.

    MATLAB's users flip or crop an array together with its `y_mm`, and save the workspace again.
    """
    coords, sizes = {}, dict(described.sizes)
    for key, coord in described.coords.items():
        coords[key] = coord.variable
        vector = found.get(_identifier(_vector_name(key, coord), {}))
        if coord.ndim > 1 or not isinstance(vector, Array) or vector.dtype.kind not in "iuf":
            continue
        listed = np.asarray(vector).ravel()
        if np.array_equal(listed, coord.values.ravel(), equal_nan=True):
            continue
        if coord.ndim:
            coords[key] = xr.Variable(coord.dims, listed, coord.attrs)
            sizes[coord.dims[0]] = len(listed)
        elif len(listed) == 1:
            coords[key] = xr.Variable((), listed[0], coord.attrs)
    shape = tuple(sizes.values())
    if not fits(values, shape):
        return None
    coords = {
        key: coord
        for key, coord in coords.items()
        if all(sizes[dim] == length for dim, length in coord.sizes.items())
    }
    values = as_stored(values.reshape(shape), described.dtype)
    return xr.DataArray(values, coords, described.dims, described.name, described.attrs)


def _reshaped(
    path: Path,
    described: xr.DataArray,
    values: Array,
    stack: str | None,
    vectors: dict[str, xr.Variable],
) -> xr.DataArray:
    """An image of ours that was cropped, turned or resized without its vectors."""
    image = interpret_array(path, values, stack or where_stack_is(values.shape, vectors))
    kept = {key: described.attrs[key] for key in ("quantity", "units") if key in described.attrs}
    if image.shape[-2:] == described.shape[-2:]:
        return with_vectors(path, image, vectors).assign_attrs(kept)
    # Whether it was cropped or resized cannot be told, so its pixel size is asked for.
    along_stack = {name: vector for name, vector in vectors.items() if name not in ("y", "x")}
    return with_vectors(path, image, along_stack).assign_attrs(kept)


def _with_units(
    path: Path, images: dict[str, xr.DataArray], found: dict[str, Any]
) -> dict[str, xr.DataArray]:
    """Other programs' arrays, with the unit that each states, or that the file states for all."""
    units = {name: unit for name in images if (unit := unit_of_variable(found, name))}
    for group in {name.rpartition("/")[0] for name in images}:
        common = (unit_of_variable(found, group) if group else None) or stated_unit(found)
        if not common or not optional_factor(common, "1/mm"):
            continue
        unstated = [
            name
            for name, image in images.items()
            if name.rpartition("/")[0] == group
            and name not in units
            and "quantity" not in with_labels_marked(name, image).attrs
        ]
        meant = unstated if len(unstated) < 2 else list(filter(_COEFFICIENT.search, unstated))
        if unstated and not meant:
            raise FileError(
                f"{path} states the unit {common}, and not whether it is that of "
                f"{' or '.join(unstated)}; name it for its array, as in {unstated[0]}_units."
            )
        units |= dict.fromkeys(meant, common)
    return images | {
        name: with_our_values(images[name].assign_attrs(units=unit)) for name, unit in units.items()
    }


def _vector_name(key: Any, coord: xr.DataArray) -> str:
    return f"{key}_{coord.attrs.get('units', 'index')}"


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
        if coord.ndim < 2:  # any other would be read back as an image
            variables[_identifier(_vector_name(key, coord), variables)] = coord.values
    # Compression brings a checksum with it.
    scipy.io.savemat(path, variables, long_field_names=True, do_compression=True)


def _identifier(name: str, taken: dict[str, Any]) -> str:
    """A name that MATLAB accepts and that is not in use."""
    name = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"\W", "_", name, flags=re.ASCII))[:_LONGEST_NAME]
    return f"{name}_{len(taken)}" if name in taken else name
