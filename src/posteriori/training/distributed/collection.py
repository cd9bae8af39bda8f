"""Learning from, and applying a model to, the partitions of a Dask array or data frame."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, count
from typing import Any, TypeVar, cast

import numpy as np

from posteriori.tables.batch import Array, Batch
from posteriori.tables.known import KnownLevels
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Schema
from posteriori.training.distributed.order import check_fixed_order
from posteriori.training.distributed.partitions import Partitions, n_rows
from posteriori.training.distributed.tree import STRIDE, as_tree, shared, summarise_all, task
from posteriori.training.distributed.versions import check_current_cluster

T = TypeVar("T")


class LazyRows:
    """A `Source`. Every pass computes the collection again, unless it was persisted."""

    def __init__(
        self,
        X: Any,
        schema: Schema,
        y: Any,
        sample_weight: Any,
        groups: Any,
        known: KnownLevels | None,
    ) -> None:
        check_current_cluster(wait_for_worker=True)
        rows = Partitions(X)
        labels = rows.alongside(y, "y")
        weights = rows.alongside(sample_weight, "sample_weight")
        row_groups = rows.alongside(groups, "groups")
        # The position of each partition's first row.
        starts = accumulate(rows.sizes, initial=0) if rows.sizes else count(0, STRIDE)
        self._read = partial(read_batch, schema=schema, known=known)
        self._parts = list(zip(starts, rows.blocks, labels, weights, row_groups, strict=False))

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        summarise_batches = partial(summarise_all, summarise, combine)
        work = shared(partial(_summarise, summarise_batches, self._read))
        leaves = [task(_call, work, number, *part) for number, part in enumerate(self._parts)]
        return cast(T, as_tree(combine, leaves).compute(optimize_graph=False))


def map_rows(function: Callable[[Batch], Array], schema: Schema, known: KnownLevels, X: Any) -> Any:
    """Return a Dask array of the function's results: one entry, or one row, for each row."""
    import dask.array as da

    # One row shows the type and width of the result, and raises at once if the model has none.
    one_row = read_batch(np.zeros((1, len(schema.names))), schema)
    empty = function(one_row)[:0]
    check_current_cluster(wait_for_worker=False)
    rows = Partitions(X)
    check_fixed_order(rows.shuffles)
    work = shared(partial(_apply, function, schema, known, empty))
    sizes: list[Any] = rows.sizes or [np.nan] * len(rows.blocks)
    chunks = [
        da.from_delayed(task(_call, work, number, block), (size, *empty.shape[1:]), meta=empty)
        for number, (block, size) in enumerate(zip(rows.blocks, sizes, strict=True))
    ]
    return da.concatenate(chunks)


def _call(work: Callable[..., T], number: int, *arguments: Any) -> T:
    """Return `work` of the arguments, with the partition's number added to any error of input."""
    try:
        return work(*arguments)
    except ValueError as error:
        raise ValueError(f"In partition {number} (counting from 0): {error}") from None


def _summarise(
    summarise: Callable[[list[Batch], int], T],
    read: Callable[..., Batch],
    start: int,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
) -> T:
    """Return the summary of one partition, whose rows are numbered from `start`."""
    if any(np.ndim(column) and len(column) != n_rows(X) for column in (y, weights, groups)):
        raise ValueError(
            "X and its labels, weights or groups have different numbers of rows. Take them from "
            "one data frame, or give them as arrays with known chunk sizes."
        )
    batches = [read(X, y=y, sample_weight=weights, groups=groups)] if n_rows(X) else []
    return summarise(batches, start)


def _apply(
    function: Callable[[Batch], Array], schema: Schema, known: KnownLevels, empty: Array, X: Any
) -> Array:
    """Return the function's result for one partition, or `empty` if it has no rows."""
    return function(read_batch(X, schema, known=known)) if n_rows(X) else empty
