"""Searching for a view of a wide table along its leading principal axes."""

from dataclasses import replace
from math import isqrt
from typing import cast

import numpy as np

from posteriori.densities.axes import Axes
from posteriori.densities.mixture import POOLED, Regularisation
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import Array, as_rows
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.projection import MOSTLY_SEEN, AxisMixture, ProjectionBlock
from posteriori.model.specification import Search
from posteriori.statistics.clusters import ROWS_PER_CENTRE, centres_by_class
from posteriori.statistics.moments import Structure
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.grids import (
    HEAVY_TAILS,
    MAX_NARROW_COLUMNS,
    MAX_WIDE_CELLS,
    POOLING,
)
from posteriori.training.tuning.proposal import Candidate, Density, Proposal
from posteriori.training.tuning.stacking import weigh
from posteriori.training.tuning.trials import HeldOutMixture, best

_COMPONENTS_ON_AXES = (1, 4, 16)  # The most for each class, from coarse to fine.
_REGULARISATIONS = tuple(Regularisation(POOLING, ridge, HEAVY_TAILS) for ridge in (0.6, 0.06))
# The axes are found on the held-out rows too. With fewer rows for each, they would suit those
# rows noticeably better than new ones.
_ROWS_PER_AXIS = 8
_MIN_AXES = 8  # Fewer would miss most of what tells the classes apart.
# The share of the loss that the view must save. It is large, and takes most of typicality's false
# alarms.
_MIN_PROJECTION_GAIN = 0.02
_MIN_NATS_SAVED = 2.0  # In addition, since a smaller gain may be the luck of a few rows.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose at most one view, and only if it lowers the loss of the earlier ones."""
    if folds.n_numeric <= MAX_NARROW_COLUMNS or specification.is_plain:
        return []
    axis_counts = _axis_counts(folds)
    if not axis_counts or folds.is_mostly_noise or not folds.held:
        return []
    axes = _principal_axes(folds, max(axis_counts.values()))
    if len(axes.directions) < _MIN_AXES:
        return []
    coordinates, coverage = axes(folds.batch.numeric)

    seed = specification.random_state
    chosen: list[Proposal] = []
    loss = weigh(folds, earlier).loss
    for max_components, n_axes in axis_counts.items():
        rows = np.ascontiguousarray(coordinates[:, :n_axes])
        proposal = _proposal(folds, axes.first(n_axes), rows, coverage, max_components, seed)
        new_loss = weigh(folds, [*earlier, proposal]).loss
        if loss - new_loss < _MIN_PROJECTION_GAIN * loss + _MIN_NATS_SAVED:
            break
        chosen = [proposal]
        loss = new_loss
    return chosen


def _axis_counts(folds: Folds) -> dict[int, int]:
    """Return how many axes to use, for each number of components that is worth trying."""
    n_rows, width = folds.batch.numeric.shape
    largest_class = np.bincount(folds.labels).max()
    counts = {}
    for max_components in _COMPONENTS_ON_AXES:
        n_covariances = max_components * folds.n_classes
        if n_covariances * width**2 <= MAX_WIDE_CELLS:
            continue  # A mixture of the columns themselves is small enough.
        if max_components > 1 and largest_class / ROWS_PER_CENTRE <= max_components / 2:
            continue  # No class has the rows for more than half of these components.
        n_axes = min(isqrt(MAX_WIDE_CELLS // n_covariances), n_rows // _ROWS_PER_AXIS)
        if n_axes >= _MIN_AXES:
            counts[max_components] = n_axes
    return counts


def _principal_axes(folds: Folds, n_axes: int) -> Axes:
    """Return the leading principal axes of the numeric columns that every class has."""
    # A column that some class lacks would tell that class by its filled cells.
    is_lacking = folds.lacking[:, : folds.n_numeric].any(axis=0)
    rows = np.where(is_lacking, np.nan, as_rows(folds.batch.numeric))
    return Axes.of(rows, folds.weights, n_axes)


def _proposal(
    folds: Folds, axes: Axes, rows: Array, coverage: Array, max_components: int, seed: int
) -> Proposal:
    """Return a mixture along the axes, at the regularisation that classifies best alone.

    `rows` are coordinates on the axes, and `coverage` says how much of each row was observed.
    """
    blank = _blank_mixture(folds, rows, coverage, max_components, seed)
    mixture = HeldOutMixture(folds, blank, rows, folds.weights * coverage)
    trial = best(mixture.trials())
    chosen = replace(blank, regularisations=(trial.regularisation,))
    view = ProjectionBlock(np.array([trial.temperature]), axes, chosen)

    held_coverage = coverage[folds.rows]
    cost = axes.directions.size + trial.cost
    candidate = Candidate(view, [trial.scores * held_coverage], cost)
    surprises = _surprises(mixture, trial.regularisation, held_coverage)
    return Proposal([candidate], Density(view, surprises), optional=True)


def _blank_mixture(
    folds: Folds, rows: Array, coverage: Array, max_components: int, seed: int
) -> AxisMixture:
    """Return a mixture without statistics, whose centres come from the mostly observed rows."""
    placed = coverage > MOSTLY_SEEN
    centres, owners = centres_by_class(
        rows[placed], folds.labels[placed], folds.n_classes, max_components, seed
    )
    n_axes = rows.shape[1]
    identity = Transform(np.zeros(n_axes), np.ones(n_axes), False, np.ones(n_axes))
    return AxisMixture(
        weights=np.ones(1),
        regularisations=_REGULARISATIONS,
        width=n_axes,
        columns=np.arange(n_axes),
        transform=identity,
        max_components=max_components,
        centres=centres,
        owners=owners,
        moments=no_moments(Structure.FULL),
    )


def _surprises(mixture: HeldOutMixture, regularisation: Regularisation, coverage: Array) -> Array:
    """Return the view's (classes, rows) surprises, with each row left out of both its distances."""
    fit = replace(cast(AxisMixture, mixture.fits[0]), regularisations=(regularisation,))
    pooled = replace(regularisation, pooling=POOLED)
    squared = np.hstack([each.squared for each in mixture.distances(regularisation)])
    squared_pooled = np.hstack([each.squared for each in mixture.distances(pooled)])

    # The mean squared distance to the components exceeds that to their mean by their own spread
    # (the parallel axis theorem).
    shares = fit.moments.weights / fit.moments.weights.sum()
    spread = shares @ fit.overall.distances(fit.moments.means).squared[0]
    to_mean = (shares @ squared_pooled - spread).clip(min=0)
    return fit.log_ratios(squared, to_mean, coverage)
