"""Splitting the log-likelihood ratio of two classes among the columns."""

from typing import Any

import numpy as np

from posteriori.kernels.threads import spans
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse

MOST_CELLS = 2**27  # Of a dense result: 1 GB.
_SPAN_CELLS = 2**19  # At a time: 4 MB.


def contributions(model: Model, batch: Batch, first: Array, second: Array) -> Any:
    """Return each cell's evidence for a row's `first` class against its `second`.

    The result is (rows, columns), and is sparse for sparse counts.
    """
    width = len(model.schema.names)
    if isinstance(batch.numeric, Sparse) and all(block.keeps_sparse for block in model.scored):
        return sum(block.contributions(batch, first, second) for block in model.scored)
    if len(batch) * width > MOST_CELLS:
        raise ValueError(
            f"The contributions of {len(batch):,} rows and {width:,} columns would pass the limit "
            f"of {MOST_CELLS:,} cells. Explain {MOST_CELLS // width:,} rows or fewer at a time."
        )
    out = np.empty((len(batch), width))
    for span in spans(len(batch), _SPAN_CELLS // width + 1):
        out[span] = model.contributions(batch.take(span), first[span], second[span])
    return out
