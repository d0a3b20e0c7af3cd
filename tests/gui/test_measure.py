import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QPushButton
from truths import small_ithera

import napari_qpat as qpat
from napari_qpat.data.tissues import Tissue
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.autosave import Autosave
from napari_qpat.gui.jobs import Runner
from napari_qpat.gui.layer_record import read_record
from napari_qpat.gui.results import result_layers
from napari_qpat.gui.tissue_layers import update_tissues
from napari_qpat.runtime.progress import Progress, report_progress
from napari_qpat.simulation.body import mouse_phantom

pytestmark = pytest.mark.filterwarnings("error:Inconsistent units")
LEFT = Qt.MouseButton.LeftButton


class User:
    """Works the Measure panel with the mouse and the keys."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.panel = self.dock("Measure")

    def dock(self, name):
        return self.viewer.window.add_plugin_dock_widget("napari-qpat", name, tabify=True)[1]

    def show(self, image, name):
        (layer,) = layers.add(self.viewer, [layers.layer_data(image, name)])
        return layer

    def wait(self):
        runners = [*self.panel.findChildren(Runner), self.panel.table_tab.scorer]
        for _ in range(2):
            self.qtbot.wait(25)
            self.qtbot.waitUntil(lambda: not any(r.busy for r in runners), timeout=120_000)
        return self.panel.view.table

    def click(self, text):
        buttons = self.panel.findChildren(QPushButton)
        next(b for b in buttons if b.text() == text and b.isVisibleTo(self.panel)).click()
        return self.wait()

    def type(self, field, text):
        field.clear()
        self.qtbot.keyClicks(field, text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)
        return self.wait()

    def stroke(self, *points):
        """Press at the first (x, y) in mm, move through the others, and let go."""
        self.viewer.fit_to_view()
        self.qtbot.wait(20)
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        middle = np.array([canvas.width(), canvas.height()]) / 2
        places = middle + camera.zoom * (np.array(points) - camera.center[:0:-1])
        first, *rest = (QPoint(*place) for place in places.round().astype(int).tolist())
        self.qtbot.mousePress(canvas, LEFT, pos=first)
        for place in rest:
            self.qtbot.mouseMove(canvas, place)
            self.qtbot.wait(15)
        self.qtbot.mouseRelease(canvas, LEFT, pos=[first, *rest][-1])
        return self.wait()


@pytest.fixture
def user(make_napari_viewer, qtbot, tmp_path, monkeypatch, request):
    monkeypatch.setenv("QPAT_RECOVERY", str(tmp_path / "recovery"))
    user = User(make_napari_viewer(show="mouse" in request.node.name), qtbot)
    user.viewer.window.resize(1200, 700)
    yield user
    user.panel.autosave._timer.stop()
    for runner in user.panel.findChildren(Runner):
        runner.wait()


@pytest.fixture
def sample():
    return mouse_phantom(qpat.Grid((-12, 13), (-11, 11), 0.25))


def test_the_absorption_papers_job_with_the_mouse(user, demo):
    user.show(demo.sample.truth, "true µa")
    layers.add(user.viewer, result_layers(demo.result, "phantom"))
    labels = user.panel.new_labels()
    user.stroke((-4.5, -4.5), (-4.5, -3.5), (-4.5, -2.5))
    user.type(user.panel.tissues.name.edit, "dark")
    user.click("Add"), user.click("Shape")
    user.stroke((4, 1.5), (5, 3), (6, 4.5))
    user.click("Add"), user.click("Seed")
    table = user.stroke((-3, 5))
    assert table["name"].tolist() == ["dark", "tissue 2", "tissue 3"]
    assert table["truth"][:2].tolist() == pytest.approx([0.2, 0.12])
    assert table["area_mm2"][1] == pytest.approx(np.pi * 1.5, rel=0.08)
    assert labels.get_value((5, -3), world=True) == 3
    expected = qpat.tissue_table(demo.result, labels.data, demo.sample.truth)
    pd.testing.assert_frame_equal(table.drop(columns="name"), expected)
    labels.undo()
    assert user.wait()["label"].tolist() == [1, 2]
    view = user.panel.view
    user.qtbot.mouseClick(
        view.viewport(), LEFT, pos=view.visualRect(view.model().index(0, 0)).center()
    )
    assert (labels.selected_label, user.panel.tissues.name.value) == (1, "dark")


def test_the_visibility_papers_job_with_the_mouse(user, rng, tmp_path):
    truth = qpat.as_image(np.tile(np.arange(60) % 10 < 3, (50, 1)) * 1.0, 0.1, "structure")
    estimate = truth.copy(data=truth + rng.normal(0, 0.2, truth.shape))
    spread = xr.full_like(truth, 0.2).assign_attrs(quantity="structure std")
    masks = {"reliable": truth.y + 0 * truth.x < 4, "mask": truth >= 0}
    masks = {name: mask.assign_attrs(quantity="mask") for name, mask in masks.items()}
    result = xr.Dataset({"estimate": estimate, "uncertainty": spread, "attention": spread} | masks)
    user.show(truth, "leaf truth")
    layers.add(user.viewer, result_layers(result, "leaf"))
    assert [one.name for one in user.viewer.layers if one.visible] == [
        "leaf truth",
        "leaf structure",
    ]
    assert np.isnan(user.viewer.layers["leaf structure"].data[40:]).all()
    labels = user.panel.new_labels()
    table = user.stroke((1, 3.8), (3, 3.8), (5, 3.8))
    pd.testing.assert_frame_equal(table, qpat.tissue_table(result, labels.data, truth))
    assert 0.5 < table["reliable_share"][0] < 0.9
    assert table["sssim"][0] > 0.5
    user.panel.also.value = ["leaf truth"]
    user.panel.tabs.setCurrentWidget(user.panel.plots)
    user.click("Draw line")
    user.stroke((0.5, 2), (3, 2), (5.5, 2))
    for name in ("profile.csv", "profile.svg"):
        user.panel.plots.export(tmp_path / name)
        user.wait()
    ours, true = (rows for _, rows in pd.read_csv(tmp_path / "profile.csv").groupby("layer"))
    assert ours["uncertainty"].values == pytest.approx(0.2)
    assert true["distance_mm"].max() == pytest.approx(5, abs=0.05)
    assert true["value"].values == pytest.approx(
        np.interp(true["x_mm"], truth.x, truth[0]), abs=1e-4
    )
    assert (tmp_path / "profile.svg").stat().st_size


def test_frames_have_their_own_labels_which_copy_within_a_position(user, tmp_path):
    values = np.arange(8.0).reshape(4, 2, 1, 1) + np.zeros((30, 40))
    user.show(qpat.as_image(values, 0.5).assign_coords(position=("frame", [1, 2, 1, 2])), "stack")
    labels = user.panel.new_labels(per_frame=True)
    user.viewer.dims.set_point((0, 1, 2), (2, 0, 1))
    labels.brush_size = 1
    labels.paint(labels.world_to_data((2, 0, 1, 3.25, 3.25)), 5)
    assert user.wait()[["label", "area_mm2", "mean"]].values.tolist() == [[5, 0.25, 3]]
    assert labels.get_value((2, 0, 1, 3.25, 3.25), world=True) == 5  # at every wavelength
    user.viewer.dims.set_point(1, 1)
    assert user.wait().empty
    user.viewer.dims.set_point(1, 0)
    user.click("Copy to the frames at this position")
    user.panel.export(tmp_path / "table.csv")
    user.wait()
    assert pd.read_csv(tmp_path / "table.csv")["mean"].tolist() == [2, 3, 6, 7]
    user.click("Copy")
    assert QApplication.clipboard().text().startswith("label\tframe\tposition_mm")


@pytest.mark.parametrize("turn", [0, 90])
def test_labels_on_another_grid_are_measured_in_the_world(turn, user):
    blank = qpat.as_image(np.zeros((100, 120)), 0.1)
    user.show(blank + 100 * blank.y + blank.x, "ramp")
    data = np.zeros((30, 30), int)
    data[4:9, 2:12] = 1
    placed = {"scale": (0.2, 0.3), "translate": (5.11, 4.06), "rotate": turn, "units": "mm"}
    y, x = user.viewer.add_labels(data, **placed).data_to_world((6, 6.5))
    (row,) = user.wait().to_dict("records")
    assert row["area_mm2"] == pytest.approx(3)
    assert row["mean"] == pytest.approx(100 * y + x, abs=5)  # half a pixel


def test_strokes_are_completed_and_scored_against_a_typed_reference(user, sample):
    user.show(sample.mua.where(sample.labels > 0).sel(wavelength=800), "µa")
    labels = user.panel.new_labels()
    labels.brush_size = 3
    for label, place in enumerate([(7, 0), (-3.4, -4.6), (3, 4.8)], 1):
        labels.paint(labels.world_to_data(place), label)
    user.click("Complete")
    assert np.mean((labels.data == 2) == (sample.labels == 2)) > 0.99
    assert not labels.data[sample.labels == 0].any()
    user.panel.tissues.select(2)
    table = user.type(user.panel.tissues.reference.box, "0.2")
    assert table["mre"][1] == pytest.approx(abs(table["mean"][1] / 0.2 - 1), rel=0.05)
    user.type(user.panel.tissues.reference.box, "-1")
    assert "greater than 0" in user.panel.jobs.message.text()


def test_a_mask_is_imported_onto_the_image_and_unmixed(user, sample, tmp_path):
    panel, image = user.panel, user.show(sample.mua, "µa")
    Image.fromarray(sample.labels.values.astype(np.uint8)).save(tmp_path / "mask.png")
    Image.fromarray(np.ones((9, 9), np.uint8)).save(tmp_path / "other.png")
    panel.load(tmp_path / "other.png"), user.wait()
    assert "drawn on this image" in panel.jobs.message.text()
    panel.load(tmp_path / "mask.png")
    panel.tabs.setCurrentWidget(panel.unmixing), user.wait()
    assert panel.unmixing.view.table["so2"][1:3].tolist() == pytest.approx([0.45, 0.75])
    user.click("Make maps")
    count = len(user.viewer.layers)
    image.data = image.data[:, ::-1]
    user.click("Make maps")
    assert len(user.viewer.layers) == count
    assert user.viewer.layers["µa sO₂"].get_value((3, 4.8), world=True) < 0.5
    panel.keep.value = True
    user.click("Make maps")
    assert "µa sO₂ [1]" in user.viewer.layers
    assert panel.image.layer == image


def test_work_reopens_as_it_was(user, tmp_path, rng):
    viewer, panel = user.viewer, user.panel
    layers.add(viewer, hooks.read_layers(small_ithera(tmp_path / "scan")))
    affine = [[0.9, 0.2, 1], [-0.2, 0.9, 3], [0, 0, 1]]
    viewer.add_image(rng.integers(0, 255, (40, 50, 3), np.uint8), affine=affine, units="mm")
    viewer.add_points([[1, 2], [3, 4]], size=0.3, features={"note": ["a", "b"]}, units="mm")
    viewer.add_shapes([[[0, 0], [2, 3]]], shape_type="line", affine=affine, units="mm")
    viewer.add_shapes(ndim=2, units="mm")
    labels = panel.new_labels(per_frame=True)
    viewer.dims.set_point((0, 1, 2), (6, 0, 1))
    labels.data[1, 0, 0, 100:200, 150:250], labels.contour = 4, 2
    update_tissues(labels, {4: Tissue(name="liver", colour="#ff0000")})
    panel.unmixing.absorbers.boxes["melanin"].value = True
    table, before = user.wait(), list(viewer.layers)
    panel.autosave.save(tmp_path / "work.qpat"), user.wait()
    viewer.layers.clear()
    panel.unmixing.absorbers.value = ["hb"]
    user.wait()
    viewer.open(tmp_path / "work.qpat", plugin="napari-qpat")
    pd.testing.assert_frame_equal(user.wait(), table)
    assert table["name"].tolist() == ["liver"]
    for old, new in zip(before, viewer.layers, strict=True):
        assert (type(new), new.name, new.units) == (type(old), old.name, old.units)
        np.testing.assert_array_equal(new.data, old.data, strict=True)
        assert new.data_to_world((3,) * new.ndim) == old.data_to_world((3,) * new.ndim)
    assert viewer.layers[1].rgb
    assert viewer.layers[2].features["note"].tolist() == ["a", "b"]
    assert (viewer.layers[-1].get_color(4).tolist(), viewer.layers[-1].contour) == ([1, 0, 0, 1], 2)
    assert read_record(viewer.layers[0]).scan.speed_of_sound == 1497
    assert "melanin" in panel.unmixing.settings().absorbers


def test_labels_are_offered_back_after_a_crash_but_not_while_in_use(user, sample):
    user.show(sample.so2, "image")
    labels, file = user.panel.new_labels(), user.panel.autosave.file
    labels.paint((20, 30), 3)
    user.qtbot.waitUntil(file.exists, timeout=30_000)
    assert Autosave(user.viewer, user.panel.jobs).offer.isHidden()
    left = file.rename(file.with_name("1-0-crashed.qpat"))
    user.viewer.layers.remove(labels)
    autosave = Autosave(user.viewer, user.panel.jobs)
    assert not autosave.offer.isHidden()
    autosave.restore()
    assert user.wait()["label"].tolist() == [3]
    assert np.array_equal(user.viewer.layers["tissues"].data, labels.data)
    user.qtbot.waitUntil(lambda: autosave.file.exists() and not left.exists(), timeout=30_000)
    autosave._timer.stop()
    autosave.runner.wait()


def test_removing_the_layer_or_closing_the_panel_during_a_run_is_safe(user, sample):
    user.show(sample.mua, "µa")
    user.panel.new_labels().paint((20, 30), 1)
    user.panel.unmix()
    user.viewer.layers.clear()
    user.wait()
    assert "µa sO₂" in user.viewer.layers
    ended, panel = threading.Event(), user.dock("Infer")

    def endless():
        try:
            while not ended.wait(0.01):
                report_progress(Progress("Working", 0, 1))
        finally:
            ended.set()

    panel.runner.start(endless, print)
    user.viewer.window.remove_dock_widget(panel)
    user.qtbot.waitUntil(ended.is_set, timeout=10_000)
