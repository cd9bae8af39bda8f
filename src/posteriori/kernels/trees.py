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
    OutIndices,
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
# Levels are sorted by their mean target, which this many pseudo-rows draw toward the node's.
_LEVEL_PSEUDO_ROWS = 3.0
# Sorting more levels than this fits noise, so their gain is discounted.
_FEW_LEVELS = 4
_TIE = 1e-9  # Closer values count as equal, so that rounding decides nothing.
_LEAST_GAIN = 1e-24  # A smaller one is the rounding of a node whose targets are all equal.
_SORTED_ROWS = 8192  # Sent down a tree together, so that their bins stay in the cache.
_TILE = 256  # Rows, whose totals stay in the cache from one tree to the next.


@step
def _random_bits(value: int) -> Any:
    """Return 31 random bits that depend only on the value (SplitMix64)."""
    bits = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(33))


@step
def _random_below(count: int, value: int) -> Any:
    """Return a random whole number from 0 to count - 1, which depends only on the value."""
    return _random_bits(value) * count >> 31


@step
def _sort_bins(sums: Array, seen: int, is_ordered: bool, order: Array, keys: Array) -> int:
    """List the `seen` bins in `order`, and return their number.

    Levels are sorted by their mean target, since their best split is then a cut (Fisher 1958).
    """
    count = 0
    while seen:
        found = trailing_zeros(seen)
        place = count
        if not is_ordered:
            key = sums[unsigned(found), 0] / (sums[unsigned(found), 1] + _LEVEL_PSEUDO_ROWS)
            while place and keys[unsigned(place - 1)] > key + _TIE:
                keys[unsigned(place)] = keys[unsigned(place - 1)]
                order[unsigned(place)] = order[unsigned(place - 1)]
                place -= 1
            keys[unsigned(place)] = key
        order[unsigned(place)] = found
        count += 1
        seen &= seen - 1  # Clears the lowest bit.
    return count


@step
def _split_column(
    sums: Array, seen: int, is_ordered: bool, total: float, draw: int, order: Array, keys: Array
) -> tuple[float, int, int]:
    """Return the gain and the two sets of a column's best split or, given a `draw`, a random one.

    `sums` has each bin's centred target and weight, and is left empty. With the target t and the
    weight w on the left, a split lowers the variance in proportion to t^2 / (w (total - w)).
    """
    count = _sort_bins(sums, seen, is_ordered, order, keys)
    first_cut = _random_below(count - 1, draw) if draw else -1
    last_cut = first_cut if draw else count
    has_gaps = is_ordered and seen < 0  # Their bit is the sign.

    best_gain = 0.0
    best_cut = -1
    are_gaps_left = False
    for gaps_first in range(2 if has_gaps else 1):
        target = gaps_first * sums[GAP, 0]
        weight = gaps_first * sums[GAP, 1]
        for cut in range(min(last_cut + 1, count - 1 - gaps_first)):
            target += sums[unsigned(order[unsigned(cut)]), 0]
            weight += sums[unsigned(order[unsigned(cut)]), 1]
            if cut >= first_cut:
                gain = target * target / max(weight * (total - weight), 1e-12 * total * total)
                if gain > best_gain * (1 + _TIE):
                    best_gain = gain
                    best_cut = cut
                    are_gaps_left = gaps_first > 0

    left = 0
    for place in range(count):
        found = order[unsigned(place)]
        left |= (place <= best_cut) << found
        sums[unsigned(found), 0] = 0.0
        sums[unsigned(found), 1] = 0.0
    if is_ordered and best_cut >= 0:
        # Empty bins of a number go to the nearer side.
        low = order[unsigned(best_cut)]
        high = order[unsigned(best_cut + 1)]
        last_left = GAP - 1 if high == GAP else (low + high - (total > 2 * weight)) >> 1
        left = ~(-2 << last_left) | are_gaps_left << GAP
        seen |= ~(1 << GAP)
    if not is_ordered and count > _FEW_LEVELS:
        best_gain *= (_FEW_LEVELS / count) ** 0.5
    return best_gain, left, seen & ~left


@step
def _centre_targets(
    rows: Array, labels: Array, targets: Array, weights: Array, salt: int, pairs: Array
) -> float:
    """Write each row's centred, weighted target and its weight, and return the total weight.

    Without `targets`, each class gets a random number. The total is 0 if there is only one class.
    """
    weighted_sum = 0.0
    total = 0.0
    is_mixed = False
    for i in range(unsigned(len(rows))):
        row = unsigned(rows[i])
        target = targets[row] if len(targets) else _random_bits(salt + labels[row]) / 2**31
        pairs[i, 0] = target
        pairs[i, 1] = weights[row]
        weighted_sum += target * weights[row]
        total += weights[row]
        is_mixed |= labels[row] != labels[unsigned(rows[0])]
    if not is_mixed:
        return 0.0
    mean = weighted_sum / total
    for i in range(unsigned(len(rows))):
        pairs[i, 0] = (pairs[i, 0] - mean) * pairs[i, 1]
    return total


