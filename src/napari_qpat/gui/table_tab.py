"""The Measure panel's table of tissues, for the plane in view."""

from collections.abc import Callable

import pandas as pd
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ..reporting.subjects import Subject, join_tables
from .jobs import Runner
from .table_view import TableView


class TableTab(QWidget):
    """Shows the quick columns at once. sSSIM takes a second, so it follows on `scorer`."""

    def __init__(self, runner: Runner, export: QWidget) -> None:
        super().__init__()
        self._runner, self.scorer = runner, Runner()
        self._edits = 0
        self.view = TableView()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.addWidget(self.view, 1)
        layout.addWidget(export)

    def mark_outdated(self) -> None:
        """Drop the scores that are still being computed."""
        self._edits += 1

    def measure(self, planes: list[Subject], show: Callable[[pd.DataFrame], None]) -> None:
        """Measure these planes, and `show` the table once or twice."""
        edits = self._edits

        def show_scored(table: pd.DataFrame) -> None:
            if edits == self._edits:
                show(table)

        def show_quick(table: pd.DataFrame) -> None:
            show(table)
            if "sssim" in table:
                self.scorer.start(
                    lambda: join_tables(planes, Subject.table), show_scored, queue=True
                )

        self._runner.start(
            lambda: join_tables(planes, lambda one: one.table(True)), show_quick, queue=True
        )
