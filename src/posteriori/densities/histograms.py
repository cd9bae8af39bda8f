"""Each column's evidence, from class counts of its levels or bins.

How much to smooth differs from column to column, and falls as rows arrive. So several smoothings
are averaged, each by how well it predicts the labels of the counted rows when they are left out
one at a time. For counts that needs no rows: leaving one out is a subtraction.

A smoothing is a pooling, which adds some of its neighbours' counts to a bin, together with a number
of pseudo-rows. Categories have only the pooling that adds nothing.
"""

from functools import cache

import numpy as np

from posteriori.densities.discrete import LevelAxis
from posteriori.kernels.binning import GAP
from posteriori.kernels.compiler import Array
from posteriori.kernels.histograms import add_left_out_losses
from posteriori.statistics.scatter import reciprocal

N_BINS = GAP + 1  # Of a numeric column. The last is for its gaps.
# Rows added to each level, shared out as the classes are, so that a rare level says little. The
# last stands for a column that says nothing.
_PSEUDO_ROWS = np.array([1.0, 4.0, 16.0, 64.0, 1e9])
# Rows added to each class, shared out as the levels are, so that a rare class is never ruled out.
_CLASS_PSEUDO_ROWS = 1.0
# The standard deviations, in bins, of the Gaussian kernels that pool neighbouring bins.
_BANDWIDTHS = (0.6, 1.5, 3.0, 6.0, 12.0, 100.0)
_MIN_KERNEL_WEIGHT = 1e-9  # A bin with less weight is no neighbour at all.
# Edges give an ordinary bin about 2% of the rows. One with more than this holds a common value,
# such as a 0 or a code, which need not resemble its neighbours.
_MAX_ORDINARY_BIN_SHARE = 0.0413
# A class lacks a column if it has under a fifth of the cells that are expected of it, and under
# ten. Five cells would hardly be absent by chance, and ten are enough to learn from.
_MIN_EXPECTED_CELLS = 5
_ENOUGH_CELLS = 10


def lacking(cells: Array, rows: Array) -> Array:
    """Return where a class almost never has a value in a column that other classes have.

    `cells` counts the (classes, columns) values, and `rows` counts them with the gaps.
    """
    best_fill_rates = (cells * reciprocal(rows)).max(axis=0)
    expected = rows * best_fill_rates
    enough = np.minimum(expected / _MIN_EXPECTED_CELLS, _ENOUGH_CELLS)
    return (expected >= _MIN_EXPECTED_CELLS) & (cells < enough)


def pooled_with_neighbours(counts: Array) -> Array:
    """Return (bandwidths, classes, bins) kernel sums of numeric columns' (classes, bins) counts.

    Each column has `N_BINS`. Gaps and common values neither give counts nor take them.
    """
    by_column = counts.reshape(len(counts), -1, N_BINS)  # (classes, columns, bins)
    bin_sizes = by_column.sum(axis=0)
    n_observed = bin_sizes[:, :GAP].sum(axis=1, keepdims=True)
    is_ordinary = bin_sizes < _MAX_ORDINARY_BIN_SHARE * n_observed
    is_ordinary[:, GAP] = False

    ordinary_counts = np.where(is_ordinary, by_column, 0.0)
    sums = ordinary_counts.reshape(-1, N_BINS) @ _kernels()
    pooled = np.where(is_ordinary, sums.reshape(-1, *by_column.shape), by_column)
    return pooled.reshape(len(_BANDWIDTHS), *counts.shape)


@cache
def _kernels() -> Array:
    """Return (bandwidths, bins, bins) Gaussian weights, which are 1 for a bin itself."""
    distances = np.subtract.outer(np.arange(N_BINS), np.arange(N_BINS))
    kernels = np.array([np.exp(-0.5 * (distances / width) ** 2) for width in _BANDWIDTHS])
    return np.where(kernels > _MIN_KERNEL_WEIGHT, kernels, 0.0)


def log_ratios(counts: Array, poolings: Array, axis: LevelAxis, units: Array) -> Array:
    """Return (classes, levels) log P(level | class) / P(level), which is 0 without any count.

    The levels of all columns lie along one `axis`. `poolings` are (poolings, classes, levels) sums
    of counts, the widest last, in which a level's own count has weight 1. `units` are the
    (classes,) weights of one independent row.
    """
    if not counts.size:  # Every column is empty, and so has no levels.
        return np.zeros_like(counts)
    n_classes = len(counts)

    # These describe a level's column, and are repeated for each of its levels.
    class_totals = axis.total(counts)
    inverse_total = reciprocal(class_totals.sum(axis=0))
    class_shares = np.ascontiguousarray(class_totals * inverse_total)
    mean_units = np.where(inverse_total > 0, units @ class_shares, 1.0)

    level_sizes = poolings.sum(axis=1)  # (poolings, levels)
    added_to_each_class = _CLASS_PSEUDO_ROWS * mean_units * level_sizes * inverse_total
    pooled = np.add(poolings, added_to_each_class[:, None], order="C")
    pooled_sizes = level_sizes + n_classes * added_to_each_class

    beliefs = _beliefs_in_smoothings(counts, pooled, class_shares, units, mean_units, axis)
    posteriors = _mean_posteriors(beliefs, pooled, pooled_sizes, class_shares, mean_units)

    # By Bayes' rule the ratio is P(class | level) / P(class), with the priors that these imply.
    level_shares = counts.sum(axis=0) * inverse_total
    priors = axis.total(posteriors * level_shares)
    is_known = (level_sizes[-1] > 0) & (priors > 0) & (posteriors > 0)
    return np.log(np.divide(posteriors, priors, out=np.ones_like(priors), where=is_known))


def _beliefs_in_smoothings(
    counts: Array,
    pooled: Array,
    class_shares: Array,
    units: Array,
    mean_units: Array,
    axis: LevelAxis,
) -> Array:
    """Return (pseudo-rows, poolings, levels) weights of the smoothings, which add up to 1.

    They are in proportion to the leave-one-out likelihood of the labels, in each level's column.
    """
    losses = np.zeros((len(axis.sizes), len(pooled), len(_PSEUDO_ROWS)))
    counts = np.ascontiguousarray(counts)
    add_left_out_losses(
        counts, pooled, class_shares, units, mean_units, axis.columns, _PSEUDO_ROWS, losses
    )
    by_column = np.exp(losses.min(axis=(1, 2), keepdims=True) - losses)
    by_column /= by_column.sum(axis=(1, 2), keepdims=True)
    return by_column.T.repeat(axis.sizes, axis=2)


def _mean_posteriors(
    beliefs: Array, pooled: Array, pooled_sizes: Array, class_shares: Array, mean_units: Array
) -> Array:
    """Return (classes, levels) P(class | level), as a mean over the smoothings.

    With pseudo-rows of weight a, a smoothing gives (count + a * class share) / (size + a). The two
    terms of that numerator are summed apart, which spares an array with all four axes.
    """
    added_weights = _PSEUDO_ROWS[:, None, None] * mean_units
    factors = beliefs / (pooled_sizes + added_weights)  # (pseudo-rows, poolings, levels)
    from_counts = np.einsum("pl,pkl->kl", factors.sum(axis=0), pooled)
    from_pseudo_rows = _PSEUDO_ROWS @ factors.sum(axis=1) * mean_units * class_shares
    return from_counts + from_pseudo_rows
