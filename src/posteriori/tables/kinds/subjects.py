"""Finding the codes that name subjects.

A patient's code tells the label of that patient's other rows and nothing about a new patient,
whereas a store's code says something about the store's next sale. The labels tell the two apart.
"""

from typing import Any

import numpy as np

from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.source import Source

# The label of each code of a column, or None once some code has had two.
CodeLabels = dict[Any, Any] | None


def find_subjects(rows: Source) -> list[bool]:
    """Return whether each categorical column of these labelled rows names subjects."""
    by_column = rows.reduce(_label_codes, _join_columns)
    return [_are_subjects(labels) for labels in by_column]


def _are_subjects(labels: CodeLabels) -> bool:
    """Return whether each code has one label, and the codes are no mere names of the classes."""
    if labels is None:
        return False
    n_classes = len(set(labels.values()))
    return 1 < n_classes < len(labels)


def _label_codes(batch: Batch) -> list[CodeLabels]:
    assert batch.labels is not None
    columns = zip(batch.categorical.codes.T, batch.categorical.levels, strict=True)
    return [_label_column(codes, levels, batch.labels) for codes, levels in columns]


def _label_column(codes: Array, levels: Array, labels: Labels) -> CodeLabels:
    """Return the label of each code that is in use, or None if some code has two."""
    filled = codes >= 0
    last_label = np.full(len(levels), -1)
    last_label[codes[filled]] = labels.codes[filled]
    if (last_label[codes[filled]] != labels.codes[filled]).any():
        return None
    used = last_label >= 0
    return dict(zip(levels[used].tolist(), labels.classes[last_label[used]].tolist(), strict=True))


def _join_columns(first: list[CodeLabels], second: list[CodeLabels]) -> list[CodeLabels]:
    return list(map(_join_column, first, second))


def _join_column(first: CodeLabels, second: CodeLabels) -> CodeLabels:
    if first is None or second is None:
        return None
    if any(first[code] != second[code] for code in first.keys() & second.keys()):
        return None
    return first | second
