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
    """The weighted share of rows predicted rightly. Each batch gives just two numbers."""
    totals = source.reduce(partial(_hits, model), add)
    if totals is None or not totals[1]:
        raise ValueError("There is nothing to score: no rows, or every weight is zero.")
    return float(totals[0] / totals[1])


def _hits(model: Model, batch: Batch) -> Array:
    truths = class_indices(batch, model.classes)
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    return np.array([weights @ (prediction.decisions(model, batch) == truths), weights.sum()])
