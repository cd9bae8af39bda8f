"""Repeated rows, repeated columns, groups and weights, none of which is new evidence."""

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier
from tests import allow
from tests.default.support import NEW, TRUTH, clean_loss
from tests.support import gaussians, log_loss, mixed, same, table

X, y = table((1500, 1000, 500), 4)


@allow.copy_of_the_label
@pytest.mark.parametrize(
    ("n_rows", "times", "noise", "visits"),
    [
        (200, 19, 0, False),
        (200, 20, 0, False),
        (200, 150, 0, False),
        (300, 5, 0.01, False),
        (300, 5, 0, True),
    ],
)
def test_copies_count_once(n_rows, times, noise, visits, seed, random):
    (X, y), new = gaussians(n_rows, seed), NEW
    X = X.repeat(times, axis=0) + noise * random.normal(size=(n_rows * times, 5))
    if visits:
        X, new = np.c_[X, np.arange(len(X)) % times], np.c_[NEW, np.arange(4000) % times]
    model = BayesClassifier().fit(X, y.repeat(times))
    assert log_loss(model, new, TRUTH) < 1.2 * clean_loss(n_rows, seed)
    assert (model.typicality(new) < 0.01).mean() < 0.04


def test_copies_of_rows_do_not_leak_between_folds():
    once, thrice = (
        BayesClassifier().fit(np.tile(X[:400], (n, 1)), np.tile(y[:400], n)) for n in (1, 3)
    )
    assert log_loss(thrice, X[400:], y[400:]) < 1.02 * log_loss(once, X[400:], y[400:])
    assert (thrice.typicality(X[400:]) < 0.01).mean() < 0.025


def test_given_groups_are_held_out_together(seed, random):
    X, y = gaussians(150, seed)
    visits = X.repeat(12, axis=0) + 0.3 * random.normal(size=(1800, 5))
    losses = [
        log_loss(BayesClassifier().fit(visits, y.repeat(12), groups=groups), NEW, TRUTH)
        for groups in (np.arange(150).repeat(12), None)
    ]
    assert losses[0] < min(losses[1], 1.25 * clean_loss(150, seed))


def test_copies_of_a_category_are_not_counted_again():
    (X, y), (new, truth) = mixed(1500), mixed(3000, seed=1)
    losses = [
        log_loss(
            BayesClassifier().fit(X[["colour"] * n].to_numpy(), y),
            new[["colour"] * n].to_numpy(),
            truth,
        )
        for n in (1, 6)
    ]
    assert losses[1] < 1.01 * losses[0]


def test_rows_that_agree_by_chance_are_separate_evidence():
    bits = np.random.default_rng(0).integers(2, size=(150, 3))
    parity = bits.sum(axis=1) % 2
    assert BayesClassifier().fit(bits, parity).score(bits, parity) == 1


def test_a_table_of_counts():
    X, y, counts = np.array([[1], [0], [1], [0]]), np.array([1, 1, 0, 0]), [80, 20, 40, 360]
    weighted = BayesClassifier().fit(X, y, sample_weight=counts).predict_proba(X)
    same(weighted, BayesClassifier().fit(X.repeat(counts, 0), y.repeat(counts)).predict_proba(X))
    same(weighted[0, 1], 2 / 3, 0.03)


@pytest.mark.parametrize("digits", [0, 8])
def test_whole_weights_are_repeats_in_any_order(digits, seed, random):
    X, y = table((60, 50, 40), seed=seed)
    X, weights = X.round(digits), random.integers(5, size=len(y))
    repeats = random.permutation(np.arange(len(y)).repeat(weights))
    same(
        BayesClassifier().fit(X, y, sample_weight=weights).predict_proba(X),
        BayesClassifier().fit(X[repeats], y[repeats]).predict_proba(X),
        1e-6,
    )


def test_the_scale_of_weights_does_not_matter_and_zero_removes_a_row():
    X, y = mixed(300)
    expected = BayesClassifier().fit(X, y).predict_proba(X)
    padded, labels = pd.concat([X, X[:1].assign(size=1e9)]), np.append(y, 7)
    model = BayesClassifier().fit(padded, labels, sample_weight=np.append(np.full(300, 1e-10), 0))
    same(model.predict_proba(X), expected, 1e-7)


def ratings(n_rows, random):
    y = (random.random(n_rows) < 0.1) * 1
    return (random.normal(3 + 0.5 * y[:, None], 1.2, (n_rows, 4))).round().clip(1, 5), y


def weighted_loss(model, X, y, weights):
    return np.average(-model.predict_log_proba(X)[np.arange(len(y)), y], weights=weights)


def test_a_whole_weight_or_oversampling_is_no_cliff(random):
    (X, y), (new, truth) = ratings(1000, random), ratings(20_000, random)
    repeated = np.arange(1000).repeat(1 + 8 * y)
    models = [
        BayesClassifier().fit(X, y, sample_weight=1 + 8 * y),
        BayesClassifier().fit(X, y, sample_weight=1 + 8.001 * y),
        BayesClassifier().fit(X[repeated], y[repeated]),
    ]
    losses = [weighted_loss(model, new, truth, 1 + 8 * truth) for model in models]
    same(losses, losses[0], 0.01)
    assert max(losses) < 0.68  # The true model has 0.62.


def test_rounding_survey_weights_changes_nothing(random):
    (X, y), new = ratings(3000, random), ratings(20_000, random)
    weights = 1100 * random.lognormal(0, 0.4, 3000)
    rounded, exact, plain = (
        log_loss(BayesClassifier().fit(X, y, sample_weight=each), *new)
        for each in (weights.round(), weights, None)
    )
    same(rounded, exact, 0.005)
    assert rounded < 1.05 * plain
