"""Deciding how each column is modelled. Arrays, frames, files and Dask share these rules.

`judge_start` gives the verdicts that a column's type or any few of its cells can prove. All others
come from `judge_census`, so no kind depends on the order of the rows.
"""

from collections import Counter
from collections.abc import Collection
from datetime import time, timedelta
from typing import Any

import numpy as np

from posteriori.tables.columns.dates import are_dates, are_whole_dates, day_orders
from posteriori.tables.columns.factors import Coded
from posteriori.tables.columns.gaps import as_missing_value
from posteriori.tables.columns.grades import ordered_levels
from posteriori.tables.columns.spelling import PLAIN, Notation
from posteriori.tables.columns.types import REAL_TYPES, as_array, holds_numbers, type_name
from posteriori.tables.columns.vectors import first_cell
from posteriori.tables.columns.words import rough_length
from posteriori.tables.kinds.census import Census, take_census
from posteriori.tables.kinds.identifiers import (
    ENOUGH,
    EXACT_FLOATS,
    are_row_numbers,
    names_a_code,
    names_an_index,
)
from posteriori.tables.kinds.quantities import are_measurements
from posteriori.tables.kinds.verdicts import (
    CATEGORICAL,
    DATES,
    DAY_IN_DOUBT,
    EMPTY,
    IDENTIFIER,
    NESTED,
    NUMERIC,
    PARTIAL_DATES,
    TEXT,
    Verdict,
)
from posteriori.tables.schema import MissingValue

START_CELLS = 2000  # Enough to show a tie among whole numbers that range over a million.
_NEARLY_ALL = 0.9  # Leaves room for namesakes among names.
_PROSE_WORDS = 2.5  # On average. People's names have two words, and titles three or more.
_MOST_PHRASES = 200  # A form offers no more answers than this, so more are free text.
_CONTAINERS = (list, tuple, set, dict, np.ndarray)


def judge(column: Any, name: str | None) -> Verdict:
    """Return the kind of a whole column, which has no `name` in an array."""
    return judge_start(column, name) or judge_census(take_census(column), name)


def judge_start(
    column: Any, name: str | None, missing_values: Collection[MissingValue] = ()
) -> Verdict | None:
    """Return the kind of a column if its type or its first cells prove it, and otherwise None."""
    if not isinstance(column, np.ndarray | Coded):
        from posteriori.tables.columns import arrow

        column = arrow.plain(column)
    if holds_numbers(column):
        return NUMERIC if name is None or _starts_measured(column, name, missing_values) else None
    dtype = type_name(column)
    if dtype.startswith("bool"):
        return CATEGORICAL
    if dtype.startswith("dictionary"):
        return None if name and names_a_code(name) else _judge_levels(ordered_levels(column))
    if dtype.startswith(("date", "timestamp")):
        return DATES
    if dtype.startswith(("time", "duration")):
        return NUMERIC
    if dtype.startswith(
        ("month_day", "list", "large_list", "fixed_size_list", "struct", "map", "extension")
    ):
        return NESTED
    if dtype == "object_":
        first = first_cell(column)
        if name and isinstance(first, _CONTAINERS):
            return NESTED
        if isinstance(first, timedelta | time | np.timedelta64):
            return NUMERIC
        if isinstance(first, float) and REAL_TYPES.issuperset(map(type, column)):
            return judge_start(column[:START_CELLS].astype(float), name, missing_values)
    return None


def judge_census(
    census: Census,
    name: str | None,
    notation: Notation = PLAIN,
    missing_values: Collection[MissingValue] = (),
) -> Verdict:
    """Return the kind of a column of numbers or text.

    Text that is mostly numbers is numeric, so that reading it refuses the stray cell by name.
    """
    if census and all(isinstance(value, bool) for value in census):
        return CATEGORICAL
    numbers, words = _numbers_and_words(census, notation, missing_values)
    if not numbers and not words:
        return NUMERIC if name is None and not census else EMPTY
    if not words and (name is None or any(number % 1 for number in numbers)):
        return NUMERIC

    n_cells = numbers.total() + words.total()
    n_values = len(numbers) + len(words)
    seldom_repeats = n_values >= _NEARLY_ALL * n_cells
    is_index = name is not None and names_an_index(name)
    is_code = name is not None and names_a_code(name)
    if not words and not is_code:
        return IDENTIFIER if is_index or are_row_numbers(numbers, n_cells) else NUMERIC
    if are_dates(words, numbers.total()):
        return _judge_dates(words)
    if not is_code and are_measurements(numbers, words, notation):
        return NUMERIC
    n_words = numbers.total() + sum(rough_length(text) * count for text, count in words.items())
    if n_words >= _PROSE_WORDS * n_cells and n_values > min(n_cells / 2, _MOST_PHRASES):
        return TEXT
    if seldom_repeats and n_cells >= (2 if is_code or is_index else ENOUGH):
        return IDENTIFIER
    if not words and are_row_numbers(numbers, n_cells):  # Long ones, which floats ran together.
        return IDENTIFIER
    return CATEGORICAL


def _judge_dates(words: Census) -> Verdict:
    if not are_whole_dates(words):
        return PARTIAL_DATES
    orders = day_orders(words)
    if orders is None:
        return DATES
    return DATES._replace(day_first=orders.pop()) if len(orders) == 1 else DAY_IN_DOUBT


def _judge_levels(ordered: list[Any] | None) -> Verdict:
    """Return the kind of a column of a categorical type, given its levels if they are ordered."""
    if ordered is None or len(ordered) <= 2:  # The order of two says nothing.
        return CATEGORICAL
    grades = tuple(map(str, ordered))
    numbers = [number for number in map(PLAIN.read, grades) if number is not None]
    if len(numbers) == len(grades) and sorted(numbers) in (numbers, numbers[::-1]):
        return NUMERIC
    return NUMERIC._replace(grades=grades)


def _starts_measured(column: Any, name: str, missing_values: Collection[MissingValue]) -> bool:
    """Return whether the first numbers rule out codes and row numbers, by a fraction or a tie."""
    values = as_array(column[:START_CELLS])
    values = values[np.isfinite(values)]
    if missing_values:
        values = values[~np.isin(values, [v for v in missing_values if not isinstance(v, str)])]
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        return True
    if not len(values) or names_a_code(name) or names_an_index(name):
        return False
    ordered = np.sort(values)
    return abs(float(ordered[0])) < EXACT_FLOATS and bool((ordered[1:] == ordered[:-1]).any())


def _numbers_and_words(
    census: Census, notation: Notation, missing_values: Collection[MissingValue]
) -> tuple[Census, Census]:
    """Return the counts of the values that read as numbers, and of the others. Gaps are neither."""
    gaps = set(map(as_missing_value, missing_values))
    numbers: Census = Counter()
    words: Census = Counter()
    for value, count in census.items():
        if gaps and as_missing_value(value) in gaps:
            continue
        number = notation.read(value) if isinstance(value, str) else value
        if number is None:
            words[value.strip()] += count
        elif number == number:  # NaN stands for a missing cell.
            numbers[number] += count
    return numbers, words
