"""The textbook Gaussian classifiers against plain algebra and scikit-learn."""

import mpmath
import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn import discriminant_analysis as theirs
from sklearn.covariance import oas

from posteriori import BayesClassifier
from tests import allow
from tests.support import (
    FIRST_SEED,
    GAUSSIAN,
    LDA,
    NB,
    QDA,
    plain_covariances,
    plain_joint,
    same,
    table,
)

every_kind = pytest.mark.parametrize("kind", GAUSSIAN)
X, y = table()


@every_kind
@pytest.mark.parametrize(
    ("width", "n_classes"), [(1, 2), (2, 3), (7, 9), (8, 2), (37, 5), (130, 3)]
)
def test_kernels_agree_with_plain_algebra_in_every_layout(kind, width, n_classes):
    X, y = table([3 * width + 150 + k for k in range(n_classes)], width, apart=0.2)
    joint = plain_joint(kind, X, y, X)
    strided = np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2]
    for rows in (X, np.asfortranarray(X), strided, X[::-1].copy()[::-1], sparse.csr_array(X)):
        model = kind().fit(rows, y)
        same(model.predict_joint_log_proba(rows), joint)
        same(model.predict_log_proba(rows), log_softmax(joint, axis=1))
        same(model.predict_proba(rows), np.exp(log_softmax(joint, axis=1)))
        same(model.predict(rows), joint.argmax(axis=1))
        for count in (1, 2, 31, 33):
            same(model.predict_proba(rows[:count]), model.predict_proba(X)[:count], 1e-13)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_match_scikit_learn(n_classes):
    X, y = table([30, 40, 50, 60][:n_classes], 4)
    ours, peer = LDA().fit(X, y), theirs.LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    for name in ("means_", "priors_", "covariance_"):
        same(getattr(ours, name), getattr(peer, name))
    same(ours.predict_proba(X), peer.predict_proba(X))
    same(ours.decision_function(X), np.squeeze(X @ ours.coef_.T + ours.intercept_))
    peer = theirs.LinearDiscriminantAnalysis().fit(X, y)
    for name in ("coef_", "intercept_", "xbar_", "explained_variance_ratio_"):
        same(getattr(ours, name), getattr(peer, name))
    same(np.abs(ours.transform(X)), np.abs(peer.transform(X)))
    ours = QDA().fit(X, y)
    peer = theirs.QuadraticDiscriminantAnalysis(store_covariance=True).fit(X, y)
    same(ours.covariance_, peer.covariance_)
    same(ours.decision_function(X), peer.decision_function(X))
    same(NB().fit(X, y).var_, [X[y == k].var(axis=0) for k in range(n_classes)])


def test_pooling_then_shrinkage():
    blend = 0.7 * plain_covariances(QDA, X, y) + 0.3 * plain_covariances(LDA, X, y)
    same(QDA(pooling=0.3, shrinkage=0.2).fit(X, y).covariance_, blend * (0.8 + 0.2 * np.eye(3)))


def test_automatic_shrinkage_is_oas_on_correlations():
    X, y = table((40, 60), 8)
    for k, covariance in enumerate(QDA(shrinkage="auto").fit(X, y).covariance_):
        spreads = X[y == k].std(axis=0)
        same(covariance, oas(X[y == k] / spreads)[0] * np.outer(spreads, spreads))


@pytest.mark.parametrize("kind", [QDA, LDA])
def test_mahalanobis(kind):
    model, inverses = kind().fit(X, y), np.linalg.inv(plain_covariances(kind, X, y))
    gaps = X[:, None] - model.means_
    squared = np.einsum("nki,kij,nkj->nk", gaps, inverses, gaps)
    same(model.mahalanobis(X), squared)


@every_kind
def test_samples_refit_to_the_same_model(kind):
    model = kind(priors=[0.2, 0.3, 0.5]).fit(X, y)
    drawn, labels = model.sample(200_000, random_state=1)
    same(np.bincount(labels) / len(labels), model.priors_, 0.01)
    same([drawn[labels == k].mean(axis=0) for k in range(3)], model.means_, 0.03)
    same(plain_covariances(QDA, drawn, labels), plain_covariances(kind, X, y), 0.05)
    same(model.sample(5, random_state=2)[0], model.sample(5, random_state=2)[0], 0)


@every_kind
@pytest.mark.parametrize("distance", [8, 1000])
def test_far_log_probabilities_are_exact(kind, distance):
    model, point = kind().fit(X, y), X.mean(axis=0) + distance * X.std(axis=0)
    with mpmath.workdps(400):
        joint = []
        for k, covariance in enumerate(plain_covariances(kind, X, y)):
            gap, matrix = mpmath.matrix(point - X[y == k].mean(axis=0)), mpmath.matrix(covariance)
            squared = (gap.T * matrix**-1 * gap)[0]
            joint.append(
                mpmath.log((y == k).mean() / mpmath.sqrt(mpmath.det(matrix))) - squared / 2
            )
        exact = [-mpmath.log(mpmath.fsum(mpmath.exp(b - a) for b in joint)) for a in joint]
    logs = model.predict_log_proba([point])[0]
    np.testing.assert_allclose(logs, np.array(exact, float), rtol=1e-9, atol=1e-300)


