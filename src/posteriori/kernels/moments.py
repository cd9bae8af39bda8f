"""One pass from rows to each group's counts, means and centred scatter.

Rows are sorted into groups a chunk at a time. Each block of a group is centred on its own mean
and joined to the running totals by the pairwise update of Chan, Golub and LeVeque, so nothing
cancels however far the data lie from zero, and a constant column has exactly no scatter.

With weight n before and m in a block whose mean is d away, the mean moves by d m / (n + m), and the
scatter gains the block's own plus d d' n m / (n + m).
"""

import math

import numpy as np

from posteriori.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutStack,
    Rows,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import (
    CELL_BYTES,
    LINE,
    NARROW,
    add_up,
    every,
    load,
    prefetch,
    select,
    spread,
    sqrt,
    store,
    transpose,
)
from posteriori.kernels.tiles import scratch

ROUNDING = 2.0**-51  # The relative spread that rounding alone gives to equal values.
_BLOCK = 128  # Rows: enough to spread the cost of an update, and few enough to stay in cache.
# Up to here a row would leave most lanes idle, so the lanes run down the columns instead.
_FEW_COLUMNS = 7


@step
def _chunk_length(n_rows: int, n_groups: int) -> int:
    """Return how many rows to sort at a time: enough for about a full block of each group."""
    return min(n_rows + 1, _BLOCK * max(n_groups, 16))


@step
def _fill(matrix: Array, first_column: int, value: float) -> None:
    """matrix[:, first_column:] = value, which takes longer to compile when written so."""
    for r in range(len(matrix)):
        for j in range(first_column, matrix.shape[1]):
            matrix[r, j] = value


@step
def _gather_weights(weights: Array, order: Array, first: int, count: int, out: Array) -> None:
    """Copy a block's weights to out[0] and their square roots to out[1], if there are weights."""
    if len(weights) > 0:
        for r in range(count):
            out[0, r] = weights[order[first + r]]
            out[1, r] = math.sqrt(out[0, r])


@step
def _sort(groups: Array, weights: Array, start: int, stop: int, ends: Array, order: Array) -> None:
    """List rows in `order` by group, leaving out weight 0. Group g ends at ends[g]."""
    weighted = len(weights) > 0
    for g in range(len(ends)):
        ends[g] = 0
    for i in range(unsigned(start), unsigned(stop)):
        if not weighted or weights[i] > 0:
            ends[unsigned(groups[i])] += 1
    total = 0
    for g in range(len(ends)):
        size = ends[g]
        ends[g] = total  # The group's start, which moves to its end as its rows are listed.
        total += size
    for i in range(unsigned(start), unsigned(stop)):
        if not weighted or weights[i] > 0:
            group = unsigned(groups[i])
            order[unsigned(ends[group])] = i
            ends[group] += 1


@step
def _gather(rows: Array, order: Array, first: int, count: int, ahead: int, tile: Array) -> None:
    """Copy rows into the tile. Meanwhile fetch as many from `ahead` on, in the order of memory."""
    width = rows.shape[1]
    if rows.strides[1] == CELL_BYTES:
        for r in range(count):
            i = order[unsigned(first + r)]
            for j in range(0, width, NARROW):
                prefetch(rows, (ahead + r, j))
                prefetch(rows, (ahead + r, j + LINE))
                store(tile, (r, j), load(rows, (i, j), NARROW, width - j), NARROW)
    else:
        for j in range(width):
            for r in range(count):
                tile[r, j] = rows[order[unsigned(first + r)], j]


@step
def _centre(tile: Array, count: int, weights: Array, counts: Array, means: Array, g: int) -> bool:
    """Update group g's counts and means, and leave rows whose products are the added scatter.

    These are the block's weighted residuals, 0 where missing, and one for the move of the mean.
    `weights` holds each row's weight, then its square root. Returns whether no cell is missing.
    """
    width = means.shape[1]
    for j in range(width):
        if counts[g, j] == 0:  # Start from a cell, so that a constant column's mean is exact.
            for r in range(count):
                if not math.isnan(tile[r, j]):
                    means[g, j] = tile[r, j]
                    break
    present = spread(1.0, NARROW)
    for j in range(0, width, NARROW):
        mean = load(means, (g, j), NARROW, width - j)
        before = load(counts, (g, j), NARROW, width - j)
        added = total = spread(0.0, NARROW)
        for r in range(count):
            x = load(tile, (r, j), NARROW, NARROW)
            present = select(x == x, present, 0.0)
            added = select(x == x, added + weights[0, r], added)
            total = select(x == x, total + (x - mean) * weights[0, r], total)
        move = select(added > 0.0, total / added, 0.0)
        for r in range(count):
            x = load(tile, (r, j), NARROW, NARROW)
            store(tile, (r, j), select(x == x, (x - mean - move) * weights[1, r], 0.0), NARROW)
        share = select(added > 0.0, added / (before + added), 0.0)
        store(tile, (count, j), move * sqrt(before * share), NARROW)
        store(means, (g, j), mean + move * share, width - j)
        store(counts, (g, j), before + added, width - j)
    return bool(every(present == 1.0))


