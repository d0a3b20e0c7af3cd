"""The scans of a study that are open in the viewer, so that their labels can be corrected."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from ..data.tissues import Tissues
from ..data.ultrasound import find_ultrasound
from ..errors import InputError
from ..io.images.files import all_images
from ..measure.table import main_variable
from ..pipeline.first_look import anatomy
from ..pipeline.review import fitted_scan, labels_in_use
from . import hooks, layers, placement
from .jobs import Runner
from .label_sources import blank_labels, imported_labels
from .layer_record import is_photoacoustic, marks_tissues
from .ownership import SCAN_KEY, own_scan, scan_identity
from .panel import dock_panel, open_panels
from .tissue_layers import update_tissues


@dataclass
class _OpenScan:
    images: list[Any]
    base: Any
    """The image that the labels lie on."""
    labels: Any
    given: Any
    """The labels that it was opened with."""
    saved: int
    """The labels' checksum when the study last had them."""

    @property
    def checksum(self) -> int:
        return placement.labels_checksum(self.labels, self.base)


class Corrections:
    """Opening a scan closes the one before, unless that has strokes which are not saved."""

    def __init__(self, viewer: Any, runner: Runner) -> None:
        self._viewer, self._runner = viewer, runner
        self._scans: dict[Path, _OpenScan] = {}

    def is_open(self, result: Path) -> bool:
        """Whether a result's image and labels are among the layers."""
        scan = self._current(result) if result in self._scans else None
        return scan is not None and all(
            one in self._viewer.layers for one in (scan.base, scan.labels)
        )

    def open(self, result: Path, tissues: Tissues, then: Callable[[], object]) -> None:
        """Show a result with its labels; or if it has none, with blank ones for these tissues."""

        def work() -> tuple[list[layers.LayerData], xr.DataArray | None]:
            labels = labels_in_use(result.parent, result.stem)
            return _image_layers(result), labels

        def show(read: tuple[list[layers.LayerData], xr.DataArray | None]) -> Iterator[None]:
            for other in [one for one in self._scans if not self._is_unsaved(one)]:
                self.close(other)
                yield
            self._add(result, *read, tissues)
            self._bring_up(result)
            self._viewer.fit_to_view()
            then()

        if self.is_open(result) and self._is_unsaved(result):
            self._bring_up(result)
        else:
            self._runner.start(work, show)

    def _current(self, result: Path) -> _OpenScan:
        """An open scan, with any labels that have taken the place of its own.

        Following the animal, New and Import make another layer. The topmost in sight counts.
        """
        scan = self._scans[result]
        for layer in filter(marks_tissues, self._viewer.layers):
            is_its = own_scan(layer) == scan_identity(scan.base) and layer not in scan.images
            if is_its and (layer.visible or layers.is_put_aside(layer)):
                scan.labels = layer
        return scan

    def _is_unsaved(self, result: Path) -> bool:
        scan = self._current(result)
        return scan.labels in self._viewer.layers and scan.checksum != scan.saved

    def _add(
        self,
        result: Path,
        images: list[layers.LayerData],
        labels: xr.DataArray | None,
        tissues: Tissues,
    ) -> None:
        if "measure" not in open_panels(self._viewer):  # which saves labels as they are painted
            dock_panel(self._viewer, "Measure", in_front=False)
        added = layers.add(self._viewer, images)
        base = [one for one in added if is_photoacoustic(one) and one.visible][-1]
        data = blank_labels(base) if labels is None else imported_labels(labels, "", base)
        data.options["name"] = f"{result.stem} tissues"
        data.options["metadata"][SCAN_KEY] = scan_identity(base)
        (layer,) = layers.add(self._viewer, [data])
        placement.land(layer, base)
        if labels is None:
            update_tissues(layer, tissues)
        checksum = placement.labels_checksum(layer, base)
        self._scans[result] = _OpenScan(added, base, layer, layer, checksum)

    def _bring_up(self, result: Path) -> None:
        scan = self._scans[result]
        layers.show_scan(self._viewer, scan.base)
        layers.bring_up(self._viewer, scan.labels)
        scan.labels.mode = "paint"
        said = f"Paint on “{scan.labels.name}”, then press Save correction."
        if unsaved := [one.stem for one in self._scans if one != result and self._is_unsaved(one)]:
            said += f" What you painted on {', '.join(unsaved)} is not saved yet."
        self._runner.say(said)

    def painted(self, result: Path) -> tuple[xr.DataArray, Callable[[], None]]:
        """A copy of a result's labels as they are now, and what to call once that is saved."""
        if not self.is_open(result):
            raise InputError(f"{result.stem} is not open; press Open, and paint on its labels.")
        scan = self._scans[result]
        checksum = scan.checksum

        def mark_saved() -> None:
            scan.saved = checksum

        return placement.to_overlay(scan.labels, scan.base).copy(), mark_saved

    def labels_name(self, result: Path) -> str:
        """The name of the layer that `painted` gives."""
        return self._scans[result].labels.name

    def close(self, result: Path) -> None:
        """Remove a result's layers."""
        if scan := self._scans.pop(result, None):
            for layer in (scan.labels, scan.given, *scan.images):
                if layer in self._viewer.layers:
                    self._viewer.layers.remove(layer)


def _image_layers(result: Path) -> list[layers.LayerData]:
    """What shows the sample best. The maps of a fit show only the labels that it was given."""
    if (scan := fitted_scan(result.parent, result.stem)) is not None:
        signals = hooks.scan_layer(scan)
        signals.options["name"] = result.stem
        return hooks.tie_together([signals])
    images, image = all_images(result), anatomy(result)
    if image.name == main_variable(images):
        return hooks.image_layers(result)
    shown = [layers.layer_data(image, result.stem)]
    if (pictures := find_ultrasound(xr.Dataset(images))) is not None:
        shown.append(layers.layer_data(pictures, f"{result.stem} ultrasound"))
    for _, options, _ in shown:
        options["metadata"]["path"] = str(result)
    return hooks.tie_together(shown)
