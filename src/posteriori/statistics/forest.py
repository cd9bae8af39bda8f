"""Randomised trees as adaptive histograms: the trees choose cells, and rows add to class counts.

A tree's log P(cell | class) is a class-conditional likelihood, so its mean over trees is a
semi-naive Bayes model.
"""

import math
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
_MAX_FOREST_BYTES = 2.2e6  # For all the trees, which bounds the model file.
_LEAST_ROWS_TO_SPLIT = 4  # Fewer could only make cells of one row.
_LEAST_ROWS_FOR_THREADS = 1000  # Fewer do not repay a second thread.
# A node tries this share of the columns. Past this many it tries their root, as random forests do.
_TRIED_SHARE = 0.6
_MOST_TRIES = 10
# A row counts as its miss under earlier trees, plus this share of the mean miss. The misses find
# the borders of the classes, and the even part guards against noisy labels.
_EVENNESS = 0.4
_NO_TARGETS = np.empty(0)


@dataclass(frozen=True)
class Forest:
    """The first nodes are the roots, and each split adds two more.

    A split is (node, column, left bins, right bins), as in `kernels.trees`.
    """

    n_trees: int
    splits: Array

    @staticmethod
    def joined(singles: list["Forest"]) -> "Forest":
        """Return one forest of these single trees: all the roots, then each tree's other nodes."""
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
        """Return (nodes, 4) integers, as `find_cells` takes them."""
        nodes = np.zeros((len(self.parents), 4), np.int64)
        at, columns, left, right = self.splits.T
        nodes[at, 0] = np.arange(self.n_trees, len(nodes), 2)
        nodes[at, 1] = columns
        nodes[at, 2] = left | right
        nodes[at, 3] = right
        return nodes

    def cells(self, bins: Array) -> Array:
        """Return (trees, rows): the node where each row stops."""
        out = np.empty((self.n_trees, len(bins)), np.int64)
        trees.find_cells(bins, self.nodes, out)
        return out

    def paths(self, cells: Array) -> list[Array]:
        """Return the cells, their parents, and so on until all are roots."""
        steps = [cells]
        while steps[-1].max(initial=0) >= self.n_trees:
            steps.append(self.parents[steps[-1]])
        return steps

    def stopping_at(self, stopped: Array) -> "Forest":
        """Return a copy in which no row passes the splits in a mask."""
        splits = self.splits.copy()
        splits[stopped, 2:] = 0
        return Forest(self.n_trees, splits)

    def of_children(self, counts: Array) -> Array:
        """Return (nodes, classes): the sum of the counts of each node's children."""
        out = np.zeros_like(counts)
        out[self.splits[:, 0]] = counts[self.n_trees :: 2] + counts[self.n_trees + 1 :: 2]
        return out

    def count(self, cells: Array, labels: Array, weights: Array, n_classes: int) -> Array:
        """Return (nodes, classes): the weight of the rows that reach each node."""
        out = np.zeros((len(self.parents), n_classes))
        trees.count_cells(cells, labels, weights, self.parents, out)
        return out


def sum_over_trees(cells: Array, table: Array) -> Array:
    """Return (classes, rows) sums of a (nodes, classes) table over the (trees, rows) cells."""
    out = np.empty((table.shape[1], cells.shape[1]))
    trees.add_cells(cells, table, out)
    return out


def terms_of(log_ratios: Array, narrowing: Array, shares: Array) -> Array:
    """Return (terms, cells, classes) from (alphas, cells, classes) log ratios, which it overwrites.

    Each finer smoothing gives the evidence that it adds to the next coarser, so that stacking can
    leave out main effects that other views hold already. The mean of logs is biased against rare
    classes, which are absent from most cells. The last term makes up for that, in step with
    `narrowing`: the share of all rows that lie outside the cell.
    """
    log_ratios[:-1] -= log_ratios[1:]
    rarity = -np.log(shares, out=np.zeros_like(shares), where=shares > 0)
    return np.concatenate([log_ratios, np.outer(narrowing, rarity)[None]])


