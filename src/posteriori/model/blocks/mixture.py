"""A view of some numeric columns: each class as a mixture, perhaps after a transform.

This file turns the view's statistics into scores, surprises and random rows. The statistics are in
`mixture_statistics.py`, and `mixture_merging.py` and `mixture_storage.py` combine and store them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Self

import numpy as np

from posteriori.densities.attribution import Marginal
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.mixture import (
    GAUSSIAN,
    POOLED,
    Components,
    Regularisation,
    log_constants,
)
from posteriori.densities.mixture_attribution import mixture_cell_scores
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.continuous import ContinuousBlock, count_parameters
from posteriori.model.blocks.mixture_merging import most_similar, pooled
from posteriori.model.blocks.mixture_statistics import MixtureStatistics
from posteriori.model.blocks.mixture_storage import mixture_state, restore_mixture_fields
from posteriori.model.state import State, Stored
from posteriori.model.wording import counted
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema

_COST_OF_A_LOG = 40  # It takes as long as about this many multiplications.
_MAX_HEAVY_TAILED_DOF = 100  # With more degrees of freedom, tails are as good as Gaussian.
# The pooling and the ridge of a projection, whose covariances are regularised already.
_NEGLIGIBLE_SMOOTHING = 1e-12

_STRUCTURE_IN_WORDS = {
    Structure.FULL: "each with its own full covariance",
    Structure.SHARED: "sharing one covariance",
    Structure.DIAGONAL: "with no correlations",
}


@dataclass(frozen=True)
class MixtureBlock(MixtureStatistics):
    """A term for each regularisation of the same moments. As a density it is the first of them."""

    tag = "mixture"

    # The density and its terms.

    @cached_property
    def components(self) -> Components:
        return Components(self.moments, self.gaps, self.owners, self.n_classes)

    @cached_property
    def gaussians(self) -> Gaussians:
        """The components' means and scale matrices, after the transform."""
        return self.components.gaussians(self.regularisations[0])

    @property
    def class_shares(self) -> tuple[Array, Array]:
        return self.owners, np.exp(self.components.log_shares)

    @property
    def unweighted(self) -> Self:
        return self._single_term(0, weight=1.0)

    @cached_property
    def weighted_terms(self) -> list[Self]:
        """A view of one term for each that has any weight."""
        return [
            self._single_term(term, weight) for term, weight in enumerate(self.weights) if weight
        ]

    def _single_term(self, term: int, weight: float) -> Self:
        """Return a view of just one of the terms, with this weight."""
        view = replace(
            self, weights=np.array([weight]), regularisations=(self.regularisations[term],)
        )
        # Filling its cached property lets it share the matrices that are factorised already.
        vars(view)["components"] = self.components
        return view

    def projection(self, directions: Array, origin: Any = 0) -> Self:
        moments = self._projected_moments(directions, origin)
        width = len(directions)
        dof = self.regularisations[0].dof
        return replace(
            self,
            weights=np.ones(1),
            regularisations=(Regularisation(_NEGLIGIBLE_SMOOTHING, _NEGLIGIBLE_SMOOTHING, dof),),
            width=width,
            columns=np.arange(width),
            transform=Transform.identity(width),
            centres=moments.means,
            moments=moments,
            gaps=0.0,
        )

    # Scores, and their explanation.

    def terms(self, batch: Batch) -> Iterator[Array]:
        rows = self.scaled_rows(batch.numeric[:])
        return self._relative_densities(rows, self.regularisations, allow_linear=True)

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        # A view without any weight must still give scores, which are all 0.
        terms = self.weighted_terms or [self._single_term(0, weight=0.0)]
        regularisations = [term.regularisations[0] for term in terms]

        def score(span: slice) -> Array:
            numbers = as_rows(batch.numeric[span])
            rows = self.scaled_rows(numbers)
            parts = list(self._relative_densities(rows, regularisations, allow_linear=relative))
            for part, term in zip(parts, terms, strict=True):
                if not relative:
                    self._add_common_terms(part, numbers, term.regularisations[0].dof)
                part *= term.weights
            return reduce(iadd, parts)

        return score

    def _relative_densities(
        self, rows: Array, regularisations: Iterable[Regularisation], allow_linear: bool
    ) -> Iterator[Array]:
        """Yield (classes, rows) log densities of transformed rows, for each regularisation.

        They lack what `_add_common_terms` adds. With `allow_linear`, one that has linear
        discriminants also lacks the quadratic term, which is the same for all classes.
        """
        previous = None
        for regularisation in regularisations:
            gaussians = self.components.gaussians(regularisation)
            if allow_linear and self._is_linear(regularisation):
                yield gaussians.discriminants(rows)
                continue
            # Regularisations that differ only in their tails have the same distances.
            if gaussians is not previous:
                distances = gaussians.distances(rows)
                previous = gaussians
            yield self.components.relative_densities(distances, regularisation.dof)

    def _add_common_terms(self, densities: Array, numbers: Array, dof: float) -> None:
        """Add the normalising constant and the transform's log Jacobian to relative densities."""
        log_slopes = self.transform.log_slopes(numbers[:, self.columns])
        log_slopes = log_slopes[:, self.components.columns]
        n_observed = (~np.isnan(log_slopes)).sum(axis=1)
        densities += log_constants(n_observed, dof)
        densities += np.nansum(log_slopes, axis=1)

    def _is_linear(self, regularisation: Regularisation) -> bool:
        """Return whether each class is one Gaussian with a shared covariance, as in LDA."""
        if regularisation.pooling < POOLED or regularisation.dof < GAUSSIAN:
            return False
        return self.max_components == 1 and len(self.owners) == self.n_classes

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        total = np.zeros((len(batch), len(self.columns)))
        for term in self.weighted_terms:
            total += ContinuousBlock.contributions(term, batch, first, second)
        return total

    def _cell_scores(self, marginal: Marginal, k: int, cells: Array) -> Array:
        """Return each cell's part of class k's score, in a view of one term."""
        log_shares = self.components.log_shares
        own = np.flatnonzero((self.owners == k) & (log_shares > -np.inf))
        dof = self.regularisations[0].dof
        return self.weights * mixture_cell_scores(marginal, own, log_shares[own], dof, cells)

    # Typicality and random rows.

    def surprise(self, batch: Batch) -> Scorer:
        def of_span(span: slice) -> Array:
            distances = self.gaussians.distances(self.scaled_rows(batch.numeric[span]))
            return self.z_scores(distances.squared, distances.dims)

        return of_span

    def z_scores(self, squared: Array, dims: Array) -> Array:
        """Return (classes, rows) surprises, from squared distances over `dims` observed cells.

        If q is chi-squared with d degrees of freedom, the cube root of q / d is nearly normal, with
        variance v = 2 / 9d and mean 1 - v (Wilson and Hilferty). So rows with different gaps can
        be compared.
        """
        freedom = dims.clip(min=1)
        roots = np.cbrt(self.least_by_class(squared) / freedom)
        variance = 2 / 9 / freedom
        return np.where(dims > 0, (roots - 1 + variance) / np.sqrt(variance), -np.inf)

    def least_by_class(self, squared: Array) -> Array:
        """Return each class's least of (components, rows) squared distances.

        Components without rows do not count.
        """
        has_rows = self.moments.sizes[:, None] > 0
        return np.minimum.reduceat(np.where(has_rows, squared, FARTHEST), self.components.starts)

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians = self.gaussians
        chosen = self._draw_components(labels, random)
        # Columns that are not modelled are constant, and stay at their means.
        overall_means, _ = self.moments.overall()
        drawn = np.tile(overall_means, (len(labels), 1))
        # Gaussian draws, which keep the measured covariance: heavy tails would inflate it, and
        # after the inverse transform would have no variance at all.
        drawn[:, gaussians.columns] = gaussians.means[chosen] + gaussians.residuals(chosen, random)
        names = [schema.names[position] for position in self.positions(schema)]
        return dict(zip(names, self.transform.inverse(drawn).T, strict=True))

    def _draw_components(self, labels: Array, random: np.random.Generator) -> Array:
        """Return a random component of each label's class, drawn by their shares."""
        shares = np.exp(self.components.log_shares)
        chosen = np.empty(len(labels), np.int64)
        for k in np.unique(labels):
            own = np.flatnonzero(self.owners == k)
            rows = np.flatnonzero(labels == k)
            chosen[rows] = random.choice(own, len(rows), p=shares[own])
        return chosen

    # Size and cost.

    @property
    def effort(self) -> int:
        return max([self.width, *(term.gaussians.effort for term in self.weighted_terms)])

    @property
    def n_parameters(self) -> int:
        n_components = len(self.owners)
        width = len(self.components.columns)
        structures = {self._structure(term.regularisations[0]) for term in self.weighted_terms}
        # The terms rest on the same moments, so only the richest counts.
        in_gaussians = max(
            (count_parameters(each, n_components, width) for each in structures), default=0
        )
        in_shares = n_components - self.n_classes
        return in_gaussians + in_shares

    def cost(self, regularisation: Regularisation, width: int) -> int:
        """Return roughly the multiplications that one row takes, if `width` columns vary."""
        n_components = len(self.owners)
        n_logs = width if self.transform.asinh else 0
        if self._is_linear(regularisation):
            n_products = n_components * width
        else:
            n_products = count_parameters(self._structure(regularisation), n_components, width)
            n_logs += n_components
        return int(n_products + _COST_OF_A_LOG * n_logs)

    def _structure(self, regularisation: Regularisation) -> Structure:
        """Return the structure that the covariances have after this regularisation."""
        if regularisation.diagonal:
            return Structure.DIAGONAL
        if regularisation.pooling >= POOLED:
            return Structure.SHARED
        return self.moments.structure

    # Merging, the summary and the model file.

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        donor = most_similar(self, [view for view in others if isinstance(view, type(self))])
        if donor is None:
            return super().pooled_with(others, share)
        return pooled(self, donor)

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        columns = counted(self.width, "numeric column")
        if not self.reads_all_columns:
            columns = f"{len(self.columns):,} of {columns}"
        if self.transform.asinh:
            columns += ", with long tails pulled in"

        heaviest = self.regularisations[int(self.weights.argmax())]
        shape = _STRUCTURE_IN_WORDS[self._structure(heaviest)]
        if heaviest.dof <= _MAX_HEAVY_TAILED_DOF:
            shape += ", allowing for outliers"
        return [f"{columns}: {self.describe_clusters()}, {shape}."]

    def describe_clusters(self) -> str:
        """Return a phrase such as "up to 4 clusters a class"."""
        most = int(np.bincount(self.owners).max())
        return f"up to {most} clusters a class" if most > 1 else "one cluster a class"

    def state(self) -> Stored:
        return mixture_state(self)

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(**restore_mixture_fields(state))
