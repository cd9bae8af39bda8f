"""Figures take an estimator with X and y or, inside the package, a model with a batch."""

from typing import Any

import numpy as np

from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.task import checked
from posteriori.analysis.validation import score
from posteriori.model.model import Model
from posteriori.tables.batch import Batch

_VISIBLE_ROWS = 30  # About so many of a rare class are drawn, however the rest are thinned.
_SEED = 1763  # Not 0, which may well have drawn the data too.


def model_of(estimator: Any) -> Model:
    if isinstance(estimator, Model):
        return estimator
    model: Model = checked(estimator).model_
    return model


def batch_of(estimator: Any, X: Any, y: Any = None) -> Batch | None:
    """Return the rows as the estimator reads them, or None if none were given."""
    if X is None or isinstance(X, Batch):
        return X
    batch: Batch = estimator.as_batch(X, y)
    return batch


def rows_of(estimator: Any, X: Any, y: Any) -> Batch:
    """Return the rows as `batch_of` does, for a figure that cannot do without them."""
    batch = batch_of(estimator, X, y)
    if batch is None:
        raise ValueError("Give rows with the model, or give a result of evaluate or explain.")
    return batch


def evaluation_of(result: Any, X: Any, y: Any) -> Evaluation:
    """Return an evaluation as it is, or score a fitted classifier on X and y."""
    if isinstance(result, Evaluation):
        return result
    return score(model_of(result), rows_of(result, X, y))


def thinned(batch: Batch, most: int) -> Batch:
    """Return a random sample of about `most` rows, in which a rare class is still visible."""
    if len(batch) <= most:
        return batch
    chance = most / len(batch)
    if batch.labels is not None:
        sizes = np.bincount(batch.labels.codes).clip(1)
        fewest_drawn = min(_VISIBLE_ROWS, most / len(sizes))
        chance_by_class = np.maximum(chance, fewest_drawn / sizes)
        chance = chance_by_class[batch.labels.codes]
    is_kept = np.random.default_rng(_SEED).random(len(batch)) < chance
    return batch.take(np.flatnonzero(is_kept))
