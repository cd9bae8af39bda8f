"""Trees over binned columns: binning, growing, finding a row's cell, and smoothing its counts.

A column has 64 bins, of which the last holds gaps. So a set of bins is the bits of one integer,
and a split is two such sets, whatever the kind of column. A row in neither set stops there.
Nodes come after their parents, and a root is its own parent.
"""

from typing import Annotated, Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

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
)
from posteriori.kernels.lanes import load, store

Bins = Annotated[Array, types.Array(types.uint8, 2, "C", readonly=True)]
Integers = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
OutBins = Annotated[Array, types.uint8[:, ::1]]
OutIntegers = Annotated[Array, types.int64[:, ::1]]

GAP = 63
WITHHELD = 255  # In place of a bin. It is in no set, and as a signed byte it is -1.
NO_EDGE = float(np.finfo(np.float64).max)
# Added to a likelihood ratio, so that no one tree can rule a class out.
FLOOR = 1e-3
_LEVEL_PSEUDO_ROWS, _FEW_LEVELS = 3.0, 4
_TIE = 1e-9  # Closer values count as equal, so that rounding decides nothing.
_TILE = 256
# A common value takes room for at most this many bins, which is enough to have one to itself.
_MOST_ROOM = 3
# The share of the bins that go by distance and not by rank. They part far values from the rest.
_DISTANCE_SHARE = 0.2
_at: Any = np.uintp  # An unsigned index spares Numba's test for negative ones.


@step
def _differ(low: float, high: float) -> bool:
    """By more than rounding."""
    return high - low > 1e-14 * abs(low)


@kernel
def place_edges(values: Vector, weights: Vector, out: OutVector) -> None:
    """Write up to 62 edges between sorted values, and fill the rest of `out` with `NO_EDGE`.

    Each distinct value gets a position from 0 to 63, mostly by the weight below it and partly by
    its size. An edge stands between two values for each whole number between their positions. So
    edges repeat around a common value and across a wide gap, and the bins between those stay empty.
    """
    distinct, rooms, count, total = np.empty(len(values)), np.zeros(len(values)), 0, 0.0
    for i in range(len(values)):
        if not count or _differ(values[i - 1], values[i]):
            distinct[count] = values[i]
            count += 1
        rooms[count - 1] += weights[i]
        total += weights[i]
    all_room = 0.0
    for i in range(count):
        rooms[i] = min(rooms[i], _MOST_ROOM * total / GAP)
        all_room += rooms[i]

    n_edges, below = 0, 0.0
    for i in range(1, count):
        below += rooms[i - 1]
        by_rank = (below + rooms[i] / 2) / all_room
        # Halves, whose differences cannot overflow.
        by_distance = (distinct[i] / 2 - distinct[0] / 2) / (
            distinct[count - 1] / 2 - distinct[0] / 2
        )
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
    codes: Codes,
    columns: Indices,
    signs: Vector,
    edges: Matrix,
    lookup: Indices,
    out: OutBins,
) -> None:
    """The bins of these columns: numeric ones, each with its sign and edges, then categorical ones.

    The bin of code c in the j-th of the latter is lookup[lookup[j] + c], for c from -1.
    """
    for start in range(0, len(out), _TILE):
        first, last = _at(start), _at(min(start + _TILE, len(out)))
        for j in range(_at(len(edges))):
            column, sign = _at(columns[j]), signs[j]
            for i in range(first, last):
                value, found = numbers[i, column] * sign, 0
                for half in (32, 16, 8, 4, 2, 1):  # NaN passes every edge, and so reaches GAP.
                    found += half * (not value <= edges[j, _at(found + half - 1)])
                out[i, j] = found
        for j in range(_at(len(edges)), _at(len(columns))):
            column, origin = _at(columns[j]), lookup[_at(j - _at(len(edges)))]
            for i in range(first, last):
                out[i, j] = lookup[_at(origin + codes[i, column])]


@step
def _scrambled(value: int) -> Any:
    """31 random bits that depend only on the value (SplitMix64)."""
    bits = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(33))


@step
def _below(count: int, value: int) -> Any:
    return _scrambled(value) * count >> 31


