"""The small interface behind which arrays, frames and records all look alike."""

from collections.abc import Sequence
from typing import Any

from posteriori.tables.columns.census import Census, take_census
from posteriori.tables.numbers import Sparse


class Table:
    """A 2-D array, and the base of the other kinds of table. `header` is the column names."""

    header: Sequence[Any] | None = None

    def __init__(self, data: Any) -> None:
        self.data = data
        self.shape: tuple[int, ...] = data.shape

    def column(self, position: int) -> Any:
        return self.data[:, position]

    def census(self, position: int) -> Census:
        """Return the counts of a column's values. A Dask preview gives the whole table's."""
        return take_census(self.column(position))

    def block(self) -> Any:
        """Return all the columns as `Numbers` if that takes no copy, or else None."""
        return self.data if self.data.dtype.kind in "biuf" else None

    def rows(self) -> Sequence[Sequence[Any]] | None:
        """Return the cells as Python objects if that is the quickest way to a few rows, or None."""
        return self.data.tolist() if self.data.dtype.kind in "OU" else None


class SparseTable(Table):
    def column(self, position: int) -> Any:
        return self.data[:, [position]].toarray().ravel()

    def block(self) -> Any:
        return Sparse(self.data)


class ColumnTable(Table):
    """Separate columns. Subclasses convert each one when it is first asked for."""

    def __init__(self, header: Sequence[Any] | None, n_rows: int, columns: Sequence[Any]) -> None:
        self.header = header
        self.shape = (n_rows, len(columns))
        self.data = columns
        self._converted: dict[int, Any] = {}

    def column(self, position: int) -> Any:
        if position not in self._converted:
            self._converted[position] = self._convert(self.data[position])
        return self._converted[position]

    def block(self) -> Any:
        return None

    def rows(self) -> Sequence[Sequence[Any]] | None:
        return None

    def _convert(self, column: Any) -> Any:
        return column
