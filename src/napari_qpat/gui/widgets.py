"""Small widgets that the panels share."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QToolButton,
    QWidget,
)

from ..errors import InputError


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
