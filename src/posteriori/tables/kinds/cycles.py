"""Choosing the parts of a timestamp that the classes have all seen recur.

If one class was collected on a Monday and the other on a Tuesday, the weekday tells them apart and
means nothing. So a part counts only if the classes span several of its cycles.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import add
from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.columns.times import PARTS
from posteriori.tables.source import Source

_MIN_CYCLES = 3  # One sitting can straddle the end of a cycle, and so touch two.
_MIN_CLASS_ROWS = 10  # A smaller class may keep to two cycles by chance, and has no say.


@dataclass
class Coverage:
    """What the rows show of one timestamp.

    `n_rows` counts the rows of each class. `cycles` has the first few cycles, such as weeks, for
    each part and class. `places` has the values, such as weekdays, that each part has taken.
    """

    n_rows: Counter[Any] = field(default_factory=Counter)
    cycles: dict[tuple[str, Any], set[int]] = field(default_factory=lambda: defaultdict(set))
    places: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def __add__(self, other: "Coverage") -> "Coverage":
        total = Coverage(self.n_rows + other.n_rows)
        for each in (self, other):
            for key, cycles in each.cycles.items():
                total.cycles[key] = set(sorted(total.cycles[key] | cycles)[:_MIN_CYCLES])
            for part, places in each.places.items():
                total.places[part] |= places
        return total

    def recurring_parts(self) -> list[str]:
        """Return the parts that vary, and of which the classes span several cycles."""
        return [part for part in PARTS if len(self.places[part]) > 1 and self._recurs(part)]

    def _recurs(self, part: str) -> bool:
        """Return whether the whole table, and each class that is not tiny, spans several cycles."""
        all_cycles: set[int] = set()
        for label, n_rows in self.n_rows.items():
            cycles = self.cycles[part, label]
            if n_rows >= _MIN_CLASS_ROWS and len(cycles) < _MIN_CYCLES:
                return False
            all_cycles |= cycles
        return len(all_cycles) >= _MIN_CYCLES


def find_coverage(rows: Source) -> list[Coverage]:
    """Return the coverage of each numeric column of these labelled rows, which holds hours."""
    return rows.reduce(_cover_columns, _add_columns)


def _cover_columns(batch: Batch) -> list[Coverage]:
    assert batch.labels is not None
    return [_cover(hours, batch.labels) for hours in np.asarray(batch.numeric).T]


def _cover(hours: Array, labels: Labels) -> Coverage:
    """Return the coverage of one column of hours from 1970."""
    coverage = Coverage()
    known = ~np.isnan(hours)
    for k, label in enumerate(labels.classes.tolist()):
        class_hours = hours[known & (labels.codes == k)].astype(np.int64)
        coverage.n_rows[label] = len(class_hours)
        distinct_hours = np.unique(class_hours)
        for name, part in PARTS.items():
            cycles, places = part.split(distinct_hours)
            coverage.cycles[name, label] = set(np.unique(cycles)[:_MIN_CYCLES].tolist())
            coverage.places[name] |= set(np.unique(places).tolist())
    return coverage


def _add_columns(first: list[Coverage], second: list[Coverage]) -> list[Coverage]:
    return list(map(add, first, second))
