"""Discrete naive Bayes, and textbook models of mixed tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import naive_bayes

import posteriori
from posteriori import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from tests import allow
from tests.support import GAUSSIAN, same, table

random = np.random.default_rng(0)
y = random.integers(20, size=900)
X = random.poisson(random.uniform(0.3, 2, (20, 12))[y]).clip(max=4)
weights = random.uniform(0.5, 2, len(y))
both_forms = pytest.mark.parametrize("form", [np.array, sparse.csr_array])


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("MultinomialNB", {}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 12)}),
        ("BernoulliNB", {"alpha": 0.3, "binarize": 1.5}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
        ("CategoricalNB", {"alpha": 0.5}),
    ],
)
def test_matches_scikit_learn(name, parameters, form):
    ours = getattr(posteriori, name)(**parameters).fit(form(X), y, sample_weight=weights)
    peer = getattr(naive_bayes, name)(**parameters).fit(X, y, sample_weight=weights)
    for method in ("predict_joint_log_proba", "predict_proba", "predict"):
        same(getattr(ours, method)(form(X)), getattr(peer, method)(X))
    for attribute in ("feature_log_prob_", "class_log_prior_", "class_count_"):
        same(getattr(ours, attribute), getattr(peer, attribute))


@both_forms
def test_no_smoothing(form):
    model = MultinomialNB(alpha=0).fit(form([[2, 0], [1, 3]]), [0, 1])
    same(model.predict_proba(form([[1, 0], [1, 1]])), [[0.8, 0.2], [0, 1]])
    model = BernoulliNB(alpha=0).fit(form([[1, 0], [0, 1], [0, 1]]), [0, 1, 1])
    same(model.predict_proba(form([[1, 0], [1, 1]])), [[1, 0], [1 / 3, 2 / 3]])


def test_complement_adds_priors_only_when_given():
    priors = np.arange(1, 21) / 210
    plain = ComplementNB().fit(X, y).predict_joint_log_proba(X)
    same(ComplementNB(priors=priors).fit(X, y).predict_joint_log_proba(X), plain + np.log(priors))


@both_forms
@pytest.mark.parametrize("kind", [MultinomialNB, ComplementNB])
@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity")]
)
def test_what_is_not_a_count_is_refused(kind, form, value, cause):
    broken = X.astype(float)
    broken[5, 5] = value
    for call in (
        lambda: kind().fit(form(broken), y),
        lambda: kind().fit(X, y).predict(form(broken)),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


@both_forms
@pytest.mark.parametrize("kind", [BernoulliNB, CategoricalNB])
def test_a_missing_cell_is_marginalised_and_skipped(kind, form):
    gappy, model = X.astype(float), kind().fit(X, y)
    gappy[:, 0] = np.nan
    same(model.predict_proba(form(gappy)), kind().fit(X[:, 1:], y).predict_proba(X[:, 1:]))
    same(model.predict_proba(form(gappy[:1] * np.nan)), [model.priors_])
    gappy[:600, 0] = X[:600, 0]
    skipped, fewer = kind().fit(form(gappy), y), kind().fit(X[:600], y[:600])
    first = (
        (lambda m: m.feature_log_prob_[0])
        if kind is CategoricalNB
        else lambda m: m.feature_log_prob_[:, 0]
    )
    same(first(skipped), first(fewer))


def test_duplicate_sparse_entries_add_up_before_binarizing():
    doubled = sparse.csr_array(([0.4, 0.4, 1.0], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    same(BernoulliNB(binarize=0.5).fit(doubled, [0, 1]).feature_count_, np.eye(2))


@allow.unseen_category
def test_levels_are_labels():
    model = CategoricalNB().fit([[0.2], [0.9], [1_000_000]], [0, 1, 2])
    assert model.n_categories_.tolist() == [3]
    same(model.predict([[0.9], [1e6], [0.2]]), [1, 2, 0])
    same(model.predict_proba([[0.5]]), 1 / 3)
    words = np.array(list("abcde"))[X]
    same(
        CategoricalNB().fit(words, y).predict_proba(words),
        CategoricalNB().fit(X, y).predict_proba(X),
    )


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB])
def test_sparse_input_stays_sparse(kind):
    diagonal, labels = sparse.eye_array(1_000_000, format="csr"), np.arange(1_000_000) % 2
    assert kind().fit(diagonal, labels).score(diagonal, labels) == 1


@allow.unseen_category
@pytest.mark.parametrize("kind", GAUSSIAN)
def test_numeric_and_categorical_likelihoods_add_and_the_prior_counts_once(kind):
    numbers, y = table()
    colours = np.where(np.random.default_rng(1).random(len(y)) < 0.3 * y + 0.2, "red", "blue")[
        :, None
    ]
    frame = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(colour=colours[:, 0])
    model = kind().fit(frame, y)
    numeric = kind().fit(numbers, y).predict_joint_log_proba(numbers)
    categorical = CategoricalNB().fit(colours, y).predict_joint_log_proba(colours)
    same(model.predict_joint_log_proba(frame), numeric + categorical - np.log(model.priors_))
    same(model.predict_joint_log_proba(frame.assign(colour="unheard of")), numeric)
