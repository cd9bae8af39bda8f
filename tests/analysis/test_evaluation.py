import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_predict

import posteriori
from posteriori import BayesClassifier, MultinomialNB, datasets, evaluate
from tests.support import FIRST_SEED, LDA, NB, QDA, gaussians, same, table


def test_figures_match_scikit_learns():
    (X, y), cv = table(apart=0.6), KFold(4)
    result, held = (
        evaluate(QDA(), X, y, cv),
        cross_val_predict(QDA(), X, y, cv=cv, method="predict_proba"),
    )
    predicted = held.argmax(axis=1)
    same(result.confusion, metrics.confusion_matrix(y, predicted))
    same(result.recall, metrics.recall_score(y, predicted, average=None))
    same(result.precision, metrics.precision_score(y, predicted, average=None))
    same(result.log_loss, metrics.log_loss(y, held))
    right = binomtest(int((predicted == y).sum()), len(y))
    same(result.accuracy, right.statistic)
    same(result.accuracy_interval, right.proportion_ci(method="wilson"))


def test_comparison_shares_the_folds_and_counts_parameters():
    X, y = table()
    result, alone = evaluate(QDA(), X, y), evaluate(LDA(), X, y)
    X[:] = 0
    sizes = {family: each.n_parameters for family, each in result.comparison.items()}
    assert sizes.pop("tuned") > 0
    assert sizes == {"full": 29, "shared": 17, "naive": 20}
    assert result.comparison["shared"].log_loss == alone.log_loss
    assert all(family in str(result) for family in result.comparison)
    assert json.loads(json.dumps(result.to_dict()))["comparison"]["naive"]["n_parameters"] == 20
    assert evaluate(MultinomialNB(), X + 1, y).comparison == {}


def test_calibration_tells_honest_from_overconfident():
    X, y = datasets.make_gaussians([[0], [1]], [[1]], 5000)
    assert evaluate(NB(), X, y).calibration_error < 0.02
    assert evaluate(NB(), X.repeat(10, axis=1), y).calibration_error > 0.2


def test_fitted_model_with_a_class_it_never_saw():
    X, y = table()
    result = evaluate(QDA(priors=[0.5, 0.5]).fit(X[y > 0], y[y > 0]), X, y, cv=None)
    assert (result.recall[0], result.confusion[:, 0].sum()) == (0, 0)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["precision"][0] is None


@pytest.mark.parametrize("model", [QDA(priors=[0.4, 0.4, 0.2]), BayesClassifier()], ids=repr)
def test_sorted_rows_and_a_class_of_one(model):
    X, y = datasets.make_gaussians([[0], [20], [40]], [[1]], [10, 10, 1])
    assert evaluate(model, X, y).recall.tolist() == [1, 1, 0]


def test_costs_steer_the_predictions():
    X, y = datasets.two_classes()
    plain, careful = evaluate(LDA(), X, y), evaluate(LDA(costs={"B": {"A": 20}}), X, y)
    assert careful.recall[1] > plain.recall[1] + 0.03
    assert careful.log_loss == plain.log_loss


def test_refusals():
    X, y = table()
    for cv, message in ((1, "2 or more"), ("5", "2 or more"), (2.5, "2 or more")):
        with pytest.raises(ValueError, match=message):
            evaluate(QDA(), X, y, cv)
    with pytest.raises(NotFittedError):
        evaluate(QDA(), X, y, cv=None)


@pytest.mark.parametrize(("unbiased", "key"), [(True, "unbiased"), (False, "mle")])
def test_learning_curve_in_file_order(shared, unbiased, key):
    X = pd.read_csv(shared / "data/two_warped_classes.csv")
    y, known = X.pop("y"), pd.read_csv(shared / "data/two_warped_classes_curve.csv")
    sizes = known.n_train_A + known.n_train_B
    curve = posteriori.learning_curve(QDA(unbiased=unbiased), X, y, sizes=sizes, shuffle=False)
    same(curve.tested[0], known[["n_test_A", "n_test_B"]])
    same(curve.wrong[0], known[[f"wrong_A_{key}", f"wrong_B_{key}"]])


def test_learning_curve_falls_and_settles():
    curve = posteriori.learning_curve(QDA(), *datasets.two_classes(), repeats=8)
    assert curve.error[:, 0].mean() > 2 * curve.error[:, -1].mean()
    assert curve.error[:, 0].std() > 3 * curve.error[:, -1].std() > 0
    with pytest.raises(ValueError, match="leaves none"):
        posteriori.learning_curve(QDA(), *table(), sizes=[90])


def test_learning_curve_with_costs_follows_the_cost():
    curve = posteriori.learning_curve(
        LDA(costs=[[0, 1], [9, 0]]), *datasets.two_classes(), sizes=[90]
    )
    same(curve.cost, curve.wrong @ [1, 9] / curve.tested.sum(axis=2))


def test_separability_matches_the_formula():
    X, y = table((30, 20))
    model, found = QDA().fit(X, y), posteriori.separability(X, y)
    gap, middle = np.subtract(*model.means_), model.covariance_.mean(axis=0)
    volumes = np.linalg.det(middle) / np.linalg.det(model.covariance_).prod() ** 0.5
    expected = gap @ np.linalg.solve(middle, gap) / 8 + np.log(volumes) / 2
    same(found.bhattacharyya, [[0, expected], [expected, 0]])
    same(found.jeffries_matusita[0, 1], 2 - 2 * np.exp(-expected))
    assert np.isfinite(posteriori.separability(*table((6, 5, 5), width=140)).bhattacharyya).all()


def test_box_m_on_iris(shared):
    X = pd.read_csv(shared / "data/iris.csv")
    y = X.pop("Species")
    same(posteriori.box_m(X, y)[:3], [146.663, 140.943, 20], 1e-3)


def test_box_m_accepts_equal_covariances_and_names_a_singular_one():
    assert (
        posteriori.box_m(*datasets.make_gaussians([[0, 0], [5, 5]], np.eye(2), 200)).p_value > 0.05
    )
    with pytest.raises(ValueError, match="class 2 has none"):
        posteriori.box_m(*table((20, 20, 3)))


def test_estimate_priors():
    model = QDA().fit(*datasets.make_gaussians([[0], [2]], [[1]], 3000))
    X, _ = datasets.make_gaussians([[0], [2]], [[1]], [4500, 500], random_state=1)
    same(posteriori.estimate_priors(model, X), [0.9, 0.1], 0.02)


@pytest.mark.parametrize("kind", [LDA, BayesClassifier])
def test_estimate_priors_says_when_the_classes_have_changed(kind):
    model = kind().fit(*gaussians(1000, FIRST_SEED))
    X, y = gaussians(1000, FIRST_SEED + 1)
    X = np.r_[X[y == 0], X[y == 1][:38]]
    with warnings.catch_warnings(action="error"):
        same(posteriori.estimate_priors(model, X)[1], 0.07, 0.05)
        same(posteriori.estimate_priors(model.with_priors([0, 1]), X)[1], 0.07, 0.05)
    with pytest.warns(UserWarning, match="may be far off"):
        posteriori.estimate_priors(model, X + np.array([2.5, 0, 0, 0, 0]))
