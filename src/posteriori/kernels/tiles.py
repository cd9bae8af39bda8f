"""Turning a few rows on their side, so that each lane works on one row."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from posteriori.kernels.compiler import Array, step
from posteriori.kernels.lanes import WIDE, load, prefetch, store, transpose

_CACHE_LINE_BYTES = 64


@intrinsic  # type: ignore[untyped-decorator]
def scratch(typing: Any, height: Any, width: Any) -> Any:
    """Return an empty matrix that starts on a cache line, as a load across two costs double."""
    matrix = types.float64[:, ::1]

    def emit(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        cell_bytes = context.get_constant(types.intp, 8)
        row_bytes = builder.mul(shape[1], cell_bytes)
        all_bytes = builder.mul(shape[0], row_bytes)
        memory = context.nrt.meminfo_alloc_aligned(builder, all_bytes, _CACHE_LINE_BYTES)
        cgutils.guard_memory_error(context, builder, memory)
        array = context.make_array(matrix)(context, builder)
        context.populate_array(
            array,
            data=builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type),
            shape=shape,
            strides=[row_bytes, cell_bytes],
            itemsize=cell_bytes,
            meminfo=memory,
        )
        return array._getvalue()

    return matrix(types.intp, types.intp), emit


@step
def read_tile(rows: Array, start: int, count: int, tile: Array) -> None:
    """tile[j, i] = rows[start + i, j] for `count` rows; other lanes are 0."""
    width = rows.shape[1]
    if rows.strides[0] == 8 or count == 1:
        ahead = start + WIDE * (8 if width <= 64 else 2)
        for j in range(width):
            for line in range(0, WIDE, 8):
                prefetch(rows, (ahead + line, j))
            store(tile, (j, 0), load(rows, (start, j), WIDE, count), WIDE)
        return
    done = 0
    if count < WIDE:
        for j in range(width):
            store(tile, (j, 0), load(tile, (j, 0), WIDE, 0), WIDE)
    elif rows.strides[1] == 8 and width >= 8:
        done = width
        for i in range(0, WIDE, 8):
            for j in range(0, width, 8):
                left = min(j, width - 8)  # The last square overlaps its neighbour.
                for line in range(8):
                    prefetch(rows, (start + WIDE + i, j * 8 + line * 8))
                transpose(rows, (start + i, left), tile, (left, i))
    for j in range(done, width):
        for i in range(count):
            tile[j, i] = rows[np.uintp(start + i), j]


@step
def write_tile(tile: Array, start: int, count: int, rows: Array) -> None:
    """rows[start + i, j] = tile[j, i] for `count` rows."""
    width = rows.shape[1]
    if count == WIDE and width >= 8:
        for i in range(0, WIDE, 8):
            for j in range(0, width, 8):
                left = min(j, width - 8)
                transpose(tile, (left, i), rows, (start + i, left))
        return
    for j in range(width):
        for i in range(count):
            rows[np.uintp(start + i), j] = tile[j, i]
