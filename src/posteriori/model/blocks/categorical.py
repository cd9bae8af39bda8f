"""The categorical columns, independent given the class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from operator import is_
from typing import Any, Self, cast

import numpy as np

from posteriori.densities.discrete import (
    LevelAxis,
    LevelScorer,
    at_positions,
    log_shares,
    surprises,
    z_scores,
)
from posteriori.model.blocks.base import Scorer, View, counted, difference
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored
from posteriori.statistics.counts import count_categories
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.levels import locate
from posteriori.tables.schema import Kind, Schema


@dataclass(frozen=True)
class CategoricalBlock(View):
    """Two terms: the columns' log-likelihoods times their `factors`, and those whose factor is 0.

    Textbook smoothing adds `alpha` to every count. Tuned smoothing shares that out as the levels
    occur overall, and gives each level `pseudo_rows` more, shared out as the classes occur. So a
    rare class looks like the others, and a rare level says little.
    """

    tag, kinds, statistics = "categorical", (Kind.CATEGORICAL,), ("columns",)
    factors: Array
    alpha: float
    pseudo_rows: float | None = None
    columns: tuple[Frequencies, ...] = ()

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        codes, levels = batch.categorical
        counts = count_categories(codes, list(map(len, levels)), labels, batch.weights, n_classes)
        return replace(self, columns=tuple(map(Frequencies.of, levels, counts)))

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, columns=tuple(each.placed(index, n_classes) for each in self.columns))

    def with_classes(self, kept: Array) -> Self:
        return replace(self, columns=tuple(each.with_classes(kept) for each in self.columns))

    def __add__(self, other: Self) -> Self:
        pairs = zip(self.columns, other.columns, strict=True)
        return replace(self, columns=tuple(ours + theirs for ours, theirs in pairs))

    def __sub__(self, other: Self) -> Self:
        pairs = zip(self.columns, other.columns, strict=True)
        return replace(self, columns=tuple(ours - theirs for ours, theirs in pairs))

    def scaled(self, factor: float) -> Self:
        return replace(self, columns=tuple(each.scaled(factor) for each in self.columns))

    def rescaled(self, units: Array) -> Self:
        unit = float(units.mean())
        return replace(self, alpha=self.alpha * unit, pseudo_rows=(self.pseudo_rows or 0) * unit)

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        return self + cast(Self, next(view for view in others if view.kinds == self.kinds))

    @property
    def levels(self) -> list[Array]:
        return [column.levels for column in self.columns]

    @cached_property
    def axis(self) -> LevelAxis:
        """Of the tables below, which are (classes, the levels of all columns)."""
        return LevelAxis(list(map(len, self.levels)))

    @cached_property
    def _counts(self) -> Array:
        return np.concatenate([column.counts for column in self.columns], axis=1)

    @cached_property
    def _logs(self) -> Array:
        counts, axis = self._counts, self.axis
        if self.pseudo_rows is None:
            return log_shares(counts, self.alpha, axis.total)
        by_class = axis.total(counts)
        by_level = self.alpha * axis.sizes[axis.columns] * counts.sum(axis=0)
        pseudo_counts = (by_level + self.pseudo_rows * by_class) * reciprocal(by_class.sum(axis=0))
        return log_shares(counts, pseudo_counts, axis.total)

    @property
    def log_probabilities(self) -> list[Array]:
        """For each column, (classes, levels)."""
        return self.axis.split(self._logs)

    def _column_weights(self, weights: Array) -> Array:
        return weights[0] * self.factors + weights[1] * (self.factors == 0)

    @property
    def _evidence(self) -> Array:
        """(classes, levels): each level's log-likelihood, as it counts toward the posteriors."""
        return self._logs

    def _cells(self, batch: Batch) -> Categories:
        return batch.categorical

    def _weighted(self, weights: Array) -> Array:
        return self._evidence * self._column_weights(weights)[self.axis.columns]

    @cached_property
    def log_likelihoods(self) -> Array:
        """What each level adds to each class's score."""
        return self._weighted(self.weights)

    @cached_property
    def score_codes(self) -> LevelScorer:
        """From (rows, columns) positions among its own levels to (classes, rows) scores."""
        return LevelScorer(self.axis, self.log_likelihoods)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        codes, levels = batch.categorical
        if all(map(is_, levels, self.levels)):
            return lambda span: self.score_codes(codes[span])
        return self._summing(batch)(self.log_likelihoods, 0.0)

    def terms(self, batch: Batch) -> Iterator[Array]:
        sums = self._summing(batch)
        return (sums(self._weighted(weights), 0.0)(slice(0, len(batch))) for weights in np.eye(2))

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        codes, levels = self._cells(batch)
        ratios = np.empty(codes.shape)
        tables = self.axis.split(self.log_likelihoods)
        for j, (ours, table) in enumerate(zip(self.levels, tables, strict=True)):
            # The last position, of zeros, is the one that a missing cell's -1 picks.
            table = at_positions(table, np.append(locate(ours, levels[j]), -1))
            ratios[:, j] = difference(table[first, codes[:, j]], table[second, codes[:, j]])
        return ratios

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        if self.pseudo_rows is not None:
            return None
        codes, levels = batch.categorical
        scores = np.zeros((len(self.columns[0].counts), len(batch)))
        for j, column in enumerate(self.columns):
            owners = np.flatnonzero(codes[:, j] >= 0)
            found = locate(column.levels, levels[j])[codes[owners, j]]
            scores += column.leave_one_out(self.alpha, labels, owners, found, np.ones(len(owners)))
        return scores

    def surprise_tables(self) -> list[tuple[Array, Array]]:
        """Excess surprise, then its variance: of each level, and of an unseen one in each column.

        An unseen level is as likely as smoothing alone would make it.
        """
        axis, logs = self.axis, self._logs
        excess, variance = surprises(logs, axis.total)
        pseudo_count = max(self.alpha, self.pseudo_rows or 0, 1e-300)
        cost = np.log1p(axis.total(self._counts.sum(axis=0)) / pseudo_count)
        new_excess = axis.by_column(np.fmax(excess + logs + cost, excess), np.maximum).clip(0)
        return [(excess, new_excess), (variance, axis.by_column(variance.clip(1), np.maximum))]

    def surprise(self, batch: Batch) -> Scorer:
        excess, variance = starmap(self._summing(batch), self.surprise_tables())
        return lambda span: z_scores(excess(span), variance(span))

    def _summing(self, batch: Batch) -> Callable[[Array, Any], Scorer]:
        """From a table, and the (classes, columns) entries of unseen levels, to the rows' sums."""
        codes, levels = self._cells(batch)
        theirs = LevelAxis(list(map(len, levels)))
        found = np.concatenate(list(map(locate, self.levels, levels)))
        known = found >= 0
        places = (self.axis.starts[theirs.columns] + found)[known]

        def sums(table: Array, unseen: Any) -> Scorer:
            aligned = (unseen + np.zeros((len(table), len(levels))))[:, theirs.columns]
            aligned[:, known] = table[:, places]
            score = LevelScorer(theirs, aligned)
            return lambda span: score(codes[span])

        return sums

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        drawn = {}
        names = schema.names_of(Kind.CATEGORICAL)
        for name, column, table in zip(names, self.columns, self.log_probabilities, strict=True):
            if len(column.levels):
                drawn[name] = np.empty(len(labels), column.levels.dtype)
                for k in np.unique(labels):
                    rows = np.flatnonzero(labels == k)
                    drawn[name][rows] = random.choice(column.levels, len(rows), p=np.exp(table[k]))
        return drawn

    @property
    def effort(self) -> int:
        return len(self.columns) + len(self.columns[0].counts)

    @property
    def n_parameters(self) -> int:
        return sum(column.n_parameters for column in self.columns)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        used = int(np.count_nonzero(self._column_weights(self.weights)))
        some = f"{used:,} of " * (0 < used < len(self.columns))
        smoothing = f", with smoothing {self.alpha:.3g}" * (self.pseudo_rows is None)
        columns = counted(len(self.columns), "categorical column")
        return [f"{some}{columns}: each class's share of each level{smoothing}."]

    def state(self) -> Stored:
        return {
            "weights": self.weights,
            "factors": self.factors,
            "alpha": self.alpha,
            "pseudo_rows": self.pseudo_rows,
            "columns": [column.state() for column in self.columns],
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(*cls._restored_fields(state))

    @staticmethod
    def _restored_fields(state: State) -> tuple[Array, Array, float, float | None, Any]:
        return (
            state.floats("weights", 2, least=0),
            state.floats("factors", "categorical", least=0),
            state.number("alpha"),
            state.number("pseudo_rows") if "pseudo_rows" in state else None,
            tuple(map(Frequencies.restore, state.parts("columns", "categorical"))),
        )
