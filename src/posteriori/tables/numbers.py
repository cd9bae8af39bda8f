"""Numeric columns, left where they are until a block of rows is wanted."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.factors import Coded, factorise
from posteriori.tables.gaps import blank_levels
from posteriori.tables.schema import MissingValue
from posteriori.tables.spelling import PLAIN, Notation, NumberError, quoted, read_duration

# The types of cell that NumPy turns into the right float.
REAL_TYPES = frozenset(
    {float, int, bool, type(None), np.bool_, *(np.dtype(code).type for code in "bhilqBHILQefd")}
)
_LIMITS = (
    "has values beyond a detection limit. One such as <0.5 is read as half its limit, n.d. or <LOD "
    "as 0, and one such as >90 as its limit."
)
_DURATIONS = "has cells such as 1:30 among its numbers, which are read as seconds."


class Sparse:
    """A CSR `matrix` that `numpy.asarray` makes dense. Slice the rows first."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape: tuple[int, ...] = matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Sparse":
        if not isinstance(rows, slice) or rows.step is not None:
            return Sparse(self.matrix[rows])
        # SciPy would copy the cells, both in slicing and in building a matrix around views.
        start, stop, _ = rows.indices(len(self))
        ends = self.matrix.indptr[start : max(start, stop) + 1]
        part = type(self.matrix)((len(ends) - 1, self.shape[1]))
        stored = slice(ends[0], ends[-1])
        part.indptr, part.indices = ends - ends[0], self.matrix.indices[stored]
        part.data = self.matrix.data[stored]
        return Sparse(part)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.matrix.toarray(), dtype=dtype)


class Columns:
    """Separate NumPy or Arrow columns that `numpy.asarray` joins, in float64 and Fortran order."""

    def __init__(self, columns: Sequence[Any], rows: range) -> None:
        self._columns, self._rows = columns, rows
        self.shape: tuple[int, ...] = (len(rows), len(columns))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Columns":
        if isinstance(rows, slice) and rows.step in (None, 1):
            return Columns(self._columns, self._rows[rows])
        chosen = np.arange(self._rows.start, self._rows.stop)[rows]
        return Columns([take(column, chosen) for column in self._columns], range(len(chosen)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        block = np.empty(self.shape, order="F")
        if len(block):
            for j, column in enumerate(self._columns):
                block[:, j] = as_array(column[self._rows.start : self._rows.stop])
        return np.asarray(block, dtype=dtype)


def take(column: Any, rows: Array) -> Any:
    if isinstance(column, np.ndarray | Coded):
        return column[rows]
    from posteriori.tables import arrow

    return arrow.plain(column).take(arrow.from_numpy(rows))


def as_array(column: Any) -> Array:
    """A column of numbers in NumPy, with NaN for nulls."""
    if isinstance(column, np.ndarray):
        return column
    from posteriori.tables import arrow

    return arrow.to_numpy(column)


def holds_numbers(column: Any) -> bool:
    """Whether the column's type is a numeric one."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "iuf"
    if isinstance(column, Coded):
        return False
    from posteriori.tables import arrow

    return arrow.is_number(column)


def read_numbers(
    column: Any,
    name: str,
    notation: Notation = PLAIN,
    missing_values: Collection[MissingValue] = (),
    note: Callable[[str], None] | None = None,
) -> Any:
    """Return the column itself if it is numeric, and otherwise its cells as floats.

    A duration is its seconds. Text raises `NumberError`, unless it is a number, a duration, one of
    the `missing_values`, or a value beyond a detection limit. `note` is told how text was read.
    """
    if holds_numbers(column):
        return _viewed(column)
    if (seconds := _as_seconds(column)) is not None:
        return seconds
    if isinstance(column, np.ndarray) and (
        column.dtype.kind == "b"
        or (column.dtype.kind == "O" and REAL_TYPES.issuperset(map(type, column)))
    ):
        return column.astype(np.float64)
    codes, levels = blank_levels(*factorise(column), missing_values)
    values = [notation.read(cell) if isinstance(cell, str) else cell for cell in levels.tolist()]
    has_plain_numbers = any(value is not None and value == value for value in values)
    notices = set()
    for at in [at for at, value in enumerate(values) if value is None]:
        if (limit := notation.read_limit(levels[at])) is not None:
            values[at] = limit
            notices.add(_LIMITS)
        elif (duration := read_duration(levels[at])) is not None:
            values[at] = duration
            if has_plain_numbers:
                notices.add(_DURATIONS)
    wrong = np.array([value is None for value in values] + [False])[codes]
    if wrong.any():
        row = int(wrong.argmax())
        raise NumberError(name, row, levels[codes[row]])
    if note:
        for notice in sorted(notices):
            note(f"Column {quoted(name)} {notice}")
    return np.array([*values, None], dtype=np.float64)[codes]


def is_word(text: str, notation: Notation = PLAIN) -> bool:
    """Return whether `read_numbers` would refuse this text."""
    return all(read(text) is None for read in (notation.read, notation.read_limit, read_duration))


def _as_seconds(column: Any) -> Array | None:
    """Return a column whose type is a duration or a time of day in seconds, or else None."""
    if isinstance(column, np.ndarray):
        return column / np.timedelta64(1, "s") if column.dtype.kind == "m" else None
    if isinstance(column, Coded) or not str(column.type).startswith(
        ("duration", "time32", "time64")
    ):
        return None
    ticks = as_array(column.cast(f"int{column.type.bit_width}"))
    return ticks / (np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit))


def _viewed(column: Any) -> Any:
    """In NumPy where that takes no copy, since slicing there is far cheaper."""
    if isinstance(column, np.ndarray) or column.null_count or getattr(column, "num_chunks", 1) > 1:
        return column
    return column if str(column.type).startswith("decimal") else as_array(column)
