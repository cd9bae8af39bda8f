"""Arrays, sparse matrices and data frames behind one small interface."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS, check_columns
from posteriori.tables.numbers import Sparse

_COMPLEX = "Complex data not supported: use the real and imaginary parts as separate columns."


class Table:
    """A 2-D array, and the base of the other kinds of table. `header` is a frame's column names."""

    header: Sequence[Any] | None = None

    def __init__(self, data: Any) -> None:
        self.data = data
        self.shape: tuple[int, ...] = data.shape

    def column(self, position: int) -> Any:
        return self.data[:, position]

    def block(self) -> Any:
        """Every column as `Numbers`, if that takes no copy; else None."""
        return self.data if self.data.dtype.kind in "biuf" else None


class SparseTable(Table):
    def column(self, position: int) -> Any:
        return self.data[:, [position]].toarray().ravel()

    def block(self) -> Any:
        return Sparse(self.data)


class PandasTable(Table):
    """Read directly: NumPy-backed columns are then views, and object columns may mix types."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.header = data.columns

    def column(self, position: int) -> Any:
        return as_column(self.data.iloc[:, position])

    def block(self) -> Any:
        # Converting one row shows whether converting the frame would be a view.
        row = self.data.iloc[:1].to_numpy()
        if row.dtype.kind in "iuf" and np.may_share_memory(row, self.data.iloc[:1, 0].to_numpy()):
            return self.data.to_numpy()
        return None


class ArrowTable(Table):
    """Polars, Arrow and whatever else Narwhals knows."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self.header = frame.columns
        self._arrow: Any = None

    def column(self, position: int) -> Any:
        if self._arrow is None:
            self._arrow = self.data.to_arrow()
        return self._arrow.column(position)

    def block(self) -> Any:
        if self.data.implementation.is_polars():
            with suppress(RuntimeError):  # Raised unless the columns lie side by side.
                return Table(self.data.to_native().to_numpy(allow_copy=False)).block()
        return None


def as_table(X: Any, *, lone_text: bool = False) -> Table:
    """`lone_text` lets a 1-D sequence of strings stand for a table of one column."""
    table = _wrap(X, lone_text)
    shape = table.shape
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows by columns, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row. "
            "For a pandas Series, use X.to_frame() or table.iloc[[i]]."
        )
    if 0 in shape:
        lacking = "feature" if shape[0] else "sample"
        raise ValueError(
            f"Found array with 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required."
        )
    check_columns(shape[1], MAX_SPARSE_COLUMNS if isinstance(table, SparseTable) else MAX_COLUMNS)
    return table


def as_column(values: Any) -> Any:
    """A series or a sequence as a NumPy or an Arrow array."""
    library = _library(values)
    if library == "pandas" and hasattr(values, "dtype"):
        if not isinstance(values.dtype, np.dtype) and not hasattr(values.dtype, "fill_value"):
            import pyarrow as pa

            with suppress(pa.ArrowException):  # Categories of mixed types are read as objects.
                column = pa.array(values)
                if not isinstance(
                    getattr(column.type, "value_type", column.type), pa.ExtensionType
                ):
                    return column
    elif library == "polars" and hasattr(values, "dtype") and not values.dtype.is_object():
        return values.to_arrow()
    elif library == "pyarrow" and hasattr(values, "type"):
        return values
    return _as_array(values)


def _wrap(X: Any, lone_text: bool) -> Table:
    if not isinstance(X, np.ndarray | list | tuple):
        sparse = sys.modules.get("scipy.sparse")
        if sparse and sparse.issparse(X):
            if X.dtype.kind == "c":
                raise ValueError(_COMPLEX)
            matrix = X.tocsr() if X.ndim == 2 else X
            if X.ndim == 2 and not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            return SparseTable(matrix)
        if _library(X) == "pandas" and X.ndim == 2:
            return PandasTable(X)
        if hasattr(X, "columns") or hasattr(X, "collect"):
            import narwhals

            frame = narwhals.from_native(X, pass_through=True)
            if isinstance(frame, narwhals.LazyFrame):
                raise ValueError("X is a lazy frame: collect it first.")
            if isinstance(frame, narwhals.DataFrame):
                return ArrowTable(frame)
    array = _as_array(X)
    if lone_text and array.ndim == 1 and array.dtype.kind in "OUT":
        array = array[:, None]
    return Table(array)


def _library(value: Any) -> str:
    """The frame library that a value's class, or a class it extends, comes from."""
    homes = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow") if name in homes), "")


def _as_array(values: Any) -> Array:
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        return np.array(values, dtype=object)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows must all have the same length: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(_COMPLEX)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # NumPy would spell out the numbers and NaNs.
    if hasattr(values, "filled") and np.ma.is_masked(values):
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(values), gap, array)
    return array
