"""From a table in memory to its schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np

from posteriori.tables.columns.spelling import PLAIN
from posteriori.tables.columns.types import holds_numbers
from posteriori.tables.columns.vectors import vector_length
from posteriori.tables.inputs import Texts
from posteriori.tables.inputs.table import SparseTable, Table
from posteriori.tables.kinds.rules import are_measured, judge_census, judge_start
from posteriori.tables.kinds.verdicts import CATEGORICAL, EMPTY, NUMERIC, Verdict, build_schema
from posteriori.tables.limits import check_columns
from posteriori.tables.names import check_distinct
from posteriori.tables.schema import Kind, MissingValue, Schema, element_names

_GLANCED_ROWS = 64  # Most columns of numbers show a fraction or a tie among this many.


@lru_cache(maxsize=16)
def array_schema(width: int, kind: Kind = Kind.NUMERIC) -> Schema:
    """Return the schema of unnamed columns that are all of one kind."""
    return Schema(tuple(f"x{j}" for j in range(width)), (kind,) * width, named=False)


def kind_of_array(table: Table) -> Kind | None:
    """Return the one kind that the type of an array gives all its columns, or else None."""
    if isinstance(table, Texts):
        return Kind.TEXT
    if table.header is not None or table.block() is None:
        return None
    if table.data.dtype.kind == "b" and not isinstance(table, SparseTable):
        return Kind.CATEGORICAL
    return Kind.NUMERIC


def judge_table(
    table: Table,
    names: Sequence[str],
    *,
    named: bool,
    declared: Mapping[str, Verdict],
    missing_values: Mapping[str, tuple[MissingValue, ...]],
    every: Kind | None,
) -> Schema:
    """Return the schema of a table whose columns have these names, its own if it is `named`.

    A column has its `declared` kind, or else the kind `every`, or else what the rules find.
    """
    verdicts: dict[str, Verdict] = {}
    gaps = dict(missing_values)
    blank = set()
    measured = set()
    if named and every is None:
        measured = _measured_at_a_glance(table, names).difference(declared, gaps)
    for position, name in enumerate(names):
        if name in measured:
            verdicts[name] = NUMERIC
            continue
        may_be_vector = named and declared.get(name, NUMERIC) == NUMERIC
        if may_be_vector and (length := vector_length(table.column(position))):
            for element in _checked_elements(name, length, names):
                verdicts[element] = Verdict(every or Kind.NUMERIC)
                if name in gaps:
                    gaps[element] = gaps[name]
        elif name in declared:
            verdicts[name] = declared[name]
        elif every:
            verdicts[name] = Verdict(every)
        else:
            verdict = _judge_column(table, position, name if named else None, gaps.get(name, ()))
            # Later batches may fill an empty column, and categories can hold whatever they bring.
            if verdict == EMPTY and holds_numbers(table.column(position)):
                verdict = NUMERIC
                blank.add(name)
            elif verdict == EMPTY:
                verdict = CATEGORICAL
            verdicts[name] = verdict
    schema = build_schema(list(verdicts), list(verdicts.values()), named, missing_values=gaps)
    return replace(schema, declared=frozenset(declared), blank=frozenset(blank))


def _measured_at_a_glance(table: Table, names: Sequence[str]) -> set[str]:
    """Return columns whose first rows prove them numeric, which spares a wide table most steps."""
    block = table.block()
    if isinstance(block, np.ndarray):
        return set(compress(names, are_measured(block[:_GLANCED_ROWS], names)))
    starts = {}
    for position, name in enumerate(names):
        column = table.column(position)
        if isinstance(column, np.ndarray) and column.ndim == 1 and holds_numbers(column):
            starts[name] = column[:_GLANCED_ROWS]
    if len({len(start) for start in starts.values()}) != 1:  # None, or a stream's ragged columns.
        return set()
    rows = np.array(list(starts.values()), np.float64).T
    return set(compress(starts, are_measured(rows, list(starts))))


def _judge_column(
    table: Table, position: int, name: str | None, missing_values: Sequence[MissingValue]
) -> Verdict:
    """Return the kind of a column, from its start if that proves it and else from all its cells."""
    verdict = judge_start(table.column(position), name, missing_values)
    return verdict or judge_census(table.census(position), name, PLAIN, missing_values)


def _checked_elements(name: str, length: int, names: Sequence[str]) -> list[str]:
    """Return the names of a vector's elements, unless they are too many or are taken."""
    check_columns(len(names) + length)
    elements = element_names(name, length)
    check_distinct([*names, *elements])
    return elements
