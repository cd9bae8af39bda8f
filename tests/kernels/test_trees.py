import numpy as np
import pytest

from posteriori.kernels.binning import GAP, WITHHELD
from posteriori.kernels.trees import (
    FLOOR,
    add_cells,
    count_cells,
    find_cells,
    grow_tree,
    hold_out,
    smooth_cells,
    sum_residuals,
)
from posteriori.statistics.forest import ALPHAS, Forest
from tests.kernels.support import close, output

ROWS = (1, 7, 256, 300)


def members(bits):
    return [b for b in range(GAP + 1) if int(bits) >> b & 1]


def binned(random, n_rows):
    """Two numeric columns, one with gaps, and two categorical ones."""
    bins = random.integers([60, 9, 4, 3], size=(n_rows, 4)).astype(np.uint8)
    bins[random.random(n_rows) < 0.2, 1] = GAP
    return bins


def grown(bins, labels, weights, room=40, at_random=False, least=2, depth=16, seed=0):
    rows = bins, 2, labels, np.empty(0), weights, np.arange(len(bins)), np.arange(4)
    with output(room, 4, dtype=np.int64) as out:
        made = grow_tree(*rows, 4, at_random, least, depth, seed, out)
    return Forest(1, out[:made])


def some_forest(random, n_trees=3):
    bins, labels = binned(random, 200), random.integers(3, size=200)
    return Forest.joined(
        [grown(bins, labels, np.ones(200), 30, True, seed=t) for t in range(n_trees)]
    )


def gini_gain(left, labels, weights):
    centred = (labels - np.average(labels, weights=weights)) * weights
    return centred[left].sum() ** 2 / weights[left].sum() / weights[~left].sum()


def plain_grow_tree(bins, labels, weights):
    """The best gain of any split of these rows: cuts with gaps on either side, or one level."""
    sides = [column == level for column in bins.T[2:] for level in np.unique(column)]
    for column in bins.T[:2]:
        sides += [column <= cut for cut in range(GAP)]
        sides += [(column <= cut) | (column == GAP) for cut in range(GAP)]
    return max(gini_gain(side, labels, weights) for side in sides if 0 < side.sum() < len(side))


def test_grow_tree_takes_the_best_split_at_every_node(random):
    bins, weights = binned(random, 150), random.random(150) + 0.1
    bins[:, 2:] %= 2
    labels = ((bins[:, 1] % GAP < 4) ^ (random.random(150) < 0.2)).astype(np.int64)
    tree, reaching = grown(bins, labels, weights, 150), [np.arange(150)]
    for node, column, left, right in tree.splits:
        rows = reaching[node]
        goes = np.isin(bins[rows, column], members(left))
        assert (np.isin(bins[rows, column], members(right)) == ~goes).all()
        known = labels[rows], weights[rows]
        close(gini_gain(goes, *known), plain_grow_tree(bins[rows], *known), 1e-9)
        reaching += [rows[goes], rows[~goes]]
    assert len(tree.splits) > 15


def test_grow_tree_sorts_levels_by_class_and_places_no_bin_that_it_never_met():
    bins = np.zeros((40, 4), np.uint8)
    bins[:, 3] = np.arange(40) % 4
    labels = (bins[:, 3] % 2).astype(np.int64)
    ((_, column, *sets),) = grown(bins, labels, np.ones(40)).splits
    assert (column, sorted(map(members, sets))) == (3, [[0, 2], [1, 3]])
    bins[:, 0], bins[:, 3] = 10 + 11 * labels, 0
    ((_, column, *sets),) = grown(bins, labels, np.ones(40)).splits
    assert (column, *map(members, sets)) == (0, list(range(16)), list(range(16, GAP)))


@pytest.mark.parametrize("at_random", [False, True])
def test_grow_tree_keeps_to_its_limits(random, at_random):
    rows = binned(random, 300), random.integers(5, size=300), np.ones(300)
    assert len(grown(*rows, 7, at_random).splits) == 7
    assert len(grown(*rows, 300, at_random, depth=2).splits) == 3
    tree = grown(*rows, 300, at_random, least=25)
    sizes = tree.count(tree.cells(rows[0]), *rows[1:], 5).sum(axis=1)
    assert sizes[tree.splits[:, 0]].min() >= 25
    assert sizes.min() >= 1


def plain_find_cells(bins, forest):
    out = np.arange(forest.n_trees)[:, None].repeat(len(bins), axis=1)
    for s, (node, column, *sets) in enumerate(forest.splits):
        for side, bits in enumerate(sets):
            goes = (out == node) & np.isin(bins[:, column], members(bits))
            out[goes] = forest.n_trees + 2 * s + side
    return out


