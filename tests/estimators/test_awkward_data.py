"""The default is never sure and wrong on data with ordinary nuisances."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from posteriori import BayesClassifier
from tests.support import FIRST_SEED, gaussians, log_loss, same, table

pytestmark = pytest.mark.filterwarnings("ignore:.*(left out|never seen)")


@pytest.fixture(params=[FIRST_SEED, FIRST_SEED + 1])
def seed(request):
    return request.param


@pytest.fixture
def random(seed):
    return np.random.default_rng([seed, 7])


NEW, TRUTH = gaussians(4000, 10**6)


@cache
def clean_loss(n_rows, seed):
    return log_loss(BayesClassifier().fit(*gaussians(n_rows, seed)), NEW, TRUTH)


def beside(X, column):
    return pd.DataFrame(X).add_prefix("x").assign(extra=column)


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


def test_a_telling_column_that_one_of_several_classes_lacks_still_tells(random):
    y = random.integers(4, size=4000)
    X = (
        random.normal(size=(4000, 2))
        + np.c_[3 * np.where(y == 3, random.integers(3, size=4000), y), 4 * (y == 3)]
    )
    lacking = np.where((y == 3)[:, None] * [True, False], np.nan, X)
    assert BayesClassifier().fit(lacking[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.8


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


def test_given_groups_are_held_out_together(seed, random):
    X, y = gaussians(150, seed)
    visits = X.repeat(12, axis=0) + 0.3 * random.normal(size=(1800, 5))
    losses = [
        log_loss(BayesClassifier().fit(visits, y.repeat(12), groups=groups), NEW, TRUTH)
        for groups in (np.arange(150).repeat(12), None)
    ]
    assert losses[0] < min(losses[1], 1.25 * clean_loss(150, seed))


def test_one_row_a_class_admits_how_little_is_known(random):
    means, y = 0.35 * random.normal(size=(20, 384)), np.arange(1000) % 20
    X = means[y] + random.normal(size=(1000, 384))
    model = BayesClassifier().fit(X[:20], y[:20])
    assert log_loss(model, X[20:], y[20:]) < np.log(20)
    assert (model.typicality(X[20:]) < 0.01).mean() < 0.02


def test_the_only_categorical_column_is_empty(random):
    y = np.arange(60) % 2
    X = pd.DataFrame({"size": random.normal(size=60) + 6 * y, "colour": None})
    model = BayesClassifier().fit(X, y)
    assert model.score(X, y) > 0.95
    same(model.predict_proba(X.assign(colour="red")), model.predict_proba(X))


def test_a_table_of_counts():
    X, y, counts = np.array([[1], [0], [1], [0]]), np.array([1, 1, 0, 0]), [80, 20, 40, 360]
    weighted = BayesClassifier().fit(X, y, sample_weight=counts).predict_proba(X)
    same(weighted, BayesClassifier().fit(X.repeat(counts, 0), y.repeat(counts)).predict_proba(X))
    same(weighted[0, 1], 2 / 3, 0.03)


def test_whether_a_cell_is_missing_tells_the_class(random):
    y = random.integers(2, size=4000)
    X = random.normal(size=(4000, 3)) + 0.4 * y[:, None]
    X[random.random(4000) < np.where(y, 0.94, 0.06), 0] = np.nan
    assert BayesClassifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.92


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


@pytest.mark.parametrize("wild", [-999, 1e9])
def test_two_outliers_in_iris(wild, random):
    (X, y), errors = load_iris(return_X_y=True), []
    for held in np.split(random.permutation(150), 5):
        seen = np.setdiff1d(np.arange(150), held)
        rows = X[seen]
        rows[random.choice(120, 2, replace=False), random.integers(4, size=2)] = wild
        errors.append(1 - BayesClassifier().fit(rows, y[seen]).score(X[held], y[held]))
    assert np.mean(errors) < 0.05


@pytest.mark.parametrize("n_codes", [1, 150])
def test_an_outlier_or_a_code_does_not_move_the_horizon(n_codes, seed):
    X, y = gaussians(2000, seed)
    X[:n_codes, 0] = -999
    model = BayesClassifier().fit(X, y)
    same(model.predict_proba(NEW + 50), 0.5, 0.01)
    assert log_loss(model, NEW, TRUTH) < 1.05 * clean_loss(2000, seed)


def test_a_wild_cell_in_a_column_that_says_nothing_costs_little(seed, random):
    X, y = gaussians(2000, seed)
    model = BayesClassifier().fit(np.c_[X, random.normal(size=(2000, 95))], y)
    new, rows = np.c_[NEW, random.normal(size=(4000, 95))], np.arange(4000)
    new[rows, 5 + rows % 95] = 1e4
    assert log_loss(model, new, TRUTH) < 1.2 * clean_loss(2000, seed)
    assert model.typicality(new).max() < 0.001


def test_an_irrelevant_date_a_year_on(seed, random):
    X, y = gaussians(2000, seed)
    dates = 20230000 + 100 * random.integers(1, 13, 2000) + random.integers(1, 29, 2000)
    model, new = BayesClassifier().fit(beside(X, dates), y), beside(NEW, 20240701)
    assert log_loss(model, new, TRUTH) < 1.2 * clean_loss(2000, seed)
    assert model.typicality(new).max() < 0.001


def test_a_constant_or_a_total_that_is_off_is_novel(seed):
    X, y = gaussians(500, seed)
    X = np.c_[X, X[:, 0] + X[:, 1], np.full(500, 5.0)]
    model = BayesClassifier().fit(X, y)
    for column, change in ((5, 1000), (6, 4995)):
        assert model.typicality(X + change * np.eye(7)[column]).max() < 1e-4


def test_a_class_of_three_among_many_is_found(seed, random):
    X, y = gaussians(90_000, seed)
    direction = random.normal(size=5)
    rare = random.normal(size=(3, 5)) + 10 * direction / np.linalg.norm(direction) + 0.56
    model = BayesClassifier().fit(np.vstack([X, rare]), np.r_[y, 2, 2, 2])
    same(model.predict(rare), 2)
    assert log_loss(model, NEW, TRUTH) < 0.27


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


def test_a_huge_sparse_table_is_refused_at_once():
    X = sparse.random_array((2000, 10**6), density=2e-5, rng=0)
    with pytest.raises(ValueError, match="MultinomialNB"):
        BayesClassifier().fit(X, np.arange(2000) % 2)


def noise_columns(X, y, new, random):
    def padded(rows):
        return np.c_[
            rows, random.lognormal(size=(len(rows), 10)), random.normal(size=(len(rows), 10))
        ]

    return padded(X), y, padded(new)


def rare_flags(X, y, new, random):
    X, new = (np.c_[rows, random.random((len(rows), 5)) < 0.003] for rows in (X, new))
    return X, y, new


def codes(X, y, new, random):
    column = np.eye(X.shape[1], dtype=bool)[random.integers(X.shape[1])]
    X, new = (np.where(column & (random.random((len(r), 1)) < 0.05), -999, r) for r in (X, new))
    return X, y, new


def outliers(X, y, new, random):
    X = X.copy()
    X[random.integers(len(X), size=4), random.integers(X.shape[1], size=4)] *= 1000
    return X, y, new


def gaps_by_class(X, y, new, random):
    return (
        np.c_[X, np.where(y == 1, np.nan, random.normal(size=len(y)))],
        y,
        np.c_[new, random.normal(size=len(new))],
    )


def copies(X, y, new, random):
    rows = np.arange(len(y)).repeat(random.integers(1, 6, len(y)))
    return X[rows], y[rows], new


def rare_class(X, y, new, random):
    return X, np.where(np.arange(len(y)) < 2, 9, y), new


def sorted_serials(X, y, new, random):
    order = np.argsort(y, kind="stable")
    return (
        np.c_[X[order], 1000 + np.arange(len(y))],
        y[order],
        np.c_[new, 9000 + np.arange(len(new))],
    )


NUISANCES = (
    noise_columns,
    rare_flags,
    codes,
    outliers,
    gaps_by_class,
    rare_class,
    copies,
    sorted_serials,
)


@pytest.mark.parametrize("case", range(20 * FIRST_SEED, 20 * FIRST_SEED + 20))
def test_nuisances_in_combination(case):
    random, n_rows = np.random.default_rng(case), (150, 400, 1500)[case % 3]
    X, y = table((1500,) * (2 + case % 2), 5, case, apart=0.7)
    (X, new), (y, truth) = np.split(X, [n_rows]), np.split(y, [n_rows])
    clean = log_loss(BayesClassifier().fit(X, y), new, truth)
    for nuisance in NUISANCES:
        if random.random() < 0.5:
            X, y, new = nuisance(X, y, new, random)
    X, new = (pd.DataFrame(rows).add_prefix("x") for rows in (X, new))
    spoiled = log_loss(BayesClassifier().fit(X, y), new, truth)
    assert spoiled < min(1.2 * clean + 15 / n_rows + 0.02, np.log(2 + case % 2) + 0.03)


@pytest.mark.parametrize(("n_rows", "width"), [(12, 3), (30, 40), (60, 2000), (500, 20)])
def test_pure_noise_is_not_clearly_worse_than_the_priors(n_rows, width, random):
    X, y = random.normal(size=(n_rows + 500, width)), np.arange(n_rows + 500) % 2
    losses = [
        log_loss(BayesClassifier().fit(X[rows[:n_rows]], y[:n_rows]), X[rows[n_rows:]], y[n_rows:])
        for rows in (random.permutation(len(y)) for _ in range(5))
    ]
    assert np.mean(losses) < np.log(2) + 0.03 + 2 / n_rows
