"""The target, the weights and the groups of some rows."""

from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Labels
from posteriori.tables.columns.factors import count_own_codes, factorise, recode
from posteriori.tables.columns.groups import group_keys
from posteriori.tables.inputs.frames import as_column
from posteriori.tables.limits import check_classes


def encode_labels(y: Any) -> Labels:
    """Return labels of shape (rows,) as int64 codes into sorted classes.

    >>> encode_labels(["oak", "elm", "oak"])
    Labels(codes=array([1, 0, 1]), classes=array(['elm', 'oak'], dtype=object))
    """
    if type(y) is list and len(y) == 1 and type(y[0]) is str and y[0]:
        # The label of a single record, which is worth a short cut in a stream.
        return Labels(np.zeros(1, np.int64), np.array(y, object))
    column = y if type(y) is np.ndarray else as_column(y)
    is_array = isinstance(column, np.ndarray)
    if is_array:
        if column.ndim != 1:
            raise ValueError(f"y should be a 1d array of labels; it has shape {column.shape}.")
        if count := count_own_codes(column):
            classes = np.arange(count, dtype=column.dtype)
            return Labels(np.ascontiguousarray(column, np.int64), classes)
    codes, classes = factorise(column)
    if len(codes) and codes.min() < 0:
        raise ValueError(
            f"Input y contains NaN or an empty label, first in row {codes.argmin()} "
            "(counting from 0). Leave out the rows that have no label."
        )
    if classes.dtype.kind == "f":
        _check_whole(classes)
    if is_array and column.dtype.kind in "USMm":
        classes = classes.astype(column.dtype)
    return sort_classes(codes, classes)


def sort_classes(codes: Array, classes: Array) -> Labels:
    """Return codes into distinct classes as `Labels`, whose classes are sorted."""
    check_classes(len(classes))
    order = np.argsort(classes)
    return Labels(recode(codes, np.argsort(order)), classes[order])


def _check_whole(classes: Array) -> None:
    """Refuse labels that are floats, unless all are whole numbers."""
    if np.isinf(classes).any():
        raise ValueError("Input y contains infinity, which cannot be a class label.")
    fractions = classes[classes != np.floor(classes)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: continuous. With values such as {fractions[0]}, the target looks "
            "like a measurement. Group it into classes, or give the labels as text."
        )


def read_groups(groups: Any, n_rows: int) -> Array:
    """Return the key of each row's group."""
    column = as_column(groups)
    shape = column.shape if isinstance(column, np.ndarray) else (len(column),)
    if shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {shape}; give one value per row, ({n_rows},).")
    return group_keys(column if len(shape) == 1 else column[:, 0])


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one finite, non-negative float64 weight per row."""
    try:
        weights = np.asarray(sample_weight, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if not weights.ndim:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight per row, ({n_rows},)."
        )
    lowest = weights.min()
    if lowest < 0:
        raise ValueError(f"Negative values in sample_weight, such as {lowest}: use 0 or more.")
    if np.isnan(lowest) or np.isinf(weights.max()):
        raise ValueError("sample_weight contains NaN or infinity: every weight must be finite.")
    return weights
