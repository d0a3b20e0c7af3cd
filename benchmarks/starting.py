"""From typing a command to its answer, on the very first start and on later ones.

    xvfb-run -a python benchmarks/starting.py

The viewer's time runs from before Python starts until the window has drawn a scan's first image.
"""

import os
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from timing import command, run_python, show

import napari_qpat as qpat
from napari_qpat.demo import phantom_sample

_VIEWER = """
import os, time, napari
from napari_qpat.cli.main import main

def drawn():
    assert napari.current_viewer().screenshot(flash=False).std()
    print(time.time(), flush=True)
    os._exit(0)

napari.run = drawn
main(["scan.hdf5"])
"""


def viewer() -> float:
    start = time.time()
    return float(run_python(_VIEWER)) - start


def main() -> None:
    jobs = {
        "qpat --help": lambda: command("--help")[0],
        "qpat reconstruct": lambda: command("reconstruct scan.hdf5 --out image.nc")[0],
        "qpat SCAN, in the viewer": viewer,
        "qpat demo --out": lambda: command("demo --out demo")[0],
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        qpat.write_scan(phantom_sample().scan, "scan.hdf5")
        for number, (name, job) in enumerate(jobs.items()):
            # An empty cache outside the package, which is also what a read-only package gets.
            os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, str(number)))
            rows.append({"command": name, "first, s": job(), "later, s": min(job(), job())})
    show(rows)


if __name__ == "__main__":
    main()