@step
def _fill_histograms(
    bins: Array, rows: Array, pairs: Array, columns: Array, sums: Array, seen: Array
) -> None:
    """Add the rows' pairs to their bins of these columns, and note the sets of bins that occur."""
    for i in range(unsigned(len(rows))):
        line = bins[unsigned(rows[i])]
        pair = load(pairs, (i, 0), 2, 2)
        for c in range(unsigned(len(columns))):
            found = line[unsigned(columns[c])]
            store(sums, (c, found, 0), load(sums, (c, found, 0), 2, 2) + pair, 2)
    for c in range(unsigned(len(columns))):
        bits = 0
        if len(rows) < GAP:  # Then the rows are quicker to go through than the bins.
            for row in rows:
                bits |= 1 << int(bins[unsigned(row), unsigned(columns[c])])
        else:
            for found in range(GAP + 1):
                bits |= (sums[c, unsigned(found), 1] > 0) << found
        seen[c] = bits


@step
def _partition(bins: Array, rows: Array, column: int, left: int, spare: Array) -> int:
    """Move the rows that go left to the front, and return their number.

    Each row is written to both sides, and only one side advances, which needs no branch.
    """
    n_left = 0
    n_right = 0
    for i in range(unsigned(len(rows))):
        row = rows[i]
        goes_left = left >> int(bins[unsigned(row), unsigned(column)]) & 1
        rows[unsigned(n_left)] = row
        spare[unsigned(n_right)] = row
        n_left += goes_left
        n_right += 1 - goes_left
    for i in range(n_right):
        rows[unsigned(n_left + i)] = spare[i]
    return n_left


@kernel
def grow_tree(
    bins: Bins,
    n_ordered: int,
    labels: Indices,
    targets: Vector,
    weights: Vector,
    bag: OutIndices,
    columns: OutIndices,
    tries: int,
    at_random: bool,
    least_rows: int,
    most_depth: int,
    seed: int,
    out: OutIntegers,
) -> int:
    """Split the rows of the `bag`, breadth first, until `out` is full. Returns the splits made.

    A split is (node, column, left bins, right bins), and the s-th makes nodes 2s + 1 and 2s + 2.
    A node takes the split that leaves the `targets` the least variance, among `tries` of the
    `columns`. Without targets it gives every class a random number, which for two classes is
    Gini's criterion and for more costs no more. The first `n_ordered` columns are numeric. The bag
    and the columns are left in another order.
    """
    width = len(columns)
    spare = np.empty(len(bag), np.int64)
    pairs = np.empty((len(bag), 2))
    sums = np.zeros((tries, GAP + 1, 2))
    seen = np.empty(tries, np.int64)
    order = np.empty(GAP + 1, np.int64)
    keys = np.empty(GAP + 1)
    spans = np.empty((2 * len(out) + 1, 3), np.int64)  # Each node's start, stop and depth.
    _set_span(spans, 0, 0, len(bag), 0)

    n_splits = 0
    node = -1
    draw = seed << 31 | 1  # Counts the random numbers, each of which is a function of it.
    while node < 2 * n_splits and n_splits < len(out):
        node += 1
        start = spans[node, 0]
        stop = spans[node, 1]
        depth = spans[node, 2]
        if stop - start < least_rows or depth >= most_depth:
            continue
        rows = bag[start:stop]
        draw += 1
        total = _centre_targets(rows, labels, targets, weights, _random_bits(draw) << 24, pairs)
        if not total:
            continue

        best_gain = _LEAST_GAIN
        best_column = -1
        best_left = best_right = 0
        n_tried = 0
        n_wanted = tries
        while n_wanted > 0 and n_tried < width:
            count = min(n_wanted, width - n_tried)
            for c in range(n_tried, n_tried + count):  # A partial Fisher-Yates shuffle.
                draw += 1
                other = c + _random_below(width - c, draw)
                columns[c], columns[other] = columns[other], columns[c]
            chosen = columns[n_tried : n_tried + count]
            _fill_histograms(bins, rows, pairs, chosen, sums, seen)
            for c in range(count):
                draw += 1
                is_ordered = chosen[c] < n_ordered
                gain, left, right = _split_column(
                    sums[c], seen[c], is_ordered, total, draw if at_random else 0, order, keys
                )
                if seen[c] & (seen[c] - 1):  # A column that is constant here is no try.
                    n_wanted -= 1
                if gain > best_gain * (1 + _TIE):
                    best_gain = gain
                    best_column = chosen[c]
                    best_left = left
                    best_right = right
            n_tried += count
        if best_column < 0:
            continue

        middle = start + _partition(bins, rows, best_column, best_left, spare)
        out[n_splits, 0] = node
        out[n_splits, 1] = best_column
        out[n_splits, 2] = best_left
        out[n_splits, 3] = best_right
        _set_span(spans, 2 * n_splits + 1, start, middle, depth + 1)
        _set_span(spans, 2 * n_splits + 2, middle, stop, depth + 1)
        n_splits += 1
    return n_splits


