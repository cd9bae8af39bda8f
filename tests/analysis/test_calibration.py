"""Intervals cover, and p-values are uniform, by simulation where the truth is known."""

import numpy as np
import pytest
from scipy.stats import chi2
from sklearn import model_selection as splitters
from sklearn.metrics import roc_auc_score

import posteriori
from posteriori import BernoulliNB, StepwiseSelector, evaluate
from tests import allow
from tests.support import FIRST_SEED, LDA, same, table


def study(random, counts, apart, visits=1, likeness=0.9, spread=0.0):
    """Patients of each class, whose visits are correlated by `likeness`, with lognormal weights."""
    patients = np.arange(sum(counts)).repeat(visits)
    y = np.arange(len(counts)).repeat(counts)[patients]
    X = likeness**0.5 * random.normal(size=(sum(counts), 2))[patients]
    X += (1 - likeness) ** 0.5 * random.normal(size=X.shape)
    X[:, 0] += apart * y
    groups = patients if visits > 1 else None
    weights = random.lognormal(0, spread, len(y)) if spread else None
    return X, y, {"groups": groups, "sample_weight": weights}


def figures(found, ending=""):
    overall = [getattr(found, key + ending) for key in ("accuracy", "auc", "expected_cost")]
    of_rarest = [found.by_class[key + ending][-1] for key in ("sensitivity", "specificity")]
    return np.array(overall + of_rarest)


