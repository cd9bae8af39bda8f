"""Scatter within and between classes, and what each column adds to Wilks' lambda."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.analysis.task import labels_of
from posteriori.kernels.compiler import as_rows
from posteriori.model.errors import explain_not_finite
from posteriori.statistics.moments import Moments, NotFiniteError, Structure, measure
from posteriori.statistics.scatter import MAX_CELLS, Thin, reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source

# A column with less than this share of its scatter left is implied by those before it.
TOLERANCE = 1e-10
_MIN_WITHIN_RESIDUAL = 1e-14  # So that a column which is constant within classes can still enter.
FEW_WEIGHTS = (
    "A weight counts as that many rows, and these add up to too few. Scale them up to a mean of 1."
)


@dataclass(frozen=True)
class Scatters:
    """Of the numeric columns, each scaled to a total scatter of 1."""

    classes: Array
    moments: Moments

    @staticmethod
    def of(source: Source, schema: Schema) -> "Scatters":
        """Gather them in one pass. Where columns outnumber rows, no square matrix is formed."""
        if not schema.positions(Kind.NUMERIC):
            raise ValueError("Wilks' lambda is a measure of numeric columns, and there is none.")

        def summarise(batch: Batch) -> Scatters:
            try:
                return Scatters(labels_of(batch).classes, _moments(batch))
            except NotFiniteError:
                raise explain_not_finite(schema, batch) from None

        whole = source.reduce(summarise, Scatters.__add__)
        weights = whole.moments.weights
        used = np.flatnonzero(weights)
        if not len(used):
            raise ValueError("There are no numbers to compare, or every weight is zero.")
        if weights.sum() <= len(used) < whole.moments.complete.sum():
            raise ValueError(FEW_WEIGHTS)
        return Scatters(whole.classes[used], whole.moments.take(used))

    def __add__(self, other: "Scatters") -> "Scatters":
        classes, ours, theirs = unite(self.classes, other.classes)
        first = self.moments.placed(ours, len(classes))
        second = other.moments.placed(theirs, len(classes))
        return Scatters(classes, first + second)

    @cached_property
    def counts(self) -> Array:
        """(columns,): the rows behind each. A weight of 2 counts as the row twice."""
        return self.moments.counts.sum(axis=0)

    @cached_property
    def scales(self) -> Array:
        """(columns,): from a column's own units to those used here; 0 if it is constant."""
        return np.sqrt(reciprocal(self.moments.overall()[1] * self.counts))

    @cached_property
    def between(self) -> Array:
        """(classes, columns): G, where G'G is the scatter between classes."""
        gaps = self.moments.means - self.moments.overall()[0]
        return gaps * np.sqrt(self.moments.counts) * self.scales

    @cached_property
    def within_diagonal(self) -> Array:
        return self.moments.scatter.diagonals()[0] * self.scales**2

    def within(self, j: int) -> Array:
        """Return row j of the scatter within classes."""
        scatter = self.moments.scatter
        if isinstance(scatter, Thin):
            row = scatter.factors[0][:, j] @ scatter.factors[0]
        else:
            row = scatter.dense()[0, j]
        return row * self.scales * self.scales[j]

    def total(self, j: int) -> Array:
        """Return row j of the total scatter."""
        return self.within(j) + self.between[:, j] @ self.between


def _moments(batch: Batch) -> Moments:
    """Return the class means and the pooled scatter, which is thin if columns outnumber rows."""
    codes, classes = labels_of(batch)
    n_rows, width = batch.numeric.shape
    if n_rows >= width or n_rows * width > MAX_CELLS:
        return measure(batch.numeric, codes, batch.weights, len(classes), Structure.SHARED)
    # The residuals serve as they are. A model's would be rotated, at the square of the rows.
    found = measure(batch.numeric, codes, batch.weights, len(classes), Structure.DIAGONAL)
    residuals = np.nan_to_num(as_rows(batch.numeric[:]) - found.means[codes], copy=False)
    if batch.weights is not None:
        residuals *= np.sqrt(batch.weights)[:, None]
    return replace(found, structure=Structure.SHARED, scatter=Thin((residuals,)))


