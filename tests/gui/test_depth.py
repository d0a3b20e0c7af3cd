"""Scans at several positions, and volumes, in the viewer. Each plane's value says which it is."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers, placement, sliders
from napari_qpat.gui.layer_record import read_record
from napari_qpat.gui.ownership import SCAN_KEY

POSITIONS = [7.0, 5.0, 5.0, 8.0]
"""Out of order, unevenly spaced, and with one repeat."""
FRAME_AT = {(5, 0): 1, (5, 1): 2, (7, 0): 0, (8, 0): 3}


def slices(positions=POSITIONS):
    """Ten times the frame, plus the wavelength's index."""
    count = len(positions)
    values = (10.0 * np.arange(count)[:, None] + np.arange(2))[..., None, None] + np.zeros((5, 6))
    values[..., 0, 0] += 0.5
    return qpat.as_image(values, 0.5, "pressure").assign_coords(
        frame=range(count),
        position=("frame", positions),
        time=("frame", 2.5 * np.arange(count)),
        wavelength=[750, 850],
    )


def volume():
    values = np.arange(2 * 3 * 5 * 6.0).reshape(2, 3, 5, 6)
    axes = {"z": [-1.2, -1.1, -1], "y": np.arange(5) / 2, "x": np.arange(6) / 2}
    attrs = {"quantity": "absorption", "units": "1/mm"}
    return xr.DataArray(values, {"wavelength": [750, 850]} | axes, attrs=attrs)


def show(viewer, image, name="image"):
    return layers.add(viewer, [layers.layer_data(image, name)])[0]


def drawn_at(viewer, layer, y=1.25, x=1.25):
    """What napari draws of a layer, at a point of the slice in view."""
    return layer.get_value((*viewer.dims.point[:-2], y, x), world=True)


def test_each_frame_shows_at_its_position_and_is_the_one_that_panels_take(viewer):
    layer = show(viewer, slices())
    xr.testing.assert_equal(layers.to_image(layer), slices())
    for (z, repeat), frame in FRAME_AT.items():
        viewer.dims.set_point((0, 1, 2), (z, repeat, 1))
        assert drawn_at(viewer, layer) == 10 * frame + 1
        assert placement.current_plane(viewer, layer) == {"frame": frame, "wavelength": 1}
    assert viewer.dims.axis_labels[:3] == ("z = 8 mm", "7.5 s", "850 nm")
    viewer.dims.set_point(1, 1)
    assert np.isnan(drawn_at(viewer, layer))
    assert not placement.is_in_view(viewer, layer, "frame")

    viewer.dims.roll()
    viewer.dims.set_point(4, 1.25)
    assert (viewer.dims.displayed, viewer.dims.axis_labels[4]) == ((0, 3), "x = 1.25 mm")
    assert placement.current_plane(viewer, layer) == {"frame": 3, "wavelength": 1}
    sliders.show_slices(viewer)
    viewer.dims.ndisplay = 3
    assert viewer.dims.displayed == (0, 3, 4)


def test_the_slider_reaches_the_last_slice(viewer):
    for step in (0.1, 0.3, 0.7):
        layer = show(viewer, slices(86.3 + step * np.arange(30)))
        viewer.dims.set_current_step(0, viewer.dims.nsteps[0] - 1)
        assert placement.current_plane(viewer, layer)["frame"] == 29
        viewer.layers.clear()


@pytest.mark.parametrize("start", [80.25, 83.3, 20])
def test_the_slider_stops_at_every_slice_of_a_second_scan(viewer, start):
    for name, first in (("first", 80), ("second", start)):
        data = layers.layer_data(slices(first + np.arange(8) / 2), name)
        data.options["metadata"][SCAN_KEY] = name
        (layer,) = layers.add(viewer, [data])
    assert drawn_at(viewer, layer) is not None
    seen = set()
    for step in range(viewer.dims.nsteps[0]):
        viewer.dims.set_current_step(0, step)
        seen.add(drawn_at(viewer, layer))
    assert seen - {None} == set(range(0, 80, 10))


