"""Columns whose cells are vectors of one length, such as embeddings, as columns of numbers."""

from contextlib import suppress
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import Coded, is_missing
from posteriori.tables.columns.spelling import CellError, quoted

_SEQUENCES = (list, tuple, np.ndarray)


def vector_length(column: Any) -> int:
    """The length of the cells, if all that are not missing are numeric vectors of it; else 0."""
    if isinstance(column, Coded):
        return 0
    if not isinstance(column, np.ndarray):
        from posteriori.tables.columns import arrow

        return arrow.list_length(arrow.plain(column))
    if column.ndim == 2:
        return int(column.shape[1])
    if column.dtype.kind != "O" or not isinstance(first_cell(column), _SEQUENCES):
        return 0
    cells = [cell for cell in column if not is_missing(cell)]
    lengths = {_length(cell) for cell in cells}
    return lengths.pop() if len(lengths) == 1 else 0


def read_vectors(column: Any, name: str, length: int) -> Array:
    """(rows, length), a view where the cells lie side by side. A missing cell gives NaNs."""
    if not isinstance(column, np.ndarray | Coded):
        from posteriori.tables.columns import arrow

        if arrow.list_length(column := arrow.plain(column)) == length:
            return arrow.to_matrix(column, length)
        column = column.to_pylist()
    elif isinstance(column, np.ndarray) and column.shape[1:] == (length,):
        return column
    matrix = np.full((len(column), length), np.nan)
    for row, cell in enumerate(np.asarray(column) if isinstance(column, Coded) else column):
        if _length(cell) == length:
            matrix[row] = cell
        elif not is_missing(cell):
            raise CellError(name, row, f"{quoted(cell)} is not a vector of {length} numbers.")
    return matrix


def first_cell(column: Array) -> Any:
    """The first object that is not missing, or None."""
    return next((cell for cell in column if not is_missing(cell)), None)


def _length(cell: Any) -> int:
    if isinstance(cell, _SEQUENCES):
        with suppress(ValueError):  # Raised for ragged lists.
            array = np.asarray(cell)
            if array.dtype.kind == "O" and array.ndim == 1:
                array = np.array([np.nan if each is None else each for each in array])
            if array.ndim == 1 and array.dtype.kind in "biuf":
                return len(array)
    return 0
