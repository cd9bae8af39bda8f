"""Judging the kinds of columns again, as a stream shows more of them."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch
from posteriori.tables.columns.factors import Coded, factorise
from posteriori.tables.columns.numeric import is_word
from posteriori.tables.columns.spelling import PLAIN, quoted
from posteriori.tables.columns.times import part_columns
from posteriori.tables.columns.types import as_array, holds_numbers, type_name
from posteriori.tables.columns.vectors import first_cell, read_vectors
from posteriori.tables.inputs import Texts, as_table
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import ColumnTable
from posteriori.tables.kinds.screening import without_subjects
from posteriori.tables.kinds.verdicts import IDENTIFIER
from posteriori.tables.memory import read_batch
from posteriori.tables.reading import read_numeric
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Stream

# Leaving a column out cannot be undone. The hours of a first day look like row numbers, and the
# codes of several hundred stores take about this many rows to repeat.
_TO_LEAVE_OUT = 200


def revise(
    schema: Schema, kept: Batch, X: Any, infer: Callable[[Any], Schema]
) -> tuple[Schema, Batch]:
    """The schema that `infer` finds for the kept rows and X together, and the kept rows in it.

    Keys that are new in records become columns. A batch no longer has the cells of text and of
    ignored columns, so those keep their kinds, unless X shows that an ignored one is text.
    If nothing changes, the same two objects come back.

    >>> from posteriori.tables.memory import infer_schema
    >>> first = infer_schema({"size": None})
    >>> kept = read_batch({"size": None}, first)
    >>> schema, kept = revise(first, kept, {"size": 1.5, "legs": 4}, infer_schema)
    >>> schema.names_of(Kind.NUMERIC), kept.numeric
    (('size', 'legs'), array([[nan, nan]]))
    """
    if not (new := _columns_of(X, schema)):
        return schema, kept
    new = _as_kept(new, schema)
    old = _cells_of(kept, schema, new)
    gaps = np.full(len(kept), None)
    n_new = len(next(iter(new.values())))
    joined = {
        name: _join(name, old.get(name, gaps), new.get(name, np.full(n_new, None)))
        for name in old | new
    }
    # A few short messages would be called identifiers, and might leave no column at all.
    for name in schema.names_of(Kind.TEXT):
        joined[name] = gaps
    for name, reason in schema.reasons.items():
        if reason != IDENTIFIER.reason:  # Only an identifier may yet turn out to be text.
            joined[name] = gaps
    n_rows = len(kept) + n_new
    found = _keeping(schema, infer(_table(joined, schema.named)), n_rows)

    def reread(wanted: Schema) -> Batch:
        """Return the kept rows under another schema."""
        columns = {name: _as_kind(name, old.get(name, gaps), wanted) for name in joined}
        rows = read_batch(_table(columns, schema.named), replace(wanted, grades={}))
        bags = dict(zip(schema.names_of(Kind.TEXT), kept.text, strict=True))
        text = tuple(map(bags.get, wanted.names_of(Kind.TEXT), rows.text))
        return replace(kept, numeric=rows.numeric, categorical=rows.categorical, text=text)

    if n_rows >= _TO_LEAVE_OUT and kept.labels is not None:
        found = without_subjects(found, lambda some: Stream.of(reread(some)))
    return (schema, kept) if found == schema else (found, reread(found))


def _as_kind(name: str, cells: Array, schema: Schema) -> Array:
    """Return kept cells in a form that can be read as the kind that the schema gives them."""
    if name in schema.names_of(Kind.NUMERIC):
        return _without_words(name, cells) if cells.dtype == object else cells
    return _objects(cells) if cells.ndim == 1 else cells


def _columns_of(X: Any, schema: Schema) -> dict[str, Any]:
    """By name; none if X holds nothing to judge, or does not fit the schema."""
    if is_records(X) and schema.named:
        table = as_table(X) if any(X if isinstance(X, list | tuple) else [X]) else None
        names = table and table.header
    else:
        table = as_table(X, schema)
        names = schema.packed(table.header or ())
        is_array = table.header is None and table.block() is not None
        if is_array or isinstance(table, Texts) or len(names) != table.shape[1]:
            return {}
    return {name: table.column(j) for j, name in enumerate(names)} if table and names else {}


def _as_kept(columns: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the columns as a batch keeps them: timestamps as parts, and grades as ranks."""
    found: dict[str, Any] = {}
    for name, column in columns.items():
        if name in schema.timestamps:
            found |= part_columns(column, schema.timestamps[name], warnings.warn)
        elif name in schema.grades:
            found[name] = read_numeric(column, name, schema, PLAIN, warnings.warn)
        else:
            found[name] = column
    return found


