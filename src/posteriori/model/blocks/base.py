"""What every block of columns can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from posteriori.densities.null import normal_tail
from posteriori.model.state import State, Stored
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

# From a span of a batch's rows to a new (classes, rows) array.
Scorer = Callable[[slice], Array]


class Block(ABC):
    """An immutable value. Densities are derived from its statistics when first needed.

    `labels`, `first` and `second` are the (rows,) positions of classes.
    """

    tag: ClassVar[str]  # Its name in the model file.
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.NUMERIC,)  # Of the columns that it reads.
    statistics: ClassVar[tuple[str, ...]]  # The fields that rows add to.
    has_typicality: ClassVar[bool] = True
    keeps_sparse: ClassVar[bool] = False  # Whether sparse rows have sparse contributions.

    @abstractmethod
    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        """The same settings with the statistics of these rows alone."""

    @abstractmethod
    def placed(self, index: Array, n_classes: int) -> Self:
        """With its classes at `index`, among `n_classes` otherwise empty ones."""

    @abstractmethod
    def __add__(self, other: Any) -> Self:
        """The statistics of both, which have the same classes, under this block's settings."""

    def __sub__(self, other: Any) -> Self:
        """Without the other's rows. Raises `ValueError` if they cannot have been among these.

        Only the blocks of textbook models can: a tuned view's structure depends on its rows.
        """
        raise NotImplementedError

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """With every row's weight times a factor from 0 to 1."""

    @abstractmethod
    def with_classes(self, kept: Array) -> Self:
        """With only the classes at `kept`, in that order."""

    def with_statistics(self, other: Any) -> Self:
        """These settings with the statistics of `other`."""
        return replace(self, **{name: getattr(other, name) for name in self.statistics})  # type: ignore[type-var]

    @property
    def needs_em(self) -> bool:
        return False

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        """The E-step: as `summarise`, with missing cells as this block expects them."""
        return self.summarise(batch, labels, n_classes)

    def m_step(self, previous: Any) -> tuple[Self, float]:
        """This sum of E-steps as the estimate after `previous`, and how far it moved."""
        return self, 0.0

    @property
    def is_scored(self) -> bool:
        """Whether it counts toward the posteriors."""
        return True

    @abstractmethod
    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Log-likelihoods; if `relative`, a term common to all classes may be left out."""

    def positions(self, schema: Schema) -> list[int]:
        """Of its columns, in the order of `contributions`."""
        return [position for kind in self.kinds for position in schema.positions(kind)]

    @abstractmethod
    def contributions(self, batch: Batch, first: Array, second: Array) -> Any:
        """(rows, columns), adding up to the score of `first` less that of `second`."""

    def word_contributions(self, batch: Batch, first: Array, second: Array) -> dict[str, float]:
        """For a batch of one row, what each of its words contributes."""
        return {}

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        """(classes, rows) scores of unweighted training rows, each as if it had been left out.

        None, or NaN in a row, where no closed form holds. The other rows are then added up anew.
        """
        return None

    def surprise(self, batch: Batch) -> Scorer:
        """Roughly a z-score of each row under each class; -inf where there is nothing to judge."""
        raise ValueError("A model of counts has no typicality.")

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Each row's p-value under each class.

        Given a mask of `contenders`, only the largest p-value among those classes need be right.
        """
        surprise = self.surprise(batch)
        return lambda span: normal_tail(surprise(span))

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Random columns, by name, for rows of the given classes."""
        raise ValueError("A model of counts does not model a row's total, so it cannot draw rows.")

    def withholding(self, schema: Schema, position: int) -> Self:
        """Drawing nothing from a gap in this column, for rows whose cell there was hidden."""
        return self

    def marginal(self, columns: Array) -> Self | None:
        """Over just these numeric columns; None if it then says nothing."""
        return None

    @property
    def levels(self) -> list[Array]:
        """Those counted in each categorical column."""
        return []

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

    def estimates(self, schema: Schema, classes: Array, priors: Array) -> list[list[str]]:
        """Sections of lines that tabulate its parameters, where those can be read."""
        return []

    def warnings(self, schema: Schema, classes: Array) -> list[str]:
        """What the data forced on it, in plain words."""
        return []

    @abstractmethod
    def state(self) -> Stored: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State) -> Self:
        """The lengths "classes", "numeric", "categorical" and "text" are known."""


@dataclass(frozen=True)
class View(Block):
    """A block that can be stacked: its score is a sum of terms, each times its weight."""

    novelty_share: ClassVar[float] = 1.0  # Of the false alarms of typicality, against other views.
    weights: Array  # (terms,)

    @property
    def is_scored(self) -> bool:
        return bool(self.weights.any())

    def weighted(self, weights: Array) -> Self:
        return replace(self, weights=weights)

    def terms(self, batch: Batch) -> Iterator[Array]:
        """Each term's (classes, rows) scores, unweighted."""
        for weights in np.eye(len(self.weights)):
            yield self.weighted(weights).scorer(batch, relative=True)(slice(0, len(batch)))

    @abstractmethod
    def rescaled(self, units: Array) -> Self:
        """With pseudo-counts for a source in which a row of each class weighs `units`."""

    def seeded(self, batch: Batch, labels: Array, new: Array, seed: int) -> Self:
        """With any structure that the `new` classes need, chosen on these rows."""
        return self

    def pooled_with(self, others: Sequence["View"], share: float) -> Self:
        """With the rows of another model, which has these views.

        A view that cannot take them in stays as it is, and loses this `share` of its weight.
        """
        return self.weighted(self.weights * (1 - share))


def difference(ours: Array, theirs: Array) -> Array:
    """Of log-likelihoods. What is impossible in both classes favours neither."""
    return np.subtract(ours, theirs, out=np.zeros_like(ours), where=ours != theirs)


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Names or labels for a message."""
    items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
