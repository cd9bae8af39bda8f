"""The way from a table in memory to a batch.

X is an array, nested lists, a sparse matrix, a data frame or records. `infer_schema` wraps it and
judges its columns. `read_batch` wraps it and reads its columns by such a schema.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from posteriori.tables.batch import Batch, Categories
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.columns.types import holds_numbers, type_name
from posteriori.tables.columns.vectors import vector_length
from posteriori.tables.inputs import Texts, as_table, is_plain_array
from posteriori.tables.inputs.expanded import Unpacked, with_parts
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import Table
from posteriori.tables.kinds.declarations import declared_gaps, declared_kinds
from posteriori.tables.kinds.inference import array_schema, judge_table, kind_of_array
from posteriori.tables.known import KnownLevels
from posteriori.tables.labels import encode_labels, read_groups, read_weights
from posteriori.tables.names import check_distinct, column_names
from posteriori.tables.numbers import blank_numbers
from posteriori.tables.reading import read_table
from posteriori.tables.schema import Kind, Schema

__all__ = ["encode_labels", "holds_only_numbers", "infer_schema", "names_match", "read_batch"]


def infer_schema(
    X: Any,
    *,
    numeric: Any = None,
    categorical: Any = None,
    text: Any = None,
    ignore: Any = None,
    missing_values: Any = None,
    every: Kind | None = None,
) -> Schema:
    """Return the names and kinds of the columns of X, of shape (rows, columns).

    `numeric`, `categorical`, `text` and `ignore` each take a name, a position or a list of them.
    `every` gives one kind to all other columns; without it, their kinds come from the data.
    `missing_values` is a list for all columns, or a mapping from columns to lists.

    >>> infer_schema([[1.5, "red"], [2.5, "blue"]]).names_of(Kind.CATEGORICAL)
    ('x1',)
    >>> infer_schema([{"size": None}, {"at": [0.5, 2], "size": 3}]).names_of(Kind.NUMERIC)
    ('size', 'at[0]', 'at[1]')
    """
    undeclared = all(each is None for each in (numeric, categorical, text, ignore, missing_values))
    if undeclared and is_plain_array(X):
        return array_schema(X.shape[1], every or Kind.NUMERIC)
    table = as_table(X, lone_text=every is None)
    if every is None or isinstance(table, Texts):
        every = kind_of_array(table)
    header = column_names(table.header)
    if every and undeclared and not header:
        return array_schema(table.shape[1], every)

    names = header or array_schema(table.shape[1]).names
    check_distinct(names)
    declared = declared_kinds(
        names, numeric=numeric, categorical=categorical, text=text, ignore=ignore
    )
    gaps = declared_gaps(names, missing_values)
    return judge_table(
        table, names, named=bool(header), declared=declared, missing_values=gaps, every=every
    )


def read_batch(
    X: Any,
    schema: Schema,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    known: KnownLevels | None = None,
) -> Batch:
    """Return the rows of X (rows, columns), with labels, weights and groups (rows,).

    Columns go by position, and those of records by name. Categories are aligned to the `known`
    levels, if given, with one warning for those that are unseen. Numbers are not checked for
    infinities.

    >>> X = [[1.5, "red"], [2.5, "blue"]]
    >>> read_batch(X, infer_schema(X), ["a", "b"]).categorical.levels
    (array(['red', 'blue'], dtype=object),)
    """
    if is_plain_array(X) and schema.is_numeric and X.shape[1] == len(schema.names):
        batch = Batch(blank_numbers(X, schema), Categories.none(len(X)))
    else:
        table = _as_table_of(X, schema)
        try:
            batch = read_table(table, schema, known, is_training=y is not None)
        except TypeError as error:
            raise TypeError(f"{error}.{_advice_on_dicts(X)}") from None
    if y is None and sample_weight is None and groups is None:
        return batch

    if isinstance(X, Mapping):  # One row, whose label and group may come bare.
        y = [y] if np.isscalar(y) else y
        groups = [groups] if np.isscalar(groups) else groups
    n_rows = len(batch)
    labels = None if y is None else encode_labels(y)
    if labels is not None and len(labels.codes) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(labels.codes)} labels.{_advice_on_dicts(X)}"
        )
    return Batch(
        batch.numeric,
        batch.categorical,
        batch.text,
        labels,
        weights=None if sample_weight is None else read_weights(sample_weight, n_rows),
        groups=None if groups is None else read_groups(groups, n_rows),
    )


def names_match(X: Any, schema: Schema) -> bool:
    """Return whether X has the schema's column names in their order, or is read without them.

    Names that are not text, which scikit-learn does not check, raise `ValueError` if they differ.
    """
    if is_records(X) or (isinstance(X, list) and not schema.named):
        return True
    if not hasattr(type(X), "columns"):  # Of the rest, only a sequence of texts needs none.
        return schema.kinds == (Kind.TEXT,) and len(getattr(X, "shape", ())) < 2
    header = X.column_names if hasattr(type(X), "column_names") else X.columns
    header = tuple(header.tolist() if hasattr(header, "tolist") else header)
    if schema.named and header == schema.names:
        return True
    names = tuple(map(str, header))
    fitted = schema.packed(names) if schema.named else tuple(map(str, range(len(schema.names))))
    if names == fitted:
        return schema.named
    is_reordered = set(names) == set(fitted)
    is_renamed = schema.named and column_names(header) is not None
    are_all_text = names == header
    if not are_all_text and (is_reordered or is_renamed):
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order. "
            f"The model has {quoted(list(fitted))}, and X has {quoted(list(names))}."
        )
    return False


def holds_only_numbers(X: Any) -> bool:
    """Return whether every column has a numeric or a true-or-false type, or holds vectors."""
    if is_plain_array(X):
        return True
    table = as_table(X)
    return table.block() is not None or all(
        holds_numbers(column) or type_name(column) == "bool" or vector_length(column)
        for column in map(table.column, range(table.shape[1]))
    )


def _as_table_of(X: Any, schema: Schema) -> Table:
    """Return X with one column for each of the schema's, so with timestamps and vectors split."""
    width = len(schema.names)
    may_be_texts = width == 1 and schema.kinds[0] is not Kind.NUMERIC
    table = as_table(X, schema, lone_text=may_be_texts)
    if schema.timestamps:
        names = column_names(table.header) or ()
        # Rows without names go by position, and hold either the timestamps or their parts.
        if not names and table.shape[1] == len(schema.given_names) and table.block() is None:
            names = schema.given_names
        if not schema.timestamps.keys().isdisjoint(names):
            table = with_parts(table, names, schema, warnings.warn)
    if schema.vectors and not schema.vectors.keys().isdisjoint(table.header or ()):
        table = Unpacked(table, schema.vectors)
    if table.shape[1] != width:
        raise ValueError(
            f"X has {table.shape[1]} features, but the model is expecting {width} features "
            "as input. Give the columns it was fitted on, in the same order."
        )
    return table


def _advice_on_dicts(X: Any) -> str:
    """Return a sentence for the end of an error, if X may have been meant as a dict of columns."""
    if isinstance(X, dict):
        return " A dict is one row: make a data frame of a dict of columns."
    return ""
