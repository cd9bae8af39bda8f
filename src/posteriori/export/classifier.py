"""A whole model's answers for a span of rows: the blocks' scores, Bayes' rule and typicality."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from posteriori.densities.extent import UNHEARD_OF
from posteriori.export import continuous, discrete, extent, projection, trees, typicality
from posteriori.export.graph import LOWEST, Value
from posteriori.export.spans import Rows, Span
from posteriori.export.tails import normal_tail
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.bernoulli import BernoulliBlock
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.continuous import continuous_among
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.histograms import BinnedHistogramBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.multinomial import MultinomialBlock
from posteriori.model.blocks.projection import ProjectionBlock
from posteriori.model.blocks.trees import TreesBlock
from posteriori.model.fading import FadingModel
from posteriori.model.model import Model
from posteriori.model.sites import Sites
from posteriori.model.tuned import TunedModel
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind


class _Graphs(NamedTuple):
    """A block's `scorer`, `surprise` and `class_typicality`, as functions of `Rows` and it."""

    scores: Callable[[Rows, Any], Value]
    surprise: Callable[[Rows, Any], Value] | None = None
    typicality: Callable[[Rows, Any], Value] | None = None


def _graphs(block: Block) -> _Graphs:
    match block:
        case GaussianBlock():
            return _Graphs(continuous.gaussian_scores, typicality=typicality.gaussian_p_values)
        case MixtureBlock():
            return _Graphs(continuous.mixture_scores, typicality.mixture_surprise)
        case BinnedHistogramBlock():
            return _Graphs(discrete.binned_scores)
        case CategoricalBlock():
            return _Graphs(discrete.categorical_scores, typicality.categorical_surprise)
        case TreesBlock():
            return _Graphs(trees.trees_scores)
        case ProjectionBlock():
            return _Graphs(projection.projection_scores, projection.projection_surprise)
        case MultinomialBlock():
            return _Graphs(discrete.multinomial_scores)
        case BernoulliBlock():
            return _Graphs(discrete.bernoulli_scores)
    raise ValueError(f"ONNX cannot express a {type(block).__name__}.")


def answers(model: Model, span: Span) -> Value:
    """Return (classes + 1, rows): the posteriors, and then the position of the predicted class.

    A row that is refused gets NaN, and the position after the last class.
    """
    rows = _rows(model, span)
    if isinstance(model, FadingModel):
        posteriors = extent.faded(rows, model.extent, partial(_posteriors, model))
    else:
        posteriors = _posteriors(model, rows)
    found = span.graph.concatenate([posteriors, _decisions(model, posteriors).as_float()])
    n_classes = len(model.classes)
    no_answer = np.append(np.full(n_classes, np.nan), n_classes)
    return span.refused().where(no_answer[:, None], found)


def largest_p_values(model: Model, span: Span) -> Value:
    """Return (1, rows) as `prediction.typicality` does, with NaN for a row that is refused."""
    by_class = _class_typicality(model, _rows(model, span))
    largest = by_class.take(np.flatnonzero(model.in_play)).max()
    return span.refused().where(np.nan, largest)


def _rows(model: Model, span: Span) -> Rows:
    """Return the span's cells, split into numbers and codes."""
    n_numeric = len(model.schema.positions(Kind.NUMERIC))
    # These are not slices, as onnxruntime warns of those when a loop reads them.
    numbers = span.cells.take(np.arange(n_numeric))
    codes = span.cells.take(n_numeric + np.arange(len(model.levels)))
    if model.levels:
        is_infinite = codes.is_inf()
        span.refuse(is_infinite)
        codes = is_infinite.where(0.0, codes)
    return Rows(span, numbers, codes, tuple(model.levels.values()))


def _decisions(model: Model, posteriors: Value) -> Value:
    """Return the (1, rows) position of the class with the least expected cost."""
    if model.costs is None:
        return posteriors.apply("ArgMax")
    ruled_out = np.where(model.weights > 0, 0.0, -np.inf)  # A class without rows never wins.
    gains: Value = posteriors.times(-model.costs.T) + ruled_out[:, None]
    return gains.apply("ArgMax")


def _posteriors(model: Model, rows: Rows) -> Value:
    joint = _log_joint(_log_likelihoods(model, rows), model.log_priors)
    shares = (joint - joint.max()).exp()
    return shares / shares.sum()


def _log_joint(scores: Value, log_priors: Array) -> Value:
    """Return scores plus log priors. A row that is impossible in every class gets the priors."""
    joint = scores + log_priors[:, None]
    return (joint.max() > LOWEST).where(joint, log_priors[:, None])


