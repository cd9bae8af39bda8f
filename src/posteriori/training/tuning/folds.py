"""The tuning sample, divided into stratified folds for cross-validation."""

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
_ENOUGH_HELD_ROWS = 3000  # Further folds are skipped once this many rows have been held out.
MAX_HELD_SCORES = 2**18  # Held-out rows times classes, which bounds the memory of each term.
# Multiplications in a slow covariance. Tuning needs several times these, and so some seconds.
_SLOW_PRODUCTS = 2**31
# The null distributions rest on the rows that can be scored, if those are half of the held-out rows
# or this many.
_ENOUGH_ROWS_FOR_NULLS = 50

# The anchor is a view's weight where held-out rows cannot tell, being few or all easy. It rises
# toward 1, which is plain Bayes' rule, as more rows stand behind the densities.
_ANCHOR_DISCOUNT = 0.7  # How far below 1 it is with no rows.
_ROWS_TO_HALVE_DISCOUNT = 1000
ANCHOR_PENALTY = 5.0  # The curvature of the quadratic penalty that draws a weight toward it.


@dataclass(frozen=True)
class Folds:
    """The rows that tuning works on, and which of them each fold holds out.

    Held-out scores are (classes, rows), with the rows of `held` one fold after another.
    """

    batch: Batch  # Its weights have a mean of 1.
    groups: Array  # (rows,), numbered from 0. The rows of a group are held out together.
    held: list[Array]  # For each fold, the positions of its held-out rows.
    # These three cover the numeric columns, and then the categorical ones.
    informative: Array  # Whether each is evidence. Before the screen, whether it varies.
    binning: Binning
    binned: BinnedRows

    @staticmethod
    def of(batch: Batch, groups: Array, seed: int) -> "Folds":
        """Return the folds of a labelled and weighted batch."""
        assert batch.labels is not None
        labels, classes = batch.labels
        _, groups = np.unique(groups, return_inverse=True)
        binning = Binning.of(batch, batch.weights)
        n_numeric = batch.numeric.shape[1]
        binned = BinnedRows(binning(batch), n_numeric, labels, len(classes), batch.weights, groups)
        varies = (binned.bins != binned.bins[0]).any(axis=0)
        held = _stratified_folds(labels, groups, seed)
        return Folds(batch, groups, held, varies, binning, binned)

    def first(self, n_rows: int) -> "Folds":
        """Return it with only the first held-out rows, to judge scores of just those."""
        fewer = replace(self, held=[self.rows[:n_rows]])
        # This fills the cached property, which depends on the folds that the scores came from.
        vars(fewer)["is_scorable"] = self.is_scorable[:n_rows]
        return fewer

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def has_groups(self) -> bool:
        """Whether any group has more than one row."""
        return self.n_groups < len(self.groups)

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
        is_observed = np.hstack([~np.isnan(numbers), self.batch.categorical.codes >= 0])
        shape = self.n_classes, is_observed.shape[1]
        if is_observed.all():
            return np.zeros(shape, bool)
        n_observed = np.zeros(shape)
        add_dense(is_observed.astype(np.float64), self.labels, UNWEIGHTED, n_observed)
        class_sizes = np.bincount(self.labels)
        return lacking(n_observed, class_sizes[:, None])

    @cached_property
    def rows(self) -> Array:
        """The positions of all the held-out rows, one fold after another."""
        return np.concatenate([np.empty(0, np.int64), *self.held])

    @cached_property
    def _worth_in_group(self) -> float:
        """What a row is worth as evidence, given that it shares a group.

        A group of m rows is worth between one row and m. This takes the geometric mean, sqrt(m).
        """
        return float(np.sqrt(self.n_groups / len(self.groups)))

    @cached_property
    def _worth_of_row(self) -> float:
        """The effective sample size over the number of rows, given the groups and the weights."""
        design_effect = float(np.mean(self.weights**2))  # Kish's, for weights with a mean of 1.
        return self._worth_in_group / design_effect

    @cached_property
    def units(self) -> Array:
        """(classes,): the weight of one independent row."""
        return kish_units(self.labels, self.weights) / self._worth_in_group

    @property
    def anchor(self) -> float:
        """The weight toward which a view's is drawn."""
        n_effective = len(self.groups) * self._worth_of_row
        halving = _ROWS_TO_HALVE_DISCOUNT
        return 1 - _ANCHOR_DISCOUNT * halving / (halving + n_effective)

    @cached_property
    def log_priors(self) -> Array:
        return np.log(np.bincount(self.labels, weights=self.weights) / self.weights.sum())

    @cached_property
    def training_masks(self) -> list[Array]:
        """For each fold, the mask of the rows that it does not hold out."""
        return [np.bincount(held, minlength=len(self.labels)) == 0 for held in self.held]

    @cached_property
    def training(self) -> list[Batch]:
        """For each fold, the sample with that fold's weights at 0."""
        return [replace(self.batch, weights=self.weights * mask) for mask in self.training_masks]

    @cached_property
    def held_rows(self) -> list[Batch]:
        """For each fold, the rows that it holds out."""
        return [self.batch.take(rows) for rows in self.held]

    @cached_property
    def is_scorable(self) -> Array:
        """For each held-out row, whether its fold leaves its class any rows to learn from."""
        class_sizes = np.bincount(self.labels)
        by_fold = [np.empty(0, bool)]
        for held in self.held:
            labels = self.labels[held]
            n_left = class_sizes - np.bincount(labels, minlength=len(class_sizes))
            by_fold.append(n_left[labels] > 0)
        return np.concatenate(by_fold)

    @cached_property
    def held_weights(self) -> Array:
        """What each held-out row counts for in the loss."""
        return np.where(self.is_scorable, self.weights[self.rows] * self._worth_of_row, 0.0)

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
        is_other_class = np.arange(self.n_classes)[:, None] != labels
        under_nearest_other = surprises.min(axis=0, where=is_other_class, initial=np.inf)
        own = np.where(self.is_scorable, self.truths(surprises), under_nearest_other)

        if self.is_scorable.sum() >= min(len(labels) / 2, _ENOUGH_ROWS_FOR_NULLS):
            weights = self.held_weights.copy()
        else:
            weights = self.weights[self.rows] * self._worth_of_row
        return ClassNulls.of(own, labels, weights, self.n_classes)

    @cached_property
    def _own_cells(self) -> Array:
        """The flat index of each held-out row's own class, in a (classes, rows) array."""
        return self.labels[self.rows] * len(self.rows) + np.arange(len(self.rows))

    def join(self, scores: list[Array]) -> Array:
        """Return one (classes, rows) array of the scores of each fold."""
        return np.concatenate([np.empty((self.n_classes, 0)), *scores], axis=1)

    def truths(self, scores: Array) -> Array:
        """Return each held-out row's score for its own class."""
        return scores.take(self._own_cells)

    def loss(self, scores: Array) -> float:
        """Return the penalised log loss of these scores alone, at their best weight."""
        truths = self.truths(scores)
        return tempered_loss(
            scores, truths, self.log_priors, self.held_weights, ANCHOR_PENALTY, self.anchor
        )


