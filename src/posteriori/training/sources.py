"""Sources made of others: with rows reweighted, or one after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import TypeVar

import numpy as np

from posteriori.tables.batch import Array, Batch
from posteriori.tables.source import Source

T = TypeVar("T")

# A row that has faded this far stays there, so that its class is not lost to underflow.
_LEAST_FADED_WEIGHT = 1e-30


@dataclass(frozen=True)
class Reweighted:
    """A source with each row's weight times what `factors` gives for it, from its batch."""

    source: Source
    factors: Callable[[Batch], Array]

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        return self.source.reduce(partial(_reweighted, self.factors, summarise), combine)


def _reweighted(
    factors: Callable[[Batch], Array], summarise: Callable[[Batch], T], batch: Batch
) -> T:
    weights = factors(batch)
    if batch.weights is not None:
        weights = weights * batch.weights
    return summarise(replace(batch, weights=np.asarray(weights, np.float64)))


@dataclass(frozen=True)
class Chain:
    """The rows of one source, and then those of another."""

    first: Source
    second: Source

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        of_first = self.first.reduce(summarise, combine)
        of_second = self.second.reduce(summarise, combine)
        return combine(of_first, of_second)


def leaving_out(source: Source, positions: Array) -> Source:
    """Return the source with a weight of 0 for the rows at these positions."""
    return Reweighted(source, partial(_zero_at, np.sort(positions)))


def _zero_at(positions: Array, batch: Batch) -> Array:
    """Return a factor for each row: 0 if it is at one of the sorted positions, and otherwise 1."""
    first, last = np.searchsorted(positions, [batch.start, batch.start + len(batch)])
    factors = np.ones(len(batch))
    factors[positions[first:last] - batch.start] = 0
    return factors


@dataclass(frozen=True)
class Ages:
    """The age of each row of a source, which is the number of rows that follow it.

    Positions alone do not tell that, since a source on a cluster may leave gaps between them.
    """

    starts: Array  # The position of each batch's first row.
    rows_from_start: Array  # The rows in each batch and in all later ones.

    @staticmethod
    def of(source: Source) -> "Ages":
        """Return the ages of the source's rows, which takes a pass over it."""
        batches = source.reduce(_start_and_length, add) or [(0, 0)]
        starts, lengths = np.array(sorted(batches)).T
        return Ages(starts, lengths[::-1].cumsum()[::-1])

    @property
    def n_rows(self) -> int:
        return int(self.rows_from_start[0])

    def at(self, positions: Array) -> Array:
        """Return the ages of the rows at these positions."""
        batches = np.searchsorted(self.starts, positions, side="right") - 1
        within_batch = positions - self.starts[batches]
        return self.rows_from_start[batches] - 1 - within_batch

    def are_within(self, n_rows: float, positions: Array) -> Array:
        """Return whether each of these rows is followed by at most `n_rows`."""
        return self.at(positions) <= n_rows

    def fading(self, source: Source, half_life: float) -> Source:
        """Return the source with weights that halve with every `half_life` rows of age."""
        return Reweighted(source, partial(self._fading_factors, half_life))

    def _fading_factors(self, half_life: float, batch: Batch) -> Array:
        half_lives = self.at(batch.start + np.arange(len(batch))) / half_life
        return np.exp2(-half_lives).clip(_LEAST_FADED_WEIGHT)


def _start_and_length(batch: Batch) -> list[tuple[int, int]]:
    return [(batch.start, len(batch))] if len(batch) else []