class Cholesky:
    """The factor of a matrix over the columns entered so far, a row of the matrix at a time."""

    def __init__(self, row: Callable[[int], Array], diagonal: Array, most: int) -> None:
        self._row = row
        self._size = 0
        self._factor = np.empty((most, len(diagonal)))
        self._inverse = np.zeros((most, most))
        self.residuals = diagonal.copy()  # Of every column, given those entered.

    @property
    def inverse(self) -> Array:
        """(entered, entered): U, where UU' is the inverse of the matrix."""
        return self._inverse[: self._size, : self._size]

    @property
    def own_residuals(self) -> Array:
        """(entered,): of each column that has entered, given the others."""
        return 1 / np.einsum("ij,ij->i", self.inverse, self.inverse)

    def enter(self, j: int) -> None:
        """Add column j: one step of the decomposition, and of the back-substitution."""
        k = self._size
        pivot = max(self.residuals[j], _MIN_WITHIN_RESIDUAL) ** 0.5
        above = self._factor[:k, j]
        self._factor[k] = (self._row(j) - above @ self._factor[:k]) / pivot
        self._inverse[:k, k] = self.inverse @ above / -pivot
        self._inverse[k, k] = 1 / pivot
        self.residuals -= self._factor[k] ** 2
        self._size += 1

    def rewind(self, size: int) -> None:
        """Go back to when only this many columns had entered."""
        self.residuals += (self._factor[size : self._size] ** 2).sum(axis=0)
        self._size = size


class Wilks:
    """Wilks' lambda of a changing set of columns, with the partial F of each (Rao 1973)."""

    def __init__(self, scatters: Scatters, most: int) -> None:
        self._scatters = scatters
        self.chosen: list[int] = []
        self.within = Cholesky(scatters.within, scatters.within_diagonal, most)
        self.total = Cholesky(scatters.total, (scatters.scales > 0) * 1.0, most)
        self._partials: list[float] = []  # The factor by which each chosen column cut lambda.

    @property
    def value(self) -> float:
        return float(np.prod(self._partials))

    def enter(self, j: int) -> None:
        within = max(self.within.residuals[j], _MIN_WITHIN_RESIDUAL)
        self._partials.append(within / self.total.residuals[j])
        self.chosen.append(j)
        self.within.enter(j)
        self.total.enter(j)

    def remove(self, j: int) -> None:
        place = self.chosen.index(j)
        later = self.chosen[place + 1 :]
        del self.chosen[place:]
        del self._partials[place:]
        self.within.rewind(place)
        self.total.rewind(place)
        for each in later:
            self.enter(each)

    def to_enter(self) -> tuple[Array, Array]:
        """Return each column's F, which is 0 if it cannot enter, and the residual freedom."""
        freedom = self._scatters.counts - len(self._scatters.classes) - len(self.chosen)
        found = self._f(self.within.residuals, self.total.residuals, freedom)
        found[self.chosen] = 0
        # One that the others imply within classes would win by rounding, and leave no inverse.
        # Rounding grows with the largest variance inflation among the chosen columns.
        whole = self._scatters.within_diagonal
        inflation = (whole[self.chosen] / self.within.own_residuals).max(initial=1)
        is_new = self.within.residuals >= TOLERANCE * inflation * whole
        can_enter = is_new & (self.total.residuals > TOLERANCE) & (freedom > 0)
        return np.where(can_enter, found, 0), freedom

    def to_remove(self) -> tuple[Array, Array]:
        """Return each chosen column's F, given the others, and the residual freedom."""
        others = len(self.chosen) - 1
        freedom = self._scatters.counts[self.chosen] - len(self._scatters.classes) - others
        return self._f(self.within.own_residuals, self.total.own_residuals, freedom), freedom

    def _f(self, within: Array, total: Array, freedom: Array) -> Array:
        """Return the F of an analysis of covariance, from the residual sums of squares."""
        gain = (total / within.clip(_MIN_WITHIN_RESIDUAL) - 1).clip(0)
        return gain * freedom / max(len(self._scatters.classes) - 1, 1)
