"""Spreading blocks of rows over threads.

Kernels release the GIL and run on a plain pool. Numba's own threading layers are avoided: each
is unsafe either under fork or under calls from several threads.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_chosen: int | None = None
_this_thread = threading.local()


def set_threads(n: int | None) -> None:
    """Limit the threads that every model of this process uses.

    Parameters
    ----------
    n : int or None
        The most threads. None restores the default: `OMP_NUM_THREADS` if it is set, else the
        cores that the process's affinity and CPU quota allow.

    Examples
    --------
    >>> set_threads(1)
    >>> set_threads(None)
    """
    global _chosen
    if n is not None and (n != int(n) or n < 1):
        raise ValueError(f"The number of threads must be a positive integer or None, not {n!r}.")
    _chosen = None if n is None else int(n)


def thread_count() -> int:
    """Return how many threads the caller may use: 1 if it is itself a part of parallel work."""
    if getattr(_this_thread, "working", False):
        return 1
    if _chosen:
        return _chosen
    # joblib and Dask share cores among their workers through this variable.
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return _cores()


@cache
def _cores() -> int:
    """Return how many cores this process's affinity and its container's CPU quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


def spans(n_rows: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` rows, or one empty slice for no rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows or 1, size)]


def in_parallel(work: Callable[[T], R], items: Sequence[T], light: bool = False) -> list[R]:
    """Return `work` of every item, in order. Nested calls stay on their thread.

    So does `light` work, which is mostly Python: threads would only pass the GIL to and fro.
    """
    if light or len(items) <= 1 or thread_count() == 1:
        return [work(item) for item in items]
    n_threads = min(thread_count(), len(items))
    results: list[Any] = [None] * len(items)
    # Items taken together lie far apart, so that threads do not queue for the same fresh page.
    per_thread = math.ceil(len(items) / n_threads)
    pending = sorted(range(len(items)), key=lambda index: index % per_thread, reverse=True)

    def drain() -> None:
        _this_thread.working = True
        try:
            while True:
                try:
                    index = pending.pop()
                except IndexError:
                    return
                results[index] = work(items[index])
        finally:
            pending.clear()  # After an error or Ctrl-C the other threads stop too.
            _this_thread.working = False

    futures = [_pool().submit(drain) for _ in range(n_threads - 1)]  # This thread works too.
    try:
        drain()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when they are needed, so the limit just has to exceed a machine's cores.
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="posteriori")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.
