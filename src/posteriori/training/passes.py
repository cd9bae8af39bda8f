"""The one fitting path: summarise every batch, add up, and repeat only where cells are missing."""

from dataclasses import replace
from functools import partial

from posteriori.model.model import M, Model, plus
from posteriori.tables.batch import Batch
from posteriori.tables.source import Source

_MAX_EM_ROUNDS = 200  # In case it converges too slowly to reach its tolerance.
# EM stops when no mean or covariance moves further than this, in units of the columns' spread.
_EM_TOLERANCE = 1e-10
ROUGH_EM_TOLERANCE = 0.03  # Enough where smoothing moves the estimates further still.
_MAX_ROUNDING_STEP = 1e-5  # A step this small that no longer shrinks is rounding error.
NOTHING_TO_LEARN = "There is nothing to learn from: no rows, or every weight is zero."


def learn(model: M, source: Source, tolerance: float = _EM_TOLERANCE) -> M:
    """Return the model, or template, with the source's statistics added.

    EM re-estimates only the source's rows: earlier rows are gone, and keep their expectations.
    """
    before = model if model.sizes.any() else None
    fresh: M | None = source.reduce(model.summarise, plus)
    if fresh is None:
        if before is None:
            raise ValueError(NOTHING_TO_LEARN)
        return before
    if any(block.needs_em for block in fresh.blocks):
        fresh = _run_em(fresh, source, before, tolerance)
    return before + fresh if before else fresh


def _run_em(fresh: M, source: Source, before: M | None, tolerance: float) -> M:
    """Return `fresh` after expectation-maximisation on those of its blocks that have gaps.

    `fresh` has the source's statistics, from the cells that are there. `before` has earlier rows'.
    """
    incomplete = [position for position, block in enumerate(fresh.blocks) if block.needs_em]
    current = _with_only_blocks(fresh, incomplete)
    last_step = float("inf")
    for _ in range(_MAX_EM_ROUNDS):
        # The estimates that fill the gaps rest on the earlier rows too.
        estimates = _with_only_blocks(before, incomplete) + current if before else current
        expected = source.reduce(partial(_e_step, fresh, estimates), plus)
        assert expected is not None
        current, step = _m_step(expected, current)
        has_stalled = last_step <= step < _MAX_ROUNDING_STEP
        if step < tolerance or has_stalled:
            break
        last_step = step

    fresh = fresh.including(current.classes)
    blocks = list(fresh.blocks)
    for position, block in zip(incomplete, current.blocks, strict=True):
        blocks[position] = block
    return replace(fresh, blocks=tuple(blocks))


def _with_only_blocks(model: Model, positions: list[int]) -> Model:
    """Return a plain model of just these blocks, without any tuning."""
    blocks = tuple(model.blocks[position] for position in positions)
    return Model(
        model.specification,
        model.schema,
        model.rule,
        blocks,
        model.classes,
        model.sizes,
        model.weights,
    )


def _e_step(whole: Model, estimates: Model, batch: Batch) -> Model | None:
    """Return the batch's expected statistics under the estimates, as the whole model reads it."""
    return estimates.summarise(whole.prepared(batch, training=True), expect=True)


def _m_step(expected: Model, current: Model) -> tuple[Model, float]:
    """Return the new estimates, and the furthest that any moved from the current ones."""
    old_blocks = current.including(expected.classes).blocks
    blocks = []
    steps = []
    for new, old in zip(expected.blocks, old_blocks, strict=True):
        block, step = new.m_step(old)
        blocks.append(block)
        steps.append(step)
    return replace(expected, blocks=tuple(blocks)), max(steps)
