"""Parsing and formatting on several cores, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4  # Each thread holds a block, so this bounds memory on a large machine.
_MAX_THREADED_COLUMNS = 5000  # Arrow needs several kilobytes for each column on each thread.


def map_ahead(function: Callable[[T], R], items: Iterable[T], width: int = 0) -> Iterator[R]:
    """Yield `function` of each item in order, working a few items ahead on other threads.

    `width` is the number of columns in an item. The threads follow `OMP_NUM_THREADS`.
    """
    n_threads = 1 if width > _MAX_THREADED_COLUMNS else min(pa.cpu_count(), _MAX_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
