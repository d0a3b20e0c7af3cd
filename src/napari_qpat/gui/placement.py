"""Where layers lie: in the world, on each other, and along the sliders.

What lies together on the screen is measured together. So a layer whose place is only a default is
first moved onto its image (`land`), and from then on the world decides.
"""

import zlib
from typing import Any

import numpy as np
import xarray as xr

from ..data.frame_order import frame_indices
from ..data.images import has_spacing, pixels_to_mm
from ..data.origin import foreign_origin, has_default_origin, share_an_origin
from ..data.overlays import align_to, in_coordinates_of
from ..data.positions import are_along_z, frames_by_position
from ..data.tissues import attached_tissues
from ..data.volumes import NO_FRAME, is_volume
from ..errors import InputError
from ..reporting.subjects import Subject
from .depth import EVERY_STEP, Stacking, count_positions, require_true_depth
from .known_mua import known_mua, known_truth
from .layer_record import (
    KEY,
    LayerRecord,
    has_depth,
    image_dims,
    is_labels,
    layer_axes,
    read_record,
    update_record,
)
from .layers import PLACED_KEY, replace_data, to_image, to_measured
from .ownership import Position, is_among, layer_positions, loans, scan_identity, serves
from .stacked_frames import own_array
from .transforms import is_turned, mm_per, resampled, transform_state

_ROUNDING = 1e-6
_LANDED_KEY = "qpat_landed"
"""Of a layer that `land` moved: its own y and x, and the matrix of the place that it was given."""


def to_overlay(layer: Any, base: Any) -> xr.DataArray:
    """Labels or a truth, as an image that can be laid on the layer `base`."""
    require_true_depth(layer)
    require_true_depth(base)
    overlay, image = to_image(layer), to_image(base)
    if is_labels(layer):
        overlay.attrs.setdefault("quantity", "labels")
    is_unplaced = _is_unplaced(layer, overlay, image)
    overlay = _on_lent_slices(_with_frame_numbers(overlay, image), image, layer, base)
    if is_unplaced:
        return overlay  # which `align_to` lays edge to edge, or refuses
    both_stated = all(has_spacing(one) and not has_default_origin(one) for one in (overlay, image))
    if both_stated and not any(is_turned(transform_state(one)) for one in (layer, base)):
        return overlay
    if not is_displaced(layer, base):
        return overlay.assign_coords(_plane(image))
    return resampled(overlay, image, pixels_between(base, layer))


def labels_checksum(layer: Any, base: Any, frame: int | None = None) -> int:
    """It changes with the labels that lie on an image, or on one of its frames, and their tissues.

    Their colours do not count. No labels, and empty ones, give 0.
    """
    if layer is None:
        return 0
    pixels = own_array(layer.data) if frame is None else _on_frame(layer, base, frame)
    if not pixels.any():
        return 0
    record = read_record(layer)
    names = {label: one.name for label, one in attached_tissues(record).items() if one.name}
    place = np.round(pixels_between(layer, base), 6) + 0.0  # without any -0.0
    about = names, known_mua(record), place.tolist(), loans(layer, scan_identity(base))
    return zlib.crc32(repr(about).encode(), zlib.crc32(np.ascontiguousarray(pixels).data))


def _on_frame(layer: Any, base: Any, frame: int) -> np.ndarray:
    """Those of a layer's pixels that may lie on one frame of another."""
    pixels, record, positions = own_array(layer.data), read_record(layer), layer_positions(base)
    if pixels.ndim != 4:
        return pixels
    slices, is_lent = count_positions(record), loans(layer, scan_identity(base))
    is_frame_by_frame = len(pixels) == len(own_array(base.data))
    if slices > 1 and not is_lent and (slices == len(pixels) or not is_frame_by_frame):
        here = [positions[frame if len(positions) > 1 else 0]]
        return pixels[[is_among(position, here) for position in layer_positions(layer)]]
    is_for_positions = slices > 1 and "frame" not in record.coords
    return pixels[frame] if is_frame_by_frame and not is_for_positions else pixels


def is_displaced(layer: Any, base: Any) -> bool:
    """Whether a layer's pixels are not those of another, in the world."""
    same_shape = layer.data.shape[-2:] == base.data.shape[-2:]
    return not (same_shape and np.allclose(pixels_between(base, layer), np.eye(3), atol=_ROUNDING))


def _plane(image: xr.DataArray) -> dict[str, Any]:
    return {axis: image[axis].variable.to_base_variable() for axis in "yx" if axis in image.coords}


