"""How long the Study panel takes to list 200 scans, and to compare and correct them.

    python benchmarks/study.py      # with no display: xvfb-run -a python ...

Each scan has 10 frames at 5 wavelengths and 4 tissues, so the study has 40,000 rows.
"""

import os
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

import napari_qpat as qpat
from napari_qpat.gui.panel import dock_panel


def write_study(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    quarters = np.kron([[1, 2], [3, 4]], np.ones((16, 16), int))
    qpat.write_images(qpat.as_image(quarters, 0.5, "labels"), folder / "labels.nc")
    for animal, visit in product(range(50), range(4)):
        values = quarters + rng.normal() + rng.normal(0, 0.1, (10, 5, 32, 32))
        image = qpat.as_image(values.astype("f4"), 0.5, "pressure")
        image = image.assign_coords(wavelength=[700.0, 730, 760, 800, 850])
        qpat.write_images(image, folder / f"scans/group{animal % 2}/m{animal}/week{visit}.nc")
    given = {"labels": folder / "labels.nc", "design": "{group}/{animal}/{visit}"}
    recipe = {"version": 2, "steps": ["images"]}
    return qpat.run_recipe(recipe, folder / "scans", folder / "results", **given).folder


def measure(results: Path) -> None:
    viewer = napari.Viewer()
    panel = dock_panel(viewer, "Study")

    def timed(what: str, action: Callable[[], object]) -> None:
        """By the clock, and in processor time, which other programs do not add to."""
        QApplication.processEvents()
        start = np.array([time.perf_counter(), time.process_time()])
        action()
        while panel.runner.busy:
            QApplication.processEvents()
            time.sleep(0.005)
        panel.grab()  # which paints it
        clock, work = [time.perf_counter(), time.process_time()] - start
        print(f"{what}: {clock:.2f} s ({work:.2f} s of processor time)")

    timed("Listing", lambda: panel.open(results))
    print(f"{panel.scans.list.count()} scans, {len(panel.study.table):,} rows")
    panel.scans.list.setCurrentRow(0)
    timed("Opening a scan", panel.open_scan)
    viewer.layers.selection.active.fill((0, 0), 2)
    timed("Saving its correction", panel.save)
    timed("Comparing the groups' changes", panel.comparing.compare)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["QPAT_RECOVERY"]:
        measure(write_study(Path(os.environ["QPAT_RECOVERY"], "study")))
