"""Checking that a cluster has the client's posteriori, without which its tasks fail or hang."""

from pkgutil import resolve_name
from typing import Any

from dask.base import get_scheduler

from posteriori import __version__

# The cluster looks this up with a function of the standard library, which it is sure to have.
_VERSION = "posteriori:__version__"


def check_current_cluster(wait_for_worker: bool) -> None:
    """Check the cluster that Dask would compute on, if it would use one."""
    try:
        compute = get_scheduler()
    except RuntimeError:  # The client is asynchronous, and cannot be waited for here.
        return
    client = getattr(compute, "__self__", None)
    if hasattr(client, "run_on_scheduler"):
        check_cluster(client, wait_for_worker)


def check_cluster(client: Any, wait_for_worker: bool) -> None:
    """Raise `ImportError` unless the scheduler and the present workers have this version.

    `wait_for_worker` is for work that could not start without one: the first is then awaited.
    """
    try:
        on_scheduler = client.run_on_scheduler(resolve_name, _VERSION)
    except (ImportError, AttributeError) as error:
        on_scheduler = error
    faults = []
    if on_scheduler != __version__:
        faults.append(f"The Dask scheduler {_described(on_scheduler)}.")
    elif wait_for_worker and not client.nthreads():
        # An adaptive cluster starts workers only when it has a task, so it gets an empty one.
        client.submit(int, pure=False).result()

    on_workers = client.run(resolve_name, _VERSION, on_error="return")
    # A worker that cannot be reached gives an OSError. Dask does its work elsewhere.
    wrong = [
        address
        for address, found in on_workers.items()
        if found != __version__ and not isinstance(found, OSError)
    ]
    if wrong:
        faults.append(f"The Dask worker at {wrong[0]} {_described(on_workers[wrong[0]])}.")
    if len(wrong) > 1:
        faults.append(f"In all, {len(wrong)} of {len(on_workers)} workers lack this version.")

    if faults:
        raise ImportError(
            f"{' '.join(faults)} Install posteriori {__version__} for the scheduler and every "
            "worker, and restart them."
        )


def _described(found: str | Exception) -> str:
    """Return the words for another version, or for the error of looking for one."""
    if isinstance(found, Exception):
        return f"cannot import posteriori ({found})"
    return f"has posteriori {found}"
