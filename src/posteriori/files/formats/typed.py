"""Formats whose columns bring their own types."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from posteriori.files.reader import Piece
from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import PLAIN, CellError, quoted
from posteriori.tables.columns.vectors import read_vectors, vector_length
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns
from posteriori.tables.schema import element_names

_PROBED_ROWS = 1000


class Typed(ABC):
    """A `Reader` of a format that gives Arrow tables.

    A stored column `v` of vectors is the columns `v[0]`, `v[1]`, ...
    """

    unit = "row"

    def __init__(self, name: str, size: int, schema: Any, n_rows: int) -> None:
        self.name, self.size, self.notation = name, size, PLAIN
        self.named: bool | None = True
        self.notices: list[str] = []
        self._n_rows, self._stored = n_rows, schema.names
        check_columns(len(schema), MAX_FILE_COLUMNS)
        self._lengths = {
            j: self._vector_length(j)
            for j, kind in enumerate(schema.types)
            if pa.types.is_nested(getattr(kind, "storage_type", kind))
        }
        check_columns(len(schema) + sum(self._lengths.values()), MAX_FILE_COLUMNS)
        self._list_columns()

    @abstractmethod
    def tables(self, stored: Sequence[int], n_rows: int) -> Iterator[Any]:
        """The stored columns at these positions, about so many rows at a time."""

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        stored = list(dict.fromkeys(self._origins[j][0] for j in wanted))
        n_rows, start = min(max(2_000_000 // len(self.columns), 1), 2**16), 0
        for number, table in enumerate(self.tables(stored, n_rows)):
            columns = dict(zip(stored, table.columns, strict=True))
            yield Piece((columns, start), number, (start + len(table)) / self._n_rows, last=False)
            start += len(table)

    def parse(
        self, piece: Piece, wanted: Sequence[int], numeric: Collection[int] | None = None
    ) -> Any:
        stored, columns = {}, []
        for j, element in map(self._origins.__getitem__, wanted):
            if j not in stored:
                stored[j] = self._unpacked(piece, j)
            columns.append(stored[j] if element is None else arrow.from_numpy(stored[j][element]))
        return pa.Table.from_arrays(columns, [self.columns[j] for j in wanted])

    def where(self, piece: Piece, row: int) -> str:
        return f"{self.name}, {self.unit} {piece.data[1] + row + 1}"

    def _list_columns(self) -> None:
        """Set `columns`, and for each its stored position and its place in a vector, if any."""
        names: list[str] = []
        self._origins: list[tuple[int, int | None]] = []
        for j, name in enumerate(map(str.strip, self._stored)):
            length = self._lengths.get(j, 0)
            names += element_names(name, length) or [name]
            self._origins += [(j, element) for element in range(length)] or [(j, None)]
        self.columns = tuple(names)

    def _vector_length(self, j: int) -> int:
        columns = (table[0] for table in self.tables([j], _PROBED_ROWS))
        return next((vector_length(each) for each in columns if each.null_count < len(each)), 0)

    def _unpacked(self, piece: Piece, j: int) -> Any:
        """A column in an ordinary type or, for vectors, an array of (length, rows)."""
        column = arrow.plain(piece.data[0][j])
        if not self._lengths.get(j):
            return column
        try:
            return np.array(read_vectors(column, "", self._lengths[j]).T, np.float64, order="C")
        except CellError as error:
            where = f"{self.where(piece, error.row)}, column {quoted(self._stored[j])}"
            raise ValueError(f"{where}: {error.problem}") from None


class InMemory(Typed):
    """A `Reader` of a table that its library reads whole."""

    def __init__(self, name: str, size: int, table: Any) -> None:
        self.table = table
        super().__init__(name, size, table.schema, len(table))

    def tables(self, stored: Sequence[int], n_rows: int) -> Iterator[Any]:
        table = self.table.select(stored)
        return (table[start : start + n_rows] for start in range(0, len(table), n_rows))
