"""FISTA that follows the sliders."""

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.layer_record import is_image
from napari_qpat.gui.workspace import capture_workspace


@pytest.fixture
def live(window, mice):
    window.open(mice[0])
    window.reconstruct.method.value = "fista"
    window.reconstruct.live.box.native.click()
    window.wait()
    return window.reconstruct.live


def test_it_shows_pythons_image_of_the_frame_and_settings_in_view(window, live, mice):
    expected = qpat.fista(mice[0])
    for frame in (1, 0):
        window.go_to(frame)
        np.testing.assert_array_equal(live.layer.data, expected[frame, 0])
    scan_layer = window.reconstruct.scan.layer
    np.testing.assert_allclose(live.layer.extent.world, scan_layer.extent.world[:, -2:])
    window.reconstruct.options["tv"].value = 9
    window.wait()
    np.testing.assert_array_equal(live.layer.data, qpat.fista(mice[0], tv=9)[0, 0])
    assert live.layer.visible
    assert not is_image(live.layer)


def test_saved_work_leaves_it_out(window, live):
    work, left_out = capture_workspace(window.viewer.layers)
    assert ([one["options"]["name"] for one in work["layers"]], left_out) == (["first"], [])


def test_it_goes_with_its_panel(viewer, dock, wait, mice):
    panel = dock("Reconstruct")
    layers.add(viewer, [hooks.scan_layer(mice[0])])
    panel.method.value, panel.live.box.value = "fista", True
    wait(viewer)
    assert len(viewer.layers) == 2
    viewer.window.remove_dock_widget(panel)
    viewer.dims.set_current_step(0, 1)
    wait(viewer)
    assert [one.name for one in viewer.layers] == ["first"]


def test_it_turns_to_the_next_scan(window, live, mice):
    window.reconstruct.scan.layer = window.open(mice[1])
    window.wait()
    assert [one.name for one in window.viewer.layers if "live" in one.name] == [
        "second fista (live)"
    ]
    np.testing.assert_array_equal(live.layer.data, qpat.fista(mice[1])[0, 0])


@pytest.mark.parametrize("how", ["untick", "method", "delete it", "delete the scan"])
def test_it_goes_when_it_is_not_wanted(window, live, how):
    layer = live.layer
    if how == "untick":
        live.box.native.click()
    elif how == "method":
        window.reconstruct.method.value = "das"
    else:
        window.viewer.layers.remove(layer if how == "delete it" else window.reconstruct.scan.layer)
    window.wait()
    assert layer not in window.viewer.layers
    assert live.layer is None
    assert live.box.value == (how in ("method", "delete the scan"))


def test_a_slow_image_gives_way_to_das_and_to_the_next(window, live, qtbot):
    window.reconstruct.options["iterations"].value = 100_000
    qtbot.waitUntil(lambda: not live.layer.visible, timeout=20_000)
    assert live.runner.busy
    assert window.reconstruct.scan.layer.visible
    window.reconstruct.options["iterations"].value = 2
    window.wait()
    assert live.layer.visible
