"""The Measure panel's plots. They are drawn off the window's thread, and shown as pictures."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ..errors import InputError
from ..io.tables import spreadsheets
from ..reporting.subjects import Subject
from ..settings.unmixing import UnmixSettings
from . import placement
from .fields import Menu
from .jobs import Runner
from .layer_choices import LayerChoice
from .listener import LayerListener
from .ownership import scan_identity
from .picture import LEAST_HEIGHT, Picture, rendered
from .sketches import Role, find_sketch, new_sketch, start_drawing
from .table_view import TABLE_FILES
from .widgets import ask_save, button, row

PLOT_FILES = f"PNG (*.png);;SVG (*.svg);;PDF (*.pdf);;{TABLE_FILES}"
_NO_LINE = "Click Draw line, and drag across the image."
_DPI = 80
_LEAST_WIDTH = 300
"""In pixels. A smaller plot has no room for its labels."""


class Plot(StrEnum):
    """The kinds of plot. Saved work holds these values."""

    PROFILE = "profile"
    SPECTRUM = "spectrum"
    TIME_COURSE = "time_course"
    SO2_COURSE = "so2_course"
    TRUTH = "truth"


_TITLES = {
    Plot.PROFILE: "Profile",
    Plot.SPECTRUM: "Spectrum",
    Plot.TIME_COURSE: "Time course",
    Plot.SO2_COURSE: "sO₂ over time",
    Plot.TRUTH: "Against truth",
}
_OVER_ALL_FRAMES = (Plot.TIME_COURSE, Plot.SO2_COURSE)


class PlotTab(QWidget):
    """One plot of the chosen layers, with its picture and its numbers to export."""

    outdated = Signal()

    def __init__(
        self,
        viewer: Any,
        jobs: Runner,
        image: LayerChoice,
        subjects: Callable[[], list[Subject]],
        unmixing: Callable[[], UnmixSettings],
        output: Callable[[Any, tuple[str, ...]], Path],
    ) -> None:
        super().__init__()
        self._viewer, self._jobs, self._output = viewer, jobs, output
        self._image, self._subjects, self._unmixing = image, subjects, unmixing
        self.runner = Runner()
        self.plot: Any = None
        act = jobs.guarded
        self.kind = Menu(
            {kind.value: title for kind, title in _TITLES.items()}, tooltip="What to plot"
        )
        self._draw = button("Draw line", act(self.draw_line), "Drag a line across the image")
        self.picture = Picture()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        ask = act(lambda: ask_save(self, "Export the plot", "plot", PLOT_FILES, self.export))
        export = button(
            "Export…", ask, "The picture as PNG, SVG or PDF; its numbers as CSV or XLSX"
        )
        layout.addWidget(row(self.kind, self._draw, export))
        layout.addWidget(self.picture, 1)
        layout.addWidget(self.runner)
        self.kind.changed.connect(lambda: self.outdated.emit())
        self.runner.failed.connect(self.picture.clear)
        self._listener = LayerListener(self._line_changed, "data")
        viewer.layers.events.inserted.connect(self._line_changed)
        viewer.layers.events.removed.connect(self._line_changed)
        image.changed.connect(self._line_changed)
        self._line_changed()

    def resizeEvent(self, event: Any) -> None:
        if event.size().width() != event.oldSize().width():
            self.outdated.emit()

    def _line_changed(self, event: Any = None) -> None:
        self._listener.follow([self._line_layer()])
        self.outdated.emit()

    def _line_layer(self) -> Any:
        """The line that was drawn on the chosen image's scan."""
        if (image := self._image.layer) is None:
            return None
        return find_sketch(self._viewer, Role.PROFILE_LINE, scan_identity(image))

    def draw_line(self) -> Any:
        """Let the user drag the profile's line."""
        self._subjects()  # which puts the image in mm, or says what is missing
        if (layer := self._line_layer()) is None:
            layer = new_sketch(self._viewer, Role.PROFILE_LINE, scan_identity(self._image.layer))
        layer.data = []
        return start_drawing(self._viewer, layer)

    def line_mm(self) -> Any:
        """The two ``(x, y)`` ends of the line that was drawn last, or None."""
        if (layer := self._line_layer()) is None or not layer.data:
            return None
        return tuple(placement.world_mm(layer, layer.data[-1][end])[::-1] for end in (0, -1))

    def _job(self) -> Callable[[], Any]:
        kind, line = self.kind.value, self.line_mm()
        self._draw.setVisible(kind == Plot.PROFILE)
        subjects = self._subjects()
        if kind == Plot.PROFILE and line is None:
            raise InputError(_NO_LINE)
        unmixing = self._unmixing() if kind == Plot.SO2_COURSE else None

        def work() -> Any:
            from ..reporting import plots

            if kind == Plot.PROFILE:
                return plots.profile_plot(subjects, *line)
            if kind in _OVER_ALL_FRAMES:
                return plots.course_plot(subjects[0], unmixing)
            if kind == Plot.SPECTRUM:
                return plots.spectrum_plot(subjects[0])
            return plots.truth_plot(subjects[0])

        return work

    def refresh(self) -> None:
        """Draw the plot again."""
        self.runner.guarded(self._start)()

    def _start(self) -> None:
        if self.kind.value == Plot.PROFILE and self.line_mm() is None:
            self._draw.show()
            self.picture.clear()
            self.runner.say(_NO_LINE)
            return
        job, ratio = self._job(), self.devicePixelRatioF()
        inches = (
            max(self.picture.width(), _LEAST_WIDTH) / _DPI,
            max(self.picture.height(), LEAST_HEIGHT) / _DPI,
        )

        def work() -> tuple[Any, np.ndarray]:
            plot = job()
            return plot, rendered(plot.figure(inches), _DPI * ratio)

        def show(drawn: tuple[Any, np.ndarray]) -> None:
            self.plot, pixels = drawn
            self.picture.show_pixels(pixels)
            self.runner.say(self.plot.caption)

        self.runner.start(work, show, queue=self.kind.value not in _OVER_ALL_FRAMES)

    def export(self, path: str | Path) -> None:
        """Write the plot's picture or its numbers, as the name says."""
        job, out = self._job(), self._output(path, (".png", ".svg", ".pdf", *spreadsheets.SUFFIXES))
        self._jobs.write(lambda: job().save(out), out)
