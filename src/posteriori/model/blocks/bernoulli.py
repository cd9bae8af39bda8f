"""The numeric columns as yes-or-no events: Bernoulli naive Bayes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.densities.discrete import CountScorer, into_log_ratios
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer
from posteriori.model.blocks.counts import (
    CountsBlock,
    are_finite_and_unsigned,
    no_counts,
    numbers_of,
    restore_alpha,
    times_log_ratios,
)
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.counts import Cells, blocks_of, tally
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import faded, remaining, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema


class _OutcomeScorer:
    """Adds up each cell's entry in one of two (classes, columns) tables: for a yes, or a no.

    It starts from a row of all noes, so that sparse rows cost only their stored cells.
    """

    def __init__(self, yes: Array, no: Array) -> None:
        self._all_noes = no.sum(axis=1, keepdims=True)
        self._yes_for_no = CountScorer(yes - no)
        self._no = CountScorer(no)

    def __call__(self, cells: Cells, yeses: Array, missing: Array | None) -> Array:
        scores = self._yes_for_no(cells, yeses)
        scores += self._all_noes
        if missing is not None:
            scores -= self._no(cells, missing)
        return scores


@dataclass(frozen=True)
class BernoulliBlock(CountsBlock):
    """Each class's rate of yes in each column.

    A cell above `binarize` is a yes. Without it, cells are taken to be 0 or 1 already.
    """

    tag = "bernoulli"
    statistics = ("counts", "trials")

    alpha: float | Array
    binarize: float | None
    counts: Array = field(default_factory=no_counts)  # (classes, columns): the weight of yeses.
    # The weight of the cells that were observed. It is (classes, 1) while there has been no gap.
    trials: Array = field(default_factory=no_counts)

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        numbers = numbers_of(batch)
        counts = zeros(n_classes, numbers.shape[1])
        gaps = None
        for span in blocks_of(numbers):
            cells = Cells(numbers, span)
            weights = None if batch.weights is None else batch.weights[span]
            yeses, missing = self._events(cells)
            cells.add_to(counts, yeses, labels[span], weights)
            if missing is not None:
                if gaps is None:
                    gaps = np.zeros_like(counts)
                cells.add_to(gaps, missing, labels[span], weights)
        _, class_weights = tally(labels, batch.weights, n_classes)
        trials = class_weights[:, None]
        if gaps is not None:
            trials = trials - gaps
        return replace(self, counts=counts, trials=trials)

    def _events(self, cells: Cells) -> tuple[Array, Array | None]:
        """Return 1 for each cell that is a yes, and 1 for each that is missing, if any is."""
        values = cells.values
        missing = None
        if not (are_finite_and_unsigned(values) or np.isfinite(values).all()):
            if np.isinf(values).any():
                raise NotFiniteError
            missing = np.isnan(values).astype(np.float64)
        if self.binarize is not None:
            if cells.sparse and self.binarize < 0:
                raise ValueError("A negative binarize would make every cell of a sparse X a yes.")
            return np.greater(values, self.binarize, out=np.empty_like(values)), missing
        if missing is not None:
            values = np.nan_to_num(values)
        if values.min(initial=0) < 0 or values.max(initial=0) > 1:
            raise ValueError("With binarize=None every cell must lie from 0 to 1. Set a threshold.")
        return values, missing

    def placed(self, index: Array, n_classes: int) -> Self:
        counts = spaced(self.counts, index, n_classes)
        trials = spaced(self.trials, index, n_classes)
        return replace(self, counts=counts, trials=trials)

    def __add__(self, other: Self) -> Self:
        return replace(self, counts=self.counts + other.counts, trials=self.trials + other.trials)

    def __sub__(self, other: Self) -> Self:
        trials = remaining(self.trials, other.trials)
        # This raises if the other has more noes, which are trials less counts, than there are here.
        remaining(self.trials + other.counts, other.trials + self.counts)
        return replace(self, counts=remaining(self.counts, other.counts), trials=trials)

    def scaled(self, factor: float) -> Self:
        return replace(self, counts=faded(self.counts, factor), trials=faded(self.trials, factor))

    @cached_property
    def log_outcomes(self) -> tuple[Array, Array]:
        """The (classes, columns) log-probabilities of a yes and of a no."""
        # These tables can be large, so each is made once and then changed in place.
        yes = self.counts + self.alpha
        no = self.trials - self.counts
        no.clip(0, out=no)
        no += self.alpha
        totals = self.trials + 2 * self.alpha
        if not np.all(self.alpha):
            # With neither trials nor smoothing, a yes and a no are equally likely.
            is_unknown = yes + no == 0
            yes[is_unknown] = 1
            no[is_unknown] = 1
            totals = yes + no
        return into_log_ratios(yes, totals), into_log_ratios(no, totals)

    @property
    def log_probabilities(self) -> Array:
        """The (classes, columns) log-probabilities of a yes."""
        return self.log_outcomes[0]

    @cached_property
    def _score_possible(self) -> _OutcomeScorer:
        """The log-likelihood of a row's cells, without those that a class finds impossible."""
        yes, no = self.log_outcomes
        if not np.all(self.alpha):
            yes = np.where(np.isinf(yes), 0.0, yes)
            no = np.where(np.isinf(no), 0.0, no)
        return _OutcomeScorer(yes, no)

    @cached_property
    def _count_impossible(self) -> _OutcomeScorer | None:
        """The number of a row's cells that a class finds impossible. With smoothing none is."""
        if np.all(self.alpha):
            return None
        yes, no = self.log_outcomes
        return _OutcomeScorer(np.isinf(yes).astype(np.float64), np.isinf(no).astype(np.float64))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        numbers = numbers_of(batch)
        score_possible = self._score_possible
        count_impossible = self._count_impossible

        def score(span: slice) -> Array:
            cells = Cells(numbers, span)
            yeses, missing = self._events(cells)
            scores = score_possible(cells, yeses, missing)
            if count_impossible is not None:
                scores[count_impossible(cells, yeses, missing) > 0] = -np.inf
            return scores

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        yeses = as_rows(batch.numeric[:])
        if self.binarize is not None:
            yeses = np.where(np.isfinite(yeses), yeses > self.binarize, np.nan)
        yes, no = self.log_outcomes
        of_yeses = times_log_ratios(yeses, yes, first, second)
        of_noes = times_log_ratios(1 - yeses, no, first, second)
        return of_yeses + of_noes

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        if self.binarize is None or not np.all(self.alpha):
            return None
        # Whichever outcome a cell has, the row's own class has seen that outcome once less.
        log_totals = np.log((self.trials - 1).clip(0) + 2 * self.alpha)
        yes = np.log((self.counts - 1).clip(0) + self.alpha) - log_totals
        no = np.log((self.trials - self.counts - 1).clip(0) + self.alpha) - log_totals

        cells = Cells(numbers_of(batch), slice(0, len(batch)))
        yeses, missing = self._events(cells)
        scores = self._score_possible(cells, yeses, missing)
        without_row = _OutcomeScorer(yes, no)(cells, yeses, missing)
        rows = np.arange(len(batch))
        scores[labels, rows] = without_row[labels, rows]
        return scores

    @property
    def n_parameters(self) -> int:
        return self.counts.size

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        return [f"{counted(self.counts.shape[1], 'yes-or-no column')}: each class's rate of yes."]

    def state(self) -> Stored:
        return {
            "alpha": self.alpha,
            "threshold": self.binarize,
            "counts": self.counts,
            "trials": self.trials,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        counts = state.floats("counts", "classes", "numeric", least=0)
        trials = state.floats("trials", "classes", "width")
        require(trials.shape[1] in (1, counts.shape[1]), "trials")
        threshold = state.number("threshold", -np.inf) if "threshold" in state else None
        return cls(restore_alpha(state), threshold, counts, trials)
