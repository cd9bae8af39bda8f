"""A model as it looks from two columns, or from its first two discriminant directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from posteriori.analysis.geometry import averaged, projected
from posteriori.densities.fisher import Fisher
from posteriori.densities.mixture import Blend
from posteriori.densities.textbook import Smoothing
from posteriori.densities.warp import Warp
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Block, listing
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.model import Model, Tuning
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import Dense
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Kind, Schema

DISCRIMINANT = "discriminant"
_CANDIDATES, _MOST_CLASSES = 8, 200
_UNBENT = Warp(np.zeros(2), np.ones(2), False, np.ones(2))
_NO_BLEND = 1e-12


@dataclass(frozen=True)
class Plane:
    """`model` has two numeric columns, and every other marginalised out."""

    model: Model
    locate: Callable[[Batch], Array]  # From the whole model's rows to (rows, 2).


def points(coordinates: Array) -> Batch:
    """(rows, 2) coordinates, as a plane's model takes them."""
    return Batch(coordinates, Categories(np.empty((len(coordinates), 0), np.int32), ()))


def plane_of(model: Model, columns: Any = None) -> Plane:
    """`columns` is two names or positions, "discriminant", or None for the most telling pair."""
    if len(density_of(model).gaussians.columns) < 2:
        raise ValueError("A plane needs two numeric columns that vary. Try plot.projection.")
    if isinstance(columns, str) and columns == DISCRIMINANT:
        return _discriminant(model)
    return column_plane(model, column_pair(model, columns))


def density_of(model: Model) -> GaussianBlock | MixtureBlock:
    block = model.blocks[0]
    if not isinstance(block, GaussianBlock | MixtureBlock):
        raise ValueError(
            f"This {model.recipe.name} has no density over numeric columns, so there is nothing "
            "to draw in their space. Try plot.confusion or plot.contributions."
        )
    return block


def fisher_of(model: Model) -> tuple[Fisher, Callable[[Batch], Array]]:
    """The classes' means and pooled covariance, and how to put rows on their scale."""
    block = density_of(model)
    gaussians, shares = block.gaussians, block.moments.weights / block.moments.weights.sum()
    means, spread = gaussians.means, gaussians.means[:0]
    warp: Callable[[Array], Array] = as_rows
    if isinstance(block, MixtureBlock):
        means = np.zeros((len(model.classes), means.shape[1]))
        within = np.exp(block.components.log_shares)
        np.add.at(means, block.owners, within[:, None] * gaussians.means)
        spread, warp = (gaussians.means - means[block.owners]) * shares[:, None] ** 0.5, block.warp
    pooled = averaged(gaussians.covariance, np.arange(len(shares)), shares, spread)
    fisher = Fisher(replace(gaussians, means=means, covariance=pooled), model.priors)
    return fisher, lambda batch: warp(as_rows(batch.numeric[:]))


def axis_names(fisher: Fisher) -> list[str]:
    """One for each direction that separates anything."""
    variances = fisher.axes[0][fisher.axes[0] > 0]
    if len(variances) == 1:
        return ["discriminant"]
    shares = enumerate(variances / variances.sum(), 1)
    return [f"discriminant {i} ({share:.0%} of separation)" for i, share in shares]


def column_pair(model: Model, columns: Any) -> Array:
    """Positions among the numeric columns."""
    modelled, schema = density_of(model).gaussians.columns, model.schema
    if columns is None:
        return modelled[_telling_pair(fisher_of(model)[0])]
    names = schema.names_of(Kind.NUMERIC)
    usable = {names[j]: j for j in modelled}
    given = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    by_position = dict(enumerate(schema.names))
    wanted = [by_position.get(each, each) for each in given]
    if len(wanted) != 2 or wanted[0] == wanted[1] or not all(name in usable for name in wanted):
        raise ValueError(
            f'columns must be "{DISCRIMINANT}" or two of the numeric columns that the model uses '
            f"({listing(usable, 12)}), not {columns!r}."
        )
    return np.array([usable[name] for name in wanted])


def column_plane(model: Model, pair: Array) -> Plane:
    """Its model gives what the whole one does for rows that hold only these two cells."""
    block, tuning = model.blocks[0], model.tuning
    if isinstance(block, GaussianBlock):
        picks = (block.gaussians.columns == pair[:, None]) * 1.0
        blocks: list[Block] = [GaussianBlock(Smoothing(), _moments(block, picks))]
    else:
        blocks = [_narrowed(each, pair) for each in model.blocks if isinstance(each, MixtureBlock)]
    if tuning and tuning.reach:
        reach = replace(tuning.reach, moments=tuning.reach.moments.select(pair))
        tuning = Tuning(tuning.rows, reach, tuning.calibrations[:1])
    names = [model.schema.names_of(Kind.NUMERIC)[j] for j in pair]
    flat = replace(model, schema=_schema(model, names), blocks=tuple(blocks), tuning=tuning)
    return Plane(flat, lambda batch: as_rows(batch.numeric[:])[:, pair])


