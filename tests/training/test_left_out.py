"""Leaving a row out of a mixture in closed form, against measuring the mixture without it."""

import numpy as np
import pytest

from posteriori import BayesClassifier
from posteriori.densities.left_out import Members
from posteriori.densities.mixture import GAUSSIAN, POOLED, Regularisation
from posteriori.densities.transform import Transform
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.statistics.moments import Structure
from tests.support import FIRST_SEED, log_loss, table, with_gaps


@pytest.fixture(params=[FIRST_SEED, FIRST_SEED + 1, FIRST_SEED + 2])
def seed(request):
    return request.param


def components(X, y, weights):
    ones = np.ones(X.shape[1])
    blank = MixtureBlock(
        weights=np.empty(0),
        regularisations=(),
        width=len(ones),
        columns=np.arange(len(ones)),
        transform=Transform(0 * ones, ones, False, ones),
        max_components=1,
        centres=np.zeros((3, len(ones))),
        owners=np.arange(3),
        moments=no_moments(Structure.FULL),
    )
    return blank.measured(X, y, weights).components


@pytest.mark.parametrize(("pooling", "diagonal"), [(2, False), (POOLED, False), (2, True)])
def test_the_closed_form_removes_most_of_a_rows_flattery(pooling, diagonal, seed):
    X, y = table((60, 50, 40), 20, seed=seed)
    regularisation, rows = Regularisation(pooling, 1e-6, GAUSSIAN, diagonal), np.arange(len(y))
    whole = components(X, y, np.ones(len(y)))
    closed = Members(whole, X, y, np.ones(len(y))).left_out(regularisation).squared[y, rows]
    flattered = whole.gaussians(regularisation).distances(X).squared[y, rows]

    def refitted(row):
        without = components(X, y, 1.0 * (rows != row)).gaussians(regularisation)
        return without.distances(X[[row]]).squared[y[row], 0]

    # The closed form keeps the divisors of all the rows, which costs about one part in a class's.
    exact = np.array([refitted(row) for row in rows])
    np.testing.assert_allclose(closed, exact, rtol=0.04)
    assert np.mean(flattered / exact) < 0.95


@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_noise_in_many_columns_does_not_give_a_held_out_row_away(share, seed):
    random = np.random.default_rng([seed, 21])
    X, y = with_gaps(random.normal(size=(1100, 300)), share), np.arange(1100) % 2
    model = BayesClassifier().fit(X[:100], y[:100])
    assert log_loss(model, X[100:], y[100:]) < 1.2 * np.log(2)
    assert (model.typicality(X[100:]) < 0.01).mean() < 0.05


@pytest.mark.parametrize("choice", range(3))
def test_weights_tuned_on_a_few_easy_rows_still_serve_when_classes_are_added(shared, choice):
    data = np.load(shared / "data" / "intents.npz")
    X, y = data["X"][:1000].astype(float), data["y"][:1000]
    intents = np.random.default_rng(choice).permutation(np.unique(y))[:40]
    is_first = np.isin(y, intents[:5])
    model = BayesClassifier().fit(X[is_first], y[is_first])
    for intent in intents[5:]:
        model.partial_fit(X[y == intent], y[y == intent])
    is_known = np.isin(data["y_test"], intents)
    rows, truth = data["X_test"][is_known], data["y_test"][is_known]
    assert model.score(rows, truth) > 0.9
    assert model.predict_proba(rows).max(axis=1).mean() > 0.85
    assert "A new fit" in model.summary()
