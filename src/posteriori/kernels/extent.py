"""Holding cells near their columns' range, and compressing the extreme ones."""

import math

from posteriori.kernels.compiler import Matrix, OutMatrix, OutVector, Rows, kernel
from posteriori.kernels.elementary import log1p, maximum
from posteriori.kernels.lanes import WIDE, every, load, select, spread, store
from posteriori.kernels.tiles import read_tile, scratch

# A larger excess is as far as can be. Only an infinite cell has an infinite one.
MOST_EXCESS = 1e3
MOST_RATIO = 1e300  # Within the domain of `log1p`.


@kernel
def hold_rows(
    rows: Rows, ends: Matrix, margin: float, knots: Matrix, out: OutMatrix, excess: OutVector
) -> None:
    """Write out[j, i] from rows[i, j], and the largest excess among each row's cells.

    ends[j] is a column's lowest and highest value, and then the span of each of these ends. A
    cell's excess is its distance beyond an end, in spans, and it is held to `margin` of them.
    knots[j] is a low knot, a high knot and a scale. A distance d beyond a knot becomes
    scale * log(1 + d / scale). NaN stays NaN, and a column whose ends are NaN has none.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        largest = spread(0.0, WIDE)
        infinite = spread(0.0, WIDE)
        for j in range(width):
            x = load(tile, (j, 0), WIDE, WIDE)
            infinite = select(maximum(x, 0.0 - x) == math.inf, math.inf, infinite)
            largest = maximum((ends[j, 0] - x) * (1.0 / ends[j, 2]), largest)
            largest = maximum((x - ends[j, 1]) * (1.0 / ends[j, 3]), largest)

            lowest = ends[j, 0] - margin * ends[j, 2]
            highest = ends[j, 1] + margin * ends[j, 3]
            x = select(x > highest, highest, select(lowest - x > 0.0, lowest, x))

            beyond = maximum(maximum(x - knots[j, 1], knots[j, 0] - x), spread(0.0, WIDE))
            if not every(beyond == 0.0):
                ratio = beyond * (1.0 / knots[j, 2])
                shrunk = log1p(select(ratio > MOST_RATIO, MOST_RATIO, ratio)) * knots[j, 2]
                moved = select(x > knots[j, 1], shrunk + knots[j, 1], knots[j, 0] - shrunk)
                x = select(beyond > 0.0, moved, x)
            store(out, (j, start), x, count)
        largest = select(largest > MOST_EXCESS, MOST_EXCESS, largest)
        store(excess, (start,), largest + infinite, count)
