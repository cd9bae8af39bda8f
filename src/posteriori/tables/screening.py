"""Leaving out the columns that only the labels show to be unsafe.

A patient's code tells the label of that patient's other rows and nothing about a new patient,
whereas a store's code says something about the store's next sale. The labels tell the two apart.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.identifiers import names_a_code
from posteriori.tables.kinds import IDENTIFIER, SUBJECT, check_something_is_left
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source

# The label of each code of a column, or None once some code has had two.
CodeLabels = dict[Any, Any] | None


def screened(schema: Schema, read: Callable[[Schema], Source]) -> Schema:
    """Return the schema less its subjects. `read` gives the labelled rows under any schema.

    The rows are read only if some column holds codes.
    """
    candidates = schema.names_of(Kind.CATEGORICAL) if schema.named else ()
    codes = [name for name in candidates if names_a_code(name) and name not in schema.declared]
    if not codes:
        return schema
    found = read(_only(schema, codes)).reduce(_label_codes, _join_columns)
    subjects = [name for name, labels in zip(codes, found, strict=True) if _are_subjects(labels)]
    schema = schema.leaving_out(dict.fromkeys(subjects, SUBJECT.reason))
    check_something_is_left(schema)
    return schema


def as_grouped(schema: Schema) -> Schema:
    """Return the schema for rows that come with groups, whose subjects need no such advice."""
    subjects = [name for name, reason in schema.reasons.items() if reason == SUBJECT.reason]
    return schema.leaving_out(dict.fromkeys(subjects, IDENTIFIER.reason)) if subjects else schema


def _only(schema: Schema, names: Collection[str]) -> Schema:
    """Return a schema that reads just these columns."""
    pairs = zip(schema.names, schema.kinds, strict=True)
    kinds = tuple(kind if name in names else Kind.IGNORED for name, kind in pairs)
    return replace(schema, kinds=kinds, reasons={})


def _are_subjects(labels: CodeLabels) -> bool:
    """Return whether each code has one label, and the codes are no mere names of the classes."""
    return labels is not None and 1 < len(set(labels.values())) < len(labels)


def _label_codes(batch: Batch) -> list[CodeLabels]:
    assert batch.labels is not None
    columns = zip(batch.categorical.codes.T, batch.categorical.levels, strict=True)
    return [_label_column(codes, levels, batch.labels) for codes, levels in columns]


def _label_column(codes: Array, levels: Array, labels: Labels) -> CodeLabels:
    filled = codes >= 0
    last_label = np.full(len(levels), -1)
    last_label[codes[filled]] = labels.codes[filled]
    if (last_label[codes[filled]] != labels.codes[filled]).any():
        return None
    used = last_label >= 0
    return dict(zip(levels[used].tolist(), labels.classes[last_label[used]].tolist(), strict=True))


def _join_columns(first: list[CodeLabels], second: list[CodeLabels]) -> list[CodeLabels]:
    return list(map(_join_column, first, second))


def _join_column(first: CodeLabels, second: CodeLabels) -> CodeLabels:
    if first is None or second is None:
        return None
    if any(first[code] != second[code] for code in first.keys() & second.keys()):
        return None
    return first | second
