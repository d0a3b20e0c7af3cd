"""A falling curve, light enough to redraw at every step of a solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from .widgets import ACCENT

_MOST_POINTS = 300


class Curve(QWidget):
    """Positive values against their number, on a logarithmic axis."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.values = np.empty(0)
        self.setFixedHeight(90)
        self.hide()

    def show_values(self, values: Sequence[float]) -> None:
        """Draw these values; with fewer than two, hide."""
        self.values = np.array(values)
        self.setVisible(len(values) > 1)
        self.update()

    def paintEvent(self, event: Any) -> None:
        if len(self.values) < 2:
            return
        parts = np.array_split(self.values, min(len(self.values), _MOST_POINTS))
        means = np.array([part.mean() for part in parts])
        heights = np.log(np.maximum(means, 1e-12))
        y = 4 + (heights.max() - heights) / (np.ptp(heights) or 1) * (self.height() - 8)
        x = np.linspace(2, self.width() - 2, len(y))
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        text = f"{self._name} {means[-1]:.3g} after {len(self.values)} steps"
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignTop, text)
        painter.setPen(QPen(QColor(ACCENT), 2))
        painter.drawPolyline(QPolygonF([QPointF(*point) for point in zip(x, y, strict=True)]))
        painter.end()
