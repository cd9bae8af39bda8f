"""Timestamps, durations and ordered categories."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import posteriori
from posteriori import BayesClassifier
from posteriori.files.table import Files
from posteriori.tables.joining import concatenate
from posteriori.tables.kinds.screening import screened
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.revision import revise
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Stream
from tests import allow
from tests.support import LDA, same
from tests.tables.support import contents, read

FORMS = [
    lambda X: X,
    lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    pl.from_pandas,
    pa.Table.from_pandas,
    lambda X: X.to_dict("records"),
]


def shifts(n_rows=300, n_days=1200, seed=0):
    """Rows whose class is whether they are at night."""
    random = np.random.default_rng(seed)
    seconds = random.integers(n_days * 86_400, size=n_rows)
    when = pd.Timestamp("2021-03-01") + pd.to_timedelta(seconds, "s")
    X = pd.DataFrame({"when": when, "z": random.normal(size=n_rows)})
    return X, np.where((when.hour < 6) | (when.hour >= 21), "night", "day")


def by_hand(X):
    when = X["when"].dt
    parts = {"hour": when.hour, "weekday": when.day_name(), "month": when.month_name()}
    return pd.DataFrame(parts).rename(columns="when ({})".format).assign(z=X["z"])


def schema_of(X, y):
    return screened(infer_schema(X), lambda some: Stream.of(read_batch(X, some, y)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_timestamp_is_its_parts_in_local_time(form, zone):
    X, y = shifts()
    X.loc[1, "when"] = None
    expected = by_hand(X)
    X["when"] = X["when"].dt.tz_localize(zone)
    schema = schema_of(form(X), y)
    assert schema.names == tuple(expected)
    for rows in (slice(None), slice(2)):
        assert contents(read_batch(form(X[rows]), schema)) == contents(
            read_batch(expected[rows], schema)
        )


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S+09:00",
        "%Y/%m/%d %I:%M:%S %p GMT+1",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %H:%M",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_text_gives_the_same_parts_in_frames_and_files(tmp_path, layout):
    X, y = shifts()
    typed = X.assign(when=X["when"].dt.strftime(layout), z=X["z"].round(3))
    expected = contents(read(by_hand(X).assign(z=typed["z"])))
    assert contents(read_batch(typed, schema_of(typed, y))) == expected
    typed.assign(kind=y).to_csv(tmp_path / "t.csv", index=False)
    files = Files(tmp_path / "t.csv")
    assert (
        contents(concatenate(files.batches(files.infer_schema("kind"), labelled=True))) == expected
    )


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("%A, %B %d, %Y", ["when (weekday)", "when (month)"]),
        ("%Y年%m月%d日", ["when (weekday)", "when (month)"]),
        ("%b-%y", []),
        ("%Y-%m", []),
    ],
)
def test_dates_are_never_words_or_levels(layout, names):
    X, y = shifts()
    schema = schema_of(X.assign(when=X["when"].dt.strftime(layout)), y)
    assert [name for name in schema.names if name not in schema.reasons] == [*names, "z"]


@pytest.mark.parametrize(
    "levels",
    [
        ["May", "June"],
        ["18-25", "26-35"],
        ["10.15.7", "11.2.3"],
        ["1234-5", "1235-6"],
        ["1st", "2A"],
    ],
)
def test_codes_are_no_dates(levels):
    assert infer_schema(pd.DataFrame({"a": levels * 20})).kinds == (Kind.CATEGORICAL,)


def test_day_and_month_are_never_guessed():
    X, y = shifts()
    early = X["when"].dt.day <= 12
    typed = X.assign(when=X["when"].dt.strftime("%d/%m/%Y %H:%M"))
    assert "day and month cannot be told" in infer_schema(typed[early]).reasons["when"]
    expected = contents(read(by_hand(X[early])))
    assert contents(read_batch(typed[early], schema_of(typed, y))) == expected
    with pytest.warns(UserWarning, match="not clearly one date"):
        assert contents(read_batch(typed[early], schema_of(X, y)))[1][0] == [None] * early.sum()


@pytest.mark.parametrize(
    ("n_days", "parts"),
    [(1, []), (6, ["hour"]), (365, ["hour", "weekday"]), (1200, ["hour", "weekday", "month"])],
)
def test_a_part_counts_only_if_each_class_spans_its_cycles(n_days, parts):
    X, _ = shifts(n_days=n_days)
    y = np.arange(300) % 2
    X["when"] = X["when"].where(y == 0, shifts(seed=1)[0]["when"])
    assert [each.part for each in schema_of(X, y).time_parts.values()] == parts


@allow.copy_of_the_label
def test_a_model_of_timestamps_goes_everywhere(tmp_path):
    (X, y), (new, truth) = shifts(), shifts(seed=1)
    BayesClassifier().fit(X, y).save(tmp_path / "model")
    model = posteriori.load(tmp_path / "model")
    expected = model.predict_proba(new)
    assert model.score(new, truth) > 0.95
    assert model.feature_names_in_.tolist() == ["when", "z"]
    for text in (model.summary(), model.explain(new[:1]), posteriori.importance(model, new, truth)):
        assert "when (hour)" in str(text)
    same(model.predict_proba(by_hand(new)), expected)
    same(clone(model).fit(X, y).predict_proba(new), expected)
    same(model.predict_proba(dd.from_pandas(new, 2)).compute(), expected)
    same(model.predict_proba({"when": str(new["when"][0]), "z": new["z"][0]}), expected[:1])
    lazy = LDA().fit(dd.from_pandas(X, 3), y)
    same(lazy.predict_proba(new), LDA().fit(X, y).predict_proba(new))
    assert model.merge(clone(model).fit(new, truth)).score(X, y) > 0.95
    assert model.predict_proba(
        pd.DataFrame(model.sample(5)[0], columns=by_hand(X).columns)
    ).shape == (5, 2)
    with pytest.warns(UserWarning, match="valid feature names"):
        same(model.predict_proba(new.to_numpy()), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(new[["z", "when"]])


@allow.copy_of_the_label
def test_a_graph_takes_the_parts(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = shifts()
    model = BayesClassifier().fit(X, y)
    model.to_onnx(tmp_path / "model.onnx")
    parts = by_hand(X).astype({"when (hour)": float})
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(["probabilities"], {name: parts[name].to_numpy() for name in parts})
    same(found, model.predict_proba(X), 1e-6)


def test_a_stream_takes_timestamps_from_its_first_record():
    X, y = shifts()
    rows = X.assign(later=X["when"]).to_dict("records")
    del rows[0]["later"]
    model = BayesClassifier().partial_fit(rows[0], y[0])
    for start in range(1, 300, 60):
        model.partial_fit(rows[start : start + 60], y[start : start + 60])
    assert set(model.model_.schema.timestamps) == {"when", "later"}
    new, truth = shifts(seed=1)
    assert model.score(new.assign(later=None), truth) > 0.9


def test_a_model_without_the_parts_goes_on_ignoring_the_column():
    X, y = shifts()
    schema = Schema(("when", "z"), (Kind.IGNORED, Kind.NUMERIC), reasons={"when": "dates or times"})
    kept = read_batch(X, schema, y)
    assert contents(kept) == contents(read(X[["z"]]))
    assert revise(schema, kept, X, infer_schema)[0] is schema


@pytest.mark.parametrize("form", [*FORMS, lambda X: X.astype(str)])
def test_durations_and_times_of_day_are_seconds(form):
    X = pd.DataFrame({"lap": pd.to_timedelta([90.5, None, 200_000, -3], "s")})
    X["at"] = [dt.time(0, 1), dt.time(12), dt.time(1, 0, 1), dt.time(0)]
    assert contents(read(form(X)))[0] == [[90.5, 60], [None, 43_200], [200_000, 3601], [-3, 0]]


def test_a_plain_number_among_times_is_told_of():
    X = pd.DataFrame({"caught": [f"9:{minute}" for minute in range(10, 59)] + ["9.12"]})
    with pytest.warns(UserWarning, match="'caught' mixes times and plain numbers"):
        assert contents(read(X, np.arange(50) % 2))[0][-2:] == [[9 * 60 + 58], [9.12]]


@pytest.mark.parametrize("form", [*FORMS[:1], pa.Table.from_pandas, "enum", "parquet"])
def test_ordered_categories_are_their_ranks(tmp_path, form):
    grades = ["low", "mid", "high", "top"]
    X = pd.DataFrame({"grade": pd.Categorical(["top", "low", None, "mid"], grades, ordered=True)})
    if form == "parquet":
        X.assign(kind=1).to_parquet(tmp_path / "t.parquet")
        schema = Files(tmp_path / "t.parquet").infer_schema("kind")
    else:
        enum = pl.from_pandas(X.astype(object)).cast(pl.Enum(grades))
        schema = infer_schema(enum if form == "enum" else form(X))
    assert contents(read_batch(X, schema))[0] == [[3], [0], [None], [1]]
    assert contents(read_batch({"grade": "HIGH"}, schema))[0] == [[2]]
    (tmp_path / "t.csv").write_text("grade,other\nhigh,1\nNA,2\n")
    assert contents(concatenate(Files(tmp_path / "t.csv").batches(schema, labelled=False)))[0] == [
        [2],
        [None],
    ]
    with pytest.warns(UserWarning, match="'huge' is none of its ordered categories"):
        assert contents(read_batch({"grade": "huge"}, schema))[0] == [[None]]


def test_grades_give_the_model_of_their_ranks(tmp_path):
    random = np.random.default_rng(0)
    ranks = pd.DataFrame(random.integers(30, size=(150, 4)), columns=list("abcd"))
    y = ranks.sum(axis=1) + random.normal(0, 10, 150) > 58
    grades = [f"g{n}" for n in random.permutation(30)]
    X = ranks.apply(lambda codes: pd.Categorical.from_codes(codes, grades, ordered=True))
    for rows in (slice(50), slice(50, None)):
        model = posteriori.load(tmp_path / "m") if rows.start else LDA()
        model.partial_fit(X[rows], y[rows]).save(tmp_path / "m")
    same(model.predict_proba(X), LDA().fit(ranks, y).predict_proba(ranks))
    same(
        BayesClassifier().fit(X, y).predict_proba(X),
        BayesClassifier().fit(ranks, y).predict_proba(ranks),
    )


def test_a_timestamp_is_one_feature_to_scikit_learn():
    X, y = shifts()
    assert LDA().fit(X, y).n_features_in_ == 2
    assert "when" in posteriori.StepwiseSelector().fit(X, y).transform(X)


@pytest.mark.parametrize("layout", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M+02:00"])
def test_a_long_column_of_text_is_read_as_its_first_rows_are(layout):
    texts = pd.date_range("2024-01-01", periods=12_000, freq="7min").strftime(layout)
    X = pd.DataFrame({"at": texts}, dtype=object)
    X.loc[[1, 2, 3], "at"] = [None, np.nan, ""]
    schema = infer_schema(X)
    assert contents(read_batch(X, schema).take(slice(500))) == contents(read_batch(X[:500], schema))
