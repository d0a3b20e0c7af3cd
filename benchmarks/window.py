"""The viewer as a user meets it: how long each action takes, and how long it holds the window.

    xvfb-run -a python benchmarks/window.py [--frames 10] [--profile ACTION]

The actions run in order in one fresh window, so each pays for the imports that it is the first to
need; then all run again. "Held" is the longest time in which the window could not answer.
"""

import argparse
import cProfile
import gc
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QPushButton
from timing import run_python, show

Action = tuple[str, Callable[[], object]]
_SCANS = """
import sys, numpy as np, napari_qpat as qpat
from dataclasses import replace
from napari_qpat.demo import phantom_sample
scan, frames = phantom_sample().scan, int(sys.argv[2])
rf = scan.rf * np.ones((frames, 1, 1, 1), "f4") * np.array([1, 1.1, 1.2], "f4")[:, None, None]
stack = replace(scan, rf=rf, wavelengths_nm=[730, 800, 850], positions_mm=np.zeros(frames))
qpat.write_scan(stack, sys.argv[1])
"""


def timed(
    action: Callable[[], object], window: Any, delays: Sequence[QTimer] = ()
) -> tuple[float, float]:
    """The seconds until the window is idle again, and the longest gap between its events.

    It is not idle while one of `delays` runs.
    """
    loop, ticks, quiet = QEventLoop(), [time.perf_counter()], []

    def tick() -> None:
        ticks.append(time.perf_counter())
        busy = any(getattr(one, "busy", False) for one in runners)
        busy = busy or any(one.isActive() for one in delays)
        quiet[:] = [] if busy else [*quiet, ticks[-1]]
        if len(quiet) > 20:
            loop.quit()

    runners = [one.parent() for one in window.findChildren(QPushButton) if one.text() == "Stop"]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    QTimer.singleShot(0, action)
    timer.start()
    loop.exec()
    timer.stop()
    for runner in runners:  # a message with a style is an error
        assert not runner.message.styleSheet(), runner.message.text()
    return ticks[-1] - ticks[0] - 0.04, float(np.diff(ticks).max())


def actions(viewer: Any, panels: dict[str, Any], folder: Path) -> Iterator[Action]:
    """The main jobs, in the order in which a user does them."""
    reconstruct, infer, measure = (panels[name] for name in ("Reconstruct", "Infer", "Measure"))

    def by(method: str, whole: bool) -> None:
        reconstruct.method.value = method
        reconstruct.all_frames.value = whole
        reconstruct.run()

    def paint() -> None:
        measure.labels.layer.brush_size = 30
        measure.labels.layer.paint(np.array(measure.labels.layer.data.shape) // 2, 1)

    yield "napari adds a plain image", lambda: viewer.add_image(np.eye(333), units="mm")
    yield "napari removes it", viewer.layers.clear
    yield "open a scan", lambda: reconstruct.open(str(folder / "scan.hdf5"))
    yield "move a slider", lambda: viewer.dims.set_current_step(1, 0)
    yield "change the speed", lambda: reconstruct.speed.setValue(1505)
    yield "find the speed", reconstruct.focus
    yield "show the signals", reconstruct.show_signals
    yield "close them", lambda: reconstruct.show_signals().close()
    yield "FISTA of a frame", lambda: by("fista", False)
    yield "DAS of all frames", lambda: by("das", True)
    yield "estimate µa", infer.run
    yield "hide unstable pixels", lambda: infer.uncertainty.limit.setValue(0.5)
    yield "new labels", measure.new_labels
    yield "paint", paint
    yield "grow a seed", lambda: measure.annotator.grow((120, 110))
    yield "export the table", lambda: measure.export(folder / "table.xlsx")
    yield "unmix", measure.unmix
    yield "report", lambda: measure.report(folder / "report.html")
    yield "save the work", lambda: measure.autosave.save(folder / "work.qpat")
    yield "napari removes all", viewer.layers.clear
    yield "open the leaf", lambda: viewer.open_sample("napari-qpat", "leaf")
    yield "register", panels["Register"].run
    yield "restore structure", infer.run
    yield "napari removes those", viewer.layers.clear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1, help="of three wavelengths each")
    parser.add_argument("--profile", help="print where this action's time goes, both times")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["QPAT_RECOVERY"] = Path(name), name
        run_python(_SCANS, folder / "scan.hdf5", options.frames)
        viewer, panels, rows = napari.Viewer(), {}, {}
        window = viewer.window._qt_window
        timed(lambda: None, window)

        def dock(panel: str) -> None:
            docked = viewer.window.add_plugin_dock_widget("napari-qpat", panel, tabify=bool(panels))
            panels[panel] = docked[1]

        def record(what: str, action: Callable[[], object], when: str) -> None:
            profile = cProfile.Profile()
            if what == options.profile:
                taken, held = profile.runcall(timed, action, window)
                profile.print_stats("cumtime")
            else:
                taken, held = timed(action, window)
            row = rows.setdefault(what, {"action": what})
            row |= {f"{when}, s": taken, f"{when}, held ms": round(1000 * held)}

        for panel in ("Reconstruct", "Register", "Infer", "Measure", "Train", "Batch"):
            record(f"open {panel}", lambda panel=panel: dock(panel), "first")
        gc.freeze()  # as qpat does
        for when in ("first", "again"):
            for what, action in actions(viewer, panels, folder):
                record(what, action, when)
        show(list(rows.values()))
        viewer.close()


if __name__ == "__main__":
    main()
