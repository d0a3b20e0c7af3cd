"""What the benchmarks share."""

import time
from collections.abc import Callable

import pandas as pd


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of a few runs after one that warms up; one run only, of work over 3 s."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if len(times) > 1 and times[-1] > 3:
            break
    return min(times[1:])


def show(rows: list[dict[str, object]]) -> None:
    """Print a table."""
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format, na_rep="–"))
