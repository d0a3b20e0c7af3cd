"""napari with our panels docked."""

import gc
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from ..demo import Demo
from ..errors import InputError
from . import layers, samples
from .results import result_layers

PANELS = ("Reconstruct", "Register", "Infer", "Measure", "Train", "Batch")


def dock_panels(viewer: Any) -> dict[str, Any]:
    """Dock the panels as tabs, and return them by name."""
    from qtpy.QtWidgets import QApplication

    docked = {
        name: viewer.window.add_plugin_dock_widget("napari-qpat", name, tabify=name != PANELS[0])
        for name in PANELS
    }
    QApplication.processEvents()  # the tabs must exist before one can come to the front
    docked[PANELS[0]][0].raise_()
    return {name: panel for name, (_, panel) in docked.items()}


def show_demo(viewer: Any, panels: dict[str, Any], demo: Demo) -> None:
    """Add the demo's layers, and bring its table to the front."""
    truth, scan, tissues = samples.sample_layers(demo.sample)
    truth, *_, estimate, mask, tissues = layers.add(
        viewer, [truth, scan, *result_layers(demo.result, "phantom"), tissues]
    )
    tissues.contour, tissues.opacity, mask.visible = 1, 0.8, False
    for layer in viewer.layers:
        if hasattr(layer, "colorbar"):
            layer.colorbar.visible = layer == estimate
    panels["Measure"].truth.layer = truth
    panels["Measure"].parent().raise_()
    viewer.fit_to_view()


def open_viewer(demo: Demo | None = None, files: Sequence[str] = ()) -> None:
    """Open the window, and return when it is closed."""
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise InputError('napari needs Qt to open a window; run pip install "napari[pyqt6]".')
    import napari

    viewer = napari.Viewer(title="napari-qpat")
    panels = dock_panels(viewer)
    gc.freeze()  # or each full collection, as when a layer is removed, walks all of napari
    if demo:
        show_demo(viewer, panels, demo)
    for file in files:
        viewer.open(file, plugin="napari-qpat")
    napari.run()
