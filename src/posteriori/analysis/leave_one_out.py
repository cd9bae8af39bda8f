"""Each row's posteriors under the model of all the other rows, without refitting."""

import numpy as np

from posteriori.analysis.task import Task, labels_of
from posteriori.kernels import bayes
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.continuous import continuous_among
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact
from posteriori.tables.numbers import Sparse

_SPAN_CELLS = 2**19


def leave_one_out(task: Task) -> Array:
    """(rows, classes), under the priors of all the rows."""
    if len(task.batch) < 2:
        raise ValueError("Leaving one row out needs at least 2 rows.")
    model = task.fit()
    batch = model.prepared(task.batch, training=True)
    alone = np.flatnonzero(model.sizes[task.truth] == 1)

    def left_out(block: Block) -> Array:
        scores = _scores(block, batch, len(model.classes))
        scores[task.truth[alone], alone] = -np.inf  # Without its only row a class has no density.
        return scores

    scores = sum(map(left_out, model.scored), np.zeros((len(model.classes), len(batch))))
    out = np.empty(scores.shape[::-1])
    bayes.posteriors(scores, model.log_priors, out)
    return out


def _scores(block: Block, batch: Batch, n_classes: int) -> Array:
    out = np.full((n_classes, len(batch)), np.nan)
    sparse = isinstance(batch.numeric, Sparse) and not continuous_among([block])
    width = n_classes + (64 if sparse else batch.numeric.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        for span in spans(len(batch), _SPAN_CELLS // width + 1):
            part = batch.take(span)
            if (found := block.leave_one_out(part, labels_of(part).codes)) is None:
                break
            out[:, span] = found
    if len(unsettled := np.flatnonzero(np.isnan(out).any(axis=0))):
        _Omissions(block, batch, out).settle(unsettled)
    return out


class _Omissions:
    """Derives a block's densities again for each row, and writes that row's scores.

    Subtracting a row from the total would leave only rounding where the row carries all of some
    spread, which is just when this path is needed. So the others are added up instead, by halves,
    which takes two additions a row.
    """

    def __init__(self, block: Block, batch: Batch, scores: Array) -> None:
        self._block, self._batch, self._scores = block, batch, scores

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
        step = self._block.expected if self._block.needs_em else self._block.summarise
        return step(part, labels_of(part).codes, len(self._scores))
