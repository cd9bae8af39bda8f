"""Turning rows into integers, so that equal rows can be found by sorting."""

import numpy as np

from posteriori.kernels.compiler import as_rows
from posteriori.tables.batch import Array, Batch

_MISSING_LEVEL = -1
_WORD_MULTIPLIER_LIMIT = 2**40  # Leaves 23 bits of an int64 for the number of words in a text.


def fingerprints(batch: Batch) -> Array:
    """Return (rows,) integers that are equal where the rows and their labels are."""
    assert batch.labels is not None
    return hashes(np.column_stack([comparable_cells(batch), batch.labels.codes]))


def hashes(cells: Array) -> Array:
    """Return a hash of each row of (rows, columns) int64 cells.

    It is the sum of the cells times random odd multipliers, modulo 2**64.
    """
    bits = cells.view(np.uint64)
    random = np.random.default_rng(0)
    odd_multipliers = 2 * random.integers(2**63, size=bits.shape[1], dtype=np.uint64) + 1
    # Round floats differ only in their high bits, most of which a product would push out.
    folded = bits ^ (bits >> 32)
    return folded @ odd_multipliers


def comparable_cells(batch: Batch) -> Array:
    """Return (rows, columns) integers that are equal where cells are, missing ones included.

    The order of levels and words may follow the order of the rows, so their ranks stand for them.
    """
    columns = [_bit_patterns(as_rows(batch.numeric[:]))]
    for codes, levels in zip(batch.categorical.codes.T, batch.categorical.levels, strict=True):
        ranks = np.append(_ranks(levels), _MISSING_LEVEL)  # A gap's code of -1 picks the last.
        columns.append(ranks[codes])
    for counts, words in batch.text:
        multipliers = np.random.default_rng(0).integers(_WORD_MULTIPLIER_LIMIT, size=len(words))
        columns.append(counts @ multipliers[_ranks(words)])
    return np.column_stack([column.astype(np.int64, copy=False) for column in columns])


def _bit_patterns(numbers: Array) -> Array:
    """Return the bits of floats as integers, with one pattern for all NaNs and one for zero."""
    without_negative_zero = numbers + 0.0
    return np.where(np.isnan(numbers), np.inf, without_negative_zero).view(np.int64)


def _ranks(values: Array) -> Array:
    return np.argsort(np.argsort(values))
