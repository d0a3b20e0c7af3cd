"""How long the Measure panel's table takes to follow a stroke, an undo and a slider at 512².

    python benchmarks/live_table.py      # with no display: xvfb-run -a python ...

Each layer is a model's result with a truth, and eight tissues cover the whole image.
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
    before, start = panel.view.table, np.array([time.perf_counter(), time.process_time()])
    action()
    while panel.view.table is before:
        QApplication.processEvents()
        time.sleep(0.001)
    return 1000 * ([time.perf_counter(), time.process_time()] - start)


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
            clock, work = np.median([delay_ms(panel, action) for _ in range(15)], 0)
            print(f"{count} layer(s), {name}: {clock:.0f} ms ({work:.0f} ms of processor time)")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["QPAT_RECOVERY"]:
        main()
