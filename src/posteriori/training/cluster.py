"""Dask collections as sources of rows."""

from collections.abc import Callable
from typing import Any

from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def preview(X: Any) -> Any:
    """X, or for a Dask collection a local table that shows the kinds of its columns."""
    return X


def outline(X: Any) -> Any:
    """X, or for a Dask collection a local table with its names and width, computing nothing."""
    return X


def source_of(X: Any, schema: Schema, y: Any, sample_weight: Any) -> Source:
    raise NotImplementedError


def apply_lazily(function: Callable[[Model, Batch], Array], model: Model, X: Any) -> Any:
    raise NotImplementedError
