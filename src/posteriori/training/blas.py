"""Holding BLAS to one thread while tuning.

Tuning makes thousands of small products, on threads of its own. BLAS's threads spin while they
wait for each other, so each product can take a whole time slice when the cores are busy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

# The limit holds for the whole process. So the first thread to enter sets it, and the last to
# leave lifts it. This list has an entry for each thread that is inside: all the same limit.
_holders: list[Any] = []
_lock = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread for the length of a `with` block, or of a decorated function."""
    with _lock:
        limit = _holders[0] if _holders else _controller().limit(limits=1)
        _holders.append(limit)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                limit.restore_original_limits()


@cache
def _controller() -> Any:
    """Return the controller of the loaded BLAS libraries, which are slow to find."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
