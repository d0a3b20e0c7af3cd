"""napari with our panels docked."""

import gc
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from ..demo import CalibratedDemo
from ..errors import InputError, collecting_warnings
from . import layers

_ROOMY_WIDTH, _ROOMY_HEIGHT = 1400, 800
"""In pixels. In a smaller window, the layers' controls and a panel leave little of the image."""


def dock_panels(viewer: Any) -> dict[str, Any]:
    """Dock the panels as tabs, with the first in front, and return them by name."""
    from .docking import panel_entries
    from .panel import dock_panel

    panels = {name: dock_panel(viewer, name, in_front=False) for name in panel_entries()}
    dock_panel(viewer, next(iter(panels)))
    return panels


def make_room(window: Any) -> None:
    """Maximise napari's window, unless the user left it at a size that will do."""
    from qtpy.QtWidgets import QApplication

    size, screen = window.size(), window.screen().availableSize()
    is_roomy = size.width() >= _ROOMY_WIDTH and size.height() >= _ROOMY_HEIGHT
    if not (window.isFullScreen() or (is_roomy and size.boundedTo(screen) == size)):
        window.resize(screen)  # the window manager may answer too late for the view to be fitted
        window.showMaximized()
    QApplication.processEvents()


def first_step(panels: dict[str, Any]) -> str:
    """The panel in which work on what was opened begins."""
    from .fits import is_from_handheld, why_no_oxygen
    from .scan_choice import why_no_fit

    choice = panels["Quantify"].scan
    if choice.layer is None:
        return "Measure"
    why_not = why_no_oxygen if is_from_handheld(choice.scan()) else why_no_fit
    return "Reconstruct" if why_not(choice.scan()) else "Quantify"


def show_demo(viewer: Any, panels: dict[str, Any], demo: CalibratedDemo) -> None:
    """Add the demo's scans, choose its calibration, and quantify its body."""
    from . import samples
    from .calibrations import Calibration

    layers.add(viewer, samples.phantom_layers(demo.phantoms))
    layers.add(viewer, samples.mouse_layers(demo.body))
    quantify, calibration = panels["Quantify"], Calibration("the demo's scanner", demo.scanner)
    panels["Calibrate"].scan.value = "phantom 1"
    panels["Calibrate"].calibration.share(calibration)
    quantify.calibration.chosen = calibration
    quantify.scan.reveal()
    viewer.fit_to_view()
    quantify.run()


def open_files(viewer: Any, files: Sequence[str]) -> None:
    """Open files, with what is noted about them in the window and not in the shell behind it."""
    from napari.utils import notifications

    from .widgets import wait_cursor

    with wait_cursor(), collecting_warnings() as notes:
        for file in files:
            viewer.open(file, plugin="napari-qpat")
    if notes:
        notifications.show_warning("\n".join(dict.fromkeys(notes)))


def open_viewer(
    demo: CalibratedDemo | None = None, files: Sequence[str] = (), sample: str = ""
) -> None:
    """Open the window, with a sample if its key is given, and return when it is closed."""
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise InputError('napari needs Qt to open a window; run pip install "napari[pyqt6]".')
    import napari

    from .panel import dock_panel

    viewer = napari.Viewer(title="napari-qpat")
    panels = dock_panels(viewer)
    make_room(panels["Quantify"].window())
    gc.freeze()  # or each full collection, as when a layer is removed, walks all of napari
    if demo:
        show_demo(viewer, panels, demo)
    if sample:
        viewer.open_sample("napari-qpat", sample)
    open_files(viewer, files)
    if len(viewer.layers):
        dock_panel(viewer, first_step(panels))
    napari.run()
