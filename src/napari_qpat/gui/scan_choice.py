"""Choosing or opening a scan, and reading from its layer what a fit to its signals needs."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtWidgets import QPushButton

from ..data.scan import Scan
from ..data.scan_history import scan_provenance
from ..errors import InputError
from ..settings.answers import Unanswered
from ..settings.reconstruction import PulseCorrections
from . import hooks, layers
from .jobs import Runner
from .layer_choices import LayerChoice
from .layer_record import layer_provenance, read_record
from .widgets import button, choose_file, is_in_front
from .workspace import AFTER

NO_SCAN = "Open a scan first."
HOW_TO_OPEN = "Drop a scan on the window, or open a sample from the File menu."


class ScanChoice(LayerChoice):
    """The layers that hold a scan. While the menu is in sight, the canvas shows only its scan."""

    def __init__(self, viewer: Any, runner: Runner, prefers: Any = None) -> None:
        super().__init__(viewer, lambda one: read_record(one).scan, prefers=prefers, label="Scan")
        self._runner = runner
        self.changed.connect(self._chosen)

    def _chosen(self) -> None:
        is_reopened = self.layer is not None and AFTER in self.layer.metadata
        if is_in_front(self._runner.parent() or self.native) and not is_reopened:
            self._runner.later(self.reveal)  # once the scan's other layers have come too

    def reveal(self, *_: Any) -> None:
        """Show the chosen scan, and no other."""
        if self.layer is not None and self.layer in self._viewer.layers:
            layers.show_scan(self._viewer, self.layer)

    def scan(self) -> Scan:
        """The chosen scan; without one, the user is told what to do."""
        return scan_in(self.required(NO_SCAN))

    def open_button(self) -> QPushButton:
        """A button that asks for a file, and opens it."""

        def ask() -> None:
            if path := self.ask_path():
                self.open(path)

        return button("Open…", self._runner.guarded(ask), "Open a scan")

    def ask_path(self) -> str:
        """A scan's file, from a dialog; empty if that is cancelled."""
        return choose_file(self.native, "Open a scan (for iThera, its .msot)")

    def open(self, path: str) -> None:
        """Open a file, through the form if it lacks something."""

        def work() -> list[layers.LayerData]:
            with suppress(Unanswered):
                return hooks.read_layers(path)
            return []

        def show(new: list[layers.LayerData]) -> None:
            if new:
                layers.add(self._viewer, new)
            else:
                hooks.show_open_form(self._viewer, path)

        self._runner.start(work, show)


def scan_in(layer: Any) -> Scan:
    """The scan that a layer of the menu holds."""
    scan = read_record(layer).scan
    assert scan is not None
    return scan


def corrections_of(layer: Any) -> dict[str, Any]:
    """The channels, corrections and averaging that Reconstruct gave a scan's layer."""
    made = layer_provenance(layer).reconstruction
    settings = made.settings if made else {}
    return {name: settings[name] for name in PulseCorrections.model_fields if name in settings}


def scan_checksum(layer: Any) -> int:
    """It changes with the signals, the probe, the timing and the speed of sound."""
    acquisition = scan_provenance(scan_in(layer)).acquisition
    return zlib.crc32(f"{signals_identity(layer)} {acquisition.model_dump_json()}".encode())


def signals_identity(layer: Any) -> str:
    """It tells a scan even from a part of itself, which begins with the same pulse."""
    scan = scan_in(layer)
    return f"{scan.checksum} {scan.frames} {scan.wavelengths}"


def why_no_fit(scan: Scan) -> str:
    """Why light and sound cannot be fitted to a scan's signals; empty if they can."""
    if scan.probe.is_linear:
        return f"{scan.source or 'The scan'} is from a linear array; the fit needs a ring or arc."
    from ..quantification.fit.pulses import Pulses

    try:
        Pulses(scan, PulseCorrections())
    except InputError as error:
        return str(error)
    return ""


def require_in_place(layer: Any) -> None:
    """Refuse a scan's layer whose coordinates are no longer those of its signals."""
    image, own = layers.to_image(layer), read_record(layer).plane
    if own and not all(np.array_equal(image[axis], own[axis]) for axis in "yx"):
        raise InputError(
            f"The scale or the translation of {layer.name} was changed, so what is painted on it "
            "does not lie on its signals; put those back, or open the scan again."
        )
