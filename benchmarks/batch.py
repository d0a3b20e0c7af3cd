"""A long scan from file to file: its time, its memory, and what a second worker brings.

    python benchmarks/batch.py [--frames 5000] [--folder DIR]

The folder needs 3 MB for each frame. Keep the machine otherwise idle.
"""

import argparse
import os
import resource
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from timing import command, seconds

import napari_qpat as qpat
from napari_qpat.data.stored_array import StoredArray
from napari_qpat.pipeline.batch import run_recipe
from napari_qpat.pipeline.resuming import ResultFile
from napari_qpat.runtime.cluster import each_result
from napari_qpat.runtime.threads import cores, one_core

RECIPE = "{version: 1, steps: [das]}"
PROBE, SAMPLES, PART = qpat.read_probe("inVision-256"), 2030, 64
SCANS_ON_CLUSTER = 4


def write_scan(signals: np.ndarray, frames: int, path: Path) -> Path:
    shape = (frames, *signals.shape[1:])
    stored = StoredArray.from_planes(
        shape, signals.dtype, lambda pulse: signals[pulse % len(signals), 0]
    )
    qpat.write_scan(qpat.Scan(stored, PROBE, 40.0), path)
    return path


def run_file(recipe: Path, scan: Path, out: Path) -> tuple[float, int]:
    """The seconds that qpat run takes, start-up included, and its peak memory in MB."""
    os.sync()
    return command(shlex.join(map(str, ("run", recipe, scan, "--out", out))))


def file_to_file(signals: np.ndarray, frames: int, recipe: Path, folder: Path) -> None:
    in_memory = qpat.Scan(signals, PROBE, 40.0)
    qpat.das(in_memory)
    das = seconds(lambda: [qpat.das(in_memory).shape for _ in range(frames // len(signals))], 0)
    short = write_scan(signals, len(signals), folder / "short.hdf5")
    long = write_scan(signals, frames, folder / "long.hdf5")
    _, short_peak = run_file(recipe, short, folder / "out")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    batch, peak = run_file(recipe, long, folder / "out")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    copy = 0.0
    for file in (long, folder / "out" / "long.nc"):
        copy += seconds(partial(shutil.copyfile, file, folder / "copy"), 0)
        (folder / "copy").unlink()
        file.unlink()
    print(f"qpat run, {frames:,} frames    {batch:.1f} s ({cpu:.1f} s of CPU, {cores()} cores)")
    print(f"das in memory, plain copy  {das:.1f} s, {copy:.1f} s")
    print(f"Ratio                      {batch / (das + copy):.2f} (target: at most 1.4)")
    print(f"Peak memory                {peak} MB (target: under 2,000)")
    print(f"  at a tenth of the frames {short_peak} MB")


def on_workers(signals: np.ndarray, recipe: Path, folder: Path) -> None:
    scans = [folder / f"{number}.hdf5" for number in range(SCANS_ON_CLUSTER)]
    for scan in scans:
        scan.hardlink_to(folder / "short.hdf5")
    warm_up = [write_scan(signals, 4 * PART, folder / "warm.hdf5")]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster:

        def run(scans: list[Path]) -> float:
            os.sync()
            out, address = folder / "cluster", cluster.scheduler_address
            took = seconds(lambda: run_recipe(recipe, scans, out, scheduler=address), 0)
            if len(list(out.glob("*.nc"))) != len(scans):
                sys.exit((out / "scans.csv").read_text())
            shutil.rmtree(out)
            return took

        run(warm_up)  # the workers' imports
        two = run(scans)
        before = time.process_time()  # the scheduler lives in this process
        list(each_result(abs, 200, "", cluster.scheduler_address))
        scheduling = (time.process_time() - before) / 200
        cluster.scale(1)
        while len(cluster.scheduler.workers) > 1:
            time.sleep(0.1)
        one = run(scans)
    print(f"One worker, two workers    {one:.1f} s, {two:.1f} s")
    print(f"Speed-up                   {one / two:.2f} (target: at least 1.7)")
    print(f"Scheduler and client       {1000 * scheduling:.1f} ms of CPU a job")


def costs(folder: Path) -> None:
    """What the docs work out a cluster's limits from."""
    path, parts = folder / "warm.hdf5", [slice(n * PART, (n + 1) * PART) for n in range(4)]
    result = ResultFile(folder / "costs.nc", path, "", "costs")

    def timed(name: str, work: Callable[[], object]) -> object:
        start, made = time.process_time(), work()
        print(f"{name:27}{1000 * (time.process_time() - start) / (4 * PART):.2f} ms of CPU a frame")
        return made

    with one_core():
        scan = qpat.read_scan(path)
        qpat.das(qpat.Scan(scan.rf[:], PROBE, 40.0))  # the first use of memory is slow
        signals = timed("Reading", lambda: scan.rf[:])
        image = timed("Delay and sum", lambda: qpat.das(qpat.Scan(signals, PROBE, 40.0)))
        timed("Saving parts", lambda: [result.save(p, image[p].to_dataset()) for p in parts])
        timed("Joining them", lambda: result.join(parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=lambda text: max(int(text) // 10, 1) * 10, default=5000)
    parser.add_argument("--folder", help="for the files; by default the temporary one")
    options = parser.parse_args()
    shape = (options.frames // 10, 1, len(PROBE), SAMPLES)
    signals = np.random.default_rng(0).integers(0, 4096, shape, np.uint16)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        (recipe := folder / "recipe.yaml").write_text(RECIPE)
        file_to_file(signals, options.frames, recipe, folder)
        on_workers(signals, recipe, folder)
        costs(folder)


if __name__ == "__main__":
    main()
