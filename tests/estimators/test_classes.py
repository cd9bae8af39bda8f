"""Keeping and renaming classes."""

import numpy as np
import pytest
from scipy.special import softmax

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    MultinomialNB,
    load,
)
from tests import allow
from tests.support import LDA, NB, QDA, mixed, same, table

NUMBERS, y = table((60, 50, 40, 30))
X = np.abs(NUMBERS).round(1)
TEXTBOOK = [QDA, NB, MultinomialNB, BernoulliNB, ComplementNB, CategoricalNB]


@allow.unseen_category
@pytest.mark.parametrize("kind", TEXTBOOK)
def test_keeping_some_equals_a_fit_on_their_rows(kind):
    kept = np.isin(y, [0, 3])
    model, expected = kind().fit(X, y).with_classes([3, 0]), kind().fit(X[kept], y[kept])
    same(model.classes_, [0, 3])
    same(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))


def test_so_it_does_with_categories_and_text():
    X, y = mixed(300)
    model, expected = QDA().fit(X, y).with_classes([1, 2]), QDA().fit(X[y > 0], y[y > 0])
    same(model.predict_proba(X), expected.predict_proba(X))


def test_a_shared_covariance_stays_that_of_all_the_classes():
    whole = LDA().fit(X, y)
    model = whole.with_classes([1, 2])
    same(model.covariance_, whole.covariance_)
    same(model.predict_proba(X), softmax(whole.predict_log_proba(X)[:, 1:3], axis=1))


def merged():
    return BayesClassifier().fit(X, y).merge(BayesClassifier().fit(X + 9, y))


@pytest.mark.parametrize(
    "fitted",
    [
        *(lambda kind=kind: kind().fit(X, y) for kind in (*TEXTBOOK, LDA, BayesClassifier)),
        lambda: QDA(priors=[0.1, 0.2, 0.3, 0.4], costs={0: {1: 9}}).fit(X, y),
        lambda: MultinomialNB(class_prior=[0.1, 0.2, 0.3, 0.4]).fit(X, y),
        lambda: BayesClassifier(keep_rows=True).fit(X, y),
        merged,
    ],
)
def test_renaming_only_reorders_and_the_model_goes_on(fitted, tmp_path):
    before = fitted()
    before.with_classes({0: "z", 2: "a"}).save(path := tmp_path / "model.bayes")
    model, names = load(path), np.array(["z", "1", "a", "3"])
    assert model.classes_.tolist() == ["1", "3", "a", "z"]
    same(model.predict_proba(X), before.predict_proba(X)[:, [1, 3, 2, 0]])
    assert model.predict(X).tolist() == names[before.predict(X)].tolist()
    same(
        model.partial_fit(X, names[y]).class_count_,
        (before.class_count_ + np.bincount(y))[[1, 3, 2, 0]],
    )


@pytest.mark.parametrize("keep_rows", [False, True])
def test_the_default_forgets_a_class_and_its_words(keep_rows, tmp_path):
    X, y = mixed(1500)
    X.loc[y == 0, "note"] += " secretword"
    BayesClassifier(keep_rows=keep_rows).fit(X[:900], y[:900]).with_classes([1, 2]).save(
        path := tmp_path / "model.bayes"
    )
    assert b"secretword" not in path.read_bytes()
    X, y, n_seen = X[y > 0], y[y > 0], (y[:900] > 0).sum()
    expected = BayesClassifier().fit(X[:n_seen], y[:n_seen]).score(X[n_seen:], y[n_seen:])
    assert load(path).score(X[n_seen:], y[n_seen:]) > expected - 0.04
    same(load(path).partial_fit(X[n_seen:], y[n_seen:]).class_count_, np.bincount(y)[1:])


def test_given_priors_keep_their_ratios():
    model = QDA(priors=[0.1, 0.2, 0.3, 0.4]).fit(X, y).with_classes([0, 3])
    same(model.priors_, [0.2, 0.8])
    same(model.partial_fit(X[y == 0], y[y == 0]).priors_, [0.2, 0.8])


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ([0, 9], "no class 9"),
        ({0: 1}, "both be called 1"),
        ([], "at least one"),
        (0, "Give a list"),
    ],
)
def test_mistakes_are_named(classes, cause):
    with pytest.raises(ValueError, match=cause):
        NB().fit(X, y).with_classes(classes)
