"""The Infer panel."""

from typing import Any

import xarray as xr
from qtpy.QtWidgets import QFileDialog

from ..core.errors import InputError
from ..core.images import described, has_spacing
from ..core.settings import InferSettings, default
from ..learning.card import SUFFIX, model_path, read_card, shipped_models
from . import layers
from .panel import Panel, is_image, is_labels, quantity
from .widgets import LayerChoice, SettingsForm, button, choice, note, row

_UNSTATED = "not stated: choose"
_INPUTS = ("pressure", "modulated", "envelope")


class InferPanel(Panel):
    """From an image to µa, its standard deviation, and the medium that was used."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.image = LayerChoice(
            self.viewer, lambda one: is_image(one) and quantity(one) in (None, *_INPUTS)
        )
        self.quantity = choice([_UNSTATED, *_INPUTS])
        self.model = choice(shipped_models())
        self.model.setCurrentText(default(InferSettings, "model"))
        self.assumes = note()
        self.medium = LayerChoice(self.viewer, is_labels, "find it")
        self.options = SettingsForm([InferSettings], skip=("model",))

        self.form.addRow("Image", self.image)
        self.spacing = self.ask_spacing()
        self.form.addRow("It holds", self.quantity)
        self.form.addRow("Model", row(self.model, button("Open…", act(self._open_model))))
        self.form.addRow(self.assumes)
        self.form.addRow("Medium", self.medium)
        self.add_section("Options", self.options)
        self.form.addRow(button("Estimate", act(self.run)))

        self.image.changed.connect(self._image_chosen)
        self.model.currentTextChanged.connect(act(self._model_chosen))
        self._image_chosen()
        act(self._model_chosen)()

    def _image_chosen(self) -> None:
        layer = self.image.layer
        self.show_row(self.spacing, layer is not None and not has_spacing(layers.image_of(layer)))
        self.show_row(self.quantity, layer is not None and quantity(layer) is None)
        self.quantity.setCurrentIndex(0)
        self.medium.layer = None  # one image's outline must not be used for the next

    def _open_model(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Open a model", filter=f"Models (*{SUFFIX})")
        if path:
            self.model.addItem(path)
            self.model.setCurrentText(path)

    def _model_chosen(self) -> None:
        self.assumes.setText(f"Assumes {read_card(model_path(self.model.currentText())).assumes}.")

    def run(self) -> None:
        """Estimate µa for the chosen layer."""
        layer = self.image.required("Open a scan or an image first.")
        options = InferSettings(
            model=self.model.currentText(), **self.options.values(InferSettings)
        )
        self.put_in_mm(layer, self.spacing)
        if quantity(layer) is None:
            if self.quantity.currentText() == _UNSTATED:
                raise InputError(f"{layer.name} does not say what it holds; choose that above.")
            layers.set_quantity(layer, described(self.quantity.currentText()))
            self.show_row(self.quantity, False)
        image = layers.image_of(layer)
        mask = self.medium.layer and layers.overlay_of(self.medium.layer, layer).copy()

        def work() -> xr.Dataset:
            from ..learning.model import load_model

            return load_model(options.model, options.device).predict(image, mask, options.samples)

        def show(result: xr.Dataset) -> None:
            new = layers.result_layers(result, layer.name, layer)
            added = layers.add(self.viewer, new if mask is None else new[:-1])
            if mask is None and self.image.layer == layer:
                self.medium.layer = added[-1]
            share = float(result["reliable"].sum() / result["mask"].sum())
            self.runner.say(
                f"µa in 1/mm, made on {result['estimate'].attrs['device']}. {share:.0%} of the "
                "medium is reliable. If its outline is wrong, paint on it and estimate again."
            )

        self.runner.start(work, show)
