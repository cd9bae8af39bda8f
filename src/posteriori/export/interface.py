"""The names and types of a graph's inputs, and the type of its labels."""

from typing import Any

import numpy as np
from onnx import ValueInfoProto, numpy_helper

from posteriori.export.graph import Graph, Value
from posteriori.model.model import Model
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind, Schema

MATRIX, LABEL, PROBABILITIES = "X", "label", "probabilities"
ML_DOMAIN = "ai.onnx.ml"
_EXACT_IN_FLOAT = 2**53


def input_names(schema: Schema) -> dict[str, str]:
    """From each column in use to its input. An output's name or an empty one gains underscores."""
    if set(schema.kinds) == {Kind.NUMERIC}:
        return dict.fromkeys(schema.names, MATRIX)
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    names = {column: column for column, kind in kinds.items() if kind is not Kind.IGNORED}
    for column in names.keys() & {"", LABEL, PROBABILITIES}:
        while names[column] in kinds:
            names[column] += "_"
    return names


def read_inputs(graph: Graph, model: Model) -> tuple[Value, list[ValueInfoProto]]:
    """One (rows, columns) table, of numbers and then of level codes; and the inputs it needs."""
    schema, names = model.schema, input_names(model.schema)
    if set(schema.kinds) == {Kind.NUMERIC}:
        table = Value(graph, MATRIX)
        return table, [table.declared(np.float64, "rows", len(names))]
    inputs = {column: Value(graph, name) for column, name in names.items()}
    types = dict.fromkeys(names, np.dtype(np.float64))
    columns = [inputs[column] for column in schema.names_of(Kind.NUMERIC)]
    for column, levels in model.levels.items():
        keys = _keys(column, levels)
        types[column] = keys.dtype
        columns.append(_codes(inputs[column], keys))
    table = graph("Concat", *(each.apply("Unsqueeze", [1]) for each in columns), axis=1)
    return table, [inputs[column].declared(types[column], "rows") for column in names]


def _keys(column: str, levels: Array) -> Array:
    """Levels as text or, since only that has a NaN for missing cells, float64 where it is exact."""
    values = levels.tolist()
    if isinstance(values[0], str) if values else levels.dtype == object:
        return np.array(values, object)
    if not any(isinstance(value, int) and abs(value) >= _EXACT_IN_FLOAT for value in values):
        return np.array(values, np.float64)
    if (keys := np.array(values)).dtype != np.int64:
        raise ValueError(
            f"Column {column!r} has levels that fit neither int64 nor float64, so ONNX cannot "
            "look them up. Give the column as text."
        )
    return keys


def _codes(cells: Value, keys: Array) -> Value:
    """Each cell's position among the keys, from 1; 0 if it is none of them; -1 for infinity."""
    codes = list(range(1, len(keys) + 1))
    if not codes:  # The operator needs a key.
        keys, codes = np.array(["" if keys.dtype == object else 0], keys.dtype), [0]
    found = cells.apply(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_tensor=numpy_helper.from_array(keys),
        values_tensor=numpy_helper.from_array(np.array(codes)),
        default_tensor=numpy_helper.from_array(np.array([0])),
    ).as_float()
    return cells.apply("IsInf").apply("Where", -1.0, found) if keys.dtype.kind == "f" else found


def labels_with_sentinel(classes: Array) -> Array:
    """The classes, and last a value that is none of them, for rows without an answer."""
    values: list[Any] = classes.tolist()
    kind = classes.dtype.kind
    if kind == "f":
        return np.array([*values, np.nan], classes.dtype if classes.itemsize <= 8 else np.float64)
    if kind not in "biu":  # No class is ever called "".
        texts = map(bytes.decode, values) if kind == "S" else map(str, classes)
        return np.array([*texts, ""], object)
    own_type_has_room = kind != "b" and len(values) < 256**classes.itemsize
    dtype = classes.dtype.type if own_type_has_room else np.int64
    taken, top = set(values), np.iinfo(dtype).max
    candidates = [-1] * (np.iinfo(dtype).min < 0) + list(range(top, top - len(values) - 1, -1))
    return np.array([*values, next(each for each in candidates if each not in taken)], dtype)
