"""Counting copies of a row once, since a copy in another fold would give a held-out row away.

Copies come from oversampling, bootstrapping or joining a file twice. Rows that agree by chance, as
where columns take few values, are separate evidence and stay.
"""

from dataclasses import replace

import numpy as np

from posteriori.kernels.compiler import as_rows
from posteriori.tables.batch import Array, Batch

_CHANCE = 0.05  # A row expected to recur less often than this is a copy when it does.
_LEAST_DISTINCT = 0.05  # With a smaller share of distinct rows, the table is made of a few cases.


def without_copies(batch: Batch) -> Batch:
    """Each copied row once, with the weight of all its copies. The mean weight stays 1."""
    assert batch.labels is not None
    cells = np.ascontiguousarray(np.column_stack([comparable_cells(batch), batch.labels.codes]))
    whole_rows = cells.view(f"V{cells.itemsize * cells.shape[1]}").ravel()
    _, firsts, which = np.unique(whole_rows, return_index=True, return_inverse=True)
    if not _LEAST_DISTINCT * len(cells) < len(firsts) < len(cells):
        return batch
    log_expected = np.full(len(firsts), np.log(len(cells)))
    for column in cells[firsts].T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        log_expected += np.log(counts / len(firsts))[values]
    copied = (log_expected < np.log(_CHANCE))[which]
    kept, owners = np.unique(
        np.where(copied, firsts[which], np.arange(len(cells))), return_inverse=True
    )
    weights = np.bincount(owners, batch.weights)
    return replace(batch.take(kept), weights=weights / weights.mean())


def comparable_cells(batch: Batch) -> Array:
    """(rows, columns) integers that are equal where cells are, missing ones included."""
    random = np.random.default_rng(0)
    texts = [bag.counts @ random.integers(2**40, size=len(bag.words)) for bag in batch.text]
    numbers = as_rows(batch.numeric[:])
    bits = np.where(numbers == numbers, numbers, np.inf).view(np.int64)
    columns = [bits, batch.categorical.codes, *texts]
    return np.column_stack([each.astype(np.int64) for each in columns])
