"""Each tissue's time course, on which a baseline is dragged."""

from typing import Any

import pandas as pd
from matplotlib.widgets import SpanSelector
from qtpy.QtCore import Signal

from ..data.tissues import Tissues
from ..reporting.responses import describe_place, draw_courses
from .chart import Chart
from .widgets import ACCENT

_LEAST_SIZE = (280, 190)


class CourseChart(Chart):
    """Emits `dragged` with the two times of a baseline, when the mouse lets go of it."""

    dragged = Signal(float, float)

    def __init__(self) -> None:
        super().__init__([["course"]])
        self.setMinimumSize(*_LEAST_SIZE)
        self.selector: SpanSelector | None = None
        self.first_s = 0.0

    def show_courses(self, courses: pd.DataFrame, title: str, tissues: Tissues) -> None:
        """Draw each tissue's `mean` against `time_s`, under their position and wavelength."""
        if self.selector is not None:
            self.selector.disconnect_events()
        axes = self.cleared("course", "time (s)", title, describe_place(courses))
        draw_courses(axes, courses, "mean", tissues)
        if legend := axes.get_legend():
            legend.get_frame().set(facecolor=self._paper, edgecolor="none")
            for text in legend.get_texts():
                text.set_color(self._ink)
        first, last = courses["time_s"].min(), courses["time_s"].max()
        self.first_s = first
        margin = 0.04 * (last - first)  # so that a drag can start before the first frame
        axes.set_xlim(first - margin, last + margin)
        self.selector = SpanSelector(
            axes,
            self.dragged.emit,
            "horizontal",
            props={"facecolor": ACCENT, "alpha": 0.3},
            interactive=True,
        )
        self.draw_idle()

    def show_baseline(self, ends_s: tuple[float, float] | None) -> None:
        """Shade the baseline, if there is one."""
        if self.selector is not None:
            self.selector.set_visible(ends_s is not None)
            if ends_s is not None:
                self.selector.extents = ends_s
            self.draw_idle()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # it scrolls the panel
