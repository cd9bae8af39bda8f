"""Reading which classes a user wants to keep or rename."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from posteriori.model.model import Model
from posteriori.model.rule import MOST_CLASSES_LISTED
from posteriori.model.wording import listing
from posteriori.tables.batch import Array
from posteriori.tables.labels import encode_labels
from posteriori.tables.levels import locate


def chosen_classes(model: Model, given: Any) -> tuple[Array, Array]:
    """Return the positions of the classes that stay, and their labels, in the labels' order.

    `given` is a list of the classes to keep, or a mapping from some classes to new names.
    """
    if isinstance(given, str) or not np.iterable(given):
        raise ValueError(f"Give a list of classes to keep, or a dict of new names, not {given!r}.")
    positions = _positions(model.classes, np.fromiter(given, object))
    if isinstance(given, Mapping):
        return _renamed(model.classes, positions, given.values())
    kept = np.unique(positions)
    if not model.weights[kept].any():
        raise ValueError("Keep at least one class that has rows.")
    return kept, model.classes[kept]


def _positions(classes: Array, labels: Array) -> Array:
    """Return the position of each label, or raise `ValueError` if one is not a class."""
    # They are looked up one at a time, since they may be of mixed types.
    positions = np.array([locate(classes, labels[[i]])[0] for i in range(len(labels))], int)
    if (positions < 0).any():
        raise ValueError(
            f"The model has no class {listing(labels[positions < 0])}. "
            f"Its classes are {listing(classes, MOST_CLASSES_LISTED)}."
        )
    return positions


def _renamed(classes: Array, positions: Array, new_names: Iterable[Any]) -> tuple[Array, Array]:
    """Return the order that sorts the classes once some have new names, and the sorted names."""
    names = classes.tolist()
    for position, name in zip(positions, new_names, strict=True):
        names[position] = name
    if any(isinstance(name, str) for name in names):  # Text and numbers cannot be sorted together.
        names = [str(name) for name in names]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Two classes cannot both be called {listing(repeated)}.")
    codes, labels = encode_labels(names)
    return np.argsort(codes), labels[np.sort(codes)]
