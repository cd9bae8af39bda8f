"""Tables in memory: arrays, nested lists, sparse matrices and data frames."""

from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np

from posteriori.tables.batch import Bag, Batch, Categories, Numbers
from posteriori.tables.columns import read_categories, read_text
from posteriori.tables.factors import count_own_codes
from posteriori.tables.frames import SparseTable, Table, as_table
from posteriori.tables.kinds import EMPTY, build_schema, declared_kinds, judge, judge_numbers
from posteriori.tables.labels import encode_labels, read_weights
from posteriori.tables.limits import MAX_COLUMNS
from posteriori.tables.numbers import Columns, Sparse, holds_numbers, read_numbers
from posteriori.tables.schema import Kind, Schema

__all__ = ["encode_labels", "holds_only_numbers", "infer_schema", "read_batch"]


def infer_schema(
    X: Any,
    *,
    categorical: Any = None,
    text: Any = None,
    ignore: Any = None,
    every: Kind | None = None,
) -> Schema:
    """The names and kinds of the columns of X, of shape (rows, columns).

    `categorical`, `text` and `ignore` each take a name, a position or a list of them. `every`
    gives one kind to all other columns; without it, their kinds come from the data.

    >>> infer_schema([[1.5, "red"], [2.5, "blue"]]).names_of(Kind.CATEGORICAL)
    ('x1',)
    """
    undeclared = categorical is None and text is None and ignore is None
    if undeclared and _is_plain(X):
        return _uniform(X.shape[1], every or Kind.NUMERIC)
    table = as_table(X, lone_text=text is not None)
    width = table.shape[1]
    if table.header is None and every is None and table.block() is not None:
        is_truth = table.data.dtype.kind == "b" and not isinstance(table, SparseTable)
        every = Kind.CATEGORICAL if is_truth else Kind.NUMERIC
    header = [] if table.header is None else list(table.header)
    named = bool(header) and all(isinstance(name, str) for name in header)
    if every and undeclared and not named:
        return _uniform(width, every)
    names = tuple(map(str, header)) if named else _uniform(width, Kind.NUMERIC).names
    if len(set(names)) < width:
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"More than one column is called {repeated!r}. Rename or drop one.")
    declared = declared_kinds(names, categorical, text, ignore)
    block = None if every else table.block()
    verdicts = []
    for j, name in enumerate(names):
        if j in declared or every:
            verdicts.append(declared.get(j, (every or Kind.NUMERIC, "")))
        elif block is not None and block.dtype.kind != "b":
            verdicts.append(judge_numbers(block[:, j], name if named else None))
        else:
            verdict = judge(table.column(j), name if named else None)
            # Later batches may fill it, and a column without a numeric type is most likely levels.
            verdicts.append((Kind.CATEGORICAL, "") if verdict == EMPTY else verdict)
    return build_schema(names, verdicts, named)


def read_batch(X: Any, schema: Schema, y: Any = None, sample_weight: Any = None) -> Batch:
    """The rows of X (rows, columns), with labels and weights (rows,). Columns go by position.

    Numbers are not copied and not checked for infinities.

    >>> X = [[1.5, "red"], [2.5, "blue"]]
    >>> read_batch(X, infer_schema(X), ["a", "b"]).categorical.levels
    (array(['red', 'blue'], dtype=object),)
    """
    width = len(schema.names)
    numeric: Numbers
    text: tuple[Bag, ...] = ()
    if _is_plain(X) and X.shape[1] == width == len(schema.positions(Kind.NUMERIC)):
        numeric, categories = X, Categories(np.empty((len(X), 0), np.int32), ())
    else:
        table = as_table(X, lone_text=width == 1 and schema.kinds[0] is Kind.TEXT)
        if table.shape[1] != width:
            raise ValueError(
                f"X has {table.shape[1]} features, but the model is expecting {width} features "
                "as input. Give the columns it was fitted on, in the same order."
            )
        numeric, categories = _numbers(table, schema), _categories(table, schema)
        text = read_text(table.column, schema)
    n_rows = numeric.shape[0]
    labels = None if y is None else encode_labels(y)
    if labels is not None and len(labels.codes) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(labels.codes)} labels."
        )
    weights = None if sample_weight is None else read_weights(sample_weight, n_rows)
    return Batch(numeric, categories, text, labels, weights)


def holds_only_numbers(X: Any) -> bool:
    """Whether every column has a numeric or a true-or-false type."""
    if _is_plain(X):
        return True
    table = as_table(X)
    if table.block() is not None:
        return True
    columns = map(table.column, range(table.shape[1]))
    return all(
        holds_numbers(column) or str(getattr(column, "dtype", None) or column.type) == "bool"
        for column in columns
    )


def _is_plain(X: Any) -> bool:
    """Whether X is a numeric array that needs no conversion and breaks no rule."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind in "fiu"
        and X.size > 0
        and X.shape[1] <= MAX_COLUMNS
    )


@lru_cache(maxsize=16)
def _uniform(width: int, kind: Kind) -> Schema:
    return Schema(tuple(f"x{j}" for j in range(width)), (kind,) * width, named=False)


def _numbers(table: Table, schema: Schema) -> Numbers:
    positions, (n_rows, width) = schema.positions(Kind.NUMERIC), table.shape
    if not positions:
        return np.empty((n_rows, 0))
    if len(positions) == width and (block := table.block()) is not None:
        return block  # type: ignore[no-any-return]
    if isinstance(table, SparseTable):
        return Sparse(table.data[:, list(positions)])
    columns = [read_numbers(table.column(j), schema.names[j]) for j in positions]
    return Columns(columns, range(n_rows))


def _categories(table: Table, schema: Schema) -> Categories:
    n_rows, width = table.shape
    if len(schema.positions(Kind.CATEGORICAL)) == width:
        block = table.block()
        if isinstance(block, np.ndarray) and (count := count_own_codes(block)):
            return Categories(block.view(f"i{block.itemsize}"), (np.arange(count),) * width)
    return read_categories(table.column, schema, n_rows)
