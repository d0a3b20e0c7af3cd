"""What a layer's array is. The record lies in the layer's metadata."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from napari.layers import Image, Labels

from ..data.history import read_provenance
from ..data.images import DIMS, STACK_DIMS, default_dims
from ..data.provenance import Provenance
from ..data.scan import Scan
from ..data.ultrasound import ULTRASOUND
from ..measure.table import main_variable
from .stacked_frames import StackedFrames

KEY = "qpat"
LIVE_KEY = "qpat_live"
"""In the metadata of a layer that follows the sliders. Saved, it would show one plane at all."""
UNFINISHED_KEY = "qpat_unfinished"
"""Marks, in its metadata, a layer that shows work in progress. It is only to be looked at."""
LAYER_AXES = ("z", *STACK_DIMS, "y", "x")
"""Those of a layer with depth. Any other stack has the last four."""


@dataclass(frozen=True)
class LayerRecord:
    """What an image has beyond its bare array."""

    dims: tuple[str, ...]
    coords: dict[str, Any]
    """All but those of y and x, which the layer's own scale and translation give."""
    attrs: dict[str, Any]
    scan: Scan | None = None
    """The scan that the layer shows, which can be reconstructed in other ways."""
    result: xr.Dataset | None = None
    """The whole result, of which the layer is the estimate or the map of sO₂."""
    plane: dict[str, Any] | None = None
    """The y and x that the image came with. They hold, with any mark, until the layer is moved."""
    frame_table: np.ndarray | None = None
    """Of a layer whose data are `StackedFrames`: their table."""


def read_record(layer: Any) -> LayerRecord:
    """A layer's record. That of a layer from elsewhere is empty."""
    return record_in(layer.metadata, layer.data, layer.ndim)


def record_in(metadata: dict[str, Any], data: Any, ndim: int | None = None) -> LayerRecord:
    """The record in a layer's metadata, as far as it holds for the layer's data.

    napari's projections and Split Stack drop the first axis, and copy the metadata as it is. Its
    conversions and other plugins' filters make a plain volume of stacked frames.
    """
    ndim = ndim or data.ndim
    is_deep = ndim == len(LAYER_AXES)
    record = metadata.get(KEY) or LayerRecord(DIMS if is_deep else default_dims(ndim), {}, {})
    if isinstance(data, StackedFrames):
        return record
    if record.frame_table is not None:
        dims = tuple(dim for dim in DIMS if dim in (*record.dims, "z"))
        record = replace(_without(record, "frame"), dims=dims, frame_table=None)
    if "z" in record.dims and not is_deep:
        dims = tuple(dim for dim in record.dims if dim != "z")
        if len(dims) == 2 and ndim == 4:  # what is left is a stack of one frame
            record, dims = _without(record, "frame"), ("frame", *dims)
        record = replace(_without(record, "z"), dims=dims)
    if len(record.dims) <= ndim:
        return record
    return replace(_without(record, *record.dims[:-ndim]), dims=record.dims[-ndim:])


def _without(record: LayerRecord, *dims: str) -> LayerRecord:
    """A record that says nothing along these axes, and so is no longer a scan's or a result's."""
    coords = {key: one for key, one in record.coords.items() if {key, *one.dims}.isdisjoint(dims)}
    return replace(record, coords=coords, scan=None, result=None)


def image_dims(record: LayerRecord, ndim: int) -> tuple[str, ...]:
    """The dimensions of a layer's image, which lacks an axis that was added only for a slider."""
    if ndim == len(LAYER_AXES):
        return record.dims if "z" in record.dims or record.frame_table is not None else DIMS
    has_added_axis = ndim == 4 and len(record.dims) == 3
    return record.dims if has_added_axis or len(record.dims) == ndim else default_dims(ndim)


def layer_axes(record: LayerRecord, ndim: int) -> tuple[str, ...]:
    """The names of the axes of a layer's array."""
    return LAYER_AXES[-ndim:] if ndim >= 4 else image_dims(record, ndim)


def shown_result(record: LayerRecord, image: xr.DataArray) -> xr.Dataset | None:
    """A record's result, unless its layer's image is no longer that estimate, as after a filter."""
    if record.result is None:
        return None
    if (main := record.result[main_variable(record.result)]).shape != image.shape:
        return None
    first = (0,) * (image.ndim - 2)
    shown, estimate = (np.asarray(one.data[first]) for one in (image, main))
    has_value = np.isfinite(shown)
    return record.result if np.array_equal(shown[has_value], estimate[has_value]) else None


def update_record(layer: Any, **fields: Any) -> None:
    """Replace some fields of a layer's record."""
    layer.metadata[KEY] = replace(read_record(layer), **fields)


def update_attrs(layer: Any, attrs: dict[str, Any]) -> None:
    """Add to the attributes of a layer's image."""
    update_record(layer, attrs=read_record(layer).attrs | attrs)


def layer_quantity(layer: Any) -> str | None:
    """What a layer says that it holds."""
    return read_record(layer).attrs.get("quantity")


def layer_provenance(layer: Any) -> Provenance:
    """How a layer's image was made."""
    return read_provenance(read_record(layer))


def is_image(layer: Any) -> bool:
    """Whether a layer is a finished grey image or stack."""
    if layer.metadata.get(UNFINISHED_KEY):
        return False
    return isinstance(layer, Image) and not layer.rgb and _is_plain(layer)


def is_photoacoustic(layer: Any) -> bool:
    """Whether a layer is an image other than one of ultrasound."""
    return is_image(layer) and layer_quantity(layer) != ULTRASOUND


def is_labels(layer: Any) -> bool:
    """Whether a layer holds labels, or a mask."""
    return isinstance(layer, Labels) and _is_plain(layer)


def marks_tissues(layer: Any) -> bool:
    """Whether a layer holds labels that are not the sample's mask."""
    return is_labels(layer) and layer_quantity(layer) != "mask"


def has_depth(layer: Any) -> bool:
    """Whether a layer has an axis z, as ours do and those that napari makes to lie on them."""
    return layer.ndim == len(LAYER_AXES) and layer.axis_labels[0] == "z"


def _is_plain(layer: Any) -> bool:
    return not layer.multiscale and (layer.ndim < len(LAYER_AXES) or has_depth(layer))
