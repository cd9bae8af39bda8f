"""Each class as a mixture of Student-t components, smoothed toward what they have in common."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posteriori.densities.covariance import covariance_of
from posteriori.densities.gaussians import LOG_2PI, Distances, Gaussians
from posteriori.densities.textbook import blend, rounding
from posteriori.kernels.compiler import Array
from posteriori.kernels.mixtures import mix_student
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import Diagonal, Scatter, reciprocal

GAUSSIAN = 1e18  # The degrees of freedom that stand for Gaussian tails.
POOLED = 1e15  # The pseudo-rows that stand for one covariance shared by all components.
# The least variance within classes, as a share of a column's whole variance.
_MIN_WITHIN_SHARE = 1e-8
# Where cells are missing, what the others have in common counts as this many more of them.
_BORROWED_CELLS = 10


@dataclass(frozen=True)
class Regularisation:
    """How a component's moments become a density.

    Its scale matrix is (scatter + pooling * pooled covariance) / (rows - 1 + pooling), plus `ridge`
    times each column's variance within classes.
    """

    pooling: float  # In pseudo-rows.
    ridge: float
    dof: float  # The degrees of freedom of Student's t.
    diagonal: bool = False  # Whether correlations are left out.


class _Estimates(NamedTuple):
    """What does not depend on the regularisation, over the columns that vary."""

    moments: Moments
    means: Array  # (components, columns)
    within: Array  # (columns,): the variance within classes.
    # These two are (components, columns), or 0 if no cell is missing.
    borrowed: Array | float  # The share of each variance that is the pooled one, for want of cells.
    added_variance: Array | float  # For the doubt about a mean that was borrowed from all classes.


@dataclass(frozen=True)
class Components:
    """The moments of components in class order, and the Gaussians that are derived from them."""

    moments: Moments
    gaps: Array | float  # (components, columns): the number of rows that lacked each cell.
    owners: Array  # (components,): the class of each.
    n_classes: int

    @cached_property
    def columns(self) -> Array:
        """The columns that vary by more than rounding. Only these are modelled."""
        mean, variance = self._overall
        return np.flatnonzero(variance > rounding(np.abs(mean) + 1))

    @cached_property
    def ends(self) -> Array:
        """(classes,): one past the last component of each class."""
        return np.bincount(self.owners, minlength=self.n_classes).cumsum()

    @cached_property
    def starts(self) -> Array:
        """(classes,): the first component of each class."""
        return np.concatenate([[0], self.ends[:-1]])

    @cached_property
    def log_shares(self) -> Array:
        """Each component's log share of its class. They are equal in a class with no numbers."""
        weights = self.moments.weights
        is_empty_class = np.bincount(self.owners, weights) == 0
        weights = np.where(is_empty_class[self.owners], 1.0, weights)
        class_weights = np.bincount(self.owners, weights)
        with np.errstate(divide="ignore"):
            return np.log(weights / class_weights[self.owners])

    def gaussians(self, regularisation: Regularisation) -> Gaussians:
        """Return the means and scale matrices. They are the same object for any tails."""
        key = (regularisation.pooling, regularisation.diagonal, regularisation.ridge)
        if key not in self._cached_gaussians:
            self._cached_gaussians[key] = self._derive_gaussians(regularisation)
        return self._cached_gaussians[key]

    def relative_densities(self, distances: Distances, dof: float) -> Array:
        """Return (classes, rows) log densities, without `log_constants`."""
        offsets = self.log_shares[:, None] - 0.5 * distances.log_dets
        return student(distances.squared, distances.dims, dof, offsets, self.ends)

    def scatter_weights(self, regularisation: Regularisation) -> Array:
        """Return (components,): the factor with which each one's own scatter enters its matrix."""
        in_pooled = self._pooled_bias_correction / (self._mean_counts.sum() or 1)
        if self._is_shared(regularisation.pooling):
            return np.full(len(self.owners), in_pooled)
        sizes = np.maximum(self.moments.sizes, 1)
        in_own = sizes / np.maximum(sizes - 1, 1) * reciprocal(self._mean_counts)
        pooled_share = regularisation.pooling / (sizes - 1 + regularisation.pooling)
        return (1 - pooled_share) * in_own + pooled_share * in_pooled

    # Means and variances.

    @cached_property
    def _overall(self) -> tuple[Array, Array]:
        """The mean and variance of each column, over all rows."""
        return self.moments.overall()

    @cached_property
    def _estimates(self) -> _Estimates:
        moments = self.moments
        if len(self.columns) < moments.means.shape[1]:
            moments = moments.select(self.columns)
        mean, variance = (each[self.columns] for each in self._overall)

        # A class that has no cell in a column takes the overall mean, and a component its class's.
        class_counts = self._sum_by_class(moments.counts)
        class_sums = self._sum_by_class(moments.counts * moments.means)
        class_means = np.where(class_counts > 0, class_sums * reciprocal(class_counts), mean)
        owner_means = class_means[self.owners]
        means = np.where(moments.counts > 0, moments.means, owner_means)

        # The scatter within classes is that within their components plus that between them.
        within_components = moments.scatter.diagonals().sum(axis=0)
        between_components = (moments.counts * (moments.means - owner_means) ** 2).sum(axis=0)
        within = (within_components + between_components) / class_counts.sum(axis=0)
        within = np.where(within > 0, within.clip(min=_MIN_WITHIN_SHARE * variance), variance)
        if not np.any(self.gaps):
            return _Estimates(moments, means, within, borrowed=0.0, added_variance=0.0)

        # A component borrows from its class, and a class from all, as far as its cells are few.
        sizes = moments.sizes[:, None]
        gaps = np.take(self.gaps, self.columns, axis=1)
        from_class = _borrowed_share(sizes, gaps)
        from_all = _borrowed_share(self._sum_by_class(sizes), self._sum_by_class(gaps))[self.owners]
        owner_means = owner_means + from_all * (mean - owner_means)
        means = np.ascontiguousarray(means + from_class * (owner_means - means))
        between_classes = (variance - within).clip(min=0)
        return _Estimates(moments, means, within, from_class, from_all * between_classes)

    def _sum_by_class(self, by_component: Array) -> Array:
        return np.add.reduceat(by_component, self.starts)

    # Scale matrices.

    @cached_property
    def _cached_gaussians(self) -> dict[tuple[float, bool, float], Gaussians]:
        return {}

    @cached_property
    def _cached_scales(self) -> dict[tuple[float, bool], Scatter]:
        """Regularisations that differ only in their ridge or their tails share these."""
        return {}

    def _derive_gaussians(self, regularisation: Regularisation) -> Gaussians:
        key = (regularisation.pooling, regularisation.diagonal)
        if key not in self._cached_scales:
            self._cached_scales[key] = self._scales_without_ridge(*key)
        scales = self._cached_scales[key]

        added_diagonals = regularisation.ridge * self._ridge_units()[None]
        if len(scales) > 1:  # A shared matrix cannot take a variance for each component.
            added_diagonals = added_diagonals + self._estimates.added_variance
        covariance = covariance_of(scales, added_diagonals)
        width = self.moments.means.shape[1]
        return Gaussians(self._estimates.means, covariance, self.columns, width)

    def _ridge_units(self) -> Array:
        """Return the variance that a ridge of 1 adds to each column."""
        return self._estimates.within

    def _scales_without_ridge(self, pooling: float, diagonal: bool) -> Scatter:
        """Return each component's unbiased covariance, drawn toward the pooled one.

        Rows, not weights, measure how much is known. `Scatter.scaled` multiplies both sides of a
        matrix, so it is given square roots.
        """
        moments = self._estimates.moments
        if diagonal:
            moments = replace(moments, scatter=Diagonal(moments.scatter.diagonals()))
        correction = np.full((1, 1), self._pooled_bias_correction**0.5)
        pooled = moments.covariances(pooled=True).scaled(correction)
        if self._is_shared(pooling):
            return pooled

        sizes = moments.sizes[:, None].clip(min=1)
        own = moments.covariances().scaled(np.sqrt(sizes / (sizes - 1).clip(min=1)))
        pooled_share = pooling / (sizes - 1 + pooling)
        pooled_share = pooled_share + self._estimates.borrowed * (1 - pooled_share)
        return blend(own, pooled, pooled_share.clip(max=1))

    def _is_shared(self, pooling: float) -> bool:
        """Return whether all the components have one matrix."""
        return self.moments.structure is Structure.SHARED or pooling >= POOLED

    @cached_property
    def _pooled_bias_correction(self) -> float:
        """n / (n - components), since each component's mean costs a degree of freedom."""
        sizes = self.moments.sizes
        n_rows = sizes.sum()
        n_means = sizes.clip(max=1).sum()
        return float(max(n_rows, 1) / max(n_rows - n_means, 1))

    @cached_property
    def _mean_counts(self) -> Array:
        """(components,): the weight behind each scatter, as a mean over the columns."""
        counts = self._estimates.moments.counts
        return counts.sum(axis=1) / max(counts.shape[1], 1)


