"""Dask collections as sources of rows.

Only data that `is_lazy` comes here. Each function imports what it needs, since Dask is optional.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.known import KnownLevels
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source

T = TypeVar("T")


def inspect(judge: Callable[[Any], T], X: Any) -> T:
    """Return `judge` of a sample of the collection's cells, as a worker finds it."""
    from posteriori.training.distributed.preview import judge_preview
    from posteriori.training.distributed.versions import check_current_cluster

    check_current_cluster(wait_for_worker=True)
    return judge_preview(judge, X)


def outline(X: Any) -> Any:
    """Return a local table with the collection's column names and width."""
    from posteriori.training.distributed.partitions import blank_row

    return blank_row(X)


def source_of(
    X: Any,
    schema: Schema,
    y: Any,
    sample_weight: Any,
    groups: Any = None,
    known: KnownLevels | None = None,
) -> Source:
    """Return the rows of a Dask collection. Labels, weights and groups may be lazy or local."""
    from posteriori.training.distributed.collection import LazyRows

    return LazyRows(X, schema, y, sample_weight, groups, known)


def check_beside_local(column: Any, name: str) -> None:
    """Refuse lazy labels, weights or groups that may be out of line with rows in memory."""
    from posteriori.training.distributed.order import check_same_order, shuffles

    check_same_order(frozenset(), shuffles(column), name)


def apply_lazily(function: Callable[[Model, Batch], Array], model: Model, X: Any) -> Any:
    """Return a Dask array with one chunk for each partition of X."""
    from posteriori.training.distributed.collection import map_rows

    return map_rows(partial(function, model), model.schema, model.known, X)
