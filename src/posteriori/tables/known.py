"""Matching the categories of new rows to those that a model knows."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.columns.factors import count_levels, is_missing
from posteriori.tables.columns.lookalikes import plain_spelling
from posteriori.tables.columns.spelling import MAX_NAMED, MISSING, quoted
from posteriori.tables.levels import locate

_UNSEEN = -2  # In place of a code, for a level that the model does not know.


@dataclass(frozen=True)
class Unseen:
    """By column: how many cells hold a category that training never saw, and one of them."""

    cells: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Unseen") -> "Unseen":
        sums = {name: self.cells.get(name, 0) + count for name, count in other.cells.items()}
        return Unseen(self.cells | sums, other.examples | self.examples)

    def notices(self) -> list[str]:
        """Return one line for each of the columns with the most such cells."""
        lines = []
        for name, count in Counter(self.cells).most_common(MAX_NAMED):
            cells = "1 cell" if count == 1 else f"{count:,} cells"
            lines.append(
                f"Column {quoted(name)}: {cells} counted as missing, for a category never seen in "
                f"training, such as {quoted(self.examples[name])}."
            )
        return lines


class KnownLevels:
    """A model's levels, by column.

    Rows that are aligned to them are coded by position among these levels, and then among any
    unseen ones, which follow. A level that differs from exactly one known level in letter case,
    spacing, a final stop or a final .0 is that level.
    """

    def __init__(self, levels: Mapping[str, Array]) -> None:
        self.names = tuple(levels)
        self.levels = tuple(levels.values())
        self._codes_by_spelling: dict[int, dict[str, int]] = {}  # For a column, once it is needed.

    def align(self, batch: Batch) -> Batch:
        """Return the same rows, coded by the known levels."""
        return replace(batch, categorical=self.recoded(batch.categorical))

    def recoded(self, categories: Categories) -> Categories:
        """Return the same cells, coded by the known levels.

        If no level is unseen, the result has `self.levels` itself, which later steps test for.
        """
        if categories.levels is self.levels or not self.levels:
            return categories
        levels = list(self.levels)
        new_codes = {}  # For each column whose codes change, the new code of each old one.
        for j, given in enumerate(categories.levels):
            matched = self._match(j, given)
            if _UNSEEN in matched:
                is_used = count_levels(categories.codes[:, j], len(given)) > 0
                unseen = np.flatnonzero(np.equal(matched, _UNSEEN) & is_used)
                for new_code, old_code in enumerate(unseen, len(levels[j])):
                    matched[old_code] = new_code
                levels[j] = _extended(levels[j], given[unseen])
            if matched != list(range(len(matched))):
                new_codes[j] = np.array([*matched, -1], np.int32)
        codes = _with_new_codes(categories.codes, new_codes)
        if all(now is before for now, before in zip(levels, self.levels, strict=True)):
            return Categories(codes, self.levels)
        return Categories(codes, tuple(levels))

    def look_up(self, rows: Sequence[Sequence[Any]]) -> Categories | None:
        """Return a few rows of cells coded, or None unless each is missing or a known level."""
        try:
            codes = [list(map(dict.get, self._codes, row)) for row in rows]
        except TypeError:  # A cell that is a list, for instance.
            return None
        for row_codes, row in zip(codes, rows, strict=True):
            while None in row_codes:
                j = row_codes.index(None)
                if not is_missing(row[j]):
                    return None
                row_codes[j] = -1
        return Categories(np.array(codes, np.int32, order="F"), self.levels)

    def unseen(self, batch: Batch) -> Unseen:
        """Count the unseen categories of an aligned batch."""
        return self._unseen(batch.categorical)

    def warn(self, categories: Categories) -> None:
        """Give one warning if any of these aligned categories are unseen."""
        if categories.levels is self.levels:
            return
        if lines := self._unseen(categories).notices():
            warnings.warn(" ".join(lines), stacklevel=2)

    def _unseen(self, categories: Categories) -> Unseen:
        found = Unseen()
        for j, (name, known) in enumerate(zip(self.names, self.levels, strict=True)):
            levels = categories.levels[j]
            if len(levels) <= len(known):
                continue
            codes = categories.codes[:, j]
            unseen = codes[codes >= len(known)]
            if len(unseen):
                found.cells[name] = len(unseen)
                found.examples[name] = levels[unseen[0]]
        return found

    @cached_property
    def _codes(self) -> list[dict[Any, int]]:
        """For each column, the code of each known level."""
        return [{level: code for code, level in enumerate(known.tolist())} for known in self.levels]

    def _match(self, j: int, given: Array) -> list[int]:
        """Return the known code of each given level of a column, -1 for a gap, or `_UNSEEN`."""
        code_of = self._codes[j]
        matched = [code_of.get(level, _UNSEEN) for level in given.tolist()]
        if _UNSEEN not in matched:
            return matched
        if j not in self._codes_by_spelling:
            self._codes_by_spelling[j] = _by_spelling(self.levels[j])
        unmatched = [at for at, code in enumerate(matched) if code == _UNSEEN]
        by_value = locate(self.levels[j], given[unmatched])  # It matches "2" with 2.
        for at, code in zip(unmatched, by_value.tolist(), strict=True):
            text = str(given[at])
            if code < 0 and text.strip().lower() not in MISSING:
                code = self._codes_by_spelling[j].get(plain_spelling(text), _UNSEEN)
            matched[at] = code
        return matched


def _with_new_codes(codes: Array, new_codes: Mapping[int, Array]) -> Array:
    """Return the codes, with those of some columns looked up in a table for each."""
    if not new_codes:
        return codes
    changed = np.empty(codes.shape, np.int32, order="F")
    for j in range(codes.shape[1]):
        changed[:, j] = new_codes[j].take(codes[:, j]) if j in new_codes else codes[:, j]
    return changed


def _by_spelling(levels: Array) -> dict[str, int]:
    """Return the code for each plain spelling that just one of the levels has."""
    spellings = [plain_spelling(str(level)) for level in levels.tolist()]
    n_levels = Counter(spellings)
    return {spelling: code for code, spelling in enumerate(spellings) if n_levels[spelling] == 1}


def _extended(known: Array, new: Array) -> Array:
    """Return the known levels and then the new ones, all as text if only some are."""
    if not len(new):
        return known
    if not len(known):
        return new
    if isinstance(known[0], str) == isinstance(new[0], str):
        return np.concatenate([known, new], dtype=None if known.dtype == new.dtype else object)
    return np.array(list(map(str, known.tolist() + new.tolist())), object)
