"""Rows that Dask has shuffled come in an order of their own each time they are computed.

Merging, sorting, `set_index` and `drop_duplicates` all shuffle. Two collections are then in line
only if they come from the very same shuffle, in one computation.
"""

import re
from typing import Any

from dask.core import get_dependencies

Shuffles = frozenset[str]

# The first steps of a shuffle, which a persisted collection no longer has.
_STEP = re.compile(r"shuffle-barrier-|zpartd-|group-\w*shuffle-|inter-broadcastjoin-")
_ADVICE = "Call persist() on the frame after merging or sorting it"


def shuffles(collection: Any) -> Shuffles:
    """Return names for the shuffles that computing the collection would run."""
    graph = dict(collection.__dask_graph__())
    keys = {_name(key): key for key in graph}
    steps = {name for name in keys if _STEP.match(name) and not _is_rechunking(graph, keys[name])}
    # A shuffle on disk has a new store in each graph, but its results keep their name.
    stores = {name for name in steps if name.startswith("zpartd-")}
    results = {name for name in keys if name.startswith("diskshuffle-")}
    if stores and len(results) >= len(stores):
        return frozenset((steps - stores) | results)
    return frozenset(steps)


def _is_rechunking(graph: dict[Any, Any], key: Any) -> bool:
    """Return whether a step only changes an array's chunks, which keeps the order of rows."""
    return any("rechunk" in _name(each) for each in get_dependencies(graph, key))


def check_same_order(rows: Shuffles, column: Shuffles, name: str) -> None:
    """Raise unless X and the column of this name come through the same shuffles."""
    if rows != column:
        raise ValueError(
            f"X and {name} may be out of line, as Dask can order shuffled rows differently each "
            f"time it computes them. {_ADVICE}, and take both from the result."
        )


def check_fixed_order(rows: Shuffles) -> None:
    """Raise if the rows come through any shuffle."""
    if rows:
        raise ValueError(
            "The results could not be matched to their rows, as Dask can order shuffled rows "
            f"differently each time it computes them. {_ADVICE}, or use map_partitions."
        )


def _name(key: Any) -> str:
    """Return a task's name, without the number of its partition."""
    return str(key[0] if isinstance(key, tuple) else key)
