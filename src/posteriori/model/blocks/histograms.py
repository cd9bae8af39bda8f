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
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.counts import count_categories
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Kind, Schema

_BINS = np.arange(N_BINS)


@dataclass(frozen=True)
class HistogramBlock(CategoricalBlock):
    """Of the categorical columns. Each column's counts choose their own smoothing as evidence.

    The fixed smoothing of the base class serves for typicality and for drawing rows.
    """

    tag = "histograms"
    units: Array = field(kw_only=True)  # (classes,): the weight of one independent row.

    @cached_property
    def _evidence(self) -> Array:
        return log_ratios(self._counts, self._counts[None], self.axis, self.units)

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
        return cls(
            *cls._restored_fields(state), units=state.floats("units", "classes", least=1e-300)
        )


@dataclass(frozen=True)
class BinnedHistogramBlock(HistogramBlock):
    """Of some numeric columns, whose bins are their levels. Gaps have a bin too."""

    tag, kinds = "binned histograms", (Kind.NUMERIC,)
    binning: Binning = field(kw_only=True)

    @cached_property
    def _evidence(self) -> Array:
        """A column is no evidence for or against a class that lacks it."""
        rows = self._counts.reshape(len(self.units), -1, N_BINS) / self.units[:, None, None]
        is_lacking = lacking(rows[..., :GAP].sum(axis=2), rows.sum(axis=2))
        counts = self._counts * ~is_lacking.repeat(N_BINS, axis=1)
        return log_ratios(counts, pooled_with_neighbours(counts), self.axis, self.units)

    def _cells(self, batch: Batch) -> Categories:
        return Categories(self.binning(batch).view(np.int8), tuple(self.levels))

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        return self.counting(self.binning(batch), labels, batch.weights, n_classes)

    def counting(self, bins: Array, labels: Array, weights: Array | None, n_classes: int) -> Self:
        """Return the same settings with the statistics of rows that are binned already."""
        counts = count_categories(bins, [N_BINS] * bins.shape[1], labels, weights, n_classes)
        return self._with_counts(counts)

    def _with_counts(self, counts: Sequence[Array]) -> Self:
        """Every column keeps all of its bins, even the empty ones."""
        return replace(self, columns=tuple(Frequencies(_BINS, each) for each in counts))

    def __add__(self, other: Self) -> Self:
        return self._with_counts(self.axis.split(self._counts + other._counts))

    def with_classes(self, kept: Array) -> Self:
        fewer = self._with_counts(self.axis.split(self._counts[kept]))
        return replace(fewer, units=self.units[kept])

    def scaled(self, factor: float) -> Self:
        return self._with_counts(self.axis.split(self._counts * factor))

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        return View.pooled_with(self, others, share)  # Another model has other bins.

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        read = self.binning.reader(batch)
        return lambda span: self.score_codes(read(span).view(np.int8))

    def positions(self, schema: Schema) -> list[int]:
        numeric = schema.positions(Kind.NUMERIC)
        return [numeric[j] for j in self.binning.numbers.columns]

    def withholding(self, schema: Schema, position: int) -> Self:
        counts = [column.counts for column in self.columns]
        for j, own in enumerate(self.positions(schema)):
            if own == position and counts[j][:, GAP].any():
                counts[j] = counts[j] * (_BINS != GAP)
                return self._with_counts(counts)
        return self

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
        return len(self._counts) * (int(self._counts.any(axis=0).sum()) - len(self.columns))

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        columns = counted(len(self.columns), "numeric column")
        return [f"Histograms of {columns}: each class's share of each range of values."]

    def state(self) -> Stored:
        settings = {"weights": self.weights, "units": self.units, "binning": self.binning.state()}
        return settings | {"counts": self._counts}

    @classmethod
    def restore(cls, state: State) -> Self:
        binning = Binning.restore(state.part("binning"))
        require(binning.n_numeric == len(binning) > 0, "binning")
        counts = state.floats("counts", "classes", len(binning) * N_BINS, least=0)
        units = state.floats("units", "classes", least=1e-300)
        blank = cls.blank(binning, units).weighted(state.floats("weights", 2, least=0))
        return blank._with_counts(np.split(counts, len(binning), axis=1))

    @classmethod
    def blank(cls, binning: Binning, units: Array) -> Self:
        return cls(
            np.array([1.0, 0.0]), np.ones(len(binning)), 0.0, 0.0, units=units, binning=binning
        )
