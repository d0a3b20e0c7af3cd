"""The Infer panel."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from ..data.history import describe_provenance, read_provenance
from ..data.images import quantity_attrs
from ..errors import InputError
from ..learning.card import CHECKPOINT_SUFFIXES, SUFFIX, model_path, read_card, shipped_models
from ..settings.absorption import InferSettings, InvertSettings
from ..settings.base import default
from . import layers, placement
from .fields import Menu
from .forms import SettingsForm
from .layer_choices import LayerChoice
from .layer_record import (
    is_image,
    is_labels,
    layer_provenance,
    layer_quantity,
    marks_tissues,
    read_record,
    update_attrs,
)
from .panel import Panel
from .pixel_size import PixelSizeRow
from .results import result_layers
from .uncertainty import UncertaintySection
from .widgets import ask_open, button, folded, note, row

PHYSICS = "physics"
"""The value, in the menu of models, of the inversion."""
trained_models: list[str] = []
"""Models that were trained since napari started, for an Infer panel that opens later."""
_INPUT_QUANTITIES = ("pressure", "modulated", "envelope")


class InferPanel(Panel):
    """From an image to µa or structure, its standard deviation, and the mask that was used."""

    key = "infer"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.image = LayerChoice(self.viewer, _is_input, label="Image")
        self.quantity = Menu(_INPUT_QUANTITIES, "not stated: choose", label="It holds")
        models = {name: name for name in shipped_models()} | {PHYSICS: "physics (no network)"}
        models |= {path: path for path in trained_models}
        self.model = Menu(models, value=default(InferSettings, "model"), label="Model")
        self.assumes = note()
        self.mask = LayerChoice(
            self.viewer, is_labels, "find it", label="Mask", tooltip="Where the sample is"
        )
        self.labels = LayerChoice(
            self.viewer, marks_tissues, label="Labels", tooltip="Those that the tables below name"
        )
        self.options = SettingsForm([InferSettings, InvertSettings], skip=("model",))
        self.options.insert_before("known_mua", self.labels)
        self._priors = folded("What you know", self.options)
        self.uncertainty = UncertaintySection(self)

        self.form.add_field(self.image)
        self.spacing = PixelSizeRow(self.viewer, self.form)
        self.form.add_field(self.quantity)
        self.form.add_field(self.model, button("Open…", act(self._open_model)))
        self.form.addRow(self.assumes)
        self.form.add_field(self.mask)
        self.form.addRow(self._priors)
        self.form.addRow(row(self.keep, button("Estimate", act(self.run))))
        self.form.addRow(self.uncertainty)
        self.add_device_hint()

        self.image.changed.connect(self._image_chosen)
        self.model.changed.connect(act(self._model_chosen))
        self._image_chosen()
        act(self._model_chosen)()

    def saved_fields(self) -> dict[str, Any]:
        return {
            "image": self.image,
            "spacing_mm": self.spacing.field,
            "quantity": self.quantity,
            "model": self.model,
            "mask": self.mask,
            "labels": self.labels,
            "keep": self.keep,
            "truth": self.uncertainty.truth,
        } | self.options.fields

    def _image_chosen(self) -> None:
        layer = self.image.layer
        self.spacing.show_for(layer)
        self.form.show_row(self.quantity, layer is not None and layer_quantity(layer) is None)
        self.quantity.value = None
        self.mask.layer = None  # one image's outline must not be used for the next
        probe = None if layer is None else layer_provenance(layer).acquisition.summary
        if probe and self.model.value in ("ring", "visibility"):
            self.model.value = "visibility" if probe.linear else "ring"

    def _open_model(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in (SUFFIX, *CHECKPOINT_SUFFIXES))
        ask_open(self, "Open a model", f"Models ({patterns})", self.model.offer)

    def _step(self) -> type[InferSettings] | type[InvertSettings]:
        return InvertSettings if self.model.value == PHYSICS else InferSettings

    def _model_chosen(self) -> None:
        self.options.show_for(self._step())
        if self._step() is InvertSettings:
            self.assumes.setText(
                "Solves the transport of light. It needs µs′, and a nearly ideal image."
            )
            self._priors.expand(animate=False)
            return
        self.assumes.clear()
        card = read_card(model_path(self.model.value))
        data = "measured data" if card.seen_measured_data else "simulations only"
        self.assumes.setText(f"Assumes {card.assumes}. Trained on {data}.")

    def settings(self) -> InferSettings | InvertSettings:
        """What is filled in."""
        if self._step() is InvertSettings:
            return InvertSettings(**self.options.values(InvertSettings))
        return InferSettings(model=self.model.value, **self.options.values(InferSettings))

    def _state_quantity(self, layer: Any) -> None:
        if layer_quantity(layer) is not None:
            return
        if self.quantity.value is None:
            raise InputError(f"{layer.name} does not say what it holds; choose that above.")
        update_attrs(layer, quantity_attrs(self.quantity.value))
        self.form.show_row(self.quantity, False)

    def run(self) -> None:
        """Estimate for the chosen layer. Of a scan, the model gets the image that it needs."""
        layer, settings = self.image.required("Open a scan or an image first."), self.settings()
        self.spacing.apply(layer)
        self._state_quantity(layer)
        image, scan = layers.to_image(layer), read_record(layer).scan
        mask = _overlay_now(self.mask.layer, layer)
        names_labels = settings.known_mua or settings.grueneisen
        labels = _overlay_now(self.labels.layer, layer) if names_labels else None

        def work() -> xr.Dataset:
            from ..pipeline.model_input import redone_for
            from ..quantification.estimate import estimate

            source = image
            if scan is not None and isinstance(settings, InferSettings):
                source = redone_for(image, scan, settings.model)
            return estimate(source, settings, mask, labels)

        self.runner.start(work, lambda result: self._show(result, layer, image, mask is not None))

    def _show(
        self, result: xr.Dataset, source: Any, image: xr.DataArray, mask_given: bool
    ) -> Iterator[None]:
        like = source if result["estimate"].shape == image.shape else None
        *maps, outline = result_layers(result, source.name, like)
        shown = yield from self.show_results(maps)
        message = _summary(result)
        if not mask_given and not result["mask"].all():
            (mask,) = yield from self.show_results([outline])
            if self.image.layer == source:
                self.mask.layer = mask
            message += " If its outline is wrong, paint on the mask and estimate again."
        self.uncertainty.follow(shown[-1])
        self.runner.say(message)


def _is_input(layer: Any) -> bool:
    return is_image(layer) and layer_quantity(layer) in (None, *_INPUT_QUANTITIES)


def _overlay_now(layer: Any, base: Any) -> xr.DataArray | None:
    """A copy of a mask or labels, which later strokes of the brush leave as it is."""
    return None if layer is None else placement.to_overlay(layer, base).copy()


def _summary(result: xr.Dataset) -> str:
    facts = describe_provenance(read_provenance(result["estimate"]))
    share = float(result["reliable"].sum() / result["mask"].sum())
    if result["estimate"].attrs["quantity"] == "absorption":
        what = f"µa in 1/mm, with its scale {facts['scale']}"
    else:
        what = "Structure, not µa"
    return f"{what}; made on {facts['device']}. {share:.0%} of the sample is reliable."
