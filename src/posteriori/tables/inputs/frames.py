"""pandas, Polars and Arrow tables, and their series."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import COMPLEX, Coded
from posteriori.tables.inputs.table import ColumnTable, Table


class PandasTable(ColumnTable):
    """A pandas frame, read directly so that NumPy columns are views and objects may mix types."""

    def __init__(self, frame: Any) -> None:
        self.header = frame.columns.tolist()
        self.shape = frame.shape
        self._frame = frame
        self._converted = {}

    @cached_property
    def data(self) -> list[Any]:
        """The columns. A frame that is read as one block never needs them."""
        return list(self._arrays())

    def block(self) -> Any:
        arrays = self._arrays()
        first = next(arrays)
        second = next(arrays, first)
        if type(first) is not np.ndarray or first.dtype.kind not in "iuf":
            return None
        # Columns of one block are views of one array. This is the quick test, and the next is sure.
        if first.base is None or getattr(second, "base", None) is not first.base:
            return None
        # Converting one row shows whether converting the frame would be a view.
        if np.may_share_memory(self._frame.iloc[:1].to_numpy(), first):
            return self._frame.to_numpy()
        return None

    def rows(self) -> Sequence[Sequence[Any]]:
        return [[column[row] for column in self.data] for row in range(self.shape[0])]

    def _arrays(self) -> Iterator[Any]:
        # pandas does not promise this method, but making a Series of each column takes far longer.
        arrays = getattr(self._frame, "_iter_column_arrays", None)
        if arrays:
            return arrays()  # type: ignore[no-any-return]
        return (_array_of(series) for _, series in self._frame.items())

    def _convert(self, column: Any) -> Any:
        return _from_pandas(column)


class PolarsTable(ColumnTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, len(frame), frame.get_columns())
        self._frame = frame

    def block(self) -> Any:
        types = set(self._frame.dtypes)
        if len(types) != 1 or not _is_primitive(types.pop()):
            return None
        with suppress(RuntimeError):  # Raised unless the columns lie side by side.
            return Table(self._frame.to_numpy(allow_copy=False)).block()
        return None

    def rows(self) -> Sequence[Sequence[Any]]:
        return self._frame.rows()  # type: ignore[no-any-return]

    def _convert(self, column: Any) -> Any:
        return _from_polars(column)


class ArrowTable(ColumnTable):
    def __init__(self, table: Any) -> None:
        super().__init__(table.column_names, len(table), table.columns)

    def rows(self) -> Sequence[Sequence[Any]]:
        return list(zip(*(column.to_pylist() for column in self.data), strict=True))

    def _convert(self, column: Any) -> Any:
        return _from_arrow(column)


def as_frame(X: Any) -> Table | None:
    """Return X as a table if it is a frame of any library that Narwhals knows, or else None."""
    kind: Any = type(X)
    library = _library(kind)
    if library == "pandas":
        return PandasTable(X) if X.ndim == 2 else None
    if library == "polars" and hasattr(kind, "get_columns"):
        return PolarsTable(X)
    if library == "pyarrow" and hasattr(kind, "column_names"):
        return ArrowTable(X)
    if hasattr(X, "collect") or hasattr(X, "columns"):
        import narwhals

        frame = narwhals.from_native(X, pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            raise ValueError("X is a lazy frame: collect it first.")
        if isinstance(frame, narwhals.DataFrame):
            return ArrowTable(frame.to_arrow())
    return None


def as_column(values: Any) -> Any:
    """Return a series or a sequence as a column."""
    kind: Any = type(values)
    library = _library(kind)
    if library == "pandas" and hasattr(kind, "dtype"):
        return _from_pandas(getattr(values, "array", values))
    if library == "polars" and hasattr(kind, "dtype"):
        return _from_polars(values)
    if library == "pyarrow" and hasattr(kind, "type"):
        return _from_arrow(values)
    return as_ndarray(values)


def as_ndarray(values: Any) -> Array:
    """Return any array-like in NumPy. Text stays in objects, and masked cells become missing."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        return np.array(values, dtype=object)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows must all have the same length: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(COMPLEX)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # NumPy would spell out the numbers and NaNs.
    may_be_masked = hasattr(type(values), "filled")  # Asked first, as numpy.ma is slow to load.
    if may_be_masked and np.ma.is_masked(values):
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(values), gap, array)
    return array


def _array_of(series: Any) -> Any:
    """Return the array that holds a pandas series. `Series.values` would drop a time zone."""
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    return series.array


def _from_pandas(array: Any) -> Any:
    """Return the values of a pandas column as a NumPy array, an Arrow array or `Coded`."""
    if type(array) is np.ndarray:
        if array.dtype.kind == "c":
            raise ValueError(COMPLEX)
        return array
    dtype = array.dtype
    if dtype.name == "category":
        return Coded(array.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if _suits_arrow(dtype):
        import pyarrow as pa

        with suppress(pa.ArrowException):
            return _from_arrow(pa.array(array))
    return as_ndarray(array)


def _suits_arrow(dtype: Any) -> bool:
    """Return whether a pandas type, such as nullable integers, is best read through Arrow."""
    is_numpy = hasattr(dtype, "fields")
    is_sparse = hasattr(dtype, "fill_value")
    is_read_as_objects = type(dtype).__name__.startswith(("Numpy", "Period", "Interval"))
    return not (is_numpy or is_sparse or is_read_as_objects)


def _from_polars(series: Any) -> Any:
    dtype = series.dtype
    if dtype.is_object() or (_is_primitive(dtype) and not series.null_count()):
        return series.to_numpy()
    if "Int128" in str(dtype):  # Arrow has no such integers, alone or in lists.
        return np.fromiter(series.to_list(), object, len(series))
    return _from_arrow(series.to_arrow())


def _from_arrow(column: Any) -> Any:
    from posteriori.tables.columns import arrow

    return arrow.plain(column)


def _is_primitive(dtype: Any) -> bool:
    """Return whether a Polars type is a number that NumPy has too."""
    return bool(dtype.is_float() or (dtype.is_integer() and "128" not in type(dtype).__name__))


@lru_cache(maxsize=64)
def _library(kind: type) -> str:
    """Return the frame library that a class, or a class that it extends, comes from, or ""."""
    homes = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow") if name in homes), "")
