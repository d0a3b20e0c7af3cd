"""What other programs call the axes of an image, and the vectors that they store beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.units import LIGHT_NM, optional_factor
from ..containers.stored import Array
from ..reading import FileError
from .stated_units import only_counts, stated_unit, with_plane_in_mm, with_stack_in_our_units

_NAMES = {
    "x": ("x", "lateral", "col|column"),
    "y": ("y", "z", "depth|axial", "row"),
    "wavelength": ("wavelength|wave_length|lambda|lam|wl|wvl|wavelen",),
    "position": ("position|pos", "z", "slice"),
    "time": ("time|t|timestamp",),
}
"""In any letter case, and the likeliest first. So z is depth only where there is no y."""
_UNITS = {"time": "s"}
_FILLER = "pos|position|coord|coordinate|axis|vec|vector|grid|list|value"
_IN_NAME = rf"(?:(?:{_FILLER})_?)?(?:{{}})(?:_?(?:{_FILLER}))?s?(?:[_ ]+[(\[]?(\w+)[)\]]?)?"
"""As in x, xs, x_pos, x_mm, pos_x and "x (mm)". The group is the unit."""


def axis_names(names: list[str]) -> dict[str, tuple[str, str | None]]:
    """For each of our axes that is among `names`: its name there, and any unit in that name."""
    found: dict[str, tuple[str, str | None]] = {}
    free = sorted(names, key=len)
    for ours, patterns in _NAMES.items():
        for pattern, name in ((pattern, name) for pattern in patterns for name in free):
            parts = re.fullmatch(_IN_NAME.format(pattern), name, re.IGNORECASE)
            unit = parts[1].lower() if parts and parts[1] else None
            if parts and (unit is None or optional_factor(unit, _UNITS.get(ours, "mm"))):
                found[ours] = name, unit
                free.remove(name)
                break
    return found


def with_our_names(data: xr.Dataset) -> xr.Dataset:
    """Another program's NetCDF, with our names for its axes and `units` for every unit."""
    data = data.copy()
    for variable in data.variables.values():
        if unit := stated_unit(variable.attrs):
            variable.attrs["units"] = unit
    vectors = [str(name) for name, variable in data.variables.items() if variable.ndim < 2]
    in_plane = axis_names(
        [str(dim) for dim in data.dims if data.sizes[dim] > 1 or dim in ("y", "x")]
    )
    names = {axis: in_plane[axis] for axis in "yx" if axis in in_plane}
    others = {*vectors, *map(str, data.dims)} - {name for name, _ in names.values()}
    # With y among them, z is not taken for it.
    names = axis_names(sorted({*others, *names})) | names
    if "position" in names and _is_z(data, *names["position"]):
        names["z"] = names.pop("position")
    for ours, (theirs, unit) in names.items():
        if ours != theirs and (ours in data.variables or ours in data.dims):
            continue
        if theirs in data.variables:
            variable = data.variables[theirs]
            if unit:
                variable.attrs.setdefault("units", unit)
            if not _is_coordinate(ours, theirs, variable):
                continue
            data = data.set_coords(theirs)
        if ours != theirs:
            data = data.rename({theirs: ours})
    for axis in "yx":  # x(column), as programs write that keep axes and variables apart
        if axis not in data.dims:
            continue
        along = [name for name in vectors if name in data and data[name].dims == (axis,)]
        if axis not in data.coords and (listed := axis_names(along).get(axis)):
            attrs = ({"units": listed[1]} if listed[1] else {}) | data[listed[0]].attrs
            data = data.assign_coords({axis: (axis, data[listed[0]].values, attrs)})
    return _with_wavelength_by_unit(data)


def _is_z(data: xr.Dataset, name: str, unit: str | None) -> bool:
    """Whether the positions are a volume's axis: they are named z, in a length, and in order."""
    if name not in data.indexes or not re.fullmatch(_IN_NAME.format("z"), name, re.IGNORECASE):
        return False
    z = data[name]
    is_length = optional_factor(z.attrs.get("units", unit), "mm") and z.dtype.kind in "iuf"
    return bool(is_length) and z.size > 1 and _is_axis(z.values)


def _is_coordinate(ours: str, theirs: str, variable: xr.Variable) -> bool:
    """Whether a variable is more than a namesake, or than the numbers of some slices."""
    if ours in ("y", "x"):
        return variable.dims == (theirs,)
    if ours == theirs and variable.dims == (theirs,):
        return True
    if variable.dtype.kind not in "iuf":
        return ours == "wavelength" or variable.dims == (theirs,)
    if "units" in variable.attrs:
        return True
    if ours == "wavelength":
        return bool(variable.ndim) or _is_light(variable.values)
    return bool(variable.ndim) and not only_counts(np.sort(variable.values))


