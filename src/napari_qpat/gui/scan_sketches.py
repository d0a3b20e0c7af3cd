"""The field of view and the sample's outline, as the user draws them on a slice of a scan."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from magicgui.widgets import CheckBox
from qtpy.QtCore import QObject, QTimer, Signal

from . import placement
from .layer_choices import LayerChoice
from .layer_record import update_record
from .listener import LayerListener
from .overlay_choice import OverlayChoice
from .ownership import (
    Position,
    end_loans,
    is_among,
    layer_positions,
    lend,
    own_scan,
    scan_identity,
    serves,
)
from .sketches import Role, has_role, new_sketch, start_drawing

Edges = tuple[float, float] | None


class ScanSketches(QObject):
    """A menu for each of the two, with the sketch of the slice in view. Its last shape counts."""

    changed = Signal()
    """Another sketch applies, or a shape was drawn, moved or deleted."""

    def __init__(self, viewer: Any, scan: LayerChoice, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._scan = viewer, scan
        self.menus = {
            role: OverlayChoice(
                viewer,
                partial(has_role, role=role),
                lambda: scan.layer,
                nothing,
                prefers=lambda layer: True,
                by_slice=True,
                label=label,
            )
            for role, label, nothing in (
                (Role.FIELD, "Field of view", "automatic"),
                (Role.OUTLINE, "Sample's outline", "none"),
            )
        }
        self.every_slice = CheckBox(
            text="Use on every slice",
            tooltip="Otherwise the field and the outline hold only where they were drawn",
        )
        self._in_use: list[Any] = []
        self._listener = LayerListener(self._shapes_changed, "data", "affine")
        for menu in self.menus.values():
            menu.changed.connect(self._chosen)
        self.every_slice.changed.connect(self._every_slice_ticked)
        scan.changed.connect(self._scan_chosen)
        viewer.dims.events.current_step.connect(self._follow)
        self.every_slice.visible = False
        QTimer.singleShot(0, self._chosen)  # once the check box is in its form

    def _follow(self, event: Any = None) -> None:
        if self._scan.layer is None or self._scan.layer in self._viewer.layers:
            for menu in self.menus.values():
                menu.follow()

    def _scan_chosen(self) -> None:
        self._follow()
        self._chosen()

    def _layers(self) -> list[Any]:
        return [menu.layer for menu in self.menus.values() if menu.layer is not None]

    def _chosen(self) -> None:
        for sketch in self._in_use:
            if sketch not in self._layers():  # a shape drawn here would count for its own slice
                sketch.mode = "pan_zoom"
        self._in_use = self._layers()
        self._listener.follow(self._in_use)
        layer = self._scan.layer
        positions = () if layer is None else layer_positions(layer)
        has_slices = not all(is_among(position, positions[:1]) for position in positions)
        self.every_slice.native.setVisible(has_slices and bool(self._layers()))
        with self.every_slice.changed.blocked():
            self.every_slice.value = bool(self._layers()) and all(
                map(self._serves_every_slice, self._layers())
            )
        self.changed.emit()

    def _serves_every_slice(self, sketch: Any) -> bool:
        if (layer := self._scan.layer) is None:
            return False
        scan = scan_identity(layer)
        return all(serves(sketch, scan, [one]) for one in set(layer_positions(layer)))

    def _in_view(self) -> Position:
        return placement.position_in_view(self._viewer, self._scan.layer)

    def _every_slice_ticked(self, ticked: bool) -> None:
        for sketch in self._layers():
            scan = scan_identity(self._scan.layer)
            end_loans(sketch, scan)
            if ticked:
                lend(sketch, scan, None)
            elif own_scan(sketch) == scan:
                self._tie_to_slice_in_view(sketch)
            else:
                lend(sketch, scan, self._in_view())
        self.changed.emit()

    def _tie_to_slice_in_view(self, sketch: Any) -> None:
        if (position := self._in_view()) is not None:
            update_record(sketch, coords={"position": xr.Variable((), position)})

    def _shapes_changed(self, event: Any) -> None:
        if event.type == "affine" or event.action in ("added", "changed", "removed"):
            self.changed.emit()

    def draw(self, role: Role) -> Any:
        """Put this slice's sketch under the mouse. One that is lent is left as its scan has it."""
        scan, sketch = scan_identity(self._scan.layer), self.menus[role].layer
        if sketch is None or own_scan(sketch) != scan:
            everywhere = self.every_slice.value
            sketch = new_sketch(self._viewer, role, scan)
            self._tie_to_slice_in_view(sketch)
            if everywhere:
                lend(sketch, scan, None)
            self._chosen()
        return start_drawing(self._viewer, sketch)

    def only_at(self) -> Position:
        """The position in view, if the sketches are not for all the scan's slices."""
        drawn = [sketch for sketch in self._layers() if sketch.data]
        return None if all(map(self._serves_every_slice, drawn)) else self._in_view()

    def summary(self) -> str:
        """A text that changes whenever the sketches would give another image; empty for none."""
        corners = [self._corners(role) for role in self.menus]
        return str([corners, self.only_at()]) if any(corners) else ""

    def outline_mm(self) -> list[list[float]]:
        """The outline's ``(x, y)`` corners; none if there is no outline."""
        return self._corners(Role.OUTLINE)

    def field_mm(self) -> tuple[Edges, Edges]:
        """The field's edges along x and along y, or None for both."""
        if not (corners := self._corners(Role.FIELD)):
            return None, None
        x, y = np.transpose(corners)
        return (min(x), max(x)), (min(y), max(y))

    def _corners(self, role: Role) -> list[list[float]]:
        """In the probe's coordinates, wherever the user has moved the scan's layer."""
        sketch, scan = self.menus[role].layer, self._scan.layer
        if sketch is None or scan is None or not sketch.data or len(sketch.data[-1]) < 3:
            return []
        in_world = [[*placement.world_mm(sketch, corner), 1] for corner in sketch.data[-1]]
        y, x, _ = np.linalg.solve(placement.moved_by(scan), np.transpose(in_world))
        return np.transpose([x, y]).tolist()
