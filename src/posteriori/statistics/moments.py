"""Counts, means and centred scatter of groups of rows.

A group's scatter is the weighted sum of the outer products of its rows about its mean. Two sets of
moments add by the pairwise update of Chan, Golub and LeVeque, which `kernels/moments.py` states.
"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.kernels.compiler import UNWEIGHTED, Array, as_rows
from posteriori.kernels.moments import accumulate
from posteriori.kernels.threads import spans
from posteriori.statistics.counts import tally
from posteriori.statistics.scatter import (
    MAX_CELLS,
    NEGLIGIBLE,
    Dense,
    Diagonal,
    RemovalError,
    Scatter,
    Thin,
    check_size,
    faded,
    reciprocal,
    remaining,
    spaced,
    zeros,
)

# Below this width a dense matrix is small enough to be the cheaper form.
_MIN_THIN_WIDTH = 128
_MAX_COPIED_CELLS = 2**19  # Converted at a time, which bounds the memory of a copy.
# Each block of rows updates whole matrices, so it needs this many rows a column to repay that.
_MIN_BLOCK_ROWS_PER_COLUMN = 8
# The relative error that running sums may have gathered.
_SUM_ERROR = 256 * np.finfo(float).eps
# A removal may overdraw the scatter by this share, as earlier removals cost digits too.
_MAX_OVERDRAFT = 1e-6


class Structure(StrEnum):
    """Which covariances are kept: a matrix for each group, one for all, or only variances."""

    FULL = "full"
    SHARED = "shared"
    DIAGONAL = "diagonal"


class NotFiniteError(ValueError):
    """A value is infinite, or too large to square."""


@dataclass(frozen=True)
class Moments:
    """The sufficient statistics of a Gaussian for each group.

    Each group has a count for each column: the weight of the rows that have a value there. So
    missing cells can be skipped, and the covariance of columns i and j is
    scatter[i, j] / sqrt(counts[i] * counts[j]).
    """

    structure: Structure
    sizes: Array  # (groups,) rows, whatever their weight; fractions once they have faded
    complete: Array  # (groups,) rows without a missing cell
    counts: Array  # (groups, columns)
    means: Array  # (groups, columns)
    scatter: Scatter  # One matrix a group, or their sum when the structure is shared.

    def __add__(self, other: "Moments") -> "Moments":
        """Return the moments of the rows of both."""
        counts = self.counts + other.counts
        share = other.counts * reciprocal(counts)
        difference = other.means - self.means
        means = np.where(self.counts > 0, self.means + difference * share, other.means)
        between = difference * np.sqrt(self.counts * share)
        scatter = (self.scatter + other.scatter).plus_rows(self._by_matrix(between))
        sizes = self.sizes + other.sizes
        complete = self.complete + other.complete
        return Moments(self.structure, sizes, complete, counts, means, scatter)

    def __sub__(self, other: "Moments") -> "Moments":
        """Return the moments without the other's rows, by solving `+` for its first term.

        Raises `RemovalError` if those rows cannot all have been among these. With missing cells,
        covariances come out only roughly, so then only the counts are checked.
        """
        counts = remaining(self.counts, other.counts)
        difference = self.means - other.means
        leverage = other.counts * reciprocal(counts)  # The weight removed, over that left.
        between = difference * np.sqrt(self.counts * leverage)
        removed = other.scatter.plus_rows(self._by_matrix(between))

        # How far rounding can have moved each mean, and through it each diagonal.
        before = self.scatter.diagonals()
        spread = np.sqrt(before * reciprocal(self.counts))
        mean_error = _SUM_ERROR * (np.abs(self.means) + spread) * (other.counts > 0)
        carried = (np.abs(difference) + mean_error) * mean_error * self.counts * (1 + leverage)
        error = _SUM_ERROR * before + self._by_matrix(carried).sum(axis=1)

        left = before - removed.diagonals()
        occupied = self._by_matrix(counts > 0).any(axis=1)
        varies = occupied & (left > error)
        allowed = _MAX_OVERDRAFT * before + error
        # In these units a removal may overdraw each direction by about 1.
        units = np.where(varies, np.sqrt(allowed), 0.0)
        per_unit = reciprocal(units)
        scatter, deficit = self.scatter.scaled(per_unit).minus(removed.scaled(per_unit))

        if self.structure is Structure.DIAGONAL or not (self.has_gaps or other.has_gaps):
            # Rows that empty a group must have had its mean and its scatter.
            mean_differs = np.abs(difference) > _MAX_OVERDRAFT * spread + mean_error
            overdrawn = np.where(occupied, -left, np.abs(left)) > allowed
            width = counts.shape[1]
            if (mean_differs & (counts == 0)).any() or overdrawn.any() or deficit > width:
                raise RemovalError

        means = _without_rounding(
            np.where(counts > 0, self.means + difference * leverage, 0.0),
            errors=mean_error * (1 + leverage) * (before > 0),
            constant=~varies & (counts > 0),
        )
        sizes, complete = self._rows_without(other, counts)
        return Moments(self.structure, sizes, complete, counts, means, scatter.scaled(units))

    def _rows_without(self, other: "Moments", counts: Array) -> tuple[Array, Array]:
        """Return the `sizes` and `complete` of a difference that has these counts."""
        # Weights decide whether any row is left, since a row of weight 2 may leave as two rows.
        sizes = np.maximum(self.sizes - other.sizes, np.minimum(self.sizes, 1))
        sizes = np.where(counts.any(axis=1), sizes, 0)
        incomplete = self.sizes - self.complete - other.sizes + other.complete
        return sizes, sizes - incomplete.clip(0, sizes)

    def with_rows(self, rows: Array, groups: Array) -> "Moments | None":
        """Return `self + measure(rows, ...)` by a shortcut, for a few float64 rows of weight 1.

        Returns None if a cell is missing or huge, or the scatter is thin.
        """
        if isinstance(self.scatter, Thin):
            return None
        added = np.zeros(len(self.sizes), np.int64)
        counts = self.counts.copy()
        means = self.means.copy()
        values = self.scatter.values.copy()
        stack = values if values.ndim == 3 else values[:, None]
        is_complete = accumulate(rows, groups, UNWEIGHTED, added, counts, means, stack)
        # One product is the quickest look at every value. If it overflows, `measure` will judge.
        if not (is_complete and math.isfinite(np.vdot(values, values))):
            return None
        scatter = type(self.scatter)(values)
        return Moments(
            self.structure, self.sizes + added, self.complete + added, counts, means, scatter
        )

    def scaled(self, factor: float) -> "Moments":
        """Return it with every row counting `factor` (0 to 1) times as much, even in `sizes`.

        A group, a cell or a variance that fades to a negligible size becomes exactly empty.
        """
        sizes = faded(self.sizes, factor)
        complete = faded(self.complete, factor)
        counts = faded(self.counts, factor)
        has_mean = (counts > 0) & (np.abs(self.means) > NEGLIGIBLE**2)
        means = np.where(has_mean, self.means, 0.0)
        has_scatter = self.scatter.diagonals() * factor > NEGLIGIBLE**2
        has_scatter &= self._by_matrix(counts > 0).any(axis=1)
        scatter = self.scatter.scaled(np.where(has_scatter, factor**0.5, 0.0))
        return Moments(self.structure, sizes, complete, counts, means, scatter)

    def _by_matrix(self, lines: Array) -> Array:
        """Return (groups, columns) values as (matrices, groups of that matrix, columns)."""
        return lines[None] if self.structure is Structure.SHARED else lines[:, None]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any row had a missing cell."""
        # On small arrays, counting is several times as quick as `any`.
        if np.count_nonzero(self.complete < self.sizes):
            return True
        return bool(np.count_nonzero(self.counts != self.counts[:, :1]))

    @property
    def weights(self) -> Array:
        """Each group's total weight, as its fullest column shows it."""
        return self.counts.max(axis=1, initial=0)

    @property
    def rows(self) -> Array:
        """How many rows each group is worth: a weight of 2 is two, and a small weight still one."""
        return np.maximum(self.weights, self.sizes)

    def placed(self, index: Array, length: int) -> "Moments":
        """Return these groups at `index`, among `length` otherwise empty ones."""
        scatter = self.scatter
        if self.structure is not Structure.SHARED:
            scatter = scatter.placed(index, length)
        return Moments(
            self.structure,
            spaced(self.sizes, index, length),
            spaced(self.complete, index, length),
            spaced(self.counts, index, length),
            spaced(self.means, index, length),
            scatter,
        )

    def take(self, index: Array) -> "Moments":
        """Return only these groups. A shared scatter stays whole."""
        scatter = self.scatter
        if self.structure is not Structure.SHARED:
            scatter = scatter.take(index)
        return Moments(
            self.structure,
            self.sizes[index],
            self.complete[index],
            self.counts[index],
            self.means[index],
            scatter,
        )

    def of_groups(self, kept: Array) -> "Moments":
        """Return only these groups. A shared scatter is cut to their share of the weight.

        So the shared covariance stays what it was.
        """
        fewer = self.take(kept)
        if self.structure is not Structure.SHARED or len(kept) == len(self.sizes):
            return fewer
        shares = fewer.counts.sum(axis=0) * reciprocal(self.counts.sum(axis=0))
        return replace(fewer, scatter=fewer.scatter.scaled(np.sqrt(shares)[None]))

    def select(self, columns: Array) -> "Moments":
        """Return the moments of only these columns."""
        if np.array_equal(columns, np.arange(self.means.shape[1])):
            return self
        return replace(
            self,
            counts=self.counts.take(columns, axis=1),
            means=self.means.take(columns, axis=1),
            scatter=self.scatter.select(columns),
        )

    def overall(self) -> tuple[Array, Array]:
        """Return the mean and maximum-likelihood variance of each column, over all groups."""
        per_weight = reciprocal(self.counts.sum(axis=0))
        # Measuring from one of the means keeps a constant column's variance exactly 0.
        anchor = self.means[self.counts.argmax(axis=0), np.arange(len(per_weight))]
        mean = anchor + ((self.means - anchor) * self.counts).sum(axis=0) * per_weight
        within = self.scatter.diagonals().sum(axis=0)
        between = ((self.means - mean) ** 2 * self.counts).sum(axis=0)
        return mean, (within + between) * per_weight

    def covariances(self, pooled: bool = False, unbiased: bool = False) -> Scatter:
        """Return the scatter over n, or n - 1 if unbiased; when pooled, over n or n - groups."""
        scatter = self.scatter
        divisors = np.maximum(self.counts - 1, 0) if unbiased else self.counts
        if pooled or self.structure is Structure.SHARED:
            scatter = scatter.pooled()
            divisors = divisors.sum(axis=0, keepdims=True)
        if not self.has_gaps:
            divisors = divisors[:, :1]  # All columns have the same, and one is quicker to apply.
        return scatter.scaled(np.sqrt(reciprocal(divisors)))


