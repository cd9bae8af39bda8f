"""A whole model as one graph: inputs, the blocks' scores, Bayes' rule and outputs."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, helper

from posteriori import __version__
from posteriori.export import continuous, discrete, projection, trees, typicality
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
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.counts import BernoulliBlock, MultinomialBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.projection import ProjectionBlock
from posteriori.model.blocks.trees import TreesBlock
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
            p_values = _typicality(model, _rows(model, span))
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
    joint = _joint(_log_likelihoods(model, _rows(model, span)), model.log_priors)
    shares = (joint - joint.max()).apply("Exp")
    posteriors = shares / shares.sum()
    merits = joint
    if model.costs is not None:
        merits = posteriors.times(-model.costs.T) + np.where(model.weights, 0.0, -np.inf)[:, None]
    answers = posteriors.apply("Concat", merits.apply("ArgMax").as_float(), axis=0)
    no_answer = np.append(np.full(len(model.classes), np.nan), len(model.classes))
    return span.refused().where(no_answer[:, None], answers)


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
    numbers, codes = span.cells.part(0, width), span.cells.part(width, None)
    if model.levels:
        span.refuse(infinite := codes.apply("IsInf"))
        codes = infinite.where(0.0, codes)
    return Rows(span, numbers, codes, tuple(model.levels.values()), model.weights > 0)


def _log_likelihoods(model: Model, rows: Rows) -> Value:
    """As `Model.scorer`."""
    if not isinstance(model, TunedModel | Sites):
        return _summed(model, rows)
    cleaned = continuous.without_wild(rows, model.fences.lenient[0])
    scores = _mixed(model, rows) if isinstance(model, Sites) else _summed(model, cleaned)
    return continuous.with_background(scores, cleaned.numbers, model.background)


def _summed(model: Model, rows: Rows) -> Value:
    return rows.span.graph("Sum", *(_graphs(block).scores(rows, block) for block in model.scored))


def _mixed(model: Sites, rows: Rows) -> Value:
    """As `Sites.scorer`."""
    rows.span.reserve(model.log_shares.size)
    parts = []
    for s, log in enumerate(_log_responsibilities(model, rows)):
        scores = _log_likelihoods(model.sites[s], rows)
        mix = _joint(scores, model.log_references[s]).log_sum_exp()
        parts.append((log + _joint(scores - mix, model.log_shares[s, :-1])).apply("Unsqueeze", [0]))
    total = rows.span.graph("Concat", *parts, axis=0).log_sum_exp().apply("Squeeze", [0])
    shares = np.where(model.weights > 0, model.weights / model.weights.sum(), 1)
    return total - np.log(shares)[:, None]


def _log_responsibilities(model: Sites, rows: Rows) -> list[Value]:
    """(1, rows) for each site."""
    count = len(model.sites)
    cleaned = continuous.without_wild(rows, model.fences.lenient[0])
    parts = (_graphs(block).scores(cleaned, block) for block in model.gate)
    scores = rows.span.graph("Sum", rows.span.zeros(count), *parts)
    logs = _log_posteriors(scores, model.log_shares[:, -1])
    return [logs.take([site]) for site in range(count)]


def _typicality(model: Model, rows: Rows) -> Value:
    """As `Model.typicality`."""
    rows = rows._replace(present=model.weights > 0)  # A site may lack some classes.
    if isinstance(model, Sites):
        pairs = zip(_log_responsibilities(model, rows), model.sites, strict=True)
        parts = (log.apply("Exp") * _typicality(site, rows) for log, site in pairs)
        return rows.span.graph("Sum", *parts).apply("Min", 1.0)
    if isinstance(model, TunedModel):
        return _tuned_typicality(model, rows)
    alone = [_p_values(rows, block) for block in model.density if block.continuous]
    for block, null in model.simulated_nulls:
        alone.append(typicality.null_p_values(rows.span, _surprise(rows, block), null))
    alone = alone or [_p_values(rows, block) for block in model.density]
    if len(alone) == 1:
        return alone[0]
    return typicality.joint_p_values(alone, [(each < 1.0).as_float() for each in alone])


def _tuned_typicality(model: TunedModel, rows: Rows) -> Value:
    fences, alone, shares = model.fences, [], []
    rows = continuous.without_wild(rows, fences.lenient[1])
    for view, null in zip(model.density, model.nulls.values(), strict=True):
        surprises = _surprise(rows, view)
        alone.append(typicality.null_p_values(rows.span, surprises, null))
        shares.append((surprises > -np.inf).as_float() * float(view.novelty_share))
    joint = typicality.joint_p_values(alone, shares)
    if fences.limits.size:
        return joint.apply("Min", typicality.fence_p_values(rows.numbers, fences))
    return joint


def _p_values(rows: Rows, block: Block) -> Value:
    own = _graphs(block).typicality
    return own(rows, block) if own else normal_tail(_surprise(rows, block))


def _surprise(rows: Rows, block: Block) -> Value:
    if not (surprise := _graphs(block).surprise):
        raise ValueError(f"ONNX cannot express the typicality of a {type(block).__name__}.")
    return surprise(rows, block)
