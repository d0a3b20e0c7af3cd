"""The panels' work on long stacks, on a usual input and on one ten times as large.

    xvfb-run -a python benchmarks/panels.py [JOB ...]

The actions' names give the usual size. "Held" is the longest time in which the window could not
answer. Each job first runs untimed, which loads its libraries.
"""

import argparse
import gc
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from typing import Any

import napari
import numpy as np
from feature_inputs import BASELINE_S, Inputs
from timing import show
from window import Action, timed

import napari_qpat as qpat
from napari_qpat.gui.fill_button import FillButton
from napari_qpat.gui.live_panel import LivePanel
from napari_qpat.gui.panel import dock_panel


def settled(viewer: Any, action: Callable[[], object]) -> tuple[float, float]:
    """`timed`, with the quarter of a second for which a live panel waits for more changes."""
    window = viewer.window._qt_window
    return timed(action, window, [panel._timer for panel in window.findChildren(LivePanel)])


def opening(viewer: Any, *files: str) -> Callable[[], object]:
    return lambda: [viewer.open(file, plugin="napari-qpat") for file in files]


def long_scan(viewer: Any, i: Inputs) -> Iterator[Action]:
    """A converter's counts, as most scanners store them."""
    rf, frames = np.asarray(i.pulse.rf), 70 * i.times
    counts = np.broadcast_to(np.int16(2000 * rf / abs(rf).max()), (frames, *rf.shape[-2:]))
    qpat.write_scan(replace(i.pulse, rf=counts), "long.hdf5")
    measure = dock_panel(viewer, "Measure")
    yield "open 70 frames of signals", opening(viewer, "long.hdf5")
    yield "new labels for each frame", lambda: measure.new_labels(per_frame=True)
    yield "save that work", lambda: measure.autosave.save("work.qpat")
    viewer.layers.clear()
    yield "reopen it", lambda: measure.autosave.reopen("work.qpat")


def course(viewer: Any, i: Inputs) -> Iterator[Action]:
    measure = dock_panel(viewer, "Measure")
    yield "open 30 frames, with labels", opening(viewer, i.file("course"), i.file("labels"))
    yield "export their table", lambda: measure.export("table.csv")
    yield "report", lambda: measure.report("report.html")
    figures = dock_panel(viewer, "Figures")
    yield "preview a figure", lambda: None
    yield "export it", lambda: figures.export_figure("figure.pdf")
    yield "movie", lambda: figures.export_movie("movie.mp4")
    dock_panel(viewer, "Measure")
    yield "follow", measure.tools.movement.follow
    dynamics = dock_panel(viewer, "Dynamics")
    yield "plot the courses", lambda: None
    yield "choose a baseline", lambda: dynamics.chart.dragged.emit(*BASELINE_S)
    yield "maps of dynamics", dynamics.run
    dynamics.baseline.value = ""


def slices(viewer: Any, i: Inputs) -> Iterator[Action]:
    measure = dock_panel(viewer, "Measure")
    yield "open 20 slices, with labels", opening(viewer, i.file("stepped"), i.file("drawn"))
    yield "fill", measure.findChild(FillButton).fill
    yield "whole regions", lambda: measure.tabs.setCurrentWidget(measure.volumes_tab)
    measure.tabs.setCurrentWidget(measure.table_tab)


def fits(viewer: Any, i: Inputs) -> Iterator[Action]:
    quantify = dock_panel(viewer, "Quantify")
    for job, scan, labels in (("quantify", "body", "organs"), ("oxygenation", "arm", "vessels")):
        viewer.layers.clear()
        settled(viewer, opening(viewer, i.file(scan), i.file(labels)))
        quantify.all_frames.value = True
        yield f"{job}, 1 frame", quantify.run


JOBS = {job.__name__: job for job in (long_scan, course, slices, fits)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    jobs, rows = [JOBS[name] for name in parser.parse_args().jobs], {}
    warnings.simplefilter("ignore", qpat.InputWarning)
    viewer = napari.Viewer()
    gc.freeze()  # as qpat does
    for times, size in ((1, "usual"), (10, "tenfold")):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            inputs = Inputs(times)
            for job in jobs * (2 if times == 1 else 1):  # the second round's rows are kept
                for what, action in job(viewer, inputs):
                    taken, held = settled(viewer, action)
                    row = rows.setdefault(what, {"action": what})
                    row |= {f"{size}, s": taken, f"{size}, held ms": round(1000 * held)}
                viewer.layers.clear()
    show(list(rows.values()))
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["QPAT_RECOVERY"]:
        main()
