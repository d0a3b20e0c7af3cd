"""A panel that keeps up with its layers, but only while it is in front."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QTimer

from ..io.writing import check_output
from .jobs import Runner
from .panel import Panel
from .widgets import is_in_front

_SETTLE_MS = 250
"""After a stroke of the brush, or a step of a slider."""


class LivePanel(Panel):
    """Subclasses call `_outdated` when something changes, and then get a call of `_refresh`.

    `runner` does that live work. What the user asks for runs on `jobs`, so no change stops it.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.jobs, self._is_outdated = Runner(self.field_label), True
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self.runner.guarded(self._catch_up))

    def paintEvent(self, event: QEvent) -> None:
        """Qt paints a tab when it comes to the front, and tells of that in no other way."""
        if self._is_outdated and not self._timer.isActive():
            self._timer.start()

    def _outdated(self, event: Any = None) -> None:
        self._is_outdated = True
        self._timer.start()

    def _catch_up(self) -> None:
        if is_in_front(self):
            self._is_outdated = False
            self._refresh()

    def _refresh(self) -> None:
        raise NotImplementedError

    def _output(self, path: str | Path, suffixes: tuple[str, ...]) -> Path:
        opened = (layer.metadata.get("path") for layer in self.viewer.layers)
        return check_output(path, suffixes, opened)
