"""What every block of columns can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from posteriori.densities.calibration import normal_tail
from posteriori.statistics.expectation import Guess
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema

# From a span of a batch's rows to a new (classes, rows) array.
Scorer = Callable[[slice], Array]


class Block(ABC):
    """An immutable value. Densities are derived from its statistics when first needed."""

    @property
    def is_scored(self) -> bool:
        """Whether it has a say in the posteriors."""
        return True

    @abstractmethod
    def summarise(self, batch: Batch, groups: Array, n_classes: int, guess: Guess | None) -> Self:
        """The same settings with the statistics of these rows alone. `guess` fills their gaps."""

    @abstractmethod
    def placed(self, index: Array, n_classes: int) -> Self:
        """With its classes at `index`, among `n_classes` otherwise empty ones."""

    @abstractmethod
    def __add__(self, other: Any) -> Self:
        """The statistics of both, which have the same classes, under this block's settings."""

    @abstractmethod
    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Log-likelihoods; if `relative`, a term common to all classes may be left out."""

    @property
    @abstractmethod
    def effort(self) -> int:
        """Roughly the cells of working memory, or their worth in time, that one row takes."""

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @abstractmethod
    def describe(self, schema: Schema, classes: Array) -> list[str]:
        """What the block is, in plain words."""

    def warnings(self, schema: Schema, classes: Array) -> list[str]:
        """What the data forced on it, in plain words."""
        return []

    def surprise(self, batch: Batch, present: Array) -> Scorer:
        """(rows,): roughly a z-score under the best of the `present` classes."""
        raise ValueError("A model of counts has no typicality.")

    def typicality(self, batch: Batch, present: Array) -> Scorer:
        """(rows,): the p-value under the best of the `present` classes."""
        surprise = self.surprise(batch, present)
        return lambda span: normal_tail(surprise(span))

    def sample(
        self, schema: Schema, groups: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Random columns, by name, for rows of the given classes."""
        raise ValueError("A model of counts does not model a row's total, so it cannot draw rows.")


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Names or labels for a message."""
    items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
