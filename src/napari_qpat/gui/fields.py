"""magicgui's widgets, fitted to the kinds of value that settings have.

Each has a `value` that saved work can hold, and also takes that value as typed text. Those that
are typed in emit `changed` when the typing ends, since a change may start a job.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FileEdit, LineEdit, Table
from magicgui.widgets.bases import ValuedContainerWidget
from qtpy.QtWidgets import QComboBox, QGridLayout, QHeaderView, QStyledItemDelegate

from ..settings.base import split_words

_MENU_CHARACTERS = 6
"""The least width of a menu. A long entry must not widen the panel."""
_FRAME = 8
"""In pixels: room for the frame and the padding that napari's theme gives a table."""
_TABLE_ROWS_SHOWN = 3
"""Always. A table that grew as an edit ended would move a button from under the click on it."""


class Menu(ComboBox):
    """A drop-down. `items` gives the text of each value; `nothing` is the text of None."""

    def __init__(
        self, items: Mapping[Any, str] | Iterable[str] = (), nothing: str = "", **widget: Any
    ) -> None:
        self._items = dict(items) if isinstance(items, Mapping) else {one: one for one in items}
        self.null_string = nothing
        super().__init__(choices=self._entries, nullable=bool(nothing), **widget)
        policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        self.native.setSizeAdjustPolicy(policy)
        self.native.setMinimumContentsLength(_MENU_CHARACTERS)

    def _entries(self, _: Any) -> list[tuple[str, Any]]:
        return [(text, value) for value, text in self._items.items()]

    def set_items(self, items: Mapping[Any, str], value: Any = None) -> None:
        """Offer other values and choose one, or the first. `changed` is not emitted."""
        self._items = dict(items)
        with self.changed.blocked():
            # Only while it is empty: Qt does not choose the first entry of a menu with such a text.
            self.native.setPlaceholderText("" if self._items or self.null_string else "none open")
            self.native.clear()
            self.reset_choices()
            if value in self._items:
                self.value = value

    def offer(self, value: Any) -> None:
        """Choose a value, adding it to the menu if it is not there."""
        if value not in self.choices:
            self._items[value] = str(value)
            self.reset_choices()
        self.value = value


class Text(ValuedContainerWidget[Any]):
    """One line of text, or None while it is blank."""

    def __init__(self, placeholder: str = "", line: Any = None, **widget: Any) -> None:
        inner = LineEdit() if line is None else line
        super().__init__(widgets=[inner], labels=False, nullable=True, **widget)
        self.margins = (0, 0, 0, 0)
        self.edit = (inner if line is None else line.line_edit).native
        self.edit.setPlaceholderText(placeholder)
        self._announced: str | None = None
        self.edit.editingFinished.connect(self._announce)

    def get_value(self) -> str | None:
        return self.edit.text().strip() or None

    def set_value(self, value: Any) -> None:
        self.edit.setText("" if value is None else str(value))
        self._announce()

    def _announce(self) -> None:
        if self.value != self._announced:
            self._announced = self.value
            self.changed.emit(self.value)


class FilePicker(Text):
    """A path that is typed, or chosen in a dialog. `mode` is that of magicgui's `FileEdit`."""

    def __init__(self, mode: Any, files: str = "", placeholder: str = "", **widget: Any) -> None:
        picker = FileEdit(mode=mode, filter=files or None, nullable=True)
        super().__init__(placeholder, picker, **widget)
        picker.choose_btn.text = "Choose…"
        picker.choose_btn.changed.connect(self._announce)


class Checks(ValuedContainerWidget[Any]):
    """A check box for each of some words. Its value is those that are ticked."""

    def __init__(self, items: Mapping[str, str], per_row: int, **widget: Any) -> None:
        self.boxes = {word: CheckBox(text=text) for word, text in items.items()}
        super().__init__(labels=False, **widget)
        self.margins = (0, 0, 0, 0)
        grid = QGridLayout()
        self.native.layout().addLayout(grid)
        for number, box in enumerate(self.boxes.values()):
            row, column = divmod(number, per_row)
            is_last = number == len(self.boxes) - 1
            grid.addWidget(box.native, row, column, 1, per_row - column if is_last else 1)
            box.changed.connect(self._announce)

    def get_value(self) -> tuple[str, ...]:
        return tuple(word for word, box in self.boxes.items() if box.value)

    def set_value(self, value: Iterable[str] | str) -> None:
        ticked = split_words(value)
        for word, box in self.boxes.items():
            box.value = word in ticked

    def _announce(self) -> None:
        self.changed.emit(self.value)


class LabelTable(ValuedContainerWidget[Any]):
    """A number for each of some labels. Its value is the rows that are not blank.

    There is always a blank row at the end, to type the next in.
    """

    def __init__(self, heading: str, **widget: Any) -> None:
        self._headings = ("Label", heading)
        self.table = Table()
        super().__init__(widgets=[self.table], labels=False, **widget)
        self.margins = (0, 0, 0, 0)
        view = self.table.native
        view.setItemDelegate(QStyledItemDelegate(view))  # magicgui's shows only four digits
        view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        view.verticalHeader().hide()
        view.setEditTriggers(view.EditTrigger.AllEditTriggers)
        view.setTabKeyNavigation(True)
        self.set_value([])
        rows_height = _TABLE_ROWS_SHOWN * view.rowHeight(0)
        view.setFixedHeight(view.horizontalHeader().sizeHint().height() + rows_height + _FRAME)
        self.table.changed.connect(self._edited)

    def get_value(self) -> list[list[Any]]:
        return [row for row in self.table.data.to_list() if not _is_blank(row)]

    def set_value(self, value: Iterable[Any] | str) -> None:
        rows = _typed_rows(value) if isinstance(value, str) else [list(row) for row in value]
        with self.table.changed.blocked():
            self.table.value = ([*rows, [None, None]], (), self._headings)
        self._edited()

    def _edited(self) -> None:
        view = self.table.native
        if not _is_blank(self.table.data.to_list()[-1]):
            view.setRowCount(view.rowCount() + 1)
        self.changed.emit(self.value)


def _is_blank(row: list[Any]) -> bool:
    return all(cell is None for cell in row)


def _typed_rows(text: str) -> list[list[Any]]:
    """The rows of ``1=0.016, 4=0.2``. A part that lacks its value gives a row that does."""
    parts = split_words(re.sub(r"\s*[=:]\s*", "=", text))
    return [[_cell(text) for text in part.partition("=")[::2]] for part in parts]


def _cell(text: str) -> Any:
    """What the table holds when this is typed in a cell."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text or None
