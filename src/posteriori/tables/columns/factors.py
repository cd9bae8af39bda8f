"""A column as integer codes and distinct levels, like a factor in R.

Cell i is `levels[codes[i]]`, or is missing where its code is -1. Levels are numbers or, if any
cell is text, an object array of texts.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from posteriori.tables.batch import Array

COMPLEX = "Complex data not supported: use the real and imaginary parts as separate columns."

# Integers from 0 to under this are their own codes, which saves a pass and leaves unused levels.
_MAX_OWN_LEVELS = 1024
# Up to these many cells, sorting numbers or putting objects in a dict is quicker than Arrow.
_MAX_SORTED_CELLS = 2000
_MAX_DICT_CELLS = 1000
# Objects are first grouped by address if the first cells show that the same ones recur.
_CELLS_PROBED_FOR_REPEATS = 128
_MAX_PROBED_ADDRESSES = 111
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
    """Return whether an object is None, NaN, empty text or one of pandas' marks for a gap."""
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def count_own_codes(values: Array) -> int:
    """Return how many levels these integers need as their own codes, or 0 if they cannot be."""
    dtype = values.dtype
    if dtype.kind not in "iu" or not dtype.isnative or not values.size:
        return 0
    # Read as unsigned, negatives are huge, so one pass checks both ends.
    largest = int(np.maximum.reduce(values.view(_UNSIGNED[dtype.itemsize]), axis=None))
    max_levels = 128 if dtype.itemsize == 1 else _MAX_OWN_LEVELS  # Codes are signed.
    return largest + 1 if largest < max_levels else 0


def count_levels(codes: Array, n_levels: int) -> Array:
    """Return how many cells hold each level."""
    return np.bincount(np.add(codes, 1, dtype=np.intp), minlength=n_levels + 1)[1:]


def factorise(column: Any) -> tuple[Array, Array]:
    """Return a column's codes and levels. None, NaN and empty text get the code -1."""
    if isinstance(column, Coded):
        return relevel(column.codes, column.values)
    if not isinstance(column, np.ndarray):
        return _factorise_arrow(column)
    if n_levels := count_own_codes(column):
        return column.view(f"i{column.itemsize}"), np.arange(n_levels, dtype=column.dtype)
    if column.dtype.kind in "OT":
        return _factorise_objects(column.astype(object, copy=False))
    if len(column) <= _MAX_SORTED_CELLS:
        levels, codes = np.unique(column, return_inverse=True)
    else:
        codes, levels = _factorise_bytes(column)
    return _tidy(codes, levels)


def relevel(codes: Array, values: list[Any]) -> tuple[Array, Array]:
    """Return codes and levels, given a value for each old code. Values may repeat or be missing."""
    are_texts = set(map(type, values)) == {str} and all(values)
    if are_texts and len(set(values)) == len(values):
        return codes, np.array(values, object)
    values = [_as_level(value) for value in values]
    has_text = any(isinstance(value, str) for value in values)
    if has_text:
        values = [None if value is None else str(value) for value in values]
    levels = [value for value in dict.fromkeys(values) if value is not None]
    if len(levels) < len(values):
        code_of = {level: code for code, level in enumerate(levels)}
        codes = recode(codes, np.array([code_of.get(value, -1) for value in values]))
    return codes, np.array(levels, dtype=object if has_text else None)


def recode(codes: Array, new: Array) -> Array:
    """Return `new[codes]`, with -1 staying -1."""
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


def _factorise_bytes(values: Array) -> tuple[Array, Array]:
    """Return codes and levels, in order of appearance, by hashing each element's bytes."""
    from posteriori.tables.columns import arrow

    encoded = arrow.from_fixed_width(values).dictionary_encode()
    distinct = encoded.dictionary
    levels = np.frombuffer(distinct.buffers()[1], values.dtype, len(distinct))
    return arrow.to_numpy(encoded.indices), levels


def _factorise_objects(column: Array) -> tuple[Array, Array]:
    if len(column) > _MAX_DICT_CELLS:
        n_addresses = len(set(map(id, column[:_CELLS_PROBED_FOR_REPEATS])))
        if n_addresses <= _MAX_PROBED_ADDRESSES:
            return _factorise_by_address(column)
    return _factorise_by_value(column)


def _factorise_by_value(column: Array) -> tuple[Array, Array]:
    cells = column.tolist()
    code_of = defaultdict[Any, int](count().__next__)  # Each new cell gets the next code.
    try:
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
    except TypeError as error:
        raise TypeError(f"Each argument must be a string or a number; found {error}") from None
    return relevel(codes, list(code_of))


def _factorise_by_address(column: Array) -> tuple[Array, Array]:
    """Return codes and levels, looking only once at an object that many cells point to."""
    codes, addresses = _factorise_bytes(np.frombuffer(column.tobytes(), np.intp))
    # Codes count up as objects first appear, so the rows up to the highest code have them all.
    first_codes = codes[: codes.argmax() + 1]
    row_of_code = np.empty(len(addresses), np.intp)
    row_of_code[first_codes] = np.arange(len(first_codes))
    value_codes, levels = _factorise_by_value(column[row_of_code])
    return recode(codes, value_codes), levels


def _factorise_arrow(column: Any) -> tuple[Array, Array]:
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
    codes = encoded.indices
    levels = encoded.dictionary
    if not pa.types.is_signed_integer(codes.type):
        codes = codes.cast(pa.int32())
    if arrow.is_number(levels) and not levels.null_count:
        return _tidy(arrow.to_numpy(codes, -1), arrow.to_numpy(levels))
    return relevel(arrow.to_numpy(codes, -1), levels.to_pylist())


def _as_level(value: Any) -> Any:
    """Return a cell as text, a number, or None when it is missing."""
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
