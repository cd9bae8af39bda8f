"""Reading a column as numbers, also where they are typed as text or are durations."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import factorise
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.spelling import PLAIN, Notation, NumberError, quoted, read_duration
from posteriori.tables.columns.types import REAL_TYPES, as_array, holds_numbers, type_name
from posteriori.tables.schema import MissingValue

_LIMITS_NOTICE = (
    "has values beyond a detection limit. One such as <0.5 is read as half its limit, n.d. or <LOD "
    "as 0, and one such as >90 as its limit."
)
_DURATIONS_NOTICE = (
    "mixes times and plain numbers, which may not be on one scale: 1:30 is read as 90, but 1.30 "
    "as 1.3."
)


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
        return _as_view(column)
    seconds = _as_seconds(column)
    if seconds is not None:
        return seconds
    if _converts_to_floats(column):
        try:
            return column.astype(np.float64)
        except OverflowError:  # Python's integers have no bound.
            raise ValueError(f"Column {quoted(name)} has a number that is too large.") from None

    codes, levels = blank_levels(*factorise(column), missing_values)
    values, notices = _read_levels(levels.tolist(), notation)
    # Here and below, the last entry serves the code -1.
    is_unread = np.array([value is None for value in values] + [False])[codes]
    if is_unread.any():
        row = int(is_unread.argmax())
        raise NumberError(name, row, levels[codes[row]])
    if note:
        for notice in sorted(notices):
            note(f"Column {quoted(name)} {notice}")
    return np.array([*values, None], dtype=np.float64)[codes]


def _converts_to_floats(column: Any) -> bool:
    """Return whether a column holds truth values, or objects that are all numbers or None."""
    if not isinstance(column, np.ndarray):
        return False
    if column.dtype.kind == "O":
        return REAL_TYPES.issuperset(map(type, column))
    return bool(column.dtype.kind == "b")


def _read_levels(levels: list[Any], notation: Notation) -> tuple[list[float | None], set[str]]:
    """Return the number that each level stands for, or None, and notices on how they were read."""
    values = [notation.read(level) if isinstance(level, str) else level for level in levels]
    has_plain_numbers = any(value is not None and value == value for value in values)
    notices = set()
    for code, level in enumerate(levels):
        if values[code] is not None:
            continue
        if (limit := notation.read_limit(level)) is not None:
            values[code] = limit
            notices.add(_LIMITS_NOTICE)
        elif (duration := read_duration(level)) is not None:
            values[code] = duration
            if has_plain_numbers:
                notices.add(_DURATIONS_NOTICE)
    return values, notices


def is_word(text: str, notation: Notation = PLAIN) -> bool:
    """Return whether `read_numbers` would refuse this text."""
    return all(read(text) is None for read in (notation.read, notation.read_limit, read_duration))


def _as_seconds(column: Any) -> Array | None:
    """Return a column whose type is a duration or a time of day in seconds, or else None."""
    if isinstance(column, np.ndarray):
        return column / np.timedelta64(1, "s") if column.dtype.kind == "m" else None
    if not type_name(column).startswith(("duration", "time32", "time64")):
        return None
    ticks = as_array(column.cast(f"int{column.type.bit_width}"))
    ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit)
    return ticks / ticks_per_second


def _as_view(column: Any) -> Any:
    """Return numbers in NumPy if that takes no copy, since slicing there is far cheaper."""
    if isinstance(column, np.ndarray):
        return column
    is_chunked = getattr(column, "num_chunks", 1) > 1
    if column.null_count or is_chunked or type_name(column).startswith("decimal"):
        return column
    return as_array(column)
