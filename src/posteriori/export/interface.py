"""The names and types of a graph's inputs, and the type of its labels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ValueInfoProto, numpy_helper

from posteriori.export.graph import Graph, Value
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Categories
from posteriori.tables.columns.gaps import blank_levels
from posteriori.tables.columns.lookalikes import plain_spelling
from posteriori.tables.columns.spelling import MISSING
from posteriori.tables.known import KnownLevels
from posteriori.tables.schema import Kind, MissingValue, Schema

MATRIX = "X"
LABEL = "label"
PROBABILITIES = "probabilities"
TYPICALITY = "typicality"
ML_DOMAIN = "ai.onnx.ml"

# Each type holds every whole number below its bound.
_EXACT_IN_FLOAT64 = 2**53
_EXACT_IN_FLOAT32 = 2**24
_MOST_RESPELLED = 10_000  # Levels of a column. Each brings about 20 keys.
_NO_INTEGER = np.iinfo(np.int64).min  # The missing cell of an int64 input.
# In the graph the known levels of a column are coded from 1.
_GAP_CODE = 0
_UNSEEN_CODE = -1


def input_names(schema: Schema, outputs: list[str]) -> dict[str, str]:
    """Return each used column's input. An output's name or an empty one gains underscores."""
    if schema.is_numeric:
        return dict.fromkeys(schema.names, MATRIX)
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    names = {column: column for column, kind in kinds.items() if kind is not Kind.IGNORED}
    for column in names.keys() & {"", *outputs}:
        while names[column] in kinds:
            names[column] += "_"
    return names


def read_inputs(
    graph: Graph, model: Model, names: dict[str, str], dtype: DTypeLike
) -> tuple[Value, list[ValueInfoProto]]:
    """Return one float64 (rows, columns) table, and the declarations of the graph's inputs.

    The table has the numbers and then the codes of `Rows`. Numbers arrive as `dtype`.
    """
    schema = model.schema
    if schema.is_numeric:
        matrix = Value(graph, MATRIX)
        table = _blanked(_as_float64(matrix, dtype), schema.missing_numbers)
        return table, [matrix.declared(dtype, "rows", len(names))]

    inputs = {column: Value(graph, name) for column, name in names.items()}
    types = dict.fromkeys(names, dtype)
    columns = []
    for j, column in enumerate(schema.names_of(Kind.NUMERIC)):
        numbers = _as_float64(inputs[column], dtype)
        columns.append(_blanked(numbers, schema.missing_numbers[:, j]))
    for column, levels in model.levels.items():
        keys, codes = _lookup(column, levels, schema.missing_values.get(column, ()))
        if dtype == np.float32 and _fit_float32(keys):
            keys = keys.astype(np.float32)
        types[column] = keys.dtype
        columns.append(_encoded(inputs[column], keys, codes))
    table = graph.stack(columns, axis=1)
    return table, [inputs[column].declared(types[column], "rows") for column in names]


def _as_float64(numbers: Value, dtype: DTypeLike) -> Value:
    return numbers if dtype == np.float64 else numbers.as_float()


def _blanked(numbers: Value, missing_numbers: Array) -> Value:
    """Return the numbers, with NaN for those that equal any entry along the first axis."""
    for missing in missing_numbers:
        if not np.isnan(missing).all():  # NaN only pads the lists of some columns.
            numbers = numbers.apply("Equal", missing).where(np.nan, numbers)
    return numbers


def _lookup(
    column: str, levels: Array, missing_values: tuple[MissingValue, ...]
) -> tuple[Array, Array]:
    """Return a column's keys and their codes. Numbers are float64, which has a NaN, if exact."""
    values = levels.tolist()
    is_text = isinstance(values[0], str) if values else levels.dtype == object
    if is_text:
        return _spellings(levels, missing_values)

    code_of = {value: code for code, value in enumerate(values, 1)}
    missing_numbers = [value for value in missing_values if not isinstance(value, str)]
    dtype: DTypeLike
    if not any(isinstance(value, int) and abs(value) >= _EXACT_IN_FLOAT64 for value in values):
        dtype = np.float64
        # An infinity is refused whatever its code. It is here because the operator needs a key.
        gaps = [*missing_numbers, np.inf]
    elif np.array(values).dtype == np.int64:
        dtype = np.int64
        gaps = [int(each) for each in missing_numbers if each % 1 == 0 and abs(each) < 2**63]
        gaps.append(_NO_INTEGER)
    else:
        raise ValueError(
            f"Column {column!r} has levels that fit neither int64 nor float64, so ONNX cannot "
            "look them up. Give the column as text."
        )
    for gap in gaps:
        code_of.setdefault(gap, _GAP_CODE)
    return np.array(list(code_of), dtype), np.array(list(code_of.values()), np.int64)


