"""Work on all cores, for kernels that release the GIL.

numba's own `parallel=True` is avoided: its fallback thread layer aborts the process when two
threads call kernels at once, as a panel and a slider do, and it compiles several times slower.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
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


class _Sharing:
    """Libraries' limits hold for a whole process, so the last block to end lifts them."""

    lock, undo, blocks = threading.Lock(), ExitStack(), 0


@contextmanager
def sharing_cores() -> Iterator[None]:
    """`one_core`, which also keeps BLAS, torch and lazy arrays on the calling thread."""
    import dask

    with _Sharing.lock:
        if not _Sharing.blocks:
            _Sharing.undo.enter_context(dask.config.set(scheduler="synchronous"))
        _Sharing.blocks += 1
    _local.modules = 0
    try:
        with one_core():
            confine_libraries()
            yield
    finally:
        _local.modules = None
        with _Sharing.lock:
            _Sharing.blocks -= 1
            if not _Sharing.blocks:
                _Sharing.undo.close()


def confine_libraries() -> None:
    """Within `sharing_cores`, limit the libraries that were imported since the block began."""
    if getattr(_local, "modules", None) in (None, len(sys.modules)):
        return
    from threadpoolctl import ThreadpoolController

    _local.modules = len(sys.modules)
    with _Sharing.lock:
        if "torch" in sys.modules:
            import torch

            if (threads := torch.get_num_threads()) > 1:
                _Sharing.undo.callback(torch.set_num_threads, threads)
                torch.set_num_threads(1)
        libraries = ThreadpoolController()
        if any(library["num_threads"] > 1 for library in libraries.info()):
            _Sharing.undo.enter_context(libraries.limit(limits=1))


def parallel_for(work: Callable[[T], object], parts: Iterable[T]) -> None:
    """Call `work` on each part, on as many cores as there are."""
    parts = list(parts)
    if len(parts) == 1:
        work(parts[0])
        return
    waiting = iter(parts)

    def drain() -> None:
        try:
            with one_core():
                for part in waiting:
                    work(part)
        finally:
            deque(waiting, 0)  # after a stop or an error, the other threads begin nothing more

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
