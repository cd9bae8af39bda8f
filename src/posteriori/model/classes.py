"""Reading which classes a user wants to keep or rename."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from posteriori.model.blocks.base import listing
from posteriori.model.model import Model
from posteriori.tables.batch import Array
from posteriori.tables.labels import encode_labels
from posteriori.tables.levels import locate


def chosen_classes(model: Model, given: Any) -> tuple[Array, Array]:
    """Return the positions of the classes that stay, and their labels, in the order of those."""
    if isinstance(given, str) or not np.iterable(given):
        raise ValueError(f"Give a list of classes to keep, or a dict of new names, not {given!r}.")
    named = np.fromiter(given, object)
    positions = np.array([locate(model.classes, named[[i]])[0] for i in range(len(named))], int)
    if (positions < 0).any():
        raise ValueError(
            f"The model has no class {listing(named[positions < 0])}. "
            f"Its classes are {listing(model.classes, 20)}."
        )
    if not isinstance(given, Mapping):
        kept = np.unique(positions)
        if not model.weights[kept].any():
            raise ValueError("Keep at least one class that has rows.")
        return kept, model.classes[kept]

    names = model.classes.tolist()
    for position, name in zip(positions, given.values(), strict=True):
        names[position] = name
    if any(isinstance(name, str) for name in names):
        names = list(map(str, names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two classes cannot both be called {listing(repeated)}.")
    codes, labels = encode_labels(names)
    return np.argsort(codes), labels[np.sort(codes)]
