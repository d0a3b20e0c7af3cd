"""A matplotlib canvas in the colours of napari's theme."""

from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.settings import get_settings
from napari.utils.theme import get_theme


class Chart(FigureCanvasQTAgg):
    """Named axes, laid out as for ``Figure.subplot_mosaic``."""

    def __init__(self, mosaic: Any, **layout: Any) -> None:
        theme = get_theme(get_settings().appearance.theme)
        self._ink, self._paper = theme.text.as_hex(), theme.background.as_hex()
        super().__init__(Figure(layout="constrained", facecolor=self._paper))
        self._axes = self.figure.subplot_mosaic(mosaic, **layout)
        self.setMinimumSize(480, 320)

    def cleared(self, name: str, across: str, up: str, title: str = "") -> Any:
        """One of the axes, emptied and labelled."""
        axes = self._axes[name]
        axes.clear()
        axes.set_facecolor(self._paper)
        axes.spines[:].set_color(self._ink)
        axes.tick_params(colors=self._ink, labelsize=8)
        for label, text in (
            (axes.set_xlabel, across),
            (axes.set_ylabel, up),
            (axes.set_title, title),
        ):
            label(text, color=self._ink, fontsize=9, parse_math=False)
        return axes
