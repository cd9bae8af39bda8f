"""Which columns a table has, and how each is modelled."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    TEXT = "text"
    IGNORED = "ignored"


@dataclass(frozen=True)
class Schema:
    """The feature columns of a table, in order.

    Columns of an array are called x0, x1, ... and `named` is false. `reasons` says why each
    ignored column was left out. `target` is the name of the label column, where it had one.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    named: bool = True
    reasons: dict[str, str] = field(default_factory=dict, compare=False)
    target: str | None = field(default=None, compare=False)

    def positions(self, kind: Kind) -> tuple[int, ...]:
        return self._positions[kind]

    def names_of(self, kind: Kind) -> tuple[str, ...]:
        return tuple(self.names[position] for position in self.positions(kind))

    @cached_property
    def _positions(self) -> dict[Kind, tuple[int, ...]]:
        return {
            wanted: tuple(j for j, kind in enumerate(self.kinds) if kind is wanted)
            for wanted in Kind
        }
