"""Distances over each row's observed cells, to many Gaussians with their own covariances.

The algebra is that of `missing.py`. A row has the same gaps under every Gaussian, so here each
lane solves for one Gaussian.
"""

import math
from typing import Any

import numpy as np

from posteriori.kernels.compiler import Array, Matrix, OutMatrix, Stack, kernel, step, unsigned
from posteriori.kernels.distances import centre, squared_lengths
from posteriori.kernels.elementary import log1p
from posteriori.kernels.lanes import WIDE, every, exponent, load, power_of_two, spread, store
from posteriori.kernels.missing import find_gaps
from posteriori.kernels.tiles import read_tile, scratch

_LANES = 8  # The Gaussians that are solved for at once. They fill a cache line.


@step
def _get(lines: Array, at: int) -> Any:
    """Return lines[at], which holds a number for each Gaussian."""
    return load(lines, (at, 0), _LANES, _LANES)


@step
def _set(lines: Array, at: int, value: Any) -> None:
    store(lines, (at, 0), value, _LANES)


@step
def _right_hand_sides(
    row: Array, means: Array, precisions: Array, first: int, gaps: Array, work: Array, out: Array
) -> None:
    """out[a] = P[gaps[a], O] (mu - x)[O], under the Gaussians from `first` on."""
    n_gaussians = precisions.shape[2] - first
    for j in range(len(row)):
        _set(work, j, _get(means, j) - row[j])
    for a in range(len(gaps)):
        _set(work, gaps[a], spread(0.0, _LANES))
    for a in range(0, len(gaps), 2):  # Two sums at once, so that neither waits for itself.
        b = min(a + 1, len(gaps) - 1)
        sum_a = sum_b = spread(0.0, _LANES)
        for j in range(len(row)):
            difference = _get(work, j)
            sum_a = sum_a + difference * load(precisions, (gaps[a], j, first), _LANES, n_gaussians)
            sum_b = sum_b + difference * load(precisions, (gaps[b], j, first), _LANES, n_gaussians)
        _set(out, a, sum_a)
        _set(out, b, sum_b)


@step
def _solve(precisions: Array, first: int, gaps: Array, work: Array, vector: Array) -> Any:
    """vector <- inv(P[M, M]) vector, by Gaussian elimination. Returns log det P[M, M].

    `work` holds the upper triangle, row after row. Row a starts at `diagonal`.
    """
    size = len(gaps)
    n_gaussians = precisions.shape[2] - first
    at = 0
    for a in range(size):
        for b in range(a, size):
            _set(work, at, load(precisions, (gaps[a], gaps[b], first), _LANES, n_gaussians))
            at += 1

    # The determinant is mantissa * 2**twos, so that the product of the pivots cannot overflow.
    mantissa = spread(1.0, _LANES)
    twos = spread(0.0, _LANES)
    diagonal = 0
    for a in range(size):
        pivot = _get(work, diagonal)
        mantissa = mantissa * pivot
        excess = exponent(mantissa)
        mantissa = mantissa * power_of_two(0.0 - excess)
        twos = twos + excess
        inverse = 1.0 / pivot
        at = diagonal + size - a
        for b in range(1, size - a):
            ratio = _get(work, diagonal + b) * inverse
            for t in range(b, size - a):
                _set(work, at, _get(work, at) - ratio * _get(work, diagonal + t))
                at += 1
            _set(work, diagonal + b, ratio)
            _set(vector, a + b, _get(vector, a + b) - ratio * _get(vector, a))
        _set(vector, a, _get(vector, a) * inverse)
        diagonal += size - a

    for a in range(size - 1, -1, -1):  # Back substitution.
        diagonal -= size - a
        value = _get(vector, a)
        for b in range(size - a - 1, 0, -1):
            value = value - _get(work, diagonal + b) * _get(vector, a + b)
        _set(vector, a, value)
    return log1p(mantissa - 1.0) + twos * math.log(2)


@kernel
def marginal_distances(
    rows: Matrix,
    means: Matrix,
    whiteners: Stack,
    precisions: Stack,
    squared: OutMatrix,
    log_dets: OutMatrix,
) -> bool:
    """As `full_distances` of the rows that `impute` gives for each Gaussian, with its `log_dets`.

    `precisions` is (columns, columns, Gaussians). Only the rows that have gaps pay for them.
    """
    n_rows, width = rows.shape
    tile = scratch(width, WIDE)
    residuals = scratch(width, WIDE)
    tile_log_dets = scratch(WIDE, _LANES)
    lane_means = scratch(width, _LANES)
    work = scratch(width * (width + 1) // 2, _LANES)
    gaps = np.empty(width, np.int64)
    # For each missing cell of a tile: its conditional mean's residual, and its column and row.
    gap_residuals = scratch(WIDE * width, _LANES)
    places = np.empty((WIDE * width, 2), np.uintp)
    for first in range(0, len(means), _LANES):
        n_lanes = min(_LANES, len(means) - first)
        for j in range(width):
            for lane in range(_LANES):
                lane_means[j, lane] = means[first + min(lane, n_lanes - 1), j]
        for start in range(0, n_rows, WIDE):
            count = min(WIDE, n_rows - start)
            read_tile(rows, start, count, tile)
            n_cells = 0
            for i in range(count):
                _set(tile_log_dets, i, spread(0.0, _LANES))
                row = rows[start + i]
                n_gaps = find_gaps(row, gaps)
                if n_gaps:
                    row_gaps = gaps[:n_gaps]
                    vector = gap_residuals[n_cells:]
                    _right_hand_sides(row, lane_means, precisions, first, row_gaps, work, vector)
                    _set(tile_log_dets, i, _solve(precisions, first, row_gaps, work, vector))
                    for a in range(n_gaps):
                        places[n_cells + a, 0] = gaps[a]
                        places[n_cells + a, 1] = i
                    n_cells += n_gaps
            for lane in range(n_lanes):
                c = first + lane
                centre(tile, means, c, residuals)
                for cell in range(n_cells):
                    residuals[places[cell, 0], places[cell, 1]] = gap_residuals[cell, lane]
                total = squared_lengths(whiteners, c, residuals, n_rows == 1)
                if not every(total * 0.0 == 0.0):  # Some distance is not finite.
                    return False
                store(squared, (c, start), total, count)
                for i in range(count):
                    log_dets[unsigned(c), unsigned(start + i)] = tile_log_dets[i, lane]
    return True
