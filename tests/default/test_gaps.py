"""Missing cells, which may be harmless, may tell the class, or may only seem to."""

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier
from tests import allow
from tests.default.support import HALVES, MOONS, NEW, TRUTH, beside, chance_of_second, clean_loss
from tests.support import gaussians, log_loss, mixed, same, with_gaps


def test_missing_cells_at_fitting_cost_little():
    whole, gappy = (
        BayesClassifier().fit(rows, HALVES[:3000])
        for rows in (MOONS[:3000], with_gaps(MOONS[:3000]))
    )
    assert gappy.class_count_.sum() == 3000
    assert log_loss(gappy, MOONS[3000:], HALVES[3000:]) < 1.15 * log_loss(
        whole, MOONS[3000:], HALVES[3000:]
    )


def test_whether_a_cell_is_missing_tells_the_class(random):
    y = random.integers(2, size=4000)
    X = random.normal(size=(4000, 3)) + 0.4 * y[:, None]
    X[random.random(4000) < np.where(y, 0.94, 0.06), 0] = np.nan
    assert BayesClassifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.92


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_true_zero_is_no_gap(gaps, random):
    y = random.integers(2, size=2000)
    X = random.normal(120, 10, (2000, 2))
    X[(y == 1) & (random.random(2000) < 0.4), 0] = 0
    X[random.random(2000) < gaps, 0] = np.nan
    zero, gap = chance_of_second(BayesClassifier().fit(X, y), [[0, 120], [np.nan, 120]])
    assert zero > 0.98
    same(gap, 0.5, 0.1)


def test_a_faded_cell_is_not_taken_for_a_telling_gap(random):
    y = np.arange(2000) % 2
    X = random.normal(size=(2000, 1))
    X[random.random(2000) < 0.1 + 0.6 * y] = np.nan
    gap, far = chance_of_second(BayesClassifier().fit(X, y), [[np.nan], [1e6]])
    assert gap > 0.8
    assert far < 0.5 + 1e-6


@allow.column_that_a_class_lacks
@pytest.mark.parametrize("n_seen", [0, 5])
@pytest.mark.parametrize("levels", [False, True])
def test_a_column_that_one_class_lacks(n_seen, levels, seed, random):
    X, y = gaussians(2000, seed)
    cells, new = (
        pd.Series(random.choice(list("abc"), n) if levels else random.normal(size=n))
        for n in (2000, 4000)
    )
    cells[np.flatnonzero(y)[n_seen:]] = None
    model = BayesClassifier().fit(beside(X, cells), y)
    assert log_loss(model, beside(NEW, new), TRUTH) < 1.2 * clean_loss(2000, seed)


@allow.column_that_a_class_lacks
def test_a_telling_column_that_one_of_several_classes_lacks_still_tells(random):
    y = random.integers(4, size=4000)
    X = (
        random.normal(size=(4000, 2))
        + np.c_[3 * np.where(y == 3, random.integers(3, size=4000), y), 4 * (y == 3)]
    )
    lacking = np.where((y == 3)[:, None] * [True, False], np.nan, X)
    assert BayesClassifier().fit(lacking[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.8


@allow.column_that_a_class_lacks
def test_gaps_still_tell_the_others_apart_when_one_class_lacks_the_column(random):
    y = random.choice(3, 3000, p=[0.04, 0.48, 0.48])
    X = random.normal(size=(3000, 2))
    X[random.random(3000) < np.array([1, 0.02, 0.6])[y], 0] = np.nan
    with_gap, with_value = BayesClassifier().fit(X, y).predict_proba([[np.nan, 0], [0, 0]])
    assert with_gap[2] > 0.8
    assert with_value[0] > 0.01


@allow.column_that_a_class_lacks
def test_a_class_without_any_number_can_still_win():
    X, y = mixed(600)
    X["size"] = X["size"].where(y != 1)
    assert (BayesClassifier().fit(X, y).predict(X[y == 1]) == 1).mean() > 0.4


@allow.unseen_category
def test_the_only_categorical_column_is_empty(random):
    y = np.arange(60) % 2
    X = pd.DataFrame({"size": random.normal(size=60) + 6 * y, "colour": None})
    model = BayesClassifier().fit(X, y)
    assert model.score(X, y) > 0.95
    same(model.predict_proba(X.assign(colour="red")), model.predict_proba(X))
