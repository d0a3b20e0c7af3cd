"""Forms made from settings, and what is filled in in any form."""

from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from qtpy.QtCore import Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QLineEdit,
    QWidget,
)

from ..settings.base import Settings
from .choices import LayerChecks, LayerChoice
from .widgets import choice, form

_UNITS = {"mhz": "MHz", "mm": "mm", "deg": "°", "us": "µs", "nm": "nm"}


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
