"""The label column of a file."""

from typing import Any

import numpy as np
import pyarrow as pa

from posteriori.files.cells import trimmed
from posteriori.tables.batch import Array
from posteriori.tables.columns.spelling import ERRORS, Notation, quoted
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE

_TOTALS = ("total", "totals", "grand total", "sum")


def read_target(column: Any, ends_file: bool) -> tuple[Array, Array]:
    """Codes and classes. The code is -1 for a gap, an error cell or a closing row of totals."""
    if pa.types.is_nested(column.type):
        raise ValueError(
            f"The target holds nested values, of type {quoted(column.type)}. It needs one label "
            "in each row, as a text or a number."
        )
    codes, classes = trimmed(column, ERRORS)
    if ends_file and len(codes) > len(classes) and codes[-1] >= 0:
        is_total = str(classes[codes[-1]]).lower().rstrip(":") in _TOTALS
        if is_total and (codes == codes[-1]).sum() == 1:
            # Classes come in order of appearance, so this one is the last.
            return np.append(codes[:-1], -1), classes[:-1]
    return codes, classes


def refuse_measurement(codes: Array, classes: Array, name: str, notation: Notation) -> None:
    """A few labels such as 1.1 and 1.10 are classes; many numbers that seldom repeat are not."""
    used = classes[np.unique(codes[codes >= 0])].tolist()
    read = [notation.read(label) if isinstance(label, str) else label for label in used]
    if None in read:
        return
    values = np.array(read, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) < MIN_EVIDENCE // 2:
        return
    many, repeats = len(values) > MIN_EVIDENCE, (codes >= 0).sum() / len(values)
    if (values != np.floor(values)).any():
        continuous = many or repeats < 2
    else:
        scattered = np.ptp(values) > 2 * len(values)
        continuous = many and repeats < (5 if scattered else 1.1)
    if continuous:
        raise ValueError(
            f"The target {quoted(name)} looks like a continuous measurement: it has at least "
            f"{len(values):,} different numbers, such as {quoted(used[0])}. Choose the column of "
            "class labels, group the values into classes, or declare the target categorical."
        )
