"""Squared Mahalanobis distances and linear scores, from (rows, columns) to (components, rows).

Each kernel returns whether every result was finite. That is the only check for missing and
infinite cells, so clean data pays for no separate pass: `check` adds up 0 times each result, and
so stays 0 unless one is NaN or infinite.
"""

from typing import Any

from posteriori.kernels.compiler import (
    Array,
    Matrix,
    OutMatrix,
    Rows,
    Stack,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import LINE, WIDE, add_up, every, load, select, spread, store
from posteriori.kernels.tiles import read_tile, scratch


@step
def centre(tile: Array, means: Array, c: int, residuals: Array) -> None:
    """Write each row of the tile less means[c]."""
    for j in range(means.shape[1]):
        store(residuals, (j, 0), load(tile, (j, 0), WIDE, WIDE) - means[c, j], WIDE)


@step
def _four_products(matrices: Array, c: int, first: int, length: int, tile: Array) -> Any:
    """Return rows `first` to `first + 3` of matrices[c] times the tile, over `length` columns.

    Four at once make each load from the tile serve four multiplications. Rows past the end
    repeat the last one.
    """
    last = matrices.shape[1] - 1
    second = min(first + 1, last)
    third = min(first + 2, last)
    fourth = min(first + 3, last)
    p = q = r = s = spread(0.0, WIDE)
    for j in range(length):
        x = load(tile, (j, 0), WIDE, WIDE)
        p = p + x * matrices[c, first, j]
        q = q + x * matrices[c, second, j]
        r = r + x * matrices[c, third, j]
        s = s + x * matrices[c, fourth, j]
    return p, q, r, s


@step
def squared_lengths(whiteners: Array, c: int, residuals: Array, alone: bool) -> Any:
    """Return |whiteners[c] r|^2 for each residual r of a tile.

    `alone` says that the tile holds only one, which is then overwritten.
    """
    width = len(residuals)
    if alone:
        return spread(_squared_length(whiteners, c, residuals), WIDE)
    total = spread(0.0, WIDE)
    for i in range(0, width, 4):
        p, q, r, s = _four_products(whiteners, c, i, min(i + 4, width), residuals)
        total = total + p * p
        if i + 1 < width:
            total = total + q * q
        if i + 2 < width:
            total = total + r * r
        if i + 3 < width:
            total = total + s * s
    return total


@step
def _squared_length(whiteners: Array, c: int, residuals: Array) -> float:
    """Return |whiteners[c] r|^2 for the tile's first residual r.

    A lone row would leave most lanes idle, so here they take its columns.
    """
    total = 0.0
    for i in range(len(residuals)):  # Gather it at the start of the tile's memory.
        residuals[0, unsigned(i)] = residuals[i, 0]
    for i in range(len(residuals)):
        products = spread(0.0, LINE)
        for j in range(0, i + 1, LINE):
            cells = load(residuals, (0, j), LINE, i + 1 - j)
            products = products + cells * load(whiteners, (c, i, j), LINE, i + 1 - j)
        cell = add_up(products)
        total += cell * cell
    return total


@kernel
def full_distances(
    rows: Rows, means: Matrix, whiteners: Stack, scale: float, offsets: Vector, out: OutMatrix
) -> bool:
    """out[c] = offsets[c] + scale * |whiteners[c] (x - means[c])|^2, with lower triangles.

    It stops at the first result that is not finite.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    residuals = scratch(width, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        for c in range(len(means)):
            centre(tile, means, c, residuals)
            total = squared_lengths(whiteners, c, residuals, n_rows == 1)
            if not every(total * 0.0 == 0.0):
                return False
            store(out, (c, start), total * scale + offsets[c], count)
    return True


@kernel
def diagonal_distances(
    rows: Rows,
    means: Matrix,
    whiteners: Matrix,
    skip_missing: bool,
    scale: float,
    offsets: Vector,
    out: OutMatrix,
) -> bool:
    """out[c] = offsets[c] + scale * |whiteners[c] * (x - means[c])|^2.

    With `skip_missing`, the sum is over each row's observed cells.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    check = spread(0.0, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        for c in range(len(means)):
            total = spread(0.0, WIDE)
            for j in range(width):
                z = (load(tile, (j, 0), WIDE, WIDE) - means[c, j]) * whiteners[c, j]
                if skip_missing:
                    z = select(z == z, z, 0.0)
                total = total + z * z
            check = check + total * 0.0
            store(out, (c, start), total * scale + offsets[c], count)
    return bool(every(check == 0.0))


@kernel
def linear_scores(
    rows: Rows, origin: Matrix, slopes: Stack, offsets: Vector, out: OutMatrix
) -> bool:
    """out[c] = offsets[c] + slopes[0, c] . (x - origin[0])."""
    n_rows, width = rows.shape
    n_scores = len(offsets)
    tile = scratch(width, WIDE)
    check = spread(0.0, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        read_tile(rows, start, count, tile)
        centre(tile, origin, 0, tile)
        for c in range(0, n_scores, 4):
            p, q, r, s = _four_products(slopes, 0, c, width, tile)
            check = check + ((p + q) + (r + s)) * 0.0
            store(out, (c, start), p + offsets[c], count)
            if c + 1 < n_scores:
                store(out, (c + 1, start), q + offsets[c + 1], count)
            if c + 2 < n_scores:
                store(out, (c + 2, start), r + offsets[c + 2], count)
            if c + 3 < n_scores:
                store(out, (c + 3, start), s + offsets[c + 3], count)
    return bool(every(check == 0.0))
