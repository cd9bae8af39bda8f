"""Counts, means and centred scatter of groups of rows."""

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
_THIN_FROM = 128
_BLOCK_CELLS = 2**19  # Converted at a time, which bounds the memory of a copy.
# The relative error that running sums may have gathered.
_ROUNDING = 256 * np.finfo(float).eps
# A removal may overdraw the scatter by this share, as earlier removals cost digits too.
_OVERDRAFT = 1e-6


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
    sizes: Array  # (groups,) rows, whatever their weight; fractions once they have faded
    complete: Array  # (groups,) rows without a missing cell
    counts: Array  # (groups, columns)
    means: Array  # (groups, columns)
    scatter: Scatter  # One matrix a group, or their sum when the structure is shared.

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = other.counts * reciprocal(counts)
        move = other.means - self.means
        between = move * np.sqrt(self.counts * share)
        return Moments(
            self.structure,
            self.sizes + other.sizes,
            self.complete + other.complete,
            counts,
            np.where(self.counts > 0, self.means + move * share, other.means),
            (self.scatter + other.scatter).plus_rows(self._by_matrix(between)),
        )

    def __sub__(self, other: "Moments") -> "Moments":
        """Without the other's rows. Raises `RemovalError` if they cannot all have been among these.

        With missing cells, covariances come out only roughly, so only their counts are checked.
        """
        counts = remaining(self.counts, other.counts)
        move, leverage = self.means - other.means, other.counts * reciprocal(counts)
        between = move * np.sqrt(self.counts * leverage)
        removed = other.scatter.plus_rows(self._by_matrix(between))

        # How far rounding can have moved each mean, and through it each diagonal.
        before = self.scatter.diagonals()
        spread = np.sqrt(before * reciprocal(self.counts))
        mean_error = _ROUNDING * (np.abs(self.means) + spread) * (other.counts > 0)
        carried = (np.abs(move) + mean_error) * mean_error * self.counts * (1 + leverage)
        error = _ROUNDING * before + self._by_matrix(carried).sum(axis=1)

        left, occupied = before - removed.diagonals(), self._by_matrix(counts > 0).any(axis=1)
        varies, allowed = occupied & (left > error), _OVERDRAFT * before + error
        # In these units a removal may overdraw each direction by about 1.
        units = np.sqrt(allowed) * varies
        ours, theirs = (each.scaled(reciprocal(units)) for each in (self.scatter, removed))
        scatter, deficit = ours.minus(theirs)
        if self.structure is Structure.DIAGONAL or not (self.has_gaps or other.has_gaps):
            strangers = (counts == 0) & (np.abs(move) > _OVERDRAFT * spread + mean_error)
            overdrawn = np.where(occupied, -left, np.abs(left)) > allowed
            if strangers.any() or overdrawn.any() or deficit > counts.shape[1]:
                raise RemovalError

        means = (self.means + move * leverage) * (counts > 0)
        means = _settled(means, mean_error * (1 + leverage) * (before > 0), ~varies & (counts > 0))
        # Weights decide what is left, since a row of weight 2 may leave as two rows.
        sizes = np.maximum(self.sizes - other.sizes, np.minimum(self.sizes, 1)) * counts.any(axis=1)
        gaps = (self.sizes - self.complete - other.sizes + other.complete).clip(0, sizes)
        return Moments(self.structure, sizes, sizes - gaps, counts, means, scatter.scaled(units))

    def with_rows(self, rows: Array, groups: Array) -> "Moments | None":
        """A shortcut to `self + measure(rows, ...)` for a few float64 rows of weight 1.

        None if a cell is not finite or the scatter is thin.
        """
        if isinstance(self.scatter, Thin):
            return None
        added = np.zeros(len(self.sizes), np.int64)
        counts, means, values = self.counts.copy(), self.means.copy(), self.scatter.values.copy()
        stack = values if values.ndim == 3 else values[:, None]
        complete = accumulate(rows, groups, UNWEIGHTED, added, counts, means, stack)
        if not (complete and values.max() < np.inf):
            return None
        scatter = type(self.scatter)(values)
        return Moments(
            self.structure, self.sizes + added, self.complete + added, counts, means, scatter
        )

    def scaled(self, factor: float) -> "Moments":
        """With every row counting `factor` (0 to 1) times as much, in `sizes` and `complete` too.

        A group, a cell or a variance that fades to a negligible size becomes exactly empty.
        """
        sizes, complete = faded(self.sizes, factor), faded(self.complete, factor)
        counts = faded(self.counts, factor)
        kept = self.scatter.diagonals() * factor > NEGLIGIBLE**2
        kept &= self._by_matrix(counts > 0).any(axis=1)
        means = self.means * ((counts > 0) & (np.abs(self.means) > NEGLIGIBLE**2))
        scatter = self.scatter.scaled(kept * factor**0.5)
        return Moments(self.structure, sizes, complete, counts, means, scatter)

    def _by_matrix(self, lines: Array) -> Array:
        """(groups, columns) as (matrices, groups of that matrix, columns)."""
        return lines[None] if self.structure is Structure.SHARED else lines[:, None]

    @cached_property
    def has_gaps(self) -> bool:
        # On small arrays, counting is several times as quick as `any`.
        if np.count_nonzero(self.complete < self.sizes):
            return True
        return bool(np.count_nonzero(self.counts != self.counts[:, :1]))

    @property
    def weights(self) -> Array:
        return self.counts.max(axis=1, initial=0)

    @property
    def rows(self) -> Array:
        """How many rows each group is worth: a weight of 2 is two, and a small weight still one."""
        return np.maximum(self.weights, self.sizes)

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

    def of_groups(self, kept: Array) -> "Moments":
        """Only these groups. A shared scatter is cut to their share, so its covariance stays."""
        fewer = self.take(kept)
        if self.structure is not Structure.SHARED or len(kept) == len(self.sizes):
            return fewer
        shares = fewer.counts.sum(axis=0) * reciprocal(self.counts.sum(axis=0))
        return replace(fewer, scatter=fewer.scatter.scaled(np.sqrt(shares)[None]))

    def select(self, columns: Array) -> "Moments":
        if np.array_equal(columns, np.arange(self.means.shape[1])):
            return self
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


