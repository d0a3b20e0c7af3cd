"""The Study panel's comparisons: their table, and the plot of the tissue that is chosen in it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from ..errors import InputError
from ..io.tables.spreadsheets import SUFFIXES, export_table
from ..io.writing import check_output
from ..measure.animal_means import comparable_columns, usual_value
from ..measure.groups import Comparison, compare, possible_comparisons
from ..pipeline.review import own_files, read_rows
from ..pipeline.study_folder import Study
from ..reporting.value_names import value_name
from ..settings.comparison import ComparisonSettings
from .fields import Checks, Menu, Text
from .forms import make_field
from .jobs import Runner
from .table_view import TABLE_FILES, TableView
from .widgets import FormLayout, ask_save, button, folded, main_button, row

_BETWEEN = {"changes": "the groups' changes", "groups": "groups", "visits": "visits, in pairs"}
_BETWEEN_TIP = (
    "The groups' changes: did one group change more between two visits than another?\n"
    "Groups: do they differ, at each visit?\nVisits: did the animals of each group change?"
)
_AVERAGED = {
    "position_mm": "positions",
    "scan": "repeated scans",
    "wavelength_nm": "wavelengths",
    "visit": "visits",
}
_PICTURES = "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)"
_LEAST_PLOT_HEIGHT, _PLOT_DPI = 220, 72


class CompareTab(QWidget):
    """`study` gives the study that is open, or says that none is."""

    def __init__(self, runner: Runner, study: Callable[[], Study]) -> None:
        super().__init__()
        self._runner, self._study, act = runner, study, runner.guarded
        self.comparison: Comparison | None = None
        self._folder: Path | None = None
        self.value = Menu(label="Measurement", tooltip="The column of the study's table to compare")
        self.between = Menu(label="Between", tooltip=_BETWEEN_TIP)
        self.options = {name: make_field(ComparisonSettings, name) for name in ("groups", "visits")}
        where = ComparisonSettings.model_fields["where"]
        self.options["where"] = Text(
            "as in name=liver", label=where.title, tooltip=where.description
        )
        self.options["exclude"] = make_field(ComparisonSettings, "exclude")
        self.options["average"] = Checks(_AVERAGED, 2, label="Average over")
        for name in ("by", "min_reliable_share", "against_first", "numbered_in_groups"):
            self.options[name] = make_field(ComparisonSettings, name)
        self.view = TableView()
        self.canvas: Any = None
        """Made for the first plot, since matplotlib is slow to load."""
        self._exports = (
            button("Save plot…", act(self._ask_plot), "Every tissue's, as PDF, SVG or PNG"),
            button("Export table…", act(self._ask_table), "The tests, with all their columns"),
        )
        report = button("Report…", act(self._ask_report), "The whole study, as one HTML file")
        self.buttons = row(*self._exports, report)
        """For the panel's foot, where a long table does not push them out of sight."""

        more, fields = QWidget(), QWidget()
        options, form = FormLayout(more), FormLayout(fields)
        options.setRowWrapPolicy(FormLayout.RowWrapPolicy.WrapLongRows)  # or it widens the panel
        for field in self.options.values():
            options.add_field(field)
        form.add_field(self.value)
        form.add_field(self.between, main_button("Compare", act(self.compare)))
        form.addRow(folded("Choose rows, and what is averaged", more))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        for widget in (fields, self.view):
            layout.addWidget(widget)
        layout.addStretch(0)
        self.view.selectionModel().currentRowChanged.connect(lambda at, _: self._plot(at.row()))
        for field in self.fields.values():
            field.changed.connect(self._clear)
        self._clear()

    @property
    def fields(self) -> dict[str, Any]:
        """By their keys in saved work."""
        return {"value": self.value, "between": self.between} | self.options

    def show_study(self, study: Study | None) -> None:
        """Offer what can be compared in a study. A comparison that was shown is made again."""
        was_shown = self.comparison is not None
        self._clear()
        if study is None:
            return
        table = pd.DataFrame() if study.table is None else study.table
        values = {one: value_name(one) for one in comparable_columns(table)}
        is_another, self._folder = self._folder not in (None, study.folder), study.folder
        value, between = (None, None) if is_another else (self.value.value, self.between.value)
        self.value.set_items(values, value or usual_value(table))
        possible = possible_comparisons(table, ComparisonSettings())
        self.between.set_items({one: _BETWEEN[one] for one in possible}, between)
        if was_shown and values:
            self._runner.later(lambda: self.compare(is_asked=False))

    def _settings(self) -> dict[str, Any]:
        return {name: one.value for name, one in self.options.items() if one.value is not None}

    def _clear(self) -> None:
        """No p-value stays beside fields or rows that it is not of."""
        self.comparison = None
        for widget in filter(None, (self.view, self.canvas)):
            widget.hide()
        for export in self._exports:
            export.setEnabled(False)

    def compare(self, is_asked: bool = True) -> None:
        """Compare what is chosen. One that is not asked for leaves the panel's message."""
        study, settings = self._study(), self._settings()
        value, between = self.value.value, self.between.value
        if study.table is None or value is None:
            raise InputError("No scan is measured yet; run the batch with labels, or paint some.")
        if between is None:
            raise InputError("The study needs two groups or two visits; state them under Design.")
        self._clear()

        def work() -> tuple[Comparison, pd.DataFrame]:
            from ..reporting.comparisons import readable_rows

            # Read again, since a command may have changed the study.
            table = read_rows(study.folder, value, ComparisonSettings())
            comparison = compare(table, value, between, **settings)
            return comparison, readable_rows(comparison)

        def show(made: tuple[Comparison, pd.DataFrame]) -> None:
            now = (self._settings(), self.value.value, self.between.value)
            if now == (settings, value, between) and study is self._study():
                self._show(*made)

        self._runner.start(work, show, queue=not is_asked)

    def _show(self, comparison: Comparison, rows: pd.DataFrame) -> None:
        self.comparison = comparison
        # The panel is narrow, so the findings come before what the plot shows anyway.
        first = [one for one in ("tissue", "difference", "adjusted p") if one in rows]
        placing = [
            one for one in rows.columns[: rows.columns.get_loc("animals")] if one != "tissue"
        ]
        first[1:1] = [one for one in placing if rows[one].nunique() > 1]
        self.view.table = rows[[*first, *rows.columns.drop(first)]]
        self.view.fit_rows()
        self.view.show()
        self.view.selectRow(0)
        for export in self._exports:
            export.setEnabled(True)

    def _plot(self, line: int) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        from ..reporting.comparisons import comparison_plot

        if self.comparison is None or line < 0:
            return
        if self.canvas is None:
            self.canvas = FigureCanvasQTAgg(Figure(dpi=_PLOT_DPI, layout="constrained"))
            self.canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            self.canvas.setMinimumHeight(_LEAST_PLOT_HEIGHT)
            self.layout().insertWidget(2, self.canvas, 1)
        _, animals, rows = next(part for part in self.comparison.parts() if line in part[2].index)
        one = replace(self.comparison, animals=replace(self.comparison.animals, table=animals))
        plot = comparison_plot(replace(one, rows=rows))
        self.canvas.figure.clear()
        plot.draw(self.canvas.figure)
        self.canvas.setToolTip(plot.caption)
        self.canvas.show()
        self.canvas.draw_idle()

    def _ask_plot(self) -> None:
        ask_save(self, "Save the plot", f"{self.value.value}.pdf", _PICTURES, self.save_plot)

    def _ask_table(self) -> None:
        ask_save(self, "Export the tests", f"{self.value.value}.csv", TABLE_FILES, self.export)

    def _ask_report(self) -> None:
        ComparisonSettings(**self._settings())  # so that no name is asked for in vain
        ask_save(self, "Report", "study.html", "HTML (*.html)", self.report)

    def _shown(self) -> Comparison:
        if self.comparison is None:
            raise InputError("Press Compare first.")
        return self.comparison

    def save_plot(self, path: str | Path) -> None:
        """Write the plot of every tissue in the table."""
        from ..reporting.comparisons import save_comparison

        comparison = self._shown()
        self._runner.write(lambda: save_comparison(comparison, path), path)

    def export(self, path: str | Path) -> None:
        """Write the tests."""
        rows, out = (
            self._shown().rows,
            check_output(path, SUFFIXES, own_files(self._study().folder)),
        )
        self._runner.write(lambda: export_table(rows, out), out)

    def report(self, path: str | Path) -> None:
        """Write the whole study, with every comparison of the chosen measurement."""
        folder, value, settings = self._study().folder, self.value.value, self._settings()

        def work() -> None:
            from ..reporting.study_report import report_study

            report_study(folder, path, value or (), **settings)

        self._runner.write(work, path)
