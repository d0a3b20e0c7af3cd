"""What the benchmarks share."""

import compileall
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

QPAT = Path(sys.executable).with_name("qpat")
# A child starts with its parent's peak memory, so the command is run by a small process between.
_LAUNCHER = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of a first run and its repeats; one repeat only, of work over 3 s."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if len(times) > 1 and times[-1] > 3:
            break
    return min(times)


def run_python(code: str, *arguments: object) -> str:
    """What some code prints in a process of its own, which leaves this one's imports alone."""
    return subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True)


@cache
def _compile_package() -> None:
    """As pip does on installing. In a checkout, Python may have been told to keep no bytecode."""
    compileall.compile_dir(str(files("napari_qpat")), quiet=1)


def command(words: str) -> tuple[float, int]:
    """The seconds and the peak MB of `qpat` with these words, on Linux."""
    _compile_package()
    taken, peak = run_python(_LAUNCHER, QPAT, *shlex.split(words)).split()
    return float(taken), round(int(peak) / 1024)


def show(rows: list[dict[str, object]]) -> None:
    """Print a table in Markdown."""
    print(markdown(rows))


def markdown(rows: list[dict[str, object]]) -> str:
    """A table whose columns are the rows' keys."""

    def cell(value: object) -> str:
        if pd.isna(value):
            return "–"
        digits = ",.0f" if isinstance(value, float) and value >= 100 else ".3g"
        return format(value, digits) if isinstance(value, float) else str(value)

    table = pd.DataFrame(rows)
    lines = table.columns, ["---"] * table.shape[1], *table.to_numpy(object)
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
