"""Images to layers and back.

A layer holds a bare array, because napari would read a wavelength in nm as a length. What the
array is stands in its metadata. A stack always gets both a frame and a wavelength axis, so that
layers share their sliders, and every layer is in mm, since one without units strips them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from ..data.images import (
    STACK_DIMS,
    default_dims,
    has_spacing,
    pixels_to_mm,
    plane_coords,
    stack_coords,
)
from ..data.scan import Scan
from ..data.tissues import Tissues, attached_tissues, tissue_attrs, tissue_colour, tissue_name
from ..errors import InputError
from ..reporting.display import choose_colormap, contrast_limits, reliable_only

KEY = "qpat"
LayerData = tuple[Any, dict[str, Any], str]
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")
_EVERY_STEP = 1e5
"""The scale of a stack's axis that an image lacks, so that it shows all along that slider."""
_COLOUR_CYCLE = 250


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
    coords = stack_coords(image)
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
    if "scale" in options:
        steps = zip(axes, options["scale"], strict=True)
        options["scale"] = [step if dim in image.dims else _EVERY_STEP for dim, step in steps]
    options["axis_labels"] = axes
    if image.attrs.get("quantity") == "labels":
        options |= tissue_look(attached_tissues(image)) | {"opacity": 0.4}
    if image.attrs.get("quantity") in ("labels", "mask"):
        return np.array(data, np.uint16 if data.dtype == np.uint16 else np.int32), options, "labels"
    look = {
        "colormap": choose_colormap(image),
        "contrast_limits": contrast_limits(image),
        "rgb": False,
    }
    return data, options | look, "image"


def tissue_look(tissues: Tissues) -> dict[str, Any]:
    """The options of a labels layer that colour its tissues, and name them under the mouse."""
    from napari.utils.colormaps import CyclicLabelColormap

    count = min(max([_COLOUR_CYCLE, *tissues]), 2**16 - 2)
    colours = ["transparent", *(tissue_colour(label, tissues) for label in range(1, count + 1))]
    names = {
        "index": [0, *tissues],
        "name": ["", *(tissue_name(label, tissues) for label in tissues)],
    }
    return {"colormap": CyclicLabelColormap(colors=colours), "features": names}


def tissues_in(layer: Any) -> Tissues:
    """The tissues that a labels layer names."""
    return attached_tissues(about(layer))


def set_tissues(layer: Any, tissues: Tissues) -> None:
    """Give a labels layer these names, colours and reference values."""
    set_quantity(layer, tissue_attrs(tissues))
    for key, value in tissue_look(tissues).items():
        setattr(layer, key, value)


def _placement(image: xr.DataArray, ndim: int) -> dict[str, Any]:
    if not has_spacing(image):
        return {}
    (down, _, top), (_, across, left), _ = pixels_to_mm(image)
    # A single frame of a stack is shown at its own place on the slider.
    frame = image["frame"].values[0] if image.sizes.get("frame") == 1 else 0
    return {
        "scale": [1, 1, down, across][-ndim:],
        "translate": [frame, 0, top, left][-ndim:],
        "units": ["pixel", "pixel", "mm", "mm"][-ndim:],
    }


def result_layers(result: xr.Dataset, name: str, like: Any = None) -> list[LayerData]:
    """A result's layers, ending in its standard deviation, its estimate and its medium.

    Unreliable pixels are left out. Only the estimate and an outline, if any, start visible.
    """
    medium = result["mask"]
    first = medium[(0,) * (medium.ndim - 2)]
    if (medium == first).all():
        medium = first  # one outline to correct, not one per frame
    what = "structure" if result["estimate"].attrs.get("quantity") == "structure" else "µa"
    extras = [extra for extra in ("attention", "fluence") if extra in result]
    hidden = [layer_data(result[extra], f"{name} {extra}", like) for extra in extras]
    hidden.append(layer_data(reliable_only(result, "uncertainty"), f"{name} {what} std", like))
    estimate = layer_data(reliable_only(result, "estimate"), f"{name} {what}", like, result=result)
    outline = layer_data(medium, f"{name} medium", like)
    for _, options, _ in [*hidden, *[outline] * bool(medium.all())]:
        options["visible"] = False
    return [*hidden, estimate, outline]


@cache  # pint is slow, and the live table asks at every stroke
def mm_per(unit: Any) -> float:
    """The length of a unit in mm; 0 for pixels."""
    return (1 * unit).m_as("mm") if unit.is_compatible_with("mm") else 0


