"""Tiny classes, rare flags and noise, where it is easy to be sure and wrong."""

import numpy as np
import pytest

from posteriori import BayesClassifier
from tests.default.support import NEW, TRUTH, beside, clean_loss
from tests.support import FIRST_SEED, gaussians, log_loss, same, table


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2), (2, 2), (30, 2, 1)])
def test_tiny_classes(sizes):
    X, y = table(sizes, apart=8)
    model = BayesClassifier().fit(X, y)
    same(model.predict(X), y)
    assert (model.typicality(X + 1000) < 0.05).all()


def test_one_row_a_class_admits_how_little_is_known(random):
    means, y = 0.35 * random.normal(size=(20, 384)), np.arange(1000) % 20
    X = means[y] + random.normal(size=(1000, 384))
    model = BayesClassifier().fit(X[:20], y[:20])
    assert log_loss(model, X[20:], y[20:]) < np.log(20)
    assert (model.typicality(X[20:]) < 0.01).mean() < 0.02


def test_a_class_of_three_among_many_is_found(seed, random):
    X, y = gaussians(90_000, seed)
    direction = random.normal(size=5)
    rare = random.normal(size=(3, 5)) + 10 * direction / np.linalg.norm(direction) + 0.56
    model = BayesClassifier().fit(np.vstack([X, rare]), np.r_[y, 2, 2, 2])
    same(model.predict(rare), 2)
    assert log_loss(model, NEW, TRUTH) < 0.27


def test_all_rows_count_beyond_the_tuning_sample_and_rare_classes_survive():
    X, y = table((60_000, 30_000, 3), apart=6, seed=1)
    model = BayesClassifier().fit(X, y)
    same(model.class_count_, [60_000, 30_000, 3])
    assert "on 20,00" in model.summary()
    same(model.predict(X[y == 2]), 2)


@pytest.mark.parametrize("dtype", [float, bool])
@pytest.mark.parametrize("n_ones", [1, 2, 12])
def test_a_rare_flag(dtype, n_ones):
    """Over several tables, since in one the flags may well fall mostly in one class."""
    ratios = []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        X, y = gaussians(2000, seed)
        model = BayesClassifier().fit(beside(X, (np.arange(2000) < n_ones).astype(dtype)), y)
        news = (beside(NEW, np.full(4000, flag, dtype)) for flag in (0, 1))
        ratios.append([log_loss(model, new, TRUTH) / clean_loss(2000, seed) for new in news])
    assert np.mean(ratios, axis=0).max() < 1.2


@pytest.mark.parametrize("seed", [FIRST_SEED, FIRST_SEED + 1])
@pytest.mark.parametrize(("n_rows", "width"), [(12, 3), (30, 40), (60, 2000), (500, 20)])
def test_pure_noise_is_not_clearly_worse_than_the_priors(n_rows, width, seed):
    random = np.random.default_rng([seed, 7])
    X, y = random.normal(size=(n_rows + 500, width)), np.arange(n_rows + 500) % 2
    losses = [
        log_loss(BayesClassifier().fit(X[rows[:n_rows]], y[:n_rows]), X[rows[n_rows:]], y[n_rows:])
        for rows in (random.permutation(len(y)) for _ in range(5))
    ]
    assert np.mean(losses) < np.log(2) + 0.03 + 2 / n_rows


@pytest.mark.parametrize(("n_bits", "width"), [(3, 10), (4, 8)])
@pytest.mark.parametrize("dtype", [float, bool])
def test_the_screen_keeps_parity(n_bits, width, dtype, random):
    bits = random.integers(2, size=(3000, width))
    y = bits[:, random.choice(width, n_bits, replace=False)].sum(axis=1) % 2
    X = bits.astype(dtype)
    assert BayesClassifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95
