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

_MIN_DETERMINANT_RATIO = 1e-12  # Rounding could take 1 - b h to 0 or below.
# A row with this share of its component's weight is all of it, and cannot be left out.
_MAX_LEAVING_SHARE = 1 - 1e-9


class LeftOut(NamedTuple):
    """What a mixture's density needs to know of rows that were each left out in turn."""

    squared: Array  # (components, rows): the squared distances.
    offsets: Array  # (components, rows): the log share, less half the log-determinant.
    dims: Array  # (rows,): the number of observed cells.


class Members:
    """Some rows of a mixture, each with its component and its weight there, which may be 0."""

    def __init__(self, mixture: Components, rows: Array, components: Array, weights: Array) -> None:
        self.mixture = mixture
        self._rows = rows
        self._components = components
        # Where each row meets its own component, in a flattened (components, rows) array.
        self._own_cells = components * len(rows) + np.arange(len(rows))

        totals = mixture.moments.weights
        class_totals = np.bincount(mixture.owners, totals)[mixture.owners]
        weights = np.where(weights < _MAX_LEAVING_SHARE * totals[components], weights, 0.0)
        # Without a row of weight w in a total of W, the mean moves away from it. That stretches
        # its residual r by W / (W - w), and the scatter loses w W / (W - w) r r'.
        self._stretch = 1 / (1 - weights * reciprocal(totals)[components])
        self._weight_in_scatter = weights * self._stretch
        # The component loses the row's weight, and so does its class.
        class_share_left = 1 - weights * reciprocal(class_totals)[components]
        self._log_share_lost = np.log(self._stretch * class_share_left)

    def left_out(self, regularisation: Regularisation) -> LeftOut:
        """Return each row's distances and offsets under the mixture without that row."""
        gaussians = self.mixture.gaussians(regularisation)
        squared, log_dets, dims = gaussians.distances(self._rows)
        offsets = np.empty(squared.shape)
        offsets[:] = self.mixture.log_shares[:, None] - 0.5 * log_dets
        dims = np.full(len(self._rows), dims)
        if not self._weight_in_scatter.any():  # The mixture was measured without them.
            return LeftOut(squared, offsets, dims)

        # These are b and h of the derivation above, for each row.
        b = self._weight_in_scatter * self.mixture.scatter_weights(regularisation)[self._components]
        h = squared.take(self._own_cells)

        own_log_det_change: Array = 0.0
        if gaussians.shared and regularisation.diagonal:
            own_squared = h  # The row's part in variances that all components share is ignored.
        elif gaussians.shared:
            own_squared = self._leave_shared_matrix(gaussians, b, h, squared, offsets)
        elif regularisation.diagonal:
            own_squared, own_log_det_change = self._leave_own_variances(gaussians, b)
        else:
            ratios = _determinant_ratios(b, h)
            own_squared = h / ratios
            own_log_det_change = np.log(ratios)

        own_offsets = offsets.take(self._own_cells) - 0.5 * own_log_det_change
        offsets.put(self._own_cells, own_offsets - self._log_share_lost)
        squared.put(self._own_cells, self._stretch**2 * own_squared)
        return LeftOut(squared, offsets, dims)

    def _leave_shared_matrix(
        self, gaussians: Gaussians, b: Array, h: Array, squared: Array, offsets: Array
    ) -> Array:
        """Update every component's `squared` and `offsets` in place, and return the new h.

        The squared distance to another mean m grows by b (r' inv(S) (x - m))^2 / (1 - b h).
        """
        ratios = _determinant_ratios(b, h)
        # The law of cosines gives r' inv(S) (x - m) from three squared distances.
        products = (h + squared - self._between_means(gaussians)) / 2
        squared += products**2 * (b / ratios)
        offsets -= 0.5 * np.log(ratios)
        return h / ratios

    def _leave_own_variances(self, gaussians: Gaussians, b: Array) -> tuple[Array, Array]:
        """Return the new h and the change in the log-determinant, for diagonal matrices.

        Each column is a change of rank one by itself.
        """
        residuals = gaussians.modelled(self._rows) - gaussians.means[self._components]
        variances = gaussians.covariance.variances[self._components]
        h_by_cell = np.fmax(residuals**2 / variances, 0)  # fmax makes a gap 0.
        ratios = _determinant_ratios(b[:, None], h_by_cell)
        return (h_by_cell / ratios).sum(axis=1), np.log(ratios).sum(axis=1)

    def _between_means(self, gaussians: Gaussians) -> Array:
        """Return (means, rows) squared distances from each row's own mean, without its gaps."""
        narrowed = gaussians.narrowed
        between = narrowed.distances(gaussians.means).squared.take(self._components, axis=1)
        is_gap = np.isnan(gaussians.modelled(self._rows))
        if is_gap.any():
            incomplete = np.flatnonzero(is_gap.any(axis=1))
            own_means = gaussians.means[self._components[incomplete]]
            with_gaps = np.where(is_gap[incomplete], np.nan, own_means)
            between[:, incomplete] = narrowed.distances(with_gaps).squared
        return between


def _determinant_ratios(b: Array, h: Array) -> Array:
    """Return det(S - b r r') / det(S)."""
    return np.maximum(1 - b * h, _MIN_DETERMINANT_RATIO)
