"""Adding rows to a tuned model without changing its structure.

Each batch is held-out data for the model before it, so the views' weights and the null
distributions go on being tuned. What earlier rows said of them counts for less as the model grows.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from posteriori.model.model import Model
from posteriori.model.sample import Sample
from posteriori.model.sites import Sites
from posteriori.model.tuned import TunedModel
from posteriori.statistics.stacking import Quadratic, minimise
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import class_indices
from posteriori.tables.schema import Kind
from posteriori.tables.source import Source, Stream
from posteriori.training.blas import one_blas_thread
from posteriori.training.passes import ROUGH, learn
from posteriori.training.sources import Reweighted, leaving_out

_MOST_SCORES = 2**18  # Held out at a time, for each term, which bounds the memory.
# What the loss's curvature falls back to as old rows are forgotten: the penalty of a new fit.
_LEAST_CURVATURE = 1.0
# All rows with the same levels tie, and a batch moves them together, by about this z-score.
_TIE_BLUR = 0.4


@one_blas_thread()
def update(model: Model, source: Source, sample: Sample, reweigh: bool = True) -> Model:
    """Return it with the source's rows, given a sample of them.

    The model cannot score the rows of a class that it lacks. So some of those come last, and are
    held-out data for a model that has learned the others.
    """
    late = _spare_rows_of_new_classes(model, sample) if reweigh else []
    if not len(late):
        return _added(model, source, sample, reweigh)
    early = sample.take(np.delete(np.arange(len(sample.rows)), late))
    model = _added(model, leaving_out(source, sample.positions[late]), early, reweigh)
    last = sample.take(late)
    last = replace(last, totals=np.bincount(last.labels, last.weights, len(last.classes)))
    return _added(model, Stream.of(last.rows), last, reweigh)


def _spare_rows_of_new_classes(model: Model, sample: Sample) -> Array:
    """Return the positions in the sample of every third row of each class without rows yet."""
    if model.specification.half_life:  # Its sample counts positions from the stream's start.
        return np.empty(0, np.int64)
    labels = class_indices(sample.rows, model.classes)
    new_classes = np.unique(labels[model.weights[labels] == 0])
    by_class = [np.flatnonzero(labels == k)[2::3] for k in new_classes]
    return np.sort(np.concatenate([np.empty(0, np.int64), *by_class]))


def _added(model: Model, source: Source, sample: Sample, reweigh: bool) -> Model:
    """Return it with the source's rows, each in its likeliest site."""
    sites = cast(list[TunedModel], model.sites)
    homes = model.homes(sample.rows, np.arange(len(sites)))
    used = np.unique(homes)
    for s in used:
        own = source if len(used) == 1 else Reweighted(source, partial(_is_home, model, used, s))
        rows = sample.rows if len(used) == 1 else sample.rows.take(np.flatnonzero(homes == s))
        site = sites[s]
        if reweigh:
            share = site.weights.sum() / (site.weights.sum() + sample.totals.sum())
            site = reweighed(site, rows, share)
        sites[s] = learn(_seeded(site, rows), own, tolerance=ROUGH)
    return Sites.of(sites)


def _is_home(model: Model, among: Array, site: int, batch: Batch) -> Array:
    return model.homes(batch, among) == site


def _seeded(model: TunedModel, rows: Batch) -> TunedModel:
    """Return it with cluster centres for the classes that have their first rows among these."""
    labels = class_indices(rows, model.classes)
    new = np.unique(labels[model.weights[labels] == 0])
    if not len(new):
        return model
    rows = model.prepared(rows, training=True)
    seed = model.specification.random_state
    return replace(model, blocks=tuple(v.seeded(rows, labels, new, seed) for v in model.blocks))


def reweighed(model: TunedModel, rows: Batch, share: float) -> TunedModel:
    """Return it after scoring these held-out rows.

    Earlier evidence came from a model of this `share` of the rows, and so counts for less.
    """
    labels = class_indices(rows, model.classes)
    present = model.weights > 0
    usable = np.flatnonzero(present[labels])[: max(_MOST_SCORES // len(present), 100)]
    if not len(usable):
        return model
    rows = model.prepared(rows.take(usable))
    labels = labels[usable]
    counts = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    # A class that has only begun to arrive says little of how the views will do later.
    counts = counts * (2 * model.sizes[labels] / model.sizes[present].mean()).clip(max=1)
    kept = share**2
    # Surprises fall faster, as the model grows, than the best weights change.
    model = _with_new_surprises(model, rows, labels, counts, kept**2)

    scores = np.array([term for view in model.blocks for term in view.terms(rows)])
    margins = scores - scores[:, labels, np.arange(len(labels))][:, None]
    margins = margins.compress(present, axis=1)
    labels = present.cumsum()[labels] - 1
    log_priors = np.log(_priors_for(model.weights[present], labels, counts))

    weights = model.term_weights
    joint = np.einsum("t,tkn->kn", weights, margins) + log_priors[:, None]
    losses = np.logaddexp.reduce(joint, axis=0) - log_priors[labels]
    record = model.record.after(kept, counts.sum(), counts @ losses)

    gradient, hessian = model.derivatives
    hessian = kept * hessian + (1 - kept) * _LEAST_CURVATURE * np.eye(len(weights))
    earlier = Quadratic(weights, kept * gradient, hessian)
    best = minimise(margins, labels, counts, log_priors, earlier, weights)
    model = model.weighted(best.weights)
    return replace(model, record=record, derivatives=(best.gradient, best.hessian))


def _priors_for(class_weights: Array, labels: Array, counts: Array) -> Array:
    """Return the priors under which to score a batch: the model's, or halfway to its own mix."""
    priors = class_weights / class_weights.sum()
    mix = np.bincount(labels, counts, len(priors)) / counts.sum()
    # Half the G-test's statistic, which chance puts at about half the number of classes.
    if counts @ np.log(mix[labels] / priors[labels]) <= 2 + len(priors):
        return priors
    # Rows of some classes alone, as in a sorted stream, would favour whatever favours those.
    return (mix + priors) / 2


def _with_new_surprises(
    model: TunedModel, rows: Batch, labels: Array, counts: Array, kept: float
) -> TunedModel:
    nulls = {}
    for (position, before), view in zip(model.nulls.items(), model.density, strict=True):
        surprises = view.surprise(rows)(slice(0, len(rows)))[labels, np.arange(len(rows))]
        after = before.after(kept, surprises, labels, counts)
        if after.shape and view.kinds == (Kind.CATEGORICAL,):
            after = replace(after, shape=after.shape.loosened(_TIE_BLUR))
        nulls[position] = after
    return replace(model, nulls=nulls)
