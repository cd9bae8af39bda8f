"""The textbook models' typicality is a p-value, however few the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_iris

from posteriori import BayesClassifier
from tests import allow
from tests.support import FIRST_SEED, GAUSSIAN, LDA, NB, QDA, mixed, same, table, with_gaps

X, y = table()


@pytest.mark.parametrize("kind", [QDA, LDA])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("observed", [[0, 1, 2], [0, 2]])
def test_it_is_hotellings_f(kind, unbiased, observed):
    X, y = table((40, 30, 20, 9, 12), apart=2)
    rows, width, sizes = np.full_like(X, np.nan), len(observed), np.bincount(y)
    rows[:, observed] = X[:, observed]
    parts = [X[y == k][:, observed] for k in range(5)]
    scatters = [np.cov(part.T) * (len(part) - 1) for part in parts]
    expected = []
    for part, n, scatter in zip(parts, sizes, scatters, strict=True):
        freedom, scatter = (n - 1, scatter) if kind is QDA else (len(y) - 5, sum(scatters))
        gaps = X[:, observed] - part.mean(axis=0)
        ratio = np.einsum("ni,ij,nj->n", gaps, np.linalg.inv(scatter), gaps) * n / (n + 1)
        rest = freedom - width + 1
        expected.append(stats.f.sf(ratio * rest / width, width, rest))
    model = kind(unbiased=unbiased).fit(X, y)
    same(model.class_typicality(rows), np.transpose(expected))
    same(model.typicality(rows), np.max(expected, axis=0))


@pytest.mark.parametrize("model", [QDA(), QDA(shrinkage=0.3), LDA()], ids=repr)
@pytest.mark.parametrize("sizes", [(2000, 2100, 2300), (3000, 300, 40), (12, 14, 30)])
def test_it_is_the_largest_of_the_classes_where_they_overlap(model, sizes):
    X, y = table(sizes, apart=0.1)
    rows = with_gaps(X * np.geomspace(0.1, 8, len(X))[:, None])
    model.fit(X, y)
    np.testing.assert_array_equal(model.typicality(rows), model.class_typicality(rows).max(axis=1))


MODELS = [
    *(kind() for kind in GAUSSIAN),
    QDA(shrinkage=0.1),
    QDA(shrinkage="auto"),
    QDA(pooling=0.5),
    LDA(shrinkage="auto"),
]


@allow.too_few_rows
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("n_rows", "width"), [(10, 2), (20, 8), (15, 30), (20, 150), (2000, 8)])
def test_fresh_rows_are_flagged_at_the_stated_rate(model, n_rows, width):
    random, p_values = np.random.default_rng(0), []
    labels = np.arange(3 * n_rows + 150) % 3
    for _ in range(40 if width < 100 and n_rows < 100 else 15):
        rows = random.normal(size=(len(labels), width)) + 9 * labels[:, None]
        if not isinstance(model, NB):
            rows += random.normal(size=(len(labels), 2)) @ random.normal(size=(2, width))
        p_values += [*model.fit(rows[150:], labels[150:]).typicality(rows[:150])]
    # Shrunk QDA on far more columns than rows flags about 2% at the first level.
    for level, low, high in ((0.01, 0.001, 0.035), (0.05, 0.02, 0.085), (0.5, 0.38, 0.6)):
        assert low < np.mean(np.less(p_values, level)) < high


@pytest.mark.parametrize("kind", GAUSSIAN)
def test_weights_count_as_rows_and_their_scale_below_one_does_not(kind):
    weights, rows = np.arange(len(y)) % 3 + 1, with_gaps(X)
    repeated = kind().fit(X.repeat(weights, axis=0), y.repeat(weights))
    same(kind().fit(X, y, weights).typicality(rows), repeated.typicality(rows))
    tiny = kind().fit(X, y, np.full(len(y), 1e-10))
    same(tiny.typicality(rows), kind().fit(X, y).typicality(rows))


@pytest.mark.parametrize("kind", GAUSSIAN)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("level", "odd"), [(5.1, 5000), (5.1, 0), (0, 0.01)])
def test_a_column_that_never_varied_is_watched(kind, form, level, odd):
    def beside(value):
        return form(np.column_stack([X, np.full(len(y), value)]))

    model, expected = kind().fit(beside(level), y), kind().fit(X, y).typicality(X)
    for usual in (level, np.float32(level), np.nan):
        same(model.typicality(beside(usual)), expected)
    assert not model.typicality(beside(odd)).any()


@pytest.mark.parametrize("kind", [QDA, LDA])
def test_a_total_that_no_longer_adds_up(kind):
    rows = np.column_stack([X, X[:, 0] + X[:, 1]])
    model = kind().fit(rows, y)
    same(model.typicality(rows), kind().fit(X, y).typicality(X))
    assert model.typicality(rows * [np.nan, 1, 1, 1]).min() > 0
    for shift in ([0, 0, 0, 1000], [0, 0, np.nan, 0.1]):
        assert not model.typicality(rows + shift).any()


def test_one_wild_cell_among_thousands():
    rows = np.random.default_rng(0).normal(size=(41, 5000))
    rows[-1, 7] = 100
    assert NB().fit(rows[:-1], np.arange(40) % 2).typicality(rows[-1:]) < 1e-6


@allow.constant_column
@pytest.mark.parametrize("kind", GAUSSIAN)
def test_few_rows_and_empty_classes(kind):
    assert kind().fit(X[:3], [0, 1, 2]).typicality(X).min() == 1  # Nothing is known of spread.
    model = kind().partial_fit(np.vstack([X, [30, 30, 30]]), [*y, 3], classes=range(5))
    near, far, empty = model.typicality([[30.5, 30, 29], [15, 15, 15], [np.nan] * 3])
    assert near > 0.3
    assert far < 1e-6
    assert empty == 1


@pytest.mark.parametrize("kind", GAUSSIAN)
def test_gaps_in_training_are_allowed_for(kind):
    random, labels, p_values = np.random.default_rng(0), np.arange(280) % 2, []
    for seed in range(12):
        rows = random.normal(size=(280, 6)) + 9 * labels[:, None]
        model = kind().fit(with_gaps(rows[200:], seed=seed), labels[200:])
        p_values += [*model.typicality(rows[:200])]
    assert 0.025 < np.mean(np.less(p_values, 0.05)) < 0.08


@allow.unseen_category
@pytest.mark.parametrize("kind", GAUSSIAN)
def test_categories_count_beside_numbers(kind):
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    rows = pd.DataFrame({"size": np.median(X[:, 0]), "colour": ["red", "mauve"]})
    usual, unheard = kind().fit(frame, y).typicality(rows)
    assert usual > 0.2
    assert unheard < 0.05


@pytest.mark.parametrize("kind", [NB, BayesClassifier])
@pytest.mark.parametrize("share", [0.05, 0.003])
def test_a_rare_level_is_as_typical_as_it_is_common(kind, share):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"flag": np.where(random.random(3000) < share, "yes", "no")})
    p = kind().fit(X, np.arange(3000) % 2).typicality(pd.DataFrame({"flag": ["yes", "no"]}))
    assert share / 10 < p[0] < share * 3
    assert p[1] > 0.1


@pytest.mark.parametrize("n_rows", [30, 100, 1000])
def test_common_levels_are_never_novel(n_rows):
    for seed in range(15):
        X, y = mixed(n_rows, seed)
        model = BayesClassifier().fit(X[["colour"]], y)
        assert model.typicality(pd.DataFrame({"colour": ["red", "green", "blue"]})).min() > 0.02


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
def test_a_class_that_is_ruled_out_does_not_count(kind):
    X, y = load_iris(return_X_y=True)
    model = kind().fit(X, y)
    assert model.typicality(X[:1]) > 0.5
    assert model.with_priors([0, 0.5, 0.5]).typicality(X[:1]) < 0.001


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
@pytest.mark.parametrize(
    "rows", [table((30,) * 8, apart=0.6), mixed(200)], ids=["numbers", "mixed"]
)
def test_typicality_is_the_largest_over_the_classes(kind, rows):
    model, new = kind().fit(*rows), rows[0][:100]
    same(model.typicality(new), model.class_typicality(new).max(axis=1), 0)


def test_a_rare_and_wider_class_is_flagged_no_more_than_the_others():
    shares = []
    for seed in range(FIRST_SEED, FIRST_SEED + 12):
        random = np.random.default_rng(seed)
        y = np.r_[np.repeat([0, 1, 2], [500, 500, 25]), np.arange(1500) % 3]
        X = random.normal(size=(len(y), 6)) * np.array([1, 1, 3])[y, None] + 8 * y[:, None]
        p = BayesClassifier().fit(X[:1025], y[:1025]).class_typicality(X[1025:])
        shares.append([np.mean(p[y[1025:] == k, k] < 0.05) for k in range(3)])
    same(np.mean(shares, axis=0), 0.05, 0.03)


@pytest.mark.parametrize("kind", [QDA, LDA])
def test_several_redundant_columns_are_checked_and_drawn(kind):
    doubled = np.hstack([X, 2 * X])
    model = kind().fit(doubled, y)
    same(model.typicality(doubled), kind().fit(X, y).typicality(X))
    assert not model.typicality(np.hstack([X, 2 * X + 1])).any()
    drawn, _ = model.sample(5, random_state=0)
    same(drawn[:, X.shape[1] :], 2 * drawn[:, : X.shape[1]])
