"""From a sample to the settings of a self-tuned model."""

from dataclasses import replace

import numpy as np

from posteriori.densities.calibration import Calibration
from posteriori.densities.reach import Reach
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.model import Model, Recipe, Tuning
from posteriori.model.prediction import by_rows
from posteriori.model.rule import Rule
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Stream
from posteriori.training.passes import ROUGH, learn
from posteriori.training.sample import Sample
from posteriori.training.tuning import discrete, numeric
from posteriori.training.tuning.copies import without_copies
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.weights import Family, weigh

MOST_VIEWS = 4
_WORTHWHILE = 1.0  # The summed log loss that finer views must save to be kept.


def tune(recipe: Recipe, schema: Schema, rule: Rule, sample: Sample) -> Model:
    """A template with classes and no statistics."""
    given = recipe.parameters
    rows = without_copies(sample.weighted())
    folds = Folds.of(rows, np.random.default_rng(given["random_state"]))
    reach = Reach(sample.extent) if schema.positions(Kind.NUMERIC) else None
    blocks = _blocks(folds, sample, reach, schema, recipe)
    nothing = np.zeros(folds.n_classes, np.int64)
    template = Model(recipe, schema, rule, blocks, None, sample.classes, nothing, nothing * 1.0)
    calibrations = _calibrate(folds, replace(template, blocks=template.portrait))
    copies, unit = len(sample.rows) / len(rows), sample.totals.sum() / sample.n_rows
    blocks = tuple(_rescaled(block, copies, unit) for block in blocks)
    tuned_on = len(sample.rows) if folds.n_classes > 1 else 0
    return replace(template, blocks=blocks, tuning=Tuning(tuned_on, reach, calibrations))


def _rescaled(block: Block, copies: float, mean_weight: float) -> Block:
    """Pseudo-counts were tuned on distinct rows of mean weight 1, and must fit the whole source."""
    if isinstance(block, MixtureBlock):
        return replace(block, blend=replace(block.blend, pooling=block.blend.pooling * copies))
    assert isinstance(block, CategoricalBlock | TextBlock)
    return replace(block, alpha=block.alpha * copies * mean_weight)


def _blocks(
    folds: Folds, sample: Sample, reach: Reach | None, schema: Schema, recipe: Recipe
) -> tuple[Block, ...]:
    given, blocks, families = recipe.parameters, list[Block](), list[Family]()
    categorical = discrete.categorical(folds) if schema.positions(Kind.CATEGORICAL) else None
    texts = [discrete.text(folds, position) for position in range(len(folds.batch.text))]
    families += [Family(categorical[1])] if categorical else []
    families += [Family([scores]) for _, scores in texts]
    if reach:
        settings = given["covariance"], given["components"], given["random_state"]
        truest, views = numeric.search(
            folds, reciprocal(reach.standard[1]), sample.n_rows, *settings
        )
        views, (view_weights, *weights) = _prune(folds, views, families)
        blocks += _mixtures(truest, [view.block for view in views], view_weights)
    else:
        weights, _ = weigh(folds, families)
    if categorical:
        width = len(schema.positions(Kind.CATEGORICAL))
        blocks.append(replace(categorical[0], weights=weights.pop(0) * np.ones(width)))
    for (block, _), (weight,) in zip(texts, weights, strict=True):
        blocks.append(replace(block, weight=float(weight)))
    return tuple(blocks)


def _prune(
    folds: Folds, views: list[numeric.View], others: list[Family]
) -> tuple[list[numeric.View], list[Array]]:
    """The few views that count, and the weights of every family with them."""

    def stack(views: list[numeric.View]) -> tuple[list[Array], float]:
        return weigh(folds, [Family([view.scores for view in views], views=True), *others])

    weights, loss = stack(views)
    for level in sorted({view.block.level for view in views})[-2::-1]:
        coarser = [view for view in views if view.block.level <= level]
        coarser_weights, coarser_loss = stack(coarser)
        if coarser_loss > loss + _WORTHWHILE:
            break
        views, weights = coarser, coarser_weights
    while True:
        order = np.argsort(-weights[0].round(6), kind="stable")[:MOST_VIEWS]
        kept = [views[i] for i in order if weights[0][i] >= 0.05 * weights[0].sum()]
        if len(kept) == len(views):
            return views, weights
        views, (weights, _) = kept, stack(kept)


def _mixtures(
    truest: MixtureBlock, views: list[MixtureBlock], weights: Array
) -> list[MixtureBlock]:
    """The truest density comes first, with weight 0 unless it is also one of the views."""
    first, others = replace(truest, weight=0.0), []
    for view, weight in zip(views, weights.tolist(), strict=True):
        if view.centres is truest.centres and view.blend == truest.blend:
            first = replace(view, weight=weight * view.weight)
        elif weight:
            others.append(replace(view, weight=weight * view.weight))
    return [first, *others]


def _calibrate(folds: Folds, template: Model) -> tuple[Calibration | None, ...]:
    surprises = [[np.empty(0)] for _ in template.blocks]
    for training, held in zip(folds.training, folds.held, strict=True):
        model, rows = learn(template, Stream.of(training), tolerance=ROUGH), folds.batch.take(held)
        for found, block in zip(surprises, model.blocks, strict=True):
            found.append(by_rows(model, rows, block.surprise(rows, model.weights > 0)))
    return tuple(Calibration.of(np.concatenate(each), folds.held_weights) for each in surprises)
