import numpy as np
import pytest
from animals import Animal, dice, middle
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog, QPushButton

import napari_qpat as qpat
from napari_qpat.gui import layers, placement
from napari_qpat.gui.annotate import Tool
from napari_qpat.gui.outline_tool import Gesture
from napari_qpat.gui.panel import dock_panel
from napari_qpat.gui.tissue_layers import layer_tissues, update_tissues
from napari_qpat.outlining import model_files

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier


class Measure:
    def __init__(self, viewer, qtbot, wait):
        self.viewer, self.qtbot, self.wait = viewer, qtbot, lambda: wait(viewer)
        self.panel = viewer.window.add_plugin_dock_widget("napari-qpat", "Measure")[1]
        self.movement, self.outliner = self.panel.tools.movement, self.panel.annotator.outliner

    def show(self, image, name="image"):
        (layer,) = layers.add(self.viewer, [layers.layer_data(image, name)])
        self.panel.image.layer = layer
        return layer

    def draw(self, labels):
        layer = self.panel.new_labels()
        plane = placement.plane_index(self.viewer, layer)
        self.panel.annotator.mark(layer, plane, labels.values > 0, labels.values[labels.values > 0])
        return layer

    def press(self, text):
        buttons = self.panel.findChildren(QPushButton)
        next(one for one in buttons if one.text() == text and one.isVisibleTo(self.panel)).click()
        self.wait()

    def mouse(self, *pixels, button=LEFT, keys=PLAIN):
        """Press at the first (row, column) of the labels, and let go at the last."""
        self.viewer.fit_to_view()
        self.qtbot.wait(20)
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        world = np.array([placement.world_mm(self.panel.labels.layer, one) for one in pixels])
        places = camera.zoom * (world - camera.center[1:]) + [
            canvas.height() / 2,
            canvas.width() / 2,
        ]
        points = [QPoint(x, y) for y, x in places.round().astype(int).tolist()]
        self.qtbot.mousePress(canvas, button, keys, points[0])
        for point in points[1:]:
            self.qtbot.mouseMove(canvas, point)
            self.qtbot.wait(30)
        self.qtbot.mouseRelease(canvas, button, keys, points[-1])
        self.wait()

    @property
    def labels(self):
        return layers.to_image(self.panel.labels.layer)


@pytest.fixture
def measure(make_napari_viewer, qtbot, wait, request, monkeypatch, tmp_path):
    monkeypatch.setattr(model_files, "_choice_file", lambda: tmp_path / "choice.txt")
    viewer = make_napari_viewer(show="mouse" in request.node.name)
    viewer.window.resize(1200, 760)
    measure = Measure(viewer, qtbot, wait)
    yield measure
    measure.outliner.put_down()
    measure.wait()
    measure.panel.autosave._timer.stop()


def test_organs_are_outlined_corrected_and_undone_with_the_mouse(outlining_model, measure):
    image, truth = Animal(1).pose()
    first, second, third = ((truth == label).values for label in np.unique(truth)[1:4])
    measure.show(image)
    layer = measure.panel.new_labels()
    measure.press("Outline")
    measure.mouse(middle(first))
    assert dice(layer.data == 1, first) > 0.85
    pixels = np.argwhere(second)
    measure.mouse(pixels.min(0), pixels.max(0))
    assert dice(layer.data, first + 2 * second) > 0.85
    two_organs = layer.data.copy()
    measure.mouse(middle(third), keys=SHIFT)
    assert layer.data[middle(third)] == 2
    layer.undo()
    assert (layer.data == two_organs).all()
    measure.mouse(middle(second), button=RIGHT)
    assert layer.data[middle(second)] == 0
    assert layer.data[middle(third)] == 0  # what was undone is no part of the prompt
    assert ((layer.data == 1) == (two_organs == 1)).all()
    measure.press("Seed")
    assert layer.mouse_pan


def test_a_click_is_answered_from_the_plane_in_view(outlining_model, measure):
    stack, truth = Animal(1).frames({}, {"turn_deg": 180})
    image = measure.show(stack)
    measure.panel.new_labels(per_frame=True)
    measure.press("Outline")
    for frame in (0, 1):  # faster than either is encoded
        measure.viewer.dims.set_point(0, frame)
        measure.panel.labels.layer.selected_label = 1
        measure.outliner.outline(Gesture(include=(middle(truth[frame] == 3),)))
    measure.wait()
    assert dice(measure.labels, truth == 3) > 0.85
    image.data = image.data[::-1]  # as another speed of sound gives other values
    measure.panel.labels.layer.undo()
    measure.outliner.outline(Gesture(include=(middle(truth[0] == 3),)))
    measure.wait()
    assert dice(measure.labels[1], truth[0] == 3) > 0.85


def test_a_volume_is_outlined_in_one_slice_and_followed_through_the_others(
    outlining_model, measure
):
    stack, truth = Animal(1).frames({"turn_deg": 9}, {}, {"shift_mm": (1, 0)})
    image = measure.show(stack.rename(frame="z").assign_coords(z=[0, 0.2, 0.4]))
    measure.panel.new_labels()
    measure.movement._go_to(image, 1)
    measure.press("Outline")
    measure.outliner.outline(Gesture(include=(middle(truth[1] == 3),)))
    measure.wait()
    measure.press("Follow the animal")
    assert dice(measure.labels, truth == 3) > 0.85


