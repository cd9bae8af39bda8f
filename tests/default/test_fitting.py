"""BayesClassifier on ordinary tables: its accuracy, its settings and what it draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.integrate import trapezoid
from sklearn.datasets import make_moons

from posteriori import BayesClassifier, estimate_priors
from posteriori.model.blocks.continuous import continuous_among
from posteriori.tables.memory import read_batch
from tests import allow
from tests.default.support import HALVES, MOONS
from tests.support import GAUSSIAN, QDA, log_loss, mixed, same, table

X, y = table((1500, 1000, 500), 4)


def test_close_to_the_right_textbook_model_on_gaussian_data():
    ours, right = (kind().fit(X[:1000], y[:1000]) for kind in (BayesClassifier, QDA))
    assert log_loss(ours, X[1000:], y[1000:]) < 1.05 * log_loss(right, X[1000:], y[1000:])


def skewed(seed):
    X, y = table((1500, 1000, 500), 4, seed)
    return np.exp(2 * X), y


@allow.too_few_rows
@pytest.mark.parametrize(
    ("draw", "n_train"),
    [
        (lambda seed: make_moons(4000, noise=0.25, random_state=seed), 2000),
        (skewed, 1000),
        (lambda seed: table((300, 300), 25, seed, apart=0.4), 60),
    ],
    ids=["curved", "skewed", "few rows"],
)
def test_beats_every_textbook_model_where_their_assumptions_fail(draw, n_train):
    def loss(kind):  # One small table can be lucky for any model, so take the mean of several.
        tables = map(draw, range(6 if n_train > 100 else 20))
        return np.mean(
            [
                log_loss(kind().fit(X[:n_train], y[:n_train]), X[n_train:], y[n_train:])
                for X, y in tables
            ]
        )

    assert loss(BayesClassifier) < 0.95 * min(map(loss, GAUSSIAN))


def test_close_classes_are_told_apart_beside_a_distant_one():
    far = X + (y == 2)[:, None] * 1e4
    ours, right = (kind().fit(far[:1000], y[:1000]) for kind in (BayesClassifier, QDA))
    assert log_loss(ours, far[1000:], y[1000:]) < 1.1 * log_loss(right, far[1000:], y[1000:])


def test_every_kind_of_column_adds_evidence():
    (X, y), test = mixed(1500), mixed(3000, seed=1)
    whole = log_loss(BayesClassifier().fit(X, y), *test)
    for name in X:
        fewer = BayesClassifier().fit(X.drop(columns=name), y)
        assert whole < 0.97 * log_loss(fewer, test[0].drop(columns=name), test[1])
    drawn, _ = BayesClassifier().fit(X, y).sample(50, random_state=0)
    assert set(drawn[:, 1]) == set(X.colour)
    assert all(word.startswith("w") for word in " ".join(drawn[:, 2]).split())


def test_codes_with_a_column_that_follows_from_them_are_learned(random):
    odds = random.normal(0, 1.5, 200)

    def draw(n_rows):
        store = random.integers(200, size=n_rows)
        y = (random.logistic(size=n_rows) < odds[store]) * 1
        return pd.DataFrame({"store": store, "region": store % 7}).astype("category"), y

    (X, y), (new, truth) = draw(20_000), draw(20_000)
    best = np.logaddexp(0, odds[new.store.astype(int)] * (1 - 2 * truth)).mean()
    assert log_loss(BayesClassifier().fit(X, y), new, truth) < 1.05 * best


def test_a_view_is_a_density_and_marginalises_exactly():
    model = BayesClassifier().fit(np.exp(MOONS[:500]), HALVES[:500]).model_
    grid = np.sinh(np.linspace(-14, 14, 40_001))

    def densities(block, first, second):
        batch = read_batch(np.column_stack(np.broadcast_arrays(first, second)), model.schema)
        return np.exp(block.unweighted.scorer(batch)(slice(None)))

    for block in continuous_among(model.blocks):
        same(trapezoid(densities(block, grid, np.nan), grid), 1, 0.01)
        same(
            trapezoid(densities(block, 1.5, grid), grid), densities(block, 1.5, np.nan)[:, 0], 0.002
        )


def test_samples_look_like_the_data():
    drawn, labels = BayesClassifier().fit(MOONS, HALVES).sample(20_000, random_state=0)
    for k in (0, 1):
        same(
            *(
                np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
                for rows in (drawn[labels == k], MOONS[k == HALVES])
            ),
            0.08,
        )


@pytest.mark.parametrize(
    ("covariance", "words"),
    [("full", "own full"), ("shared", "sharing one"), ("diagonal", "no correlations")],
)
def test_settings_can_be_fixed(covariance, words):
    summary = BayesClassifier(covariance=covariance, components=3).fit(MOONS, HALVES).summary()
    views = [line for line in summary.splitlines() if "numeric columns" in line]
    assert views
    assert all(words in view and "up to 3 clusters" in view for view in views)


@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
def test_shifted_priors_are_estimated_from_unlabelled_rows(kind):
    X, y = table((6000, 6000, 6000))
    kept = np.random.default_rng(0).random(15_000) < np.array([0.1, 1, 0.4])[y[3000:]]
    same(
        estimate_priors(kind().fit(X[:3000], y[:3000]), X[3000:][kept]),
        np.bincount(y[3000:][kept]) / kept.sum(),
        0.02,
    )


def test_a_huge_sparse_table_is_refused_at_once():
    X = sparse.random_array((2000, 10**6), density=2e-5, rng=0)
    with pytest.raises(ValueError, match="MultinomialNB"):
        BayesClassifier().fit(X, np.arange(2000) % 2)
