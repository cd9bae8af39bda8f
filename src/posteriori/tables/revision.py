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
from posteriori.tables.columns.types import as_array, first_cell, holds_numbers, type_name
from posteriori.tables.columns.vectors import read_vectors
from posteriori.tables.inputs import as_table
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import ColumnTable
from posteriori.tables.kinds.inference import kind_of_array
from posteriori.tables.kinds.screening import without_subjects
from posteriori.tables.kinds.verdicts import IDENTIFIER
from posteriori.tables.memory import read_batch
from posteriori.tables.reading import read_numeric
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Stream

# Leaving a column out cannot be undone. The hours of a first day look like row numbers, and the
# codes of several hundred stores take about this many rows to repeat.
_MIN_ROWS_TO_LEAVE_OUT = 200


def revise(
    schema: Schema, kept: Batch, X: Any, infer: Callable[[Any], Schema]
) -> tuple[Schema, Batch]:
    """Return the schema that `infer` finds for the kept rows and X, and the kept rows in it.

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
    new = _as_kept(_columns_of(X, schema), schema)
    if not new:
        return schema, kept
    old = _cells_of(kept, schema, new)
    for name in new:
        old.setdefault(name, _gaps(len(kept)))
    n_new = len(next(iter(new.values())))
    n_rows = len(kept) + n_new

    joined = {name: _join(name, cells, new.get(name, _gaps(n_new))) for name, cells in old.items()}
    for name in _settled_columns(schema):
        joined[name] = _gaps(len(kept))
    found = infer(_as_table(joined, schema.named))
    found = _with_earlier_decisions(found, schema, n_rows)
    if n_rows >= _MIN_ROWS_TO_LEAVE_OUT and kept.labels is not None:
        found = without_subjects(found, lambda some: Stream.of(_reread(kept, old, schema, some)))
    if found == schema:
        return schema, kept
    return found, _reread(kept, old, schema, found)


def _settled_columns(schema: Schema) -> list[str]:
    """Return the columns that are not judged again.

    Text is settled, as a few short messages would be called identifiers. Of the columns that were
    left out, only an identifier may yet turn out to be text.
    """
    left_out = [name for name, reason in schema.reasons.items() if reason != IDENTIFIER.reason]
    return [*schema.names_of(Kind.TEXT), *left_out]


def _reread(kept: Batch, cells: dict[str, Array], before: Schema, after: Schema) -> Batch:
    """Return the kept rows, whose columns are `cells`, under another schema."""
    columns = {name: _as_kind(name, column, after) for name, column in cells.items()}
    # Grades were turned into ranks when the rows were first read.
    rows = read_batch(_as_table(columns, before.named), replace(after, grades={}))
    kept_bags = dict(zip(before.names_of(Kind.TEXT), kept.text, strict=True))
    empty_bags = zip(after.names_of(Kind.TEXT), rows.text, strict=True)
    text = tuple(kept_bags.get(name, empty) for name, empty in empty_bags)
    return replace(kept, numeric=rows.numeric, categorical=rows.categorical, text=text)


def _gaps(n_rows: int) -> Array:
    return np.full(n_rows, None)


def _as_kind(name: str, cells: Array, schema: Schema) -> Array:
    """Return kept cells in a form that can be read as the kind that the schema gives them."""
    if name in schema.names_of(Kind.NUMERIC):
        return _without_words(name, cells) if cells.dtype == object else cells
    return _objects(cells) if cells.ndim == 1 else cells


def _columns_of(X: Any, schema: Schema) -> dict[str, Any]:
    """Return the columns of X by name, or none if X holds nothing to judge or does not fit."""
    if is_records(X) and schema.named:
        records = X if isinstance(X, list | tuple) else [X]
        if not any(records):
            return {}
        table = as_table(X)
        names = table.header or ()
    else:
        table = as_table(X, schema)
        names = schema.packed(table.header or ())
        if kind_of_array(table) is not None or len(names) != table.shape[1]:
            return {}
    return {name: table.column(j) for j, name in enumerate(names)}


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
    """Return the batch as columns, by name. Those whose cells it no longer has are all gaps.

    A vector is one column of two dimensions, unless the `new` columns give its elements apart.
    """
    numbers = np.asarray(batch.numeric, np.float64)
    place = {name: j for j, name in enumerate(schema.names_of(Kind.NUMERIC))}
    cells = {name: numbers[:, j] for name, j in place.items()}
    codes, levels = batch.categorical
    for j, name in enumerate(schema.names_of(Kind.CATEGORICAL)):
        cells[name] = np.asarray(Coded(codes[:, j], levels[j].tolist()))
    whole_vectors = []
    for name, length in schema.vectors.items():
        first = f"{name}[0]"
        if first in place and first not in new:
            cells[name] = numbers[:, place[first] : place[first] + length]
            whole_vectors.append(name)
    gaps = _gaps(len(batch))
    return {name: cells.get(name, gaps) for name in schema.packed(whole_vectors)}


def _join(name: str, old: Array, new: Any) -> Any:
    """Return the kept cells and then the new ones, in a type that is judged like the new ones'."""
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
    """Return cells as objects, with whole floats as integers so that they spell 1 and not 1.0."""
    cells = column.to_pylist() if hasattr(column, "to_pylist") else np.asarray(column).tolist()
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return np.fromiter(whole, object, len(cells))


def _as_table(columns: dict[str, Any], named: bool) -> ColumnTable:
    n_rows = max(map(len, columns.values()))
    return ColumnTable(list(columns) if named else None, n_rows, list(columns.values()))


def _with_earlier_decisions(found: Schema, before: Schema, n_rows: int) -> Schema:
    """Return the schema that was found, except for what was decided before and must stay."""
    kinds = dict(zip(found.names, found.kinds, strict=True))
    is_too_early = n_rows < _MIN_ROWS_TO_LEAVE_OUT
    for name, kind in zip(before.names, before.kinds, strict=True):
        if name not in kinds:
            continue
        has_no_cells = kind in (Kind.IGNORED, Kind.TEXT) and kinds[name] is not Kind.TEXT
        is_spared = is_too_early and found.reasons.get(name) == IDENTIFIER.reason
        is_derived = name in before.time_parts or name in before.grades
        if has_no_cells or is_spared or is_derived:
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
    """Return kept cells with gaps for their words, as refusing them would stop the stream."""
    are_words = [isinstance(cell, str) and is_word(cell) for cell in cells]
    if any(are_words):
        warnings.warn(
            f"Column {quoted(name)} turns out to hold numbers, so earlier cells such as "
            f"{quoted(cells[are_words.index(True)])} now count as missing.",
            stacklevel=2,
        )
    return np.where(are_words, np.array(None), cells)
