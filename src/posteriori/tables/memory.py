"""Tables in memory: arrays, nested lists, sparse matrices, data frames and records."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from posteriori.tables.batch import Bag, Batch, Categories, Numbers
from posteriori.tables.columns.factors import count_own_codes
from posteriori.tables.columns.gaps import blank_numbers
from posteriori.tables.columns.spelling import PLAIN, NumberError, quoted
from posteriori.tables.columns.types import REAL_TYPES, holds_numbers, type_name
from posteriori.tables.columns.vectors import vector_length
from posteriori.tables.inputs import Texts, as_table
from posteriori.tables.inputs.expanded import Unpacked, with_parts
from posteriori.tables.inputs.records import is_records
from posteriori.tables.inputs.table import SparseTable, Table
from posteriori.tables.kinds.declarations import declared_gaps, declared_kinds
from posteriori.tables.kinds.rules import judge_census, judge_start
from posteriori.tables.kinds.verdicts import CATEGORICAL, EMPTY, NUMERIC, Verdict, build_schema
from posteriori.tables.known import KnownLevels
from posteriori.tables.labels import encode_labels, read_groups, read_weights
from posteriori.tables.limits import MAX_COLUMNS, check_columns
from posteriori.tables.names import check_distinct, column_names
from posteriori.tables.numbers import Columns, Sparse
from posteriori.tables.reading import read_categories, read_numeric, read_text
from posteriori.tables.schema import Kind, MissingValue, Schema, element_names

__all__ = ["encode_labels", "holds_only_numbers", "infer_schema", "names_match", "read_batch"]

_ONE_ROW = " A dict is one row: make a data frame of a dict of columns."
_FEW_ROWS = 8  # Up to this many, Python objects are quicker than a NumPy call for each column.
_JOINED_CELLS = 2**21  # Separate columns are joined at once up to this size, and else as needed.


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
    """The names and kinds of the columns of X, of shape (rows, columns).

    `numeric`, `categorical`, `text` and `ignore` each take a name, a position or a list of them.
    `every` gives one kind to all other columns; without it, their kinds come from the data.
    `missing_values` is a list for all columns, or a mapping from columns to lists.

    >>> infer_schema([[1.5, "red"], [2.5, "blue"]]).names_of(Kind.CATEGORICAL)
    ('x1',)
    >>> infer_schema([{"size": None}, {"at": [0.5, 2], "size": 3}]).names_of(Kind.NUMERIC)
    ('size', 'at[0]', 'at[1]')
    """
    undeclared = all(each is None for each in (numeric, categorical, text, ignore, missing_values))
    if undeclared and _is_plain(X):
        return _uniform(X.shape[1], every or Kind.NUMERIC)
    table = as_table(X, lone_text=every is None)
    if isinstance(table, Texts):
        every = Kind.TEXT
    elif table.header is None and every is None and table.block() is not None:
        is_truth = table.data.dtype.kind == "b" and not isinstance(table, SparseTable)
        every = Kind.CATEGORICAL if is_truth else Kind.NUMERIC
    header = column_names(table.header)
    if every and undeclared and not header:
        return _uniform(table.shape[1], every)

    names = header or _uniform(table.shape[1], Kind.NUMERIC).names
    check_distinct(names)
    declared = declared_kinds(
        names, numeric=numeric, categorical=categorical, text=text, ignore=ignore
    )
    gaps = declared_gaps(names, missing_values)
    verdicts: dict[str, Verdict] = {}
    blank = set()
    for j, name in enumerate(names):
        may_be_vector = header and declared.get(name, NUMERIC) == NUMERIC
        if may_be_vector and (length := vector_length(table.column(j))):
            check_columns(len(names) + length)
            elements = element_names(name, length)
            check_distinct([*names, *elements])
            verdicts |= dict.fromkeys(elements, Verdict(every or Kind.NUMERIC))
            gaps |= dict.fromkeys(elements if name in gaps else (), gaps.get(name, ()))
        elif name in declared:
            verdicts[name] = declared[name]
        elif every:
            verdicts[name] = Verdict(every)
        else:
            verdicts[name] = _judge(table, j, name if header else None, gaps.get(name, ()))
        # Later batches may fill an empty column, and levels can hold whatever they bring.
        if verdicts.get(name) == EMPTY and holds_numbers(table.column(j)):
            verdicts[name] = NUMERIC
            blank.add(name)
        elif verdicts.get(name) == EMPTY:
            verdicts[name] = CATEGORICAL
    schema = build_schema(list(verdicts), list(verdicts.values()), bool(header), None, gaps)
    return replace(schema, declared=frozenset(declared), blank=frozenset(blank))


def read_batch(
    X: Any,
    schema: Schema,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    known: KnownLevels | None = None,
) -> Batch:
    """The rows of X (rows, columns), with labels, weights and groups (rows,).

    Columns go by position, and those of records by name. Categories are aligned to the `known`
    levels, if given, with one warning for those that are unseen. Numbers are not checked for
    infinities.

    >>> X = [[1.5, "red"], [2.5, "blue"]]
    >>> read_batch(X, infer_schema(X), ["a", "b"]).categorical.levels
    (array(['red', 'blue'], dtype=object),)
    """
    numeric: Numbers
    text: tuple[Bag, ...] = ()
    if _is_plain(X) and schema.is_numeric and X.shape[1] == len(schema.names):
        numeric, categories = X, Categories.none(len(X))
    else:
        table = _fitted(X, schema)
        rows = table.rows() if table.shape[0] <= _FEW_ROWS else None
        try:
            numeric = _numbers(table, schema, rows, is_labelled=y is not None)
            categories = _categories(table, schema, rows, known)
        except TypeError as error:
            raise TypeError(f"{error}.{_ONE_ROW * isinstance(X, dict)}") from None
        if schema.positions(Kind.TEXT):
            text = read_text(table.column, schema)
    numeric = blank_numbers(numeric, schema)
    if y is None and sample_weight is None and groups is None:
        return Batch(numeric, categories, text)
    if isinstance(X, Mapping):
        y, groups = ([each] if np.isscalar(each) else each for each in (y, groups))
    n_rows = numeric.shape[0]
    labels = None if y is None else encode_labels(y)
    if labels is not None and len(labels.codes) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(labels.codes)} labels.{_ONE_ROW * isinstance(X, dict)}"
        )
    weights = None if sample_weight is None else read_weights(sample_weight, n_rows)
    keys = None if groups is None else read_groups(groups, n_rows)
    return Batch(numeric, categories, text, labels, weights, 0, keys)


def names_match(X: Any, schema: Schema) -> bool:
    """Whether X has the schema's column names in their order, or is read without need of them.

    Names that are not text, which scikit-learn does not check, raise `ValueError` if they differ.
    """
    if is_records(X) or (isinstance(X, list) and not schema.named):
        return True
    if not hasattr(type(X), "columns"):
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
    if names != header and (is_reordered or is_renamed):
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order. "
            f"The model has {quoted(list(fitted))}, and X has {quoted(list(names))}."
        )
    return False


def holds_only_numbers(X: Any) -> bool:
    """Whether every column has a numeric or a true-or-false type, or holds vectors."""
    if _is_plain(X):
        return True
    table = as_table(X)
    return table.block() is not None or all(
        holds_numbers(column) or type_name(column) == "bool" or vector_length(column)
        for column in map(table.column, range(table.shape[1]))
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


def _judge(
    table: Table, position: int, name: str | None, missing_values: Sequence[MissingValue]
) -> Verdict:
    return judge_start(table.column(position), name, missing_values) or judge_census(
        table.census(position), name, PLAIN, missing_values
    )


def _fitted(X: Any, schema: Schema) -> Table:
    """X as a table of the schema's width."""
    width = len(schema.names)
    table = as_table(X, schema, lone_text=width == 1 and schema.kinds[0] is not Kind.NUMERIC)
    if schema.timestamps:
        # Rows without names go by position, and hold either the timestamps or their parts.
        has_timestamps = table.shape[1] == len(schema.given_names) and table.block() is None
        names = column_names(table.header) or (schema.given_names if has_timestamps else ())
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


