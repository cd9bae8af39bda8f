"""Columns whose cells are vectors of one length, such as embeddings, as columns of numbers."""

from contextlib import suppress
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import Coded, is_missing
from posteriori.tables.columns.spelling import CellError, quoted
from posteriori.tables.columns.types import first_cell

_SEQUENCES = (list, tuple, np.ndarray)


def vector_length(column: Any) -> int:
    """Return the length of the cells, if all are missing or numeric vectors of it, or else 0."""
    if isinstance(column, Coded):
        return 0
    if not isinstance(column, np.ndarray):
        from posteriori.tables.columns import arrow

        return arrow.list_length(arrow.plain(column))
    if column.ndim == 2:
        return int(column.shape[1])
    if column.dtype.kind != "O" or not isinstance(first_cell(column), _SEQUENCES):
        return 0
    lengths = {_length(cell) for cell in column if not is_missing(cell)}
    return lengths.pop() if len(lengths) == 1 else 0


def read_vectors(column: Any, name: str, length: int) -> Array:
    """Return the cells as (rows, length), as a view if possible. A missing one gives NaNs."""
    if isinstance(column, np.ndarray):
        if column.shape[1:] == (length,):
            return column
        cells = column
    elif isinstance(column, Coded):
        cells = np.asarray(column)
    else:
        from posteriori.tables.columns import arrow

        column = arrow.plain(column)
        if arrow.list_length(column) == length:
            return arrow.to_matrix(column, length)
        cells = column.to_pylist()
    matrix = np.full((len(cells), length), np.nan)
    for row, cell in enumerate(cells):
        if _length(cell) == length:
            matrix[row] = cell
        elif not is_missing(cell):
            raise CellError(name, row, f"{quoted(cell)} is not a vector of {length} numbers.")
    return matrix


def _length(cell: Any) -> int:
    """Return the length of a cell that is a vector of numbers, or else 0."""
    if isinstance(cell, _SEQUENCES):
        with suppress(ValueError):  # Raised for ragged lists.
            array = np.asarray(cell)
            if array.dtype.kind == "O" and array.ndim == 1:
                array = np.array([np.nan if each is None else each for each in array])
            if array.ndim == 1 and array.dtype.kind in "biuf":
                return len(array)
    return 0
