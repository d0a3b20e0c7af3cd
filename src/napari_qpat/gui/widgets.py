"""Small widgets that the panels share."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QPushButton,
    QToolButton,
    QWidget,
)

from ..core.errors import InputError
from ..core.settings import Settings

_UNITS = {"mhz": "MHz", "mm": "mm", "deg": "°", "us": "µs", "nm": "nm"}


def note(text: str = "") -> QLabel:
    """Wrapped text that can be copied, and is never read as HTML."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(100)
    return label


def button(text: str, slot: Callable[..., None], tip: str = "") -> QPushButton:
    """A button that is connected."""
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(slot)
    return made


def tipped(widget: Any, tip: str) -> Any:
    """A widget with a tooltip."""
    widget.setToolTip(tip)
    return widget


def ask_save(parent: QWidget, title: str, name: str, kinds: str, save: Callable[..., None]) -> None:
    """Ask where to write, and call `save` with the answer. `kinds` is a file dialog's filter."""
    path, kind = QFileDialog.getSaveFileName(parent, title, name, kinds)
    if path:
        save(path if Path(path).suffix else path + re.findall(r"\*(\.\w+)", kind or kinds)[0])


def ask_open(parent: QWidget, title: str, kinds: str, read: Callable[..., None]) -> None:
    """Ask for a file, and call `read` with the answer."""
    path, _ = QFileDialog.getOpenFileName(parent, title, "", kinds)
    if path:
        read(path)


def row(*widgets: QWidget) -> QWidget:
    """Widgets side by side. Buttons take only the room that they need, unless all are buttons."""
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(not isinstance(widget, QPushButton | QToolButton)))
    return box


def form(parent: QWidget) -> QFormLayout:
    """A compact form whose fields fill the width."""
    layout = QFormLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def choice(items: Iterable[str] = ()) -> QComboBox:
    """A drop-down that does not widen the panel to its longest entry."""
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.addItems(list(items))
    return box


class NumberEdit(QLineEdit):
    """A number that may be left out."""

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__()
        self._name = name
        self.setPlaceholderText(placeholder)

    def value(self) -> float | None:
        """The number, or None if the field is blank."""
        try:
            return float(self.text()) if self.text().strip() else None
        except ValueError:
            raise InputError(
                f"{self._name} is {self.text()!r}; type a number, as in 0.1."
            ) from None


class Following:
    """Calls a method on some events of whichever layers it is told to follow."""

    def __init__(self, method: Callable[..., None], *events: str) -> None:
        self._method, self._names = method, events
        self._events: list[Any] = []

    def follow(self, layers: Iterable[Any]) -> None:
        """Follow these layers in place of the last. None is passed over."""
        for event in self._events:
            event.disconnect(self._method)
        groups = [layer.events for layer in layers if layer is not None]
        self._events = [
            getattr(g, name) for g in groups for name in self._names if hasattr(g, name)
        ]
        for event in self._events:
            event.connect(self._method)


class LayerChoice(QWidget):
    """A drop-down of the viewer's layers that pass a test, which follows the layer list.

    A choice that must be made goes to each new layer that is visible. With `nothing`, the text
    for no layer, the choice stays as it is. Either way `prefers` can say which new layers to take.
    """

    changed = Signal()

    def __init__(
        self,
        viewer: Any,
        accepts: Callable[[Any], Any],
        nothing: str | None = None,
        prefers: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__()
        self._prefers = prefers or (lambda layer: layer.visible and not nothing)
        self._viewer, self._accepts, self._nothing = viewer, accepts, nothing
        self._layers: list[Any] = []
        self._box = choice()
        form(self).addRow(self._box)
        self._box.activated.connect(self.changed)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self._refresh)
        self._refresh()

    @property
    def layer(self) -> Any:
        """The chosen layer, or None."""
        return self._layers[self._box.currentIndex()] if self._layers else None

    @layer.setter
    def layer(self, layer: Any) -> None:
        self._box.setCurrentIndex(self._layers.index(layer))
        self.changed.emit()

    def required(self, remedy: str) -> Any:
        """The chosen layer; without one, the user is told what to do."""
        if self.layer is None:
            raise InputError(remedy)
        return self.layer

    def _refresh(self, event: Any = None) -> None:
        before = self.layer
        fitting = [layer for layer in self._viewer.layers if self._accepts(layer)]
        preferred = [layer for layer in fitting if self._prefers(layer)]
        new = [layer for layer in preferred if layer not in self._layers]
        self._layers = [None] * bool(self._nothing) + fitting[::-1]
        self._box.clear()
        self._box.addItems(
            [self._nothing if layer is None else layer.name for layer in self._layers]
        )
        kept = [before] if before in self._layers else []
        if wanted := new or kept or preferred:
            self._box.setCurrentIndex(self._layers.index(wanted[-1]))
        if self.layer != before:
            self.changed.emit()

    def choose(self, name: str | None) -> None:
        """Choose the layer of this name, or no layer, if that is on offer."""
        for layer in self._layers:
            if (None if layer is None else layer.name) == name:
                self.layer = layer


