"""Weighted counts by group: of words, or of the levels of categorical columns."""

from typing import Any

import numpy as np

from posteriori.kernels.compiler import UNWEIGHTED, Array, as_rows
from posteriori.kernels.counts import add_dense, add_sparse, count_labels, count_levels
from posteriori.kernels.threads import spans
from posteriori.statistics.scatter import zeros

_BLOCK_CELLS = 2**17  # Converted at a time, so that they stay in the cache.


class Cells:
    """A block of rows by columns. Sparse rows keep only their stored `values`, flat."""

    def __init__(self, rows: Any, span: slice) -> None:
        self.sparse = hasattr(rows, "indptr")
        if self.sparse:
            ends = rows.indptr[span.start : span.stop + 1].astype(np.int64)
            stored = slice(ends[0], ends[-1])
            self.ends = ends - ends[0]
            self.columns = np.asarray(rows.indices[stored], np.int32)
            self.values = np.ascontiguousarray(rows.data[stored], np.float64)
        else:
            self.values = as_rows(rows[span])

    def add_to(self, table: Array, values: Array, groups: Array, weights: Array | None) -> None:
        """Add `values`, laid out like this block's own, to their groups' lines of the table."""
        given = UNWEIGHTED if weights is None else weights
        if self.sparse:
            add_sparse(self.ends, self.columns, values, groups, given, table)
        else:
            add_dense(values, groups, given, table)


def blocks_of(rows: Any) -> list[slice]:
    """Return spans of rows that are small enough that converting one stays in cache."""
    n_rows, width = rows.shape
    per_row = rows.nnz // (n_rows or 1) if hasattr(rows, "indptr") else width
    return spans(n_rows, _BLOCK_CELLS // (per_row + 1) + 1)


def tally(groups: Array, weights: Array | None, n_groups: int) -> tuple[Array, Array]:
    """Return each group's number of rows with a weight above 0, and its total weight."""
    sizes = np.zeros(n_groups, np.int64)
    if weights is None:
        count_labels(groups, sizes)
        return sizes, sizes.astype(np.float64)
    count_labels(groups if weights.all() else groups[weights > 0], sizes)
    return sizes, np.bincount(groups, weights, n_groups)


def level_starts(sizes: list[int]) -> Array:
    """Return where each column's levels begin in one table, after a slot for missing cells."""
    return np.cumsum([1] + [size + 1 for size in sizes[:-1]])


def count_categories(
    codes: Array, sizes: list[int], groups: Array, weights: Array | None, n_groups: int
) -> list[Array]:
    """Return, for each column, the (groups, levels) weight of rows at each level."""
    starts = level_starts(sizes)
    table = zeros(n_groups, int(starts[-1]) + sizes[-1])
    for span in blocks_of(codes):
        given = UNWEIGHTED if weights is None else weights[span]
        count_levels(np.asarray(codes[span], np.int64), starts, groups[span], given, table)
    return [table[:, start : start + size] for start, size in zip(starts, sizes, strict=True)]