def _without_rounding(means: Array, errors: Array, constant: Array) -> Array:
    """Return the means, with those of `constant` cells freed of rounding error.

    That error would pass for a difference between classes. So each such mean becomes a round
    number, and then the best known value in its column, if those are within its error.
    """
    with np.errstate(all="ignore"):  # An error of 0 gives NaN, which is within nothing.
        scales = 10.0 ** np.floor(-np.log10(10 * errors))
        rounded = np.round(means * scales) / scales + 0.0  # Adding 0 turns -0.0 into 0.0.
    means = np.where(constant & (np.abs(rounded - means) <= errors), rounded, means)
    surest_group = np.where(constant, errors, np.inf).argmin(axis=0)
    best = np.take_along_axis(means, surest_group[None], axis=0)
    # Each of the two means has its own error, and may have moved as far again in being rounded.
    return np.where(constant & (np.abs(best - means) <= 4 * errors), best, means)


def measure(
    rows: Any, groups: Array, weights: Array | None, n_groups: int, structure: Structure
) -> Moments:
    """Return the moments of (rows, columns) numbers, which may be in any form that slices."""
    n_rows, width = rows.shape
    if structure is Structure.DIAGONAL:
        if hasattr(rows, "matrix"):
            return _measure_sparse_diagonal(rows, groups, weights, n_groups)
        return _measure_blocks(rows, groups, weights, n_groups, structure, only_diagonals=True)
    if n_rows < width and width >= _MIN_THIN_WIDTH:
        return _measure_thin(rows, groups, weights, n_groups, structure)
    if width < 2:  # The kernel takes a matrix of one line for a diagonal.
        moments = _measure_blocks(rows, groups, weights, n_groups, structure, only_diagonals=True)
        return replace(moments, scatter=Dense(moments.scatter.dense()))
    check_size(_count_matrices(structure, n_groups), width)
    return _measure_blocks(rows, groups, weights, n_groups, structure, only_diagonals=False)


