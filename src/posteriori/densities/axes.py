"""The leading principal axes of a wide table, and rows' coordinates on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.densities.covariance import project
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import Array, as_rows
from posteriori.statistics.scatter import reciprocal

FILLING_ROUNDS = 3  # Of estimating gaps from the axes, each a product with all of them.
_LEAST_VARIANCE = 1e-9  # Of the first axis's. Less is rounding error.


@dataclass(frozen=True)
class Axes:
    """Orthonormal `directions`, (axes, columns), among the columns after a linear `transform`."""

    transform: Transform
    directions: Array

    @staticmethod
    def of(rows: Array, weights: Array, most: int) -> "Axes":
        """Columns are divided by their range. Their spread would blow up those that seldom move."""
        seen = rows == rows
        ranges = np.fmax.reduce(rows) - np.fmin.reduce(rows)
        means = weights @ np.where(seen, rows, 0) * reciprocal(weights @ seen)
        varies = ranges > 4 * np.spacing(np.abs(means))
        transform = Transform(means, np.where(varies, ranges, 1.0), False, np.ones(len(means)))
        scaled = np.where(seen & varies, transform(rows), 0) * np.sqrt(weights)[:, None]
        tall = len(rows) > len(means)
        variances, vectors = np.linalg.eigh(scaled.T @ scaled if tall else scaled @ scaled.T)
        kept = np.flatnonzero(variances > _LEAST_VARIANCE * variances[-1])[::-1][:most]
        leading = vectors.T[kept]
        directions = leading if tall else leading @ scaled / np.sqrt(variances[kept, None])
        return Axes(transform, directions * varies)

    def first(self, count: int) -> "Axes":
        return replace(self, directions=self.directions[:count].copy())

    @property
    def width(self) -> int:
        return int(self.directions.shape[1])

    @cached_property
    def leverages(self) -> Array:
        """Each column's share of the axes."""
        return (self.directions**2).mean(axis=0)

    def __call__(self, numbers: Any) -> tuple[Array, Array]:
        """(rows, axes) coordinates, and each row's coverage: the leverage of its observed cells.

        Missing cells start at the mean, and then take the values that the coordinates imply.
        """
        rows, origin = self.transform(as_rows(numbers)), np.zeros(self.width)
        coordinates, coverage = project(rows, origin, self.directions).T, np.ones(len(rows))
        if len(incomplete := np.flatnonzero(np.isnan(coordinates[:, 0]))):
            rows = rows[incomplete]
            seen, found = rows == rows, np.zeros((len(rows), len(self.directions)))
            for _ in range(1 + FILLING_ROUNDS):
                found = np.where(seen, rows, found @ self.directions) @ self.directions.T
            coordinates[incomplete], coverage[incomplete] = found, seen @ self.leverages
        return coordinates, coverage

    def change_from(self, other: "Axes") -> tuple[Array, Array]:
        """The matrix and the shift that take coordinates on the other axes to these."""
        ours, theirs = self.transform, other.transform
        stretch = ours.gains / ours.widths * theirs.widths / theirs.gains
        return (self.directions * stretch) @ other.directions.T, self(theirs.centres[None])[0][0]
