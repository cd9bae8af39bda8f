"""Numbers and levels as bins, for trees and histograms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.kernels.binning import GAP, WITHHELD, bin_rows, place_edges
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.state import State, Stored, require
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate

# At 1 every class would count the same in placing the edges, and at 0 every row.
_BALANCING = 0.6


@dataclass(frozen=True)
class Binning:
    """Some numeric columns, and then some categorical ones, each by its position among its kind.

    A number's bin counts the edges below its product with its sign, and a level's is its place in
    `levels`, which start with the commonest. Other levels are gaps.
    """

    numeric: Array
    signs: Array  # They follow the data, so that negating a column changes no bin.
    edges: Array  # (numeric, 63), filled up with the largest number.
    categorical: Array
    levels: tuple[Array, ...]

    @staticmethod
    def of(batch: Batch, labels: Array, weights: Array) -> "Binning":
        """Of every column. Rare classes count for more, so that their ranges are cut finely too."""
        weights = weights * reciprocal(np.bincount(labels, weights))[labels] ** _BALANCING
        columns = np.ascontiguousarray(as_rows(batch.numeric[:]).T)
        signs = np.empty(len(columns))
        edges = np.empty((len(columns), GAP))
        place_edges(columns, columns.argsort(axis=1), weights, signs, edges)
        levels = []
        for codes, names in zip(batch.categorical.codes.T, batch.categorical.levels, strict=True):
            order = np.argsort(names)
            totals = np.bincount(codes + 1, weights, len(names) + 1)[1:][order]
            common = np.argsort(-totals.round(6), kind="stable")[
                : min(GAP, np.count_nonzero(totals))
            ]
            levels.append(names[order[common]])
        return Binning(np.arange(len(edges)), signs, edges, np.arange(len(levels)), tuple(levels))

    def __len__(self) -> int:
        return len(self.numeric) + len(self.categorical)

    def select(self, kept: Array) -> "Binning":
        """The columns in a mask."""
        numeric, categorical = np.split(kept, [len(self.numeric)])
        levels = tuple(self.levels[j] for j in np.flatnonzero(categorical))
        return Binning(
            self.numeric[numeric],
            self.signs[numeric],
            self.edges[numeric],
            self.categorical[categorical],
            levels,
        )

    def among(self, columns: Array) -> "Binning":
        """Return it for a table of only these numeric columns, which include its own."""
        return replace(self, numeric=(self.numeric[:, None] == columns).argmax(axis=1))

    @cached_property
    def _columns(self) -> Array:
        return np.concatenate([self.numeric, self.categorical])

    def lookups(self, levels: tuple[Array, ...]) -> list[Array]:
        """For each categorical column, the bin of a gap and then those of a table's `levels`."""
        pairs = zip(self.levels, self.categorical.tolist(), strict=True)
        return [np.concatenate([[-1], locate(ours, levels[j])]) & GAP for ours, j in pairs]

    @cached_property
    def _latest(self) -> list[Any]:
        return [(None, None)]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must not hold the levels of the latest rows."""
        return {name: value for name, value in vars(self).items() if name != "_latest"}

    def _lookup(self, levels: tuple[Array, ...]) -> Array:
        """As `bin_rows` takes it. Rows to predict bring the same levels each time."""
        known, lookup = self._latest[0]
        if levels is not known:
            lookups = self.lookups(levels)
            starts = np.cumsum([len(lookups) + 1, *map(len, lookups)])[:-1]
            lookup = np.concatenate([starts, *lookups])
            self._latest[0] = levels, lookup
        return lookup

    def reader(self, batch: Batch) -> Callable[[slice], Array]:
        """From a span of the batch to its (rows, columns) bins."""
        if len(self.numeric) and self.numeric.max() >= batch.numeric.shape[1]:
            raise ValueError(f"Expected over {self.numeric.max()} numeric columns.")
        codes, lookup = batch.categorical.codes, self._lookup(batch.categorical.levels)

        def read(span: slice) -> Array:
            numbers, cells = as_rows(batch.numeric[span]), np.asarray(codes[span], np.int64)
            out = np.empty((len(numbers), len(self)), np.uint8)
            bin_rows(numbers, cells, self._columns, self.signs, self.edges, lookup, out)
            if batch.withheld is not None:
                out[:, : len(self.numeric)][batch.withheld[span][:, self.numeric]] = WITHHELD
            return out

        return read

    def __call__(self, batch: Batch) -> Array:
        size = 2**20 // (batch.numeric.shape[1] + 1) + 1
        return np.concatenate(list(map(self.reader(batch), spans(len(batch), size))))

    def state(self) -> Stored:
        numeric = {"numeric": self.numeric, "signs": self.signs, "edges": self.edges}
        levels = [{"levels": np.sort(each), "bins": np.argsort(each)} for each in self.levels]
        return numeric | {"categorical": self.categorical, "levels": levels}

    @staticmethod
    def restore(state: State) -> "Binning":
        numeric = state.integers("numeric", "ordered", below=state.lengths["numeric"])
        categorical = state.integers("categorical", "unordered", below=state.lengths["categorical"])
        levels = tuple(
            each.levels("levels", "bins")[np.argsort(each.integers("bins", "bins", below=GAP))]
            for each in state.parts("levels", "unordered")
        )
        edges = state.floats("edges", "ordered", GAP)
        require(all(len(each) <= GAP for each in levels), "levels")
        require((edges[:, :-1] <= edges[:, 1:]).all(), "edges")
        return Binning(numeric, state.floats("signs", "ordered"), edges, categorical, levels)
