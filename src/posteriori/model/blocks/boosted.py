"""A view of a long table: class counts in the cells of boosted trees."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from posteriori.kernels.binning import GAP
from posteriori.model.blocks.binning import Binning, LevelBins
from posteriori.model.blocks.trees import TreesBlock, restored_trees
from posteriori.model.state import State, Stored
from posteriori.model.wording import counted
from posteriori.statistics.boosting import boost
from posteriori.statistics.forest import ALPHAS, BinnedRows
from posteriori.statistics.ranking import rank_levels
from posteriori.statistics.scatter import spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema

# In place of leaving out one row at a time, which would take a forest for each.
_CROSS_FIT_FOLDS = 3


@dataclass(frozen=True)
class BoostedTreesBlock(TreesBlock):
    """Its one term is the mean over trees of a cell's log-likelihood ratio, plus its offset.

    The offsets belong to the structure. They are set so that, on the rows that the trees grew on,
    the term is the boosted score. Every later row adds to the counts, and so moves it from there.
    """

    tag = "boosted trees"
    offsets: Array = field(kw_only=True)  # (nodes, classes)

    @classmethod
    def grown(
        cls, binning: Binning, batch: Batch, labels: Array, n_classes: int, seed: int
    ) -> Self:
        """Return a view with the statistics of these rows, whose weights have a mean of 1.

        Each column of the binning that has too many levels for it is also given to the trees
        as a ranking of all its levels.
        """
        random = np.random.default_rng(seed)
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        rankings = []
        row_bins = []
        for j in binning.categorical.tolist():
            codes = batch.categorical.codes[:, j]
            levels = batch.categorical.levels[j]
            if np.count_nonzero(np.bincount(codes + 1)[1:]) > GAP:
                ranking = rank_levels(codes, len(levels), labels, weights, n_classes, random)
                listed = np.argsort(levels)
                listed = listed[ranking.level_bins[listed] != GAP]
                rankings.append(LevelBins(j, levels[listed], ranking.level_bins[listed]))
                row_bins.append(ranking.row_bins)

        # The rankings follow the numbers, since their bins are ordered too.
        binning = replace(binning, categories=(*rankings, *binning.categories))
        bins = binning(batch)
        for place, own in enumerate(row_bins, binning.n_numeric):
            bins[:, place] = own
        n_ordered = binning.n_numeric + len(rankings)
        rows = BinnedRows(bins, n_ordered, labels, n_classes, weights, np.arange(len(batch)))
        forest, values = boost(rows, random)

        nothing = np.zeros_like(values)
        blank = cls(np.ones(1), binning, forest, nothing, len(batch), offsets=nothing)
        view = blank.summarise(batch, labels, n_classes)
        return replace(view, offsets=forest.n_trees * values - view._terms()[0])

    def _terms(self) -> Array:
        return self.log_ratios(ALPHAS[-1:]) + self.offsets

    def placed(self, index: Array, n_classes: int) -> Self:
        offsets = np.ascontiguousarray(spaced(self.offsets.T, index, n_classes).T)
        return replace(super().placed(index, n_classes), offsets=offsets)

    def with_classes(self, kept: Array) -> Self:
        return replace(super().with_classes(kept), offsets=self.offsets.take(kept, axis=1))

    def leave_one_out(self, batch: Batch, labels: Array) -> Array:
        """Score each fold on new trees, since the offsets were fitted to these very rows."""
        # Rankings were made from the labels too, so each fold makes its own.
        unranked = tuple(each for each in self.binning.categories if len(each.levels) <= GAP)
        binning = replace(self.binning, categories=unranked)
        n_classes = self.counts.shape[1]
        out = np.zeros((n_classes, len(batch)))
        folds = np.random.default_rng(0).permutation(len(batch)) % _CROSS_FIT_FOLDS
        for fold in range(_CROSS_FIT_FOLDS if len(batch) >= _CROSS_FIT_FOLDS else 0):
            held = np.flatnonzero(folds == fold)
            others = np.flatnonzero(folds != fold)
            rows = replace(batch.take(others), weights=None)
            view = self.grown(binning, rows, labels[others], n_classes, fold)
            out[:, held] = self.weights[0] * next(view.terms(batch.take(held)))
        return out

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        return [
            f"Finer thresholds and interactions of {self._topic(schema)}: "
            f"{counted(self.forest.n_trees, 'boosted tree')}, grown on "
            f"{counted(round(self.grown_on), 'row')}."
        ]

    def state(self) -> Stored:
        return super().state() | {"offsets": self.offsets}

    @classmethod
    def restore(cls, state: State) -> Self:
        binning, forest, counts, grown_on, unit = restored_trees(state)
        offsets = state.floats("offsets", *counts.shape)
        weights = state.floats("weights", 1, least=0)
        return cls(weights, binning, forest, counts, grown_on, unit, offsets=offsets)
