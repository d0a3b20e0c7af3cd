"""Images to layers and back.

A layer holds a bare array, because napari would read a wavelength in nm as a length. What the
array is stands in its metadata. A stack always gets both a frame and a wavelength axis, so that
layers share their sliders, and every layer is in mm, since one without units strips them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError
from ..core.images import STACK_DIMS, dims_of, has_spacing, pixel_size, plane_coords
from ..core.scan import Scan
from ..workflows.display import colormap_of, limits_of, trusted

KEY = "qpat"
LayerData = tuple[Any, dict[str, Any], str]
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


@dataclass(frozen=True)
class About:
    """What a layer's array is."""

    dims: tuple[str, ...]
    coords: dict[str, Any]
    """All but those of y and x, which the layer's own scale and translation give."""
    attrs: dict[str, Any]
    scan: Scan | None = None
    """The scan that the layer shows, which can be reconstructed in other ways."""
    result: xr.Dataset | None = None
    """The model's whole result, of which the layer is the estimate."""


def about(layer: Any) -> About | None:
    """What we know of a layer, if we made it."""
    return layer.metadata.get(KEY)


def layer_data(image: xr.DataArray, name: str, like: Any = None, **known: Any) -> LayerData:
    """An image as napari takes it. It lies exactly on the layer that it is `like`."""
    coords = {str(k): c.variable for k, c in image.coords.items() if not {"y", "x"} & set(c.dims)}
    options: dict[str, Any] = {
        "name": name,
        "metadata": {KEY: About(tuple(map(str, image.dims)), coords, dict(image.attrs), **known)},
    }
    data, axes = image.data, tuple(image.dims)
    if image.ndim > 2 and (like is None or like.ndim == 4):
        axes = (*STACK_DIMS, "y", "x")
        data = data[tuple(slice(None) if dim in image.dims else None for dim in axes)]
    if like is not None and like.ndim == data.ndim:
        options |= {key: getattr(like, key) for key in _PLACEMENT}
    else:
        options |= _placement(image, data.ndim)
        if like is not None:
            options["affine"] = like.affine.set_slice(list(range(like.ndim - 2, like.ndim)))
    options["axis_labels"] = axes
    if image.attrs.get("quantity") in ("labels", "mask"):
        return np.array(data, np.int32), options, "labels"
    look = {"colormap": colormap_of(image), "contrast_limits": limits_of(image), "rgb": False}
    return data, options | look, "image"


def _placement(image: xr.DataArray, ndim: int) -> dict[str, Any]:
    if not has_spacing(image):
        return {}
    axes = (image["y"].values, image["x"].values)
    scale = [
        np.copysign(size, a[-1] - a[0]) for size, a in zip(pixel_size(image), axes, strict=True)
    ]
    # A single frame of a stack is shown at its own place on the slider.
    frame = image["frame"].values[0] if image.sizes.get("frame") == 1 else 0
    return {
        "scale": [1, 1, *scale][-ndim:],
        "translate": [frame, 0, axes[0][0], axes[1][0]][-ndim:],
        "units": ["pixel", "pixel", "mm", "mm"][-ndim:],
    }


def result_layers(result: xr.Dataset, name: str, like: Any = None) -> list[LayerData]:
    """A model's medium, standard deviation and estimate, with unreliable pixels left out."""
    medium = result["mask"]
    first = medium[(0,) * (medium.ndim - 2)]
    if (medium == first).all():
        medium = first  # one outline to correct, not one per frame
    layers = [
        layer_data(trusted(result, "uncertainty"), f"{name} µa std", like),
        layer_data(trusted(result, "estimate"), f"{name} µa", like, result=result),
        layer_data(medium, f"{name} medium", like),
    ]
    layers[0][1]["visible"] = False
    return layers


