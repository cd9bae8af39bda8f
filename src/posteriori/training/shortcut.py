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
    """Return the learner with one more row, or None if that takes the usual path.

    X must be one complete row of numbers and y a known label, both in plain forms.
    """
    model = learner.model
    block = model.continuous
    if block is None or not block.is_normal:
        return None
    k = position_of_one_label(model, X, y)
    row = as_numbers(model.schema, X)
    if k is None or row is None or row.shape != (1, block.moments.means.shape[1]):
        return None
    moments = block.moments.with_rows(row, np.array([k]))
    if moments is None:
        return None

    sizes = model.sizes.copy()
    sizes[k] += 1
    weights = model.weights.copy()
    weights[k] += 1
    blocks = (block.with_moments(moments),)
    model = Model(
        model.specification, model.schema, model.rule, blocks, model.classes, sizes, weights
    )
    if not (learner.parts and is_unsettled(model)):
        return Learner(model)
    # Numbers change no column's kind, but a later row may, and then this one is learned anew.
    part = _as_part(row, model.classes[[k]], position=learner.n_rows)
    return Learner(model, (*learner.parts, part))


def _as_part(row: Array, label: Array, position: int) -> Part:
    """Return a sample that holds this one row, at its position in the stream."""
    sample = Sample(
        rows=Batch(row, Categories.none(1), labels=Labels(np.zeros(1, np.int64), label)),
        positions=np.array([position]),
        keys=np.zeros(1),
        classes=label,
        sizes=np.ones(1, np.int64),
        totals=np.ones(1),
    )
    return Part(sample, position + 1)
