"""A timestamp as the columns of its parts that recur, such as "departs (hour)".

The absolute date is no column: a model would learn from it when each class was collected.
"""

import math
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
_FEW_ROWS = 100  # Up to this many, Python is quicker than a pattern in Arrow.


class Part(NamedTuple):
    """`split` takes whole hours from 1970, and gives the cycle of each and its place in it."""

    split: Callable[[Array], tuple[Array, Array]]
    levels: list[str] | None = None

    @property
    def kind(self) -> Kind:
        return Kind.CATEGORICAL if self.levels else Kind.NUMERIC


def _months(hours: Array) -> Array:
    return hours.astype("M8[h]").astype("M8[M]").astype(np.int64)


PARTS = {
    "hour": Part(lambda hours: np.divmod(hours, 24)),
    "weekday": Part(
        lambda hours: np.divmod(hours // 24 + 3, 7), _WEEKDAYS
    ),  # 1970 began on Thursday.
    "month": Part(lambda hours: np.divmod(_months(hours), 12), _MONTHS),
}
# The parts of a timestamp whose span is not known yet. A stream soon covers days and weeks.
FIRST_PARTS = ("hour", "weekday")
# The hours themselves, which are read only to choose the parts.
ABSOLUTE = "hours from 1970"


def part_columns(
    column: Any, parts: Mapping[str, TimePart], note: Callable[[str], None]
) -> dict[str, Any]:
    """Return the columns of these parts of one timestamp, by name."""
    hours = _read_hours(column, next(iter(parts.values())), note)
    known = ~np.isnan(hours)
    whole = np.where(known, hours, 0).astype(np.int64)
    columns = {}
    for name, each in parts.items():
        if each.part == ABSOLUTE:
            columns[name] = hours
            continue
        part = PARTS[each.part]
        _, places = part.split(whole)
        if part.levels:
            columns[name] = Coded(np.where(known, places, -1), part.levels)
        else:
            columns[name] = np.where(known, places, np.nan)
    return columns


def _read_hours(column: Any, time: TimePart, note: Callable[[str], None]) -> Array:
    """Return each cell's whole hours from 1970 in local time, or NaN."""
    if not isinstance(column, np.ndarray | Coded):
        column = _from_arrow(column, keep_minutes=bool(time.missing_values))
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        hours = np.where(np.isnat(column), np.nan, column.astype("M8[h]").astype(np.int64))
        gaps = [read_hour(str(value).upper(), time.day_first) for value in time.missing_values]
        return np.where(np.isin(hours, gaps), np.nan, hours)
    codes, levels = blank_levels(*factorise(column), time.missing_values)
    texts = list(map(str, levels.tolist()))
    hours = np.array([*(read_hour(text, time.day_first) for text in texts), math.nan])
    unread = (texts[at] for at in np.flatnonzero(np.isnan(hours[:-1])))
    if wrong := next((text for text in unread if text.strip().lower() not in MISSING_NUMBER), None):
        note(
            f"Column {quoted(time.source)}: cells such as {quoted(wrong)} are not clearly one "
            "date, and count as missing. 2024-04-03 is a clear form."
        )
    return hours[codes]


def _from_arrow(column: Any, keep_minutes: bool) -> Any:
    """Return typed dates as NumPy's, in local time, and text with fewer distinct values."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from posteriori.tables.columns import arrow

    if arrow.is_string(column) and len(column) > _FEW_ROWS:
        filled = arrow.to_numpy(pc.binary_length(column), missing=0) > 0
        with_nulls = column.take(arrow.from_numpy(np.arange(len(column)), valid=filled))
        with suppress(pa.ArrowInvalid):  # Arrow itself reads ISO 8601 that has no offset.
            with_nulls[:_FEW_ROWS].cast(pa.timestamp("us"))  # It is slow to fail on a long column.
            column = with_nulls.cast(pa.timestamp("us"))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        local = pc.local_timestamp(column) if column.type.tz else column
        ticks = arrow.to_numpy(local.cast(pa.int64()), missing=np.iinfo(np.int64).min)
        return ticks.view(f"M8[{column.type.unit}]")  # The smallest integer is NumPy's NaT.
    if arrow.is_string(column) and len(column) > _FEW_ROWS and not keep_minutes:
        return pc.replace_substring_regex(column, MINUTES, ON_THE_HOUR, max_replacements=1)
    return column
