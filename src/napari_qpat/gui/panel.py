"""What every panel has: a form that scrolls, and a runner that stays in sight."""

import warnings
from collections.abc import Generator
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QCheckBox, QFrame, QScrollArea, QVBoxLayout, QWidget
from superqt import QCollapsible

from ..data.images import has_spacing
from ..errors import InputError, in_range
from ..runtime.device import idle_card
from . import layers
from .jobs import Runner
from .widgets import NumberEdit, form, note, tipped


def is_image(layer: Any) -> bool:
    """Whether a layer is a grey image or stack."""
    return isinstance(layer, Image) and not layer.rgb and not layer.multiscale and layer.ndim <= 4


def is_labels(layer: Any) -> bool:
    """Whether a layer holds labels."""
    return isinstance(layer, Labels) and not layer.multiscale and layer.ndim <= 4


def quantity(layer: Any) -> str | None:
    """What a layer says that it holds."""
    known = layers.about(layer)
    return known.attrs.get("quantity") if known else None


def panels_of(viewer: Any) -> dict[str, "Panel"]:
    """The panels that are open on a viewer, by the names of their classes."""
    docked = viewer.window.dock_widgets.values()
    return {type(one).__name__: one for one in docked if isinstance(one, Panel)}


class Panel(QWidget):
    """A dock widget. Subclasses fill `form`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer, self.runner = napari_viewer, Runner()
        content, scroll, layout = QWidget(), QScrollArea(), QVBoxLayout(self)
        self.form = form(content)
        scroll.setWidget(content)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        layout.addWidget(scroll, 1)
        layout.addWidget(self.runner)
        self.keep = tipped(
            QCheckBox("Keep the old result"),
            "Add the next result beside the last, not in its place",
        )
        self._results: dict[str, Any] = {}

    def sizeHint(self) -> QSize:
        return QSize(400, 600)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            for runner in self.findChildren(Runner):  # closed, so its Stop button is gone
                runner.stop()
        return super().event(event)

    def show_results(self, new: list[layers.LayerData]) -> Generator[None, None, list[Any]]:
        """Show a job's layers, in place of those of the same names from this panel's last run.

        napari takes up to a tenth of a second over each, so this yields to `Runner` between them.
        A panel that calls it puts `keep` in its form, with which the user keeps the old ones.
        """
        shown = []
        for data in new:
            name, old = data[1]["name"], self._results.get(data[1]["name"])
            if self.keep.isChecked() or old is None or old not in self.viewer.layers:
                old = None
            elif is_image(old) and old.ndim == data[0].ndim:
                layers.redraw(old, data)
            else:  # new data under an old undo history would be undone into
                self.viewer.layers.remove(old)
                old = None
            self._results[name] = layers.add(self.viewer, [data])[0] if old is None else old
            shown.append(self._results[name])
            yield
        return shown

    def add_device_hint(self) -> None:
        """For a panel that could use a GPU: say so if one stands idle."""
        if hint := idle_card():
            self.form.addRow(note(hint))

    def add_section(self, title: str, content: QWidget) -> QCollapsible:
        """Add a part of the form that starts folded."""
        section = QCollapsible(title)
        section.layout().setContentsMargins(0, 0, 0, 0)
        section.addWidget(content)
        self.form.addRow(section)
        return section

    def show_row(self, field: QWidget, visible: bool) -> None:
        """Show or hide a field of the form, with its label."""
        field.setVisible(visible)
        if label := self.form.labelForField(field):
            label.setVisible(visible)

    def ask_spacing(self) -> NumberEdit:
        """Add the field that asks for the pixel size of a layer that states none."""
        field = NumberEdit("The pixel size", "not stated: type it")
        self.form.addRow("Pixel size (mm)", field)
        return field

    def put_in_mm(self, layer: Any, spacing: NumberEdit) -> None:
        """Give a layer in pixels the size that was typed, and so the layers that lie on it."""
        if has_spacing(layers.to_image(layer)):
            return
        if spacing.value() is None:
            raise InputError(f"{layer.name} states no pixel size; type it above.")
        size = in_range("The pixel size", spacing.value(), 1e-5, 100, "mm")
        same = [one for one in self.viewer.layers if is_image(one) or is_labels(one)]
        same = [one for one in same if one.data.shape[-2:] == layer.data.shape[-2:]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Inconsistent units")  # only until the loop ends
            for one in same:
                if not has_spacing(layers.to_image(one)):
                    layers.set_spacing(one, size)
        self.show_row(spacing, False)
        self.viewer.fit_to_view()