def _cells_of(batch: Batch, schema: Schema, new: dict[str, Any]) -> dict[str, Array]:
    """The batch as columns, by name. A vector is one column of two dimensions."""
    numbers = np.asarray(batch.numeric, np.float64)
    place = {name: j for j, name in enumerate(schema.names_of(Kind.NUMERIC))}
    codes, levels = batch.categorical
    cells = {name: numbers[:, j] for name, j in place.items()}
    for j, name in enumerate(schema.names_of(Kind.CATEGORICAL)):
        cells[name] = np.asarray(Coded(codes[:, j], levels[j].tolist()))
    whole = [name for name in schema.vectors if (at := f"{name}[0]") in place and at not in new]
    for name in whole:
        cells[name] = numbers[:, place[f"{name}[0]"] :][:, : schema.vectors[name]]
    gaps = np.full(len(batch), None)
    return {name: cells.get(name, gaps) for name in schema.packed(whole)}


def _join(name: str, old: Array, new: Any) -> Any:
    """The kept cells and then the new ones, in a type that is judged as the new ones' is."""
    if old.ndim == 2:
        return np.vstack([old, read_vectors(new, name, old.shape[1])])
    if old.dtype == object and first_cell(old) is None:
        return new  # Gaps say nothing of a column's kind.
    if old.dtype != object and holds_numbers(new):
        return np.concatenate([old, as_array(new)])
    joined = np.concatenate([_objects(old), _objects(new)])
    if type_name(new).startswith("dictionary"):
        codes, levels = factorise(joined)
        return Coded(codes, levels.tolist())
    return joined


def _objects(column: Any) -> Array:
    """Whole floats become integers, so that as text they are spelled 1 and not 1.0."""
    cells = column.to_pylist() if hasattr(column, "to_pylist") else np.asarray(column).tolist()
    whole = (int(c) if isinstance(c, float) and c.is_integer() else c for c in cells)
    return np.fromiter(whole, object, len(cells))


def _table(columns: dict[str, Any], named: bool) -> ColumnTable:
    n_rows = max(map(len, columns.values()))
    return ColumnTable(list(columns) if named else None, n_rows, list(columns.values()))


def _keeping(before: Schema, found: Schema, n_rows: int) -> Schema:
    """The schema that was found, with the text and ignored columns of the one before."""
    kinds = dict(zip(found.names, found.kinds, strict=True))
    for name, kind in zip(before.names, before.kinds, strict=True):
        is_final = kind in (Kind.IGNORED, Kind.TEXT) and kinds.get(name, Kind.TEXT) is not Kind.TEXT
        is_early = n_rows < _TO_LEAVE_OUT and found.reasons.get(name) == IDENTIFIER[1]
        is_derived = name in before.time_parts or name in before.grades
        if name in kinds and (is_final or is_early or is_derived):
            kinds[name] = kind
    reasons = {
        name: reason
        for name, reason in (found.reasons | before.reasons).items()
        if kinds.get(name) is Kind.IGNORED
    }
    return replace(
        found,
        kinds=tuple(kinds.values()),
        reasons=reasons,
        target=before.target,
        missing_values=found.missing_values | before.missing_values,
        declared=found.declared | before.declared,
        time_parts=found.time_parts | before.time_parts,
        grades=found.grades | before.grades,
    )


def _without_words(name: str, cells: Array) -> Array:
    """Refusing a row that was accepted earlier would refuse every later batch too."""
    words = [isinstance(c, str) and is_word(c) for c in cells]
    if any(words):
        warnings.warn(
            f"Column {quoted(name)} turns out to hold numbers, so earlier cells such as "
            f"{quoted(cells[words.index(True)])} now count as missing.",
            stacklevel=2,
        )
    return np.where(words, np.array(None), cells)
