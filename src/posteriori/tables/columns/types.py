"""What a column holds, whether it is a NumPy array, an Arrow array or `Coded`."""

from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import Coded, is_missing

# The types of cell that NumPy turns into the right float.
REAL_TYPES = frozenset(
    {float, int, bool, type(None), np.bool_, *(np.dtype(code).type for code in "bhilqBHILQefd")}
)


def type_name(column: Any) -> str:
    """Return NumPy's or Arrow's name for the column's type."""
    if isinstance(column, Coded):
        return "dictionary"
    if isinstance(column, np.ndarray):
        return str(column.dtype.type.__name__)
    return str(column.type)


def holds_numbers(column: Any) -> bool:
    """Return whether the column's type is a numeric one."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "iuf"
    if isinstance(column, Coded):
        return False
    from posteriori.tables.columns import arrow

    return arrow.is_number(column)


def as_array(column: Any) -> Array:
    """Return a column of numbers in NumPy, with NaN for nulls."""
    if isinstance(column, np.ndarray):
        return column
    from posteriori.tables.columns import arrow

    return arrow.to_numpy(column)


def take(column: Any, rows: Array) -> Any:
    """Return the cells at these positions."""
    if isinstance(column, np.ndarray | Coded):
        return column[rows]
    from posteriori.tables.columns import arrow

    return arrow.plain(column).take(arrow.from_numpy(rows))


def first_cell(column: Array) -> Any:
    """Return the first object that is not missing, or None."""
    return next((cell for cell in column if not is_missing(cell)), None)
