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
from posteriori.training.passes import ROUGH_EM_TOLERANCE, learn
from posteriori.training.sources import Reweighted, leaving_out
from posteriori.training.tuning.folds import MAX_HELD_SCORES

_MIN_SCORED_ROWS = 100  # So many of a batch may be scored, however many classes there are.
_SPARE_ROW_PERIOD = 3  # One in so many rows of a new class is learned last.
# A class's rows count in full once it has this share of the mean class size. One that has only
# begun to arrive says little of how the views will do later.
_ESTABLISHED_CLASS_SHARE = 0.5
# By chance, half the G statistic is about half the number of classes. A batch's mix of classes is
# unusual if it exceeds the whole number by this much.
_G_TEST_SLACK = 2
# What the loss's curvature falls back to as old rows are forgotten: the penalty of a new fit.
_MIN_CURVATURE = 1.0
# All rows with the same levels tie, and a batch moves them together, by about this z-score.
_TIE_BLUR = 0.4


@one_blas_thread()
def update(model: Model, source: Source, sample: Sample, reweigh: bool = True) -> Model:
    """Return it with the source's rows, given a sample of them.

    The model cannot score the rows of a class that it lacks. So some of those come last, and are
    held-out data for a model that has learned the others.
    """
    if not reweigh:
        return _added(model, source, sample, reweigh=False)
    spare = _spare_rows_of_new_classes(model, sample)
    if not len(spare):
        return _added(model, source, sample, reweigh=True)

    early = sample.take(np.delete(np.arange(len(sample.rows)), spare))
    model = _added(model, leaving_out(source, sample.positions[spare]), early, reweigh=True)

    late = sample.take(spare)
    late_totals = np.bincount(late.labels, weights=late.weights, minlength=len(late.classes))
    late = replace(late, totals=late_totals)
    return _added(model, Stream.of(late.rows), late, reweigh=True)


def _spare_rows_of_new_classes(model: Model, sample: Sample) -> Array:
    """Return the positions in the sample of some rows of each class that has no rows yet."""
    if model.specification.half_life:  # Its sample counts positions from the stream's start.
        return np.empty(0, np.int64)
    labels = class_indices(sample.rows, model.classes)
    spare = [np.empty(0, np.int64)]
    for new_class in _new_classes(model, labels):
        positions = np.flatnonzero(labels == new_class)
        spare.append(positions[_SPARE_ROW_PERIOD - 1 :: _SPARE_ROW_PERIOD])
    return np.sort(np.concatenate(spare))


def _new_classes(model: Model, labels: Array) -> Array:
    """Return those of these class indices for which the model has no rows yet, each once."""
    return np.unique(labels[model.weights[labels] == 0])


def _added(model: Model, source: Source, sample: Sample, reweigh: bool) -> Model:
    """Return it with the source's rows, each added to its likeliest site, which is its *home*."""
    sites = cast(list[TunedModel], model.sites)
    homes = model.homes(sample.rows, np.arange(len(sites)))
    used_homes = np.unique(homes)
    for home in used_homes:
        own_source = source
        own_rows = sample.rows
        if len(used_homes) > 1:
            own_source = Reweighted(source, partial(_is_home, model, used_homes, home))
            own_rows = sample.rows.take(np.flatnonzero(homes == home))
        site = sites[home]
        if reweigh:
            share = site.weights.sum() / (site.weights.sum() + sample.totals.sum())
            site = reweighed(site, own_rows, share)
        sites[home] = learn(_seeded(site, own_rows), own_source, tolerance=ROUGH_EM_TOLERANCE)
    return Sites.of(sites)


def _is_home(model: Model, among: Array, site: int, batch: Batch) -> Array:
    """Return the mask of the rows whose likeliest site, `among` some, is this one."""
    return model.homes(batch, among) == site


def _seeded(model: TunedModel, rows: Batch) -> TunedModel:
    """Return it with cluster centres for the classes that have their first rows among these."""
    labels = class_indices(rows, model.classes)
    new_classes = _new_classes(model, labels)
    if not len(new_classes):
        return model
    rows = model.prepared(rows, training=True)
    seed = model.specification.random_state
    views = tuple(view.seeded(rows, labels, new_classes, seed) for view in model.blocks)
    return replace(model, blocks=views)


