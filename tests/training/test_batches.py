"""Units, weights, batching and merging leave the model as it is."""

import pickle
from copy import deepcopy
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from posteriori import BayesClassifier, BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from tests import allow
from tests.support import GAUSSIAN, LDA, NB, QDA, same, table

every_kind = pytest.mark.parametrize("kind", GAUSSIAN)
X, y = table()

gaussian = [QDA(), LDA(), NB(), QDA(shrinkage="auto", pooling=0.3), LDA(unbiased=True)]
discrete = [MultinomialNB(), BernoulliNB(binarize=1), ComplementNB(), CategoricalNB()]
seeds = st.integers(0, 2**16)


@st.composite
def problems(draw, models=gaussian + discrete):
    """A model and a table, sometimes with tiny classes or more columns than rows."""
    model, seed = clone(draw(st.sampled_from(models))), draw(seeds)
    sizes = draw(st.lists(st.integers(1, 40), min_size=2, max_size=4).filter(lambda s: max(s) > 2))
    X, y = table(sizes, draw(st.sampled_from([1, 3, 9, 140])), seed, apart=0.5)
    return model, X if isinstance(model, GAUSSIAN) else np.abs(X).round(), y


def scores(model, X):
    return model.predict_joint_log_proba(X[:10])


def alike(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-8)


@allow.too_few_rows
@given(problems(gaussian), seeds)
def test_units(problem, seed):
    model, X, y = problem
    random = np.random.default_rng(seed)
    moved = (X + random.normal(size=X.shape[1]) * 10) * 10.0 ** random.integers(-9, 9, X.shape[1])
    alike(model.fit(moved, y).predict_log_proba(moved), clone(model).fit(X, y).predict_log_proba(X))


@allow.too_few_rows
@given(problems(), seeds, st.integers(2, 7))
def test_batches_and_merges_in_any_order(problem, seed, n_parts):
    model, X, y = problem
    expected = scores(clone(model).fit(X, y), X)
    order = np.random.default_rng(seed).permutation(len(y)) if seed % 2 else np.argsort(y)
    parts = [part for part in np.array_split(order, n_parts) if len(part)]
    shards = [clone(model).partial_fit(X[part], y[part]) for part in parts]
    for part in parts:
        model.partial_fit(X[part], y[part])
    alike(scores(model, X), expected)
    alike(scores(reduce(lambda a, b: b.merge(a), shards), X), expected)


@allow.too_few_rows
@given(problems(), seeds)
def test_weights_are_repeats(problem, seed):
    model, X, y = problem
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    weights[:2] = 1
    expected = scores(clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights)), X)
    alike(scores(model.fit(X, y, sample_weight=weights), X), expected)


@every_kind
def test_row_by_row(kind):
    model = kind()
    for i in np.argsort(-y):
        model.partial_fit(X[[i]], y[[i]])
    same(model.predict_proba(X), kind().fit(X, y).predict_proba(X))


@every_kind
def test_tiny_weights_and_an_outlier_of_weight_zero(kind):
    rows, labels, weights = np.vstack([[1e300] * 3, X]), np.append(0, y), np.r_[0, [1e-10] * len(y)]
    model = kind().fit(rows, labels, sample_weight=weights)
    same(model.predict_proba(X), kind().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity")]
)
def test_bad_weights(weight, cause):
    with pytest.raises(ValueError, match=cause):
        LDA().fit(X, y, sample_weight=np.r_[weight, np.ones(len(y) - 1)])


def test_unbiased_needs_weights_that_count_rows():
    with pytest.raises(ValueError, match="unbiased"):
        QDA(unbiased=True).fit(X, y, sample_weight=1 / len(y))


@every_kind
@pytest.mark.parametrize("priors", [None, {0: 0.1, 1: 0.1, 2: 0.1, 9: 0.7}])
def test_a_declared_class_without_rows_never_wins(kind, priors):
    model = kind(priors=priors, costs={0: {9: 0}, 1: {9: 0}, 2: {9: 0}})
    model.partial_fit(X, y, classes=[0, 1, 2, 9])
    assert model.classes_.tolist() == [0, 1, 2, 9]
    assert not model.predict_proba(X)[:, 3].any()
    assert 9 not in model.predict(X)
    expected = kind(priors=priors and [1 / 3] * 3).fit(X, y)
    same(model.predict_proba(X)[:, :3], expected.predict_proba(X))
    same(model.typicality(X), expected.typicality(X))


@every_kind
def test_a_batch_that_raises_changes_nothing(kind):
    model = kind(priors=[0.2, 0.3, 0.5]).fit(X, y)
    before = model.predict_proba(X)
    for rows, labels, cause in (
        (X + np.inf, y, "infinity"),
        (X[:, :2], y, "features"),
        (X, y + 1, "priors"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(rows, labels)
    same(model.predict_proba(X), before, 0)


@pytest.mark.parametrize("kind", [NB, BayesClassifier])
def test_a_column_that_is_empty_in_the_first_batch(kind):
    rows = pd.DataFrame({"noise": np.cos(np.arange(len(y))), "late": np.array(list("abc"))[y]})
    model = kind().partial_fit(rows[:1].assign(late=None), y[:1])
    for cells in (rows.late, y * 1.5):
        late = rows.assign(late=cells)
        assert deepcopy(model).partial_fit(late, y).score(late, y) == 1


def test_a_textbook_model_that_no_longer_has_its_first_rows_refuses_a_change_of_kind():
    rows = pd.DataFrame({"noise": np.cos(np.arange(len(y))), "late": None})
    model = pickle.loads(pickle.dumps(NB().partial_fit(rows, y)))
    with pytest.raises(ValueError, match="'late' was empty in the rows so far"):
        model.partial_fit(rows.assign(late=y * 1.5), y)


def test_automatic_shrinkage_counts_rows_when_weights_are_small():
    weighted = LDA(shrinkage="auto").fit(X, y, sample_weight=1 / len(y))
    same(weighted.covariance_, LDA(shrinkage="auto").fit(X, y).covariance_)


def test_changed_parameters_take_effect_at_the_next_batch():
    model = QDA().fit(X[:50], y[:50]).set_params(pooling=1.0).partial_fit(X[50:], y[50:])
    same(model.predict_proba(X), LDA().fit(X, y).predict_proba(X))


frame = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("other", "table", "difference"),
    [
        (LDA(), frame, "LinearDiscriminantAnalysis"),
        (QDA(shrinkage=0.5), frame, "shrinkage"),
        (QDA(priors=[0.2, 0.3, 0.5]), frame, "priors"),
        (QDA(), frame[["a", "b"]], "column 'c'"),
        (QDA(), frame[["a", "c", "b"]], "order"),
        (QDA(), frame.assign(c=np.where(frame.c > 0, "up", "down")), "'c' is numeric"),
    ],
)
def test_merging_names_the_difference(other, table, difference):
    with pytest.raises(ValueError, match=difference):
        QDA().fit(frame, y).merge(other.fit(table, y))
