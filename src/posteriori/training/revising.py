"""Judging the kinds of a stream's columns again, since its first rows may not show them.

Cells that were read as one kind cannot be read as another from statistics alone. So a column can
change only while the learner still has all its rows, on which it is then fitted anew.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.wording import listing
from posteriori.tables.batch import Batch, Categories
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import ColumnTable
from posteriori.tables.kinds import EMPTY, IDENTIFIER, judge
from posteriori.tables.kinds.verdicts import Verdict
from posteriori.tables.revision import revise
from posteriori.tables.schema import Kind, Schema
from posteriori.training import learning
from posteriori.training.sample import sample_of


def revised(learner: Learner, X: Any, infer: Callable[[Any], Schema]) -> Learner:
    """Return the learner, fitted anew if its rows and X together show other columns or kinds.

    X is the next table in memory, and is not learned here. `infer` gives a table's schema.
    """
    model = learner.model
    new_keys = _new_keys(X, model.schema)
    if not new_keys and not learning.is_unsettled(model):
        return learner

    if not learner.has_all_rows:
        if new_keys:
            warnings.warn(
                f"{listing(new_keys)} is not among the model's columns, and is skipped. "
                "Only a new fit can use it.",
                stacklevel=4,
            )
        _check_empty_columns(model, X, infer)
        return learner

    sample = sample_of(learner)
    schema, rows = revise(model.schema, sample.rows, X, infer)
    if schema is model.schema:
        return learner
    for name, reason in schema.reasons.items():
        if name not in model.schema.reasons:
            warnings.warn(f"Column {name!r} is left out: {reason}.", stacklevel=4)
    return learning.refitted(learner, schema, replace(sample, rows=rows))


def _new_keys(X: Any, schema: Schema) -> list[Any]:
    """Return the keys of X that the schema lacks, if X is one record or several."""
    if not (is_records(X) and schema.named):
        return []
    records = X if isinstance(X, list | tuple) else [X]
    keys = {key for record in records for key in record}
    return sorted(keys - schema.keys, key=str)


def _check_empty_columns(model: Model, X: Any, infer: Callable[[Any], Schema]) -> None:
    """Raise if a column that was taken for categories while empty holds something else in X."""
    empty = _without_levels(model)
    if not empty:
        return
    schema = infer(X)
    for name, kind in zip(schema.names, schema.kinds, strict=True):
        if name in empty and kind not in (Kind.CATEGORICAL, Kind.IGNORED):
            raise ValueError(
                f"Column {name!r} was empty in the rows so far, and now turns out to be "
                f"{kind}. Fit again, on rows that have values in it."
            )


def doubtful_columns(learner: Learner) -> list[str]:
    """Return the columns that `rejudged` may change.

    They are those that have been empty so far and, while the model is young, its categories and
    identifiers, which may turn out to be text.
    """
    model = learner.model
    if not model.schema.named:
        return []
    names = _empty_columns(model)
    if learning.is_unsettled(model):
        names += [*model.levels, *_left_out_as(IDENTIFIER, model.schema)]
    return list(dict.fromkeys(names))


def rejudged(learner: Learner, cells: Mapping[str, Any]) -> Learner:
    """Return the learner as `revised` does, given a file's cells of some `doubtful_columns`.

    An empty column can become any kind, and a column that had values can only become text.
    """
    if not cells or not learner.has_all_rows:
        return learner
    before = learner.model.schema
    empty = _empty_columns(learner.model)
    sample = sample_of(learner)

    # `revise` keeps an ignored column ignored, so one that now has values is given as categories.
    filled = [
        name
        for name in _left_out_as(EMPTY, before)
        if name in cells and _judge(cells[name], name, before).kind is not Kind.IGNORED
    ]
    schema, rows = _as_missing_categories(before, sample.rows, filled)

    infer = partial(_with_new_kinds, before, list(cells), empty)
    after, rows = revise(schema, rows, _whole_table(cells, before), infer)
    if after == before:
        return learner
    return learning.refitted(learner, after, replace(sample, rows=rows))


def _with_new_kinds(schema: Schema, doubtful: list[str], empty: list[str], table: Any) -> Schema:
    """Return the schema with the kinds that the table shows for its doubtful columns."""
    kinds = list(schema.kinds)
    reasons = dict(schema.reasons)
    grades = dict(schema.grades)
    for name in doubtful:
        position = schema.names.index(name)
        verdict = _judge(table.column(position), name, schema)
        is_filled = name in empty and verdict.kind is not Kind.IGNORED
        if is_filled or verdict.kind is Kind.TEXT:
            kinds[position] = verdict.kind
            reasons.pop(name, None)
            if verdict.grades:
                grades[name] = verdict.grades
    return replace(schema, kinds=tuple(kinds), reasons=reasons, grades=grades)


def _judge(column: Any, name: str, schema: Schema) -> Verdict:
    return judge(column, name, schema.missing_values.get(name, ()))


def _whole_table(cells: Mapping[str, Any], schema: Schema) -> ColumnTable:
    """Return a table of all the schema's columns, with gaps in those that are not given."""
    n_rows = len(next(iter(cells.values())))
    gaps = np.full(n_rows, np.nan)
    return ColumnTable(list(schema.names), n_rows, [cells.get(name, gaps) for name in schema.names])


def _as_missing_categories(schema: Schema, rows: Batch, names: list[str]) -> tuple[Schema, Batch]:
    """Return both with these ignored columns as categorical ones, in which all cells are gaps."""
    pairs = zip(schema.names, schema.kinds, strict=True)
    kinds = tuple(Kind.CATEGORICAL if name in names else kind for name, kind in pairs)
    reasons = {name: reason for name, reason in schema.reasons.items() if name not in names}
    wider = replace(schema, kinds=kinds, reasons=reasons)

    codes = rows.categorical.codes
    levels = list(rows.categorical.levels)
    for position, name in enumerate(wider.names_of(Kind.CATEGORICAL)):
        if name in names:
            codes = np.insert(codes, position, -1, axis=1)
            levels.insert(position, np.empty(0, object))
    return wider, replace(rows, categorical=Categories(codes, tuple(levels)))


def _empty_columns(model: Model) -> list[str]:
    """Return the columns with no value so far. Files leave them out, and frames keep them."""
    return _left_out_as(EMPTY, model.schema) + _without_levels(model)


def _left_out_as(verdict: Verdict, schema: Schema) -> list[str]:
    return [name for name, reason in schema.reasons.items() if reason == verdict.reason]


def _without_levels(model: Model) -> list[str]:
    """Return the categorical columns in which no level has been seen."""
    return [name for name, levels in model.levels.items() if not len(levels)]
