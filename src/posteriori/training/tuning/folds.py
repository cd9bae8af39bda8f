"""The tuning sample, divided into folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.kernels.compiler import UNWEIGHTED, as_rows
from posteriori.kernels.counts import add_dense
from posteriori.kernels.tempering import tempered_loss
from posteriori.model.blocks.binning import Binning
from posteriori.statistics.forest import BinnedRows
from posteriori.tables.batch import Array, Batch, Labels

N_FOLDS = 5
# Further folds are skipped once this many rows have been held out.
_ENOUGH_ROWS = 3000
_HEAT_ROWS = 300
_MOST_SCORES = 2**18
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
        return Folds(batch, groups, [], varies, binning, binned).dealt(seed, N_FOLDS)

    def dealt(self, seed: int, n_folds: int, every: bool = False) -> "Folds":
        """Return it with new, stratified folds.

        Unless `every` row is to be held out, each class keeps some to learn from.
        """
        labels, n_classes, groups = self.labels, self.n_classes, self.groups
        firsts = np.unique(groups, return_index=True)[1]
        most = max(_MOST_SCORES // n_classes, n_folds)
        stride = n_folds * -(-len(labels) // (n_folds * most))
        # Groups are dealt out by class, the rarest first, so that the first fold has some of it.
        own, sizes = labels[firsts], np.bincount(labels)
        order = np.lexsort((np.random.default_rng(seed).random(len(own)), own, sizes[own]))
        fold = (np.argsort(order) % stride)[groups]
        held = []
        for f in range(min(n_folds, -(-min(_ENOUGH_ROWS, most) * stride // len(labels)))):
            rows = np.flatnonzero(fold == f)
            stays = np.bincount(labels[rows], minlength=n_classes) < sizes
            rows = rows[(stays | every)[labels[rows]]]
            held += [rows] if 0 < len(rows) < len(labels) else []
        return replace(self, held=held)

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
        sizes = np.bincount(self.labels)[:, None]
        expected = sizes * (cells / sizes).max(axis=0)
        # Five cells would hardly be absent by chance, and ten are enough to learn from.
        return (expected >= 5) & (cells < (expected / 5).clip(max=10))

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([np.empty(0, np.int64), *self.held])

    @cached_property
    def heats(self) -> tuple["Folds", "Folds"]:
        """The first folds, with enough rows to tell good settings from bad; and the others."""
        count = int(np.searchsorted(np.cumsum(list(map(len, self.held))), _HEAT_ROWS)) + 1
        return replace(self, held=self.held[:count]), replace(self, held=self.held[count:])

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
    def training(self) -> list[Batch]:
        """For each fold, the sample with that fold's weights at 0."""
        masks = (np.bincount(held, minlength=len(self.labels)) == 0 for held in self.held)
        return [replace(self.batch, weights=self.weights * mask) for mask in masks]

    @cached_property
    def held_rows(self) -> list[Batch]:
        return [self.batch.take(rows) for rows in self.held]

    @cached_property
    def held_weights(self) -> Array:
        return self.weights[self.rows] * self.independence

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


def kish_units(labels: Array, weights: Array) -> Array:
    """Return each class's total weight over its effective sample size (Kish 1965)."""
    relative = weights / weights.max()  # Or the squares of tiny weights would underflow.
    return np.bincount(labels, relative * weights) / np.bincount(labels, relative)


def anchor(n_rows: float) -> float:
    """A view's weight where held-out rows cannot tell, being few or all classified with ease.

    It rises toward 1, plain Bayes' rule, as more rows stand behind the densities.
    """
    return 1 - 0.7 * 1000 / (1000 + n_rows)