@step
def _set_span(spans: Array, node: int, start: int, stop: int, depth: int) -> None:
    spans[node, 0] = start
    spans[node, 1] = stop
    spans[node, 2] = depth


@step
def _send_down(
    bins: Array, column: int, left: int, right: int, rows: Array, out: Array
) -> tuple[int, int]:
    """Write the rows that go left to the front of `out`, and those that go right to its back.

    Returns the number of each. Every row is written to both ends, which needs no branch.
    """
    n_left = 0
    last = len(rows) - 1
    for i in range(unsigned(len(rows))):
        row = rows[i]
        found = int(bins[unsigned(row), unsigned(column)])
        has_bin = found <= GAP
        out[unsigned(n_left)] = row
        out[unsigned(last)] = row
        n_left += left >> (found & GAP) & has_bin
        last -= right >> (found & GAP) & has_bin
    return n_left, len(rows) - 1 - last


@kernel
def find_cells(bins: Bins, nodes: Integers, out: OutIntegers) -> None:
    """Write out[t, i], the node where row i stops when it starts from node t.

    A node is (first child, column, bins that go on, those of them that go right). All the rows of a
    node go down together, since one row by itself would wait for each load in turn.
    """
    size = min(len(bins), _SORTED_ROWS)
    lists = np.empty((2, size), np.int64)  # The rows of a node are in one, and its children's next.
    pending = np.empty((size + 1, 4), np.int64)  # A node, its list, and its rows' start and stop.
    for first_row in range(0, len(bins), _SORTED_ROWS):
        n_rows = min(size, len(bins) - first_row)
        for tree in range(len(out)):
            for i in range(n_rows):
                lists[0, i] = first_row + i
            _walk(bins, nodes, tree, n_rows, lists, pending, out[tree])


@step
def _walk(
    bins: Array, nodes: Array, root: int, n_rows: int, lists: Array, pending: Array, out: Array
) -> None:
    """Send the rows of the first list down one tree, depth first, and write where they stop."""
    n_pending = _push(pending, 0, root, 0, 0, n_rows)
    while n_pending:
        n_pending -= 1
        top = unsigned(n_pending)
        node = unsigned(pending[top, 0])
        side = pending[top, 1]
        start = pending[top, 2]
        stop = pending[top, 3]
        rows = lists[unsigned(side), unsigned(start) : unsigned(stop)]
        n_left = n_right = 0
        if nodes[node, 2]:
            right = nodes[node, 3]
            left = nodes[node, 2] & ~right
            sorted_rows = lists[unsigned(1 - side), unsigned(start) : unsigned(stop)]
            n_left, n_right = _send_down(bins, nodes[node, 1], left, right, rows, sorted_rows)
        if n_left + n_right < len(rows):  # Any that go on are written again further down.
            for i in range(unsigned(len(rows))):
                out[unsigned(rows[i])] = node
        child = nodes[node, 0]
        n_pending = _push(pending, n_pending, child, 1 - side, start, start + n_left)
        n_pending = _push(pending, n_pending, child + 1, 1 - side, stop - n_right, stop)


@step
def _push(pending: Array, n_pending: int, node: int, side: int, start: int, stop: int) -> int:
    """Put a node on the stack unless it has no rows, and return the stack's new height."""
    top = unsigned(n_pending)
    pending[top, 0] = node
    pending[top, 1] = side
    pending[top, 2] = start
    pending[top, 3] = stop
    return n_pending + (stop > start)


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


@kernel
def sum_residuals(
    cells: Indices,
    labels: Indices,
    weights: Vector,
    posteriors: Matrix,
    parents: Indices,
    out: OutStack,
) -> None:
    """Fill (nodes, classes, 2) zeros with the log-likelihood's slope and curvature in one tree.

    These are the sums of y - p and of p (1 - p) over the rows that reach each node.
    """
    n_classes = posteriors.shape[1]
    for i in range(len(labels)):
        node = unsigned(cells[i])
        out[node, unsigned(labels[i]), 0] += weights[i]
        for k in range(unsigned(n_classes)):
            expected = weights[i] * posteriors[i, k]
            out[node, k, 0] -= expected
            out[node, k, 1] += expected * (1 - posteriors[i, k])
    for node in range(len(parents) - 1, 0, -1):
        for k in range(n_classes):
            out[parents[node], k, 0] += out[node, k, 0]
            out[parents[node], k, 1] += out[node, k, 1]


