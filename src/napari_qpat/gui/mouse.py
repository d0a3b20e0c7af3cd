"""What the tools ask of napari's events of the mouse."""

from typing import Any

import numpy as np

LEFT_BUTTON, RIGHT_BUTTON = 1, 2
ONLY_SLICES = "This tool marks slices of y and x; click its button to go back to them."
_CLICK_PIXELS = 4
"""A press that moves further on the screen is a drag."""


def is_click(start: np.ndarray, event: Any) -> bool:
    """Whether the mouse is still where it was pressed, on the screen."""
    return bool(abs(np.array(event.pos) - start).max() < _CLICK_PIXELS)


def pixel_under(layer: Any, event: Any) -> tuple[int, int]:
    """The ``(row, column)`` of a layer under the mouse, which may be beyond its edges."""
    row, column = np.round(layer.world_to_data(event.position)[-2:]).astype(int).tolist()
    return row, column
