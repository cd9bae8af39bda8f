"""A whole model as one graph: inputs, the blocks' scores, Bayes' rule and outputs."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, helper

from posteriori import __version__
from posteriori.densities.extent import UNHEARD_OF
from posteriori.export import continuous, discrete, extent, projection, trees, typicality
from posteriori.export.graph import LOWEST, Graph, Value
from posteriori.export.interface import (
    LABEL,
    ML_DOMAIN,
    PROBABILITIES,
    TYPICALITY,
    input_names,
    labels_with_sentinel,
    read_inputs,
)
from posteriori.export.spans import Rows, Span, by_spans
from posteriori.export.tails import normal_tail
from posteriori.model.blocks.base import Block, listing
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

# Fixed, since onnx defaults to versions that runtimes do not load yet. Looking up float64 levels
# takes version 4 of the ML operators, and that takes IR version 9.
IR_VERSION = 9
OPSETS = {"": 18, ML_DOMAIN: 4}


class _Graphs(NamedTuple):
    """A block's methods of these names, as functions of `Rows` and the block."""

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


def to_proto(model: Model, with_typicality: bool, dtype: np.dtype) -> ModelProto:
    if text := model.schema.names_of(Kind.TEXT):
        raise ValueError(
            f"Text column {listing(text)} cannot be exported: ONNX cannot split it into the same "
            "words. Fit without it, or declare it categorical."
        )
    if with_typicality and not all(block.has_typicality for block in model.density):
        raise ValueError("A model of counts has no typicality. Export it without.")
    names = input_names(model.schema, [LABEL, PROBABILITIES, *[TYPICALITY] * with_typicality])
    n_classes = len(model.classes)

    def work(span: Span) -> Value:
        parts = [_answers(model, span)]
        if with_typicality:
            by_class = _class_typicality(model, _rows(model, span))
            p_values = by_class.take(np.flatnonzero(model.in_play)).max()
            parts.append(span.refused().where(np.nan, p_values))
        return span.graph("Concat", *parts, axis=0)

    graph, labels = Graph(names.values()), labels_with_sentinel(model.classes)
    table, inputs = read_inputs(graph, model, names, dtype)
    results = by_spans(table, len(names), work, n_classes + 1 + with_typicality)
    chosen = results.take(n_classes, axis=1).as_int()
    label = graph("Gather", labels, chosen, output=LABEL)
    probabilities = results.apply("Slice", [0], [n_classes], [1], output=PROBABILITIES)
    outputs = [
        label.declared(labels.dtype, "rows"),
        probabilities.declared(np.float64, "rows", n_classes),
    ]
    if with_typicality:
        p_values = results.apply("Gather", n_classes + 1, axis=1, output=TYPICALITY)
        outputs.append(p_values.declared(np.float64, "rows"))
    domains = sorted({node.domain for node in graph.nodes})
    proto = helper.make_model(
        helper.make_graph(graph.nodes, model.specification.name, inputs, outputs, graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        producer_name="posteriori",
        producer_version=__version__,
    )
    *classes, sentinel = labels.tolist()
    facts = {
        "classes": classes,
        "no_label": sentinel if sentinel == sentinel else None,  # JSON has no NaN.
        "columns": list(names),
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in facts.items()})
    return proto


def _answers(model: Model, span: Span) -> Value:
    """(classes + 1, rows): the posteriors, then the position of the label."""
    rows = _rows(model, span)
    if isinstance(model, FadingModel):
        posteriors = extent.faded(rows, model.extent, partial(_posteriors, model))
    else:
        posteriors = _posteriors(model, rows)
    merits = posteriors
    if model.costs is not None:
        merits = posteriors.times(-model.costs.T) + np.where(model.weights, 0.0, -np.inf)[:, None]
    answers = posteriors.apply("Concat", merits.apply("ArgMax").as_float(), axis=0)
    no_answer = np.append(np.full(len(model.classes), np.nan), len(model.classes))
    return span.refused().where(no_answer[:, None], answers)


def _posteriors(model: Model, rows: Rows) -> Value:
    joint = _joint(_log_likelihoods(model, rows), model.log_priors)
    shares = (joint - joint.max()).apply("Exp")
    return shares / shares.sum()


def _joint(scores: Value, log_priors: Array) -> Value:
    """A row that is impossible under every class gets the priors."""
    joint = scores + log_priors[:, None]
    return (joint.max() > LOWEST).where(joint, log_priors[:, None])


