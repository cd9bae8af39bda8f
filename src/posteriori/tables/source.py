"""Where training gets its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol, TypeVar, cast

from posteriori.tables.batch import Batch

T = TypeVar("T")
U = TypeVar("U")


class Source(Protocol):
    """Labelled rows that can be read again and again, here or on a cluster."""

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        """Summarise every batch in one pass, and combine the summaries in any grouping."""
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


def reduce_both(
    source: Source,
    first: tuple[Callable[[Batch], T], Callable[[T, T], T]],
    second: tuple[Callable[[Batch], U], Callable[[U, U], U]],
) -> tuple[T, U]:
    """Return two reductions from one pass. Each is given as its `summarise` and its `combine`."""
    summarise = partial(_summarise_both, first[0], second[0])
    combine = partial(_combine_both, first[1], second[1])
    return cast(tuple[T, U], source.reduce(summarise, combine))


def _summarise_both(
    first: Callable[[Batch], T], second: Callable[[Batch], U], batch: Batch
) -> tuple[T, U]:
    return first(batch), second(batch)


def _combine_both(
    first: Callable[[T, T], T], second: Callable[[U, U], U], left: tuple[T, U], right: tuple[T, U]
) -> tuple[T, U]:
    return first(left[0], right[0]), second(left[1], right[1])
