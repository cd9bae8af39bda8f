"""One pass from rows to each group's counts, means and centred scatter.

Rows are gathered into blocks, each of one group. A block joins its group's running totals by the
pairwise update of Chan, Golub and LeVeque, so nothing cancels however far the data lie from zero,
and a constant column has exactly no scatter. With weight n before, and m in a block whose mean is
d away, the mean moves by d m / (n + m), and the scatter gains

    (the block's scatter about its own mean) + d d' n m / (n + m).

That takes two passes over the block, the first to find its mean. The same gain takes one pass as

    (the block's scatter about the running mean) - t t' / (n + m),  where t = m d.

If n is at least m, the subtraction removes at most half of the first term, so it loses at most one
bit. Complete blocks then take one pass, and all others take two.
"""

import math
from typing import Any

import numpy as np

from posteriori.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutCodes,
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
_BLOCK_ROWS = 128  # Enough to spread the cost of an update, and few enough to stay in cache.


@step
def _next_block(groups: Array, weights: Array, position: int, lists: Array) -> tuple[Any, Any]:
    """List rows by group from `position` on, until a group's list is ready to be a block.

    Returns the position to go on from, and that group, or -1 if there is none left. Rows of weight
    0 are left out. Positions past the last row go through the groups, for their unfinished lists.
    """
    n_rows = len(groups)
    for i in range(unsigned(position), unsigned(n_rows)):
        if len(weights) == 0 or weights[i] > 0:
            g = unsigned(groups[i])
            length = lists[g, 0] + 1
            lists[g, 0] = length
            lists[g, unsigned(length)] = i
            if length == lists.shape[1] - 1:
                return np.intp(i) + 1, groups[i]
    for unfinished in range(position - n_rows if position > n_rows else 0, len(lists) - 1):
        if lists[unfinished, 0] > 0:
            return n_rows + unfinished + 1, unfinished
    return position, -1


@step
def _gather_weights(weights: Array, members: Array, out: Array) -> float:
    """Return a block's total weight. Write any weights to out[0], and their roots to out[1]."""
    if len(weights) == 0:
        return float(len(members))
    total = 0.0
    for r in range(len(members)):
        out[0, r] = weights[unsigned(members[r])]
        out[1, r] = math.sqrt(out[0, r])
        total += out[0, r]
    return total


@step
def _gather_rows(rows: Array, members: Array, ahead: int, block: Array) -> None:
    """Copy strided rows into the block. Meanwhile fetch as many rows from `ahead` on."""
    for j in range(rows.shape[1]):
        for r in range(0, len(members), LINE):
            prefetch(rows, (ahead + r, j))
        for r in range(len(members)):
            block[r, j] = rows[unsigned(members[r]), j]


@step
def _is_level(counts: Array, g: int) -> bool:
    """Return whether all columns of a group have the same count, as they do without gaps."""
    for j in range(1, counts.shape[1]):  # noqa: SIM110 (Numba has no generator expressions.)
        if counts[g, j] != counts[g, 0]:
            return False
    return True


@step
def _one_pass(
    rows: Array,
    members: Array,
    weights: Array,
    mean: Array,
    ahead: int,
    residuals: Array,
    sums: Array,
) -> bool:
    """Take a block's residuals about the running mean. Returns whether all are finite.

    `residuals` gets them times the roots of their weights, unless it has only one line. sums[0]
    gets each column's weighted sum, and sums[1] its weighted sum of squares.
    """
    width = len(mean)
    count = len(members)
    check = spread(0.0, NARROW)
    for j in range(0, width, NARROW):
        centre = load(mean, (j,), NARROW, width - j)
        total = squares = spread(0.0, NARROW)
        for r in range(count):
            for cell in range(0, NARROW, LINE):  # Later rows, in the order of memory.
                prefetch(rows, (ahead, j * count + r * NARROW + cell))
            residual = (
                load(rows, (unsigned(members[r]), j), NARROW, width - j) - centre
            ) * weights[1, r]
            total = total + residual * weights[1, r]
            squares = squares + residual * residual
            if len(residuals) > 1:
                store(residuals, (r, j), residual, NARROW)
        store(sums, (0, j), total, NARROW)
        store(sums, (1, j), squares, NARROW)
        check = check + squares * 0.0
    return bool(every(check == 0.0))


