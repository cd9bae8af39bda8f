import re

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import fractional_matrix_power, logm
from scipy.sparse import csr_array, random_array
from scipy.stats import norm

from posteriori import BayesClassifier, BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from posteriori.analysis.wording import from_log
from tests import allow
from tests.support import GAUSSIAN, LDA, NB, QDA, same, table, with_gaps


def adds_up(model, X):
    why, ordered = model.explain(X), np.sort(model.predict_log_proba(X), axis=1)
    total = why.baseline + why.contributions.sum(axis=1)
    np.testing.assert_allclose(total, ordered[:, -1] - ordered[:, -2], rtol=1e-9, atol=1e-9)
    return why


def clustered():
    """Two classes of two skewed clusters each, and a column of noise."""
    X, y = table((60, 60, 60, 60), apart=3)
    return np.c_[np.exp(X / 3), np.random.default_rng(1).normal(size=len(y))], y % 2


@allow.too_few_rows
@pytest.mark.parametrize("width", [3, 140])
@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
def test_contributions_add_up_near_and_far_and_with_gaps(kind, width):
    X, y = table((20, 15, 10), width)
    rows = np.vstack([X[:10], 8 * X[:5], 1000 * X[:5], with_gaps(X[:8], 0.3), np.nan * X[:1]])
    why = adds_up(kind().fit(X, y), rows)
    assert not why.contributions[np.isnan(rows)].any()
    same(why.baseline, np.log(why.prior[why.winner] / why.prior[why.runner_up]))


def test_mixtures_add_up_and_spare_noise():
    X, y = clustered()
    model = BayesClassifier(components=2).fit(X, y)
    assert "clusters a class" in model.summary()
    strengths = np.abs(adds_up(model, X).contributions).mean(axis=0)
    assert strengths[3] < 0.15 * strengths.max()
    adds_up(model, with_gaps(X[:20], 0.4))


@allow.too_few_rows
@pytest.mark.parametrize("width", [4, 140])
@pytest.mark.parametrize("model", [QDA(), LDA(shrinkage=0.2), NB(), BayesClassifier()], ids=repr)
def test_order_and_units_do_not_matter(model, width):
    X, y = table((20, 15, 10), width)
    random, rows = np.random.default_rng(0), with_gaps(X[:6])
    order, units = random.permutation(width), 10.0 ** random.integers(-6, 7, width)
    before = model.fit(X, y).explain(rows).contributions
    after = model.fit((X * units)[:, order], y).explain((rows * units)[:, order]).contributions
    np.testing.assert_allclose(after, before[:, order], rtol=1e-6, atol=1e-6)


def test_naive_contributions_are_each_columns_ratio():
    X, y = table((30, 20))
    model = NB().fit(X, y)
    why, logs = model.explain(X), norm(model.theta_, model.var_**0.5).logpdf(X[:, None])
    same(why.contributions, (logs[:, 1] - logs[:, 0]) * (2 * why.winner[:, None] - 1))


def test_correlated_contributions_follow_the_documented_formula():
    X, y = table((30, 20))
    model, shares = QDA().fit(X, y), []
    for mean, covariance in zip(model.means_, model.covariance_, strict=True):
        spreads = covariance.diagonal() ** 0.5
        correlations = covariance / np.outer(spreads, spreads)
        z = (X - mean) / spreads @ fractional_matrix_power(correlations, -0.5)
        shares.append(-(z**2) / 2 - np.log(spreads) - logm(correlations).diagonal() / 2)
    why = model.explain(X)
    same(why.contributions, (shares[1] - shares[0]) * (2 * why.winner[:, None] - 1))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "model", [MultinomialNB(), ComplementNB(), ComplementNB(norm=True), BernoulliNB()], ids=repr
)
def test_counts_add_up(model, form):
    X, y = table()
    X = form(np.abs(X).round())
    why = adds_up(model.fit(X, y), X)
    assert why.baseline.any() != isinstance(model, ComplementNB)
    assert "Decision" in str(why)


@allow.column_left_out
@allow.unseen_category
@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
def test_mixed_columns(kind):
    X, y = table()
    frame = pd.DataFrame(
        {"id": range(90), "size": X[:, 0], "site": np.where(X[:, 1] > 0, "n", "s")}
    )
    frame["note"] = [f"row w{i} is of kind{k} today" for i, k in enumerate(y)]
    model = kind().fit(frame, y)
    frame.loc[0, ["site", "note"]], frame.loc[1, "site"] = None, "unseen"
    why = adds_up(model, frame)
    assert not why.contributions[[0, 0, 1, 2], [2, 3, 2, 0]].any()
    assert f"+kind{y[2]}" in str(why[2])


def test_impossible_classes():
    model = CategoricalNB(alpha=0).fit([["r", "x"], ["b", "y"], ["b", "y"]], list("abb"))
    why = model.explain([["r", None], ["r", "y"]])
    assert why.contributions.tolist() == [[np.inf, 0], [0, 0]]
    same(why.log_odds[1], np.log(2))
    assert "the priors decide" in str(why)


def test_without_a_rival_there_is_nothing_to_explain():
    X, y = table()
    for model in (
        QDA().fit(X, 0 * y),
        BayesClassifier().fit(X, 0 * y),
        LDA(priors=[0, 1, 0]).fit(X, y),
    ):
        why = model.explain(X)
        same(np.c_[why.contributions, why.baseline, why.log_odds], 0, 0)
        assert "Why" not in str(why)


def test_wide_sparse_rows_stay_small():
    X, y = random_array((3000, 100_000), density=1e-4, format="csr", rng=0), np.arange(3000) % 2
    assert adds_up(MultinomialNB().fit(X, y), X).contributions.nnz <= X.nnz
    why = BernoulliNB().fit(X, y).explain(X)
    assert "99,988 other columns" in str(why[7])
    with pytest.raises(ValueError, match="1,342 rows or fewer"):
        _ = why.contributions


def test_rows_are_kept_as_they_were():
    X, y = table()
    model = QDA().fit(X, y)
    expected, why = model.explain(X).contributions, model.explain(X)
    X[:] = 0
    same(why.contributions, expected)


def test_prints_the_published_figures(shared):
    X = pd.read_csv(shared / "data/three_classes.csv")
    y = X.pop("y")
    text = str(QDA().fit(X, y).explain(pd.DataFrame({"x1": [2], "x2": [0]})))
    figures = "0.01324926 0.00567072 0.00013878 0.69518 0.29754 0.00728"
    assert set(figures.split()) <= set(text.split())
    assert "Decision: 1" in text


def test_tiny_values_never_print_as_zero():
    assert from_log(np.log(1.97e-21), 5) == "1.97e-21"
    assert from_log(np.log(9.999e-8), 5) == "1.00e-07"
    assert from_log(-5000 * np.log(10) + np.log(2), 5) == "2.00e-5000"
    model = QDA().fit(*table())
    assert re.search(r"\d\.\d\de-\d{5,}", str(model.explain([[1000, 0, 0]])))


def test_costs_change_the_decision_only_and_labels_stay_text():
    model = NB(costs=[[0, 1], [99, 0]]).fit([[1], [3], [6], [8]], ["a", "a", "b\x1b", "b\x1b"])
    why = model.explain([[4]])
    assert (why.winner[0], why.decision[0]) == ("a", "b\x1b")
    assert "Decision: b\\x1b, which has the least expected cost" in str(why)
