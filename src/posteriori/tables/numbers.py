"""The kinds of `Numbers` other than an array.

Each leaves numeric columns where they are until a block of rows is wanted, so that a large table is
never copied whole.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Numbers
from posteriori.tables.columns.types import as_array, take
from posteriori.tables.schema import Schema


class Sparse:
    """A CSR `matrix` that `numpy.asarray` makes dense. Slice the rows first."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape: tuple[int, ...] = matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Sparse":
        if not isinstance(rows, slice) or rows.step is not None:
            return Sparse(self.matrix[rows])
        # SciPy would copy the cells, both in slicing and in building a matrix around views.
        start, stop, _ = rows.indices(len(self))
        row_starts = self.matrix.indptr[start : max(start, stop) + 1]
        stored = slice(row_starts[0], row_starts[-1])
        part = type(self.matrix)((len(row_starts) - 1, self.shape[1]))
        part.indptr = row_starts - row_starts[0]
        part.indices = self.matrix.indices[stored]
        part.data = self.matrix.data[stored]
        return Sparse(part)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.matrix.toarray(), dtype=dtype)


class Columns:
    """Separate NumPy or Arrow columns that `numpy.asarray` joins, in float64 and Fortran order."""

    def __init__(self, columns: Sequence[Any], rows: range) -> None:
        self._columns = columns
        self._rows = rows
        self.shape: tuple[int, ...] = (len(rows), len(columns))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Columns":
        if isinstance(rows, slice) and rows.step in (None, 1):
            return Columns(self._columns, self._rows[rows])
        chosen = np.arange(self._rows.start, self._rows.stop)[rows]
        return Columns([take(column, chosen) for column in self._columns], range(len(chosen)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        block = np.empty(self.shape, order="F")
        if len(block):
            for j, column in enumerate(self._columns):
                block[:, j] = as_array(column[self._rows.start : self._rows.stop])
        return np.asarray(block, dtype=dtype)


class _Blanked:
    """Other `Numbers`, in which `numpy.asarray` puts NaN for the numbers that mean a gap."""

    def __init__(self, numbers: Numbers, missing_numbers: Array) -> None:
        self._numbers = numbers
        self._missing_numbers = missing_numbers
        self.shape = numbers.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "_Blanked":
        return _Blanked(self._numbers[rows], self._missing_numbers)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        block = np.array(np.asarray(self._numbers), np.float64)
        for numbers in self._missing_numbers:
            block[block == numbers] = np.nan
        return np.asarray(block, dtype)


def blank_numbers(numbers: Numbers, schema: Schema) -> Numbers:
    """Return the numeric columns of the schema, with NaN for the numbers that mean a gap."""
    if not schema.missing_values or not len(schema.missing_numbers):
        return numbers
    return _Blanked(numbers, schema.missing_numbers)
