"""Categorical columns whose levels are the codes 0, 1, 2 and so on, seen or not."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.statistics.scatter import zeros
from posteriori.tables.batch import Array, Batch
from posteriori.tables.limits import MAX_LEVELS


@dataclass(frozen=True)
class CodedBlock(CategoricalBlock):
    """A categorical block in which every code up to the largest is a level, even if unseen.

    It is stored as a plain categorical block, since the unseen codes are levels of count 0.
    """

    least: Array = field(kw_only=True)  # (columns,): how many codes each has at least.

    def summarise(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        return super().summarise(batch, labels, n_classes)._padded()

    def __sub__(self, other: Self) -> Self:
        return super().__sub__(other)._padded()

    def with_classes(self, kept: Array) -> Self:
        return super().with_classes(kept)._padded()

    def scaled(self, factor: float) -> Self:
        return super().scaled(factor)._padded()

    def leave_one_out(self, batch: Batch, labels: Array) -> Array | None:
        return None  # The closed form lets a level leave with its only row.

    def _padded(self) -> Self:
        """Return it with the unseen codes, which counting leaves out, put back."""
        return replace(self, columns=tuple(map(_with_all_codes, self.columns, self.least)))


def _with_all_codes(column: Frequencies, least: int) -> Frequencies:
    """Return the column with the levels 0, 1, 2 and so on: at least `least` of them."""
    codes = column.levels
    if len(codes) and not _are_codes(codes):
        raise ValueError(
            f"With min_categories, levels must be whole numbers from 0 to {MAX_LEVELS - 1:,}. "
            "Leave it out to use the levels as they are."
        )
    n_codes = int(max(least, codes.max(initial=0) + 1))
    counts = zeros(len(column.counts), n_codes)
    counts[:, codes.astype(np.int64)] = column.counts
    return Frequencies(np.arange(n_codes), counts)


def _are_codes(levels: Array) -> bool:
    """Return whether sorted levels are whole numbers, from 0 and below `MAX_LEVELS`."""
    if levels.dtype.kind not in "iufb":
        return False
    return bool(levels[0] >= 0 and levels[-1] < MAX_LEVELS and not (levels % 1).any())
