"""Splitting a Gaussian's log density among its columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance, FullCovariance, LowRankCovariance
from posteriori.densities.gaussians import Gaussians
from posteriori.kernels.compiler import Array


class _Whitening(NamedTuple):
    """Standardising, and then applying the symmetric inverse root of the correlations.

    Of all whitenings this keeps each column closest to itself (ZCA-cor in Kessy, Lewin and
    Strimmer 2018), and it favours neither an order of the columns nor their units.
    """

    apply: Callable[[Array], Array]  # From centred rows to decorrelated ones.
    # Each column's share of the log-determinant: its log variance, plus its diagonal entry in the
    # matrix logarithm of the correlations.
    log_dets: Array


class Marginal:
    """Gaussians over some of their columns."""

    def __init__(self, gaussians: Gaussians, columns: Array) -> None:
        self._gaussians = gaussians
        self._columns = columns
        self._means = gaussians.means[:, columns]
        self._whitenings: dict[int, _Whitening] = {}

    def squares(self, g: int, cells: Array) -> tuple[Array, Array]:
        """Return each cell's share of the squared distance, and each column's of log det."""
        index = 0 if self._gaussians.shared else g
        if index not in self._whitenings:
            self._whitenings[index] = self._whitening(index)
        whitening = self._whitenings[index]
        return whitening.apply(cells - self._means[g]) ** 2, whitening.log_dets

    def _whitening(self, index: int) -> _Whitening:
        covariance = self._gaussians.covariance
        if isinstance(covariance, DiagonalCovariance):
            scales = covariance.whiteners[index, self._columns]
            return _Whitening(lambda centred: centred * scales, -2 * np.log(scales))
        if isinstance(covariance, FullCovariance):
            return _full_whitening(covariance.matrices[index][np.ix_(self._columns, self._columns)])
        return _low_rank_whitening(covariance, index, self._columns)


def _full_whitening(matrix: Array) -> _Whitening:
    """Return the whitening of one whole matrix."""
    covariance = FullCovariance.of(matrix[None])
    whitener = covariance.whiteners[0]
    # Rotating the model's own whitener keeps its distances, however ill-conditioned.
    rotation, singular_values, axes = np.linalg.svd(whitener * np.sqrt(covariance.variances))
    symmetric = whitener.T @ rotation @ axes
    log_dets = np.log(covariance.variances[0]) - 2 * np.log(singular_values) @ axes**2
    return _Whitening(lambda centred: centred @ symmetric, log_dets)


def _low_rank_whitening(covariance: LowRankCovariance, index: int, columns: Array) -> _Whitening:
    """Return the whitening of a diagonal plus a factor, standardising by the diagonal alone.

    The variance is then 1 + s^2 along the factor's axes, for singular values s, and 1 elsewhere.
    """
    scales = covariance.base.whiteners[index, columns]
    factor = covariance.factors[index][:, columns] * scales
    _, singular_values, axes = np.linalg.svd(factor, full_matrices=False)
    changes = (1 + singular_values**2) ** -0.5 - 1
    log_dets = np.log1p(singular_values**2) @ axes**2 - 2 * np.log(scales)

    def whiten(centred: Array) -> Array:
        standardised = centred * scales
        return standardised + (standardised @ axes.T * changes) @ axes

    return _Whitening(whiten, log_dets)
