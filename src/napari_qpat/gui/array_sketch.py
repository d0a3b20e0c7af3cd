"""Drawings of a probe's elements beside the field that is imaged."""

from typing import Any

import numpy as np
from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from ..data.grid import Grid
from ..data.probe import Probe
from .chart import Chart
from .widgets import ACCENT

_FIRST = "#f0b030"
_MOST_DOTS = 4096
"""Of a larger array, so many elements are drawn, chosen at random."""
_ARROWS = 12


def draw_array(axes: Any, probe: Probe, field: Any = None, plane: str = "xy") -> None:
    """The elements as they are seen on a plane of two axes, the second of which points down.

    `field` has the lowest and highest place in mm along each axis, by its letter.
    """
    columns = ["xyz".index(axis) for axis in plane]
    places = probe.positions_mm[:, columns]
    some = np.random.default_rng(0).permutation(len(probe))[:_MOST_DOTS]
    axes.plot(*places[some].T, ".", color=ACCENT, markersize=3)
    if probe.is_planar:  # this shows which way they are numbered
        axes.plot(*places[: len(probe) // 10 + 1].T, color=_FIRST)
    elif probe.states_facing:
        facing = probe.directions[some[:_ARROWS]][:, columns]
        axes.quiver(*places[some[:_ARROWS]].T, *facing.T, angles="xy", color=ACCENT, scale=12)
    axes.plot(*places[0], "*", color=_FIRST, markersize=11)
    if field is not None:
        across, down = (np.array(field[axis]) for axis in plane)
        axes.fill(across[[0, 1, 1, 0]], down[[0, 0, 1, 1]], color="gray", alpha=0.3)
    axes.set_aspect("equal", "datalim")
    axes.yaxis.set_inverted(True)


class ArrayWindow(QDialog):
    """A 3-D array and its volume, from three sides."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.chart = Chart([["xy", "xz", "yz"]])
        QVBoxLayout(self).addWidget(self.chart)
        self.resize(1000, 400)

    def show_array(self, probe: Probe, grid: Grid) -> None:
        """Draw the elements, with the first as a star, and the volume in grey."""
        self.setWindowTitle(f"{probe}; the star is channel 0, and the volume is grey")
        field = {name[0]: edges for name, edges in grid.edges_mm.items()}
        for plane, along in (("xy", "z"), ("xz", "y"), ("yz", "x")):
            across, down = (f"{axis} (mm)" for axis in plane)
            draw_array(
                self.chart.cleared(plane, across, down, f"Seen along {along}"), probe, field, plane
            )
        self.chart.draw_idle()
