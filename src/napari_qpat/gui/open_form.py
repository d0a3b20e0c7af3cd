"""The form that asks what a file does not say, with the probe and the image as they turn out."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ..acoustics.channels import Channels, channels
from ..data.probe import Probe
from ..data.scan import Scan
from ..errors import InputError
from ..io.answers import last_answers_path, read_answers, write_answers
from ..io.scans.opening import read_scan, scan_format, signal_arrays
from ..io.writing import check_output
from ..pipeline.reconstruction import run_method
from ..reporting.display import contrast_limits
from ..settings.answers import Answers, Unanswered
from . import hooks, layers
from .chart import Chart
from .jobs import Runner
from .probe_fields import LINE, ProbeFields
from .signals import SignalView
from .widgets import button, choice, form, note, row

_PAUSE_MS = 250
_LABELS = {
    "sampling_rate_mhz": "Sampling rate (MHz)",
    "speed_of_sound": "Speed of sound (m/s)",
    "start_us": "First sample at (µs)",
    "laser_delay_us": "Laser delay (µs)",
    "acquisitions": "Acquisitions",
    "axes": "Axes",
}
_BLANK = {"start_us": "0, or as in the file", "axes": "told from the shape"}


@dataclass(frozen=True)
class _Trial:
    scan: Scan
    image: xr.DataArray
    pulse: Channels


class OpenForm(QDialog):
    """Open adds the scan to the viewer, and keeps the answers for the next file."""

    def __init__(self, viewer: Any, path: str | Path, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Open {Path(path).name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.viewer, self.path, self.runner = viewer, Path(path), Runner()
        self.trial: _Trial | None = None
        self._fresh = True
        act, left = self.runner.guarded, QWidget()
        self._form, self.about, self.variable = form(left), note(), choice()
        self._form.addRow(self.about)
        self._form.addRow("Array", self.variable)
        self.probe = ProbeFields(self._form)
        self.fields = {name: QLineEdit() for name in _LABELS}
        for name, field in self.fields.items():
            field.setToolTip(Answers.model_fields[name].description)
            field.setPlaceholderText(_BLANK.get(name, ""))
            self._form.addRow(_LABELS[name], field)
        last = button("Last used", act(lambda: self.load(last_answers_path())), "The last answers")
        last.setEnabled(last_answers_path().exists())
        saving = (button("Load…", act(self._ask_load)), button("Save…", act(self._ask_save)))
        self._form.addRow("Answers", row(last, *saving))
        self.notes = note()
        self._form.addRow(self.notes)
        self._form.addRow(self.runner)
        self.as_image = button("Open as an image", act(self._open_as_image), "Not as signals")
        self.open_button = button("Open", act(self.open_scan))

        self.chart, self.signals, tabs = Chart([["probe", "image"]]), SignalView(), QTabWidget()
        tabs.addTab(self.chart, "Preview")
        tabs.addTab(self.signals, "Signals")
        left.setFixedWidth(400)
        sides, layout = QHBoxLayout(), QVBoxLayout(self)
        sides.addWidget(left)
        sides.addWidget(tabs, 1)
        layout.addLayout(sides, 1)
        layout.addWidget(row(note(), self.as_image, button("Cancel", self.close), self.open_button))
        for one in self.findChildren(QPushButton):
            one.setAutoDefault(False)
        self.resize(1180, 560)

        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(act(self.preview))
        edits = (field.textChanged for field in self.fields.values())
        for signal in (*edits, self.probe.changed, self.variable.currentIndexChanged):
            signal.connect(self._changed)
        self._draw(None, None)
        self.open_button.setEnabled(False)
        self.runner.start(lambda: (scan_format(path), signal_arrays(path)), self._describe)

    def _describe(self, found: tuple[str | None, dict[str, tuple[int, ...]]]) -> None:
        kind, shapes = found
        sizes = {name: f"{name}: {' × '.join(map(str, shape))}" for name, shape in shapes.items()}
        self.about.setText(
            ", ".join([kind or "bare array", *list(sizes.values())[: len(sizes) == 1]])
        )
        for name, text in ({None: "the one that fits"} | sizes).items():
            self.variable.addItem(text, name)
        self.as_image.setVisible(kind in (None, "bare array", "PATATO", "SIMPA"))
        shown = {self.variable: len(shapes) > 1, self.fields["axes"]: bool(shapes)}
        shown |= {self.fields[n]: kind == "Verasonics" for n in ("laser_delay_us", "acquisitions")}
        for field, visible in shown.items():
            field.setVisible(visible)
            self._form.labelForField(field).setVisible(visible)
        if len(shapes) == 1:
            self.probe.numbers["elements"].setText(str(sorted(*shapes.values())[-2]))
        self._changed()

    def _changed(self) -> None:
        self.trial = None
        self.open_button.setEnabled(False)
        self._timer.start()

    def answers(self) -> Answers:
        """What is filled in."""
        typed = {name: field.text().strip() or None for name, field in self.fields.items()}
        return Answers().updated(
            probe=self.probe.probe(), variable=self.variable.currentData(), **typed
        )

    def preview(self) -> None:
        """Open the scan with the present answers, and reconstruct its first pulse."""
        self._draw(None, None)
        answers = self.answers()
        self._draw(answers.probe, None)

        def work() -> _Trial | dict[str, str]:
            try:
                scan = read_scan(self.path, answers=answers)
            except Unanswered as error:
                return dict(error.questions)
            image = run_method(scan.single(0), "das", device="cpu")
            return _Trial(scan, image, channels(scan))

        self.runner.start(work, lambda outcome: self._show(outcome, answers))

    def _show(self, outcome: _Trial | dict[str, str], answers: Answers) -> None:
        if self._timer.isActive() or answers != self.answers():
            return
        fresh, self._fresh = self._fresh, False
        if isinstance(outcome, dict):
            self.notes.setText(" ".join(f"The file {why}." for why in outcome.values()))
            for name in outcome.keys() & self.fields.keys():
                self.fields[name].setPlaceholderText("needed")
            if fresh and "probe" in outcome:
                self.probe.kind.setCurrentText(LINE)
            return
        self.trial, scan = outcome, outcome.scan
        self.fields["sampling_rate_mhz"].setPlaceholderText(f"{scan.sampling_rate_mhz:g}")
        self.fields["speed_of_sound"].setPlaceholderText(f"{scan.speed_of_sound:g}")
        self.notes.setText(" ".join([*scan.notes, outcome.pulse.faults()]))
        self._draw(scan.probe, outcome.image)
        self.signals.show_channels(outcome.pulse)
        self.open_button.setEnabled(True)

    def _draw(self, probe: Probe | None, image: xr.DataArray | None) -> None:
        elements = self.chart.cleared("probe", "x (mm)", "y (mm)", "Probe; the star is channel 0")
        picture = self.chart.cleared("image", "x (mm)", "y (mm)", "First pulse")
        if probe is not None:
            elements.plot(probe.x_mm, probe.y_mm, ".", color="#4aa3df", markersize=3)
            elements.plot(probe.x_mm[0], probe.y_mm[0], "*", color="#f0b030", markersize=11)
        if image is not None:
            x, y = image["x"].values[[0, -1]], image["y"].values[[0, -1]]
            low, high = contrast_limits(image)
            picture.imshow(image.values, "gray", vmin=low, vmax=high, extent=(*x, *y[::-1]))
            elements.fill(x[[0, 1, 1, 0]], y[[0, 0, 1, 1]], color="gray", alpha=0.3)
        elements.set_aspect("equal", "datalim")
        elements.yaxis.set_inverted(True)
        self.chart.draw_idle()

    def load(self, path: str | Path) -> None:
        """Fill the form with saved answers."""
        answers = read_answers(path)
        given = answers.given() | {"acquisitions": ",".join(map(str, answers.acquisitions))}
        for name, field in self.fields.items():
            field.setText(str(given.get(name, "")))
            if field.text():  # nothing may apply unseen
                field.show()
                self._form.labelForField(field).show()
        self.variable.setCurrentIndex(max(self.variable.findData(answers.variable), 0))
        self.probe.set_probe(answers.probe)
        self._changed()

    def _ask_load(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Saved answers", "", "*.json")[0]:
            self.load(path)

    def _ask_save(self) -> None:
        answers = self.answers()
        if name := QFileDialog.getSaveFileName(self, "Save the answers", "rig.json", "*.json")[0]:
            path = check_output(Path(name).with_suffix(".json"), inputs=[self.probe.file])
            write_answers(answers, path)
            self.runner.say(f"Wrote {path}; qpat takes it as --answers.")

    def open_scan(self) -> None:
        """Add the scan that the preview shows, and close."""
        if (trial := self.trial) is not None:
            answers = self.answers()
            with suppress(InputError):  # a home that cannot be written must not block the scan
                write_answers(answers, last_answers_path())

            def opened() -> list[layers.LayerData]:
                layer = hooks.scan_layer(trial.scan, self.path)
                layer[1]["metadata"]["answers"] = answers  # for the recipe behind it
                return [layer]

            self.runner.start(opened, self._add)

    def _open_as_image(self) -> None:
        self._timer.stop()
        self.runner.start(lambda: hooks.image_layers(self.path), self._add)

    def _add(self, new: list[layers.LayerData]) -> None:
        layers.add(self.viewer, new)
        self.close()