def test_close_classes_stay_exact_beside_a_distant_one():
    far = X + (y == 2)[:, None] * 1e7
    same(
        LDA().fit(far, y).predict_log_proba(far)[y < 2, :2],
        log_softmax(plain_joint(LDA, far, y, far), axis=1)[y < 2, :2],
        1e-7,
    )


@every_kind
def test_priors_and_costs(kind):
    model = kind().fit(X, y)
    changed = model.with_priors({2: 0.7, 0: 0.2, 1: 0.1})
    odds = model.predict_proba(X) / model.priors_ * [0.2, 0.1, 0.7]
    same(changed.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))
    same(kind(priors=[0.2, 0.1, 0.7]).fit(X, y).predict_proba(X), changed.predict_proba(X))
    costs = np.array([[0, 1, 1], [1, 0, 1], [30, 1, 0]])
    for given in (costs, {2: {0: 30}}):
        wary = model.with_costs(given)
        same(wary.predict_proba(X), model.predict_proba(X), 0)
        same(wary.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))
    assert (wary.predict(X) != model.predict(X)).any()
    assert (model.priors, model.costs) == (None, None)


@allow.too_few_rows
@pytest.mark.parametrize(
    "model",
    [QDA(shrinkage=0.3), QDA(shrinkage="auto", pooling=0.5), LDA(shrinkage=0.1), QDA(), LDA()],
    ids=str,
)
def test_thin_factor_equals_dense_scatter(model):
    X, y = table((20, 15, 10), 150, apart=0.1)
    new = table((9,), 150, seed=1, apart=0)[0]
    new[::2, :7] = np.nan
    repeats = 4
    thin = model.fit(X, y, sample_weight=repeats).predict_joint_log_proba(new)
    dense = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_joint_log_proba(new)
    same(thin, dense, 1e-7)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (QDA(shrinkage=1.5), "shrinkage"),
        (QDA(pooling="auto"), "pooling"),
        (QDA(unbiased="yes"), "unbiased"),
        (LDA(n_components=3), "n_components"),
        (LDA(priors=[0.5, 0.5]), "Number of priors"),
        (LDA(priors=[0.5, 0.4, 0.3]), "should be 1"),
        (LDA(priors=[1.2, -0.1, -0.1]), "negative"),
        (LDA(priors=[np.nan, 0.5, 0.5]), "NaN"),
        (NB(priors={0: 0.5, 1: 0.5}), "no probability for class 2"),
        (NB(priors={0: 0.3, 1: 0.3, 2: 0.3, 7: 0.1}), "name 7"),
        (NB(costs=[[0, 1], [1, 0]]), "Number of costs"),
        (NB(costs={0: {9: 1}}), "name 9"),
    ],
    ids=str,
)
def test_bad_parameters_name_the_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


def test_the_advice_for_too_few_rows_is_safe_for_spectra():
    random, bands = np.random.default_rng(FIRST_SEED), np.linspace(0, 1, 32)
    y = np.arange(2100) % 2
    smooth = random.normal(size=(2100, 4)) @ np.cos(np.pi * np.arange(4)[:, None] * bands)
    peak = 0.06 * np.exp(-(((bands - 0.4) / 0.04) ** 2))
    X = smooth + y[:, None] * peak + 0.01 * random.normal(size=(2100, 32))
    with pytest.warns(UserWarning, match="compare it with the tuned model"):
        warned = QDA().fit(X[:100], y[:100])
    models = warned, QDA(shrinkage="auto"), BayesClassifier()
    scores = [warned.score(X[100:], y[100:])]
    scores += [model.fit(X[:100], y[:100]).score(X[100:], y[100:]) for model in models[1:]]
    assert scores[1] < 0.7 < scores[0] < scores[2] + 0.01


@allow.too_few_rows
@pytest.mark.parametrize("kind", [QDA, LDA])
@pytest.mark.parametrize("share", [0.005, 0.05, 0.9])
def test_gaps_in_a_very_wide_table_are_marginalised(kind, share):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 1500)), np.arange(30) % 2
    model = kind().fit(X + y[:, None], y)
    rows = np.where(random.random((2, 1500)) < share, np.nan, random.normal(size=(2, 1500)))
    covariances = np.broadcast_to(model.covariance_, (2, 1500, 1500))
    for row, joint in zip(rows, model.predict_joint_log_proba(rows), strict=True):
        seen = ~np.isnan(row)
        for mean, covariance, actual in zip(model.means_, covariances, joint, strict=True):
            marginal, residual = covariance[np.ix_(seen, seen)], (row - mean)[seen]
            squared = residual @ np.linalg.solve(marginal, residual)
            log_det = np.linalg.slogdet(2 * np.pi * marginal).logabsdet
            assert actual == pytest.approx(np.log(0.5) - (squared + log_det) / 2, rel=1e-9)
