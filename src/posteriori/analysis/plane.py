"""A model as it looks from two columns, or from its first two discriminant directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from posteriori.densities.fisher import Fisher
from posteriori.densities.geometry import averaged
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.continuous import ContinuousBlock
from posteriori.model.model import Model
from posteriori.model.wording import listing
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.schema import Kind, Schema

DISCRIMINANT = "discriminant"
# The search for the best pair takes the square of each of these.
_CANDIDATES = 8
_MOST_CLASSES = 200
_MOST_ROWS = 1000  # So many give the share of rows that have a pair to within about 3 points.


@dataclass(frozen=True)
class Plane:
    """`model` has two numeric columns, and every other marginalised out."""

    model: Model
    locate: Callable[[Batch], Array]  # From the whole model's rows to (rows, 2).


def points(coordinates: Array) -> Batch:
    """Return (rows, 2) coordinates as a plane's model takes them."""
    return Batch(coordinates, Categories.none(len(coordinates)))


def plane_of(model: Model, columns: Any = None, batch: Batch | None = None) -> Plane:
    """Return the plane of two names or positions, of "discriminant", or else the most telling.

    The most telling allows for the gaps of `batch`, the rows that are to be drawn.
    """
    if len(density_of(model).gaussians.columns) < 2:
        raise ValueError("A plane needs two numeric columns that vary. Try plot.projection.")
    if isinstance(columns, str) and columns == DISCRIMINANT:
        return _discriminant(model)
    return column_plane(model, column_pair(model, columns, batch))


def density_of(model: Model) -> ContinuousBlock:
    if not (block := model.continuous):
        raise ValueError(
            f"This {model.specification.name} has no density over numeric columns, so there is "
            "nothing to draw in their space. Try plot.confusion or plot.contributions."
        )
    return block


def fisher_of(model: Model) -> tuple[Fisher, Callable[[Batch], Array]]:
    """Return the classes' means and pooled covariance, and how to put rows on their scale."""
    block = density_of(model)
    gaussians = block.gaussians
    shares = block.moments.weights / block.moments.weights.sum()
    # A class may be a mixture, whose Gaussians each have a share of it.
    owners, within = block.class_shares
    means = np.zeros((len(model.classes), len(gaussians.columns)))
    np.add.at(means, owners, within[:, None] * gaussians.means)
    spread = (gaussians.means - means[owners]) * shares[:, None] ** 0.5
    spread = spread[spread.any(axis=1)]
    pooled = averaged(gaussians.covariance, np.arange(len(shares)), shares, spread)
    fisher = Fisher(replace(gaussians, means=means, covariance=pooled), model.priors)
    return fisher, lambda batch: block.scaled_rows(model.prepared(batch).numeric[:])


def axis_names(fisher: Fisher) -> list[str]:
    """Return a name for each direction that separates anything."""
    variances = fisher.axes[0][fisher.axes[0] > 0]
    if len(variances) == 1:
        return ["discriminant"]
    shares = enumerate(variances / variances.sum(), 1)
    return [f"discriminant {i} ({share:.0%} of separation)" for i, share in shares]


def column_pair(model: Model, columns: Any, batch: Batch | None) -> Array:
    """Return the positions, among the numeric columns, of the pair that `columns` asks for."""
    modelled = density_of(model).gaussians.columns
    schema = model.schema
    if columns is None:
        fisher, _ = fisher_of(model)
        return modelled[_telling_pair(fisher, _present_cells(batch, modelled))]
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
    """Return the plane whose model is the whole one for rows that hold only these two cells."""
    names = [model.schema.names_of(Kind.NUMERIC)[j] for j in pair]
    flat = replace(model.marginal(pair), schema=_schema(model, names))
    return Plane(flat, lambda batch: as_rows(batch.numeric[:])[:, pair])


def alone(model: Model, block: ContinuousBlock) -> Model:
    """Return the model with one density in place of its blocks, and no fading."""
    return Model(
        model.specification,
        model.schema,
        model.rule,
        (block,),
        model.classes,
        model.sizes,
        model.weights,
    )


def _discriminant(model: Model) -> Plane:
    """Return Fisher's plane of the density model alone, since a model's views differ in scale."""
    fisher, scaled = fisher_of(model)
    block = density_of(model)
    modelled = block.gaussians.columns
    names = axis_names(fisher)[:2]
    count = len(names)
    directions = fisher.axes[1][:count]
    # Two classes have only one direction. The column that separates least supplies the other.
    spare = np.argsort(-_separations(fisher), kind="stable")[::-1][: 2 - count]
    scales = fisher.gaussians.covariance.variances[0, spare, None] ** -0.5
    extra = (np.arange(len(modelled)) == spare[:, None]) * scales
    names += [f"{model.schema.names_of(Kind.NUMERIC)[j]} (rescaled)" for j in modelled[spare]]
    flat = alone(model, block.projection(np.vstack([directions, extra]), fisher.centre))

    def locate(batch: Batch) -> Array:
        rows = scaled(batch)
        others = (rows[:, modelled[spare]] - fisher.centre[spare]).T * scales
        along = np.vstack([fisher.coordinates(rows, count) if count else others[:0], others])
        return np.where(np.isnan(rows[:, modelled]).all(axis=1), np.nan, along).T

    return Plane(replace(flat, schema=_schema(model, names)), locate)


def _schema(model: Model, names: list[str]) -> Schema:
    return Schema(tuple(names), (Kind.NUMERIC,) * 2, target=model.schema.target)


def _present_cells(batch: Batch | None, columns: Array) -> Array:
    """Return (rows, columns): where a sample of the rows has values, or else one complete row."""
    if batch is None or not len(batch):
        return np.ones((1, len(columns)), bool)
    rows = np.linspace(0, len(batch) - 1, min(len(batch), _MOST_ROWS), dtype=np.int64)
    return ~np.isnan(as_rows(batch.numeric[rows])[:, columns])


def _telling_pair(fisher: Fisher, is_present: Array) -> Array:
    """Return, of the best single columns, the two over which the classes overlap least.

    A row that lacks either cell cannot be drawn, so it counts as if the classes coincided.
    """
    gaussians = fisher.gaussians
    separations = _separations(fisher) * is_present.mean(axis=0)
    ranked = np.argsort(-separations, kind="stable")[:_CANDIDATES]
    largest = np.argsort(-fisher.priors, kind="stable")[:_MOST_CLASSES]
    means = gaussians.means[largest]
    roots = np.sqrt(fisher.priors[largest])

    def overlap(pair: tuple[int, int]) -> float:
        """Return Bhattacharyya's bound on the error, summed over pairs of classes."""
        columns = np.array(pair)
        gaps = (means[:, None, columns] - means[:, columns]).reshape(-1, 2)
        squared = (gaussians.covariance.select(columns).solve(gaps) * gaps).sum(axis=1)
        drawn_share = is_present[:, columns].all(axis=1).mean()
        coefficients = drawn_share * np.exp(-squared / 8) + (1 - drawn_share)
        return float(roots @ np.triu(coefficients.reshape(len(roots), -1), 1) @ roots)

    return np.array(min(combinations(np.sort(ranked), 2), key=overlap))


def _separations(fisher: Fisher) -> Array:
    """Return each modelled column's ratio of the variance between classes to that within."""
    between = fisher.priors @ (fisher.gaussians.means - fisher.centre) ** 2
    return between / fisher.gaussians.covariance.variances[0]