def test_a_scans_layer_reconstructs_only_what_is_shown(viewer, mice, monkeypatch):
    from napari_qpat.acoustics.methods import stack

    made, solve = set(), stack._solve_all
    monkeypatch.setattr(stack, "_solve_all", lambda *given: made.add(given[1]) or solve(*given))
    scan = qpat.Scan(np.tile(mice[0].rf, (20, 1, 1, 1)), mice[0].probe, 10, positions_mm=range(40))
    (layer,) = layers.add(viewer, [hooks.scan_layer(scan)])
    viewer.dims.set_point(0, 11)
    assert layer.data.shape[:3] == (40, 1, 1)
    assert range(11, 12) in made
    assert len(made) <= 5


def test_layers_with_and_without_depth_line_up(viewer):
    spectrum = show(viewer, slices().isel(frame=3).drop_vars("position"), "spectrum")
    photograph = show(viewer, slices()[0, 0], "photograph")
    deep = show(viewer, volume(), "volume")
    xr.testing.assert_equal(layers.to_image(deep), volume())
    viewer.dims.set_point((0, 2), (-1.1, 1))
    assert [drawn_at(viewer, one, 1.1, 1.1) for one in viewer.layers] == [31, 0, 90 + 30 + 12 + 2]
    assert placement.current_plane(viewer, deep) == {"wavelength": 1, "z": 1}
    assert [f"{unit:~}" for unit in viewer.layers.extent.units] == [
        "mm",
        *["pixel"] * 2,
        "mm",
        "mm",
    ]
    assert viewer.canvas.overlays["qpat_unit"].text == "µa (1/mm)"

    viewer.dims.ndisplay = 3
    assert [one.visible for one in viewer.layers] == [False, False, True]
    viewer.dims.ndisplay = 2
    assert spectrum.visible
    viewer.dims.roll()
    photograph.visible = True
    assert sliders.shows_slices(viewer)
    viewer.layers.remove(deep)
    assert viewer.dims.order == (0, 1, 2, 3)


def test_the_wavelengths_of_one_slice_are_not_shown_as_depth(viewer):
    layer = show(viewer, slices([5, 5]))
    viewer.dims.set_point(1, 1)
    viewer.dims.ndisplay = 3
    assert (viewer.dims.ndisplay, layer.visible, viewer.dims.axis_labels[1]) == (2, True, "850 nm")


def test_naparis_projection_is_along_z(viewer):
    from napari.layers._layer_actions import _project

    for image, expected in ((slices(), 31), (volume(), 90 + 60 + 12 + 2)):
        show(viewer, image)
        _project(viewer.layers)
        flat = layers.to_image(viewer.layers[-1])
        assert flat.isel(frame=0, missing_dims="ignore").sel(wavelength=850)[2, 2] == expected
        assert {"position", "z"}.isdisjoint(flat.coords)
        viewer.layers.clear()


def test_a_result_for_one_frame_shows_at_that_frame_only(window, mice):
    rf = mice[0].rf[[0, 1, 0, 1]]
    window.open(qpat.Scan(rf, mice[0].probe, 10, positions_mm=POSITIONS, source="mouse"))
    window.viewer.dims.set_point((0, 1), (5, 1))
    window.run(window.reconstruct)
    result = window.viewer.layers["mouse das"]
    assert layers.to_image(result)["frame"].values.tolist() == [2]
    for place, frame in FRAME_AT.items():
        window.viewer.dims.set_point((0, 1), place)
        assert (drawn_at(window.viewer, result) is not None) == (frame == 2)
    window.wait()
    assert "is of frame 2, which is not the one in view" in window.measure.runner.message.text()


@pytest.mark.parametrize("made_by", ["New", "napari"])
def test_a_stroke_is_measured_on_its_own_slice_only(window, made_by):
    viewer, base = window.viewer, window.show(slices(), "image")
    if made_by == "New":
        labels = window.measure.new_labels()
    else:
        viewer._new_labels()
        labels = viewer.layers[-1]
    viewer.dims.set_point((0, 1, 2), (6, 0, 0))
    shown, labels.brush_size = drawn_at(viewer, base), 1
    labels.paint(labels.world_to_data((6, 0, 0, 1.25, 1.25)), 4)
    assert window.wait()["mean"].tolist() == [shown]
    table = window.measure.subjects()[0].table().query("wavelength_nm == 750")
    assert set(table["position_mm"]) == {POSITIONS[int(shown / 10)]}
    labels.undo()
    assert window.wait().empty


