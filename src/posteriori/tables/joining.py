"""Several batches as one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Bag, Batch, Categories, Labels, Numbers
from posteriori.tables.columns.factors import count_levels, recode
from posteriori.tables.levels import unite
from posteriori.tables.numbers import Sparse


def concatenate(batches: Iterable[Batch]) -> Batch:
    """Return the rows of one or more batches of a schema, in order, over united vocabularies.

    Numbers become a dense float64 array unless all are sparse. Absent weights count as 1,
    and rows without a group, among rows that have one, each get their own.
    """
    parts = list(batches)
    if not parts:
        raise ValueError("There are no batches to join.")
    bags_by_column = zip(*(part.text for part in parts), strict=True)
    return Batch(
        numeric=_join_numbers([part.numeric for part in parts]),
        categorical=_join_categories([part.categorical for part in parts]),
        text=tuple(_join_bags(bags) for bags in bags_by_column),
        labels=_join_labels(parts),
        weights=_join_weights(parts),
        start=parts[0].start,
        groups=_join_groups(parts),
    )


def compact(batch: Batch) -> Batch:
    """Return a copy that shares no memory with the batch, with only the levels and words in use."""
    labels = batch.labels
    return Batch(
        numeric=_join_numbers([batch.numeric]),
        categorical=_used_levels(batch.categorical),
        text=tuple(_used_words(bag) for bag in batch.text),
        labels=None if labels is None else Labels(labels.codes.copy(), labels.classes),
        weights=None if batch.weights is None else batch.weights.copy(),
        start=batch.start,
        groups=_join_groups([batch]),
    )


def _used_levels(categories: Categories) -> Categories:
    codes = np.array(categories.codes, np.int32, order="F")
    used_levels = []
    for j, levels in enumerate(categories.levels):
        is_used = count_levels(codes[:, j], len(levels)) > 0
        codes[:, j] = recode(codes[:, j], is_used.cumsum() - 1)
        used_levels.append(levels[is_used])
    return Categories(codes, tuple(used_levels))


def _used_words(bag: Bag) -> Bag:
    used = np.unique(bag.counts.indices)
    return Bag(bag.counts[:, used], bag.words[used])


def _join_categories(parts: Sequence[Categories]) -> Categories:
    n_rows = sum(len(part.codes) for part in parts)
    n_columns = len(parts[0].levels)
    codes = np.empty((n_rows, n_columns), np.int32, order="F")
    levels = []
    for j in range(n_columns):
        codes[:, j], united = _join_coded([(part.codes[:, j], part.levels[j]) for part in parts])
        levels.append(united)
    return Categories(codes, tuple(levels))


def _join_labels(parts: Sequence[Batch]) -> Labels | None:
    given = [part.labels for part in parts if part.labels is not None]
    if not given:
        return None
    if len(given) < len(parts):
        raise ValueError("Batches with labels cannot be joined to batches without.")
    return Labels(*_join_coded(given))


def _join_weights(parts: Sequence[Batch]) -> Array | None:
    if all(part.weights is None for part in parts):
        return None
    return np.concatenate(
        [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
    )


def _join_groups(parts: Sequence[Batch]) -> Array | None:
    given = [part.groups for part in parts if part.groups is not None]
    if not given:
        return None
    given_keys = np.concatenate(given)
    has_group = np.repeat([part.groups is not None for part in parts], list(map(len, parts)))
    keys = np.empty(len(has_group), np.int64)
    keys[has_group] = given_keys
    n_without = len(keys) - len(given_keys)
    if n_without:  # Each gets one of the lowest integers that no other row has.
        lowest = np.iinfo(np.int64).min + np.arange(len(keys))
        keys[~has_group] = np.setdiff1d(lowest, given_keys)[:n_without]
    return keys


def _join_numbers(parts: Sequence[Any]) -> Numbers:
    if all(isinstance(part, Sparse) for part in parts):
        from scipy.sparse import vstack

        return Sparse(vstack([part.matrix for part in parts], format="csr"))
    return np.concatenate([np.asarray(part) for part in parts], dtype=np.float64)


def _union(vocabularies: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return the sorted union, and where each vocabulary's entries are in it."""
    types = {(each.dtype, isinstance(each[0], str)) for each in vocabularies if len(each)}
    if len(types) == 1:
        entries = np.concatenate([each for each in vocabularies if len(each)])
        united, found = np.unique(entries, return_inverse=True)
        ends = np.cumsum([len(each) for each in vocabularies])
        return united, np.split(found, ends[:-1])
    # Numbers meet text, so `unite` adds one vocabulary at a time.
    united = vocabularies[0][:0]
    places: list[Array] = []
    for each in vocabularies:
        order = np.argsort(each)
        united, moved, added = unite(united, each[order])
        places = [moved[place] for place in places]
        places.append(added[np.argsort(order)])
    return united, places


def _join_coded(columns: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the codes and levels of one column, given those of its parts."""
    united, places = _union([levels for _, levels in columns])
    moved = [recode(codes, place) for (codes, _), place in zip(columns, places, strict=True)]
    return np.concatenate(moved), united


def _join_bags(bags: Sequence[Bag]) -> Bag:
    from scipy.sparse import csr_array, vstack

    words, places = _union([bag.words for bag in bags])
    moved = []
    for (counts, _), place in zip(bags, places, strict=True):
        shape = (counts.shape[0], len(words))
        moved.append(csr_array((counts.data, place[counts.indices], counts.indptr), shape=shape))
    return Bag(vstack(moved, format="csr"), words)
