"""Every feature through Python and through `qpat`, on a usual input and on one ten times as large.

    python benchmarks/features.py [NAME ...]

The command's time and peak memory are those of its whole process, imports included. Python's time
is that of the same call with the libraries loaded and the input in memory.
"""

import argparse
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

from feature_inputs import ALL_EDGES, BASELINE_S, DESIGN, PULSE_SHAPE, RIG, Inputs
from timing import command, seconds, show

import napari_qpat as qpat
from napari_qpat.simulation.leaf import PHOTO_SPACING_MM

RIG_OPTIONS = "--probe {probe} --sampling-rate-mhz {sampling_rate_mhz}".format(**RIG)


class Feature(NamedTuple):
    size: str
    """Its input, in words."""
    call: Callable[[], object] | None
    command: str | None


def bowl(i: Inputs) -> Feature:
    side = round(96 * i.times ** (1 / 3))
    edges = (-side / 20, side / 20)
    field = " ".join(f"--{axis}-mm {edges[0]} {edges[1]}" for axis in "xyz")
    return Feature(
        f"{side}³",
        partial(qpat.das, i.bowl, qpat.Grid(edges, edges, 0.1, z_mm=edges)),
        f"reconstruct {i.file('bowl')} {field} --spacing-mm 0.1 --out out.nc",
    )


def lab_file(path: str, pulses: int, **layout: str) -> Feature:
    options = " ".join(f"--{name} {value}" for name, value in layout.items())

    def convert() -> None:
        Path(path).touch()  # or a text file's numbers are remembered from the run before
        qpat.write_scan(qpat.read_scan(path, **RIG, **layout), "out.hdf5")

    words = f"convert {path} {RIG_OPTIONS} {options} --out out.hdf5"
    return Feature(f"{pulses} pulses", convert, words)


def network(model: str, i: Inputs, image: str, size: str) -> Feature:
    return Feature(
        size,
        partial(qpat.load_model(model).predict, getattr(i, image)),
        f"infer {i.file(image)} --model {model} --out out.nc",
    )


def train(i: Inputs) -> Feature:
    qpat.simulate("set.h5", kind="veins", count=8)
    return Feature(
        f"{4 * i.times} steps of visibility",
        partial(qpat.train, "set.h5", "out.safetensors", steps=4 * i.times),
        f"train set.h5 --steps {4 * i.times} --out out.safetensors",
    )


def run(i: Inputs) -> Feature:
    Path("recipe.yaml").write_text("{version: 1, steps: [das, infer, unmix, measure]}")
    return Feature(f"{3 * i.times} images", None, f"run recipe.yaml {i.file('scan')} --out out")


