"""Merging self-tuned models, whose settings and components differ.

Each stays whole, as a site of a mixture. A site is pooled into another, giving it only the
statistics that carry over, if it adds little of its own or there are too many.
"""

import warnings
from dataclasses import replace
from itertools import combinations
from typing import Any, cast

from posteriori.model.model import Model
from posteriori.model.site_distance import distance
from posteriori.model.sites import Sites, aligned
from posteriori.model.tuned import TunedModel

# Past the first number only unlike sites are kept apart, and only while there are bytes for them.
_FEW_SITES, _MOST_SITES, _MOST_BYTES = 4, 16, 2**23
_MINOR = 1 / 3  # Of another site's rows.
FEW_ROWS = 100  # Settings chosen on fewer are not worth keeping beside a like site's.
_POOLED = (
    "Small or surplus models were pooled, which keeps only part of what they learned. With "
    "keep_rows=True (--keep-rows), merging equals one fit on all the rows."
)


def merge_tuned(first: Model, second: Model) -> Model:
    sites = aligned(cast(list[TunedModel], [*first.sites, *second.sites]))
    sites = [site for site in sites if site.weights.any()]
    while len(sites) > 1:
        costs = {(a, b): _cost(sites[a], sites[b]) for a, b in combinations(range(len(sites)), 2)}
        a, b = min(costs, key=costs.__getitem__)
        if costs[a, b] and _may_keep(sites, sites[a], sites[b]):
            break
        warnings.warn(_POOLED, stacklevel=4)
        sites[a] = _pooled(sites[a], sites.pop(b))
    merged: Model = Sites.of(sites)
    return replace(merged, specification=first.specification, schema=first.schema)


def _may_keep(sites: list[TunedModel], *closest: TunedModel) -> bool:
    if len(sites) <= _FEW_SITES:
        return True
    size = _bytes([view.state() for site in sites for view in site.blocks])
    return len(sites) <= _MOST_SITES and size <= _MOST_BYTES and distance(*closest) > 0


def _bytes(stored: Any) -> int:
    if isinstance(stored, dict | list | tuple):
        return sum(map(_bytes, stored.values() if isinstance(stored, dict) else stored))
    return getattr(stored, "nbytes", 0)


def _cost(first: TunedModel, second: TunedModel) -> float:
    """Of pooling them, as in Ward's method; 0 where that is better than keeping both."""
    shift, rows = distance(first, second), (first.weights.sum(), second.weights.sum())
    fewer, more = sorted([first.tuned_on, second.tuned_on])
    if not shift and (fewer < max(_MINOR * more, FEW_ROWS) or _have_other_classes(first, second)):
        return 0.0
    return float((shift + 0.01) * rows[0] * rows[1] / sum(rows))


def _have_other_classes(first: TunedModel, second: TunedModel) -> bool:
    """Then neither has learned to tell its classes from the other's."""
    pairs = (first.weights, second.weights), (second.weights, first.weights)
    return any(ours[theirs == 0].sum() > 0.2 * ours.sum() for ours, theirs in pairs)


def _pooled(first: TunedModel, second: TunedModel) -> TunedModel:
    """Return the structure of the one that was tuned on more rows, with the statistics of both."""
    if second.tuned_on > first.tuned_on:
        first, second = second, first
    weights = first.weights + second.weights
    # A view that cannot take the other's rows loses weight, as far as those are unlike its own.
    if second.weights[first.weights == 0].any():
        unlike_share = 1.0
    elif distance(first, second):
        unlike_share = second.weights.sum() / weights.sum()
    else:
        unlike_share = 0.0
    return replace(
        first,
        blocks=tuple(view.pooled_with(second.blocks, unlike_share) for view in first.blocks),
        sizes=first.sizes + second.sizes,
        weights=weights,
        extent=first.extent + second.extent,
    )
