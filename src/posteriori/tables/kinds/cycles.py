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

_SEVERAL = 3  # One sitting can straddle the end of a cycle, and so touch two.
_FEWEST_ROWS = 10  # A smaller class may keep to two cycles by chance, and has no say.


@dataclass
class Coverage:
    """What the rows show of one timestamp.

    That is the rows of each class, the first few cycles of each part and class, and the places,
    such as the hours of the day, that each part has taken.
    """

    n_rows: Counter[Any] = field(default_factory=Counter)
    cycles: dict[tuple[str, Any], set[int]] = field(default_factory=lambda: defaultdict(set))
    places: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def __add__(self, other: "Coverage") -> "Coverage":
        total = Coverage(self.n_rows + other.n_rows)
        for each in (self, other):
            for key, cycles in each.cycles.items():
                total.cycles[key] = set(sorted(total.cycles[key] | cycles)[:_SEVERAL])
            for part, places in each.places.items():
                total.places[part] |= places
        return total

    def recurring_parts(self) -> list[str]:
        """Return the parts that vary, and of which the classes span several cycles."""
        return [part for part in PARTS if len(self.places[part]) > 1 and self._recurs(part)]

    def _recurs(self, part: str) -> bool:
        by_class = {label: self.cycles[part, label] for label in self.n_rows}
        large = [by_class[label] for label, n_rows in self.n_rows.items() if n_rows >= _FEWEST_ROWS]
        return all(len(cycles) >= _SEVERAL for cycles in [set().union(*by_class.values()), *large])


def find_coverage(rows: Source) -> list[Coverage]:
    """Return the coverage of each numeric column of these labelled rows, which holds hours."""
    return rows.reduce(_cover_columns, _add_columns)


def _cover_columns(batch: Batch) -> list[Coverage]:
    assert batch.labels is not None
    return [_cover(hours, batch.labels) for hours in np.asarray(batch.numeric).T]


def _cover(hours: Array, labels: Labels) -> Coverage:
    coverage = Coverage()
    known = ~np.isnan(hours)
    for k, label in enumerate(labels.classes.tolist()):
        own = hours[known & (labels.codes == k)].astype(np.int64)
        coverage.n_rows[label] = len(own)
        for name, part in PARTS.items():
            cycles, places = part.split(np.unique(own))
            coverage.cycles[name, label] = set(np.unique(cycles)[:_SEVERAL].tolist())
            coverage.places[name] |= set(np.unique(places).tolist())
    return coverage


def _add_columns(first: list[Coverage], second: list[Coverage]) -> list[Coverage]:
    return list(map(add, first, second))
