"""Dynamics and Figures, used with the mouse."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication

import napari_qpat as qpat
from napari_qpat.gui import layers
from napari_qpat.gui.label_sources import blank_labels
from napari_qpat.gui.panel import dock_panel

TIME = 4.0 * np.arange(60)


@pytest.fixture
def viewer(make_napari_viewer):
    return make_napari_viewer(show=True)


@pytest.fixture
def follow(qtbot):
    """Waits until a panel has caught up, and returns its message."""

    def follow(panel):
        def is_idle():
            return not (
                panel._is_outdated
                or panel._timer.isActive()
                or panel.runner.busy
                or panel.jobs.busy
            )

        qtbot.waitUntil(is_idle, timeout=120_000)
        return panel.runner.message.text()

    return follow


@pytest.fixture
def bolus(viewer):
    """At two positions, the left half rises by 1 and by 2, 40 s after an injection at 80 s."""
    frames = np.full((60, 12, 16), 5.0)
    frames[..., :8] += (np.tile([1, 2], 30) * np.exp(-(((TIME - 120) / 12) ** 2)))[:, None, None]
    stack = qpat.as_image(frames, 0.5, "pressure")
    stack = stack.assign_coords(time=("frame", TIME), position=("frame", [3.0, 4.0] * 30))
    (layer,) = layers.add(viewer, [layers.layer_data(stack, "mouse $1$")])
    halves = qpat.as_image(np.tile(np.repeat([1, 2], 8), (12, 1)), 0.5, "labels")
    layers.add(viewer, [layers.layer_data(halves, "halves", layer)])
    viewer.dims.set_point(0, 3)
    return layer


def drag(qtbot, chart, start_s, end_s):
    def point(time_s):
        axes = chart.selector.ax
        x, y = (
            axes.transData.transform((time_s, np.mean(axes.get_ylim()))) / chart.devicePixelRatioF()
        )
        return QPoint(round(x), round(chart.height() - y))

    chart.draw()
    qtbot.mousePress(chart, Qt.MouseButton.LeftButton, pos=point(start_s))
    qtbot.mouseMove(chart, point(end_s))
    qtbot.mouseRelease(chart, Qt.MouseButton.LeftButton, pos=point(end_s))


def test_a_dragged_baseline_gives_a_table_and_maps(viewer, bolus, follow, qtbot, tmp_path):
    panel = dock_panel(viewer, "Dynamics")
    assert follow(panel).startswith("Drag across the plot")
    drag(qtbot, panel.chart, -3, 80)
    follow(panel)
    start, end = panel.settings().baseline_s
    assert (start, end) == pytest.approx((0, 80), abs=2)
    assert panel.view.table["responding_share"].tolist() == [1, 0]
    assert panel.view.table["peak_change"][0] == pytest.approx(1, abs=0.01)
    assert panel.view.table["time_to_peak_s"][0] == pytest.approx(120 - end)
    viewer.dims.set_point(0, 4)
    follow(panel)
    assert panel.chart.selector.ax.get_title() == "4 mm"
    assert panel.view.table["peak_change"][0] == pytest.approx(2 * np.exp(-1 / 9), abs=0.01)

    for colormap, stays in (("gray", True), ("coolwarm", False)):
        bolus.colormap = colormap
        panel.run()
        follow(panel)
        assert bolus.visible == stays
    (peak,) = (one for one in viewer.layers if one.visible and "peak change" in one.name)
    assert peak.get_value((4, *viewer.dims.point[1:3], 2, 2), world=True) == pytest.approx(
        1.79, abs=0.01
    )
    viewer.dims.set_point(1, 7)  # the maps are of all the repeats
    assert peak.get_value((*viewer.dims.point[:3], 2, 2), world=True) > 1
    assert panel.image.layer == bolus
    panel.export(tmp_path / "rows.csv")
    panel.export_plot(tmp_path / "plot.svg")
    follow(panel)
    assert pd.read_csv(tmp_path / "rows.csv")["position_mm"].tolist() == [3, 3, 4, 4]
    assert ">4 mm<" in (tmp_path / "plot.svg").read_text("utf-8")

    panel.baseline.value = "500-600"
    assert "baseline from 500 to 600 s has no frames" in follow(panel)
    assert panel.view.table.empty


def test_a_figure_a_movie_and_the_methods_of_the_layers(viewer, bolus, follow, tmp_path):
    panel = dock_panel(viewer, "Figures")
    bolus.colormap, bolus.contrast_limits = "green", (0, 5)
    viewer.dims.set_point(0, 4)
    viewer.dims.set_point(1, 2)
    assert follow(panel) == ""
    assert not panel.preview.pixmap().isNull()
    panel.movie_options["duration_s"].value, panel.movie_options["width_px"].value = 1.2, 200
    for name in ("a.svg", "a.png"):
        panel.export_figure(tmp_path / name)
    panel.export_movie(tmp_path / "a.gif")
    follow(panel)
    page = (tmp_path / "a.svg").read_text("utf-8")
    assert all(f">{text}<" in page for text in ("mouse $1$", "20.0 s, at 4 mm", "tissue 2"))
    assert Image.open(tmp_path / "a.png").getpixel((1500, 700))[:3] == (0, 255, 0)
    assert Image.open(tmp_path / "a.gif").n_frames == 30
    panel.copy_methods()
    assert "2 positions over 1 mm" in QApplication.clipboard().text()


def test_the_responses_follow_an_undo_but_not_the_slider_of_frames(viewer, bolus, follow):
    panel, labels = dock_panel(viewer, "Dynamics"), viewer.layers["halves"]
    panel.baseline.value = "0-80"
    labels.fill((2, 12), 1)
    follow(panel)
    assert panel.view.table["responding_share"].tolist() == [0.5]
    viewer.dims.set_point(1, 5)
    assert not panel._is_outdated
    labels.undo()
    follow(panel)
    assert panel.view.table["responding_share"].tolist() == [1, 0]


def test_a_slice_with_no_tissue_keeps_no_other_slices_plot(viewer, bolus, follow):
    panel = dock_panel(viewer, "Dynamics")
    (labels,) = layers.add(viewer, [blank_labels(bolus)])
    labels.fill(labels.world_to_data((3, 0, 0, 2, 2)), 1)
    panel.baseline.value = "0-80"
    for z_mm, is_painted in ((3, True), (4, False), (3, True)):
        viewer.dims.set_point(0, z_mm)
        follow(panel)
        assert panel.chart.isVisible() == is_painted
        assert panel._buttons.isEnabled()
