"""The Study panel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QTabWidget

from ..errors import InputError
from ..pipeline.review import correct_labels, list_study, scan_flags, set_design, usual_tissues
from ..pipeline.study_folder import Study
from ..settings.panels import StudyFields
from .compare_tab import CompareTab
from .corrections import Corrections
from .forms import make_field
from .panel import Panel
from .scan_list import ScanList
from .widgets import ask_open, button, note, row

_NO_STUDY = "Choose a folder that a batch has written its results into."
_TABLES = "Tables (*.csv *.tsv *.txt)"
_PATH_PARTS_SHOWN = 4


class StudyPanel(Panel):
    """A batch's results: their design, each scan to look at and correct, and their comparisons."""

    key = "study"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.study: Study | None = None
        self.folder, self.design = (make_field(StudyFields, name) for name in ("folder", "design"))
        self.summary = note(_NO_STUDY)
        self.corrections = Corrections(self.viewer, self.runner)
        self._open = button("Open", act(self.open_scan), "Show this scan with its labels")
        self._save = button(
            "Save correction", act(self.save), "Measure this scan again with its labels as painted"
        )
        self._undo = button(
            "Undo correction", act(self.undo), "Go back to the labels that the batch was given"
        )
        self.scans = ScanList(row(self._open, self._save, self._undo))
        self.comparing = CompareTab(self.runner, self._required)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.scans, "Scans")
        self.tabs.addTab(self.comparing, "Compare")

        choose = act(lambda: ask_open(self, "A table of the design", _TABLES, self._take_table))
        self._design_buttons = (
            button("Table…", choose, "A CSV file with the columns scan, group, animal and visit"),
            button("Apply", act(self.apply_design), "No scan is made again"),
        )
        self.form.add_field(self.folder)
        self.form.add_field(self.design, *self._design_buttons)
        self.form.addRow(self.summary)
        self.form.addRow(self.tabs)
        self.foot.addRow(self.comparing.buttons)

        self.folder.changed.connect(act(self._folder_chosen))
        self.folder.edit.returnPressed.connect(act(self._folder_chosen))  # it may have changed
        self.design.edit.returnPressed.connect(act(self.apply_design))
        self.scans.chosen.connect(self._enable)
        self.tabs.currentChanged.connect(lambda: self._enable())
        self.scans.activated.connect(act(self.open_scan))
        self._enable()

    def saved_fields(self) -> dict[str, Any]:
        return {"folder": self.folder} | self.comparing.fields

    def open(self, folder: str | Path) -> None:
        """List the scans in a folder of results."""
        with self.folder.changed.blocked():
            self.folder.value = folder
        self._folder_chosen()

    def _folder_chosen(self) -> None:
        self._show(None, {})
        if self.restoring:
            self.runner.later(self._folder_chosen)
        elif folder := self.folder.value:
            self.runner.start(lambda: _flagged(list_study(folder)), lambda made: self._show(*made))

    def _show(self, study: Study | None, flags: dict[str, list[str]]) -> None:
        self.study = study
        self.design.value = study.design.source if study else None
        self.summary.setText(_describe(study) if study else _NO_STUDY)
        self.scans.show_study(study, flags)
        self.comparing.show_study(study)
        self._enable()

    def _enable(self) -> None:
        study, name = self.study, self.scans.current
        for widget in (*self._design_buttons, self.tabs):
            widget.setEnabled(study is not None)
        self.comparing.buttons.setVisible(
            bool(study) and self.tabs.currentWidget() is self.comparing
        )
        self._open.setEnabled(bool(name))
        self._save.setEnabled(bool(study) and self.corrections.is_open(self._result()))
        self._undo.setEnabled(study is not None and name in study.corrected)

    def _required(self) -> Study:
        if self.study is None:
            raise InputError(_NO_STUDY)
        return self.study

    def _result(self) -> Path:
        """The file of the scan that is chosen."""
        return self._required().folder / f"{self.scans.current}.nc"

    def _change(self, work: Callable[[], Study], then: Callable[[], object]) -> None:
        def show(made: tuple[Study, dict[str, list[str]]]) -> None:
            self._show(*made)
            then()

        self.runner.start_long_write(lambda: _flagged(work()), show, self._required().folder)

    def _take_table(self, path: str) -> None:
        self.design.value = path
        self.apply_design()

    def apply_design(self) -> None:
        """Give the scans the groups, animals and visits that are stated; if blank, none."""
        folder, design = self._required().folder, self.design.value
        said = "Check each scan's group, animal and visit in the list." if design else ""
        self._change(lambda: set_design(folder, design), lambda: self.runner.say(said))

    def open_scan(self) -> None:
        """Show the chosen scan with its labels, ready for the brush."""
        self.corrections.open(self._result(), usual_tissues(self._required()), self._enable)

    def save(self) -> None:
        """Keep the chosen scan's labels as they are painted, and update its rows."""
        result = self._result()
        labels, mark_saved = self.corrections.painted(result)
        name = self.corrections.labels_name(result)

        def saved() -> None:
            mark_saved()
            self.runner.say(
                f"Updated the rows of {result.stem} from “{name}”. Later runs keep these labels."
            )

        self._change(lambda: correct_labels(result.parent, result.stem, labels), saved)

    def undo(self) -> None:
        """Measure the chosen scan with the labels that the batch was given."""
        result = self._result()

        def undone() -> None:
            self.corrections.close(result)
            self._enable()
            self.runner.say(f"{result.stem} has the labels that the batch was given again.")

        self._change(lambda: correct_labels(result.parent, result.stem, None), undone)


def _flagged(study: Study) -> tuple[Study, dict[str, list[str]]]:
    return study, scan_flags(study)


def _describe(study: Study) -> str:
    if study.design.scans or not study.scans:
        return study.design.summary(with_names=False)
    ending = "/".join(study.scans[0].input.parts[1:][-_PATH_PARTS_SHOWN:])
    return (
        "To compare groups, choose a table as the design, or type what the end of each scan's path "
        f"means. The first ends in {ending}"
    )
