"""A model as an ONNX file: its inputs, one loop over the rows, its outputs and its metadata."""

import json
import math

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from posteriori import __version__
from posteriori.export import classifier
from posteriori.export.graph import Graph, Value
from posteriori.export.interface import (
    LABEL,
    ML_DOMAIN,
    PROBABILITIES,
    TYPICALITY,
    input_names,
    labels_with_sentinel,
    read_inputs,
)
from posteriori.export.spans import Span, by_spans
from posteriori.model.model import Model
from posteriori.model.prediction import has_typicality
from posteriori.model.wording import listing
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind

# Fixed, since onnx defaults to versions that runtimes do not load yet. Looking up float64 levels
# takes version 4 of the ML operators, and that takes IR version 9.
IR_VERSION = 9
OPSETS = {"": 18, ML_DOMAIN: 4}


def to_proto(model: Model, with_typicality: bool, dtype: np.dtype) -> ModelProto:
    """Return the model as ONNX, with numeric inputs of this type."""
    _check_exportable(model, with_typicality)
    output_names = [LABEL, PROBABILITIES]
    n_results = len(model.classes) + 1
    if with_typicality:
        output_names.append(TYPICALITY)
        n_results += 1
    names = input_names(model.schema, output_names)

    def results_of(span: Span) -> Value:
        parts = [classifier.answers(model, span)]
        if with_typicality:
            parts.append(classifier.largest_p_values(model, span))
        return span.graph.concatenate(parts)

    graph = Graph(reserved=names.values())
    table, inputs = read_inputs(graph, model, names, dtype)
    results = by_spans(table, len(names), results_of, n_results)
    labels = labels_with_sentinel(model.classes)
    outputs = _outputs(results, labels, with_typicality)

    domains = sorted({node.domain for node in graph.nodes})
    proto = helper.make_model(
        helper.make_graph(graph.nodes, model.specification.name, inputs, outputs, graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        producer_name="posteriori",
        producer_version=__version__,
    )
    helper.set_model_props(proto, _metadata(labels, list(names)))
    return proto


def _check_exportable(model: Model, with_typicality: bool) -> None:
    if text := model.schema.names_of(Kind.TEXT):
        raise ValueError(
            f"Text column {listing(text)} cannot be exported: ONNX cannot split it into the same "
            "words. Fit without it, or declare it categorical."
        )
    if with_typicality and not has_typicality(model):
        raise ValueError("A model of counts has no typicality. Export it without.")


def _outputs(results: Value, labels: Array, with_typicality: bool) -> list[ValueInfoProto]:
    """Cut the results into the graph's outputs, and return their declarations.

    The columns of the results are the posteriors, the label's position, and perhaps typicality.
    """
    n_classes = len(labels) - 1  # The last label is for rows without an answer.
    positions = results.take(n_classes, axis=1).as_int()
    label = results.graph("Gather", labels, positions, output=LABEL)
    probabilities = results.apply("Slice", [0], [n_classes], [1], output=PROBABILITIES)
    outputs = [
        label.declared(labels.dtype, "rows"),
        probabilities.declared(np.float64, "rows", n_classes),
    ]
    if with_typicality:
        p_values = results.apply("Gather", n_classes + 1, axis=1, output=TYPICALITY)
        outputs.append(p_values.declared(np.float64, "rows"))
    return outputs


def _metadata(labels: Array, columns: list[str]) -> dict[str, str]:
    """Return what a user of the file needs to know of its outputs and inputs, each as JSON."""
    *classes, no_label = labels.tolist()
    if isinstance(no_label, float) and math.isnan(no_label):
        no_label = None  # JSON has no NaN.
    facts = {"classes": classes, "no_label": no_label, "columns": columns}
    return {key: json.dumps(value) for key, value in facts.items()}
