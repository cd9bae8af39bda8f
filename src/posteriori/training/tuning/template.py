"""From a sample to the settings of a self-tuned model."""

from dataclasses import replace
from typing import cast

import numpy as np

from posteriori.densities.extent import UNHEARD_OF, Extent
from posteriori.densities.null import ClassNulls
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import View
from posteriori.model.model import Model
from posteriori.model.prediction import by_rows
from posteriori.model.record import TuningRecord
from posteriori.model.rule import DecisionRule
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.tuned import TunedModel, capacity, rows_for_tuning
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Stream
from posteriori.training.passes import ROUGH, learn
from posteriori.training.tuning import histograms, mixture, projection, text, trees
from posteriori.training.tuning.copies import independent_rows, near_copies
from posteriori.training.tuning.folds import N_FOLDS, Folds, kish_units
from posteriori.training.tuning.proposal import Candidate, Proposal
from posteriori.training.tuning.screen import screen
from posteriori.training.tuning.stacking import derivatives_at, stack

SEARCHES = (histograms.search, text.search, trees.search, mixture.search, projection.search)
_FEWEST_GROUPS = 4  # A class. Fewer tight clusters than this are its shape, and not copies.
_MOST_NULL_FOLDS = 25


def tune(
    specification: Search, schema: Schema, rule: DecisionRule, sample: Sample
) -> tuple[TunedModel, bool]:
    """A template with classes and no statistics; and whether the rows are all separate evidence."""
    rows, seed = independent_rows(sample.labelled(), capacity(schema)), specification.random_state
    assert rows.labels is not None
    assert rows.weights is not None
    labels, numbers = rows.labels.codes, as_rows(rows.numeric)
    extent = Extent.of(numbers)
    units = kish_units(labels, rows.weights)
    # Rare classes have more than their share of the sample.
    weights = rows.weights * (sample.totals / np.bincount(labels, rows.weights))[labels]
    rows = replace(rows, numeric=extent.hold(numbers).cells, weights=_rounded(weights))
    folds = Folds.of(rows, _groups(rows, labels, seed), seed)
    folds = replace(folds, informative=screen(folds))
    views, n_density, derivatives, loss = _views(folds, specification)
    sizes = np.zeros(folds.n_classes, np.int64)
    template = Model(specification, schema, rule, (), sample.classes, sizes, sizes * 1.0)
    nulls = _nulls(folds, replace(template, blocks=tuple(views[:n_density])), seed)
    nothing = replace(rows.take(slice(0, 1)), weights=np.zeros(1))
    model = TunedModel(
        specification=specification,
        schema=schema,
        rule=rule,
        blocks=tuple(
            view.summarise(nothing, labels[:1], len(sizes)).rescaled(units) for view in views
        ),
        classes=sample.classes,
        sizes=sizes,
        weights=sizes * 1.0,
        nulls=dict(enumerate(nulls)),
        extent=extent,
        mean_excess=_mean_excess(folds, extent, numbers),
        derivatives=derivatives,
        record=TuningRecord(
            rows_for_tuning(specification, schema, sample.totals, sample.n_rows), loss
        ),
    )
    return model, folds.groups.max() + 1 > 0.98 * len(sample.rows)


def _rounded(weights: Array) -> Array:
    """Return them to about 1%, with a mean of 1, so that slight changes break no tie in a tree."""
    rounded = np.exp(np.round(np.log(weights / weights.max()), 2))
    return rounded / rounded.mean()


def _groups(rows: Batch, labels: Array, seed: int) -> Array:
    """Those given, unless they cannot be held out; or else near copies."""
    if rows.groups is not None and (rows.groups != rows.groups[0]).any():
        return rows.groups
    groups = near_copies(rows, np.random.default_rng(seed))
    leaders = np.bincount(labels, groups == np.arange(len(groups)))
    return groups if np.median(leaders) >= _FEWEST_GROUPS else np.arange(len(groups))


