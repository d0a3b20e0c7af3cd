"""Images to layers and back.

A layer holds a bare array, because napari would read a wavelength in nm as a length. What the
array is stands in its metadata. A stack always gets both a frame and a wavelength axis, so that
layers share their sliders, and every layer is in mm, since one without units strips them all.
`depth` says how a volume, or a scan at several positions, gets its axis z.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from napari.layers import Image

from ..data.history import read_provenance
from ..data.images import (
    STACK_DIMS,
    as_image,
    has_spacing,
    pixels_to_mm,
    plane_coords,
    stack_coords,
)
from ..data.origin import UNITLESS
from ..data.positions import SAME_POSITION_MM
from ..data.tissues import attached_tissues
from ..data.ultrasound import ULTRASOUND
from ..data.volumes import NO_FRAME, evenly_spaced, is_stack_of_slices, is_volume, unstack_slices
from ..errors import InputError
from ..io.layer_keys import PLACEMENT
from ..reporting.display import OVERLAY_NAME, choose_colormap, contrast_limits, overlay_limits
from ..runtime.limits import require_memory
from .blending import blend_over_ultrasound, hide_covered
from .depth import EVERY_STEP, Stacking, ZAxis, count_positions, with_depth
from .layer_record import (
    KEY,
    LAYER_AXES,
    LayerRecord,
    image_dims,
    layer_axes,
    layer_quantity,
    read_record,
    record_in,
    shown_result,
    update_record,
)
from .ownership import SCAN_ATTRIBUTE, SCAN_KEY, loans, own_scan, scan_identity
from .stacked_frames import StackedFrames, own_array
from .tissue_layers import tissue_options
from .transforms import is_turned, mm_per, state_to_world, transform_state

PLACED_KEY = "qpat_placed"
"""Marks, in its metadata, a layer that was laid on another."""
_ASIDE_KEY = "qpat_put_aside"
_SHARED_FIELD = 0.6
"""The view stays as it is for a scan whose field has this much in common with the last one's."""
_SAME_CENTRE_MM = 1e-7
_SAME_SLICE_MM = 1e-5
_SURVEYED_SLICES = 32
"""Those in the middle of a lazy volume set its contrast. They may have to be reconstructed."""
_BYTES_PER_EDITED_PIXEL = 32
"""Roughly, for its indices and for napari's record of the edit."""
_LABELS_OPACITY = 0.4


class LayerData(NamedTuple):
    """A layer as napari's readers give it."""

    array: Any
    options: dict[str, Any]
    kind: str

    @property
    def scan(self) -> str:
        """The scan that it was made from or drawn on; empty if that is not known."""
        metadata = self.options["metadata"]
        return metadata.get(SCAN_KEY) or read_provenance(metadata[KEY]).source_checksum


def layer_data(image: xr.DataArray, name: str, like: Any = None, **record: Any) -> LayerData:
    """An image as napari takes it. It lies exactly on the layer that it is `like`."""
    image = _as_shown(image)
    if record.get("result") is not None:
        record["result"] = _as_shown(record["result"])
    coords = stack_coords(image)
    # By these, `align_to` tells which way up a file without units lies.
    coords |= {name: image[name].variable for name in UNITLESS.values() if name in image.coords}
    if has_spacing(image):
        record["plane"] = {axis: image[axis].variable.to_base_variable() for axis in "yx"}
    attrs = dict(image.attrs)
    scan = attrs.pop(SCAN_ATTRIBUTE, "")
    metadata = {
        KEY: LayerRecord(tuple(map(str, image.dims)), coords, attrs, **record),
        SCAN_KEY: scan if like is None else scan_identity(like),
        PLACED_KEY: like is not None,
    }
    options: dict[str, Any] = {"name": name, "metadata": metadata}
    data, axes = image.data, tuple(image.dims)
    if is_volume(image) or (image.ndim > 2 and (like is None or like.ndim >= 4)):
        axes = (*STACK_DIMS, "y", "x")
        data = _on_axes(image, LAYER_AXES if is_volume(image) else axes)
    if like is not None and like.ndim == data.ndim and not is_volume(image):
        options |= {key: getattr(like, key) for key in PLACEMENT}
    else:
        options |= _placement(image, len(axes))
        if like is not None:
            options["affine"] = _turn(like, image)
    if "scale" in options:
        steps = zip(axes, options["scale"], strict=True)
        options["scale"] = [step if dim in image.dims else EVERY_STEP for dim, step in steps]
    options["axis_labels"] = axes
    if is_volume(image):
        options = with_depth(options, _z_axis(image))
    if image.attrs.get("quantity") == "labels":
        options |= tissue_options(attached_tissues(image)) | {"opacity": _LABELS_OPACITY}
    if image.attrs.get("quantity") in ("labels", "mask"):
        whole_numbers = np.array(data, np.uint16 if data.dtype == np.uint16 else np.int32)
        return by_position(LayerData(whole_numbers, options, "labels"))
    look = {
        "colormap": choose_colormap(image),
        "contrast_limits": contrast_limits(_extremes(image) if is_volume(image) else image),
        "projection_mode": "max",  # for a slider that is given a thickness
        "rgb": False,
    }
    return by_position(LayerData(data, options | look, "image"))


