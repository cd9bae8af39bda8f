"""Labels and categories in files that are probably one thing typed in two ways."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.columns.factors import count_levels, relevel
from posteriori.tables.columns.lookalikes import alike, usual_spellings
from posteriori.tables.columns.spelling import MAX_NAMED, MISSING, quoted
from posteriori.tables.labels import sort_classes
from posteriori.tables.limits import check_classes
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source, reduce_both

T = TypeVar("T")
Counts = list[Counter[Any] | None]  # For the labels and then each categorical column.

_MAX_COUNTED_LEVELS = 1000  # A column with more is not counted, which bounds memory.


class Respelled:
    """A `Source` in which a rare stray spelling of a label or a category is the usual one.

    Spellings are counted during the first pass, which is repeated only if it finds strays.

    Parameters
    ----------
    source : Source
    schema : Schema
    note : callable
        Takes notices about spelling.
    known : sequence of mappings
        For the labels and then each categorical column, the rows that a model already has for
        each value. These values are never strays.
    """

    def __init__(
        self,
        source: Source,
        schema: Schema,
        note: Callable[..., None],
        known: Sequence[Mapping[Any, int]] = (),
    ) -> None:
        self._source = source
        self._schema = schema
        self._note = note
        self._columns = (None, *schema.names_of(Kind.CATEGORICAL))  # None stands for the labels.
        self._known = list(known)
        self._known += [{} for _ in self._columns[len(known) :]]
        self._usual: list[dict[str, str]] | None = None

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        if self._usual is None:
            result, counts = reduce_both(self._source, (summarise, combine), (_count, _add_counts))
            self._usual = self._judge(counts)
            if not any(self._usual):
                return result
        return self._source.reduce(partial(_respelled, summarise, self._usual), combine)

    def _judge(self, counts: Counts) -> list[dict[str, str]]:
        """Return each column's mapping to the usual spellings, and give the notices."""
        mappings = []
        notices = []
        for column, seen, known in zip(self._columns, counts, self._known, strict=True):
            every = Counter(known) + (seen or Counter())
            as_typed = (column or self._schema.target) in self._schema.declared
            forms, strays = usual_spellings(
                every, known, is_label=column is None, as_typed=as_typed
            )
            for stray, usual in strays.items():
                where = "The label" if column is None else f"In column {quoted(column)},"
                notices.append(
                    f"{where} {quoted(stray)} is rare, and was read as {quoted(usual)}. Declare "
                    "the column with --categorical to take it as typed."
                )
            apart = every.keys() - forms.keys() - strays.keys()
            reason = " The column was declared, so it is taken as typed." if as_typed else ""
            notices += [notice + reason for notice in describe_alike(apart, column)]
            mappings.append(forms | strays)
        gaps = [
            f"The label {quoted(label)} is a class. Empty the cell to leave a row out."
            for label in sorted(map(str, counts[0] or ()))
            if label.lower() in MISSING
        ]
        self._note(*abridged(notices), *gaps)
        return mappings


def describe_alike(values: Iterable[Any], column: str | None = None) -> Iterator[str]:
    """Yield a notice for each group of labels, or of a column's levels, that are spelled alike."""
    where = "The labels" if column is None else f"In column {quoted(column)},"
    for group in alike(values):
        yield (
            f"{where} {' and '.join(map(quoted, group))} differ only in letter case, spacing or a "
            "final stop or .0, and are kept apart."
        )


def abridged(notices: list[str]) -> list[str]:
    """Return the first few notices about spelling, and one that counts the rest."""
    n_more = len(notices) - MAX_NAMED
    if n_more <= 0:
        return notices
    return [*notices[:MAX_NAMED], f"{n_more:,} more notices about spelling."]


def _categorical_columns(batch: Batch) -> list[tuple[Array, Array]]:
    return list(zip(batch.categorical.codes.T, batch.categorical.levels, strict=True))


def _count(batch: Batch) -> Counts:
    """Return the rows of each label and of each level, or None for a column of too many levels."""
    assert batch.labels is not None
    counts: Counts = [_count_column(*batch.labels)]
    for codes, levels in _categorical_columns(batch):
        counts.append(_count_column(codes, levels) if len(levels) <= _MAX_COUNTED_LEVELS else None)
    return counts


def _count_column(codes: Array, levels: Array) -> Counter[Any]:
    n_rows = count_levels(codes, len(levels))
    return Counter(dict(zip(levels.tolist(), n_rows.tolist(), strict=True)))


def _add_counts(first: Counts, second: Counts) -> Counts:
    labels, *columns = (
        None if ours is None or theirs is None else ours + theirs
        for ours, theirs in zip(first, second, strict=True)
    )
    check_classes(len(labels or ()))
    total = [labels]
    for counts in columns:
        total.append(counts if len(counts or ()) <= _MAX_COUNTED_LEVELS else None)
    return total


def _respelled(summarise: Callable[[Batch], T], usual: list[dict[str, str]], batch: Batch) -> T:
    """Return the summary of a batch whose labels and levels have their usual spellings."""
    if not any(usual):
        return summarise(batch)
    assert batch.labels is not None
    labels = sort_classes(*_respell_column(*batch.labels, usual[0]))
    codes = np.empty_like(batch.categorical.codes)
    levels = []
    for j, column in enumerate(_categorical_columns(batch)):
        codes[:, j], column_levels = _respell_column(*column, usual[j + 1])
        levels.append(column_levels)
    return summarise(replace(batch, labels=labels, categorical=Categories(codes, tuple(levels))))


def _respell_column(codes: Array, levels: Array, usual: dict[str, str]) -> tuple[Array, Array]:
    if not usual:
        return codes, levels
    return relevel(codes, [usual.get(level, level) for level in levels.tolist()])
