"""What every panel has: a form that scrolls, and a runner that stays in sight."""

import zlib
from collections.abc import Generator, Mapping
from typing import Any, ClassVar

import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtCore import QEvent, QSize, QTimer
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QDockWidget, QVBoxLayout, QWidget

from ..runtime.device import idle_card
from . import layers
from .docking import Tab, add_panel, panel_name
from .fields import Menu
from .jobs import Runner
from .keys import is_for_field
from .layer_choices import LayerChecks, LayerChoice
from .layer_files import offer_writers_first
from .layer_record import is_image
from .ownership import own_scan
from .wheel import WheelGuard
from .widgets import STYLE, FormLayout, FormScroll, is_in_front, note

_LAID_OUT_MS = 50
_SHARE_OF_SCREEN, _WIDTHS = 0.28, (440, 560)
"""A panel's first width, and its limits in pixels. On a wide screen, tables show more columns."""
_AS_MADE_KEY = "qpat_as_made"
"""In the metadata of labels that are a result: the checksum that they had before any painting."""


def is_unpainted(labels: Any) -> bool:
    """Whether these labels are a result that nobody has painted on."""
    return labels.metadata.get(_AS_MADE_KEY) == _checksum(labels.data)


def _checksum(labels: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(labels).data)


def open_panels(viewer: Any) -> dict[str, Any]:
    """The panels that are docked in a viewer, by their keys."""
    docked = viewer.window.dock_widgets.values()
    return {one.key: one for one in docked if isinstance(one, Panel)}


def dock_panel(viewer: Any, name: str, in_front: bool = True) -> Any:
    """The panel with this name in napari's menu, which is docked as a tab if it is not open."""
    docked = {panel_name(one): one for one in open_panels(viewer).values()}
    in_sight = [one for one in docked.values() if is_in_front(one)]
    panel = docked[name] if name in docked else add_panel(viewer, name)
    if in_front:
        panel.parent().show()
    for one in [panel] if in_front else in_sight:
        # A new tab exists only once the events have been handled.
        one.runner.later(one.parent().raise_)
    return panel