def in_mm(placed: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """The y and x coordinates that a layer's scale, translate and units give; none in pixels."""
    units = [mm_per(unit) for unit in placed["units"][-2:]]
    if not all(units):
        return {}
    axes = zip(placed["translate"][-2:], placed["scale"][-2:], units, shape[-2:], strict=True)
    return plane_coords(*((start + step * np.arange(n)) * mm for start, step, mm, n in axes))


def image_from(data: Any, placed: Mapping[str, Any]) -> xr.DataArray:
    """The image of a layer's data and state."""
    name = placed["name"]
    if placed.get("rgb") or placed.get("multiscale") or not 2 <= data.ndim <= 4:
        raise InputError(f"{name} is not a grey image or stack at one scale; choose another layer.")
    data = data.data if isinstance(data, xr.DataArray) else data
    known = placed["metadata"].get(KEY) or About(default_dims(data.ndim), {}, {})
    if data.ndim == 4 and len(known.dims) == 3:
        data = data[:, 0] if "frame" in known.dims else data[0]
    dims = known.dims if len(known.dims) == data.ndim else default_dims(data.ndim)
    sizes = dict(zip(dims, data.shape, strict=True))
    coords = {
        k: c for k, c in known.coords.items() if all(sizes.get(d) == n for d, n in c.sizes.items())
    }
    return xr.DataArray(data, coords | in_mm(placed, data.shape), dims, name, known.attrs)


def to_image(layer: Any) -> xr.DataArray:
    """A layer as an image. It has no coordinates while the layer is in pixels."""
    keys = ("name", "metadata", "scale", "translate", "units", "rgb", "multiscale")
    return image_from(layer.data, {key: getattr(layer, key, None) for key in keys})


def to_measured(layer: Any) -> xr.DataArray | xr.Dataset:
    """A layer as an image, or as the whole result that it is the estimate of."""
    image, known = to_image(layer), about(layer)
    if known and known.result is not None and has_spacing(image):
        return known.result.assign_coords(y=image["y"], x=image["x"])
    return image


def set_spacing(layer: Any, spacing_mm: float) -> None:
    """Put a layer that is in pixels into mm, with its outer corner at the origin."""
    lead = layer.ndim - 2
    layer.scale = [*layer.scale[:lead], spacing_mm, spacing_mm]
    layer.translate = [*layer.translate[:lead], spacing_mm / 2, spacing_mm / 2]
    layer.units = [*layer.units[:lead], "mm", "mm"]


def set_quantity(layer: Any, attrs: dict[str, Any]) -> None:
    """Record what a layer holds."""
    known = about(layer) or About(default_dims(layer.ndim), {}, {})
    layer.metadata[KEY] = replace(known, attrs=known.attrs | attrs)


def add(viewer: Any, layers: list[LayerData]) -> list[Any]:
    """Add layers to the viewer. The topmost image takes over the colour bar."""
    added = [getattr(viewer, f"add_{kind}")(data, **options) for data, options, kind in layers]
    for layer in added:
        if (known := about(layer)) and known.attrs.get("quantity") == "mask":
            layer.contour = 1
    images = [layer for layer in added if hasattr(layer, "colorbar") and about(layer)]
    for layer in viewer.layers if any(image.visible for image in images) else ():
        if hasattr(layer, "colorbar") and about(layer):
            layer.colorbar.visible = layer in images
    viewer.canvas.overlays.scale_bar.visible = True
    return added


def bring_up(viewer: Any, layer: Any) -> None:
    """Show a layer above the images that hide it, and make it the one that the mouse edits."""
    above = list(viewer.layers)[viewer.layers.index(layer) + 1 :]
    if any(hasattr(other, "colorbar") and other.visible for other in above):
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    layer.visible, viewer.layers.selection.active = True, layer


def add_sketch(viewer: Any, name: str, mode: str) -> Any:
    """Add an empty shapes layer in mm, ready to be drawn on."""
    layer = viewer.add_shapes(
        name=name, ndim=2, units="mm", face_color="transparent", edge_color="cyan", edge_width=0.08
    )
    layer.mode = mode
    return layer


def redraw(layer: Any, layer_data: LayerData) -> None:
    """Show another image, of as many dimensions, in an existing layer."""
    data, options, _ = layer_data
    layer.metadata.update(options["metadata"])
    for key in ("scale", "translate"):
        if key in options and not np.allclose(getattr(layer, key), options[key]):
            setattr(layer, key, options[key])
    for key in {"rotate", "shear", "affine"} & set(options):
        setattr(layer, key, options[key])
    layer.data = data
    layer.contrast_limits_range = layer.contrast_limits = options["contrast_limits"]