def _narrowed(block: MixtureBlock, pair: Array) -> MixtureBlock:
    warp = block.warp
    warp = Warp(warp.centres[pair], warp.widths[pair], warp.bent, warp.gains[pair])
    moments = block.moments.select(pair)
    return replace(block, warp=warp, centres=block.centres[:, pair], moments=moments)


def _discriminant(model: Model) -> Plane:
    """A tuned model's views differ in scale, so the truest alone is projected."""
    (fisher, scaled), block = fisher_of(model), density_of(model)
    modelled, names = block.gaussians.columns, axis_names(fisher)[:2]
    directions = fisher.axes[1][: len(names)]
    # Two classes have only one direction. The column that separates least supplies the other.
    spare, count = _by_separation(fisher)[::-1][: 2 - len(names)], len(names)
    scales = fisher.gaussians.covariance.variances[0, spare, None] ** -0.5
    extra = (np.arange(len(modelled)) == spare[:, None]) * scales
    names += [f"{model.schema.names_of(Kind.NUMERIC)[j]} (rescaled)" for j in modelled[spare]]
    moments = _moments(block, np.vstack([directions, extra]), fisher.centre)
    flat: Block = GaussianBlock(Smoothing(), moments)
    if isinstance(block, MixtureBlock):
        blend = Blend(_NO_BLEND, _NO_BLEND, block.blend.dof)
        flat = MixtureBlock(_UNBENT, blend, block.level, 1.0, moments.means, block.owners, moments)

    def locate(batch: Batch) -> Array:
        rows = scaled(batch)
        others = (rows[:, modelled[spare]] - fisher.centre[spare]).T * scales
        along = np.vstack([fisher.coordinates(rows, count) if count else others[:0], others])
        return np.where(np.isnan(rows[:, modelled]).all(axis=1), np.nan, along).T

    tuning = model.tuning and Tuning(model.tuning.rows, None, model.tuning.calibrations[:1])
    return Plane(
        replace(model, schema=_schema(model, names), blocks=(flat,), tuning=tuning), locate
    )


def _moments(block: GaussianBlock | MixtureBlock, directions: Array, origin: Any = 0) -> Moments:
    """Moments from which the projected Gaussians are derived again as they are."""
    gaussians, weights = block.gaussians, block.moments.weights
    means = np.ascontiguousarray((gaussians.means - origin) @ directions.T)
    scatter = Dense(projected(gaussians.covariance, directions) * weights[:, None, None])
    sizes = (weights > 0) * 2**40  # So many that no correction for few rows applies twice.
    return Moments(Structure.FULL, sizes, sizes, weights[:, None].repeat(2, 1), means, scatter)


def _schema(model: Model, names: list[str]) -> Schema:
    return Schema(tuple(names), (Kind.NUMERIC,) * 2, target=model.schema.target)


def _telling_pair(fisher: Fisher) -> Array:
    """Among the best single columns, the two over which the classes overlap least."""
    gaussians = fisher.gaussians
    ranked = _by_separation(fisher)[:_CANDIDATES]
    largest = np.argsort(-fisher.priors, kind="stable")[:_MOST_CLASSES]
    means, roots = gaussians.means[largest], np.sqrt(fisher.priors[largest])

    def overlap(pair: tuple[int, int]) -> float:
        """Bhattacharyya's bound on the error, summed over pairs of classes."""
        columns = np.array(pair)
        gaps = (means[:, None, columns] - means[:, columns]).reshape(-1, 2)
        squared = (gaussians.covariance.select(columns).solve(gaps) * gaps).sum(axis=1)
        return float(roots @ np.triu(np.exp(-squared / 8).reshape(len(roots), -1), 1) @ roots)

    return np.array(min(combinations(np.sort(ranked), 2), key=overlap))


def _by_separation(fisher: Fisher) -> Array:
    """The modelled columns, by falling ratio of variance between classes to that within."""
    between = fisher.priors @ (fisher.gaussians.means - fisher.centre) ** 2
    return np.argsort(-between / fisher.gaussians.covariance.variances[0], kind="stable")
