"""Keeping a viewer right for our layers: z is the only depth, and sliders say their values."""

from typing import Any

import numpy as np
from napari.components.overlays import TextOverlay
from napari.layers import Image, Labels
from napari.utils import notifications

from .captions import colour_bar_title, slider_labels
from .layer_record import KEY, LAYER_AXES, has_depth
from .ownership import own_scan
from .placement import is_in_view

_TITLE = "qpat_unit"
"""The name of the overlay that gives the colour bar a title, which napari's has not."""
_FLAT_KEY = "qpat_hidden_as_flat"
"""Marks, in its metadata, a layer that is hidden only while the view is along or across z."""
_Z, _FRAME, _WAVELENGTH, _Y, _X = range(-len(LAYER_AXES), 0)
_ROOM = 1e-6
"""As a share of a step."""
_LAYER_EVENTS = ("inserted", "removed", "reordered", "visible", "data")
_NO_DEPTH = (
    "{} has no depth to show. The 3-D view and orthogonal slices need a scan at several "
    "positions, or a volume."
)


def attend_to(viewer: Any) -> None:
    """Look after a viewer's axes and captions from now on. Calling it again changes nothing."""
    if _TITLE not in viewer.canvas.overlays:
        _Attendant(viewer)


def shows_slices(viewer: Any) -> bool:
    """Whether the canvas shows a plane of y and x, and not the 3-D view or an orthogonal one."""
    dims = viewer.dims
    return {axis - dims.ndim for axis in dims.displayed} == {_Y, _X}


def show_slices(viewer: Any) -> None:
    """Go back to the plane of y and x."""
    viewer.dims.ndisplay = 2
    if not shows_slices(viewer):
        viewer.dims.order = _usual_order(viewer)


def _usual_order(viewer: Any) -> list[int]:
    """With z, if there is one, as the axis that the 3-D view adds."""
    order = list(range(viewer.dims.ndim))
    if any(map(has_depth, viewer.layers)):
        order.insert(_Y, order.pop(_Z))
    return order


def _z_range(viewer: Any) -> tuple[float, float, float] | None:
    """The first and last z and the step: on the topmost scan's slices, over all that is shown."""
    deep = [one for one in viewer.layers if has_depth(one) and isinstance(one, Image | Labels)]
    top = next((one for one in reversed(deep) if one.visible and len(one.data) > 1), None)
    units = viewer.layers.extent.units
    if top is None or units is None or any(one.units[0] != units[_Z] for one in deep):
        return None
    its_own = [one for one in deep if own_scan(one) == own_scan(top)]
    finest = min(its_own, key=lambda one: (one.extent.step[0], -len(one.data))).extent
    ends = [one.extent.world[:, 0] for one in deep if one.visible or one in its_own]
    origin, step = finest.world[0, 0], finest.step[0]
    first, last = np.round((np.array([np.min(ends), np.max(ends)]) - origin) / step)
    # With room beyond the last, which napari would drop for a rounding error.
    return float(origin + first * step), float(origin + (last + _ROOM) * step), float(step)


