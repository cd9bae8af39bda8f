"""Published figures, and R's posteriors."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from posteriori import BayesClassifier, BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from tests.support import LDA, NB, QDA, same


@pytest.fixture
def read(shared):
    def split(name, label="y"):
        frame = pd.read_csv(shared / "data" / f"{name}.csv")
        return frame.drop(columns=label), frame[label]

    return split


def reference(shared, name):
    return json.loads((shared / "data" / f"ref_{name}.json").read_text())


def wrong(model, X, y):
    return int((model.predict(X) != y).sum())


def counts(predicted, true):
    return pd.crosstab(predicted, np.asarray(true)).to_numpy().ravel().tolist()


@pytest.mark.parametrize("name", ["iris", "wine"])
@pytest.mark.parametrize("method", ["moment", "mle"])
def test_mass(shared, read, name, method):
    known = reference(shared, f"mass_{name}")
    X, y = read(name, known["label"])
    for kind, key in ((QDA, "qda"), (LDA, "lda")):
        model, expected = kind(unbiased=method == "moment").fit(X, y), known[key][method]
        same(model.predict_proba(X), expected["plugin"]["posterior"])
    signs = np.sign(model.scalings_[0] * expected["scaling"][0])
    same(model.scalings_ * signs, expected["scaling"])
    same(model.transform(X) * signs, expected["scores"])
    squares = np.square(expected["svd"])
    same(model.explained_variance_ratio_, squares / squares.sum())


def test_three_classes(read):
    X, y = read("three_classes")
    point, full = pd.DataFrame({"x1": [2], "x2": [0]}), QDA().fit(X, y)
    densities = np.exp(full.predict_joint_log_proba(point)) / full.priors_
    same(densities, [[0.01324926, 0.00567072, 0.00013878]], 5e-9)
    same(full.predict_proba(point), [[0.69518, 0.29754, 0.00728]], 5e-6)
    same(NB().fit(X, y).predict_proba(point), [[0.35460, 0.14653, 0.49886]], 5e-6)


@pytest.mark.parametrize("divisor", ["unbiased", "mle"])
def test_learning_curve(shared, read, divisor):
    X, y = read("two_warped_classes")
    rank = y.groupby(y).cumcount()
    for _, row in pd.read_csv(shared / "data/two_warped_classes_curve.csv").iterrows():
        used = rank < np.where(y == "A", row.n_train_A, row.n_train_B)
        model = QDA(unbiased=divisor == "unbiased").fit(X[used], y[used])
        for label in "AB":
            rest = ~used & (y == label)
            assert wrong(model, X[rest], y[rest]) == row[f"wrong_{label}_{divisor}"]


def test_vowel(shared, read):
    train, test = read("vowel_train"), read("vowel_test")

    def errors(model):
        return wrong(model.fit(*train), *train), wrong(model, *test)

    assert [errors(LDA()), errors(QDA())] == [(167, 257), (6, 244)]
    assert [errors(NB(unbiased=True)), errors(NB())] == [(146, 246), (148, 249)]  # R; scikit-learn
    for alpha, *expected in pd.read_csv(shared / "data/vowel_rda_curve.csv").to_numpy():
        assert errors(QDA(pooling=1 - alpha, unbiased=True)) == tuple(expected)
    for rank, _, expected in pd.read_csv(shared / "data/vowel_reduced_rank_curve.csv").to_numpy():
        project = LDA(n_components=rank).fit(*train).transform
        assert wrong(LDA().fit(project(train[0]), train[1]), project(test[0]), test[1]) == expected


def test_credit_default(read):
    X, y = read("islr_default", "default")
    X = X[["balance"]].assign(student=X.student == "Yes")
    model = LDA(unbiased=True).fit(X, y)
    assert counts(model.predict(X), y) == [9644, 252, 23, 81]
    assert counts(model.with_costs([[0, 1], [4, 0]]).predict(X), y) == [9432, 138, 235, 195]


def test_iris(read):
    X, y = read("iris", "Species")
    assert [wrong(kind().fit(X, y), X, y) for kind in (LDA, QDA, NB)] == [3, 3, 6]


def test_e1071_votes(shared, read):
    X, y = read("housevotes84", "Class")
    model, known = CategoricalNB().fit(X, y), reference(shared, "e1071_housevotes84")
    same(model.predict_proba(X), known["laplace1"]["posterior"])
    assert counts(model.predict(X), y) == [238, 13, 29, 155]


def test_e1071_penguins(shared, read):
    X, y = read("penguins", "species")
    X, known = X.drop(columns="year"), reference(shared, "e1071_penguins")
    same(NB(unbiased=True).fit(X, y).predict_proba(X), known["laplace1"]["posterior"])


def test_sms(read):
    X, y = read("sms_spam", "label")
    train, test = X.split == "train", X.split == "test"
    words = CountVectorizer().fit(X.text[train])
    for kind, expected in (
        (MultinomialNB, [1203, 11, 5, 174]),
        (BernoulliNB, [1207, 25, 1, 160]),
        (ComplementNB, [1193, 10, 15, 175]),
    ):
        model = kind().fit(words.transform(X.text[train]), y[train])
        assert counts(model.predict(words.transform(X.text[test])), y[test]) == expected
    raw = X[["text"]]
    assert counts(NB().fit(raw[train], y[train]).predict(raw[test]), y[test]) == [1203, 11, 5, 174]
    assert wrong(BayesClassifier().fit(raw[train], y[train]), raw[test], y[test]) <= 16


def test_khan(read):
    assert wrong(BayesClassifier().fit(*read("khan_train")), *read("khan_test")) <= 2


def test_raw_penguins(read):
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    X, y = read("penguins", "species")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(BayesClassifier(), X, y, cv=folds).mean() >= 0.98
    model, monster = BayesClassifier().fit(X, y), X[:1].assign(bill_length_mm=391.0)
    assert model.explain(monster).discounted.sum() == 1
    assert model.typicality(monster) < 1e-4


def test_an_unseen_species_is_atypical(read):
    X, y = read("penguins", "species")
    X = X.filter(regex="_mm|_g").dropna()
    gentoo = y[X.index] == "Gentoo"
    model = BayesClassifier().fit(X[~gentoo], y[X.index][~gentoo])
    assert (model.typicality(X[gentoo]) < 0.01).mean() >= 0.95
