"""A DataFrame in a table widget."""

from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QAbstractItemView, QTableView

_HEADINGS = {
    "area_mm2": "mm²",
    "mean_uncertainty": "±",
    "reliable_share": "reliable",
    "psnr_db": "PSNR (dB)",
    "mre": "MRE",
}


class _Model(QAbstractTableModel):
    table = pd.DataFrame()

    def rowCount(self, parent: Any = None) -> int:
        return self.table.shape[0]

    def columnCount(self, parent: Any = None) -> int:
        return self.table.shape[1]

    def data(self, index: Any, role: Any = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.table.iat[index.row(), index.column()]
        return "" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)

    def headerData(
        self, section: int, orientation: Any, role: Any = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        name = str(self.table.columns[section])
        return _HEADINGS.get(name, name)


class TableView(QTableView):
    """Shows `table`, a whole row selected at a time."""

    def __init__(self) -> None:
        super().__init__()
        self.setModel(_Model(self))
        self.verticalHeader().hide()
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setMinimumHeight(230)
        self.horizontalHeader().setResizeContentsPrecision(20)

    @property
    def table(self) -> pd.DataFrame:
        """What is shown."""
        return self.model().table

    @table.setter
    def table(self, table: pd.DataFrame) -> None:
        self.model().beginResetModel()
        self.model().table = table
        self.model().endResetModel()
        self.resizeColumnsToContents()