def reweighed(model: TunedModel, rows: Batch, share: float) -> TunedModel:
    """Return it with its weights and null distributions adjusted to these held-out rows.

    Earlier evidence came from a model of this `share` of the rows, and so counts for less.
    """
    labels = class_indices(rows, model.classes)
    is_present = model.weights > 0
    max_rows = max(MAX_HELD_SCORES // len(model.classes), _MIN_SCORED_ROWS)
    scorable = np.flatnonzero(is_present[labels])[:max_rows]
    if not len(scorable):
        return model
    rows = model.prepared(rows.take(scorable))
    labels = labels[scorable]
    counts = _evidence_counts(model, rows, labels)

    kept = share**2
    # Surprises fall faster, as the model grows, than the best weights change.
    model = _with_new_surprises(model, rows, labels, counts, kept**2)
    return _with_new_weights(model, rows, labels, counts, kept)


def _evidence_counts(model: TunedModel, rows: Batch, labels: Array) -> Array:
    """Return what each held-out row counts for: its relative weight, or less in a young class."""
    counts = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    established_size = _ESTABLISHED_CLASS_SHARE * model.sizes[model.weights > 0].mean()
    return counts * np.minimum(model.sizes[labels] / established_size, 1)


def _with_new_weights(
    model: TunedModel, rows: Batch, labels: Array, counts: Array, kept: float
) -> TunedModel:
    """Return it with the weights that minimise these rows' loss plus `kept` of the earlier loss.

    The earlier rows are gone, so a quadratic stands for their loss (a Laplace approximation).
    """
    scores = np.array([term for view in model.blocks for term in view.terms(rows)])
    own_scores = scores[:, labels, np.arange(len(labels))]
    margins = scores - own_scores[:, None]  # (terms, classes, rows)

    # Classes without rows take no part, and the others are numbered again.
    is_present = model.weights > 0
    margins = margins.compress(is_present, axis=1)
    labels = is_present.cumsum()[labels] - 1
    log_priors = np.log(_priors_for(model.weights[is_present], labels, counts))

    weights = model.term_weights
    losses = _log_losses(margins, weights, log_priors, labels)
    record = model.record.after(kept, counts.sum(), float(counts @ losses))

    gradient, hessian = model.derivatives
    hessian = kept * hessian + (1 - kept) * _MIN_CURVATURE * np.eye(len(weights))
    earlier_loss = Quadratic(weights, kept * gradient, hessian)
    best = minimise(margins, labels, counts, log_priors, earlier_loss, weights)
    model = model.weighted(best.weights)
    return replace(model, record=record, derivatives=(best.gradient, best.hessian))


def _log_losses(margins: Array, weights: Array, log_priors: Array, labels: Array) -> Array:
    """Return minus the log posterior of each row's own class, whose margin is 0."""
    log_joint = np.einsum("t,tkn->kn", weights, margins) + log_priors[:, None]
    return np.logaddexp.reduce(log_joint, axis=0) - log_priors[labels]


def _priors_for(class_weights: Array, labels: Array, counts: Array) -> Array:
    """Return the priors under which to score a batch: the model's, or halfway to its own mix."""
    priors = class_weights / class_weights.sum()
    mix = np.bincount(labels, weights=counts, minlength=len(priors)) / counts.sum()
    half_g_statistic = counts @ np.log(mix[labels] / priors[labels])  # The G-test of the mix.
    if half_g_statistic <= len(priors) + _G_TEST_SLACK:
        return priors
    # Rows of some classes alone, as in a sorted stream, would favour whatever favours those.
    return (mix + priors) / 2


def _with_new_surprises(
    model: TunedModel, rows: Batch, labels: Array, counts: Array, kept: float
) -> TunedModel:
    """Return it with these rows in its null distributions, beside `kept` of the earlier ones."""
    nulls = {}
    for (position, before), view in zip(model.nulls.items(), model.density, strict=True):
        surprises = view.surprise(rows)(slice(0, len(rows)))
        own_surprises = surprises[labels, np.arange(len(rows))]
        after = before.with_rows(kept, own_surprises, labels, counts)
        if after.shape and view.kinds == (Kind.CATEGORICAL,):
            after = replace(after, shape=after.shape.loosened(_TIE_BLUR))
        nulls[position] = after
    return replace(model, nulls=nulls)
