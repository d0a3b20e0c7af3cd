import numpy as np
import pytest
from qtpy.QtWidgets import QPushButton
from truths import blob_signals

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.jobs import Runner
from napari_qpat.gui.panel import open_panels


@pytest.fixture
def viewer(make_napari_viewer):
    return make_napari_viewer()


@pytest.fixture
def dock(viewer):
    """Docks a panel by name."""
    panels = []

    def dock(name):
        panels.append(viewer.window.add_plugin_dock_widget("napari-qpat", name)[1])
        return panels[-1]

    yield dock
    for panel in panels:
        panel.runner.wait()


@pytest.fixture
def settle(qtbot):
    """Waits for a panel's work, and returns its message."""

    def settle(panel):
        qtbot.wait(60)
        qtbot.waitUntil(lambda: not panel.runner.busy, timeout=120_000)
        return panel.runner.message.text()

    return settle


@pytest.fixture
def click(settle):
    """Clicks a panel's button, waits, and returns its message."""

    def click(panel, text):
        next(b for b in panel.findChildren(QPushButton) if b.text() == text).click()
        return settle(panel)

    return click


@pytest.fixture
def wait(qtbot):
    """Waits until no panel of a viewer has anything left to do."""

    def wait(viewer):
        panels = open_panels(viewer).values()
        runners = [one for panel in panels for one in panel.findChildren(Runner)]
        for _ in range(2):
            qtbot.wait(120)
            qtbot.waitUntil(lambda: not any(one.busy for one in runners), timeout=300_000)

    return wait


class Window:
    """A viewer with Reconstruct, Infer and Measure."""

    def __init__(self, viewer, qtbot):
        self.viewer, self._qtbot = viewer, qtbot
        self.panels = [
            viewer.window.add_plugin_dock_widget("napari-qpat", name)[1]
            for name in ("Reconstruct", "Infer", "Measure")
        ]
        self.reconstruct, self.infer, self.measure = self.panels
        self.infer.options["samples"].value = 2
        self._runners = [one for panel in self.panels for one in panel.findChildren(Runner)]
        self._timers = [self.reconstruct._timer, self.measure._timer]

    def wait(self):
        """Wait until nothing is running or about to, and return Measure's table."""

        def is_idle():
            running = any(runner.busy for runner in self._runners)
            return not (running or any(timer.isActive() for timer in self._timers))

        for _ in range(2):
            self._qtbot.wait(5)
            self._qtbot.waitUntil(is_idle, timeout=60_000)
        return self.measure.view.table

    def open(self, scan):
        (layer,) = layers.add(self.viewer, [hooks.scan_layer(scan)])
        self.wait()
        return layer

    def show(self, image, name):
        (layer,) = layers.add(self.viewer, [layers.layer_data(image, name)])
        self.wait()
        return layer

    def run(self, panel):
        """Click a panel's main button, and return its message."""
        panel.runner.guarded(panel.run)()
        self.wait()
        return panel.runner.message.text()

    def go_to(self, frame):
        """Move the sliders to a frame. At several positions, those are z and the repeat."""
        stacks = [one for one in self.viewer.layers if hasattr(one.data, "table")]
        if longest := max(stacks, key=lambda one: len(one.data.frames), default=None):
            place = np.argwhere(longest.data.table == min(frame, len(longest.data.frames) - 1))[0]
            self.viewer.dims.set_point((0, 1), longest.data_to_world((*place, 0, 0, 0))[:2])
        else:
            self.viewer.dims.set_point(0, frame)
        return self.wait()

    def choose(self, menu, layer):
        """Pick a layer from a menu as the mouse does."""
        menu.layer = layer
        menu.native.activated.emit(menu.native.currentIndex())
        return self.wait()

    def close(self):
        self.wait()
        self.measure.autosave._timer.stop()


@pytest.fixture
def window(viewer, qtbot):
    window = Window(viewer, qtbot)
    yield window
    window.close()


@pytest.fixture(scope="session")
def mice():
    """Two small scans of discs. The first has two slices, of different sizes."""
    probe = qpat.Probe.arc(64, 40.0, 360, center_frequency_mhz=1.25)

    def disc(radius, x=0.0):
        points = np.mgrid[-10:10:0.7, -10:10:0.7].reshape(2, -1).T
        inside = points[np.hypot(*points.T) < radius] + (x, 0)
        return blob_signals(probe, inside, rate=10, samples=400, size=0.5)

    slices = np.array([[disc(6.8)], [disc(9.5)]])
    return (
        qpat.Scan(slices, probe, 10, positions_mm=[5, 6], source="first"),
        qpat.Scan(disc(8, x=1.5)[None, None], probe, 10, positions_mm=[5], source="second"),
    )
