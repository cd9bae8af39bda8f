"""One free-text column, as a bag of words."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.densities.discrete import CountScorer, at_positions, least_surprise, surprises
from posteriori.model.blocks.base import Block, Scorer, counted
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.statistics.counts import Cells, blocks_of, tally
from posteriori.statistics.expectation import Guess
from posteriori.statistics.scatter import reciprocal, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate
from posteriori.tables.schema import Kind, Schema

_NO_WORDS = Frequencies(np.empty(0, object), np.empty((0, 0)))


@dataclass(frozen=True)
class TextBlock(Block):
    """`position` counts among the text columns. `documents` is each class's weight of rows."""

    position: int
    alpha: float
    weight: float = 1.0
    words: Frequencies = _NO_WORDS
    documents: tuple[float, ...] = ()

    def summarise(self, batch: Batch, groups: Array, n_classes: int, guess: Guess | None) -> Self:
        (rows, words), weights = batch.text[self.position], batch.weights
        counts = zeros(n_classes, len(words))
        for span in blocks_of(rows):
            cells = Cells(rows, span)
            cells.add_to(
                counts, cells.values, groups[span], None if weights is None else weights[span]
            )
        documents = tuple(tally(groups, weights, n_classes)[1].tolist())
        return replace(self, words=Frequencies.of(words, counts), documents=documents)

    def placed(self, index: Array, n_classes: int) -> Self:
        documents = tuple(spaced(np.array(self.documents), index, n_classes).tolist())
        return replace(self, words=self.words.placed(index, n_classes), documents=documents)

    def __add__(self, other: Self) -> Self:
        documents = tuple(np.add(self.documents, other.documents).tolist())
        return replace(self, words=self.words + other.words, documents=documents)

    @cached_property
    def log_probabilities(self) -> Array:
        """(classes, words)."""
        return self.words.log_probabilities(self.alpha)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        return self._sums(batch, self.weight * self.log_probabilities)

    def surprise(self, batch: Batch, present: Array) -> Scorer:
        tables = surprises(self.log_probabilities[present])
        excess, variance = (self._sums(batch, table) for table in tables)
        return lambda span: least_surprise(excess(span), variance(span))

    def _sums(self, batch: Batch, table: Array) -> Scorer:
        rows, words = batch.text[self.position]
        score = CountScorer(at_positions(table, locate(self.words.levels, words)))
        return lambda span: score(cells := Cells(rows, span), cells.values)

    def sample(
        self, schema: Schema, groups: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        texts = np.full(len(groups), "", object)
        mean_lengths = self.words.counts.sum(axis=1) * reciprocal(np.array(self.documents))
        for k in np.unique(groups[mean_lengths[groups] > 0]):
            rows = np.flatnonzero(groups == k)
            ends = random.poisson(mean_lengths[k], len(rows)).cumsum()
            words = random.choice(self.words.levels, ends[-1], p=np.exp(self.log_probabilities[k]))
            texts[rows] = [" ".join(text) for text in np.split(words, ends[:-1])]
        return {schema.names_of(Kind.TEXT)[self.position]: texts}

    @property
    def effort(self) -> int:
        return 16 + len(self.documents)

    @property
    def n_parameters(self) -> int:
        return self.words.n_parameters

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        return [
            f"Text column {schema.names_of(Kind.TEXT)[self.position]!r}: each class's use of "
            f"{counted(len(self.words.levels), 'word')}, with smoothing {self.alpha:.3g}"
            + ("." if self.weight == 1 else f"; weight {self.weight:.2f}.")
        ]
