"""The numeric columns, as one textbook Gaussian a class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from posteriori.densities.gaussians import Gaussians
from posteriori.densities.textbook import Repairs, Smoothing, derive
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Block, Scorer, counted, listing
from posteriori.statistics.expectation import Guess
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

COVARIANCE_WORDS = {
    Structure.FULL: "its own full covariance",
    Structure.SHARED: "one covariance shared by all",
    Structure.DIAGONAL: "its own variances and no correlations",
}


@dataclass(frozen=True)
class GaussianBlock(Block):
    smoothing: Smoothing
    moments: Moments

    def summarise(self, batch: Batch, groups: Array, n_classes: int, guess: Guess | None) -> Self:
        if guess:
            return type(self)(self.smoothing, guess.moments(batch.numeric, groups, batch.weights))
        moments = measure(batch.numeric, groups, batch.weights, n_classes, self.moments.structure)
        return type(self)(self.smoothing, moments)

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, moments=self.moments.placed(index, n_classes))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.smoothing, self.moments + other.moments)

    @cached_property
    def _derived(self) -> tuple[Gaussians, Repairs]:
        weights = self.moments.weights
        if self.smoothing.unbiased and (weights[self.moments.sizes > 1] <= 1).any():
            raise ValueError(
                "unbiased=True divides by a class's total weight less 1, so weights must count "
                "rows. Scale them up, or use maximum likelihood."
            )
        return derive(self.moments, self.smoothing)

    @cached_property
    def gaussians(self) -> Gaussians:
        return self._derived[0]

    @property
    def repairs(self) -> Repairs:
        return self._derived[1]

    @property
    def means(self) -> Array:
        """(classes, columns). The overall mean stands in where a class has no values."""
        return np.where(self.moments.counts > 0, self.moments.means, self.moments.overall()[0])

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
        score = self.gaussians.discriminants if relative else self.gaussians.log_densities
        return lambda span: score(as_rows(batch.numeric[span]))

    def typicality(self, batch: Batch, present: Array) -> Scorer:
        from scipy.special import chdtrc

        def p_values(span: slice) -> Array:
            squared, _, dims = self.gaussians.distances(as_rows(batch.numeric[span]))
            return np.where(dims > 0, chdtrc(dims.clip(1), squared[present].min(axis=0)), 1.0)

        return p_values

    def sample(
        self, schema: Schema, groups: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians, (mean, _) = self.gaussians, self.moments.overall()
        rows = np.tile(mean, (len(groups), 1))
        rows[:, gaussians.columns] = gaussians.means[groups] + gaussians.residuals(groups, random)
        if redundant := self.repairs.redundant:
            # These follow from the modelled columns by the regression that left no residual.
            kept, scatter = gaussians.columns, self.moments.scatter.pooled()
            pooled, scales = scatter.dense()[0], np.sqrt(scatter.diagonals()[0, kept])
            scales = np.where(scales > 0, scales, 1.0)
            unit_free = pooled[np.ix_(kept, kept)] / np.outer(scales, scales)
            slopes = np.linalg.lstsq(unit_free, pooled[kept[:, None], redundant] / scales[:, None])[
                0
            ]
            rows[:, redundant] += (rows[:, kept] - mean[kept]) / scales @ slopes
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
            + (f", shrinkage {smoothing.shrinkage}" if smoothing.shrinkage else "")
            + (f", pooling {smoothing.pooling}" if smoothing.pooling else "")
        )
        lines, repairs = [line + ")."], self.repairs
        if repairs.constant:
            lines.append(f"Not used, being constant: {listing(names[repairs.constant])}.")
        if repairs.redundant:
            lines.append(
                f"Not used, as other columns imply them: {listing(names[repairs.redundant])}."
            )
        return lines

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
                "some combination of them is constant. It was shrunk toward its diagonal; set "
                "shrinkage to choose how far."
            )
        elif repairs.borrowed:
            found.append(
                f"Class {listing(classes[repairs.borrowed])}: too few distinct rows, or too little "
                "variation, for a covariance of its own. It borrows spread pooled over all classes."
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
            found.append(f"No values for column {cases(repairs.unseen)}. Other classes stand in.")
        return found


def count_parameters(structure: Structure, n_gaussians: int, width: int) -> int:
    entries = width if structure is Structure.DIAGONAL else width * (width + 1) // 2
    return n_gaussians * width + entries * (1 if structure is Structure.SHARED else n_gaussians)
