"""The units that a file of images states, for its values and its coordinates, turned into ours."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.images import UNITS, has_spacing
from ...data.origin import UNITLESS, foreign_coords, has_default_origin
from ...data.units import LIGHT_NM, UnitError, optional_factor
from ...errors import warn

_STACK_UNITS = {"wavelength": "nm", "position": "mm", "z": "mm", "time": "s"}
_NO_LENGTH = ("", "1", "pixel", "pixels", "px")
_PERCENT = ("%", "percent")
_DECIMALS = 9
"""Kept of a converted coordinate, so that 0.76 µm is 760 nm and not a rounding beside it."""


def stated_unit(attrs: Mapping[Any, Any]) -> str | None:
    """The text under `units` or `unit`, in any letter case, or else the unit in a `long_name`."""
    for key in sorted(attrs, key=lambda key: key != "units"):
        if str(key).lower() in ("units", "unit") and (text := _text(attrs[key])):
            return text
    bracketed = re.search(r"[(\[](.+)[)\]]$", _text(attrs.get("long_name")))
    if bracketed and any(optional_factor(bracketed[1], unit) for unit in ("1/mm", "mm")):
        return bracketed[1]
    return None


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    return value.strip() if isinstance(value, str) else ""


def pixel_unit_mm(path: Path, unit: object) -> float | None:
    """The mm in the unit of a pixel's size. Without one, whatever needs that size asks for it."""
    if unit is None or str(unit).lower() in _NO_LENGTH:
        return None
    factor = optional_factor(unit, "mm")
    if factor is None:
        warn(f"{path} gives its pixels in {unit!r}, which is no known length; give spacing_mm.")
    return factor


def with_plane_in_mm(path: Path, images: xr.Dataset, ours: bool) -> xr.Dataset:
    """The images with y and x in mm, or without either if they are no lengths."""
    if not has_spacing(images):
        return _without_plane(images)
    in_mm = {}
    for axis in "yx":
        centres = images.coords.variables[axis]
        is_numeric = centres.dims == (axis,) and centres.dtype.kind in "iuf"
        factor = pixel_unit_mm(path, centres.attrs.get("units")) if is_numeric else None
        if factor is None:
            return _without_plane(images)
        if centres.attrs["units"] != "mm" or centres.dtype.kind != "f":
            in_mm[axis] = (axis, factor * centres.values, centres.attrs | {"units": "mm"})
    images = images.assign_coords(in_mm) if in_mm else images
    # Coordinates that were copied from an image of ours may have a mark of their own.
    if ours or not (images["y"].size and images["x"].size) or has_default_origin(images):
        return images
    return images.assign_coords(foreign_coords(images["y"].values, images["x"].values, "listed"))


def _without_plane(images: xr.Dataset) -> xr.Dataset:
    """Coordinates with no unit give no pixel size, but they still say which way an axis runs."""
    for axis in {"y", "x"} & set(images.coords):
        centres = images.coords.variables[axis]
        images = images.drop_vars(axis)
        is_numeric = centres.dims == (axis,) and centres.dtype.kind in "iuf"
        if is_numeric and not only_counts(centres.values):
            images = images.assign_coords({UNITLESS[axis]: (axis, centres.values.astype(float))})
    return images


def with_stack_in_our_units(path: Path, images: xr.Dataset, ours: bool) -> xr.Dataset:
    """The images with wavelengths in nm, positions in mm and times in s."""
    for name, wanted in _STACK_UNITS.items():
        if name not in images.coords:
            continue
        stated = images[name].attrs.get("units")
        if str(stated) == wanted or (ours and stated is None):
            continue
        values = _converted(path, images[name], wanted)
        images = images.assign_coords({name: (images[name].dims, values, {"units": wanted})})
        if name == "wavelength" and stated is None and only_counts(values):
            images = images.drop_vars(name)
    return images


def _converted(path: Path, coordinate: xr.DataArray, wanted: str) -> np.ndarray:
    name, values, stated = coordinate.name, coordinate.values, coordinate.attrs.get("units")
    remedy = f"give it numbers, and the attribute units with {wanted} or a multiple of that"
    if values.dtype.kind not in "iuf":
        raise UnitError(f"Its {name} is not numbers; {remedy}.")
    if stated is None:
        if name != "wavelength":
            warn(f"{path} states no unit for {name}; {wanted} was assumed.")
        elif not (only_counts(values) or LIGHT_NM[0] <= values.min() <= LIGHT_NM[1]):
            raise UnitError(f"Its wavelength of {values.min():g} has no unit; {remedy}.")
        return values
    unit, since, _ = str(stated).partition(" since ")
    factor = optional_factor(unit, wanted)
    if factor is None:
        raise UnitError(f"Its {name} is in {stated!r}, which is no unit of {name}; {remedy}.")
    if since and values.size:  # a date, which could identify someone
        values = values - values.min()
    # By way of text, since 0.76 in single precision is 0.75999999 in double.
    return np.round(factor * values.astype(str).astype(float), _DECIMALS)


def only_counts(values: np.ndarray) -> bool:
    """Whether the values number the planes, from 0 or from 1."""
    return any(np.array_equal(values, first + np.arange(values.size)) for first in (0, 1))


def with_our_values(image: xr.DataArray) -> xr.DataArray:
    """Another program's image, with values per any length as 1/mm and sO₂ as a share of 1.

    Other units stay as they are stated, and go with the values into every table.
    """
    unit = image.attrs.get("units", "")
    if unit in _PERCENT and image.attrs.get("quantity") in ("saturation", "saturation std"):
        return _scaled(image, 0.01, "1")
    if unit not in UNITS.values() and (factor := optional_factor(unit, "1/mm")):
        return _scaled(image, factor, "1/mm")
    return image


def with_absorption_per_mm(name: str, image: xr.DataArray) -> xr.DataArray:
    """Whatever states that it is µa is used as 1/mm, so it has to be in that."""
    unit = image.attrs.get("units", "1/mm")
    if str(image.attrs.get("quantity")) not in ("absorption", "absorption std") or unit == "1/mm":
        return image
    factor = optional_factor(unit, "1/mm")
    if factor is None:
        raise UnitError(
            f"{name} is µa in {unit!r}, which is no inverse length; give it the units 1/mm, 1/cm "
            "or 1/m."
        )
    return _scaled(image, factor, "1/mm")


def _scaled(image: xr.DataArray, factor: float, unit: str) -> xr.DataArray:
    values = image.data / (1 / factor)  # 3 / 10 is 0.3, and 3 * 0.1 is not
    return image.copy(data=values).assign_attrs(units=unit)