def _with_frame_numbers(overlay: xr.DataArray, image: xr.DataArray) -> xr.DataArray:
    """The planes of a layer from elsewhere are the frames at which the slider shows them."""
    if "frame" in overlay.dims and "frame" not in overlay.coords and image.sizes.get("frame") == 1:
        return overlay.assign_coords(frame=np.arange(overlay.sizes["frame"]))
    return overlay


def _on_lent_slices(
    overlay: xr.DataArray, image: xr.DataArray, layer: Any, base: Any
) -> xr.DataArray:
    """An overlay that the user chose for other slices, which its own position must not refuse."""
    scan = scan_identity(base)
    if not loans(layer, scan):
        return overlay
    is_by_position = count_positions(read_record(layer)) > 1 and "frame" not in overlay.coords
    slices = frames_by_position(image)
    if is_by_position and "position" in image.coords and overlay.sizes["frame"] == len(slices):
        ranks = np.argsort(np.argsort(overlay["position"].values))
        return overlay.assign_coords(
            position=image["position"].variable[[slices[n][0] for n in ranks]]
        )
    overlay = overlay.drop_vars("position", errors="ignore")
    served = [serves(layer, scan, [position]) for position in layer_positions(base)]
    if all(served) or overlay.sizes.get("frame", 1) > 1:
        return overlay
    plane = overlay.isel(frame=0, missing_dims="ignore")
    plane = plane.drop_vars(["frame", "time"], errors="ignore")
    elsewhere = overlay.dtype.type(0) if is_labels(layer) else np.nan
    return plane.where(xr.DataArray(served, dims="frame"), elsewhere).transpose("frame", ...)


def _is_unplaced(layer: Any, overlay: xr.DataArray, image: xr.DataArray) -> bool:
    """Whether nobody has said where a layer lies on an image: not its file, we or the user."""
    if layer.metadata.get(PLACED_KEY):
        return False
    if not has_spacing(overlay):
        return np.allclose(pixels_to_world(layer), np.eye(3))
    own = read_record(layer).plane
    if own is None or not has_spacing(image) or is_turned(transform_state(layer)):
        return False
    is_unmoved = all(np.array_equal(overlay[axis], own[axis]) for axis in "yx")
    is_uncertain = foreign_origin(overlay) is not None or not share_an_origin(overlay, image)
    return is_unmoved and is_uncertain


def land(layer: Any, base: Any) -> bool:
    """Move a layer with no place of its own onto an image; False if it does not fit that."""
    overlay, image = to_image(layer), to_image(base)
    if not _is_unplaced(layer, overlay, image):
        return True
    return _lay_on(layer, _plane(overlay), base)


def land_along_z(layer: Any, base: Any) -> None:
    """Show each frame of an overlay at the slice of a scan on which it is measured."""
    stacking = Stacking.of_layer(base)
    if stacking is None and is_labels(layer):
        _repeat_at_each_pose(layer, base)
    if stacking is None or count_positions(read_record(base)) < 2:
        return
    overlay, image = to_image(layer), to_image(base)
    if is_volume(overlay):
        if is_labels(layer) and KEY not in layer.metadata and _has_steps_of(layer, base):
            _stack(layer, _as_frames(layer.data, stacking.table), _frames_like(base), stacking)
        return
    if overlay.sizes.get("frame", 1) == 1:
        return
    try:
        frames = frame_indices(_on_lent_slices(overlay, image, layer, base), image, layer.name)
    except InputError:  # whatever uses the layer will say why
        return
    wanted, now = stacking.of_overlay(frames), Stacking.of_layer(layer)
    lies_there = now is not None and np.array_equal(now.table, wanted.table) and now.z == wanted.z
    if not lies_there and len(np.unique(frames)) == overlay.sizes["frame"]:
        pixels = overlay.data if overlay.ndim == 4 else overlay.data[:, None]
        _stack(layer, pixels, read_record(layer), wanted)


def _repeat_at_each_pose(layer: Any, base: Any) -> None:
    """Poses that are not z share the slider of frames, so each frame needs its pose's drawing."""
    record, poses = read_record(layer), read_record(base).coords.get("position")
    if poses is None or are_along_z(poses) or "position" not in record.coords:
        return
    if layer.ndim != 4 or "frame" in record.coords or not 1 < len(layer.data) < poses.size:
        return
    try:
        frames = frame_indices(to_image(layer), to_image(base), layer.name)
    except InputError:  # whatever uses the layer will say why
        return
    if len(np.unique(frames)) == len(layer.data):
        own = record.coords.items()
        coords = {name: one.isel(frame=frames, missing_dims="ignore") for name, one in own}
        update_record(layer, coords=coords)
        layer.data = layer.data[frames]
        _forget_edits(layer)


