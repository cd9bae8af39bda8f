"""The rules that give a column its kind, from its name, its type and its values.

`judge_start` gives the verdicts that a column's type or any few of its cells can prove. All others
come from `judge_census`, so no kind depends on the order of the rows.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import time, timedelta
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.census import Census, take_census
from posteriori.tables.columns.factors import Coded
from posteriori.tables.columns.gaps import as_missing_value
from posteriori.tables.columns.grades import ordered_levels
from posteriori.tables.columns.spelling import PLAIN, Notation
from posteriori.tables.columns.types import (
    REAL_TYPES,
    as_array,
    first_cell,
    holds_numbers,
    type_name,
)
from posteriori.tables.columns.words import rough_length
from posteriori.tables.kinds.dates import are_dates, judge_dates
from posteriori.tables.kinds.identifiers import (
    MAX_EXACT_FLOAT,
    MIN_EVIDENCE,
    are_row_numbers,
    names_a_code,
    names_an_index,
)
from posteriori.tables.kinds.quantities import are_measurements
from posteriori.tables.kinds.verdicts import (
    CATEGORICAL,
    DATES,
    EMPTY,
    IDENTIFIER,
    NESTED,
    NUMERIC,
    TEXT,
    Verdict,
)
from posteriori.tables.schema import MissingValue

START_CELLS = 2000  # Enough to show a tie among whole numbers that range over a million.
_MIN_DISTINCT_SHARE = 0.9  # Of an identifier's cells. It leaves room for namesakes among names.
_MIN_PROSE_WORDS = 2.5  # On average. People's names have two words, and titles three or more.
_MAX_SET_PHRASES = 200  # A form offers no more answers than this, so more are free text.
_NESTED_TYPES = ("month_day", "list", "large_list", "fixed_size_list", "struct", "map", "extension")
_CONTAINERS = (list, tuple, set, dict, np.ndarray)


def judge(column: Any, name: str | None, missing_values: Collection[MissingValue] = ()) -> Verdict:
    """Return the kind of a whole column, which has no `name` in an array."""
    verdict = judge_start(column, name, missing_values)
    return verdict or judge_census(take_census(column), name, PLAIN, missing_values)


def judge_start(
    column: Any, name: str | None, missing_values: Collection[MissingValue] = ()
) -> Verdict | None:
    """Return the kind of a column if its type or its first cells prove it, and otherwise None."""
    if not isinstance(column, np.ndarray | Coded):
        from posteriori.tables.columns import arrow

        column = arrow.plain(column)
    if holds_numbers(column):
        if name is None or _starts_measured(column, name, missing_values):
            return NUMERIC
        return None
    dtype = type_name(column)
    if dtype.startswith("bool"):
        return CATEGORICAL
    if dtype.startswith("dictionary"):
        if name and names_a_code(name):  # It may be an identifier, which only a census shows.
            return None
        return _judge_levels(ordered_levels(column))
    if dtype.startswith(("date", "timestamp")):
        return DATES
    if dtype.startswith(("time", "duration")):
        return NUMERIC
    if dtype.startswith(_NESTED_TYPES):
        return NESTED
    if dtype == "object_":
        return _judge_objects(column, name, missing_values)
    return None


def _judge_objects(
    column: Array, name: str | None, missing_values: Collection[MissingValue]
) -> Verdict | None:
    """Return the kind of a column of Python objects if their type proves it, and otherwise None."""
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
        if name is None and not census:  # An array never loses a column.
            return NUMERIC
        return EMPTY
    if not words:
        return _judge_numbers(numbers, name)
    if are_dates(numbers, words):
        return judge_dates(words)
    is_code = name is not None and names_a_code(name)
    if not is_code and are_measurements(numbers, words, notation):
        return NUMERIC
    if _is_prose(numbers, words):
        return TEXT
    if _is_identifier(numbers, words, name):
        return IDENTIFIER
    return CATEGORICAL


def _judge_numbers(numbers: Census, name: str | None) -> Verdict:
    """Return the kind of a column that holds nothing but numbers."""
    if name is None or any(number % 1 for number in numbers):
        return NUMERIC
    counts_up = are_row_numbers(numbers, numbers.total())
    if names_a_code(name):
        return IDENTIFIER if counts_up or _is_identifier(numbers, Counter(), name) else CATEGORICAL
    return IDENTIFIER if counts_up or names_an_index(name) else NUMERIC


def _is_prose(numbers: Census, words: Census) -> bool:
    """Return whether the cells have several words each, and are no short list of set phrases."""
    n_cells = numbers.total() + words.total()
    n_values = len(numbers) + len(words)
    n_words = numbers.total() + sum(rough_length(text) * count for text, count in words.items())
    are_varied = n_values > n_cells / 2 or n_values > _MAX_SET_PHRASES
    return are_varied and n_words >= _MIN_PROSE_WORDS * n_cells


def _is_identifier(numbers: Census, words: Census, name: str | None) -> bool:
    """Return whether nearly all the cells differ, and there are enough of them to tell."""
    n_cells = numbers.total() + words.total()
    n_values = len(numbers) + len(words)
    name_says_so = name is not None and (names_a_code(name) or names_an_index(name))
    min_cells = 2 if name_says_so else MIN_EVIDENCE
    return n_cells >= min_cells and n_values >= _MIN_DISTINCT_SHARE * n_cells


def _judge_levels(ordered: list[Any] | None) -> Verdict:
    """Return the kind of a column of a categorical type, given its levels if they are ordered."""
    if ordered is None or len(ordered) <= 2:  # The order of two says nothing.
        return CATEGORICAL
    grades = tuple(map(str, ordered))
    numbers = [number for number in map(PLAIN.read, grades) if number is not None]
    are_in_order = sorted(numbers) in (numbers, numbers[::-1])
    if len(numbers) == len(grades) and are_in_order:  # They serve as they are, without ranks.
        return NUMERIC
    return NUMERIC._replace(grades=grades)


def are_measured(rows: Array, names: Sequence[str]) -> Array:
    """Return which columns of a few rows of numbers `judge_start` would find to be numeric.

    It makes the test of `_starts_measured` on all of them at once, and leaves out any in doubt.
    """
    ordered = np.sort(rows.astype(np.float64), axis=0)
    ordered[np.abs(ordered) >= MAX_EXACT_FLOAT] = np.nan
    is_measured: Array = (ordered > np.floor(ordered)).any(axis=0)
    has_tie = (ordered[1:] == ordered[:-1]).any(axis=0)
    for j in np.flatnonzero(has_tie & ~is_measured).tolist():
        is_measured[j] = not names_a_code(names[j]) and not names_an_index(names[j])
    return is_measured


def _starts_measured(column: Any, name: str, missing_values: Collection[MissingValue]) -> bool:
    """Return whether the first numbers rule out codes and row numbers, by a fraction or a tie."""
    values = as_array(column[:START_CELLS])
    values = values[np.isfinite(values)]
    if missing_values:
        gaps = [value for value in missing_values if not isinstance(value, str)]
        values = values[~np.isin(values, gaps)]
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        return True
    if not len(values) or names_a_code(name) or names_an_index(name):
        return False
    ordered = np.sort(values)
    has_tie = bool((ordered[1:] == ordered[:-1]).any())
    return has_tie and abs(float(ordered[0])) < MAX_EXACT_FLOAT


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
