"""Each method of reconstruction beside PATATO's backprojection, with peak memory.

    PATATO_PYTHON=~/.venvs/patato/bin/python python benchmarks/reconstruction.py

One thing varies at a time: the probe, the number of frames, or the pixels. Each case runs in a
process of its own, and one that would take over a minute or 8 GB is skipped. Memory is the peak
above the imports and the signals. FISTA makes 30 iterations. QPAT_DEVICE chooses the device.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import seconds, show

import napari_qpat as qpat

RIGS = {  # probe, rate, samples, field of view, depth of its centre
    "ring": ("inVision-256", 40.0, 2030, 25.0, 0.0),
    "linear": ("L22-8v", 62.5, 1024, 5.12, 8.0),
}
CASES = [
    ("ring", 1, 333),
    ("linear", 1, 256),
    *(("ring", frames, 333) for frames in (10, 100, 1000)),
    *(("ring", 1, pixels) for pixels in (128, 512, 1024)),
]
METHODS = {
    "modulated": partial(qpat.das, output="modulated"),
    "pressure": qpat.das,
    "envelope": partial(qpat.das, output="envelope"),
    "dmas": qpat.dmas,
    "fourier": qpat.fourier,
    "fista": partial(qpat.fista, iterations=30),
}


def scan_and_grid(rig: str, frames: int, pixels: int) -> tuple[qpat.Scan, qpat.Grid]:
    """Noise, so that no method can skip empty pixels."""
    name, rate, samples, width, depth = RIGS[rig]
    probe = qpat.read_probe(name)
    rf = np.random.default_rng(0).integers(-999, 999, (frames, len(probe), samples), np.int16)
    edges = np.array([-width, width]) / 2
    return qpat.Scan(rf, probe, rate), qpat.Grid(edges, depth + edges, width / pixels)


def ours(method: str, rig: str, frames: int, pixels: int) -> dict[str, float]:
    """Run in this process."""
    run = METHODS[method]
    run(*scan_and_grid(rig, 1, 64))  # loads the kernels
    scan, grid = scan_and_grid(rig, frames, pixels)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    taken = seconds(lambda: run(scan, grid))
    return {
        "seconds": taken,
        "mb": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024,
    }


def measure(method: str, case: tuple[str, int, int]) -> dict[str, float]:
    """Run in another process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--one", json.dumps([method, *case])]
        if method == "PATATO":
            (scan, grid), file = scan_and_grid(*case), Path(folder, "case.npz")
            positions = np.c_[scan.probe.x_mm, scan.probe.y_mm - grid.y.mean()]
            sizes = {
                "pixels": grid.shape[0],
                "spacing_mm": grid.spacing_mm,
                "rate_mhz": scan.sampling_rate_mhz,
            }
            np.savez(file, rf=scan.rf.astype(np.float32), positions_mm=positions, **sizes)
            command = [
                os.environ["PATATO_PYTHON"],
                Path(__file__).with_name("patato_peer.py"),
                file,
            ]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    parser.add_argument("--most-seconds", type=float, default=60)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(ours(*json.loads(options.one))))
        return
    methods = ["PATATO", *METHODS] if "PATATO_PYTHON" in os.environ else list(METHODS)
    rows, base = [], {}
    for case in CASES:
        rig, frames, pixels = case
        row = {"probe": rig, "frames": frames, "pixels": pixels}
        for method in methods:
            known = base.get((method, rig), {"seconds": 0, "mb": 0})
            growth = (pixels / 333) ** 2
            too_much = (
                known["seconds"] * frames * growth > options.most_seconds
                or known["mb"] * growth > 8000
            )
            if not too_much and (method, rig) != ("fourier", "ring"):
                result = measure(method, case)
                base.setdefault((method, rig), result)
                row[method] = f"{1000 * result['seconds']:.4g} ms, {result['mb']:.0f} MB"
        rows.append(row)
    show(rows)


if __name__ == "__main__":
    main()
