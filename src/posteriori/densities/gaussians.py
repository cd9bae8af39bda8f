"""A stack of Gaussian densities over the numeric columns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posteriori.caching import quick_cached_property
from posteriori.densities.covariance import Covariance, FullCovariance, LowRankCovariance
from posteriori.kernels.compiler import Array
from posteriori.kernels.distances import linear_scores
from posteriori.statistics.moments import NotFiniteError

LOG_2PI = math.log(2 * math.pi)
# Linear scores cancel in proportion to their intercepts; past this they would lose 1e-10.
_MAX_LINEAR_INTERCEPT = 1e6
# The rates at which `effort` counts other work as cells of memory. They change no result.
_COLUMNS_PER_CELL = 4
_PRODUCTS_PER_CELL = 256


class Distances(NamedTuple):
    """Squared Mahalanobis distances over each row's observed cells.

    Without gaps, the last two fields hold one row that stands for all.
    """

    squared: Array  # (Gaussians, rows)
    log_dets: Array  # (Gaussians or 1, rows or 1), of the observed cells' covariance
    dims: Array  # (rows or 1,): the number of observed cells


class Linear(NamedTuple):
    """Under a shared covariance, log densities up to a term common to all the Gaussians.

    They are slopes @ (x - origin) + intercepts.
    """

    origin: Array  # (1, columns)
    slopes: Array  # (1, Gaussians, columns)
    intercepts: Array  # (Gaussians,)


@dataclass(frozen=True)
class Gaussians:
    """Gaussians whose methods take float64 rows of `width` columns, with NaN for a missing cell.

    Only `columns` are modelled: the others are constant or follow from these.
    """

    means: Array  # (Gaussians, len(columns))
    covariance: Covariance
    columns: Array
    width: int

    @property
    def shared(self) -> bool:
        """Whether one covariance serves several means."""
        return self.covariance.n_matrices < len(self.means)

    @property
    def narrowed(self) -> "Gaussians":
        """The same Gaussians, for rows that hold only the modelled columns."""
        return self if len(self.columns) == self.width else self._narrowed

    @cached_property
    def _narrowed(self) -> "Gaussians":
        return replace(self, columns=np.arange(len(self.columns)), width=len(self.columns))

    @quick_cached_property
    def log_peaks(self) -> Array:
        """Each log density at its own mean."""
        peaks = -0.5 * (self.covariance.log_dets + len(self.columns) * LOG_2PI)
        return peaks.repeat(len(self.means)) if self.shared else peaks

    @cached_property
    def linear(self) -> Linear:
        """The linear discriminants, measured from the average of the means.

        From there, -(x - m)' P (x - m) / 2 = m' P x - m' P m / 2, plus a term without m.
        """
        origin = self.means.mean(axis=0, keepdims=True)
        centred = self.means - origin
        slopes = self.covariance.solve(centred)
        intercepts = -0.5 * (slopes * centred).sum(axis=1)
        return Linear(origin, slopes[None], intercepts)

    @quick_cached_property
    def is_linear(self) -> bool:
        """Whether `linear` applies, and is accurate."""
        return self.shared and bool(self.linear.intercepts.min() > -_MAX_LINEAR_INTERCEPT)

    @cached_property
    def effort(self) -> int:
        """Roughly the cells of working memory, or their worth in time, that one row takes."""
        products_per_mean_cell = 1
        if isinstance(self.covariance, FullCovariance) and not self.shared:
            products_per_mean_cell += len(self.columns) // 2
        elif isinstance(self.covariance, LowRankCovariance) and not self.shared:
            products_per_mean_cell += max(map(len, self.covariance.factors))
        products = self.means.size * products_per_mean_cell
        return max(len(self.means), self.width // _COLUMNS_PER_CELL, products // _PRODUCTS_PER_CELL)

    def distances(self, rows: Array) -> Distances:
        """Return each row's distance from each mean."""
        rows = self.modelled(rows)
        squared = self.covariance.distances(rows, self.means, 1.0, np.zeros(len(self.means)))
        if squared is None:
            return self._marginal_distances(rows)
        dims = np.array([float(rows.shape[1])])
        return Distances(squared, self.covariance.log_dets[:, None], dims)

    def log_densities(self, rows: Array) -> Array:
        """Return the (Gaussians, rows) log densities, marginalised over missing cells."""
        rows = self.modelled(rows)
        densities = self.covariance.distances(rows, self.means, -0.5, self.log_peaks)
        return self._marginal_densities(rows) if densities is None else densities

    def discriminants(self, rows: Array) -> Array:
        """Return log densities up to a term common to a row, which is all Bayes' rule needs."""
        if not self.is_linear:
            return self.log_densities(rows)
        rows = self.modelled(rows)
        scores = np.empty((len(self.means), len(rows)))
        all_finite = linear_scores(rows, *self.linear, scores)
        if not all_finite:
            incomplete = np.flatnonzero(~np.isfinite(scores).all(axis=0))
            scores[:, incomplete] = self._marginal_densities(rows[incomplete])
        return scores

    def residuals(self, index: Array, random: np.random.Generator) -> Array:
        """Return a centred draw over the modelled columns from each of the given Gaussians."""
        draws = np.empty((len(index), len(self.columns)))
        for g in np.unique(index):
            members = np.flatnonzero(index == g)
            draws[members] = self.covariance.draw(0 if self.shared else g, len(members), random)
        return draws

    def modelled(self, rows: Array) -> Array:
        """Return only the modelled columns of the rows."""
        if rows.shape[1] != self.width:  # The kernels check no bounds.
            raise ValueError(f"Expected {self.width} numeric columns, not {rows.shape[1]}.")
        return rows if len(self.columns) == self.width else rows.take(self.columns, axis=1)

    def _marginal_distances(self, rows: Array) -> Distances:
        """Return the distances of modelled rows that may have gaps, and refuse infinities."""
        squared, log_dets = self.covariance.marginal_distances(rows, self.means)
        if squared is None:
            raise NotFiniteError
        # For short rows this is quicker than `sum`.
        dims = np.einsum("ij->i", ~np.isnan(rows), dtype=np.float64)
        return Distances(squared, log_dets, dims)

    def _marginal_densities(self, rows: Array) -> Array:
        """Return the log densities of modelled rows that may have gaps."""
        scores, log_dets, dims = self._marginal_distances(rows)
        scores += log_dets + dims * LOG_2PI
        scores *= np.where(dims > 0, -0.5, 0.0)  # An empty row scores exactly 0.
        return scores
