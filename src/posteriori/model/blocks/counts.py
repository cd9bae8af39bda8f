"""The numeric columns as counts or as yes-or-no events: the textbook discrete naive Bayes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from posteriori.densities.discrete import CountScorer, into_log_ratios, log_shares
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Block, Scorer, counted, difference
from posteriori.model.state import State, Stored, require
from posteriori.statistics.counts import Cells, blocks_of, tally
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import faded, reciprocal, remaining, spaced, zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Schema

_INFINITY = np.float64(np.inf).view(np.uint64)


def _rows(batch: Batch) -> Any:
    return batch.numeric.matrix if isinstance(batch.numeric, Sparse) else batch.numeric


def _nothing() -> Array:
    return np.empty((0, 0))


def count_ratios(counts: Any, table: Array, first: Array, second: Array) -> Any:
    """Sparse (rows, words) counts, each times its word's ratio in a (classes, words) table."""
    from scipy.sparse import csr_array

    ratios = csr_array(counts, dtype=np.float64, copy=True)
    ratios.eliminate_zeros()
    rows, words = np.arange(len(first)).repeat(np.diff(ratios.indptr)), ratios.indices
    ratios.data *= difference(table[first[rows], words], table[second[rows], words])
    return ratios


def _times(counts: Array, table: Array, first: Array, second: Array) -> Array:
    ratios = difference(table[first], table[second])
    return np.multiply(counts, ratios, out=np.zeros_like(ratios), where=counts > 0)


class _Counts(Block):
    has_typicality = False
    counts: Array

    def with_classes(self, kept: Array) -> Self:
        tables = {name: getattr(self, name)[kept] for name in self.statistics}
        return replace(self, **tables)  # type: ignore[type-var]

    @property
    def effort(self) -> int:
        return len(self.counts) + min(self.counts.shape[1] // 2, 64)

    @staticmethod
    def _restore(state: State) -> tuple[float | Array, Array]:
        one = not isinstance(state.value("alpha", object), np.ndarray)
        alpha = state.number("alpha") if one else state.floats("alpha", "numeric", least=0)
        return alpha, state.floats("counts", "classes", "numeric", least=0)


@dataclass(frozen=True)
class MultinomialBlock(_Counts):
    """With `complement`, a class is scored by how badly all the others fit (Rennie et al. 2003)."""

    tag, statistics, keeps_sparse = "multinomial", ("counts",), True
    alpha: float | Array
    complement: bool = False
    norm: bool = False
    counts: Array = field(default_factory=_nothing)  # (classes, columns)

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        rows, weights = _rows(batch), batch.weights
        counts = zeros(n_classes, rows.shape[1])
        for span in blocks_of(rows):
            cells = _checked_counts(Cells(rows, span))
            cells.add_to(
                counts, cells.values, labels[span], None if weights is None else weights[span]
            )
        return replace(self, counts=counts)

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, counts=spaced(self.counts, index, n_classes))

    def __add__(self, other: Self) -> Self:
        return replace(self, counts=self.counts + other.counts)

    def __sub__(self, other: Self) -> Self:
        return replace(self, counts=remaining(self.counts, other.counts))

    def scaled(self, factor: float) -> Self:
        return replace(self, counts=faded(self.counts, factor))

    @cached_property
    def log_probabilities(self) -> Array:
        """(classes, columns): what one count adds to a class's score."""
        if not self.complement:
            return log_shares(self.counts, self.alpha)
        others = log_shares((self.counts.sum(axis=0) - self.counts).clip(0), self.alpha)
        # Without smoothing, a word that no other class uses is all but infinite evidence.
        others = others.clip(np.log(np.finfo(float).tiny))
        return -others * reciprocal(-others.sum(axis=1, keepdims=True)) if self.norm else -others

    @cached_property
    def _score(self) -> CountScorer:
        return CountScorer(self.log_probabilities)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        rows, score = _rows(batch), self._score
        return lambda span: score(cells := _checked_counts(Cells(rows, span)), cells.values)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Any:
        if isinstance(batch.numeric, Sparse):
            return count_ratios(batch.numeric.matrix, self.log_probabilities, first, second)
        return _times(as_rows(batch.numeric[:]), self.log_probabilities, first, second)

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        from scipy.sparse import csr_array

        if self.complement and not np.all(self.alpha):
            return None
        sparse = isinstance(batch.numeric, Sparse)
        rows = csr_array(_rows(batch) if sparse else as_rows(batch.numeric[:])).astype(np.float64)
        rows.eliminate_zeros()
        owners, n_rows = np.arange(len(labels)).repeat(np.diff(rows.indptr)), len(labels)
        counts = self.counts.sum(axis=0) - self.counts if self.complement else self.counts
        lengths, scores = rows.sum(axis=1), np.empty((len(counts), n_rows))
        for k, line in enumerate(counts):
            within = (labels == k) != self.complement  # The rows that went into this line.
            alpha = self.alpha + np.zeros_like(line)
            left = (line[rows.indices] - within[owners] * rows.data).clip(0) + alpha[rows.indices]
            logs, log_totals = np.log(left), np.log((line + alpha).sum() - within * lengths)
            scores[k] = np.bincount(owners, rows.data * logs, n_rows) - lengths * log_totals
            if self.norm:
                before = np.log(line + alpha)
                change = np.bincount(owners, logs - before[rows.indices], n_rows)
                scores[k] /= len(line) * log_totals - before.sum() - change
        return -scores if self.complement else scores

    @property
    def n_parameters(self) -> int:
        return self.counts.size - len(self.counts)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        whose = "the other classes' share" if self.complement else "each class's share"
        return [f"{counted(self.counts.shape[1], 'column')} of counts: {whose} of each."]

    def state(self) -> Stored:
        settings = {"alpha": self.alpha, "complement": self.complement, "norm": self.norm}
        return settings | {"counts": self.counts}

    @classmethod
    def restore(cls, state: State) -> Self:
        alpha, counts = cls._restore(state)
        return cls(alpha, state.value("complement", bool), state.value("norm", bool), counts)


