"""A view of numbers and categories together: class counts in the cells of randomised trees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Self

import numpy as np

from posteriori.kernels.threads import spans
from posteriori.kernels.trees import smooth_cells
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.binning import Binning
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted, listing
from posteriori.statistics.forest import (
    ALPHAS,
    MOST_DEPTH,
    N_TERMS,
    BinnedRows,
    Forest,
    sum_over_trees,
    terms_of,
)
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

_SPAN_ROWS = 4096  # Explained at a time, which bounds the memory of their paths in every tree.
_COUNTED_CELLS = 2**22  # Numbers counted at a time, as if a row had at least `_LEAST_WIDTH`.
_LEAST_WIDTH = 256


@dataclass(frozen=True)
class TreesBlock(View):
    """Its terms are those of `terms_of`, averaged over the trees.

    They are log-likelihoods relative to all classes together, so a row of gaps scores 0.
    """

    tag = "trees"
    kinds = (Kind.NUMERIC, Kind.CATEGORICAL)
    statistics = ("counts",)

    binning: Binning
    forest: Forest
    counts: Array  # (nodes, classes): the weight of the rows that reach each node.
    grown_on: float  # Rows.
    unit: float = 1.0  # The weight of one row.

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        read = self.binning.reader(batch)
        size = _COUNTED_CELLS // max(batch.numeric.shape[1], _LEAST_WIDTH) + 1
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights

        def count(span: slice) -> Array:
            cells = self.forest.cells(read(span))
            return self.forest.count(cells, labels[span], weights[span], n_classes)

        return replace(self, counts=reduce(iadd, map(count, spans(len(batch), size))))

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, counts=np.ascontiguousarray(spaced(self.counts.T, index, n_classes).T))

    def __add__(self, other: Self) -> Self:
        return replace(self, counts=self.counts + other.counts)

    def with_classes(self, kept: Array) -> Self:
        counts = self.counts.take(kept, axis=1)
        share = counts[0].sum() * reciprocal(self.counts[0].sum())
        return replace(self, counts=counts, grown_on=max(self.grown_on * share, 1))

    def scaled(self, factor: float) -> Self:
        return replace(self, counts=self.counts * factor)

    def rescaled(self, units: Array) -> Self:
        return replace(self, unit=self.unit * float(units.min()))

    def _terms(self) -> Array:
        """Return (terms, nodes, classes): what a row that stops in each node adds to each term."""
        narrowing = 1 - np.einsum("nk->n", self.counts) * reciprocal(self.counts[0].sum())
        narrowing[: self.forest.n_trees] = 0
        return terms_of(self.log_ratios(ALPHAS), narrowing.clip(0), self._shares)

    @property
    def _shares(self) -> Array:
        return self.counts[0] * reciprocal(self.counts[0].sum())

    def log_ratios(self, alphas: Array) -> Array:
        """Return (alphas, nodes, classes) log P(node | class) / P(node), at these smoothings."""
        # The weights were tuned to the contrast between the smoothings, which more rows would
        # wash out if the pseudo-rows did not grow with them.
        row_weight = max(self.unit, self.counts[0].sum() / self.grown_on)
        ratios = np.empty((len(alphas), *self.counts.shape))
        smooth_cells(self.counts, self.forest.parents, self._shares, alphas * row_weight, ratios)
        return np.log(ratios, out=ratios)

    @cached_property
    def table(self) -> Array:
        """Return (nodes, classes): what a row that stops in each node adds to its scores."""
        return np.einsum("t,tnk->nk", self.weights / self.forest.n_trees, self._terms())

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        read = self.binning.reader(batch)
        table = self.table
        return lambda span: sum_over_trees(self.forest.cells(read(span)), table)

    def terms(self, batch: Batch) -> Iterator[Array]:
        cells = self.forest.cells(self.binning(batch))
        for term in self._terms():
            yield sum_over_trees(cells, np.ascontiguousarray(term)) / self.forest.n_trees

    def _sources(self, schema: Schema) -> Array:
        """Return (features, 2): the positions in the schema of each feature's columns."""
        numeric, categorical = (np.array(schema.positions(kind)) for kind in self.kinds)
        return self.binning.sources(numeric, categorical)

    def positions(self, schema: Schema) -> list[int]:
        return list(dict.fromkeys(self._sources(schema).ravel().tolist()))

    def _by_column(self, by_feature: Array) -> Array:
        """Return (..., features) amounts in the order of `positions`. A pair shares its amount."""
        numbers = self.binning.numbers
        n_numeric = 1 + np.maximum(numbers.columns, numbers.partners).max(initial=-1)
        n_columns = n_numeric + 1 + self.binning.categorical.max(initial=-1)
        sources = self.binning.sources(np.arange(n_numeric), np.arange(n_numeric, n_columns))
        out = np.zeros((n_columns, *by_feature.shape[:-1]))
        for source in sources.T:
            np.add.at(out, source, by_feature.T / 2)
        return out[list(dict.fromkeys(sources.ravel().tolist()))].T

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Each step down a tree changes the scores, and the split's feature gets the change."""
        read = self.binning.reader(batch)
        width = len(self.binning)
        out = np.zeros((len(batch), width))
        for span in spans(len(batch), _SPAN_ROWS):
            paths = self.forest.paths(self.forest.cells(read(span)))
            ratios = [self.table[at, first[span]] - self.table[at, second[span]] for at in paths]
            flat = out[span].reshape(-1)
            row_starts = np.arange(0, len(flat), width)
            for parents, after, before in zip(paths[1:], ratios, ratios[1:], strict=False):
                places = row_starts + self.forest.nodes[parents, 1]
                flat += np.bincount(places.ravel(), (after - before).ravel(), len(flat))
        return self._by_column(out)

    def leave_one_out(self, batch: Batch, labels: Array) -> Array:
        """Score on new trees, out of bag: cells that were cut around a row give its class away."""
        each = np.arange(len(batch))
        weights = np.full(len(batch), min(1 / self.unit, self.grown_on / len(batch)))
        n_classes = self.counts.shape[1]
        bins = self.binning(batch)
        rows = BinnedRows(bins, self.binning.n_numeric, labels, n_classes, weights, groups=each)
        _, terms = rows.grow(each, np.random.default_rng(0))
        return np.einsum("t,tnk->kn", self.weights, terms)

    def withholding(self, schema: Schema, position: int) -> Self:
        reads_it = (self._sources(schema) == position).any(axis=1)
        on_it = reads_it[self.forest.splits[:, 1]]
        if not (self.forest.splits[on_it, 2:] < 0).any():  # The bit of the gaps is the sign.
            return self
        return replace(self, forest=self.forest.stopping_at(on_it))

    def marginal(self, columns: Array) -> Self | None:
        """Rows stop at the first split on any other column."""
        kept = self.binning.within(columns)
        if not kept.any():
            return None
        features = self.forest.splits[:, 1]
        forest = self.forest.stopping_at(~kept[features])
        forest.splits[:, 1] = (kept.cumsum() - 1).clip(0)[features]
        return replace(self, binning=self.binning.select(kept).among(columns), forest=forest)

    @property
    def effort(self) -> int:
        return max(self.counts.shape[1], len(self.binning) // 8, self.forest.n_trees)

    @property
    def n_parameters(self) -> int:
        return len(self.forest.splits) * (len(self.counts[0]) - 1)

    def _gains(self) -> Array:
        """Return how far the splits on each column lower the Gini impurity."""
        sizes = self.counts.sum(axis=1)
        shares = self.counts * reciprocal(sizes)[:, None]
        moves = sizes * ((shares - shares[self.forest.parents]) ** 2).sum(axis=1)
        features = self.forest.splits[:, 1].repeat(2)
        gains = np.bincount(features, moves[self.forest.n_trees :], len(self.binning))
        return self._by_column(gains)

    def _topic(self, schema: Schema) -> str:
        """Return the columns that it reads, in words."""
        names = [schema.names[position] for position in self.positions(schema)]
        leading = [names[j] for j in np.argsort(-self._gains(), kind="stable")[:3]]
        return f"{counted(len(names), 'column')}, led by {listing(leading)}"

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        cells = round(len(self.forest.splits) / self.forest.n_trees) + 1
        return [
            f"Thresholds and interactions of {self._topic(schema)}: "
            f"{counted(self.forest.n_trees, 'tree')}, each of which counts the classes in about "
            f"{counted(cells, 'cell')}."
        ]

    def state(self) -> Stored:
        # Most counts are the sum of the node's children's, which in a leaf is 0. A bit says so.
        listed = self.counts != self.forest.of_children(self.counts)
        return {
            "weights": self.weights,
            "binning": self.binning.state(),
            "trees": self.forest.n_trees,
            "splits": self.forest.splits,
            "listed": np.packbits(listed).view(np.int8),
            "counts": self.counts[listed],
            "grown_on": self.grown_on,
            "unit": self.unit,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state.floats("weights", N_TERMS, least=0), *restored_trees(state))


def restored_trees(state: State) -> tuple[Binning, Forest, Array, float, float]:
    """Return the fields of a `TreesBlock` that follow its weights."""
    binning = Binning.restore(state.part("binning"))
    forest = _restored_forest(state, len(binning))
    grown_on = state.number("grown_on", 1)
    unit = state.number("unit", float(np.finfo(np.float64).tiny))
    return binning, forest, _restored_counts(state, forest), grown_on, unit


def _restored_forest(state: State, n_features: int) -> Forest:
    n_trees = state.value("trees", int)
    require(n_trees > 0 and n_features, "trees")
    splits = state.integers("splits", "splits", 4, least=-(2**63))
    nodes, features = splits[:, :2].T
    # A split of an earlier node cannot make a loop.
    first_children = n_trees + 2 * np.arange(len(splits))
    require(((nodes >= 0) & (nodes < first_children)).all(), "splits")
    require(np.bincount(nodes).max(initial=0) <= 1, "splits")
    require(((features >= 0) & (features < n_features)).all(), "splits")
    return Forest(n_trees, splits)


def _restored_counts(state: State, forest: Forest) -> Array:
    """Return the listed counts, and for the others the sums of their nodes' children."""
    shape = forest.n_trees + 2 * len(forest.splits), state.lengths["classes"]
    n_counts = math.prod(shape)
    bits = state.integers("listed", math.ceil(n_counts / 8), least=-128, below=128)
    (places,) = np.unpackbits(bits.astype(np.uint8), count=n_counts).nonzero()
    listed = state.floats("counts", len(places), least=0)
    counts = np.zeros(shape)
    for _ in range(MOST_DEPTH + 1):
        counts = forest.of_children(counts)
        counts.put(places, listed)
    return counts
