"""A stack of Gaussian densities over the numeric columns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posteriori.densities.covariance import Covariance, FullCovariance, LowRankCovariance
from posteriori.kernels.compiler import Array
from posteriori.kernels.distances import linear_scores
from posteriori.statistics.moments import NotFiniteError

LOG_2PI = math.log(2 * math.pi)
# Linear scores cancel in proportion to their intercepts; past this they would lose 1e-10.
_LINEAR_UP_TO = 1e6


class Distances(NamedTuple):
    """Measured over each row's observed cells. Without gaps, one row stands for all."""

    squared: Array  # (Gaussians, rows)
    log_dets: Array  # (Gaussians or 1, rows or 1)
    dims: Array  # (rows or 1,)


class Linear(NamedTuple):
    """Under a shared covariance, log densities up to a term common to all the Gaussians."""

    origin: Array  # (1, columns)
    slopes: Array  # (1, Gaussians, columns)
    intercepts: Array  # (Gaussians,)


@dataclass(frozen=True)
class Gaussians:
    """Methods take float64 rows of `width` columns, with NaN for a missing cell.

    Only `columns` are modelled: the others are constant or follow from these.
    """

    means: Array  # (Gaussians, len(columns))
    covariance: Covariance
    columns: Array
    width: int

    @property
    def shared(self) -> bool:
        return self.covariance.n_matrices < len(self.means)

    @property
    def narrowed(self) -> "Gaussians":
        """For rows that hold only the modelled columns."""
        return self if len(self.columns) == self.width else self._narrowed

    @cached_property
    def _narrowed(self) -> "Gaussians":
        return replace(self, columns=np.arange(len(self.columns)), width=len(self.columns))

    @cached_property
    def log_peaks(self) -> Array:
        """Each log density at its own mean."""
        peaks = -0.5 * (self.covariance.log_dets + len(self.columns) * LOG_2PI)
        return peaks.repeat(len(self.means)) if self.shared else peaks

    @cached_property
    def linear(self) -> Linear:
        origin = self.means.mean(axis=0, keepdims=True)
        slopes = self.covariance.solve(self.means - origin)
        return Linear(origin, slopes[None], -0.5 * (slopes * (self.means - origin)).sum(axis=1))

    @property
    def is_linear(self) -> bool:
        return self.shared and self._has_small_intercepts

    @cached_property
    def _has_small_intercepts(self) -> bool:
        return bool(self.linear.intercepts.min() > -_LINEAR_UP_TO)

    @cached_property
    def effort(self) -> int:
        """Roughly the cells of working memory, or their worth in time, that one row takes."""
        depth = 1
        if isinstance(self.covariance, FullCovariance) and not self.shared:
            depth += len(self.columns) // 2
        elif isinstance(self.covariance, LowRankCovariance) and not self.shared:
            depth += max(map(len, self.covariance.factors))
        return max(len(self.means), self.width // 4, self.means.size * depth // 256)

    def distances(self, rows: Array) -> Distances:
        rows = self.modelled(rows)
        squared = self.covariance.distances(rows, self.means, 1.0, np.zeros(len(self.means)))
        if squared is None:
            return self._marginal_distances(rows)
        return Distances(
            squared, self.covariance.log_dets[:, None], np.array([rows.shape[1] * 1.0])
        )

    def log_densities(self, rows: Array) -> Array:
        """(Gaussians, rows), marginalised over missing cells."""
        rows = self.modelled(rows)
        densities = self.covariance.distances(rows, self.means, -0.5, self.log_peaks)
        return self._marginal_densities(rows) if densities is None else densities

    def discriminants(self, rows: Array) -> Array:
        """Log densities up to a term common to a row, which is all that Bayes' rule needs."""
        if not self.is_linear:
            return self.log_densities(rows)
        rows, out = self.modelled(rows), np.empty((len(self.means), len(rows)))
        if not linear_scores(rows, *self.linear, out):
            gaps = np.flatnonzero(~np.isfinite(out).all(axis=0))
            out[:, gaps] = self._marginal_densities(rows[gaps])
        return out

    def residuals(self, index: Array, random: np.random.Generator) -> Array:
        """A centred draw over the modelled columns from each of the given Gaussians."""
        out = np.empty((len(index), len(self.columns)))
        for g in np.unique(index):
            members = np.flatnonzero(index == g)
            out[members] = self.covariance.draw(0 if self.shared else g, len(members), random)
        return out

    def modelled(self, rows: Array) -> Array:
        if rows.shape[1] != self.width:  # The kernels check no bounds.
            raise ValueError(f"Expected {self.width} numeric columns, not {rows.shape[1]}.")
        return rows if len(self.columns) == self.width else rows.take(self.columns, axis=1)

    def _marginal_distances(self, rows: Array) -> Distances:
        squared, log_dets = self.covariance.marginal_distances(rows, self.means)
        if squared is None:
            raise NotFiniteError
        return Distances(squared, log_dets, np.einsum("ij->i", rows == rows, dtype=np.float64))

    def _marginal_densities(self, rows: Array) -> Array:
        squared, log_dets, dims = self._marginal_distances(rows)
        squared += log_dets + dims * LOG_2PI
        squared *= -0.5 * (dims > 0)
        return squared
