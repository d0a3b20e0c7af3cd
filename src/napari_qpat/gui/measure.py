"""The Measure panel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QFileDialog

from ..core.images import described, has_spacing
from ..io.tables import as_text, write_table
from ..io.writing import check_output
from ..measure.table import tissue_table
from . import layers
from .panel import Panel, is_image, is_labels, quantity
from .table_view import TableView
from .widgets import LayerChoice, button, row

_SETTLE_MS = 20
_OF_THE_PLANE = ["frame", "time_s", "position_mm", "wavelength", "wavelength_nm"]


class MeasurePanel(Panel):
    """The table of the plane in view follows the brush; an export covers every plane."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self._followed: Any = None
        self.image = LayerChoice(self.viewer, is_image)
        self.labels = LayerChoice(
            self.viewer, lambda one: is_labels(one) and quantity(one) != "mask"
        )
        self.truth = LayerChoice(self.viewer, is_image, "none")
        self.view = TableView()

        self.form.addRow("Image", self.image)
        self.spacing = self.ask_spacing()
        self.form.addRow(
            "Tissues", row(self.labels, button("New", act(self.new_labels), "Labels to paint on"))
        )
        self.form.addRow("Truth", self.truth)
        self.form.addRow(self.view)
        self.form.addRow(
            row(button("Copy", act(self.copy)), button("Export…", act(self._ask_export)))
        )

        # Labels announce some changes before they are made, so the table waits a moment.
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(act(self._measure))
        for one in (self.image, self.labels, self.truth):
            one.changed.connect(self._choice_changed)
        self.spacing.editingFinished.connect(self._outdated)
        self.viewer.dims.events.current_step.connect(self._outdated)
        self._choice_changed()

    def _outdated(self, event: Any = None) -> None:
        self._timer.start()

    def _choice_changed(self) -> None:
        for event in self._followed or ():
            event.disconnect(self._outdated)
        chosen = filter(None, (self.image.layer, self.labels.layer, self.truth.layer))
        names = ("paint", "set_data", "data", "scale", "translate")
        self._followed = [
            getattr(one.events, name)
            for one in chosen
            for name in names
            if hasattr(one.events, name)
        ]
        for event in self._followed:
            event.connect(self._outdated)
        self._outdated()

    def new_labels(self) -> Any:
        """Add empty labels that lie on the chosen image, ready for the brush."""
        layer = self.image.required("Open a scan or an image first.")
        self.put_in_mm(layer, self.spacing)
        plane = layers.image_of(layer)[(0,) * (layers.image_of(layer).ndim - 2)].reset_coords(
            drop=True
        )
        blank = xr.DataArray(
            np.zeros(plane.shape), plane.coords, plane.dims, attrs=described("labels")
        )
        (labels,) = layers.add(self.viewer, [layers.layer_data(blank, "tissues", layer)])
        labels.mode, labels.opacity = "paint", 0.4
        return labels

    def _job(self, plane: dict[str, int]) -> Callable[[], pd.DataFrame]:
        """The measurement of some planes, which holds a copy of the labels as they are now."""
        layer = self.image.required("Open a scan or an image first.")
        labels = self.labels.required("Make labels with New, and paint the tissues.")
        self.put_in_mm(layer, self.spacing)
        image, known = layers.image_of(layer), layers.about(layer)
        whole = (
            known.result.assign_coords(y=image["y"], x=image["x"])
            if known and known.result
            else image
        )
        overlays = [layers.overlay_of(one, layer) for one in (labels, self.truth.layer) if one]
        measured, regions, *truth = (
            one.isel(plane, missing_dims="ignore") for one in (whole, *overlays)
        )
        regions = regions.copy()
        return lambda: tissue_table(measured, regions, *truth)

    def _measure(self) -> None:
        layer = self.image.layer
        self.show_row(self.spacing, layer is not None and not has_spacing(layers.image_of(layer)))
        if layer is None or self.labels.layer is None:
            self.view.table = pd.DataFrame()
            return
        try:
            job = self._job(layers.current_plane(self.viewer, layer))
        finally:
            self.view.setEnabled(False)  # until its numbers are current again
        self.runner.start(job, self._show, queue=True)

    def _show(self, table: pd.DataFrame) -> None:
        self.view.table = table.drop(columns=_OF_THE_PLANE, errors="ignore")
        self.view.setEnabled(True)
        self.runner.say(f"tMRE {table['mre'].mean():.3f}" if "mre" in table and len(table) else "")

    def copy(self) -> None:
        """Put the table of every plane on the clipboard, with its header."""
        self.runner.start(
            self._job({}), lambda table: QApplication.clipboard().setText(as_text(table, "\t"))
        )

    def _ask_export(self) -> None:
        path, _ = QFileDialog.getSaveFileName(
            self, "Export the table", "tissues.csv", "CSV (*.csv)"
        )
        if path:
            self.export(path)

    def export(self, path: str) -> None:
        """Write the table of every plane."""
        job, out = self._job({}), check_output(path, (".csv",))
        self.runner.start(
            lambda: write_table(job(), out), lambda _: self.runner.say(f"Wrote {out}.")
        )
