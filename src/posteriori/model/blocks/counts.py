"""What the multinomial and the Bernoulli block share. Both count the numeric columns by class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from posteriori.model.blocks.base import Block, difference
from posteriori.model.state import State
from posteriori.tables.batch import Array, Batch
from posteriori.tables.numbers import Sparse

_BITS_OF_INFINITY = np.float64(np.inf).view(np.uint64)
_MOST_EFFORT_OF_COLUMNS = 64  # In `Block.effort`, the columns count for no more cells than this.


class CountsBlock(Block):
    """A block whose statistics are all tables with a line for each class."""

    has_typicality = False
    counts: Array  # (classes, columns)

    def with_classes(self, kept: Array) -> Self:
        tables = {name: getattr(self, name)[kept] for name in self.statistics}
        return replace(self, **tables)  # type: ignore[type-var]

    @property
    def effort(self) -> int:
        n_classes, n_columns = self.counts.shape
        return int(n_classes + min(n_columns // 2, _MOST_EFFORT_OF_COLUMNS))


def no_counts() -> Array:
    return np.empty((0, 0))


def numbers_of(batch: Batch) -> Any:
    """Return the numeric columns, as a CSR matrix if they are sparse."""
    return batch.numeric.matrix if isinstance(batch.numeric, Sparse) else batch.numeric


def are_finite_and_unsigned(values: Array) -> bool:
    """Return whether no value is NaN, is infinite or has a minus sign.

    One pass tells: read as unsigned integers, just those values are as large as infinity is.
    """
    return bool(values.view(np.uint64).max(initial=0) < _BITS_OF_INFINITY)


def times_log_ratios(counts: Array, table: Array, first: Array, second: Array) -> Array:
    """Return dense (rows, columns) counts, each times the log ratio of its row's two classes.

    `table` is (classes, columns). A count of 0 or NaN gives 0, even where the ratio is infinite.
    """
    ratios = difference(table[first], table[second])
    return np.multiply(counts, ratios, out=np.zeros_like(ratios), where=counts > 0)


def restore_alpha(state: State) -> float | Array:
    """Return the stored smoothing, which is one number or one for each column."""
    if isinstance(state.value("alpha", object), np.ndarray):
        return state.floats("alpha", "numeric", least=0)
    return state.number("alpha")
