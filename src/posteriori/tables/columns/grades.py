"""Ordered categories, such as grades, as the numbers of their ranks."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Categories
from posteriori.tables.columns.factors import Coded
from posteriori.tables.columns.spelling import PLAIN, quoted
from posteriori.tables.known import KnownLevels


def ordered_levels(column: Any) -> list[Any] | None:
    """Return the levels of a column of an ordered categorical type, lowest first, or else None."""
    if isinstance(column, Coded):
        return column.values if column.ordered else None
    if not column.type.ordered:
        return None
    from posteriori.tables.columns import arrow

    return list(arrow.whole(column).dictionary.to_pylist())


def read_ranks(
    codes: Array, levels: Array, name: str, grades: tuple[str, ...], note: Callable[[str], None]
) -> Array:
    """Return the rank of each cell's grade, counting from 0.

    Spellings match as those of categories do. A number that is no grade is a rank already.
    """
    each_level_once = Categories(np.arange(len(levels))[:, None], (levels,))
    places = _known(grades).recoded(each_level_once).codes[:, 0]
    ranks = np.where(places >= 0, places, np.nan)
    # Levels that are no grades were given the places after those of the grades.
    for code in np.flatnonzero(places >= len(grades)):
        number = PLAIN.read(str(levels[code]))
        ranks[code] = np.nan if number is None else number
        if number is None and (codes == code).any():
            note(
                f"Column {quoted(name)}: {quoted(levels[code])} is none of its ordered categories, "
                "and counts as missing."
            )
    return np.append(ranks, np.nan)[codes]  # The last entry serves the code -1.


@lru_cache(maxsize=256)
def _known(grades: tuple[str, ...]) -> KnownLevels:
    return KnownLevels({"": np.array(grades, object)})
