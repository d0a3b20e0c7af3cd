"""Every test and benchmark of a GPU, within eight minutes. It writes the manual's table.

    python benchmarks/gpu.py

It runs from a clone, which need not be installed, and needs pytest and hypothesis but neither
napari nor Qt. Each job is timed from arrays in memory to arrays in memory, once its result has been
checked against the CPU's. If a test or a check fails, the manual is left as it is.
CUDA_VISIBLE_DEVICES chooses among cards.
"""
# ruff: noqa: E402  (the package is imported from this clone, once its needs are known to be met)

import argparse
import os
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src"))

NEEDED = (
    "dask h5py hypothesis lazy_loader numba pandas PIL pint platformdirs psutil pydantic pytest "
    "safetensors scipy skimage threadpoolctl torch xarray xxhash yaml"
)
if missing := [module for module in NEEDED.split() if not find_spec(module)]:
    sys.exit(f"Python cannot import {', '.join(missing)}; install what is missing.")

import numpy as np
import pytest
import torch
import volumes
import xarray as xr
from timing import markdown, seconds

import napari_qpat as qpat
from napari_qpat.acoustics.geometry import TimeAxis
from napari_qpat.io.writing import atomically
from napari_qpat.runtime.device import choose_device, describe_device, idle_card
from napari_qpat.simulation.leaf import leaf_sample
from napari_qpat.simulation.scanner import record

MANUAL = ROOT / "docs" / "figures.md"
TABLE = re.compile(r"(?<=<!-- GPU table -->\n).*(?=<!-- end of the GPU table -->)", re.S)
TESTS = ("tests/gpu", "tests/acoustics/test_operator.py", "tests/acoustics/test_volume_operator.py")
WHOLE_SECONDS, TEST_SECONDS = 450, 210
"""The jobs share what the tests leave. Half a minute is spare, to start and to stop."""
LONG_SECONDS = 10
"""A job that takes longer than this is timed only once."""
MOST_DIFFERENCE = 0.005
"""From the CPU's result, as a share of its norm, in any image."""
WRONG = "wrong result"


@dataclass(frozen=True)
class Sizes:
    elements: int
    pixels: int
    network_pixels: int
    das_frames: int
    frames: int
    """Of FISTA and of the networks."""
    checked_frames: int
    """So many are compared, and timed on the CPU."""
    checked_volume: volumes.Case
    volume: volumes.Case


FULL = Sizes(256, 333, 256, 1024, 256, 16, volumes.CASES["small"], volumes.CASES["usual"])
TINY_VOLUME = volumes.Case(16, 8, 4, 0.4, ())
TINY = Sizes(64, 24, 48, 3, 3, 2, TINY_VOLUME, TINY_VOLUME)

Work = Callable[[str], xr.DataArray]
"""Takes a device."""


@dataclass(frozen=True)
class Job:
    what: str
    checked: Work
    timed: Work
    images: int | None
    """How many `timed` makes, if it is told as a rate. The CPU is then timed on `checked`."""


def mouse(sizes: Sizes, frames: int) -> tuple[qpat.Scan, qpat.Grid]:
    """Counts of a body with vessels that brighten from frame to frame, under a 270° arc."""
    grid, rng = qpat.Grid.square(25, sizes.pixels), np.random.default_rng(0)
    probe = qpat.Probe.arc(sizes.elements, 40.5, 270, center_frequency_mhz=4, bandwidth=1.4)
    x, y = grid.x, grid.y[:, None]
    vessels = sum(
        np.hypot(x - a, y - b) < rng.uniform(0.2, 1) for a, b in rng.uniform(-7, 7, (20, 2))
    )
    of_body, of_vessels = (
        record(1.0 * part, grid, probe, TimeAxis(40, 0, 2030), 1500).rf
        for part in (np.hypot(x, y) < 10, vessels)
    )
    gain, noise = 1e3 / abs(of_body).max(), rng.normal(30_000, 20, (7, *of_body.shape))
    rf = np.empty((frames, *of_body.shape), np.uint16)
    for frame in range(frames):
        rf[frame] = gain * (of_body + (1 + frame % 16 / 8) * of_vessels) + noise[frame % len(noise)]
    return qpat.Scan(rf, probe, 40, polarity=1), grid


