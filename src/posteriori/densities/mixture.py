"""Each class as a mixture of Student-t components, smoothed toward what they have in common."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from posteriori.densities.covariance import covariance_of
from posteriori.densities.gaussians import LOG_2PI, Distances, Gaussians
from posteriori.densities.textbook import blend, rounding
from posteriori.kernels.compiler import Array
from posteriori.kernels.mixtures import mix_student
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import Diagonal, Scatter, reciprocal

# Degrees of freedom that stand for Gaussian tails, and pseudo-rows that stand for full pooling.
GAUSSIAN = 1e18
POOLED = 1e15
# The least spread within classes, as a share of a column's whole variance.
_LEAST_WITHIN = 1e-8
# Where cells are missing, what the others have in common counts as this many more of them.
_BORROWED_CELLS = 10


@dataclass(frozen=True)
class Regularisation:
    """A component's scale matrix is (scatter + pooling * pooled) / (rows - 1 + pooling), plus
    `ridge` times each column's variance within classes. `dof` sets its tails."""

    pooling: float
    ridge: float
    dof: float
    diagonal: bool = False  # Whether correlations are left out.


class _Modelled(NamedTuple):
    """Over the columns that vary."""

    moments: Moments
    means: Array
    within: Array  # Each column's variance within classes.
    borrowed: Array | float  # The share of each variance that is the pooled one, for want of cells.
    between: Array | float  # The variance that a borrowed mean adds.


def _borrowed(rows: Array, gaps: Array) -> Array:
    return gaps * reciprocal(rows) * _BORROWED_CELLS / (_BORROWED_CELLS + (rows - gaps).clip(0))


