"""The steps of check_install.py that go through napari's own menus and dialogs.

python in_napari.py install PACKAGE
python in_napari.py use SCAN
"""

import sys
import time
from collections.abc import Callable
from unittest.mock import patch

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QMenu, QPushButton

PATIENCE_S = 900


def choose(menu: QMenu, *entries: str) -> None:
    """Go down a menu, by the starts of its entries' texts, and click the last."""
    for text in entries:
        menu.aboutToShow.emit()
        (action,) = [one for one in menu.actions() if one.text().startswith(text)]
        menu = action.menu()
    action.trigger()


def wait_until(is_done: Callable[[], object]) -> None:
    end = time.monotonic() + PATIENCE_S
    while not is_done():
        if time.monotonic() > end:
            sys.exit("napari did not finish.")
        QApplication.processEvents()
        time.sleep(0.05)


def install(viewer: napari.Viewer, package: str) -> None:
    """Plugins ▸ Install/Uninstall Plugins, with the package typed in the box at its foot."""
    from napari_plugin_manager import qt_plugin_dialog

    ended: list[dict] = []

    def type_and_click() -> None:
        dialog = QApplication.activeModalWidget()
        dialog.installer.processFinished.connect(ended.append)
        dialog.direct_entry_edit.setText(package)
        dialog.direct_entry_btn.click()
        wait_until(lambda: ended)
        if ended[0]["exit_code"]:
            print(dialog.stdout_text.toPlainText())
        dialog.refresh()
        ended[0]["listed"] = dialog.installed_list.packages()
        dialog.modified_set.clear()  # or closing waits for a click on the advice to restart
        dialog.close_btn.click()

    def no_catalogue():
        """Stands in for the list from napari's hub, so that only the package index is asked."""
        yield from ()

    with patch.object(qt_plugin_dialog, "iter_napari_plugin_info", no_catalogue):
        QTimer.singleShot(0, type_and_click)
        choose(viewer.window.plugins_menu, "Install/Uninstall Plugins")
    if ended[0]["exit_code"] or "napari-qpat" not in ended[0]["listed"]:
        sys.exit(f"The plugin manager did not install {package}.")
    print("The plugin manager lists", *ended[0]["listed"])


def use(viewer: napari.Viewer, scan: str) -> None:
    """Open a sample and every panel from the menus, estimate µa and read its table; open a scan."""
    from napari_qpat.gui.docking import panel_entries

    choose(viewer.window.file_menu, "Open Sample", "qPAT", "Phantom in a ring scanner")
    for name in panel_entries():
        choose(viewer.window.plugins_menu, "qPAT", name)
    panels = {name: viewer.window.dock_widgets[f"{name} (qPAT)"] for name in panel_entries()}
    infer, measure = panels["Infer"], panels["Measure"]
    next(one for one in infer.findChildren(QPushButton) if one.text() == "Estimate").click()
    wait_until(lambda: not infer.runner.busy)
    if "phantom µa" not in viewer.layers:
        sys.exit(f"Estimate made no layer. {infer.runner.message.text()}")
    wait_until(lambda: "mre" in measure.view.table)
    print(measure.view.table)
    print("Opened", *viewer.open(scan, plugin="napari-qpat"))


if __name__ == "__main__":
    window = napari.Viewer()
    {"install": install, "use": use}[sys.argv[1]](window, sys.argv[2])
    window.close()
