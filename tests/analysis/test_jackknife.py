"""Held-out typicality equals that of models fitted without the rows."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import KFold

from posteriori import BayesClassifier, MultinomialNB, evaluate
from tests import allow
from tests.support import FIRST_SEED, GAUSSIAN, LDA, NB, QDA, same, table, with_gaps


def refitted(model, X, y):
    p_values = np.zeros((len(y), y.max() + 1))
    for row in range(len(y)):
        model.fit(np.delete(X, row, axis=0), np.delete(y, row))
        p_values[row, model.classes_] = model.class_typicality(X[[row]])[0]
    return p_values


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kind", GAUSSIAN)
@pytest.mark.parametrize("n_constant", [0, 1])
def test_the_closed_form_equals_refitting(kind, unbiased, n_constant, monkeypatch):
    monkeypatch.setattr("posteriori.analysis.validation.MOST_REFITS", 0)
    X, y = table((15, 12, 9))
    X = np.c_[np.ones((36, n_constant)), X]
    found = evaluate(kind(unbiased=unbiased), X, y, cv="loo")
    expected = refitted(kind(unbiased=unbiased), X, y)
    X[:] = 0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(found)).class_typicality, expected, 1e-7)


@allow.too_few_rows
@pytest.mark.parametrize("sizes", [(12, 4), (12, 2), (12, 9, 1)])
@pytest.mark.parametrize("kind", GAUSSIAN)
def test_so_do_classes_that_need_the_row(kind, sizes):
    X, y = table(sizes)
    X[0, 0] = 1e5
    same(evaluate(kind(), X, y, cv="loo").class_typicality, refitted(kind(), X, y), 1e-7)


@pytest.mark.parametrize("model", [QDA(shrinkage=0.3), LDA(), NB()], ids=repr)
def test_without_a_closed_form_rows_are_refitted_within_a_limit(model, monkeypatch):
    X, y = table((14, 12))
    X = with_gaps(X, 0.05)
    same(evaluate(model, X, y, cv="loo").class_typicality, refitted(model, X, y), 1e-7)
    monkeypatch.setattr("posteriori.analysis.validation.MOST_REFITS", 25)
    found = evaluate(model, X, y, cv="loo")
    assert found.class_typicality is None
    assert "atypical" not in str(found)


def test_it_is_hotellings_test_against_the_other_rows():
    X, y = table((20, 15))
    others = X[1:][y[1:] == y[0]]
    (n, d), gap = others.shape, X[0] - others.mean(axis=0)
    t_squared = n / (n + 1) * gap @ np.linalg.solve(np.cov(others.T), gap)
    expected = stats.f.sf(t_squared * (n - d) / (d * (n - 1)), d, n - d)
    same(evaluate(QDA(), X, y, cv="loo").class_typicality[0, y[0]], expected)


@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
def test_each_fold_is_judged_by_its_own_model(kind):
    X, y = table()
    found = evaluate(kind(priors=[0, 0.5, 0.5]), X, y, KFold(2))
    model = kind(priors=[0, 0.5, 0.5]).fit(X[45:], y[45:])
    same(found.class_typicality[:45], model.class_typicality(X[:45]))
    same(found.typicality[:45], model.typicality(X[:45]))
    same(found.atypical_share, (found.typicality < 0.01).mean())


def test_a_class_that_the_model_lacks_suits_no_row():
    X, y = table()
    found = evaluate(QDA().fit(X[y > 0], y[y > 0]), X, y, cv=None)
    assert found.class_typicality.any(axis=0).tolist() == [False, True, True]


def test_the_share_of_atypical_rows_shows_whether_the_model_fits():
    random, y = np.random.default_rng(FIRST_SEED), np.arange(4000) % 2
    normal = random.normal(size=(4000, 10)) + 9 * y[:, None]
    heavy = random.normal(size=(4000, 10)) * random.lognormal(0, 0.5, (4000, 1)) + 9 * y[:, None]
    same(evaluate(LDA(), normal, y).atypical_share, 0.01, 0.006)
    assert evaluate(LDA(), heavy, y).to_dict()["atypical_share"] > 0.06


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_model_of_counts_has_none(cv):
    X, y = table()
    found = evaluate(MultinomialNB(), abs(X), y, cv)
    assert (found.class_typicality, found.to_dict()["atypical_share"]) == (None, None)
