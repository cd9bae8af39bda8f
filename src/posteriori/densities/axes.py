"""The leading principal axes of a wide table, and rows' coordinates on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.densities.covariance import project
from posteriori.densities.transform import Transform, rounding_error
from posteriori.kernels.compiler import Array, as_rows
from posteriori.statistics.scatter import reciprocal

FILLING_ROUNDS = 3  # Of estimating gaps from the axes, each a product with all of them.
# An axis with under this share of the first one's variance is only rounding error.
_MIN_VARIANCE_SHARE = 1e-9


@dataclass(frozen=True)
class Axes:
    """Orthonormal `directions`, (axes, columns), among the columns after a linear `transform`."""

    transform: Transform
    directions: Array

    @staticmethod
    def of(rows: Array, weights: Array, most: int) -> "Axes":
        """Return at most `most` principal axes of weighted rows, with gaps at their columns' means.

        Columns are divided by their range. Their spread would blow up those that seldom move.
        """
        is_seen = ~np.isnan(rows)
        means = weights @ np.where(is_seen, rows, 0) * reciprocal(weights @ is_seen)
        ranges = np.fmax.reduce(rows) - np.fmin.reduce(rows)
        varies = ranges > rounding_error(means)
        transform = Transform.linear(means, np.where(varies, ranges, 1.0))

        centred = np.where(is_seen & varies, transform(rows), 0)
        directions = _principal_directions(centred * np.sqrt(weights)[:, None], most)
        directions[:, ~varies] = 0.0
        return Axes(transform, directions)

    def first(self, count: int) -> "Axes":
        """Return only the leading axes."""
        return replace(self, directions=self.directions[:count].copy())

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.directions.shape[1])

    @cached_property
    def leverages(self) -> Array:
        """Each column's share of the axes. They add up to 1."""
        return (self.directions**2).mean(axis=0)

    def __call__(self, numbers: Any) -> tuple[Array, Array]:
        """Return (rows, axes) coordinates, and each row's coverage.

        That is the summed leverage of its observed cells, which is 1 for a complete row.
        """
        rows = self.transform(as_rows(numbers))
        coordinates = project(rows, np.zeros(self.width), self.directions).T
        coverage = np.ones(len(rows))
        # Any gap makes all of a row's coordinates NaN.
        incomplete = np.flatnonzero(np.isnan(coordinates[:, 0]))
        if len(incomplete):
            rows = rows[incomplete]
            is_seen = ~np.isnan(rows)
            coordinates[incomplete] = self._coordinates_with_gaps(rows, is_seen)
            coverage[incomplete] = is_seen @ self.leverages
        return coordinates, coverage

    def _coordinates_with_gaps(self, rows: Array, is_seen: Array) -> Array:
        """Return the coordinates of transformed rows that have missing cells.

        Those cells start at the mean, and then take the values that the coordinates imply.
        """
        coordinates = np.zeros((len(rows), len(self.directions)))
        for _ in range(1 + FILLING_ROUNDS):
            filled = np.where(is_seen, rows, coordinates @ self.directions)
            coordinates = filled @ self.directions.T
        return coordinates

    def change_from(self, other: "Axes") -> tuple[Array, Array]:
        """Return the matrix and the shift that take coordinates on the other axes to these."""
        ours = self.transform
        theirs = other.transform
        stretch = ours.gains / ours.widths * theirs.widths / theirs.gains
        matrix = (self.directions * stretch) @ other.directions.T
        their_origin, _ = self(theirs.centres[None])
        return matrix, their_origin[0]


def _principal_directions(centred: Array, most: int) -> Array:
    """Return up to `most` leading eigenvectors of X'X as rows, where X is the centred rows."""
    n_rows, width = centred.shape
    if n_rows > width:
        _, directions = _leading_eigenpairs(centred.T @ centred, most)
        return directions
    # XX' is smaller. If it has the eigenvector u with value v, then X'X has X'u / sqrt(v).
    values, vectors = _leading_eigenpairs(centred @ centred.T, most)
    return vectors @ centred / np.sqrt(values[:, None])


def _leading_eigenpairs(matrix: Array, most: int) -> tuple[Array, Array]:
    """Return up to `most` eigenvalues, from the largest down, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)  # In ascending order.
    above_rounding = np.flatnonzero(values > _MIN_VARIANCE_SHARE * values[-1])
    kept = above_rounding[::-1][:most]
    return values[kept], vectors.T[kept]
