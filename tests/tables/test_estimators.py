"""What the ways of giving rows mean for a classifier."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import posteriori
from posteriori import BayesClassifier
from tests import allow
from tests.support import LDA, NB, same, table


def mixed():
    X, y = table()
    colours = np.array(["Red", "Green", "Blue"], object)[y]
    return pd.DataFrame({"a": X[:, 0], "colour": colours, "b": X[:, 1]}), y


@allow.copy_of_the_label
@pytest.mark.parametrize("kind", [BayesClassifier, NB])
def test_every_method_takes_records(kind):
    X, y = mixed()
    X.loc[0, ["a", "colour"]] = None
    rows = X.to_dict("records")
    model = kind().fit(rows, y)
    rows = [{key: row[key] for key in reversed(row) if pd.notna(row[key])} for row in rows]
    same(model.predict_proba(rows), kind().fit(X, y).predict_proba(X))
    for method in (model.predict, model.predict_log_proba, model.typicality):
        same(method(rows[0]), method(X[:1]))
    assert str(model.explain(rows[5])) == str(model.explain(X[5:6]))
    assert model.score(rows, y) == model.score(X, y)
    assert model.partial_fit(rows[0], y[0]).class_count_.sum() == 91


@allow.copy_of_the_label
def test_spellings_are_matched_and_new_levels_get_one_warning():
    X, y = mixed()
    model, typed = BayesClassifier().fit(X, y), X.assign(colour=" " + X["colour"].str.lower())
    same(model.predict_proba(typed), model.predict_proba(X))
    assert model.score(typed, y) == posteriori.evaluate(model, typed, y).accuracy == 1
    with pytest.warns(UserWarning, match="'colour': 90 cells.*'pink'") as caught:
        found = model.predict_proba(X.assign(colour="pink"))
    assert len(caught) == 1
    same(found, model.predict_proba(X.assign(colour=None)))


def test_a_list_of_strings_is_text():
    texts, y = ["win cash", "see you", "cash prize", "you ok"] * 10, ["spam", "ham"] * 20
    assert BayesClassifier().fit(texts, y).predict(["cash", "you"]).tolist() == ["spam", "ham"]


@pytest.mark.parametrize("kind", [BayesClassifier, LDA])
def test_vectors_give_the_model_of_their_numbers(kind, tmp_path):
    X, y = table()
    kind().fit(pl.DataFrame({"v": X}), y).save(tmp_path / "model")
    model, expected = posteriori.load(tmp_path / "model"), kind().fit(X, y).predict_proba(X)
    assert model.feature_names_in_.tolist() == ["v[0]", "v[1]", "v[2]"]
    same(model.predict_proba(pd.DataFrame({"v": list(X)})), expected)
    same(model.predict_proba({"v": X[0].tolist()}), expected[:1])
    assert "v[1]" in str(model.explain({"v": X[0]}))


def test_groups_reach_the_rows_and_end_the_advice():
    X, y = mixed()
    X = X.drop(columns="colour").assign(patient=np.arange(90) % 5 + 5 * y)
    with pytest.warns(UserWarning, match="'patient' is left out.*groups="):
        BayesClassifier().fit(X, y)
    with pytest.warns(UserWarning, match=r"'patient' is left out: an identifier\.$"):
        model = BayesClassifier().fit(X, y, groups=X["patient"])
    for batch in (
        model.as_task(X, y, 2, X["patient"]).batch,
        model.as_batch(X, y, 2, X["patient"]),
    ):
        assert batch.groups.tolist() == X["patient"].tolist()
        assert batch.weights.sum() == 180
    with pytest.raises(ValueError, match="groups has shape"):
        model.partial_fit(X, y, groups=[1, 2])


def test_threads_that_share_a_model_lose_no_row():
    (X, y), model, interval = table(), NB(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: model.partial_fit(X, y), range(200)))
    finally:
        sys.setswitchinterval(interval)
    for each in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert each.partial_fit(X, y).class_count_.sum() == 201 * 90


def test_classes_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        NB().fit(*table()).classes_[0] = 7


@pytest.mark.parametrize("kind", [BayesClassifier, LDA])
@pytest.mark.parametrize(
    "columns",
    [[450, 700, 900], [0, 1, 2], ["a", 1, 2.5], pd.MultiIndex.from_product([["a"], [1, 2, 3]])],
)
def test_columns_cannot_be_swapped_whatever_their_names(kind, columns):
    X, y = table()
    frame = pd.DataFrame(X, columns=columns)
    model = kind().fit(frame, y)
    same(model.predict_proba(frame), kind().fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@allow.copy_of_the_label
def test_words_in_a_column_that_was_empty_are_skipped(tmp_path):
    X, y = mixed()
    X["remark"] = np.nan
    BayesClassifier().fit(X, y).save(tmp_path / "model")
    model = posteriori.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="'remark' was empty in training"):
        same(model.predict_proba(X.assign(remark="late")), model.predict_proba(X))
