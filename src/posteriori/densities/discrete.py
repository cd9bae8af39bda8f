"""Distributions over levels and words, and scoring rows against tables of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.densities.covariance import project
from posteriori.kernels.compiler import Array
from posteriori.kernels.counts import score_levels, score_sparse
from posteriori.kernels.threads import in_parallel, spans
from posteriori.statistics.counts import Cells

_SPAN_CELLS = 2**16  # For one thread at a time, so that they stay in the cache.
_MIN_LOG_PROBABILITY = -700  # Near the least in float64. It keeps 0 * log(0) from being NaN.
MIN_SURPRISE_VARIANCE = 1e-12  # With less, all outcomes are equally likely but for rounding.


def _total(table: Array) -> Array:
    return table.sum(axis=-1, keepdims=True)


def log_shares(
    counts: Array, alpha: float | Array, total: Callable[[Array], Array] = _total
) -> Array:
    """Return log((counts + alpha) / total) along the last axis; uniform where the total is 0."""
    smoothed = counts + alpha
    if not smoothed.size:
        return smoothed
    totals = total(smoothed)
    if not totals.all():
        smoothed = np.where(totals > 0, smoothed, 1.0)
        totals = total(smoothed)
    return into_log_ratios(smoothed, totals)


def into_log_ratios(table: Array, totals: Array) -> Array:
    """Overwrite a (classes, outcomes) table with log(table / totals), and return it."""

    def of_classes(span: slice) -> None:
        with np.errstate(divide="ignore"):
            lines = np.log(table[span], out=table[span])
        lines -= np.log(totals[span])

    classes_per_span = _SPAN_CELLS * len(table) // (table.size + 1) + 1
    in_parallel(of_classes, spans(len(table), classes_per_span))
    return table


def surprises(
    log_probabilities: Array, total: Callable[[Array], Array] = _total
) -> tuple[Array, Array]:
    """Return how far each outcome's surprise, -log p, exceeds its mean, and its variance.

    Both are (classes, outcomes), so that summing them over a row's cells gives a z-score.
    """
    probabilities = np.exp(log_probabilities)
    surprise = -log_probabilities.clip(_MIN_LOG_PROBABILITY)
    excess = surprise - total(probabilities * surprise)
    variance = total(probabilities * excess**2)
    return excess, np.broadcast_to(variance, excess.shape).copy()


def z_scores(excess: Array, variance: Array) -> Array:
    """Return (classes, rows) surprises, which are -inf where there is nothing to judge."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(variance > MIN_SURPRISE_VARIANCE, excess / np.sqrt(variance), -np.inf)


def at_positions(table: Array, positions: Array) -> Array:
    """Return the columns of a (classes, outcomes) table at `positions`, and zeros at -1."""
    out = np.zeros((len(table), len(positions)))
    out[:, positions >= 0] = table[:, positions[positions >= 0]]
    return out


class LevelAxis:
    """The levels of several columns, side by side along the last axis of one table."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = np.array(sizes)
        self.starts = self.sizes.cumsum() - self.sizes
        self.columns = np.arange(len(sizes)).repeat(sizes)  # Of each level.
        self._filled = self.sizes.nonzero()[0]  # The columns that have any level.

    def by_column(self, table: Array, operation: np.ufunc = np.add) -> Array:
        """Return each column's levels reduced to one number, which is 0 if it has none."""
        out = np.zeros((*table.shape[:-1], len(self.sizes)))
        out[..., self._filled] = operation.reduceat(table, self.starts[self._filled], axis=-1)
        return out

    def total(self, table: Array) -> Array:
        """Return, for each level, the sum over its column."""
        return self.by_column(table).take(self.columns, axis=-1)

    def split(self, table: Array) -> list[Array]:
        """Return a table for each column."""
        return np.split(table, self.starts[1:], axis=-1)


class LevelScorer:
    """Adds up one entry for each column, of a (classes, levels) table. Code -1 adds nothing."""

    def __init__(self, axis: LevelAxis, table: Array) -> None:
        # The kernel's table has a line for each level. A line of zeros, for code -1, comes before
        # those of each column.
        self._starts = axis.starts + np.arange(1, len(axis.starts) + 1)
        self._table = np.zeros((table.shape[1] + len(axis.starts), len(table)))
        line_of_level = np.arange(table.shape[1]) + axis.columns + 1
        self._table[line_of_level] = table.T

    def __call__(self, codes: Array) -> Array:
        """Return the (classes, rows) sums for (rows, columns) codes."""
        out = np.empty((self._table.shape[1], len(codes)))
        score_levels(np.asarray(codes, np.int64), self._starts, self._table, out)
        return out


@dataclass(frozen=True)
class CountScorer:
    """Multiplies counts by a (classes, columns) table, taking 0 times log(0) as 0."""

    table: Array

    def __call__(self, cells: Cells, values: Array) -> Array:
        """Return the (classes, rows) products for `values`, laid out like those of `cells`."""
        if self._parts is not None:
            finite, impossible = (part(cells, values) for part in self._parts)
            return np.where(impossible > 0, -np.inf, finite)
        if not cells.sparse:
            return project(values, np.zeros(values.shape[1]), self.table)
        out = np.empty((len(self.table), len(cells.ends) - 1))
        score_sparse(cells.ends, cells.columns, values, self._by_column, out)
        return out

    @cached_property
    def _by_column(self) -> Array:
        return np.ascontiguousarray(self.table.T)

    @cached_property
    def _parts(self) -> "tuple[CountScorer, CountScorer] | None":
        """Scorers of the finite entries and of where the others lie, or None if all are finite."""
        if self.table.min(initial=0) > -np.inf:
            return None
        impossible = np.isinf(self.table)
        finite = np.where(impossible, 0.0, self.table)
        return CountScorer(finite), CountScorer(impossible.astype(np.float64))
