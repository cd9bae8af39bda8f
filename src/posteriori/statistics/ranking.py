"""Putting the many levels of a code in order by their classes, so that trees can cut them."""

from typing import NamedTuple

import numpy as np

from posteriori.kernels.binning import GAP
from posteriori.kernels.compiler import Array

_RANK_PSEUDO_ROWS = 10.0  # They draw a rare level toward the middle of the order.
_RANKING_FOLDS = 5  # A row's bin then rests on most of its level's other rows.


class Ranking(NamedTuple):
    level_bins: Array  # (levels,): `GAP` for a level without rows.
    # (rows,): what the bin of each row's level would be without the row's fold. Trees that grew on
    # the levels' own bins would find each rare level's labels in them.
    row_bins: Array


def rank_levels(
    codes: Array,
    n_levels: int,
    labels: Array,
    weights: Array,
    n_classes: int,
    random: np.random.Generator,
) -> Ranking:
    """Return bins along the contrast of the classes in which the levels differ most."""
    folds = random.integers(_RANKING_FOLDS, size=len(codes))
    shape = _RANKING_FOLDS, n_levels + 1, n_classes  # The last level is that of the gaps, code -1.
    places = np.ravel_multi_index((folds, codes, labels), shape, mode="wrap")
    by_fold = np.bincount(places, weights, np.prod(shape)).reshape(shape)
    by_fold[:, -1] = 0
    counts = by_fold.sum(axis=0)
    shares = counts.sum(axis=0) / counts.sum()

    def departures(counts: Array) -> Array:
        """Return how far each level's class shares lie from those of all rows."""
        sizes = counts.sum(axis=-1, keepdims=True)
        return (counts - sizes * shares) / (sizes + _RANK_PSEUDO_ROWS)

    away = departures(counts)
    contrast = np.linalg.eigh(np.einsum("l,lj,lk->jk", counts.sum(axis=1), away, away))[1][:, -1]
    others = counts - by_fold
    row_scores = (departures(others) @ contrast)[folds, codes]
    is_known = (others.sum(axis=2) > 1e-9)[folds, codes]
    edges = np.quantile(row_scores, np.arange(1, GAP) / GAP)
    return Ranking(
        np.where(counts.any(axis=1), np.searchsorted(edges, away @ contrast), GAP)[:-1],
        np.where(is_known, np.searchsorted(edges, row_scores), GAP),
    )
