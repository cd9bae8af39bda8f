"""Judging the kinds of a stream's columns again, since its first rows may not show them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from posteriori.model.blocks.base import listing
from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.sample import Sample
from posteriori.tables.batch import Batch, Categories
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import ColumnTable
from posteriori.tables.kinds import EMPTY, IDENTIFIER, build_schema, judge
from posteriori.tables.revision import revise
from posteriori.tables.schema import Kind, Schema
from posteriori.training import learning
from posteriori.training.sample import sample_of


def revised(learner: Learner, X: Any, infer: Callable[[Any], Schema]) -> Learner:
    """Fitted anew on its own rows, if they and X together show other columns or kinds."""
    model, schema = learner.model, learner.model.schema
    records = (X if isinstance(X, list | tuple) else [X]) if is_records(X) and schema.named else []
    new_keys = sorted({key for record in records for key in record} - schema.keys, key=str)
    if not new_keys and not learning.is_unsettled(model):
        return learner
    if sample := _all_rows(learner):
        found, rows = revise(schema, sample.rows, X, infer)
        if found is not schema:
            for name in found.reasons.keys() - schema.reasons.keys():
                warnings.warn(f"Column {name!r} is left out: {found.reasons[name]}.", stacklevel=4)
            return learning.refitted(learner, found, replace(sample, rows=rows))
    elif new_keys:
        warnings.warn(
            f"{listing(new_keys)} is not among the model's columns, and is skipped. "
            "Only a new fit can use it.",
            stacklevel=4,
        )
    if not sample and (blank := {name for name, levels in model.levels.items() if not len(levels)}):
        now = infer(X)
        for name, kind in zip(now.names, now.kinds, strict=True):
            if name in blank and kind not in (Kind.CATEGORICAL, Kind.IGNORED):
                raise ValueError(
                    f"Column {name!r} was empty in the rows so far, and now turns out to be "
                    f"{kind}. Fit again, on rows that have values in it."
                )
    return learner


def doubtful_columns(learner: Learner) -> list[str]:
    """Those that `rejudged` may change: any that were empty, and a young model's words."""
    model, schema = learner.model, learner.model.schema
    words = [*model.levels, *(name for name, why in schema.reasons.items() if why == IDENTIFIER[1])]
    names = _blank(model) + (words if learning.is_unsettled(model) else [])
    return list(dict.fromkeys(names)) if schema.named else []


def rejudged(learner: Learner, cells: Mapping[str, Any]) -> Learner:
    """As `revised`, given new cells of some `doubtful_columns`, as a file has them.

    Kinds that were declared are not recorded, so a column that had values can only become text.
    """
    if not cells or not (sample := _all_rows(learner)):
        return learner
    before, blank = learner.model.schema, _blank(learner.model)
    verdicts: dict[str, tuple[Any, ...]] = {
        name: (kind, before.reasons.get(name, ""))
        for name, kind in zip(before.names, before.kinds, strict=True)
    }

    def infer(table: Any) -> Schema:
        for name in cells:
            found = judge(table.column(before.names.index(name)), name)
            if found[0] is Kind.TEXT or (name in blank and found[0] is not Kind.IGNORED):
                verdicts[name] = found
        return build_schema(before.names, list(verdicts.values()), True, before.target)

    # `revise` keeps an ignored column ignored, so an empty one is passed as categories.
    filled = [
        name for name in blank if name in cells and judge(cells[name], name)[0] is not Kind.IGNORED
    ]
    schema, rows = _with_gaps(
        before, sample.rows, [name for name in filled if name in before.reasons]
    )
    gaps = np.full(len(next(iter(cells.values()))), np.nan)
    X = ColumnTable(list(before.names), len(gaps), [cells.get(name, gaps) for name in before.names])
    found, rows = revise(schema, rows, X, infer)
    return (
        learner
        if found == before
        else learning.refitted(learner, found, replace(sample, rows=rows))
    )


def _blank(model: Model) -> list[str]:
    empty = [name for name, why in model.schema.reasons.items() if why == EMPTY[1]]
    return empty + [name for name, levels in model.levels.items() if not len(levels)]


def _with_gaps(schema: Schema, rows: Batch, names: list[str]) -> tuple[Schema, Batch]:
    """With these ignored columns as categorical ones that are missing throughout."""
    pairs = zip(schema.names, schema.kinds, strict=True)
    kinds = tuple(Kind.CATEGORICAL if name in names else kind for name, kind in pairs)
    reasons = {name: why for name, why in schema.reasons.items() if name not in names}
    wider = replace(schema, kinds=kinds, reasons=reasons)
    codes, levels = rows.categorical.codes, list(rows.categorical.levels)
    for at, name in enumerate(wider.names_of(Kind.CATEGORICAL)):
        if name in names:
            codes = np.insert(codes, at, -1, axis=1)
            levels.insert(at, np.empty(0, object))
    return wider, replace(rows, categorical=Categories(codes, tuple(levels)))


def _all_rows(learner: Learner) -> Sample | None:
    return sample_of(learner) if learner.has_all_rows else None
