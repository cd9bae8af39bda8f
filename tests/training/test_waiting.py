"""The default, one row at a time: predictions may lag a little, and nothing else may."""

import copy
import pickle

import numpy as np
import pytest

from posteriori import BayesClassifier, load
from tests.support import FIRST_SEED, gaussians, log_loss, mixed, same

X, y = mixed(4600, FIRST_SEED)
RECORDS, LABELS = X.to_dict("records"), y.tolist()


def with_waiting_rows(**parameters):
    model = BayesClassifier(**parameters).fit(X[:1000], y[:1000])
    for row, label in zip(RECORDS[1000:1010], LABELS[1000:1010], strict=True):
        model.partial_fit(row, label)
    assert model.model_.n_rows == 1000
    return model


@pytest.mark.parametrize("n_first", [1, 4000])
def test_predictions_lag_by_at_most_two_percent_or_64_rows_and_counts_never(n_first):
    model, lags = BayesClassifier().partial_fit(X[:n_first], y[:n_first]), []
    for n_rows in range(n_first + 1, n_first + 400):
        model.partial_fit(RECORDS[n_rows - 1], LABELS[n_rows - 1])
        lags.append(n_rows - model.model_.n_rows)
        assert lags[-1] <= min(0.02 * n_rows, 64)
        same(model.class_count_, np.unique(y[:n_rows], return_counts=True)[1])
    assert max(lags) > 5
    whole, test = BayesClassifier().fit(X[:n_rows], y[:n_rows]), mixed(3000, 99)
    assert log_loss(model, *test) < 1.1 * log_loss(whole, *test)


def test_counts_fade_while_rows_wait():
    weights = 0.5 ** (np.arange(1010)[::-1] / 300)
    same(with_waiting_rows(half_life=300).class_count_, np.bincount(y[:1010], weights))


def test_a_new_class_does_not_wait():
    model = with_waiting_rows().partial_fit(RECORDS[0], 7)
    assert (model.classes_.tolist(), model.model_.n_rows) == ([0, 1, 2, 7], 1011)


def test_files_pickles_and_copies_catch_up_and_hold_no_row(tmp_path):
    expected = BayesClassifier().fit(X[:1000], y[:1000]).partial_fit(X[1000:1010], y[1000:1010])
    with_waiting_rows().save(path := tmp_path / "model.bayes")
    pickled = pickle.dumps(with_waiting_rows())
    assert RECORDS[1005]["note"].encode() not in pickled
    for model in (load(path), pickle.loads(pickled), copy.deepcopy(with_waiting_rows())):
        same(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("cell", "cause"), [(np.inf, "infinity"), (1e200, "too large"), ("tall", "not a number")]
)
def test_a_bad_row_is_refused_at_once_and_nothing_is_lost(cell, cause):
    model = with_waiting_rows()
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(RECORDS[0] | {"size": cell}, 0)
    assert "1,010 rows" in model.summary()


def test_a_row_may_be_changed_after_it_was_given():
    X, y = gaussians(1005, FIRST_SEED)
    model, buffer = BayesClassifier().fit(X[:1000], y[:1000]), np.empty((1, 5))
    for i in range(1000, 1005):
        buffer[:] = X[i]
        model.partial_fit(buffer, y[i : i + 1])
    expected = BayesClassifier().fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    same(copy.copy(model).predict_proba(X), expected.predict_proba(X))