def _are_counts(values: Array) -> bool:
    """Whether all are finite and without a sign, in one pass: as integers, others are larger."""
    return bool(values.view(np.uint64).max(initial=0) < _INFINITY)


def _checked_counts(cells: Cells) -> Cells:
    if _are_counts(cells.values):
        return cells
    lowest = cells.values.min(initial=0)
    if np.isnan(lowest):
        raise ValueError(
            "Input X contains NaN, and a missing count has no meaning. Use 0 for none."
        )
    if lowest == -np.inf or cells.values.max(initial=0) == np.inf:
        raise NotFiniteError
    if lowest < 0:
        raise ValueError(f"Negative values in data passed to a model of counts, such as {lowest}.")
    return cells


@dataclass(frozen=True)
class BernoulliBlock(_Counts):
    """A cell above `binarize` is a yes. Without it, cells are taken to be 0 or 1 already."""

    tag, statistics = "bernoulli", ("counts", "trials")
    alpha: float | Array
    binarize: float | None
    counts: Array = field(default_factory=_nothing)  # (classes, columns): the weight of yeses
    trials: Array = field(default_factory=_nothing)  # Of observed cells; one column if no gaps.

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        rows, weights = _rows(batch), batch.weights
        counts, gaps = zeros(n_classes, rows.shape[1]), None
        for span in blocks_of(rows):
            cells, weight = Cells(rows, span), None if weights is None else weights[span]
            yeses, missing = self._events(cells)
            cells.add_to(counts, yeses, labels[span], weight)
            if missing is not None:
                gaps = np.zeros_like(counts) if gaps is None else gaps
                cells.add_to(gaps, missing, labels[span], weight)
        trials = tally(labels, weights, n_classes)[1][:, None]
        return replace(self, counts=counts, trials=trials if gaps is None else trials - gaps)

    def _events(self, cells: Cells) -> tuple[Array, Array | None]:
        """1 for each yes; and 1 for each missing cell, if there is any."""
        values, missing = cells.values, None
        if not (_are_counts(values) or np.isfinite(values).all()):
            if np.isinf(values).any():
                raise NotFiniteError
            missing = np.isnan(values).astype(np.float64)
        if self.binarize is not None:
            if cells.sparse and self.binarize < 0:
                raise ValueError("A negative binarize would make every cell of a sparse X a yes.")
            return np.greater(values, self.binarize, out=np.empty_like(values)), missing
        values = values if missing is None else np.nan_to_num(values)
        if values.min(initial=0) < 0 or values.max(initial=0) > 1:
            raise ValueError("With binarize=None every cell must lie from 0 to 1. Set a threshold.")
        return values, missing

    def placed(self, index: Array, n_classes: int) -> Self:
        counts, trials = (spaced(each, index, n_classes) for each in (self.counts, self.trials))
        return replace(self, counts=counts, trials=trials)

    def __add__(self, other: Self) -> Self:
        return replace(self, counts=self.counts + other.counts, trials=self.trials + other.trials)

    def __sub__(self, other: Self) -> Self:
        trials = remaining(self.trials, other.trials)
        remaining(self.trials + other.counts, other.trials + self.counts)  # Enough noes are left.
        return replace(self, counts=remaining(self.counts, other.counts), trials=trials)

    def scaled(self, factor: float) -> Self:
        return replace(self, counts=faded(self.counts, factor), trials=faded(self.trials, factor))

    @cached_property
    def log_outcomes(self) -> tuple[Array, Array]:
        """The (classes, columns) log-probabilities of a yes and of a no."""
        yes, no = outcomes = np.empty((2, *self.counts.shape))
        np.add(self.counts, self.alpha, out=yes)
        np.subtract(self.trials, self.counts, out=no).clip(0, out=no)
        no += self.alpha
        totals = self.trials + 2 * self.alpha
        if not np.all(self.alpha):
            outcomes += yes + no == 0
            totals = yes + no
        return into_log_ratios(yes, totals), into_log_ratios(no, totals)

    @property
    def log_probabilities(self) -> Array:
        return self.log_outcomes[0]

    @cached_property
    def _scorers(self) -> list["_Switches"]:
        """One for the log-likelihood and, without smoothing, one that counts impossible cells."""
        yes, no = self.log_outcomes
        if np.all(self.alpha):
            return [_Switches(yes, no)]
        finite = (np.where(np.isinf(table), 0.0, table) for table in (yes, no))
        return [_Switches(*finite), _Switches(np.isinf(yes) * 1.0, np.isinf(no) * 1.0)]

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        rows, scorers = _rows(batch), self._scorers

        def score(span: slice) -> Array:
            cells = Cells(rows, span)
            events = self._events(cells)
            scores, *impossible = (each(cells, *events) for each in scorers)
            return np.where(impossible[0] > 0, -np.inf, scores) if impossible else scores

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        rows, (yes, no) = as_rows(batch.numeric[:]), self.log_outcomes
        yeses = rows if self.binarize is None else (rows > self.binarize) + 0 * rows
        return _times(yeses, yes, first, second) + _times(1 - yeses, no, first, second)

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        """Whichever outcome a cell has, its class has seen that outcome once less."""
        if self.binarize is None or not np.all(self.alpha):
            return None
        totals = np.log((self.trials - 1).clip(0) + 2 * self.alpha)
        outcomes = self.counts, self.trials - self.counts
        less = _Switches(*(np.log((each - 1).clip(0) + self.alpha) - totals for each in outcomes))
        cells = Cells(_rows(batch), slice(0, len(batch)))
        scores, without = (each(cells, *self._events(cells)) for each in (*self._scorers, less))
        return np.where(np.arange(len(scores))[:, None] == labels, without, scores)

    @property
    def n_parameters(self) -> int:
        return self.counts.size

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        return [f"{counted(self.counts.shape[1], 'yes-or-no column')}: each class's rate of yes."]

    def state(self) -> Stored:
        settings = {"alpha": self.alpha, "threshold": self.binarize}
        return settings | {"counts": self.counts, "trials": self.trials}

    @classmethod
    def restore(cls, state: State) -> Self:
        (alpha, counts), trials = cls._restore(state), state.floats("trials", "classes", "width")
        require(trials.shape[1] in (1, counts.shape[1]), "trials")
        threshold = state.number("threshold", -np.inf) if "threshold" in state else None
        return cls(alpha, threshold, counts, trials)


class _Switches:
    """Starts from a row of all noes, so that sparse rows cost only their stored cells."""

    def __init__(self, yes: Array, no: Array) -> None:
        self._base = no.sum(axis=1, keepdims=True)
        self._yes, self._no = CountScorer(yes - no), CountScorer(no)

    def __call__(self, cells: Cells, yeses: Array, missing: Array | None) -> Array:
        scores = self._yes(cells, yeses)
        scores += self._base
        return scores if missing is None else scores - self._no(cells, missing)