def _log_posteriors(scores: Value, log_priors: Array) -> Value:
    joint = _joint(scores, log_priors)
    joint -= joint.max()
    return joint - joint.log_sum_exp()


def _rows(model: Model, span: Span) -> Rows:
    width = len(model.schema.positions(Kind.NUMERIC))
    # Not slices: onnxruntime warns of those when a loop reads them.
    numbers = span.cells.take(np.arange(width))
    codes = span.cells.take(width + np.arange(len(model.levels)))
    if model.levels:
        span.refuse(infinite := codes.apply("IsInf"))
        codes = infinite.where(0.0, codes)
    return Rows(span, numbers, codes, tuple(model.levels.values()))


def _log_likelihoods(model: Model, rows: Rows) -> Value:
    """As `Model.scorer`, before any fading."""
    match model:
        case Sites():
            return _mixed(model, rows)
        case TunedModel():
            return _summed(model, extent.held(rows, model.extent))
    return _summed(model, rows)


def _summed(model: Model, rows: Rows) -> Value:
    return rows.span.graph("Sum", *(_graphs(block).scores(rows, block) for block in model.scored))


def _mixed(model: Sites, rows: Rows) -> Value:
    """As `Sites.scorer`."""
    rows.span.reserve(model.log_class_shares.size + len(model.members))
    parts = []
    for s, log in enumerate(_log_responsibilities(model, rows)):
        scores = _log_likelihoods(model.members[s], rows)
        mix = _joint(scores, model.log_references[s]).log_sum_exp()
        parts.append(
            (log + _joint(scores - mix, model.log_class_shares[s])).apply("Unsqueeze", [0])
        )
    total = rows.span.graph("Concat", *parts, axis=0).log_sum_exp().apply("Squeeze", [0])
    return total - model.log_overall_shares[:, None]


def _log_responsibilities(model: Sites, rows: Rows) -> list[Value]:
    """(1, rows) for each site."""
    count = len(model.members)
    held = extent.held(rows, model.extent)
    parts = (_graphs(block).scores(held, block) for block in model.gate)
    scores = rows.span.graph("Sum", rows.span.zeros(count), *parts)
    logs = _log_posteriors(scores, model.log_site_shares)
    return [logs.take([site]) for site in range(count)]


def _class_typicality(model: Model, rows: Rows) -> Value:
    """As `Model.class_typicality`."""
    match model:
        case Sites():
            return _merged_typicality(model, rows)
        case TunedModel():
            return _tuned_typicality(model, rows)
    alone = [_p_values(rows, block) for block in continuous_among(model.density)]
    for block, null in model.simulated_nulls:
        alone.append(typicality.null_p_values(rows.span, _surprise(rows, block), null))
    alone = alone or [_p_values(rows, block) for block in model.density]
    if len(alone) == 1:
        return alone[0]
    return typicality.joint_p_values(alone, [(each < 1.0).as_float() for each in alone])


def _merged_typicality(model: Sites, rows: Rows) -> Value:
    logs = typicality.stacked(_log_responsibilities(model, rows)) + model.log_has_class[..., None]
    shares = (logs - logs.log_sum_exp()).apply("Exp")
    by_site = typicality.stacked([_tuned_typicality(site, rows) for site in model.members])
    mean: Value = (shares * by_site).sum(keep=False)
    return mean.apply("Min", 1.0)


def _tuned_typicality(model: TunedModel, rows: Rows) -> Value:
    compressed = extent.held(rows, model.extent, margin=np.inf)
    alone, shares = [], []
    for view, nulls in zip(model.density, model.nulls.values(), strict=True):
        surprises = _surprise(compressed, view)
        alone.append(typicality.null_p_values(rows.span, surprises, nulls))
        shares.append((surprises > -np.inf).as_float() * float(view.novelty_share))
    joint = typicality.joint_p_values(alone, shares)
    if not model.extent.body.size:
        return joint
    bounds: Value = model.mean_excesses[:, None] / (
        extent.excess(rows.numbers, model.extent) - UNHEARD_OF
    ).apply("Max", 0.0)
    return joint.apply("Min", bounds.min())


def _p_values(rows: Rows, block: Block) -> Value:
    own = _graphs(block).typicality
    return own(rows, block) if own else normal_tail(_surprise(rows, block))


def _surprise(rows: Rows, block: Block) -> Value:
    if not (surprise := _graphs(block).surprise):
        raise ValueError(f"ONNX cannot express the typicality of a {type(block).__name__}.")
    return surprise(rows, block)
