"""Do the jobs of the tutorials and viewer.md in a real viewer, and put pictures in docs/images.

python docs/screenshots.py
xvfb-run -a -s "-screen 0 1600x1000x24" python docs/screenshots.py     # with no display
python docs/screenshots.py quantify leaf                               # only these jobs
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_qpat.gui import placement, window
from napari_qpat.gui.jobs import Runner

IMAGES = Path(__file__).parent / "images"


class Session:
    """A viewer of a small screen's size, with the panels docked."""

    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 740)
        self.panels = window.dock_panels(self.viewer)
        self.measure = self.panels["Measure"]
        self.wait()

    def wait(self, seconds: float = 0.3) -> None:
        runners = [one for panel in self.panels.values() for one in panel.findChildren(Runner)]
        runners.append(self.measure.table_tab.scorer)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # as old sliders are
            time.sleep(0.005)
            if any(runner.busy for runner in runners):
                end = time.monotonic() + seconds

    def start(self, sample: str) -> None:
        self.viewer.layers.clear()
        self.measure.tabs.setCurrentIndex(0)
        self.viewer.open_sample("napari-qpat", sample)
        self.wait()

    def shoot(self, name: str, panel: str = "Measure", around: str = "") -> None:
        self.panels[panel].parent().raise_()
        self.wait()
        self.viewer.fit_to_view()
        if around:  # the name of a layer
            self.viewer.scene.camera.center = self.viewer.layers[around].extent.world.mean(0)[-2:]
        self.wait()
        picture = Image.fromarray(self.viewer.screenshot(canvas_only=False, flash=False))
        picture.convert("RGB").save(IMAGES / f"{name}.webp", quality=85)

    def plot(self, kind: str) -> None:
        self.measure.tabs.setCurrentWidget(self.measure.plots)
        self.measure.plots.kind.value = kind


def quantify(session: Session) -> None:
    session.start("calibration_phantoms")
    calibrate = session.panels["Calibrate"]
    calibrate.parent().raise_()
    calibrate.run()
    session.wait()
    comparison = calibrate.show_comparison()
    session.wait()
    Image.fromqpixmap(comparison.grab()).convert("RGB").save(
        IMAGES / "calibration.webp", quality=85
    )
    comparison.close()
    calibrate.save(Path(os.environ["QPAT_RECOVERY"]) / "scanner.json")
    session.wait()
    calibrate.jobs.say("")
    session.shoot("calibrate", "Calibrate")
    session.panels["Quantify"].parent().raise_()
    session.start("mouse")
    session.panels["Quantify"].run()
    session.shoot("quantify", "Quantify")


def forearm(session: Session) -> None:
    session.panels["Quantify"].parent().raise_()
    session.start("forearm")
    session.panels["Quantify"].run()
    session.shoot("forearm", "Quantify", around="forearm ultrasound")


def organs(session: Session) -> None:
    session.start("body")
    session.viewer.dims.set_point(0, 0)
    for panel in ("Reconstruct", "Infer"):
        session.panels[panel].run()
        session.wait()
    labels, tissues = session.measure.new_labels(), session.measure.tissues
    strokes = {
        "muscle": [(-8, 0), (-4, 0.5), (4, 1), (8, 1), (0, -7), (-1.2, 7)],
        "liver": [(-4, -5.5), (-3, -3.5)],
        "kidney": [(2, 4.8), (4, 4.8)],
        "spleen": [(-4.6, 4.6)],
        "artery": [(0.6, 0.2)],
        "vein": [(4.2, -3)],
    }
    for number, (name, places) in enumerate(strokes.items()):
        if number:
            tissues.add_tissue()
        tissues.name.value = name
        for place in places:
            labels.paint(placement.pixel_at(labels, place), labels.selected_label)
    session.measure.annotator.complete()
    session.shoot("organs")
    session.measure.tabs.setCurrentWidget(session.measure.unmixing)
    session.measure.unmix()
    session.shoot("unmixing")
    session.measure.image.value = "body"
    for layer in list(session.viewer.layers)[1:-1]:
        layer.visible = False
    session.plot("time_course")
    session.shoot("time-course")


def errors(session: Session) -> None:
    session.start("phantom")
    session.panels["Infer"].run()
    session.shoot("errors")
    session.measure.also.value = ["true µa"]
    session.plot("profile")
    session.measure.plots.draw_line().add_lines([[-7, -9], [6.5, 9]])
    session.shoot("profile")
    session.measure.also.value = []


def leaf(session: Session) -> None:
    session.start("leaf")
    register, infer = session.panels["Register"], session.panels["Infer"]
    register.run()
    session.shoot("leaf-registered", "Register")
    register.add_truth()
    session.wait()
    for name in ("photograph", "photograph truth"):
        session.viewer.layers[name].visible = False
    infer.run()
    session.wait()
    infer.uncertainty.limit.setValue(0.3)
    session.shoot("leaf-restored")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["QPAT_RECOVERY"]:
        session = Session()
        for job in (quantify, forearm, organs, errors, leaf):
            if job.__name__ in sys.argv or len(sys.argv) == 1:
                job(session)
        session.viewer.close()
