"""Summarising partitions where they are, and combining the summaries as a tree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

from dask import delayed

from posteriori.tables.batch import Batch

T = TypeVar("T")

# Rows are numbered this far apart in partitions of unknown length, so that each row still has a
# position, and so a random key, of its own.
STRIDE = 2**40
# The summaries that one task combines. More would mean fewer tasks, but more memory for each.
_BRANCHES = 16


def shared(value: Any) -> Any:
    """Return the value as one node of the graph, which travels once to each worker, unopened."""
    return delayed(value, traverse=False, pure=False)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a delayed call. It is never `pure`, since hashing the arguments costs too much."""
    return delayed(function, pure=False)(*arguments)


def fold(combine: Callable[[T, T], T], *summaries: T | None) -> T | None:
    """Return the summaries combined. None stands for a partition without rows."""
    present = [summary for summary in summaries if summary is not None]
    return reduce(combine, present) if present else None


def as_tree(combine: Callable[[T, T], T], leaves: Sequence[Any]) -> Any:
    """Return the task that folds the leaves in order, whichever of them finishes first."""
    joiner = shared(combine)
    while len(leaves) > 1:
        firsts = range(0, len(leaves), _BRANCHES)
        leaves = [task(fold, joiner, *leaves[first : first + _BRANCHES]) for first in firsts]
    return leaves[0]


def summarise_all(
    summarise: Callable[[Batch], T],
    combine: Callable[[T, T], T],
    batches: Iterable[Batch],
    start: int,
) -> T | None:
    """Return one partition's summary, with its rows numbered from `start`."""
    total = None
    for batch in batches:
        try:
            summary = summarise(replace(batch, start=start + batch.start))
        except ValueError:
            summarise(batch)  # The same error, with rows counted within the partition.
            raise
        total = fold(combine, total, summary)
    return total
