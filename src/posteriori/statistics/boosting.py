"""Gradient boosting of small trees (Friedman 2001), with a Newton step in each cell."""

import numpy as np

from posteriori.kernels import bayes, trees
from posteriori.kernels.compiler import Array
from posteriori.statistics.forest import BinnedRows, Forest, sum_over_trees

# Few trees with long steps. Twice as many gain under 0.5% once they are stacked with other views.
N_TREES = 40
_LEARNING_RATE = 0.35
_MOST_SPLITS = 63  # Six levels, which is room for an interaction of three or four columns.
_MIN_ROWS_FOR_BOOSTED_SPLIT = 100
_MAX_FEATURES_TRIED = 16  # Of the features, at each node. It bounds the time for a wide table.
# A tree's shape comes from so many rows, since that takes most of the time. Its values use all.
_BAG_ROWS = 16_000
_RIDGE = 20.0  # Added to a cell's curvature, so that a cell of few rows takes a short step.
_LEAST_CURVATURE = 1e-3  # Of one row. It bounds the target of a row that was confidently wrong.


def boost(rows: BinnedRows, random: np.random.Generator) -> tuple[Forest, Array]:
    """Return trees, and (nodes, classes) values whose sum over them is a log-likelihood ratio.

    Each tree is shaped by the residuals of one class in turn, and gives a value to every class.
    """
    n_rows = len(rows.labels)
    with np.errstate(divide="ignore"):
        log_priors = np.log(rows.shares)
    scores = np.zeros((rows.n_classes, n_rows))
    posteriors = np.empty((n_rows, rows.n_classes))
    singles = []
    values = []
    for number in range(N_TREES):
        bayes.posteriors(scores, log_priors, posteriors)
        bag = np.flatnonzero(random.random(n_rows) < min(_BAG_ROWS / n_rows, 2 / 3))
        tree = _tree_for_class(rows, bag, posteriors, number % rows.n_classes, random)
        cells = tree.cells(rows.bins)
        steps = _newton_steps(rows, tree, cells[0], posteriors)
        scores += sum_over_trees(cells, steps)
        singles.append(tree)
        values.append(steps)

    # A row that stops at a root has shown nothing, and so scores 0.
    roots = np.zeros((N_TREES, rows.n_classes))
    return Forest.joined(singles), np.vstack([roots, *(each[1:] for each in values)])


def _tree_for_class(
    rows: BinnedRows, bag: Array, posteriors: Array, k: int, random: np.random.Generator
) -> Forest:
    """Return a tree that fits the working response of class k, as in LogitBoost."""
    chances = posteriors[bag, k]
    curvatures = np.maximum(chances * (1 - chances), _LEAST_CURVATURE)
    targets = np.empty(len(rows.labels))
    weights = np.empty(len(rows.labels))
    targets[bag] = ((rows.labels[bag] == k) - chances) / curvatures
    weights[bag] = rows.weights[bag] * curvatures
    return rows.grow_tree(
        bag,
        weights,
        int(random.integers(2**31)),
        most_splits=_MOST_SPLITS,
        tries=min(rows.bins.shape[1], _MAX_FEATURES_TRIED),
        least_rows=_MIN_ROWS_FOR_BOOSTED_SPLIT,
        targets=targets,
    )


def _newton_steps(rows: BinnedRows, tree: Forest, cells: Array, posteriors: Array) -> Array:
    """Return (nodes, classes) steps. Friedman's (K - 1) / K allows for moving all K at once."""
    sums = np.zeros((len(tree.parents), rows.n_classes, 2))
    trees.sum_residuals(cells, rows.labels, rows.weights, posteriors, tree.parents, sums)
    length = _LEARNING_RATE * (rows.n_classes - 1) / rows.n_classes
    return length * sums[..., 0] / (sums[..., 1] + _RIDGE)
