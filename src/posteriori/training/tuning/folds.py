"""The tuning sample, divided into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.densities.histograms import lacking
from posteriori.densities.null import ClassNulls
from posteriori.kernels.compiler import UNWEIGHTED, as_rows
from posteriori.kernels.counts import add_dense
from posteriori.kernels.tempering import tempered_loss
from posteriori.model.blocks.binning import Binning
from posteriori.statistics.forest import BinnedRows
from posteriori.tables.batch import Array, Batch, Labels

N_FOLDS = 5  # A fold's model then has most of the rows, at five times the work.
# Further folds are skipped once this many rows have been held out.
_ENOUGH_ROWS = 3000
_MOST_SCORES = 2**18  # Held-out rows times classes, which bounds the memory of each candidate.
_SLOW_PRODUCTS = 2**31  # Multiplications. Tuning needs several times these, and so some seconds.
PENALTY = 5.0  # How firmly a view's weight is drawn toward the anchor.


@dataclass(frozen=True)
class Folds:
    """Held-out scores are (classes, rows), with the rows of `held` one fold after another.

    The batch's weights have a mean of 1. Rows of one of the `groups` are held out together.
    """

    batch: Batch
    groups: Array  # (rows,), from 0 on.
    held: list[Array]
    # These two are of the numeric columns, and then of the categorical ones.
    informative: Array  # Whether each is evidence.
    binning: Binning
    binned: BinnedRows

    @staticmethod
    def of(batch: Batch, groups: Array, seed: int) -> "Folds":
        assert batch.labels is not None
        labels, classes = batch.labels
        groups = np.unique(groups, return_inverse=True)[1]
        binning = Binning.of(batch, labels, batch.weights)
        n_numeric = batch.numeric.shape[1]
        binned = BinnedRows(binning(batch), n_numeric, labels, len(classes), batch.weights, groups)
        varies = (binned.bins != binned.bins[0]).any(axis=0)
        return Folds(batch, groups, _dealt(labels, groups, seed), varies, binning, binned)

    def first(self, n_rows: int) -> "Folds":
        """Return it with only so many rows held out, to judge scores of just those."""
        fewer = replace(self, held=[self.rows[:n_rows]])
        vars(fewer)["is_scorable"] = self.is_scorable[:n_rows]
        return fewer

    @cached_property
    def has_groups(self) -> bool:
        return bool(self.groups.max() + 1 < len(self.groups))

    @property
    def _labels(self) -> Labels:
        assert self.batch.labels is not None
        return self.batch.labels

    @property
    def labels(self) -> Array:
        return self._labels.codes

    @property
    def n_classes(self) -> int:
        return len(self._labels.classes)

    @property
    def weights(self) -> Array:
        return self.batch.weights

    @property
    def n_numeric(self) -> int:
        return self.batch.numeric.shape[1]

    @cached_property
    def lacking(self) -> Array:
        """(classes, columns): where a class almost never has a value that the others have."""
        numbers = as_rows(self.batch.numeric)
        seen = np.hstack([numbers == numbers, self.batch.categorical.codes >= 0])
        cells = np.zeros((self.n_classes, seen.shape[1]))
        if seen.all():
            return cells > 0
        add_dense(seen * 1.0, self.labels, UNWEIGHTED, cells)
        return lacking(cells, np.bincount(self.labels)[:, None])

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([np.empty(0, np.int64), *self.held])

    @cached_property
    def _worth_in_group(self) -> float:
        """A group's rows are worth more than one row and less than all: the geometric mean."""
        return float(np.sqrt((self.groups.max() + 1) / len(self.groups)))

    @cached_property
    def independence(self) -> float:
        """What a row is worth as evidence, given its group and the spread of the weights."""
        return self._worth_in_group / float(np.mean(self.weights**2))

    @cached_property
    def units(self) -> Array:
        """(classes,): the weight of one independent row."""
        return kish_units(self.labels, self.weights) / self._worth_in_group

    @property
    def anchor(self) -> float:
        return anchor(len(self.groups) * self.independence)

    @cached_property
    def log_priors(self) -> Array:
        return np.log(np.bincount(self.labels, self.weights) / self.weights.sum())

    @cached_property
    def training_masks(self) -> list[Array]:
        return [np.bincount(held, minlength=len(self.labels)) == 0 for held in self.held]

    @cached_property
    def training(self) -> list[Batch]:
        """For each fold, the sample with that fold's weights at 0."""
        return [replace(self.batch, weights=self.weights * mask) for mask in self.training_masks]

    @cached_property
    def held_rows(self) -> list[Batch]:
        return [self.batch.take(rows) for rows in self.held]

    @cached_property
    def is_scorable(self) -> Array:
        """For each held-out row, whether its fold leaves its class any rows to learn from."""
        sizes = np.bincount(self.labels)
        by_fold = (
            np.bincount(self.labels[held], minlength=len(sizes)) < sizes for held in self.held
        )
        pairs = zip(by_fold, self.held, strict=True)
        return np.concatenate(
            [np.empty(0, bool), *(left[self.labels[held]] for left, held in pairs)]
        )

    @cached_property
    def held_weights(self) -> Array:
        """What each held-out row counts for in the loss."""
        return self.weights[self.rows] * self.independence * self.is_scorable

    @cached_property
    def n_scorable(self) -> int:
        return int(np.count_nonzero(self.held_weights))

    @property
    def is_mostly_noise(self) -> bool:
        """Whether a covariance of all numeric columns would be slow, and mostly of idle ones."""
        n_rows, width = self.batch.numeric.shape
        is_slow = n_rows * width * min(n_rows, width) > _SLOW_PRODUCTS
        return is_slow and self.informative[:width].sum() < width / 2

    def nulls(self, surprises: Array) -> ClassNulls:
        """Return the null distributions of these (classes, rows) held-out surprises."""
        labels = self.labels[self.rows]
        # Where a class has no other rows, the distance to other classes is all there is to go by.
        is_other = np.arange(self.n_classes)[:, None] != labels
        nearest = surprises.min(axis=0, where=is_other, initial=np.inf)
        own = np.where(self.is_scorable, self.truths(surprises), nearest)
        weights = self.weights[self.rows] * self.independence
        weights *= self.is_scorable | (2 * self.is_scorable.sum() < min(len(labels), 100))
        return ClassNulls.of(own, labels, weights, self.n_classes)

    @cached_property
    def _own_cells(self) -> Array:
        return self.labels[self.rows] * len(self.rows) + np.arange(len(self.rows))

    def join(self, scores: list[Array]) -> Array:
        return np.concatenate([np.empty((self.n_classes, 0)), *scores], axis=1)

    def truths(self, scores: Array) -> Array:
        """Each held-out row's score for its own class."""
        return scores.take(self._own_cells)

    def loss(self, scores: Array) -> float:
        """How well these scores classify alone, at their best weight."""
        truths, weights = self.truths(scores), self.held_weights
        return tempered_loss(scores, truths, self.log_priors, weights, PENALTY, self.anchor)


