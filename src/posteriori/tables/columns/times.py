"""A timestamp as the columns of its parts that recur, such as "departs (hour)".

The absolute date is no column: a model would learn from it when each class was collected.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.dates import MINUTES, ON_THE_HOUR, read_hour
from posteriori.tables.columns.factors import Coded, factorise
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.spelling import MISSING_NUMBER, quoted
from posteriori.tables.schema import Kind, TimePart

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August"]
_MONTHS += ["September", "October", "November", "December"]
_MAX_CELLS_IN_PYTHON = 100  # Up to this many texts, Python is quicker than Arrow.
_MAX_OBJECTS_IN_PYTHON = 10_000  # Python's own texts must first be copied, and Arrow imported.


class Part(NamedTuple):
    """A part of a timestamp that recurs, with the names of its `levels` if it is categorical.

    `split` takes whole hours from 1970. It returns the cycle of each, such as its week, and its
    place in that cycle, such as its weekday.
    """

    split: Callable[[Array], tuple[Array, Array]]
    levels: list[str] | None = None

    @property
    def kind(self) -> Kind:
        return Kind.CATEGORICAL if self.levels else Kind.NUMERIC


def _day_and_hour(hours: Array) -> tuple[Array, Array]:
    return np.divmod(hours, 24)


def _week_and_weekday(hours: Array) -> tuple[Array, Array]:
    days_from_monday = hours // 24 + 3  # 1970 began on a Thursday.
    return np.divmod(days_from_monday, 7)


def _year_and_month(hours: Array) -> tuple[Array, Array]:
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    return np.divmod(months, 12)


PARTS = {
    "hour": Part(_day_and_hour),
    "weekday": Part(_week_and_weekday, _WEEKDAYS),
    "month": Part(_year_and_month, _MONTHS),
}
# The parts of a timestamp whose span is not known yet. A stream soon covers days and weeks.
FIRST_PARTS = ("hour", "weekday")
# The hours themselves, which are read only to choose the parts.
ABSOLUTE = "hours from 1970"


def part_columns(
    column: Any, parts: Mapping[str, TimePart], note: Callable[[str], None]
) -> dict[str, Any]:
    """Return the columns of these parts of one timestamp, by name."""
    any_part = next(iter(parts.values()))  # They all say the same of how to read the timestamp.
    hours = _read_hours(column, any_part, note)
    known = ~np.isnan(hours)
    whole = np.where(known, hours, 0).astype(np.int64)
    columns = {}
    for name, time in parts.items():
        if time.part == ABSOLUTE:
            columns[name] = hours
            continue
        part = PARTS[time.part]
        _, places = part.split(whole)
        if part.levels:
            columns[name] = Coded(np.where(known, places, -1), part.levels)
        else:
            columns[name] = np.where(known, places, np.nan)
    return columns


def _read_hours(column: Any, time: TimePart, note: Callable[[str], None]) -> Array:
    """Return each cell's whole hours from 1970 in local time, or NaN."""
    is_long_array = isinstance(column, np.ndarray) and len(column) > _MAX_OBJECTS_IN_PYTHON
    if is_long_array and column.dtype.kind == "O" and not time.missing_values:
        column = _as_arrow_text(column)
    if not isinstance(column, np.ndarray | Coded):
        column = _from_arrow(column, keep_minutes=bool(time.missing_values))
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        hours = np.where(np.isnat(column), np.nan, column.astype("datetime64[h]").astype(np.int64))
        gaps = [read_hour(str(value).upper(), time.day_first) for value in time.missing_values]
        return np.where(np.isin(hours, gaps), np.nan, hours)
    codes, levels = blank_levels(*factorise(column), time.missing_values)
    texts = list(map(str, levels.tolist()))
    hours = np.array([read_hour(text, time.day_first) for text in texts], np.float64)
    unread = [texts[code] for code in np.flatnonzero(np.isnan(hours))]
    unclear = [text for text in unread if text.strip().lower() not in MISSING_NUMBER]
    if unclear:
        note(
            f"Column {quoted(time.source)}: cells such as {quoted(unclear[0])} are not clearly one "
            "date, and count as missing. 2024-04-03 is a clear form."
        )
    return np.append(hours, np.nan)[codes]  # The last entry serves the code -1.


def _as_arrow_text(column: Array) -> Any:
    """Return objects as an Arrow array if they are all texts or missing, or else as they are."""
    import pyarrow as pa

    with suppress(pa.ArrowException, UnicodeError):
        return pa.array(column, pa.large_string(), from_pandas=True)
    return column


def _from_arrow(column: Any, keep_minutes: bool) -> Any:
    """Return Arrow's dates as NumPy's, in local time, and its text in a quicker form to read."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from posteriori.tables.columns import arrow

    if arrow.is_string(column) and len(column) > _MAX_CELLS_IN_PYTHON:
        column = _cast_or_shorten(column, keep_minutes)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if not pa.types.is_timestamp(column.type):
        return column
    local = pc.local_timestamp(column) if column.type.tz else column
    not_a_time = np.iinfo(np.int64).min  # As NumPy stores NaT.
    ticks = arrow.to_numpy(local.cast(pa.int64()), missing=not_a_time)
    return ticks.view(f"datetime64[{column.type.unit}]")


def _cast_or_shorten(texts: Any, keep_minutes: bool) -> Any:
    """Return Arrow text as timestamps if it is ISO 8601 with no offset, or else on the hour."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from posteriori.tables.columns import arrow

    is_filled = arrow.to_numpy(pc.binary_length(texts), missing=0) > 0
    with_nulls = arrow.null_unless(texts, is_filled)
    with suppress(pa.ArrowInvalid):
        # Arrow is slow to fail on a long column, so it tries the first cells first.
        with_nulls[:_MAX_CELLS_IN_PYTHON].cast(pa.timestamp("us"))
        return with_nulls.cast(pa.timestamp("us"))
    if keep_minutes:
        return texts
    return pc.replace_substring_regex(texts, MINUTES, ON_THE_HOUR, max_replacements=1)
