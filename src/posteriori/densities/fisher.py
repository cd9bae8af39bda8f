"""Fisher's discriminant directions, for Gaussians that share a covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.densities.covariance import FullCovariance, project
from posteriori.densities.gaussians import Gaussians
from posteriori.kernels.compiler import UNWEIGHTED, Array
from posteriori.kernels.missing import expect
from posteriori.statistics.scatter import RANK_TOLERANCE, reciprocal


@dataclass(frozen=True)
class Fisher:
    """Everything is measured from the prior-weighted mean, over the modelled columns."""

    gaussians: Gaussians
    priors: Array

    @cached_property
    def centre(self) -> Array:
        return self.priors @ self.gaussians.means

    @cached_property
    def slopes(self) -> Array:
        """(classes, columns): the gradient of each class's discriminant."""
        return self.gaussians.covariance.solve(self.gaussians.means - self.centre)

    @cached_property
    def intercepts(self) -> Array:
        """Each discriminant at zero, without the log prior."""
        midpoints = (self.gaussians.means + self.centre) / 2
        return -(self.slopes * midpoints).sum(axis=1)

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """The between-class variance along each direction, and the (directions, columns) matrix.

        Within classes each direction has variance 1. One that separates nothing is all zeros.
        The eigenproblem is the size of the classes, so the width of the table does not matter.
        """
        roots = np.sqrt(self.priors)[:, None]
        slopes, gaps = self.slopes * roots, (self.gaussians.means - self.centre) * roots
        variances, mixes = np.linalg.eigh(slopes @ gaps.T)
        count = min(len(self.priors) - 1, self.gaussians.width)
        variances, mixes = variances[::-1][:count], mixes[:, ::-1][:, :count]
        variances = np.where(variances > RANK_TOLERANCE * variances.max(initial=0), variances, 0.0)
        # The first class lies on the negative side, whatever sign LAPACK chose.
        mixes = mixes * np.where(mixes[0] > 0, -1, 1)
        return variances, (mixes * np.sqrt(reciprocal(variances))).T @ slopes

    @cached_property
    def _with_centre(self) -> Gaussians:
        return replace(self.gaussians, means=np.vstack([self.gaussians.means, self.centre]))

    def discriminants(self, rows: Array) -> Array:
        """(classes, rows): slopes @ x + intercepts, or what that becomes without some cells."""
        scores = self._with_centre.discriminants(rows)
        return scores[:-1] - scores[-1]

    def coordinates(self, rows: Array, count: int) -> Array:
        """(directions, rows). A missing cell takes its expected value."""
        modelled, directions = self.gaussians.modelled(rows), self.axes[1][:count]
        coordinates = project(modelled, self.centre, directions)
        if not np.isfinite(coordinates).all():
            return project(self._filled(rows), self.centre, directions)
        return coordinates

    def _filled(self, rows: Array) -> Array:
        scores, covariance = self.gaussians.log_densities(rows), self.gaussians.covariance
        scores[self.priors == 0] = -np.inf
        shares = np.exp(scores - scores.max(axis=0)).T * self.priors
        means = shares / shares.sum(axis=1, keepdims=True) @ self.gaussians.means
        rows = np.ascontiguousarray(self.gaussians.modelled(rows))
        filled = np.where(np.isnan(rows), means, rows)
        if isinstance(covariance, FullCovariance):
            precisions, each = covariance.precisions, np.arange(len(rows))
            expect(rows, each, UNWEIGHTED, means, precisions, filled, np.zeros_like(precisions))
        return filled