class LayerChecks(QPushButton):
    """Any number of the viewer's layers that pass a test, ticked in a menu."""

    changed = Signal()

    def __init__(self, viewer: Any, accepts: Callable[[Any], Any], text: str) -> None:
        super().__init__(text)
        self._viewer, self._accepts, self._text = viewer, accepts, text
        self._ticked: list[Any] = []
        self.setMenu(QMenu(self))
        self.menu().aboutToShow.connect(self._fill)
        viewer.layers.events.removed.connect(self._removed)

    @property
    def layers(self) -> list[Any]:
        """The ticked layers."""
        return list(self._ticked)

    @layers.setter
    def layers(self, layers: Iterable[Any]) -> None:
        self._ticked = list(layers)
        self.setText(f"{self._text} ({len(self._ticked)})" if self._ticked else self._text)
        self.changed.emit()

    def choose(self, names: list[str]) -> None:
        """Tick the layers of these names."""
        self.layers = [one for one in self._viewer.layers if one.name in names]

    def _fill(self) -> None:
        self.menu().clear()
        for layer in filter(self._accepts, reversed(list(self._viewer.layers))):
            action = self.menu().addAction(layer.name.replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer in self._ticked)
            action.toggled.connect(partial(self._tick, layer))

    def _tick(self, layer: Any, ticked: bool) -> None:
        self.layers = [one for one in self._ticked if one != layer] + [layer] * ticked

    def _removed(self, event: Any) -> None:
        if event.value in self._ticked:
            self._tick(event.value, False)


class SettingsForm(QWidget):
    """A field for each setting of some steps. `show_for` hides those that one step lacks."""

    changed = Signal()

    def __init__(self, steps: Iterable[type[Settings]], skip: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._form = form(self)
        self.fields: dict[str, Any] = {}
        for step in steps:
            for name, field in step.model_fields.items():
                if name not in (*skip, *self.fields):
                    self.fields[name] = self._field(field)
                    self.fields[name].setToolTip(field.description)
                    self._form.addRow(_label(name), self.fields[name])

    def _field(self, field: Any) -> QWidget:
        if field.annotation is bool:
            widget = QCheckBox()
            widget.setChecked(field.default)
            widget.toggled.connect(self.changed)
        elif get_origin(field.annotation) is Literal:
            widget = choice(get_args(field.annotation))
            widget.setCurrentText(field.default)
            widget.currentIndexChanged.connect(self.changed)
        else:
            widget = QLineEdit()
            widget.setPlaceholderText("" if field.default in (None, ()) else str(field.default))
            widget.editingFinished.connect(self.changed)
        return widget

    def show_for(self, step: type[Settings]) -> None:
        """Show only the fields of one step."""
        for name, widget in self.fields.items():
            for part in (widget, self._form.labelForField(widget)):
                part.setVisible(name in step.model_fields)

    def values(self, step: type[Settings]) -> dict[str, Any]:
        """What is filled in, of one step's settings. The settings check it."""
        values = {}
        for name, widget in self.fields.items():
            if isinstance(widget, QCheckBox):
                values[name] = widget.isChecked()
            else:
                values[name] = (
                    widget.currentText() if isinstance(widget, QComboBox) else widget.text().strip()
                )
        return {name: v for name, v in values.items() if name in step.model_fields and v != ""}


def _label(name: str) -> str:
    *words, last = name.split("_")
    text = f"{' '.join(words)} ({_UNITS[last]})" if last in _UNITS else " ".join([*words, last])
    text = text.replace("snr", "SNR")
    return text.upper() if len(text) == 2 else text[0].upper() + text[1:]


def state_of(owner: QWidget) -> dict[str, Any]:
    """What is filled in, in the fields that are public attributes of a widget or of its parts."""
    state: dict[str, Any] = {}
    for name, widget in _fields(owner).items():
        if isinstance(widget, LayerChoice):
            state[name] = None if widget.layer is None else widget.layer.name
        elif isinstance(widget, LayerChecks):
            state[name] = [layer.name for layer in widget.layers]
        elif isinstance(widget, QCheckBox):
            state[name] = widget.isChecked()
        elif isinstance(widget, QComboBox):
            state[name] = widget.currentText()
        elif isinstance(widget, QLineEdit):
            state[name] = widget.text()
        elif part := state_of(widget):
            state[name] = part
    return state


def restore_state(owner: QWidget, state: dict[str, Any]) -> None:
    """Fill in what `state_of` gave. Layers are chosen first, since that resets other fields."""
    fields = [(widget, state[name]) for name, widget in _fields(owner).items() if name in state]
    for widget, value in sorted(fields, key=lambda pair: not isinstance(pair[0], LayerChoice)):
        if isinstance(widget, LayerChoice | LayerChecks):
            widget.choose(value)
        elif isinstance(widget, QCheckBox):
            widget.setChecked(bool(value))
        elif isinstance(widget, QComboBox):
            widget.setCurrentText(str(value))
        elif isinstance(widget, QLineEdit):
            widget.setText(str(value))
        elif isinstance(value, dict):
            was_blocked = widget.blockSignals(True)  # restoring must not start a job
            restore_state(widget, value)
            widget.blockSignals(was_blocked)


def _fields(owner: QWidget) -> dict[str, QWidget]:
    found = vars(owner) | vars(owner).get("fields", {})
    return {
        name: one
        for name, one in found.items()
        if isinstance(one, QWidget)
        and name[0] != "_"
        and one is not owner
        and owner.isAncestorOf(one)
    }
