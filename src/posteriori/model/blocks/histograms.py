"""A view of each column by itself: its histogram in each class, as in naive Bayes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.densities.histograms import N_BINS, lacking, log_ratios, pooled_with_neighbours
from posteriori.kernels.binning import GAP
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.binning import Binning
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.mixture_storage import restore_units
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.counts import count_categories
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Kind, Schema

_BINS = np.arange(N_BINS)


@dataclass(frozen=True)
class HistogramBlock(CategoricalBlock):
    """The histograms of the categorical columns, whose bins are their levels.

    For scores, each column's counts choose their own smoothing. The fixed smoothing of the base
    class serves for typicality and for drawing rows.
    """

    tag = "histograms"
    units: Array = field(kw_only=True)  # (classes,): the weight of one independent row.

    @cached_property
    def _evidence(self) -> Array:
        """(classes, levels) log-likelihood ratios. Levels have no neighbours to be pooled with."""
        poolings = self._counts[None]
        return log_ratios(self._counts, poolings, self.axis, self.units)

    def placed(self, index: Array, n_classes: int) -> Self:
        units = np.full(n_classes, np.median(self.units))
        units[index] = self.units
        return replace(super().placed(index, n_classes), units=units)

    def with_classes(self, kept: Array) -> Self:
        return replace(super().with_classes(kept), units=self.units[kept])

    def rescaled(self, units: Array) -> Self:
        return replace(super().rescaled(units), units=self.units * units)

    def state(self) -> Stored:
        return super().state() | {"units": self.units}

    @classmethod
    def restore(cls, state: State) -> Self:
        fields = cls._restored_fields(state)
        return cls(*fields, units=restore_units(state))


@dataclass(frozen=True)
class BinnedHistogramBlock(HistogramBlock):
    """The histograms of some numeric columns, whose bins serve as levels. Gaps have a bin too."""

    tag = "binned histograms"
    kinds = (Kind.NUMERIC,)

    binning: Binning = field(kw_only=True)

    @classmethod
    def blank(cls, binning: Binning, units: Array) -> Self:
        """Return a view with these bins and no rows, in which every column counts in full."""
        return cls(
            weights=np.array([1.0, 0.0]),
            factors=np.ones(len(binning)),
            alpha=0.0,
            pseudo_rows=0.0,
            units=units,
            binning=binning,
        )

    @cached_property
    def _evidence(self) -> Array:
        """(classes, bins) log-likelihood ratios, with each bin pooled with its neighbours."""
        n_classes = len(self.units)
        # (classes, columns, bins), in independent rows.
        bin_sizes = self._counts.reshape(n_classes, -1, N_BINS) / self.units[:, None, None]
        is_lacking = lacking(cells=bin_sizes[..., :GAP].sum(axis=2), rows=bin_sizes.sum(axis=2))
        # A column is no evidence for or against a class that lacks it.
        counts = np.where(is_lacking.repeat(N_BINS, axis=1), 0.0, self._counts)
        return log_ratios(counts, pooled_with_neighbours(counts), self.axis, self.units)

    def _cells(self, batch: Batch) -> Categories:
        return Categories(_as_codes(self.binning(batch)), tuple(self.levels))

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        return self.counting(self.binning(batch), labels, batch.weights, n_classes)

    def counting(self, bins: Array, labels: Array, weights: Array | None, n_classes: int) -> Self:
        """Return the same settings with the statistics of rows that are binned already."""
        counts = count_categories(bins, [N_BINS] * bins.shape[1], labels, weights, n_classes)
        return self._with_counts(counts)

    def _with_counts(self, counts: Sequence[Array]) -> Self:
        """Return it with these (classes, bins) counts for each column. Empty bins are kept."""
        return replace(self, columns=tuple(Frequencies(_BINS, each) for each in counts))

    def __add__(self, other: Self) -> Self:
        return self._with_counts(self.axis.split(self._counts + other._counts))

    def with_classes(self, kept: Array) -> Self:
        fewer = self._with_counts(self.axis.split(self._counts[kept]))
        return replace(fewer, units=self.units[kept])

    def scaled(self, factor: float) -> Self:
        return self._with_counts(self.axis.split(self._counts * factor))

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        # Another model has other bins, so its counts cannot be added as a category's are.
        return View.pooled_with(self, others, share)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        read_bins = self.binning.reader(batch)
        return lambda span: self.score_codes(_as_codes(read_bins(span)))

    def positions(self, schema: Schema) -> list[int]:
        numeric = schema.positions(Kind.NUMERIC)
        return [numeric[j] for j in self.binning.numbers.columns]

    def withholding(self, schema: Schema, position: int) -> Self:
        positions = self.positions(schema)
        if position not in positions:
            return self
        j = positions.index(position)
        counts = [column.counts for column in self.columns]
        if not counts[j][:, GAP].any():
            return self
        # A bin without any count is no evidence.
        counts[j] = counts[j].copy()
        counts[j][:, GAP] = 0
        return self._with_counts(counts)

    def marginal(self, columns: Array) -> Self | None:
        kept = self.binning.within(columns)
        if not kept.any():
            return None
        return replace(
            self,
            factors=self.factors[kept],
            columns=tuple(self.columns[j] for j in np.flatnonzero(kept)),
            binning=self.binning.select(kept).among(columns),
        )

    @property
    def n_parameters(self) -> int:
        n_classes = len(self._counts)
        n_used_bins = int(self._counts.any(axis=0).sum())
        # A class's shares add up to 1 in each column, which settles one of them.
        return n_classes * (n_used_bins - len(self.columns))

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        columns = counted(len(self.columns), "numeric column")
        return [f"Histograms of {columns}: each class's share of each range of values."]

    def state(self) -> Stored:
        return {
            "weights": self.weights,
            "units": self.units,
            "binning": self.binning.state(),
            "counts": self._counts,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        binning = Binning.restore(state.part("binning"))
        n_columns = len(binning)
        require(n_columns > 0 and binning.n_numeric == n_columns, "binning")
        counts = state.floats("counts", "classes", n_columns * N_BINS, least=0)
        blank = cls.blank(binning, restore_units(state))
        weighted = blank.weighted(state.floats("weights", 2, least=0))
        return weighted._with_counts(np.split(counts, n_columns, axis=1))


def _as_codes(bins: Array) -> Array:
    """Return bins as codes of levels. As a signed byte a withheld cell is -1, which is no level."""
    return bins.view(np.int8)
