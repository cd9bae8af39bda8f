"""Finding the pairs of columns whose difference the trees should see.

Two columns that move together, such as a width and a length or a list price and the price paid,
differ by little. Cuts on either alone cannot follow that difference, however much it tells.
"""

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.model.blocks.binning import NumberBins
from posteriori.statistics.scatter import reciprocal

# At a lower correlation the difference is as wide as half of a column, and cuts can follow it.
_LEAST_CORRELATION = 0.9
_COPY_CORRELATION = 1 - 1e-9  # The difference of a column and its copy is only rounding.
_MOST_PAIRS = 8  # The closest ones. More would crowd the columns themselves out of the trees.
_MAX_ROWS_TO_PAIR = 2000  # Enough to tell a high correlation.
# The search takes their square, and so many are better seen on their axes.
_MAX_COLUMNS_TO_PAIR = 256


def differences(numbers: Array, columns: Array, weights: Array) -> NumberBins:
    """Return the bins of the differences between these columns and their closest partners."""
    if len(columns) > _MAX_COLUMNS_TO_PAIR:
        columns = columns[:0]
    some = numbers[:: len(numbers) // _MAX_ROWS_TO_PAIR + 1, columns]
    seen = some == some
    counts = seen.sum(axis=0)
    centred = np.where(seen, some - np.nansum(some, axis=0) * reciprocal(counts), 0)
    # Mean absolute deviations, which a few far cells move less than they do standard ones.
    spreads = np.abs(centred).sum(axis=0) * reciprocal(counts)

    standard = centred * reciprocal(spreads)
    standard *= reciprocal(np.linalg.norm(standard, axis=0))
    correlations = np.einsum("nj,nl->jl", standard, standard)
    first, second = _closest_pairs(np.abs(correlations))
    slopes = -np.sign(correlations[first, second]) * spreads[first] / spreads[second]
    values = numbers[:, columns[first]] + slopes * numbers[:, columns[second]]
    return NumberBins.of(values, weights, columns[first], columns[second], slopes)


def _closest_pairs(closeness: Array) -> tuple[Array, Array]:
    """Return the two columns of each pair in which one is the other's closest, closest first."""
    closeness = closeness * (closeness < _COPY_CORRELATION)  # Also clears the diagonal.
    is_closest = closeness >= closeness.max(axis=1, keepdims=True, initial=_LEAST_CORRELATION)
    first, second = np.triu(is_closest | is_closest.T).nonzero()
    best = np.argsort(-closeness[first, second], kind="stable")[:_MOST_PAIRS]
    return first[best], second[best]
