"""Each row's posteriors under the model of all the other rows, without refitting."""

from dataclasses import replace

import numpy as np

from posteriori.analysis.downdates import downdate
from posteriori.analysis.task import Task, labels_of
from posteriori.kernels import bayes
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.statistics.expectation import Guess, needs_em
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact


def leave_one_out(task: Task) -> Array:
    """(rows, classes), under the priors of all the rows."""
    if len(task.batch) < 2:
        raise ValueError("Leaving one row out needs at least 2 rows.")
    model, batch = task.fit(), task.batch
    scores = np.zeros((len(model.classes), len(batch)))
    for block in model.scored:
        part = downdate(block, batch, model.weights)
        if len(unsettled := np.flatnonzero(np.isnan(part).any(axis=0))):
            _Omissions(block, batch, part).settle(unsettled)
        scores += part
    alone = np.flatnonzero(model.sizes[task.groups] == 1)
    scores[task.groups[alone], alone] = -np.inf  # Without its only row a class has no density.
    if model.tuning and model.tuning.reach:
        model.tuning.reach.fade(scores, as_rows(batch.numeric[:]))
        scores[task.groups[alone], alone] = -np.inf
    out = np.empty(scores.shape[::-1])
    bayes.posteriors(scores, model.log_priors, out)
    return out


class _Omissions:
    """Derives a block's densities again for each row, and writes that row's scores.

    Subtracting a row from the total would leave only rounding where the row carries all of some
    spread, which is just when this path is needed. So the others are added up instead, by halves,
    which takes two additions a row.
    """

    def __init__(self, block: Block, batch: Batch, scores: Array) -> None:
        self._block, self._batch, self._scores = block, batch, scores
        self._guess = None
        if isinstance(block, GaussianBlock | MixtureBlock) and needs_em(block.moments):
            self._guess = Guess.of(block.moments)

    def settle(self, rows: Array) -> None:
        others = np.setdiff1d(np.arange(len(self._batch)), rows)
        self._halve(rows, self._summarise(others) if len(others) else None)

    def _halve(self, rows: Array, others: Block | None) -> None:
        if len(rows) == 1:
            assert others is not None
            self._scores[:, rows] = others.scorer(self._take(rows))(slice(0, 1))
            return
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        for inside, outside in (halves, halves[::-1]):
            added = self._summarise(outside)
            self._halve(inside, others + added if others else added)

    def _take(self, rows: Array) -> Batch:
        part = self._batch.take(rows)
        return compact(part) if part.text or part.categorical.levels else part

    def _summarise(self, rows: Array) -> Block:
        part = self._take(rows)
        block = self._block.summarise(part, labels_of(part).codes, len(self._scores), self._guess)
        if self._guess and isinstance(block, GaussianBlock | MixtureBlock):
            # Filled rows look complete, yet a column that a class never shows stays uncounted.
            moments = replace(block.moments, complete=np.zeros_like(block.moments.complete))
            return replace(block, moments=moments)
        return block