@pytest.mark.parametrize("n_rows", ROWS)
def test_find_cells(random, n_rows):
    forest, bins = some_forest(random), binned(random, n_rows)
    bins[random.random(bins.shape) < 0.1] = GAP
    bins[random.random(bins.shape) < 0.1] = WITHHELD
    with output(3, n_rows, dtype=np.int64) as out:
        find_cells(bins, forest.nodes, out)
    assert (out == plain_find_cells(bins, forest)).all()


def plain_count_cells(cells, labels, weights, parents, n_classes):
    counts = np.zeros((len(parents), n_classes))
    for (_, i), node in np.ndenumerate(cells):
        counts[node, labels[i]] += weights[i]
        while node != (node := parents[node]):
            counts[node, labels[i]] += weights[i]
    return counts


def test_count_cells(random):
    forest, labels, weights = some_forest(random), random.integers(4, size=50), random.random(50)
    cells = forest.cells(binned(random, 50))
    with output(len(forest.parents), 4, start=0) as out:
        count_cells(cells, labels, weights, forest.parents, out)
    close(out, plain_count_cells(cells, labels, weights, forest.parents, 4))


def plain_smooth_cells(counts, parents, shares):
    found, alphas = np.tile(shares, (3, len(counts), 1)), ALPHAS[:, None]
    for node in np.flatnonzero(parents != np.arange(len(parents))):
        found[:, node] = counts[node] + alphas * found[:, parents[node]]
        found[:, node] /= counts[node].sum() + alphas
    ratios = np.divide(found, shares, out=np.ones_like(found), where=shares > 0)
    return (ratios + FLOOR) / (1 + FLOOR)


def test_smooth_cells(random):
    parents, shares = some_forest(random).parents, np.array([0.2, 0.0, 0.8])
    counts = random.poisson(1, (len(parents), 3)) * shares
    with output(3, *counts.shape) as out:
        smooth_cells(counts, parents, shares, ALPHAS, out)
    close(out, plain_smooth_cells(counts, parents, shares))


def plain_hold_out(parents, shares, cells, labels, weights, groups, row):
    counts = plain_count_cells(cells, labels, weights * (groups != groups[row]), parents, 3)
    return plain_smooth_cells(counts, parents, shares)[:, cells[0, row]]


def test_hold_out(random):
    tree, labels, weights = some_forest(random, 1), random.integers(3, size=60), random.random(60)
    cells, groups = tree.cells(binned(random, 60)), np.sort(random.integers(30, size=60))
    counts, shares = tree.count(cells, labels, weights, 3), np.array([0.2, 0.3, 0.5])
    rows, slots = np.flatnonzero(groups < 15), np.where(np.arange(60) % 2, np.arange(60) // 2, -1)
    before, known = counts.copy(), (labels, weights, groups)
    with output(60, start=1) as fits, output(30, 3, 3, start=2) as out:
        hold_out(counts, tree.parents, shares, ALPHAS, cells[0], *known, rows, slots, fits, out)
    close(counts, before)
    for row in rows:
        ratios, own = plain_hold_out(tree.parents, shares, cells, *known, row), labels[row]
        close(fits[row], 1 + (ratios[0, own] * (1 + FLOOR) - FLOOR) * shares[own])
        if row % 2:
            close(out[row // 2], 2 * ratios)
    assert (fits[len(rows) :] == 1).all()


def plain_add_cells(cells, table):
    return table[cells].sum(axis=0).T


@pytest.mark.parametrize("n_classes", [1, 2, 8, 19])
@pytest.mark.parametrize("n_rows", ROWS)
def test_add_cells(random, n_rows, n_classes):
    cells, table = random.integers(20, size=(3, n_rows)), random.normal(size=(20, n_classes))
    with output(n_classes, n_rows) as out:
        add_cells(cells, table, out)
    close(out, plain_add_cells(cells, table))


def plain_sum_residuals(tree, cells, labels, weights, posteriors):
    reaches = np.zeros((len(tree.parents), len(cells)))
    for nodes in tree.paths(cells):
        reaches[nodes, np.arange(len(cells))] = weights
    slopes = np.eye(posteriors.shape[1])[labels] - posteriors
    return np.stack([reaches @ slopes, reaches @ (posteriors * (1 - posteriors))], axis=2)


def test_sum_residuals(random):
    bins, labels, weights = binned(random, 200), random.integers(3, size=200), random.random(200)
    tree, posteriors = grown(bins, labels, weights), random.dirichlet(np.ones(3), 200)
    (cells,) = tree.cells(bins)
    with output(len(tree.parents), 3, 2, start=0) as out:
        sum_residuals(cells, labels, weights, posteriors, tree.parents, out)
    close(out, plain_sum_residuals(tree, cells, labels, weights, posteriors))
