"""Notices about columns that look wrong: leaks of the label, and codes such as -999.

They are found on a random sample of the rows, and change nothing in the model.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar, cast

import numpy as np

from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.kinds.identifiers import ENOUGH
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source

T = TypeVar("T")

_MOST_ROWS = 2000  # They show whatever 1% of the rows have, and are checked in a millisecond or so.
_MOST_CELLS = 500_000  # A wide table is checked on fewer rows.
_ROWS_PER_VALUE = 10  # Values with fewer rows than this can each keep to one class by chance.
_FEWEST_CODES = 3  # One or two cells of 999 may be true values.
_MOST_NAMED = 5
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
        result, sample = self._source.reduce(
            partial(_with_sample, summarise), partial(_with_samples, combine)
        )
        for notice in suspicions(self._schema, sample.rows):
            self._note(notice)
        return cast(T, result)


def suspicions(schema: Schema, batch: Batch) -> list[str]:
    """Return a notice for each kind of suspect column in these labelled rows."""
    rows = _draw(batch).rows
    if rows.labels is None or len(rows) < ENOUGH:
        return []
    numbers = np.asarray(rows.numeric, np.float64)
    codes = np.where(rows.categorical.codes < 0, np.nan, rows.categorical.codes)
    cells = np.hstack([numbers, codes])
    names = [*schema.names_of(Kind.NUMERIC), *schema.names_of(Kind.CATEGORICAL)]
    copies = [names[j] for j in _copies_of_label(cells, rows.labels.codes)]
    notices = []
    if copies:
        notices.append(
            f"{_columns(copies)}: each value goes with just one class, as in a copy of the label. "
            "Leave out a column that is not known when a prediction is needed."
        )
    for label, positions in _absences(cells, rows.labels):
        notices.append(
            f"{_columns([names[j] for j in positions])}: always empty in class {quoted(label)}, "
            "but filled in other rows. Leave out a column that is filled in only once the class "
            "is known."
        )
    for code, positions in _codes_for_gaps(numbers).items():
        notices.append(
            f"{_columns([names[j] for j in positions])}: many cells hold {code}, far from the "
            f"others. If that means a gap, give missing_values=[{code}] or --missing {code}."
        )
    return notices[:_MOST_NAMED]


def _copies_of_label(cells: Array, labels: Array) -> Iterator[int]:
    """Yield the columns whose values repeat, and each keep to one class."""
    ordered = np.sort(cells, axis=0)
    n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    n_filled = (~np.isnan(cells)).sum(axis=0)
    for j in np.flatnonzero((n_values > 1) & (n_filled >= _ROWS_PER_VALUE * n_values)):
        filled = ~np.isnan(cells[:, j])
        values = cells[filled, j]
        classes = labels[filled]
        # Nearly every column is cleared here, by the rows that share its first value.
        if (classes[values == values[0]] != classes[0]).any():
            continue
        outside_largest_class = len(classes) - np.bincount(classes).max()
        n_pairs = len(set(zip(values.tolist(), classes.tolist(), strict=True)))
        if n_pairs == n_values[j] and outside_largest_class >= _ROWS_PER_VALUE:
            yield int(j)


def _absences(cells: Array, labels: Labels) -> Iterator[tuple[object, Array]]:
    """Yield each class that never has some columns, where chance would fill many of its cells."""
    filled = ~np.isnan(cells)
    with_gaps = np.flatnonzero(~filled.all(axis=0))
    filled = filled[:, with_gaps]
    share_filled = filled.mean(axis=0)
    for k in np.flatnonzero(np.bincount(labels.codes) >= ENOUGH):
        own = filled[labels.codes == k]
        absent = ~own.any(axis=0) & (len(own) * share_filled >= ENOUGH)
        if absent.any():
            yield labels.classes[k], with_gaps[absent]


def _codes_for_gaps(numbers: Array) -> dict[str, list[int]]:
    """Return the columns in which each row of nines, such as -999, recurs far from the rest.

    Far is of the other sign than the rest, or over twice the size of any of them.
    """
    found: dict[str, list[int]] = {}
    for ends in (np.fmin.reduce(numbers), np.fmax.reduce(numbers)):
        n_at_end = (numbers == ends).sum(axis=0)
        for j in np.flatnonzero((n_at_end >= _FEWEST_CODES) & (np.abs(ends) >= 99)):
            code = f"{ends[j]:.12g}"
            rest = numbers[~np.isnan(numbers[:, j]) & (numbers[:, j] != ends[j]), j]
            if not _NINES.fullmatch(code) or not len(rest):
                continue
            if ends[j] < 0 <= rest.min() or abs(ends[j]) > 2 * np.abs(rest).max():
                found.setdefault(code, []).append(int(j))
    return found


def _columns(names: list[str]) -> str:
    listed = ", ".join(map(quoted, names[:_MOST_NAMED]))
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    return f"Column {listed}" if len(names) == 1 else f"Columns {listed}"


def _draw(batch: Batch) -> _Sample:
    keys = np.random.default_rng(batch.start).random(len(batch))
    return _smallest(replace(batch, text=()), keys)


def _smallest(batch: Batch, keys: Array) -> _Sample:
    width = batch.numeric.shape[1] + len(batch.categorical.levels)
    n_rows = min(_MOST_ROWS, _MOST_CELLS // (width + 1))
    if len(batch) <= n_rows:
        return _Sample(batch, keys)
    kept = np.sort(np.argpartition(keys, n_rows)[:n_rows])
    return _Sample(compact(batch.take(kept)), keys[kept])


def _with_sample(summarise: Callable[[Batch], T], batch: Batch) -> tuple[T, _Sample]:
    return summarise(batch), _draw(batch)


def _with_samples(
    combine: Callable[[T, T], T], first: tuple[T, _Sample], second: tuple[T, _Sample]
) -> tuple[T, _Sample]:
    rows = concatenate([first[1].rows, second[1].rows])
    keys = np.concatenate([first[1].keys, second[1].keys])
    return combine(first[0], second[0]), _smallest(rows, keys)
