import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import sem, t

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    ComplementNB,
    MultinomialNB,
    datasets,
    importance,
)
from tests.support import LDA, NB, QDA, same, table, with_gaps


def losses(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y]


@pytest.mark.parametrize("kind", [QDA, LDA, NB, BayesClassifier])
def test_it_is_the_rise_in_log_loss_without_the_column(kind):
    X, y = table()
    words = np.array(["red", "green", "blue"])[(y + (np.arange(90) % 4 == 0)) % 3]
    X = pd.DataFrame(X if kind is BayesClassifier else with_gaps(X, 0.05), columns=list("abc"))
    X = X.assign(
        colour=words, note=[f"a {word} thing of size {i}" for i, word in enumerate(words[::-1])]
    )
    model, before = kind().fit(X, y), X.copy()
    found = importance(model, X, y)
    rises = np.array(
        [losses(model, X.assign(**{name: None}), y) - losses(model, X, y) for name in X]
    )
    same(found.values, rises.mean(axis=1))
    errors = np.hypot(sem(rises, axis=1), 2 * found.values / 90)
    same(found.interval[:, 1] - found.values, t.ppf(0.975, 89) * errors, 1e-6)
    assert X.equals(before)


@pytest.mark.parametrize(
    ("kind", "absent"), [(MultinomialNB, 0), (ComplementNB, 0), (BernoulliNB, np.nan)]
)
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_of_counts(kind, absent, form):
    y = np.arange(60) % 3
    X = np.random.default_rng(0).poisson(0.4 + np.eye(3, 8)[y]) * 1.0
    model, given = kind().fit(X, y), form(X)
    after = [losses(model, np.where(np.arange(8) == j, absent, X), y).mean() for j in range(8)]
    same(importance(model, given, y).values, after - losses(model, X, y).mean())
    same(csr_array(given).toarray(), X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [LDA, BayesClassifier])
def test_a_column_that_only_echoes_another_is_worth_nothing(kind, seed):
    X, y = datasets.make_gaussians([[0, 0], [3, 1]], np.eye(2), 2000, random_state=seed)
    X = np.c_[X, X[:, 0] + 0.5 * np.random.default_rng(seed + 9).normal(size=len(y))]
    found = importance(kind().fit(X[::2], y[::2]), X[1::2], y[1::2])
    assert found.evidence[2] > found.evidence[1]
    assert found.ranking[-1] == 2
    assert abs(found.values[2]) < 0.004 < found.interval[:2, 0].min()


@pytest.mark.parametrize("seed", range(2))
def test_hiding_a_cell_is_not_taken_for_a_telling_gap(seed):
    random, y = np.random.default_rng(seed), np.arange(4000) % 2
    gappy = np.where(random.random(4000) < 0.02 + 0.3 * y, np.nan, random.normal(size=4000))
    X = np.c_[random.normal(size=4000) + y, gappy]
    (train, test), (known, truth) = np.split(X, 2), np.split(y, 2)
    model, without = BayesClassifier().fit(train, known), LDA().fit(train[:, :1], known)
    rise = losses(without, test[:, :1], truth).mean() - losses(model, test, truth).mean()
    blanked = losses(model, test * [1, np.nan], truth).mean() - losses(model, test, truth).mean()
    assert rise / 2 < importance(model, test, truth).values[1] < 2 * rise < blanked


def test_evidence_is_the_expected_log_odds():
    X, y = datasets.make_gaussians([[0, 0, 0], [1, 0, 2]], np.eye(3), 2500)
    for model in (NB(), QDA()):
        same(importance(model.fit(X, y), X, y).evidence, [0.5, 0, 2], 0.15)
    assert importance(BayesClassifier().fit(X, y), X, y).ranking.tolist() == [2, 0, 1]


def test_copies_within_a_group_do_not_narrow_the_interval():
    X, y = table()
    model, rows = LDA().fit(X, y), np.arange(90).repeat(9)
    once, grouped = importance(model, X, y), importance(model, X[rows], y[rows], groups=rows)
    same(np.diff(grouped.interval) / np.diff(once.interval), 1, 0.02)
    same(
        importance(model, X, y, sample_weight=y == 1).values,
        importance(model, X[y == 1], y[y == 1]).values,
    )


def test_a_very_wide_table_measures_the_columns_with_most_evidence():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 6000))
    X[:, 4321] += 4 * y
    found = importance(NB().fit(X[:100], y[:100]), X[100:], y[100:])
    assert found.ranking[0] == 4321
    assert 50 <= np.isfinite(found.values).sum() < 1000
