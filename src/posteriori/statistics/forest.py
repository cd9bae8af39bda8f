"""Randomised trees as adaptive histograms: the trees choose cells, and rows add to class counts.

A tree's log P(cell | class) is a class-conditional likelihood, so its mean over trees is a
semi-naive Bayes model.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from posteriori.kernels import trees
from posteriori.kernels.compiler import Array
from posteriori.kernels.threads import in_parallel

ROUNDS = 12  # Each adds as much time to a prediction, and less accuracy than the last.
BAGS = 3  # The trees of a round. Each leaves out another part of the rows.
ALPHAS = np.array([0.4, 4.0, 60.0])  # Pseudo-rows that draw a node's shares toward its parent's.
N_TERMS = len(ALPHAS) + 1
MOST_DEPTH = 16  # It bounds the time of a walk down a tree.
_MOST_BYTES = 2.2e6  # For all the trees, which bounds the model file.
_LEAST_ROWS = 4  # In a node that is split.
_FEW_ROWS = 1000  # Too few to repay a second thread.
_TRIED_SHARE, _MOST_TRIES = 0.6, 10  # Of the columns, at each node.
# A row counts as its miss under earlier trees, plus so many times the mean miss, round by round.
_EVENNESS = (0.1, 0.1, 1.0, 1.0)


@dataclass(frozen=True)
class Forest:
    """The first nodes are the roots, and each split adds two more.

    A split is (node, column, left bins, right bins), as in `kernels.trees`.
    """

    n_trees: int
    splits: Array

    @staticmethod
    def joined(singles: list["Forest"]) -> "Forest":
        splits = np.concatenate([tree.splits for tree in singles])
        sizes = np.array([len(tree.splits) for tree in singles])
        owners = np.repeat(np.arange(len(singles)), sizes)
        shifts = len(singles) - 1 + 2 * (sizes.cumsum() - sizes)
        splits[:, 0] = np.where(splits[:, 0] > 0, splits[:, 0] + shifts[owners], owners)
        return Forest(len(singles), splits)

    @cached_property
    def parents(self) -> Array:
        return np.concatenate([np.arange(self.n_trees), self.splits[:, 0].repeat(2)])

    @cached_property
    def nodes(self) -> Array:
        """As `find_cells` takes them."""
        nodes = np.zeros((len(self.parents), 4), np.int64)
        at, columns, left, right = self.splits.T
        nodes[at, 0], nodes[at, 1] = np.arange(self.n_trees, len(nodes), 2), columns
        nodes[at, 2], nodes[at, 3] = left | right, right
        return nodes

    def cells(self, bins: Array) -> Array:
        """(trees, rows): the node where each row stops."""
        out = np.empty((self.n_trees, len(bins)), np.int64)
        trees.find_cells(bins, self.nodes, out)
        return out

    def paths(self, cells: Array) -> list[Array]:
        """The cells, their parents, and so on until all are roots."""
        steps = [cells]
        while steps[-1].max(initial=0) >= self.n_trees:
            steps.append(self.parents[steps[-1]])
        return steps

    def of_children(self, counts: Array) -> Array:
        """(nodes, classes): the sum of the counts of each node's children."""
        out = np.zeros_like(counts)
        out[self.splits[:, 0]] = counts[self.n_trees :: 2] + counts[self.n_trees + 1 :: 2]
        return out

    def count(self, cells: Array, labels: Array, weights: Array, n_classes: int) -> Array:
        """(nodes, classes): the weight of the rows that reach each node."""
        out = np.zeros((len(self.parents), n_classes))
        trees.count_cells(cells, labels, weights, self.parents, out)
        return out


def terms_of(log_ratios: Array, narrowing: Array, shares: Array) -> Array:
    """(terms, cells, classes), from (alphas, cells, classes) log ratios, which it overwrites.

    Each finer smoothing gives the evidence that it adds to the next coarser, so that stacking can
    leave out main effects that other views hold already. The mean of logs is biased against rare
    classes, which are absent from most cells. The last term makes up for that, in step with
    `narrowing`: the share of all rows that lie outside the cell.
    """
    log_ratios[:-1] -= log_ratios[1:]
    rarity = -np.log(shares, out=np.zeros_like(shares), where=shares > 0)
    return np.concatenate([log_ratios, np.outer(narrowing, rarity)[None]])


def most_splits(n_classes: int) -> int:
    """Of one tree, for the counts and splits of a whole forest to stay within their size."""
    return int(_MOST_BYTES / (ROUNDS * BAGS) / (16 * n_classes + 32))


