"""Buttons, notes, dialogs, and layouts that take Qt's and magicgui's widgets alike."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from magicgui.widgets import CheckBox
from napari.settings import get_settings
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QFileDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QToolButton,
    QWidget,
)
from superqt import QCollapsible

ACCENT = "#4aa3df"
"""The colour of curves and marks, which shows on napari's dark and light themes."""
_ON_DARK = {"problem": "#ff9d8a", "caution": "#e0a030"}
_ON_LIGHT = {"problem": "#b3261e", "caution": "#8a5a00"}
_MAIN_STYLE = """
QPushButton:enabled { background-color: #2f6fb3; color: white; font-weight: bold }
QPushButton:hover { background-color: #3f86d1 }
QPushButton:pressed { background-color: #24568c }
"""
STYLE = """
QToolButton { background-color: rgba(128, 140, 155, 80); border-radius: 2px; padding: 3px }
QToolButton:hover { background-color: rgba(128, 140, 155, 150) }
QToolButton:disabled { background-color: rgba(128, 140, 155, 25) }
QToolButton::menu-button { border: none }
QToolButton::menu-indicator { subcontrol-origin: padding; subcontrol-position: right; right: 3px }
QToolButton[popupMode="InstantPopup"], QToolButton[popupMode="2"] { padding-right: 12px }
QAbstractSpinBox { padding-left: 0; padding-right: 0 }
"""
"""Of a panel, on either theme. napari's own draws a tool button as bare text."""
_UNLIMITED = 2**24 - 1
"""Qt's maximum size of a widget that has none."""


def native(widget: Any) -> QWidget:
    """The Qt widget of one of magicgui's, or a Qt widget itself."""
    return widget if isinstance(widget, QWidget) else widget.native


def is_in_front(widget: QWidget) -> bool:
    """Whether a widget can be seen. Qt calls one in a tab behind another visible too."""
    return not widget.visibleRegion().isEmpty()


def note(text: str = "") -> QLabel:
    """Wrapped text that can be copied, and is never read as HTML."""
    return _as_note(QLabel(text))


def _as_note(label: QLabel) -> QLabel:
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(100)
    return label


def text_style(kind: Literal["problem", "caution"]) -> str:
    """The style sheet of such a message, in a colour that can be read on napari's theme."""
    background = QColor(get_theme(get_settings().appearance.theme).background.as_hex())
    return f"color: {(_ON_LIGHT if background.lightnessF() > 0.5 else _ON_DARK)[kind]}"


class Notice(QLabel):
    """A `note` in the colour of a caution or of a problem. It takes no room while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        _as_note(self).hide()

    def say(self, text: str, problem: bool = False) -> None:
        """Show this in place of the last."""
        self.setStyleSheet(text_style("problem" if problem else "caution"))
        self.setText(text)
        self.setVisible(bool(text))


def button(text: str, slot: Callable[..., None], tip: str = "") -> QPushButton:
    """A button that is connected."""
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(_end_typing)
    made.clicked.connect(slot)
    return made


def main_button(text: str, slot: Callable[..., None], tip: str = "") -> QPushButton:
    """The `button` that does what its panel is for, which stands out from the others."""
    made = button(text, slot, tip)
    made.setStyleSheet(_MAIN_STYLE)
    return made


def _end_typing() -> None:
    """On macOS a click on a button leaves the focus, and so an edit unfinished, where it was."""
    if isinstance(typed_in := QApplication.focusWidget(), QLineEdit | QAbstractSpinBox):
        typed_in.clearFocus()


@contextmanager
def wait_cursor() -> Iterator[None]:
    """Show that the window is busy, during work that napari does on the window's thread."""
    with ExitStack() as stack:
        if QApplication.instance() is not None:
            QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
            stack.callback(QApplication.restoreOverrideCursor)
        yield


class _Dialogs:
    folder = Path()
    """Where the last file was chosen, and so where the next dialog starts."""


