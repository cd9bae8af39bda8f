"""Wrapping whatever a user gives as X in a `Table`, without copying its cells."""

import sys
from typing import Any

import numpy as np

from posteriori.tables.columns.factors import COMPLEX, is_missing
from posteriori.tables.columns.vectors import read_vectors, vector_length
from posteriori.tables.inputs.frames import as_frame, as_ndarray
from posteriori.tables.inputs.records import as_records, is_records
from posteriori.tables.inputs.table import SparseTable, Table
from posteriori.tables.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS, check_columns
from posteriori.tables.schema import Schema


class Texts(Table):
    """A 1-D sequence of strings, as a table of one column."""


def as_table(X: Any, schema: Schema | None = None, *, lone_text: bool = True) -> Table:
    """Return X as a table of at least one row and one column.

    Records are put in the order of the `schema`. `lone_text` allows `Texts`.
    """
    table = as_records(X, schema) if is_records(X) else _wrap(X, lone_text)
    shape = table.shape
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows by columns, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row. "
            "For a pandas Series, use X.to_frame() or table.iloc[[i]]."
        )
    if 0 in shape:
        lacking = "feature" if shape[0] else "sample"
        raise ValueError(
            f"Found array with 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required."
        )
    limit = MAX_SPARSE_COLUMNS if isinstance(table, SparseTable) else MAX_COLUMNS
    check_columns(shape[1], limit)
    return table


def _wrap(X: Any, lone_text: bool) -> Table:
    if isinstance(X, Table):
        return X
    if not isinstance(X, np.ndarray | list | tuple):
        if frame := as_frame(X):
            return frame
        sparse = sys.modules.get("scipy.sparse")  # If it is not loaded, X is not sparse.
        if sparse and sparse.issparse(X):
            return SparseTable(_as_csr(X))
    array = as_ndarray(X)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        if length := vector_length(array):
            return Table(read_vectors(array, "X", length))
        if lone_text and all(isinstance(cell, str | bytes) or is_missing(cell) for cell in array):
            return Texts(array[:, None])
    return Table(array)


def _as_csr(matrix: Any) -> Any:
    """Return a sparse matrix by rows, with each cell stored once."""
    if matrix.dtype.kind == "c":
        raise ValueError(COMPLEX)
    if matrix.ndim != 2:  # `as_table` refuses it.
        return matrix
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def is_plain_array(X: Any) -> bool:
    """Return whether X is a numeric array that needs no wrapping and breaks no rule."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind in "fiu"
        and X.size > 0
        and X.shape[1] <= MAX_COLUMNS
    )
