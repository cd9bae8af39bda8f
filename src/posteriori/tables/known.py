"""Matching the categories of new rows to those that a model knows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.columns.factors import is_missing
from posteriori.tables.columns.lookalikes import plain_spelling
from posteriori.tables.columns.spelling import MISSING, quoted
from posteriori.tables.levels import locate

_MOST_NOTICES = 5
_NEW = -2


@dataclass(frozen=True)
class Unseen:
    """By column: how many cells hold a category that training never saw, and one of them."""

    cells: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Unseen") -> "Unseen":
        more = {name: self.cells.get(name, 0) + count for name, count in other.cells.items()}
        return Unseen(self.cells | more, other.examples | self.examples)

    def notices(self) -> list[str]:
        """One line for each of the columns with the most such cells."""
        worst = sorted(self.cells.items(), key=lambda item: -item[1])[:_MOST_NOTICES]
        return [
            f"Column {quoted(name)}: {count:,} cell{'s' * (count != 1)} counted as missing, for a "
            f"category never seen in training, such as {quoted(self.examples[name])}."
            for name, count in worst
        ]


class KnownLevels:
    """A model's levels, by column.

    Rows that are aligned to them are coded by position among these levels, and then among any
    unseen ones, which follow. A level that differs from exactly one known level in letter case,
    spacing, a final stop or a final .0 is that level.
    """

    def __init__(self, levels: Mapping[str, Array]) -> None:
        self.names, self.levels = tuple(levels), tuple(levels.values())
        self._loose: dict[int, dict[str, int]] = {}

    def align(self, batch: Batch) -> Batch:
        """The same rows, coded by the known levels."""
        return replace(batch, categorical=self.recoded(batch.categorical))

    def recoded(self, categories: Categories) -> Categories:
        if categories.levels is self.levels or not self.levels:
            return categories
        codes, levels, moves = categories.codes, list(self.levels), {}
        for j, found in enumerate(categories.levels):
            places = self._places(j, found)
            if _NEW in places:
                used = np.bincount(codes[:, j].astype(np.intp) + 1, minlength=len(found) + 1)[1:]
                new = np.flatnonzero(np.equal(places, _NEW) & (used > 0))
                for place, at in enumerate(new, len(levels[j])):
                    places[at] = place
                levels[j] = _extended(levels[j], found[new])
            if places != list(range(len(places))):
                moves[j] = np.array([*places, -1], np.int32)
        if moves:
            old, codes = codes, np.empty(codes.shape, np.int32, order="F")
            for j in range(len(levels)):
                codes[:, j] = moves[j].take(old[:, j]) if j in moves else old[:, j]
        same = all(ours is known for ours, known in zip(levels, self.levels, strict=True))
        return Categories(codes, self.levels if same else tuple(levels))

    def look_up(self, rows: Sequence[Sequence[Any]]) -> Categories | None:
        """A few rows of cells, if each is missing or spelled just as a known level."""
        try:
            codes = [list(map(dict.get, self._exact, row)) for row in rows]
        except TypeError:  # A cell that is a list, for instance.
            return None
        for found, row in zip(codes, rows, strict=True):
            while None in found:
                if not is_missing(row[j := found.index(None)]):
                    return None
                found[j] = -1
        return Categories(np.array(codes, np.int32, order="F"), self.levels)

    def unseen(self, batch: Batch) -> Unseen:
        """Count the unseen categories of an aligned batch."""
        return self._unseen(batch.categorical)

    def warn(self, categories: Categories) -> None:
        """Give one warning if any of these aligned categories are unseen."""
        if categories.levels is not self.levels and (lines := self._unseen(categories).notices()):
            warnings.warn(" ".join(lines), stacklevel=2)

    def _unseen(self, categories: Categories) -> Unseen:
        (codes, levels), found = categories, Unseen()
        for j, (name, known) in enumerate(zip(self.names, self.levels, strict=True)):
            if len(levels[j]) > len(known) and len(new := codes[codes[:, j] >= len(known), j]):
                found.cells[name], found.examples[name] = len(new), levels[j][new[0]]
        return found

    @cached_property
    def _exact(self) -> list[dict[Any, int]]:
        return [{each: at for at, each in enumerate(known.tolist())} for known in self.levels]

    def _places(self, j: int, found: Array) -> list[int]:
        """Each level's position among the known ones; -1 if it means missing; or `_NEW`."""
        exact = self._exact[j]
        places = [exact.get(each, _NEW) for each in found.tolist()]
        if rest := [at for at, place in enumerate(places) if place == _NEW]:
            if j not in self._loose:
                self._loose[j] = _by_spelling(self.levels[j])
            for at, place in zip(rest, locate(self.levels[j], found[rest]).tolist(), strict=True):
                text = str(found[at])
                if place < 0 and text.strip().lower() not in MISSING:
                    place = self._loose[j].get(plain_spelling(text), _NEW)
                places[at] = place
        return places


def _by_spelling(levels: Array) -> dict[str, int]:
    """From a plain spelling to the position of the one level that has it."""
    places: dict[str, int] = {}
    for at, level in enumerate(levels.tolist()):
        key = plain_spelling(str(level))
        places[key] = -1 if key in places else at
    return {key: at for key, at in places.items() if at >= 0}


def _extended(known: Array, new: Array) -> Array:
    if not len(new) or not len(known):
        return new if len(new) else known
    if isinstance(known[0], str) == isinstance(new[0], str):
        return np.concatenate([known, new], dtype=None if known.dtype == new.dtype else object)
    return np.array(list(map(str, known.tolist() + new.tolist())), object)
