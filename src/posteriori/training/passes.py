"""The one fitting path: summarise every batch, add up, and repeat only where cells are missing."""

from dataclasses import replace
from functools import partial

from posteriori.model.model import M, Model, plus
from posteriori.tables.batch import Batch
from posteriori.tables.source import Source

MOST_ROUNDS = 200  # Of EM, in case it converges too slowly to reach its tolerance.
# EM stops when no mean or covariance moves further than this, in units of the columns' spread.
TOLERANCE = 1e-10
ROUGH = 0.03  # Enough where smoothing moves the estimates further still.
NOTHING_TO_LEARN = "There is nothing to learn from: no rows, or every weight is zero."


def learn(model: M, source: Source, tolerance: float = TOLERANCE) -> M:
    """The model, or template, with the source's statistics added.

    EM re-estimates only the source's rows: earlier rows are gone, and keep their expectations.
    """
    before = model if model.sizes.any() else None
    fresh: M | None = source.reduce(model.summarise, plus)
    if fresh is None:
        if before is None:
            raise ValueError(NOTHING_TO_LEARN)
        return before
    if any(block.needs_em for block in fresh.blocks):
        fresh = _maximise(fresh, source, before, tolerance)
    return before + fresh if before else fresh


def _maximise(fresh: M, source: Source, before: M | None, tolerance: float) -> M:
    """EM on the blocks that need it, from the moments of the cells that are there."""
    incomplete = [position for position, block in enumerate(fresh.blocks) if block.needs_em]

    def only(model: Model) -> Model:
        blocks = tuple(model.blocks[position] for position in incomplete)
        return Model(
            model.specification,
            model.schema,
            model.rule,
            blocks,
            model.classes,
            model.sizes,
            model.weights,
        )

    current, last_step = only(fresh), float("inf")
    for _ in range(MOST_ROUNDS):
        guide = only(before) + current if before else current
        found = source.reduce(partial(_expected, fresh, guide), plus)
        assert found is not None
        pairs = zip(found.blocks, current.including(found.classes).blocks, strict=True)
        blocks, steps = zip(*(new.m_step(old) for new, old in pairs), strict=True)
        current, step = replace(found, blocks=blocks), max(steps)
        # A tiny step that no longer shrinks is rounding error.
        if step < tolerance or last_step <= step < 1e-5:
            break
        last_step = step
    fresh = fresh.including(current.classes)
    filled = dict(enumerate(fresh.blocks)) | dict(zip(incomplete, current.blocks, strict=True))
    return replace(fresh, blocks=tuple(filled.values()))


def _expected(whole: Model, guide: Model, batch: Batch) -> Model | None:
    return guide.summarise(whole.prepared(batch, training=True), expect=True)
