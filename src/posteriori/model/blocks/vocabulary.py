"""Counts by class over levels or words that grow as rows arrive."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.densities.discrete import log_shares
from posteriori.model.state import State, Stored, require
from posteriori.statistics.scatter import reciprocal, spaced, zeros
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate, unite

# When a count is taken out again, up to this share of it may be left over by rounding.
_ROUNDING_SHARE = 1e-9
_FORGOTTEN_SHARE = 1e-12  # A level is forgotten once it has faded to this share of all counts.


@dataclass(frozen=True)
class Frequencies:
    """How often each level of one column, or each word, occurs in each class."""

    levels: Array  # Sorted, and each seen at least once.
    counts: Array  # (classes, levels)

    @staticmethod
    def of(levels: Array, counts: Array) -> "Frequencies":
        """Return the counts of levels that are in any order, without those that never occur."""
        used = np.flatnonzero(counts.any(axis=0))
        used = used[np.argsort(levels[used])]
        return Frequencies(levels[used], counts.take(used, axis=1))

    def placed(self, index: Array, n_classes: int) -> "Frequencies":
        """Return it with `n_classes` classes: its own at `index`, and the others empty."""
        return Frequencies(self.levels, spaced(self.counts, index, n_classes))

    def with_classes(self, kept: Array) -> "Frequencies":
        """Return it with only these classes, and only the levels that they have."""
        return Frequencies.of(self.levels, self.counts[kept])

    def __add__(self, other: "Frequencies") -> "Frequencies":
        levels, ours, theirs = unite(self.levels, other.levels)
        counts = zeros(len(self.counts), len(levels))
        counts[:, ours] = self.counts
        np.add.at(counts.T, theirs, other.counts.T)
        return Frequencies(levels, counts)

    def __sub__(self, other: "Frequencies") -> "Frequencies":
        """Return it without the other's counts, and without the levels that this uses up."""
        positions = locate(self.levels, other.levels)
        is_known = positions >= 0
        taken = zeros(*self.counts.shape)
        np.add.at(taken.T, positions[is_known], other.counts.T[is_known])
        left = self.counts - taken
        rounding = _ROUNDING_SHARE * taken
        if not is_known.all() or (left < -rounding).any():
            raise ValueError(
                "Some of these rows were never learned: they hold a category or a word more "
                "often than the model counted it in their class."
            )
        return Frequencies.of(self.levels, np.where(left > rounding, left, 0.0))

    def scaled(self, factor: float) -> "Frequencies":
        """Return the counts times a factor.

        Levels that have faded to nothing are dropped, so that an endless stream has a bounded size.
        """
        totals = self.totals * factor
        kept = totals > _FORGOTTEN_SHARE * totals.sum()
        return Frequencies(self.levels[kept], self.counts.compress(kept, axis=1) * factor)

    @cached_property
    def totals(self) -> Array:
        """(levels,): the counts over all classes."""
        return self.counts.sum(axis=0)

    def pseudo_counts(self, alpha: float, power: float) -> Array:
        """Return (levels,) pseudo-counts of mean `alpha`, in proportion to totals ** power."""
        shares = (self.totals * reciprocal(self.totals.sum())) ** power
        inverse_mean = len(shares) * reciprocal(shares.sum())
        return alpha * shares * inverse_mean

    def log_probabilities(self, alpha: float, power: float = 0) -> Array:
        """Return (classes, levels) log P(level | class).

        Power 0 smooths evenly, and power 1 toward the levels' overall shares.
        """
        return log_shares(self.counts, self.pseudo_counts(alpha, power))

    @property
    def n_parameters(self) -> int:
        return len(self.counts) * max(len(self.levels) - 1, 0)

    def left_out(
        self, alpha: float, power: float, labels: Array, rows: Array, levels: Array, times: Array
    ) -> Iterator[Array]:
        """Yield, for each class, `log_probabilities` of each cell without the cell's own row.

        Cell i says that row `rows[i]` holds the level at `levels[i]`, `times[i]` times. A level
        that no other row has leaves the vocabulary with its row, and gets 0.
        """

        def row_sums(cells: Array) -> Array:
            """Return, for each cell, the sum over the cells of its row."""
            return np.bincount(rows, cells, len(labels))[rows]

        # The pseudo-counts depend on the vocabulary and its totals, so they change too.
        totals = self.totals[levels]
        stays = totals > times
        total_pseudo_count = alpha * (len(self.levels) - row_sums(~stays))
        shares = np.where(stays, (totals - times).clip(0) ** power, 0.0)
        sum_of_shares = (self.totals**power).sum() - row_sums(totals**power - shares)
        pseudo_counts = total_pseudo_count * shares * reciprocal(sum_of_shares)

        row_lengths = row_sums(times)
        cell_labels = labels[rows]
        for k, class_counts in enumerate(self.counts):
            is_own = cell_labels == k
            counts = class_counts[levels] - np.where(is_own, times, 0) + pseudo_counts
            total = class_counts.sum() - np.where(is_own, row_lengths, 0) + total_pseudo_count
            yield np.log(np.divide(counts, total, out=np.ones(len(counts)), where=stays))

    def leave_one_out(
        self,
        alpha: float,
        labels: Array,
        rows: Array,
        levels: Array,
        times: Array,
        power: float = 0,
    ) -> Array:
        """Return (classes, rows) log-likelihoods, each without its row. See `left_out`."""
        by_class = self.left_out(alpha, power, labels, rows, levels, times)
        return np.array([np.bincount(rows, times * logs, len(labels)) for logs in by_class], float)

    def state(self) -> Stored:
        return {"levels": self.levels, "counts": self.counts}

    @staticmethod
    def restore(state: State) -> "Frequencies":
        levels = state.levels("levels", "levels")
        return Frequencies(levels, state.floats("counts", "classes", "levels", least=0))

    def sparse_state(self) -> Stored:
        """Return a state of only the counts above 0, since most words occur in few classes."""
        # `zeros` refuses any table whose positions would not fit in an int32.
        cells = np.flatnonzero(self.counts).astype(np.int32)
        return {"levels": self.levels, "cells": cells, "counts": self.counts.take(cells)}

    @staticmethod
    def restore_sparse(state: State) -> "Frequencies":
        levels = state.levels("levels", "levels")
        counts = zeros(state.lengths["classes"], len(levels))
        cells = state.integers("cells", "cells", below=counts.size)
        counts.put(cells, state.floats("counts", "cells", least=0))
        is_ascending = (cells[:-1] < cells[1:]).all()
        is_every_level_seen = counts.any(axis=0).all()
        require(is_ascending and is_every_level_seen, "cells")
        return Frequencies(levels, counts)