def most_splits(n_classes: int) -> int:
    """Return the splits that one tree may have, for a whole forest to stay within its size."""
    bytes_a_split = 2 * 8 * n_classes + 4 * 8  # Two nodes' counts, and the split itself.
    return int(_MAX_FOREST_BYTES / (ROUNDS * BAGS) / bytes_a_split)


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
        """Return it with only the columns in a mask."""
        n_ordered = int(kept[: self.n_ordered].sum())
        return replace(self, bins=self.bins.compress(kept, axis=1), n_ordered=n_ordered)

    def grow_tree(
        self,
        bag: Array,
        weights: Array,
        seed: int,
        *,
        most_splits: int,
        tries: int,
        least_rows: int,
        at_random: bool = False,
        targets: Array = _NO_TARGETS,
    ) -> Forest:
        """Return one tree on the rows in the bag, which parts their classes or their targets."""
        splits = np.empty((most_splits, 4), np.int64)
        rows = self.bins, self.n_ordered, self.labels, targets, weights, bag.copy()
        limits = tries, at_random, least_rows, MOST_DEPTH
        n_splits = trees.grow_tree(*rows, self._columns.copy(), *limits, seed, splits)
        return Forest(1, splits[:n_splits])

    def grow(
        self, scored: Array, random: np.random.Generator, rounds: int = ROUNDS
    ) -> tuple[list[Tree], Array]:
        """Return trees, and the out-of-bag (terms, rows, classes) scores of the `scored` rows.

        Rounds come in pairs, one of best cuts and one of random ones. Each pair attends more to
        the rows that earlier ones got wrong (Breiman's arcing). That shapes the cells only: counts
        use plain weights.
        """
        by_cuts = {at_random: _OutOfBag(self, scored) for at_random in (False, True)}
        grown: list[Tree] = []
        for pair in range(rounds // 2):
            fits = sum(each.fits for each in by_cuts.values()) / max(2 * pair, 1)
            misses = np.clip(1 - fits, 1e-6, None)
            attention = self.weights * (misses + _EVENNESS * misses.mean())
            jobs = []
            for at_random, out_of_bag in by_cuts.items():
                parts = self._parts(random)
                seeds = random.integers(2**31, size=BAGS).tolist()
                jobs += [
                    _Job(parts == part, seed, at_random, out_of_bag)
                    for part, seed in enumerate(seeds)
                ]
            grow = partial(self._grow_bag, attention / attention.mean())
            grown += in_parallel(grow, jobs, light=len(self.labels) < _LEAST_ROWS_FOR_THREADS)
        return grown, sum(each.terms() for each in by_cuts.values()) / rounds

    def _grow_bag(self, attention: Array, job: "_Job") -> Tree:
        """Return a tree on the rows that are not outside its bag, after scoring those that are."""
        outside, seed, at_random, out_of_bag = job
        n_rows, width = self.bins.shape
        room = min(most_splits(self.n_classes), n_rows)
        forest = self.grow_tree(
            np.flatnonzero(~outside),
            attention,
            seed,
            most_splits=room,
            tries=min(math.ceil(_TRIED_SHARE * width), max(_MOST_TRIES, math.isqrt(width))),
            least_rows=max(_LEAST_ROWS_TO_SPLIT, n_rows // (2 * room)),
            at_random=at_random,
        )
        tree = Tree(forest, forest.cells(self.bins), outside)
        out_of_bag.add(tree)
        return tree

    @cached_property
    def _columns(self) -> Array:
        """Return the columns in an order set by their contents, so that theirs changes no tree."""
        some = self.bins[:: len(self.bins) // 256 + 1]
        mixers = np.random.default_rng(0).integers(2**40, size=len(some))
        return np.argsort(mixers @ some, kind="stable")

    @cached_property
    def _group_labels(self) -> Array:
        labels = np.zeros(self.groups.max() + 1, np.min_scalar_type(self.n_classes))
        labels[self.groups] = self.labels
        return labels

    def _parts(self, random: np.random.Generator) -> Array:
        """Return the bag that each row is left out of. Groups are dealt out class by class."""
        shuffled = random.permutation(len(self._group_labels))
        by_class = shuffled[np.argsort(self._group_labels[shuffled], kind="stable")]
        parts = np.empty_like(by_class)
        parts[by_class] = np.arange(len(by_class)) % BAGS
        return parts[self.groups]


class _OutOfBag:
    """What trees say of the rows that they were not grown on, summed over the trees so far.

    The trees of a round leave out different rows, so they may be added from several threads.
    """

    def __init__(self, rows: BinnedRows, scored: Array) -> None:
        self._rows = rows
        self._scored = scored
        self._by_group = np.argsort(rows.groups, kind="stable")
        self._slots = np.full(len(rows.labels), -1)
        self._slots[scored] = np.arange(len(scored))
        self._narrowing = np.zeros(len(rows.labels))
        self._ratios = np.ones((len(scored), len(ALPHAS), rows.n_classes))  # Their product.
        self.fits = np.zeros(len(rows.labels))  # The share of each row's own class.

    def add(self, tree: Tree) -> None:
        rows = self._rows
        counts = tree.forest.count(tree.cells, rows.labels, rows.weights, rows.n_classes)
        held = self._by_group[tree.outside[self._by_group]]
        cells = tree.cells[0]
        sizes = np.einsum("nk->n", counts)
        self._narrowing[held] += 1 - sizes[cells[held]] / sizes[0]
        smoothing = counts, tree.forest.parents, rows.shares, ALPHAS
        members = cells, rows.labels, rows.weights, rows.groups
        trees.hold_out(*smoothing, *members, held, self._slots, self.fits, self._ratios)

    def terms(self) -> Array:
        """Return the scored rows' (terms, rows, classes) scores."""
        log_ratios = np.log(self._ratios.transpose(1, 0, 2))
        return terms_of(log_ratios, self._narrowing[self._scored], self._rows.shares)


class _Job(NamedTuple):
    """One tree to grow."""

    outside: Array  # (rows,): whether each is left out of its bag.
    seed: int
    at_random: bool  # Whether its cuts are.
    out_of_bag: _OutOfBag
