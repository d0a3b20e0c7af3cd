"""The button that fills tissues between the slices on which they are drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from qtpy.QtWidgets import QPushButton

from ..errors import InputError
from . import layers
from .jobs import Runner
from .layer_choices import LayerChoice
from .layer_record import has_depth
from .listener import LayerListener
from .tissue_fields import NO_LABELS

_TIP = "Draw each tissue on its first slice, its last, and a few between. This fills the rest."
_NOTHING = "Nothing to fill: draw a tissue on two slices or more, with blank ones between them."


class FillButton(QPushButton):
    """Shows while the chosen labels have depth. `base` gives the layer that they lie on."""

    def __init__(self, runner: Runner, labels: LayerChoice, base: Callable[[], Any]) -> None:
        super().__init__("Fill between slices", toolTip=_TIP, visible=False)
        self._runner, self._labels, self._base = runner, labels, base
        self._listener = LayerListener(self._offer, "data")
        self.clicked.connect(runner.guarded(self.fill))
        labels.changed.connect(self._labels_chosen)
        runner.later(self._labels_chosen)  # once it is in its form

    def _labels_chosen(self) -> None:
        self._listener.follow([self._labels.layer])
        self._offer()

    def _offer(self, event: Any = None) -> None:
        layer = self._labels.layer
        self.setVisible(layer is not None and has_depth(layer) and self.parent() is not None)

    def fill(self) -> None:
        """Fill every tissue, as one edit that can be undone."""
        layer = self._labels.required(NO_LABELS)
        drawn = _with_positions(layers.to_image(layer), layers.to_image(self._base())).copy()

        def work() -> np.ndarray:
            from ..measure.slices import fill_between_slices

            return fill_between_slices(drawn).values

        def show(filled: np.ndarray) -> None:
            is_new = filled != drawn.values
            if not is_new.any():
                raise InputError(_NOTHING)
            now = layers.to_image(layer).values  # the user may have painted on
            layers.edit_labels(layer, np.where(is_new & (now == drawn.values), filled, now))
            count = np.count_nonzero(is_new.any(axis=(-2, -1)))
            self._runner.say(
                f"Filled {count} slice(s). Where one is wrong: undo, draw it, and fill again."
            )

        self._runner.start(work, show)


def _with_positions(labels: xr.DataArray, image: xr.DataArray) -> xr.DataArray:
    """Labels from a file that states no positions lie on their image frame by frame."""
    if "position" in labels.coords or "position" not in image.coords:
        return labels
    if labels.sizes.get("frame") != image["position"].size:
        return labels
    return labels.assign_coords(position=image["position"].variable)
