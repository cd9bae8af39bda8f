"""How often each value of a column occurs, which is all that the rules for kinds look at.

A census is the same in any order of the rows, and those of the parts of a table add up to that of
the whole. To bound memory it keeps only some of a column's values, chosen by the values themselves,
so that the counts of those it keeps are exact (distinct sampling: Gibbons, VLDB 2001).
"""

from collections import Counter
from itertools import repeat
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import Coded, count_levels, factorise
from posteriori.tables.columns.types import as_array, holds_numbers, take, type_name

Census: TypeAlias = Counter[Any]

# A census keeps this many numbers and this many texts. A share among them is known to about 1%.
_MAX_VALUES = 10_000
_MIN_THINNED_CELLS = 3 * _MAX_VALUES  # A shorter column gains nothing by `_thinned`.
_TEXT_TYPES = ("object_", "str_", "string", "large_string", "string_view")
_PROBED_CELLS = 1000  # They show whether a column has many values, which affects only the speed.


def take_census(column: Any) -> Census:
    """Return the counts of a column's numbers or texts. Missing cells are not counted."""
    if len(column) > _MIN_THINNED_CELLS and not isinstance(column, Coded):
        column = _thinned(column)
    codes, values = factorise(column)
    counts = count_levels(codes, len(values))
    kept = np.flatnonzero(counts)
    if len(kept) > _MAX_VALUES:
        present = values[kept]
        is_text = isinstance(present[0], str)
        priorities = _hashes(present.tolist()) if is_text else present
        kept = kept[np.argpartition(priorities, _MAX_VALUES)[:_MAX_VALUES]]
    return Counter(dict(zip(values[kept].tolist(), counts[kept].tolist(), strict=True)))


def add_censuses(first: Census, second: Census) -> Census:
    """Return the census of two parts of a column together."""
    total = first + second
    if len(total) <= _MAX_VALUES:
        return total
    # The smallest numbers are neighbours, and so show whether a column counts up.
    numbers = sorted(value for value in total if not isinstance(value, str))
    texts = [value for value in total if isinstance(value, str)]
    first_by_hash = np.argsort(_hashes(texts), kind="stable")[:_MAX_VALUES]
    kept = numbers[:_MAX_VALUES] + [texts[at] for at in first_by_hash.tolist()]
    return Counter({value: total[value] for value in kept})


def _thinned(column: Any) -> Any:
    """Return a column of many values less most of the cells that its census would not keep.

    Giving each of a million values a code is far slower than finding the first few of them.
    """
    spread = np.linspace(0, len(column) - 1, _PROBED_CELLS, dtype=np.int64)
    _, probed = factorise(take(column, spread))
    if len(probed) < _PROBED_CELLS / 2:
        return column
    if holds_numbers(column):
        priorities = as_array(column)
    elif isinstance(probed[0], str) and type_name(column) in _TEXT_TYPES:
        cells = column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
        priorities = _hashes(cells)
    else:
        return column
    ordered = np.sort(priorities)
    distinct = ordered[1:][ordered[1:] > ordered[:-1]]
    n_kept = _MAX_VALUES + 10  # With room for the hashes of missing cells.
    if len(distinct) <= n_kept:
        return column
    return take(column, np.flatnonzero(priorities <= distinct[n_kept]))


def _hashes(cells: list[Any]) -> Array:
    """Return a hash of the text of each cell, which is the same in every process."""
    encoded = map(str.encode, map(str, cells), repeat("utf-8"), repeat("replace"))
    return np.fromiter(map(crc32, encoded), np.uint32, len(cells))
