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
from posteriori.densities.mixture import POOLED, Components, IsotropicComponents
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.mixture_statistics import usual_span_size
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.moments import Structure
from posteriori.statistics.scatter import Dense, reciprocal
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Schema

MOSTLY_SEEN = 0.5  # Below this coverage, a row's place on the axes is too much of a guess.


class AxisMixture(MixtureBlock):
    """A mixture of one term, whose columns are coordinates on principal axes."""

    @cached_property
    def components(self) -> Components:
        return IsotropicComponents(self.moments, self.gaps, self.owners, self.n_classes)

    @cached_property
    def overall(self) -> Gaussians:
        """One Gaussian at the mean of all rows, with the components' pooled covariance."""
        pooled = self.components.gaussians(replace(self.regularisations[0], pooling=POOLED))
        mean, _ = self.moments.overall()
        return replace(pooled, means=mean[None, pooled.columns])

    def log_ratios(self, squared: Array, to_mean: Array, coverage: Array) -> Array:
        """Return (classes, rows) logs of the squared distance to a class over that to the mean.

        In many columns, a row's distances mostly tell how pronounced it is. Their ratio tells
        whether a class accounts for it.
        """
        ratios = (1 + self.least_by_class(squared)) / (1 + to_mean)
        return np.where(coverage > MOSTLY_SEEN, np.log(ratios), -np.inf)

    def column_contributions(
        self, coordinates: Array, directions: Array, first: Array, second: Array
    ) -> Array:
        """Return `contributions`, split among the columns that the axes are made of."""
        cells = self.gaussians.modelled(coordinates)
        if not cells.size:
            return np.zeros((len(coordinates), directions.shape[1]))
        marginal = _ColumnMarginal(self.gaussians, directions[self.gaussians.columns])

        def scores_under(classes: Array) -> Array:
            scores = np.empty((len(cells), directions.shape[1]))
            for k in np.unique(classes):
                scores[classes == k] = self._cell_scores(marginal, k, cells[classes == k])
            return scores

        return scores_under(first) - scores_under(second)


