"""A figure that was drawn off the window's thread, shown as a picture."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QImage, QPainter, QPixmap
from qtpy.QtWidgets import QLabel, QSizePolicy

LEAST_HEIGHT = 170
"""In pixels. A smaller plot has no room for its labels."""


def rendered(figure: Any, dpi: float) -> np.ndarray:
    """A matplotlib figure's pixels, as RGBA."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(dpi)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


class Picture(QLabel):
    """Fits the room that is left, so a message that takes some does not crop it."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(LEAST_HEIGHT)

    def show_pixels(self, pixels: np.ndarray) -> None:
        """Show what `rendered` gave."""
        height, width, _ = pixels.shape
        image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
        self.setPixmap(QPixmap.fromImage(image))

    def paintEvent(self, event: Any) -> None:
        if (pixmap := self.pixmap()) is None or pixmap.isNull():
            return
        size = pixmap.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)
        place = QRect(QPoint((self.width() - size.width()) // 2, 0), size)
        ratio, smooth = self.devicePixelRatioF(), Qt.TransformationMode.SmoothTransformation
        painter = QPainter(self)
        painter.drawPixmap(place, pixmap.scaled(size * ratio, transformMode=smooth))
        painter.end()
