"""Closed forms for the textbook Gaussians' log density of a training row that is left out.

All give (classes, rows), with NaN in rows for which the form would lose digits.

When a row with residual r leaves a class of n rows, its residual from the new mean is r stretched
by n / (n - 1), and the scatter loses r r' times that stretch. Sherman and Morrison's identity then
gives the new distances, and the matrix determinant lemma the new determinant.
"""

from typing import NamedTuple

import numpy as np

from posteriori.densities.gaussians import LOG_2PI, Gaussians
from posteriori.kernels.compiler import Array
from posteriori.statistics.moments import Moments

# A row may take all but this share of the scatter in its direction before too many digits cancel.
_MIN_SHARE_LEFT = 1e-4


def share_left(lost: Array) -> Array:
    """Return the share of a scatter that a row leaves behind, or NaN if that is too little."""
    left = 1 - lost
    left[left < _MIN_SHARE_LEFT] = np.nan
    return left


class _Departure(NamedTuple):
    """How a class changes when a row at squared distance d leaves it.

    The scatter keeps `left` = 1 - loss * d along the row. The row's distance becomes
    gain * d / left, and the determinant is multiplied by left / divisor_ratio ** columns.
    """

    loss: Array
    gain: Array
    divisor_ratio: Array  # The covariance's new divisor over its old one.

    @staticmethod
    def of(sizes: Array, unbiased: bool) -> "_Departure":
        stretch = sizes / (sizes - 1)
        divisor = sizes - 1 if unbiased else sizes
        divisor_ratio = (divisor - 1) / divisor
        return _Departure(stretch / divisor, stretch**2 * divisor_ratio, divisor_ratio)


def full(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    """Return the log densities when each class has its own covariance."""
    own = (groups, np.arange(len(groups)))  # The index of each row under its own class.
    squared = gaussians.distances(rows).squared
    loss, gain, divisor_ratio = _Departure.of(moments.sizes, unbiased)
    left = share_left(loss[groups] * squared[own])
    log_volume = len(gaussians.columns) * np.log(divisor_ratio)
    # The change of the log-determinant goes in with the distance.
    squared[own] = gain[groups] * squared[own] / left + np.log(left) - log_volume[groups]
    return gaussians.log_peaks[:, None] - 0.5 * squared


def diagonal(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    """Return the log densities when every column is a Gaussian, with its own count of cells."""
    scores = gaussians.log_densities(rows)
    rows = gaussians.modelled(rows)
    width = rows.shape[1]
    variances = gaussians.covariance.variances
    loss, gain, divisor_ratio = _Departure.of(moments.counts[:, gaussians.columns], unbiased)
    log_volumes = np.log(variances / divisor_ratio) + LOG_2PI
    for k in np.unique(groups):
        members = np.flatnonzero(groups == k)
        lost = rows[members] - gaussians.means[k]  # Made into loss * d in place, to save copies.
        lost *= np.sqrt(loss[k] / variances[k])
        np.square(lost, out=lost)
        observed = np.ones(width, bool)
        if moments.has_gaps:
            observed = ~np.isnan(rows[members])
            lost[~observed] = 0
        left = share_left(lost)
        distances = (1 / left - 1) @ (gain[k] / loss[k])  # As d / left = (1 / left - 1) / loss.
        log_det_changes = np.log(left) @ np.ones(width)
        scores[k, members] = -0.5 * (distances + log_det_changes + observed @ log_volumes[k])
    return scores


def shared(
    gaussians: Gaussians, moments: Moments, unbiased: bool, rows: Array, groups: Array
) -> Array:
    """Return the log densities under one covariance, without the determinant that all share."""
    own = (groups, np.arange(len(groups)))
    squared = gaussians.distances(rows).squared
    to_own_mean = squared[own]
    means = gaussians.means
    between_means = gaussians.covariance.distances(means, means, 1.0, np.zeros(len(means)))
    assert between_means is not None

    sizes = moments.sizes
    stretch = sizes[groups] / (sizes[groups] - 1)
    divisor = sizes.sum() - len(sizes) if unbiased else sizes.sum()
    left = share_left(stretch * to_own_mean / divisor)
    # The product of a row's residuals from each mean and from its own, by the law of cosines.
    products = (squared + to_own_mean - between_means[:, groups]) / 2
    squared += stretch / (divisor * left) * products**2
    squared[own] = stretch**2 * to_own_mean / left
    return -0.5 * (divisor - 1) / divisor * squared
