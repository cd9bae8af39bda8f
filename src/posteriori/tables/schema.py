"""Which columns a table has, and how each is modelled."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posteriori.tables.batch import Array

MissingValue = float | str


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    TEXT = "text"
    IGNORED = "ignored"


class TimePart(NamedTuple):
    """A column that is the hour, weekday or month of the timestamps in the column `source`.

    `day_first` says how to read a text such as 03/04/2024, and is None if that is not known.
    """

    source: str
    part: str
    day_first: bool | None = None
    missing_values: tuple[MissingValue, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.source} ({self.part})"


def element_names(name: str, length: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(length)]


@dataclass(frozen=True)
class Schema:
    """The feature columns of a table, in order.

    A column `v` of vectors is the numeric columns `v[0]`, `v[1]` and so on. A column `t` of
    timestamps is columns such as `t (hour)`. Two schemas are equal if their first three fields are.

    Attributes
    ----------
    names, kinds : tuple
        One for each column.
    named : bool
        False for an array, whose columns are called x0, x1 and so on.
    reasons : dict
        Why each ignored column was left out.
    target : str or None
        The name of the label column, where it had one.
    missing_values : dict
        For each column that has any, the finite numbers and the texts that mean a gap. They are
        missing cells in every batch that is read by this schema.
    declared : frozenset
        The columns whose kind the user gave.
    blank : frozenset
        The numeric columns that had no value when their kind was judged.
    time_parts : dict
        What each column that is a part of a timestamp is made from.
    grades : dict
        The ordered categories of each numeric column that holds their ranks.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    named: bool = True
    reasons: dict[str, str] = field(default_factory=dict, compare=False)
    target: str | None = field(default=None, compare=False)
    missing_values: dict[str, tuple[MissingValue, ...]] = field(default_factory=dict, compare=False)
    declared: frozenset[str] = field(default=frozenset(), compare=False)
    blank: frozenset[str] = field(default=frozenset(), compare=False)
    time_parts: dict[str, TimePart] = field(default_factory=dict, compare=False)
    grades: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)

    def leaving_out(self, reasons: Mapping[str, str]) -> "Schema":
        """Return the schema with these columns ignored, each for its reason."""
        pairs = zip(self.names, self.kinds, strict=True)
        kinds = tuple(Kind.IGNORED if name in reasons else kind for name, kind in pairs)
        return replace(self, kinds=kinds, reasons={**self.reasons, **reasons})

    def also_missing(self, more: Mapping[str, Sequence[MissingValue]]) -> "Schema":
        """Return the schema with further missing values for some of its columns."""
        missing_values = dict(self.missing_values)
        for name, values in more.items():
            if name in self.name_set and name not in self.time_parts:
                both = [*missing_values.get(name, ()), *values]
                missing_values[name] = tuple(dict.fromkeys(both))
        if missing_values == self.missing_values:
            return self
        return replace(self, missing_values=missing_values)

    def positions(self, kind: Kind) -> tuple[int, ...]:
        return self._positions[kind]

    def names_of(self, kind: Kind) -> tuple[str, ...]:
        return tuple(self.names[position] for position in self.positions(kind))

    def packed(self, given: Container[str]) -> tuple[str, ...]:
        """Return the names, with a single one for each vector or timestamp that is `given`."""
        whole_of: dict[str, str] = {}
        for name, length in self.vectors.items():
            if name in given:
                whole_of |= dict.fromkeys(element_names(name, length), name)
        for name, parts in self.timestamps.items():
            if name in given:
                whole_of |= dict.fromkeys(parts, name)
        if not whole_of:
            return self.names
        return tuple(dict.fromkeys(map(whole_of.get, self.names, self.names)))

    @cached_property
    def given_names(self) -> tuple[str, ...]:
        """The names, with each timestamp in place of its parts."""
        return self.packed(self.timestamps)

    @cached_property
    def timestamps(self) -> dict[str, dict[str, TimePart]]:
        """The parts of each timestamp, by its name and then theirs."""
        found: dict[str, dict[str, TimePart]] = {}
        if not self.time_parts:
            return found
        for name in self.names:
            if part := self.time_parts.get(name):
                found.setdefault(part.source, {})[name] = part
        return found

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every column is numeric."""
        return set(self.kinds) == {Kind.NUMERIC}

    @cached_property
    def missing_numbers(self) -> Array:
        """The numbers that mean a gap, with a column for each numeric column, padded with NaN.

        A number is also listed as float32 rounds it, since a table may hold it in that type.
        """
        columns = []
        for name in self.names_of(Kind.NUMERIC):
            values = () if name in self.grades else self.missing_values.get(name, ())
            exact = [value for value in values if not isinstance(value, str)]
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
    def keys(self) -> frozenset[str]:
        """The names under which a record may give columns, whole vectors and timestamps too."""
        return self.name_set.union(self.vectors, self.timestamps)

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The length of each vector, by its name."""
        lengths: dict[str, int] = {}
        if not self.named:
            return lengths
        for start, first in enumerate(self.names):
            if not first.endswith("[0]"):
                continue
            name = first.removesuffix("[0]")
            if name in self.name_set:
                continue
            stop = start + 1
            while stop < len(self.names) and self.names[stop] == f"{name}[{stop - start}]":
                stop += 1
            lengths[name] = stop - start
        return lengths

    @cached_property
    def _positions(self) -> dict[Kind, tuple[int, ...]]:
        return {
            wanted: tuple(j for j, kind in enumerate(self.kinds) if kind is wanted)
            for wanted in Kind
        }
