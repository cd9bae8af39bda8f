import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from posteriori.tables.joining import concatenate
from posteriori.tables.known import KnownLevels
from posteriori.tables.memory import encode_labels, infer_schema, names_match, read_batch
from posteriori.tables.schema import Kind
from tests import allow
from tests.tables.support import FRAMES, cells, contents, read, records


@pytest.mark.parametrize("frame", [*FRAMES, records])
def test_frames_agree_on_kinds_and_cells(frame):
    X = frame(
        {
            "PassengerId": list(range(100, 130)),
            "size": [1.5, None, 3.0] * 10,
            "legs": [2, 4, None] * 10,
            "colour": ["red", None, ""] * 10,
            "tame": [True, False, True] * 10,
            "seen": [datetime.date(2020, 1, day + 1) for day in range(30)],
            "code": [f"k{row}" for row in range(30)],
            "note": [f"this is note number n{row}" for row in range(30)],
        }
    )
    schema = infer_schema(X)
    assert schema.names_of(Kind.NUMERIC) == ("size", "legs", "seen (hour)")
    assert schema.names_of(Kind.TEXT) == ("note",)
    assert set(schema.reasons) == {"PassengerId", "code"}
    batch = read_batch(X, schema)
    assert_array_equal(np.asarray(batch.numeric[1:][:2]), [[np.nan, 4, 0], [3, np.nan, 0]])
    assert_array_equal(
        np.asarray(batch.numeric[1:][np.array([2, 0])]), [[1.5, 2, 0], [np.nan, 4, 0]]
    )
    assert cells(batch)[:3] == ["red", None, None]
    assert cells(batch, 1)[:2] == [True, False]


@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame])
def test_one_block_is_not_copied(frame):
    X = np.random.default_rng(0).normal(size=(50, 3))
    table = frame(X)
    assert np.shares_memory(read(table).numeric, np.asarray(table))


