"""Telling the user about categories that the model never saw, which count as missing."""

from collections import Counter

import numpy as np

from posteriori.model.blocks.base import counted
from posteriori.model.model import Model
from posteriori.tables.batch import Batch
from posteriori.tables.levels import locate
from posteriori.tables.spelling import MISSING, quoted

_MOST_NOTICES = 5


class Unseen:
    def __init__(self, model: Model) -> None:
        self._known = model.levels
        self._cells: Counter[str] = Counter()
        self._examples: dict[str, object] = {}

    def add(self, batch: Batch) -> None:
        codes, levels = batch.categorical
        for (name, known), column, found in zip(self._known.items(), codes.T, levels, strict=True):
            unknown = np.flatnonzero(locate(known, found) < 0)
            if new := [code for code in unknown if str(found[code]).lower() not in MISSING]:
                self._cells[name] += int(np.isin(column, new).sum())
                self._examples.setdefault(name, found[new[0]])

    def notices(self) -> list[str]:
        return [
            f"Column {quoted(name)}: {counted(count, 'cell')} counted as missing, for a category "
            f"never seen in training, such as {quoted(self._examples[name])}."
            for name, count in self._cells.most_common(_MOST_NOTICES)
        ]
