"""Each training row's distances to a mixture's components, as if it had been left out of them.

A row enters its component's scale matrix S as b r r', where r is its residual. So leaving it out
is a change of rank one, and by Sherman and Morrison's formula its squared distance h = r' inv(S) r
grows to h / (1 - b h), while the determinant shrinks by the factor 1 - b h. One factorisation of
each matrix then serves every row. The row's small part in the ridge, and in what the other
components borrow from the pooled covariance, is ignored.
"""

from typing import NamedTuple

import numpy as np

from posteriori.densities.gaussians import Gaussians
from posteriori.densities.mixture import Components, Regularisation
from posteriori.kernels.compiler import Array
from posteriori.statistics.scatter import reciprocal

_LEAST_SHRINKING = 1e-12  # Of a determinant. Rounding could take it to 0 or below.
_ALONE = 1 - 1e-9  # A row with this share of its component's weight is all of it, and cannot leave.


class LeftOut(NamedTuple):
    squared: Array  # (components, rows)
    offsets: Array  # (components, rows): the log share, less half the log-determinant.
    dims: Array  # (rows,): the observed cells.


class Members:
    """Some rows of a mixture, each with its component and its weight there, which may be 0."""

    def __init__(self, mixture: Components, rows: Array, components: Array, weights: Array) -> None:
        self.mixture = mixture
        self._rows = rows
        self._components = components
        self._own = components * len(rows) + np.arange(len(rows))  # In a flat (components, rows).

        totals = mixture.moments.weights
        class_totals = np.bincount(mixture.owners, totals)[mixture.owners]
        weights = weights * (weights < _ALONE * totals[components])
        # The mean moves away from the row, which stretches its residual.
        self._stretch = 1 / (1 - weights * reciprocal(totals)[components])
        self._in_scatter = weights * self._stretch
        # The component loses the row's weight, and so does its class.
        class_rest = 1 - weights * reciprocal(class_totals)[components]
        self._log_share_lost = np.log(self._stretch * class_rest)

    def left_out(self, regularisation: Regularisation) -> LeftOut:
        gaussians = self.mixture.gaussians(regularisation)
        squared, log_dets, dims = gaussians.distances(self._rows)
        offsets = np.empty(squared.shape)
        offsets[:] = self.mixture.log_shares[:, None] - 0.5 * log_dets
        b = self._in_scatter * self.mixture.scatter_weights(regularisation)[self._components]
        h = squared.take(self._own)

        # What changes for all the components alike is left as it is.
        log_shrinking: Array = 0.0
        if not regularisation.diagonal:
            shrinking = np.maximum(1 - b * h, _LEAST_SHRINKING)
            if gaussians.shared:
                # The law of cosines gives r' inv(S) (x - mean), for every other mean.
                products = (h + squared - self._between_means(gaussians)) / 2
                squared += products**2 * (b / shrinking)
                offsets -= 0.5 * np.log(shrinking)
            else:
                log_shrinking = np.log(shrinking)
            h /= shrinking
        elif not gaussians.shared:  # Each column is a change of rank one.
            residuals = gaussians.modelled(self._rows) - gaussians.means[self._components]
            cells = np.fmax(residuals**2 / gaussians.covariance.variances[self._components], 0)
            shrinking = np.maximum(1 - b[:, None] * cells, _LEAST_SHRINKING)
            h = (cells / shrinking).sum(axis=1)
            log_shrinking = np.log(shrinking).sum(axis=1)

        squared.put(self._own, self._stretch**2 * h)
        offsets.put(self._own, offsets.take(self._own) - 0.5 * log_shrinking - self._log_share_lost)
        return LeftOut(squared, offsets, dims + np.zeros(len(h)))

    def _between_means(self, gaussians: Gaussians) -> Array:
        """Return (means, rows) squared distances from each row's own mean, without its gaps."""
        narrowed = gaussians.narrowed
        between = narrowed.distances(gaussians.means).squared.take(self._components, axis=1)
        gaps = np.isnan(gaussians.modelled(self._rows))
        if gaps.any():
            incomplete = np.flatnonzero(gaps.any(axis=1))
            own = np.where(gaps[incomplete], np.nan, gaussians.means[self._components[incomplete]])
            between[:, incomplete] = narrowed.distances(own).squared
        return between
