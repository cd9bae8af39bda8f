"""Joining exact copies of a row, since a copy in another fold would give a held-out row away.

Copies come from oversampling or from joining a file twice, and a weight says the same as copies do.
So equal rows become one row, with their total weight. That is too cautious where rows agree by
chance, as in a table of counts, so there they are divided again.
"""

from dataclasses import replace

import numpy as np

from posteriori.densities.transform import varying
from posteriori.kernels.compiler import as_rows
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.training.tuning.hashing import comparable_cells, hashes

# However few of its rows are distinct, a class may have this many real ones.
_PLAUSIBLE_ROWS = 100
# Added before truncating, to round. It is not quite a half, because a count of exactly 1.5 is
# common, and rounding error would then decide which way it goes.
_ALMOST_HALF = 0.487


def independent_rows(batch: Batch, max_rows: int) -> Batch:
    """Return each row as often as it is separate evidence, with about `max_rows` in all at most.

    The repeats of a row share its total weight. A whole weight and as many copies give the same
    batch, whatever the order of the rows.
    """
    assert batch.labels is not None
    cells = comparable_cells(batch)
    # A row's pattern is everything about it but its label.
    patterns = hashes(cells if batch.groups is None else np.column_stack([cells, batch.groups]))
    keys = hashes(np.column_stack([patterns.view(np.int64), batch.labels.codes]))
    _, distinct, distinct_of_row = np.unique(keys, return_index=True, return_inverse=True)

    row_weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    weights = np.bincount(distinct_of_row, weights=row_weights)
    labels = batch.labels.codes[distinct]

    # A weight of 2 may be two rows, and the lightest weight is still one.
    repeats = weights / min(row_weights.min(), 1)
    if repeats.max() > 1:
        expected = _repeats_under_independence(cells[distinct], labels, weights)
        shown = 1 + _repeats_shown_by_other_classes(patterns[distinct], labels, weights)
        by_chance = np.maximum(expected, shown)
        repeats = np.minimum(repeats, by_chance)
    repeats *= min(max_rows / repeats.sum(), 1)
    repeats = np.maximum(repeats + _ALMOST_HALF, 1).astype(np.int64)

    rows = batch.take(distinct)
    order = np.lexsort((labels, _sort_keys(rows)))  # Ties stay in the order of their hashes.
    order = order.repeat(repeats[order])
    return replace(rows.take(order), weights=(weights / repeats)[order])


def _plausible_class_sizes(labels: Array) -> Array:
    """Return (classes,): how many real rows each may have, given the labels of distinct rows."""
    return np.maximum(np.bincount(labels), _PLAUSIBLE_ROWS)


def _repeats_under_independence(cells: Array, labels: Array, weights: Array) -> Array:
    """Return how often chance would give each distinct row, if the columns were independent.

    That is the size of its class times the product of the marginal frequencies of its cells.
    """
    expected = _plausible_class_sizes(labels)[labels].astype(np.float64)
    for column in cells.T:
        _, value_of_row = np.unique(column, return_inverse=True)
        value_weights = np.bincount(value_of_row, weights=weights)
        expected *= value_weights[value_of_row] / weights.sum()
        if expected.max() < 1:  # Further columns could only lower it.
            break
    return expected


def _repeats_shown_by_other_classes(patterns: Array, labels: Array, weights: Array) -> Array:
    """Return how many more real rows each distinct row stands for, as other classes show.

    A copy has the label of its original, so equal cells under two labels are chance. If the share
    c of the other classes' weight lies on cells that a class has too, its rows repeat by chance
    about as often. Its d distinct rows then stand for d / (1 - c) if cells differ widely in how
    common they are, and for about d log(1 / (1 - c)) if not. The root of 1 / (1 - c) lies between.
    """
    _, pattern_of_row = np.unique(patterns, return_inverse=True)
    other_weight_on_pattern = np.bincount(pattern_of_row, weights=weights)[pattern_of_row] - weights
    other_weight_covered = np.bincount(labels, weights=other_weight_on_pattern)
    other_weight = weights.sum() - np.bincount(labels, weights=weights)
    coverage = other_weight_covered * reciprocal(other_weight)  # The c of each class.

    n_distinct = _plausible_class_sizes(labels)
    # Counting one more distinct row, which is not shared, keeps c below 1.
    coverage = coverage * n_distinct / (n_distinct + 1)
    extra_rows = n_distinct * ((1 - coverage) ** -0.5 - 1)

    # A class's extra rows go to the patterns that it shares, in proportion to their weights.
    is_shared = np.bincount(pattern_of_row)[pattern_of_row] > 1
    shared_weights = np.where(is_shared, weights, 0.0)
    extra_per_weight = extra_rows * reciprocal(np.bincount(labels, weights=shared_weights))
    return shared_weights * extra_per_weight[labels]


def _sort_keys(rows: Batch) -> Array:
    """Return a key for each row, which no weight, unit or order of rows and columns changes.

    Folds and bags are drawn by position, so sorting by it makes them independent of those too.
    """
    assert rows.labels is not None
    terms = [_distances_from_mean(as_rows(rows.numeric[:]))]
    level_codes = rows.categorical.codes.T + 1  # Gaps, at -1, become a level.
    for codes in (*level_codes, rows.labels.codes):
        frequencies = np.bincount(codes) / len(rows)
        terms.append(np.sqrt(frequencies)[codes])
    for bag in rows.text:
        terms.append(bag.counts.sum(axis=1))
    # Single precision hides the rounding error, which does depend on units and order.
    return np.sum(terms, axis=0).astype(np.float32)


def _distances_from_mean(numbers: Array) -> Array:
    """Return each row's Manhattan distance from the mean, in mean absolute deviations."""
    is_observed = ~np.isnan(numbers)
    filled = np.where(is_observed, numbers, 0.0)
    means = filled.sum(axis=0) * reciprocal(is_observed.sum(axis=0))
    deviations = np.where(is_observed, np.abs(filled - means), 0.0)
    spreads = np.where(varying(numbers), deviations.mean(axis=0), 0.0)
    return deviations @ reciprocal(spreads)
