"""Converting between Arrow and NumPy through their buffers.

PyArrow's own conversions import pandas when it is installed, which takes longer than a whole run
on a small file.
"""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from posteriori.tables.batch import Array

# The positions of an Arrow array's buffers: which cells are not null, and the values.
_VALIDITY = 0
_VALUES = 1


def whole(column: Any) -> Any:
    """Return the column as one contiguous Arrow array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def plain(column: Any) -> Any:
    """Return the column in a type that Arrow's functions accept."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_extension(column)
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(column))
    return column


def _plain_extension(column: Any) -> Any:
    name = column.type.extension_name
    if name == "arrow.json":  # It keeps its type, by which it is later known to be nested.
        return column
    storage = whole(column).storage
    if name == "arrow.uuid":
        return from_strings(str(UUID(bytes=cell)) if cell else "" for cell in storage.to_pylist())
    if name == "arrow.bool8":
        return storage.cast(pa.bool_())
    return plain(storage)


def list_length(column: Any) -> int:
    """Return the length that all the lists in a column of numeric lists have, or else 0."""
    kind = column.type
    if not pa.types.is_nested(kind) or not hasattr(kind, "value_type"):
        return 0
    if not (pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)):
        return 0
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size)
    lengths = whole(column).value_lengths().drop_null().unique()
    return int(lengths[0].as_py()) if len(lengths) == 1 else 0


def to_matrix(column: Any, length: int) -> Array:
    """Return lists of this length as rows, with NaN for nulls. Without nulls, it is a view."""
    array = whole(column)
    present = to_numpy(array.flatten()).reshape(-1, length)
    if not array.null_count:
        return present
    matrix = np.full((len(array), length), np.nan)
    matrix[_bits(array, _VALIDITY)] = present
    return matrix


def is_number(column: Any) -> bool:
    kind = column.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def is_string(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def to_numpy(column: Any, missing: float = np.nan) -> Array:
    """Return numbers or truth values, with `missing` for nulls. Without nulls, it is a view."""
    array = whole(column)
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if pa.types.is_boolean(array.type):
        values = _bits(array, _VALUES)
    else:
        # Arrow's names for integers, int and uint, begin with NumPy's letters for them.
        letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
        dtype = np.dtype(f"{letter}{array.type.byte_width}")
        data = array.buffers()[_VALUES] or b""
        values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    if array.null_count:
        return np.where(_bits(array, _VALIDITY), values, missing)
    return values


def from_numpy(values: Array, valid: Array | None = None) -> Any:
    """Return a 1-D array as an Arrow array, null wherever `valid` is false."""
    if valid is None and values.dtype.kind == "O":
        valid = np.array([value is not None for value in values], dtype=bool)
    mask = None if valid is None else _packed(valid)
    if values.dtype.kind not in "biuf":
        return from_strings(map(str, values.tolist()), mask)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _packed(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [mask, data])


def from_strings(texts: Iterable[str], mask: Any = None) -> Any:
    """Return an Arrow array of these texts. `mask` is its validity buffer."""
    encoded = [text.encode(errors="replace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [mask, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def from_fixed_width(values: Array) -> Any:
    """Return each element's bytes as one opaque value, which is enough to find equal ones."""
    data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    kind = pa.uint64() if values.itemsize == 8 else pa.binary(values.itemsize)
    return pa.Array.from_buffers(kind, len(values), [None, data])


def from_codes(codes: Array, levels: Iterable[str]) -> Any:
    """Return an Arrow array of a categorical type, which is null where the code is -1."""
    indices = from_numpy(codes.astype(np.int32), valid=codes >= 0)
    return pa.DictionaryArray.from_arrays(indices, from_strings(levels))


def take_or_null(values: Any, positions: Array) -> Any:
    """Return the Arrow values at these positions, and null where the position is -1."""
    return values.take(from_numpy(positions, valid=positions >= 0))


def null_unless(column: Any, valid: Array) -> Any:
    """Return the column with null wherever `valid` is false."""
    return column.take(from_numpy(np.arange(len(column)), valid))


def _packed(flags: Array) -> Any:
    """Return flags as an Arrow buffer, which has eight to a byte."""
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(array: Any, buffer: int) -> Array:
    """Return the flags in one of an array's buffers."""
    whole_bytes, start = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[whole_bytes:]
    return np.unpackbits(packed, count=start + len(array), bitorder="little")[start:].view(bool)
