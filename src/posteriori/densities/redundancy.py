"""Columns that follow exactly from earlier ones, in every class alike."""

from dataclasses import dataclass

import numpy as np

from posteriori.densities.covariance import project
from posteriori.kernels.compiler import Array
from posteriori.statistics.moments import Moments
from posteriori.statistics.scatter import RANK_TOLERANCE, correlations, reciprocal

# An exact relation leaves a gap in the eigenvalues. Those of smooth curves fall without one.
_GAP = 1e3


@dataclass(frozen=True)
class Redundancy:
    """rows[:, columns] = levels + (rows[:, inputs] - centre) @ slopes.T."""

    columns: Array
    inputs: Array
    levels: Array  # (columns,)
    centre: Array  # (inputs,)
    slopes: Array  # (columns, inputs), exactly 0 where an input plays no part
    tolerances: Array  # (columns,)

    @staticmethod
    def find(moments: Moments, moving: Array, positions: Array) -> "Redundancy | None":
        """Among the columns that are `moving` within classes. `positions` numbers them all."""
        pooled = moments.scatter.pooled()
        variances, axes = correlations(pooled.scaled(moving[None])).principal_axes(0)
        kept = variances > RANK_TOLERANCE * variances.max(initial=0)
        basis, means = axes[kept], moments.means[moments.counts.all(axis=1)]
        if len(basis) == moving.sum() or len(means) < 2:
            return None
        if variances[kept].min() < _GAP * variances[~kept].max(initial=0):
            return None
        # A rank that is low for want of rows shows in class means that lie outside the span.
        spreads = np.sqrt(pooled.diagonals()[0] / moments.weights.sum())
        gaps = (means[1:] - means[:1]) * reciprocal(spreads) * moving
        if np.abs(gaps - gaps @ basis.T @ basis).max() > 1e-4 * (1 + np.abs(gaps).max()):
            return None
        inputs = _first_independent(basis)
        outputs = moving & ~inputs
        slopes = np.linalg.solve(basis[:, inputs], basis[:, outputs]).T
        slopes[np.abs(slopes) < 1e-6] = 0
        mean = moments.overall()[0]
        return Redundancy(
            positions[outputs],
            positions[inputs],
            mean[outputs],
            mean[inputs],
            np.ascontiguousarray(slopes * spreads[outputs, None] / spreads[inputs]),
            1e-3 * spreads[outputs] * np.abs(slopes).sum(axis=1) + 1e-6 * np.abs(mean[outputs]),
        )

    def implied(self, rows: Array) -> Array:
        """(rows, columns): what the inputs imply, or NaN where one that matters is missing."""
        inputs = rows[:, self.inputs]
        missing = np.isnan(inputs)
        values = project(np.where(missing, self.centre, inputs), self.centre, self.slopes).T
        return np.where(missing @ (self.slopes != 0).T, np.nan, self.levels + values)

    def is_broken(self, rows: Array) -> Array:
        """(rows,)."""
        return (np.abs(rows[:, self.columns] - self.implied(rows)) > self.tolerances).any(axis=1)


def _first_independent(basis: Array) -> Array:
    """Which columns Gram-Schmidt keeps, taking them in order."""
    keep = np.zeros(basis.shape[1], bool)
    for _ in range(len(basis)):
        lengths = np.linalg.norm(basis, axis=0)
        first = np.argmax(lengths > 1e-3 * lengths.max())
        keep[first], direction = True, basis[:, first] / lengths[first]
        basis = basis - np.outer(direction, direction @ basis)
    return keep
