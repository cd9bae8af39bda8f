"""Accuracy on labelled rows, wherever they are."""

from functools import partial
from operator import add

import numpy as np

from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import class_indices
from posteriori.tables.source import Source


def accuracy(model: Model, source: Source) -> float:
    """Return the weighted share of the source's rows that are predicted rightly."""
    totals = source.reduce(partial(_right_and_all, model), add)
    right_weight, total_weight = (0, 0) if totals is None else totals
    if total_weight == 0:
        raise ValueError("There is nothing to score: no rows, or every weight is zero.")
    return float(right_weight / total_weight)


def _right_and_all(model: Model, batch: Batch) -> Array:
    """Return the weight of the rows that are predicted rightly, and that of all the rows."""
    is_right = prediction.decisions(model, batch) == class_indices(batch, model.classes)
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    return np.array([weights @ is_right, weights.sum()])