def reconstruction(method: Callable[..., xr.DataArray], frames: int, sizes: Sizes) -> Job:
    scan, grid = mouse(sizes, frames)
    first = replace(scan, rf=scan.rf[: sizes.checked_frames])
    return Job(
        f"{frames:,} frames of {sizes.pixels}², {sizes.elements} elements",
        lambda device: method(first, grid, device=device),
        lambda device: method(scan, grid, device=device),
        frames,
    )


def network(name: str, image: xr.DataArray, sizes: Sizes, mask: object, passes: int) -> Job:
    rng = np.random.default_rng(0)
    unlike = 1 + 0.01 * rng.standard_normal((sizes.frames, *image.shape), np.float32)
    stack = image.expand_dims(frame=sizes.frames).copy(data=image.values * unlike)

    def predict(frames: int, device: str) -> xr.DataArray:
        return qpat.load_model(name, device).predict(stack[:frames], mask, passes).estimate

    what = "{} images of {} × {}, samples={}".format(*stack.shape, passes)
    return Job(
        what, partial(predict, sizes.checked_frames), partial(predict, sizes.frames), len(stack)
    )


def eapnet(sizes: Sizes) -> Job:
    spacing = 25.6 / sizes.network_pixels
    y, x = (np.indices((sizes.network_pixels,) * 2) + 0.5) * spacing - 12.8
    sample = np.hypot(x, y) < 12
    mua = qpat.as_image(0.02 * sample + 0.1 * (np.hypot(x - 5, y) < 3), spacing)
    fluence = qpat.fluence(mua, 1.0 * sample, ["top", "bottom", "left", "right"])
    return network("disc", mua * fluence.values, sizes, sample, passes=1)


def visibility(sizes: Sizes) -> Job:
    leaf, side = leaf_sample(), slice(sizes.network_pixels)
    image = qpat.das(leaf.scan, leaf.grid, "modulated", device="cpu").squeeze(drop=True)
    return network("visibility", image[side, side], sizes, None, passes=20)


def volume(method: Callable[..., xr.DataArray], sizes: Sizes) -> Job:
    def work(case: volumes.Case) -> Work:
        scan, grid = volumes.scan_and_grid(case)
        return lambda device: method(scan, grid, device=device).expand_dims("frame")

    case = sizes.volume
    what = f"{case.side} × {case.side} × {case.slices}, {case.elements:,} elements"
    return Job(what, work(sizes.checked_volume), work(case), None)


JOBS: dict[str, Callable[[Sizes], Job]] = {
    "`das`": lambda sizes: reconstruction(qpat.das, sizes.das_frames, sizes),
    "`fista`": lambda sizes: reconstruction(qpat.fista, sizes.frames, sizes),
    "EAPNet, `disc`": eapnet,
    "`visibility`": visibility,
    "A volume, `das`": partial(volume, qpat.das),
    "A volume, `fista`, 10 iterations": partial(volume, partial(qpat.fista, iterations=10)),
}
"""The longest comes last, so that it gets all the time that is left."""


def difference(ours: xr.DataArray, expected: xr.DataArray) -> float:
    """The largest of any frame, as a share of its norm; NaN unless both have the same gaps."""
    if not ours.isnull().equals(expected.isnull()):
        return np.nan
    error, size = (np.nan_to_num(one).reshape(len(one), -1) for one in (ours - expected, expected))
    return float(np.max(np.linalg.norm(error, axis=1) / np.linalg.norm(size, axis=1)))


