"""Work on all cores, for kernels that release the GIL.

numba's own `parallel=True` is avoided: its fallback thread layer aborts the process when two
threads call kernels at once, as a panel and a slider do, and it compiles several times slower.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

T = TypeVar("T")
_local = threading.local()


@cache
def _all_cores() -> int:
    from dask.system import CPU_COUNT  # allows for affinity and container quotas

    return int(os.environ.get("QPAT_THREADS") or CPU_COUNT)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits no threads."""
    return ThreadPoolExecutor(_all_cores(), thread_name_prefix="qpat")


def cores() -> int:
    """How many cores the calling thread may use."""
    return 1 if getattr(_local, "alone", False) else _all_cores()


@contextmanager
def one_core() -> Iterator[None]:
    """Keep the block on the calling thread, because the other cores have work of their own."""
    before, _local.alone = getattr(_local, "alone", False), True
    try:
        yield
    finally:
        _local.alone = before


def spread(work: Callable[[T], object], parts: Iterable[T]) -> None:
    """Call `work` on each part, on as many cores as there are."""
    parts = list(parts)
    if len(parts) == 1:
        work(parts[0])
        return
    waiting = iter(parts)

    def drain() -> None:
        with one_core():
            for part in waiting:
                work(part)

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(cores(), len(parts)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def slices(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into runs of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
