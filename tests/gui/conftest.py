import pytest
from qtpy.QtWidgets import QPushButton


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
