"""The faults that the other files try one at a time, in random combinations."""

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier
from tests import allow
from tests.support import FIRST_SEED, log_loss, table


def noise_columns(X, y, new, random):
    def padded(rows):
        return np.c_[
            rows, random.lognormal(size=(len(rows), 10)), random.normal(size=(len(rows), 10))
        ]

    return padded(X), y, padded(new)


def rare_flags(X, y, new, random):
    X, new = (np.c_[rows, random.random((len(rows), 5)) < 0.003] for rows in (X, new))
    return X, y, new


def codes(X, y, new, random):
    column = np.eye(X.shape[1], dtype=bool)[random.integers(X.shape[1])]
    X, new = (np.where(column & (random.random((len(r), 1)) < 0.05), -999, r) for r in (X, new))
    return X, y, new


def outliers(X, y, new, random):
    X = X.copy()
    X[random.integers(len(X), size=4), random.integers(X.shape[1], size=4)] *= 1000
    return X, y, new


def gaps_by_class(X, y, new, random):
    return (
        np.c_[X, np.where(y == 1, np.nan, random.normal(size=len(y)))],
        y,
        np.c_[new, random.normal(size=len(new))],
    )


def copies(X, y, new, random):
    rows = np.arange(len(y)).repeat(random.integers(1, 6, len(y)))
    return X[rows], y[rows], new


def rare_class(X, y, new, random):
    return X, np.where(np.arange(len(y)) < 2, 9, y), new


def sorted_serials(X, y, new, random):
    order = np.argsort(y, kind="stable")
    return (
        np.c_[X[order], 1000 + np.arange(len(y))],
        y[order],
        np.c_[new, 9000 + np.arange(len(new))],
    )


NUISANCES = (
    noise_columns,
    rare_flags,
    codes,
    outliers,
    gaps_by_class,
    rare_class,
    copies,
    sorted_serials,
)


@allow.code_for_a_gap
@allow.column_left_out
@allow.column_that_a_class_lacks
@pytest.mark.parametrize("case", range(20 * FIRST_SEED, 20 * FIRST_SEED + 20))
def test_nuisances_in_combination(case):
    random, n_rows = np.random.default_rng(case), (150, 400, 1500)[case % 3]
    X, y = table((1500,) * (2 + case % 2), 5, case, apart=0.7)
    (X, new), (y, truth) = np.split(X, [n_rows]), np.split(y, [n_rows])
    clean = log_loss(BayesClassifier().fit(X, y), new, truth)
    for nuisance in NUISANCES:
        if random.random() < 0.5:
            X, y, new = nuisance(X, y, new, random)
    X, new = (pd.DataFrame(rows).add_prefix("x") for rows in (X, new))
    spoiled = log_loss(BayesClassifier().fit(X, y), new, truth)
    assert spoiled < min(1.2 * clean + 15 / n_rows + 0.02, np.log(2 + case % 2) + 0.03)
