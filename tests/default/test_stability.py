"""The answer does not depend on units or the order of rows, and has no cliffs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris

from posteriori import BayesClassifier
from tests.support import same, table


@pytest.mark.parametrize("loader", [load_iris, load_digits])
def test_deterministic_and_unit_free_even_with_ties(loader):
    X, y = (each[:600] for each in loader(return_X_y=True))
    moved = (X + 3) * np.resize([0.3, -70, 1e-6], X.shape[1])
    expected = BayesClassifier().fit(X, y)
    same(BayesClassifier().fit(X, y).predict_proba(X), expected.predict_proba(X), 0)
    model = BayesClassifier().fit(moved, y)
    same(model.predict_proba(moved), expected.predict_proba(X), 1e-7)
    same(model.typicality(moved), expected.typicality(X), 1e-6)


@st.composite
def awkward_tables(draw):
    """Rows with a continuous column, a coarse one, gaps, levels, copies and perhaps weights."""
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    numbers, y = table((70, 50, 30), seed=random.integers(2**16))
    X = pd.DataFrame(
        {"rating": numbers[:, 0].round(), "level": np.where(numbers[:, 1] > 0, "b", "a")}
    )
    if draw(st.booleans()):
        X["amount"] = np.where(random.random(150) < 0.1, np.nan, np.exp(2 * numbers[:, 2]))
    weights = random.integers(1, draw(st.sampled_from([2, 10])), 150) * 1.0
    rows = np.arange(150).repeat(random.integers(1, 3, 150))
    return X.iloc[rows].reset_index(drop=True), y[rows], weights[rows], random


def fitted(X, y, weights):
    return BayesClassifier().fit(X, y, sample_weight=weights)


@settings(max_examples=10)
@given(awkward_tables())
def test_the_order_of_rows_changes_nothing(problem):
    X, y, weights, random = problem
    order = random.permutation(len(y))
    shuffled = fitted(X.iloc[order], y[order], weights[order])
    same(shuffled.predict_proba(X), fitted(X, y, weights).predict_proba(X), 1e-7)


@settings(max_examples=10)
@given(awkward_tables())
def test_a_small_change_to_the_weights_changes_little(problem):
    X, y, weights, random = problem
    nudged = fitted(X, y, weights * (1 + 1e-6 * random.normal(size=len(y))))
    same(nudged.predict_proba(X), fitted(X, y, weights).predict_proba(X), 0.01)


@settings(max_examples=10)
@given(st.integers(0, 2**16))
def test_a_small_change_to_a_training_cell_changes_little(seed):
    X, y = table((70, 50, 30), seed=seed)
    X[0, 0] = 10.0 ** (seed % 5)
    nudged = X.copy()
    nudged[0, 0] *= 1 + 1e-6
    same(*(BayesClassifier().fit(rows, y).predict_proba(X[1:]) for rows in (X, nudged)), 0.01)