def _log_likelihoods(model: Model, rows: Rows) -> Value:
    """Return (classes, rows) as `Model.scorer` does, before any fading."""
    if isinstance(model, Sites):
        return _merged_log_likelihoods(model, rows)
    if isinstance(model, TunedModel):
        rows = extent.held(rows, model.extent)
    scores = [_graphs(block).scores(rows, block) for block in model.scored]
    return rows.span.graph("Sum", *scores)


def _merged_log_likelihoods(model: Sites, rows: Rows) -> Value:
    """Return (classes, rows) as `Sites.held_scorer` does."""
    rows.span.reserve(len(model.members) * (len(model.classes) + 1))
    terms = []
    for s, log_responsibility in enumerate(_log_responsibilities(model, rows)):
        scores = _log_likelihoods(model.members[s], rows)
        log_evidence = _log_joint(scores, model.log_references[s]).log_sum_exp()
        log_ratios = scores - log_evidence
        terms.append(log_responsibility + _log_joint(log_ratios, model.log_class_shares[s]))
    total = rows.span.graph.stack(terms).log_sum_exp().squeeze(0)
    return total - model.log_overall_shares[:, None]


def _log_responsibilities(model: Sites, rows: Rows) -> list[Value]:
    """Return each site's (1, rows) log P(site | x), as `Sites.log_responsibilities` does."""
    n_sites = len(model.members)
    held = extent.held(rows, model.extent)
    zeros = rows.span.zeros(n_sites)  # In case the gate has no blocks.
    by_block = [_graphs(block).scores(held, block) for block in model.gate]
    joint = _log_joint(rows.span.graph("Sum", zeros, *by_block), model.log_site_shares)
    joint -= joint.max()
    logs = joint - joint.log_sum_exp()
    return [logs.take([s]) for s in range(n_sites)]


def _class_typicality(model: Model, rows: Rows) -> Value:
    """Return (classes, rows) p-values as `Model.class_typicality` does."""
    if isinstance(model, Sites):
        return _merged_typicality(model, rows)
    if isinstance(model, TunedModel):
        return _tuned_typicality(model, rows)
    tests = [_p_values(rows, block) for block in continuous_among(model.density)]
    for block, nulls in model.simulated_nulls:
        tests.append(typicality.null_p_values(rows.span, _surprise(rows, block), nulls))
    if not tests:
        tests = [_p_values(rows, block) for block in model.density]
    if len(tests) == 1:
        return tests[0]
    # A test that had nothing to judge gives 1, and takes no share of the chance.
    shares = [(p_values < 1.0).as_float() for p_values in tests]
    return typicality.joint_p_values(tests, shares)


def _merged_typicality(model: Sites, rows: Rows) -> Value:
    """Return (classes, rows) p-values as `Sites.class_typicality` does."""
    graph = rows.span.graph
    # These are (sites, classes, rows).
    logs = graph.stack(_log_responsibilities(model, rows)) + model.log_has_class[..., None]
    shares = (logs - logs.log_sum_exp()).exp()
    by_site = graph.stack([_tuned_typicality(site, rows) for site in model.members])
    mean: Value = (shares * by_site).sum(keep=False)
    return mean.at_most(1.0)


def _tuned_typicality(model: TunedModel, rows: Rows) -> Value:
    """Return (classes, rows) p-values as `TunedModel.class_typicality` does."""
    compressed = extent.held(rows, model.extent, margin=np.inf)
    tests = []
    shares = []
    for view, nulls in zip(model.density, model.nulls.values(), strict=True):
        surprises = _surprise(compressed, view)
        tests.append(typicality.null_p_values(rows.span, surprises, nulls))
        is_judged = surprises > -np.inf
        shares.append(is_judged.as_float() * float(view.novelty_share))
    joint = typicality.joint_p_values(tests, shares)
    if not model.extent.body.size:  # There are no numeric columns.
        return joint
    # Markov's inequality bounds the chance of each far cell.
    excess = (extent.excess(rows.numbers, model.extent) - UNHEARD_OF).at_least(0.0)
    bounds: Value = model.mean_excesses[:, None] / excess
    return joint.at_most(bounds.min())


def _p_values(rows: Rows, block: Block) -> Value:
    """Return (classes, rows) p-values as `Block.class_typicality` does."""
    p_values = _graphs(block).typicality
    if p_values is None:
        return normal_tail(_surprise(rows, block))
    return p_values(rows, block)


def _surprise(rows: Rows, block: Block) -> Value:
    surprise = _graphs(block).surprise
    if surprise is None:
        raise ValueError(f"ONNX cannot express the typicality of a {type(block).__name__}.")
    return surprise(rows, block)
