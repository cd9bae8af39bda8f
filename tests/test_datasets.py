import numpy as np
import pytest

from posteriori import QuadraticDiscriminantAnalysis, datasets
from tests.support import same


def test_draws_have_the_given_moments():
    means, covariances = [[0, 5], [3, -1]], [[[1, 0.8], [0.8, 1]], [[4, -1], [-1, 0.5]]]
    X, y = datasets.make_gaussians(means, covariances, [30_000, 20_000], labels=["p", "q"])
    model = QuadraticDiscriminantAnalysis().fit(X, y)
    assert dict(zip(model.classes_, model.class_count_, strict=True)) == {"p": 30_000, "q": 20_000}
    same(model.means_, means, 0.04)
    same(model.covariance_, covariances, 0.1)


@pytest.mark.parametrize("make", [datasets.three_classes, datasets.two_classes])
def test_examples_are_seeded(make):
    same(make()[0], make()[0], 0)
    assert not np.allclose(make()[0], make(random_state=1)[0])


def test_one_of_the_three_classes_is_narrow():
    X, y = datasets.three_classes()
    assert np.corrcoef(X[y == "C"].T)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], np.eye(2), 5), "means must have shape"),
        (([[0, 1]], np.eye(3), 5), "covariances must have shape"),
        (([[0, 1]], [[1, 2], [2, 1]], 5), "positive semi-definite"),
        (([[0, 1]], [[1, 0.5], [0, 1]], 5), "symmetric"),
        (([[0, np.nan]], np.eye(2), 5), "NaN"),
        (([[0, 1]], np.eye(2), [5, 5]), "sizes"),
        (([[0, 1]], np.eye(2), 2.5), "sizes"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        datasets.make_gaussians(*arguments)
