"""The Measure panel's unmixing: each tissue's sO₂ as it is painted, and maps on request."""

from collections.abc import Callable
from typing import Any

import xarray as xr
from magicgui.widgets import CheckBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ..data.positions import has_frames_along_z
from ..data.quantity_names import in_symbols
from ..optics.spectra import DYES, built_in_spectra
from ..settings.base import default
from ..settings.unmixing import UnmixSettings
from .fields import Checks
from .forms import SettingsForm
from .table_view import TableView
from .widgets import Notice, button, folded, main_button, row

_ADVICE = {
    "pressure": "Under a handheld probe, signed pressure averages to almost 0 over a vessel. Find "
    "sO₂ in Quantify, which corrects for the light; for a dye, unmix the envelope.",
    "envelope": "The envelope serves for dyes. For sO₂, Quantify corrects for the skin and light.",
}
"""For a handheld probe's image, by its quantity."""


class UnmixTab(QWidget):
    """The settings of unmixing, and the table of the frame in view."""

    outdated = Signal()
    wants_quantify, wants_envelope = Signal(), Signal()

    def __init__(self, run: Callable[..., None], keep: Any, export: QWidget) -> None:
        super().__init__()
        spectra = built_in_spectra()
        titles = {name: in_symbols(name) for name in spectra}
        self.absorbers = Checks(titles, per_row=len(spectra) - len(DYES))
        self.absorbers.value = default(UnmixSettings, "absorbers")
        for name, box in self.absorbers.boxes.items():
            box.tooltip = spectra[name].source
        self.options = SettingsForm([UnmixSettings], skip=("absorbers",))
        self.whole = CheckBox(
            text="Whole regions, over all their slices", tooltip="Otherwise the slice in view"
        )
        self.view = TableView()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        self.advice = Notice()
        self._to_envelope = button(
            "Use the envelope",
            lambda: self.wants_envelope.emit(),
            "Sets Output, and a high-pass of 1 MHz, in Reconstruct",
        )
        to_quantify = button("Go to Quantify", lambda: self.wants_quantify.emit())
        self._choices = row(to_quantify, self._to_envelope)
        layout.addWidget(self.advice)
        layout.addWidget(self._choices)
        layout.addWidget(self.absorbers.native)
        layout.addWidget(folded("Options", self.options, keep))
        layout.addWidget(self.whole.native)
        layout.addWidget(self.view, 1)
        export.layout().insertWidget(
            0, main_button("Make maps", run, "Unmix every pixel of every frame")
        )
        layout.addWidget(export)
        self.advise(None)
        for fields in (self.absorbers, self.options, self.whole):
            fields.changed.connect(lambda: self.outdated.emit())

    def advise(self, image: xr.DataArray | None) -> None:
        """If the image is a handheld probe's spectrum, offer what suits that."""
        advice, quantity = "", None if image is None else image.attrs.get("quantity")
        if image is not None and quantity in _ADVICE and image.sizes.get("wavelength", 1) > 1:
            from ..quantification.unmixing import is_handheld_image

            advice = _ADVICE[quantity] if is_handheld_image(image) else ""
        self.advice.say(advice)
        self._choices.setVisible(bool(advice))
        self._to_envelope.setVisible(quantity == "pressure")
        self.whole.native.setVisible(image is not None and has_frames_along_z(image))

    def settings(self) -> UnmixSettings:
        """What is filled in."""
        return UnmixSettings(absorbers=self.absorbers.value, **self.options.values(UnmixSettings))
