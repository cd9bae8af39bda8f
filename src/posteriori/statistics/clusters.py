"""Dividing each class among centres."""

from collections.abc import Iterator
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

ROWS_PER_CENTRE = 8  # On average. With fewer, a cluster is mostly its smoothing.
# The mean of fewer rows than this would come close to revealing them.
FEWEST_ROWS = 5
_ROUNDS = 3  # Of k-means. The clusters only divide the rows, and need not converge.
# Rounded data have exact ties. A slight preference for earlier centres settles them the same
# way in any units.
_TIE_BREAK = 1e-5


def members(groups: Array, n_groups: int) -> Iterator[Array]:
    """The rows of each group in turn."""
    order = np.argsort(groups.astype(np.uint16 if n_groups < 2**16 else np.int64), kind="stable")
    return iter(np.split(order, np.bincount(groups, minlength=n_groups).cumsum()[:-1]))


def nearest(rows: Array, centres: Array) -> Array:
    """The closest centre to each row, over its observed cells."""
    closeness, out = np.empty((len(centres), len(rows))), np.zeros(len(rows), np.int64)
    if len(centres) > 1:
        zeros, ones = np.zeros(len(centres)), np.ones(centres.shape)
        diagonal_distances(rows, centres, ones, True, -1.0, zeros, closeness)
        most_probable(closeness, -_TIE_BREAK * np.arange(len(centres)), out)
    return out


def assign(rows: Array, classes: Array, centres: Array, owners: Array, n_classes: int) -> Array:
    """The closest centre among those of each row's class. Every class owns at least one."""
    if len(centres) == n_classes:
        return classes
    bounds, out = np.searchsorted(owners, np.arange(n_classes + 1)), np.empty(len(rows), np.int64)
    for k, chosen in enumerate(members(classes, n_classes)):
        out[chosen] = bounds[k] + nearest(rows[chosen], centres[bounds[k] : bounds[k + 1]])
    return out


def k_means(rows: Array, most: int, random: np.random.Generator) -> Array:
    """At most `most` centres, each the nearest to at least `FEWEST_ROWS` of these rows."""
    count = min(most, len(rows) // ROWS_PER_CENTRE)
    if count < 2:
        return np.zeros((1, rows.shape[1]))  # A lone centre takes every row, wherever it is.
    seen = rows == rows
    filled = rows if seen.all() else np.where(seen, rows, np.nansum(rows, 0) / seen.sum(0).clip(1))
    centres = filled[random.choice(len(rows), count, replace=False)]
    for _ in range(_ROUNDS):
        closest, sums = nearest(rows, centres), np.zeros(centres.shape)
        add_dense(filled, closest, UNWEIGHTED, sums)
        sizes = np.bincount(closest, minlength=len(centres))
        kept = sizes >= FEWEST_ROWS
        centres = sums[kept] / sizes[kept, None]
    # Dropping a centre only adds rows to the others.
    return centres[np.bincount(nearest(rows, centres), minlength=len(centres)) >= FEWEST_ROWS]


def centres_by_class(
    rows: Array, labels: Array, n_classes: int, most: int, seed: int
) -> tuple[Array, Array]:
    """Return up to `most` centres for each class, and the class that owns each."""
    if most == 1:
        return np.zeros((n_classes, rows.shape[1])), np.arange(n_classes)
    random = np.random.default_rng(seed)
    by_class = [k_means(rows[own], most, random) for own in members(labels, n_classes)]
    return np.vstack(by_class), np.arange(n_classes).repeat(list(map(len, by_class)))


def regrouped(moments: Moments, targets: Array, n_groups: int) -> Moments:
    """With each group's rows in the group that is its target."""
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    layers = []
    for rank in range(ranks.max() + 1):
        chosen = order[ranks == rank]
        layer = moments.take(chosen).placed(targets[chosen], n_groups)
        if moments.structure is Structure.SHARED and rank:  # The shared scatter counts once.
            layer = replace(layer, scatter=layer.scatter.scaled(np.zeros((1, 1))))
        layers.append(layer)
    return reduce(add, layers)


def restructured(moments: Moments, structure: Structure) -> Moments:
    """In another structure, assuming what the given one assumed."""
    scatter = moments.scatter
    if structure is Structure.DIAGONAL:
        scatter = Diagonal(scatter.diagonals())
    elif isinstance(scatter, Diagonal):
        scatter = Dense((scatter.pooled() if structure is Structure.SHARED else scatter).dense())
    if structure is Structure.SHARED:
        scatter = scatter.pooled()
    elif moments.structure is Structure.SHARED:
        scatter = scatter.scaled(np.sqrt(moments.counts * reciprocal(moments.counts.sum(axis=0))))
    return replace(moments, structure=structure, scatter=scatter)
