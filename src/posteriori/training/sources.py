"""Sources made of others: with rows reweighted, or one after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np

from posteriori.tables.batch import Array, Batch
from posteriori.tables.source import Source

T = TypeVar("T")

# A row that has faded this far stays there, so that its class is not lost to underflow.
_FAINTEST = 1e-30


@dataclass(frozen=True)
class Reweighted:
    """Each row's weight times what `factors` gives for its batch."""

    source: Source
    factors: Callable[[Batch], Array]

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        return self.source.reduce(partial(_reweighted, self.factors, summarise), combine)


def _reweighted(
    factors: Callable[[Batch], Array], summarise: Callable[[Batch], T], batch: Batch
) -> T:
    return summarise(
        replace(batch, weights=factors(batch) * (1.0 if batch.weights is None else batch.weights))
    )


@dataclass(frozen=True)
class Chain:
    first: Source
    second: Source

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        return combine(*(each.reduce(summarise, combine) for each in (self.first, self.second)))


def leaving_out(source: Source, positions: Array) -> Source:
    return Reweighted(source, partial(_others, np.sort(positions)))


def _others(positions: Array, batch: Batch) -> Array:
    kept, (first, last) = (
        np.ones(len(batch)),
        np.searchsorted(positions, batch.start + np.array([0, len(batch)])),
    )
    kept[positions[first:last] - batch.start] = 0
    return kept


@dataclass(frozen=True)
class Ages:
    """How many rows follow each row of a source. Finding out takes a pass."""

    starts: Array  # Of the batches.
    later: Array  # The rows from each batch's start on.

    @staticmethod
    def of(source: Source) -> "Ages":
        starts, lengths = np.array(sorted(source.reduce(_extent, add) or [(0, 0)])).T
        return Ages(starts, lengths[::-1].cumsum()[::-1])

    @property
    def n_rows(self) -> int:
        return int(self.later[0])

    def at(self, positions: Array) -> Array:
        batch = np.searchsorted(self.starts, positions, "right") - 1
        return self.later[batch] - 1 - (positions - self.starts[batch])

    def are_within(self, n_rows: float, positions: Array) -> Array:
        return self.at(positions) <= n_rows

    def fading(self, source: Source, half_life: float) -> Source:
        """Return it with weights that halve every `half_life` rows."""
        return Reweighted(source, partial(self._factors, half_life))

    def _factors(self, half_life: float, batch: Batch) -> Array:
        ages = self.at(batch.start + np.arange(len(batch))) / half_life
        return np.exp2(-ages).clip(_FAINTEST)


def _extent(batch: Batch) -> Any:
    return [(batch.start, len(batch))] if len(batch) else []
