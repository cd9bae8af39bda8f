"""Searching for a view of a wide table along its leading principal axes."""

from dataclasses import replace
from math import isqrt

import numpy as np

from posteriori.densities.axes import Axes
from posteriori.densities.mixture import Regularisation
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.projection import MOSTLY_SEEN, AxisMixture, ProjectionBlock
from posteriori.model.specification import Search
from posteriori.statistics.clusters import ROWS_PER_CENTRE, k_means
from posteriori.statistics.moments import Structure
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.mixture import MOST_CELLS, NARROW, POOLING, temperature_of
from posteriori.training.tuning.proposal import Candidate, Proposal
from posteriori.training.tuning.stacking import weigh

LADDER = (1, 4, 16)  # The most components a class.
_REGULARISATIONS = (Regularisation(POOLING, 0.6, 4.0), Regularisation(POOLING, 0.06, 4.0))
# The axes are found on the held-out rows too. With fewer rows for each, they would suit those
# rows noticeably better than new ones.
_ROWS_PER_AXIS = 8
_FEWEST_AXES = 8
_LEAST_GAIN = 0.02  # Of the loss. The view is large, and takes most of typicality's false alarms.
_LEAST_NATS = 2.0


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
    if width <= NARROW or specification.is_plain or not counts or not folds.held:
        return []
    # A column that some class lacks would tell that class by its filled cells.
    rows = np.where(folds.lacking[:, :width].any(axis=0), np.nan, as_rows(folds.batch.numeric))
    axes = Axes.of(rows, folds.weights, max(counts.values()))
    if len(axes.directions) < _FEWEST_AXES:
        return []
    chosen, loss = [], weigh(folds, earlier).loss
    for most, count in counts.items():
        candidate = _best(folds, axes.first(count), most, specification.random_state)
        proposal = Proposal([candidate], candidate.view, optional=True)
        found = weigh(folds, [*earlier, proposal]).loss
        if loss - found < _LEAST_GAIN * loss + _LEAST_NATS:
            break
        chosen, loss = [proposal], found
    return chosen


def _best(folds: Folds, axes: Axes, most: int, seed: int) -> Candidate:
    """With up to `most` components a class, at the regularisation that classifies best alone."""
    blank = ProjectionBlock(np.ones(1), axes, _mixture(folds, axes, most, seed))
    counted = [blank.summarise(rows, folds.labels, folds.n_classes) for rows in folds.training]

    def candidate(regularisation: Regularisation) -> Candidate:
        def regularised(view: ProjectionBlock) -> ProjectionBlock:
            return replace(view, mixture=replace(view.mixture, regularisations=(regularisation,)))

        pairs = zip(map(regularised, counted), folds.held_rows, strict=True)
        scores = folds.join([view.scorer(rows)(slice(0, len(rows))) for view, rows in pairs])
        weight = temperature_of(scores, len(folds.rows))
        view = regularised(blank).weighted(np.array([weight]))
        cost = axes.directions.size + view.mixture.cost(regularisation, len(axes.directions))
        return Candidate(view, [weight * scores], cost)

    return min(map(candidate, _REGULARISATIONS), key=lambda each: folds.loss(each.scores[0]))


def _mixture(folds: Folds, axes: Axes, most: int, seed: int) -> AxisMixture:
    (rows, coverage), random = axes(folds.batch.numeric), np.random.default_rng(seed)
    each = [
        k_means(rows[(folds.labels == k) & (coverage > MOSTLY_SEEN)], most, random)
        for k in range(folds.n_classes)
    ]
    ones = np.ones(len(axes.directions))
    return AxisMixture(
        weights=ones[:1],
        regularisations=_REGULARISATIONS[:1],
        width=len(ones),
        columns=np.arange(len(ones)),
        transform=Transform(0 * ones, ones, False, ones),
        max_components=most,
        centres=np.vstack(each),
        owners=np.repeat(np.arange(len(each)), list(map(len, each))),
        moments=no_moments(Structure.FULL),
    )
