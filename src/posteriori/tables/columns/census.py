"""How often each value of a column occurs, which is all that the rules for kinds look at.

A census is the same in any order of the rows, and those of the parts of a table add up to that of
the whole. To bound memory it keeps only some of a column's values, chosen by the values themselves,
so that the counts of those it keeps are exact (distinct sampling: Gibbons, VLDB 2001).
"""

from collections import Counter
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from posteriori.tables.columns.factors import count_levels, factorise

Census: TypeAlias = Counter[Any]

# A census keeps this many numbers and this many texts. A share among them is known to about 1%.
_MAX_VALUES = 10_000


def take_census(column: Any) -> Census:
    """Return the counts of a column's numbers or texts. Missing cells are not counted."""
    codes, values = factorise(column)
    counts = count_levels(codes, len(values))
    kept = np.flatnonzero(counts)
    if len(kept) > _MAX_VALUES:
        present = values[kept]
        is_text = isinstance(present[0], str)
        priorities = np.fromiter(map(_hash, present), np.int64) if is_text else present
        kept = kept[np.argpartition(priorities, _MAX_VALUES)[:_MAX_VALUES]]
    return Counter(dict(zip(values[kept].tolist(), counts[kept].tolist(), strict=True)))


def add_censuses(first: Census, second: Census) -> Census:
    """Return the census of two parts of a column together."""
    total = first + second
    if len(total) <= _MAX_VALUES:
        return total
    # The smallest numbers are neighbours, and so show whether a column counts up.
    numbers = sorted(value for value in total if not isinstance(value, str))
    texts = sorted((value for value in total if isinstance(value, str)), key=_hash)
    kept = numbers[:_MAX_VALUES] + texts[:_MAX_VALUES]
    return Counter({value: total[value] for value in kept})


def _hash(text: str) -> int:
    return crc32(text.encode(errors="replace"))
