"""Notices about columns that look wrong: leaks of the label, and codes such as -999.

They are found on a random sample of the rows, and change nothing in the model.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.columns.spelling import MAX_NAMED, quoted
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source, reduce_both

T = TypeVar("T")

_MAX_ROWS = 2000  # They show whatever 1% of the rows have, and are checked in a millisecond or so.
_MAX_CELLS_CHECKED = 500_000  # A wide table is checked on fewer rows.
_MIN_ROWS_PER_VALUE = 10  # Values with fewer rows than this can each keep to one class by chance.
_MIN_CELLS_OF_CODE = 3  # One or two cells of 999 may be true values.
_SMALLEST_CODE = 99
_NINES = re.compile(r"-?99+(\.9+)?")


class _Sample(NamedTuple):
    """Rows with random keys. Those with the smallest keys are kept."""

    rows: Batch
    keys: Array


class Watched:
    """A `Source` that samples the rows of its first pass, and gives `note` any notices on them."""

    def __init__(self, source: Source, schema: Schema, note: Callable[[str], None]) -> None:
        self._source = source
        self._schema = schema
        self._note = note
        self._is_first_pass = True

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        if not self._is_first_pass:
            return self._source.reduce(summarise, combine)
        self._is_first_pass = False
        result, sample = reduce_both(self._source, (summarise, combine), (_draw, _join_samples))
        for notice in suspicions(self._schema, sample.rows):
            self._note(notice)
        return result


def suspicions(schema: Schema, batch: Batch) -> list[str]:
    """Return a notice for each kind of suspect column in these labelled rows."""
    rows = _draw(batch).rows
    if rows.labels is None or len(rows) < MIN_EVIDENCE:
        return []
    numbers = np.asarray(rows.numeric, np.float64)
    codes = np.where(rows.categorical.codes < 0, np.nan, rows.categorical.codes)
    cells = np.hstack([numbers, codes]) if codes.size else numbers
    names = [*schema.names_of(Kind.NUMERIC), *schema.names_of(Kind.CATEGORICAL)]
    copies = [names[j] for j in _copies_of_label(cells, rows.labels.codes)]
    notices = []
    if copies:
        notices.append(
            f"{_name_columns(copies)}: each value goes with just one class, as in a copy of the "
            "label. Leave out a column that is not known when a prediction is needed."
        )
    for label, positions in _absences(cells, rows.labels):
        columns = _name_columns([names[j] for j in positions])
        notices.append(
            f"{columns}: always empty in class {quoted(label)}, "
            "but filled in other rows. Leave out a column that is filled in only once the class "
            "is known."
        )
    for code, positions in _codes_for_gaps(numbers).items():
        columns = _name_columns([names[j] for j in positions])
        notices.append(
            f"{columns}: many cells hold {code}, far from the "
            f"others. If that means a gap, give missing_values=[{code}] or --missing {code}."
        )
    return notices[:MAX_NAMED]


def _copies_of_label(cells: Array, labels: Array) -> Iterator[int]:
    """Yield the columns whose values repeat, and each keep to one class."""
    # Nearly every column is cleared at once, by one of two signs. Its first value is also in
    # another class, or its first rows already have too many values.
    is_shared = (cells[labels != labels[0]] == cells[0]).any(axis=0)
    suspects = np.flatnonzero(~is_shared)
    max_values = len(cells) // _MIN_ROWS_PER_VALUE
    suspects = suspects[_count_values(cells[: 2 * max_values, suspects]) <= max_values]
    cells = cells[:, suspects]
    n_values = _count_values(cells)
    n_filled = (~np.isnan(cells)).sum(axis=0)
    for j in np.flatnonzero((n_values > 1) & (n_filled >= _MIN_ROWS_PER_VALUE * n_values)):
        filled = ~np.isnan(cells[:, j])
        values = cells[filled, j]
        classes = labels[filled]
        # A column whose first cell is missing or rare is mostly cleared by its middle value.
        middle = np.sort(values)[len(values) // 2]
        if np.ptp(classes[values == middle]) > 0:
            continue
        outside_largest_class = len(classes) - np.bincount(classes).max()
        n_pairs = len(set(zip(values.tolist(), classes.tolist(), strict=True)))
        if n_pairs == n_values[j] and outside_largest_class >= _MIN_ROWS_PER_VALUE:
            yield int(suspects[j])


def _count_values(cells: Array) -> Array:
    """Return how many distinct values each column has, and 1 if it has none."""
    ordered = np.sort(cells, axis=0)
    return 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)


def _absences(cells: Array, labels: Labels) -> Iterator[tuple[object, Array]]:
    """Yield each class that never has some columns, where chance would fill many of its cells."""
    filled = ~np.isnan(cells)
    with_gaps = np.flatnonzero(~filled.all(axis=0))
    filled = filled[:, with_gaps]
    share_filled = filled.mean(axis=0)
    for k in np.flatnonzero(np.bincount(labels.codes) >= MIN_EVIDENCE):
        own = filled[labels.codes == k]
        absent = ~own.any(axis=0) & (len(own) * share_filled >= MIN_EVIDENCE)
        if absent.any():
            yield labels.classes[k], with_gaps[absent]


def _codes_for_gaps(numbers: Array) -> dict[str, list[int]]:
    """Return the columns in which each row of nines, such as -999, recurs far from the rest.

    Far is of the other sign than the rest, or over twice the size of any of them.
    """
    found: dict[str, list[int]] = {}
    for ends in (np.fmin.reduce(numbers), np.fmax.reduce(numbers)):
        is_large = np.abs(ends) >= _SMALLEST_CODE
        if not is_large.any():
            continue
        recurs = (numbers == ends).sum(axis=0) >= _MIN_CELLS_OF_CODE
        for j in np.flatnonzero(is_large & recurs):
            code = f"{ends[j]:.12g}"
            if not _NINES.fullmatch(code):
                continue
            is_code = numbers[:, j] == ends[j]
            rest = numbers[~is_code & ~np.isnan(numbers[:, j]), j]
            if not len(rest):
                continue
            if ends[j] < 0 <= rest.min() or abs(ends[j]) > 2 * np.abs(rest).max():
                found.setdefault(code, []).append(int(j))
    return found


def _name_columns(names: list[str]) -> str:
    """Return the start of a notice about these columns."""
    listed = ", ".join(map(quoted, names[:MAX_NAMED]))
    if len(names) > MAX_NAMED:
        listed += f" and {len(names) - MAX_NAMED:,} more"
    return f"Column {listed}" if len(names) == 1 else f"Columns {listed}"


def _draw(batch: Batch) -> _Sample:
    """Return a random sample of a batch, without its text."""
    keys = np.random.default_rng(batch.start).random(len(batch))
    return _with_smallest_keys(replace(batch, text=()), keys)


def _with_smallest_keys(batch: Batch, keys: Array) -> _Sample:
    width = batch.numeric.shape[1] + len(batch.categorical.levels)
    n_rows = min(_MAX_ROWS, _MAX_CELLS_CHECKED // (width + 1))
    if len(batch) <= n_rows:
        return _Sample(batch, keys)
    kept = np.sort(np.argpartition(keys, n_rows)[:n_rows])
    return _Sample(compact(batch.take(kept)), keys[kept])


def _join_samples(first: _Sample, second: _Sample) -> _Sample:
    rows = concatenate([first.rows, second.rows])
    keys = np.concatenate([first.keys, second.keys])
    return _with_smallest_keys(rows, keys)
