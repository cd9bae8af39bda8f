"""Columns that follow exactly from earlier ones, in every class alike."""

from dataclasses import dataclass

import numpy as np

from posteriori.densities.covariance import project
from posteriori.kernels.compiler import Array
from posteriori.statistics.moments import Moments
from posteriori.statistics.scatter import RANK_TOLERANCE, correlations, reciprocal

# An exact relation leaves a gap in the eigenvalues. Those of smooth curves fall without one.
_MIN_EIGENVALUE_GAP = 1e3
# These say what is negligible. All but the last are in units of the spread within classes.
_MAX_MEAN_DEPARTURE = 1e-4  # Of the class means from the relation, relative to their differences.
_MIN_SLOPE = 1e-6  # A smaller one is taken to be 0.
_INPUT_TOLERANCE = 1e-3  # A new row may depart from the relation by this much of each input.
_MIN_INDEPENDENT_LENGTH = 1e-3  # Of a column outside the span of earlier ones, over the longest's.
# A new value may depart from a fixed one by this share of its size, which is enough for float32.
LEVEL_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Redundancy:
    """The relation rows[:, columns] = levels + (rows[:, inputs] - centre) @ slopes.T."""

    columns: Array
    inputs: Array
    levels: Array  # (columns,)
    centre: Array  # (inputs,)
    slopes: Array  # (columns, inputs), exactly 0 where an input plays no part
    tolerances: Array  # (columns,)

    @staticmethod
    def find(moments: Moments, varying: Array, positions: Array) -> "Redundancy | None":
        """Return the exact relations among the columns that are `varying` within classes, if any.

        `positions` gives the place of each of the moments' columns in a whole row.
        """
        pooled = moments.scatter.pooled()
        variances, axes = correlations(pooled.scaled(varying[None])).principal_axes(0)
        kept = variances > RANK_TOLERANCE * variances.max(initial=0)
        basis = axes[kept]
        means = moments.means[moments.counts.all(axis=1)]
        if len(basis) == varying.sum() or len(means) < 2:
            return None
        if variances[kept].min() < _MIN_EIGENVALUE_GAP * variances[~kept].max(initial=0):
            return None

        # A rank that is low for want of rows shows in class means that lie outside the span.
        spreads = np.sqrt(pooled.diagonals()[0] / moments.weights.sum())
        differences = np.where(varying, (means[1:] - means[:1]) * reciprocal(spreads), 0.0)
        outside = differences - differences @ basis.T @ basis
        if np.abs(outside).max() > _MAX_MEAN_DEPARTURE * (1 + np.abs(differences).max()):
            return None

        # Standardised rows are combinations of the basis, which the inputs suffice to determine.
        inputs = _first_independent(basis)
        outputs = varying & ~inputs
        slopes = np.linalg.solve(basis[:, inputs], basis[:, outputs]).T
        slopes[np.abs(slopes) < _MIN_SLOPE] = 0
        mean, _ = moments.overall()
        input_error = _INPUT_TOLERANCE * spreads[outputs] * np.abs(slopes).sum(axis=1)
        return Redundancy(
            columns=positions[outputs],
            inputs=positions[inputs],
            levels=mean[outputs],
            centre=mean[inputs],
            slopes=np.ascontiguousarray(slopes * spreads[outputs, None] / spreads[inputs]),
            tolerances=input_error + LEVEL_TOLERANCE * np.abs(mean[outputs]),
        )

    def implied(self, rows: Array) -> Array:
        """Return the (rows, columns) that the inputs imply, or NaN if a needed one is missing."""
        inputs = rows[:, self.inputs]
        missing = np.isnan(inputs)
        centred = project(np.where(missing, self.centre, inputs), self.centre, self.slopes).T
        unknown = missing @ (self.slopes != 0).T
        return np.where(unknown, np.nan, self.levels + centred)

    def is_broken(self, rows: Array) -> Array:
        """Return whether each row departs from the relation."""
        departures = np.abs(rows[:, self.columns] - self.implied(rows))
        return (departures > self.tolerances).any(axis=1)


def _first_independent(basis: Array) -> Array:
    """Return the mask of the columns that Gram-Schmidt keeps, taking them in order."""
    kept = np.zeros(basis.shape[1], bool)
    for _ in range(len(basis)):
        lengths = np.linalg.norm(basis, axis=0)
        first = np.argmax(lengths > _MIN_INDEPENDENT_LENGTH * lengths.max())
        kept[first] = True
        direction = basis[:, first] / lengths[first]
        basis = basis - np.outer(direction, direction @ basis)
    return kept
