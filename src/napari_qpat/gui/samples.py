"""napari's sample menu."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import napari

from ..data.tissues import Tissue, tissue_attrs
from .hooks import scan_layer, tie_together
from .layer_files import offer_writers_first
from .layers import LayerData, layer_data
from .phantoms import MUSP_KEY, SCANS_KEY
from .sliders import attend_to
from .widgets import wait_cursor

_MOUSE_WAVELENGTHS_NM = (760, 800, 850)


@contextmanager
def _from_the_menu() -> Iterator[None]:
    """napari adds a sample's layers itself, so the viewer is made ready for them here."""
    offer_writers_first()
    if (viewer := napari.current_viewer()) is not None:
        attend_to(viewer)
    with wait_cursor():
        yield


@_from_the_menu()
def phantom() -> list[LayerData]:
    """The demo's scan, with its true µa and its tissues."""
    from ..demo import phantom_sample

    return sample_layers(phantom_sample())


@_from_the_menu()
def calibration_phantoms() -> list[LayerData]:
    """Two phantoms in a virtual scanner, marked, and with their µa and µs′ typed."""
    scanner = _virtual_scanner()
    return phantom_layers([scanner.calibration(number) for number in range(2)])


@_from_the_menu()
def mouse() -> list[LayerData]:
    """A body in the scanner of `calibration_phantoms`, with its true µa and its tissues."""
    return mouse_layers(_virtual_scanner().body(0, _MOUSE_WAVELENGTHS_NM))


def _virtual_scanner() -> Any:
    from ..simulation.virtual import virtual_scanner

    return virtual_scanner(band_pass=False, light="slits", elements=256)


def phantom_layers(cases: list[Any]) -> list[LayerData]:
    """The layers of some `VirtualScan`s of one wavelength, as phantoms that have been added."""
    found = []
    for number, case in enumerate(cases, 1):
        labels, (nm,) = case.labels, case.scan.wavelengths_nm
        true = {label: case.mua.values[labels.values == label].mean() for label in case.tissues}
        tissues = {
            label: Tissue(name=one.name, reference=float(f"{true[label]:.3g}"), reference_nm=nm)
            for label, one in case.tissues.items()
        }
        scan = scan_layer(replace(case.scan, source=f"phantom {number}"))
        parts = layer_data(labels.assign_attrs(tissue_attrs(tissues)), f"phantom {number} parts")
        musp = round(float(case.sample.stated_musp), 3)
        parts.options["metadata"] |= {MUSP_KEY: musp, SCANS_KEY: [scan.scan]}
        found += tie_together([scan, parts])
    return found


def mouse_layers(case: Any) -> list[LayerData]:
    """The layers of a `VirtualScan` of a body."""
    scan, truth = scan_layer(replace(case.scan, source="mouse")), layer_data(case.mua, "true µa")
    truth.options["visible"] = False
    return tie_together([truth, scan, layer_data(case.labels, "organs")])


def sample_layers(sample: Any) -> list[LayerData]:
    """The layers of a `demo.Sample`."""
    truth, labels = (layer_data(image, str(image.name)) for image in (sample.truth, sample.labels))
    truth.options["visible"] = False
    labels.options["opacity"] = 0.3
    return tie_together([truth, scan_layer(sample.scan), labels])


@_from_the_menu()
def forearm() -> list[LayerData]:
    """A forearm from its raw file, over its ultrasound, with its vessels and their true sO₂."""
    from ..forearm_demo import simulate_forearm

    return forearm_layers(simulate_forearm())


def forearm_layers(arm: Any) -> list[LayerData]:
    """The layers of a `forearm_demo.Forearm`."""
    truth, vessels = layer_data(arm.true_so2, "true sO₂"), layer_data(arm.vessels, "vessels")
    truth.options["visible"] = False
    return tie_together([truth, scan_layer(arm.scan()), vessels])


@_from_the_menu()
def leaf() -> list[LayerData]:
    """A leaf's scan, its true structure, and its photograph beside them, yet to be registered."""
    from ..pipeline.reconstruction import run_method
    from ..simulation.leaf import PHOTO_SPACING_MM, leaf_sample
    from .register import photo_layer

    sample = leaf_sample()
    truth = layer_data(sample.truth, "true structure")
    truth.options["visible"] = False
    image = run_method(sample.scan, "das", sample.grid, output="envelope", device="cpu")
    photo = photo_layer(sample.photo, "photograph", PHOTO_SPACING_MM, (4, 3.5))
    return tie_together([truth, photo, layer_data(image, "leaf", scan=sample.scan)])


@_from_the_menu()
def body() -> list[LayerData]:
    """The scan of a simulated body."""
    from ..simulation.body import body_scan

    return [scan_layer(body_scan())]


@_from_the_menu()
def bowl() -> list[LayerData]:
    """Vessels in a bowl of elements, as a volume, with their true initial pressure."""
    from ..simulation.bowl import bowl_sample

    sample = bowl_sample()
    truth = layer_data(sample.truth, "true pressure")
    truth.options["visible"] = False
    return tie_together([truth, scan_layer(sample.scan)])
