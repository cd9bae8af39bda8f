"""Weights and groups reach a pipeline's steps as they do in scikit-learn."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFECV
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import posteriori
from posteriori import evaluate
from tests import allow
from tests.support import LDA, QDA, same, table

X, y = table(width=4, apart=0.6)
WEIGHTS = np.exp(X[:, 0] - X[:, 1])
GROUPS = np.array(list("pqrstuvwx"))[np.arange(90) % 9]


def predicted(model, cv, **params):
    return cross_val_predict(model, X, y, cv=cv, params=params, method="predict_log_proba")


@allow.uneven_folds
@pytest.mark.parametrize("scaler_wants", [True, False])
@pytest.mark.parametrize("classifier_wants", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [lambda step: step, make_pipeline, lambda step: make_column_transformer((step, [0, 1, 2]))],
    ids=["plain", "nested", "columns"],
)
def test_requests_for_weights_are_followed(wrap, scaler_wants, classifier_wants):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=scaler_wants)
        # With reg_param the result depends on the columns' scales.
        classifier = QDA(reg_param=0.5).set_fit_request(sample_weight=classifier_wants)
        model = make_pipeline(wrap(scaler), classifier)
        params = {"sample_weight": WEIGHTS} if scaler_wants or classifier_wants else {}
        found = evaluate(model, X, y, KFold(3), sample_weight=WEIGHTS)
        same(found.log_posterior, predicted(model, KFold(3), **params))
    same(found.accuracy, np.average(found.truth == found.predicted, weights=WEIGHTS))


def test_under_routing_a_step_must_say_whether_it_wants_weights():
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        evaluate(make_pipeline(StandardScaler(), LDA()), X, y, sample_weight=WEIGHTS)


def test_without_routing_nesting_changes_nothing():
    flat = make_pipeline(StandardScaler(), QDA(reg_param=0.5))
    nested = make_pipeline(make_pipeline(StandardScaler()), make_pipeline(QDA(reg_param=0.5)))
    same(*(evaluate(each, X, y, sample_weight=WEIGHTS).log_posterior for each in (flat, nested)))


@pytest.mark.parametrize("routing", [True, False])
def test_groups_reach_a_steps_own_splitter(routing):
    model = make_pipeline(RFECV(LDA(), cv=GroupKFold(3)), LDA())
    with config_context(enable_metadata_routing=True):
        expected = predicted(model, GroupKFold(3), groups=GROUPS)
    with config_context(enable_metadata_routing=routing):
        same(evaluate(model, X, y, GroupKFold(3), groups=GROUPS).log_posterior, expected)


def test_leave_one_out_and_estimate_priors_take_a_pipeline():
    model = make_pipeline(StandardScaler(), LDA())
    same(posteriori.leave_one_out(model, X, y), posteriori.leave_one_out(LDA(), X, y))
    expected = posteriori.estimate_priors(LDA().fit(X, y), X[:50])
    same(posteriori.estimate_priors(model.fit(X, y), X[:50]), expected, 1e-6)
