"""The estimators' contract with scikit-learn and with data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from posteriori import BayesClassifier, BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from tests import allow
from tests.support import GAUSSIAN, LDA, NB, QDA, same, table

KINDS = [*GAUSSIAN, MultinomialNB, BernoulliNB, ComplementNB, CategoricalNB, BayesClassifier]
X, y = table()


@allow.constant_column
@allow.too_few_rows
@allow.unseen_category
@estimator_checks.parametrize_with_checks([kind() for kind in KINDS])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_column_names_follow_scikit_learn(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


def test_pipeline_search_and_pickle():
    grid = {"quadraticdiscriminantanalysis__pooling": [0, 0.5, 1]}
    search = GridSearchCV(make_pipeline(LDA(), QDA()), grid, scoring="neg_log_loss").fit(X, y)
    best = search.best_estimator_
    assert len(set(search.cv_results_["mean_test_score"])) == 3
    same(
        pickle.loads(pickle.dumps(best)).predict_proba(X), clone(best).fit(X, y).predict_proba(X), 0
    )


def test_transform_can_return_a_frame():
    frame = LDA().set_output(transform="pandas").fit_transform(X, y)
    assert list(frame) == ["lineardiscriminantanalysis0", "lineardiscriminantanalysis1"]


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(kind, form):
    frame, labels = (
        form(dict(zip("abc", X.T, strict=True))),
        pl.Series(np.array(["x", "y", "z"])[y]),
    )
    model = kind().fit(frame, labels)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert model.classes_.tolist() == ["x", "y", "z"]
    same(model.predict_proba(frame), kind().fit(X, y).predict_proba(X))


def test_textbook_models_take_every_number_as_a_measurement():
    frame = pd.DataFrame({"id": np.arange(len(y)), "size": X[:, 0], "tall": X[:, 1] > 0})
    assert NB().fit(frame, y).theta_.shape == (3, 3)


def test_labels_read_as_text_can_be_scored_against_numbers():
    assert NB().fit(X, y.astype(str)).score(X, y) == np.mean(NB().fit(X, y).predict(X) == y)


def test_statistics_cannot_be_overwritten():
    with pytest.raises(ValueError, match="read-only"):
        NB().fit(X, y).priors_[0] = 1