@step
def _cut(
    sums: Array, seen: int, ordered: bool, total: float, luck: int, order: Array, keys: Array
) -> tuple[float, int, int]:
    """The gain and the two sets of a column's best split or, given `luck`, of a random one.

    `sums` has each bin's centred target and weight, and is left empty.
    """
    count, rest = 0, seen
    while rest:
        found, place = trailing_zeros(rest), count
        if not ordered:
            key = sums[_at(found), 0] / (sums[_at(found), 1] + _LEVEL_PSEUDO_ROWS)
            while place and keys[_at(place - 1)] > key + _TIE:
                keys[_at(place)], order[_at(place)] = keys[_at(place - 1)], order[_at(place - 1)]
                place -= 1
            keys[_at(place)] = key
        order[_at(place)], count, rest = found, count + 1, rest & (rest - 1)
    chosen = _below(count - 1, luck) if luck else -1
    best, best_at, gaps_left = 0.0, -1, False
    for side in range(1 + (ordered and seen < 0)):  # Gaps come last, or else first.
        target, weight = side * sums[GAP, 0], side * sums[GAP, 1]
        for at in range(min(chosen + 1 if luck else count, count - 1 - side)):
            target += sums[_at(order[_at(at)]), 0]
            weight += sums[_at(order[_at(at)]), 1]
            if at >= chosen:
                gain = target * target / max(weight * (total - weight), 1e-12 * total * total)
                if gain > best * (1 + _TIE):
                    best, best_at, gaps_left = gain, at, side > 0
    left = 0
    for at in range(count):
        left |= (at <= best_at) << order[_at(at)]
        sums[_at(order[_at(at)]), 0] = sums[_at(order[_at(at)]), 1] = 0.0
    if ordered and best_at >= 0:  # Empty bins go to the nearer side.
        low, high = order[_at(best_at)], order[_at(best_at + 1)]
        left = ~(-2 << (GAP - 1 if high == GAP else (low + high - (total > 2 * weight)) >> 1))
        left, seen = left | gaps_left << GAP, seen | ~(1 << GAP)
    if not ordered and count > _FEW_LEVELS:  # Sorting many levels fits noise.
        best *= (_FEW_LEVELS / count) ** 0.5
    return best, left, seen & ~left


@kernel
def grow_tree(
    bins: Bins,
    n_ordered: int,
    labels: Indices,
    weights: Vector,
    bag: Indices,
    columns: Indices,
    tries: int,
    at_random: bool,
    least_rows: int,
    most_depth: int,
    seed: int,
    out: OutIntegers,
) -> int:
    """Split the rows of the `bag`, breadth first, until `out` is full. Returns the splits made.

    A split is (node, column, left bins, right bins), and the s-th makes nodes 2s + 1 and 2s + 2.
    Each node gives every class a random number, and takes the split that leaves these the least
    variance, among `tries` of the `columns`. For two classes that is Gini's criterion, and for more
    it costs no more. The first `n_ordered` columns are numeric.
    """
    width, size = len(columns), len(bag)
    rows, spare = np.empty(size, np.int64), np.empty(size, np.int64)
    for i in range(size):
        rows[i] = bag[i]
    pool = np.empty(width, np.int64)
    for j in range(width):
        pool[j] = columns[j]
    pairs, sums = np.empty((size, 2)), np.zeros((tries, GAP + 1, 2))
    seen, order, keys = np.empty(tries, np.int64), np.empty(GAP + 1, np.int64), np.empty(GAP + 1)
    spans = np.empty((2 * len(out) + 1, 3), np.int64)  # First row, last row and depth.
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, size, 0
    made, node, draw = 0, -1, seed << 31 | 1
    while node < 2 * made and made < len(out):
        node += 1
        first, last, depth = _at(spans[node, 0]), _at(spans[node, 1]), spans[node, 2]
        if last - first < least_rows or depth >= most_depth:
            continue
        mean, total, mixed, draw = 0.0, 0.0, False, draw + 1
        salt = _scrambled(draw) << 24
        for i in range(first, last):
            label, weight = labels[_at(rows[i])], weights[_at(rows[i])]
            pairs[i, 0], pairs[i, 1] = _scrambled(salt + label) / 2**31, weight
            mean, total = mean + pairs[i, 0] * weight, total + weight
            mixed |= label != labels[_at(rows[first])]
        if not mixed:
            continue
        mean /= total
        for i in range(first, last):
            pairs[i, 0] = (pairs[i, 0] - mean) * pairs[i, 1]
        best, column, left, right, done, wanted = 1e-24, -1, 0, 0, 0, tries
        while wanted > 0 and done < width:  # Columns that are constant here do not count.
            count = min(wanted, width - done)
            for c in range(count):
                draw += 1
                other = done + c + _below(width - done - c, draw)
                pool[done + c], pool[other], seen[c] = pool[other], pool[done + c], 0
            for i in range(first, last):
                row, pair = _at(rows[i]), load(pairs, (i, 0), 2, 2)
                for c in range(_at(count)):
                    found = bins[row, _at(pool[_at(done) + c])]
                    store(sums, (c, found, 0), load(sums, (c, found, 0), 2, 2) + pair, 2)
                    seen[c] |= 1 << np.int64(found)
            for c in range(count):
                j, draw = pool[done + c], draw + 1
                gain, ours, theirs = _cut(
                    sums[c], seen[c], j < n_ordered, total, draw * at_random, order, keys
                )
                wanted -= seen[c] & (seen[c] - 1) != 0
                if gain > best * (1 + _TIE):
                    best, column, left, right = gain, j, ours, theirs
            done += count
        if column < 0:
            continue
        middle, moved = spans[node, 0], 0
        for i in range(first, last):
            row = rows[i]
            goes_left = left >> int(bins[_at(row), _at(column)]) & 1
            rows[_at(middle)] = spare[_at(moved)] = row
            middle, moved = middle + goes_left, moved + 1 - goes_left
        for i in range(moved):
            rows[_at(middle + i)] = spare[i]
        out[made, 0], out[made, 1], out[made, 2], out[made, 3] = node, column, left, right
        child, made = 2 * made + 1, made + 1
        spans[child, 0], spans[child, 1], spans[child, 2] = first, middle, depth + 1
        spans[child + 1, 0], spans[child + 1, 1], spans[child + 1, 2] = middle, last, depth + 1
    return made