@pytest.mark.parametrize("states_positions", [False, True])
def test_labels_from_a_file_show_on_the_slices_that_they_are_measured_on(window, states_positions):
    window.show(slices(), "image")
    drawing = (slices()[:, 0] // 10 + 1).astype(int).drop_vars(["time", "wavelength"])
    if not states_positions:
        drawing = drawing.drop_vars(["position", "frame"])
    labels = window.show(drawing.assign_attrs(quantity="labels"), "labels")
    for place, frame in FRAME_AT.items():
        window.viewer.dims.set_point((0, 1), place)
        assert drawn_at(window.viewer, labels) == frame + 1
        assert window.wait()["label"].tolist() == [frame + 1]


def test_an_edit_of_many_slices_is_undone_at_once(window):
    for image in (slices(), volume()):
        window.show(image, "image")
        labels = window.measure.new_labels(per_frame=True)
        values = np.random.default_rng(0).integers(0, 4, layers.to_image(labels).shape)
        layers.edit_labels(labels, values)
        assert np.array_equal(layers.to_image(labels), values)
        labels.undo()
        assert not labels.data.any()
        window.wait()
        window.viewer.layers.clear()


def test_saved_work_holds_both_kinds_of_depth(window, tmp_path):
    images = {"slices": slices(), "volume": volume()}
    for name, image in images.items():
        window.show(image, name)
    window.viewer.dims.set_point((0, 1), (5, 1))
    window.measure.autosave.save(tmp_path / "work.qpat"), window.wait()
    window.viewer.layers.clear()
    window.measure.autosave.reopen(tmp_path / "work.qpat"), window.wait()
    for name, image in images.items():
        xr.testing.assert_equal(layers.to_image(window.viewer.layers[name]), image)
    assert placement.current_plane(window.viewer, window.viewer.layers["slices"])["frame"] == 2


@pytest.mark.parametrize("version", "45")
def test_stored_work_opens_with_everything_on_its_slice(window, version):
    viewer = window.viewer
    window.measure.autosave.reopen(Path(__file__).with_name("stored") / version / "slices.qpat")
    window.wait()
    scan, one_slice, labels, marks, line = viewer.layers
    assert viewer.dims.point[:3] == (5, 1, 1)
    assert [drawn_at(viewer, one) for one in (scan, one_slice, labels)] == [21, 21, 3]
    assert marks.data_to_world(marks.data[0]) == (5, 1, 1, 1, 2)
    assert line.data_to_world(line.data[0][1]) == (5, 1, 1, 2, 3)
    assert read_record(scan).coords["position"].values.tolist() == POSITIONS
    table = placement.to_subject(viewer, scan, labels).table()
    assert table[["frame", "mean"]].values.tolist() == [[2, 20], [2, 21]]


def test_labels_lent_to_another_scan_show_where_they_are_measured(window):
    def scan(name, first_mm):
        data = layers.layer_data(slices(np.add(POSITIONS, first_mm)), name)
        data.options["metadata"][SCAN_KEY] = name
        return layers.add(window.viewer, [data])[0]

    first, panel = scan("first", 0), window.measure
    labels = panel.new_labels()
    layers.edit_labels(labels, np.arange(1, 4)[:, None, None] + np.zeros((5, 6), int))
    scan("second", 20)
    assert window.wait()["name"].tolist() == ["all"]
    window.choose(panel.labels, labels)
    for offset_mm in (20, 0):
        for z_mm, label, frame in ((5, 1, 1), (7, 2, 0), (8, 3, 3)):
            window.viewer.dims.set_point((0, 1, 2), (z_mm + offset_mm, 0, 0))
            assert drawn_at(window.viewer, labels) == label
            assert window.wait()[["label", "median"]].values.tolist() == [[label, 10 * frame]]
        window.choose(panel.image, first)


def test_ultrasound_stays_under_its_slices_when_repeats_are_averaged(window, mice):
    scan = qpat.Scan(mice[0].rf[[0, 0, 1, 1]], mice[0].probe, 10, positions_mm=[5, 5, 6, 6])
    pictures = np.array([1.0, 1, 2, 2])[:, None, None] + np.eye(8)[::-1]
    pictures = qpat.as_image(pictures, 2, "ultrasound")
    scan = scan.with_ultrasound(pictures.assign_coords(y=np.arange(8.0), x=np.arange(8.0)))
    beneath, _ = layers.add(window.viewer, hooks.tie_together([hooks.scan_layer(scan)]))
    for average, repeats in ((1, 2), (2, 1)):
        window.reconstruct.options["average"].value = average
        window.wait()
        assert beneath.data.shape[:2] == (2, repeats)
        for z_mm, grey in ((5, 1), (6, 2)):
            window.viewer.dims.set_point(0, z_mm)
            assert drawn_at(window.viewer, beneath) == grey


def test_a_stroke_outdates_only_the_fit_of_its_own_slice(window):
    base = window.show(slices(), "with a repeat")
    labels = window.measure.new_labels()
    averaged = window.show(slices().isel(frame=[0, 1, 3]), "one frame at each")
    labels.data[-1, 0, 0, 2, 2] = labels.data[0, 0, 0, 2, 2] = 1
    for image, changed in ((base, [1, 2]), (averaged, [1])):
        frames = range(len(image.data.frames))
        before = [placement.labels_checksum(labels, image, frame) for frame in frames]
        labels.data[0, 0, 0, 2, 2] += 1  # at 5 mm
        now = [placement.labels_checksum(labels, image, frame) for frame in frames]
        assert np.flatnonzero(np.not_equal(before, now)).tolist() == changed


def test_a_stroke_is_measured_at_its_own_pose_where_poses_are_not_z(window, mice):
    poses = {"positions_mm": [0, 0, 1, 1], "positions_are_z": False}
    base = window.open(qpat.Scan(mice[0].rf[[0, 0, 1, 1]], mice[0].probe, 10, **poses))
    by_pose = layers.to_image(base)[::2, 0].drop_vars("frame")
    by_pose = xr.ones_like(by_pose, int).cumsum("frame").assign_attrs(quantity="labels")
    imported = window.show(by_pose, "one drawing for each pose")
    for frame, label in enumerate([1, 1, 2, 2]):
        assert window.go_to(frame)["label"].tolist() == [drawn_at(window.viewer, imported)]
        assert drawn_at(window.viewer, imported) == label
    labels = window.measure.new_labels()
    window.viewer.dims.set_point(0, 1)
    labels.paint(labels.world_to_data((1, 0, 0, 0)), 2)
    assert window.wait()["label"].tolist() == [2]
    assert set(window.measure.subjects()[0].table()["position_mm"]) == {0}
    window.measure.tabs.setCurrentWidget(window.measure.unmixing), window.wait()
    assert window.measure.unmixing.whole.native.isHidden()


def test_a_tool_marks_no_plane_but_the_one_in_view(window):
    window.show(slices(), "image")
    labels, tools = window.measure.new_labels(per_frame=True), window.measure.annotator
    window.viewer.dims.set_point((0, 1), (8, 1))  # a repeat that this position lacks
    for tool in (lambda: tools.grow((2, 2)), tools.complete, tools.copy_to_frames):
        with pytest.raises(qpat.InputError, match="nothing at this slice and repeat"):
            tool()
    window.viewer.dims.set_point(1, 0)
    tools.grow((2, 2)), window.wait()
    assert layers.to_image(labels).any(["y", "x"]).values.tolist() == [False, False, False, True]


def test_a_still_image_shows_at_every_repeat(window):
    window.show(slices([5, 5, 5, 6, 6, 6]), "image")
    window.viewer.dims.set_point((0, 1, 2), (6, 2, 0))
    window.measure.tools.movement.add_still("stillest"), window.wait()
    assert drawn_at(window.viewer, window.viewer.layers["image stillest"]) in (30, 40, 50)
