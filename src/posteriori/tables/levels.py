"""Lining up two vocabularies: of classes, category levels or words."""

import re
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch

_TRUTH = {"true": True, "false": False}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<whole>[0-9]{1,99})|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)"
)


def locate(known: Array, values: Array) -> Array:
    """Return the position of each value in `known`, or -1.

    Files hold text where frames hold numbers, so across that divide "2" and 2 are one level.
    Two texts match only when they are equal: "1.1" is not "1.10".
    """
    are_comparable = len(known) == len(values) and known.dtype == values.dtype
    if known is values or (are_comparable and np.array_equal(known, values)):
        return np.arange(len(known))
    if not len(known) or not len(values):
        return np.full(len(values), -1)
    wanted = values.tolist()
    position = {value: index for index, value in enumerate(known.tolist())}
    if _is_text(known) and not _is_text(values):
        # Where several texts spell a number, its own spelling comes first.
        by_value = {_as_number(text): index for text, index in reversed(position.items())}
        return np.array([position.get(str(value), by_value.get(value, -1)) for value in wanted])
    if _is_text(values) and not _is_text(known):
        wanted = list(map(_as_number, wanted))
    return np.array([position.get(value, -1) for value in wanted])


def class_indices(batch: Batch, classes: Array) -> Array:
    """Return the position of each row's label in `classes`, or -1 if it has none there."""
    if batch.labels is None:
        return np.full(len(batch), -1)
    return locate(classes, batch.labels.classes)[batch.labels.codes]


def unite(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return the sorted union of two sorted vocabularies, and where the entries of each are in it.

    Entries that differ within either one stay apart. The union has the type of the first where
    that allows it, and is otherwise text.

    >>> unite(np.array([0, 1]), np.array(["1", "1.0"], object))
    (array(['0', '1', '1.0'], dtype=object), array([0, 1]), array([1, 2]))
    """
    if len(first) and len(second) and _is_text(first) != _is_text(second):
        if _is_text(first):
            second = _spelled(second, first)
        elif (numbers := _distinct_numbers(second)) is not None:
            second = numbers
        else:
            first = _spelled(first, second)
            return _sorted_union(first, second, locate(first, second))
    found = locate(first, second)
    if (found >= 0).all():
        return first, np.arange(len(first)), found
    return _sorted_union(first, second, found)


def _sorted_union(first: Array, second: Array, found: Array) -> tuple[Array, Array, Array]:
    """Return what `unite` does, given the position in `first` of each entry of `second`, or -1."""
    is_new = found < 0
    new = second[is_new]
    if not len(first):
        joined = new
    elif not len(new):
        joined = first
    else:
        joined = np.concatenate([first, new])
    if first.dtype != new.dtype and joined.dtype.kind == "f":
        joined = _exactly(first.tolist() + new.tolist(), joined)
    found[is_new] = np.arange(len(first), len(joined))
    order = np.argsort(joined, kind="stable")
    rank = np.argsort(order)
    return joined[order], rank[: len(first)], rank[found]


def _is_text(values: Array) -> bool:
    return isinstance(values[0], str)


def _spelled(numbers: Array, texts: Array) -> Array:
    """Return numbers as text, spelled as among `texts` where they are there."""
    pairs = zip(numbers.tolist(), locate(texts, numbers), strict=True)
    return np.array([str(number if at < 0 else texts[at]) for number, at in pairs], object)


def _distinct_numbers(texts: Array) -> Array | None:
    """Return texts as numbers, or None if one is no number or two are the same number."""
    numbers = list(map(_as_number, texts.tolist()))
    if any(isinstance(number, str) for number in numbers) or len(set(numbers)) < len(numbers):
        return None
    return _exactly(numbers, np.array(numbers))


def _exactly(numbers: list[Any], array: Array) -> Array:
    """Return the array of these numbers, or them as objects if floats rounded a large integer."""
    return array if array.tolist() == numbers else np.array(numbers, object)


def _as_number(value: Any) -> Any:
    """Return the number or truth value that a text spells, and any other value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if number := _NUMBER.fullmatch(text):
        return int(text) if number["whole"] else float(text)
    return _TRUTH.get(text, value)
