"""The view along principal axes, from (columns, rows) to (classes, rows)."""

import numpy as np

from posteriori.densities.axes import FILLING_ROUNDS, Axes
from posteriori.export.continuous import distances, mixture_scores, standardised
from posteriori.export.graph import Value
from posteriori.export.spans import Rows
from posteriori.export.typicality import least_by_class
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.projection import MOSTLY_SEEN, ProjectionBlock


def projection_scores(rows: Rows, block: ProjectionBlock) -> Value:
    """Return (classes, rows) as `ProjectionBlock.scorer` does."""
    coordinates, coverage = _projected(rows, block.axes)
    scores = mixture_scores(rows._replace(numbers=coordinates), block.mixture)
    return scores * coverage * block.weights


def projection_surprise(rows: Rows, block: ProjectionBlock) -> Value:
    """Return (classes, rows) as `ProjectionBlock.surprise` does."""
    span = rows.span
    mixture = block.mixture
    coordinates, coverage = _projected(rows, block.axes)
    to_components = distances(span, coordinates, mixture.gaussians).squared
    to_nearest = least_by_class(span, to_components, mixture) + 1.0
    to_overall_mean = distances(span, coordinates, mixture.overall).squared + 1.0
    return (coverage > MOSTLY_SEEN).where((to_nearest / to_overall_mean).log(), -np.inf)


def _projected(rows: Rows, axes: Axes) -> tuple[Value, Value]:
    """Return (axes, rows) coordinates and (1, rows) coverage, as `Axes.__call__` does."""
    graph = rows.span.graph
    rows.span.refuse(rows.numbers.is_inf())
    is_missing = rows.numbers.is_nan()
    cells = standardised(rows.numbers, axes.transform)
    cells = is_missing.where(0.0, cells).clip(-FARTHEST, FARTHEST)
    onto_axes = graph.value(axes.directions)
    back_to_columns = graph.value(axes.directions.T)
    coordinates = onto_axes @ cells
    for _ in range(FILLING_ROUNDS):
        filled = is_missing.where(back_to_columns @ coordinates, cells)
        coordinates = onto_axes @ filled
    coverage = (~is_missing).as_float().times(axes.leverages[None])
    return coordinates, coverage
