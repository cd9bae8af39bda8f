"""The small interface behind which arrays, frames and records all look alike."""

from collections.abc import Sequence
from typing import Any

from posteriori.tables.kinds.census import Census, take_census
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
        return take_census(self.column(position))

    def block(self) -> Any:
        """Every column as `Numbers`, if that takes no copy; else None."""
        return self.data if self.data.dtype.kind in "biuf" else None

    def rows(self) -> Sequence[Sequence[Any]] | None:
        """The cells as Python objects, where that is the quickest way to read a few rows."""
        return self.data.tolist() if self.data.dtype.kind in "OU" else None


class SparseTable(Table):
    def column(self, position: int) -> Any:
        return self.data[:, [position]].toarray().ravel()

    def block(self) -> Any:
        return Sparse(self.data)


class ColumnTable(Table):
    """Separate columns. Subclasses convert each one when it is first asked for."""

    def __init__(self, header: Sequence[Any] | None, n_rows: int, columns: Sequence[Any]) -> None:
        self.header, self.shape, self.data = header, (n_rows, len(columns)), columns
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
