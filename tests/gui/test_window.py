"""The window as a user meets it: its menu, its tabs, its keys and its dialogs."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QLabel, QMessageBox, QPushButton, QTabBar, QTabWidget
from truths import small_ithera

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers, widgets, window
from napari_qpat.gui.panel import Panel, dock_panel
from napari_qpat.gui.widgets import is_in_front


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    return viewer


def choose_in_menu(viewer, name, qtbot):
    """Plugins ▸ qPAT ▸ a panel. Returns the panels that are then open."""
    (ours,) = [one for one in viewer.window.plugins_menu.actions() if one.text() == "qPAT"]
    next(one for one in ours.menu().actions() if one.text().startswith(name)).trigger()
    qtbot.wait(50)
    return viewer.window._qt_window.findChildren(Panel)


def test_panels_from_the_menu_are_tabs_with_whole_names(viewer, qtbot):
    for name in ("Reconstruct", "Measure", "Quantify", "Register", "Infer"):
        panels = choose_in_menu(viewer, name, qtbot)
    (infer,) = filter(is_in_front, panels)
    (estimate,) = [one for one in infer.findChildren(QPushButton) if one.text() == "Estimate"]
    assert estimate.visibleRegion().boundingRect() == estimate.rect()
    (tabs,) = [one for one in infer.window().findChildren(QTabBar) if one.count() == 5]
    assert (tabs.tabText(4), tabs.shape()) == ("Infer", QTabBar.Shape.RoundedEast)
    assert tabs.sizeHint().height() <= tabs.height()
    assert infer.parent().titleBarWidget().findChild(QLabel).text().startswith("Infer: µa")


def test_a_panel_is_never_opened_twice_and_the_menu_brings_it_forward(viewer, qtbot):
    (measure,) = choose_in_menu(viewer, "Measure", qtbot)
    assert dock_panel(viewer, "Measure") == measure
    infer = dock_panel(viewer, "Infer")
    qtbot.waitUntil(lambda: is_in_front(infer))
    assert set(choose_in_menu(viewer, "Measure", qtbot)) == {measure, infer}
    assert is_in_front(measure)
    assert set(choose_in_menu(viewer, "Infer", qtbot)) == {measure, infer}
    assert is_in_front(infer)
    choose_in_menu(viewer, "Infer", qtbot)  # the one in front is hidden, as napari's tick says
    assert not infer.isVisible()


def test_the_window_fills_a_small_screen_and_starts_where_the_work_does(viewer, qtbot, tmp_path):
    panels = window.dock_panels(viewer)
    main = panels["Quantify"].window()
    main.resize(900, 600)
    window.make_room(main)
    assert main.size() == main.screen().availableSize()
    qtbot.waitUntil(lambda: is_in_front(panels["Quantify"]))
    viewer.add_image(np.ones((8, 8)))
    assert window.first_step(panels) == "Measure"
    line = qpat.Scan(np.ones((16, 200)), qpat.Probe.line(16, 0.3), 20)
    layers.add(viewer, [hooks.scan_layer(line)])
    assert window.first_step(panels) == "Reconstruct"
    viewer.open(small_ithera(tmp_path / "ring"), plugin="napari-qpat")
    assert window.first_step(panels) == "Quantify"


def test_what_is_noted_about_a_file_is_said_in_the_window(viewer, tmp_path, rng, monkeypatch):
    signals, said = rng.normal(size=(64, 800)), []
    signals[5] = 0
    qpat.write_scan(qpat.Scan(signals, qpat.Probe.arc(64, 15), 40), tmp_path / "dead.hdf5")
    monkeypatch.setattr("napari.utils.notifications.show_warning", said.append)
    window.open_files(viewer, [str(tmp_path / "dead.hdf5")])
    assert "faulty channels" in said[0]
    assert QApplication.overrideCursor() is None


def test_a_sample_from_the_menu_has_a_scale_bar_with_no_panel_open(viewer):
    truth, scan = viewer.open_sample("napari-qpat", "bowl")
    assert (truth.name, scan.visible) == ("true pressure", True)
    assert "z" in layers.to_image(scan).dims
    assert viewer.canvas.overlays.scale_bar.visible


def test_a_tab_that_comes_forward_shows_its_own_scan(viewer, mice, qtbot):
    reconstruct, train = dock_panel(viewer, "Reconstruct"), dock_panel(viewer, "Train")
    qtbot.wait(50)
    assert is_in_front(train)
    first, second = layers.add(viewer, [hooks.scan_layer(scan) for scan in mice])
    qtbot.wait(50)
    assert first.visible
    reconstruct.parent().raise_()
    qtbot.waitUntil(lambda: not first.visible)
    assert second.visible


def test_a_slider_keeps_its_unit_while_only_a_map_of_the_scan_shows(viewer, tmp_path):
    (scan,) = viewer.open(small_ithera(tmp_path / "ring"), plugin="napari-qpat")
    plane = layers.to_image(scan).isel(wavelength=0, drop=True)
    layers.add(viewer, [layers.layer_data(plane.isel(frame=0, drop=True), "map", scan)])
    scan.visible = False
    viewer.dims.set_point(-3, 1)
    assert viewer.dims.axis_labels[-3] == f"{layers.to_image(scan).wavelength.values[1]:g} nm"


@pytest.fixture
def measure(viewer, qtbot, settle):
    """Measure in front, with new labels on an image."""
    layers.add(viewer, [layers.layer_data(qpat.as_image(np.ones((20, 20)), 0.1, "pressure"), "a")])
    panel = dock_panel(viewer, "Measure")
    panel.window().activateWindow()
    qtbot.waitUntil(panel.isActiveWindow)
    panel.new_labels()
    settle(panel)
    yield panel
    settle(panel)
    panel.autosave._timer.stop()


def test_keys_in_fields_and_tables_do_not_reach_napari(viewer, measure, qtbot, settle):
    labels = measure.labels.layer
    labels.paint((10, 10), 1)
    settle(measure)
    heard = []
    keys = {"Enter": Qt.Key.Key_Return, "Escape": Qt.Key.Key_Escape, "Delete": Qt.Key.Key_Delete}
    for name in keys:
        labels.bind_key(name, lambda _, name=name: heard.append(name), overwrite=True)
    tissues = measure.tissues
    for field in (tissues.name.edit, tissues.reference.box, tissues.tissue.native, measure.view):
        field.setFocus()
        for key in keys.values():
            qtbot.keyClick(field, key)
        qtbot.keyClick(field, Qt.Key.Key_Delete, Qt.KeyboardModifier.ControlModifier)
    assert (heard, len(viewer.layers)) == ([], 2)

    qtbot.keyClick(measure.view, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert not labels.data.any()  # undo is for the drawing, even after a row was picked
    (brush,) = [one for one in measure.findChildren(QPushButton) if one.text() == "Brush"]
    brush.setFocus()
    qtbot.keyClick(brush, Qt.Key.Key_Escape)
    assert heard == ["Escape"]


def test_typing_after_new_names_the_tissue_and_leaves_no_list_to_take_a_click(measure, qtbot):
    qtbot.keyClicks(QApplication.focusWidget(), "liv")
    qtbot.waitUntil(lambda: QApplication.activePopupWidget() is not None)
    qtbot.keyClicks(QApplication.activePopupWidget(), "er")
    qtbot.waitUntil(lambda: QApplication.activePopupWidget() is None)
    assert measure.tissues.name.value == "liver"
    assert measure.labels.layer.visible


def test_no_panel_scrolls_sideways_on_a_small_screen(viewer, mice, qtbot, wait):
    panels, too_wide = window.dock_panels(viewer), []
    layers.add(viewer, [hooks.scan_layer(mice[0])])
    docks = [panel.parent() for panel in panels.values()]
    docks[0].parent().resizeDocks(docks[:1], [412], Qt.Orientation.Horizontal)  # and its tabs
    for name, panel in panels.items():
        panel.parent().raise_()
        pages = [(one, n) for one in panel.findChildren(QTabWidget) for n in range(one.count())]
        for tabs, number in pages or [(None, 0)]:
            if tabs:
                tabs.setCurrentIndex(number)
            qtbot.wait(30)
            if panel._scroll.horizontalScrollBar().maximum():
                too_wide.append((name, number))
    wait(viewer)
    assert too_wide == []


def test_a_message_stands_right_under_a_short_form(viewer, qtbot):
    panel = dock_panel(viewer, "Train")
    panel.runner.guarded(panel.run)()
    qtbot.wait(50)
    assert panel.runner.message.isVisible()
    assert panel.runner.y() < panel.height() / 2
    assert not panel._scroll.verticalScrollBar().isVisible()


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_a_name_without_its_suffix_replaces_no_file_unasked(answer, tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text("a day's work")
    offered, saved = [], []

    def dialog(parent, title, start, kinds):
        offered.append(start)
        return str(tmp_path / "table"), kinds

    monkeypatch.setattr(widgets.QFileDialog, "getSaveFileName", dialog)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton[answer])
    for name in ("first.csv", "second.csv"):
        widgets.ask_save(None, "Export", name, "CSV (*.csv)", saved.append)
    assert saved == ([str(tmp_path / "table.csv")] * 2 if answer == "Yes" else [])
    assert offered[1] == str(tmp_path / "second.csv")