class Panel(QWidget):
    """A dock widget. Subclasses fill `form`, and name what saved work holds in `saved_fields`."""

    key: ClassVar[str]
    """The panel's name in saved work."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer, self.runner = napari_viewer, Runner(self.field_label)
        self._scroll, layout = FormScroll(), QVBoxLayout(self)
        self.form = FormLayout(self._scroll.widget())
        self.setStyleSheet(STYLE)
        layout.addWidget(self._scroll, 1)
        self.foot = FormLayout()
        """Rows under the form that do not scroll, as for a button under a long list of options."""
        layout.addLayout(self.foot)
        layout.addWidget(self.runner)
        self.keep = CheckBox(
            text="Keep the old result",
            tooltip="Add the next result beside the last, not in its place",
        )
        self.restoring = False
        """Whether the fields are being filled in from saved work, which must start no job."""
        self._results: dict[str, Any] = {}
        self._shown_as: dict[str, str] = {}
        """The name that each result's layer got. napari numbers one that is taken."""
        offer_writers_first()
        self._wheel = WheelGuard(self)

    def sizeHint(self) -> QSize:
        least, most = _WIDTHS
        width = round(_SHARE_OF_SCREEN * self.screen().availableSize().width())
        return QSize(min(max(width, least), most), 600)

    def showEvent(self, event: QEvent) -> None:
        self._wheel.guard(self)
        if not event.spontaneous():  # as it is when the window comes back from the task bar
            self._reveal_later()

    def _reveal_later(self) -> None:
        self.runner.later(self._reveal)

    def _reveal(self) -> None:
        """Show the scan that the panel is about, which its first menu chooses."""
        subject = next(iter(self.saved_fields().values()))
        if isinstance(subject, LayerChoice) and is_in_front(self):
            subject.reveal()

    def scroll_to_end(self) -> None:
        """Bring the form's last rows into sight, once they have been laid out."""
        bar = self._scroll.verticalScrollBar()
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(lambda: bar.setValue(bar.maximum()))
        timer.timeout.connect(timer.deleteLater)
        timer.start(_LAID_OUT_MS)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            if isinstance(dock := self.parent(), QDockWidget):
                self._docked(dock)
            elif dock is None:
                for runner in self.findChildren(Runner):  # closed, so its Stop button is gone
                    runner.abandon()
        return super().event(event)

    def _docked(self, dock: QDockWidget) -> None:
        self._tab = Tab(dock, panel_name(self))
        self._tab.came_forward.connect(self._reveal_later)
        self.layout().addStretch(0)  # so messages stand right under a short form

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.setAccepted(is_for_field(event, self.focusWidget()))

    def field_label(self, key: str) -> str:
        """The label of the field with this key; empty if there is none."""
        return getattr(self.saved_fields().get(key), "label", "")

    def saved_fields(self) -> dict[str, Any]:
        """The widgets whose `value` saved work holds, by their keys there.

        A key must never change; that of a setting is its name. They are restored in this order,
        so a layer's menu comes before the fields that it resets.
        """
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """What is filled in."""
        return {key: field.value for key, field in self.saved_fields().items()}

    def restore(self, state: Mapping[str, Any], renamed: Mapping[str, str] | None = None) -> None:
        """Fill in what `state` gave. `renamed` has the names that napari gave to its layers."""
        self.restoring, names = True, renamed or {}
        try:
            for key, field in self.saved_fields().items():
                if key not in state:
                    continue
                if isinstance(field, LayerChoice):
                    field.offer(names.get(state[key], state[key]))
                elif isinstance(field, LayerChecks):
                    field.value = [names.get(name, name) for name in state[key]]
                elif isinstance(field, Menu):
                    field.offer(state[key])
                else:
                    field.value = state[key]
        finally:
            self.restoring = False

    def show_results(self, new: list[layers.LayerData]) -> Generator[None, None, list[Any]]:
        """Show a job's layers, in place of those of the same names from this panel's last run.

        napari takes up to a tenth of a second over each, so this yields to `Runner` between them.
        A panel that calls it puts `keep` in its form, with which the user keeps the old ones.
        """
        shown = []
        for data in layers.at_their_slices(new, self.viewer.layers):
            name = data.options["name"]
            old: Any = self._results.get(name)
            if self.keep.value or not self._may_replace(old, data):
                old = None
            elif is_image(old) and old.ndim == data.array.ndim:
                self._redraw_result(old, data)
            else:  # new data under an old undo history would be undone into
                self.viewer.layers.remove(old)
                old = None
            self._results[name] = layers.add(self.viewer, [data])[0] if old is None else old
            self._shown_as[name] = self._results[name].name
            if data.kind == "labels":
                self._results[name].metadata[_AS_MADE_KEY] = _checksum(data.array)
            shown.append(self._results[name])
            yield
        return shown

    def _redraw_result(self, layer: Any, new: layers.LayerData) -> None:
        """A result in an old layer comes into sight, and into the menus, as a new layer would."""
        layers.redraw(layer, new)
        starts_visible = new.options.get("visible", True)
        layer.visible |= starts_visible
        layers.uncover(self.viewer, layer)
        if not starts_visible:
            return
        for panel in open_panels(self.viewer).values():
            for field in panel.saved_fields().values():
                if isinstance(field, LayerChoice):
                    field.take_as_new(layer)

    def _may_replace(self, old: Any, new: layers.LayerData) -> bool:
        """Another scan's result stays, and so does what the user has renamed or painted on."""
        if old is None or old not in self.viewer.layers or own_scan(old) != new.scan:
            return False
        is_renamed = old.name != self._shown_as[new.options["name"]]
        return not is_renamed and (is_image(old) or is_unpainted(old))

    def add_device_hint(self) -> None:
        """For a panel that could use a GPU: say so if one stands idle."""
        if hint := idle_card():
            self.form.addRow(note(hint))