@step
def _finish_one_pass(added: float, counts: Array, mean: Array, sums: Array) -> None:
    """Add a complete block of this weight to a group's counts and mean.

    sums[0] becomes t / sqrt(n + m), and sums[1] the gain of the scatter's diagonal.
    """
    width = len(mean)
    count = spread(counts[0] + added, NARROW)
    share = 1.0 / count
    root_share = sqrt(share)
    for j in range(0, width, NARROW):
        total = load(sums, (0, j), NARROW, NARROW)
        move = total * share
        store(counts, (j,), count, width - j)
        store(mean, (j,), load(mean, (j,), NARROW, width - j) + move, width - j)
        store(sums, (0, j), total * root_share, NARROW)
        store(sums, (1, j), load(sums, (1, j), NARROW, NARROW) - total * move, NARROW)


@step
def _two_passes(
    rows: Array,
    members: Array,
    weights: Array,
    counts: Array,
    mean: Array,
    ahead: int,
    residuals: Array,
    sums: Array,
) -> bool:
    """Add any block to a group's counts and mean. Returns whether no cell is missing.

    `residuals` is as in `_one_pass`, but about the block's own mean, and 0 where a cell is missing.
    sums[0] gets d sqrt(n m / (n + m)), and sums[1] the gain of the scatter's diagonal.
    """
    width = len(mean)
    count = len(members)
    for j in range(width):
        if counts[j] == 0:  # Start from a cell, so that a constant column's mean is exact.
            for r in range(count):
                if not math.isnan(rows[unsigned(members[r]), j]):
                    mean[j] = rows[unsigned(members[r]), j]
                    break
    present = spread(1.0, NARROW)
    for j in range(0, width, NARROW):
        centre = load(mean, (j,), NARROW, width - j)
        before = load(counts, (j,), NARROW, width - j)
        added = total = spread(0.0, NARROW)
        for r in range(count):
            for cell in range(0, NARROW, LINE):
                prefetch(rows, (ahead, j * count + r * NARROW + cell))
            x = load(rows, (unsigned(members[r]), j), NARROW, width - j)
            present = select(x == x, present, 0.0)
            added = added + select(x == x, weights[0, r], 0.0)
            total = total + select(x == x, x - centre, 0.0) * weights[0, r]
        move = select(added > 0.0, total / added, 0.0)
        share = select(added > 0.0, added / (before + added), 0.0)
        between = move * sqrt(before * share)
        squares = between * between
        for r in range(count):
            x = load(rows, (unsigned(members[r]), j), NARROW, width - j)
            residual = select(x == x, (x - centre - move) * weights[1, r], 0.0)
            squares = squares + residual * residual
            if len(residuals) > 1:
                store(residuals, (r, j), residual, NARROW)
        store(sums, (0, j), between, NARROW)
        store(sums, (1, j), squares, NARROW)
        store(mean, (j,), centre + move * share, width - j)
        store(counts, (j,), before + added, width - j)
    return bool(every(present == 1.0))


@step
def _add_products(residuals: Array, count: int, sums: Array, sign: float, scatter: Array) -> None:
    """Add R'R + sign * s s' to the lower triangle, for `count` residuals R and s = sums[0].

    Four rows of the scatter at once make each load of residuals serve four multiplications.
    """
    width = len(scatter)
    for j in range(0, width, NARROW):
        signed = load(sums, (0, j), NARROW, NARROW) * sign
        for i in range(j, width, 4):
            for line in range(4):
                for cell in range(0, NARROW + 1, LINE):
                    prefetch(scatter, (i + line, j + cell))
            p = q = s = t = spread(0.0, NARROW)
            for r in range(count):
                x = load(residuals, (r, j), NARROW, NARROW)
                p = p + x * residuals[r, unsigned(i)]
                q = q + x * residuals[r, unsigned(i + 1)]
                s = s + x * residuals[r, unsigned(i + 2)]
                t = t + x * residuals[r, unsigned(i + 3)]
            products = (p, q, s, t)
            for line in range(min(4, width - i)):
                at = (i + line, j)
                gain = products[line] + signed * sums[0, unsigned(i + line)]
                store(scatter, at, load(scatter, at, NARROW, width - j) + gain, width - j)


