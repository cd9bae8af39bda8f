"""Which columns a table has, and how each is modelled."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from posteriori.tables.batch import Array

MissingValue = float | str


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    TEXT = "text"
    IGNORED = "ignored"


def element_names(name: str, length: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(length)]


@dataclass(frozen=True)
class Schema:
    """The feature columns of a table, in order.

    Columns of an array are called x0, x1, ... and `named` is false. `reasons` says why each
    ignored column was left out. `target` is the name of the label column, where it had one.
    A column `v` of vectors is the numeric columns `v[0]`, `v[1]`, ...
    `missing_values` gives, for each column that has any, the finite numbers and the texts that
    mean a gap. They are missing cells in every batch that is read by this schema.
    `declared` has the columns whose kind the user gave, and `blank` the numeric ones that had no
    value when their kind was judged.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    named: bool = True
    reasons: dict[str, str] = field(default_factory=dict, compare=False)
    target: str | None = field(default=None, compare=False)
    missing_values: dict[str, tuple[MissingValue, ...]] = field(default_factory=dict, compare=False)
    declared: frozenset[str] = field(default=frozenset(), compare=False)
    blank: frozenset[str] = field(default=frozenset(), compare=False)

    def leaving_out(self, reasons: Mapping[str, str]) -> "Schema":
        """The schema with these columns ignored, each for its reason."""
        pairs = zip(self.names, self.kinds, strict=True)
        kinds = tuple(Kind.IGNORED if name in reasons else kind for name, kind in pairs)
        return replace(self, kinds=kinds, reasons={**self.reasons, **reasons})

    def also_missing(self, more: Mapping[str, Sequence[MissingValue]]) -> "Schema":
        """The schema with further missing values for some of its columns."""
        missing_values = dict(self.missing_values)
        for name in filter(self.name_set.__contains__, more):
            missing_values[name] = tuple(
                dict.fromkeys([*missing_values.get(name, ()), *more[name]])
            )
        return (
            self
            if missing_values == self.missing_values
            else replace(self, missing_values=missing_values)
        )

    def positions(self, kind: Kind) -> tuple[int, ...]:
        return self._positions[kind]

    def names_of(self, kind: Kind) -> tuple[str, ...]:
        return tuple(self.names[position] for position in self.positions(kind))

    def packed(self, given: Container[str]) -> tuple[str, ...]:
        """The names, with one for all the elements of each vector that is among those `given`."""
        if not (whole := [name for name in self.vectors if name in given]):
            return self.names
        owners = {each: name for name in whole for each in element_names(name, self.vectors[name])}
        return tuple(dict.fromkeys(map(owners.get, self.names, self.names)))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every column is."""
        return set(self.kinds) == {Kind.NUMERIC}

    @cached_property
    def missing_numbers(self) -> Array:
        """(most values of a column, numeric columns): the numbers that mean a gap, or else NaN.

        A number is also listed as float32 rounds it, since a table may hold it in that type.
        """
        columns = []
        for name in self.names_of(Kind.NUMERIC):
            exact = [v for v in self.missing_values.get(name, ()) if not isinstance(v, str)]
            with np.errstate(over="ignore"):
                rounded = np.array(exact, np.float32)
            columns.append(sorted({*exact, *rounded[np.isfinite(rounded)].tolist()}))
        table = np.full((max(map(len, columns), default=0), len(columns)), np.nan)
        for j, numbers in enumerate(columns):
            table[: len(numbers), j] = numbers
        return table

    @cached_property
    def name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The length of each vector, by its name."""
        lengths = {}
        for start, first in enumerate(self.names if self.named else ()):
            if first.endswith("[0]") and (name := first[:-3]) not in self.name_set:
                stop = start + 1
                while self.names[stop : stop + 1] == (f"{name}[{stop - start}]",):
                    stop += 1
                lengths[name] = stop - start
        return lengths

    @cached_property
    def _positions(self) -> dict[Kind, tuple[int, ...]]:
        return {
            wanted: tuple(j for j, kind in enumerate(self.kinds) if kind is wanted)
            for wanted in Kind
        }
