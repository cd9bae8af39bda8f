"""Numbers and levels as bins, for trees and histograms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posteriori.kernels.binning import GAP, WITHHELD, bin_rows, place_edges
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.state import State, Stored, require
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate

_SPAN_CELLS = 2**20  # Numbers converted at a time, which bounds the memory of the copy.


class NumberBins(NamedTuple):
    """Features that are cut at edges. Each is one numeric column, or a difference of two.

    A feature's value is its sign times its column, plus its slope times its partner. A column by
    itself is its own partner, with a slope of 0. The bin counts the edges below the value.
    """

    columns: Array  # (features,): positions among the numeric columns.
    partners: Array
    signs: Array  # They follow the data, so that negating a column changes no bin.
    slopes: Array
    edges: Array  # (features, 63), filled up with the largest number.

    @staticmethod
    def of(
        values: Array, weights: Array, columns: Array, partners: Array, slopes: Array
    ) -> "NumberBins":
        """Return the bins of these (rows, features) values, each a column plus slope x partner."""
        by_feature = np.ascontiguousarray(values.T)
        signs = np.empty(len(by_feature))
        edges = np.empty((len(by_feature), GAP))
        place_edges(by_feature, by_feature.argsort(axis=1), weights, signs, edges)
        return NumberBins(columns, partners, signs, signs * slopes, edges)

    def select(self, kept: Array) -> "NumberBins":
        return NumberBins(*(each[kept] for each in self))

    def joined(self, other: "NumberBins") -> "NumberBins":
        return NumberBins(*map(np.concatenate, zip(self, other, strict=True)))


class LevelBins(NamedTuple):
    """The bins of one categorical column. Levels that it does not list are gaps."""

    column: int  # Its position among the categorical columns.
    levels: Array  # Sorted.
    bins: Array  # That of each level.

    @staticmethod
    def commonest(column: int, codes: Array, levels: Array, weights: Array) -> "LevelBins":
        """Return a bin for each of the 63 commonest levels, from the commonest on."""
        by_name = np.argsort(levels)
        totals = np.bincount(codes + 1, weights, len(levels) + 1)[1:][by_name]
        ranked = np.argsort(-totals.round(6), kind="stable")  # Rounding must not break a tie.
        common = ranked[: min(GAP, np.count_nonzero(totals))]
        return LevelBins(column, levels[by_name[np.sort(common)]], np.argsort(common))

    def lookup(self, levels: Array) -> Array:
        """Return the bin of a gap, and then those of these levels."""
        bins = np.append(self.bins, GAP)  # The last serves the place -1.
        return np.concatenate([[GAP], bins[locate(self.levels, levels)]])


@dataclass(frozen=True)
class Binning:
    """Some numeric features, and then some categorical ones."""

    numbers: NumberBins
    categories: tuple[LevelBins, ...]

    @staticmethod
    def of(batch: Batch, weights: Array) -> "Binning":
        """Return a feature for each column of the batch."""
        values = as_rows(batch.numeric[:])
        each = np.arange(values.shape[1])
        numbers = NumberBins.of(values, weights, each, each, np.zeros(len(each)))
        codes, levels = batch.categorical
        categories = tuple(
            LevelBins.commonest(j, codes[:, j], own, weights) for j, own in enumerate(levels)
        )
        return Binning(numbers, categories)

    @property
    def n_numeric(self) -> int:
        return len(self.numbers.columns)

    def __len__(self) -> int:
        return self.n_numeric + len(self.categories)

    def select(self, kept: Array) -> "Binning":
        """Return it with only the features in a mask."""
        categories = tuple(self.categories[j] for j in np.flatnonzero(kept[self.n_numeric :]))
        return Binning(self.numbers.select(kept[: self.n_numeric]), categories)

    def within(self, columns: Array) -> Array:
        """Return the mask of the features that read only these numeric columns."""
        numeric = np.isin(self.numbers.columns, columns) & np.isin(self.numbers.partners, columns)
        return np.append(numeric, np.zeros(len(self.categories), bool))

    def among(self, columns: Array) -> "Binning":
        """Return it for a table of only these numeric columns, which include its own."""

        def renumbered(positions: Array) -> Array:
            return (positions[:, None] == columns).argmax(axis=1)

        numbers = self.numbers._replace(
            columns=renumbered(self.numbers.columns), partners=renumbered(self.numbers.partners)
        )
        return replace(self, numbers=numbers)

    @cached_property
    def categorical(self) -> Array:
        """Return the column of each categorical feature."""
        return np.array([each.column for each in self.categories], np.int64)

    def sources(self, numeric: Array, categorical: Array) -> Array:
        """Return (features, 2): the two columns of each, given all columns' positions by kind.

        A feature of one column has that column twice.
        """
        by_number = np.column_stack([numeric[self.numbers.columns], numeric[self.numbers.partners]])
        by_level = categorical[self.categorical][:, None].repeat(2, axis=1)
        return np.vstack([by_number, by_level]).astype(np.int64)

    def lookups(self, levels: tuple[Array, ...]) -> list[Array]:
        """Return each categorical feature's bins: of a gap, and then of a table's `levels`."""
        return [each.lookup(levels[each.column]) for each in self.categories]

    @cached_property
    def _latest(self) -> list[Any]:
        """Holds the levels that were last looked up, with their lookup."""
        return [(None, None)]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must not hold the levels of the latest rows."""
        return {name: value for name, value in vars(self).items() if name != "_latest"}

    def _lookup(self, levels: tuple[Array, ...]) -> Array:
        """Return the lookups as `bin_rows` takes them. Rows to predict repeat their levels."""
        known, lookup = self._latest[0]
        if levels is not known:
            lookups = self.lookups(levels)
            starts = np.cumsum([len(lookups) + 1, *map(len, lookups)])[:-1]
            lookup = np.concatenate([starts, *lookups])
            self._latest[0] = levels, lookup
        return lookup

    @cached_property
    def _width(self) -> int:
        """Return the numeric columns that a table must have."""
        return 1 + int(np.maximum(self.numbers.columns, self.numbers.partners).max(initial=-1))

    def reader(self, batch: Batch) -> Callable[[slice], Array]:
        """Return a function from a span of the batch to its (rows, features) bins."""
        if batch.numeric.shape[1] < self._width:  # The kernel checks no bounds.
            raise ValueError(f"Expected at least {self._width} numeric columns.")
        lookup = self._lookup(batch.categorical.levels)

        def read(span: slice) -> Array:
            numbers = as_rows(batch.numeric[span])
            codes = np.asarray(batch.categorical.codes[span], np.int64)
            out = np.empty((len(numbers), len(self)), np.uint8)
            bin_rows(numbers, *self.numbers, codes, self.categorical, lookup, out)
            if batch.withheld is not None:
                cells = batch.withheld[span]
                is_withheld = cells[:, self.numbers.columns] | cells[:, self.numbers.partners]
                out[:, : self.n_numeric][is_withheld] = WITHHELD
            return out

        return read

    def __call__(self, batch: Batch) -> Array:
        """Return the batch's (rows, features) bins."""
        size = _SPAN_CELLS // (batch.numeric.shape[1] + 1) + 1
        return np.concatenate(list(map(self.reader(batch), spans(len(batch), size))))

    def state(self) -> Stored:
        numbers = self.numbers
        differences = {"partners": numbers.partners, "slopes": numbers.slopes}
        return {
            "numeric": numbers.columns,
            "signs": numbers.signs,
            "edges": numbers.edges,
            "differences": differences if numbers.slopes.any() else None,
            "categorical": self.categorical,
            "levels": [{"levels": each.levels, "bins": each.bins} for each in self.categories],
        }

    @staticmethod
    def restore(state: State) -> "Binning":
        columns = state.integers("numeric", "ordered", below=state.lengths["numeric"])
        partners = columns
        slopes = np.zeros(len(columns))
        if "differences" in state:
            differences = state.part("differences")
            partners = differences.integers("partners", "ordered", below=state.lengths["numeric"])
            slopes = differences.floats("slopes", "ordered")
        edges = state.floats("edges", "ordered", GAP)
        require((edges[:, :-1] <= edges[:, 1:]).all(), "edges")
        numbers = NumberBins(columns, partners, state.floats("signs", "ordered"), slopes, edges)

        categorical = state.integers("categorical", "unordered", below=state.lengths["categorical"])
        categories = tuple(
            LevelBins(j, part.levels("levels", "bins"), part.integers("bins", "bins", below=GAP))
            for j, part in zip(
                categorical.tolist(), state.parts("levels", "unordered"), strict=True
            )
        )
        return Binning(numbers, categories)
