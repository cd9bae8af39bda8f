"""The numeric columns as counts, such as of words: multinomial and complement naive Bayes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from posteriori.densities.discrete import CountScorer, log_shares
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer, difference, rows_of_cells
from posteriori.model.blocks.counts import (
    CountsBlock,
    are_finite_and_unsigned,
    no_counts,
    numbers_of,
    restore_alpha,
    times_log_ratios,
)
from posteriori.model.state import State, Stored
from posteriori.model.wording import counted
from posteriori.statistics.counts import Cells, blocks_of
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import faded, reciprocal, remaining, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Schema


@dataclass(frozen=True)
class MultinomialBlock(CountsBlock):
    """Each class's share of each column's counts.

    With `complement`, a class is scored by how badly all the others together fit the row. With
    `norm` too, each class's scores of the columns are scaled to add up to 1 (Rennie et al. 2003).
    """

    tag = "multinomial"
    statistics = ("counts",)
    keeps_sparse = True

    alpha: float | Array
    complement: bool = False
    norm: bool = False
    counts: Array = field(default_factory=no_counts)  # (classes, columns)

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        numbers = numbers_of(batch)
        counts = zeros(n_classes, numbers.shape[1])
        for span in blocks_of(numbers):
            cells = Cells(numbers, span)
            _check_counts(cells.values)
            weights = None if batch.weights is None else batch.weights[span]
            cells.add_to(counts, cells.values, labels[span], weights)
        return replace(self, counts=counts)

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, counts=spaced(self.counts, index, n_classes))

    def __add__(self, other: Self) -> Self:
        return replace(self, counts=self.counts + other.counts)

    def __sub__(self, other: Self) -> Self:
        return replace(self, counts=remaining(self.counts, other.counts))

    def scaled(self, factor: float) -> Self:
        return replace(self, counts=faded(self.counts, factor))

    @property
    def _complement_counts(self) -> Array:
        """(classes, columns): the counts of all the other classes."""
        return self.counts.sum(axis=0) - self.counts

    @cached_property
    def log_probabilities(self) -> Array:
        """(classes, columns): what one count adds to a class's score."""
        if not self.complement:
            return log_shares(self.counts, self.alpha)
        others = log_shares(self._complement_counts.clip(0), self.alpha)
        # Without smoothing, a word that no other class uses is all but infinite evidence.
        evidence = -others.clip(np.log(np.finfo(float).tiny))
        if self.norm:
            evidence *= reciprocal(evidence.sum(axis=1, keepdims=True))
        return evidence

    @cached_property
    def _score_counts(self) -> CountScorer:
        return CountScorer(self.log_probabilities)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        numbers = numbers_of(batch)
        score_counts = self._score_counts

        def score(span: slice) -> Array:
            cells = Cells(numbers, span)
            _check_counts(cells.values)
            return score_counts(cells, cells.values)

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Any:
        table = self.log_probabilities
        if not isinstance(batch.numeric, Sparse):
            return times_log_ratios(as_rows(batch.numeric[:]), table, first, second)
        ratios = _nonzero_counts(batch)
        rows = rows_of_cells(ratios)
        columns = ratios.indices
        ratios.data *= difference(table[first[rows], columns], table[second[rows], columns])
        return ratios

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        if self.complement and not np.all(self.alpha):
            return None
        matrix = _nonzero_counts(batch)
        rows = rows_of_cells(matrix)
        columns = matrix.indices
        n_rows = len(labels)
        row_totals = matrix.sum(axis=1)
        counts = self._complement_counts if self.complement else self.counts
        alpha = np.broadcast_to(self.alpha, counts.shape[1])

        # A row x scores sum(x_j log c_j) - sum(x_j) log sum(c_j), for the smoothed counts c.
        # Leaving it out takes x from c, in every class whose counts it went into.
        scores = np.empty((len(counts), n_rows))
        for k, class_counts in enumerate(counts):
            is_counted = labels != k if self.complement else labels == k
            smoothed = class_counts + alpha
            cells_left = class_counts[columns] - np.where(is_counted[rows], matrix.data, 0)
            log_counts = np.log(cells_left.clip(0) + alpha[columns])
            log_totals = np.log(smoothed.sum() - np.where(is_counted, row_totals, 0))
            scores[k] = np.bincount(rows, matrix.data * log_counts, n_rows)
            scores[k] -= row_totals * log_totals
            if self.norm:
                # The norm is -sum(log c_j - log sum(c_j)), in which only the row's columns change.
                log_smoothed = np.log(smoothed)
                change = np.bincount(rows, log_counts - log_smoothed[columns], n_rows)
                scores[k] /= len(smoothed) * log_totals - log_smoothed.sum() - change
        return -scores if self.complement else scores

    @property
    def n_parameters(self) -> int:
        return self.counts.size - len(self.counts)  # A class's shares add up to 1.

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        whose = "the other classes' share" if self.complement else "each class's share"
        return [f"{counted(self.counts.shape[1], 'column')} of counts: {whose} of each."]

    def state(self) -> Stored:
        return {
            "alpha": self.alpha,
            "complement": self.complement,
            "norm": self.norm,
            "counts": self.counts,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(
            alpha=restore_alpha(state),
            complement=state.value("complement", bool),
            norm=state.value("norm", bool),
            counts=state.floats("counts", "classes", "numeric", least=0),
        )


def _nonzero_counts(batch: Batch) -> Any:
    """Return a copy of the numeric columns as a CSR matrix that stores no zeros."""
    from scipy.sparse import csr_array

    numbers = batch.numeric
    given = numbers.matrix if isinstance(numbers, Sparse) else as_rows(numbers[:])
    matrix = csr_array(given, dtype=np.float64, copy=True)
    matrix.eliminate_zeros()
    return matrix


def _check_counts(values: Array) -> None:
    """Raise if a value is missing, infinite or negative."""
    if are_finite_and_unsigned(values):
        return
    lowest = values.min(initial=0)
    if np.isnan(lowest):
        raise ValueError(
            "Input X contains NaN, and a missing count has no meaning. Use 0 for none."
        )
    if lowest == -np.inf or values.max(initial=0) == np.inf:
        raise NotFiniteError
    if lowest < 0:  # -0.0 has a sign, but is a count.
        raise ValueError(f"Negative values in data passed to a model of counts, such as {lowest}.")
