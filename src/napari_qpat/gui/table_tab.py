"""The Measure panel's live tables of tissues."""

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

    def measure(
        self,
        subjects: list[Subject],
        part: Callable[[Subject], Subject],
        show: Callable[[pd.DataFrame, Subject], None],
    ) -> None:
        """Measure a `part` of each subject, and `show` the table and the first part once or twice.

        The parts are taken off the window's thread. A stroke meanwhile has them measured again.
        """
        edits = self._edits

        def work() -> tuple[pd.DataFrame, list[Subject]]:
            parts = [part(one).frozen() for one in subjects]
            return join_tables(parts, lambda one: one.table(quick=True)), parts

        def show_quick(found: tuple[pd.DataFrame, list[Subject]]) -> None:
            table, parts = found

            def show_scored(scored: pd.DataFrame) -> None:
                if edits == self._edits:
                    show(scored, parts[0])

            show(table, parts[0])
            if "sssim" in table and "area_mm2" in table:
                self.scorer.start(
                    lambda: join_tables(parts, Subject.table), show_scored, queue=True
                )

        self._runner.start(work, show_quick, queue=True)
