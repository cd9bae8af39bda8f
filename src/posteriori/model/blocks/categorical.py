"""The categorical columns, independent given the class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.densities.discrete import LevelScorer, at_positions, least_surprise, surprises
from posteriori.model.blocks.base import Block, Scorer, counted
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.statistics.counts import count_categories
from posteriori.statistics.expectation import Guess
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate
from posteriori.tables.schema import Kind, Schema


@dataclass(frozen=True)
class CategoricalBlock(Block):
    """Each column's log-likelihood is multiplied by its weight, which only tuning sets."""

    alpha: float
    weights: Array | None = None
    columns: tuple[Frequencies, ...] = ()

    def summarise(self, batch: Batch, groups: Array, n_classes: int, guess: Guess | None) -> Self:
        codes, levels = batch.categorical
        counts = count_categories(codes, list(map(len, levels)), groups, batch.weights, n_classes)
        return replace(self, columns=tuple(map(Frequencies.of, levels, counts)))

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, columns=tuple(each.placed(index, n_classes) for each in self.columns))

    def __add__(self, other: Self) -> Self:
        pairs = zip(self.columns, other.columns, strict=True)
        return replace(self, columns=tuple(ours + theirs for ours, theirs in pairs))

    @cached_property
    def log_probabilities(self) -> list[Array]:
        """For each column, (classes, levels)."""
        tuned = self.weights is not None
        return [column.log_probabilities(self.alpha, tuned) for column in self.columns]

    @cached_property
    def log_likelihoods(self) -> list[Array]:
        """For each column, what each level adds to each class's score."""
        if self.weights is None:
            return self.log_probabilities
        return list(map(np.multiply, self.log_probabilities, self.weights))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        return self._sums(batch, self.log_likelihoods)

    def surprise(self, batch: Batch, present: Array) -> Scorer:
        tables = zip(*(surprises(table[present]) for table in self.log_probabilities), strict=True)
        excess, variance = (self._sums(batch, list(each)) for each in tables)
        return lambda span: least_surprise(excess(span), variance(span))

    def _sums(self, batch: Batch, tables: list[Array]) -> Scorer:
        codes, levels = batch.categorical
        found = (
            locate(ours.levels, theirs) for ours, theirs in zip(self.columns, levels, strict=True)
        )
        score = LevelScorer(list(map(at_positions, tables, found)))
        return lambda span: score(codes[span])

    def sample(
        self, schema: Schema, groups: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        drawn = {}
        names = schema.names_of(Kind.CATEGORICAL)
        for name, column, table in zip(names, self.columns, self.log_probabilities, strict=True):
            if len(column.levels):
                drawn[name] = np.empty(len(groups), column.levels.dtype)
                for k in np.unique(groups):
                    rows = np.flatnonzero(groups == k)
                    drawn[name][rows] = random.choice(column.levels, len(rows), p=np.exp(table[k]))
        return drawn

    @property
    def effort(self) -> int:
        return len(self.columns) + len(self.columns[0].counts)

    @property
    def n_parameters(self) -> int:
        return sum(column.n_parameters for column in self.columns)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        line = (
            f"{counted(len(self.columns), 'categorical column')}: each class's share of each "
            f"level, with smoothing {self.alpha:.3g}"
        )
        if self.weights is None:
            return [line + "."]
        low, high = f"{self.weights.min():.2f}", f"{self.weights.max():.2f}"
        return [line + (f"; weight {low}." if low == high else f"; weights from {low} to {high}.")]
