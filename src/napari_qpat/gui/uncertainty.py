"""An estimate's uncertainty: hiding unstable pixels, and comparing with repeats or a truth."""

from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget
from superqt import QLabeledDoubleSlider

from ..data.positions import frames_by_position
from ..errors import InputError
from ..measure.comparison import absolute_error, spread_over_repeats
from ..quantification.result import hide_unstable
from ..reporting.display import reliable_only
from ..settings.selection import ThresholdSettings
from . import layers, placement
from .layer_record import is_photoacoustic, update_record
from .overlay_choice import OverlayChoice
from .panel import Panel
from .widgets import FormLayout, button, row


class UncertaintySection(QWidget):
    """Acts on the estimate that its panel made last."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel, act = panel, panel.runner.guarded
        self._layer: Any = None
        self._result: Any = None
        self.limit = QLabeledDoubleSlider(Qt.Orientation.Horizontal)
        self.limit.setRange(0, 1)
        max_std = ThresholdSettings.model_fields["max_std"]
        self.limit.setToolTip(f"{max_std.description} The table leaves the others out too.")
        self.truth = OverlayChoice(
            panel.viewer, is_photoacoustic, lambda: self._layer, "choose a truth"
        )
        self._against_truth = row(self.truth, button("Show error", act(self.show_error)))
        layout = FormLayout(self)
        layout.addRow(max_std.title, self.limit)
        self._over_frames = button(
            "Show std over frames", act(self.show_repeats), "For repeated acquisitions"
        )
        layout.addRow(self._over_frames)
        layout.addRow(self._against_truth)
        self.limit.valueChanged.connect(act(self._hide_unstable))
        self.hide()

    def follow(self, layer: Any) -> None:
        """Turn to a new estimate."""
        self._layer = None
        self.limit.setValue(1)
        self._layer, self._result = layer, layers.to_measured(layer)
        self.truth.follow()
        slices = frames_by_position(self._result["estimate"])
        self._over_frames.setVisible(any(len(frames) > 1 for frames in slices))
        self._against_truth.setVisible(self._result["estimate"].attrs["quantity"] == "structure")
        self.show()

    def _estimate(self) -> Any:
        if self._layer not in self._panel.viewer.layers:
            raise InputError("The estimate's layer was deleted; estimate again.")
        return self._result["estimate"]

    def _hide_unstable(self) -> None:
        if (layer := self._layer) is None:
            return
        self._estimate()
        whole, limit = self._result, self.limit.value()

        def work() -> Any:
            result = hide_unstable(whole, limit)
            return result, reliable_only(result, "estimate").values

        def show(outcome: Any) -> None:
            if self._result is not whole:  # the layer shows a newer estimate by now
                return
            result, values = outcome
            update_record(layer, result=result)
            layers.show_values(layer, values)

        self._panel.runner.start(work, show, queue=True)

    def _add(self, make: Any, name: str) -> None:
        layer, panel = self._layer, self._panel
        panel.runner.start(
            make,
            lambda image: panel.show_results(
                [layers.layer_data(image, f"{layer.name} {name}", layer)]
            ),
        )

    def show_repeats(self) -> None:
        """Add the standard deviation over the frames."""
        estimate = self._estimate()
        self._add(lambda: spread_over_repeats(estimate), "std over frames")

    def show_error(self) -> None:
        """Add the absolute error against the chosen truth."""
        estimate = self._estimate()
        truth = placement.to_overlay(
            self.truth.required("Choose the truth's layer first."), self._layer
        )
        self._add(lambda: absolute_error(estimate, truth), "error")
