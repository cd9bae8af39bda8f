"""Telling a Dask collection, which `training/distributed/` reads, from a table in memory."""

from typing import Any


def is_lazy(X: Any) -> bool:
    """Return whether X is a Dask collection. An xarray object, which has `dims`, only holds one."""
    return hasattr(type(X), "__dask_graph__") and not hasattr(type(X), "dims")
