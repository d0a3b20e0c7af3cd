"""FISTA of the plane in view, which follows the sliders from another thread."""

from collections.abc import Callable
from functools import cache
from typing import Any

import xarray as xr
from magicgui.widgets import CheckBox
from qtpy.QtCore import QEvent, QObject, QTimer

from ..data.grid import Grid
from ..data.scan import Scan
from ..pipeline.reconstruction import run_method
from . import layers, placement
from .jobs import Runner
from .layer_record import LIVE_KEY, UNFINISHED_KEY

_LONGEST_LAG_MS = 400
"""An image that is behind the sliders for longer is hidden, which leaves the scan's DAS in view."""
_TIP = "Show FISTA over the scan's layer, for the frame and the settings in view"


class LiveFista(QObject):
    """One layer over the scan's own. It is only to be looked at, like FISTA's growing image.

    The scan's layer stays DAS, since napari makes a lazy layer's planes on the window's thread.
    """

    def __init__(
        self,
        panel: Any,
        scan_layer: Callable[[], Any],
        job: Callable[[], tuple[Scan, Grid, dict[str, Any]]],
    ) -> None:
        """`scan_layer` gives the layer to follow, or None while FISTA does not apply."""
        super().__init__(panel)
        self._viewer, self._scan_layer, self._job = panel.viewer, scan_layer, job
        self.box = CheckBox(text="Follow the sliders with FISTA", tooltip=_TIP)
        self.runner = Runner(panel.field_label)
        self.layer: Any = None
        self._stack: Callable[[], xr.DataArray] | None = None
        """Makes the lazy stack for the present settings, once."""
        self._wanted: tuple[object, dict[str, int]] | None = None
        self._shown_stack: object = None
        self._is_late = self._was_hidden = False
        self._lagging = QTimer(self, singleShot=True, interval=_LONGEST_LAG_MS)
        self._lagging.timeout.connect(self._hide)
        self.box.changed.connect(self.renew)
        self._viewer.dims.events.current_step.connect(self._follow)
        self._viewer.dims.events.ndisplay.connect(self._follow)
        self._viewer.layers.events.removed.connect(self._layer_removed)
        panel.installEventFilter(self)

    def eventFilter(self, panel: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and panel.parent() is None:  # it was closed
            self.box.value = False
        return False

    def renew(self) -> None:
        """Take up a change of the settings."""
        self._stack = None
        self._follow()

    def begin_anew(self) -> None:
        """Take up another scan."""
        self._clear()
        self.renew()

    def _follow(self, event: Any = None) -> None:
        source = self._scan_layer() if self.box.value else None
        if source is None or source not in self._viewer.layers or self._viewer.dims.ndisplay == 3:
            self._clear()
        else:
            self.runner.guarded(lambda: self._start(source))()

    def _start(self, source: Any) -> None:
        if self._stack is None:
            scan, grid, settings = self._job()
            settings |= {"device": "cpu"}
            self._stack = cache(lambda: run_method(scan, "fista", grid, lazy=True, **settings))
        stack, plane = self._stack, placement.current_plane(self._viewer, source)
        if self._wanted == (stack, plane):
            return
        self._wanted = stack, plane

        def work() -> xr.DataArray:
            # The scan's layer may not have taken up a new number of averaged frames yet.
            at = {dim: min(index, stack().sizes[dim] - 1) for dim, index in plane.items()}
            return stack().isel(at).compute(scheduler="synchronous")

        def show(image: xr.DataArray) -> None:
            if self._wanted is not None and source == self._scan_layer():
                self._show(image, source, stack)
                if self._wanted == (stack, plane):
                    self._lagging.stop()
                else:
                    self._lagging.start()

        if self._is_late:  # a quick image is let finish, so that a dragged slider shows some
            self.runner.abandon()
        if not self._lagging.isActive():
            self._lagging.start()
        self.runner.start(work, show, queue=True)

    def _show(self, image: xr.DataArray, source: Any, stack: object) -> None:
        data = layers.layer_data(image, f"{source.name} fista (live)")
        data.options["metadata"] |= {UNFINISHED_KEY: True, LIVE_KEY: True}
        data.options["affine"] = placement.moved_by(source)
        if self.layer is None:
            (self.layer,) = layers.add(self._viewer, [data])
        elif stack is self._shown_stack:  # frames keep one contrast, so that they can be compared
            layers.replace_data(self.layer, data.array, data.options)
        else:
            layers.redraw(self.layer, data)
        if self._was_hidden:
            self.layer.visible = True
        self._shown_stack = stack
        self._is_late = self._was_hidden = False
        self.runner.say("")

    def _hide(self) -> None:
        self._is_late = True
        if self.layer is not None and self.layer.visible:
            self.layer.visible, self._was_hidden = False, True

    def _clear(self) -> None:
        layer, self.layer = self.layer, None
        self._stack = self._wanted = self._shown_stack = None
        self._is_late = self._was_hidden = False
        self._lagging.stop()
        self.runner.abandon()
        self.runner.say("")
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _layer_removed(self, event: Any) -> None:
        if event.value == self.layer:
            self.layer, self.box.value = None, False
