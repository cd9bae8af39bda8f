"""The categorical and text parts of a batch, read from separate columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Bag, Categories
from posteriori.tables.columns.factors import Coded, factorise
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.grades import read_ranks
from posteriori.tables.columns.numeric import read_numbers
from posteriori.tables.columns.spelling import CellError, Notation
from posteriori.tables.columns.words import count_words
from posteriori.tables.limits import check_levels
from posteriori.tables.schema import Kind, Schema

Getter = Callable[[int], Any]  # The column at a position of the schema.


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
    column: Getter,
    schema: Schema,
    n_rows: int,
    encode: Callable[[Any], tuple[Array, Array]] = factorise,
) -> Categories:
    positions = schema.positions(Kind.CATEGORICAL)
    codes = np.empty((n_rows, len(positions)), np.int32, order="F")
    levels = []
    for j, position in enumerate(positions):
        missing_values = schema.missing_values.get(schema.names[position], ())
        codes[:, j], found = blank_levels(*encode(column(position)), missing_values)
        check_levels(schema.names[position], len(found))
        if found.dtype.kind == "f" and np.isinf(found).any():
            row = int(np.isin(codes[:, j], np.flatnonzero(np.isinf(found))).argmax())
            raise infinite_cell(schema.names[position], row)
        levels.append(found)
    return Categories(codes, tuple(levels))


def read_text(column: Getter, schema: Schema) -> tuple[Bag, ...]:
    bags = []
    for position in schema.positions(Kind.TEXT):
        cells = column(position)
        if missing_values := schema.missing_values.get(schema.names[position]):
            codes, levels = blank_levels(*factorise(cells), missing_values)
            cells = Coded(codes, levels.tolist())
        bags.append(count_words(cells))
    return tuple(bags)


def infinite_cell(column: str, row: int) -> CellError:
    return CellError(column, row, "the value is infinite (inf). Correct or empty the cell.")