class _Attendant:
    """Listens to one viewer, for as long as that lives."""

    def __init__(self, viewer: Any) -> None:
        self._viewer, self._has_depth, self._is_acting = viewer, False, False
        self._widest, self._is_labelling = 0, False
        self._z_steps: tuple[float, float, float] | None = None
        viewer.canvas.overlays[_TITLE] = TextOverlay(position="top_right", visible=True)
        viewer.canvas.overlay_tiling.top_right = "vertical"
        # napari holds a method only weakly, and a function for good.
        viewer.layers.events.connect(lambda event: self._layers_changed(event), position="last")
        events = viewer.dims.events
        for event in (events.ndisplay, events.order):
            event.connect(self._turned, position="last")
        for event in (events.point, events.axis_labels, viewer.layers.selection.events.active):
            event.connect(self._label_sliders, position="last")
        events.range.connect(self._step_through_slices, position="last")
        for layer in viewer.layers:
            self._follow_colour_bar(layer)
        self._arrange_axes()

    def _layers_changed(self, event: Any) -> None:
        if event.type not in _LAYER_EVENTS or self._is_acting:
            return
        if event.type == "inserted":
            self._follow_colour_bar(event.value)
            if KEY in event.value.metadata:
                self._viewer.canvas.overlays.scale_bar.visible = True
        self._arrange_axes()
        self._step_through_slices()
        if event.type == "inserted":
            self._turn_to(event.value)
        if event.type in ("inserted", "visible") and self._misdrawn():
            show_slices(self._viewer)  # where the layer that the user asks for can be seen
        self._turned()
        self._title_colour_bar()

    def _follow_colour_bar(self, layer: Any) -> None:
        if hasattr(layer, "colorbar"):
            layer.colorbar.events.visible.connect(self._title_colour_bar)

    def _arrange_axes(self) -> None:
        """When z comes or goes. With it, napari's button rolls through the orthogonal views."""
        dims, is_deep = self._viewer.dims, any(map(has_depth, self._viewer.layers))
        if is_deep == self._has_depth or (is_deep and dims.ndim < len(LAYER_AXES)):
            return
        self._has_depth = is_deep
        fixed = (_FRAME, _WAVELENGTH) if is_deep else ()
        dims.rollable = [axis not in fixed for axis in range(-dims.ndim, 0)]
        dims.order = _usual_order(self._viewer)

    def _step_through_slices(self, event: Any = None) -> None:
        """Make the slider of z stop at each slice of the scan on top.

        napari counts its steps from the lowest of all layers, which can miss another scan's slices.
        """
        dims = self._viewer.dims
        if dims.ndim < len(LAYER_AXES) or (steps := _z_range(self._viewer)) is None:
            return
        if tuple(dims.range[_Z]) != steps:
            dims.set_range(_Z, steps)
        if steps != self._z_steps:  # halfway between two slices, neither is surely the one shown
            self._z_steps = steps
            dims.set_current_step(_Z, dims.current_step[_Z])

    def _turn_to(self, layer: Any) -> None:
        """Go to the middle of a new volume that has no slice where the slider is."""
        is_whole = has_depth(layer) and isinstance(layer, Image) and len(layer.data) > 1
        if is_whole and layer.visible and not is_in_view(self._viewer, layer, "z"):
            middle = layer.data_to_world((len(layer.data) // 2, 0, 0, 0, 0))[0]
            self._viewer.dims.set_point(_Z, middle)

    def _misdrawn(self) -> list[Any]:
        """The layers in sight with no z, of which napari would take another axis for it."""
        viewer = self._viewer
        if shows_slices(viewer):
            return []
        shown = [one for one in viewer.layers if one.visible]
        if self._has_depth:
            return [one for one in shown if one.ndim < len(LAYER_AXES)]
        stacks = [one for one in shown if tuple(one.axis_labels) == LAYER_AXES[1:]]
        return stacks if viewer.dims.ndisplay == 3 else []

    def _turned(self, event: Any = None) -> None:
        """Hide what a view would misdraw. One with nothing else to show is given up."""
        if self._is_acting:
            return
        viewer, flat, self._is_acting = self._viewer, self._misdrawn(), True
        try:
            others = [one for one in viewer.layers if one.visible and one not in flat]
            if flat and not any(one.ndim > 2 for one in others):
                show_slices(viewer)
                notifications.show_info(_NO_DEPTH.format(max(flat, key=lambda one: one.ndim).name))
            for layer in self._misdrawn():
                layer.metadata[_FLAT_KEY], layer.visible = True, False
            for layer in viewer.layers if shows_slices(viewer) else ():
                if layer.metadata.pop(_FLAT_KEY, False):
                    layer.visible = True
        finally:
            self._is_acting = False
        self._label_sliders()
        self._title_colour_bar()

    def _label_sliders(self, event: Any = None) -> None:
        dims = self._viewer.dims
        if self._is_labelling or dims.ndim != self._viewer.layers.ndim:  # as while a layer comes
            return
        self._is_labelling = True
        try:
            labels = dims.axis_labels = slider_labels(self._viewer)
        finally:
            self._is_labelling = False
        # napari sizes the labels only when the ranges change. Under a drag they do not shrink.
        widest = max((len(labels[axis]) for axis in dims.not_displayed), default=0)
        if widest > self._widest or getattr(event, "type", None) != "point":
            self._widest = widest
            dims.events.range(value=dims.range)

    def _title_colour_bar(self, event: Any = None) -> None:
        title = self._viewer.canvas.overlays[_TITLE]
        title.text = colour_bar_title(self._viewer)
        title.visible = bool(title.text)
