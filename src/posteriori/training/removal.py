"""Taking rows out of a model again.

A textbook model subtracts their statistics. A tuned model has also chosen its structure on them,
which nothing can subtract, so it is fitted again on what is left of its sample.
"""

from dataclasses import replace
from functools import partial
from operator import add, sub

import numpy as np

from posteriori.model.learner import Learner
from posteriori.model.model import Model, plus
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.wording import listing
from posteriori.statistics.scatter import RemovalError, remaining
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact, concatenate
from posteriori.tables.levels import class_indices, locate
from posteriori.tables.source import Source
from posteriori.training import learning
from posteriori.training.sample import sample_of
from posteriori.training.tuning.hashing import fingerprints

_NOTHING_LEFT = "Removing these rows would leave the model with none."
# If this many of the rows should be in the sample and none is, they were not learned: the chance
# of that is otherwise exp(-14), which is under one in a million.
_SURELY_SAMPLED = 14
# When a weight is taken out again, up to this share of it may be left over by rounding.
_WEIGHT_ROUNDING_SHARE = 1e-9


def without(learner: Learner, source: Source) -> Learner:
    """Return the learner without the source's rows.

    Raises `ValueError` if that would take out more than was added, or cannot be done.
    """
    specification = learner.model.specification
    if specification.half_life:
        raise ValueError(
            "Rows cannot be removed from a model with a half_life, which does not know how far "
            "each has faded. They fade out by themselves."
        )
    if isinstance(specification, Search):
        return _refitted_without(learner, source)
    removed = _statistics(learner.model, source)
    if removed is None:
        return learner
    return Learner(_subtracted(learner.model, removed))


def _refitted_without(learner: Learner, source: Source) -> Learner:
    """Return a new fit of a tuned model, on its sample less the source's rows."""
    if not learner.parts:
        raise ValueError(
            "Rows cannot be removed from this model: its structure was chosen on them, and it has "
            "no rows to choose again. Fit it without them, or with keep_rows=True (--keep-rows) "
            "to allow removals."
        )
    model = learner.model
    # A model without blocks only counts each class's rows.
    class_counts = Model(
        model.specification, model.schema, model.rule, (), model.classes, model.sizes, model.weights
    )
    removed = _statistics(class_counts, source)
    if removed is None:
        return learner
    left = _subtracted(class_counts, removed)
    before = sample_of(learner)
    sample = _sample_without(before, source, removed.n_rows)
    sample = _recounted(sample, left, was_whole=before.is_whole)
    return learning.refitted(replace(learner, model=left), model.schema, sample)


def _statistics(model: Model, source: Source) -> Model | None:
    """Return the statistics of the rows, with their gaps filled as the model's own were."""
    removed: Model | None = source.reduce(partial(_summarise, model), plus)
    return removed


def _summarise(model: Model, batch: Batch) -> Model | None:
    found = model.summarise(batch)
    if found and _needs_em(model) and _needs_em(found):
        return model.summarise(batch, expect=True)
    return found


def _needs_em(model: Model) -> bool:
    return any(block.needs_em for block in model.blocks)


def _subtracted(model: Model, removed: Model) -> Model:
    """Return the model less some statistics, as a fit without their rows would be."""
    unknown = removed.classes[locate(model.classes, removed.classes) < 0]
    if len(unknown):
        raise ValueError(
            f"These rows cannot be removed: the model has no class {listing(unknown)}."
        )
    weights = remaining(model.weights, removed.weights)
    if not weights.any():
        raise ValueError(_NOTHING_LEFT)
    # Weights decide whether a class is left, since a row of weight 2 may leave as two rows.
    sizes = np.where(weights > 0, np.maximum(model.sizes - removed.sizes, 1), 0)
    blocks = tuple(map(sub, model.blocks, removed.blocks))
    left = replace(model, blocks=blocks, sizes=sizes, weights=weights)

    # A class that has lost all its rows goes, unless priors or costs may name it.
    is_emptied = (model.weights > 0) & (weights == 0)
    if not is_emptied.any() or model.rule.priors or model.rule.costs:
        return left
    kept = np.flatnonzero(~is_emptied)
    return left.with_classes(kept, left.classes[kept])


def _sample_without(sample: Sample, source: Source, n_removed: int) -> Sample:
    """Return the sample without those of its rows that are among the source's `n_removed`.

    A row is known only by its cells and its label, so the sample's copies of a row are one group.
    """
    rows = compact(sample.rows)
    matches: Array = source.reduce(partial(_matching_weights, rows), add)
    matched_weights = matches[:-1]
    unmatched_weight = matches[-1]
    _, firsts, groups = np.unique(fingerprints(rows), return_index=True, return_inverse=True)
    group_weights = np.bincount(groups, sample.weights)
    if sample.is_whole:
        if unmatched_weight:
            raise RemovalError
        group_limits = remaining(group_weights, matched_weights[firsts])
    else:
        expected_matches = n_removed * len(rows) / sample.n_rows
        if not matched_weights.any() and expected_matches >= _SURELY_SAMPLED:
            raise RemovalError
        group_limits = (group_weights - matched_weights[firsts]).clip(0)

    weights = _trimmed(sample.weights, groups, group_limits)
    kept = np.flatnonzero(weights > _WEIGHT_ROUNDING_SHARE * sample.weights)
    return replace(sample, rows=replace(rows, weights=weights)).take(kept)


def _matching_weights(sampled: Batch, batch: Batch) -> Array:
    """Return the weight of the batch's rows that equal each sampled row, and last of all others.

    Where sampled rows equal each other, the first of them gets it all.
    """
    n_sampled = len(sampled)
    hashes = fingerprints(concatenate([sampled, batch]))
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    matches = firsts[groups[n_sampled:]].clip(max=n_sampled)
    return np.bincount(matches, batch.weights, n_sampled + 1).astype(np.float64)


def _trimmed(weights: Array, groups: Array, limits: Array) -> Array:
    """Return the weights, less each group's excess over its limit. Its last rows give up theirs.

    A row whose whole weight is in excess gets 0 or less.
    """
    order = np.argsort(groups, kind="stable")
    running_totals = np.empty(len(weights))
    running_totals[order] = weights[order].cumsum()
    group_weights = np.bincount(groups, weights)
    before_group = group_weights.cumsum() - group_weights
    within_group = running_totals - before_group[groups]
    return weights - (within_group - limits[groups]).clip(0)


def _recounted(sample: Sample, left: Model, was_whole: bool) -> Sample:
    """Return the sample as one that was drawn from the rows which `left` counts."""
    present = np.flatnonzero(left.weights)
    classes = left.classes[present]
    n_sampled = np.bincount(class_indices(sample.rows, classes), minlength=len(classes))
    if not n_sampled.all():
        raise ValueError(
            f"Removing these rows would leave class {listing(classes[n_sampled == 0])} "
            "with none in the model's sample. Fit it again without them."
        )
    sizes = n_sampled if was_whole else np.maximum(left.sizes[present], n_sampled)
    return replace(sample, classes=classes, sizes=sizes, totals=left.weights[present])