def _forget_edits(layer: Any) -> None:
    """An undo would write to another slice. napari has no public way to forget the edits."""
    getattr(layer, "__wrapped__", layer)._reset_history()


def _has_steps_of(layer: Any, base: Any) -> bool:
    """Whether labels lie on a stack step for step, as those from napari's own button do."""
    own, its = ([*one.data.shape[:2], *one.scale[:2], *one.translate[:2]] for one in (layer, base))
    return bool(np.allclose(own, its))


def _as_frames(labels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The labels of each frame, from all the steps at which it shows."""
    frames = np.zeros((table.max() + 1, *labels.shape[2:]), labels.dtype)
    for place in map(tuple, np.argwhere(table != NO_FRAME)):
        np.maximum(frames[table[place]], labels[place], out=frames[table[place]])
    return frames


def _frames_like(base: Any) -> LayerRecord:
    """The record of blank labels for each frame and wavelength of a stack."""
    coords = read_record(base).coords
    of_frames = {name: one for name, one in coords.items() if one.dims == ("frame",)}
    return LayerRecord(("frame", "wavelength", "y", "x"), of_frames, {})


def _stack(layer: Any, frames: Any, record: LayerRecord, stacking: Stacking) -> None:
    """Give a layer these frames in these places. It stays where it is in the plane."""
    has_same_steps = layer.ndim == 5 and layer.data.shape[:2] == stacking.table.shape
    before = read_record(layer).frame_table
    options = {
        "metadata": {KEY: record},
        "scale": [1, layer.scale[-3] if layer.ndim >= 4 else EVERY_STEP, *layer.scale[-2:]],
        "translate": [0, 0, *layer.translate[-2:]],
        "units": ["pixel", "pixel", *layer.units[-2:]],
    }
    replace_data(layer, *stacking.apply(frames, options))
    has_same_steps &= before is None or np.array_equal(before, stacking.table)
    if is_labels(layer) and not has_same_steps:
        _forget_edits(layer)


def land_again(layer: Any, base: Any) -> bool:
    """Move a layer from the image that it landed on to another, unless the user has moved it."""
    landed = layer.metadata.get(_LANDED_KEY)
    if not landed or not np.allclose(landed["matrix"], pixels_to_world(layer)):
        return False
    return _lay_on(layer, landed["plane"], base)


def _lay_on(layer: Any, own_plane: dict[str, Any], base: Any) -> bool:
    image, shape = to_image(base), layer.data.shape[-2:]
    outline = xr.DataArray(np.zeros(shape, bool), own_plane, ("y", "x"))
    try:
        align_to(outline, image[(0,) * (image.ndim - 2)], layer.name)
    except InputError:  # whatever uses the layer will say why
        return False
    if not has_spacing(image):
        return False
    to_mm = pixels_to_mm(in_coordinates_of(outline, image, layer.name) if own_plane else image)
    (height, _, top), (_, width, left), _ = to_mm
    lead, mm = layer.ndim - 2, mm_per(base.units[-1])
    layer.units = [*layer.units[:lead], *base.units[-2:]]
    layer.scale = [*layer.scale[:lead], height / mm, width / mm]
    layer.translate = [*layer.translate[:lead], top / mm, left / mm]
    layer.affine = np.diag([1 / mm, 1 / mm, 1]) @ moved_by(base) @ np.diag([mm, mm, 1])
    if has_default_origin(image) and not is_displaced(layer, base):
        update_record(layer, plane=_plane(image))
    layer.metadata[PLACED_KEY] = True
    layer.metadata[_LANDED_KEY] = {"plane": own_plane, "matrix": pixels_to_world(layer)}
    return True


def moved_by(layer: Any) -> np.ndarray:
    """The matrix that takes the ``(y, x, 1)`` of a layer's image to the world's, in mm."""
    if not is_turned(transform_state(layer)):
        return np.eye(3)
    return pixels_to_world(layer) @ np.linalg.inv(pixels_to_mm(to_image(layer)))


def pixels_to_world(layer: Any) -> np.ndarray:
    """The matrix that takes a layer's ``(row, column, 1)`` to the world's ``(y, x, 1)`` in mm."""
    down, right, origin = (world_mm(layer, pixel) for pixel in ((1, 0), (0, 1), (0, 0)))
    return np.vstack([np.transpose([down - origin, right - origin, origin]), [0, 0, 1]])


def pixels_between(source: Any, target: Any) -> np.ndarray:
    """The matrix that takes one layer's ``(row, column, 1)`` to another's."""
    return np.linalg.solve(pixels_to_world(target), pixels_to_world(source))


def world_mm(layer: Any, point: Any) -> np.ndarray:
    """Where a ``(row, column)`` of a layer lies in the world, as ``(y, x)`` in mm."""
    mm = [mm_per(unit) or 1 for unit in layer.units[-2:]]
    return np.multiply(layer.data_to_world((*(0,) * (layer.ndim - 2), *point[-2:]))[-2:], mm)


def pixel_at(layer: Any, point_mm: Any) -> np.ndarray:
    """The ``(row, column)`` of a layer at a ``(y, x)`` of the world."""
    return np.linalg.solve(pixels_to_world(layer), [*point_mm, 1])[:2]


def to_subject(viewer: Any, layer: Any, labels: Any = None, truth: Any = None) -> Subject:
    """A layer to measure, with the layers that are to be laid on it."""
    require_true_depth(layer)
    record = read_record(layer)
    stated = {*image_dims(record, layer.ndim), *record.coords}
    if "position" in stated:
        stated.add("z")

    def overlay(other: Any) -> xr.DataArray | None:
        if other is None:
            return None
        # The sliders choose only where the image does not say which frame or wavelength it is.
        in_view = {dim: i for dim, i in current_plane(viewer, other).items() if dim not in stated}
        if "z" in stated and count_positions(read_record(other)) > 1:
            in_view.pop("frame", None)
        return to_overlay(other, layer).isel(in_view, missing_dims="ignore")

    view, placed = current_plane(viewer, layer), pixels_to_world(layer)
    regions = overlay(labels)
    known = known_truth(regions, to_image(layer)) if truth is None else overlay(truth)
    return Subject(layer.name, to_measured(layer), regions, known, view, placed)


def plane_index(viewer: Any, layer: Any) -> tuple[int, ...]:
    """Where the plane in view lies in a layer's array; beyond its ends, the nearest one.

    In the 3-D view or an orthogonal one, it is the slice at which the slider of z was left.
    """
    last = np.array(layer.data.shape[: layer.ndim - 2], int) - 1
    index = np.clip(_at_sliders(viewer, layer), 0, last)
    if (table := read_record(layer).frame_table) is not None:
        repeats = np.flatnonzero(table[index[0]] != NO_FRAME)
        index[1] = repeats[abs(repeats - index[1]).argmin()]
    return tuple(index.tolist())


def is_in_view(viewer: Any, layer: Any, *axes: str) -> bool:
    """Whether a layer has a plane where the sliders of these axes are."""
    names = layer_axes(read_record(layer), layer.ndim)
    places = zip(names, plane_index(viewer, layer), _at_sliders(viewer, layer), strict=False)
    return all(nearest == wanted for axis, nearest, wanted in places if axis in axes)


def require_in_view(viewer: Any, layer: Any) -> None:
    """Refuse to work on the nearest plane of a layer with depth, where it shows none."""
    if has_depth(layer) and not is_in_view(viewer, layer, "z", "frame"):
        raise InputError(
            f"{layer.name} has nothing at this slice and repeat; move the sliders to where it "
            "shows, or choose another layer."
        )


def plane_to_mark(viewer: Any, layer: Any) -> tuple[int, ...]:
    """`plane_index` for a tool, which must not mark a slice that is not in view."""
    require_in_view(viewer, layer)
    return plane_index(viewer, layer)


def _at_sliders(viewer: Any, layer: Any) -> np.ndarray:
    return np.round(layer.world_to_data(viewer.dims.point)).astype(int)[:-2]


def position_in_view(viewer: Any, layer: Any) -> Position:
    """The position of the frame of a layer that the slider is at."""
    positions = layer_positions(layer)
    return positions[current_plane(viewer, layer).get("frame", 0) if len(positions) > 1 else 0]


def wavelength_in_view(viewer: Any, layer: Any) -> float | None:
    """The wavelength in nm of a layer that the slider is at, if it states one."""
    if layer is None or (stated := read_record(layer).coords.get("wavelength")) is None:
        return None
    return float(np.ravel(stated.values)[current_plane(viewer, layer).get("wavelength", 0)])


def current_plane(viewer: Any, layer: Any) -> dict[str, int]:
    """The frame, the wavelength and any z of a layer's image that the sliders are at."""
    record = read_record(layer)
    at = dict(zip(layer_axes(record, layer.ndim), plane_index(viewer, layer), strict=False))
    if record.frame_table is not None:
        at["frame"] = int(record.frame_table[at["z"], at["frame"]])
    return {dim: at[dim] for dim in image_dims(record, layer.ndim)[:-2]}
