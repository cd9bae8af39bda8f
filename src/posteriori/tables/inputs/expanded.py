"""Tables in which a timestamp or a vector is replaced by the columns that a schema has for it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from posteriori.tables.batch import Array
from posteriori.tables.columns.times import part_columns
from posteriori.tables.columns.vectors import read_vectors
from posteriori.tables.inputs.table import ColumnTable, Table
from posteriori.tables.limits import check_columns
from posteriori.tables.schema import Schema, element_names


class Expanded(ColumnTable):
    """Another table with new columns in place of some. An integer stands for one of its own."""

    def __init__(self, table: Table, header: Sequence[str], columns: Sequence[Any]) -> None:
        super().__init__(header, table.shape[0], columns)
        self._table = table

    def _convert(self, column: Any) -> Any:
        return self._table.column(column) if isinstance(column, int) else column


class Unpacked(Expanded):
    """A table with one column for each element of the vectors whose `lengths` are given."""

    def __init__(self, table: Table, lengths: Mapping[str, int]) -> None:
        assert table.header is not None
        check_columns(table.shape[1] + sum(lengths.values()) - len(lengths))
        self.matrices: dict[range, Array] = {}  # Each vector, by the positions of its elements.
        header: list[str] = []
        columns: list[Any] = []
        for position, name in enumerate(table.header):
            if length := lengths.get(name):
                matrix = read_vectors(table.column(position), name, length)
                self.matrices[range(len(columns), len(columns) + length)] = matrix
                header += element_names(name, length)
                columns += list(matrix.T)
            else:
                header.append(name)
                columns.append(position)
        super().__init__(table, header, columns)


def with_parts(
    table: Table, names: Sequence[str], schema: Schema, note: Callable[[str], None]
) -> Table:
    """Return a table, whose columns have these names, with parts in place of its timestamps."""
    header: list[str] = []
    columns: list[Any] = []
    for position, name in enumerate(names):
        if name in schema.timestamps:
            parts = part_columns(table.column(position), schema.timestamps[name], note)
            header += parts.keys()
            columns += parts.values()
        else:
            header.append(name)
            columns.append(position)
    return Expanded(table, header, columns)
