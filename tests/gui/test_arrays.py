"""3-D arrays in the open form and the Reconstruct panel."""

import numpy as np
import pytest
from spheres import OUTLINE, brightest_mm, disc_scan, sphere_signals, spheres_scan

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.sketches import Role
from napari_qpat.pipeline import reconstruction

SPHERE = (1.1, -0.9, 6.1)


@pytest.fixture(autouse=True)
def small_live_volumes(monkeypatch):
    monkeypatch.setattr(reconstruction, "_LIVE_VOXELS", 48**3)


def test_a_bowl_opens_as_a_volume_and_takes_a_range_of_z(viewer, dock, click, settle, tmp_path):
    probe = qpat.Probe.bowl(96, 20, center_frequency_mhz=1.5)
    qpat.write_scan(spheres_scan(probe, [(1.1, -0.9, 2.1)]), tmp_path / "bowl.hdf5")
    (layer,) = viewer.open(tmp_path / "bowl.hdf5", plugin="napari-qpat")
    assert brightest_mm(layers.to_image(layer)) == pytest.approx([1.1, -0.9, 2.1], abs=0.3)
    panel = dock("Reconstruct")
    panel.z_edges["z_from_mm"].value, panel.z_edges["z_to_mm"].value = 1, 3
    panel.draw(Role.FIELD).add_rectangles([[-2, -3], [2, 3]])
    panel.spacing.value = 0.05
    settle(panel)
    live = layers.to_image(layer)
    assert live.size <= 48**3
    assert "quick look" in panel.facts.text()
    click(panel, "Reconstruct")
    volume = layers.to_image(viewer.layers["bowl das"])
    assert volume.squeeze().shape == (40, 80, 120)
    for image in (live, volume):
        assert brightest_mm(image) == pytest.approx([1.1, -0.9, 2.1], abs=0.1)
    assert qpat.recipe_of(volume).steps["grid"].z_mm == (1, 3)
    assert "bowl of radius 20" in panel.show_array().windowTitle()


def test_the_view_turns_to_a_scan_with_another_field_and_stays_for_a_like_one(window):
    def line_scan(elements, seed):
        rf = np.random.default_rng(seed).normal(size=(elements, 8 * elements))
        return qpat.Scan(rf, qpat.Probe.line(elements, 0.3), 20, source=f"scan {seed}")

    camera = window.viewer.scene.camera
    window.open(line_scan(16, 0))
    window.run(window.reconstruct)
    layers.show_scan(window.viewer, window.open(line_scan(64, 1)))
    assert camera.center[-2:] == pytest.approx((512 / 20 * 1.5 / 2, 0), abs=0.5)
    assert not window.reconstruct.runner.message.text()
    camera.zoom = 123
    layers.show_scan(window.viewer, window.open(line_scan(64, 2)))
    assert camera.zoom == pytest.approx(123)


@pytest.mark.parametrize("is_raster", [False, True])
def test_the_form_asks_for_a_flat_arrays_side_or_takes_its_steps(
    is_raster, viewer, qtbot, settle, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_qpat.gui.open_form.last_answers_path", lambda: tmp_path / "a.json")
    positions = qpat.Probe.matrix(12, 10, 0.8).positions_mm
    np.savetxt(tmp_path / "grid.csv", positions, delimiter=",", header="x_mm,y_mm,z_mm")
    rf = sphere_signals(positions, [SPHERE], 150)
    np.save(tmp_path / "rf.npy", rf.reshape(10, 12, -1) if is_raster else rf)
    form = hooks.show_open_form(viewer, tmp_path / "rf.npy")
    qtbot.waitUntil(lambda: "no probe" in form.notes.text(), timeout=60_000)
    form.fields["sampling_rate_mhz"].value = 20
    if is_raster:
        qtbot.keyClicks(form.fields["raster_step_mm"].edit, "0.8")
    else:
        form.probe.kind.value, form.probe.file.value = "file", tmp_path / "grid.csv"
        qtbot.waitUntil(lambda: "either side" in form.notes.text(), timeout=60_000)
        assert form.fields["sample_side"].native.isVisible()
        form.fields["sample_side"].value = "+z"
    qtbot.waitUntil(form.open_button.isEnabled, timeout=60_000)
    form.open_button.click()
    qtbot.waitUntil(lambda: len(viewer.layers) == 1, timeout=60_000)
    assert brightest_mm(layers.to_image(viewer.layers[0])) == pytest.approx(SPHERE, abs=0.3)


def test_auto_moves_both_sliders_within_an_outline(viewer, dock, click, settle):
    layers.add(viewer, [hooks.scan_layer(disc_scan(1470, 1590, 360))])
    panel = dock("Reconstruct")
    panel.draw(Role.OUTLINE).add_polygons(np.array(OUTLINE)[:, ::-1])
    settle(panel)
    click(panel, "Auto")
    assert (panel.speed.value(), panel.sample_speed.value()) == pytest.approx((1470, 1590), abs=12)
