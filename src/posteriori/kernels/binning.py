"""Cutting numeric columns into bins, for trees and histograms.

A column has 64 bins, of which the last holds gaps, so that a set of bins fits in one integer.
"""

from typing import Annotated

import numpy as np
from numba import types

from posteriori.kernels.compiler import (
    Array,
    Codes,
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Rows,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import load, store

Bins = Annotated[Array, types.Array(types.uint8, 2, "C", readonly=True)]
Integers = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
OutBins = Annotated[Array, types.uint8[:, ::1]]

GAP = 63
WITHHELD = 255  # In place of a bin. It is in no set, and as a signed byte it is -1.
NO_EDGE = float(np.finfo(np.float64).max)
# A common value takes room for at most this many bins, which is enough to have one to itself.
_MOST_ROOM = 3
# The share of the bins that go by distance and not by rank. They part far values from the rest.
_DISTANCE_SHARE = 0.2
_ROUNDING = 1e-14  # Values that differ by a smaller share are one value.
_TILE = 256  # Rows, whose bins stay in the cache from one column to the next.


@kernel
def place_edges(
    columns: Matrix, orders: Integers, weights: Vector, signs: OutVector, out: OutMatrix
) -> None:
    """Write each column's sign, and the edges between its values times that sign.

    `orders` sort the columns, with NaN last. The sign makes a column's first change a rise, so
    that negating a column changes no bin.
    """
    n_rows = columns.shape[1]
    distinct = np.empty(n_rows)
    rooms = np.empty(n_rows)
    for j in range(len(columns)):
        column = columns[j]
        signs[j] = _first_change(column)
        count = 0
        previous = 0.0
        for rank in range(n_rows):
            row = orders[j, rank if signs[j] > 0 else n_rows - 1 - rank]
            value = column[row] * signs[j]
            if value != value:
                continue
            if not count or value - previous > _ROUNDING * abs(previous):
                distinct[count] = value
                rooms[count] = 0.0
                count += 1
            rooms[count - 1] += weights[row]
            previous = value
        _edges_between(distinct, rooms, count, out[j])


@step
def _first_change(column: Array) -> float:
    """Return -1 if the first value that differs from the first one is lower, and otherwise 1."""
    first = np.nan
    for value in column:
        if first != first:
            first = value
        elif value < first:
            return -1.0
        elif value > first:
            break
    return 1.0


@step
def _edges_between(distinct: Array, rooms: Array, count: int, out: Array) -> None:
    """Write up to 62 edges between the first `count` values, which come with their weights.

    Each value gets a position from 0 to 63, mostly by the weight below it and partly by its size.
    An edge stands between two values for each whole number between their positions. So edges
    repeat around a common value and across a wide gap, and the bins between those stay empty.
    """
    total = 0.0
    for i in range(count):
        total += rooms[i]
    all_room = 0.0
    for i in range(count):
        rooms[i] = min(rooms[i], _MOST_ROOM * total / GAP)
        all_room += rooms[i]

    n_edges = 0
    below = 0.0
    for i in range(1, count):
        below += rooms[i - 1]
        by_rank = (below + rooms[i] / 2) / all_room
        lowest = distinct[0] / 2  # Halves, whose differences cannot overflow.
        by_distance = (distinct[i] / 2 - lowest) / (distinct[count - 1] / 2 - lowest)
        position = GAP * (by_rank + _DISTANCE_SHARE * (by_distance - by_rank))
        while n_edges < min(int(position + 1e-6), GAP - 1):
            # Not halfway, where a round number would lie and change sides with the units.
            out[n_edges] = 0.5013 * distinct[i - 1] + 0.4987 * distinct[i]
            n_edges += 1
    for rest in range(n_edges, GAP):
        out[rest] = NO_EDGE


@kernel
def bin_rows(
    numbers: Rows,
    columns: Indices,
    partners: Indices,
    signs: Vector,
    slopes: Vector,
    edges: Matrix,
    codes: Codes,
    categorical: Indices,
    lookup: Indices,
    out: OutBins,
) -> None:
    """Write the bins of some numeric features, and then of some categorical columns.

    A numeric feature is its sign times its column, plus its slope times its partner. The bin of
    code c in the j-th categorical column is lookup[lookup[j] + c], for c from -1.
    """
    n_numeric = unsigned(len(columns))
    for start in range(0, len(out), _TILE):
        first = unsigned(start)
        stop = unsigned(min(start + _TILE, len(out)))
        for j in range(n_numeric):
            column = unsigned(columns[j])
            partner = unsigned(partners[j])
            sign = signs[j]
            slope = slopes[j]
            for i in range(first, stop):
                value = numbers[i, column] * sign + numbers[i, partner] * slope
                found = 0
                for half in (32, 16, 8, 4, 2, 1):  # NaN passes every edge, and so reaches GAP.
                    found += half * (not value <= edges[j, unsigned(found + half - 1)])
                out[i, j] = found
        for j in range(unsigned(len(categorical))):
            column = unsigned(categorical[j])
            origin = lookup[j]
            for i in range(first, stop):
                out[i, n_numeric + j] = lookup[unsigned(origin + codes[i, column])]


@kernel
def sum_by_bin(bins: Bins, values: Matrix, out: OutStack) -> None:
    """Add each row's values to out[column, bin], for every column."""
    for i in range(len(bins)):
        for first in range(0, values.shape[1], 8):
            count = min(8, values.shape[1] - first)
            line = load(values, (i, first), 8, count)
            for j in range(bins.shape[1]):
                at = (j, bins[i, j], first)
                store(out, at, load(out, at, 8, count) + line, count)
