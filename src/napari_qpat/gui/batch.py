"""The Batch panel."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from magicgui.widgets import TextEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QSizePolicy

from ..errors import InputError
from ..pipeline.batch import RUNNING, Countdown, Outcome, Study, run_recipe
from ..pipeline.recipe_files import read_recipe, write_recipe
from ..pipeline.recipes import Recipe
from ..pipeline.replay import recipe_of
from ..runtime.progress import Progress
from ..settings.panels import BatchSettings, StudyFields
from . import layers
from .forms import SettingsForm, make_field
from .layer_choices import LayerChoice
from .layer_record import is_photoacoustic
from .ownership import require_every_slice
from .panel import Panel, dock_panel, open_panels
from .table_view import TableView
from .widgets import ask_save, button, folded, main_button, note, row

_RECIPES = "Recipes (*.yaml *.yml)"
_NO_RECIPE = "Export the recipe of a layer that looks right, or open one."


class BatchPanel(Panel):
    """What was tuned on one layer, run on a whole study."""

    key = "batch"
    _scan_ended = Signal(object)

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self._countdown = Countdown()
        self._ended: list[Outcome] = []
        self.layer = LayerChoice(self.viewer, is_photoacoustic, label="Take steps from")
        self.recipe = make_field(BatchSettings, "recipe")
        self.steps = note(_NO_RECIPE)
        self.scans = TextEdit(label="Scans", tooltip="Scans, or folders that hold them: one a line")
        box = self.scans.native
        box.setAcceptRichText(False)
        box.setLineWrapMode(box.LineWrapMode.NoWrap)
        box.setFixedHeight(64)
        box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        box.setStyleSheet("QTextEdit {border: 1px solid gray; background: transparent}")
        self.labels, self.out = (
            make_field(BatchSettings, "labels"),
            make_field(BatchSettings, "out"),
        )
        self.design = make_field(StudyFields, "design")
        self.cluster = SettingsForm([BatchSettings], skip=("recipe", "labels", "out"))
        self.view = TableView()
        self.view.setMinimumHeight(130)
        self.view.horizontalHeader().setStretchLastSection(True)
        self.view.hide()

        export = button(
            "Export recipe…", act(self._ask_export), "Save the recipe behind this layer"
        )
        add_files = button("Add files…", act(self._ask_scans))
        add_folder = button("Add folder…", act(self._ask_folder))
        self.form.add_field(self.layer, export)
        self.form.add_field(self.recipe)
        self.form.addRow(self.steps)
        self.form.add_field(self.scans)
        self.form.addRow("", row(add_files, add_folder))
        self.form.add_field(self.labels)
        self.form.add_field(self.design)
        self.form.add_field(self.out)
        self.form.addRow(folded("Cluster", self.cluster))
        self._run_button = main_button("Run", act(self.run), "Do what is missing in the results")
        self.form.addRow(self._run_button)
        self.form.addRow(self.view)
        self._review = button(
            "Review and compare", act(self.review), "Open the results in the Study panel"
        )
        self._review.hide()
        self.form.addRow(self._review)

        self.recipe.changed.connect(act(self._show_recipe))
        self.recipe.edit.returnPressed.connect(act(self._show_recipe))  # the file may be new
        self.view.clicked.connect(self._explain)
        self._scan_ended.connect(self._list)
        self.runner.progressed.connect(self._show_time_left)
        self.runner.idle.connect(lambda: self._run_button.setEnabled(True))

    def saved_fields(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "recipe": self.recipe,
            "scans": self.scans,
            "labels": self.labels,
            "design": self.design,
            "out": self.out,
        } | self.cluster.fields

    def _scan_paths(self) -> list[str]:
        return [line.strip() for line in self.scans.value.splitlines() if line.strip()]

    def _add_scans(self, paths: list[str]) -> None:
        self.scans.value = "\n".join([*self._scan_paths(), *paths])

    def _ask_scans(self) -> None:
        self._add_scans(QFileDialog.getOpenFileNames(self, "Add scans (for iThera, the .msot)")[0])

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add a folder of scans"):
            self._add_scans([folder])

    def _ask_export(self) -> None:
        recipe_of(self._image())  # so that no name is asked for in vain
        ask_save(self, "Export the recipe", "recipe.yaml", _RECIPES, self.export)

    def open(self, path: str | Path) -> None:
        """Take a recipe, and show its steps."""
        with self.recipe.changed.blocked():
            self.recipe.value = path
        self._show_recipe()

    def _show_recipe(self) -> None:
        self.steps.setText(_NO_RECIPE)
        if path := self.recipe.value:
            recipe = read_recipe(path)
            self.steps.setText(" → ".join(recipe.steps))
            self.steps.setToolTip(recipe.text(brief=True))
            self.runner.say("")

    def _image(self) -> xr.DataArray | xr.Dataset:
        layer = self.layer.required("Open a scan or an image first.")
        require_every_slice(layer.name, layer.metadata)
        return layers.to_measured(layer)

    def export(self, path: str | Path) -> None:
        """Save the recipe behind the chosen layer, and take it for the next run."""
        image = self._image()

        def work() -> Recipe:
            recipe = recipe_of(image)
            write_recipe(recipe, path)
            return recipe

        self.runner.write(work, path, lambda recipe: self._exported(recipe, Path(path)))

    def _exported(self, recipe: Recipe, path: Path) -> None:
        self.open(path)
        said = [f"Wrote {path.name}."]
        if speed := recipe.settings("read").speed_of_sound:
            said.append(f"It uses {speed:g} m/s for every scan.")
        if "medium" in recipe.steps:
            said.append(
                "It holds the mask or labels that you gave, which serve only this scan. For other "
                "scans, edit the recipe: under medium, name a folder with a file for each."
            )
        if "select" in recipe.steps:
            said.append(
                "It keeps only this layer's frames; to use all, delete select from the recipe."
            )
        said += recipe.caveats
        self.runner.say(" ".join(said))

    def run(self) -> None:
        """Run the recipe on the scans. Stopping loses only the frames that are under way."""
        recipe, scans, out = self.recipe.value, self._scan_paths(), self.out.value
        labels, scheduler = self.labels.value, self.cluster["scheduler"].value
        if not recipe:
            raise InputError(_NO_RECIPE)
        if not scans:
            raise InputError("Add some scans.")
        if not out:
            raise InputError("Choose a folder for the results.")
        design, tell = self.design.value, self._scan_ended.emit
        self.runner.start_long_write(
            lambda: run_recipe(
                recipe, scans, out, labels=labels, design=design, scheduler=scheduler, on_scan=tell
            ),
            self._show,
            out,
        )
        self._countdown, self._ended = Countdown(), []
        self.view.hide()
        self._run_button.setEnabled(False)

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
        self._review.show()
        if "study" in open_panels(self.viewer):
            open_panels(self.viewer)["study"].open(study.folder)

    def review(self) -> None:
        """Show the results in the Study panel."""
        if not self.out.value:
            raise InputError("Choose a folder for the results.")
        dock_panel(self.viewer, "Study").open(self.out.value)
