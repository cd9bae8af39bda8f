"""A view of numbers and categories together: class counts in the cells of randomised trees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.kernels.threads import spans
from posteriori.kernels.trees import smooth_cells
from posteriori.model.blocks.base import Scorer, View, counted, listing
from posteriori.model.blocks.binning import Binning
from posteriori.model.state import State, Stored, require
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

_SPAN = 4096  # Rows at a time, which bounds the memory of their cells in every tree.


@dataclass(frozen=True)
class TreesBlock(View):
    """Its terms are those of `terms_of`, averaged over the trees.

    They are log-likelihoods relative to all classes together, so a row of gaps scores 0.
    """

    tag, kinds, statistics = "trees", (Kind.NUMERIC, Kind.CATEGORICAL), ("counts",)
    binning: Binning
    forest: Forest
    counts: Array  # (nodes, classes): the weight of the rows that reach each node.
    grown_on: float  # Rows.
    unit: float = 1.0  # The weight of one row.

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        read = self.binning.reader(batch)
        size = 2**22 // max(batch.numeric.shape[1], 256) + 1
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        parts = (
            self.forest.count(self.forest.cells(read(span)), labels[span], weights[span], n_classes)
            for span in spans(len(batch), size)
        )
        return replace(self, counts=sum(parts, next(parts)))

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

    def _terms(self, counts: Array, parents: Array) -> Array:
        """(terms, nodes, classes) of these nodes, which include their ancestors."""
        total = self.counts[0].sum()
        shares, ratios = self.counts[0] * reciprocal(total), np.empty((len(ALPHAS), *counts.shape))
        # The weights were tuned to the contrast between the smoothings, which more rows would
        # wash out if the pseudo-rows did not grow with them.
        smooth_cells(
            counts, parents, shares, ALPHAS * max(self.unit, total / self.grown_on), ratios
        )
        narrowing = np.maximum(1 - np.einsum("nk->n", counts) * reciprocal(total), 0)
        narrowing[: self.forest.n_trees] = 0
        return terms_of(np.log(ratios, out=ratios), narrowing, shares)

    def _weighted(self, terms: Array) -> Array:
        return np.einsum("t,tnk->nk", self.weights / self.forest.n_trees, terms)

    @cached_property
    def table(self) -> Array:
        """(nodes, classes): what a row that stops in each node adds to its scores."""
        return self._weighted(self._terms(self.counts, self.forest.parents))

    def _are_few(self, n_rows: int) -> bool:
        return 0 < 4 * n_rows * self.forest.n_trees * MOST_DEPTH < len(self.counts)

    def _visited(self, cells: Array) -> tuple[Array, Array]:
        """The cells' places among some nodes, and the terms of those nodes."""
        if not self._are_few(cells.shape[1]):
            return cells, self._terms(self.counts, self.forest.parents)
        nodes = np.unique(np.concatenate(self.forest.paths(cells), axis=None))
        parents = np.searchsorted(nodes, self.forest.parents[nodes])
        return np.searchsorted(nodes, cells), self._terms(self.counts[nodes], parents)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        read = self.binning.reader(batch)
        # A stream scores a few rows with each new block, and should not pay for its whole table.
        table = None if self._are_few(len(batch)) and "_used" not in vars(self) else self.table
        vars(self)["_used"] = True

        def score(span: slice) -> Array:
            cells = self.forest.cells(read(span))
            if table is not None:
                return sum_over_trees(cells, table)
            cells, terms = self._visited(cells)
            return sum_over_trees(cells, self._weighted(terms))

        return score

    def terms(self, batch: Batch) -> Iterator[Array]:
        """Each term's (classes, rows) scores, unweighted."""
        cells, terms = self._visited(self.forest.cells(self.binning(batch)))
        return (sum_over_trees(cells, np.ascontiguousarray(term)) / len(cells) for term in terms)

    def positions(self, schema: Schema) -> list[int]:
        numeric, categorical = map(schema.positions, self.kinds)
        return [numeric[j] for j in self.binning.numeric] + [
            categorical[j] for j in self.binning.categorical
        ]

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Each step down a tree changes the scores, and the split's column gets the change."""
        read, width = self.binning.reader(batch), len(self.binning)
        out = np.zeros((len(batch), width))
        for span in spans(len(batch), _SPAN):
            steps, part = self.forest.paths(self.forest.cells(read(span))), out[span].reshape(-1)
            ratios = [self.table[at, first[span]] - self.table[at, second[span]] for at in steps]
            for above, after, before in zip(steps[1:], ratios, ratios[1:], strict=False):
                places = self.forest.nodes[above, 1] + np.arange(0, len(part), width)
                part += np.bincount(places.ravel(), (after - before).ravel(), len(part))
        return out

    def leave_one_out(self, batch: Batch, labels: Array) -> Array:
        """From new trees, out of bag: cells that were cut around a row give its class away."""
        each, n_ordered = np.arange(len(batch)), len(self.binning.numeric)
        weights = np.full(len(batch), min(1 / self.unit, self.grown_on / len(batch)))
        rows = BinnedRows(
            self.binning(batch), n_ordered, labels, self.counts.shape[1], weights, each
        )
        _, terms = rows.grow(each, np.random.default_rng(0))
        return np.einsum("t,tnk->kn", self.weights, terms)

    def withholding(self, schema: Schema, position: int) -> Self:
        splits = self.forest.splits
        own = np.array(self.positions(schema))[splits[:, 1]] == position
        if not (splits[own, 2:] < 0).any():  # The bit of the gaps is the sign.
            return self
        splits = splits.copy()
        splits[own, 2:] = 0
        return replace(self, forest=Forest(self.forest.n_trees, splits))

    def marginal(self, columns: Array) -> Self | None:
        """Rows stop at the first split on any other column."""
        kept = np.isin(self.binning.numeric, columns)
        if not kept.any():
            return None
        kept = np.append(kept, np.zeros(len(self.binning.categorical), bool))
        binning, splits = self.binning.select(kept), self.forest.splits.copy()
        splits[~kept[splits[:, 1]], 2:] = 0
        splits[:, 1] = (kept.cumsum() - 1).clip(0)[splits[:, 1]]
        forest = Forest(self.forest.n_trees, splits)
        return replace(self, binning=binning.among(columns), forest=forest)

    @property
    def effort(self) -> int:
        return max(self.counts.shape[1], len(self.binning) // 8, self.forest.n_trees)

    @property
    def n_parameters(self) -> int:
        return len(self.forest.splits) * (len(self.counts[0]) - 1)

    def _gains(self) -> Array:
        """For each column, how far its splits lower the Gini impurity."""
        sizes, below = self.counts.sum(axis=1), slice(self.forest.n_trees, None)
        shares = self.counts * reciprocal(sizes)[:, None]
        moves = sizes * ((shares - shares[self.forest.parents]) ** 2).sum(axis=1)
        return np.bincount(self.forest.splits[:, 1].repeat(2), moves[below], len(self.binning))

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        names = [schema.names[position] for position in self.positions(schema)]
        leading = [names[j] for j in np.argsort(-self._gains(), kind="stable")[:3]]
        cells = round(len(self.forest.splits) / self.forest.n_trees) + 1
        return [
            f"Thresholds and interactions of {counted(len(names), 'column')}, led by "
            f"{listing(leading)}: {counted(self.forest.n_trees, 'tree')}, each of which counts "
            f"the classes in about {counted(cells, 'cell')}."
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
        binning, n_trees = Binning.restore(state.part("binning")), state.value("trees", int)
        splits = state.integers("splits", "splits", 4, least=-(2**63))
        require(n_trees > 0 and len(binning), "trees")
        shape = n_trees + 2 * len(splits), state.lengths["classes"]
        bits = state.integers("listed", -(-math.prod(shape) // 8), least=-128, below=128)
        listed = np.unpackbits(bits.astype(np.uint8), count=math.prod(shape)).view(bool)
        places, known = listed.nonzero()[0], state.floats("counts", int(listed.sum()), least=0)
        at, columns = splits[:, :2].T
        # A split of an earlier node cannot make a loop.
        require(((at >= 0) & (at < np.arange(n_trees, shape[0], 2))).all(), "splits")
        require(np.bincount(at).max(initial=0) <= 1, "splits")
        require(((columns >= 0) & (columns < len(binning))).all(), "splits")
        forest, counts = Forest(n_trees, splits), np.zeros(shape)
        for _ in range(MOST_DEPTH + 1):
            counts = forest.of_children(counts)
            counts.put(places, known)
        return cls(
            state.floats("weights", N_TERMS, least=0),
            binning,
            forest,
            counts,
            state.number("grown_on", 1),
            state.number("unit", float(np.finfo(np.float64).tiny)),
        )
