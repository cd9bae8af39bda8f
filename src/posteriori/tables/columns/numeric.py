"""Reading a column as numbers, also where they are typed as text or are durations."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import Coded, factorise
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.spelling import PLAIN, Notation, NumberError, quoted, read_duration
from posteriori.tables.columns.types import REAL_TYPES, as_array, holds_numbers
from posteriori.tables.schema import MissingValue

_LIMITS = (
    "has values beyond a detection limit. One such as <0.5 is read as half its limit, n.d. or <LOD "
    "as 0, and one such as >90 as its limit."
)
_DURATIONS = "has cells such as 1:30 among its numbers, which are read as seconds."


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
