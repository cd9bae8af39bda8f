"""Lining up two vocabularies: of classes, category levels or words."""

from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch

_TRUTH = {"true": True, "false": False}


def locate(known: Array, values: Array) -> Array:
    """The position of each value in `known`, or -1.

    Files hold text where frames hold numbers, so across that divide "2" and 2 are one level.
    Two texts match only when they are equal: "1.1" is not "1.10".
    """
    if known is values or (known.dtype == values.dtype and np.array_equal(known, values)):
        return np.arange(len(known))
    if not len(known) or not len(values):
        return np.full(len(values), -1)
    ours, theirs = known.tolist(), values.tolist()
    if isinstance(ours[0], str) != isinstance(theirs[0], str):
        ours, theirs = list(map(_as_number, ours)), list(map(_as_number, theirs))
    position = {value: index for index, value in enumerate(ours)}
    return np.array([position.get(value, -1) for value in theirs])


def groups_of(batch: Batch, classes: Array) -> Array:
    """The position of each row's label in `classes`; -1 if it is not there, or there is none."""
    if batch.labels is None:
        return np.full(len(batch), -1)
    return locate(classes, batch.labels.classes)[batch.labels.codes]


def unite(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The sorted union of two sorted vocabularies, and where the entries of each are in it."""
    found = locate(first, second)
    new = found < 0
    if not new.any():
        return first, np.arange(len(first)), found
    joined = _join(first, second[new])
    order = np.argsort(joined, kind="stable")
    rank = np.argsort(order)
    found[new] = np.arange(len(first), len(joined))
    return joined[order], rank[: len(first)], rank[found]


def _join(first: Array, new: Array) -> Array:
    """Both in one array, in the type of the first where the new values allow it."""
    if not len(first):
        return new
    if isinstance(first[0], str) == isinstance(new[0], str):
        return np.concatenate([first, new])
    values = first.tolist() + new.tolist()
    numbers = list(map(_as_number, values))
    if isinstance(first[0], str) or any(isinstance(number, str) for number in numbers):
        return np.array([str(value) for value in values], dtype=object)
    return np.array(numbers)


def _as_number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    for parse in (int, float):
        try:
            return parse(value)
        except ValueError:
            continue
    return _TRUTH.get(value.lower(), value)
