"""Rows along the discriminant directions of models that did not see them."""

from collections.abc import Iterable

import numpy as np

from posteriori.analysis.plane import fisher_of
from posteriori.analysis.splits import split
from posteriori.analysis.task import Fold, Task
from posteriori.model.model import Model
from posteriori.tables.batch import Array
from posteriori.tables.levels import class_indices
from posteriori.tables.schema import Kind

# At this many rows a column, noise alone puts two classes two thirds of a deviation apart.
_ROWS_A_COLUMN = 10


def is_wide(model: Model, n_groups: int | None = None) -> bool:
    """Return whether the model's directions put its own rows further apart than they are."""
    width = len(model.schema.positions(Kind.NUMERIC))
    n_independent = n_groups or int(model.sizes.sum())
    return width > 2 and _ROWS_A_COLUMN * width > n_independent - len(model.classes)


def centroids_of(model: Model) -> Array:
    """Return the (classes, directions) means along each direction that separates anything."""
    fisher, _ = fisher_of(model)
    variances, directions = fisher.axes
    return (fisher.gaussians.means - fisher.centre) @ directions[variances > 0].T


def folds_of(task: Task) -> Iterable[Fold]:
    return (task.fold(seen, held) for seen, held in split(task))


def held_out_scores(folds: Iterable[Fold], centroids: Array) -> tuple[Array, Array]:
    """Return (rows, directions) scores of the held-out rows that have a number, and their classes.

    Each fold's directions are turned, not stretched, until its centroids lie closest to the given
    (classes, directions) ones (orthogonal Procrustes), so that all folds share one picture.
    """
    scores = [np.empty((0, centroids.shape[1]))]
    truth = [np.empty(0, np.int64)]
    for model, held in folds:
        fold_centroids = centroids_of(model)
        if not fold_centroids.size:
            continue
        fisher, scaled = fisher_of(model)
        rows = scaled(held)
        has_number = ~np.isnan(rows[:, fisher.gaussians.columns]).all(axis=1)
        coordinates = fisher.coordinates(rows, fold_centroids.shape[1]).T[has_number]
        agreement = fold_centroids.T * model.priors @ centroids
        left, _, right = np.linalg.svd(agreement, full_matrices=False)
        scores.append(coordinates @ left @ right + model.priors @ centroids)
        truth.append(class_indices(held, model.classes)[has_number])
    return np.vstack(scores), np.concatenate(truth)
