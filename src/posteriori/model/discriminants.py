"""What discriminant analysis reads off a model's Gaussians, besides probabilities."""

from typing import cast

import numpy as np

from posteriori.densities.fisher import Fisher
from posteriori.densities.gaussians import LOG_2PI
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.model import Model
from posteriori.model.prediction import by_rows
from posteriori.statistics.moments import Structure
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch


def gaussian_block(model: Model) -> GaussianBlock:
    """Return the block of a textbook Gaussian model's numeric columns."""
    if not model.continuous:
        raise AttributeError("This model has no numeric columns, so it has no Gaussians.")
    return cast(GaussianBlock, model.continuous)


def mahalanobis(model: Model, batch: Batch) -> Array:
    """Return (rows, classes) squared distances. A class without rows is infinitely far."""
    gaussians = gaussian_block(model).gaussians
    is_empty = model.weights == 0

    def squared_distances(span: slice) -> Array:
        distances = gaussians.distances(as_rows(batch.numeric[span]))
        return np.where(is_empty[:, None], np.inf, distances.squared)

    return by_rows(model, batch, squared_distances, len(model.classes))


def decision_scores(model: Model, batch: Batch) -> Array:
    """Return scikit-learn's (rows, classes) decision function, or (rows,) log odds of two classes.

    It differs from the joint log-likelihood by terms that all classes share. LDA leaves out
    whatever is not linear in the row, and QDA leaves out the Gaussian's factor of 2 pi.
    """
    offsets = model.log_priors
    scorers = []
    for block in model.blocks:
        if block is not model.continuous:
            scorers.append(block.scorer(batch))
        elif block.moments.structure is Structure.SHARED:
            scorers.append(_linear_scorer(_fisher(model), batch))
        else:
            scorers.append(block.scorer(batch))
            offsets = offsets + len(block.gaussians.columns) * LOG_2PI / 2

    def scores(span: slice) -> Array:
        return sum((score(span) for score in scorers), start=offsets[:, None])

    def log_odds(span: slice) -> Array:
        of_first, of_second = scores(span)
        return of_second - of_first

    if len(model.classes) == 2:
        return by_rows(model, batch, log_odds)
    return by_rows(model, batch, scores, len(model.classes))


def coefficients(model: Model) -> tuple[Array, Array]:
    """Return the slopes and intercepts of `decision_scores` under a shared covariance."""
    fisher = _fisher(model)
    slopes = _over_all_columns(fisher, fisher.slopes)
    intercepts = fisher.intercepts + model.log_priors
    if len(model.classes) == 2:
        return slopes[1:] - slopes[:1], intercepts[1:] - intercepts[:1]
    return slopes, intercepts


def directions(model: Model) -> Array:
    """Return the (directions, numeric columns) axes along which the class means differ."""
    fisher = _fisher(model)
    variances, axes = fisher.axes
    return _over_all_columns(fisher, axes[variances > 0])


def explained_shares(model: Model) -> Array:
    """Return each of the `directions`' share of the variance between classes."""
    variances, _ = _fisher(model).axes
    return variances[variances > 0] * reciprocal(variances.sum())


def coordinates(model: Model, batch: Batch, count: int) -> Array:
    """Return the (rows, count) positions of the rows along the first discriminant directions."""
    fisher = _fisher(model)

    def positions(span: slice) -> Array:
        return fisher.coordinates(as_rows(batch.numeric[span]), count)

    return by_rows(model, batch, positions, count)


def _fisher(model: Model) -> Fisher:
    return Fisher(gaussian_block(model).gaussians, model.priors)


def _linear_scorer(fisher: Fisher, batch: Batch) -> Scorer:
    return lambda span: fisher.discriminants(as_rows(batch.numeric[span]))


def _over_all_columns(fisher: Fisher, vectors: Array) -> Array:
    """Return vectors over the modelled columns, with zeros put in for the other numeric ones."""
    return spaced(vectors.T, fisher.gaussians.columns, fisher.gaussians.width).T