def _as_shown(images: Any) -> Any:
    """Slices that were stacked are frames again, as their scan's are. Other volumes are even.

    Uneven slices become frames too, since on even steps their slabs would have other sizes.
    """
    has_z = is_volume(images) and "z" in images.coords
    if is_stack_of_slices(images) or (has_z and _are_uneven_places(images["z"].values)):
        return unstack_slices(images)
    return evenly_spaced(images) if has_z else images


def _are_uneven_places(z_mm: np.ndarray) -> bool:
    """Slices that lie too close to be told apart as frames must stay a volume."""
    if len(z_mm) < 3 or abs(np.diff(z_mm)).min() <= SAME_POSITION_MM:
        return False
    return abs(z_mm - np.linspace(z_mm[0], z_mm[-1], len(z_mm))).max() > SAME_POSITION_MM


def _on_axes(image: xr.DataArray, axes: tuple[str, ...]) -> Any:
    """An image's array with these axes. One that the image lacks has a single step."""
    data = image.variable.transpose(*axes, missing_dims="ignore").data
    return data[tuple(slice(None) if dim in image.dims else None for dim in axes)]


def _z_axis(volume: xr.DataArray) -> ZAxis:
    if "z" not in volume.coords:
        return ZAxis(0, 1, "pixel")
    width_mm = abs(pixels_to_mm(volume)[1, 1]) if has_spacing(volume) else 1
    return ZAxis.through(volume["z"].values, width_mm)


