"""The labels in saved work, read without napari."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..data.images import STACK_DIMS, default_dims, plane_coords, quantity_attrs
from ..data.units import optional_factor
from .layer_keys import LOANS_KEY, PLACEMENT, SCAN_KEY
from .reading import FileError, decoding, entry
from .workspace import read_workspace


@dataclass(frozen=True)
class SavedLabels:
    """One layer of tissues."""

    file: Path
    name: str
    scan: str
    """The checksum of the scan that it was drawn on; empty if that is not known."""
    loans: list[tuple[str, float | None]]
    """The scans and positions that the user chose it for as well. None is every position."""
    is_chosen: bool
    """Whether a panel was using it."""
    labels: xr.DataArray | None
    """In the coordinates of the image beneath it. None if it was turned against that."""

    def __str__(self) -> str:
        return f"“{self.name}” in {self.file}"

    def image(self) -> xr.DataArray:
        """The labels, unless they cannot be placed."""
        if self.labels is None:
            raise FileError(
                f"{self} was moved or turned against its image; open the work, and save that "
                "layer as a .nc file."
            )
        return self.labels


def read_saved_labels(path: Path) -> list[SavedLabels]:
    """The layers of labels that mark something. The outline of a result is none of them."""
    work = read_workspace(path)
    with decoding(path, KeyError, TypeError, ValueError):
        layers, panels = entry(work, "layers", list), entry(work, "panels", dict).values()
        chosen = [panel.get("labels") for panel in panels if isinstance(panel, dict)]
        found = []
        for layer in (one for one in layers if entry(one, "kind", str) == "labels"):
            about, metadata = layer.get("about") or {}, layer["metadata"]
            if about.get("attrs", {}).get("quantity") == "mask" or not np.any(layer["data"]):
                continue
            name, scan = layer["options"]["name"], metadata.get(SCAN_KEY, "")
            beneath = [
                one
                for one in layers
                if one["kind"] == "image" and one["metadata"].get(SCAN_KEY, "") in (scan, "")
            ]
            loans = [(lent_to, position) for lent_to, position in metadata.get(LOANS_KEY, ())]
            labels = _as_image(layer, about, beneath)
            found.append(SavedLabels(path, name, scan, loans, name in chosen, labels))
    return found


def _as_image(layer: Any, about: dict[str, Any], beneath: list[Any]) -> xr.DataArray | None:
    if (plane := _plane(layer, beneath)) is None:
        return None
    values, dims = np.asarray(layer["data"]), about.get("dims", ())
    if not dims or len(dims) > values.ndim:
        values = values.reshape(
            *(size for size in values.shape[:-2] if size > 1), *values.shape[-2:]
        )
        dims = default_dims(values.ndim)
    elif len(dims) < values.ndim:  # the layer has an axis for each slider
        sliders = ("z", *STACK_DIMS)[2 - values.ndim :]
        values = values[tuple(slice(None) if dim in dims else 0 for dim in sliders)]
    if "z" in dims:  # whose slider comes first
        values = np.moveaxis(values, 0, -3)
    coords = {key: one for key, one in about.get("coords", {}).items() if set(one.dims) <= {*dims}}
    attrs = about.get("attrs", {}) | quantity_attrs("labels")
    return xr.DataArray(values, coords | plane, dims, "labels", attrs)


def _plane(layer: Any, beneath: list[Any]) -> dict[str, Any] | None:
    """The y and x of labels in the images' own coordinates, wherever those were shown."""
    placed = [one for one in beneath if (one.get("about") or {}).get("plane")]
    for image in placed:
        if _lie_together(layer, image):
            return image["about"]["plane"]
    for image in placed:
        shown = _in_world(image)
        own = image["about"]["plane"]
        if not shown or not all(np.allclose(shown[axis][1], own[axis].values) for axis in "yx"):
            return None
    return _in_world(layer)


def _placement(layer: Any) -> dict[str, np.ndarray]:
    """A layer's options, as far as they concern y and x."""
    options = {key: np.asarray(layer["options"][key]) for key in PLACEMENT}
    in_plane = {key: options[key][-2:] for key in ("scale", "translate", "units")}
    return in_plane | {
        "rotate": options["rotate"][-2:, -2:],
        "shear": options["shear"][-1:],
        "affine": options["affine"][-3:, -3:],
    }


def _lie_together(first: Any, second: Any) -> bool:
    own, theirs = _placement(first), _placement(second)
    same_units = np.array_equal(own.pop("units"), theirs["units"])
    same_size = np.shape(first["data"])[-2:] == np.shape(second["data"])[-2:]
    return same_units and same_size and all(np.allclose(own[key], theirs[key]) for key in own)


def _in_world(layer: Any) -> dict[str, Any] | None:
    """The y and x at which a layer was shown: none if it was in pixels, and None if turned."""
    at = _placement(layer)
    affine = at["affine"]
    is_turned = not np.allclose(at["rotate"], np.eye(2)) or np.any(at["shear"])
    if is_turned or not np.allclose([affine[0, 1], affine[1, 0]], 0):
        return None
    centres = []
    for axis, size in enumerate(np.shape(layer["data"])[-2:]):
        if not (mm := optional_factor(str(at["units"][axis]), "mm")):
            return {}
        own = at["translate"][axis] + at["scale"][axis] * np.arange(size)
        centres.append(mm * (affine[axis, axis] * own + affine[axis, 2]))
    return plane_coords(*centres)
