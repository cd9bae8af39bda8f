"""Dask arrays and data frames as blocks of whole rows, and columns cut to match them."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.inputs.frames import as_column
from posteriori.training.distributed.order import check_same_order, shuffles
from posteriori.training.distributed.tree import shared, task


class Partitions:
    """`blocks` are the tasks that give the rows; `sizes` their lengths, where those are known."""

    def __init__(self, collection: Any) -> None:
        _check_shape(collection)
        self.sizes: list[int] | None = None
        self.shuffles = shuffles(collection)
        # Optimised apart, X and y could be cut differently, and would each read a common source.
        if is_array(collection):
            if collection.ndim == 2 and collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            self.blocks = list(collection.to_delayed(optimize_graph=False).ravel())
            if not np.isnan(collection.shape[0]):
                self.sizes = list(collection.chunks[0])
        else:
            self.blocks = collection.to_delayed(optimize_graph=False)

    def measure(self) -> list[int]:
        """Return the sizes, which may take a pass over the data."""
        if self.sizes is None:
            self.sizes = list(dask.compute(*(task(n_rows, block) for block in self.blocks)))
        return self.sizes

    def alongside(self, column: Any, name: str) -> list[Any]:
        """Return each block's part of a lazy or local column. None or a number goes to all."""
        if column is None or np.isscalar(column):
            return [column] * len(self.blocks)
        if not dask.is_dask_collection(column):
            check_same_order(self.shuffles, frozenset(), name)
            values = _flat(np.asarray(as_column(column)), name)
            return [shared(values[start:stop]) for start, stop in self._bounds(len(values), name)]
        other = Partitions(_flat(column, name))
        check_same_order(self.shuffles, other.shuffles, name)
        if self.sizes == other.sizes and len(self.blocks) == len(other.blocks):
            return list(other.blocks)
        bounds = self._bounds(sum(other.measure()), name)
        return [other.between(start, stop) for start, stop in bounds]

    def between(self, start: int, stop: int) -> Any:
        """Return the task that gives these rows of a column, or None if there are none."""
        if start == stop:
            return None
        first = bisect_right(self._edges, start) - 1
        last = bisect_left(self._edges, stop)
        span = slice(start - self._edges[first], stop - self._edges[first])
        return task(_splice, span, *self.blocks[first:last])

    @cached_property
    def _edges(self) -> list[int]:
        """The position of each block's first row, and last the number of rows."""
        return [0, *accumulate(self.measure())]

    def _bounds(self, length: int, name: str) -> list[tuple[int, int]]:
        """Return each block's start and stop, if the column of this name has the right length."""
        edges = self._edges
        if edges[-1] != length:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has {edges[-1]} "
                f"rows and {name} has {length}."
            )
        return list(pairwise(edges))


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")  # A frame's columns are attributes of its own.


def n_rows(block: Any) -> int:
    return int(block.shape[0])  # A sparse matrix has no `len`.


def blank_row(collection: Any) -> Any:
    """Return one local row with the collection's width, and its column names if it has any."""
    _check_shape(collection)
    if is_array(collection):
        return np.zeros((1, *collection.shape[1:]), collection.dtype)
    import pandas as pd

    if collection.ndim == 1:
        return pd.Series([""])
    return pd.DataFrame(np.zeros((1, len(collection.columns))), columns=collection.columns)


def _check_shape(collection: Any) -> None:
    if getattr(type(collection), "ndim", None) is None or collection.ndim not in (1, 2):
        raise ValueError("Give a Dask data frame, or a Dask array of rows by columns.")
    if is_array(collection) and np.isnan(collection.shape[1:]).any():
        raise ValueError("The Dask array's width is unknown. Call compute_chunk_sizes() first.")


def _flat(column: Any, name: str) -> Any:
    """Return a column as it is, and a table of one column as that column."""
    if column.ndim == 2 and column.shape[1] == 1:
        return column[column.columns[0]] if hasattr(column, "columns") else column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, with one value for each row.")
    return column


def _splice(span: slice, *blocks: Any) -> Array:
    """Return a span of the column that these blocks make when joined."""
    columns = [np.asarray(as_column(block)) for block in blocks if len(block)]
    joined = np.concatenate(columns) if len(columns) > 1 else columns[0]
    return joined[span]
