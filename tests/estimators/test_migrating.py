"""scikit-learn's parameters and attributes mean here what they mean there."""

import numpy as np
import pandas as pd
import pytest
from sklearn import discriminant_analysis, naive_bayes
from sklearn.covariance import OAS
from sklearn.datasets import load_digits

import posteriori
from posteriori import BayesClassifier, CategoricalNB, ComplementNB, leave_one_out, load
from tests.support import LDA, NB, QDA, same, table

X, y = table()
DIGITS, NUMERALS = load_digits(return_X_y=True)  # With constant columns, in a class and overall.
CODES = np.random.default_rng(0).choice([0, 1, 3], size=(len(y), 3))


def both(name, X, y, **parameters):
    module = naive_bayes if name.endswith("NB") else discriminant_analysis
    return (getattr(each, name)(**parameters).fit(X, y) for each in (posteriori, module))


def test_reg_param():
    ours, theirs = both(QDA.__name__, DIGITS, NUMERALS, reg_param=0.5, store_covariance=True)
    same(ours.decision_function(DIGITS), theirs.decision_function(DIGITS), 1e-7)
    same(ours.covariance_, theirs.covariance_)
    same(ours.scalings_, theirs.scalings_)
    same(np.abs(ours.rotations_[3][:, :5]), np.abs(theirs.rotations_[3][:, :5]))


def test_reg_param_with_fewer_rows_than_columns():
    X, y = table((9, 1), 140)
    own = [np.cov(X[y == 0].T, bias=True), np.zeros((140, 140))]
    same(QDA(reg_param=0.3).fit(X, y).covariance_, np.multiply(own, 0.7) + 0.3 * np.eye(140))


@pytest.mark.parametrize("amount", [1e-9, 0.1])
def test_var_smoothing(amount):
    ours, theirs = both("GaussianNB", DIGITS, NUMERALS, var_smoothing=amount)
    same(ours.predict_joint_log_proba(DIGITS) / theirs.predict_joint_log_proba(DIGITS), 1)
    same(ours.var_, theirs.var_)
    same(ours.epsilon_, theirs.epsilon_)


@pytest.mark.filterwarnings("ignore:alpha too small:UserWarning:sklearn")
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"])
@pytest.mark.parametrize(
    "parameters",
    [{"fit_prior": False}, {"class_prior": [0.1, 0.2, 0.7]}, {"alpha": 0, "force_alpha": False}],
    ids=str,
)
def test_discrete_parameters(name, parameters):
    rows = CODES.clip(max=2) * (y[:, None] != [0, 9, 9])
    ours, theirs = both(name, rows, y, **parameters)
    same(ours.predict_log_proba(CODES.clip(max=2)), theirs.predict_log_proba(CODES.clip(max=2)))
    same(ours.class_log_prior_, theirs.class_log_prior_)


@pytest.mark.parametrize("least", [1, 6, [2, 5, 9]])
def test_min_categories(least):
    ours, theirs = both("CategoricalNB", CODES, y, min_categories=least)
    rows = np.vstack([CODES, ours.n_categories_ - 1, [2, 2, 2]])
    same(ours.predict_proba(rows), theirs.predict_proba(rows))
    same(ours.n_categories_, theirs.n_categories_)
    rest = CategoricalNB(min_categories=least, priors=ours.priors_).fit(CODES[1:], y[1:])
    same(leave_one_out(ours, CODES, y)[:1], rest.predict_proba(CODES[:1]))


@pytest.mark.parametrize(
    "model",
    [
        QDA(reg_param=0.2),
        NB(var_smoothing=0.1),
        CategoricalNB(min_categories=[2, 5, 9], fit_prior=False),
        posteriori.MultinomialNB(class_prior=[1, 1, 2], alpha=0, force_alpha=False),
    ],
    ids=str,
)
def test_they_survive_saving_and_more_rows(model, tmp_path):
    model.fit(CODES[:50], y[:50]).save(tmp_path / "model")
    resumed = load(tmp_path / "model").partial_fit(CODES[50:], y[50:])
    same(resumed.predict_proba(CODES), model.fit(CODES, y).predict_proba(CODES))
    same(resumed.with_priors([0.2, 0.3, 0.5]).priors_, [0.2, 0.3, 0.5])


def test_feature_all():
    same(ComplementNB().fit(CODES, y).feature_all_, CODES.sum(axis=0))


def test_a_solver_changes_nothing():
    expected = LDA(shrinkage=0.2).fit(X, y).transform(X)
    same(LDA("lsqr", 0.2, tol=0.1, store_covariance=True).fit(X, y).transform(X), expected, 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LDA(solver="newton"), "solver must be"),
        (QDA(covariance_estimator=OAS()), 'shrinkage="auto"'),
        (QDA(reg_param=2), "reg_param must be"),
        (CategoricalNB(min_categories=3), "whole numbers"),
        (CategoricalNB(min_categories=[3, 3]), r"shape \(3,\)"),
        (CategoricalNB(class_prior=[0.5, 0.5]), "Number of priors"),
    ],
    ids=str,
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_means_on_a_line_have_one_direction():
    rows = X - LDA().fit(X, y).means_[y] + np.outer(y, [1, 2, 3])
    ours, theirs = both(LDA.__name__, rows, y)
    same(np.abs(ours.transform(rows)), np.abs(theirs.transform(rows)))
    assert ours.scalings_.shape == (3, 1)
    assert len(ours.get_feature_names_out()) == len(ours.explained_variance_ratio_) == 1


@pytest.mark.parametrize("kind", [LDA, BayesClassifier])
def test_shap(kind):
    shap, frame = pytest.importorskip("shap"), pd.DataFrame(X, columns=list("abc"))
    model = kind().fit(frame, y)
    explainer = shap.KernelExplainer(model.predict_proba, frame[:10])
    values = explainer.shap_values(frame[-2:], silent=True)
    same(values.sum(axis=1) + explainer.expected_value, model.predict_proba(frame[-2:]))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]


def test_var_smoothing_counts_a_weight_as_the_row_repeated():
    X, y = table()
    weights = 1 + 4 * (X[:, 0] > 1)
    theirs = naive_bayes.GaussianNB(var_smoothing=0.1).fit(X.repeat(weights, 0), y.repeat(weights))
    same(NB(var_smoothing=0.1).fit(X, y, weights).predict_proba(X), theirs.predict_proba(X))


def test_reg_param_applies_under_either_solver():
    X, y = table()
    theirs = discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.3).fit(X, y)
    same(QDA(solver="eigen", reg_param=0.3).fit(X, y).predict_proba(X), theirs.predict_proba(X))