@step
def _add_squares(tile: Array, count: int, scatter: Array, g: int) -> None:
    """Add each column's sum of squares to a diagonal scatter."""
    width = scatter.shape[2]
    for j in range(0, width, NARROW):
        total = spread(0.0, NARROW)
        for r in range(count):
            x = load(tile, (r, j), NARROW, NARROW)
            total = total + x * x
        store(scatter, (g, 0, j), load(scatter, (g, 0, j), NARROW, width - j) + total, width - j)


@step
def _add_products(tile: Array, count: int, scatter: Array, g: int) -> None:
    """Add tile' tile to the lower triangle, four rows by one set of lanes at a time."""
    width = scatter.shape[2]
    for j in range(0, width, NARROW):
        for i in range(j, width, 4):
            for line in range(4):
                for cell in range(0, NARROW + 1, LINE):
                    prefetch(scatter, (g, i + line, j + cell))
            p = q = s = t = spread(0.0, NARROW)
            for r in range(count):
                x = load(tile, (r, j), NARROW, NARROW)
                p = p + x * tile[r, unsigned(i)]
                q = q + x * tile[r, unsigned(i + 1)]
                s = s + x * tile[r, unsigned(i + 2)]
                t = t + x * tile[r, unsigned(i + 3)]
            sums = (p, q, s, t)
            for line in range(min(4, width - i)):
                at = (g, i + line, j)
                store(scatter, at, load(scatter, at, NARROW, width - j) + sums[line], width - j)


@step
def _gather_columns(
    rows: Array, order: Array, first: int, count: int, ahead: int, tile: Array
) -> None:
    """As `_gather`, with a line for each column."""
    for j in range(rows.shape[1]):
        for r in range(unsigned(count)):
            tile[j, r] = rows[order[unsigned(first) + r], j]
        rows_apart = LINE if rows.strides[0] == CELL_BYTES else rows.shape[1]
        for r in range(j, count, rows_apart):
            prefetch(rows, (ahead + r, j))


@step
def _centre_columns(
    tile: Array, count: int, weights: Array, counts: Array, means: Array, g: int
) -> bool:
    """As `_centre`, for a tile with a line for each column."""
    complete = True
    for j in range(means.shape[1]):
        mean = means[g, j]
        before = counts[g, j]
        if before == 0:
            for r in range(count):
                if not math.isnan(tile[j, r]):
                    mean = tile[j, r]
                    break
        present = spread(1.0, NARROW)
        added = total = spread(0.0, NARROW)
        for r in range(0, count, NARROW):
            x = load(tile, (j, r), NARROW, count - r)
            weight = select(x == x, load(weights, (0, r), NARROW, count - r), 0.0)
            present = select(x == x, present, 0.0)
            added = added + weight
            total = total + select(x == x, x - mean, 0.0) * weight
        complete &= bool(every(present == 1.0))
        gained = add_up(added)
        move = share = 0.0
        if gained:
            move = add_up(total) / gained
            share = gained / (before + gained)
        for r in range(0, count, NARROW):
            x = load(tile, (j, r), NARROW, NARROW)
            root_weight = load(weights, (1, r), NARROW, count - r)
            store(tile, (j, r), select(x == x, (x - mean - move) * root_weight, 0.0), NARROW)
        tile[j, count] = move * math.sqrt(before * share)
        means[g, j] = mean + move * share
        counts[g, j] = before + gained
    return complete


@step
def _add_column_products(tile: Array, count: int, scatter: Array, g: int) -> None:
    """Add tile tile' to the scatter, or only its diagonal, for a tile with a line a column."""
    diagonal = scatter.shape[1] == 1
    for i in range(scatter.shape[2]):
        for j in range(i if diagonal else 0, i + 1):
            total = spread(0.0, NARROW)
            for r in range(0, count, NARROW):
                column_i = load(tile, (i, r), NARROW, count - r)
                column_j = load(tile, (j, r), NARROW, count - r)
                total = total + column_i * column_j
            if diagonal:
                scatter[g, 0, j] += add_up(total)
            else:
                scatter[g, i, j] += add_up(total)
                scatter[g, j, i] = scatter[g, i, j]


