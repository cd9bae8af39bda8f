"""One free-text column, as a bag of words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import repeat
from operator import add
from typing import Any, Self

import numpy as np

from posteriori.densities.discrete import (
    CountScorer,
    at_positions,
    log_shares,
    surprises,
    z_scores,
)
from posteriori.model.blocks.base import Scorer, View, counted, difference
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored, require
from posteriori.statistics.counts import Cells, blocks_of, tally
from posteriori.statistics.scatter import reciprocal, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

_NO_WORDS = Frequencies(np.empty(0, object), np.empty((0, 0)))
# Added to a text's squared tf-idf length, so that a word or two cannot count as a whole text.
_PIVOT = 25.0
# Between the surprises of two words of one text. Taken as 0, a text's length decides its z-score.
_CORRELATION = 0.1


@dataclass(frozen=True)
class TextBlock(View):
    """Each class's word shares p, from plain counts. Words never seen count for no class.

    With one weight it is multinomial naive Bayes: a text's counts times log p. With three it
    adds the text's tf-idf vector times log p, and times the square root of p. Tf-idf discounts
    repeated words, common words and long texts (Rennie and others 2003), and the root keeps a
    word that a small class has not met yet from ruling it out.

    `position` counts among the text columns. `documents` is each class's weight of rows. New words
    count toward typicality if the vocabulary is `open`. In format 1 files it is not, as their null
    distributions were measured without them.
    """

    tag, kinds, statistics = "text", (Kind.TEXT,), ("words", "documents")
    position: int
    alpha: float
    words: Frequencies = _NO_WORDS
    documents: tuple[float, ...] = ()
    open: bool = True

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        (rows, words), weights = batch.text[self.position], batch.weights
        counts = zeros(n_classes, len(words))
        for span in blocks_of(rows):
            cells = Cells(rows, span)
            cells.add_to(
                counts, cells.values, labels[span], None if weights is None else weights[span]
            )
        documents = tuple(tally(labels, weights, n_classes)[1].tolist())
        return replace(self, words=Frequencies.of(words, counts), documents=documents)

    def placed(self, index: Array, n_classes: int) -> Self:
        documents = tuple(spaced(np.array(self.documents), index, n_classes).tolist())
        return replace(self, words=self.words.placed(index, n_classes), documents=documents)

    def with_classes(self, kept: Array) -> Self:
        documents = tuple(self.documents[k] for k in kept)
        return replace(self, words=self.words.with_classes(kept), documents=documents)

    def __add__(self, other: Self) -> Self:
        documents = tuple(np.add(self.documents, other.documents).tolist())
        return replace(self, words=self.words + other.words, documents=documents)

    def __sub__(self, other: Self) -> Self:
        documents = tuple(np.subtract(self.documents, other.documents).clip(0).tolist())
        return replace(self, words=self.words - other.words, documents=documents)

    def scaled(self, factor: float) -> Self:
        documents = tuple(factor * each for each in self.documents)
        return replace(self, words=self.words.scaled(factor), documents=documents)

    def rescaled(self, units: Array) -> Self:
        return replace(self, alpha=self.alpha * float(units.mean()))

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        texts = (view for view in others if isinstance(view, type(self)))
        return self + next(view for view in texts if view.position == self.position)

    @property
    def tfidf(self) -> bool:
        return len(self.weights) > 1

    @property
    def _power(self) -> float:
        """Tf-idf is smoothed halfway between evenly and as the words occur overall."""
        return 0.5 if self.tfidf else 0.0

    @cached_property
    def log_probabilities(self) -> Array:
        """(classes, words)."""
        return self.words.log_probabilities(self.alpha, self._power)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.words.levels.tolist())}

    def _locate(self, words: Array) -> Array:
        """As `locate`, but one row does not pay for indexing the whole vocabulary."""
        return np.fromiter(map(self._index.get, words.tolist(), repeat(-1)), np.int64, len(words))

    def _idf(self, totals: Array, documents: float) -> Array:
        """Counts stand in for document frequencies, which then need no statistics of their own."""
        return np.log1p(documents * reciprocal(totals + self.alpha)) * (totals > 0)

    def _factors(self, batch: Batch) -> list[tuple[Any, Array]]:
        """Each term's sparse (rows, words) and (classes, words) table, over the batch's words."""
        rows, words = batch.text[self.position]
        found = self._locate(words)
        logs = at_positions(self.log_probabilities, found)
        if not self.tfidf:
            return [(rows, logs)]
        idf = self._idf(at_positions(self.words.totals[None], found)[0], sum(self.documents))
        vectors = _tfidf(rows, idf[rows.indices])
        return [(rows, logs), (vectors, logs), (vectors, np.exp(logs / 2))]

    def _weighted_factors(self, batch: Batch) -> list[tuple[Any, Array]]:
        pairs = zip(self._factors(batch), self.weights, strict=True)
        return [(rows, weight * table) for (rows, table), weight in pairs]

    def terms(self, batch: Batch) -> Iterator[Array]:
        """Each term's (classes, rows) scores, unweighted."""
        return (_product(*each)(slice(0, len(batch))) for each in self._factors(batch))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        products = [_product(*each) for each in self._weighted_factors(batch)]
        return lambda span: reduce(add, (product(span) for product in products))

    def positions(self, schema: Schema) -> list[int]:
        return [schema.positions(Kind.TEXT)[self.position]]

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        return self._ratios(batch, first, second).sum(axis=1)[:, None]

    def word_contributions(self, batch: Batch, first: Array, second: Array) -> dict[str, float]:
        ratios, words = self._ratios(batch, first, second), batch.text[self.position].words
        return dict(zip(words[ratios.indices], ratios.data.tolist(), strict=True))

    def _ratios(self, batch: Batch, first: Array, second: Array) -> Any:
        """Sparse (rows, words), with a cell for each word of a row even where it is 0."""
        factors = self._weighted_factors(batch)
        rows = factors[0][0]
        owners, words = _owners(rows), rows.indices
        ratios = (
            values.data * difference(table[first[owners], words], table[second[owners], words])
            for values, table in factors
        )
        return _holding(rows, reduce(add, ratios))

    def leave_one_out(self, batch: Batch, labels: Array) -> Array:
        rows, words = batch.text[self.position]
        owners, found = _owners(rows), self._locate(words)[rows.indices]
        if not self.tfidf:
            return self.weights * self.words.leave_one_out(
                self.alpha, labels, owners, found, rows.data
            )
        idf = self._idf(self.words.totals[found] - rows.data, sum(self.documents) - 1)
        vectors, (plain, log, root) = _tfidf(rows, idf).data, self.weights
        of_logs, of_roots = plain * rows.data + log * vectors, root * vectors
        cells = (
            of_logs * logs + of_roots * np.exp(logs / 2)
            for logs in self.words.left_out(
                self.alpha, self._power, labels, owners, found, rows.data
            )
        )
        return np.array([np.bincount(owners, each, len(labels)) for each in cells], float)

    @cached_property
    def _surprises(self) -> list[Array]:
        """With one more outcome, last, for any new word: the least pseudo-count and no count."""
        more = [(0, 0), (0, 1)]
        if not self.open:
            return [np.pad(table, more) for table in surprises(self.log_probabilities)]
        pseudo_counts = self.words.pseudo_counts(self.alpha, self._power)
        pseudo_counts = np.append(pseudo_counts, pseudo_counts.min(initial=self.alpha))
        logs = log_shares(np.pad(self.words.counts, more), pseudo_counts)
        excess, variance = surprises(logs)
        if not self.tfidf:
            return [excess, variance]
        # One standard for all classes. By its own, a tiny class would find every text typical.
        shares = self.words.counts.sum(axis=1) * reciprocal(self.words.totals.sum())
        entropy = shares @ (-logs[:, 0] - excess[:, 0])
        return [-logs - entropy, np.broadcast_to(shares @ variance[:, 0], logs.shape)]

    def surprise(self, batch: Batch) -> Scorer:
        rows, words = batch.text[self.position]
        found = self._locate(words)
        excess, variance = (_product(rows, table[:, found]) for table in self._surprises)
        design_effect = 1 + _CORRELATION * self.tfidf * (rows.sum(axis=1) - 1)
        return lambda span: z_scores(excess(span), variance(span) * design_effect[span])

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        texts = np.full(len(labels), "", object)
        mean_lengths = self.words.counts.sum(axis=1) * reciprocal(np.array(self.documents))
        for k in np.unique(labels[mean_lengths[labels] > 0]):
            rows = np.flatnonzero(labels == k)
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
        line = (
            f"Text column {schema.names_of(Kind.TEXT)[self.position]!r}: each class's use of "
            f"{counted(len(self.words.levels), 'word')}"
        )
        if self.tfidf:
            return [line + ", with repeated and common words discounted (tf-idf)."]
        weight = "" if self.weights[0] == 1 else f"; weight {self.weights[0]:.2f}"
        return [line + f", with smoothing {self.alpha:.3g}{weight}."]

    def state(self) -> Stored:
        settings = {"weights": self.weights, "column": self.position, "alpha": self.alpha}
        statistics = self.words.sparse_state() | {"documents": np.array(self.documents)}
        return settings | statistics | {"open": self.open}

    @classmethod
    def restore(cls, state: State) -> Self:
        weights, position = state.floats("weights", "terms", least=0), state.value("column", int)
        require(len(weights) in (1, 3), "weights")
        require(0 <= position < state.lengths["text"], "column")
        documents = tuple(state.floats("documents", "classes", least=0).tolist())
        alpha, words = state.number("alpha"), Frequencies.restore_sparse(state)
        return cls(weights, position, alpha, words, documents, state.value("open", bool))


def _owners(rows: Any) -> Array:
    """The row of each stored cell."""
    return np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))


def _holding(rows: Any, values: Array) -> Any:
    """The same sparse cells with other values."""
    return type(rows)((values, rows.indices, rows.indptr), rows.shape)


def _tfidf(rows: Any, idf: Array) -> Any:
    """Sparse rows of nearly unit length, from counts and each stored cell's idf."""
    values, owners = np.log1p(rows.data) * idf, _owners(rows)
    lengths = np.sqrt(_PIVOT + np.bincount(owners, values**2, rows.shape[0]))
    return _holding(rows, values / lengths[owners])


def _product(rows: Any, table: Array) -> Scorer:
    score = CountScorer(table)
    return lambda span: score(cells := Cells(rows, span), cells.values)
