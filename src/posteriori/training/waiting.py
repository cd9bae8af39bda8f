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
_MAX_WAITING_SHARE = 0.02
_MAX_WAITING_ROWS = 64
_MAX_PLAIN_NUMBER = 1e100  # A larger number may be too large to square.
_NUMBER_TYPES = (float, int, np.float64)
_LEVEL_TYPES = (str, bool, int)


def with_waiting_row(learner: Learner, X: Any, y: Any) -> Learner | None:
    """Return it with one more waiting row, or None unless X and y are a plain row and its label."""
    model = learner.model
    position = position_of_one_label(model, X, y)
    if position is None:
        return None
    if not model.weights[position]:  # The first row of a class is learned at once.
        return None
    if type(X) is np.ndarray and len(X) == 1 and as_numbers(model.schema, X) is not None:
        X = dict(zip(model.schema.names, X[0].tolist(), strict=True))
    if type(X) is not dict or not _is_plain_record(model, X):
        return None
    return Learner(model, learner.parts, (*learner.waiting, WaitingRow(X.copy(), position)))


def is_overdue(learner: Learner) -> bool:
    """Return whether more rows are waiting than predictions may lag by."""
    allowed = min(_MAX_WAITING_SHARE * learner.model.n_rows, _MAX_WAITING_ROWS)
    return len(learner.waiting) > allowed


def position_of_one_label(model: Model, X: Any, y: Any) -> int | None:
    """Return the position of y among the classes, if it is just one of them, in their type."""
    labels = y.tolist() if isinstance(y, np.ndarray | np.generic) else y
    if type(X) is dict and type(labels) is not list:
        labels = [labels]
    if type(labels) is not list or len(labels) != 1:
        return None
    (label,) = labels
    classes = model.classes.tolist()
    if type(label) is not type(classes[0]) or label not in classes:
        return None
    return int(classes.index(label))


def _is_plain_record(model: Model, record: dict[Any, Any]) -> bool:
    """Return whether the record has cells, and all of them are plain."""
    kinds = dict(zip(model.schema.names, model.schema.kinds, strict=True))
    for name, cell in record.items():
        if not _is_plain_cell(model, name, kinds.get(name), cell):
            return False
    return bool(record)


def _is_plain_cell(model: Model, name: Any, kind: Kind | None, cell: Any) -> bool:
    """Return whether the cell is surely of its column's kind, which is None for a new column."""
    if kind is Kind.NUMERIC:
        # A NaN is plain, and is not greater than anything.
        return cell is None or (type(cell) in _NUMBER_TYPES and not abs(cell) > _MAX_PLAIN_NUMBER)
    if kind is Kind.CATEGORICAL:
        # Until its kind is settled, a new word could turn the column into something else.
        is_settled = model.n_rows >= SETTLED_ROWS and len(model.levels[name]) > 0
        return cell is None or (type(cell) in _LEVEL_TYPES and is_settled)
    if kind is Kind.TEXT:
        return type(cell) is str
    return kind is Kind.IGNORED
