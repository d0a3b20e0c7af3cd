"""A simulated phantom, taken from its scan to µa per tissue."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from .acoustics.geometry import TimeAxis
from .acoustics.methods.das import das
from .data.grid import Grid
from .data.images import plane_coords, quantity_attrs
from .data.probe import Probe
from .data.scan import NOMINAL_SPEED, Scan
from .errors import InputError
from .io.checksums import quick_checksum
from .io.images.files import write_images
from .io.scans.ipasc import write_scan
from .io.tables.text import write_table
from .io.writing import atomically, check_output
from .measure.table import tissue_table
from .optics.directions import EDGES
from .optics.transport import ROUGH
from .reporting.display import contrast_limits, reliable_only
from .simulation.examples import initial_pressure
from .simulation.phantoms import Phantom
from .simulation.scanner import RADIUS_MM, RATE_MHZ, record, with_noise

_TISSUES = (
    # centre x + iy in mm, half-axes in mm, µa in 1/mm
    (0j, (10.0, 10.0), 0.015),
    (-4.5 - 3.5j, (2.0, 2.8), 0.2),
    (4 - 4.5j, (2.6, 1.6), 0.05),
    (5 + 3j, (1.6, 2.2), 0.12),
    (-3 + 5j, (2.4, 1.8), 0.035),
    (0.3 + 0j, (1.1, 1.1), 0.08),
)
_BEAM_WIDTH_MM = 10.0
_RECORD = ".qpat-demo"
"""Beside the files: their checksums, by which the next run knows that nobody has edited them."""


@dataclass(frozen=True)
class PhantomSample:
    """A phantom's scan, with its true µa and its tissues."""

    scan: Scan
    truth: xr.DataArray
    labels: xr.DataArray


def _phantom(grid: Grid) -> Phantom:
    labels = np.zeros(grid.shape, np.uint8)
    for label, (centre, (wide, high), _) in enumerate(_TISSUES, 1):
        labels[
            np.hypot((grid.x - centre.real) / wide, (grid.y[:, None] - centre.imag) / high) < 1
        ] = label
    mua = np.array([0, *(tissue[2] for tissue in _TISSUES)], np.float32)[labels]
    return Phantom(grid, labels, mua, (labels > 0).astype(np.float32))


def phantom_sample() -> PhantomSample:
    """A disc with five inclusions in a 270° array, lit by beams 10 mm wide."""
    probe, clock = Probe.arc(256, RADIUS_MM, 270, name="Demo"), TimeAxis(RATE_MHZ, 0, 2030)
    fine = _phantom(Grid.square(21, 384))  # finer than the image, as a real sample is
    pressure = initial_pressure(fine, list(EDGES), _BEAM_WIDTH_MM, replace(ROUGH, side=96))
    scan = record(pressure, fine.grid, probe, clock, NOMINAL_SPEED)
    scan = replace(with_noise(scan, 0.1, np.random.default_rng(0)), source="phantom")
    shown = _phantom(scan.suggested_grid())
    truth, labels = (
        xr.DataArray(
            values, plane_coords(shown.grid.y, shown.grid.x), ("y", "x"), name, quantity_attrs(kind)
        )
        for values, name, kind in (
            (shown.mua, "true µa", "absorption"),
            (shown.labels, "tissues", "labels"),
        )
    )
    return PhantomSample(scan, truth, labels)


@dataclass(frozen=True)
class Demo:
    """Every stage of the main job."""

    sample: PhantomSample
    image: xr.DataArray
    result: xr.Dataset
    table: pd.DataFrame


def run_demo() -> Demo:
    """Simulate, reconstruct, find the medium, estimate µa and measure."""
    from .quantification.loading import load_model  # the sample alone should not wait for torch

    sample = phantom_sample()
    image = das(sample.scan)
    result = load_model("ring").predict(image)
    return Demo(sample, image, result, tissue_table(result, sample.labels, sample.truth))


def demo_paths(folder: Path) -> list[Path]:
    """Where the scan, images, table and figure go. Only the demo's own, unedited, are replaced."""
    paths = [check_output(folder / f"demo{suffix}") for suffix in (".hdf5", ".nc", ".csv", ".png")]
    record = paths[0].with_name(_RECORD)
    written = record.read_text("ascii", "replace").split() if record.exists() else []
    for path in paths:
        if path.exists() and quick_checksum(path) not in written:
            raise InputError(
                f"{path} is not as the demo wrote it, and would be lost; move it, or choose "
                "another folder."
            )
    return paths


def write_demo(demo: Demo, folder: Path) -> list[Path]:
    """Write the scan, the images, the table and a figure, and return their paths."""
    paths = demo_paths(folder)
    try:
        _write_files(demo, *paths)
    finally:  # also those of a run that was stopped
        if checksums := [quick_checksum(path) for path in paths if path.exists()]:
            with atomically(folder / _RECORD) as draft:
                draft.write_text("\n".join(checksums), "ascii")
    return paths


def _write_files(demo: Demo, scan: Path, images: Path, table: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    from .reporting.figures import draw_against_truth, draw_image, save_figure

    write_scan(demo.sample.scan, scan)
    truth = demo.sample.truth
    write_images(
        demo.result.assign(pressure=demo.image, truth=truth, labels=demo.sample.labels), images
    )
    write_table(demo.table, table)
    figure = Figure((19, 3.8), layout="constrained")
    axes = figure.subplots(1, 5)
    draw_image(axes[0], demo.image, "Reconstructed pressure")
    draw_image(
        axes[1], reliable_only(demo.result, "estimate"), "Estimated µa", contrast_limits(truth)
    )
    draw_image(axes[2], reliable_only(demo.result, "uncertainty"), "Its standard deviation")
    draw_image(
        axes[3], truth.where(truth > 0).assign_attrs(truth.attrs), "True µa", contrast_limits(truth)
    )
    draw_against_truth(axes[4], demo.table)
    save_figure(figure, picture)