@step
def _down(bins: Array, nodes: Array, row: int, node: int) -> Any:
    """The child that the row goes on to, or else the node itself."""
    given = np.int64(bins[_at(row), _at(nodes[_at(node), 1])])
    found = given & GAP
    child = nodes[_at(node), 0] + (nodes[_at(node), 3] >> found & 1)
    return child if nodes[_at(node), 2] >> found & (given <= GAP) else node


@kernel
def find_cells(bins: Bins, nodes: Integers, out: OutIntegers) -> None:
    """out[t, i] is the node where row i stops, starting from node t.

    A node is (first child, column, bins that go on, those of them that go right). Six rows go down
    side by side, in registers and without a branch, so that the processor overlaps their loads.
    """
    last = len(bins) - 1
    for tree in range(len(out)):
        for i in range(0, len(bins), 6):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            n, o = min(i + 4, last), min(i + 5, last)
            a = b = c = d = e = f = tree
            before = -1
            while a + b + c + d + e + f > before:  # Children come later, so any step adds to it.
                before = a + b + c + d + e + f
                a, b = _down(bins, nodes, i, a), _down(bins, nodes, j, b)
                c, d = _down(bins, nodes, k, c), _down(bins, nodes, m, d)
                e, f = _down(bins, nodes, n, e), _down(bins, nodes, o, f)
            line = out[tree]
            line[_at(i)], line[_at(j)], line[_at(k)] = a, b, c
            line[_at(m)], line[_at(n)], line[_at(o)] = d, e, f


@kernel
def count_cells(
    cells: Integers, labels: Indices, weights: Vector, parents: Indices, out: OutMatrix
) -> None:
    """Fill (nodes, classes) zeros with the weight of the rows that reach each node."""
    for tree in range(len(cells)):
        for i in range(len(labels)):
            out[_at(cells[tree, i]), _at(labels[i])] += weights[i]
    for node in range(len(parents) - 1, len(cells) - 1, -1):
        for k in range(out.shape[1]):
            out[_at(parents[node]), k] += out[node, k]


@step
def _ratio(share: float, overall: float) -> float:
    return (share / overall + FLOOR) / (1 + FLOOR) if overall > 0 else 1.0


