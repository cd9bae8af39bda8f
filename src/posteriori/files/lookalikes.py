"""Labels and categories in files that are probably one thing typed in two ways."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.columns.factors import relevel
from posteriori.tables.columns.lookalikes import alike, usual_spellings
from posteriori.tables.columns.spelling import MISSING, quoted
from posteriori.tables.labels import sort_classes
from posteriori.tables.limits import check_classes
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source

T = TypeVar("T")
Counts = list[Counter[Any] | None]  # For the labels and then each categorical column.

_WATCHED_LEVELS = 1000  # A column with more is not counted, which bounds memory.
_MOST_NOTICES = 5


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
        self._columns = (None, *schema.names_of(Kind.CATEGORICAL))
        self._known = [*known, *[{}] * (len(self._columns) - len(known))]
        self._usual: list[dict[str, str]] | None = None

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        if self._usual is None:
            counting = partial(_counted, summarise), partial(_combined, combine)
            result, counts = self._source.reduce(*counting)
            self._usual = self._judge(counts)
            if not any(self._usual):
                return cast(T, result)
        return self._source.reduce(partial(_respelled, summarise, self._usual), combine)

    def _judge(self, counts: Counts) -> list[dict[str, str]]:
        found, notices = [], []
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
            found.append(forms | strays)
        gaps = [
            f"The label {quoted(label)} is a class. Empty the cell to leave a row out."
            for label in sorted(map(str, counts[0] or ()))
            if label.lower() in MISSING
        ]
        self._note(*abridged(notices), *gaps)
        return found


def describe_alike(values: Iterable[Any], column: str | None = None) -> Iterator[str]:
    """A notice for each group of labels, or of a column's levels, that differ only in spelling."""
    where = "The labels" if column is None else f"In column {quoted(column)},"
    for group in alike(values):
        yield (
            f"{where} {' and '.join(map(quoted, group))} differ only in letter case, spacing or a "
            "final stop or .0, and are kept apart."
        )


def abridged(notices: list[str]) -> list[str]:
    """The first few notices about spelling."""
    more = len(notices) - _MOST_NOTICES
    return notices[:_MOST_NOTICES] + [f"{more:,} more notices about spelling."] * (more > 0)


def _coded(batch: Batch) -> list[tuple[Array, Array]]:
    assert batch.labels is not None
    return [batch.labels, *zip(batch.categorical.codes.T, batch.categorical.levels, strict=True)]


def _counted(summarise: Callable[[Batch], T], batch: Batch) -> tuple[T, Counts]:
    counts: Counts = []
    for codes, levels in _coded(batch):
        if counts and len(levels) > _WATCHED_LEVELS:
            counts.append(None)
        else:
            rows = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
            counts.append(Counter(dict(zip(levels.tolist(), rows.tolist(), strict=True))))
    return summarise(batch), counts


def _combined(
    combine: Callable[[T, T], T], first: tuple[T, Counts], second: tuple[T, Counts]
) -> tuple[T, Counts]:
    labels, *levels = (
        None if ours is None or theirs is None else ours + theirs
        for ours, theirs in zip(first[1], second[1], strict=True)
    )
    check_classes(len(labels or ()))
    watched = [None if len(each or ()) > _WATCHED_LEVELS else each for each in levels]
    return combine(first[0], second[0]), [labels, *watched]


def _respelled(summarise: Callable[[Batch], T], usual: list[dict[str, str]], batch: Batch) -> T:
    if not any(usual):
        return summarise(batch)
    labels, *columns = (
        relevel(codes, [to.get(level, level) for level in levels.tolist()])
        if to
        else (codes, levels)
        for (codes, levels), to in zip(_coded(batch), usual, strict=True)
    )
    codes = np.empty_like(batch.categorical.codes)
    for j, (column, _) in enumerate(columns):
        codes[:, j] = column
    categories = Categories(codes, tuple(levels for _, levels in columns))
    return summarise(replace(batch, labels=sort_classes(*labels), categorical=categories))