def test_masked_cells_are_missing():
    assert_array_equal(read(np.ma.masked_equal([[1, 9]], 9)).numeric, [[1, np.nan]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok"])
def test_sparse_stays_sparse(layout):
    batch = read(sparse.csr_array(np.eye(3)).asformat(layout))
    assert batch.numeric.matrix.format == "csr"
    assert_array_equal(np.asarray(batch.numeric[1:]), np.eye(3)[1:])


@pytest.mark.parametrize("stray", ["1O.5", "12 kg", "3,5"])
def test_a_stray_word_among_numbers_is_refused(stray):
    X = pd.DataFrame({"length": [str(row / 4) for row in range(30)] + [stray]})
    with pytest.raises(ValueError, match=f"'length', row 30.*{stray}"):
        read(X)
    assert cells(read(X, categorical="length"))[-1] == stray


def test_an_empty_column_at_prediction_is_missing():
    schema = infer_schema(pd.DataFrame({"a": [1.5], "b": ["x"]}))
    for frame in FRAMES:
        batch = read_batch(frame({"a": [None], "b": [None]}), schema)
        assert np.isnan(np.asarray(batch.numeric)).all()
        assert cells(batch) == [None]


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize(
    "values", [[3, 0, 3], [-1, 1_000_000, 5], [0.2, 0.9, -0.0, 0.0], ["b", "a", "é"], [True, False]]
)
def test_categories_keep_their_values(values, repeats):
    for dtype in (None, object):
        X = np.array(values * repeats, dtype=dtype)[:, None]
        batch = read(X, every=Kind.CATEGORICAL)
        assert cells(batch) == values * repeats
        assert len(set(batch.categorical.levels[0])) == len(batch.categorical.levels[0])


@given(st.lists(st.text(" \n\u00a0aZ_9.'ΣßÉЖ"), max_size=12))
def test_words_match_count_vectorizer(texts):
    texts = [*texts, "Always some words"]
    (bag,) = read([*texts, None], text=0).text
    reference = CountVectorizer()
    expected = reference.fit_transform([*texts, ""]).toarray()
    order = np.argsort(bag.words)
    assert_array_equal(bag.words[order], reference.get_feature_names_out())
    assert_array_equal(bag.counts.toarray()[:, order], expected)


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pl.Series(y).cast(pl.Categorical) if isinstance(y[0], str) else y,
    ],
)
@pytest.mark.parametrize(
    "labels", [["oak", "elm", "oak"], [2, 0], [5, -1], [2.0, 1.0], [True, False]]
)
def test_labels_round_trip(labels, wrap, repeats):
    codes, classes = encode_labels(wrap(labels * repeats))
    assert codes.dtype == np.int64
    assert classes[codes].tolist() == labels * repeats
    assert classes.tolist() == sorted(classes.tolist())
    assert type(classes.tolist()[0]) is type(labels[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [1.0, 2.0]}, "Reshape your data"),
        ({"X": np.empty((2, 0))}, r"0 feature\(s\)"),
        ({"X": np.empty((0, 2))}, r"0 sample\(s\)"),
        ({"X": [[1j]]}, "Complex data"),
        ({"X": [[1], [1, 2]]}, "same length"),
        ({"X": pd.DataFrame({"colour": [1]}), "text": "color"}, "Did you mean 'colour'"),
        ({"text": 0, "ignore": "x0"}, "both"),
        ({"y": [0.5, 1.0]}, "Unknown label type: continuous.*measurement"),
        ({"y": ["a", np.nan]}, "row 1"),
        ({"y": [1, np.inf]}, "infinity"),
        ({"y": [1]}, "inconsistent"),
        ({"y": [[1, 2], [1, 2]]}, "1d"),
        ({"y": np.arange(20_000)}, "limit is 10,000"),
        ({"sample_weight": [1, -1]}, "Negative"),
        ({"sample_weight": [1, np.nan]}, "NaN"),
        ({"sample_weight": [1]}, "one weight per row"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        read(**{"X": [[1.0], [2.0]], **arguments})


@pytest.mark.parametrize("every", [None, Kind.NUMERIC, Kind.CATEGORICAL])
def test_a_dict_in_a_cell_is_a_type_error(every):
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        read(np.array([[{"a": 1}], [2.0]], dtype=object), every=every)


def test_concatenate_unites_vocabularies():
    first, second = [[1, "b", "red fox"], [2, None, ""]], [[3, "a", "fox den fox"]]
    schema = infer_schema(first, text=2)
    joined = concatenate(
        [read_batch(first, schema, ["y", "z"]), read_batch(second, schema, ["x"], 2.0)]
    )
    assert_array_equal(joined.numeric, [[1], [2], [3]])
    assert cells(joined) == ["b", None, "a"]
    assert joined.text[0].words.tolist() == ["den", "fox", "red"]
    assert_array_equal(joined.text[0].counts.toarray(), [[0, 1, 1], [0, 0, 0], [1, 2, 0]])
    assert joined.labels.classes[joined.labels.codes].tolist() == ["y", "z", "x"]
    assert_array_equal(joined.weights, [1, 1, 2])


@allow.unseen_category
@pytest.mark.parametrize("frame", [*FRAMES, records])
def test_a_few_rows_are_read_as_many_are(frame):
    data = {
        "size": [1.5, None, 3.0] * 4,
        "legs": [2, 4, 6] * 4,
        "colour": ["red", None, ""] * 4,
        "tame": [True, False, None] * 4,
        "note": ["it is as it is", None, "one more short note"] * 4,
    }
    schema = infer_schema(frame(data), text="note")
    known = KnownLevels({"colour": np.array(["blue", "red"], object), "tame": np.array([True])})
    for options in ({}, {"known": known}):
        many = read_batch(frame(data), schema, **options)
        for row in range(3):
            one = frame({name: column[row : row + 1] for name, column in data.items()})
            assert contents(read_batch(one, schema, **options)) == contents(many.take([row]))


def test_pandas_is_read_alike_through_its_public_interface(monkeypatch):
    X = pd.DataFrame({"a": [1.5, 2], "b": pd.Categorical(["x", None]), "c": pd.array([1, None])})
    X["d"] = pd.date_range("2020", periods=2, tz="Asia/Tokyo")  # Still the day before in UTC.
    expected = contents(read(X))
    monkeypatch.setattr(pd.DataFrame, "_iter_column_arrays", None, raising=False)
    assert (
        contents(read(X))
        == expected
        == ([[1.5, 1, 0], [2, None, 0]], [["x", None], ["Wednesday", "Thursday"]], [])
    )


def test_a_large_frame_is_joined_only_a_block_at_a_time():
    X = pl.DataFrame({"a": np.arange(1_100_000) / 2, "b": pl.repeat(None, 1_100_000, eager=True)})
    numbers = read(X.cast({"b": pl.Int8})).numeric
    assert not isinstance(numbers, np.ndarray)
    assert_array_equal(np.asarray(numbers[5:][np.array([2, 0])]), [[3.5, np.nan], [2.5, np.nan]])


@pytest.mark.parametrize("wrap", [list, tuple, np.array, pd.Series, pl.Series])
def test_a_sequence_of_strings_is_one_text_column(wrap):
    schema = infer_schema(wrap(["ok", "see you"]))
    assert schema.kinds == (Kind.TEXT,)
    assert contents(read_batch(wrap(["you you"]), schema))[2] == [[{"you": 2}]]
    assert names_match(wrap(["you"]), schema)
    with pytest.raises(ValueError, match="Reshape"):
        infer_schema(["red", 1.5])


def test_advice_is_for_python():
    X = pd.DataFrame({"length": [f"{row},5" for row in range(30)]})
    with pytest.raises(ValueError, match=r"row 0 \(counting from 0\).*decimal point") as caught:
        read(X)
    assert "--" not in str(caught.value)
