"""The layer of ultrasound that lies beneath a scan's images."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..data.scan import Scan
from ..data.ultrasound import ULTRASOUND, at_frames_of
from . import layers, placement
from .blending import BLENDED_KEY, blend_over_ultrasound, blended_look
from .layer_record import KEY, LayerRecord, is_image, layer_quantity, read_record, update_record
from .ownership import SCAN_KEY, own_scan, scan_identity
from .stacked_frames import own_array
from .transforms import in_world


def over_their_ultrasound(found: list[layers.LayerData]) -> list[layers.LayerData]:
    """A file's layers, with its ultrasound or its scan's beneath them, and blended over that."""
    found = list(found)
    for one in list(found):
        record = one.options["metadata"][KEY]
        if record.scan is not None and record.scan.ultrasound is not None:
            found = [other for other in found if _quantity(other) != ULTRASOUND]
            found.append(_layer_data(record.scan.ultrasound, record, one.options["name"], one.scan))
    beneath = [one for one in found if _quantity(one) == ULTRASOUND]
    above = [one for one in found if _quantity(one) != ULTRASOUND]
    if not all("units" in one.options for one in beneath) and any(
        "units" in one.options for one in above
    ):
        return above  # a layer in pixels would cost all the others their mm
    images = [one for one in above if one.kind == "image"] if beneath else []
    shown = [one for one in images if one.options.get("visible", True)]
    for one in images:
        one.options.update(blended_look(_quantity(one), one.array))
        one.options["visible"] = bool(shown) and one is shown[-1]
        one.options["metadata"][BLENDED_KEY] = True
    return [*beneath, *above]


def _quantity(data: layers.LayerData) -> str | None:
    return data.options["metadata"][KEY].attrs.get("quantity")


def _layer_data(
    pictures: xr.DataArray, over: LayerRecord, name: str, scan: str
) -> layers.LayerData:
    data = layers.layer_data(_with_frames(pictures, over.coords), f"{name} {ULTRASOUND}")
    data.options["metadata"][SCAN_KEY] = scan
    return data


def _with_frames(pictures: xr.DataArray, coords: dict[str, Any]) -> xr.DataArray:
    """The pictures of the frames that an image has, with their times and positions."""
    if "frame" not in pictures.dims or "frame" not in coords:
        return pictures
    of_frames = {name: one for name, one in coords.items() if one.dims == ("frame",)}
    frames = xr.DataArray(coords["frame"].values, of_frames, "frame")
    return at_frames_of(pictures, frames).assign_coords(of_frames)


def find_layer(among: Iterable[Any], scan: str) -> Any:
    """The topmost layer of a scan's ultrasound, or None."""
    found = [one for one in among if layer_quantity(one) == ULTRASOUND and is_image(one)]
    return next((one for one in reversed(found) if own_scan(one) == scan), None)


def put_beneath(viewer: Any, base: Any, pictures: xr.DataArray, path: str) -> Any:
    """Show pictures beneath an image and the rest of its scan's, in place of any others."""
    scan = scan_identity(base)
    with_signals = [one for one in viewer.layers if read_record(one).scan and own_scan(one) == scan]
    if base not in with_signals and with_signals:  # which has every frame, and is exported
        base = with_signals[-1]
    record = read_record(base)
    if record.scan is not None:
        with_pictures = record.scan.with_ultrasound(pictures)
        pictures = with_pictures.ultrasound  # type: ignore[assignment]
    pictures = at_frames_of(pictures, layers.to_image(base))
    data = _layer_data(pictures, record, base.name, scan)
    data.options["metadata"]["path"] = path
    data.options["affine"] = placement.moved_by(base)
    if record.scan is not None:
        update_record(base, scan=with_pictures)
    base.metadata[SCAN_KEY] = scan
    if (old := find_layer(viewer.layers, scan)) is not None:
        viewer.layers.remove(old)
    active = viewer.layers.selection.active
    (layer,) = layers.add(viewer, [data])
    lowest = next(n for n, one in enumerate(viewer.layers) if own_scan(one) == scan)
    viewer.layers.move(viewer.layers.index(layer), lowest)
    blend_over_ultrasound(viewer)
    viewer.layers.selection.active = active or base
    return layer


def follow_scan(viewer: Any, base: Any, before: Scan) -> None:
    """Keep the ultrasound with a scan's layer whose probe or averaging has changed."""
    record, layer = read_record(base), find_layer(viewer.layers, scan_identity(base))
    pictures = record.scan.ultrasound if record.scan else None
    if layer is None or pictures is None or before.ultrasound is None:
        return
    shift = [float(pictures[axis][0] - before.ultrasound[axis][0]) for axis in "yx"]
    if any(shift):
        layer.translate = [*layer.translate[:-2], *(layer.translate[-2:] + shift)]
    pictures = _with_frames(pictures, record.coords)
    if pictures.ndim == 3 and len(pictures) != len(own_array(layer.data)):
        array, options, _ = layers.layer_data(pictures, layer.name)
        new = options["metadata"][KEY]
        update_record(layer, coords=new.coords, frame_table=new.frame_table)
        layer.data = array


def ultrasound_under(viewer: Any, base: Any) -> xr.DataArray | None:
    """The pictures beneath an image's layer, in its coordinates, wherever either was moved."""
    layer = find_layer(viewer.layers, scan_identity(base))
    if layer is None or layer == base:
        return None
    return _as_it_lies(layers.to_image(layer), layer, base)


def with_shown_place(viewer: Any, scan: Scan) -> Scan:
    """A scan whose ultrasound lies where its layer has been moved to."""
    layer = find_layer(viewer.layers, scan.checksum)
    base = next((one for one in viewer.layers if read_record(one).scan is scan), None)
    if None in (layer, base) or scan.ultrasound is None:
        return scan
    if scan.ultrasound.shape[-2:] != layer.data.shape[-2:]:
        return scan
    return replace(scan, ultrasound=_as_it_lies(scan.ultrasound, layer, base))


def _as_it_lies(pictures: xr.DataArray, layer: Any, base: Any) -> xr.DataArray:
    to_base = np.linalg.solve(placement.moved_by(base), placement.pixels_to_world(layer))
    return in_world(pictures, to_base, layer.name, pictures)
