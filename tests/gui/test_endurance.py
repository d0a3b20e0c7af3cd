import gc
import weakref

import numpy as np
import psutil
from qtpy.QtWidgets import QLabel

import napari_qpat as qpat
from napari_qpat.gui.layer_record import read_record


def test_two_panels_work_at_once(viewer, dock, settle, demo):
    viewer.open_sample("napari-qpat", "phantom")
    reconstruct, infer = dock("Reconstruct"), dock("Infer")
    reconstruct.method.value = "fista"
    reconstruct.options["iterations"].value = 8
    reconstruct.run()
    infer.run()
    assert reconstruct.runner.busy
    assert infer.runner.busy
    settle(reconstruct), settle(infer)
    alone = qpat.fista(demo.sample.scan, iterations=8)
    assert np.allclose(viewer.layers["phantom fista"].data, alone, atol=1e-4 * float(alone.max()))
    estimate = read_record(viewer.layers["phantom µa"]).result.estimate
    assert np.allclose(estimate, demo.result.estimate, rtol=1e-3, equal_nan=True)


def test_200_runs_in_one_window_keep_nothing(viewer, dock, qtbot):
    viewer.open_sample("napari-qpat", "phantom")
    reconstruct, _ = dock("Reconstruct"), dock("Measure")
    reconstruct.options.blockSignals(True)  # previews would fill napari's own cache, to its limit
    images, memory = [], []
    for run in range(200):
        reconstruct.options["high_mhz"].value = 5 + run / 100
        with qtbot.waitSignal(reconstruct.runner.idle, timeout=60_000):
            reconstruct.run()
        images.append(weakref.ref(viewer.layers["phantom das"].data))
        if run in (40, 199):
            gc.collect()
            memory.append(psutil.Process().memory_info().rss)
    assert sum(image() is not None for image in images) <= 3
    assert len(viewer.layers) == 4
    assert memory[1] - memory[0] < 40e6  # the images alone would be 70 MB


def test_a_panel_says_how_to_use_an_idle_card(dock, monkeypatch):
    monkeypatch.setattr("napari_qpat.gui.panel.idle_card", lambda: "Get CUDA.")
    for name in ("Reconstruct", "Infer", "Train"):
        assert "Get CUDA." in [label.text() for label in dock(name).findChildren(QLabel)]
