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

_SITES_ALWAYS_ALLOWED = 4
# Beyond that many, only unlike sites are kept apart, and only within these two bounds.
_MOST_SITES = 16
_MAX_BYTES_OF_SITES = 2**23  # Of all the sites' arrays: 8 MB.
# A site is not worth keeping beside a like one if it was tuned on fewer rows than this...
MIN_ROWS_FOR_A_SITE = 100
# ...or on less than this share of the other's.
_LEAST_SHARE_OF_ROWS = 1 / 3
# Two sites have other classes if this share of the rows of one is in classes that the other lacks.
_MOST_SHARE_OF_OWN_CLASSES = 0.2
# Added to every distance, so that among like sites the smallest are pooled first.
_BASE_DISTANCE = 0.01
_POOLING_WARNING = (
    "Small or surplus models were pooled, which keeps only part of what they learned. With "
    "keep_rows=True (--keep-rows), merging equals one fit on all the rows."
)


def merge_tuned(first: Model, second: Model) -> Model:
    """Return a mixture of the sites of both, after pooling any that are not worth keeping apart."""
    sites = aligned(cast(list[TunedModel], [*first.sites, *second.sites]))
    sites = [site for site in sites if site.weights.any()]
    while len(sites) > 1:
        pairs = combinations(range(len(sites)), 2)
        costs = {(a, b): _pooling_cost(sites[a], sites[b]) for a, b in pairs}
        a, b = min(costs, key=lambda pair: costs[pair])
        if costs[a, b] > 0 and _may_keep_all(sites, closest=(sites[a], sites[b])):
            break
        warnings.warn(_POOLING_WARNING, stacklevel=4)
        sites[a] = _pooled(sites[a], sites[b])
        del sites[b]
    merged: Model = Sites.of(sites)
    return replace(merged, specification=first.specification, schema=first.schema)


def _may_keep_all(sites: list[TunedModel], closest: tuple[TunedModel, TunedModel]) -> bool:
    """Return whether there are few enough sites, given the two that are cheapest to pool."""
    if len(sites) <= _SITES_ALWAYS_ALLOWED:
        return True
    n_bytes = _count_bytes([view.state() for site in sites for view in site.blocks])
    return len(sites) <= _MOST_SITES and n_bytes <= _MAX_BYTES_OF_SITES and distance(*closest) > 0


def _count_bytes(stored: Any) -> int:
    """Return the size of all the arrays within nested dicts and lists."""
    if isinstance(stored, dict):
        stored = list(stored.values())
    if isinstance(stored, list | tuple):
        return sum(map(_count_bytes, stored))
    return getattr(stored, "nbytes", 0)


def _pooling_cost(first: TunedModel, second: TunedModel) -> float:
    """Return the cost of pooling two sites, or 0 if that is better than keeping both.

    As in Ward's method, it is their squared distance times mn / (m + n), for sizes m and n.
    """
    apart = distance(first, second)
    if apart == 0 and (_one_is_minor(first, second) or _have_other_classes(first, second)):
        return 0.0
    m = first.weights.sum()
    n = second.weights.sum()
    return float((apart + _BASE_DISTANCE) * m * n / (m + n))


def _one_is_minor(first: TunedModel, second: TunedModel) -> bool:
    """Return whether one of the sites was tuned on too few rows to add much to the other."""
    fewer, more = sorted([first.tuned_on, second.tuned_on])
    return fewer < max(_LEAST_SHARE_OF_ROWS * more, MIN_ROWS_FOR_A_SITE)


def _have_other_classes(first: TunedModel, second: TunedModel) -> bool:
    """Return whether much of one site is in classes that the other lacks.

    Neither has then learned to tell its own classes from the other's, but a pooled site can.
    """
    for site, other in ((first, second), (second, first)):
        in_own_classes = site.weights[other.weights == 0].sum()
        if in_own_classes > _MOST_SHARE_OF_OWN_CLASSES * site.weights.sum():
            return True
    return False


def _pooled(first: TunedModel, second: TunedModel) -> TunedModel:
    """Return the structure of the one that was tuned on more rows, with the statistics of both."""
    if second.tuned_on > first.tuned_on:
        first, second = second, first
    weights = first.weights + second.weights
    # A view that cannot take the other's rows loses weight, as far as those are unlike its own.
    brings_new_classes = second.weights[first.weights == 0].any()
    if brings_new_classes:
        unlike_share = 1.0
    elif distance(first, second) > 0:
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
