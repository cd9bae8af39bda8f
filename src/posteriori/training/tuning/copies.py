"""Finding rows that are not separate evidence, since one in another fold gives the other away.

Copies come from oversampling, repeated visits or joining a file twice, and a weight says the same
as copies do. So equal rows become one row, with their total weight. That is too cautious where
rows agree by chance, as in a table of counts, so there they are divided again.
"""

from dataclasses import replace

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance
from posteriori.densities.transform import varying
from posteriori.kernels.compiler import as_rows
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch

# However few of its rows are distinct, a class may have this many real ones.
_PLAUSIBLE_ROWS = 100
_MANY = 20  # With under twice as many rows, near copies cannot be told from the shape of the data.
# These bound the time of the search for near copies.
_PROBES, _MOST_COPIES, _MOST_COLUMNS = 40, 64, 16
_FINE = 0.02  # A column is continuous if its values can differ by this share of its spread.
_GAP = 3.0  # Near copies are this many times closer to each other than to any other row.


def independent_rows(batch: Batch, most: int) -> Batch:
    """Return each row as often as it is separate evidence, sharing its weight, up to about `most`.

    A whole weight and as many repeats give the same batch, whatever the order of the rows.
    """
    assert batch.labels is not None
    cells = comparable_cells(batch)
    patterns = hashes(cells if batch.groups is None else np.column_stack([cells, batch.groups]))
    keys = hashes(np.column_stack([patterns.view(np.int64), batch.labels.codes]))
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    given = np.ones(len(batch)) if batch.weights is None else batch.weights
    weights = np.bincount(which, given)
    labels = batch.labels.codes[firsts]

    # A weight of 2 may be two rows, and the lightest weight is still one.
    parts = weights / min(given.min(), 1)
    if parts.max() > 1:
        expected = _expected_repeats(cells[firsts], labels, weights)
        shown = 1 + _shown_repeats(patterns[firsts], labels, weights)
        parts = np.minimum(parts, np.maximum(expected, shown))
    parts *= min(most / parts.sum(), 1)
    parts = np.maximum(parts + 0.487, 1).astype(np.int64)  # Rounded, with no tie at a half.

    rows = batch.take(firsts)
    order = np.lexsort((labels, _remoteness(rows)))  # Ties stay in the order of their hashes.
    order = order.repeat(parts[order])
    return replace(rows.take(order), weights=(weights / parts)[order])


def _expected_repeats(cells: Array, labels: Array, weights: Array) -> Array:
    """Return how often chance would give each distinct row, if the columns were independent."""
    expected = np.maximum(np.bincount(labels), _PLAUSIBLE_ROWS)[labels] * 1.0
    for column in cells.T:
        which = np.unique(column, return_inverse=True)[1]
        expected *= np.bincount(which, weights)[which] / weights.sum()
        if expected.max() < 1:
            break
    return expected


def _shown_repeats(patterns: Array, labels: Array, weights: Array) -> Array:
    """Return how many more real rows each distinct row stands for, as other classes show.

    A copy has the label of its original, so equal cells under two labels are chance. If the share
    c of the other classes' weight lies on cells that a class has too, its rows repeat by chance
    about as often. Its d distinct rows then stand for d / (1 - c) if cells differ widely in how
    common they are, and for about d log(1 / (1 - c)) if not. The root of 1 / (1 - c) lies between.
    """
    which = np.unique(patterns, return_inverse=True)[1]
    is_shared = np.bincount(which)[which] > 1
    others = np.bincount(which, weights)[which] - weights
    all_others = weights.sum() - np.bincount(labels, weights)
    coverage = np.bincount(labels, others) * reciprocal(all_others)
    n_distinct = np.maximum(np.bincount(labels), _PLAUSIBLE_ROWS)
    # One more distinct row, which is not shared, keeps this finite.
    surplus = n_distinct * ((1 - coverage * n_distinct / (n_distinct + 1)) ** -0.5 - 1)
    shared = weights * is_shared
    return shared * (surplus * reciprocal(np.bincount(labels, shared)))[labels]


def fingerprints(batch: Batch) -> Array:
    """(rows,) integers that are equal where rows and their labels are."""
    assert batch.labels is not None
    return hashes(np.column_stack([comparable_cells(batch), batch.labels.codes]))


def hashes(cells: Array) -> Array:
    """Return an integer for each row of (rows, columns) int64 cells."""
    bits = cells.view(np.uint64)
    mixers = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    return (bits ^ (bits >> 32)) @ mixers


