"""Formats whose columns bring their own types."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from posteriori.files.reader import Piece
from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import PLAIN, CellError, quoted
from posteriori.tables.columns.vectors import read_vectors, vector_length
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns
from posteriori.tables.schema import element_names

_PROBED_ROWS = 1000  # From which the length of a column's vectors is taken.
# These bound the memory that a piece takes, to about 16 MB of numbers.
_MAX_PIECE_CELLS = 2_000_000
_MAX_PIECE_ROWS = 2**16


class Rows(NamedTuple):
    """The data of a piece: stored columns by position, and the number of rows before them."""

    columns: dict[int, Any]
    start: int


class Typed(ABC):
    """A `Reader` of a format that gives Arrow tables.

    A stored column `v` of vectors is the columns `v[0]`, `v[1]`, ...
    """

    unit = "row"  # What messages call one.

    def __init__(self, name: str, size: int, schema: Any, n_rows: int) -> None:
        self.name = name
        self.size = size
        self.notation = PLAIN
        self.named: bool | None = True
        self.notices: list[str] = []
        self._n_rows = n_rows
        self._stored_names = schema.names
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
        """Yield the stored columns at these positions, about `n_rows` at a time."""

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        stored = list(dict.fromkeys(self._origins[j][0] for j in wanted))
        n_rows = min(max(_MAX_PIECE_CELLS // len(self.columns), 1), _MAX_PIECE_ROWS)
        start = 0
        for number, table in enumerate(self.tables(stored, n_rows)):
            rows = Rows(dict(zip(stored, table.columns, strict=True)), start)
            start += len(table)
            yield Piece(rows, number, done=start / self._n_rows, last=False)

    def parse(
        self, piece: Piece, wanted: Sequence[int], numeric: Collection[int] | None = None
    ) -> Any:
        stored = {}
        columns = []
        for position in wanted:
            j, element = self._origins[position]
            if j not in stored:
                stored[j] = self._unpacked(piece, j)
            columns.append(stored[j] if element is None else arrow.from_numpy(stored[j][element]))
        return pa.Table.from_arrays(columns, [self.columns[j] for j in wanted])

    def where(self, piece: Piece, row: int) -> str:
        return f"{self.name}, {self.unit} {piece.data.start + row + 1}"

    def _list_columns(self) -> None:
        """Set `columns`, and for each its stored position and its place in a vector, if any."""
        names: list[str] = []
        self._origins: list[tuple[int, int | None]] = []
        for j, name in enumerate(map(str.strip, self._stored_names)):
            if length := self._lengths.get(j):
                names += element_names(name, length)
                self._origins += [(j, element) for element in range(length)]
            else:
                names.append(name)
                self._origins.append((j, None))
        self.columns = tuple(names)

    def _vector_length(self, j: int) -> int:
        """Return the length of a stored column's vectors, by its first filled rows, or else 0."""
        for table in self.tables([j], _PROBED_ROWS):
            if table[0].null_count < len(table):
                return vector_length(table[0])
        return 0

    def _unpacked(self, piece: Piece, j: int) -> Any:
        """Return a column in an ordinary type or, for vectors, an array of (length, rows)."""
        column = arrow.plain(piece.data.columns[j])
        if not self._lengths.get(j):
            return column
        try:
            return np.array(read_vectors(column, "", self._lengths[j]).T, np.float64, order="C")
        except CellError as error:
            where = f"{self.where(piece, error.row)}, column {quoted(self._stored_names[j])}"
            raise ValueError(f"{where}: {error.problem}") from None


class InMemory(Typed):
    """A `Reader` of a table that its library reads whole."""

    def __init__(self, name: str, size: int, table: Any) -> None:
        self.table = table
        super().__init__(name, size, table.schema, len(table))

    def tables(self, stored: Sequence[int], n_rows: int) -> Iterator[Any]:
        table = self.table.select(stored)
        return (table[start : start + n_rows] for start in range(0, len(table), n_rows))
