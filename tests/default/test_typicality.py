"""The default's typicality is a p-value for ordinary rows, and is small for novel ones."""

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier
from tests import allow
from tests.support import gaussians, mixed, same, table, with_gaps

X, y = table((1500, 1000, 500), 4)


@pytest.mark.parametrize(
    ("n_classes", "size", "width"),
    [
        (15, 10, 384),
        (15, 50, 384),
        (15, 10, 2),
        (4, 40, 20),
        (3, 100, 500),
        (2, 1000, 50),
        (2, 10_000, 2),
    ],
)
def test_typicality_under_a_rows_own_class_is_near_uniform(n_classes, size, width, random):
    n_rows, mixing = n_classes * size, random.normal(size=(width // 8 + 1, width))
    y = np.arange(n_rows + 2000) % n_classes
    X = random.normal(size=(len(y), len(mixing))) @ mixing + 2 * random.normal(size=(len(y), width))
    X += random.normal(size=(n_classes, width))[y]
    model = BayesClassifier().fit(X[:n_rows], y[:n_rows])
    p = model.class_typicality(X[n_rows:])[np.arange(2000), y[n_rows:]]
    for level in (0.05, 0.5):
        error = np.sqrt(level * (1 - level) * (1 / min(n_rows, 3000) + 1 / 2000))
        same((p < level).mean(), level, 2.5 * error + level / 6)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_typicality_is_calibrated_on_heavy_tails(gaps):
    X, y = table((9000, 9000), 6)
    X /= np.sqrt(np.random.default_rng(0).chisquare(8, (len(X), 1)) / 8)
    p = BayesClassifier().fit(X[:4000], y[:4000]).typicality(with_gaps(X[4000:], gaps))
    assert 0.003 < (p < 0.01).mean() < 0.02
    assert 0.4 < (p < 0.5).mean() < 0.6


def test_typicality_is_calibrated_on_mixed_tables_and_notices_each_kind():
    model, (new, _) = BayesClassifier().fit(*mixed(3000)), mixed(6000, seed=1)
    assert 0.002 < (model.typicality(new) < 0.01).mean() < 0.02
    assert model.typicality(new.assign(size=7.0)).max() < 0.01
    assert model.typicality(new.assign(note="w0 w75 " * 9)).max() < 0.01


def test_rows_with_a_rare_gene_are_about_as_typical_as_they_are_common(random):
    def cells(n_rows):
        genes = (random.random((n_rows, 60)) < 0.005) * random.lognormal(size=(n_rows, 60))
        y = np.arange(n_rows) % 2
        return np.c_[random.normal(size=(n_rows, 5)) + y[:, None], genes], y

    (X, y), (new, _) = cells(600), cells(5000)
    model = BayesClassifier().fit(X, y)
    assert model.typicality(X).min() > 0.001
    assert (model.typicality(new) < 0.001).mean() < 0.006


def test_typicality_goes_on_falling_beyond_ninety_rows():
    model = BayesClassifier().fit(X[:90], y[:90])
    p = model.typicality(X.mean(axis=0) + np.array([[5], [10], [20]]) * X.std(axis=0))
    assert 1 / 91 > p[0] > p[1] > p[2]


def test_a_constant_or_a_total_that_is_off_is_novel(seed):
    X, y = gaussians(500, seed)
    X = np.c_[X, X[:, 0] + X[:, 1], np.full(500, 5.0)]
    model = BayesClassifier().fit(X, y)
    for column, change in ((5, 1000), (6, 4995)):
        assert model.typicality(X + change * np.eye(7)[column]).max() < 1e-4


@allow.unseen_category
def test_unseen_levels_are_novel_where_training_seldom_met_any(random):
    def draw(n_rows, n_levels):
        return (
            pd.DataFrame(random.integers(n_levels, size=(n_rows, 3)))
            .map("v{}".format)
            .astype("category")
        )

    y, new = random.integers(2, size=1000), pd.DataFrame([["new"] * 3])
    assert BayesClassifier().fit(draw(1000, 4), y).typicality(new) < 0.002
    assert BayesClassifier().fit(draw(1000, 1000), y).typicality(new) > 0.01
