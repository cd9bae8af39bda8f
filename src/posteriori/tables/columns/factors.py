"""A column as integer codes and distinct levels.

A column is a 1-D NumPy array, an Arrow array or `Coded`, here and throughout the package.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from posteriori.tables.batch import Array

COMPLEX = "Complex data not supported: use the real and imaginary parts as separate columns."
SMALL_CODES = 1024  # Non-negative integers under this serve as their own codes.
_FEW = 2000  # Up to this many cells, sorting or a dict is quicker than loading Arrow.
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


@dataclass(frozen=True)
class Coded:
    """A column of a categorical type: cell i is `values[codes[i]]`, or missing at -1."""

    codes: Array
    values: list[Any]
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.values, self.ordered)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter([*self.values, None], object)[self.codes]


def is_missing(cell: Any) -> bool:
    """Whether an object is None, NaN, empty text or one of pandas' marks for a gap."""
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def count_own_codes(values: Array) -> int:
    """How many levels these need as their own codes, or 0 if they cannot serve as codes."""
    dtype = values.dtype
    if dtype.kind not in "iu" or not dtype.isnative or not values.size:
        return 0
    # Read as unsigned, negatives are huge, so one pass checks both ends.
    top = int(np.maximum.reduce(values.view(_UNSIGNED[dtype.itemsize]), axis=None))
    return top + 1 if top < (128 if dtype.itemsize == 1 else SMALL_CODES) else 0


def factorise(column: Any) -> tuple[Array, Array]:
    """Codes, -1 for None, NaN or empty text, and levels: numbers, or objects if any is text."""
    if isinstance(column, Coded):
        return relevel(column.codes, column.values)
    if not isinstance(column, np.ndarray):
        return _from_arrow(column)
    if n_levels := count_own_codes(column):
        return column.view(f"i{column.itemsize}"), np.arange(n_levels, dtype=column.dtype)
    if column.dtype.kind in "OT":
        return _from_objects(column.astype(object, copy=False))
    if len(column) <= _FEW:
        levels, codes = np.unique(column, return_inverse=True)
    else:
        codes, levels = _distinct(column)
    return _tidy(codes, levels)


def relevel(codes: Array, values: list[Any]) -> tuple[Array, Array]:
    """Codes and levels, given a value for each old code. Values may repeat or be missing."""
    if set(map(type, values)) == {str} and all(values) and len(set(values)) == len(values):
        return codes, np.array(values, object)
    values = [_plain(value) for value in values]
    textual = any(isinstance(value, str) for value in values)
    if textual:
        values = [None if value is None else str(value) for value in values]
    levels = [value for value in dict.fromkeys(values) if value is not None]
    if len(levels) < len(values):
        position = {value: index for index, value in enumerate(levels)}
        codes = recode(codes, np.array([position.get(value, -1) for value in values]))
    return codes, np.array(levels, dtype=object if textual else None)


def recode(codes: Array, new: Array) -> Array:
    """`new[codes]`, with -1 staying -1."""
    return np.concatenate([new, [-1]]).astype(np.int64).take(codes)


def _tidy(codes: Array, levels: Array) -> tuple[Array, Array]:
    """Drop missing levels, and merge those whose bytes differ while their values do not."""
    kind = levels.dtype.kind
    if kind in "biu":
        return codes, levels
    if kind in "Mm":
        return relevel(codes, np.where(np.isnat(levels), "", levels.astype(str)).tolist())
    if kind != "f":
        return relevel(codes, levels.tolist())
    levels, new = np.unique(levels, return_inverse=True)
    present = ~np.isnan(levels)
    return recode(codes, np.where(present[new], new, -1)), levels[present]


def _distinct(values: Array) -> tuple[Array, Array]:
    from posteriori.tables.columns import arrow

    encoded = arrow.from_fixed_width(values).dictionary_encode()
    found = encoded.dictionary
    return arrow.to_numpy(encoded.indices), np.frombuffer(
        found.buffers()[1], values.dtype, len(found)
    )


def _from_objects(column: Array) -> tuple[Array, Array]:
    if len(column) > _FEW // 2 and len(set(map(id, column[:128]))) < 112:
        # A few objects repeated, as pandas holds labels: group by address, then look at each once.
        codes, addresses = _distinct(np.frombuffer(column.tobytes(), np.intp))
        # Codes count up as objects first appear, so this stretch has every one of them.
        early = codes[: codes.argmax() + 1]
        example = np.empty(len(addresses), np.intp)
        example[early] = np.arange(len(early))
        return relevel(codes, column[example].tolist())
    cells, position = column.tolist(), defaultdict[Any, int](count().__next__)
    try:
        codes = np.fromiter(map(position.__getitem__, cells), np.int64, len(cells))
    except TypeError as error:
        raise TypeError(f"Each argument must be a string or a number; found {error}") from None
    return relevel(codes, list(position))


def _from_arrow(column: Any) -> tuple[Array, Array]:
    import pyarrow as pa

    from posteriori.tables.columns import arrow

    column = arrow.plain(column)
    if isinstance(column.type, pa.BaseExtensionType):
        column = arrow.whole(column).storage
    if pa.types.is_nested(column.type):
        raise TypeError(f"Each argument must be a string or a number; found {column.type}")
    if arrow.is_number(column) and not column.null_count:
        return factorise(arrow.to_numpy(column))
    if column.null_count == len(column):
        return np.full(len(column), -1), np.empty(0, dtype=object)
    encoded = arrow.whole(column.dictionary_encode())
    codes, levels = encoded.indices, encoded.dictionary
    if not pa.types.is_signed_integer(codes.type):
        codes = codes.cast(pa.int32())
    if arrow.is_number(levels) and not levels.null_count:
        return _tidy(arrow.to_numpy(codes, -1), arrow.to_numpy(levels))
    return relevel(arrow.to_numpy(codes, -1), levels.to_pylist())


def _plain(value: Any) -> Any:
    """A cell as text, a number, or None when it is missing."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")  # Finer ones would become integers.
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if is_missing(value):
        return None
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Complex) and not isinstance(value, Real):
        raise ValueError(COMPLEX)
    if isinstance(value, Number):
        return float(value) if value == value else None  # type: ignore[arg-type]
    if isinstance(value, dict | list | set | np.ndarray):
        raise TypeError(f"Each argument must be a string or a number, not {type(value).__name__}")
    return str(value)
