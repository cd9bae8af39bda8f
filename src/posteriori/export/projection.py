"""The view along principal axes, from (columns, rows) to (classes, rows)."""

import numpy as np

from posteriori.densities.axes import FILLING_ROUNDS, Axes
from posteriori.export.continuous import distances, mixture_scores
from posteriori.export.graph import Value
from posteriori.export.spans import Rows
from posteriori.export.typicality import least_by_class
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.projection import MOSTLY_SEEN, ProjectionBlock


def projection_scores(rows: Rows, block: ProjectionBlock) -> Value:
    """As the block's scorer."""
    coordinates, coverage = _projected(rows, block.axes)
    scores = mixture_scores(rows._replace(numbers=coordinates), block.mixture)
    return scores * coverage * block.weights


def projection_surprise(rows: Rows, block: ProjectionBlock) -> Value:
    """As `ProjectionBlock.surprise`."""
    (coordinates, coverage), mixture = _projected(rows, block.axes), block.mixture
    nearest = (
        least_by_class(
            rows.span, distances(rows.span, coordinates, mixture.gaussians).squared, mixture
        )
        + 1.0
    )
    overall = distances(rows.span, coordinates, mixture.overall).squared + 1.0
    return (coverage > MOSTLY_SEEN).where((nearest / overall).apply("Log"), -np.inf)


def _projected(rows: Rows, axes: Axes) -> tuple[Value, Value]:
    """As `Axes.__call__`."""
    rows.span.refuse(rows.numbers.apply("IsInf"))
    missing, transform, graph = rows.numbers.apply("IsNaN"), axes.transform, rows.span.graph
    cells = (rows.numbers - transform.centres[:, None]) * (1 / transform.widths[:, None])
    cells = missing.where(0.0, cells).apply("Clip", -FARTHEST, FARTHEST)
    onto, back = graph.value(axes.directions), graph.value(axes.directions.T)
    coordinates = graph("MatMul", onto, cells)
    for _ in range(FILLING_ROUNDS):
        filled = missing.where(graph("MatMul", back, coordinates), cells)
        coordinates = graph("MatMul", onto, filled)
    return coordinates, missing.apply("Not").as_float().times(axes.leverages[None])
