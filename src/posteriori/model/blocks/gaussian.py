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
from posteriori.densities.textbook import (
    Derived,
    Repairs,
    Smoothing,
    derive,
    derive_naive,
    lone_cells,
)
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer, counted, listing
from posteriori.model.blocks.continuous import (
    ContinuousBlock,
    count_parameters,
    moments_state,
    no_moments,
    restore_moments,
)
from posteriori.model.blocks.formulas import functions_table, means_table
from posteriori.model.state import State, Stored
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind, Schema

COVARIANCE_WORDS = {
    Structure.FULL: "its own full covariance",
    Structure.SHARED: "one covariance shared by all",
    Structure.DIAGONAL: "its own variances and no correlations",
}
# No fixed setting is safe to advise: shrinkage helps with genes, and ruins a model of spectra.
_COMPARE = "Use evaluate to compare it with the tuned model, which chooses its own regularisation."
_AMOUNTS = ("shrinkage", "pooling", "reg_param", "var_smoothing")


@dataclass(frozen=True)
class GaussianBlock(ContinuousBlock):
    tag, is_normal = "gaussian", True
    smoothing: Smoothing
    moments: Moments
    # For a marginal, whose moments are not those of rows: the whole block's null distribution.
    inherited: Null | None = None

    @classmethod
    def blank(cls, smoothing: Smoothing, structure: Structure) -> Self:
        return cls(smoothing, no_moments(structure))

    def with_moments(self, moments: Moments) -> Self:
        return type(self)(self.smoothing, moments)

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        structure = self.moments.structure
        return self.with_moments(
            measure(batch.numeric, labels, batch.weights, n_classes, structure)
        )

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        parameters = replace(
            self.em_parameters, seen=self.em_parameters.seen & ~lone_cells(self.moments)
        )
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
        """(classes, columns). The overall mean stands in where a class has no values."""
        means = np.where(self.moments.counts > 0, self.moments.means, self.moments.overall()[0])
        means[:, self.gaussians.columns] = self.gaussians.means
        return means

    def variances(self) -> Array:
        """(matrices, columns), as used; as measured in columns that are not modelled."""
        variances = self.moments.covariances(unbiased=self.smoothing.unbiased).diagonals().copy()
        variances[:, self.gaussians.columns] = self.gaussians.covariance.variances
        return variances

    def covariances(self) -> Array:
        """(matrices, columns, columns), likewise."""
        matrices = self.moments.covariances(unbiased=self.smoothing.unbiased).dense().copy()
        columns = self.gaussians.columns
        matrices[:, columns[:, None], columns] = self.gaussians.covariance.dense()
        return matrices

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        gaussians = self.gaussians.narrowed
        score = gaussians.discriminants if relative else gaussians.log_densities
        return lambda span: score(_cells(batch.numeric[span], self.gaussians.columns))

    def _cell_scores(self, marginal: Marginal, k: int, cells: Array) -> Array:
        return -0.5 * np.add(*marginal.squares(k, cells))

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        moments, smoothing = self.moments, self.smoothing
        if not self._derived.is_exact:
            return None
        if moments.has_gaps and moments.structure is not Structure.DIAGONAL:
            return None
        form, rows = getattr(downdates, moments.structure), as_rows(batch.numeric[:])
        return form(self.gaussians, moments, smoothing.unbiased, rows, labels)

    def marginal(self, columns: Array) -> Self:
        picks = self.gaussians.columns == columns[:, None]
        part = self.projection(picks * 1.0)
        modelled = picks[part.gaussians.columns].argmax(axis=1) if picks.any() else columns[:0]
        return replace(part, inherited=self.null.marginal(part.gaussians.narrowed, modelled))

    def projection(self, directions: Array, origin: Any = 0) -> Self:
        return type(self)(Smoothing(), self._projected_moments(directions, origin))

    @cached_property
    def null(self) -> Null:
        return self.inherited or null_distribution(self.moments, self.smoothing, self._derived)

    @property
    def constants(self) -> tuple[Array, Array, Array]:
        """The columns that were constant, their values, and the departure that rounding allows."""
        columns = np.array([] if self.inherited else self.repairs.constant, np.int64)
        columns = columns[self.moments.counts[:, columns].any(axis=0)]
        levels = self.moments.overall()[0][columns]
        return columns, levels, 1e-6 * np.abs(levels)  # Enough for float32.

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Columns that are not modelled had no spread, so a row that departs from them gets 0."""
        null, redundancy = self.null, self.repairs.redundancy
        constant, levels, tolerances = self.constants

        def p_values(span: slice) -> Array:
            numbers, checked = batch.numeric[span], np.ones(len(constant), bool)
            if isinstance(numbers, Sparse):
                checked = (levels != 0) | np.isin(constant, numbers.matrix.indices)
            departures = np.abs(_cells(numbers, constant[checked]) - levels[checked])
            broken = (departures > tolerances[checked]).any(axis=1)
            if redundancy:
                broken |= redundancy.is_broken(as_rows(numbers))
            return null.p_values(_cells(numbers, self.gaussians.columns), contenders) * ~broken

        return p_values

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians, (mean, _) = self.gaussians, self.moments.overall()
        rows = np.tile(mean, (len(labels), 1))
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
        names, smoothing = np.array(schema.names_of(Kind.NUMERIC), object), self.smoothing
        line = (
            f"{counted(len(names), 'numeric column')}: a Gaussian for each class, with "
            f"{COVARIANCE_WORDS[self.moments.structure]}"
            f" ({'unbiased' if smoothing.unbiased else 'maximum likelihood'}"
            + "".join(
                f", {name} {value}" for name in _AMOUNTS if (value := getattr(smoothing, name))
            )
        )
        lines, repairs = [line + ")."], self.repairs
        if repairs.constant:
            lines.append(f"Not used, being constant: {listing(names[repairs.constant])}.")
        if repairs.redundant:
            lines.append(
                f"Not used, as other columns imply them: {listing(names[repairs.redundant])}."
            )
        return lines

    def estimates(self, schema: Schema, classes: Array, priors: Array) -> list[list[str]]:
        names, present = schema.names_of(Kind.NUMERIC), self.moments.sizes > 0
        functions = functions_table(names, classes, priors, self.gaussians, self.moments.structure)
        if functions and (schema.positions(Kind.CATEGORICAL) or schema.positions(Kind.TEXT)):
            functions.append("This is the numeric columns' part. The other columns add to it.")
        return [means_table(names, classes[present], self.means[present]), functions]

    def warnings(self, schema: Schema, classes: Array) -> list[str]:
        repairs, found = self.repairs, []
        shared = self.moments.structure is Structure.SHARED

        def cases(by_class: dict[int, list[int]]) -> str:
            names = np.array(schema.names_of(Kind.NUMERIC), object)
            parts = [
                f"{listing(names[columns])} in class {listing(classes[[k]])}"
                for k, columns in by_class.items()
            ]
            return "; ".join(parts[:5]) + (
                f"; and {len(parts) - 5} more classes" * (len(parts) > 5)
            )

        if repairs.borrowed and shared:
            found.append(
                "The shared covariance is singular: there are too few rows for the columns, or "
                "some of them all but determine others. It was shrunk toward its diagonal. "
                + _COMPARE
            )
        elif repairs.borrowed:
            found.append(
                f"Class {listing(classes[repairs.borrowed])}: too few distinct rows, or too little "
                "variation, for a covariance of its own. It borrows spread pooled over all classes."
            )
        if len(scarce := self._scarce()):
            which = "Each of the classes" if len(scarce) > 1 else "Class"
            whose = "The shared covariance" if shared else f"{which} {listing(classes[scarce])}"
            found.append(
                f"{whose} has too few rows for {len(self.gaussians.columns):,} columns, so the "
                f"probabilities will be far too sure. {_COMPARE}"
            )
        if repairs.floored:
            names = schema.names_of(Kind.NUMERIC)
            where = (
                f"{listing(names[j] for j in repairs.floored[0])} in every class"
                if shared
                else cases(repairs.floored)
            )
            found.append(
                f"Constant column {where}. Its variance there gets a small floor, so it can decide "
                "a prediction alone. Check that it does not give the label away."
            )
        if repairs.unseen:
            found.append(
                f"No values, or just one, for column {cases(repairs.unseen)}. Others stand in."
            )
        return found

    def _scarce(self) -> Array:
        """The unregularised covariances that stretch a new row's distance twofold or more."""
        if not self.smoothing.is_exact or self.moments.structure is Structure.DIAGONAL:
            return np.empty(0, np.int64)
        width = len(self.gaussians.columns)
        if width <= 4:  # So few make a worked example rather than a model that will be trusted.
            return np.empty(0, np.int64)
        freedom = np.maximum(self.moments.rows - 1, 0)
        if self.moments.structure is Structure.SHARED:
            freedom = freedom.sum(keepdims=True)
        scarce = (freedom > 0) & (freedom < 2 * width)
        scarce[self.repairs.borrowed] = False
        return scarce.nonzero()[0]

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


def _cells(numbers: Any, columns: Array) -> Array:
    """Some sorted columns as kernels take them. The rest of a sparse matrix is never made dense."""
    if len(columns) == numbers.shape[1]:
        return as_rows(numbers)
    if isinstance(numbers, Sparse):
        return as_rows(numbers.matrix[:, columns].toarray())
    return as_rows(numbers).take(columns, axis=1)