def _stratified_folds(labels: Array, groups: Array, seed: int) -> list[Array]:
    """Return the held-out rows of each fold, for only as many folds as hold out enough rows."""
    n_rows = len(labels)
    class_sizes = np.bincount(labels)
    max_held_rows = max(MAX_HELD_SCORES // len(class_sizes), N_FOLDS)
    # If a fifth of the rows would be too many to hold out, they are cut into smaller parts.
    n_parts = N_FOLDS * math.ceil(n_rows / (N_FOLDS * max_held_rows))
    wanted_rows = min(_ENOUGH_HELD_ROWS, max_held_rows)
    n_folds = min(N_FOLDS, math.ceil(wanted_rows * n_parts / n_rows))

    # Groups are dealt out by class, the rarest first, so that the first fold has some of it.
    _, first_rows = np.unique(groups, return_index=True)
    group_labels = labels[first_rows]
    random_keys = np.random.default_rng(seed).random(len(group_labels))
    dealing_order = np.lexsort((random_keys, group_labels, class_sizes[group_labels]))
    part_of_group = np.argsort(dealing_order) % n_parts
    part_of_row = part_of_group[groups]

    # Shuffled, so that a fold's first rows are a fair sample of it.
    shuffled = np.argsort(random_keys[groups], kind="stable")
    folds = [shuffled[part_of_row[shuffled] == part] for part in range(n_folds)]
    return [held for held in folds if 0 < len(held) < n_rows]


def kish_units(labels: Array, weights: Array) -> Array:
    """Return each class's total weight over its effective sample size (Kish 1965).

    That size is sum(w)^2 / sum(w^2), so the result is sum(w^2) / sum(w).
    """
    relative = weights / weights.max()  # Or the squares of tiny weights would underflow.
    return np.bincount(labels, weights=relative * weights) / np.bincount(labels, weights=relative)