@dataclass(frozen=True)
class ProjectionBlock(View):
    """Full covariances, where there are too many columns to afford them.

    `mixture` reads coordinates on the axes, and has one term of weight 1. A row with missing cells
    counts by its coverage, in training and as evidence. That is the share of the axes that lies in
    its observed cells.
    """

    tag = "projection"
    statistics = ("mixture",)
    novelty_share = 3.0

    axes: Axes
    mixture: AxisMixture

    def _projected(self, batch: Batch, rows: Any = slice(None)) -> tuple[Batch, Array]:
        """Return these rows as a batch on the axes, weighted by coverage, and their coverage."""
        coordinates, coverage = self.axes(batch.numeric[rows])
        weights = coverage if batch.weights is None else coverage * batch.weights[rows]
        return Batch(coordinates, Categories.none(len(weights)), weights=weights), coverage

    # Statistics, which are those of the mixture.

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        def of_span(span: slice) -> AxisMixture:
            projected, _ = self._projected(batch, span)
            return self.mixture.summarise(projected, labels[span], n_classes)

        parts = map(of_span, spans(len(batch), usual_span_size(self.axes.width)))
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
        projected, _ = self._projected(batch)
        return replace(self, mixture=self.mixture.seeded(projected, labels, new, seed))

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        found = _donor_among(others)
        if found is None:
            return super().pooled_with(others, share)
        donor = self._on_own_axes(*found)
        return replace(self, mixture=self.mixture.pooled_with([donor], share))

    def _on_own_axes(self, donor: MixtureBlock, donor_axes: Axes) -> AxisMixture:
        """Return the components of a mixture along other axes, as they lie along these."""
        matrix, shift = self.axes.change_from(donor_axes)
        means = donor.moments.means @ matrix.T + shift
        counts = donor.moments.weights[:, None].repeat(means.shape[1], axis=1)
        moments = replace(
            donor.moments,
            counts=counts,
            means=np.where(counts > 0, means, 0.0),
            scatter=Dense(matrix @ donor.moments.scatter.dense() @ matrix.T),
        )
        return replace(self.mixture, centres=means, owners=donor.owners, moments=moments, gaps=0.0)

    # Scores, and their explanation.

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Return scores that are always relative, as this is no density of the columns."""

        def score(span: slice) -> Array:
            projected, coverage = self._projected(batch, span)
            scores = self.mixture.scorer(projected, relative=True)(slice(0, len(projected)))
            return scores * (self.weights * coverage)

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        numbers = as_rows(batch.numeric[:])
        coordinates, coverage = self.axes(numbers)
        parts = self.mixture.column_contributions(coordinates, self.axes.directions, first, second)

        # What fell to filled cells goes to those that they were filled from, by their leverage.
        is_gap = np.isnan(numbers)
        of_gaps = parts.sum(axis=1, where=is_gap, keepdims=True)
        shares = self.axes.leverages * reciprocal(coverage)[:, None]
        parts = np.where(is_gap, 0.0, parts + of_gaps * shares)
        return parts * (self.weights * coverage)[:, None]

    def surprise(self, batch: Batch) -> Scorer:
        def of_span(span: slice) -> Array:
            coordinates, coverage = self.axes(batch.numeric[span])
            to_components = self.mixture.gaussians.distances(coordinates).squared
            (to_mean,) = self.mixture.overall.distances(coordinates).squared
            return self.mixture.log_ratios(to_components, to_mean, coverage)

        return of_span

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        """Return no columns, since a view of the columns themselves draws them."""
        return {}

    @property
    def effort(self) -> int:
        return max(self.axes.width, self.mixture.effort)

    # The summary and the model file.

    @property
    def n_parameters(self) -> int:
        return self.axes.directions.size + self.mixture.n_parameters

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        columns = counted(self.axes.width, "numeric column")
        return [
            f"The {len(self.axes.directions)} principal components of {columns}: "
            f"{self.mixture.describe_clusters()}, each with its own full covariance."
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
        require((widths > 0).all(), "scale")
        directions = state.floats("axes", "axes", "numeric")
        axes = Axes(Transform.linear(centres, widths), directions)

        mixture_state = state.part("mixture")
        mixture_state.lengths["numeric"] = len(directions)  # The mixture's columns are the axes.
        mixture = AxisMixture.restore(mixture_state)
        require(len(mixture.columns) == len(directions), "axes")
        return cls(state.floats("weights", 1, least=0), axes, mixture)


def _donor_among(views: Sequence[View]) -> tuple[MixtureBlock, Axes] | None:
    """Return a mixture of another model that can be moved onto principal axes, and its own axes.

    That is the model's own projection, or else its covariances of all columns on a linear scale.
    """
    for view in views:
        if isinstance(view, ProjectionBlock):
            return view.mixture, view.axes
    for view in views:
        if not isinstance(view, MixtureBlock):
            continue
        has_correlations = view.moments.structure is not Structure.DIAGONAL
        if view.reads_all_columns and has_correlations and not view.transform.asinh:
            return view, Axes(view.transform, np.eye(view.width))
    return None


class _ColumnMarginal(Marginal):
    """Splits distances along orthonormal `directions` among the columns that those are made of."""

    def __init__(self, gaussians: Gaussians, directions: Array) -> None:
        super().__init__(gaussians, np.arange(len(directions)))
        self._matrices = gaussians.covariance.dense()
        self._directions = directions

    def squares(self, g: int, cells: Array) -> tuple[Array, Array]:
        """Return each column's share of the squared distances, and of the log-determinant.

        Rows are whitened along the Gaussian's eigenvectors, and then written in terms of the
        columns. The loadings are orthonormal, so that keeps their squared lengths.
        """
        variances, eigenvectors = np.linalg.eigh(self._matrices[g])
        loadings = eigenvectors.T @ self._directions
        whitened = (cells - self._means[g]) @ eigenvectors * variances**-0.5
        return (whitened @ loadings) ** 2, np.log(variances) @ loadings**2
