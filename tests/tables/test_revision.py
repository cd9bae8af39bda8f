from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from posteriori import BayesClassifier
from posteriori.tables.joining import concatenate
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.revision import revise
from posteriori.tables.schema import Kind
from tests.tables.support import contents, records

DATA = {
    "size": [None] * 5 + [row * 7 % 11 / 4 for row in range(35)],
    "colour": [None] + ["red", "blue", None] * 13,
    "tame": [None] + [True, False, None] * 13,
    "note": ["ok"] + [f"here is message number n{row}" for row in range(39)],
    "kids": ["0", "1", "2", "1"] * 5 + ["3+", "1"] * 10,
    "hour": [row % 24 for row in range(40)],
    "v": [None] * 4 + [[row / 2, 1.0] for row in range(36)],
}


def stream(batches, infer=infer_schema):
    schema = infer(batches[0])
    kept = read_batch(batches[0], schema, np.zeros(len(batches[0])))
    for X in batches[1:]:
        schema, kept = revise(schema, kept, X, infer)
        kept = concatenate([kept, read_batch(X, schema, np.ones(len(X)))])
    return schema, kept


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, records])
@pytest.mark.parametrize("size", [1, 4])
def test_a_stream_ends_as_the_whole_table_is_read(frame, size):
    starts = range(0, 40, size)
    batches = [frame({name: DATA[name][at : at + size] for name in DATA}) for at in starts]
    schema, kept = stream(batches)
    assert schema == infer_schema(frame(DATA))
    assert contents(kept) == contents(read_batch(frame(DATA), schema))
    assert kept.labels.codes.tolist() == [0] * size + [1] * (40 - size)


def test_new_keys_become_columns():
    schema, kept = stream([[{"a": 1.5}], [{}], [{"b": "x", "c": 2}], [{"a": 2.5}]])
    assert schema.names == ("a", "b", "c")
    numbers = [[1.5, None], [None, None], [None, 2], [2.5, None]]
    assert contents(kept) == (numbers, [[None, None, "x", None]], [])


def test_declared_kinds_and_categorical_types_stay():
    X = pd.DataFrame({"zip": [1010, 2020], "grade": pd.Categorical([1, 2]), "note": ["a", "b c"]})
    schema, _ = stream([X] * 3, partial(infer_schema, categorical="zip", text=2))
    assert schema.kinds == (Kind.CATEGORICAL, Kind.CATEGORICAL, Kind.TEXT)


@pytest.mark.parametrize("X", [np.eye(2), [[1.5, "a"]], ["some text"], [{"a": 1.5, "b": "x"}]])
def test_nothing_changes_without_cause(X):
    schema = infer_schema(X)
    kept = read_batch(X, schema)
    found = revise(schema, kept, X, infer_schema)
    assert found[0] is schema
    assert found[1] is kept


def test_an_early_stray_word_does_not_block_the_stream():
    with pytest.warns(UserWarning, match="'a' turns out to hold numbers.*'oops'"):
        _, kept = stream([[{"a": "oops"}], [{"a": 1.5}] * 9])
    assert contents(kept)[0] == [[None]] + [[1.5]] * 9


def test_serial_numbers_under_any_name_are_left_out_in_the_end():
    schema, _ = stream(
        [[{"n": row, "a": 0.5} for row in range(at, at + 10)] for at in range(0, 200, 10)]
    )
    assert schema.reasons == {"n": "an identifier"}


def test_a_stream_keeps_its_stores_and_leaves_out_its_subjects():
    stores = np.random.default_rng(0).integers(600, size=200).tolist()
    X = [{"store_id": stores[i], "patient_id": i // 4, "x": i % 7 / 2} for i in range(200)]
    y = np.arange(200) // 4 % 2
    model = BayesClassifier().partial_fit(X[:1], y[:1]).partial_fit(X[1:99], y[1:99])
    with pytest.warns(UserWarning, match="'patient_id' is left out.*groups="):
        model.partial_fit(X[99:], y[99:])
    assert model.model_.schema.kinds == (Kind.CATEGORICAL, Kind.IGNORED, Kind.NUMERIC)