class Tree(NamedTuple):
    forest: Forest
    cells: Array  # (1, rows)
    outside: Array  # (rows,): whether each was left out of its bag.


@dataclass(frozen=True)
class BinnedRows:
    """Rows to grow trees on. The first `n_ordered` columns are numeric, and weights are near 1."""

    bins: Array
    n_ordered: int
    labels: Array
    n_classes: int
    weights: Array
    groups: Array  # From 0 on. A bag holds all of a group's rows or none.

    @cached_property
    def shares(self) -> Array:
        return np.bincount(self.labels, self.weights, self.n_classes) / self.weights.sum()

    def select(self, kept: Array) -> "BinnedRows":
        """The columns in a mask."""
        n_ordered = int(kept[: self.n_ordered].sum())
        return replace(self, bins=self.bins.compress(kept, axis=1), n_ordered=n_ordered)

    def grow(
        self, scored: Array, random: np.random.Generator, rounds: int = ROUNDS
    ) -> tuple[list[Tree], Array]:
        """Trees, and the out-of-bag (terms, rows, classes) scores of the `scored` rows.

        Rounds take turns at best and random cuts, and each attends more to the rows that earlier
        ones got wrong (Breiman's arcing). That shapes the cells only: counts use plain weights.
        """
        n_rows, n_classes, width = len(self.labels), self.n_classes, self.bins.shape[1]
        by_group, slots = np.argsort(self.groups, kind="stable"), np.full(n_rows, -1)
        slots[scored] = np.arange(len(scored))
        fits, narrowing = np.zeros((2, n_rows))
        products = np.ones((len(scored), len(ALPHAS), n_classes))
        tries = min(int(np.ceil(_TRIED_SHARE * width)), max(_MOST_TRIES, int(width**0.5)))
        room = min(most_splits(n_classes), n_rows)
        least = max(_LEAST_ROWS, n_rows // (2 * room))

        def grow_one(attention: Array, at_random: bool, job: tuple[Array, int]) -> Tree:
            (outside, seed), splits = job, np.empty((room, 4), np.int64)
            rows = self.bins, self.n_ordered, self.labels, attention, np.flatnonzero(~outside)
            limits = tries, at_random, least, MOST_DEPTH
            made = trees.grow_tree(*rows, self._columns, *limits, seed, splits)
            tree = Forest(1, splits[:made])
            cells = tree.cells(self.bins)
            counts = tree.count(cells, self.labels, self.weights, n_classes)
            held = by_group[outside[by_group]]
            # No other tree of the round writes to these rows.
            sizes = np.einsum("nk->n", counts)
            narrowing[held] += 1 - sizes[cells[0, held]] / sizes[0]
            known = counts, tree.parents, self.shares, ALPHAS, cells[0], self.labels, self.weights
            trees.hold_out(*known, self.groups, held, slots, fits, products)
            return Tree(tree, cells, outside)

        grown: list[Tree] = []
        for done in range(rounds):
            misses = (1 - fits / max(done, 1)).clip(1e-6)
            attention = self.weights * (misses + _EVENNESS[done % len(_EVENNESS)] * misses.mean())
            parts, seeds = self._parts(random), random.integers(2**31, size=BAGS).tolist()
            jobs = [(parts == part, seed) for part, seed in enumerate(seeds)]
            grow = partial(grow_one, attention / attention.mean(), done % 2 > 0)
            grown += in_parallel(grow, jobs, light=n_rows < _FEW_ROWS)
        log_ratios = np.log(products.transpose(1, 0, 2))
        return grown, terms_of(log_ratios, narrowing[scored], self.shares) / rounds

    @cached_property
    def _columns(self) -> Array:
        """In an order set by their contents, so that the table's own order changes no tree."""
        some = self.bins[:: len(self.bins) // 256 + 1]
        mixers = np.random.default_rng(0).integers(2**40, size=len(some))
        return np.argsort(mixers @ some, kind="stable")

    @cached_property
    def _group_labels(self) -> Array:
        labels = np.zeros(self.groups.max() + 1, np.min_scalar_type(self.n_classes))
        labels[self.groups] = self.labels
        return labels

    def _parts(self, random: np.random.Generator) -> Array:
        """Each row's part, stratified by class."""
        order = random.permutation(len(self._group_labels))
        parts = np.empty_like(order)
        parts[order[np.argsort(self._group_labels[order], kind="stable")]] = np.arange(len(order))
        return (parts % BAGS)[self.groups]
