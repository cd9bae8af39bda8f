"""Standardising columns, and taming their tails."""

import math

from posteriori.kernels.compiler import OutMatrix, Rows, Vector, kernel
from posteriori.kernels.elementary import log1p
from posteriori.kernels.lanes import WIDE, every, load, select, spread, sqrt, store
from posteriori.kernels.tiles import read_tile, scratch

# Farther than this is as far as can be, and its square still fits in float64.
FARTHEST = 1e100


@kernel
def warp_rows(
    rows: Rows, centres: Vector, widths: Vector, asinh: bool, gains: Vector, out: OutMatrix
) -> bool:
    """out[j, i] = gains[j] * f((rows[i, j] - centres[j]) / widths[j]); f is asinh if `asinh`.

    NaN stays NaN. Returns whether no cell was infinite.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    infinite = spread(0.0, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        for j in range(width):
            x = load(tile, (j, 0), WIDE, WIDE)
            infinite = select(x == math.inf, 1.0, select(x == -math.inf, 1.0, infinite))
            z = (x - centres[j]) * (1.0 / widths[j])
            size = select(z > 0.0, z, 0.0 - z)
            size = select(size > FARTHEST, FARTHEST, size)
            if asinh:  # log(z + sqrt(z^2 + 1)), rearranged so that a small z keeps its digits.
                size = log1p(size + size * size / (sqrt(size * size + 1.0) + 1.0))
            store(out, (j, start), select(z > 0.0, size, 0.0 - size) * gains[j], count)
    return bool(every(infinite == 0.0))