def in_mm(placed: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """The y and x coordinates that a layer's scale, translate and units give; none in pixels."""
    units = placed["units"][-2:]
    if not all(unit.is_compatible_with("mm") for unit in units):
        return {}
    axes = zip(placed["translate"][-2:], placed["scale"][-2:], units, shape[-2:], strict=True)
    return plane_coords(
        *((start + step * np.arange(n)) * (1 * unit).m_as("mm") for start, step, unit, n in axes)
    )


def image_from(data: Any, placed: Mapping[str, Any]) -> xr.DataArray:
    """The image of a layer's data and state."""
    name = placed["name"]
    if placed.get("rgb") or placed.get("multiscale") or not 2 <= data.ndim <= 4:
        raise InputError(f"{name} is not a grey image or stack at one scale; choose another layer.")
    data = data.data if isinstance(data, xr.DataArray) else data
    known = placed["metadata"].get(KEY) or About(dims_of(data.ndim), {}, {})
    if data.ndim == 4 and len(known.dims) == 3:
        data = data[:, 0] if "frame" in known.dims else data[0]
    dims = known.dims if len(known.dims) == data.ndim else dims_of(data.ndim)
    sizes = dict(zip(dims, data.shape, strict=True))
    coords = {
        k: c for k, c in known.coords.items() if all(sizes.get(d) == n for d, n in c.sizes.items())
    }
    return xr.DataArray(data, coords | in_mm(placed, data.shape), dims, name, known.attrs)


def image_of(layer: Any) -> xr.DataArray:
    """A layer as an image. It has no coordinates while the layer is in pixels."""
    keys = ("name", "metadata", "scale", "translate", "units", "rgb", "multiscale")
    return image_from(layer.data, {key: getattr(layer, key, None) for key in keys})


def overlay_of(layer: Any, base: Any) -> xr.DataArray:
    """Labels or a truth, as an image that can be laid on the layer `base`."""
    if not np.allclose(_turn_of(layer), _turn_of(base)):
        raise InputError(f"{layer.name} is turned against {base.name}; give both one transform.")
    return _as_stacked(image_of(layer), image_of(base))


def _turn_of(layer: Any) -> np.ndarray:
    """All of a layer's transform in the plane but its scale and translation."""
    parts = (layer.rotate[-2:, -2:], layer.shear[-1:], layer.affine.affine_matrix[-3:, -3:])
    return np.concatenate([np.ravel(part) for part in parts])


def _as_stacked(overlay: xr.DataArray, image: xr.DataArray) -> xr.DataArray:
    """Drop the stack's axes along which an overlay has one plane, and keep the image's frames."""
    if "frame" in overlay.dims and image.sizes.get("frame") == 1 and overlay.sizes["frame"] > 1:
        overlay = overlay.isel(frame=image["frame"].values)
    return overlay.squeeze([dim for dim in overlay.dims[:-2] if overlay.sizes[dim] == 1], drop=True)


def current_plane(viewer: Any, layer: Any) -> dict[str, int]:
    """The frame and wavelength of a layer that the sliders are at."""
    place = np.round(layer.world_to_data(viewer.dims.point)).astype(int)
    index = np.clip(place, 0, np.array(layer.data.shape) - 1)[:-2].tolist()
    dims = image_of(layer).dims[:-2]
    names = STACK_DIMS if layer.ndim == 4 else dims
    return {str(dim): i for dim, i in zip(names, index, strict=True) if dim in dims}


def set_spacing(layer: Any, spacing_mm: float) -> None:
    """Put a layer that is in pixels into mm, with its outer corner at the origin."""
    lead = layer.ndim - 2
    layer.scale = [*layer.scale[:lead], spacing_mm, spacing_mm]
    layer.translate = [*layer.translate[:lead], spacing_mm / 2, spacing_mm / 2]
    layer.units = [*layer.units[:lead], "mm", "mm"]


def set_quantity(layer: Any, attrs: dict[str, Any]) -> None:
    """Record what a layer holds."""
    known = about(layer) or About(dims_of(layer.ndim), {}, {})
    layer.metadata[KEY] = replace(known, attrs=known.attrs | attrs)


def add(viewer: Any, layers: list[LayerData]) -> list[Any]:
    """Add layers to the viewer. The topmost image takes over the colour bar."""
    added = [getattr(viewer, f"add_{kind}")(data, **options) for data, options, kind in layers]
    for layer, (_, options, _) in zip(added, layers, strict=True):
        if options["metadata"][KEY].attrs.get("quantity") == "mask":
            layer.contour = 1
    images = [layer for layer in added if hasattr(layer, "colorbar")]
    for layer in viewer.layers if images else ():
        if hasattr(layer, "colorbar") and about(layer):
            layer.colorbar.visible = layer in images
    viewer.canvas.overlays.scale_bar.visible = True
    return added


def redraw(layer: Any, layer_data: LayerData) -> None:
    """Show another image, of as many dimensions, in an existing layer."""
    data, options, _ = layer_data
    layer.metadata.update(options["metadata"])
    if data.shape != layer.data.shape or not np.allclose(layer.translate, options["translate"]):
        layer.scale, layer.translate = options["scale"], options["translate"]
    layer.data = data
    layer.contrast_limits_range = layer.contrast_limits = options["contrast_limits"]
