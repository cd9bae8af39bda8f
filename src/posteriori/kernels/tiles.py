"""Turning a few rows on their side, so that each lane works on one row."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from posteriori.kernels.compiler import Array, step, unsigned
from posteriori.kernels.lanes import (
    CELL_BYTES,
    LINE,
    WIDE,
    load,
    load_column,
    prefetch,
    spread,
    store,
    transpose,
)


@intrinsic  # type: ignore[untyped-decorator]
def scratch(typing: Any, height: Any, width: Any) -> Any:
    """Return an empty matrix that starts on a cache line, as a load across two costs double."""
    matrix = types.float64[:, ::1]

    def emit(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        cell_bytes = context.get_constant(types.intp, CELL_BYTES)
        row_bytes = builder.mul(shape[1], cell_bytes)
        all_bytes = builder.mul(shape[0], row_bytes)
        memory = context.nrt.meminfo_alloc_aligned(builder, all_bytes, LINE * CELL_BYTES)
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
    if rows.strides[0] == CELL_BYTES or count == 1:  # Each column's cells are neighbours already.
        # A narrow tile is soon finished, so memory is asked for more tiles ahead.
        tiles_ahead = 8 if width <= 64 else 2
        ahead = start + WIDE * tiles_ahead
        for j in range(width):
            for i in range(0, WIDE, LINE):
                prefetch(rows, (ahead + i, j))
            store(tile, (j, 0), load(rows, (start, j), WIDE, count), WIDE)
        return
    if count == WIDE and rows.strides[1] == CELL_BYTES and width >= LINE:
        for i in range(0, WIDE, LINE):
            for j in range(0, width, LINE):
                for line in range(LINE):  # A square's worth of the next tile, in memory's order.
                    prefetch(rows, (start + WIDE + i, (j + line) * LINE))
                left = min(j, width - LINE)  # The last square overlaps its neighbour.
                transpose(rows, (start + i, left), tile, (left, i))
        return
    if count == WIDE:
        for j in range(width):
            for i in range(0, WIDE, LINE):
                store(tile, (j, i), load_column(rows, (start + i, j)), LINE)
        return
    for j in range(width):
        store(tile, (j, 0), spread(0.0, WIDE), WIDE)
        for i in range(count):
            tile[j, i] = rows[unsigned(start + i), j]


@step
def write_tile(tile: Array, start: int, count: int, rows: Array) -> None:
    """rows[start + i, j] = tile[j, i] for `count` rows."""
    width = rows.shape[1]
    if count == WIDE and width >= LINE:
        for i in range(0, WIDE, LINE):
            for j in range(0, width, LINE):
                left = min(j, width - LINE)
                transpose(tile, (left, i), rows, (start + i, left))
        return
    for j in range(width):
        if count == WIDE:  # A loop of a known length is unrolled.
            for i in range(WIDE):
                rows[unsigned(start + i), j] = tile[j, i]
        else:
            for i in range(count):
                rows[unsigned(start + i), j] = tile[j, i]