def _extremes(volume: xr.DataArray) -> xr.DataArray:
    """The least and the most along z in a stack's first volume. Few slices hold its peaks."""
    first = volume.isel(dict.fromkeys(STACK_DIMS, 0), missing_dims="ignore").data
    if volume.chunks:
        first = np.asarray(first[max(len(first) - _SURVEYED_SLICES, 0) // 2 :][:_SURVEYED_SLICES])
    extremes = [np.fmin.reduce(first), np.fmax.reduce(first)]
    return xr.DataArray(np.array(extremes), attrs=volume.attrs)


def by_position(data: LayerData) -> LayerData:
    """A layer with its frames along z, if they were taken at several positions."""
    stacking = Stacking.by_position(data.options["metadata"][KEY]) if data.array.ndim == 4 else None
    return data if stacking is None else stacked(data, stacking)


def stacked(data: LayerData, stacking: Stacking) -> LayerData:
    """A stack's layer, with its frames in these places."""
    return LayerData(*stacking.apply(data.array, data.options), data.kind)


def at_their_slices(new: Iterable[LayerData], among: Iterable[Any]) -> list[LayerData]:
    """Layers, with each result for one slice put where these others show that slice of its scan."""
    stacks = [one for one in among if isinstance(one, Image) and Stacking.of_layer(one)]
    stacks.sort(key=lambda one: len(one.data.frames), reverse=True)

    def placed(data: LayerData) -> LayerData:
        if not is_one_slice(data):
            return data
        for whole in stacks:
            if (stacking := Stacking.of_layer(whole)) and scan_identity(whole) == data.scan:
                place = stacking.of_one_slice(read_record(whole), data.options["metadata"][KEY])
                if place is not None:
                    return stacked(data, place)
        return data

    return [placed(data) for data in new]


def is_one_slice(data: LayerData) -> bool:
    """Whether a layer is a stack whose frames all state one position, and which has no z yet."""
    record = data.options.get("metadata", {}).get(KEY)
    is_stack = record is not None and data.kind in ("image", "labels") and data.array.ndim == 4
    return is_stack and count_positions(record) == 1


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


def _turn(like: Any, image: xr.DataArray) -> np.ndarray:
    """The affine that takes an image from its own coordinates to the pixels of a layer."""
    if not has_spacing(image):
        return like.affine.affine_matrix[-3:, -3:]
    return state_to_world(transform_state(like)) @ np.linalg.inv(pixels_to_mm(image))


def _coords_mm(placed: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """The y and x coordinates that a layer's scale, translate and units give; none in pixels."""
    units = [mm_per(unit) for unit in placed["units"][-2:]]
    if not all(units):
        return {}
    axes = zip(placed["translate"][-2:], placed["scale"][-2:], units, shape[-2:], strict=True)
    return plane_coords(*((start + step * np.arange(n)) * mm for start, step, mm, n in axes))


def _z_coords(placed: Mapping[str, Any], slices: int, record: LayerRecord) -> dict[str, Any]:
    """The z at which a volume's layer lies; none in pixels."""
    if not (mm := mm_per(placed["units"][0])):
        return {}
    affine = np.asarray(placed["affine"])
    z = placed["translate"][0] + placed["scale"][0] * np.arange(slices)
    z_mm, own = (affine[0, 0] * z + affine[0, -1]) * mm, record.coords.get("z")
    if own is not None and own.size == slices and abs(own.values - z_mm).max() <= _SAME_SLICE_MM:
        return {"z": own}
    return {"z": ("z", z_mm, {"units": "mm"})}


def image_from(data: Any, placed: Mapping[str, Any]) -> xr.DataArray:
    """The image of a layer's data and state. Its coordinates leave out any turn or affine."""
    name = placed["name"]
    if not is_grey_stack(data, placed):
        raise InputError(f"{name} is not a grey image or stack at one scale; choose another layer.")
    data = data.data if isinstance(data, xr.DataArray) else data
    record = record_in(placed["metadata"], data)
    dims = image_dims(record, data.ndim)
    data = data if record.frame_table is None else data.frames
    if (axes := layer_axes(record, data.ndim)) != dims:
        data = data[tuple(slice(None) if axis in dims else 0 for axis in axes)]
        if "z" in dims:
            data = np.moveaxis(data, 0, -3)
    sizes = dict(zip(dims, data.shape, strict=True))
    coords = {
        key: coord
        for key, coord in record.coords.items()
        if all(sizes.get(dim) == size for dim, size in coord.sizes.items())
    }
    if "z" in dims:
        coords |= _z_coords(placed, sizes["z"], record)
    plane = _coords_mm(placed, data.shape)
    if plane and record.plane and not is_turned(placed) and _is_same_plane(plane, record.plane):
        plane = record.plane
    return xr.DataArray(data, coords | plane, dims, name, record.attrs)


def is_grey_stack(data: Any, placed: Mapping[str, Any]) -> bool:
    """Whether a layer's data and state can be an image."""
    if placed.get("rgb") or placed.get("multiscale"):
        return False
    return 2 <= data.ndim <= 4 or (data.ndim == len(LAYER_AXES) and placed["axis_labels"][0] == "z")


def _is_same_plane(now: dict[str, Any], own: dict[str, Any]) -> bool:
    for axis in "yx":
        _, centres, _ = now[axis]
        if (
            centres.shape != own[axis].shape
            or abs(centres - own[axis].values).max() > _SAME_CENTRE_MM
        ):
            return False
    return True


def to_image(layer: Any) -> xr.DataArray:
    """A layer as an image. It has no coordinates while the layer is in pixels."""
    keys = ("name", "metadata", "rgb", "multiscale", "axis_labels")
    state = {key: getattr(layer, key, None) for key in keys}
    return image_from(layer.data, state | transform_state(layer))


def to_measured(layer: Any) -> xr.DataArray | xr.Dataset:
    """A layer as an image, or as the whole result that it is the estimate of."""
    image = to_image(layer)
    result = shown_result(read_record(layer), image)
    if result is not None and has_spacing(image):
        return result.assign_coords(space_coords(image))
    return image


def space_coords(image: xr.DataArray) -> dict[str, Any]:
    """The coordinates that a layer's place gives its image."""
    return {axis: image[axis].variable for axis in "zyx" if axis in image.coords}


def show_values(layer: Any, values: np.ndarray) -> None:
    """Give an image's layer other values, in the shape of its image."""
    record = read_record(layer)
    axes = layer_axes(record, own_array(layer.data).ndim)
    data = _on_axes(xr.DataArray(values, dims=image_dims(record, layer.ndim)), axes)
    layer.data = data if record.frame_table is None else StackedFrames(data, record.frame_table)


def edit_labels(layer: Any, values: np.ndarray) -> None:
    """Give labels other values, in the shape of their image, as one edit that can be undone."""
    image, record = to_image(layer), read_record(layer)
    is_changed = image.values != values
    if not (count := np.count_nonzero(is_changed)):
        return
    require_memory(_BYTES_PER_EDITED_PIXEL * count, "An edit that can be undone", "mark less")
    axes, index_type = layer_axes(record, layer.ndim), np.min_scalar_type(-max(layer.data.shape))
    if (table := record.frame_table) is not None:
        places = np.zeros((2, image.sizes["frame"]), int)
        places[:, table[table != NO_FRAME]] = np.nonzero(table != NO_FRAME)
    layer.visible = True  # napari also edits its picture, which hidden labels may lack
    with layer.block_history():  # a plane at a time, since napari copies the indices several times
        for plane in map(tuple, np.argwhere(is_changed.any(axis=(-2, -1)))):
            pixels = np.nonzero(is_changed[plane])
            at: dict[Any, Any] = dict(zip(image.dims, (*plane, *pixels), strict=True))
            if table is not None:
                at["z"], at["frame"] = places[:, at["frame"]]
            voxels = tuple(np.full(len(pixels[0]), at.get(axis, 0), index_type) for axis in axes)
            layer.data_setitem(voxels, values[plane][pixels], refresh=False)
    layer.refresh()


def set_spacing(layer: Any, spacing_mm: float) -> None:
    """Put a layer that is in pixels into mm, with its outer corner at the origin."""
    lead = layer.ndim - 2
    layer.scale = [*layer.scale[:lead], spacing_mm, spacing_mm]
    layer.translate = [*layer.translate[:lead], spacing_mm / 2, spacing_mm / 2]
    layer.units = [*layer.units[:lead], "mm", "mm"]
    corner = as_image(np.broadcast_to(0, layer.data.shape[-2:]), spacing_mm)
    update_record(layer, plane={axis: corner[axis].variable.to_base_variable() for axis in "yx"})


def add(viewer: Any, layers: list[LayerData]) -> list[Any]:
    """Add layers to the viewer. The topmost image takes over the colour bar."""
    from .sliders import attend_to  # which reads layers through this module

    attend_to(viewer)
    layers = at_their_slices(layers, viewer.layers)
    added = [getattr(viewer, f"add_{kind}")(data, **options) for data, options, kind in layers]
    for layer in added:
        if layer_quantity(layer) == "mask":
            layer.contour = 1
    blend_over_ultrasound(viewer)
    _take_colour_bar(viewer, added)
    return added


def _take_colour_bar(viewer: Any, newest: list[Any]) -> None:
    if any(_has_colour_bar(layer) and layer.visible for layer in newest):
        for layer in filter(_has_colour_bar, viewer.layers):
            layer.colorbar.visible = layer in newest


def _has_colour_bar(layer: Any) -> bool:
    """Whether a layer is one of our images. The grey of ultrasound has no unit to read."""
    is_ours = isinstance(layer, Image) and KEY in layer.metadata
    return is_ours and layer_quantity(layer) != ULTRASOUND


def bring_up(viewer: Any, layer: Any) -> None:
    """Show a layer above the images that hide it, and make it the one that the mouse edits."""
    above = list(viewer.layers)[viewer.layers.index(layer) + 1 :]
    if any(hasattr(other, "colorbar") and other.visible for other in above):
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    layer.visible, viewer.layers.selection.active = True, layer


def put_aside(layer: Any) -> None:
    """Hide a layer until its scan is shown again. One that is hidden already stays so."""
    if layer.visible:
        layer.metadata[_ASIDE_KEY], layer.visible = True, False


def is_put_aside(layer: Any) -> bool:
    """Whether a layer is hidden only because another scan is being looked at."""
    return not layer.visible and bool(layer.metadata.get(_ASIDE_KEY))


def show_scan(viewer: Any, layer: Any) -> None:
    """Show a layer with the rest of its scan's, and put those of other scans aside.

    A scanner's scans all lie in one place. One with fewer frames or wavelengths than another would
    be blank beyond its last, and what shows through would be painted on in its stead.
    """
    scan, before = own_scan(layer), [one.visible for one in viewer.layers]
    leaving = [one for one in viewer.layers if one.visible and own_scan(one) not in ("", scan)]
    if leaving and not any(_share_a_field(layer, one) for one in leaving):
        viewer.fit_to_view(layers=[layer])
    for one in viewer.layers:
        if own_scan(one) == scan or loans(one, scan):
            if one.metadata.pop(_ASIDE_KEY, False):
                one.visible = True
        elif own_scan(one):
            put_aside(one)
    for axis, (first, last) in enumerate(layer.extent.world.T[:-2], -layer.ndim):
        viewer.dims.set_point(axis, np.clip(viewer.dims.point[axis], first, last))
    shown = [one for one in viewer.layers if one.visible and own_scan(one) == scan]
    if shown and before != [one.visible for one in viewer.layers]:
        viewer.layers.selection.active = shown[-1]
        _take_colour_bar(viewer, list(filter(_has_colour_bar, shown))[-1:])


def _share_a_field(*pair: Any) -> bool:
    """Whether two layers mostly overlap in y and x, so that one zoom suits both."""
    corners = np.array([layer.extent.world[:, -2:] for layer in pair])
    lows, highs = corners[:, 0], corners[:, 1]
    shared, spanned = highs.min(0) - lows.max(0), highs.max(0) - lows.min(0)
    return bool(np.all(shared >= _SHARED_FIELD * spanned))


def uncover(viewer: Any, layer: Any) -> None:
    """Move an image just above the images that hide it, and under the drawings on those."""
    shown = [n for n, one in enumerate(viewer.layers) if isinstance(one, Image) and one.visible]
    if shown and shown[-1] > viewer.layers.index(layer):
        viewer.layers.move(viewer.layers.index(layer), shown[-1] + 1)
    hide_covered(viewer, layer)
    _take_colour_bar(viewer, [layer])


def redraw(layer: Any, layer_data: LayerData) -> None:
    """Show another image in an existing layer."""
    data, options, _ = layer_data
    replace_data(layer, data, options)
    is_blended = layer.colormap.name == OVERLAY_NAME
    limits = overlay_limits(own_array(data)) if is_blended else options["contrast_limits"]
    layer.contrast_limits_range = layer.contrast_limits = limits


def replace_data(layer: Any, data: Any, options: Mapping[str, Any]) -> None:
    """Give a layer other data, with the metadata and the place that some options give."""
    layer.metadata.update(options["metadata"])
    has_other_axes = layer.ndim != data.ndim
    if has_other_axes:  # whoever listens must not see the layer before it has their names
        with layer.events.blocker_all():
            layer.data, layer.axis_labels = data, options["axis_labels"]
            layer.units = options.get("units")
        layer.events.units()
    for key in ("scale", "translate"):
        if key in options and not np.allclose(getattr(layer, key), options[key]):
            setattr(layer, key, options[key])
    for key in {"rotate", "shear", "affine"} & set(options):
        setattr(layer, key, options[key])
    layer.data = data
