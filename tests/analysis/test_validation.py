import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import posteriori
from posteriori import BayesClassifier, MultinomialNB, evaluate
from tests.support import LDA, NB, QDA, same, table


def patients(seed, count=40, visits=8, width=12, effect=0.0):
    """Visits differ little within a patient, so a model can learn who is who."""
    random = np.random.default_rng(seed)
    groups = random.permutation(np.arange(count).repeat(visits))
    X = random.normal(size=(count, width))[groups] + 0.2 * random.normal(size=(len(groups), width))
    return X + effect * (groups % 2)[:, None], groups % 2, groups


@pytest.mark.parametrize(
    "cv",
    [
        splitters.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        splitters.ShuffleSplit(4, test_size=0.2, train_size=0.5, random_state=0),
        splitters.TimeSeriesSplit(2),
        splitters.GroupKFold(3),
        splitters.LeavePGroupsOut(2),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter_gives_scikit_learns_scores(cv):
    X, y = table(apart=0.6)
    groups = np.array(list("pqrstu"))[np.arange(90) % 6] if "Group" in repr(cv) else None
    found = evaluate(LDA(), X, y, cv, groups=groups)
    for key, scoring in (("accuracy", "accuracy"), ("log_loss", "neg_log_loss")):
        scores = splitters.cross_val_score(LDA(), X, y, groups=groups, cv=cv, scoring=scoring)
        same(getattr(found, key), abs(scores.mean()))
    same(y[found.rows], found.truth)


def test_repeating_a_split_does_not_narrow_an_interval():
    X, y = table((50, 40), apart=0.5)
    once = list(splitters.KFold(3).split(X))
    single, repeated = evaluate(LDA(), X, y, once), evaluate(LDA(), X, y, once * 7)
    for key in ("accuracy_interval", "auc_interval", "sensitivity_interval", "n_rows"):
        same(getattr(repeated, key), getattr(single, key))
    assert "630 predictions of 90 rows, 21 splits" in str(repeated)


@pytest.mark.parametrize("seed", range(3))
def test_groups_stop_a_model_from_scoring_by_knowing_the_patient(seed):
    X, y, groups = patients(seed)
    assert evaluate(QDA(), X, y).accuracy > 0.8
    for cv in (5, "loo"):
        assert evaluate(QDA(), X, y, cv, groups=groups).accuracy < 0.7
    curves = (posteriori.learning_curve(QDA(), X, y, sizes=[250], groups=g) for g in (None, groups))
    assert [curve.error.mean() > 0.3 for curve in curves] == [False, True]


def test_a_subjects_identifier_calls_for_groups():
    X, y, groups = patients(0, width=2)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(patient_id=groups, ward="north")
    with pytest.warns(UserWarning, match="'patient_id' is left out.*groups="):
        evaluate(LDA(), X, y)


def test_intervals_with_groups_cover_the_truth():
    model = LDA().fit(*patients(0, 2000, 1, 2, 0.7)[:2])
    truth = evaluate(model, *patients(1, 40_000, 1, 2, 0.7)[:2], cv=None)
    hits = []
    for seed in range(2, 152):
        X, y, groups = patients(seed, 40, 8, 2, 0.7)
        both = [evaluate(model, X, y, cv=None, groups=each) for each in (groups, None)]
        hits += [
            low <= getattr(truth, key) <= high
            for found in both
            for key in ("accuracy", "auc", "sensitivity")
            for low, high in [getattr(found, f"{key}_interval")]
        ]
    grouped, naive = np.reshape(hits, (-1, 2, 3)).mean(axis=0)
    assert grouped.min() > 0.88
    assert grouped.mean() < 0.995
    assert naive.max() < 0.75


def test_folds_of_groups_spread_a_rare_class():
    X, _, groups = patients(0)
    y = (groups < 5) & (np.arange(len(groups)) % 2 == 0)
    for seed in range(5):
        found = evaluate(LDA(), X, y, random_state=seed, groups=groups)
        assert np.isfinite(found.log_truth).all()


def test_a_weight_is_the_row_repeated_and_held_out_together():
    X, y = table((50, 40), apart=0.5)
    weights, cv = np.random.default_rng(0).integers(0, 4, 90), splitters.PredefinedSplit
    rows, model = np.arange(90).repeat(weights), make_pipeline(StandardScaler(), QDA())
    weighted = evaluate(model, X, y, cv(np.arange(90) % 3), sample_weight=weights)
    repeated = evaluate(model, X[rows], y[rows], cv(rows % 3))
    for key in ("accuracy", "log_loss", "auc", "kappa", "confusion", "calibration_error"):
        same(getattr(weighted, key), getattr(repeated, key))
    scaled = evaluate(model, X, y, cv(np.arange(90) % 3), sample_weight=1000 * weights)
    same(
        [scaled.accuracy_interval, scaled.auc_interval],
        [weighted.accuracy_interval, weighted.auc_interval],
    )


@pytest.mark.parametrize(
    ("name", "label", "errors"), [("iris", "Species", [4, 3]), ("wine", "cultivar", [1, 2])]
)
def test_leave_one_out_matches_mass(shared, name, label, errors):
    X = pd.read_csv(shared / f"data/{name}.csv")
    y = X.pop(label)
    rivals = evaluate(LDA(), X, y, cv="loo").comparison
    assert [
        (rivals[each].truth != rivals[each].predicted).sum() for each in ("full", "shared")
    ] == errors


def test_leave_one_out_tunes_afresh_within_a_limit(monkeypatch):
    X, y = table((6, 6))
    found, rest = evaluate(BayesClassifier(), X, y, cv="loo"), BayesClassifier().fit(X[1:], y[1:])
    same(found.log_posterior[:1], rest.with_priors([0.5, 0.5]).predict_log_proba(X[:1]), 1e-6)
    monkeypatch.setattr("posteriori.analysis.validation.MOST_REFITS", 11)
    assert evaluate(NB(), X, y, cv="loo").n_rows == 12
    with pytest.raises(ValueError, match="would fit 12 models"):
        evaluate(BayesClassifier(), X, y, cv="loo")


def test_leave_one_out_by_refitting_keeps_the_priors_too():
    X, y = table((12, 8, 1))
    closed = evaluate(LDA(), X, y, cv="loo")
    refitted = evaluate(make_pipeline(StandardScaler(), LDA()), X, y, cv="loo")
    same(np.exp(refitted.log_posterior), np.exp(closed.log_posterior))
    blind = evaluate(LDA(), np.ones((20, 1)), [0, 1] * 10, cv="loo", sample_weight=np.ones(20))
    assert (blind.accuracy, blind.auc) == (0.5, 0.5)


def test_a_pipeline_is_refitted_whole_and_so_are_its_rivals():
    (X, y), cv = table(width=6), splitters.KFold(3)
    inner = make_pipeline(PCA(2), "passthrough", QDA())
    found = evaluate(make_pipeline(StandardScaler(), inner), X, y, cv)
    rival = make_pipeline(StandardScaler(), PCA(2), NB())
    expected = splitters.cross_val_predict(rival, X, y, cv=cv, method="predict_log_proba")
    same(evaluate(rival.fit(X, y), X, y, cv=None).accuracy, rival.score(X, y))
    X[:] = 0
    same(pickle.loads(pickle.dumps(found)).comparison["naive"].log_posterior, expected)
    assert not hasattr(inner[0], "components_")


def test_a_pipeline_of_texts():
    texts, y = ["red apple pie", "green apple", "fast car", "red car wheel"] * 5, list("ffvv") * 5
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert evaluate(model, texts, y).accuracy == 1
    assert posteriori.learning_curve(model, texts, y, sizes=[16]).error.max() == 0


def test_refusals():
    X, y = table()
    rows = np.arange(90)
    for options, message in (
        ({"cv": splitters.KFold(3), "groups": rows % 7}, "one group on both sides"),
        ({"cv": [(rows, rows[:5])]}, "other than those it tests"),
        ({"cv": [(rows[:5], [90])]}, "positions among the 90 rows"),
        ({"cv": []}, "no rows"),
        ({"groups": np.zeros(90)}, "at least 2 groups"),
        ({"sample_weight": np.zeros(90)}, "at least 2 rows"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluate(LDA(), X, y, **options)
    with pytest.raises(ValueError, match="posteriori classifier"):
        evaluate(make_pipeline(StandardScaler(), LogisticRegression()), X, y)