def test_nothing_is_downloaded_without_consent(outlining_model, measure, monkeypatch):
    downloads = []
    monkeypatch.setattr(model_files, "downloaded_folder", lambda: None)
    monkeypatch.setattr(
        model_files, "download_model", lambda: downloads.append(1) or outlining_model
    )
    image, truth = Animal(1).pose()
    measure.show(image)
    layer, click = measure.panel.new_labels(), Gesture(include=(middle(truth == 3),))
    measure.press("Outline")
    measure.outliner.outline(click)
    measure.wait()
    assert not downloads
    assert not layer.data.any()
    measure.press("Download")
    measure.outliner.outline(click)
    measure.wait()
    assert downloads == [1]
    assert layer.data.any()

    measure.press("Outline")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(outlining_model))
    measure.press("Use a folder…")
    measure.press("Outline")
    assert not measure.outliner.offer.isVisibleTo(measure.panel)


def test_the_mouse_serves_only_the_panel_in_front(measure):
    measure.show(Animal(1).pose()[0])
    measure.panel.new_labels()
    measure.press("Seed")
    assert measure.panel.annotator.tool is Tool.SEED
    calibrate = dock_panel(measure.viewer, "Calibrate")
    measure.wait()
    assert measure.panel.annotator.tool is None
    calibrate.tools.movement.show()
    assert not calibrate.tools.movement.isVisibleTo(calibrate)


def test_without_the_extra_the_button_says_what_to_install(measure, monkeypatch):
    monkeypatch.setattr(model_files, "find_spec", lambda name: None)
    measure.show(Animal(1).pose()[0])
    measure.panel.new_labels()
    measure.press("Outline")
    assert "napari-qpat[segment]" in measure.panel.jobs.message.text()
    assert measure.panel.annotator.tool is Tool.BRUSH


@pytest.mark.parametrize("positions", [None, [1.0, 1.0, 2.0, 2.0]])
def test_labels_follow_and_a_poor_frame_is_shown_until_it_is_accepted(measure, positions, tmp_path):
    stack, truth = Animal(1).frames({"shift_mm": (2, 0)}, {}, {"breath_mm": 1}, {})
    stack[3] = Animal(2).pose()[0]
    if positions:
        stack = stack.assign_coords(position=("frame", positions))
    image = measure.show(stack)
    measure.movement._go_to(image, 1)
    update_tissues(measure.draw(truth[1]), {3: qpat.Tissue(name="liver")})
    measure.movement._go_to(image, 0)
    measure.press("Follow the animal")
    assert dice(measure.labels[:3], truth[:3]) > 0.92
    assert layer_tissues(measure.panel.labels.layer)[3].name == "liver"
    assert "1 of 4 frames match poorly" in measure.movement.notice.text()
    measure.press("Next")
    assert placement.current_plane(measure.viewer, image) == {"frame": 3}
    assert measure.panel.view.table["review"].all()

    layer, corner = measure.panel.labels.layer, np.indices(truth.shape[1:]).sum(0) < 5
    measure.panel.annotator.mark(layer, placement.plane_index(measure.viewer, layer), corner, 9)
    measure.press("Follow the animal")
    assert "accept it first" in measure.panel.jobs.message.text()
    measure.press("Accept")
    assert not measure.panel.view.table["review"].any()
    measure.press("Follow the animal")
    assert (measure.labels[3].values[corner] == 9).all()


def test_a_batch_follows_saved_work_from_the_frame_that_was_painted(measure, tmp_path):
    stack, truth = Animal(1).frames({"shift_mm": (2, 0)}, {}, {}, {})
    qpat.write_images(stack, tmp_path / "mouse.nc")
    measure.viewer.open(tmp_path / "mouse.nc", plugin="napari-qpat")
    measure.viewer.dims.set_point(0, 0)
    measure.draw(truth[0])
    measure.viewer.dims.set_point(0, 2)
    measure.panel.autosave.save(tmp_path / "work.qpat")
    measure.wait()
    recipe = {"version": 2, "steps": ["images", "follow"]}
    table = qpat.run_recipe(
        recipe, tmp_path / "mouse.nc", tmp_path / "out", labels=tmp_path / "work.qpat"
    ).table
    assert np.allclose(table["mean"], qpat.tissue_table(stack, truth)["mean"], rtol=0.03)


def test_the_next_visit_starts_from_the_last(measure):
    before, drawing = Animal(1).pose()
    now, truth = Animal(1).pose(turn_deg=15, shift_mm=(1, -2))
    measure.show(before, "day 0")
    measure.draw(drawing)
    measure.show(now, "day 7")
    menu = measure.movement.earlier.menu()
    menu.aboutToShow.emit()
    (action,) = menu.actions()
    assert action.text() == "tissues, on day 0"
    action.trigger()
    measure.wait()
    assert dice(measure.labels, truth) > 0.92
    assert not measure.panel.view.table["review"].any()


def test_the_mean_of_the_still_frames_becomes_a_layer(measure):
    stack, _ = Animal(1).frames({}, {}, {"breath_mm": 1}, {}, {})
    measure.show(stack)
    measure.movement.still.menu().actions()[0].trigger()
    measure.wait()
    assert np.allclose(measure.viewer.layers["image mean"].data, stack[[0, 1, 3, 4]].mean("frame"))