def speed(work: Work, device: str, images: int | None) -> str:
    start = time.perf_counter()
    work(device)
    taken = time.perf_counter() - start
    if taken < LONG_SECONDS:
        taken = min(taken, seconds(partial(work, device), repeats=1))
    return f"{taken:.3g} s" if images is None else f"{images / taken:,.1f} a second"


def measure(name: str, sizes: Sizes, device: str, deadline: float) -> dict[str, object]:
    """A row of the table. What there was no time for says so."""

    def stop_if_late(_: object) -> None:
        if time.monotonic() > deadline:
            raise qpat.Stopped

    row: dict[str, object] = {"Job": name, "Size": None}
    row |= dict.fromkeys(["GPU", "CPU", "Difference"], "out of time")
    if time.monotonic() > deadline:
        return row
    with suppress(qpat.Stopped), qpat.watch(stop_if_late):
        job = JOBS[name](sizes)
        row["Size"] = job.what
        differs_by = difference(job.checked(device), job.checked("cpu"))
        row["Difference"] = f"{differs_by:.0e}"
        if not differs_by <= MOST_DIFFERENCE:
            return row | {"GPU": WRONG, "CPU": None}
        row["GPU"] = speed(job.timed, device, job.images)
        on_cpu = (job.checked, sizes.checked_frames) if job.images else (job.timed, None)
        row["CPU"] = speed(on_cpu[0], "cpu", on_cpu[1])
    return row


def run_tests(keywords: str) -> None:
    """In a process of their own, without the plugins that other packages have installed."""
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "-k", keywords, *TESTS]
    paths = filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])
    settings = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": os.pathsep.join(paths)}
    try:
        subprocess.run(
            command, cwd=ROOT, env=os.environ | settings, timeout=TEST_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        sys.exit(
            f"The tests took over {TEST_SECONDS} s. Run this again, now that kernels are compiled."
        )
    except subprocess.CalledProcessError:
        sys.exit("A test failed, so nothing was timed.")


@contextmanager
def mock_gpu() -> Iterator[None]:
    """Within the block, "cuda" is the tests' mock, which works with torch on the CPU."""
    sys.path.append(str(ROOT / "tests"))
    from mock_gpu import MockGpu

    with pytest.MonkeyPatch.context() as patches, MockGpu() as mock:
        mock.install(patches)
        yield


def write_manual(manual: Path, table: str) -> None:
    text = TABLE.sub(lambda _: f"{table}\n", manual.read_text("utf-8"))
    with atomically(manual) as draft:
        draft.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="run tiny jobs on a mock of a GPU, to test this script; nothing is written",
    )
    is_rehearsal = parser.parse_args().rehearse
    deadline = time.monotonic() + WHOLE_SECONDS
    os.environ.pop("QPAT_DEVICE", None)
    warnings.simplefilter("ignore", qpat.InputWarning)
    with mock_gpu() if is_rehearsal else nullcontext():
        if (device := choose_device()) == "cpu":
            remedy = (
                idle_card() or "Run this where there is one, or try the script with --rehearse."
            )
            sys.exit(f"torch finds no GPU, so nothing was measured. {remedy}")
        run_tests("mock and a_volume_is" if is_rehearsal else device)
        rows = []
        for name in JOBS:
            rows.append(measure(name, TINY if is_rehearsal else FULL, device, deadline))
            print(*rows[-1].values(), sep="; ", file=sys.stderr)
        hardware = f"{describe_device(device)} beside {describe_device('cpu')}"
    table = f"{hardware}, with torch {torch.__version__}.\n\n{markdown(rows)}"
    print(table)
    if any(row["GPU"] == WRONG for row in rows):
        sys.exit("A result differs from the CPU's, so the manual was left as it is.")
    if is_rehearsal:
        print("This was a rehearsal: the times say nothing of any GPU, and were not written.")
    else:
        write_manual(MANUAL, table)
        print(f"The table is now in {MANUAL}.")


if __name__ == "__main__":
    main()
