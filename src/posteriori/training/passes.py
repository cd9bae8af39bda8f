"""The one fitting path: summarise every batch, add up, and repeat only where cells are missing."""

from dataclasses import replace
from functools import partial
from typing import TypeGuard

from posteriori.model.blocks.base import Block
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.model import Model, combine
from posteriori.statistics.expectation import Guess, change, needs_em
from posteriori.statistics.moments import Moments
from posteriori.tables.source import Source

MOST_ROUNDS = 200
# EM stops when no mean or covariance moves further than this, in units of the columns' spread.
TOLERANCE = 1e-10
ROUGH = 0.03  # Enough where smoothing moves the estimates further still.
NOTHING_TO_LEARN = "There is nothing to learn from: no rows, or every weight is zero."


def learn(model: Model, source: Source, tolerance: float = TOLERANCE) -> Model:
    """The model, or template, with the source's statistics added.

    EM re-estimates only the source's rows: earlier rows are gone, and keep their expectations.
    """
    before = model if model.sizes.any() else None
    fresh = source.reduce(model.summarise, combine)
    if fresh is None:
        if before is None:
            raise ValueError(NOTHING_TO_LEARN)
        return before
    incomplete = [position for position, block in enumerate(fresh.blocks) if _needs_em(block)]
    if incomplete:
        filled = _maximise(
            _only(fresh, incomplete), source, before and _only(before, incomplete), tolerance
        )
        fresh = fresh.including(filled.classes)
        blocks = dict(enumerate(fresh.blocks)) | dict(zip(incomplete, filled.blocks, strict=True))
        fresh = replace(fresh, blocks=tuple(blocks.values()))
    return before + fresh if before else fresh


def _needs_em(block: Block) -> TypeGuard[GaussianBlock | MixtureBlock]:
    return isinstance(block, GaussianBlock | MixtureBlock) and needs_em(block.moments)


def _only(model: Model, positions: list[int]) -> Model:
    return replace(model, blocks=tuple(model.blocks[p] for p in positions), tuning=None)


def _maximise(start: Model, source: Source, before: Model | None, tolerance: float) -> Model:
    """EM, from the moments of the cells that are there."""
    current, last_step = start, float("inf")
    for _ in range(MOST_ROUNDS):
        guide = before + current if before else current
        guesses = dict(enumerate(map(Guess.of, _moments(guide))))
        found = source.reduce(partial(guide.summarise, guesses=guesses), combine)
        assert found is not None
        start = start.including(found.classes)
        step = max(map(change, _moments(current.including(found.classes)), _moments(found)))
        # Filled rows look complete, but what EM can estimate depends on those that were.
        pairs = zip(found.blocks, _moments(found), _moments(start), strict=True)
        blocks = (replace(b, moments=replace(m, complete=s.complete)) for b, m, s in pairs)  # type: ignore[type-var]
        current = replace(found, blocks=tuple(blocks))
        if step < tolerance or last_step <= step < 1e-5:  # The second: rounding has the last word.
            break
        last_step = step
    return current


def _moments(model: Model) -> list[Moments]:
    return [b.moments for b in model.blocks if isinstance(b, GaussianBlock | MixtureBlock)]
