"""The numeric columns, as one textbook Gaussian a class."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from posteriori.densities import downdates
from posteriori.densities.attribution import Marginal
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.hotelling import Null, null_distribution
from posteriori.densities.redundancy import LEVEL_TOLERANCE
from posteriori.densities.textbook import (
    Derived,
    Repairs,
    Smoothing,
    derive,
    derive_naive,
    lone_cells,
)
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer
from posteriori.model.blocks.continuous import (
    ContinuousBlock,
    count_parameters,
    moments_state,
    no_moments,
    restore_moments,
)
from posteriori.model.blocks.formulas import functions_table, means_table
from posteriori.model.blocks.repairs import repair_warnings
from posteriori.model.state import State, Stored
from posteriori.model.wording import counted, listing
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind, Schema

COVARIANCE_WORDS = {
    Structure.FULL: "its own full covariance",
    Structure.SHARED: "one covariance shared by all",
    Structure.DIAGONAL: "its own variances and no correlations",
}
_LEFT_OUT_DENSITIES = {
    Structure.FULL: downdates.full,
    Structure.SHARED: downdates.shared,
    Structure.DIAGONAL: downdates.diagonal,
}


@dataclass(frozen=True)
class GaussianBlock(ContinuousBlock):
    """The numeric part of QDA, LDA or Gaussian naive Bayes, as its moments' structure says."""

    tag = "gaussian"
    is_normal = True

    smoothing: Smoothing
    moments: Moments
    # For a marginal, whose moments are not those of rows: the whole block's null distribution.
    inherited: Null | None = None

    @classmethod
    def blank(cls, smoothing: Smoothing, structure: Structure) -> Self:
        """Return a block without any rows."""
        return cls(smoothing, no_moments(structure))

    def with_moments(self, moments: Moments) -> Self:
        return type(self)(self.smoothing, moments)

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        moments = measure(batch.numeric, labels, batch.weights, n_classes, self.moments.structure)
        return self.with_moments(moments)

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        # Filling from a lone value would make its column look constant in that class.
        seen = self.em_parameters.seen & ~lone_cells(self.moments)
        parameters = replace(self.em_parameters, seen=seen)
        return self.with_moments(parameters.moments(batch.numeric, labels, batch.weights))

    def placed(self, index: Array, n_classes: int) -> Self:
        return self.with_moments(self.moments.placed(index, n_classes))

    def __sub__(self, other: Self) -> Self:
        return self.with_moments(self.moments - other.moments)

    def scaled(self, factor: float) -> Self:
        return self.with_moments(self.moments.scaled(factor))

    @cached_property
    def _derived(self) -> Derived:
        if self.smoothing.unbiased and _has_light_class(self.moments):
            raise ValueError(
                "unbiased=True divides by a class's total weight less 1, so weights must count "
                "rows. Scale them up to a mean of 1, or use maximum likelihood."
            )
        return derive(self.moments, self.smoothing)

    @cached_property
    def gaussians(self) -> Gaussians:
        return derive_naive(self.moments, self.smoothing) or self._derived.gaussians

    @property
    def repairs(self) -> Repairs:
        return self._derived.repairs

    @property
    def means(self) -> Array:
        """The (classes, columns) means. The overall mean stands in where a class has no values."""
        overall, _ = self.moments.overall()
        means = np.where(self.moments.counts > 0, self.moments.means, overall)
        means[:, self.gaussians.columns] = self.gaussians.means
        return means

    def variances(self) -> Array:
        """Return the (matrices, columns) variances in use, or as measured where not modelled."""
        variances = self.moments.covariances(unbiased=self.smoothing.unbiased).diagonals().copy()
        variances[:, self.gaussians.columns] = self.gaussians.covariance.variances
        return variances

    def covariances(self) -> Array:
        """Return the whole matrices in use, with entries as measured where not modelled."""
        matrices = self.moments.covariances(unbiased=self.smoothing.unbiased).dense().copy()
        columns = self.gaussians.columns
        matrices[:, columns[:, None], columns] = self.gaussians.covariance.dense()
        return matrices

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        gaussians = self.gaussians.narrowed
        score = gaussians.discriminants if relative else gaussians.log_densities
        return lambda span: score(_cells(batch.numeric[span], self.gaussians.columns))

    def _cell_scores(self, marginal: Marginal, k: int, cells: Array) -> Array:
        squares, log_dets = marginal.squares(k, cells)
        return -0.5 * (squares + log_dets)

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        moments = self.moments
        if not self._derived.is_exact:
            return None
        if moments.has_gaps and moments.structure is not Structure.DIAGONAL:
            return None
        densities = _LEFT_OUT_DENSITIES[moments.structure]
        rows = as_rows(batch.numeric[:])
        return densities(self.gaussians, moments, self.smoothing.unbiased, rows, labels)

    def marginal(self, columns: Array) -> Self:
        picks = self.gaussians.columns == columns[:, None]  # (wanted, modelled columns)
        part = self.projection(picks.astype(np.float64))
        # Where each column that the part models lies among those that this block models.
        positions = picks[part.gaussians.columns].argmax(axis=1) if picks.any() else columns[:0]
        return replace(part, inherited=self.null.marginal(part.gaussians.narrowed, positions))

    def projection(self, directions: Array, origin: Any = 0) -> Self:
        return type(self)(Smoothing(), self._projected_moments(directions, origin))

    @cached_property
    def null(self) -> Null:
        """The distribution of a new row's distance from its own class."""
        return self.inherited or null_distribution(self.moments, self.smoothing, self._derived)

    @property
    def constants(self) -> tuple[Array, Array, Array]:
        """The columns that were constant, their values, and the departure that rounding allows."""
        columns = np.array([] if self.inherited else self.repairs.constant, np.int64)
        columns = columns[self.moments.counts[:, columns].any(axis=0)]
        overall, _ = self.moments.overall()
        levels = overall[columns]
        return columns, levels, LEVEL_TOLERANCE * np.abs(levels)

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Return a scorer of p-values.

        Columns that are not modelled had no spread, so a row that departs from them gets 0.
        """
        null = self.null
        redundancy = self.repairs.redundancy
        constants = self.constants

        def p_values(span: slice) -> Array:
            numbers = batch.numeric[span]
            departs = _departs_from_constants(numbers, *constants)
            if redundancy:
                departs |= redundancy.is_broken(as_rows(numbers))
            found = null.p_values(_cells(numbers, self.gaussians.columns), contenders)
            found[:, departs] = 0.0
            return found

        return p_values

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians = self.gaussians
        overall, _ = self.moments.overall()
        rows = np.tile(overall, (len(labels), 1))  # Constant columns keep these values.
        rows[:, gaussians.columns] = gaussians.means[labels] + gaussians.residuals(labels, random)
        if redundancy := self.repairs.redundancy:
            rows[:, redundancy.columns] = redundancy.implied(rows)
        return dict(zip(schema.names_of(Kind.NUMERIC), rows.T, strict=True))

    @property
    def effort(self) -> int:
        return self.gaussians.effort

    @property
    def n_parameters(self) -> int:
        return count_parameters(self.moments.structure, *self.gaussians.means.shape)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        names = np.array(schema.names_of(Kind.NUMERIC), object)
        settings = ["unbiased" if self.smoothing.unbiased else "maximum likelihood"]
        for name in ("shrinkage", "pooling", "reg_param", "var_smoothing"):
            if value := getattr(self.smoothing, name):
                settings.append(f"{name} {value}")
        lines = [
            f"{counted(len(names), 'numeric column')}: a Gaussian for each class, with "
            f"{COVARIANCE_WORDS[self.moments.structure]} ({', '.join(settings)})."
        ]
        repairs = self.repairs
        if repairs.constant:
            lines.append(f"Not used, being constant: {listing(names[repairs.constant])}.")
        if repairs.redundant:
            lines.append(
                f"Not used, as other columns imply them: {listing(names[repairs.redundant])}."
            )
        return lines

    def estimates(self, schema: Schema, classes: Array, priors: Array) -> list[list[str]]:
        names = schema.names_of(Kind.NUMERIC)
        present = self.moments.sizes > 0
        functions = functions_table(names, classes, priors, self.gaussians, self.moments.structure)
        if functions and (schema.positions(Kind.CATEGORICAL) or schema.positions(Kind.TEXT)):
            functions.append("This is the numeric columns' part. The other columns add to it.")
        return [means_table(names, classes[present], self.means[present]), functions]

    def warnings(self, schema: Schema, classes: Array) -> list[str]:
        return repair_warnings(self.moments, self.smoothing, self._derived, schema, classes)

    def state(self) -> Stored:
        smoothing = self.smoothing
        return moments_state(self.moments) | {
            "shrinkage": None if smoothing.shrinkage == "auto" else smoothing.shrinkage,
            "pooling": smoothing.pooling,
            "unbiased": smoothing.unbiased,
            "reg_param": smoothing.reg_param,
            "var_smoothing": smoothing.var_smoothing,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        shrinkage: Any = state.number("shrinkage") if "shrinkage" in state else "auto"
        amounts = {"pooling": state.number("pooling")}
        with suppress(KeyError):  # Format 1 has neither.
            amounts |= {name: state.number(name) for name in ("reg_param", "var_smoothing")}
        smoothing = Smoothing(shrinkage, unbiased=state.value("unbiased", bool), **amounts)
        return cls(smoothing, restore_moments(state, "classes"))


def _has_light_class(moments: Moments) -> bool:
    """Return whether several rows of some class weigh 1 or less in all."""
    weights = moments.weights
    # Gaps alone can leave several rows with a weight of 0 or 1.
    light = np.where(weights == 1, moments.complete > 1, (weights < 1) & (moments.sizes > 1))
    return bool((light & (weights > 0)).any())


def _departs_from_constants(
    numbers: Any, columns: Array, levels: Array, tolerances: Array
) -> Array:
    """Return whether each row has another value in any of the columns that were constant."""
    checked = np.ones(len(columns), bool)
    if isinstance(numbers, Sparse):  # A column of zeros that stores no cell needs no look.
        checked = (levels != 0) | np.isin(columns, numbers.matrix.indices)
    departures = np.abs(_cells(numbers, columns[checked]) - levels[checked])
    return (departures > tolerances[checked]).any(axis=1)


def _cells(numbers: Any, columns: Array) -> Array:
    """Return some sorted columns as kernels take them. The rest of a sparse matrix stays sparse."""
    if len(columns) == numbers.shape[1]:
        return as_rows(numbers)
    if isinstance(numbers, Sparse):
        return as_rows(numbers.matrix[:, columns].toarray())
    return as_rows(numbers).take(columns, axis=1)
