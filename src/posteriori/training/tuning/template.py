"""From a sample to the settings of a self-tuned model."""

from dataclasses import replace

import numpy as np

from posteriori.densities.extent import UNHEARD_OF, Extent
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import View
from posteriori.model.record import TuningRecord
from posteriori.model.rule import DecisionRule
from posteriori.model.sample import Sample
from posteriori.model.specification import Search
from posteriori.model.tuned import TunedModel, capacity, rows_for_tuning
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema
from posteriori.training.tuning import histograms, mixture, projection, text, trees
from posteriori.training.tuning.copies import independent_rows, near_copies
from posteriori.training.tuning.folds import Folds, kish_units
from posteriori.training.tuning.proposal import Proposal
from posteriori.training.tuning.screen import screen
from posteriori.training.tuning.stacking import Stack, derivatives_at, stack

SEARCHES = (histograms.search, text.search, trees.search, mixture.search, projection.search)
_FEWEST_GROUPS = 4  # A class. Fewer tight clusters than this are its shape, and not copies.
_NEARLY_ALL = 0.98  # If this share of the rows is separate evidence, the others can do little harm.


def tune(
    specification: Search, schema: Schema, rule: DecisionRule, sample: Sample
) -> tuple[TunedModel, bool]:
    """A template with classes and no statistics; and whether the rows are all separate evidence."""
    rows = independent_rows(sample.labelled(), capacity(schema))
    assert rows.labels is not None
    assert rows.weights is not None
    labels = rows.labels.codes
    numbers = as_rows(rows.numeric)
    extent = Extent.of(numbers)
    units = kish_units(labels, rows.weights)
    # Rare classes have more than their share of the sample.
    weights = rows.weights * (sample.totals / np.bincount(labels, rows.weights))[labels]
    rows = replace(rows, numeric=extent.hold(numbers).cells, weights=_rounded(weights))

    seed = specification.random_state
    folds = Folds.of(rows, _groups(rows, labels, seed), seed)
    folds = replace(folds, informative=screen(folds))
    proposals: list[Proposal] = []
    for search in SEARCHES:
        proposals += search(folds, specification, proposals)
    best = stack(folds, proposals)
    views, derivatives = _weighted_views(folds, proposals, best)
    densities = [each.density for each in proposals if each.density]

    nothing = replace(rows.take(slice(0, 1)), weights=np.zeros(1))
    blanks = (view.summarise(nothing, labels[:1], folds.n_classes) for view in views)
    tuned_on = rows_for_tuning(specification, schema, sample.totals, sample.n_rows)
    template = TunedModel(
        specification=specification,
        schema=schema,
        rule=rule,
        blocks=tuple(view.rescaled(units) for view in blanks),
        classes=sample.classes,
        sizes=np.zeros(folds.n_classes, np.int64),
        weights=np.zeros(folds.n_classes),
        nulls={position: folds.nulls(each.surprises) for position, each in enumerate(densities)},
        extent=extent,
        mean_excess=_mean_excess(folds, extent, numbers),
        derivatives=derivatives,
        record=TuningRecord(tuned_on, max(best.loss, 0) / max(folds.held_weights.sum(), 1)),
    )
    return template, folds.groups.max() + 1 > _NEARLY_ALL * len(sample.rows)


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


def _weighted_views(
    folds: Folds, proposals: list[Proposal], best: Stack
) -> tuple[list[View], tuple[Array, Array]]:
    """Return the views to keep, those of the density model first; and the loss's derivatives."""
    standbys = [candidate for each in proposals for candidate in each.standbys]
    kept = [each.density.view for each in proposals if each.density]
    kept += [candidate.view for candidate in (*standbys, *best.factors)]
    views = list({id(view): view for view in kept}.values())

    # The terms of all the views stand in one row.
    ends = np.cumsum([len(view.weights) for view in views])
    starts = {id(view): end - len(view.weights) for view, end in zip(views, ends, strict=True)}
    factors = np.zeros(ends[-1])
    scores = [np.zeros((folds.n_classes, len(folds.rows)))] * ends[-1]
    for candidate in [*standbys, *(each for proposal in proposals for each in proposal.candidates)]:
        if id(candidate.view) in starts:
            places = starts[id(candidate.view)] + np.array(
                candidate.terms or range(len(candidate.scores))
            )
            factors[places] += best.factors.get(candidate, 0)
            for place, term in zip(places, candidate.scores, strict=True):
                scores[place] = term

    # Candidates' scores are at their views' own weights, which the factors multiply.
    scales = np.concatenate([view.weights for view in views])
    gradient, hessian = derivatives_at(folds, scores, factors)
    inverse = reciprocal(scales)
    views = list(map(View.weighted, views, np.split(factors * scales, ends[:-1])))
    return views, (gradient * inverse, hessian * np.outer(inverse, inverse))


def _mean_excess(folds: Folds, extent: Extent, numbers: Array) -> Array:
    """Return `TunedModel.mean_excess`. One more row, a span beyond, stands for what is unseen."""
    totals = np.ones(2)
    for held in folds.held:
        others = extent.covering(np.delete(numbers, held, axis=0))
        excess = others.excess(numbers[held]) - UNHEARD_OF
        for kind, columns in enumerate((~others.is_constant, others.is_constant)):
            totals[kind] += excess.max(axis=1, where=columns, initial=0).sum()
    return totals / (len(folds.rows) + 1)
