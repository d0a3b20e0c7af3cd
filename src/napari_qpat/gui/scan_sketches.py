"""The field of view and the sample's outline, as the user draws them on a scan."""

from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from .listener import LayerListener
from .sketches import ROLE_KEY, Role, find_sketch

_ROLES = (Role.FIELD, Role.OUTLINE)
Edges = tuple[float, float] | None


class ScanSketches(QObject):
    """Reads the shape that was drawn last in each of the two layers."""

    edited = Signal()
    """A shape was drawn, moved or deleted."""
    added = Signal()
    """One of the layers was added, as by opening saved work."""

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._listener = LayerListener(self._shapes_changed, "data")
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._layers_changed)
        self._follow()

    def _follow(self) -> None:
        self._listener.follow(find_sketch(self._viewer, role) for role in _ROLES)

    def _layers_changed(self, event: Any) -> None:
        if event.value.metadata.get(ROLE_KEY) in _ROLES:
            self._follow()
            (self.added if event.type == "inserted" else self.edited).emit()

    def _shapes_changed(self, event: Any) -> None:
        if event.action in ("added", "changed", "removed"):
            self.edited.emit()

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
        layer = find_sketch(self._viewer, role)
        if layer is None or not layer.data or len(layer.data[-1]) < 3:
            return []
        return [list(layer.data_to_world(corner))[::-1] for corner in layer.data[-1]]
