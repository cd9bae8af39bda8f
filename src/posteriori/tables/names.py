"""The names of columns: taking them from a header, and finding the one that a user means."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import quoted


def column_names(header: Sequence[Any] | None) -> tuple[str, ...] | None:
    """Return a table's names as text. The 0, 1, 2, ... of pandas' default are no names."""
    if header is None or list(header) == list(range(len(header))):
        return None
    return tuple(map(str, header))


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"More than one column is called {repeated!r}. Rename or drop one.")


def find_column(wanted: Any, names: Sequence[str]) -> int:
    """The position of a column: by exact name, else ignoring case and outer spaces."""
    if isinstance(wanted, int | np.integer) and not isinstance(wanted, bool):
        if not -len(names) <= wanted < len(names):
            raise ValueError(f"There is no column {wanted}: positions end at {len(names) - 1}.")
        return int(wanted) % len(names)
    if not isinstance(wanted, str):
        raise ValueError(f"Give columns by name or position, not as {wanted!r}.")
    if wanted in names:
        return names.index(wanted)
    key, keys = fold(wanted), [fold(name) for name in names]
    if keys.count(key) == 1:
        return keys.index(key)
    from difflib import get_close_matches

    if near := get_close_matches(key, keys, n=1):
        hint = f"Did you mean {quoted(names[keys.index(near[0])])}?"
    else:
        hint = f"The columns are {', '.join(map(quoted, names[:12]))}{', ..' * (len(names) > 12)}."
    raise ValueError(f"There is no column {quoted(wanted)}. {hint}")
