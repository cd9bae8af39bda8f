"""The label column of a file."""

from typing import Any

import numpy as np
import pyarrow as pa

from posteriori.files.cells import trimmed
from posteriori.tables.batch import Array
from posteriori.tables.columns.spelling import ERRORS, Notation, quoted
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE

_TOTALS = ("total", "totals", "grand total", "sum")
# The fewest rows that each number needs, on average, for a target of numbers to pass as classes.
_MIN_ROWS_PER_FRACTION = 2
_MIN_ROWS_PER_SCATTERED_INTEGER = 5  # They look like prices or counts.
_MIN_ROWS_PER_DENSE_INTEGER = 1.1  # They look like numbered classes, unless hardly any repeats.


def read_target(column: Any, ends_file: bool) -> tuple[Array, Array]:
    """Return codes and classes. A gap, an error cell or a closing row of totals has the code -1."""
    if pa.types.is_nested(column.type):
        raise ValueError(
            f"The target holds nested values, of type {quoted(column.type)}. It needs one label "
            "in each row, as a text or a number."
        )
    codes, classes = trimmed(column, ERRORS)
    if ends_file and _ends_in_total(codes, classes):
        # Classes come in order of appearance, so this one is the last.
        return np.append(codes[:-1], -1), classes[:-1]
    return codes, classes


def _ends_in_total(codes: Array, classes: Array) -> bool:
    """Return whether the last label is a word such as Total, alone among labels that repeat."""
    if len(codes) <= len(classes) or codes[-1] < 0:
        return False
    is_total = str(classes[codes[-1]]).lower().rstrip(":") in _TOTALS
    return is_total and int((codes == codes[-1]).sum()) == 1


def refuse_measurement(codes: Array, classes: Array, name: str, notation: Notation) -> None:
    """Refuse a target of many numbers that seldom repeat. A few, as 1.1 and 1.10, are classes."""
    used = classes[np.unique(codes[codes >= 0])].tolist()
    read = [notation.read(label) if isinstance(label, str) else label for label in used]
    if None in read:
        return
    values = np.array(read, dtype=float)
    values = values[np.isfinite(values)]
    if _look_measured(values, n_rows=int((codes >= 0).sum())):
        raise ValueError(
            f"The target {quoted(name)} looks like a continuous measurement: it has at least "
            f"{len(values):,} different numbers, such as {quoted(used[0])}. Choose the column of "
            "class labels, group the values into classes, or declare the target categorical."
        )


def _look_measured(values: Array, n_rows: int) -> bool:
    """Return whether these distinct numbers, in so many rows, look like measurements."""
    if len(values) < MIN_EVIDENCE // 2:
        return False
    are_many = len(values) > MIN_EVIDENCE
    rows_per_value = n_rows / len(values)
    if (values != np.floor(values)).any():
        return are_many or rows_per_value < _MIN_ROWS_PER_FRACTION
    if not are_many:
        return False
    are_scattered = np.ptp(values) > 2 * len(values)  # They fill under half of their range.
    if are_scattered:
        return rows_per_value < _MIN_ROWS_PER_SCATTERED_INTEGER
    return rows_per_value < _MIN_ROWS_PER_DENSE_INTEGER