def _fit_float32(keys: Array) -> bool:
    """Return whether float32 tells these keys apart, also from the whole numbers beside them."""
    if keys.dtype != np.float64:
        return False
    finite = keys[np.isfinite(keys)]
    if (np.abs(finite) >= _EXACT_IN_FLOAT32).any():
        return False
    return len(np.unique(finite.astype(np.float32))) == len(finite)


def _spellings(levels: Array, missing_values: tuple[MissingValue, ...]) -> tuple[Array, Array]:
    """Return likely spellings, coded as the library codes them, since ONNX cannot fold text."""
    respelled = sorted(MISSING) + [str(value).removesuffix(".0") for value in missing_values]
    if len(levels) <= _MOST_RESPELLED:
        respelled += levels.tolist()
    texts = dict.fromkeys(levels.tolist())
    for text in respelled:
        plain = plain_spelling(text)
        for case in (text, text.strip(), plain, plain.upper(), plain.title(), plain.capitalize()):
            texts |= dict.fromkeys([case, f" {case}", f"{case} ", f" {case} ", f"{case}."])
        texts[f"{plain}.0"] = None
    keys = np.array(list(texts), object)

    codes, found = blank_levels(np.arange(len(keys)), keys, missing_values)
    listed = Categories(codes[:, None], (found,))
    places = KnownLevels({"": levels}).recoded(listed).codes[:, 0]  # A gap is at -1.
    matched = places < len(levels)
    return keys[matched], places[matched].astype(np.int64) + 1


def _encoded(cells: Value, keys: Array, codes: Array) -> Value:
    """Return the code of each cell, as float64. An infinite cell stays infinite."""
    are_floats = keys.dtype.kind == "f"
    if are_floats:
        cells = _as_float64(cells, keys.dtype)
        keys = keys.astype(np.float64)
    found = cells.apply(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_tensor=numpy_helper.from_array(keys),
        values_tensor=numpy_helper.from_array(codes),
        default_tensor=numpy_helper.from_array(np.array([_UNSEEN_CODE])),
    ).as_float()
    if not are_floats:
        return found
    found = cells.is_nan().where(float(_GAP_CODE), found)
    return cells.is_inf().where(cells, found)


def labels_with_sentinel(classes: Array) -> Array:
    """Return the classes, and last a value that is none of them, for rows without an answer."""
    values: list[Any] = classes.tolist()
    kind = classes.dtype.kind
    if kind == "f":
        return np.array([*values, np.nan], classes.dtype if classes.itemsize <= 8 else np.float64)
    if kind not in "biu":  # No class is ever called "".
        texts = map(bytes.decode, values) if kind == "S" else map(str, classes)
        return np.array([*texts, ""], object)
    own_type_has_room = kind != "b" and len(values) < 256**classes.itemsize
    dtype = classes.dtype.type if own_type_has_room else np.int64
    taken = set(values)
    limits = np.iinfo(dtype)
    sentinel = -1 if limits.min < 0 and -1 not in taken else limits.max
    while sentinel in taken:
        sentinel -= 1
    return np.array([*values, sentinel], dtype)
