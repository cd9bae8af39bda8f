"""Judging the kinds of a Dask collection's columns, by the rules for a table in memory.

The first rows settle most columns. The values of the others are counted over all the partitions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from posteriori.tables.columns.census import Census, add_censuses, take_census
from posteriori.tables.inputs import as_table
from posteriori.tables.inputs.table import ColumnTable, Table
from posteriori.tables.kinds import START_CELLS, judge_start
from posteriori.tables.names import column_names
from posteriori.training.distributed.partitions import Partitions, blank_row, is_array
from posteriori.training.distributed.tree import as_tree, task
from posteriori.training.passes import NOTHING_TO_LEARN

T = TypeVar("T")


class _Preview(ColumnTable):
    """The first rows of a collection, with the censuses of some whole columns, by position."""

    def __init__(self, head: Table, censuses: dict[int, Census]) -> None:
        columns = [head.column(j) for j in range(head.shape[1])]
        super().__init__(head.header, head.shape[0], columns)
        self._censuses = censuses

    def census(self, position: int) -> Census:
        if position in self._censuses:
            return self._censuses[position]
        return super().census(position)


def judge_preview(judge: Callable[[Any], T], X: Any) -> T:
    """Return `judge` of a table that stands for the collection. No row leaves the workers."""
    blank = blank_row(X)
    if is_array(X) and X.dtype.kind not in "OUT":  # Unless it holds text, its type tells.
        return judge(blank)
    blocks = Partitions(X).blocks
    for block in blocks:
        head = task(_head, block)
        doubtful = task(_doubtful_positions, head).compute()
        if doubtful is None:  # The partition is empty, so the next one is tried.
            continue
        censuses = {}
        if doubtful:
            by_block = [task(partial(_take_censuses, doubtful), each) for each in blocks]
            censuses = as_tree(_add_censuses, by_block)
        return cast(T, task(partial(_judge, judge), head, censuses).compute())
    raise ValueError(NOTHING_TO_LEARN)


def _head(block: Any) -> Any:
    """Return the first rows of a frame or an array, as a copy that lets the rest be freed."""
    by_position = getattr(block, "iloc", block)
    return by_position[:START_CELLS].copy()


def _doubtful_positions(head: Any) -> list[int] | None:
    """Return the columns that these first rows do not settle, or None if there are no rows."""
    if not len(head):
        return None
    if head.ndim == 1:
        return []
    table = as_table(head)
    names = column_names(table.header) or [None] * table.shape[1]
    return [j for j, name in enumerate(names) if not judge_start(table.column(j), name)]


def _take_censuses(positions: list[int], block: Any) -> dict[int, Census] | None:
    """Return the census of each of these columns of a partition, or None if it has no rows."""
    if not len(block):
        return None
    table = as_table(block)
    return {j: take_census(table.column(j)) for j in positions}


def _add_censuses(first: dict[int, Census], second: dict[int, Census]) -> dict[int, Census]:
    return {j: add_censuses(first[j], second[j]) for j in first}


def _judge(judge: Callable[[Any], T], head: Any, censuses: dict[int, Census]) -> T:
    if head.ndim == 1:  # A series of texts.
        return judge(head)
    return judge(_Preview(as_table(head), censuses))