def _views(
    folds: Folds, specification: Search
) -> tuple[list[View], int, tuple[Array, Array], float]:
    """The weighted views, how many of the first are the density model, and the derivatives."""
    proposals: list[Proposal] = []
    for search in SEARCHES:
        proposals += search(folds, specification, proposals)
    density = [each.density for each in proposals if each.density]
    standbys = [candidate for each in proposals for candidate in each.standbys]
    best = stack(folds, proposals)
    chosen = list(best.factors.items())
    kept = [*density, *(each.view for each in standbys), *(each.view for each, _ in chosen)]
    views = list({id(view): view for view in kept}.values())
    ends = np.cumsum([len(view.weights) for view in views])
    starts = {id(view): end - len(view.weights) for view, end in zip(views, ends, strict=True)}

    def places(candidate: Candidate) -> Array:
        terms = candidate.terms or range(len(candidate.scores))
        return starts[id(candidate.view)] + np.array(terms)

    factors, scores = np.zeros(ends[-1]), np.zeros((ends[-1], folds.n_classes, len(folds.rows)))
    for candidate, by in chosen:
        factors[places(candidate)] += by
    for candidate in [*standbys, *(each for proposal in proposals for each in proposal.candidates)]:
        if id(candidate.view) in starts:
            scores[places(candidate)] = candidate.scores
    # Candidates' scores are at their views' weights, which the factors multiply.
    scales = np.concatenate([view.weights for view in views])
    (gradient, hessian), inverse = derivatives_at(folds, list(scores), factors), reciprocal(scales)
    views = list(map(View.weighted, views, np.split(factors * scales, ends[:-1])))
    return (
        views,
        len(density),
        (gradient * inverse, hessian * np.outer(inverse, inverse)),
        max(best.loss, 0) / max(folds.held_weights.sum(), 1),
    )


def _nulls(folds: Folds, template: Model, seed: int) -> list[ClassNulls]:
    """A fold's model has fewer rows than the final one, and so is more surprised. That matters
    where columns are many for the rows, so there each fold holds out only a few."""
    n_rows, width = folds.batch.numeric.shape
    n_folds = int(np.clip(100 * width // n_rows, N_FOLDS, _MOST_NULL_FOLDS))
    # Where classes have single rows, their distances from each other are all there is to go by.
    if (every := 2 * len(folds.rows) < min(n_rows, 100)) or n_folds > N_FOLDS:
        folds = folds.dealt(seed, n_folds, every)
    surprises = [[np.empty(0)] for _ in template.blocks]
    for training, rows, held in zip(folds.training, folds.held_rows, folds.held, strict=True):
        views = tuple(cast(View, view).confined(training) for view in template.blocks)
        model = learn(replace(template, blocks=views), Stream.of(training), tolerance=ROUGH)
        labels = folds.labels[held]
        for found, block in zip(surprises, model.blocks, strict=True):
            by_class = by_rows(model, rows, block.surprise(rows), folds.n_classes)
            # A class's only row is judged by the nearest other class.
            nearest = by_class[:, model.weights > 0].min(axis=1)
            own = by_class[np.arange(len(rows)), labels]
            found.append(np.where(model.weights[labels] > 0, own, nearest))
    held_out = folds.labels[folds.rows], folds.held_weights, folds.n_classes
    return [ClassNulls.of(np.concatenate(each), *held_out) for each in surprises]


def _mean_excess(folds: Folds, extent: Extent, numbers: Array) -> Array:
    """Return `TunedModel.mean_excess`. One more row, a span beyond, stands for what is unseen."""
    totals = np.ones(2)
    for held in folds.held:
        others = extent.covering(np.delete(numbers, held, axis=0))
        excess = others.excess(numbers[held]) - UNHEARD_OF
        for kind, columns in enumerate((~others.is_constant, others.is_constant)):
            totals[kind] += excess.max(axis=1, where=columns, initial=0).sum()
    return totals / (len(folds.rows) + 1)
