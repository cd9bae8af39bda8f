"""A view of a wide table: each class as a mixture along the leading principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np

from posteriori.densities.attribution import Marginal
from posteriori.densities.axes import Axes
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.mixture import POOLED, Components
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.moments import Structure
from posteriori.statistics.scatter import Dense, reciprocal
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Schema

MOSTLY_SEEN = 0.5  # Below this coverage, a row's place on the axes is too much of a guess.


class AxisMixture(MixtureBlock):
    """A mixture of one term over coordinates on principal axes, which have one unit."""

    @cached_property
    def components(self) -> Components:
        return _Isotropic(self.moments, self.gaps, self.owners, int(self.owners[-1]) + 1)

    @cached_property
    def overall(self) -> Gaussians:
        """At the mean of all rows, with the covariance that the components have on average."""
        pooled = self.components.gaussians(replace(self.regularisations[0], pooling=POOLED))
        return replace(pooled, means=self.moments.overall()[0][None, pooled.columns])

    def log_ratios(self, squared: Array, to_mean: Array, coverage: Array) -> Array:
        """Return (classes, rows) logs of the squared distance to a class over that to the mean.

        In many columns, a row's distances mostly tell how pronounced it is. Their ratio tells
        whether a class accounts for it.
        """
        ratios = (1 + self.least_by_class(squared)) / (1 + to_mean)
        return np.where(coverage > MOSTLY_SEEN, np.log(ratios), -np.inf)

    def by_column(self, rows: Array, directions: Array, first: Array, second: Array) -> Array:
        """As `contributions`, among the columns that the orthonormal `directions` are made of."""
        cells, out = self.gaussians.modelled(rows), np.zeros((len(rows), directions.shape[1]))
        marginal = _ByColumn(self.gaussians, directions[self.gaussians.columns])
        for sign, classes in ((1, first), (-1, second)):
            for k in np.unique(classes) if cells.size else ():
                out[classes == k] += sign * self._cell_scores(marginal, k, cells[classes == k])
        return out


@dataclass(frozen=True)
class ProjectionBlock(View):
    """Full covariances, where there are too many columns to afford them.

    `mixture` reads coordinates on the axes, and has one term of weight 1. A row with missing cells
    counts by its coverage, in training and as evidence.
    """

    tag, statistics, novelty_share = "projection", ("mixture",), 3.0
    axes: Axes
    mixture: AxisMixture

    def _projected(self, batch: Batch, rows: Any = slice(None)) -> tuple[Batch, Array]:
        """These rows on the axes, weighted by their coverage; and that coverage."""
        coordinates, coverage = self.axes(batch.numeric[rows])
        weights = coverage if batch.weights is None else coverage * batch.weights[rows]
        nothing = Categories.none(len(weights))
        return Batch(coordinates, nothing, weights=weights), coverage

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        parts = (
            self.mixture.summarise(self._projected(batch, span)[0], labels[span], n_classes)
            for span in spans(len(batch), max(2**20 // self.axes.width, 256))
        )
        return replace(self, mixture=reduce(add, parts))

    def placed(self, index: Array, n_classes: int) -> Self:
        return replace(self, mixture=self.mixture.placed(index, n_classes))

    def __add__(self, other: Self) -> Self:
        return replace(self, mixture=self.mixture + other.mixture)

    def with_classes(self, kept: Array) -> Self:
        return replace(self, mixture=self.mixture.with_classes(kept))

    def scaled(self, factor: float) -> Self:
        return replace(self, mixture=self.mixture.scaled(factor))

    def rescaled(self, units: Array) -> Self:
        return replace(self, mixture=self.mixture.rescaled(units))

    def seeded(self, batch: Batch, labels: Array, new: Array, seed: int) -> Self:
        rows = self._projected(batch)[0]
        return replace(self, mixture=self.mixture.seeded(rows, labels, new, seed))

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        """From the other model's own projection, or else from its covariances of all columns."""
        donors = [(v.mixture, v.axes) for v in others if isinstance(v, ProjectionBlock)] + [
            (v, Axes(v.transform, np.eye(v.width)))
            for v in others
            if isinstance(v, MixtureBlock)
            and len(v.columns) == v.width
            and not v.transform.asinh
            and v.moments.structure is not Structure.DIAGONAL
        ]
        if not donors:
            return super().pooled_with(others, share)
        donor, axes = donors[0]
        matrix, shift = self.axes.change_from(axes)
        means = donor.moments.means @ matrix.T + shift
        counts = donor.moments.weights[:, None] + 0 * means
        scatter = Dense(matrix @ donor.moments.scatter.dense() @ matrix.T)
        moments = replace(donor.moments, counts=counts, means=means * (counts > 0), scatter=scatter)
        moved = replace(self.mixture, centres=means, owners=donor.owners, moments=moments, gaps=0.0)
        return replace(self, mixture=self.mixture.pooled_with([moved], share))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Always relative, as it is no density of the columns."""

        def score(span: slice) -> Array:
            rows, coverage = self._projected(batch, span)
            return self.mixture.scorer(rows, True)(slice(0, len(rows))) * (self.weights * coverage)

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        numbers = as_rows(batch.numeric[:])
        coordinates, coverage = self.axes(numbers)
        out = self.mixture.by_column(coordinates, self.axes.directions, first, second)
        # What fell to filled cells goes to those that they were filled from.
        seen = numbers == numbers
        shares = seen * self.axes.leverages * reciprocal(coverage)[:, None]
        out = out * seen + out.sum(axis=1, where=~seen, keepdims=True) * shares
        return out * (self.weights * coverage)[:, None]

    def surprise(self, batch: Batch) -> Scorer:
        def of_span(span: slice) -> Array:
            coordinates, coverage = self.axes(batch.numeric[span])
            squared = self.mixture.gaussians.distances(coordinates).squared
            to_mean = self.mixture.overall.distances(coordinates).squared[0]
            return self.mixture.log_ratios(squared, to_mean, coverage)

        return of_span

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Nothing: a view of the columns themselves draws them."""
        return {}

    @property
    def effort(self) -> int:
        return max(self.axes.width, self.mixture.effort)

    @property
    def n_parameters(self) -> int:
        return self.axes.directions.size + self.mixture.n_parameters

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        most = int(np.bincount(self.mixture.owners).max())
        return [
            f"The {len(self.axes.directions)} principal components of "
            f"{counted(self.axes.width, 'numeric column')}: "
            + (f"up to {most} clusters" if most > 1 else "one cluster")
            + " a class, each with its own full covariance."
        ]

    def state(self) -> Stored:
        transform = self.axes.transform
        return {
            "weights": self.weights,
            "scale": np.array([transform.centres, transform.widths]),
            "axes": self.axes.directions,
            "mixture": self.mixture.state(),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        centres, widths = state.floats("scale", 2, "numeric")
        directions, inner = state.floats("axes", "axes", "numeric"), state.part("mixture")
        inner.lengths["numeric"] = len(directions)
        mixture = AxisMixture.restore(inner)
        require((widths > 0).all(), "scale")
        require(len(mixture.columns) == len(directions), "axes")
        axes = Axes(Transform(centres, widths, False, np.ones(len(widths))), directions)
        return cls(state.floats("weights", 1, least=0), axes, mixture)


class _Isotropic(Components):
    """The same ridge on every axis. One by each axis's own variance would trust the last axes,
    which are mostly noise, as much as the first."""

    @cached_property
    def _modelled(self) -> Any:
        modelled = super()._modelled
        within = modelled.within
        return modelled._replace(within=np.full(len(within), within.sum() / max(len(within), 1)))


class _ByColumn(Marginal):
    """Splits distances along orthonormal `directions` among the columns that those are made of."""

    def __init__(self, gaussians: Gaussians, directions: Array) -> None:
        super().__init__(gaussians, np.arange(len(directions)))
        self._matrices, self._directions = gaussians.covariance.dense(), directions

    def squares(self, g: int, cells: Array) -> tuple[Array, Array]:
        variances, turn = np.linalg.eigh(self._matrices[g])
        loadings = turn.T @ self._directions
        white = (cells - self._means[g]) @ turn * variances**-0.5
        return (white @ loadings) ** 2, np.log(variances) @ loadings**2