@dataclass(frozen=True)
class Components:
    """The moments of components in class order, and what every regularisation of them needs."""

    moments: Moments
    gaps: Array | float  # (components, columns): the rows that lacked each cell.
    owners: Array
    n_classes: int

    @cached_property
    def _overall(self) -> tuple[Array, Array]:
        return self.moments.overall()

    @cached_property
    def columns(self) -> Array:
        mean, variance = self._overall
        return np.flatnonzero(variance > rounding(np.abs(mean) + 1))

    @cached_property
    def ends(self) -> Array:
        return np.bincount(self.owners, minlength=self.n_classes).cumsum()

    @cached_property
    def log_shares(self) -> Array:
        """Of each component within its class; equal where the class has shown no number."""
        weights = self.moments.weights
        weights = weights + (np.bincount(self.owners, weights) == 0)[self.owners]
        with np.errstate(divide="ignore"):
            return np.log(weights / np.bincount(self.owners, weights)[self.owners])

    @cached_property
    def _modelled(self) -> _Modelled:
        moments, columns = self.moments, self.columns
        if len(columns) < moments.means.shape[1]:
            moments = moments.select(columns)
        mean, variance = (each[columns] for each in self._overall)
        by_class = partial(np.add.reduceat, indices=np.r_[0, self.ends[:-1]])
        counts, sums = by_class(moments.counts), by_class(moments.counts * moments.means)
        centres = np.where(counts > 0, sums * reciprocal(counts), mean)[self.owners]
        between = (moments.counts * (moments.means - centres) ** 2).sum(axis=0)
        within = (moments.scatter.diagonals().sum(axis=0) + between) / counts.sum(axis=0)
        within = np.where(within > 0, within.clip(_LEAST_WITHIN * variance), variance)
        means = np.where(moments.counts > 0, moments.means, centres)
        if not np.any(self.gaps):
            return _Modelled(moments, means, within, 0.0, 0.0)
        # A component borrows from its class, and a class from all, as far as its cells are few.
        sizes, gaps = moments.sizes[:, None], np.take(self.gaps, columns, axis=1)
        own, whole = _borrowed(sizes, gaps), _borrowed(by_class(sizes), by_class(gaps))[self.owners]
        means = np.ascontiguousarray(means + own * (centres + whole * (mean - centres) - means))
        return _Modelled(moments, means, within, own, whole * (variance - within).clip(0))

    @cached_property
    def _derived(self) -> dict[tuple[float, ...], Any]:
        """Regularisations that differ only in their tails, or their ridge, share the work."""
        return {}

    @cached_property
    def _unbiasing(self) -> float:
        """The factor by which the pooled covariance allows for a mean in each component."""
        sizes = self.moments.sizes
        return float(max(sizes.sum(), 1) / max(sizes.sum() - sizes.clip(max=1).sum(), 1))

    @cached_property
    def _divisors(self) -> Array:
        """(components,): the weight behind a scatter. With gaps it is a mean over the columns."""
        counts = self._modelled.moments.counts
        return counts.sum(axis=1) / max(counts.shape[1], 1)

    def scatter_weights(self, regularisation: Regularisation) -> Array:
        """Return (components,): the factor with which each one's own scatter enters its matrix."""
        pooled = self._unbiasing / (self._divisors.sum() or 1)
        if self.moments.structure is Structure.SHARED or regularisation.pooling >= POOLED:
            return np.full(len(self.owners), pooled)
        sizes = np.maximum(self.moments.sizes, 1)
        share = regularisation.pooling / (sizes - 1 + regularisation.pooling)
        own = sizes / np.maximum(sizes - 1, 1) * reciprocal(self._divisors)
        return (1 - share) * own + share * pooled

    def _scales(self, pooling: float, diagonal: bool) -> Scatter:
        """The scale matrices before the ridge. Rows, not weights, measure how much is known."""
        moments, borrowed = self._modelled.moments, self._modelled.borrowed
        if diagonal:
            moments = replace(moments, scatter=Diagonal(moments.scatter.diagonals()))
        pooled = moments.covariances(pooled=True).scaled(np.full((1, 1), self._unbiasing**0.5))
        if moments.structure is Structure.SHARED or pooling >= POOLED:
            return pooled
        sizes = moments.sizes[:, None].clip(1)
        own = moments.covariances().scaled(np.sqrt(sizes / (sizes - 1).clip(1)))
        share = pooling / (sizes - 1 + pooling)
        return blend(own, pooled, (share + borrowed * (1 - share)).clip(max=1))

    def gaussians(self, regularisation: Regularisation) -> Gaussians:
        derived, modelled = self._derived, self._modelled
        shape, ridge = (regularisation.pooling, regularisation.diagonal), regularisation.ridge
        if (*shape, ridge) not in derived:
            scales = derived[shape] = derived.get(shape) or self._scales(*shape)
            added = ridge * modelled.within[None] + (modelled.between if len(scales) > 1 else 0)
            covariance, width = covariance_of(scales, added), self.moments.means.shape[1]
            derived[*shape, ridge] = Gaussians(modelled.means, covariance, self.columns, width)
        found: Gaussians = derived[*shape, ridge]
        return found

    def relative_densities(self, distances: Distances, dof: float) -> Array:
        """(classes, rows) log densities, without `log_constants`."""
        squared, log_dets, dims = distances
        return student(squared, dims, dof, self.log_shares[:, None] - 0.5 * log_dets, self.ends)


def student(squared: Array, dims: Array, dof: float, offsets: Array, ends: Any) -> Array:
    """(mixtures, rows) log densities of the Student-t components before each of `ends`."""
    out = np.empty((len(ends), squared.shape[1]))
    mix_student(squared, offsets, dims, dof, np.asarray(ends), out)
    return out


def log_constants(dims: Array, dof: float) -> Array:
    """The part of a Student-t log density that depends only on the number of dimensions."""
    from scipy.special import gammaln

    if dof >= GAUSSIAN:
        return -dims / 2 * LOG_2PI
    gammas = gammaln((dof + dims) / 2) - math.lgamma(dof / 2)
    return gammas - dims / 2 * (LOG_2PI + math.log(dof / 2))
