"""The decimal mark of a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pyarrow.compute as pc

from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import Notation

_MAX_VOTING_CELLS = 5000  # Bounds the time that a wide file takes.
ONE_MARK = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_BOTH_MARKS = re.compile(r"[-+]?\d{1,3}(?:(?:,\d{3})+(\.)|(?:\.\d{3})+(,))\d+")


def shown_notation(rows: list[list[str]]) -> Notation | None:
    """Return the notation that cells such as 0.5 or 12,75 show, if any. 1,234 has no say."""
    votes: Counter[str] = Counter()
    grouped = set()
    cells = (cell.strip() for row in rows for cell in row)
    for cell in islice(cells, _MAX_VOTING_CELLS):
        if found := _BOTH_MARKS.fullmatch(cell):
            mark = found[1] or found[2]
            grouped.add(mark)
            votes[mark] += 1
        elif (found := ONE_MARK.fullmatch(cell)) and not _EITHER_WAY.fullmatch(cell):
            votes[found[1]] += 1
    if not votes:
        return None
    decimal = "," if votes[","] > votes["."] else "."
    return Notation(decimal, decimal in grouped)


def find_doubt(columns: Sequence[Any]) -> tuple[int, int] | None:
    """Return the column and row of a cell such as 1.234 whose mark may group thousands, if any.

    That is so beside a cell such as 950, unless some number shows that the mark is a decimal one.
    """
    doubt = None
    for j, column in enumerate(map(pc.utf8_trim_whitespace, columns)):
        is_ambiguous = _matches(column, _EITHER_WAY.pattern)
        if (_matches(column, ONE_MARK.pattern) & ~is_ambiguous).any():
            return None
        if not doubt and is_ambiguous.any() and _matches(column, r"[-+]?[1-9]\d{0,2}").any():
            doubt = j, int(is_ambiguous.argmax())
    return doubt


def _matches(column: Any, pattern: str) -> Any:
    return arrow.to_numpy(pc.match_substring_regex(column, f"^{pattern}$"))
