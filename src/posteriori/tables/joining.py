"""Several batches as one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Bag, Batch, Categories, Labels, Numbers
from posteriori.tables.columns.factors import recode
from posteriori.tables.levels import unite
from posteriori.tables.numbers import Sparse


def concatenate(batches: Iterable[Batch]) -> Batch:
    """The rows of one or more batches of a schema, in order, over united vocabularies.

    Numbers become a dense float64 array unless all are sparse. Absent weights count as 1,
    and rows without a group, among rows that have one, each get their own.
    """
    parts = list(batches)
    if not parts:
        raise ValueError("There are no batches to join.")
    numeric = _numbers([part.numeric for part in parts])
    codes = np.empty((numeric.shape[0], len(parts[0].categorical.levels)), np.int32, order="F")
    levels = []
    for j in range(codes.shape[1]):
        columns = [(part.categorical.codes[:, j], part.categorical.levels[j]) for part in parts]
        codes[:, j], united = _coded(columns)
        levels.append(united)
    text = tuple(map(_bags, zip(*(part.text for part in parts), strict=True)))
    labelled = [part.labels for part in parts if part.labels is not None]
    if 0 < len(labelled) < len(parts):
        raise ValueError("Batches with labels cannot be joined to batches without.")
    labels = Labels(*_coded(labelled)) if labelled else None
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
        )
    categories = Categories(codes, tuple(levels))
    return Batch(numeric, categories, text, labels, weights, parts[0].start, _groups(parts))


def compact(batch: Batch) -> Batch:
    """A copy that shares no memory with its source, and keeps only the levels and words in use."""
    codes, levels = np.array(batch.categorical.codes, np.int32, order="F"), []
    for j, known in enumerate(batch.categorical.levels):
        used = np.bincount(codes[:, j] + 1, minlength=len(known) + 1)[1:] > 0
        codes[:, j] = recode(codes[:, j], used.cumsum() - 1)
        levels.append(known[used])
    text = []
    for counts, words in batch.text:
        present = np.unique(counts.indices)
        text.append(Bag(counts[:, present], words[present]))
    labels = batch.labels and Labels(batch.labels.codes.copy(), batch.labels.classes)
    weights = None if batch.weights is None else batch.weights.copy()
    numeric, categories = _numbers([batch.numeric]), Categories(codes, tuple(levels))
    return Batch(numeric, categories, tuple(text), labels, weights, batch.start, _groups([batch]))


def _groups(parts: Sequence[Batch]) -> Array | None:
    given = [part.groups for part in parts if part.groups is not None]
    if not given:
        return None
    known = np.concatenate(given)
    grouped = np.repeat([part.groups is not None for part in parts], list(map(len, parts)))
    keys = np.empty(len(grouped), np.int64)
    keys[grouped] = known
    if spare := len(keys) - len(known):
        lowest = np.iinfo(np.int64).min + np.arange(len(keys))
        keys[~grouped] = np.setdiff1d(lowest, known)[:spare]
    return keys


def _numbers(parts: Sequence[Any]) -> Numbers:
    if all(isinstance(part, Sparse) for part in parts):
        from scipy.sparse import vstack

        return Sparse(vstack([part.matrix for part in parts], format="csr"))
    return np.concatenate([np.asarray(part) for part in parts], dtype=np.float64)


def _union(vocabularies: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The sorted union, and where each vocabulary's entries are in it."""
    filled = [each for each in vocabularies if len(each)]
    if len({(each.dtype, isinstance(each[0], str)) for each in filled}) == 1:
        united, found = np.unique(np.concatenate(filled), return_inverse=True)
        return united, np.split(found, np.cumsum([len(each) for each in vocabularies[:-1]]))
    united, places = vocabularies[0][:0], list[Array]()
    for each in vocabularies:
        order = np.argsort(each)
        united, moved, added = unite(united, each[order])
        places = [*(moved[place] for place in places), added[np.argsort(order)]]
    return united, places


def _coded(columns: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    united, places = _union([levels for _, levels in columns])
    moved = [recode(codes, place) for (codes, _), place in zip(columns, places, strict=True)]
    return np.concatenate(moved), united


def _bags(bags: Sequence[Bag]) -> Bag:
    from scipy.sparse import csr_array, vstack

    words, places = _union([bag.words for bag in bags])
    moved = [
        csr_array(
            (counts.data, place[counts.indices], counts.indptr), shape=(counts.shape[0], len(words))
        )
        for (counts, _), place in zip(bags, places, strict=True)
    ]
    return Bag(vstack(moved, format="csr"), words)