SHAPE = "{},{}".format(*PULSE_SHAPE)
FEATURES: dict[str, Callable[[Inputs], Feature]] = {
    "info": lambda i: Feature(
        f"{3 * i.times} images", partial(qpat.read_scan, i.file("scan")), "info scan.hdf5"
    ),
    "layouts": lambda i: Feature(f"{30 * i.times} pulses", None, f"info {i.raw}"),
    "raw": lambda i: lab_file(i.raw, 30 * i.times, dtype="int16", shape=f"-1,{SHAPE}"),
    "text": lambda i: lab_file(i.text, 3 * i.times, shape=f"-1,{SHAPE}"),
    "folder": lambda i: lab_file(i.pulses, 30 * i.times, dtype="int16", shape=SHAPE),
    "das": lambda i: Feature(
        f"{3 * i.times} images",
        partial(qpat.das, i.scan),
        f"reconstruct {i.file('scan')} --out out.nc",
    ),
    "bowl": bowl,
    "fista": lambda i: Feature(
        f"{len(i.fine.x)}², to convergence",
        partial(qpat.fista, i.pulse, i.fine),
        f"reconstruct {i.file('pulse')} --method fista --spacing-mm {i.fine.spacing_mm} "
        "--out out.nc",
    ),
    "focus": lambda i: Feature(
        f"{len(i.fine.x)}²",
        partial(qpat.focus, i.pulse, i.fine),
        f"reconstruct {i.file('pulse')} --focus --spacing-mm {i.fine.spacing_mm} --out out.nc",
    ),
    "quantify": lambda i: Feature(
        f"{i.times} × 1 wavelength",
        partial(qpat.quantify, i.body, None, i.scanner, i.organs),
        f"quantify {i.file('body')} --scanner scanner.json --labels {i.file('organs')} "
        "--out out.nc",
    ),
    "oxygenation": lambda i: Feature(
        f"{i.times} × 5 wavelengths",
        partial(qpat.oxygenation_map, i.arm, labels=i.vessels),
        f"oxygenation {i.file('arm')} --labels {i.file('vessels')} --out out.nc",
    ),
    "ring": lambda i: network("ring", i, "large", f"{len(i.fine.x)}²"),
    "ring-stack": lambda i: network("ring", i, "stack", f"{3 * i.times} images"),
    "disc": lambda i: network("disc", i, "ideal", f"{i.side}², ideal"),
    "visibility": lambda i: network("visibility", i, "patches", f"{i.times} × 256²"),
    "fluence": lambda i: Feature(
        f"{i.side}²", partial(qpat.fluence, i.mua, i.disc.musp, ALL_EDGES), None
    ),
    "fluence-beam": lambda i: Feature(
        f"{i.side}²", partial(qpat.fluence, i.mua, i.disc.musp, ALL_EDGES, 0.9, 8), None
    ),
    "invert": lambda i: Feature(
        f"{i.side}²",
        partial(qpat.invert, i.ideal, i.disc.musp, ALL_EDGES),
        f"invert {i.file('ideal')} --musp 1 --out out.nc",
    ),
    "register": lambda i: Feature(
        "{} × {}".format(*i.photo.shape),
        partial(qpat.register, qpat.as_image(i.photo, PHOTO_SPACING_MM), i.veins),
        f"register photo.png {i.file('veins')} --photo-spacing-mm {PHOTO_SPACING_MM} "
        "--out out.json",
    ),
    "complete": lambda i: Feature(
        f"{i.side}²", partial(qpat.complete_labels, i.mua, i.strokes), None
    ),
    "follow": lambda i: Feature(
        f"{30 * i.times} frames",
        partial(qpat.follow_labels, i.labels, i.course, frame=0),
        f"follow {i.file('course')} --labels {i.file('labels')} --frame 0 --out out.nc",
    ),
    "still": lambda i: Feature(
        f"{30 * i.times} frames",
        partial(qpat.still_image, i.course),
        f"still {i.file('course')} --out out.nc",
    ),
    "volume": lambda i: Feature(
        f"{20 * i.times} slices",
        partial(qpat.stack_slices, i.stepped),
        f"volume {i.file('stepped')} --out out.nc",
    ),
    "fill": lambda i: Feature(
        f"{20 * i.times} slices",
        partial(qpat.fill_between_slices, i.drawn),
        f"fill {i.file('drawn')} --out out.nc",
    ),
    "measure": lambda i: Feature(
        f"{3 * i.times} images",
        partial(qpat.tissue_table, i.result, i.labels),
        f"measure {i.file('result')} --labels {i.file('labels')} --out out.xlsx",
    ),
    "whole": lambda i: Feature(
        f"{20 * i.times} slices",
        lambda: qpat.whole_regions(qpat.tissue_table(i.stepped, i.painted)),
        f"measure {i.file('stepped')} --labels {i.file('painted')} --whole",
    ),
    "unmix": lambda i: Feature(
        f"{3 * i.times} images",
        partial(qpat.unmix, i.result),
        f"unmix {i.file('result')} --out out.nc",
    ),
    "dynamics": lambda i: Feature(
        f"{30 * i.times} frames",
        partial(qpat.dynamics, i.course, BASELINE_S),
        f"dynamics {i.file('course')} --baseline-s {BASELINE_S[0]},{BASELINE_S[1]} "
        f"--labels {i.file('labels')} --out out.nc",
    ),
    "convert": lambda i: Feature(
        f"{3 * i.times} images",
        partial(qpat.write_images, i.result, "out.ome.tif"),
        f"convert {i.file('result')} --out out.ome.tif",
    ),
    "figure": lambda i: Feature(
        f"{20 * i.times} slices",
        partial(qpat.write_figure, i.stepped, "out.pdf", i.painted),
        f"figure {i.file('stepped')} --labels {i.file('painted')} --out out.pdf",
    ),
    "movie": lambda i: Feature(
        f"{30 * i.times} frames",
        partial(qpat.write_movie, i.course, "out.mp4", i.labels),
        f"movie {i.file('course')} --labels {i.file('labels')} --out out.mp4",
    ),
    "report": lambda i: Feature(
        f"{3 * i.times} images",
        None,
        f"report {i.file('result')} --labels {i.file('labels')} --unmix --out out.html",
    ),
    "run": run,
    "study": lambda i: Feature(
        f"{8 * i.times} scans",
        None,
        f"run study.yaml {i.animals} --labels {i.file('labels')} --design {DESIGN} --out out",
    ),
    "correct": lambda i: Feature(
        f"1 of {8 * i.times} scans",
        partial(qpat.correct_labels, i.study, "m0_week0", i.labels),
        f"correct {i.study} m0_week1 {i.file('labels')}",
    ),
    "compare": lambda i: Feature(
        f"{8 * i.times} scans",
        partial(qpat.compare_changes, qpat.read_study(i.study).table, "so2"),
        f"compare {i.study} so2 --between changes --plot out.pdf",
    ),
    "report-study": lambda i: Feature(
        f"{8 * i.times} scans",
        partial(qpat.report_study, i.study, "out.html"),
        f"report-study {i.study} --out out.html",
    ),
    "simulate": lambda i: Feature(
        f"{4 * i.times} of ring",
        partial(qpat.simulate, "out.h5", kind="ring", count=4 * i.times),
        f"simulate --kind ring --count {4 * i.times} --out out.h5",
    ),
    "train": train,
}


def measure(name: str, inputs: Inputs) -> dict[str, object]:
    size, call, words = FEATURES[name](inputs)
    row: dict[str, object] = {"feature": name, "input": size}
    # The small input's first run loads the libraries.
    row["Python, s"] = call and seconds(call, 1 if inputs.times == 1 else 0)
    row["qpat, s"], row["peak MB"] = command(words) if words else (None, None)
    shutil.rmtree("out", ignore_errors=True)  # or the next batch would find it
    print(*row.values(), file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FEATURES), help=", ".join(FEATURES))
    names = parser.parse_args().names
    if unknown := set(names) - set(FEATURES):
        parser.error(f"choose among {', '.join(FEATURES)}; not {', '.join(unknown)}")
    warnings.simplefilter("ignore", qpat.InputWarning)
    tables = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            inputs = Inputs(times)
            tables.append([measure(name, inputs) for name in names])
    show([row for rows in zip(*tables, strict=True) for row in rows])


if __name__ == "__main__":
    main()
