import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import posteriori
from posteriori import datasets, evaluate
from tests.support import LDA, NB, QDA, same, table


def test_the_default_data_match_proc_and_the_textbook(shared):
    frame = pd.read_csv(shared / "data/islr_default.csv")
    X, y = frame[["balance"]].assign(student=(frame.student == "Yes") * 1.0), frame.default
    found = evaluate(LDA(unbiased=True).fit(X, y), X, y, cv=None)
    same([found.auc, *found.auc_interval], [0.9495584340, 0.9401357645, 0.9589811034])
    line = found.thresholds.to_frame().set_index("threshold").loc[0.2]
    counts = ["true_negatives", "false_negatives", "false_positives", "true_positives"]
    assert line[counts].tolist() == [9432, 138, 235, 195]
    same(line[["sensitivity", "ppv", "npv"]], [195 / 333, 195 / 430, 9432 / 9570])
    same([found.sensitivity, found.specificity], [81 / 333, 9644 / 9667])
    same(found.sensitivity_interval, binomtest(81, 333).proportion_ci(method="wilson"))
    same(found.specificity_interval, binomtest(9644, 9667).proportion_ci(method="wilson"))


@pytest.mark.parametrize("sizes", [(70, 30), (40, 30, 20)])
@pytest.mark.parametrize("weighted", [False, True])
def test_measures_match_scikit_learns_with_ties_and_weights(sizes, weighted):
    X, y = table(sizes, width=2, apart=0.7)
    X, weights = X.round(), np.random.default_rng(1).integers(0, 4, len(y)) if weighted else None
    model, given = QDA().fit(X, y), {"sample_weight": weights}
    found, chances = evaluate(model, X, y, cv=None, **given), model.predict_proba(X)
    scores = chances[:, 1] if len(sizes) == 2 else chances
    same(found.auc, metrics.roc_auc_score(y, scores, multi_class="ovr", **given))
    same(found.average_precision, metrics.average_precision_score(y, scores, **given))
    same(found.brier, metrics.brier_score_loss(y, scores, **given))
    same(found.kappa, metrics.cohen_kappa_score(y, model.predict(X), **given))
    same(found.confusion, metrics.confusion_matrix(y, model.predict(X), **given))
    same(np.trapezoid(*found.roc(1).corners[::-1]), found.by_class["auc"][1])


def test_the_interval_of_a_mean_auc_is_delongs_for_each_class_against_the_rest():
    X, y = table((120, 90, 60), apart=0.5)
    model = LDA().fit(X, y)
    found, terms = evaluate(model, X, y, cv=None), np.zeros(len(y))
    for k, scores in enumerate(model.predict_proba(X).T):
        wins = scores[y == k, None] > scores[y != k]
        for side, shares in ((y == k, wins.mean(axis=1)), (y != k, wins.mean(axis=0))):
            terms[side] += (shares - wins.mean()) / (len(shares) * (len(shares) - 1)) ** 0.5 / 3
    same(np.diff(found.auc_interval), 2 * 1.959964 * np.linalg.norm(terms), 1e-6)


def test_the_positive_class_can_be_named():
    X, y = datasets.two_classes()
    second, first = evaluate(LDA(), X, y), evaluate(LDA(), X, y, positive="A")
    assert (second.positive, first.positive) == ("B", "A")
    same(
        [first.sensitivity, first.auc, first.brier], [second.specificity, second.auc, second.brier]
    )
    risks = np.exp(first.log_posterior[:, 0])
    same(first.average_precision, metrics.average_precision_score(y == "A", risks))
    same(
        [first.reliability[key] for key in ("observed", "predicted")],
        calibration_curve(y == "A", risks, n_bins=10),
    )
    with pytest.raises(ValueError, match="it is 'C' and the classes are 'A', 'B'"):
        evaluate(LDA(), X, y, positive="C")
    with pytest.raises(ValueError, match="from 0 to 1"):
        first.at_thresholds(50)


def test_expected_cost_is_a_mean_a_row():
    X, y = datasets.two_classes()
    found, plain = evaluate(LDA(costs={"B": {"A": 15}}), X, y), evaluate(LDA(), X, y)
    same(found.expected_cost, (found.confusion[0, 1] + 15 * found.confusion[1, 0]) / len(y))
    same(found.at_thresholds(1 / 16)["expected_cost"], found.expected_cost)
    same([found.guessing_cost, plain.expected_cost], [2 / 3, 1 - plain.accuracy])
    assert ("expected cost" in str(found), "expected cost" in str(plain)) == (True, False)


def test_rows_of_one_class_leave_the_curves_undefined():
    X, y = table((30, 20))
    found = evaluate(NB().fit(X, y), X[y == 0], y[y == 0], cv=None)
    plain = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert (plain["auc"], plain["sensitivity"]) == (None, None)
    assert "nan" not in str(found)


def test_very_many_classes_do_without_their_probabilities(monkeypatch):
    X, y = table([6] * 40, apart=3)
    whole = evaluate(NB().fit(X, y), X, y, cv=None)
    monkeypatch.setattr("posteriori.analysis.outcomes._MOST_KEPT_CELLS", 1000)
    lean = evaluate(NB().fit(X, y), X, y, cv=None)
    assert (lean.log_posterior, lean.brier) == (None, whole.brier)
    assert ("AUC  " in str(whole), "average precision" in str(lean)) == (True, False)


def test_results_print_as_tables_and_become_frames():
    X, y = table((40, 30))
    X, y = pd.DataFrame(X, columns=["a\x1b[2J", "b", "c"]), np.array(["=x", "y\n"])[y]
    model, found = LDA().fit(X, y), evaluate(LDA(), X, y, cv="loo")
    for result, shape in (
        (found, (9, 4)),
        (found.thresholds, (14, 14)),
        (posteriori.importance(model, X, y), (3, 5)),
        (posteriori.separability(X, y), (1, 6)),
        (posteriori.box_m(X, y), (1, 4)),
        (posteriori.learning_curve(model, X, y, sizes=[20, 40], repeats=2), (2, 2)),
        (posteriori.canonical(X, y), (1, 8)),
        (posteriori.StepwiseSelector(1).fit(X, y).steps_, (3, 7)),
        (model.explain(X), (70, 8)),
    ):
        assert result.to_frame().shape == shape
        assert all(line.isprintable() for line in str(result).split("\n"))
        assert "\n" in str(result)
    assert found.to_frame().set_index("measure").value["auc"] == found.auc
    same(found.to_frame("confusion").set_index("true"), found.confusion)
    assert found.to_frame("comparison").model.tolist() == ["full", "shared", "naive"]
    with pytest.raises(ValueError, match="one of measures"):
        found.to_frame("roc")
