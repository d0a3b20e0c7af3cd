"""What it costs to open a scan of 100,000 pulses and to read one, against dask's lazy array.

    python benchmarks/stored_signals.py

The files are sparse. Times are of the CPU.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import opening

import napari_qpat as qpat

PULSES, READS = 100_000, 200


def milliseconds(work, repeats):
    start = time.process_time()
    for number in range(repeats):
        work(number)
    return 1000 * (time.process_time() - start) / repeats


def measure(path, answers):
    open_scan = partial(qpat.read_scan, path, **answers)
    rf = open_scan().rf
    chunks = (1,) * (rf.ndim - 2) + rf.shape[-2:]
    meta = np.empty((0,) * rf.ndim, rf.dtype)
    wrap = partial(dask.array.from_array, rf, chunks, name=False, meta=meta)
    wrapped, first = wrap(), (0,) * (rf.ndim - 2)
    opened = milliseconds(lambda _: open_scan(), 1)
    pulse = milliseconds(lambda _: rf[first], READS)
    dask_opened = milliseconds(lambda _: wrap(), 1)
    dask_pulse = milliseconds(lambda _: wrapped[first].compute(scheduler="synchronous"), 2)
    print(
        f"{path.name:14} open {opened:7.1f} ms, a pulse {pulse:.3f} ms; "
        f"with dask, open {dask_opened:+.0f} ms, a pulse {dask_pulse:.1f} ms"
    )


if __name__ == "__main__":
    opening.FRAMES = PULSES
    with tempfile.TemporaryDirectory() as folder:
        for name in ("iThera.msot", "PATATO.hdf5", "bare.npy"):
            make, answers = opening.FILES[name]
            make(Path(folder) / name)
            measure(Path(folder) / name, answers)
