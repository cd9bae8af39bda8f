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

_ROUNDING = 1e-9  # Of a count, what may be left over when it is taken out again.
_FADED = 1e-12  # Of all counts, the share below which a level is forgotten.


@dataclass(frozen=True)
class Frequencies:
    levels: Array  # Sorted, and each seen at least once.
    counts: Array  # (classes, levels)

    @staticmethod
    def of(levels: Array, counts: Array) -> "Frequencies":
        used = np.flatnonzero(counts.any(axis=0))
        used = used[np.argsort(levels[used])]
        return Frequencies(levels[used], counts.take(used, axis=1))

    def placed(self, index: Array, n_classes: int) -> "Frequencies":
        return Frequencies(self.levels, spaced(self.counts, index, n_classes))

    def with_classes(self, kept: Array) -> "Frequencies":
        """Levels that only the other classes had go too."""
        return Frequencies.of(self.levels, self.counts[kept])

    def __add__(self, other: "Frequencies") -> "Frequencies":
        levels, ours, theirs = unite(self.levels, other.levels)
        counts = zeros(len(self.counts), len(levels))
        counts[:, ours] = self.counts
        np.add.at(counts.T, theirs, other.counts.T)
        return Frequencies(levels, counts)

    def __sub__(self, other: "Frequencies") -> "Frequencies":
        """Levels that nothing is left of go too."""
        found = locate(self.levels, other.levels)
        taken = zeros(*self.counts.shape)
        np.add.at(taken.T, found[found >= 0], other.counts.T[found >= 0])
        left, rounding = self.counts - taken, _ROUNDING * taken
        if (found < 0).any() or (left < -rounding).any():
            raise ValueError(
                "Some of these rows were never learned: they hold a category or a word more "
                "often than the model counted it in their class."
            )
        return Frequencies.of(self.levels, np.where(left > rounding, left, 0.0))

    def scaled(self, factor: float) -> "Frequencies":
        """Levels that have faded to nothing go, so that an endless stream has a bounded size."""
        totals = self.totals * factor
        kept = totals > _FADED * totals.sum()
        return Frequencies(self.levels[kept], self.counts.compress(kept, axis=1) * factor)

    @cached_property
    def totals(self) -> Array:
        """(levels,), over all classes."""
        return self.counts.sum(axis=0)

    def pseudo_counts(self, alpha: float, power: float) -> Array:
        """(levels,): `alpha` on average, in proportion to this power of the levels' totals."""
        shares = (self.totals * reciprocal(self.totals.sum())) ** power
        return alpha * shares * (len(shares) * reciprocal(shares.sum()))

    def log_probabilities(self, alpha: float, power: float = 0) -> Array:
        """Smoothed evenly at power 0, and toward the levels' overall shares at power 1."""
        return log_shares(self.counts, self.pseudo_counts(alpha, power))

    @property
    def n_parameters(self) -> int:
        return len(self.counts) * max(len(self.levels) - 1, 0)

    def left_out(
        self, alpha: float, power: float, labels: Array, owners: Array, levels: Array, times: Array
    ) -> Iterator[Array]:
        """For each class, the log probability of each cell's level without the cell's row.

        Row owners[i] holds levels[i], times[i] times. A level of its own leaves, and gets 0.
        """
        totals = self.totals[levels]
        stays = totals > times
        shares = (totals - times).clip(0) ** power * stays

        def by_row(cells: Array) -> Array:
            return np.bincount(owners, cells, len(labels))[owners]

        prior, lengths = alpha * (len(self.levels) - by_row(~stays)), by_row(times)
        all_shares = (self.totals**power).sum() - by_row(totals**power - shares)
        pseudo_counts, classes = prior * shares * reciprocal(all_shares), labels[owners]
        for k, line in enumerate(self.counts):
            own = classes == k
            counts = line[levels] - own * times + pseudo_counts
            total = line.sum() - own * lengths + prior
            yield np.log(np.divide(counts, total, out=np.ones(len(counts)), where=stays))

    def leave_one_out(
        self,
        alpha: float,
        labels: Array,
        owners: Array,
        levels: Array,
        times: Array,
        power: float = 0,
    ) -> Array:
        """(classes, rows) log-likelihoods, from the cells of `left_out`."""
        logs = self.left_out(alpha, power, labels, owners, levels, times)
        return np.array([np.bincount(owners, times * each, len(labels)) for each in logs], float)

    def state(self) -> Stored:
        return {"levels": self.levels, "counts": self.counts}

    @staticmethod
    def restore(state: State) -> "Frequencies":
        levels = state.levels("levels", "levels")
        return Frequencies(levels, state.floats("counts", "classes", "levels", least=0))

    def sparse_state(self) -> Stored:
        """Only the counts above 0, since most words occur in few classes."""
        cells = np.flatnonzero(self.counts).astype(np.int32)  # `zeros` keeps tables that small.
        return {"levels": self.levels, "cells": cells, "counts": self.counts.take(cells)}

    @staticmethod
    def restore_sparse(state: State) -> "Frequencies":
        levels = state.levels("levels", "levels")
        counts = zeros(state.lengths["classes"], len(levels))
        cells = state.integers("cells", "cells", below=counts.size)
        counts.put(cells, state.floats("counts", "cells", least=0))
        require((cells[:-1] < cells[1:]).all() and counts.any(axis=0).all(), "cells")
        return Frequencies(levels, counts)
