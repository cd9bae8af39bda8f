"""Letting single rows wait, so that a tuned model learns them as a batch.

Learning a batch takes milliseconds however small it is, since every view is then derived again.
A row waits only if it is so plain that learning it later cannot fail.
"""

from typing import Any

import numpy as np

from posteriori.model.learner import Learner, WaitingRow
from posteriori.model.model import Model
from posteriori.model.prediction import as_numbers
from posteriori.tables.schema import Kind
from posteriori.training.learning import SETTLED_ROWS

# Predictions may lag by this share of the rows, and by this many at most.
_MOST_WAITING_SHARE = 0.02
_MOST_WAITING = 64
_LARGEST = 1e100  # A larger number may be too large to square.
_NUMBERS = (float, int, np.float64)


def with_waiting_row(learner: Learner, X: Any, y: Any) -> Learner | None:
    """Return it with one more waiting row, or None unless X and y are a plain row and its label."""
    model = learner.model
    position = position_of_one_label(model, X, y)
    if position is None or not model.weights[position]:
        return None
    if type(X) is np.ndarray and len(X) == 1 and as_numbers(model.schema, X) is not None:
        X = dict(zip(model.schema.names, X[0].tolist(), strict=True))
    if type(X) is not dict or not _is_plain(model, X):
        return None
    return Learner(model, learner.parts, (*learner.waiting, WaitingRow(X.copy(), position)))


def is_overdue(learner: Learner) -> bool:
    """Return whether more rows are waiting than predictions may lag by."""
    most = min(_MOST_WAITING_SHARE * learner.model.n_rows, _MOST_WAITING)
    return len(learner.waiting) > most


def position_of_one_label(model: Model, X: Any, y: Any) -> int | None:
    """Return the position of y among the classes, if it is just one of them, in their type."""
    labels = y.tolist() if isinstance(y, np.ndarray | np.generic) else y
    if type(X) is dict and type(labels) is not list:
        labels = [labels]
    if type(labels) is not list or len(labels) != 1:
        return None
    known = model.classes.tolist()
    if type(labels[0]) is not type(known[0]) or labels[0] not in known:
        return None
    return int(known.index(labels[0]))


def _is_plain(model: Model, record: dict[Any, Any]) -> bool:
    kinds = dict(zip(model.schema.names, model.schema.kinds, strict=True))
    for name, cell in record.items():
        kind = kinds.get(name)
        if kind is Kind.NUMERIC:
            is_plain = cell is None or (type(cell) in _NUMBERS and not abs(cell) > _LARGEST)
        elif kind is Kind.CATEGORICAL:
            # Until its kind is settled, a new word could turn the column into something else.
            is_settled = model.n_rows >= SETTLED_ROWS and len(model.levels[name]) > 0
            is_plain = cell is None or (type(cell) in (str, bool, int) and is_settled)
        else:
            is_plain = kind is Kind.IGNORED or (kind is Kind.TEXT and type(cell) is str)
        if not is_plain:
            return False
    return bool(record)
