import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    MultinomialNB,
    leave_one_out,
)
from tests import allow
from tests.support import GAUSSIAN, LDA, NB, QDA, same, table, with_gaps

SMALL = (12, 10, 8)


def refitted(model, X, y):
    """The definition: fit without each row, under the priors of all."""
    classes, sizes = np.unique(y, return_counts=True)
    out, rows = np.zeros((len(y), len(classes))), getattr(X, "iloc", X)
    for i in range(len(y)):
        others = np.flatnonzero(np.arange(len(y)) != i)
        fitted, left = clone(model).fit(rows[others], y[others]), np.isin(classes, y[others])
        if model.priors is None and not isinstance(model, ComplementNB):
            fitted = fitted.with_priors(sizes[left] / sizes[left].sum())
        out[i, left] = fitted.predict_proba(rows[[i]])[0]
    return out


@pytest.mark.parametrize(("name", "label"), [("iris", "Species"), ("wine", "cultivar")])
@pytest.mark.parametrize(("key", "kind"), [("lda", LDA), ("qda", QDA)])
@pytest.mark.parametrize("method", ["moment", "mle"])
def test_matches_mass(shared, name, label, key, kind, method):
    X = pd.read_csv(shared / f"data/{name}.csv")
    y = X.pop(label)
    known = json.loads((shared / f"data/ref_mass_{name}.json").read_text())[key][method]["loo"]
    expected = known["posterior"] if isinstance(known, dict) else known
    same(leave_one_out(kind(unbiased=method == "moment"), X, y), expected)


@pytest.mark.parametrize(
    "model",
    [
        *(kind(unbiased=unbiased) for kind in GAUSSIAN for unbiased in (False, True)),
        QDA(shrinkage=0.3, pooling=0.2),
        QDA(shrinkage="auto"),
        LDA(shrinkage="auto", priors=[0.2, 0.3, 0.5]),
    ],
    ids=repr,
)
def test_equals_refitting(model):
    X, y = table(SMALL)
    same(leave_one_out(model, X, y), refitted(model, X, y))


def awkward(case):
    X, y = table({"lone row": (12, 10, 1), "few rows": (12, 4, 2)}.get(case, SMALL))
    if case == "copied and constant":
        X = np.c_[X, X[:, 0], np.full(len(y), 0.1)]
    elif case == "one row has all the spread":
        X = np.c_[X, np.arange(len(y)) == 3]
    elif case == "constant in a class":
        X[y == 1, 2] = 0.5
    elif case == "outlier":
        X[4, 1] = 1e7
    elif case == "wide":
        X, y = table((6, 5, 5), width=140, apart=0.1)
    return X, y


@allow.constant_column
@allow.too_few_rows
@pytest.mark.parametrize("kind", GAUSSIAN)
@pytest.mark.parametrize(
    "case",
    [
        "lone row",
        "few rows",
        "copied and constant",
        "one row has all the spread",
        "constant in a class",
        "outlier",
        "wide",
    ],
)
def test_singular_tables_equal_refitting(kind, case):
    X, y = awkward(case)
    same(leave_one_out(kind(), X, y), refitted(kind(), X, y), 1e-7)


def test_missing_cells():
    X, y = table((30, 30))
    X = with_gaps(X, 0.08)
    same(leave_one_out(NB(), X, y), refitted(NB(), X, y))
    for model in (QDA(), LDA()):  # The other rows' gaps stay filled as the whole fit filled them.
        exact, seen = refitted(model, X, y), clone(model).fit(X, y).predict_proba(X)
        assert (
            np.abs(leave_one_out(model, X, y) - exact).mean() < 0.25 * np.abs(seen - exact).mean()
        )


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        MultinomialNB(),
        MultinomialNB(alpha=0),
        MultinomialNB(alpha=np.linspace(0.1, 2, 6)),
        ComplementNB(),
        ComplementNB(norm=True),
        ComplementNB(alpha=0),
        BernoulliNB(binarize=1),
        BernoulliNB(alpha=0),
    ],
    ids=lambda model: repr(model)[:30],
)
def test_counts_equal_refitting(model, sparse):
    random, y = np.random.default_rng(0), np.arange(18) % 3
    X = random.poisson(2 * random.random((3, 6))[y]) * 1.0
    X = csr_array(X) if sparse else X
    same(leave_one_out(model, X, y), refitted(model, X, y))


@allow.unseen_category
@pytest.mark.parametrize(
    "model", [CategoricalNB(), CategoricalNB(alpha=0), BernoulliNB()], ids=repr
)
def test_levels_with_gaps_equal_refitting(model):
    X, y = table(SMALL)
    X = with_gaps(X.round().clip(-1, 1))
    X[0, 0] = 7  # A level that leaves with its row.
    same(leave_one_out(model, X, y), refitted(model, X, y))


def test_mixed_columns_equal_refitting():
    X, y = table(SMALL)
    random, frame = np.random.default_rng(0), pd.DataFrame(X, columns=list("abc"))
    frame["site"] = random.choice(["north", "south", None], len(y))
    frame["note"] = [" ".join(f"w{n}" for n in random.integers(9 * k, 70, 6)) for k in y]
    assert "Text" in QDA().fit(frame, y).summary()
    same(leave_one_out(QDA(), frame, y), refitted(QDA(), frame, y))


def test_tuned_model_forgets_each_row():
    X, y = table((20, 20), width=12, apart=0.3)
    model = BayesClassifier(covariance="full").fit(X, y)
    held, own = leave_one_out(model, X, y), (np.arange(len(y)), y)
    same(held.sum(axis=1), 1)
    assert (held[own] < model.predict_proba(X)[own]).mean() > 0.9


def test_refusals():
    with pytest.raises(ValueError, match="at least 2 rows"):
        leave_one_out(QDA(), [[1.0]], ["a"])
    with pytest.raises(ValueError, match="posteriori classifier"):
        leave_one_out(QDA, *table())