def ask_save(parent: QWidget, title: str, name: str, kinds: str, save: Callable[..., None]) -> None:
    """Ask where to write, and call `save` with the answer. `kinds` is a file dialog's filter."""
    path, kind = QFileDialog.getSaveFileName(parent, title, str(_Dialogs.folder / name), kinds)
    if not path:
        return
    _Dialogs.folder = Path(path).parent
    if not Path(path).suffix:
        path += re.findall(r"\*(\.\w+)", kind or kinds)[0]
        if Path(path).exists() and not _may_replace(parent, Path(path)):  # the dialog has not asked
            return
    save(path)


def _may_replace(parent: QWidget, path: Path) -> bool:
    answer = QMessageBox.question(parent, "Replace?", f"{path.name} already exists. Replace it?")
    return answer == QMessageBox.StandardButton.Yes


def ask_open(parent: QWidget, title: str, kinds: str, read: Callable[..., None]) -> None:
    """Ask for a file, and call `read` with the answer."""
    if path := choose_file(parent, title, kinds):
        read(path)


def choose_file(parent: QWidget, title: str, kinds: str = "") -> str:
    """A file to open, from a dialog; empty if that is cancelled."""
    path, _ = QFileDialog.getOpenFileName(parent, title, str(_Dialogs.folder), kinds)
    if path:
        _Dialogs.folder = Path(path).parent
    return path


def row(*widgets: Any) -> QWidget:
    """Widgets side by side. Buttons take only the room that they need, unless all are buttons."""
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in map(native, widgets):
        layout.addWidget(widget, 0 if isinstance(widget, QPushButton | QToolButton) else 1)
    return box


def folded(title: str, *contents: Any) -> QCollapsible:
    """A part of a form that starts folded."""
    # Its own arrows are black on the dark theme, and point up when it is folded.
    section = QCollapsible(f"▸ {title}")
    section.toggleButton().setIconSize(QSize(0, 0))
    section.toggled.connect(lambda is_open: section.setText(f"{'▾' if is_open else '▸'} {title}"))
    section.layout().setContentsMargins(0, 0, 0, 0)
    for content in contents:
        section.addWidget(native(content))
    return section


class FormScroll(QScrollArea):
    """Scrolls a form. It is no higher than the form, unless something in that can use the room."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setWidget(QWidget())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """A scroll area watches its widget through this."""
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize) and (
            watched is self.widget() and watched.layout() is not None
        ):
            self.setMaximumHeight(self._useful_height())
        return super().eventFilter(watched, event)

    def _useful_height(self) -> int:
        form = self.widget().layout()
        parts = (form.itemAt(index) for index in range(form.count()))
        if any(part.expandingDirections() & Qt.Orientation.Vertical for part in parts):
            return _UNLIMITED
        # With room for both bars, or one that has appeared would keep itself needed.
        room, least = self.maximumViewportSize(), form.minimumSize()
        width = room.width() - self.verticalScrollBar().sizeHint().width()
        wrapped = form.heightForWidth(max(width, least.width()))
        height = max(wrapped if form.hasHeightForWidth() else 0, least.height())
        bar = self.horizontalScrollBar().sizeHint().height() if least.width() > width else 0
        return height + bar + self.height() - room.height()


class FormLayout(QFormLayout):
    """A compact form whose fields fill the width."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setContentsMargins(0, 0, 0, 0)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add_field(self, field: Any, *beside: QWidget) -> None:
        """Add a magicgui widget under its own label, with any buttons beside it."""
        if isinstance(field, CheckBox):  # which shows its own label
            self.addRow(field.native)
        else:
            self.addRow(field.label, row(field, *beside) if beside else native(field))

    def show_row(self, field: Any, visible: bool) -> None:
        """Show or hide a field, with its label."""
        native(field).setVisible(visible)
        if label := self.labelForField(native(field)):
            label.setVisible(visible)
