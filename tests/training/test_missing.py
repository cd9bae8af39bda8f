"""Missing cells: marginalised at prediction, skipped or estimated by EM at fitting."""

import numpy as np
import pytest

from tests import allow
from tests.support import GAUSSIAN, LDA, NB, QDA, plain_joint, same, table, with_gaps

every_kind = pytest.mark.parametrize("kind", GAUSSIAN)


@every_kind
@pytest.mark.parametrize("width", [2, 5, 20])
def test_prediction_equals_a_fit_without_the_missing_columns(kind, width):
    X, y = table((90, 70, 60), width)
    rows, model = with_gaps(X[:40], 0.35), kind().fit(X, y)
    rows[0] = np.nan
    joint = model.predict_joint_log_proba(rows)
    for row, found in zip(rows, joint, strict=True):
        seen = ~np.isnan(row)
        same(
            found,
            plain_joint(kind, X[:, seen], y, row[seen])[0] if seen.any() else np.log(model.priors_),
        )
    same(model.predict_proba(rows), np.exp(joint) / np.exp(joint).sum(axis=1, keepdims=True))


def test_a_gap_in_one_row_does_not_change_its_neighbours():
    model, far = LDA().fit(*table()), [1e160, 0, 0]
    same(model.predict_proba([far, [np.nan, 0, 0]])[:1], model.predict_proba([far]), 0)


def test_typicality_counts_only_observed_cells():
    X, y = table()
    rows = np.array([[1.0, np.nan, 2.0], [np.nan] * 3])
    (expected,) = QDA().fit(X[:, ::2], y).typicality(rows[:1, ::2])
    same(QDA().fit(X, y).typicality(rows), [expected, 1])


def test_transform_gives_the_expected_coordinates():
    model = LDA().fit(*table())
    drawn, _ = model.sample(400_000, random_state=0)
    near = drawn[np.abs(drawn[:, 0] - 0.5) < 0.05]
    same(model.transform([[0.5, np.nan, np.nan]])[0], model.transform(near).mean(axis=0), 0.04)


def test_diagonal_models_skip_the_cell():
    X, y = table()
    X = with_gaps(X)
    model = NB().partial_fit(X[:33], y[:33]).partial_fit(X[33:], y[33:])
    same(model.theta_, [np.nanmean(X[y == k], axis=0) for k in range(3)])
    same(model.var_, [np.nanvar(X[y == k], axis=0) for k in range(3)])
    same(model.class_count_, np.bincount(y))


def monotone_estimate(X, design):
    """Anderson (1957): the first columns from all rows, the last by regression on the rest."""
    seen, first = ~np.isnan(X[:, -1]), X[:, :-1]
    means = np.linalg.lstsq(design, first)[0]
    covariance = (first - design @ means).T @ (first - design @ means) / len(X)
    regressors = np.column_stack([first, design])[seen]
    solution, (squares,), *_ = np.linalg.lstsq(regressors, X[seen, -1])
    slopes, intercepts = np.split(solution, [first.shape[1]])
    cross = covariance @ slopes
    whole = np.block([[covariance, cross[:, None]], [cross, squares / seen.sum() + slopes @ cross]])
    return np.column_stack([means, intercepts + means @ slopes]), whole


def test_em_reaches_the_closed_form_of_a_monotone_pattern():
    X, y = table((200, 150, 100))
    X[X[:, 0] > 0.9 + np.array([X[y == k, 0].mean() for k in range(3)])[y], -1] = np.nan
    full, shared = QDA().fit(X, y), LDA().fit(X, y)
    for k in range(3):
        mean, covariance = monotone_estimate(X[y == k], np.ones(((y == k).sum(), 1)))
        same(full.means_[k], mean[0], 1e-8)
        same(full.covariance_[k], covariance, 1e-8)
    means, covariance = monotone_estimate(X, np.eye(3)[y])
    same(shared.means_, means, 1e-8)
    same(shared.covariance_, covariance, 1e-8)


@pytest.mark.parametrize("kind", [QDA, LDA])
def test_em_is_unit_free_and_takes_weights_as_repeats(kind):
    X, y = table((90, 70, 60))
    X, weights = with_gaps(X), np.arange(len(y)) % 3
    moved = X * [1e-8, 1, 1e8] + [0, 100, 0]
    expected = kind().fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    same(kind().fit(moved, y, sample_weight=weights).predict_proba(moved), expected, 1e-8)


@pytest.mark.parametrize("kind", [QDA, LDA])
@pytest.mark.parametrize("size", [1, 100])
def test_incomplete_batches_come_close_to_em(kind, size):
    X, y = table((500, 400))
    gappy, model = with_gaps(X), kind()
    gappy[:3, 1] = np.nan
    for start in range(0, len(y), size):
        model.partial_fit(gappy[start : start + size] + 1000, y[start : start + size])
    whole = kind().fit(gappy + 1000, y)
    same(model.means_, whole.means_, 0.05)
    same(model.covariance_, whole.covariance_, 0.12)


@pytest.mark.parametrize("kind", [QDA, LDA])
def test_em_with_constant_empty_and_copied_columns(kind):
    X, y = table((90, 70, 60))
    X = with_gaps(X)
    wider = np.column_stack([X, with_gaps(np.full(len(X), 0.1)), X[:, 0] * np.nan, X[:, 1]])
    same(kind().fit(wider, y).predict_proba(wider), kind().fit(X, y).predict_proba(X), 1e-3)


@every_kind
def test_a_column_that_one_class_never_shows(kind):
    X, y = table(apart=4)
    gappy = X.copy()
    gappy[y == 1, 2] = np.nan
    with pytest.warns(UserWarning, match="'x2' in class 1"):
        assert kind().fit(gappy, y).score(X, y) > 0.9


@allow.too_few_rows
@pytest.mark.parametrize(("n_rows", "width"), [(40, 10), (40, 200)])
def test_few_complete_rows_do_not_collapse_the_covariance(n_rows, width):
    X, y = table((300, 300), width, apart=1.5)
    model = QDA().fit(with_gaps(X[:n_rows], 0.2), y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) > 0.93
