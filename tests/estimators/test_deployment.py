"""The libraries that docs/deployment.md names."""

import datetime
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier, MultinomialNB
from tests.support import GAUSSIAN, NB, same, table


@pytest.fixture
def skops():
    return pytest.importorskip("skops.io")


def name_of(kind):
    return f"{kind.__module__}.{kind.__name__}"


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier, MultinomialNB])
def test_skops_has_to_trust_only_the_estimator(skops, kind):
    X, y = table()
    X = np.abs(X)
    model = kind(priors={0: 0.2, 1: 0.3, 2: 0.5})
    unfitted = skops.loads(skops.dumps(model), trusted=[name_of(kind)])
    assert unfitted.get_params() == model.get_params()
    saved = skops.dumps(model.fit(X, y))
    assert skops.get_untrusted_types(data=saved) == [name_of(kind)]
    loaded = skops.loads(saved, trusted=[name_of(kind)])
    same(loaded.predict_proba(X), model.predict_proba(X), 0)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_skops_gets_rows_only_when_they_are_kept(skops, keep_rows):
    X, y = table()
    model = BayesClassifier(keep_rows=keep_rows).partial_fit(X, y)
    saved = skops.dumps(model)  # A zip archive, not compressed.
    assert any(cell.tobytes() in saved for cell in np.sort(X[:, 0])[30:60]) == keep_rows


def test_a_damaged_state_is_refused():
    state = NB().fit(*table()).__getstate__()
    with pytest.raises(ValueError, match="The saved model is truncated or damaged"):
        NB().__setstate__(state | {"_learner": state["_learner"][:-8]})


def test_a_pickle_takes_labels_that_a_model_file_does_not():
    X, y = table()
    days = np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)])
    model = NB().fit(X, days[y])
    assert list(pickle.loads(pickle.dumps(model)).predict(X)) == list(model.predict(X))


def exact_shapley_values(predict, row, background):
    """(columns, classes): each column's mean gain, over every order of revealing the columns."""
    values = pd.DataFrame(0.0, row.index, range(3))
    orders = list(itertools.permutations(row.index))
    for order in orders:
        rows = background
        for column in order:
            before = predict(rows).mean(axis=0)
            rows = rows.assign(**{column: row[column]})
            values.loc[column] += (predict(rows).mean(axis=0) - before) / len(orders)
    return values.to_numpy()


def test_shap_explains_a_frame_with_categories_and_gaps():
    shap = pytest.importorskip("shap")
    X, y = table()
    random = np.random.default_rng(0)
    noisy = [np.where(random.random(90) < 0.6, y, random.integers(3, size=90)) for _ in range(3)]
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(90) % 4, X[:, 0], np.nan),
            "word": np.array(["oak", "elm", None])[noisy[0]],
            "grade": pd.Categorical(noisy[1] * 10),
            "flag": noisy[2] > 0,
        }
    )
    model = BayesClassifier().fit(frame, y)
    background = frame[::9]
    found = shap.KernelExplainer(model.predict_proba, background)(frame[:2], silent=True)
    for i in range(2):
        same(found.values[i], exact_shapley_values(model.predict_proba, frame.iloc[i], background))
