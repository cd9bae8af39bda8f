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
    """It is stored as a plain categorical block, since the unseen codes are levels of count 0."""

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
        return replace(self, columns=tuple(map(_padded, self.columns, self.least)))


def _padded(column: Frequencies, least: int) -> Frequencies:
    codes = column.levels
    if len(codes) and (
        codes.dtype.kind not in "iufb"
        or codes[0] < 0
        or codes[-1] >= MAX_LEVELS
        or (codes % 1).any()
    ):
        raise ValueError(
            f"With min_categories, levels must be whole numbers from 0 to {MAX_LEVELS - 1:,}. "
            "Leave it out to use the levels as they are."
        )
    counts = zeros(len(column.counts), int(max(least, codes.max(initial=0) + 1)))
    counts[:, codes.astype(np.int64)] = column.counts
    return Frequencies(np.arange(counts.shape[1]), counts)
