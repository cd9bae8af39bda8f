"""Turning a few rows on their side, so that each lane works on one row."""

import numpy as np
from numba import njit

from posteriori.kernels.compiler import Array, step
from posteriori.kernels.lanes import WIDE, load, prefetch, store, transpose


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def scratch(height: int, width: int) -> Array:
    """Working space that starts on a cache line, since a load across two lines costs double."""
    flat = np.empty(height * width + 8)
    skip = -(np.int64(flat.ctypes.data) // 8) % 8
    return flat[skip : skip + height * width].reshape((height, width))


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
