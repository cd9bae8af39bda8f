"""A monotone change of scale for each numeric column."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.kernels.warp import FARTHEST, warp_rows
from posteriori.statistics.moments import Moments, NotFiniteError, Structure, measure
from posteriori.statistics.scatter import reciprocal

# Where asinh bends from straight to logarithmic, in median distances from a column's median.
_WIDTH_IN_MEDIAN_DISTANCES = 0.6
_ROUNDING_ULPS = 4  # How far rounding may have moved a value, in units in the last place.
# Gauss-Hermite quadrature with three points gives the mean and variance of a quadratic exactly.
_QUADRATURE_POINTS = 3


@dataclass(frozen=True)
class Transform:
    """gains * f((x - centres) / widths), where f is `asinh` or the identity.

    asinh is straight near the centre and logarithmic beyond, which tames skew and outliers.
    """

    centres: Array
    widths: Array
    asinh: bool
    gains: Array

    @staticmethod
    def linear(centres: Array, widths: Array) -> "Transform":
        """Return the transform (x - centres) / widths."""
        return Transform(centres, widths, asinh=False, gains=np.ones(len(centres)))

    @staticmethod
    def identity(n_columns: int) -> "Transform":
        """Return the transform that changes nothing."""
        return Transform.linear(np.zeros(n_columns), np.ones(n_columns))

    @staticmethod
    def plain_and_asinh(rows: Array) -> tuple["Transform", "Transform"]:
        """Return a transform without asinh and one with it. Each gives these rows variance 1."""
        centres = _medians(rows)
        widths = _robust_widths(rows, centres)
        varies = widths > 0
        widths = np.where(varies, widths, np.abs(centres).clip(min=1))
        one_group = np.zeros(len(rows), np.int64)

        def fitted(asinh: bool) -> Transform:
            without_gains = Transform(centres, widths, asinh, gains=np.ones(len(centres)))
            moments = measure(without_gains(rows), one_group, None, 1, Structure.DIAGONAL)
            _, variances = moments.overall()
            return replace(without_gains, gains=np.where(varies, variances, 1.0) ** -0.5)

        return fitted(asinh=False), fitted(asinh=True)

    def __call__(self, rows: Array) -> Array:
        """Return the transformed rows. Raises `NotFiniteError` for an infinite cell."""
        if rows.shape[1] != len(self.centres):  # The kernel checks no bounds.
            raise ValueError(f"Expected {len(self.centres)} numeric columns, not {rows.shape[1]}.")
        by_column = np.empty(rows.shape[::-1])
        is_finite = warp_rows(rows, self.centres, self.widths, self.asinh, self.gains, by_column)
        if not is_finite:
            raise NotFiniteError
        return by_column.T

    def select(self, columns: Array) -> "Transform":
        """Return the transform of only these columns."""
        return Transform(
            self.centres[columns], self.widths[columns], self.asinh, self.gains[columns]
        )

    def inverse(self, transformed: Array) -> Array:
        """Return transformed rows on the scale of the data."""
        standardised = transformed / self.gains
        if self.asinh:
            limit = np.log(FARTHEST)  # So that sinh cannot overflow.
            standardised = np.sinh(standardised.clip(-limit, limit))
        return standardised * self.widths + self.centres

    def log_slopes(self, rows: Array) -> Array:
        """Return each cell's log derivative, by which the transform scales a density.

        It is NaN for a missing cell.
        """
        of_linear_part = np.log(self.gains / self.widths)
        if not self.asinh:
            return np.where(np.isnan(rows), np.nan, of_linear_part)
        # The derivative of asinh(z) is 1 / sqrt(1 + z^2).
        standardised = ((rows - self.centres) / self.widths).clip(-FARTHEST, FARTHEST)
        return of_linear_part - np.log1p(standardised**2) / 2

    def convert(self, moments: Moments, source: "Transform") -> Moments:
        """Return moments measured under `source`, as they would roughly be under this transform.

        Each column's mean and variance move by Gauss-Hermite quadrature, and correlations stay.
        """
        old_variances = moments.covariances().diagonals()
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
        old_points = [moments.means + node * old_variances**0.5 for node in nodes]
        points = np.array([self(source.inverse(each)) for each in old_points])

        # Measuring from the middle point keeps a constant column's mean exact.
        middle = points[_QUADRATURE_POINTS // 2]
        means = middle + np.average(points - middle, axis=0, weights=node_weights)
        variances = np.average((points - means) ** 2, axis=0, weights=node_weights)
        if moments.structure is Structure.SHARED:
            total_counts = moments.counts.sum(axis=0)
            variances = (variances * moments.counts).sum(axis=0) * reciprocal(total_counts)

        stretch = np.sqrt(variances / np.where(old_variances > 0, old_variances, np.inf))
        means = np.ascontiguousarray(np.where(moments.counts > 0, means, 0.0))
        return replace(moments, means=means, scatter=moments.scatter.scaled(stretch))


def rounding_error(values: Array) -> Array:
    """Return how far rounding may have moved values of this size."""
    return _ROUNDING_ULPS * np.spacing(np.abs(values))


def differ(low: Array, high: Array) -> Array:
    """Return where `high` is above `low` by more than the rounding of both."""
    return high - low > 2 * rounding_error(high)


def varying(rows: Array) -> Array:
    """Return whether each column's cells differ by more than rounding."""
    return differ(np.fmin.reduce(rows), np.fmax.reduce(rows))


def _robust_widths(rows: Array, centres: Array) -> Array:
    """Return a width for each column that ignores outliers, and is 0 only if it is constant.

    Cells at the centre stay out of the median distance, which they could make 0. They narrow the
    width by their share instead.
    """
    distances = np.abs(rows - centres)
    is_off_centre = distances > rounding_error(centres)
    n_observed = (~np.isnan(rows)).sum(axis=0)
    off_centre_shares = is_off_centre.sum(axis=0) / n_observed.clip(min=1)
    median_distances = _medians(np.where(is_off_centre, distances, np.nan))
    return _WIDTH_IN_MEDIAN_DISTANCES * median_distances * off_centre_shares


def _medians(rows: Array) -> Array:
    """Return the median of each column's observed cells, or 0 where there are none."""
    n_observed = (~np.isnan(rows)).sum(axis=0)
    ordered = np.sort(np.ascontiguousarray(rows.T))  # NaN comes last.
    middle_ranks = np.array([(n_observed - 1) // 2, n_observed // 2]).clip(min=0)
    middle_values = np.take_along_axis(ordered, middle_ranks.T, axis=1)
    return np.nan_to_num(middle_values.mean(axis=1))