@step
def _add_squares(sums: Array, diagonal: Array) -> None:
    """Add sums[1] to a scatter that has only a diagonal."""
    width = diagonal.shape[1]
    for j in range(0, width, NARROW):
        total = load(diagonal, (0, j), NARROW, width - j) + load(sums, (1, j), NARROW, NARROW)
        store(diagonal, (0, j), total, width - j)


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
    n_groups, width = counts.shape
    # Diagonals are cheap to update, so wide rows go in shorter blocks, which stay in cache.
    is_wide_diagonal = scatter.shape[1] == 1 and width >= 64
    block_rows = min(_BLOCK_ROWS // 4 if is_wide_diagonal else _BLOCK_ROWS, len(rows) + 1)
    lists = np.zeros((n_groups + 1, block_rows + 1), np.int64)
    complete = add_blocks(rows, groups, weights, lists, sizes, counts, means, scatter)
    if scatter.shape[1] > NARROW:
        mirror(scatter)
    return complete


@kernel
def add_blocks(
    rows: Rows,
    groups: Indices,
    weights: Vector,
    lists: OutCodes,
    sizes: OutIndices,
    counts: OutMatrix,
    means: OutMatrix,
    scatter: OutStack,
) -> bool:
    """As `accumulate`, but a scatter wider than the lanes gets only its lower triangle.

    `lists` starts as zeros. Each group has a line of it, for the length of its next block and then
    that block's rows. One more line is spare.
    """
    n_groups, width = counts.shape
    block_rows = lists.shape[1] - 1
    diagonal = scatter.shape[1] == 1
    strided = rows.strides[1] != CELL_BYTES
    padded_width = (width + NARROW - 1) // NARROW * NARROW
    if width > 32:
        padded_width += LINE  # A spare line keeps the rows from sharing the same cache sets.

    in_order = lists[n_groups]  # The positions of the rows in a copy.
    block_weights = scratch(2, block_rows)  # Each row's weight, and below that its square root.
    for r in range(block_rows):
        in_order[r] = r
        block_weights[0, r] = block_weights[1, r] = 1.0
    copied = scratch(block_rows if strided else 0, padded_width)
    residuals = scratch(1 if diagonal else block_rows, padded_width)
    sums = scratch(2, padded_width)  # A last row for the products, and the diagonal's gain.

    complete = True
    position = 0
    ahead = block_rows * n_groups  # The first row not yet asked of memory.
    while True:
        position, g = _next_block(groups, weights, position, lists)
        if g < 0:
            break
        count = lists[g, 0]
        lists[g, 0] = 0
        sizes[g] += count
        members = lists[g, 1 : count + 1]
        added = _gather_weights(weights, members, block_weights)
        source = rows
        source_ahead = ahead
        if strided:  # Lanes need a row's cells to be neighbours.
            _gather_rows(rows, members, ahead, copied)
            source = copied
            source_ahead = 0
            members = in_order[:count]
        ahead += count

        if (
            width > 0
            and counts[g, 0] >= added
            and _is_level(counts, g)
            and _one_pass(source, members, block_weights, means[g], source_ahead, residuals, sums)
        ):
            _finish_one_pass(added, counts[g], means[g], sums)
            sign = -1.0
        else:
            complete &= _two_passes(
                source, members, block_weights, counts[g], means[g], source_ahead, residuals, sums
            )
            sign = 1.0

        matrix = scatter[g if len(scatter) > 1 else 0]
        if diagonal:
            _add_squares(sums, matrix)
        else:
            _add_products(residuals, count, sums, sign, matrix)
    return complete


@kernel
def mirror(matrices: OutStack) -> None:
    """Copy each lower triangle to the upper, by whole squares where they fit."""
    width = matrices.shape[1]
    for g in range(len(matrices)):
        matrix = matrices[g]
        for top in range(0, width, LINE):
            in_squares = top if top + LINE <= width else 0  # How many columns.
            for j in range(0, in_squares, LINE):
                transpose(matrix, (top, j), matrix, (j, top))
            for i in range(top, min(top + LINE, width)):
                for j in range(in_squares, i):
                    matrix[j, i] = matrix[i, j]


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
