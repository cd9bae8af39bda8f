"""Where training gets its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeVar

from posteriori.tables.batch import Batch

T = TypeVar("T")


class Source(Protocol):
    """Labelled rows that can be read again and again, here or on a cluster."""

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """One pass: summarise every batch and combine the summaries, in any grouping."""
        ...


@dataclass(frozen=True)
class Stream:
    """A source read in this process. `batches` starts a new pass, of at least one batch."""

    batches: Callable[[], Iterable[Batch]]

    @classmethod
    def of(cls, *batches: Batch) -> "Stream":
        return cls(lambda: batches)

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        return reduce(combine, map(summarise, self.batches()))
