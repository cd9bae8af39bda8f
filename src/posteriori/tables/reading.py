"""Reading the columns of a table as its schema says, which gives the parts of a batch.

`read_table` does so for a table in memory, with short cuts for a few rows and for whole blocks.
Files come in at `read_numeric`, `read_categories` and `read_text`.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Bag, Batch, Categories, Numbers
from posteriori.tables.columns.factors import Coded, count_own_codes, factorise
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.grades import read_ranks
from posteriori.tables.columns.numeric import read_numbers
from posteriori.tables.columns.spelling import PLAIN, Notation, NumberError, infinite_cell, quoted
from posteriori.tables.columns.types import REAL_TYPES
from posteriori.tables.columns.words import count_words
from posteriori.tables.inputs.expanded import Unpacked
from posteriori.tables.inputs.table import SparseTable, Table
from posteriori.tables.known import KnownLevels
from posteriori.tables.limits import check_levels
from posteriori.tables.numbers import Columns, Sparse, blank_numbers
from posteriori.tables.schema import Kind, Schema

ColumnAt = Callable[[int], Any]  # Returns the column at a position of the schema.
Rows = Sequence[Sequence[Any]]

_MAX_ROWS_AS_OBJECTS = 8  # Up to this many, Python is quicker than a NumPy call for each column.
_MAX_JOINED_CELLS = 2**21  # 16 MB. More separate columns than this are joined a block at a time.


def read_table(table: Table, schema: Schema, known: KnownLevels | None, is_training: bool) -> Batch:
    """Return the rows of a table, which has the schema's columns, as a batch without labels."""
    rows = table.rows() if table.shape[0] <= _MAX_ROWS_AS_OBJECTS else None
    numbers = _table_numbers(table, schema, rows, is_training)
    categories = _table_categories(table, schema, rows, known)
    text = read_text(table.column, schema) if schema.positions(Kind.TEXT) else ()
    return Batch(blank_numbers(numbers, schema), categories, text)


def read_numeric(
    column: Any, name: str, schema: Schema, notation: Notation, note: Callable[[str], None]
) -> Any:
    """Return one numeric column of a schema as numbers. `note` takes notices on how it was read."""
    missing_values = schema.missing_values.get(name, ())
    if name in schema.grades:
        codes, levels = blank_levels(*factorise(column), missing_values)
        return read_ranks(codes, levels, name, schema.grades[name], note)
    return read_numbers(column, name, notation, missing_values, note)


def read_categories(
    column_at: ColumnAt,
    schema: Schema,
    n_rows: int,
    encode: Callable[[Any], tuple[Array, Array]] = factorise,
) -> Categories:
    """Return the categorical columns of a schema. `encode` gives a column's codes and levels."""
    positions = schema.positions(Kind.CATEGORICAL)
    all_codes = np.empty((n_rows, len(positions)), np.int32, order="F")
    all_levels = []
    for j, position in enumerate(positions):
        name = schema.names[position]
        codes, levels = encode(column_at(position))
        codes, levels = blank_levels(codes, levels, schema.missing_values.get(name, ()))
        check_levels(name, len(levels))
        if levels.dtype.kind == "f" and np.isinf(levels).any():
            is_infinite = np.isin(codes, np.flatnonzero(np.isinf(levels)))
            raise infinite_cell(name, int(is_infinite.argmax()))
        all_codes[:, j] = codes
        all_levels.append(levels)
    return Categories(all_codes, tuple(all_levels))


def read_text(column_at: ColumnAt, schema: Schema) -> tuple[Bag, ...]:
    """Return the counts of the words in each text column of a schema."""
    bags = []
    for position in schema.positions(Kind.TEXT):
        column = column_at(position)
        if missing_values := schema.missing_values.get(schema.names[position]):
            codes, levels = blank_levels(*factorise(column), missing_values)
            column = Coded(codes, levels.tolist())
        bags.append(count_words(column))
    return tuple(bags)


def _table_numbers(table: Table, schema: Schema, rows: Rows | None, is_training: bool) -> Numbers:
    """Return the numeric columns, by the first of these ways that the table allows."""
    positions = schema.positions(Kind.NUMERIC)
    n_rows, width = table.shape
    if not positions:
        return np.empty((n_rows, 0))
    # A few rows of plain numbers.
    if rows and not schema.grades:
        cells = [row[j] for row in rows for j in positions]
        if REAL_TYPES.issuperset(map(type, cells)):
            with suppress(OverflowError):  # The last way names a huge integer's column.
                return np.array(cells, np.float64).reshape(n_rows, -1)
    # Columns that lie side by side already.
    if len(positions) == width and not schema.grades:
        block: Numbers | None = table.block()
        if block is not None:
            return block
    if isinstance(table, SparseTable):
        return Sparse(table.data[:, list(positions)])
    if isinstance(table, Unpacked):
        for span, matrix in table.matrices.items():
            if tuple(span) == positions:
                return matrix
    # One column at a time.
    columns = [_numeric_column(table, schema, position, is_training) for position in positions]
    numbers = Columns(columns, range(n_rows))
    if n_rows * len(positions) <= _MAX_JOINED_CELLS:
        return np.asarray(numbers)
    return numbers


def _numeric_column(table: Table, schema: Schema, position: int, is_training: bool) -> Any:
    """Return one column as numbers, or as gaps if training saw it empty and it now has words."""
    name = schema.names[position]
    # How text is read as numbers is said in training, and not again at each prediction.
    note = warnings.warn if is_training or name in schema.grades else _say_nothing
    try:
        return read_numeric(table.column(position), name, schema, PLAIN, note)
    except NumberError:
        if is_training or name not in schema.blank:
            raise
    warnings.warn(f"Column {quoted(name)} was empty in training, so it is skipped.", stacklevel=2)
    return np.full(table.shape[0], np.nan)


def _say_nothing(notice: str) -> None:
    pass


def _table_categories(
    table: Table, schema: Schema, rows: Rows | None, known: KnownLevels | None
) -> Categories:
    """Return the categorical columns, coded by the `known` levels if there are any."""
    positions = schema.positions(Kind.CATEGORICAL)
    n_rows, width = table.shape
    if not positions:
        return Categories.none(n_rows)
    if known and rows:
        looked_up = known.look_up([[row[j] for j in positions] for row in rows])
        if looked_up is not None:
            return looked_up
    categories = None
    if len(positions) == width and not schema.missing_values:
        categories = _block_as_codes(table)
    if categories is None:
        categories = read_categories(table.column, schema, n_rows)
    elif table.header is None:  # An array of codes has no spellings, and is not worth a copy.
        return categories
    if known:
        categories = known.recoded(categories)
        known.warn(categories)
    return categories


def _block_as_codes(table: Table) -> Categories | None:
    """Return a table of small integers as its own codes, without a copy, or else None."""
    block = table.block()
    if not isinstance(block, np.ndarray):
        return None
    n_levels = count_own_codes(block)
    if not n_levels:
        return None
    return Categories(block.view(f"i{block.itemsize}"), (np.arange(n_levels),) * table.shape[1])
