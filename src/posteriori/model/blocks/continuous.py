"""What the blocks that hold moments of the numeric columns have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from posteriori.densities.attribution import Marginal
from posteriori.densities.covariance import patterns
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.geometry import projected
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Block
from posteriori.model.state import State, Stored
from posteriori.statistics.expectation import EMParameters, change, needs_em
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.statistics.scatter import Dense, Diagonal, Scatter, Thin
from posteriori.tables.batch import Array, Batch


class ContinuousBlock(Block):
    """Each class is one or more of its `gaussians`."""

    statistics = ("moments",)
    moments: Moments
    is_normal = False  # Whether a class is one Gaussian, on the scale of the data.

    @property
    def is_coarsest(self) -> bool:
        """Whether a class is one component over all the numeric columns, on a linear scale."""
        return True

    @property
    @abstractmethod
    def gaussians(self) -> Gaussians: ...

    @abstractmethod
    def _cell_scores(self, marginal: Marginal, k: int, cells: Array) -> Array:
        """Each cell's part of class k's score, less what all classes have in common."""

    @abstractmethod
    def projection(self, directions: Array, origin: Any = 0) -> Self:
        """The density of directions @ (x - origin), over the modelled columns."""

    @property
    def class_shares(self) -> tuple[Array, Array]:
        """The class of each Gaussian, and its share of that class."""
        return np.arange(len(self.gaussians.means)), np.ones(len(self.gaussians.means))

    @property
    def unweighted(self) -> Self:
        """As a density, which integrates to 1."""
        return self

    def scaled_rows(self, numbers: Any) -> Array:
        """On the scale of the Gaussians."""
        return as_rows(numbers)

    def with_moments(self, moments: Moments) -> Self:
        return replace(self, moments=moments)  # type: ignore[type-var]

    def with_classes(self, kept: Array) -> Self:
        return self.with_moments(self.moments.of_groups(kept))

    def __add__(self, other: Self) -> Self:
        return self.with_moments(self.moments + other.moments)

    @property
    def needs_em(self) -> bool:
        return needs_em(self.moments)

    @cached_property
    def em_parameters(self) -> EMParameters:
        return EMParameters.of(self.moments)

    def m_step(self, previous: Self) -> tuple[Self, float]:
        # Filled rows look complete, but what EM can estimate depends on those that were.
        moments = replace(self.moments, complete=previous.moments.complete)
        return self.with_moments(moments), change(previous.moments, moments)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        gaussians, rows = self.gaussians, self.scaled_rows(batch.numeric[:])
        out, rows = np.zeros(rows.shape), gaussians.modelled(rows)
        for members, observed in patterns(rows):
            marginal = Marginal(gaussians, observed)
            for sign, classes in ((1, first[members]), (-1, second[members])):
                for k in np.unique(classes) if len(observed) else ():
                    own = members[classes == k, None]
                    scores = self._cell_scores(marginal, k, rows[own, observed])
                    out[own, gaussians.columns[observed]] += sign * scores
        return out

    def _projected_moments(self, directions: Array, origin: Any) -> Moments:
        """Moments from which the projected Gaussians are derived again as they are."""
        gaussians, weights = self.gaussians, self.moments.weights[:, None]
        means = np.ascontiguousarray((gaussians.means - origin) @ directions.T)
        scatter = Dense(projected(gaussians.covariance, directions) * weights[..., None])
        sizes = (
            weights[:, 0] > 0
        ) * 2**40  # So many that no correction for few rows applies twice.
        return Moments(Structure.FULL, sizes, sizes, weights + 0 * means, means, scatter)


def continuous_among(blocks: Iterable[Block]) -> list[ContinuousBlock]:
    """Return the blocks that are densities of the numeric columns."""
    return [block for block in blocks if isinstance(block, ContinuousBlock)]


@cache
def no_moments(structure: Structure) -> Moments:
    return measure(np.empty((0, 0)), np.empty(0, np.int64), None, 0, structure)


def count_parameters(structure: Structure, n_gaussians: int, width: int) -> int:
    entries = width if structure is Structure.DIAGONAL else width * (width + 1) // 2
    return n_gaussians * width + entries * (1 if structure is Structure.SHARED else n_gaussians)


def triangles(matrices: Array) -> Array:
    """The upper half of each symmetric matrix."""
    return matrices[:, ~np.tri(matrices.shape[1], k=-1, dtype=bool)]


def moments_state(moments: Moments) -> Stored:
    scatter, dense = moments.scatter, isinstance(moments.scatter, Dense)
    return {
        "structure": moments.structure.value,
        "rows": moments.sizes * 1.0,
        "complete_rows": moments.complete * 1.0,
        "counts": moments.counts,
        "means": moments.means,
        "scatter": None
        if isinstance(scatter, Thin)
        else triangles(scatter.values)
        if dense
        else scatter.values,
        "factors": [{"rows": f} for f in scatter.factors] if isinstance(scatter, Thin) else None,
    }


def restore_moments(state: State, groups: str | int) -> Moments:
    structure = Structure(state.value("structure", str))
    sizes, complete = (state.floats(key, groups, least=0) for key in ("rows", "complete_rows"))
    state.lengths["matrices"] = 1 if structure is Structure.SHARED else len(sizes)
    scatter: Scatter
    if structure is Structure.DIAGONAL:
        scatter = Diagonal(state.floats("scatter", "matrices", "numeric", least=0))
    elif "scatter" in state:
        width = state.lengths["numeric"]
        stored = state.floats("scatter", "matrices", width * (width + 1) // 2)
        scatter, upper = (
            Dense(np.empty((len(stored), width, width))),
            ~np.tri(width, k=-1, dtype=bool),
        )
        scatter.values[:, upper] = scatter.values.transpose(0, 2, 1)[:, upper] = stored
    else:
        factors = state.parts("factors", "matrices")
        scatter = Thin(tuple(each.floats("rows", "rank", "numeric") for each in factors))
    counts = state.floats("counts", groups, "numeric", least=0)
    means = state.floats("means", groups, "numeric")
    return Moments(structure, sizes, complete, counts, means, scatter)
