"""Reading stored state. Kernels check no bounds, so every shape, type and index is checked here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posteriori.tables.batch import Array

# What a part of a model stores: keys that never change, with numbers, text, arrays and more state.
Stored = dict[str, Any]


def require(condition: Any, what: str) -> None:
    """Raise `ValueError` unless the condition holds. `what` is the key that would be at fault."""
    if not condition:
        raise ValueError(f"inconsistent {what}")


class State:
    """Checked access to what was stored. A fault raises `ValueError`, and a missing key `KeyError`.

    An array's shape is given as lengths, or as names of lengths, such as "classes". A name takes
    the first length that it meets, and must then keep it, here and in every part opened afterwards.
    """

    def __init__(self, stored: Stored, lengths: Mapping[str, int] | None = None) -> None:
        self._stored = stored
        self.lengths = dict(lengths or {})

    def __contains__(self, key: str) -> bool:
        """Return whether an optional entry has a value. Its key is stored either way."""
        return self._stored[key] is not None

    def value(self, key: str, *kinds: type) -> Any:
        """Return an entry that has one of these types."""
        require(isinstance(self._stored[key], kinds), key)
        return self._stored[key]

    def number(self, key: str, least: float = 0) -> float:
        """Return a number from `least` up, short of infinity."""
        number = self.value(key, int, float)
        require(least <= number < np.inf, key)
        return float(number)

    def part(self, key: str) -> "State":
        """Return the state that is nested under a key."""
        return State(self.value(key, dict), self.lengths)

    def parts(self, key: str, length: str | None = None) -> list["State"]:
        """Return a list of nested states, whose number may be held to a named length."""
        found = self.value(key, list)
        require(length is None or self._fits(length, len(found)), key)
        return [State(each, self.lengths) for each in found]

    def floats(self, key: str, *shape: str | int, least: float = -np.inf) -> Array:
        """Return a float64 array of finite values, from `least` up."""
        array = self.array(key, *shape)
        require(array.dtype == np.float64 and np.isfinite(array).all(), key)
        require(array.min(initial=least) >= least, key)
        return array

    def integers(self, key: str, *shape: str | int, below: int = 2**63, least: int = 0) -> Array:
        """Return an int64 array of values from `least` up, and less than `below`."""
        array = self.array(key, *shape)
        require(array.dtype.kind == "i", key)
        require(((least <= array) & (array < below)).all(), key)
        return array.astype(np.int64)

    def levels(self, key: str, length: str) -> Array:
        """Return labels, categories or words: of any type, but sorted and distinct."""
        array = self.array(key, length)
        require((array[:-1] < array[1:]).all(), key)
        return array

    def array(self, key: str, *shape: str | int) -> Array:
        """Return an array of this shape, and of any type."""
        array = self.value(key, np.ndarray)
        require(array.ndim == len(shape), key)
        require(all(map(self._fits, shape, array.shape)), key)
        return array

    def _fits(self, wanted: str | int, length: int) -> bool:
        """Return whether a length is the wanted one. A name that is new takes this length."""
        if isinstance(wanted, str):
            wanted = self.lengths.setdefault(wanted, length)
        return length == wanted
