"""The categorical columns, independent given the class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from posteriori.model.blocks.base import Scorer, View, difference
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored
from posteriori.model.wording import counted
from posteriori.statistics.counts import count_categories
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.levels import locate
from posteriori.tables.schema import Kind, Schema

_LEAST_PSEUDO_COUNT = 1e-300  # Keeps the surprise of an unseen level finite without smoothing.


@dataclass(frozen=True)
class CategoricalBlock(View):
    """Each class's share of each level, in each categorical column.

    As a view it has two terms. The first adds up the columns' log-likelihoods, each times its
    factor. The second adds up those of the columns whose factor is 0.

    Textbook smoothing, which has no `pseudo_rows`, adds `alpha` to every count. Tuned smoothing
    shares the same total out as the levels occur overall, so that a rare class looks like the
    others. It also gives each level `pseudo_rows` more, shared out as the classes occur, so that a
    rare level says little.
    """

    tag = "categorical"
    kinds = (Kind.CATEGORICAL,)
    statistics = ("columns",)

    factors: Array  # (columns,)
    alpha: float
    pseudo_rows: float | None = None
    columns: tuple[Frequencies, ...] = ()

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        codes, levels = batch.categorical
        n_levels = [len(each) for each in levels]
        counts = count_categories(codes, n_levels, labels, batch.weights, n_classes)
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
        counterpart = next(view for view in others if view.kinds == self.kinds)
        return self + cast(Self, counterpart)

    @property
    def levels(self) -> list[Array]:
        return [column.levels for column in self.columns]

    @cached_property
    def axis(self) -> LevelAxis:
        """The levels of all columns, side by side. The tables below are (classes, these levels)."""
        return LevelAxis([len(levels) for levels in self.levels])

    @cached_property
    def _counts(self) -> Array:
        return np.concatenate([column.counts for column in self.columns], axis=1)

    @cached_property
    def _log_shares(self) -> Array:
        """The smoothed log P(level | class)."""
        counts = self._counts
        axis = self.axis
        if self.pseudo_rows is None:
            return log_shares(counts, self.alpha, axis.total)
        # In a column of L levels and n rows, where a level has n_l rows and a class has n_k, the
        # pseudo-count is alpha L n_l / n + pseudo_rows n_k / n.
        n_levels = axis.sizes[axis.columns]
        level_totals = counts.sum(axis=0)
        class_totals = axis.total(counts)
        pseudo_counts = self.alpha * n_levels * level_totals + self.pseudo_rows * class_totals
        pseudo_counts *= reciprocal(class_totals.sum(axis=0))
        return log_shares(counts, pseudo_counts, axis.total)

    @property
    def log_probabilities(self) -> list[Array]:
        """For each column, (classes, levels) log P(level | class)."""
        return self.axis.split(self._log_shares)

    @property
    def _evidence(self) -> Array:
        """Each level's log-likelihood, as it counts toward the posteriors before any weighting."""
        return self._log_shares

    def _cells(self, batch: Batch) -> Categories:
        """Return the batch's cells of the block's columns."""
        return batch.categorical

    def _column_weights(self, weights: Array) -> Array:
        """Return the weight that each column has under these weights of the two terms."""
        return np.where(self.factors == 0, weights[1], weights[0] * self.factors)

    def _weighted_evidence(self, weights: Array) -> Array:
        return self._evidence * self._column_weights(weights)[self.axis.columns]

    @cached_property
    def log_likelihoods(self) -> Array:
        """What each level adds to each class's score."""
        return self._weighted_evidence(self.weights)

    @cached_property
    def score_codes(self) -> LevelScorer:
        """From (rows, columns) positions among its own levels to (classes, rows) scores."""
        return LevelScorer(self.axis, self.log_likelihoods)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        codes, levels = batch.categorical
        # A batch that was read for this model has the block's own levels, and needs no look-up.
        if all(map(is_, levels, self.levels)):
            return lambda span: self.score_codes(codes[span])
        return self._look_up(batch).sums(self.log_likelihoods)

    def terms(self, batch: Batch) -> Iterator[Array]:
        look_up = self._look_up(batch)
        for only_one in np.eye(len(self.weights)):
            score = look_up.sums(self._weighted_evidence(only_one))
            yield score(slice(0, len(batch)))

    def _look_up(self, batch: Batch) -> "_LookUp":
        return _LookUp(self._cells(batch), self.levels, self.axis)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        codes, batch_levels = self._cells(batch)
        ratios = np.empty(codes.shape)
        tables = self.axis.split(self.log_likelihoods)
        for j, (levels, table) in enumerate(zip(self.levels, tables, strict=True)):
            positions = locate(levels, batch_levels[j])
            # The extra position gives zeros, which a missing cell's code of -1 picks.
            aligned = at_positions(table, np.append(positions, -1))
            ratios[:, j] = difference(aligned[first, codes[:, j]], aligned[second, codes[:, j]])
        return ratios

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        if self.pseudo_rows is not None:
            return None
        codes, batch_levels = batch.categorical
        scores = np.zeros((self._n_classes, len(batch)))
        for j, column in enumerate(self.columns):
            rows = np.flatnonzero(codes[:, j] >= 0)
            positions = locate(column.levels, batch_levels[j])[codes[rows, j]]
            scores += column.leave_one_out(self.alpha, labels, rows, positions, np.ones(len(rows)))
        return scores

    def surprise_tables(self) -> list[tuple[Array, Array]]:
        """Return two tables of excess surprise, and then two of its variance.

        In each pair the first is (classes, levels), and the second is (classes, columns), for a
        level that was never seen. Such a level is as likely as smoothing alone would make it, and
        never less surprising than one that was seen.
        """
        axis = self.axis
        excess, variance = surprises(self._log_shares, axis.total)
        minus_entropy = excess + self._log_shares  # The excess is -log p less the entropy.
        pseudo_count = max(self.alpha, self.pseudo_rows or 0, _LEAST_PSEUDO_COUNT)
        n_rows = axis.total(self._counts.sum(axis=0))
        unseen_cost = np.log1p(n_rows / pseudo_count)  # -log p, for p = a / (n + a).
        candidates = np.fmax(minus_entropy + unseen_cost, excess)
        unseen_excess = axis.by_column(candidates, np.maximum).clip(0)
        unseen_variance = axis.by_column(variance.clip(1), np.maximum)
        return [(excess, unseen_excess), (variance, unseen_variance)]

    def surprise(self, batch: Batch) -> Scorer:
        look_up = self._look_up(batch)
        excess, variance = (look_up.sums(seen, unseen) for seen, unseen in self.surprise_tables())
        return lambda span: z_scores(excess(span), variance(span))

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        drawn = {}
        names = schema.names_of(Kind.CATEGORICAL)
        for name, levels, table in zip(names, self.levels, self.log_probabilities, strict=True):
            if not len(levels):
                continue
            cells = np.empty(len(labels), levels.dtype)
            for k in np.unique(labels):
                rows = np.flatnonzero(labels == k)
                cells[rows] = random.choice(levels, len(rows), p=np.exp(table[k]))
            drawn[name] = cells
        return drawn

    @property
    def _n_classes(self) -> int:
        return len(self.columns[0].counts)

    @property
    def effort(self) -> int:
        return len(self.columns) + self._n_classes

    @property
    def n_parameters(self) -> int:
        return sum(column.n_parameters for column in self.columns)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        columns = counted(len(self.columns), "categorical column")
        n_used = int(np.count_nonzero(self._column_weights(self.weights)))
        if 0 < n_used < len(self.columns):
            columns = f"{n_used:,} of {columns}"
        line = f"{columns}: each class's share of each level"
        if self.pseudo_rows is None:
            line += f", with smoothing {self.alpha:.3g}"
        return [line + "."]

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


class _LookUp:
    """Looks a batch's cells up in a block's tables, though the two list their levels apart."""

    def __init__(self, cells: Categories, block_levels: list[Array], block_axis: LevelAxis) -> None:
        self._codes = cells.codes
        self._axis = LevelAxis([len(levels) for levels in cells.levels])
        within_column = np.concatenate(list(map(locate, block_levels, cells.levels)))
        self._is_known = within_column >= 0
        positions = block_axis.starts[self._axis.columns] + within_column
        self._known_positions = positions[self._is_known]

    def sums(self, table: Array, unseen: Array | None = None) -> Scorer:
        """Return each row's sum of its levels' entries in a (classes, levels) table.

        A level that the block lacks takes its column's entry in `unseen`, or else adds nothing.
        """
        if unseen is None:
            unseen = np.zeros((len(table), len(self._axis.sizes)))
        aligned = unseen[:, self._axis.columns]
        aligned[:, self._is_known] = table[:, self._known_positions]
        score = LevelScorer(self._axis, aligned)
        return lambda span: score(self._codes[span])
