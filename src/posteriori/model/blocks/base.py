"""What every block of columns can do.

A model's class density is a product of blocks. A block holds the settings and the statistics of
some columns, and derives a density from them. A `View` is a block that a tuned model can weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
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

    The arguments `labels`, `first` and `second` are (rows,) positions of classes. A new block
    needs only the abstract methods. The others have defaults that suit a block with nothing to add.
    """

    tag: ClassVar[str]  # Its name in the model file.
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.NUMERIC,)  # Of the columns that it reads.
    statistics: ClassVar[tuple[str, ...]]  # The fields that rows add to.
    has_typicality: ClassVar[bool] = True
    keeps_sparse: ClassVar[bool] = False  # Whether sparse rows have sparse contributions.

    # Statistics.

    @abstractmethod
    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        """Return the same settings with the statistics of these rows alone."""

    @abstractmethod
    def __add__(self, other: Any) -> Self:
        """Return the statistics of both, which have the same classes, under these settings."""

    def __sub__(self, other: Any) -> Self:
        """Return it without the other's rows, or raise `ValueError` if they were not among its own.

        Only the blocks of textbook models can: a tuned view's structure depends on its rows.
        """
        raise NotImplementedError

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """Return it with every row's weight times a factor from 0 to 1."""

    @abstractmethod
    def placed(self, index: Array, n_classes: int) -> Self:
        """Return it with `n_classes` classes: its own at `index`, and the others empty."""

    @abstractmethod
    def with_classes(self, kept: Array) -> Self:
        """Return it with only the classes at `kept`, in that order."""

    def with_statistics(self, other: Any) -> Self:
        """Return these settings with the statistics of `other`."""
        statistics = {name: getattr(other, name) for name in self.statistics}
        return replace(self, **statistics)  # type: ignore[type-var]

    # The EM algorithm, for rows with missing cells.

    @property
    def needs_em(self) -> bool:
        """Whether missing cells make its statistics only a first guess, which EM improves."""
        return False

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        """Return the E-step: as `summarise`, with missing cells as this block expects them."""
        return self.summarise(batch, labels, n_classes)

    def m_step(self, previous: Any) -> tuple[Self, float]:
        """Return this sum of E-steps as the estimate after `previous`, and how far it moved."""
        return self, 0.0

    # Scores, and their explanation.

    @property
    def is_scored(self) -> bool:
        """Whether it counts toward the posteriors."""
        return True

    @property
    @abstractmethod
    def effort(self) -> int:
        """Roughly the cells of working memory, or their worth in time, that scoring a row takes."""

    @abstractmethod
    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Return the log-likelihoods. If `relative`, a term common to all classes may be absent."""

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        """Return (classes, rows) scores of unweighted training rows, each as if it were left out.

        None, or NaN in a row, says that no closed form holds. The caller then adds up the other
        rows anew.
        """
        return None

    def positions(self, schema: Schema) -> list[int]:
        """Return where its columns are in the schema, in the order of `contributions`."""
        return [position for kind in self.kinds for position in schema.positions(kind)]

    @abstractmethod
    def contributions(self, batch: Batch, first: Array, second: Array) -> Any:
        """Return (rows, columns) parts that add up to the score of `first` less `second`'s."""

    def word_contributions(self, batch: Batch, first: Array, second: Array) -> dict[str, float]:
        """Return what each word contributes, for a batch of one row."""
        return {}

    # The block as a density.

    @property
    def levels(self) -> list[Array]:
        """The levels that were counted in each categorical column."""
        return []

    def surprise(self, batch: Batch) -> Scorer:
        """Return a rough z-score of each row under each class, or -inf with nothing to judge."""
        raise ValueError("A model of counts has no typicality.")

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Return each row's p-value under each class.

        Given a mask of `contenders`, only the largest p-value among those classes need be right.
        """
        surprise = self.surprise(batch)
        return lambda span: normal_tail(surprise(span))

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Return random columns, by name, for rows of the given classes."""
        raise ValueError("A model of counts does not model a row's total, so it cannot draw rows.")

    def withholding(self, schema: Schema, position: int) -> Self:
        """Return it such that a gap in this column is no evidence, for hiding cells from it."""
        return self

    def marginal(self, columns: Array) -> Self | None:
        """Return it over just these numeric columns, or None if it then says nothing."""
        return None

    # The summary and the model file.

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of values that it estimates."""

    @abstractmethod
    def describe(self, schema: Schema, classes: Array) -> list[str]:
        """Return lines that say what the block is, in plain words."""

    def estimates(self, schema: Schema, classes: Array, priors: Array) -> list[list[str]]:
        """Return tables of its parameters, each as lines, if a person could read them."""
        return []

    def warnings(self, schema: Schema, classes: Array) -> list[str]:
        """Return lines that say what the data forced on it."""
        return []

    @abstractmethod
    def state(self) -> Stored:
        """Return what the model file holds of it."""

    @classmethod
    @abstractmethod
    def restore(cls, state: State) -> Self:
        """Return the block whose `state` was stored.

        The state already knows the lengths "classes", "numeric", "categorical" and "text".
        """


@dataclass(frozen=True)
class View(Block):
    """A block that can be stacked: its score is a sum of terms, each times its weight."""

    # Its share of typicality's false alarms, relative to the other views' shares.
    novelty_share: ClassVar[float] = 1.0
    weights: Array  # (terms,)

    @property
    def is_scored(self) -> bool:
        return bool(self.weights.any())

    def weighted(self, weights: Array) -> Self:
        return replace(self, weights=weights)

    def terms(self, batch: Batch) -> Iterator[Array]:
        """Yield each term's unweighted (classes, rows) scores."""
        for only_one in np.eye(len(self.weights)):
            score = self.weighted(only_one).scorer(batch, relative=True)
            yield score(slice(0, len(batch)))

    @abstractmethod
    def rescaled(self, units: Array) -> Self:
        """Return it with pseudo-counts for a source in which a row of each class weighs `units`."""

    def seeded(self, batch: Batch, labels: Array, new: Array, seed: int) -> Self:
        """Return it with any structure that the `new` classes need, chosen on these rows."""
        return self

    def pooled_with(self, others: Sequence["View"], share: float) -> Self:
        """Return it with the rows of another model too, whose views are `others`.

        A view that cannot take them in stays as it is, and loses this `share` of its weight.
        """
        return self.weighted(self.weights * (1 - share))


def difference(first: Array, second: Array) -> Array:
    """Return one log-likelihood less another. What is impossible in both classes gives 0."""
    return np.subtract(first, second, out=np.zeros_like(first), where=first != second)


def rows_of_cells(matrix: Any) -> Array:
    """Return the row of each stored cell of a CSR matrix."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
