"""Naming the cell behind a result that is not finite."""

import numpy as np

from posteriori.kernels.compiler import as_rows
from posteriori.statistics.counts import blocks_of
from posteriori.tables.batch import Batch, Numbers
from posteriori.tables.schema import Kind, Schema


def explain_not_finite(schema: Schema, batch: Batch) -> ValueError:
    """Return an error that names the largest cell. Kernels notice only that a sum overflowed."""
    value, row, column = _largest_cell(batch.numeric)
    name = schema.names_of(Kind.NUMERIC)[column]
    where = f"in column {name!r}, row {batch.start + row} (counting from 0)"
    if np.isinf(value):
        return ValueError(f"Input X contains infinity {where}. Mend the cell, or mark it missing.")
    return ValueError(
        f"The value {value:.3g} {where} is too large to square in float64. Rescale it."
    )


def _largest_cell(numbers: Numbers) -> tuple[float, int, int]:
    """Return the value, the row and the column of the first cell that is farthest from 0."""
    largest = 0.0
    place = (0, 0)
    for span in blocks_of(numbers):
        rows = as_rows(numbers[span])
        sizes = np.where(np.isnan(rows), 0, np.abs(rows))
        i, j = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[i, j] > abs(largest):
            largest = rows[i, j]
            place = (span.start + int(i), int(j))
    return largest, *place
