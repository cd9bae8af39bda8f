"""Taking rows out of a model again.

A textbook model subtracts their statistics. A tuned model has also chosen its structure on them,
which nothing can subtract, so it is fitted again on what is left of its sample.
"""

from dataclasses import replace
from functools import partial
from operator import add, sub

import numpy as np

from posteriori.model.blocks.base import listing
from posteriori.model.learner import Learner
from posteriori.model.model import Model, plus
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.statistics.scatter import RemovalError, remaining
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.levels import class_indices, locate
from posteriori.tables.source import Source
from posteriori.training import learning
from posteriori.training.sample import sample_of
from posteriori.training.tuning.copies import fingerprints

_NOTHING_LEFT = "Removing these rows would leave the model with none."
# If this many of the rows should be in the sample and none is, they were not learned: the chance
# of that is otherwise under one in a million.
_SURELY_SAMPLED = 14
_ROUNDING = 1e-9  # Of a weight, what may be left over when it is taken out again.


def without(learner: Learner, source: Source) -> Learner:
    """Raises `ValueError` if that would take out more than was added, or cannot be done."""
    model = learner.model
    if model.specification.half_life:
        raise ValueError(
            "Rows cannot be removed from a model with a half_life, which does not know how far "
            "each has faded. They fade out by themselves."
        )
    if not isinstance(model.specification, Search):
        gone = _statistics(model, source)
        if gone is None:
            return learner
        left = _less(model, gone)
        return Learner(_without_emptied_classes(model, left))
    if not learner.parts:
        raise ValueError(
            "Rows cannot be removed from this model: its structure was chosen on them, and it has "
            "no rows to choose again. Fit it without them, or with keep_rows=True (--keep-rows) "
            "to allow removals."
        )
    tally = replace(
        _counter(model), classes=model.classes, sizes=model.sizes, weights=model.weights
    )
    gone = _statistics(tally, source)
    if gone is None:
        return learner
    left = _without_emptied_classes(tally, _less(tally, gone))
    sample = _sample_less(sample_of(learner), source, left, gone.sizes.sum())
    return learning.refitted(replace(learner, model=left), model.schema, sample)


def _counter(model: Model) -> Model:
    """Return a model with no blocks, which only counts each class's rows."""
    return Model(model.specification, model.schema, model.rule, ())


def _statistics(model: Model, source: Source) -> Model | None:
    """Return the statistics of the rows, with their gaps filled as the model's own were."""
    expect = any(block.needs_em for block in model.blocks)
    gone: Model | None = source.reduce(partial(_summarise, model, expect), plus)
    return gone


def _summarise(model: Model, expect: bool, batch: Batch) -> Model | None:
    found = model.summarise(batch)
    if found and expect and any(block.needs_em for block in found.blocks):
        return model.summarise(batch, expect=True)
    return found


def _less(model: Model, gone: Model) -> Model:
    if len(unknown := gone.classes[locate(model.classes, gone.classes) < 0]):
        raise ValueError(
            f"These rows cannot be removed: the model has no class {listing(unknown)}."
        )
    weights = remaining(model.weights, gone.weights)
    if not weights.any():
        raise ValueError(_NOTHING_LEFT)
    # Weights decide what is left, since a row of weight 2 may leave as two rows.
    sizes = np.maximum(model.sizes - gone.sizes, 1) * (weights > 0)
    blocks = tuple(map(sub, model.blocks, gone.blocks))
    return replace(model, blocks=blocks, sizes=sizes, weights=weights)


def _without_emptied_classes(before: Model, model: Model) -> Model:
    """Return it as in a fit without the rows, unless priors or costs name the classes."""
    kept = np.flatnonzero((model.weights > 0) | (before.weights == 0))
    if len(kept) == len(model.classes) or model.rule.priors or model.rule.costs:
        return model
    return model.with_classes(kept, model.classes[kept])


def _sample_less(sample: Sample, source: Source, left: Model, n_gone: int) -> Sample:
    """Return the sample without the source's rows. `left` counts the rows that remain."""
    rows = compact(sample.rows)
    matched: Array = source.reduce(partial(_matching, rows), add)
    _, firsts, which = np.unique(fingerprints(rows), return_index=True, return_inverse=True)
    held = np.bincount(which, sample.weights)
    if sample.is_whole:
        if matched[-1]:
            raise RemovalError
        rest = remaining(held, matched[firsts])
    else:
        if not matched[:-1].any() and n_gone * len(rows) / sample.n_rows >= _SURELY_SAMPLED:
            raise RemovalError
        rest = (held - matched[firsts]).clip(0)

    # Equal rows give up their weight in turn, the last first.
    order = np.argsort(which, kind="stable")
    reached = sample.weights[order].cumsum()[np.argsort(order)] - (held.cumsum() - held)[which]
    weights = sample.weights - (reached - rest[which]).clip(0)
    kept = np.flatnonzero(weights > _ROUNDING * sample.weights)
    smaller = replace(sample, rows=replace(rows, weights=weights)).take(kept)

    present = np.flatnonzero(left.weights)
    sampled = np.bincount(
        class_indices(smaller.rows, left.classes[present]), minlength=len(present)
    )
    if not sampled.all():
        raise ValueError(
            f"Removing these rows would leave class {listing(left.classes[present][sampled == 0])} "
            "with none in the model's sample. Fit it again without them."
        )
    sizes = sampled if sample.is_whole else np.maximum(left.sizes[present], sampled)
    return replace(
        smaller, classes=left.classes[present], sizes=sizes, totals=left.weights[present]
    )


def _matching(kept: Batch, batch: Batch) -> Array:
    """Return the batch's weight that equals each kept row, at the first such; and last the rest."""
    prints = fingerprints(concatenate([kept, batch]))
    _, firsts, which = np.unique(prints, return_index=True, return_inverse=True)
    places = firsts[which[len(kept) :]].clip(max=len(kept))
    return np.bincount(places, batch.weights, len(kept) + 1) * 1.0
