"""Saved work from before layers had an axis z, whose slices lay along the slider of frames."""

from typing import Any

import numpy as np

from .depth import Stacking, ZAxis, with_depth
from .layer_record import KEY, LayerRecord
from .layers import LayerData, is_one_slice, stacked

Stack = tuple[LayerData, Stacking]


def stack_earlier_work(found: list[LayerData], sliders: dict[str, Any]) -> list[LayerData]:
    """Its layers with their slices along z. `sliders`, its state of those, is changed to match."""
    stacks = [
        (one, stacking)
        for one in found
        if _is_stack(one) and KEY in (metadata := one.options["metadata"])
        if (stacking := Stacking.by_position(metadata[KEY])) is not None
    ]
    if not stacks:
        return found
    stacks.sort(key=lambda pair: len(pair[0].array), reverse=True)
    shown = next((pair for pair in stacks if pair[0].options.get("visible")), stacks[0])
    if len(point := sliders.get("point", ())) == 4:
        sliders["point"] = [*_place_of(point[0], shown), *point[1:]]
    return [_with_z(one, stacks, shown) for one in found]


def _is_stack(data: LayerData) -> bool:
    is_array = data.kind in ("image", "labels") and not data.options.get("multiscale")
    return is_array and data.array.ndim == 4 and not data.options.get("rgb")


def _with_z(data: LayerData, stacks: list[Stack], shown: Stack) -> LayerData:
    if data.kind in ("points", "shapes") and len(data.options.get("scale", ())) == 4:
        return _marks_with_z(data, shown)
    if not _is_stack(data):
        return data
    metadata = data.options["metadata"]
    for whole, stacking in stacks:
        if whole is data:
            return stacked(data, stacking)
    for whole, stacking in stacks:
        if is_one_slice(data) and data.scan == whole.scan:
            place = stacking.of_one_slice(whole.options["metadata"][KEY], metadata[KEY])
            return data if place is None else stacked(data, place)
        if KEY not in metadata and data.array.shape == whole.array.shape:  # made to lie on it
            record = LayerRecord(("frame", "wavelength", "y", "x"), {}, {})
            options = data.options | {"metadata": metadata | {KEY: record}}
            return stacked(data._replace(options=options), stacking)
    return data


def _marks_with_z(data: LayerData, stack: Stack) -> LayerData:
    """Points or shapes, each on the slice whose frame it was drawn on."""

    def placed(corners: np.ndarray) -> np.ndarray:
        places = [_place_of(frame, stack) for frame in corners[:, 0]]
        return np.hstack([np.reshape(places, (-1, 2)), corners[:, 1:]])

    marks = placed(data.array) if data.kind == "points" else [placed(one) for one in data.array]
    return LayerData(marks, with_depth(data.options, ZAxis(0, 1)) | {"ndim": 5}, data.kind)


def _place_of(frame: float, stack: Stack) -> tuple[float, int]:
    """The z in mm and the repeat at which a frame shows."""
    layer, stacking = stack
    frame = int(np.clip(round(frame), 0, len(layer.array) - 1))
    position = layer.options["metadata"][KEY].coords["position"].values[frame]
    steps, repeats = np.nonzero(stacking.table == frame)
    z_mm = stacking.z.first + stacking.z.step * steps
    return float(z_mm[abs(z_mm - position).argmin()]), int(repeats[0])
