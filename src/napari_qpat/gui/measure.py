"""The Measure panel."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMenu, QTabWidget, QToolButton, QVBoxLayout, QWidget

from ..data.history import read_provenance
from ..data.images import has_spacing
from ..io.writing import check_output
from ..measure.table import PLACE_COLUMNS, is_comparable
from ..reporting.subjects import Subject, join_tables, mean_errors
from ..runtime.device import describe_device
from . import layers, placement
from .annotate import Annotator
from .autosave import Autosave
from .choices import Following, LayerChecks, LayerChoice
from .jobs import Runner
from .panel import Panel, is_image, is_labels, quantity
from .plot_tab import PlotTab
from .table_view import TableExport, TableView
from .unmix_tab import UnmixTab, unmixed_layers
from .widgets import ask_open, ask_save, button, row, tipped

_SETTLE_MS = 10
_CHANGES = (
    *("paint", "labels_update", "set_data", "data", "features", "name"),
    *("scale", "translate", "rotate", "shear", "affine"),
)
_ASIDE = ("std", "error", "photograph", "fluence", "attention")
_NO_IMAGE = "Open a scan or an image first."
_IMPORTS = "Masks, scans with regions, tables of tissues (*)"


def _attrs(layer: Any) -> dict[str, Any]:
    return getattr(layers.about(layer), "attrs", {})


class MeasurePanel(Panel):
    """The tab in front follows the brush, for the plane in view; an export covers every plane.

    `runner` does that live work. What the user asks for runs on `jobs`, so no stroke stops it.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.jobs, self._scorer = Runner(), Runner()
        self._imported: list[str] = []
        self._round = 0
        self.image = LayerChoice(self.viewer, is_image, prefers=self._is_subject)
        self.also = LayerChecks(self.viewer, is_image, "Also")
        self.labels = LayerChoice(
            self.viewer, lambda one: is_labels(one) and quantity(one) != "mask"
        )
        self.truth = LayerChoice(self.viewer, is_image, "none", self._is_truth)
        self.annotator = Annotator(self.viewer, self.jobs, self.labels, self._base)
        self.keeper, self.view = Autosave(self.viewer, self.jobs), TableView()
        self._table = TableExport(self.jobs, self._table_job, self._output)
        self.unmixed = TableExport(self.jobs, self._unmixing_job, self._output)
        self.unmixing = UnmixTab(
            self.jobs.guarded(self.unmix), self.keep, self.unmixed.buttons("so2.csv")
        )
        self.plots = PlotTab(
            self.viewer, self.jobs, self.subjects, self.unmixing.settings, self._output
        )
        self._lay_out()

        # Labels announce some changes before they are made, so the table waits a moment.
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self.runner.guarded(self._refresh))
        self._following = Following(self._outdated, *_CHANGES)
        self._selection = Following(self._mark_selected, "selected_label")
        for one in (self.image, self.also, self.labels, self.truth):
            one.changed.connect(self._choice_changed)
        for signal in (self.plots.outdated, self.unmixing.outdated, self.tabs.currentChanged):
            signal.connect(self._outdated)
        for view in (self.view, self.unmixing.view):
            view.picked.connect(self._pick)
        self.runner.failed.connect(self._clear)
        self.spacing.editingFinished.connect(self._outdated)
        self.viewer.dims.events.current_step.connect(self._outdated)
        self._choice_changed()

    def _lay_out(self) -> None:
        act = self.jobs.guarded
        new = QToolButton(text="New", popupMode=QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        new.clicked.connect(act(self.new_labels))
        new.setMinimumWidth(56)
        new.setMenu(QMenu(new))
        new.menu().addAction("One drawing for all frames", act(lambda: self.new_labels(False)))
        new.menu().addAction("A drawing for each frame", act(lambda: self.new_labels(True)))
        load = act(lambda: ask_open(self, "Import", _IMPORTS, self.load))
        report = act(lambda: ask_save(self, "Report", "report.html", "HTML (*.html)", self.report))
        table = QWidget()
        layout = QVBoxLayout(table)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.addWidget(self.view, 1)
        layout.addWidget(self._table.buttons("tissues.csv"))
        self.tabs = QTabWidget()
        for tab, name in ((table, "Table"), (self.plots, "Plots"), (self.unmixing, "Unmix")):
            self.tabs.addTab(tab, name)

        self.form.addRow(self.keeper)
        self.form.addRow(
            "Image",
            row(tipped(self.image, "What to measure"), tipped(self.also, "More layers to measure")),
        )
        self.spacing = self.ask_spacing()
        self.form.addRow("Truth", tipped(self.truth, "True values to score against"))
        self.form.addRow(
            "Tissues",
            row(
                tipped(self.labels, "The labels that mark the tissues"),
                tipped(new, "Make labels that lie on the image"),
                button("Import…", load, "A mask, PATATO's regions, or a table of tissues"),
            ),
        )
        self.form.addRow(self.annotator)
        self.form.addRow(self.tabs)
        tip = "Images, tables, plots and methods of the frame in view, in one HTML file"
        self.layout().addWidget(self.jobs)
        self.layout().addWidget(row(button("Report…", report, tip), *self.keeper.buttons()))

    def _is_truth(self, layer: Any) -> bool:
        """Whether a layer is named as a truth, or is the µa that came in a file with a pressure."""
        if {"true", "truth"} & set(layer.name.lower().replace("_", " ").split()):
            return True
        own = _attrs(layer)
        sources = [
            _attrs(one).get("source") for one in self.viewer.layers if quantity(one) == "pressure"
        ]
        return (
            quantity(layer) == "absorption"
            and not read_provenance(layers.about(layer)).estimation
            and own.get("source", "") in sources
        )

    def _is_subject(self, layer: Any) -> bool:
        """Whether a new layer is what the user wants measured, and not a truth or a map of ours."""
        aside = (quantity(layer) or "").endswith(_ASIDE) or bool(
            read_provenance(layers.about(layer)).unmixing
        )
        return layer.visible and not aside and not self._is_truth(layer)

    def _outdated(self, event: Any = None) -> None:
        self._round += 1
        if not self._timer.isActive():  # not restarted, so the table moves during a long stroke
            self._timer.start()

    def _choice_changed(self) -> None:
        chosen = (self.image.layer, self.labels.layer, self.truth.layer, *self.also.layers)
        self._following.follow(chosen)
        self._selection.follow([self.labels.layer])
        self.jobs.say("")
        self._outdated()

    def _pick(self, label: int) -> None:
        self.annotator.select(label)
        if (layer := self.labels.layer) and not self.annotator.tools["Shape"].isChecked():
            layers.bring_up(self.viewer, layer)

    def _mark_selected(self, event: Any = None) -> None:
        for view in (self.view, self.unmixing.view) if self.labels.layer else ():
            view.mark(self.labels.layer.selected_label)

    def _base(self) -> Any:
        layer = self.image.required(_NO_IMAGE)
        self.put_in_mm(layer, self.spacing)
        return layer

    def subjects(self, freeze: bool = True) -> list[Subject]:
        """The chosen layers, each with the labels and, if it is of its kind, the truth."""
        base, truth, found = self._base(), self.truth.layer, []
        for layer in [base, *(one for one in self.also.layers if one != base)]:
            self.put_in_mm(layer, self.spacing)
            scored = truth not in (None, layer) and is_comparable(
                *map(layers.to_image, (layer, truth))
            )
            found.append(
                placement.to_subject(
                    self.viewer, layer, self.labels.layer, truth if scored else None
                )
            )
        return [one.frozen() for one in found] if freeze else found

    def _refresh(self) -> None:
        layer = self.image.layer
        self.show_row(self.spacing, layer is not None and not has_spacing(layers.to_image(layer)))
        if layer is None:
            self._clear()
            self.runner.say(_NO_IMAGE)
        elif self.tabs.currentWidget() is self.plots:
            self.runner.say("")
            self.plots.refresh()
        elif self.tabs.currentWidget() is self.unmixing:
            subject, settings = (
                self.subjects(False)[0].at("frame").frozen(),
                self.unmixing.settings(),
            )
            self.runner.start(
                lambda: subject.unmixed(settings),
                lambda table: self._show_unmixed(table, subject),
                queue=True,
            )
        else:
            self._measure([one.at().frozen() for one in self.subjects(False)])

    def _measure(self, planes: list[Subject]) -> None:
        asked = self._round

        def show(table: pd.DataFrame) -> None:
            self._show(self.view, table, planes[0])
            self.runner.say(self._comment(table, planes[0]))

        def show_quick(table: pd.DataFrame) -> None:
            show(table)
            if "sssim" in table:  # which takes a second, so it follows
                self._scorer.start(
                    lambda: join_tables(planes, Subject.table),
                    lambda whole: asked == self._round and show(whole),  # type: ignore[func-returns-value]
                    queue=True,
                )

        self.runner.start(
            lambda: join_tables(planes, lambda one: one.table(True)), show_quick, True
        )

    def _show(self, view: TableView, table: pd.DataFrame, subject: Subject) -> None:
        view.show_table(table.drop(columns=list(PLACE_COLUMNS), errors="ignore"), subject.tissues)
        self._mark_selected()

    def _comment(self, table: pd.DataFrame, first: Subject) -> str:
        unit, truth = first.image.attrs.get("units"), self.truth.layer
        parts = [f"{first.name} is in {unit.rstrip('.')}." if unit else "", mean_errors(table)]
        if truth not in (None, self.image.layer) and first.truth is None:
            parts.append(f"It is not scored, since {truth.name} is in another unit.")
        if self.labels.layer is None:
            parts.append("Click New to mark tissues.")
        elif table.empty:
            parts.append("Mark a tissue on the image.")
        return " ".join(filter(None, parts))

    def _show_unmixed(self, table: pd.DataFrame, subject: Subject) -> None:
        self._show(self.unmixing.view, table, subject)
        coloured = subject.image.attrs.get("quantity") == "pressure"
        self.runner.say("Not corrected for fluence, so sO₂ is biased at depth." * coloured)

    def _clear(self) -> None:
        self.view.table = self.unmixing.view.table = pd.DataFrame()
        self.plots.picture.clear()

    def _output(self, path: str | Path, suffixes: tuple[str, ...]) -> Path:
        opened = (layer.metadata.get("path") for layer in self.viewer.layers)
        return check_output(
            path, suffixes, [*opened, *self._imported, self.unmixing.spectra.text()]
        )

    def _table_job(self) -> Callable[[], pd.DataFrame]:
        subjects = self.subjects()
        return lambda: join_tables(subjects, Subject.table)

    def _unmixing_job(self) -> Callable[[], pd.DataFrame]:
        subject, settings = self.subjects()[0], self.unmixing.settings()
        return lambda: subject.unmixed(settings)

    def new_labels(self, per_frame: bool | None = None) -> Any:
        """Add empty labels that lie on the chosen image, ready for the brush."""
        return self.annotator.new_labels(per_frame)

    def load(self, path: str | Path) -> None:
        """Import a mask, a scan's regions, or a table of tissues."""
        self._imported.append(str(path))
        self.annotator.load(path)

    def copy(self) -> None:
        """Put the table of every plane on the clipboard, with its header."""
        self._table.copy()

    def export(self, path: str | Path) -> None:
        """Write the table of every plane, as CSV or XLSX."""
        self._table.export(path)

    def unmix(self) -> None:
        """Add maps of sO₂ and of each absorber."""
        base, settings = self._base(), self.unmixing.settings()
        measured = layers.to_measured(base)

        def work() -> xr.Dataset:
            from ..quantification.unmixing import unmix

            return unmix(measured, **settings.model_dump())

        def show(maps: xr.Dataset) -> Iterator[None]:
            yield from self.show_results(unmixed_layers(maps, base))
            if (labels := self.labels.layer) is not None:
                labels.contour = 1
                layers.bring_up(self.viewer, labels)
            self.jobs.say(f"Made on {describe_device('cpu')}. The other maps are hidden layers.")

        self.jobs.start(work, show)

    def report(self, path: str | Path) -> None:
        """Write the report. It has sO₂ if the Unmix tab has a table."""
        subjects, line, out = self.subjects(), self.plots.line_mm(), self._output(path, (".html",))
        spectral = subjects[0].image.sizes.get("wavelength", 1) > 1
        unmixing = self.unmixing.settings() if spectral and len(self.unmixing.view.table) else None

        def work() -> None:
            from ..reporting.report import write_report

            write_report(subjects, out, line, unmixing)

        self.jobs.write(work, out)
