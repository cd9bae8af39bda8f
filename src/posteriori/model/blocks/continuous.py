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
from posteriori.model.state import State, Stored, require
from posteriori.statistics.expectation import EMParameters, change, needs_em
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.statistics.scatter import Dense, Diagonal, Scatter, Thin
from posteriori.tables.batch import Array, Batch

# Moments that are made from finished Gaussians claim this many rows, so that no correction for
# few rows is applied a second time.
_COUNTLESS_ROWS = 2**40


class ContinuousBlock(Block):
    """A density of the numeric columns, in which each class is one or more of its `gaussians`."""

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
        """Return each cell's part of class k's score, less what all classes have in common."""

    @abstractmethod
    def projection(self, directions: Array, origin: Any = 0) -> Self:
        """Return the density of directions @ (x - origin), where x is the modelled columns."""

    @property
    def class_shares(self) -> tuple[Array, Array]:
        """The class of each Gaussian, and its share of that class."""
        n_gaussians = len(self.gaussians.means)
        return np.arange(n_gaussians), np.ones(n_gaussians)

    @property
    def unweighted(self) -> Self:
        """The block without its stacking weights, so that its density integrates to 1."""
        return self

    def scaled_rows(self, numbers: Any) -> Array:
        """Return the rows on the scale of the Gaussians."""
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
        # Filled rows look complete, but what EM can estimate depends on those that really were.
        moments = replace(self.moments, complete=previous.moments.complete)
        return self.with_moments(moments), change(previous.moments, moments)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        gaussians = self.gaussians
        rows = self.scaled_rows(batch.numeric[:])
        out = np.zeros(rows.shape)
        modelled = gaussians.modelled(rows)
        # Rows with the same gaps are scored by the same marginal density.
        for members, observed in patterns(modelled):
            if not len(observed):
                continue
            marginal = Marginal(gaussians, observed)
            cells = modelled[np.ix_(members, observed)]
            for_first = self._scores_under(marginal, first[members], cells)
            for_second = self._scores_under(marginal, second[members], cells)
            out[np.ix_(members, gaussians.columns[observed])] = for_first - for_second
        return out

    def _scores_under(self, marginal: Marginal, classes: Array, cells: Array) -> Array:
        """Return each cell's part of its row's score, under the class given for that row."""
        scores = np.empty(cells.shape)
        for k in np.unique(classes):
            is_own = classes == k
            scores[is_own] = self._cell_scores(marginal, k, cells[is_own])
        return scores

    def _projected_moments(self, directions: Array, origin: Any) -> Moments:
        """Return moments whose plain estimates are exactly the projected Gaussians."""
        weights = self.moments.weights
        means = np.ascontiguousarray((self.gaussians.means - origin) @ directions.T)
        covariances = projected(self.gaussians.covariance, directions)
        scatter = Dense(covariances * weights[:, None, None])
        counts = np.repeat(weights[:, None], means.shape[1], axis=1)
        sizes = np.where(weights > 0, _COUNTLESS_ROWS, 0)
        return Moments(Structure.FULL, sizes, sizes, counts, means, scatter)


def continuous_among(blocks: Iterable[Block]) -> list[ContinuousBlock]:
    """Return the blocks that are densities of the numeric columns."""
    return [block for block in blocks if isinstance(block, ContinuousBlock)]


@cache
def no_moments(structure: Structure) -> Moments:
    """Return the moments of no rows, for a block that has only its settings so far."""
    return measure(np.empty((0, 0)), np.empty(0, np.int64), None, 0, structure)


def count_parameters(structure: Structure, n_gaussians: int, width: int) -> int:
    """Return the number of means and distinct covariance entries of these Gaussians."""
    n_matrices = 1 if structure is Structure.SHARED else n_gaussians
    n_entries = width if structure is Structure.DIAGONAL else _triangle_size(width)
    return n_gaussians * width + n_matrices * n_entries


def moments_state(moments: Moments) -> Stored:
    """Return what the model file holds of the moments: either "scatter" or "factors" is None."""
    scatter = moments.scatter
    entries = None
    factors = None
    if isinstance(scatter, Thin):
        factors = [{"rows": factor} for factor in scatter.factors]
    elif isinstance(scatter, Dense):
        entries = triangles(scatter.values)
    else:
        entries = scatter.values
    return {
        "structure": moments.structure.value,
        "rows": moments.sizes.astype(np.float64),
        "complete_rows": moments.complete.astype(np.float64),
        "counts": without_repeats(moments.counts),
        "means": moments.means,
        "scatter": entries,
        "factors": factors,
    }


def restore_moments(state: State, groups: str | int) -> Moments:
    """Return the stored moments. `groups` is their number, or the name of that length."""
    structure = Structure(state.value("structure", str))
    sizes = state.floats("rows", groups, least=0)
    complete = state.floats("complete_rows", groups, least=0)
    state.lengths["matrices"] = 1 if structure is Structure.SHARED else len(sizes)
    scatter = _restore_scatter(state, structure)
    means = state.floats("means", groups, "numeric")
    counts = restore_repeated(state, "counts", means.shape, least=0)
    return Moments(structure, sizes, complete, counts, means, scatter)


def without_repeats(table: Array) -> Array:
    """Return only the first column of a table whose columns are all equal, and otherwise all."""
    return table[:, :1].copy() if (table == table[:, :1]).all() else table


def restore_repeated(
    state: State, key: str, shape: tuple[int, ...], least: float = -np.inf
) -> Array:
    """Return a table of this shape that was stored `without_repeats`."""
    state.lengths.pop("stored columns", None)
    table = state.floats(key, shape[0], "stored columns", least=least)
    require(table.shape[1] in (1, shape[1]), key)
    return np.broadcast_to(table, shape).copy()


def _restore_scatter(state: State, structure: Structure) -> Scatter:
    if structure is Structure.DIAGONAL:
        return Diagonal(state.floats("scatter", "matrices", "numeric", least=0))
    if "scatter" in state:
        width = state.lengths["numeric"]
        halves = state.floats("scatter", "matrices", _triangle_size(width))
        return Dense(_from_triangles(halves, width))
    factors = state.parts("factors", "matrices")
    return Thin(tuple(factor.floats("rows", "rank", "numeric") for factor in factors))


def triangles(matrices: Array) -> Array:
    """Return the upper half of each symmetric matrix, with its diagonal, row after row."""
    return matrices[:, _upper_half(matrices.shape[1])]


def _from_triangles(halves: Array, width: int) -> Array:
    """Return the symmetric matrices that have these `triangles`."""
    matrices = np.empty((len(halves), width, width))
    upper = _upper_half(width)
    matrices[:, upper] = halves
    matrices.transpose(0, 2, 1)[:, upper] = halves
    return matrices


def _upper_half(width: int) -> Array:
    return ~np.tri(width, k=-1, dtype=bool)


def _triangle_size(width: int) -> int:
    return width * (width + 1) // 2
