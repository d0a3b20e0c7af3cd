"""A DataFrame in a table widget, and the buttons that take it elsewhere."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, Qt, Signal
from qtpy.QtGui import QColor, QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QApplication, QSizePolicy, QTableView, QWidget

from ..data.tissues import Tissues, tissue_colour
from ..io.tables.spreadsheets import SUFFIXES, export_table
from ..io.tables.text import as_text
from ..reporting.display import cell_text, column_heading
from .jobs import Runner
from .widgets import ask_save, button, row

TABLE_FILES = "CSV (*.csv);;Excel (*.xlsx)"
_TIPS = {
    "area_mm2": "The region's area",
    "volume_mm3": "The region's volume. Each slice stands for the slab halfway to its neighbours",
    "volume_uncertainty_mm3": "One standard deviation, from the gaps between slices alone",
    "mm³": "The region's volume, ± one standard deviation from the gaps between slices alone",
    "mean_uncertainty": "One standard deviation of the mean",
    "std": "The spread over the region's pixels",
    "reliable_share": "The share of the region's pixels that were measured",
    "truth": "The truth's mean, or the tissue's reference value",
    "mre": "Mean relative error",
    "ncc": "Normalised cross-correlation with the truth",
    "sssim": "SSIM with the truth, at the best scale and shift",
    "so2": "Oxygen saturation of the region's mean spectrum, from 0 to 1",
    "so2_uncertainty": "One standard deviation of sO₂",
    "thb": "Total haemoglobin",
    "µa": "The tissue's mean absorption coefficient in 1/mm, ± one standard deviation",
    "uncorr.": "sO₂ from unmixing the pressure or the envelope, with no correction for the light",
    "depth (mm)": "Of the vessel's rim, below the skin",
    "known": "The known µa that was typed for the tissue",
    "residual": "The share of the spectrum that the fit leaves unexplained",
}
_MOST_ROWS_SHOWN = 9
_FRAME = 8
"""In pixels: the padding that napari's theme gives a table."""
_Role = Qt.ItemDataRole


class _Model(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.table, self.cells = pd.DataFrame(), pd.DataFrame().to_numpy()
        self.tissues: Tissues = {}
        self.is_coloured = True

    def rowCount(self, parent: Any = None) -> int:
        return self.cells.shape[0]

    def columnCount(self, parent: Any = None) -> int:
        return self.cells.shape[1]

    def data(self, index: Any, role: Any = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole:
            return cell_text(self.cells[index.row(), index.column()])
        is_label = self.table.columns[index.column()] == "label"
        if role == _Role.DecorationRole and is_label and self.is_coloured:
            return QColor(tissue_colour(self.cells[index.row(), index.column()], self.tissues))
        return None

    def headerData(self, section: int, orientation: Any, role: Any = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= self.columnCount():
            return None
        name = str(self.table.columns[section])
        return {_Role.DisplayRole: column_heading(name), _Role.ToolTipRole: _TIPS.get(name)}.get(
            role
        )


class TableView(QTableView):
    """Shows `table`, a whole row selected at a time."""

    picked = Signal(int)
    """The label of the row that the user chose."""

    def __init__(self) -> None:
        super().__init__()
        self.setModel(_Model(self))
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setMinimumHeight(110)
        self.horizontalHeader().setResizeContentsPrecision(20)
        self.clicked.connect(self._pick)
        self.activated.connect(self._pick)

    @property
    def table(self) -> pd.DataFrame:
        """What is shown."""
        return self.model().table

    @table.setter
    def table(self, table: pd.DataFrame) -> None:
        self.show_table(table, {})

    def show_table(self, table: pd.DataFrame, tissues: Tissues | None) -> None:
        """Show a table, with each label in its tissue's colour; with None, nothing is painted."""
        model = self.model()
        model.beginResetModel()
        model.table, model.cells, model.tissues = table, table.to_numpy(object), tissues or {}
        model.is_coloured = tissues is not None
        model.endResetModel()
        self.resizeColumnsToContents()

    def fit_rows(self) -> None:
        """Be as high as the rows need, up to a few. More of them scroll."""
        rows = min(len(self.table), _MOST_ROWS_SHOWN) * self.verticalHeader().defaultSectionSize()
        bars = (self.horizontalHeader(), self.horizontalScrollBar())
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(rows + sum(bar.sizeHint().height() for bar in bars) + _FRAME)

    def mark(self, label: int) -> None:
        """Highlight the first row of a label, unless one of its rows is highlighted."""
        rows = [n for n, one in enumerate(self.table.get("label", ())) if one == label]
        if not rows:
            self.clearSelection()
        elif not {index.row() for index in self.selectionModel().selectedRows()} & set(rows):
            scrolled = self.horizontalScrollBar().value()
            self.selectRow(rows[0])
            self.horizontalScrollBar().setValue(scrolled)

    def keyPressEvent(self, event: Any) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            super().keyPressEvent(event)
            return
        rows = sorted(index.row() for index in self.selectionModel().selectedRows())
        QApplication.clipboard().setText(as_text(self.table.iloc[rows or slice(None)], "\t"))

    def _pick(self, index: Any) -> None:
        if "label" in self.table:
            self.picked.emit(int(self.table["label"].iloc[index.row()]))


class TableExport:
    """Copies or writes a table, which is measured anew, over every plane, for the purpose.

    `job` gives the work that makes the table, and `output` checks a file's name and suffix.
    """

    def __init__(
        self,
        runner: Runner,
        job: Callable[[], Callable[[], pd.DataFrame]],
        output: Callable[[Any, tuple[str, ...]], Path],
    ) -> None:
        self._runner, self._job, self._output = runner, job, output

    def buttons(self, name: str) -> QWidget:
        """Copy and Export, which suggests this name for the file."""
        act, every = self._runner.guarded, "Every frame and wavelength, with the header"

        def ask() -> None:
            self._job()  # which says if there is no table, before a name is asked for
            ask_save(self._runner, "Export the table", name, TABLE_FILES, self.export)

        return row(button("Copy", act(self.copy), every), button("Export…", act(ask), every))

    def copy(self) -> None:
        """Put the table on the clipboard."""
        job = self._job()

        def show(text: str) -> None:
            QApplication.clipboard().setText(text)
            self._runner.say("Copied the table.")

        self._runner.start(lambda: as_text(job(), "\t"), show)

    def export(self, path: str | Path) -> None:
        """Write the table as CSV or XLSX."""
        job, out = self._job(), self._output(path, SUFFIXES)
        self._runner.write(lambda: export_table(job(), out), out)
