"""Trees over binned columns: growing, finding a row's cell, and smoothing its counts.

A column has 64 bins, of which the last holds gaps. So a set of bins is the bits of one integer,
and a split is two such sets, whatever the kind of column. A row in neither set stops there.
Nodes come after their parents, and a root is its own parent.
"""

from typing import Annotated, Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from posteriori.kernels.binning import GAP, Bins, Integers
from posteriori.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import load, store

OutIntegers = Annotated[Array, types.int64[:, ::1]]

# Added to a likelihood ratio, so that no one tree can rule a class out.
FLOOR = 1e-3
_LEVEL_PSEUDO_ROWS, _FEW_LEVELS = 3.0, 4
_TIE = 1e-9  # Closer values count as equal, so that rounding decides nothing.
_TILE = 256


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
            key = sums[unsigned(found), 0] / (sums[unsigned(found), 1] + _LEVEL_PSEUDO_ROWS)
            while place and keys[unsigned(place - 1)] > key + _TIE:
                keys[unsigned(place)], order[unsigned(place)] = (
                    keys[unsigned(place - 1)],
                    order[unsigned(place - 1)],
                )
                place -= 1
            keys[unsigned(place)] = key
        order[unsigned(place)], count, rest = found, count + 1, rest & (rest - 1)
    chosen = _below(count - 1, luck) if luck else -1
    best, best_at, gaps_left = 0.0, -1, False
    for side in range(1 + (ordered and seen < 0)):  # Gaps come last, or else first.
        target, weight = side * sums[GAP, 0], side * sums[GAP, 1]
        for at in range(min(chosen + 1 if luck else count, count - 1 - side)):
            target += sums[unsigned(order[unsigned(at)]), 0]
            weight += sums[unsigned(order[unsigned(at)]), 1]
            if at >= chosen:
                gain = target * target / max(weight * (total - weight), 1e-12 * total * total)
                if gain > best * (1 + _TIE):
                    best, best_at, gaps_left = gain, at, side > 0
    left = 0
    for at in range(count):
        left |= (at <= best_at) << order[unsigned(at)]
        sums[unsigned(order[unsigned(at)]), 0] = sums[unsigned(order[unsigned(at)]), 1] = 0.0
    if ordered and best_at >= 0:  # Empty bins go to the nearer side.
        low, high = order[unsigned(best_at)], order[unsigned(best_at + 1)]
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
        first, last, depth = unsigned(spans[node, 0]), unsigned(spans[node, 1]), spans[node, 2]
        if last - first < least_rows or depth >= most_depth:
            continue
        mean, total, mixed, draw = 0.0, 0.0, False, draw + 1
        salt = _scrambled(draw) << 24
        for i in range(first, last):
            label, weight = labels[unsigned(rows[i])], weights[unsigned(rows[i])]
            pairs[i, 0], pairs[i, 1] = _scrambled(salt + label) / 2**31, weight
            mean, total = mean + pairs[i, 0] * weight, total + weight
            mixed |= label != labels[unsigned(rows[first])]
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
                row, pair = unsigned(rows[i]), load(pairs, (i, 0), 2, 2)
                for c in range(unsigned(count)):
                    found = bins[row, unsigned(pool[unsigned(done) + c])]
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
            goes_left = left >> int(bins[unsigned(row), unsigned(column)]) & 1
            rows[unsigned(middle)] = spare[unsigned(moved)] = row
            middle, moved = middle + goes_left, moved + 1 - goes_left
        for i in range(moved):
            rows[unsigned(middle + i)] = spare[i]
        out[made, 0], out[made, 1], out[made, 2], out[made, 3] = node, column, left, right
        child, made = 2 * made + 1, made + 1
        spans[child, 0], spans[child, 1], spans[child, 2] = first, middle, depth + 1
        spans[child + 1, 0], spans[child + 1, 1], spans[child + 1, 2] = middle, last, depth + 1
    return made


@step
def _down(bins: Array, nodes: Array, row: int, node: int) -> Any:
    """The child that the row goes on to, or else the node itself."""
    given = np.int64(bins[unsigned(row), unsigned(nodes[unsigned(node), 1])])
    found = given & GAP
    child = nodes[unsigned(node), 0] + (nodes[unsigned(node), 3] >> found & 1)
    return child if nodes[unsigned(node), 2] >> found & (given <= GAP) else node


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
            line[unsigned(i)], line[unsigned(j)], line[unsigned(k)] = a, b, c
            line[unsigned(m)], line[unsigned(n)], line[unsigned(o)] = d, e, f


@kernel
def count_cells(
    cells: Integers, labels: Indices, weights: Vector, parents: Indices, out: OutMatrix
) -> None:
    """Fill (nodes, classes) zeros with the weight of the rows that reach each node."""
    for tree in range(len(cells)):
        for i in range(len(labels)):
            out[unsigned(cells[tree, i]), unsigned(labels[i])] += weights[i]
    for node in range(len(parents) - 1, len(cells) - 1, -1):
        for k in range(out.shape[1]):
            out[unsigned(parents[node]), k] += out[node, k]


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
        parent, size = unsigned(parents[node]), 0.0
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
            node, fine, medium, coarse = unsigned(cells[row]), 1.0, 1.0, 1.0
            while node:  # Each node takes its part of what those below it have left.
                size = max(sizes[node] - weight, 0.0)
                fine, medium = fine / (size + alphas[0]), medium / (size + alphas[1])
                coarse /= size + alphas[2]
                for k in range(unsigned(low), unsigned(high)):
                    count = max(counts[node, k] - weight * (k == unsigned(own)), 0.0)
                    found[0, k] += fine * count
                    found[1, k] += medium * count
                    found[2, k] += coarse * count
                fine, medium, coarse = fine * alphas[0], medium * alphas[1], coarse * alphas[2]
                node = unsigned(parents[node])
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
                    found = load(table, (cells[tree, unsigned(start + i)], first), 8, count)
                    store(totals, (i, 0), found + load(totals, (i, 0), 8, 8 * (tree > 0)), 8)
            for k in range(count):
                for i in range(rows):
                    out[first + k, unsigned(start + i)] = totals[i, k]
