"""One free-text column, as a bag of words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import repeat
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from posteriori.densities.discrete import (
    CountScorer,
    at_positions,
    log_shares,
    surprises,
    z_scores,
)
from posteriori.model.blocks.base import Scorer, View, difference, rows_of_cells
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.counts import Cells, blocks_of, tally
from posteriori.statistics.scatter import reciprocal, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

_NO_WORDS = Frequencies(np.empty(0, object), np.empty((0, 0)))
# Added to a text's squared tf-idf length, so that a word or two cannot count as a whole text.
_ADDED_SQUARED_LENGTH = 25.0
# The correlation that is assumed between the surprises of two words of one text. If it were taken
# as 0, a text's length would decide its z-score.
_WORD_CORRELATION = 0.1
_EFFORT_OF_WORDS = 16  # A text's words count as this many cells, in `Block.effort`.


class _Term(NamedTuple):
    """One term of the score, which is `table @ values.T`. Both are over a batch's own words."""

    values: Any  # Sparse (rows, words): counts or tf-idf vectors.
    table: Array  # (classes, words)

    def scorer(self) -> Scorer:
        multiply = CountScorer(self.table)

        def score(span: slice) -> Array:
            cells = Cells(self.values, span)
            return multiply(cells, cells.values)

        return score


@dataclass(frozen=True)
class TextBlock(View):
    """Each class's word shares p, from plain counts. Words never seen count for no class.

    With one weight it is multinomial naive Bayes: a text's counts times log p. With three it
    adds the text's tf-idf vector times log p, and times the square root of p. Tf-idf discounts
    repeated words, common words and long texts (Rennie and others 2003), and the root keeps a
    word that a small class has not met yet from ruling it out.
    """

    tag = "text"
    kinds = (Kind.TEXT,)
    statistics = ("words", "documents")

    position: int  # Of its column, among the text columns.
    alpha: float
    words: Frequencies = _NO_WORDS
    documents: tuple[float, ...] = ()  # Each class's total weight of rows.
    # Whether new words count toward typicality. In files of format 1 they do not, as the null
    # distributions there were measured without them.
    open: bool = True

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        bag = batch.text[self.position]
        counts = zeros(n_classes, len(bag.words))
        for span in blocks_of(bag.counts):
            cells = Cells(bag.counts, span)
            weights = None if batch.weights is None else batch.weights[span]
            cells.add_to(counts, cells.values, labels[span], weights)
        _, documents = tally(labels, batch.weights, n_classes)
        words = Frequencies.of(bag.words, counts)
        return replace(self, words=words, documents=tuple(documents.tolist()))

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
        counterpart = next(view for view in texts if view.position == self.position)
        return self + counterpart

    @property
    def tfidf(self) -> bool:
        """Whether it has the two terms of tf-idf, beside that of plain counts."""
        return len(self.weights) > 1

    @property
    def _power(self) -> float:
        """With tf-idf, smoothing is halfway between even and as the words occur overall."""
        return 0.5 if self.tfidf else 0.0

    @cached_property
    def log_probabilities(self) -> Array:
        """(classes, words): log P(word | class)."""
        return self.words.log_probabilities(self.alpha, self._power)

    @cached_property
    def _positions_by_word(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.words.levels.tolist())}

    def _locate(self, words: Array) -> Array:
        """Return each word's position in the vocabulary, or -1.

        `locate` would do, but it indexes the whole vocabulary on each call, even for one row.
        """
        positions = map(self._positions_by_word.get, words.tolist(), repeat(-1))
        return np.fromiter(positions, np.int64, len(words))

    def _idf(self, totals: Array, n_documents: float) -> Array:
        """Return the inverse document frequency of words with these counts, or 0 if unseen.

        Counts stand in for document frequencies, which then need no statistics of their own.
        """
        idf = np.log1p(n_documents * reciprocal(totals + self.alpha))
        return np.where(totals > 0, idf, 0.0)

    def _terms(self, batch: Batch) -> list[_Term]:
        counts, words = batch.text[self.position]
        positions = self._locate(words)
        logs = at_positions(self.log_probabilities, positions)
        if not self.tfidf:
            return [_Term(counts, logs)]
        totals = at_positions(self.words.totals[None], positions)[0]
        idf = self._idf(totals, sum(self.documents))
        vectors = _tfidf(counts, idf[counts.indices])
        roots = np.exp(logs / 2)
        return [_Term(counts, logs), _Term(vectors, logs), _Term(vectors, roots)]

    def _weighted_terms(self, batch: Batch) -> list[_Term]:
        pairs = zip(self._terms(batch), self.weights, strict=True)
        return [_Term(term.values, weight * term.table) for term, weight in pairs]

    def terms(self, batch: Batch) -> Iterator[Array]:
        for term in self._terms(batch):
            score = term.scorer()
            yield score(slice(0, len(batch)))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        scorers = [term.scorer() for term in self._weighted_terms(batch)]
        return lambda span: reduce(add, (score(span) for score in scorers))

    def positions(self, schema: Schema) -> list[int]:
        return [schema.positions(Kind.TEXT)[self.position]]

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        return self._log_ratios(batch, first, second).sum(axis=1)[:, None]

    def word_contributions(self, batch: Batch, first: Array, second: Array) -> dict[str, float]:
        ratios = self._log_ratios(batch, first, second)
        words = batch.text[self.position].words[ratios.indices]
        return dict(zip(words, ratios.data.tolist(), strict=True))

    def _log_ratios(self, batch: Batch, first: Array, second: Array) -> Any:
        """Return sparse (rows, words) contributions, with a cell for each word of a row, even 0."""
        counts = batch.text[self.position].counts
        rows = rows_of_cells(counts)
        words = counts.indices
        ratios = np.zeros(len(words))
        for values, table in self._weighted_terms(batch):
            by_cell = difference(table[first[rows], words], table[second[rows], words])
            ratios += values.data * by_cell
        return _with_values(counts, ratios)

    def leave_one_out(self, batch: Batch, labels: Array) -> Array:
        counts, words = batch.text[self.position]
        # These three have an entry for each stored cell.
        rows = rows_of_cells(counts)
        positions = self._locate(words)[counts.indices]
        times = counts.data
        if not self.tfidf:
            scores = self.words.leave_one_out(self.alpha, labels, rows, positions, times)
            return self.weights * scores

        idf = self._idf(self.words.totals[positions] - times, sum(self.documents) - 1)
        tfidf = _tfidf(counts, idf).data
        count_weight, log_weight, root_weight = self.weights
        log_factors = count_weight * times + log_weight * tfidf
        root_factors = root_weight * tfidf
        by_class = []
        for logs in self.words.left_out(self.alpha, self._power, labels, rows, positions, times):
            by_cell = log_factors * logs + root_factors * np.exp(logs / 2)
            by_class.append(np.bincount(rows, by_cell, len(labels)))
        return np.array(by_class, float)

    @cached_property
    def _surprise_tables(self) -> tuple[Array, Array]:
        """Each word's excess surprise, and its variance, as (classes, words + 1).

        The last column is for any new word, which has no count and the least pseudo-count.
        """
        if not self.open:
            excess, variance = surprises(self.log_probabilities)
            return _with_column_of_zeros(excess), _with_column_of_zeros(variance)
        pseudo_counts = self.words.pseudo_counts(self.alpha, self._power)
        pseudo_counts = np.append(pseudo_counts, pseudo_counts.min(initial=self.alpha))
        logs = log_shares(_with_column_of_zeros(self.words.counts), pseudo_counts)
        excess, variance = surprises(logs)
        if not self.tfidf:
            return excess, variance
        # All classes get one standard. By its own, a tiny class would find every text typical.
        class_shares = self.words.counts.sum(axis=1) * reciprocal(self.words.totals.sum())
        entropies = -logs[:, 0] - excess[:, 0]  # Any word's excess is -log p less the entropy.
        mean_entropy = class_shares @ entropies
        mean_variance = class_shares @ variance[:, 0]
        return -logs - mean_entropy, np.broadcast_to(mean_variance, logs.shape)

    def surprise(self, batch: Batch) -> Scorer:
        counts, words = batch.text[self.position]
        positions = self._locate(words)  # A new word's -1 picks the tables' last column.
        excess_table, variance_table = self._surprise_tables
        excess = _Term(counts, excess_table[:, positions]).scorer()
        variance = _Term(counts, variance_table[:, positions]).scorer()
        # A sum of n terms with correlation r has 1 + r (n - 1) times the variance of independence.
        correlation = _WORD_CORRELATION if self.tfidf else 0.0
        design_effect = 1 + correlation * (counts.sum(axis=1) - 1)
        return lambda span: z_scores(excess(span), variance(span) * design_effect[span])

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Return texts of Poisson lengths, whose words are drawn independently."""
        texts = np.full(len(labels), "", object)
        mean_lengths = self.words.counts.sum(axis=1) * reciprocal(np.array(self.documents))
        for k in np.unique(labels):
            if mean_lengths[k] == 0:
                continue
            rows = np.flatnonzero(labels == k)
            ends = random.poisson(mean_lengths[k], len(rows)).cumsum()
            words = random.choice(self.words.levels, ends[-1], p=np.exp(self.log_probabilities[k]))
            texts[rows] = [" ".join(text) for text in np.split(words, ends[:-1])]
        return {self._name(schema): texts}

    def _name(self, schema: Schema) -> str:
        return schema.names_of(Kind.TEXT)[self.position]

    @property
    def effort(self) -> int:
        return _EFFORT_OF_WORDS + len(self.documents)

    @property
    def n_parameters(self) -> int:
        return self.words.n_parameters

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        words = counted(len(self.words.levels), "word")
        line = f"Text column {self._name(schema)!r}: each class's use of {words}"
        if self.tfidf:
            return [line + ", with repeated and common words discounted (tf-idf)."]
        line += f", with smoothing {self.alpha:.3g}"
        if self.weights[0] != 1:
            line += f"; weight {self.weights[0]:.2f}"
        return [line + "."]

    def state(self) -> Stored:
        return {
            "weights": self.weights,
            "column": self.position,
            "alpha": self.alpha,
            **self.words.sparse_state(),
            "documents": np.array(self.documents),
            "open": self.open,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        weights = state.floats("weights", "terms", least=0)
        require(len(weights) in (1, 3), "weights")
        position = state.value("column", int)
        require(0 <= position < state.lengths["text"], "column")
        return cls(
            weights=weights,
            position=position,
            alpha=state.number("alpha"),
            words=Frequencies.restore_sparse(state),
            documents=tuple(state.floats("documents", "classes", least=0).tolist()),
            open=state.value("open", bool),
        )


def _tfidf(counts: Any, idf: Array) -> Any:
    """Return sparse tf-idf vectors of nearly unit length, from counts and each cell's idf."""
    values = np.log1p(counts.data) * idf
    rows = rows_of_cells(counts)
    squared_lengths = np.bincount(rows, values**2, counts.shape[0])
    lengths = np.sqrt(_ADDED_SQUARED_LENGTH + squared_lengths)
    return _with_values(counts, values / lengths[rows])


def _with_values(matrix: Any, values: Array) -> Any:
    """Return a CSR matrix with the same stored cells and other values."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def _with_column_of_zeros(table: Array) -> Array:
    return np.pad(table, [(0, 0), (0, 1)])