def _settled(means: Array, errors: Array, constant: Array) -> Array:
    """Means of constant cells without their rounding, which would pass for a class difference.

    Each becomes a round number, and then the best known value in its column, if within its error.
    """
    with np.errstate(all="ignore"):  # An error of 0 gives NaN, which is within nothing.
        scales = 10.0 ** np.floor(-np.log10(10 * errors))
        rounded = np.round(means * scales) / scales + 0.0
    means = np.where(constant & (np.abs(rounded - means) <= errors), rounded, means)
    best = np.take_along_axis(means, np.where(constant, errors, np.inf).argmin(axis=0)[None], 0)
    return np.where(constant & (np.abs(best - means) <= 4 * errors), best, means)


def measure(
    rows: Any, groups: Array, weights: Array | None, n_groups: int, structure: Structure
) -> Moments:
    """The moments of (rows, columns) numbers in any form that slices, read a block at a time."""
    n_rows, width = rows.shape
    if structure is Structure.DIAGONAL and hasattr(rows, "matrix"):
        stored = np.flatnonzero(np.bincount(rows.matrix.indices, minlength=width))
        if 0 < 2 * len(stored) < width:
            narrow = type(rows)(rows.matrix[:, stored])
            totals = tally(groups, weights, n_groups)[1]
            return _among_zeros(
                measure(narrow, groups, weights, n_groups, structure), totals, stored, width
            )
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
    # One huge value has no scatter yet, but will once it is added to others.
    if not math.isfinite(scatter.diagonals().sum() + 4 * float(np.vdot(means, means))):
        raise NotFiniteError
    if thin:
        residuals = np.nan_to_num(as_rows(rows[:]) - means[groups], copy=False, posinf=0, neginf=0)
        residuals *= 1.0 if weights is None else np.sqrt(weights)[:, None]
        owners = np.minimum(groups, n_matrices - 1)
        scatter = Thin.of([residuals[owners == g] for g in range(n_matrices)])
    elif structure is not Structure.DIAGONAL and diagonal:
        scatter = Dense(scatter.dense())
    return Moments(structure, sizes, sizes - gaps, counts, means, scatter)


def _among_zeros(moments: Moments, totals: Array, columns: Array, width: int) -> Moments:
    """Diagonal moments at these columns of a wider table, whose other cells are all 0."""
    counts, means, squares = (zeros(len(totals), width) for _ in range(3))
    counts += (totals if moments.has_gaps else moments.weights)[:, None]
    counts[:, columns], means[:, columns] = moments.counts, moments.means
    squares[:, columns] = moments.scatter.diagonals()
    return replace(moments, counts=counts, means=means, scatter=Diagonal(squares))


def _count_gaps(rows: Array, groups: Array, weights: Array, absent: Array) -> Array:
    """How many rows of each group have a missing cell."""
    gaps = np.zeros(len(absent), np.int64)
    for span in spans(len(rows), _BLOCK_CELLS // rows.shape[1] + 1):
        incomplete = (np.isnan(rows[span]) & ~absent[groups[span]]).any(axis=1)
        if len(weights):
            incomplete &= weights[span] > 0
        gaps += np.bincount(groups[span][incomplete], minlength=len(absent))
    return gaps
