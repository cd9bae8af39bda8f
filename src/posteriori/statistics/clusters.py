"""Dividing each class among centres, and moving moments from one division to another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from posteriori.kernels.bayes import most_probable
from posteriori.kernels.compiler import UNWEIGHTED, Array
from posteriori.kernels.counts import add_dense
from posteriori.kernels.distances import diagonal_distances
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import Dense, Diagonal, reciprocal

ROWS_PER_CENTRE = 8  # The least on average. With fewer, a cluster is mostly its smoothing.
# The mean of fewer rows than this would come close to revealing them.
_MIN_CLUSTER_ROWS = 5
_K_MEANS_ROUNDS = 3  # The clusters only divide the rows, and need not converge.
# Rounded data have exact ties. A slight preference for earlier centres settles them the same
# way in any units.
_TIE_BREAK = 1e-5


def centres_by_class(
    rows: Array, labels: Array, n_classes: int, most: int, seed: int
) -> tuple[Array, Array]:
    """Return up to `most` centres for each class, and the class that owns each."""
    if most == 1:
        return np.zeros((n_classes, rows.shape[1])), np.arange(n_classes)
    random = np.random.default_rng(seed)
    by_class = [k_means(rows[own], most, random) for own in _rows_by_class(labels, n_classes)]
    return np.vstack(by_class), owners_of(by_class)


def owners_of(by_class: Sequence[Array]) -> Array:
    """Return the class of each item, once the items of all classes are concatenated."""
    return np.arange(len(by_class)).repeat([len(items) for items in by_class])


def k_means(rows: Array, most: int, random: np.random.Generator) -> Array:
    """Return at most `most` centres, by Lloyd's algorithm from a start at random rows.

    A centre that is the nearest to under `_MIN_CLUSTER_ROWS` of the rows is dropped.
    """
    n_centres = min(most, len(rows) // ROWS_PER_CENTRE)
    if n_centres < 2:
        return np.zeros((1, rows.shape[1]))  # A lone centre takes every row, wherever it is.
    filled = _filled_with_means(rows)
    centres = filled[random.choice(len(rows), n_centres, replace=False)]
    for _ in range(_K_MEANS_ROUNDS):
        closest = nearest(rows, centres)
        sums = np.zeros(centres.shape)
        add_dense(filled, closest, UNWEIGHTED, sums)
        sizes = np.bincount(closest, minlength=len(centres))
        is_kept = sizes >= _MIN_CLUSTER_ROWS
        centres = sums[is_kept] / sizes[is_kept, None]
    # One last check is enough, since dropping a centre only adds rows to the others.
    sizes = np.bincount(nearest(rows, centres), minlength=len(centres))
    return centres[sizes >= _MIN_CLUSTER_ROWS]


def nearest(rows: Array, centres: Array) -> Array:
    """Return the closest centre to each row, by Euclidean distance over its observed cells."""
    closest = np.zeros(len(rows), np.int64)
    n_centres = len(centres)
    if n_centres > 1:
        # With a factor of -1 on the squared distances, the closest has the highest score.
        scores = np.empty((n_centres, len(rows)))
        unit_scales = np.ones(centres.shape)
        no_offsets = np.zeros(n_centres)
        diagonal_distances(rows, centres, unit_scales, True, -1.0, no_offsets, scores)
        most_probable(scores, -_TIE_BREAK * np.arange(n_centres), closest)
    return closest


def assign(rows: Array, classes: Array, centres: Array, owners: Array, n_classes: int) -> Array:
    """Return the closest centre among those of each row's class. Every class owns at least one."""
    if len(centres) == n_classes:
        return classes
    starts = np.searchsorted(owners, np.arange(n_classes + 1))
    closest = np.empty(len(rows), np.int64)
    for k, own in enumerate(_rows_by_class(classes, n_classes)):
        own_centres = centres[starts[k] : starts[k + 1]]
        closest[own] = starts[k] + nearest(rows[own], own_centres)
    return closest


def _rows_by_class(labels: Array, n_classes: int) -> list[Array]:
    """Return the positions of the rows of each class."""
    # NumPy sorts 16-bit integers by radix, in linear time.
    key_type = np.uint16 if n_classes < 2**16 else np.int64
    order = np.argsort(labels.astype(key_type), kind="stable")
    ends = np.bincount(labels, minlength=n_classes).cumsum()
    return np.split(order, ends[:-1])


def _filled_with_means(rows: Array) -> Array:
    """Return the rows with each gap filled by its column's mean, or by 0 in an empty column."""
    is_seen = ~np.isnan(rows)
    if is_seen.all():
        return rows
    means = np.nansum(rows, axis=0) / is_seen.sum(axis=0).clip(min=1)
    return np.where(is_seen, rows, means)


def regrouped(moments: Moments, targets: Array, n_groups: int) -> Moments:
    """Return the moments of `n_groups` new groups, where old group g has joined `targets[g]`.

    Moments add two at a time. So the first group of every target makes one layer, the second groups
    make another, and so on, and the layers are added.
    """
    order = np.argsort(targets, kind="stable")
    sorted_targets = targets[order]
    rank_in_target = np.arange(len(order)) - np.searchsorted(sorted_targets, sorted_targets)
    layers = []
    for rank in range(rank_in_target.max() + 1):
        groups = order[rank_in_target == rank]
        layer = moments.take(groups).placed(targets[groups], n_groups)
        if moments.structure is Structure.SHARED and rank > 0:
            # Every layer has the whole of a shared scatter, which must count only once.
            layer = replace(layer, scatter=layer.scatter.scaled(np.zeros((1, 1))))
        layers.append(layer)
    return reduce(add, layers)


def restructured(moments: Moments, structure: Structure) -> Moments:
    """Return the moments in another structure, assuming what their own structure assumed.

    So variances alone become matrices without correlations, and a shared scatter is divided among
    the groups by their weight.
    """
    scatter = moments.scatter
    if structure is Structure.DIAGONAL:
        scatter = Diagonal(scatter.diagonals())
    elif isinstance(scatter, Diagonal):
        if structure is Structure.SHARED:
            scatter = scatter.pooled()  # First, so that only one whole matrix is made.
        scatter = Dense(scatter.dense())

    if structure is Structure.SHARED:
        scatter = scatter.pooled()
    elif moments.structure is Structure.SHARED:
        group_shares = moments.counts * reciprocal(moments.counts.sum(axis=0))
        scatter = scatter.scaled(np.sqrt(group_shares))
    return replace(moments, structure=structure, scatter=scatter)
