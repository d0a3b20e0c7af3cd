"""The Infer panel."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from ..data.history import read_provenance
from ..data.images import has_spacing, quantity_attrs
from ..errors import InputError
from ..learning.card import CHECKPOINT_SUFFIXES, SUFFIX, model_path, read_card, shipped_models
from ..settings.absorption import InferSettings, InvertSettings
from ..settings.base import default
from . import layers, placement
from .choices import LayerChoice
from .forms import SettingsForm
from .panel import Panel, is_image, is_labels, quantity
from .trust import TrustSection
from .widgets import ask_open, button, choice, note, row

PHYSICS = "physics (no network)"
offered: list[str] = []
"""Models that were trained since napari started, for an Infer panel that opens later."""
_UNSTATED = "not stated: choose"
_INPUTS = ("pressure", "modulated", "envelope")


class InferPanel(Panel):
    """From an image to µa or structure, its standard deviation, and the medium that was used."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.image = LayerChoice(
            self.viewer, lambda one: is_image(one) and quantity(one) in (None, *_INPUTS)
        )
        self.quantity = choice([_UNSTATED, *_INPUTS])
        self.model = choice([*shipped_models(), PHYSICS, *dict.fromkeys(offered)])
        self.model.setCurrentText(default(InferSettings, "model"))
        self.assumes = note()
        self.medium = LayerChoice(self.viewer, is_labels, "find it")
        self.labels = LayerChoice(
            self.viewer, lambda one: is_labels(one) and quantity(one) != "mask"
        )
        self.options = SettingsForm([InferSettings, InvertSettings], skip=("model",))
        self.options.layout().insertRow(0, "Labels", self.labels)
        self.trust = TrustSection(self)

        self.form.addRow("Image", self.image)
        self.spacing = self.ask_spacing()
        self.form.addRow("It holds", self.quantity)
        self.form.addRow("Model", row(self.model, button("Open…", act(self._open_model))))
        self.form.addRow(self.assumes)
        self.form.addRow("Medium", self.medium)
        self._known = self.add_section("What you know", self.options)
        self.form.addRow(row(self.keep, button("Estimate", act(self.run))))
        self.form.addRow(self.trust)
        self.add_device_hint()

        self.image.changed.connect(self._image_chosen)
        self.model.currentTextChanged.connect(act(self._model_chosen))
        self._image_chosen()
        act(self._model_chosen)()

    def _image_chosen(self) -> None:
        layer = self.image.layer
        self.show_row(self.spacing, layer is not None and not has_spacing(layers.to_image(layer)))
        self.show_row(self.quantity, layer is not None and quantity(layer) is None)
        self.quantity.setCurrentIndex(0)
        self.medium.layer = None  # one image's outline must not be used for the next
        probe = read_provenance(layer and layers.about(layer)).acquisition.summary
        if probe and self.model.currentText() in ("ring", "visibility"):
            self.model.setCurrentText("visibility" if probe.linear else "ring")

    def _open_model(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in (SUFFIX, *CHECKPOINT_SUFFIXES))
        ask_open(self, "Open a model", f"Models ({patterns})", self.offer)

    def offer(self, path: str) -> None:
        """Add a model file to the list, and choose it."""
        if self.model.findText(path) < 0:
            self.model.addItem(path)
        self.model.setCurrentText(path)

    def _step(self) -> type[InferSettings] | type[InvertSettings]:
        return InvertSettings if self.model.currentText() == PHYSICS else InferSettings

    def _model_chosen(self) -> None:
        self.options.show_for(self._step())
        if self._step() is InvertSettings:
            self.assumes.setText(
                "Solves the transport of light. It needs µs′, and a nearly ideal image."
            )
            self._known.expand(animate=False)
            return
        card = read_card(model_path(self.model.currentText()))
        data = "measured data" if card.seen_measured_data else "simulations only"
        self.assumes.setText(f"Assumes {card.assumes}. Trained on {data}.")

    def run(self) -> None:
        """Estimate for the chosen layer. Of a scan, the model gets the image that it needs."""
        layer, step = self.image.required("Open a scan or an image first."), self._step()
        model = {"model": self.model.currentText()} if step is InferSettings else {}
        options = step(**model, **self.options.values(step))
        self.put_in_mm(layer, self.spacing)
        if quantity(layer) is None:
            if self.quantity.currentText() == _UNSTATED:
                raise InputError(f"{layer.name} does not say what it holds; choose that above.")
            layers.set_quantity(layer, quantity_attrs(self.quantity.currentText()))
            self.show_row(self.quantity, False)
        image, scan = layers.to_image(layer), getattr(layers.about(layer), "scan", None)
        named = self.labels.layer if options.known_mua or options.grueneisen else None
        mask, labels = (
            one and placement.to_overlay(one, layer).copy() for one in (self.medium.layer, named)
        )

        def work() -> xr.Dataset:
            from ..pipeline.model_input import redone_for
            from ..quantification.estimate import estimate

            source = redone_for(image, scan, model["model"]) if scan and model else image
            return estimate(source, options, mask, labels)

        def show(result: xr.Dataset) -> Iterator[None]:
            same_pixels = result["estimate"].shape == image.shape
            new = layers.result_layers(result, layer.name, layer if same_pixels else None)
            if mask is not None or result["mask"].all():
                new.pop()
            added = yield from self.show_results(new)
            outlined = is_labels(added[-1])
            if outlined and self.image.layer == layer:
                self.medium.layer = added[-1]
            self.trust.follow(added[-1 - outlined])
            self.runner.say(
                _summary(result)
                + " If its outline is wrong, paint on it and estimate again." * outlined
            )

        self.runner.start(work, show)


def _summary(result: xr.Dataset) -> str:
    attrs, share = result["estimate"].attrs, float(result["reliable"].sum() / result["mask"].sum())
    what = (
        f"µa in 1/mm, with its scale {attrs['scale']}" if "scale" in attrs else "Structure, not µa"
    )
    return f"{what}; made on {attrs['device']}. {share:.0%} of the medium is reliable."
