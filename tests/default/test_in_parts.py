"""Batches and merging. tests/training/test_production.py has restarts, sites and removal."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits

from posteriori import BayesClassifier, load
from tests import allow
from tests.default.support import HALVES, MOONS
from tests.support import (
    FIRST_SEED,
    QDA,
    log_loss,
    mixed,
    same,
    table,
)

X, y = table((1500, 1000, 500), 4)


@pytest.mark.parametrize("reload", [False, True])
def test_batches_end_near_one_fit(reload, tmp_path):
    """Reloading loses the first rows for all but the coarsest views, unless rows are kept."""
    (X, y), losses = load_digits(return_X_y=True), []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):  # A few hard rows decide one split's loss.
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [1200])
        model = BayesClassifier()
        for number, part in enumerate(np.array_split(train, 20)):
            model.partial_fit(X[part], y[part])
            if reload and number == 2:
                model.save(tmp_path / "model.bayes")
                model = load(tmp_path / "model.bayes")
        same(model.class_count_, np.bincount(y[train]))
        rows = train[180 * reload :]
        losses.append(
            [
                log_loss(m, X[test], y[test])
                for m in (model, BayesClassifier().fit(X[rows], y[rows]))
            ]
        )
    streamed, whole = np.mean(losses, axis=0)
    assert streamed < 1.15 * whole + 0.01


def test_new_classes_and_categories_arrive_after_fit():
    X, y = mixed(1500)
    late = X[:200].assign(size=X["size"][:200] + 30, colour="gold")
    model = BayesClassifier().fit(X, y).partial_fit(late, [-1] * 200, classes=[-1, 5])
    assert model.classes_.tolist() == [-1, 0, 1, 2, 5]
    assert (model.predict(late) == -1).all()
    assert model.predict(late[:1].assign(size=np.nan, note="")) == -1
    assert (model.predict(X) == y).mean() > 0.6


def test_a_stream_may_reuse_its_buffer_and_a_pickle_holds_no_rows():
    model, buffer = BayesClassifier(), np.empty((100, 4))
    for start in (0, 100, 200):
        buffer[:] = X[start : start + 100]
        model.partial_fit(buffer, y[start : start + 100])
    same(model.predict_proba(X), BayesClassifier().fit(X[:300], y[:300]).predict_proba(X))
    assert not any(row.tobytes() in pickle.dumps(model) for row in X[:300])


@pytest.mark.parametrize(
    "copy_of",
    [
        copy.copy,
        copy.deepcopy,
        lambda model: model.with_costs(None),
        lambda model: model.with_priors(None),
    ],
)
def test_copies_carry_what_a_stream_holds(copy_of):
    unbroken, copied = BayesClassifier(), BayesClassifier()
    for part in np.split(np.arange(600), 10):
        unbroken.partial_fit(X[part], y[part])
        copied = copy_of(copied.partial_fit(X[part], y[part]))
    same(copied.predict_proba(X), unbroken.predict_proba(X), 0)


def test_a_model_that_outgrew_its_tuning_says_so():
    model = BayesClassifier().fit(X[:100], y[:100])
    for start in range(100, 600, 100):
        assert ("chosen on 100 of" in model.summary()) == (start > 400)
        model = pickle.loads(pickle.dumps(model)).partial_fit(
            X[start : start + 100], y[start : start + 100]
        )


@pytest.mark.parametrize(
    "data", [(MOONS, HALVES), (np.exp(X), y), mixed(3000)], ids=["curved", "skewed", "mixed"]
)
def test_merged_halves_are_no_worse_than_either(data):
    X, y = data
    losses = []
    for start in range(0, 1600, 400):  # One half can be lucky, so average over a few pairs.
        parts = slice(start, start + 200), slice(start + 200, start + 400)
        halves = [BayesClassifier().fit(X[part], y[part]) for part in parts]
        merged = halves[0].merge(halves[1])
        same(merged.class_count_, np.bincount(y[start : start + 400]))
        losses.append([log_loss(model, X[1600:], y[1600:]) for model in (merged, *halves)])
    assert np.argmin(np.mean(losses, axis=0)) == 0


@allow.pooled_models
def test_a_small_distant_site_is_not_beyond_the_horizon_after_merging():
    far, labels = X[:10] + 1000, [7] * 5 + [8] * 5
    merged = BayesClassifier().fit(X, y).merge(BayesClassifier().fit(far, labels))
    assert merged.predict_proba(far)[:, 3:].sum(axis=1).min() > 0.9


@allow.pooled_models
def test_merging_sites_that_saw_different_classes():
    X, y = table((400, 400, 400, 400), apart=2)
    first, second = (BayesClassifier().fit(X[own], y[own]) for own in (y < 2, y >= 2))
    assert first.merge(second).score(X, y) > QDA().fit(X, y).score(X, y) - 0.02