def _numbers(
    table: Table, schema: Schema, rows: Sequence[Sequence[Any]] | None, is_labelled: bool
) -> Numbers:
    positions, (n_rows, width) = schema.positions(Kind.NUMERIC), table.shape
    if not positions:
        return np.empty((n_rows, 0))
    if rows and not schema.grades:
        cells = [row[j] for row in rows for j in positions]
        if REAL_TYPES.issuperset(map(type, cells)):
            return np.array(cells, np.float64).reshape(n_rows, -1)
    if len(positions) == width and not schema.grades and (block := table.block()) is not None:
        return block  # type: ignore[no-any-return]
    if isinstance(table, SparseTable):
        return Sparse(table.data[:, list(positions)])
    if isinstance(table, Unpacked):
        for span, matrix in table.matrices.items():
            if tuple(span) == positions:
                return matrix
    columns = [_number_column(table, schema, j, is_labelled) for j in positions]
    numbers = Columns(columns, range(n_rows))
    return np.asarray(numbers) if n_rows * len(positions) <= _JOINED_CELLS else numbers


def _number_column(table: Table, schema: Schema, position: int, is_labelled: bool) -> Any:
    name = schema.names[position]
    # How text is read as numbers is said in training, and not again at each prediction.
    note = warnings.warn if is_labelled or name in schema.grades else lambda notice: None
    try:
        return read_numeric(table.column(position), name, schema, PLAIN, note)
    except NumberError:
        if is_labelled or name not in schema.blank:
            raise
    warnings.warn(f"Column {quoted(name)} was empty in training, so it is skipped.", stacklevel=2)
    return np.full(table.shape[0], np.nan)


def _categories(
    table: Table, schema: Schema, rows: Sequence[Sequence[Any]] | None, known: KnownLevels | None
) -> Categories:
    positions, (n_rows, width) = schema.positions(Kind.CATEGORICAL), table.shape
    if not positions:
        return Categories.none(n_rows)
    if known and rows and (found := known.look_up([[row[j] for j in positions] for row in rows])):
        return found
    block = table.block() if len(positions) == width and not schema.missing_values else None
    if isinstance(block, np.ndarray) and (count := count_own_codes(block)):
        found = Categories(block.view(f"i{block.itemsize}"), (np.arange(count),) * width)
        if table.header is None:  # An array of codes has no spellings, and is not worth a copy.
            return found
    else:
        found = read_categories(table.column, schema, n_rows)
    if known:
        found = known.recoded(found)
        known.warn(found)
    return found
