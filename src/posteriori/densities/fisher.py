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
    """The linear discriminants and canonical axes, over the modelled columns."""

    gaussians: Gaussians
    priors: Array

    @cached_property
    def centre(self) -> Array:
        """The prior-weighted mean, from which everything is measured."""
        return self.priors @ self.gaussians.means

    @cached_property
    def slopes(self) -> Array:
        """The (classes, columns) gradient of each class's discriminant."""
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

        Let M hold the centred means, each times the root of its prior, and P be the precision. The
        directions are the eigenvectors of P M'M. They are P M' times those of M P M', which has a
        line for each class, so the width of the table does not matter.
        """
        root_priors = np.sqrt(self.priors)[:, None]
        slopes = self.slopes * root_priors
        means = (self.gaussians.means - self.centre) * root_priors
        variances, mixes = np.linalg.eigh(slopes @ means.T)
        count = min(len(self.priors) - 1, self.gaussians.width)
        variances = variances[::-1][:count]
        mixes = mixes[:, ::-1][:, :count]
        variances = np.where(variances > RANK_TOLERANCE * variances.max(initial=0), variances, 0.0)
        # The first class lies on the negative side, whatever sign LAPACK chose.
        mixes = mixes * np.where(mixes[0] > 0, -1, 1)
        return variances, (mixes * np.sqrt(reciprocal(variances))).T @ slopes

    @cached_property
    def _with_centre(self) -> Gaussians:
        """The classes' Gaussians, and one more at the centre."""
        return replace(self.gaussians, means=np.vstack([self.gaussians.means, self.centre]))

    def discriminants(self, rows: Array) -> Array:
        """Return the (classes, rows) slopes @ x + intercepts, or their marginal form with gaps."""
        scores = self._with_centre.discriminants(rows)
        return scores[:-1] - scores[-1]

    def coordinates(self, rows: Array, count: int) -> Array:
        """Return the (count, rows) coordinates. A missing cell takes its expected value."""
        _, directions = self.axes
        coordinates = project(self.gaussians.modelled(rows), self.centre, directions[:count])
        if np.isfinite(coordinates).all():
            return coordinates
        return project(self._filled(rows), self.centre, directions[:count])

    def _filled(self, rows: Array) -> Array:
        """Return the modelled columns, with each gap's expected value given the rest of its row.

        That is linear in the class's mean, so the posterior average of the means can stand for it.
        """
        scores = self.gaussians.log_densities(rows)
        scores[self.priors == 0] = -np.inf
        joint = np.exp(scores - scores.max(axis=0)).T * self.priors
        posteriors = joint / joint.sum(axis=1, keepdims=True)
        means = posteriors @ self.gaussians.means
        rows = np.ascontiguousarray(self.gaussians.modelled(rows))
        filled = np.where(np.isnan(rows), means, rows)
        covariance = self.gaussians.covariance
        if isinstance(covariance, FullCovariance):
            own_mean = np.arange(len(rows))
            unused = np.zeros_like(covariance.precisions)  # For the gaps' covariance.
            expect(rows, own_mean, UNWEIGHTED, means, covariance.precisions, filled, unused)
        return filled
