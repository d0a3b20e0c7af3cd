"""Each method of reconstructing a volume beside PATATO's backprojection, with peak memory.

    PATATO_PYTHON=~/.venvs/patato/bin/python python benchmarks/volumes.py [CASE ...]

Each run has a process of its own. Memory is the peak above the imports and the signals, with the
result. The sample is some vessels. FISTA makes 10 iterations, after finding its step and weights.
PATATO takes the bowls, where it needs under --most-gb. QPAT_DEVICE chooses the device.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from timing import seconds, show

import napari_qpat as qpat


class Case(NamedTuple):
    elements: int | tuple[int, int]
    """Of a hemisphere of radius 40 mm, or of a raster whose steps are the voxels."""
    side: int
    slices: int
    spacing_mm: float
    methods: tuple[str, ...]


DAS = ("modulated", "pressure", "envelope")
CASES = {
    "small": Case(512, 64, 64, 0.1, (*DAS, "fista", "focus")),
    "coarse": Case(512, 64, 64, 0.2, DAS),
    "coarsest": Case(512, 64, 64, 0.4, DAS),
    "usual": Case(1024, 256, 128, 0.1, (*DAS, "fista", "focus")),
    "tenfold": Case(1024, 512, 320, 0.1, ("pressure",)),
    "raster": Case((320, 320), 320, 64, 0.1, ("fourier", "within 20°")),
}
METHODS = {
    "modulated": partial(qpat.das, output="modulated"),
    "pressure": qpat.das,
    "envelope": partial(qpat.das, output="envelope"),
    "within 20°": partial(qpat.das, acceptance_deg=20),
    "fourier": qpat.fourier,
    "fista": partial(qpat.fista, iterations=10),
    "focus": qpat.focus,
}
RATE_MHZ, MM_PER_SAMPLE = 40.0, 1.5 / 40
PATATO_BYTES_PER_RAY = 8


def scan_and_grid(case: Case) -> tuple[qpat.Scan, qpat.Grid]:
    across = np.array([-0.5, 0.5]) * case.side * case.spacing_mm
    depths = np.array([-0.5, 0.5]) * case.slices * case.spacing_mm
    if isinstance(case.elements, int):
        probe, samples, middle = qpat.Probe.bowl(case.elements, 40), 2030, 0
    else:
        probe, samples, middle = qpat.Probe.matrix(*case.elements, case.spacing_mm), 400, 5
    rng, along = np.random.default_rng(0), np.linspace(0, 1, 60)[:, None]
    rf = rng.standard_normal((len(probe), samples), np.float32)
    rf *= 0.02
    for start, end in rng.uniform(-3, 3, (4, 2, 3)) + np.array([0, 0, middle]):
        for point in start + along * (end - start):
            distance = np.linalg.norm(probe.positions_mm - point, axis=1)
            heard = np.flatnonzero(distance < (samples - 1) * MM_PER_SAMPLE)
            rf[heard, np.rint(distance[heard] / MM_PER_SAMPLE).astype(int)] += 1
    ndimage.gaussian_filter1d(rf, 2.5, order=1, output=rf)
    grid = qpat.Grid(across, across, case.spacing_mm, z_mm=middle + depths)
    return qpat.Scan(rf, probe, RATE_MHZ, polarity=1), grid


def memory_mb(name: str) -> float:
    """This process's present (VmRSS) or peak (VmHWM) memory, on Linux."""
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def ours(method: str, name: str) -> dict[str, float]:
    """Run in this process."""
    run, case = METHODS[method], CASES[name]
    tiny = case._replace(
        elements=64 if isinstance(case.elements, int) else (16, 16), side=8, slices=8
    )
    (METHODS["modulated"] if method == "focus" else run)(*scan_and_grid(tiny))  # loads the kernels
    scan, grid = scan_and_grid(case)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, processor = memory_mb("VmRSS"), []

    def timed() -> None:
        start = time.process_time()
        run(scan, grid)
        processor.append(time.process_time() - start)

    taken = seconds(timed, repeats=1 if grid.size > 2**20 else 3)
    return {"seconds": taken, "cpu": min(processor), "mb": memory_mb("VmHWM") - before}


def measure(method: str, name: str) -> dict[str, float]:
    """Run in another process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--one", method, name]
        if method == "PATATO":
            case, file = CASES[name], Path(folder, "case.npz")
            scan, _ = scan_and_grid(case)
            signals = {"rf": scan.rf[None], "positions_mm": scan.probe.positions_mm}
            sizes = {"pixels": case.side, "slices": case.slices, "spacing_mm": case.spacing_mm}
            np.savez(file, rate_mhz=RATE_MHZ, **signals, **sizes)
            peer = Path(__file__).with_name("patato_peer.py")
            command = [os.environ["PATATO_PYTHON"], peer, file]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--one", help=argparse.SUPPRESS)
    parser.add_argument("--methods", nargs="+", default=["PATATO", *METHODS])
    parser.add_argument("--most-gb", type=float, default=8)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(ours(options.one, *options.cases)))
        return
    rows = []
    for name in options.cases:
        case = CASES[name]
        elements, voxels = int(np.prod(case.elements)), case.side**2 * case.slices
        fits = PATATO_BYTES_PER_RAY * elements * voxels < 1e9 * options.most_gb
        peers = ["PATATO"] if fits and "PATATO_PYTHON" in os.environ else []
        size = f"{case.side} × {case.side} × {case.slices} of {case.spacing_mm} mm"
        for method in (one for one in (*peers, *case.methods) if one in options.methods):
            row = {"elements": f"{elements:,}", "voxels": size, "method": method}
            rows.append(row | measure(method, name))
    show(rows)


if __name__ == "__main__":
    main()
