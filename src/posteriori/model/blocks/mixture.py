"""One view of the numeric columns: each class as a mixture, perhaps on a bent scale."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from posteriori.densities.gaussians import Distances, Gaussians
from posteriori.densities.mixture import GAUSSIAN, POOLED, Blend, Components, log_constants
from posteriori.densities.warp import Warp
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import Block, Scorer, counted
from posteriori.model.blocks.gaussian import count_parameters
from posteriori.statistics.clusters import assign
from posteriori.statistics.expectation import Guess
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema


@dataclass(frozen=True)
class MixtureBlock(Block):
    """Its log density counts `weight` times in a class's score.

    A row joins the component of the nearest of its class's `centres`. These never move, so
    statistics add up exactly. `owners` gives each one's class, in order. `level` is the most
    components a class was allowed.
    """

    warp: Warp
    blend: Blend
    level: int
    weight: float
    centres: Array
    owners: Array
    moments: Moments

    def summarise(self, batch: Batch, groups: Array, n_classes: int, guess: Guess | None) -> Self:
        def moments(span: slice) -> Moments:
            rows = self.warp(as_rows(batch.numeric[span]))
            chosen = assign(rows, groups[span], self.centres, self.owners, n_classes)
            weights = None if batch.weights is None else batch.weights[span]
            if guess:
                return guess.moments(rows, chosen, weights)
            return measure(rows, chosen, weights, len(self.owners), self.moments.structure)

        size = max(2**20 // self.centres.shape[1], 256)
        return replace(self, moments=reduce(add, map(moments, spans(len(batch), size))))

    def placed(self, index: Array, n_classes: int) -> Self:
        new = np.setdiff1d(np.arange(n_classes), index)
        moved = replace(self, owners=index[self.owners])
        return moved.with_centres(np.zeros((len(new), self.centres.shape[1])), new)

    def with_centres(self, centres: Array, owners: Array, moments: Moments | None = None) -> Self:
        """With more components, which are empty unless their moments are given."""
        joined = np.concatenate([self.owners, owners])
        order = np.argsort(joined, kind="stable")
        ours, theirs = np.split(np.argsort(order), [len(self.owners)])
        total = self.moments.placed(ours, len(joined))
        if moments:
            total = total + moments.placed(theirs, len(joined))
        return replace(
            self,
            centres=np.vstack([self.centres, centres])[order],
            owners=joined[order],
            moments=total,
        )

    def __add__(self, other: Self) -> Self:
        return replace(self, moments=self.moments + other.moments)

    @property
    def is_scored(self) -> bool:
        return self.weight > 0

    @cached_property
    def components(self) -> Components:
        return Components(self.moments, self.owners, int(self.owners[-1]) + 1)

    @cached_property
    def gaussians(self) -> Gaussians:
        """The components' means and scale matrices, on the warped scale."""
        return self.components.gaussians(
            self.components.scales(self.blend.pooling), self.blend.ridge
        )

    def distances(self, rows: Array) -> Distances:
        return self.gaussians.distances(self.warp(rows))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        columns = self.gaussians.columns

        def score(span: slice) -> Array:
            rows = as_rows(batch.numeric[span])
            distances = self.distances(rows)
            densities = self.components.relative_densities(distances, self.blend.dof)
            if not relative:
                densities += log_constants(distances.dims, self.blend.dof)
                densities += np.nansum(self.warp.log_slopes(rows)[:, columns], axis=1)
            densities *= self.weight
            return densities

        return score

    def surprise(self, batch: Batch, present: Array) -> Scorer:
        occupied = self.moments.sizes > 0

        def z_scores(span: slice) -> Array:
            """Wilson and Hilferty's cube root, which lets rows with different gaps be compared."""
            squared, _, dims = self.distances(as_rows(batch.numeric[span]))
            least, variance = (
                squared.min(axis=0, where=occupied[:, None], initial=np.inf),
                2 / (9 * dims.clip(1)),
            )
            z = (np.cbrt(least / dims.clip(1)) - 1 + variance) / np.sqrt(variance)
            return np.where(dims > 0, z, -np.inf)

        return z_scores

    def sample(
        self, schema: Schema, groups: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians, shares = self.gaussians, np.exp(self.components.log_shares)
        chosen = np.empty(len(groups), np.int64)
        for k in np.unique(groups):
            own, rows = np.flatnonzero(self.owners == k), np.flatnonzero(groups == k)
            chosen[rows] = random.choice(own, len(rows), p=shares[own])
        # Gaussian draws, which keep the measured covariance: heavy tails would inflate it, and
        # after unbending would have no variance at all.
        warped = np.tile(self.moments.overall()[0], (len(groups), 1))
        warped[:, gaussians.columns] = gaussians.means[chosen] + gaussians.residuals(chosen, random)
        return dict(zip(schema.names_of(Kind.NUMERIC), self.warp.inverse(warped).T, strict=True))

    @property
    def effort(self) -> int:
        return max(self.gaussians.effort, self.centres.shape[1])

    @property
    def n_parameters(self) -> int:
        count, width = len(self.owners), len(self.gaussians.columns)
        shares = count - self.components.n_classes
        if self.moments.structure is Structure.DIAGONAL and self.gaussians.shared:
            return (count + 1) * width + shares
        return count_parameters(self.moments.structure, count, width) + shares

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        most, blend = int(np.bincount(self.owners).max()), self.blend
        shape = {
            Structure.FULL: "each with its own full covariance",
            Structure.SHARED: "sharing one covariance",
            Structure.DIAGONAL: "sharing variances"
            if blend.pooling >= POOLED
            else "each with its own variances",
        }[self.moments.structure]
        return [
            f"{counted(self.centres.shape[1], 'numeric column')}"
            + (", with long tails pulled in (asinh)" if self.warp.bent else "")
            + (f": up to {most} clusters a class, " if most > 1 else ": one cluster a class, ")
            + shape
            + (" and no correlations" if self.moments.structure is Structure.DIAGONAL else "")
            + (", Gaussian tails" if blend.dof >= GAUSSIAN else ", heavy tails")
            + f", ridge {blend.ridge:g}; "
            + (f"weight {self.weight:.2f}." if self.weight else "only for typicality and sampling.")
        ]
