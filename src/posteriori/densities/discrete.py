"""Distributions over levels and words, and scoring rows against tables of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.densities.covariance import project
from posteriori.kernels.compiler import Array
from posteriori.kernels.counts import score_levels, score_sparse
from posteriori.statistics.counts import Cells, level_starts


def log_shares(counts: Array, alpha: float | Array) -> Array:
    """log((counts + alpha) / total) along the last axis; uniform where the total is 0."""
    shares = counts + alpha
    totals = shares.sum(axis=-1, keepdims=True)
    if not totals.all():
        return log_shares(np.where(totals > 0, shares, 1.0), 0.0) if shares.size else shares
    with np.errstate(divide="ignore"):
        np.log(shares, out=shares)
    shares -= np.log(totals)
    return shares


def surprises(log_probabilities: Array) -> tuple[Array, Array]:
    """How much more surprising each outcome is than a class's average, and that excess's variance.

    Both are (classes, outcomes), so that summing them over a row's cells gives a z-score.
    """
    probabilities, cost = np.exp(log_probabilities), -log_probabilities.clip(-700)
    excess = cost - (probabilities * cost).sum(axis=1, keepdims=True)
    variance = (probabilities * excess**2).sum(axis=1, keepdims=True)
    return excess, variance + np.zeros_like(excess)


def least_surprise(excess: Array, variance: Array) -> Array:
    """The z-score under the class that fits best; -inf for a row with nothing to judge."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(variance > 1e-12, excess / np.sqrt(variance), -np.inf).min(axis=0)


def at_positions(table: Array, positions: Array) -> Array:
    """The columns of a (classes, outcomes) table at `positions`, and zeros at -1."""
    out = np.zeros((len(table), len(positions)))
    out[:, positions >= 0] = table[:, positions[positions >= 0]]
    return out


class LevelScorer:
    """Adds up one entry of each column's (classes, levels) table. Code -1 adds nothing."""

    def __init__(self, tables: list[Array]) -> None:
        self._starts = level_starts([table.shape[1] for table in tables])
        missing = np.zeros((1, len(tables[0])))
        lines = np.vstack([part for table in tables for part in (missing, table.T)])
        self._table = np.ascontiguousarray(lines)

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
