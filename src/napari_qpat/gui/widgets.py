"""Small widgets that the panels share."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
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


def row(*widgets: QWidget) -> QWidget:
    """Widgets side by side. Buttons take only the room that they need, unless all are buttons."""
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(not isinstance(widget, QPushButton)))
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
    box.setMinimumContentsLength(10)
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


class LayerChoice(QWidget):
    """A drop-down of the viewer's layers that pass a test, which follows the layer list."""

    changed = Signal()

    def __init__(
        self, viewer: Any, accepts: Callable[[Any], Any], nothing: str | None = None
    ) -> None:
        super().__init__()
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
        # A choice that must be made goes to the newest layer; an optional one stays.
        newest = not self._nothing and fitting and fitting[-1] not in self._layers
        self._layers = [None] * bool(self._nothing) + fitting[::-1]
        self._box.clear()
        self._box.addItems(
            [self._nothing if layer is None else layer.name for layer in self._layers]
        )
        if before in self._layers and not newest:
            self._box.setCurrentIndex(self._layers.index(before))
        if self.layer != before:
            self.changed.emit()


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
    return text.upper() if len(text) == 2 else text[0].upper() + text[1:]
