"""How long the Measure panel's table takes to follow a stroke, an undo and a slider at 512².

    python benchmarks/live_table.py      # with no display: xvfb-run -a python ...

Each layer is a model's result with a truth, and eight tissues cover the whole image. Then come
a scan of 200 slices that are reconstructed on demand, and a volume of 256 × 256 × 128 voxels, each
with a region that is filled over 41 slices.
"""

import os
import tempfile
import time

import napari
import numpy as np
import xarray as xr
from qtpy.QtWidgets import QApplication

import napari_qpat as qpat
from napari_qpat.gui import layers
from napari_qpat.gui.fill_button import FillButton
from napari_qpat.gui.results import result_layers


def result(rng: np.random.Generator) -> xr.Dataset:
    mua = qpat.as_image(rng.uniform(0.01, 0.2, (2, 512, 512)).astype("f4"), 0.05, "absorption")
    mask = (mua > 0).assign_attrs(quantity="mask")
    spreads = {"uncertainty": mua / 10, "shared_uncertainty": mua / 20}
    return xr.Dataset({"estimate": mua, "reliable": mask, "mask": mask} | spreads)


def delay_ms(panel, action) -> np.ndarray:
    """By the clock, and in processor time, which other programs do not add to."""
    while panel.runner.busy or panel._timer.isActive():
        QApplication.processEvents()
    view = panel.tabs.currentWidget().view
    before, start = view.table, np.array([time.perf_counter(), time.process_time()])
    action()
    while view.table is before:
        QApplication.processEvents()
        time.sleep(0.001)
    return 1000 * ([time.perf_counter(), time.process_time()] - start)


def report(title: str, panel, action) -> None:
    clock, work = np.median([delay_ms(panel, action) for _ in range(15)], 0)
    print(f"{title}: {clock:.0f} ms ({work:.0f} ms of processor time)")


def with_depth(rng: np.random.Generator) -> list[layers.LayerData]:
    rf = np.broadcast_to(rng.normal(size=(256, 2030)).astype("f4"), (200, 1, 256, 2030))
    scan = qpat.Scan(rf, qpat.Probe.arc(256, 40.5, 270), 40, positions_mm=np.arange(200) / 2)
    grid = qpat.Grid((-12.5, 12.5), (-12.5, 12.5), 0.075)
    voxels = qpat.as_image(rng.random((128, 256, 256), "f4"), 0.1, "pressure")
    volume = voxels.rename(frame="z").assign_coords(z=np.arange(128) / 10)
    return [
        layers.layer_data(qpat.das(scan, grid, lazy=True, device="cpu"), "200 slices"),
        layers.layer_data(volume, "volume"),
    ]


def paint_in_depth(viewer, panel, data: layers.LayerData, rng: np.random.Generator) -> None:
    viewer.layers.clear()
    (image,) = layers.add(viewer, [data])
    labels = panel.new_labels()
    for z in (40, 80):
        labels.data[z, 0, 0, 80:160, 80:160] = 1
    panel.findChild(FillButton).fill()
    while panel.jobs.busy:
        QApplication.processEvents()
    viewer.dims.set_current_step(0, 60)

    def stroke() -> None:
        labels.paint((60, 0, 0, *rng.integers(0, 256, 2)), int(rng.integers(2, 5)))

    for tab, name in ((panel.table_tab, "its slice"), (panel.volumes_tab, "whole regions")):
        panel.tabs.setCurrentWidget(tab)
        report(f"{image.name}, stroke, {name}", panel, stroke)


def main() -> None:
    rng, viewer = np.random.default_rng(0), napari.Viewer(show=False)
    _, panel = viewer.window.add_plugin_dock_widget("napari-qpat", "Measure")
    layers.add(viewer, [layers.layer_data(result(rng)["estimate"], "truth")])
    chosen = [layers.add(viewer, result_layers(result(rng), name))[-2] for name in "abcd"]
    panel.truth.value = "truth"
    labels = panel.new_labels()
    labels.data = np.repeat(np.arange(1, 9, dtype=np.uint16), 512 * 64).reshape(512, 512)
    actions = {
        "stroke": lambda: labels.paint(rng.integers(0, 512, 2), int(rng.integers(9, 12))),
        "undo": labels.undo,
        "slider": lambda: viewer.dims.set_current_step(0, 1 - viewer.dims.current_step[0]),
    }
    for count in (1, 2, 4):
        panel.also.layers = chosen[-count:]
        for name, action in actions.items():
            report(f"{count} layer(s), {name}", panel, action)
    for data in with_depth(rng):
        paint_in_depth(viewer, panel, data, rng)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["QPAT_RECOVERY"]:
        main()
