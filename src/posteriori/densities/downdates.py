"""Closed forms for the textbook Gaussians' log density of a training row that is left out.

All give (classes, rows), with NaN in rows for which the form would lose digits.
"""

import numpy as np

from posteriori.densities.gaussians import LOG_2PI, Gaussians
from posteriori.kernels.compiler import Array
from posteriori.statistics.moments import Moments

# A row may take all but this share of the scatter in its direction before too many digits cancel.
_LEAST_LEFT = 1e-4


def share_left(lost: Array) -> Array:
    """Return the share of a scatter that a row leaves behind, or NaN if that is too little."""
    left = 1 - lost
    left[left < _LEAST_LEFT] = np.nan
    return left


def _own_class(size: Array, unbiased: bool) -> tuple[Array, Array, Array]:
    """How a class of this size sees a row at squared distance d, once that row has left it.

    The scatter loses size / (size - 1) times the row's outer product. Of the three results (loss,
    gain, shrink), it keeps `left` = 1 - loss * d along the row, and its divisor falls by `shrink`.
    By Sherman and Morrison's identity the distance becomes gain * d / left, and by the determinant
    lemma the determinant changes by left / shrink ** columns.
    """
    stretch, divisor = size / (size - 1), size - unbiased
    shrink = (divisor - 1) / divisor
    return stretch / divisor, stretch**2 * shrink, shrink


def full(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    own = groups, np.arange(len(groups))
    squared = gaussians.distances(rows).squared
    loss, gain, shrink = _own_class(moments.sizes, unbiased)
    left, volume = share_left(loss[groups] * squared[own]), len(gaussians.columns) * np.log(shrink)
    squared[own] = gain[groups] * squared[own] / left + np.log(left) - volume[groups]
    return gaussians.log_peaks[:, None] - 0.5 * squared


def diagonal(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    """Every column is a Gaussian of its own, with its own count of observed cells."""
    scores, rows = gaussians.log_densities(rows), gaussians.modelled(rows)
    counts, variances = moments.counts[:, gaussians.columns], gaussians.covariance.variances
    loss, gain, shrink = _own_class(counts, unbiased)
    volumes = np.log(variances / shrink) + LOG_2PI
    for k in np.unique(groups):
        own = np.flatnonzero(groups == k)
        lost = rows[own] - gaussians.means[k]
        lost *= np.sqrt(loss[k] / variances[k])
        seen = rows[own] == rows[own] if moments.has_gaps else np.ones(rows.shape[1], bool)
        left = share_left(np.square(lost, out=lost) if seen.all() else np.where(seen, lost**2, 0))
        distances = (1 / left - 1) @ (gain[k] / loss[k])
        scores[k, own] = -0.5 * (
            distances + np.log(left) @ np.ones(left.shape[1]) + seen @ volumes[k]
        )
    return scores


def shared(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    """Without the determinant, which all classes share."""
    sizes, own = moments.sizes, (groups, np.arange(len(groups)))
    squared = gaussians.distances(rows).squared
    means = gaussians.means
    apart = gaussians.covariance.distances(means, means, 1.0, np.zeros(len(means)))
    assert apart is not None
    stretch = sizes[groups] / (sizes[groups] - 1)
    divisor, near = sizes.sum() - unbiased * len(sizes), squared[own]
    left = share_left(stretch * near / divisor)
    along = (squared + near - apart[:, groups]) / 2  # The law of cosines.
    squared += stretch / (divisor * left) * along**2
    squared[own] = stretch**2 * near / left
    return -0.5 * (divisor - 1) / divisor * squared