def _is_light(values_nm: np.ndarray) -> bool:
    return bool(np.all((values_nm >= LIGHT_NM[0]) & (values_nm <= LIGHT_NM[1])))


def _with_wavelength_by_unit(data: xr.Dataset) -> xr.Dataset:
    """Under any name, a coordinate in nm and in the range of light is the wavelength."""
    for name, coord in data.coords.items():
        is_free = name not in _NAMES and "wavelength" not in {*data.variables, *data.dims}
        in_nm = str(coord.attrs.get("units")) == "nm" and coord.dtype.kind in "iuf"
        if is_free and in_nm and coord.ndim < 2 and _is_light(coord.values):
            return data.rename({name: "wavelength"})
    return data


def stored_vectors(found: Mapping[str, Any]) -> dict[str, xr.Variable]:
    """The coordinates among a container's variables, by our names for them."""
    numbers = [
        name
        for name, values in found.items()
        if isinstance(values, Array)
        and values.dtype.kind in "iuf"
        and values.size == max(values.shape, default=1) > 0
    ]
    by_last_name = {name.rpartition("/")[2]: name for name in numbers}
    vectors = {}
    for ours, (theirs, unit) in axis_names(list(by_last_name)).items():
        name = by_last_name[theirs]
        unit = unit or unit_of_variable(found, name)
        if ours in ("y", "x") and not unit and optional_factor(stated_unit(found), "mm"):
            unit = stated_unit(found)
        values = np.asarray(found[name]).ravel()
        is_namesake = len(values) == 1 and not (ours == "wavelength" and _is_light(values))
        if unit or not is_namesake:
            vectors[ours] = xr.Variable(ours, values, {"units": unit} if unit else {})
    return vectors


def unit_of_variable(found: Mapping[str, Any], name: str) -> str | None:
    """The unit in a variable's HDF5 attribute, or in a variable such as ``mua_units``."""
    prefixes = (f"{name}/", f"{name}_")
    return stated_unit({k[len(name) + 1 :]: v for k, v in found.items() if k.startswith(prefixes)})


def where_stack_is(shape: tuple[int, ...], vectors: Mapping[str, xr.Variable]) -> str | None:
    """Whether frames come "first" or "last", if the lengths of y and x tell."""
    sides = sorted(len(vectors[axis]) for axis in "yx" if axis in vectors)
    first, last = sorted(shape[-2:]) == sides, sorted(shape[:2]) == sides
    if first == last:
        return None
    return "first" if first else "last"


def with_vectors(path: Path, image: xr.DataArray, vectors: dict[str, xr.Variable]) -> xr.DataArray:
    """A bare array with the coordinates that are as long as its axes."""
    if "y" in vectors and "x" in vectors:
        sides = len(vectors["y"]), len(vectors["x"])
        if image.shape[-2:] != sides and image.shape[-2:] == sides[::-1]:
            image = image.rename(y="x", x="y").transpose(..., "y", "x")
        if image.shape[-2:] == sides and all(_is_axis(vectors[axis].values) for axis in "yx"):
            image = image.assign_coords(y=vectors["y"], x=vectors["x"])
    if "wavelength" in vectors:
        image = _with_wavelengths(path, image, vectors)
    for name in ("position", "time"):
        if name in vectors and len(vectors[name]) == image.sizes.get("frame"):
            image = image.assign_coords({name: ("frame", vectors[name].data, vectors[name].attrs)})
    images = with_plane_in_mm(path, image.to_dataset(name="image"), ours=False)
    return with_stack_in_our_units(path, images, ours=False)["image"].rename(image.name)


def _is_axis(values: np.ndarray) -> bool:
    """An outline's x and y go to and fro."""
    steps = np.diff(values.astype(float))
    return bool(np.all(steps > 0) or np.all(steps < 0))


def _with_wavelengths(
    path: Path, image: xr.DataArray, vectors: dict[str, xr.Variable]
) -> xr.DataArray:
    wavelengths = vectors["wavelength"]
    count = len(wavelengths)
    if image.sizes.get("wavelength") == count:
        return image.assign_coords(wavelength=wavelengths)
    if count == 1 and "wavelength" not in image.dims:
        return image.assign_coords(wavelength=wavelengths[0])
    if image.sizes.get("frame") != count:
        return image
    if image.ndim == 4:
        image = image.rename(frame="wavelength", wavelength="frame").transpose("frame", ...)
    elif any(len(vectors[name]) == count for name in ("position", "time") if name in vectors):
        raise FileError(
            f"{path} has as many wavelengths as frames, so the {count} planes of its array could "
            "be either; keep only the list that belongs to them."
        )
    else:
        image = image.rename(frame="wavelength")
    return image.assign_coords(wavelength=wavelengths)