def _dealt(labels: Array, groups: Array, seed: int) -> list[Array]:
    """Return the rows of stratified folds, as many as hold out enough rows."""
    sizes = np.bincount(labels)
    most_rows = max(_MOST_SCORES // len(sizes), N_FOLDS)
    n_parts = N_FOLDS * math.ceil(len(labels) / (N_FOLDS * most_rows))
    n_folds = min(N_FOLDS, math.ceil(min(_ENOUGH_ROWS, most_rows) * n_parts / len(labels)))

    # Groups are dealt out by class, the rarest first, so that the first fold has some of it.
    group_labels = labels[np.unique(groups, return_index=True)[1]]
    keys = np.random.default_rng(seed).random(len(group_labels))
    order = np.lexsort((keys, group_labels, sizes[group_labels]))
    parts = (np.argsort(order) % n_parts)[groups]
    # Shuffled, so that a fold's first rows are a fair sample of it.
    shuffled = np.argsort(keys[groups], kind="stable")
    held = (shuffled[parts[shuffled] == part] for part in range(n_folds))
    return [rows for rows in held if 0 < len(rows) < len(labels)]


def kish_units(labels: Array, weights: Array) -> Array:
    """Return each class's total weight over its effective sample size (Kish 1965)."""
    relative = weights / weights.max()  # Or the squares of tiny weights would underflow.
    return np.bincount(labels, relative * weights) / np.bincount(labels, relative)


def anchor(n_rows: float) -> float:
    """A view's weight where held-out rows cannot tell, being few or all classified with ease.

    It rises toward 1, plain Bayes' rule, as more rows stand behind the densities.
    """
    return 1 - 0.7 * 1000 / (1000 + n_rows)
