"""The axis z of a layer.

A layer with depth is ``(z, frame, wavelength, y, x)``. napari lines axes up from the right, so with
z first every layer without depth keeps its sliders, and shows at every z. napari's projections
are along the first axis, too. At several positions, the frame slider counts the repeats at each.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from ..data.history import read_provenance
from ..data.positions import SAME_POSITION_MM, are_along_z, number_positions
from ..data.volumes import NO_FRAME, SOURCE_FRAME, even_steps, stack_slices
from ..errors import InputError
from .layer_record import KEY, LAYER_AXES, LayerRecord, has_depth, read_record
from .stacked_frames import StackedFrames

EVERY_STEP = 1e5
"""The scale of a stack's axis that an image lacks, so that it shows all along that slider."""
_EXACT_MM = 2.0**-30
"""Multiples of this add up exactly. napari drops a slider's last step for a rounding error."""
_RESET = "reset its transform, with Alt-click on the transform tool"


class ZAxis(NamedTuple):
    """Where the first step of a layer lies, and how far apart its steps are."""

    first: float
    step: float
    unit: Any = "mm"

    @classmethod
    def through(cls, even_mm: np.ndarray, thickness_mm: float = 1) -> Self:
        """The axis of evenly spaced slices. A single one is given a thickness."""
        step = (even_mm[-1] - even_mm[0]) / (len(even_mm) - 1) if len(even_mm) > 1 else thickness_mm
        return cls(*(round(mm / _EXACT_MM) * _EXACT_MM for mm in (even_mm[0], step)))


def with_depth(options: dict[str, Any], z: ZAxis) -> dict[str, Any]:
    """The options of a stack's layer, with an axis z before its four."""
    deep = options | {
        "scale": [z.step, *options.get("scale", [1] * 4)],
        "translate": [z.first, *options.get("translate", [0] * 4)],
        "units": [z.unit, *options.get("units", ["pixel"] * 4)],
        "axis_labels": LAYER_AXES,
    }
    if "shear" in options:  # the upper triangle of a matrix, row by row
        deep["shear"] = [0, 0, 0, 0, *options["shear"]]
    return deep  # napari itself widens a matrix that is too small


@dataclass(frozen=True)
class Stacking:
    """Where the frames of an image lie along z and along the slider of repeats."""

    table: np.ndarray
    """``(z, repeat)``, as `StackedFrames` takes it."""
    z: ZAxis
    first_repeat: float = 0
    serves_all_repeats: bool = False

    @classmethod
    def by_position(cls, record: LayerRecord) -> Self | None:
        """That of frames at several positions; None for any other image."""
        if count_positions(record) < 2:
            return None
        positions = {"position": record.coords["position"]}
        pixels = np.zeros((positions["position"].size, 1, 1))
        stack = stack_slices(xr.DataArray(pixels, positions, ("frame", "y", "x")))
        even_mm, shown = even_steps(stack["z"].values)
        table = np.atleast_2d(stack[SOURCE_FRAME].values).T[shown]
        is_of_all_times = "frame" not in record.coords or bool(read_provenance(record).dynamics)
        is_timeless = table.shape[1] == 1 and is_of_all_times
        return cls(table, ZAxis.through(even_mm), serves_all_repeats=is_timeless)

    @classmethod
    def of_layer(cls, layer: Any) -> Self | None:
        """That of a layer, as it lies now; None if its frames are not stacked."""
        if (table := read_record(layer).frame_table) is None:
            return None
        z = ZAxis(layer.translate[0], layer.scale[0], layer.units[0])
        return cls(table, z, layer.translate[1])

    def of_one_slice(self, whole: LayerRecord, part: LayerRecord) -> Self | None:
        """The place in this stack of a result for one of its positions; None if it has none."""
        offsets = whole.coords["position"].values - part.coords["position"].values[0]
        is_here = np.isin(self.table, np.flatnonzero(abs(offsets) <= SAME_POSITION_MM))
        if not len(steps := np.flatnonzero(is_here.any(axis=1))):
            return None
        repeat = 0
        if "frame" in whole.coords and "frame" in part.coords:
            numbers = whole.coords["frame"].values[self.table[steps[0]]]
            repeat = int(np.argmax(numbers == part.coords["frame"].values[0]))
        table = np.tile(np.arange(part.coords["position"].size), (len(steps), 1))
        z = self.z._replace(first=self.z.first + steps[0] * self.z.step)
        return type(self)(table, z, self.first_repeat + repeat)

    def of_overlay(self, frames: np.ndarray) -> Self:
        """That of an overlay, given which of its frames lies on each of this stack's."""
        table = np.where(self.table == NO_FRAME, NO_FRAME, frames[self.table])
        is_shared = table.shape[1] > 1 and np.all((table == table[:, :1]) | (table == NO_FRAME))
        if is_shared:
            return replace(self, table=table[:, :1], serves_all_repeats=True)
        return replace(self, table=table)

    def apply(self, frames: Any, options: dict[str, Any]) -> tuple[StackedFrames, dict[str, Any]]:
        """The data and options of a stack's layer, with its frames laid out along z."""
        deep = with_depth(options, self.z)
        deep["scale"][1] = EVERY_STEP if self.serves_all_repeats else 1
        deep["translate"][1] = self.first_repeat
        record = replace(options["metadata"][KEY], frame_table=self.table)
        deep["metadata"] = options["metadata"] | {KEY: record}
        return StackedFrames(frames, self.table), deep


def require_true_depth(layer: Any) -> None:
    """Refuse a layer that would be measured at another z than that at which it shows.

    A volume may be moved and stretched along z. Frames stay at the positions that they state.
    """
    if not has_depth(layer):
        return
    moved = layer.affine.affine_matrix
    turn = moved[:-1, :-1] @ layer.rotate
    if not np.allclose([turn[0, 1:], turn[1:, 0]], 0):
        raise InputError(f"{layer.name} is turned out of the plane of its slices; {_RESET}.")
    if Stacking.of_layer(layer) and not np.allclose(moved[0], np.eye(len(moved))[0]):
        raise InputError(
            f"{layer.name} was moved or stretched along z, but its slices are measured at the "
            f"positions that they state; {_RESET}."
        )


def count_positions(record: LayerRecord) -> int:
    """How many places an image's frames show; 0 unless each of them states its own."""
    position = record.coords.get("position")
    if position is None or position.dims != ("frame",) or "z" in record.dims:
        return 0
    if not are_along_z(position):
        return 0
    return number_positions(position.values).max() + 1 if np.isfinite(position.values).all() else 0
