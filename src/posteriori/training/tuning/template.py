"""From a sample to a *template*: a self-tuned model that has its settings and no statistics yet."""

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
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Schema
from posteriori.training.tuning import histograms, mixture, projection, text, trees
from posteriori.training.tuning.copies import independent_rows
from posteriori.training.tuning.folds import Folds, kish_units
from posteriori.training.tuning.near_copies import near_copies
from posteriori.training.tuning.proposal import Proposal
from posteriori.training.tuning.screen import screen
from posteriori.training.tuning.stacking import stack, weighted_views

# Each is given the proposals of those before it, and may go on only while it improves on them.
SEARCHES = (histograms.search, text.search, trees.search, mixture.search, projection.search)
_MIN_GROUPS_PER_CLASS = 4  # Fewer tight clusters than this are the class's shape, and not copies.
# If this share of the rows is separate evidence, the others can do little harm.
_MIN_INDEPENDENT_SHARE = 0.98
_LOG_WEIGHT_DECIMALS = 2  # Weights are rounded to about 1%.


def tune(
    specification: Search, schema: Schema, rule: DecisionRule, sample: Sample
) -> tuple[TunedModel, bool]:
    """Return a template for the sample, and whether nearly all its rows are separate evidence."""
    rows = independent_rows(sample.labelled(), capacity(schema))
    assert rows.labels is not None
    assert rows.weights is not None
    labels = rows.labels.codes
    units = kish_units(labels, rows.weights)  # On the scale of the weights that the user gave.

    numbers = as_rows(rows.numeric)
    extent = Extent.of(numbers)
    weights = _tuning_weights(labels, rows.weights, sample.totals)
    rows = replace(rows, numeric=extent.hold(numbers).cells, weights=weights)

    seed = specification.random_state
    folds = Folds.of(rows, _groups(rows, labels, seed), seed)
    folds = replace(folds, informative=screen(folds))

    proposals: list[Proposal] = []
    for search in SEARCHES:
        proposals += search(folds, specification, proposals)
    best = stack(folds, proposals)
    views, derivatives = weighted_views(folds, proposals, best)

    # The views of the density model come first, so these positions are theirs.
    densities = [proposal.density for proposal in proposals if proposal.density]
    nulls = {position: folds.nulls(each.surprises) for position, each in enumerate(densities)}
    record = TuningRecord(
        rows=rows_for_tuning(specification, schema, sample.totals, sample.n_rows),
        loss=max(best.loss, 0) / max(folds.held_weights.sum(), 1),
    )
    template = TunedModel(
        specification=specification,
        schema=schema,
        rule=rule,
        blocks=tuple(_with_zero_statistics(view, folds).rescaled(units) for view in views),
        classes=sample.classes,
        sizes=np.zeros(folds.n_classes, np.int64),
        weights=np.zeros(folds.n_classes),
        nulls=nulls,
        extent=extent,
        mean_excess=_mean_excess(folds, extent, numbers),
        derivatives=derivatives,
        record=record,
    )
    are_independent = folds.n_groups > _MIN_INDEPENDENT_SHARE * len(sample.rows)
    return template, are_independent


def _tuning_weights(labels: Array, weights: Array, class_totals: Array) -> Array:
    """Return weights with a mean of 1 that give each class its share of the whole table.

    Rare classes have more than their share of the sample. The weights are rounded, so that a slight
    change in them breaks no tie in a tree.
    """
    class_factors = class_totals / np.bincount(labels, weights=weights)
    restored = weights * class_factors[labels]
    log_weights = np.log(restored / restored.max())
    rounded = np.exp(np.round(log_weights, _LOG_WEIGHT_DECIMALS))
    return rounded / rounded.mean()


def _groups(rows: Batch, labels: Array, seed: int) -> Array:
    """Return each row's group: the given ones if there are several, or else its near copies."""
    if rows.groups is not None and (rows.groups != rows.groups[0]).any():
        return rows.groups
    ungrouped = np.arange(len(rows))
    leaders = near_copies(rows, np.random.default_rng(seed))
    is_leader = leaders == ungrouped
    groups_per_class = np.bincount(labels, weights=is_leader)
    if np.median(groups_per_class) < _MIN_GROUPS_PER_CLASS:
        return ungrouped
    return leaders


def _with_zero_statistics(view: View, folds: Folds) -> View:
    """Return the view with empty statistics for every class: those of a row without weight."""
    weightless_row = replace(folds.batch.take(slice(0, 1)), weights=np.zeros(1))
    return view.summarise(weightless_row, folds.labels[:1], folds.n_classes)


def _mean_excess(folds: Folds, extent: Extent, numbers: Array) -> Array:
    """Return `TunedModel.mean_excess`, from how far each fold lies beyond the others' range."""
    # One more row, with an excess of one span, stands for what the sample has not shown.
    total_in_varying = 1.0
    total_in_constant = 1.0
    for held in folds.held:
        others = extent.covering(np.delete(numbers, held, axis=0))
        excess = others.excess(numbers[held]) - UNHEARD_OF
        total_in_varying += excess.max(axis=1, where=~others.is_constant, initial=0).sum()
        total_in_constant += excess.max(axis=1, where=others.is_constant, initial=0).sum()
    return np.array([total_in_varying, total_in_constant]) / (len(folds.rows) + 1)
