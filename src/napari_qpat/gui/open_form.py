"""The form that asks what a file does not say, with the signals and the image as they turn out."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ..acoustics.channels import Channels, channels
from ..data.scan import Scan
from ..errors import InputError
from ..io.answers import last_answers_path, read_answers, write_answers
from ..io.reading import existing
from ..io.scans.hints import Hint, Overview, first_pulse, hints, overview
from ..io.scans.opening import read_scan, samples_file
from ..io.writing import check_output
from ..pipeline.reconstruction import live_image
from ..settings.answers import RAW_LAYOUT, Answers, Unanswered
from . import hooks, layers
from .answer_fields import ACQUISITION, LAYOUT, AnswerFields
from .fields import Menu
from .jobs import Runner
from .open_preview import OpenPreview
from .probe_fields import LINE, ProbeFields
from .signals import SignalView
from .wheel import WheelGuard
from .widgets import FormLayout, ask_open, ask_save, button, main_button, note, row

_PAUSE_MS = 250
_FIELDS_WIDTH = 440
_SUGGESTED = (*RAW_LAYOUT, "axes")
"""The answers that a suggestion fills in or clears."""


@dataclass(frozen=True)
class _Trial:
    scan: Scan
    image: xr.DataArray
    pulse: Channels


@dataclass
class _Attempt:
    """How far opening got with some answers."""

    seen: Overview
    hints: list[Hint] | None = None
    """None keeps those that are offered."""
    signals: np.ndarray | None = None
    trial: _Trial | None = None
    questions: dict[str, str] = field(default_factory=dict)
    error: InputError | None = None


class OpenForm(QDialog):
    """Open adds the scan to the viewer, and keeps the answers for the next file."""

    def __init__(self, viewer: Any, path: str | Path, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Open {Path(path).name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.viewer, self.path, self.runner = viewer, Path(path), Runner(self._field_label)
        self.trial: _Trial | None = None
        self._fresh = True
        self._seen: Overview | None = None
        self._hints: list[Hint] = []
        self._suggested: list[Any] | None = None
        """The values that the chosen suggestion put in its fields."""
        self._add_fields(left := QWidget())
        self._lay_out(left)

        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self.runner.guarded(self.preview))
        self._filled_in: list[Any] = []
        for one in self._all_fields():
            one.changed.connect(self._edited)
        for line in left.findChildren(QLineEdit):  # the preview follows each key
            line.textEdited.connect(self._edited)
        self.suggestions.changed.connect(self._take_suggestion)
        self.fields["raster_step_mm"].edit.textEdited.connect(self._raster_typed)
        WheelGuard(self).guard(left)
        self.open_button.setEnabled(False)
        self.runner.start(lambda: overview(samples_file(existing(path))), self._begin)

    def _add_fields(self, left: QWidget) -> None:
        self._form, self.contents = FormLayout(left), note()
        self._form.addRow(self.contents)
        self.suggestions = Menu(
            nothing="choose one to see it",
            label="Suggestions",
            tooltip="Layouts that fit the file, the likeliest first",
        )
        self.suggestions.native.view().setMinimumWidth(_FIELDS_WIDTH)
        self._form.add_field(self.suggestions)
        self._form.show_row(self.suggestions, False)
        self.fields = AnswerFields(self._form)
        self.fields.add(LAYOUT)
        self.probe = ProbeFields(self._form)
        self.fields.add(ACQUISITION)
        self.all_files = button("", self.runner.guarded(self._take_all_files), "As one scan")
        self._form.insertRow(1, self.all_files)
        self.all_files.hide()

    def _lay_out(self, left: QWidget) -> None:
        act = self.runner.guarded
        last = button("Last used", act(lambda: self.load(last_answers_path())), "The last answers")
        last.setEnabled(last_answers_path().exists())
        saving = (button("Load…", act(self._ask_load)), button("Save…", act(self._ask_save)))
        self.as_image = button("Open as an image", act(self._open_as_image), "Not as signals")
        self.open_button = main_button("Open", act(self.open_scan))
        self.notes = note()
        self.chart, self.signals, tabs = OpenPreview(), SignalView(), QTabWidget()
        tabs.addTab(self.chart, "Preview")
        tabs.addTab(self.signals, "Signals")
        scroll = QScrollArea()
        scroll.setWidget(left)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QScrollArea.Shape.NoFrame)
        scroll.setFixedWidth(_FIELDS_WIDTH)

        pictures, sides, layout = QVBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        pictures.addWidget(tabs, 1)
        pictures.addWidget(self.notes)
        pictures.addWidget(self.runner)
        sides.addWidget(scroll)
        sides.addLayout(pictures, 1)
        layout.addLayout(sides, 1)
        closing = (self.as_image, button("Cancel", self.close), self.open_button)
        layout.addWidget(row(last, *saving, note(), *closing))
        for one in self.findChildren(QPushButton):
            one.setAutoDefault(False)
        self.resize(1220, 680)

    def _begin(self, seen: Overview) -> None:
        self._describe(seen)
        if self.path.is_dir() and len(seen.patterns) == 1:
            self._take_all_files()
        if len(seen.shapes) == 1:
            (shape,) = seen.shapes.values()
            self.probe.numbers["elements"].value = sorted(shape)[-2]  # the longest axis is time
        self._changed()

    def _describe(self, seen: Overview) -> None:
        self._seen = seen
        self.contents.setText(f"{seen.file.name}: {seen}")
        self.fields.show_for(seen)
        self.as_image.setVisible(seen.format.read_images is not None and self.path.is_file())
        is_one_of_many = bool(seen.patterns) and not self._source().is_dir()
        self.all_files.setVisible(is_one_of_many)
        for pattern, count in seen.patterns.items() if is_one_of_many else ():
            self.all_files.setText(f"Join the {count} files named {pattern}".replace("&", "&&"))

    def _take_all_files(self) -> None:
        assert self._seen is not None
        self.fields["files"].value = next(iter(self._seen.patterns))

    def _source(self) -> Path:
        """What is opened: with the answer `files`, the folder of the file that was chosen."""
        return self.path.parent if self.path.is_file() and self.fields["files"].value else self.path

    def _all_fields(self) -> list[Any]:
        return [*self.probe.fields, *self.fields.values()]

    def _field_label(self, name: str) -> str:
        return next((one.label for one in self._all_fields() if one.name == name), "")

    def _edited(self) -> None:
        """Leaving a field announces what was already previewed, which must not disable Open."""
        filled_in = [one.value for one in self._all_fields()]
        if filled_in != self._filled_in:
            self._filled_in = filled_in
            self._changed()

    def _changed(self) -> None:
        self.trial = None
        self.open_button.setEnabled(False)
        self._timer.start()

    def _raster_typed(self, steps: str) -> None:
        """A raster's steps take the place of a probe."""
        if steps.strip():
            self.probe.kind.value = None
            self.fields.offer("zigzag")

    def _take_suggestion(self) -> None:
        if self.suggestions.value is None:
            return
        hint = self._hints[self.suggestions.value]
        self.fields.fill(hint.answers, _SUGGESTED)
        self._suggested = [self.fields[name].value for name in _SUGGESTED]
        self.probe.numbers["elements"].value = hint.channels

    def answers(self) -> Answers:
        """What is filled in."""
        return Answers().updated(probe=self.probe.probe(), **self.fields.typed())

    def preview(self) -> None:
        """Open the scan with the present answers, and reconstruct its first pulse."""
        self.chart.show_all()
        self.signals.setEnabled(False)
        filled_in = [one.value for one in self._all_fields()]
        answers, unfinished = Answers().updated(**self.fields.typed()), None
        try:
            answers = answers.updated(probe=self.probe.probe())
        except InputError as error:  # the signals can be shown without it
            unfinished = error
        source, elements = self._source(), self.probe.elements()
        keeps_hints = self._suggested == [self.fields[name].value for name in _SUGGESTED]

        def work() -> _Attempt:
            seen = overview(samples_file(source), answers.files)
            attempt = _Attempt(seen, None if keeps_hints else hints(seen, answers, elements))
            try:
                scan = read_scan(source, answers=answers)
                attempt.signals = scan.pulse(0, 0)
                if not unfinished:
                    image = live_image(scan.single(0)).compute(scheduler="synchronous")
                    attempt.trial = _Trial(scan, image, channels(scan))
            except Unanswered as error:
                attempt.questions = dict(error.questions)
            except InputError as error:
                attempt.error = error
            if attempt.signals is None:
                attempt.signals = first_pulse(seen, answers, elements)
            attempt.error = attempt.error or unfinished
            return attempt

        def show(attempt: _Attempt) -> None:
            is_current = filled_in == [one.value for one in self._all_fields()]
            if is_current and not self._timer.isActive():
                self._show(attempt, answers)

        self.runner.start(work, show)

    def _show(self, attempt: _Attempt, answers: Answers) -> None:
        fresh, self._fresh = self._fresh, False
        self._describe(attempt.seen)
        if attempt.hints is not None:
            self._hints, self._suggested = attempt.hints, None
            self.suggestions.set_items({n: hint.text for n, hint in enumerate(self._hints)})
            self._form.show_row(self.suggestions, bool(self._hints))
        if attempt.trial is not None:
            self._show_trial(attempt.trial, attempt.signals)
            return
        self.chart.show_all(attempt.signals, answers.probe)
        source = "folder" if self._source().is_dir() else "file"
        self.notes.setText(" ".join(f"The {source} {why}." for why in attempt.questions.values()))
        self.fields.ask_for(set(attempt.questions))
        if fresh and "probe" in attempt.questions:
            self.probe.kind.value = LINE
        if attempt.error is not None:
            raise attempt.error

    def _show_trial(self, trial: _Trial, signals: np.ndarray | None) -> None:
        self.trial, scan = trial, trial.scan
        self.fields["sampling_rate_mhz"].when_blank("in use", scan.sampling_rate_mhz)
        if scan.probe.shape.kind == "flat":
            self.fields.offer("sample_side")
        self.fields["speed_of_sound"].when_blank("in use", scan.speed_of_sound)
        pulses = f"{scan.frames} frame(s) × {scan.wavelengths} wavelength(s)."
        self.notes.setText(" ".join([pulses, *scan.notes, trial.pulse.faults()]))
        self.chart.show_all(signals, scan.probe, trial.image)
        self.signals.show_channels(trial.pulse)
        self.signals.setEnabled(True)
        self.open_button.setEnabled(True)

    def load(self, path: str | Path) -> None:
        """Fill the form with saved answers."""
        answers = read_answers(path)
        self.fields.fill(answers, tuple(self.fields))
        self.probe.set_probe(answers.probe)
        self._changed()

    def _ask_load(self) -> None:
        ask_open(self, "Saved answers", "*.json", self.load)

    def _ask_save(self) -> None:
        answers = self.answers()

        def save(name: str) -> None:
            inputs = [self.probe.file.value, self.path, self._source()]
            path = check_output(Path(name).with_suffix(".json"), inputs=inputs)
            write_answers(answers, path)
            self.runner.say(
                f"Wrote {path}. Load it here for the rig's other scans, or name it as the answers "
                "of a recipe's step read."
            )

        ask_save(self, "Save the answers", "rig.json", "*.json", save)

    def open_scan(self) -> None:
        """Add the scan that the preview shows, and close."""
        if (trial := self.trial) is not None:
            answers, source = self.answers(), self._source()
            with suppress(InputError):  # a home that cannot be written must not block the scan
                write_answers(answers, last_answers_path())
            self.runner.start(
                lambda: hooks.tie_together([hooks.scan_layer(trial.scan, source)]), self._add
            )

    def _open_as_image(self) -> None:
        self._timer.stop()
        self.runner.start(lambda: hooks.image_layers(self.path), self._add)

    def _add(self, new: list[layers.LayerData]) -> None:
        layers.add(self.viewer, new)
        self.close()