@pytest.mark.parametrize(
    ("counts", "apart", "options"),
    [
        pytest.param((10, 10), 3, {}, id="few errors"),
        pytest.param((200, 4), 1, {}, id="rare class"),
        pytest.param((200, 20), 2, {"spread": 1.5}, id="uneven weights"),
        pytest.param((40, 3), 1, {"visits": 10}, id="three groups of cases"),
        pytest.param((10, 10), 3, {"visits": 10}, id="few groups and few errors"),
        pytest.param((15, 15, 3), 1.5, {"visits": 8}, id="three classes"),
    ],
)
def test_intervals_cover_the_truth(counts, apart, options):
    random = np.random.default_rng(FIRST_SEED)
    X, y, _ = study(random, np.array(counts) * (60_000 // sum(counts)), apart)
    costs = 1 - np.eye(len(counts))
    costs[-1, 0] = 10
    model = LDA(costs=costs).fit(X, y)
    whole = evaluate(model, X, y, cv=None)
    rise = evaluate(model, X * [np.nan, 1], y, cv=None).log_loss - whole.log_loss
    truth = np.r_[figures(whole), rise]
    intervals = []
    for _ in range(150):
        X, y, design = study(random, counts, apart, **options)
        measured = figures(evaluate(model, X, y, cv=None, **design), "_interval")
        intervals.append([*measured, posteriori.importance(model, X, y, **design).interval[0]])
    lows, highs = np.transpose(intervals, (2, 0, 1))
    coverage = ((lows <= truth) & (truth <= highs)).mean(axis=0)
    # 150 draws measure a coverage of 93% to within 6 points. Importance has about 88% at worst.
    assert coverage[:-1].min() > 0.86
    assert coverage[1] >= 0.9
    assert coverage[-1] > 0.78
    assert (lows < highs).all()
    assert np.median(highs - lows, axis=0)[1] < 0.8


def test_no_errors_in_twenty_rows_still_leave_a_doubt():
    X, y = table((10, 10), apart=50)
    found = evaluate(LDA(), X, y)
    wilson = 1.959964**2 / (20 + 1.959964**2)
    same(found.expected_cost_interval, [0, wilson], 1e-6)
    same(evaluate(LDA(costs=[[0, 1], [7, 0]]), X, y).expected_cost_interval, [0, 7 * wilson], 1e-6)
    same(found.auc_interval, [0.05 ** (1 / 10), 1])


def test_without_costs_the_cost_interval_is_that_of_the_error_rate():
    found = evaluate(LDA(), *table(apart=0.5))
    same(found.expected_cost_interval, 1 - np.array(found.accuracy_interval)[::-1])


@allow.uneven_folds
@pytest.mark.parametrize(
    "cv", ["loo", 5, splitters.LeaveOneGroupOut(), splitters.GroupKFold(5)], ids=str
)
def test_holding_a_patient_out_does_not_count_against_its_class(cv):
    random = np.random.default_rng(FIRST_SEED)
    areas = []
    for _ in range(25):
        X, y, design = study(random, (11, 9), apart=0, visits=10, likeness=0)
        patients = random.permutation(20)[design["groups"]]
        areas.append(evaluate(LDA(), X, y, cv, groups=patients).auc)
    assert 0.43 < np.mean(areas) < 0.54


@pytest.mark.parametrize("cv", ["loo", 5, splitters.LeaveOneOut()], ids=str)
def test_a_model_that_knows_nothing_has_the_loss_of_the_class_shares(cv):
    y = np.arange(23) < 7
    found = evaluate(LDA(), np.ones((23, 1)), y, cv, sample_weight=np.ones(23))
    same(np.exp(found.log_posterior), np.tile([16 / 23, 7 / 23], (23, 1)))
    assert found.auc == 0.5


def test_priors_that_were_not_estimated_stay_in_every_fold():
    X, y = np.ones((20, 1)), np.arange(20) < 10
    for model in (LDA(priors=[0.9, 0.1]), BernoulliNB(class_prior=[0.9, 0.1])):
        same(np.exp(evaluate(model, X, y).log_posterior[:, 1]), 0.1)


def test_a_splitter_whose_folds_lean_is_named():
    X, y, design = study(np.random.default_rng(FIRST_SEED), (10, 10), 0, visits=10, likeness=0)
    by_class = splitters.PredefinedSplit(design["groups"] // 4)
    with pytest.warns(UserWarning, match="Give cv a number of folds"):
        evaluate(LDA(), X, y, by_class, **design)


def test_a_single_split_learns_nothing_from_its_test_labels():
    X, y = table((50, 40), apart=0.5)
    seen, held = np.arange(60), np.arange(60, 90)
    expected = LDA().fit(X[seen], y[seen]).predict_log_proba(X[held])
    found = evaluate(LDA(), X, y, [(seen, held)])
    same(found.log_posterior, expected)
    same(found.auc, roc_auc_score(y[held], expected[:, 1]))


@pytest.mark.parametrize(("sizes", "width"), [((60, 60), 50), ((200, 12), 10), ((10,) * 6, 4)])
def test_p_values_of_noise_are_uniform(sizes, width):
    random = np.random.default_rng(FIRST_SEED)
    y = np.arange(len(sizes)).repeat(sizes)
    p_values = []
    for _ in range(150):
        X = random.normal(size=(len(y), width))
        functions = posteriori.canonical(X, y)
        removal = functions.tables["f_to_remove"]["p_value"][0]
        entry = StepwiseSelector(max_columns=1).fit(X, y).steps_["adjusted_p_value"][0]
        box = posteriori.box_m(X, y).p_value
        p_values.append([box, functions.p_values[0], functions.rao_p_value, removal, entry])
    assert (np.array(p_values) < 0.05).mean(axis=0).max() < 0.12
    same((np.array(p_values) < 0.5).mean(axis=0)[:-1], 0.5, 0.15)


def test_with_ample_rows_boxs_p_value_is_the_textbook_one():
    X = np.random.default_rng(FIRST_SEED).normal(size=(3000, 4))
    found = posteriori.box_m(X, np.arange(3000) % 3)
    same(found.p_value, chi2.sf(found.chi_square, found.dof), 1e-4)


def test_tests_that_count_weights_as_rows_say_so():
    X, y = table()
    assert "survey weights" in str(posteriori.canonical(X, y, sample_weight=np.full(90, 1100)))
    assert "survey weights" not in str(posteriori.canonical(X, y, sample_weight=np.ones(90)))


@pytest.mark.parametrize(("sizes", "width"), [((60, 60), 50), ((400, 25), 20), ((30, 30), 4)])
def test_identical_classes_are_as_separate_as_chance_makes_them(sizes, width):
    random = np.random.default_rng(FIRST_SEED)
    y = np.arange(2).repeat(sizes)
    found = [posteriori.separability(random.normal(size=(len(y), width)), y) for _ in range(60)]
    mean = np.mean([each.bhattacharyya[0, 1] for each in found])
    same(mean / found[0].chance_bhattacharyya[0, 1], 1, 0.15)
    assert "by chance" in str(found[0])


def test_chance_vanishes_with_ample_rows_and_is_total_with_too_few():
    assert posteriori.separability(*table((5000, 5000))).chance_jeffries_matusita[0, 1] < 0.005
    assert posteriori.separability(*table((6, 6), width=9)).chance_jeffries_matusita[0, 1] == 2
