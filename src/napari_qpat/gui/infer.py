"""The Infer panel."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import xarray as xr
from magicgui.widgets import CheckBox

from ..data.history import describe_provenance, read_provenance
from ..data.images import quantity_attrs
from ..errors import InputError, warn
from ..learning.card import CHECKPOINT_SUFFIXES, SUFFIX, model_path, read_card, shipped_models
from ..settings.absorption import INPUT_QUANTITIES, InferSettings, InvertSettings
from ..settings.base import default
from . import layers, placement
from .fields import Menu
from .forms import SettingsForm, make_field
from .layer_choices import LayerChoice
from .layer_record import (
    is_image,
    is_labels,
    layer_provenance,
    layer_quantity,
    read_record,
    update_attrs,
)
from .listener import LayerListener
from .overlay_choice import OverlayChoice
from .ownership import layer_positions, own_scan, require_every_slice, scan_identity, serves
from .panel import Panel, dock_panel, is_unpainted
from .pins import Pins
from .pixel_size import PixelSizeRow
from .results import result_layers
from .scan_choice import why_no_fit
from .uncertainty import UncertaintySection
from .widgets import ask_open, button, folded, main_button, note, row

PHYSICS = "physics"
"""The value, in the menu of models, of the inversion."""
trained_models: list[str] = []
"""Models that were trained since napari started, for an Infer panel that opens later."""
_USE_QUANTIFY = "A ring's scan is best measured by a fit to its signals."
_MASK_FOR_KEY = "qpat_mask_for"
"""Of a mask: the `_fingerprint` of the image that it was found in or, if painted, last used for."""


class InferPanel(Panel):
    """From an image to µa or structure, its standard deviation, and the mask that was used."""

    key = "infer"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.image = LayerChoice(self.viewer, _is_input, label="Image")
        self.quantity = Menu(INPUT_QUANTITIES, "not stated: choose", label="The image shows")
        models = {name: name for name in shipped_models()} | {PHYSICS: "physics (no network)"}
        models |= {path: path for path in trained_models}
        self.model = Menu(models, value=default(InferSettings, "model"), label="Model")
        self.assumes = note()
        self.options = SettingsForm(
            [InferSettings, InvertSettings],
            skip=("model", "known_mua", "known_at_nm", "center_frequency_mhz"),
        )
        self.frequency = make_field(InferSettings, "center_frequency_mhz")
        self._takes_frequency = False
        self.mask = OverlayChoice(
            self.viewer,
            is_labels,
            lambda: self.image.layer,
            "find it automatically",
            returns=False,
            label="Sample's mask",
            tooltip="Where the sample is",
        )
        self.pins = Pins(self.viewer, self.image, self.options)
        self.labels = self.pins.labels
        self._redrawn = LayerListener(self._image_redrawn, "data")
        self.options.insert_before("grueneisen", self.labels)
        self.fit_labels = CheckBox(
            text="Fit each painted tissue",
            tooltip="With ring: one µa for each, as when one pins the scale",
        )
        self.options.insert_before("grueneisen", self.fit_labels)
        self.options.insert_before("grueneisen", self.pins.pinned)
        self.to_quantify = row(note(_USE_QUANTIFY), button("Quantify", act(self._go_to_quantify)))
        self._priors = folded("What you know", self.options)
        self.uncertainty = UncertaintySection(self)

        self.form.add_field(self.image)
        self.form.addRow(self.to_quantify)
        self.spacing = PixelSizeRow(self.viewer, self.form)
        self.form.add_field(self.quantity)
        self.form.add_field(self.model, button("Open…", act(self._open_model)))
        self.form.addRow(self.assumes)
        self.form.add_field(self.frequency)
        self.form.add_field(self.mask)
        self.form.addRow(self._priors)
        self.foot.addRow(row(self.keep, main_button("Estimate", act(self.run))))
        self.foot.addRow(self.uncertainty)
        # With room for its bar, or Stop would take the place of Estimate under the mouse.
        self.runner.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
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
            "center_frequency_mhz": self.frequency,
            "mask": self.mask,
            "labels": self.labels,
            "pinned": self.pins.pinned,
            "fit_labels": self.fit_labels,
            "keep": self.keep,
            "truth": self.uncertainty.truth,
        } | self.options.fields

    def _image_chosen(self) -> None:
        layer = self.image.layer
        self.spacing.show_for(layer)
        self.form.show_row(self.quantity, layer is not None and layer_quantity(layer) is None)
        self.quantity.value = self.frequency.value = None  # the next image may be another probe's
        self.mask.offer(None)  # one image's outline must not be used for the next
        self._take_own_mask()
        self._redrawn.follow([layer])
        self.to_quantify.setVisible(self._ring_scan() is not None)
        probe = None if layer is None else layer_provenance(layer).acquisition.summary
        if probe and self.model.value in ("ring", "visibility"):
            self.model.value = "visibility" if probe.linear else "ring"

    def _ring_scan(self) -> Any:
        """The layer with the chosen image's signals, if they can be fitted."""
        if (layer := self.image.layer) is None:
            return None
        for one in (layer, *self.viewer.layers):
            scan = read_record(one).scan
            if scan is not None and scan.checksum == own_scan(layer) and not why_no_fit(scan):
                return one
        return None

    def _go_to_quantify(self) -> None:
        panel = dock_panel(self.viewer, "Quantify")
        if (layer := self._ring_scan()) is not None:
            panel.scan.layer = layer

    def _image_redrawn(self, event: Any) -> None:
        """A mask that was found, and not corrected, is found again in the new image."""
        if self.mask.layer is not None and is_unpainted(self.mask.layer):
            self.mask.offer(None)
        self._take_own_mask()

    def _take_own_mask(self) -> None:
        """Go back to the image's newest mask, so that a correction outlasts a look elsewhere."""
        self.mask.follow()
        if (layer := self.image.layer) is None or self.mask.layer is not None:
            return
        fingerprint = _fingerprint(layer, layers.to_image(layer))
        own = [one for one in self.viewer.layers if one.metadata.get(_MASK_FOR_KEY) == fingerprint]
        if own:
            self.mask.offer(own[-1].name)

    def _open_model(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in (SUFFIX, *CHECKPOINT_SUFFIXES))
        ask_open(self, "Open a model", f"Models ({patterns})", self.model.offer)

    def _step(self) -> type[InferSettings] | type[InvertSettings]:
        return InvertSettings if self.model.value == PHYSICS else InferSettings

    def _model_chosen(self) -> None:
        self.options.show_for(self._step())
        self._offer_frequency(False)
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
        self._offer_frequency(card.task == "structure" and card.pixel_wavelengths is not None)

    def _offer_frequency(self, offered: bool) -> None:
        self._takes_frequency = offered
        self.form.show_row(self.frequency, offered)

    def settings(self) -> InferSettings | InvertSettings:
        """What is filled in."""
        pins = self.pins.settings(placement.wavelength_in_view(self.viewer, self.image.layer))
        if self._step() is InvertSettings:
            return InvertSettings(**pins, **self.options.values(InvertSettings))
        return InferSettings(
            model=self.model.value,
            center_frequency_mhz=self.frequency.value if self._takes_frequency else None,
            **pins,
            **self.options.values(InferSettings),
        )

    def _state_quantity(self, layer: Any) -> None:
        if layer_quantity(layer) is not None:
            return
        if self.quantity.value is None:
            raise InputError(f"{layer.name} does not say what it holds; choose that above.")
        update_attrs(layer, quantity_attrs(self.quantity.value))
        self.form.show_row(self.quantity, False)

    def run(self) -> None:
        """Estimate for the chosen layer. Of a scan, the model gets the image that it needs."""
        layer = self.image.required("Open a scan or an image first.")
        require_every_slice(layer.name, layer.metadata)
        self._require_slices(layer)
        self.spacing.apply(layer)
        self._state_quantity(layer)
        self.mask.follow()
        self.labels.follow()
        settings = self.settings()
        image, scan = layers.to_image(layer), read_record(layer).scan
        given = self._given_mask(layer)
        if given is not None and not is_unpainted(given):
            given.metadata[_MASK_FOR_KEY] = _fingerprint(layer, image)
        mask = _overlay_now(given, layer)
        uses_labels = self.fit_labels.value or settings.known_mua or settings.grueneisen
        labels = _overlay_now(self.labels.layer, layer) if uses_labels else None
        notes = self._notes(layer)

        def work() -> xr.Dataset:
            from ..pipeline.model_input import redone_for
            from ..quantification.estimate import estimate

            for text in notes:
                warn(text)
            source = image
            if scan is not None and isinstance(settings, InferSettings):
                source = redone_for(image, scan, settings.model)
            return estimate(source, settings, mask, labels)

        self.runner.start(work, partial(self._show, layer, image, mask is not None))

    def _require_slices(self, layer: Any) -> None:
        """Refuse a volume before any of it is reconstructed."""
        from ..quantification.slice_by_slice import require_slices

        name = "the inversion" if self.model.value == PHYSICS else f"the model {self.model.value}"
        require_slices(layers.to_image(layer), name)

    def _given_mask(self, layer: Any) -> Any:
        """The chosen mask, unless it is just as it was found in this layer.

        That one is found again, or a recipe would hold this animal's outline for the whole study.
        """
        mask = self.mask.layer
        if mask is None or not is_unpainted(mask) or placement.is_displaced(mask, layer):
            return mask
        is_its_own = mask.metadata.get(_MASK_FOR_KEY) == _fingerprint(layer, layers.to_image(layer))
        return None if is_its_own else mask

    def _notes(self, layer: Any) -> list[str]:
        mask, scan = self.mask.layer, scan_identity(layer)
        if mask is None or all(serves(mask, scan, [one]) for one in set(layer_positions(layer))):
            return []
        return [f"{mask.name} is not for all slices, so the others are left blank."]

    def _show(
        self, source: Any, image: xr.DataArray, mask_given: bool, result: xr.Dataset
    ) -> Iterator[None]:
        # The layer may show another slice or field by now.
        now, made_from = layers.to_image(source), _fingerprint(source, image)
        is_current = now.coords.equals(image.coords)
        like = source if is_current and result["estimate"].shape == image.shape else None
        *maps, outline = result_layers(result, source.name, like)
        if like is None:
            for layer in (*maps, outline):
                layer.options["affine"] = placement.moved_by(source)
        shown = yield from self.show_results(maps)
        message = _summary(result)
        if not mask_given and not result["mask"].all():
            (mask,) = yield from self.show_results([outline])
            mask.metadata[_MASK_FOR_KEY] = made_from
            is_wanted = self.mask.layer is None or is_unpainted(self.mask.layer)
            is_same_image = is_current and _fingerprint(source, now) == made_from
            if is_wanted and is_same_image and self.image.layer == source:
                self.mask.offer(mask.name)
            message += " If its outline is wrong, paint on the mask and estimate again."
        self.uncertainty.follow(shown[-1])
        self.runner.say(message)


def _is_input(layer: Any) -> bool:
    return is_image(layer) and layer_quantity(layer) in (None, *INPUT_QUANTITIES)


def _fingerprint(layer: Any, image: xr.DataArray) -> str:
    """A text that tells one image of a layer from any other, without computing a plane."""
    made = zlib.crc32(read_provenance(image).model_dump_json().encode())
    return f"{scan_identity(layer)} {made}"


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