def copied_rows(width: int, only_diagonals: bool = False) -> int:
    """Return how many rows to copy and add up at a time."""
    fewest = 1 if only_diagonals else _MIN_BLOCK_ROWS_PER_COLUMN * width
    return max(_MAX_COPIED_CELLS // (width + 1), fewest)


def _count_matrices(structure: Structure, n_groups: int) -> int:
    return 1 if structure is Structure.SHARED else n_groups


def _measure_blocks(
    rows: Any,
    groups: Array,
    weights: Array | None,
    n_groups: int,
    structure: Structure,
    only_diagonals: bool,
) -> Moments:
    """Return moments with a dense or a diagonal scatter, reading the rows a block at a time."""
    n_rows, width = rows.shape
    sizes = np.zeros(n_groups, np.int64)
    incomplete = np.zeros(n_groups, np.int64)
    counts = zeros(n_groups, width)
    means = zeros(n_groups, width)
    values = np.zeros((_count_matrices(structure, n_groups), 1 if only_diagonals else width, width))
    if isinstance(rows, np.ndarray) and rows.dtype == np.float64:
        block_rows = n_rows + 1  # The kernel reads them in place.
    else:
        block_rows = copied_rows(width, only_diagonals)

    for span in spans(n_rows, block_rows):
        block = as_rows(rows[span])
        block_weights = UNWEIGHTED if weights is None else weights[span]
        if not accumulate(block, groups[span], block_weights, sizes, counts, means, values):
            # A column that many rows have never shown is absent, which is no gap in the others.
            absent = (counts == 0) & (sizes > width)[:, None]
            incomplete += _count_incomplete(block, groups[span], block_weights, absent)

    scatter: Scatter = Diagonal(values[:, 0]) if only_diagonals else Dense(values)
    # One huge value has no scatter yet, but will once it is added to others. The square of the
    # difference of two means is at most 4 times that of the larger.
    if not math.isfinite(scatter.diagonals().sum() + 4 * float(np.vdot(means, means))):
        raise NotFiniteError
    return Moments(structure, sizes, sizes - incomplete, counts, means, scatter)


def _measure_thin(
    rows: Any, groups: Array, weights: Array | None, n_groups: int, structure: Structure
) -> Moments:
    """Return the moments of fewer rows than columns, with the scatter as factors."""
    n_rows, width = rows.shape
    n_matrices = _count_matrices(structure, n_groups)
    if n_rows * width > MAX_CELLS:
        check_size(n_matrices, width)
    moments = _measure_blocks(rows, groups, weights, n_groups, structure, only_diagonals=True)
    residuals = as_rows(rows[:]) - moments.means[groups]
    # Infinities can remain only in rows of weight 0.
    np.nan_to_num(residuals, copy=False, posinf=0, neginf=0)
    if weights is not None:
        residuals *= np.sqrt(weights)[:, None]
    matrix_of_row = np.minimum(groups, n_matrices - 1)
    scatter = Thin.of([residuals[matrix_of_row == g] for g in range(n_matrices)])
    return replace(moments, scatter=scatter)


def _measure_sparse_diagonal(
    rows: Any, groups: Array, weights: Array | None, n_groups: int
) -> Moments:
    """Return the diagonal moments of sparse rows, skipping empty columns if most are so."""
    width = rows.shape[1]
    structure = Structure.DIAGONAL
    stored = np.flatnonzero(np.bincount(rows.matrix.indices, minlength=width))
    if not 0 < 2 * len(stored) < width:
        return _measure_blocks(rows, groups, weights, n_groups, structure, only_diagonals=True)
    narrow = measure(type(rows)(rows.matrix[:, stored]), groups, weights, n_groups, structure)
    _, totals = tally(groups, weights, n_groups)

    counts = zeros(n_groups, width)
    # Without gaps, all columns must have the very same count, down to its rounding.
    counts += (totals if narrow.has_gaps else narrow.weights)[:, None]
    counts[:, stored] = narrow.counts
    means = zeros(n_groups, width)
    means[:, stored] = narrow.means
    squares = zeros(n_groups, width)
    squares[:, stored] = narrow.scatter.diagonals()
    return replace(narrow, counts=counts, means=means, scatter=Diagonal(squares))


def _count_incomplete(rows: Array, groups: Array, weights: Array, absent: Array) -> Array:
    """Return how many rows of each group have a missing cell, outside its `absent` columns."""
    counts = np.zeros(len(absent), np.int64)
    for span in spans(len(rows), _MAX_COPIED_CELLS // rows.shape[1] + 1):
        has_gap = (np.isnan(rows[span]) & ~absent[groups[span]]).any(axis=1)
        if len(weights):
            has_gap &= weights[span] > 0
        counts += np.bincount(groups[span][has_gap], minlength=len(absent))
    return counts
