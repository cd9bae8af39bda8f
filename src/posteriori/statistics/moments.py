"""Counts, means and centred scatter of groups of rows."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from posteriori.kernels.compiler import UNWEIGHTED, Array, as_rows
from posteriori.kernels.moments import accumulate
from posteriori.kernels.threads import spans
from posteriori.statistics.scatter import (
    MAX_CELLS,
    Dense,
    Diagonal,
    Scatter,
    Thin,
    check_size,
    reciprocal,
    spaced,
    zeros,
)

# Below this width a dense matrix is small enough to be the cheaper form.
_THIN_FROM = 128
_BLOCK_CELLS = 2**19


class Structure(StrEnum):
    FULL = "full"
    SHARED = "shared"
    DIAGONAL = "diagonal"


class NotFiniteError(ValueError):
    """A value is infinite, or too large to square."""


@dataclass(frozen=True)
class Moments:
    """Each cell's count is the weight of the rows behind it, so missing cells can be skipped.

    The covariance of columns i and j is scatter[i, j] / sqrt(counts[i] * counts[j]).
    """

    structure: Structure
    sizes: Array  # (groups,) rows, whatever their weight
    complete: Array  # (groups,) rows without a missing cell
    counts: Array  # (groups, columns)
    means: Array  # (groups, columns)
    scatter: Scatter  # One matrix a group, or their sum when the structure is shared.

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = other.counts * reciprocal(counts)
        move = other.means - self.means
        between = move * np.sqrt(self.counts * share)
        rows = between[None] if self.structure is Structure.SHARED else between[:, None]
        return Moments(
            self.structure,
            self.sizes + other.sizes,
            self.complete + other.complete,
            counts,
            np.where(self.counts > 0, self.means + move * share, other.means),
            (self.scatter + other.scatter).plus_rows(rows),
        )

    @property
    def has_gaps(self) -> bool:
        return bool((self.complete < self.sizes).any() or (self.counts != self.counts[:, :1]).any())

    @property
    def weights(self) -> Array:
        return self.counts.max(axis=1, initial=0)

    def placed(self, index: Array, length: int) -> "Moments":
        """These groups at `index`, among `length` otherwise empty ones."""
        arrays = (self.sizes, self.complete, self.counts, self.means)
        sizes, complete, counts, means = (spaced(array, index, length) for array in arrays)
        shared = self.structure is Structure.SHARED
        scatter = self.scatter if shared else self.scatter.placed(index, length)
        return Moments(self.structure, sizes, complete, counts, means, scatter)

    def take(self, index: Array) -> "Moments":
        """Only these groups. A shared scatter stays whole."""
        scatter = self.scatter if self.structure is Structure.SHARED else self.scatter.take(index)
        sizes, complete = self.sizes[index], self.complete[index]
        return Moments(
            self.structure, sizes, complete, self.counts[index], self.means[index], scatter
        )

    def select(self, columns: Array) -> "Moments":
        counts, means = self.counts.take(columns, axis=1), self.means.take(columns, axis=1)
        return replace(self, counts=counts, means=means, scatter=self.scatter.select(columns))

    def overall(self) -> tuple[Array, Array]:
        """The mean and maximum-likelihood variance of each column, over all groups."""
        share = reciprocal(self.counts.sum(axis=0))
        # Measuring from one of the means keeps a constant column's variance exactly 0.
        anchor = self.means[self.counts.argmax(axis=0), np.arange(len(share))]
        mean = anchor + ((self.means - anchor) * self.counts).sum(axis=0) * share
        between = ((self.means - mean) ** 2 * self.counts).sum(axis=0)
        return mean, (self.scatter.diagonals().sum(axis=0) + between) * share

    def covariances(self, pooled: bool = False, unbiased: bool = False) -> Scatter:
        """Scatter over n, or n - 1 if unbiased; when pooled, over n or n - groups."""
        scatter, divisors = (
            self.scatter,
            np.maximum(self.counts - 1, 0) if unbiased else self.counts,
        )
        if pooled or self.structure is Structure.SHARED:
            scatter, divisors = scatter.pooled(), divisors.sum(axis=0, keepdims=True)
        if self.has_gaps:
            return scatter.scaled(np.sqrt(reciprocal(divisors)))
        return scatter.scaled(np.sqrt(reciprocal(divisors[:, :1])))


def measure(
    rows: Any, groups: Array, weights: Array | None, n_groups: int, structure: Structure
) -> Moments:
    """The moments of (rows, columns) numbers in any form that slices, read a block at a time."""
    n_rows, width = rows.shape
    n_matrices = 1 if structure is Structure.SHARED else n_groups
    thin = structure is not Structure.DIAGONAL and n_rows < width and width >= _THIN_FROM
    diagonal = thin or structure is Structure.DIAGONAL or width < 2
    if not diagonal or (thin and n_rows * width > MAX_CELLS):
        check_size(n_matrices, width)
    sizes, gaps = np.zeros(n_groups, np.int64), np.zeros(n_groups, np.int64)
    counts, means = zeros(n_groups, width), zeros(n_groups, width)
    values = np.zeros((n_matrices, 1 if diagonal else width, width))
    in_place = isinstance(rows, np.ndarray) and rows.dtype == np.float64
    size = (
        n_rows + 1 if in_place else max(_BLOCK_CELLS // (width + 1), 1 if diagonal else 8 * width)
    )
    for span in spans(n_rows, size):
        block, weight = as_rows(rows[span]), UNWEIGHTED if weights is None else weights[span]
        if not accumulate(block, groups[span], weight, sizes, counts, means, values):
            # A column that many rows have never shown is absent, which is no gap in the others.
            absent = (counts == 0) & (sizes > width)[:, None]
            gaps += _count_gaps(block, groups[span], weight, absent)
    scatter: Scatter = Diagonal(values[:, 0]) if diagonal else Dense(values)
    if not np.isfinite(scatter.diagonals().sum()):
        raise NotFiniteError
    if thin:
        residuals = np.nan_to_num(as_rows(rows[:]) - means[groups], copy=False, posinf=0, neginf=0)
        residuals *= 1.0 if weights is None else np.sqrt(weights)[:, None]
        owners = np.minimum(groups, n_matrices - 1)
        scatter = Thin.of([residuals[owners == g] for g in range(n_matrices)])
    elif structure is not Structure.DIAGONAL and diagonal:
        scatter = Dense(scatter.dense())
    return Moments(structure, sizes, sizes - gaps, counts, means, scatter)


def _count_gaps(rows: Array, groups: Array, weights: Array, absent: Array) -> Array:
    """How many rows of each group have a missing cell."""
    gaps = np.zeros(len(absent), np.int64)
    for span in spans(len(rows), _BLOCK_CELLS // rows.shape[1] + 1):
        incomplete = (np.isnan(rows[span]) & ~absent[groups[span]]).any(axis=1)
        if len(weights):
            incomplete &= weights[span] > 0
        gaps += np.bincount(groups[span][incomplete], minlength=len(absent))
    return gaps
