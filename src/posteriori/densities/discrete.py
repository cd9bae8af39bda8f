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


def _total(table: Array) -> Array:
    return table.sum(axis=-1, keepdims=True)


def log_shares(
    counts: Array, alpha: float | Array, total: Callable[[Array], Array] = _total
) -> Array:
    """log((counts + alpha) / total) along the last axis; uniform where the total is 0."""
    shares = counts + alpha
    totals = total(shares)
    if not totals.all():
        return log_shares(np.where(totals > 0, shares, 1.0), 0.0, total) if shares.size else shares
    return into_log_ratios(shares, totals)


def into_log_ratios(table: Array, totals: Array) -> Array:
    """Overwrite a (classes, outcomes) table with log(table / totals)."""

    def of_classes(span: slice) -> None:
        with np.errstate(divide="ignore"):
            lines = np.log(table[span], out=table[span])
        lines -= np.log(totals[span])

    in_parallel(of_classes, spans(len(table), _SPAN_CELLS * len(table) // (table.size + 1) + 1))
    return table


def surprises(
    log_probabilities: Array, total: Callable[[Array], Array] = _total
) -> tuple[Array, Array]:
    """How much more surprising each outcome is than a class's average, and that excess's variance.

    Both are (classes, outcomes), so that summing them over a row's cells gives a z-score.
    """
    probabilities, cost = np.exp(log_probabilities), -log_probabilities.clip(-700)
    excess = cost - total(probabilities * cost)
    variance = total(probabilities * excess**2)
    return excess, variance + np.zeros_like(excess)


def z_scores(excess: Array, variance: Array) -> Array:
    """Return (classes, rows) surprises, which are -inf where there is nothing to judge."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(variance > 1e-12, excess / np.sqrt(variance), -np.inf)


def at_positions(table: Array, positions: Array) -> Array:
    """The columns of a (classes, outcomes) table at `positions`, and zeros at -1."""
    out = np.zeros((len(table), len(positions)))
    out[:, positions >= 0] = table[:, positions[positions >= 0]]
    return out


class LevelAxis:
    """The levels of several columns, side by side along the last axis of one table."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = np.array(sizes)
        self.starts = self.sizes.cumsum() - self.sizes
        self.columns = np.arange(len(sizes)).repeat(sizes)  # Of each level.
        self._filled = self.sizes.nonzero()[0]

    def by_column(self, table: Array, operation: np.ufunc = np.add) -> Array:
        """Each column's levels reduced to one number, which is 0 if it has none."""
        out = np.zeros((*table.shape[:-1], len(self.sizes)))
        out[..., self._filled] = operation.reduceat(table, self.starts[self._filled], axis=-1)
        return out

    def total(self, table: Array) -> Array:
        """For each level, the sum over its column."""
        return self.by_column(table).take(self.columns, axis=-1)

    def split(self, table: Array) -> list[Array]:
        return np.split(table, self.starts[1:], axis=-1)


class LevelScorer:
    """Adds up one entry for each column, of a (classes, levels) table. Code -1 adds nothing."""

    def __init__(self, axis: LevelAxis, table: Array) -> None:
        # Each column's lines follow one of zeros.
        self._starts = axis.starts + np.arange(1, len(axis.starts) + 1)
        self._table = np.zeros((table.shape[1] + len(axis.starts), len(table)))
        self._table[np.arange(table.shape[1]) + axis.columns + 1] = table.T

    def __call__(self, codes: Array) -> Array:
        out = np.empty((self._table.shape[1], len(codes)))
        score_levels(np.asarray(codes, np.int64), self._starts, self._table, out)
        return out


@dataclass(frozen=True)
class CountScorer:
    """Multiplies counts by a (classes, columns) table, taking 0 times log(0) as 0."""

    table: Array

    def __call__(self, cells: Cells, values: Array) -> Array:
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
        if self.table.min(initial=0) > -np.inf:
            return None
        impossible = np.isinf(self.table)
        return CountScorer(np.where(impossible, 0.0, self.table)), CountScorer(impossible * 1.0)
