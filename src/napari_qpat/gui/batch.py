"""The Batch panel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from ..errors import InputError
from ..pipeline.batch import RUNNING, Countdown, Outcome, Study, run_recipe
from ..pipeline.recipe_files import read_recipe, write_recipe
from ..pipeline.recipes import Recipe
from ..pipeline.replay import recipe_of
from ..runtime.progress import Progress
from . import layers
from .choices import LayerChoice
from .panel import Panel, is_image
from .table_view import TableView
from .widgets import ask_open, ask_save, button, form, note, row, tipped

_RECIPES = "Recipes (*.yaml *.yml)"
_NO_RECIPE = "Export the recipe of a layer that looks right, or open one."


class BatchPanel(Panel):
    """What was tuned on one layer, run on a whole study."""

    _scan_ended = Signal(object)

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self._countdown = Countdown()
        self._ended: list[Outcome] = []
        self.layer = LayerChoice(self.viewer, is_image)
        self.recipe = _field("a YAML file", "The steps and their settings")
        self.steps = note(_NO_RECIPE)
        self.scans = QPlainTextEdit()
        self.scans.setPlaceholderText("Scans, or folders that hold them: one a line")
        self.scans.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.scans.setFixedHeight(64)
        self.scans.setStyleSheet("QPlainTextEdit {border: 1px solid gray}")  # napari draws none
        self.labels = _field("none: no table of tissues", "A folder with a file named as each scan")
        self.out = _field("a folder", "Where the results go. Finished ones are kept")
        self.scheduler = _field("none: this computer", "As in tcp://head-node:8786")
        self.view = TableView()
        self.view.setMinimumHeight(130)
        self.view.horizontalHeader().setStretchLastSection(True)
        self.view.hide()

        export = button(
            "Export recipe…", act(self._ask_export), "Save the recipe behind this layer"
        )
        self.form.addRow("Layer", row(self.layer, export))
        self.form.addRow("Recipe", row(self.recipe, button("Open…", act(self._ask_recipe))))
        self.form.addRow(self.steps)
        self.form.addRow("Scans", self.scans)
        add = self.scans.appendPlainText
        self.form.addRow(
            "", row(button("Add files…", act(self._ask_scans)), self._browse("Add folder…", add))
        )
        self.form.addRow("Labels", row(self.labels, self._browse("Choose…", self.labels.setText)))
        self.form.addRow("Results", row(self.out, self._browse("Choose…", self.out.setText)))
        cluster = QWidget()
        form(cluster).addRow("Scheduler", self.scheduler)
        self.add_section("Cluster", cluster)
        self._run_button = button("Run", act(self.run), "Do what is missing in the results")
        self.form.addRow(self._run_button)
        self.form.addRow(self.view)

        self.recipe.editingFinished.connect(act(lambda: self.open(self.recipe.text())))
        self.view.clicked.connect(self._explain)
        self._scan_ended.connect(self._list)
        self.runner.progressed.connect(self._show_time_left)
        self.runner.idle.connect(lambda: self._run_button.setEnabled(True))

    def _browse(self, text: str, take: Callable[[str], object]) -> QWidget:
        def ask(*_: Any) -> None:
            if folder := QFileDialog.getExistingDirectory(self, "Choose a folder"):
                take(folder)

        return button(text, ask)

    def _ask_scans(self) -> None:
        for path in QFileDialog.getOpenFileNames(self, "Add scans (for iThera, the .msot)")[0]:
            self.scans.appendPlainText(path)

    def _ask_recipe(self) -> None:
        ask_open(self, "Open a recipe", _RECIPES, self.open)

    def _ask_export(self) -> None:
        recipe_of(self._image())  # so that no name is asked for in vain
        ask_save(self, "Export the recipe", "recipe.yaml", _RECIPES, self.export)

    def open(self, path: str | Path) -> None:
        """Take a recipe, and show its steps."""
        self.recipe.setText(str(path))
        self.steps.setText(_NO_RECIPE)
        if path:
            recipe = read_recipe(path)
            self.steps.setText(" → ".join(recipe.steps))
            self.steps.setToolTip(recipe.text())
            self.runner.say("")

    def _image(self) -> xr.DataArray | xr.Dataset:
        return layers.to_measured(self.layer.required("Open a scan or an image first."))

    def export(self, path: str | Path) -> None:
        """Save the recipe behind the chosen layer, and take it for the next run."""
        if self.runner.busy:
            raise InputError("A batch is running; export once it has ended.")
        image = self._image()

        def work() -> Recipe:
            recipe = recipe_of(image)
            write_recipe(recipe, path)
            return recipe

        self.runner.start(work, lambda recipe: self._exported(recipe, Path(path)))

    def _exported(self, recipe: Recipe, path: Path) -> None:
        self.open(path)
        said = [f"Wrote {path.name}."]
        if speed := recipe.settings("read").speed_of_sound:
            said.append(f"It uses {speed:g} m/s for every scan.")
        if "medium" in recipe.steps:
            said.append(
                "It holds the mask or labels that you gave, which serve only this scan. For "
                "others, name a folder with a file for each in its step medium."
            )
        if "select" in recipe.steps:
            said.append("It keeps only this layer's frames; delete its step select to use all.")
        said += recipe.caveats
        self.runner.say(" ".join(said))

    def run(self) -> None:
        """Run the recipe on the scans. Stopping loses only the frames that are under way."""
        recipe, labels, out, scheduler = (
            field.text().strip() for field in (self.recipe, self.labels, self.out, self.scheduler)
        )
        scans = [line.strip() for line in self.scans.toPlainText().splitlines() if line.strip()]
        for given, remedy in (
            (recipe, _NO_RECIPE),
            (scans, "Add some scans."),
            (out, "Choose a folder for the results."),
        ):
            if not given:
                raise InputError(remedy)
        self._countdown, self._ended = Countdown(), []
        self.view.hide()
        self._run_button.setEnabled(False)
        tell = self._scan_ended.emit
        self.runner.start(
            lambda: run_recipe(
                recipe, scans, out, labels=labels, scheduler=scheduler, on_scan=tell
            ),
            self._show,
        )

    def _list(self, scan: Outcome) -> None:
        self._ended.insert(0 if scan.status == "failed" else len(self._ended), scan)
        rows = [(one.scan, one.status, one.cause) for one in self._ended]
        self.view.table = pd.DataFrame(rows, columns=["scan", "status", "cause"])
        self.view.show()

    def _explain(self, index: Any) -> None:
        scan = self._ended[index.row()]
        self.runner.say(scan.cause or str(scan.input), problem=bool(scan.cause))

    def _show_time_left(self, progress: Progress, _: Any) -> None:
        if progress.task == RUNNING:
            self.runner.bar.setFormat(f"%p%  {self._countdown.left(progress.done, progress.total)}")

    def _show(self, study: Study) -> None:
        self.runner.say(str(study), problem=bool(study.failed))


def _field(placeholder: str, tip: str) -> QLineEdit:
    field = QLineEdit()
    field.setPlaceholderText(placeholder)
    return tipped(field, tip)
