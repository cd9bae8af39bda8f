"""The names of columns: taking them from a header, and finding the one that a user means."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import first_few, quoted

_MAX_LISTED_COLUMNS = 12  # In the message for a name that resembles none of them.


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
    """Return the position of a column, by its exact name or else ignoring case and outer spaces."""
    if isinstance(wanted, int | np.integer) and not isinstance(wanted, bool):
        if not -len(names) <= wanted < len(names):
            raise ValueError(f"There is no column {wanted}: positions end at {len(names) - 1}.")
        return int(wanted) % len(names)
    if not isinstance(wanted, str):
        raise ValueError(f"Give columns by name or position, not as {wanted!r}.")
    if wanted in names:
        return names.index(wanted)
    folded = fold(wanted)
    folded_names = [fold(name) for name in names]
    if folded_names.count(folded) == 1:
        return folded_names.index(folded)
    from difflib import get_close_matches

    if near := get_close_matches(folded, folded_names, n=1):
        hint = f"Did you mean {quoted(names[folded_names.index(near[0])])}?"
    else:
        hint = f"The columns are {first_few(names, _MAX_LISTED_COLUMNS)}"
        if len(names) <= _MAX_LISTED_COLUMNS:
            hint += "."
    raise ValueError(f"There is no column {quoted(wanted)}. {hint}")
