"""Holding cells near their columns' range, and compressing the extreme ones."""

import math

from posteriori.kernels.compiler import Matrix, OutMatrix, OutVector, Rows, kernel
from posteriori.kernels.elementary import log1p, maximum
from posteriori.kernels.lanes import WIDE, every, load, select, spread, store
from posteriori.kernels.tiles import read_tile, scratch

# A finite cell's excess is capped here, so that an infinite excess always means an infinite cell.
MOST_EXCESS = 1e3
MOST_RATIO = 1e300  # Keeps a distance over its scale within the domain of `log1p`.


@kernel
def hold_rows(
    rows: Rows, ends: Matrix, margin: float, knots: Matrix, out: OutMatrix, excess: OutVector
) -> None:
    """Write the held and compressed rows[i, j] to out[j, i], and each row's largest excess.

    ends[j] is a column's lowest and highest value, and then the span of each of these ends. A
    cell's excess is its distance beyond an end, in spans, and it is held to `margin` of them.
    knots[j] is a low knot, a high knot and a scale. A distance d beyond a knot becomes
    scale * log(1 + d / scale). NaN stays NaN, and a column whose ends are NaN is not held.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    zeros = spread(0.0, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        largest_excess = zeros
        infinities = zeros  # Infinite for a row that has an infinite cell.
        for j in range(width):
            x = load(tile, (j, 0), WIDE, WIDE)
            magnitude = maximum(x, 0.0 - x)
            infinities = select(magnitude == math.inf, math.inf, infinities)

            # Measure the excess, and hold the cell. Lanes have no "<", only ">".
            lowest = ends[j, 0]
            highest = ends[j, 1]
            low_span = ends[j, 2]
            high_span = ends[j, 3]
            largest_excess = maximum((lowest - x) * (1.0 / low_span), largest_excess)
            largest_excess = maximum((x - highest) * (1.0 / high_span), largest_excess)
            floor = lowest - margin * low_span
            ceiling = highest + margin * high_span
            x = select(x > ceiling, ceiling, select(floor - x > 0.0, floor, x))

            # Compress it. Usually no row needs that, and the logarithm is spared.
            low_knot = knots[j, 0]
            high_knot = knots[j, 1]
            beyond = maximum(maximum(x - high_knot, low_knot - x), zeros)
            if not every(beyond == 0.0):
                scale = knots[j, 2]
                ratio = beyond * (1.0 / scale)
                shortened = log1p(select(ratio > MOST_RATIO, MOST_RATIO, ratio)) * scale
                compressed = select(x > high_knot, shortened + high_knot, low_knot - shortened)
                x = select(beyond > 0.0, compressed, x)
            store(out, (j, start), x, count)
        largest_excess = select(largest_excess > MOST_EXCESS, MOST_EXCESS, largest_excess)
        store(excess, (start,), largest_excess + infinities, count)