@step
def _mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper, by whole squares where they fit."""
    width = len(matrix)
    for top in range(0, width, LINE):
        in_squares = top if top + LINE <= width else 0  # How many columns.
        for j in range(0, in_squares, LINE):
            transpose(matrix, (top, j), matrix, (j, top))
        for i in range(top, min(top + LINE, width)):
            for j in range(in_squares, i):
                matrix[j, i] = matrix[i, j]


def accumulate(
    rows: Rows,
    groups: Indices,
    weights: Vector,
    sizes: OutIndices,
    counts: OutMatrix,
    means: OutMatrix,
    scatter: OutStack,
) -> bool:
    """Add rows to the running totals, skipping NaN cells. Returns whether there were none.

    `scatter` is (groups, columns, columns), with 1 in the first place to pool the groups, or 1 in
    the second to keep only diagonals.
    """
    chosen = accumulate_narrow if rows.shape[1] <= _FEW_COLUMNS else accumulate_wide
    return chosen(rows, groups, weights, sizes, counts, means, scatter)


@kernel
def accumulate_narrow(
    rows: Rows,
    groups: Indices,
    weights: Vector,
    sizes: OutIndices,
    counts: OutMatrix,
    means: OutMatrix,
    scatter: OutStack,
) -> bool:
    """`accumulate` for a few columns. The lanes run down each column."""
    n_rows = len(rows)
    n_groups = len(counts)
    chunk = _chunk_length(n_rows, n_groups)
    ends = np.empty(n_groups, np.int64)
    order = np.empty(chunk, np.uintp)
    tile = scratch(_FEW_COLUMNS, _BLOCK + NARROW)
    block_weights = scratch(2, _BLOCK)
    _fill(block_weights, 0, 1.0)
    complete = True
    for start in range(0, n_rows, chunk):
        _sort(groups, weights, start, min(start + chunk, n_rows), ends, order)
        for g in range(n_groups):
            matrix = min(g, len(scatter) - 1)
            for first in range(ends[g - 1] if g else 0, ends[g], _BLOCK):
                count = min(_BLOCK, ends[g] - first)
                sizes[g] += count
                _gather_weights(weights, order, first, count, block_weights)
                _gather_columns(rows, order, first, count, start + chunk + first, tile)
                complete &= _centre_columns(tile, count, block_weights, counts, means, g)
                _add_column_products(tile, count + 1, scatter, matrix)
    return complete


@kernel
def accumulate_wide(
    rows: Rows,
    groups: Indices,
    weights: Vector,
    sizes: OutIndices,
    counts: OutMatrix,
    means: OutMatrix,
    scatter: OutStack,
) -> bool:
    """`accumulate` for many columns. The lanes run along each row."""
    n_rows, width = rows.shape
    n_groups = len(counts)
    diagonal = scatter.shape[1] == 1
    chunk = _chunk_length(n_rows, n_groups)
    ends = np.empty(n_groups, np.int64)
    order = np.empty(chunk, np.uintp)
    # A diagonal reads its tile only once more, so a wide tile is kept within the fastest cache.
    block = _BLOCK // 4 if diagonal and width >= 64 else _BLOCK
    padded_width = (width + NARROW - 1) // NARROW * NARROW
    if width > 32:
        padded_width += LINE  # A spare line keeps the rows from sharing the same cache sets.
    tile = scratch(block + 1, padded_width)
    _fill(tile, width, 0.0)
    block_weights = scratch(2, block)
    _fill(block_weights, 0, 1.0)
    complete = True
    for start in range(0, n_rows, chunk):
        _sort(groups, weights, start, min(start + chunk, n_rows), ends, order)
        for g in range(n_groups):
            matrix = min(g, len(scatter) - 1)
            for first in range(ends[g - 1] if g else 0, ends[g], block):
                count = min(block, ends[g] - first)
                sizes[g] += count
                _gather_weights(weights, order, first, count, block_weights)
                _gather(rows, order, first, count, start + chunk + first, tile)
                complete &= _centre(tile, count, block_weights, counts, means, g)
                if diagonal:
                    _add_squares(tile, count + 1, scatter, matrix)
                else:
                    _add_products(tile, count + 1, scatter, matrix)
    if not diagonal:
        for g in range(len(scatter)):
            _mirror(scatter[g])
    return complete


@kernel
def floored_variances(
    counts: Matrix, means: Matrix, squares: Matrix, unbiased: bool, floor: float, out: OutMatrix
) -> bool:
    """Write each cell's variance, plus `floor` times its column's where it is only rounding.

    Returns False, leaving `out` unfinished, if that is not all the repair they need: if a cell has
    too few rows, a constant cell has gaps, or a whole column or group is constant.
    """
    n_groups, width = counts.shape
    lost_degrees = 1.0 if unbiased else 0.0
    n_varying = np.zeros(n_groups)
    for j in range(width):
        total = shift = scatter = 0.0
        for g in range(n_groups):
            if counts[g, j] <= lost_degrees:
                return False
            total += counts[g, j]
            shift += (means[g, j] - means[0, j]) * counts[g, j]
        mean = means[0, j] + shift / total
        for g in range(n_groups):
            scatter += squares[g, j] + (means[g, j] - mean) ** 2 * counts[g, j]
        if not scatter > (ROUNDING * mean) ** 2 * total:
            return False
        for g in range(n_groups):
            out[g, j] = squares[g, j] / (counts[g, j] - lost_degrees)
            if squares[g, j] > (ROUNDING * means[g, j]) ** 2 * counts[g, j]:
                n_varying[g] += 1
                continue
            for other in range(width):
                if counts[g, other] > counts[g, j]:  # The constant cell has gaps.
                    return False
            out[g, j] += floor * scatter / total
    for count in n_varying:  # noqa: SIM110 (Numba has no generator expressions.)
        if count == 0:
            return False
    return True