@kernel
def smooth_cells(
    counts: Matrix, parents: Indices, shares: Vector, alphas: Vector, out: OutStack
) -> None:
    """(alphas, nodes, classes): P(node | class) / P(node), with the floor.

    A node's class shares are its counts, plus alpha pseudo-rows with its parent's shares. Those of
    a root are `shares`.
    """
    n_nodes, n_classes = counts.shape
    for node in range(n_nodes):
        parent, size = _at(parents[node]), 0.0
        for k in range(n_classes):
            size += counts[node, k]
        for a in range(len(alphas)):
            scale = 1 / (size + alphas[a])
            for k in range(n_classes):
                above = (counts[node, k] + alphas[a] * out[a, parent, k]) * scale
                out[a, node, k] = shares[k] if parents[node] == node else above
    for a in range(len(alphas)):
        for node in range(n_nodes):
            for k in range(n_classes):
                out[a, node, k] = _ratio(out[a, node, k], shares[k])


@step
def _shift(counts: Array, sizes: Array, parents: Array, node: int, k: int, weight: float) -> None:
    while node:
        counts[node, k] += weight
        sizes[node] += weight
        node = parents[node]


@kernel
def hold_out(
    counts: OutMatrix,
    parents: Indices,
    shares: Vector,
    alphas: Vector,
    cells: Indices,
    labels: Indices,
    weights: Vector,
    groups: Indices,
    rows: Indices,
    slots: Indices,
    fits: OutVector,
    out: OutStack,
) -> None:
    """Score these rows in one tree, each with its group taken out of the counts for the while.

    A group's rows must be neighbours in `rows`. fits[row] gains the share of its own class at the
    first of three alphas. out[slots[row]], unless that slot is -1, is multiplied by the row's
    (alphas, classes) ratios, as `smooth_cells` would give them.
    """
    n_nodes, n_classes = counts.shape
    sizes, found = np.zeros(n_nodes), np.empty((3, n_classes))
    for node in range(n_nodes):
        for k in range(n_classes):
            sizes[node] += counts[node, k]
    first = 0
    while first < len(rows):
        last = first + 1
        while last < len(rows) and groups[rows[last]] == groups[rows[first]]:
            last += 1
        alone = last == first + 1  # Then the row is subtracted in passing, which is quicker.
        for i in range(first, first if alone else last):
            _shift(counts, sizes, parents, cells[rows[i]], labels[rows[i]], -weights[rows[i]])
        for i in range(first, last):
            row = rows[i]
            own, slot, weight = labels[row], slots[row], weights[row] * alone
            low, high = (own, own + 1) if slot < 0 else (0, n_classes)
            for k in range(low, high):
                found[0, k] = found[1, k] = found[2, k] = 0.0
            node, fine, medium, coarse = _at(cells[row]), 1.0, 1.0, 1.0
            while node:  # Each node takes its part of what those below it have left.
                size = max(sizes[node] - weight, 0.0)
                fine, medium = fine / (size + alphas[0]), medium / (size + alphas[1])
                coarse /= size + alphas[2]
                for k in range(_at(low), _at(high)):
                    count = max(counts[node, k] - weight * (k == _at(own)), 0.0)
                    found[0, k] += fine * count
                    found[1, k] += medium * count
                    found[2, k] += coarse * count
                fine, medium, coarse = fine * alphas[0], medium * alphas[1], coarse * alphas[2]
                node = _at(parents[node])
            fits[row] += found[0, own] + fine * shares[own]
            for k in range(0 if slot < 0 else n_classes):
                out[slot, 0, k] *= _ratio(found[0, k] + fine * shares[k], shares[k])
                out[slot, 1, k] *= _ratio(found[1, k] + medium * shares[k], shares[k])
                out[slot, 2, k] *= _ratio(found[2, k] + coarse * shares[k], shares[k])
        for i in range(first, first if alone else last):
            _shift(counts, sizes, parents, cells[rows[i]], labels[rows[i]], weights[rows[i]])
        first = last


@kernel
def add_cells(cells: Integers, table: Matrix, out: OutMatrix) -> None:
    """out[k, i] is the sum over trees of table[cells[tree, i], k]."""
    n_classes, n_rows = out.shape
    totals = np.empty((_TILE, 8))
    for start in range(0, n_rows, _TILE):
        for first in range(0, n_classes, 8):
            rows, count = min(_TILE, n_rows - start), min(8, n_classes - first)
            for tree in range(len(cells)):
                for i in range(rows):
                    found = load(table, (cells[tree, _at(start + i)], first), 8, count)
                    store(totals, (i, 0), found + load(totals, (i, 0), 8, 8 * (tree > 0)), 8)
            for k in range(count):
                for i in range(rows):
                    out[first + k, _at(start + i)] = totals[i, k]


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
