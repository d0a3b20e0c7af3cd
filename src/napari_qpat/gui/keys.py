"""Keeping what is typed in a panel from napari, which has a shortcut on most keys."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import (
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

_TYPED_IN = (QLineEdit, QAbstractSpinBox, QPlainTextEdit, QTextEdit)
_CHOSEN_IN = (QAbstractItemView, QComboBox, QAbstractSlider)
_DELETING = (Qt.Key.Key_Delete, Qt.Key.Key_Backspace)


def is_for_field(event: QKeyEvent, focus: QWidget | None) -> bool:
    """Whether a key that the focused widget did not use must still not reach napari.

    In a table or a menu, a command such as Ctrl+Z is for the drawing, but no key deletes a layer.
    """
    if isinstance(focus, _CHOSEN_IN):
        is_command = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        return not is_command or event.key() in _DELETING
    return isinstance(focus, _TYPED_IN)