class IsotropicComponents(Components):
    """Components along principal axes, with the same ridge on every axis.

    A ridge in proportion to each axis's own variance would trust the last axes, which are mostly
    noise, as much as the first.
    """

    def _ridge_units(self) -> Array:
        within = self._estimates.within
        return np.full(len(within), within.sum() / max(len(within), 1))


def _borrowed_share(rows: Array, gaps: Array) -> Array:
    """Return the share of an estimate that comes from a wider group, for want of cells.

    With m cells in n rows it is (n - m) / n * b / (b + m), where b is `_BORROWED_CELLS`.
    """
    cells = (rows - gaps).clip(min=0)
    return gaps * reciprocal(rows) * _BORROWED_CELLS / (_BORROWED_CELLS + cells)


def student(squared: Array, dims: Array, dof: float, offsets: Array, ends: Any) -> Array:
    """Return (mixtures, rows) log densities of Student-t mixtures, without `log_constants`.

    `squared` has the (components, rows) squared distances, over `dims` cells. `offsets` are the log
    shares less half the log-determinants. Each mixture's components stop before one of the `ends`.
    """
    densities = np.empty((len(ends), squared.shape[1]))
    mix_student(squared, offsets, dims, dof, np.asarray(ends), densities)
    return densities


def log_constants(dims: Array, dof: float) -> Array:
    """Return the part of a Student-t log density that depends only on the number of dimensions.

    For d dimensions it is log Gamma((dof + d) / 2) - log Gamma(dof / 2) - d / 2 * log(dof * pi).
    """
    from scipy.special import gammaln

    if dof >= GAUSSIAN:
        return -dims / 2 * LOG_2PI
    log_gamma_ratio = gammaln((dof + dims) / 2) - math.lgamma(dof / 2)
    return log_gamma_ratio - dims / 2 * (LOG_2PI + math.log(dof / 2))
