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
from posteriori.training.tuning.mixture import HEAVY_TAILS, MOST_CELLS, NARROW, POOLING
from posteriori.training.tuning.proposal import Candidate, Density, Proposal
from posteriori.training.tuning.stacking import weigh
from posteriori.training.tuning.trials import HeldOutMixture, best

LADDER = (1, 4, 16)  # The most components a class.
_REGULARISATIONS = tuple(Regularisation(POOLING, ridge, HEAVY_TAILS) for ridge in (0.6, 0.06))
# The axes are found on the held-out rows too. With fewer rows for each, they would suit those
# rows noticeably better than new ones.
_ROWS_PER_AXIS = 8
_FEWEST_AXES = 8  # Fewer would miss most of what tells the classes apart.
_LEAST_GAIN = 0.02  # Of the loss. The view is large, and takes most of typicality's false alarms.
_LEAST_NATS = 2.0  # A smaller gain may be the luck of a few rows.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """At most one view, and only if it lowers the loss of the earlier ones."""
    n_rows, width = folds.batch.numeric.shape
    largest = np.bincount(folds.labels).max()
    counts = {
        most: min(isqrt(MOST_CELLS // (most * folds.n_classes)), n_rows // _ROWS_PER_AXIS)
        for most in LADDER
        if most * folds.n_classes * width**2 > MOST_CELLS  # Or the columns themselves serve.
        and (most == 1 or 2 * largest > most * ROWS_PER_CENTRE)
    }
    counts = {most: count for most, count in counts.items() if count >= _FEWEST_AXES}
    if width <= NARROW or specification.is_plain or not counts:
        return []
    if folds.is_mostly_noise or not folds.held:
        return []
    # A column that some class lacks would tell that class by its filled cells.
    rows = np.where(folds.lacking[:, :width].any(axis=0), np.nan, as_rows(folds.batch.numeric))
    axes = Axes.of(rows, folds.weights, max(counts.values()))
    if len(axes.directions) < _FEWEST_AXES:
        return []
    coordinates, coverage = axes(folds.batch.numeric)
    chosen: list[Proposal] = []
    loss = weigh(folds, earlier).loss
    for most, count in counts.items():
        on_axes = np.ascontiguousarray(coordinates[:, :count]), coverage
        proposal = _proposal(folds, axes.first(count), on_axes, most, specification.random_state)
        found = weigh(folds, [*earlier, proposal]).loss
        if loss - found < _LEAST_GAIN * loss + _LEAST_NATS:
            break
        chosen, loss = [proposal], found
    return chosen


def _proposal(
    folds: Folds, axes: Axes, on_axes: tuple[Array, Array], most: int, seed: int
) -> Proposal:
    """With up to `most` components a class, at the regularisation that classifies best alone."""
    rows, coverage = on_axes
    placed = coverage > MOSTLY_SEEN
    centres, owners = centres_by_class(
        rows[placed], folds.labels[placed], folds.n_classes, most, seed
    )
    ones = np.ones(rows.shape[1])
    blank = AxisMixture(
        weights=ones[:1],
        regularisations=_REGULARISATIONS,
        width=len(ones),
        columns=np.arange(len(ones)),
        transform=Transform(0 * ones, ones, False, ones),
        max_components=most,
        centres=centres,
        owners=owners,
        moments=no_moments(Structure.FULL),
    )
    mixture = HeldOutMixture(folds, blank, rows, folds.weights * coverage)
    trial = best(mixture.trials())
    regularisations = (trial.regularisation,)
    view = ProjectionBlock(
        np.array([trial.temperature]), axes, replace(blank, regularisations=regularisations)
    )
    scores = trial.scores * coverage[folds.rows]
    candidate = Candidate(view, [scores], axes.directions.size + trial.cost)

    surprises = _surprises(mixture, trial.regularisation, coverage[folds.rows])
    return Proposal([candidate], Density(view, surprises), optional=True)


def _surprises(mixture: HeldOutMixture, regularisation: Regularisation, coverage: Array) -> Array:
    """Return the view's (classes, rows) surprises, with each row left out of both its distances."""
    fit = replace(cast(AxisMixture, mixture.fits[0]), regularisations=(regularisation,))
    pooled = replace(regularisation, pooling=POOLED)
    squared = np.hstack([each.squared for each in mixture.distances(regularisation)])
    squared_pooled = np.hstack([each.squared for each in mixture.distances(pooled)])

    # The mean squared distance to the components exceeds that to their mean by their own spread.
    shares = fit.moments.weights / fit.moments.weights.sum()
    spread = shares @ fit.overall.distances(fit.moments.means).squared[0]
    to_mean = (shares @ squared_pooled - spread).clip(0)
    return fit.log_ratios(squared, to_mean, coverage)