@step
def _ratio(share: float, overall: float) -> float:
    """Return a class's share of a node over its share of all rows, with the floor."""
    return (share / overall + FLOOR) / (1 + FLOOR) if overall > 0 else 1.0


@kernel
def smooth_cells(
    counts: Matrix, parents: Indices, shares: Vector, alphas: Vector, out: OutStack
) -> None:
    """Write (alphas, nodes, classes) ratios P(node | class) / P(node), with the floor.

    A node's class shares are its counts, plus alpha pseudo-rows with its parent's shares. Those of
    a root are `shares`.
    """
    n_nodes, n_classes = counts.shape
    for node in range(n_nodes):
        parent = unsigned(parents[node])
        is_root = parents[node] == node
        size = 0.0
        for k in range(n_classes):
            size += counts[node, k]
        for a in range(len(alphas)):
            scale = 1 / (size + alphas[a])
            for k in range(n_classes):
                smoothed = (counts[node, k] + alphas[a] * out[a, parent, k]) * scale
                out[a, node, k] = shares[k] if is_root else smoothed
    for a in range(len(alphas)):
        for node in range(n_nodes):
            for k in range(n_classes):
                out[a, node, k] = _ratio(out[a, node, k], shares[k])


@step
def _add_to_path(
    counts: Array, sizes: Array, parents: Array, node: int, k: int, weight: float
) -> None:
    """Add a row of class k to a node and its ancestors, but for the root."""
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
    found = np.empty((3, n_classes))
    sizes = np.zeros(n_nodes)
    for node in range(n_nodes):
        for k in range(n_classes):
            sizes[node] += counts[node, k]

    start = 0
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and groups[rows[stop]] == groups[rows[start]]:
            stop += 1
        # A row that is a group by itself is subtracted in passing, which is quicker.
        is_alone = stop == start + 1
        taken_out = rows[start : start if is_alone else stop]
        for row in taken_out:
            _add_to_path(counts, sizes, parents, cells[row], labels[row], -weights[row])

        for row in rows[start:stop]:
            own = labels[row]
            slot = slots[row]
            weight = weights[row] if is_alone else 0.0
            first_class = own if slot < 0 else 0
            last_class = own if slot < 0 else n_classes - 1
            for k in range(first_class, last_class + 1):
                found[0, k] = found[1, k] = found[2, k] = 0.0
            # Unrolling the smoothing, each node takes its part of what those below it have left.
            fine = medium = coarse = 1.0
            node = unsigned(cells[row])
            while node:
                size = max(sizes[node] - weight, 0.0)
                fine /= size + alphas[0]
                medium /= size + alphas[1]
                coarse /= size + alphas[2]
                for k in range(unsigned(first_class), unsigned(last_class + 1)):
                    count = max(counts[node, k] - (weight if k == unsigned(own) else 0.0), 0.0)
                    found[0, k] += fine * count
                    found[1, k] += medium * count
                    found[2, k] += coarse * count
                fine *= alphas[0]
                medium *= alphas[1]
                coarse *= alphas[2]
                node = unsigned(parents[node])
            fits[row] += found[0, own] + fine * shares[own]
            if slot >= 0:
                for k in range(n_classes):
                    out[slot, 0, k] *= _ratio(found[0, k] + fine * shares[k], shares[k])
                    out[slot, 1, k] *= _ratio(found[1, k] + medium * shares[k], shares[k])
                    out[slot, 2, k] *= _ratio(found[2, k] + coarse * shares[k], shares[k])

        for row in taken_out:
            _add_to_path(counts, sizes, parents, cells[row], labels[row], weights[row])
        start = stop


@kernel
def add_cells(cells: Integers, table: Matrix, out: OutMatrix) -> None:
    """Write out[k, i], the sum over trees of table[cells[tree, i], k], eight classes at a time."""
    n_classes, n_rows = out.shape
    totals = np.empty((_TILE, 8))
    for start in range(0, n_rows, _TILE):
        n_tiled = min(_TILE, n_rows - start)
        for first in range(0, n_classes, 8):
            count = min(8, n_classes - first)
            for tree in range(len(cells)):
                n_kept = 8 if tree else 0  # The first tree starts from zeros.
                for i in range(n_tiled):
                    found = load(table, (cells[tree, unsigned(start + i)], first), 8, count)
                    store(totals, (i, 0), found + load(totals, (i, 0), 8, n_kept), 8)
            for k in range(count):
                for i in range(n_tiled):
                    out[first + k, unsigned(start + i)] = totals[i, k]
