"""The panels as tabs of napari's window, whether `qpat` opens them or its Plugins menu does."""

from pkgutil import resolve_name
from typing import Any

import npe2
from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QDockWidget, QLabel, QTabWidget, QWidget

PLUGIN = "napari-qpat"
_SIDE_TABS = {
    Qt.DockWidgetArea.LeftDockWidgetArea: QTabWidget.TabPosition.West,
    Qt.DockWidgetArea.RightDockWidgetArea: QTabWidget.TabPosition.East,
}
"""Down the side there is room for all the names, and the panels get the whole height."""


def panel_entries() -> dict[str, Any]:
    """The manifest's command for each panel, by the panel's name, in the order of their tabs."""
    contributions = _manifest().contributions
    commands = {command.id: command for command in contributions.commands}
    return {one.display_name: commands[one.command] for one in contributions.widgets}


def _manifest() -> Any:
    return npe2.PluginManager.instance().get_manifest(PLUGIN)


def panel_name(panel: QWidget) -> str:
    """A panel's name in the Plugins menu."""
    python_name = f"{panel.__class__.__module__}:{panel.__class__.__name__}"
    return next(name for name, one in panel_entries().items() if one.python_name == python_name)


def add_panel(viewer: Any, name: str) -> Any:
    """Dock a new panel, under the name by which the Plugins menu will find it.

    napari's `add_plugin_dock_widget` gives it another, so that the menu would open it again.
    """
    panel = resolve_name(panel_entries()[name].python_name)(viewer)
    viewer.window.add_dock_widget(panel, name=f"{name} ({_manifest().display_name})", tabify=True)
    return panel


class Tab(QObject):
    """Titles the dock of a panel, and brings it to the front when the menu asks for it."""

    came_forward = Signal()
    """Qt sends no show event for that: it keeps a tab that is behind another off to the left."""

    def __init__(self, dock: QDockWidget, name: str) -> None:
        super().__init__(dock)
        self._dock, self._name = dock, name
        self._front = QTimer(self, singleShot=True, interval=0)
        self._front.timeout.connect(self._come_to_front)
        dock.setWindowTitle(name)  # its tab has no room for the plugin's name too
        dock.installEventFilter(self)
        dock.dockLocationChanged.connect(self._placed)
        dock.topLevelChanged.connect(lambda _: self._front.start())  # or it returns behind a tab

    def _placed(self, area: Qt.DockWidgetArea) -> None:
        if area in _SIDE_TABS:
            self._dock.parent().setTabPosition(area, _SIDE_TABS[area])

    def eventFilter(self, dock: QDockWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:  # napari makes a new title bar on each move
            self._say_purpose()
        elif event.type() == QEvent.Type.HideToParent and dock.geometry().right() < 0:
            self._front.start()  # the menu hides what is open, even a tab behind another
        elif event.type() == QEvent.Type.Move and event.oldPos().x() < 0 <= event.pos().x():
            self.came_forward.emit()
        return False

    def _say_purpose(self) -> None:
        if (bar := self._dock.titleBarWidget()) is not None and (title := bar.findChild(QLabel)):
            title.setText(panel_entries()[self._name].title)

    def _come_to_front(self) -> None:
        if self._dock.widget() is not None:  # or the panel was closed
            self._dock.show()
            self._dock.raise_()
