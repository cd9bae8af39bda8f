"""Each column's evidence, from class counts of its levels or bins.

How much to smooth differs from column to column, and falls as rows arrive. So several smoothings
are averaged, each by how well it predicts the labels of the counted rows when they are left out
one at a time. For counts that needs no rows: leaving one out is a subtraction.
"""

from functools import cache

import numpy as np

from posteriori.densities.discrete import LevelAxis
from posteriori.kernels.binning import GAP
from posteriori.kernels.compiler import Array
from posteriori.kernels.histograms import add_left_out_losses
from posteriori.statistics.scatter import reciprocal

N_BINS = GAP + 1
# Rows added to each level, shared out as the classes are, so that a rare level says little. The
# last stands for a column that says nothing.
_PSEUDO_ROWS = np.array([1.0, 4.0, 16.0, 64.0, 1e9])
# Rows added to each class, shared out as the levels are, so that a rare class is never ruled out.
_CLASS_PSEUDO_ROWS = 1.0
# The standard deviations, in bins, of the Gaussian kernels that pool neighbouring bins.
_BANDWIDTHS = (0.6, 1.5, 3.0, 6.0, 12.0, 100.0)
# Edges give an ordinary bin about 2% of the rows. One with more than this holds a common value,
# such as a 0 or a code, which need not resemble its neighbours.
_COMMON_SHARE = 0.0413
# Five cells would hardly be absent by chance, and ten are enough to learn from.
_FEWEST_EXPECTED = 5
_ENOUGH_CELLS = 10


def lacking(cells: Array, rows: Array) -> Array:
    """Return where a class almost never has a value that the others have.

    `cells` counts the (classes, columns) values, and `rows` counts them with the gaps.
    """
    expected = rows * (cells * reciprocal(rows)).max(axis=0)
    enough = np.minimum(expected / _FEWEST_EXPECTED, _ENOUGH_CELLS)
    return (expected >= _FEWEST_EXPECTED) & (cells < enough)


def pooled_with_neighbours(counts: Array) -> Array:
    """Return (bandwidths, classes, bins) sums of the (classes, bins) counts of numeric columns.

    Each column has `N_BINS`. Gaps and common values keep to themselves.
    """
    by_column = counts.reshape(len(counts), -1, N_BINS)
    sizes = by_column.sum(axis=0)
    is_ordinary = sizes < _COMMON_SHARE * sizes[:, :GAP].sum(axis=1, keepdims=True)
    is_ordinary[:, GAP] = False
    sums = (by_column * is_ordinary).reshape(-1, N_BINS) @ _kernels()
    pooled = np.where(is_ordinary, sums.reshape(-1, *by_column.shape), by_column)
    return pooled.reshape(len(pooled), *counts.shape)


@cache
def _kernels() -> Array:
    """Return (bandwidths, bins, bins) weights, which are 1 for a bin itself."""
    distances = np.subtract.outer(np.arange(N_BINS), np.arange(N_BINS))
    kernels = np.exp(-0.5 * np.divide.outer(distances, _BANDWIDTHS).T ** 2)
    return np.ascontiguousarray(kernels * (kernels > 1e-9))


def log_ratios(counts: Array, poolings: Array, axis: LevelAxis, units: Array) -> Array:
    """Return (classes, levels) log P(level | class) / P(level), which is 0 without any count.

    `poolings` are (candidates, classes, levels) sums of counts, in which a level's own count has
    weight 1. `units` are the (classes,) weights of one independent row.
    """
    if not counts.size:  # Every column is empty, and so has no levels.
        return np.zeros_like(counts)
    class_totals = axis.total(counts)
    inverse_total = reciprocal(class_totals.sum(axis=0))
    class_shares = np.ascontiguousarray(class_totals * inverse_total)
    level_units = np.where(inverse_total > 0, units @ class_shares, 1.0)
    level_sizes = poolings.sum(axis=1)
    floors = _CLASS_PSEUDO_ROWS * level_units * level_sizes * inverse_total
    pooled = np.add(poolings, floors[:, None], order="C")

    # A smoothing is a pooling and a number of pseudo-rows. Each column believes in it as far as it
    # predicts that column's rows, left out one at a time.
    losses = np.zeros((len(axis.sizes), len(pooled), len(_PSEUDO_ROWS)))
    rows = np.ascontiguousarray(counts), pooled, class_shares, units, level_units, axis.columns
    add_left_out_losses(*rows, _PSEUDO_ROWS, losses)
    beliefs = np.exp(losses.min(axis=(1, 2), keepdims=True) - losses)
    beliefs /= beliefs.sum(axis=(1, 2), keepdims=True)

    # The mean over the smoothings of P(class | level).
    pseudo_rows = _PSEUDO_ROWS[:, None, None] * level_units
    factors = beliefs.T.repeat(axis.sizes, axis=2)  # (pseudo-rows, poolings, levels)
    factors /= level_sizes + len(counts) * floors + pseudo_rows
    by_pooling = factors.sum(axis=0)
    posteriors = np.einsum("pl,pkl->kl", by_pooling, pooled)
    posteriors += _PSEUDO_ROWS @ factors.sum(axis=1) * level_units * class_shares

    # Bayes' rule backward, with the priors that these posteriors imply.
    priors = axis.total(posteriors * (counts.sum(axis=0) * inverse_total))
    is_known = (level_sizes[-1] > 0) & (priors > 0) & (posteriors > 0)
    return np.log(np.divide(posteriors, priors, out=np.ones_like(priors), where=is_known))