def comparable_cells(batch: Batch) -> Array:
    """(rows, columns) integers that are equal where cells are, missing ones included.

    The order of levels and words may follow the order of the rows, so their ranks stand for them.
    """
    numbers = as_rows(batch.numeric[:])
    columns = [np.where(numbers == numbers, numbers + 0.0, np.inf).view(np.int64)]  # No -0.0.
    for codes, levels in zip(batch.categorical.codes.T, batch.categorical.levels, strict=True):
        columns.append(np.append(_ranks(levels), -1)[codes])
    for counts, words in batch.text:
        mixers = np.random.default_rng(0).integers(2**40, size=len(words))
        columns.append(counts @ mixers[_ranks(words)])
    return np.column_stack([each.astype(np.int64, copy=False) for each in columns])


def _ranks(values: Array) -> Array:
    return np.argsort(np.argsort(values))


def _remoteness(rows: Batch) -> Array:
    """Return a key to sort by, which no weight, unit or order of rows and columns changes."""
    assert rows.labels is not None
    numbers = as_rows(rows.numeric[:])
    seen = numbers == numbers
    cells = np.where(seen, numbers, 0.0)
    away = np.abs(cells - cells.sum(axis=0) * reciprocal(seen.sum(axis=0))) * seen
    spreads = away.mean(axis=0) * varying(numbers)
    parts = [away @ reciprocal(spreads)]
    for codes in (*rows.categorical.codes.T + 1, rows.labels.codes):
        parts.append(np.sqrt(np.bincount(codes) / len(rows))[codes])
    return np.sum(parts + [bag.counts.sum(axis=1) for bag in rows.text], axis=0).astype(np.float32)


def near_copies(batch: Batch, random: np.random.Generator) -> Array:
    """(rows,): a group for each row, which it shares with rows that are almost the same.

    A few rows look for a wide gap among their nearest neighbours. Only if many find one are all
    rows compared.
    """
    numbers = as_rows(batch.numeric)
    groups, (points, steps, coarse) = np.arange(len(numbers)), _continuous(numbers)
    if points.shape[1] < 2 or len(points) < 2 * _MANY:
        return groups
    probes = points[random.choice(len(points), _PROBES, replace=False)]
    squared = _squared_distances(points, probes)
    # A column that differs between copies, such as the date of a visit, would hide them.
    moves = np.median(np.abs(points[np.argpartition(squared, 1)[:, 1]] - probes), axis=0)
    if not (kept := moves <= 10 * np.median(moves)).all():
        points, steps = points[:, kept], steps[kept]
        squared = _squared_distances(points, probes[:, kept])
    count = min(_MOST_COPIES, len(points) // 4)
    nearest = np.sqrt(np.sort(np.partition(squared, count)[:, : count + 1])[:, 1:] + steps @ steps)
    ratios = nearest[:, 1:] / nearest[:, :-1]
    if (gapped := ratios.max(axis=1) > _GAP).mean() < 0.4:
        return groups
    # Rows that share only a place or a date are no copies.
    others = np.nan_to_num(np.hstack([coarse, batch.categorical.codes]))
    pairs = others[np.argpartition(squared[gapped], 1)[:, :2]]
    if (pairs[:, 0] != pairs[:, 1]).sum(axis=1).mean() > 1 + others.shape[1] / 10:
        return groups
    from scipy.spatial import KDTree

    middles = np.sqrt(nearest[:, 1:] * nearest[:, :-1])[np.arange(_PROBES), ratios.argmax(axis=1)]
    tree, radius, done = KDTree(points), np.median(middles[gapped]), np.zeros(len(points), bool)
    for row in range(len(points)):
        if not done[row]:
            close = np.array(tree.query_ball_point(points[row], radius))
            done[close] = True
            if len(close) <= count:
                groups[close] = row
    return groups


def _continuous(numbers: Array) -> tuple[Array, Array, Array]:
    """Some finely measured columns, standardised; the least step of each; and the coarse ones."""
    numbers = numbers[:, :: numbers.shape[1] // (4 * _MOST_COLUMNS) + 1]
    ordered = np.sort(numbers[:: len(numbers) // 2000 + 1], axis=0)
    quarters = np.arange(1, 4)[:, None] * (ordered == ordered).sum(axis=0) // 4
    low, middle, high = np.take_along_axis(ordered, quarters, axis=0)
    steps = np.diff(ordered, axis=0)
    steps = steps.min(axis=0, where=steps > 0, initial=np.inf)
    fine_enough = np.flatnonzero(steps < _FINE * (high - low))
    fine = fine_enough[:_MOST_COLUMNS]
    scales = 1 / (high - low)[fine]
    points = np.nan_to_num((numbers[:, fine] - middle[fine]) * scales).clip(-1e100, 1e100)
    return points, steps[fine] * scales, np.delete(numbers, fine_enough, axis=1)


def _squared_distances(points: Array, probes: Array) -> Array:
    unit, probes = DiagonalCovariance(np.ones((1, points.shape[1]))), np.ascontiguousarray(probes)
    return unit.distances(points, probes, 1.0, np.zeros(len(probes)))
