"""Adding one row to a textbook Gaussian model, in less time than it takes to make it a batch."""

from typing import Any

import numpy as np

from posteriori.model.learner import Learner, Part
from posteriori.model.model import Model
from posteriori.model.prediction import as_numbers
from posteriori.model.sample import Sample
from posteriori.tables.batch import Array, Batch, Categories, Labels
from posteriori.training.learning import is_unsettled
from posteriori.training.waiting import position_of_one_label


def with_row(learner: Learner, X: Any, y: Any) -> Learner | None:
    """None unless these are one complete row of numbers and a known label, in plain forms."""
    model = learner.model
    block = model.continuous
    k = position_of_one_label(model, X, y)
    row = as_numbers(model.schema, X)
    if not (block and block.is_normal) or k is None:
        return None
    if row is None or row.shape != (1, block.moments.means.shape[1]):
        return None
    if (moments := block.moments.with_rows(row, np.array([k]))) is None:
        return None
    sizes, weights = model.sizes.copy(), model.weights.copy()
    sizes[k] += 1
    weights[k] += 1
    blocks = (block.with_moments(moments),)
    model = Model(
        model.specification, model.schema, model.rule, blocks, model.classes, sizes, weights
    )
    if not (learner.parts and is_unsettled(model)):
        return Learner(model)
    # Numbers change no column's kind, but a later row may, and then this one is learned anew.
    return Learner(model, (*learner.parts, _part(row, model.classes[[k]], learner.n_rows)))


def _part(row: Array, label: Array, position: int) -> Part:
    rows = Batch(row, Categories.none(1), labels=Labels(np.zeros(1, np.int64), label))
    sample = Sample(
        rows, np.array([position]), np.zeros(1), label, np.ones(1, np.int64), np.ones(1)
    )
    return Part(sample, position + 1)
