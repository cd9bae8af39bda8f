"""The view of trees: alone, and as part of the default model."""

import pickle

import numpy as np
import pandas as pd
import pytest

import posteriori
from posteriori import BayesClassifier
from posteriori.model.blocks.trees import TreesBlock
from posteriori.model.state import State
from posteriori.statistics.forest import BAGS, ROUNDS
from posteriori.tables.memory import read_batch
from tests import allow
from tests.support import log_loss, same

EVERY = slice(None)


def rules(n_rows, seed=0):
    """Three classes, set by a threshold that turns with a category, and by a gap. 5% are random."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["idle", "dose", "test"])
    X.insert(1, "site", random.choice(list("abcd"), n_rows))
    y = ((X.dose > 0.3) ^ X.site.isin(["a", "c"])).to_numpy(int)
    y[random.random(n_rows) < 0.2] = 2
    X.loc[(y == 2) ^ (random.random(n_rows) < 0.08), "test"] = np.nan
    return X, np.where(random.random(n_rows) < 0.05, random.integers(3, size=n_rows), y)


def trees_of(model):
    return next((each for each in model.model_.blocks if isinstance(each, TreesBlock)), None)


@pytest.fixture(scope="module")
def model():
    return BayesClassifier().fit(*rules(1000))


def scores(view, model, X):
    return view.scorer(read_batch(X, model.model_.schema))(EVERY)


def test_thresholds_interactions_and_gaps_are_learned(model):
    assert model.score(*rules(2000, 1)) > 0.85
    assert "Thresholds and interactions" in str(model.summary())


def test_a_plain_gaussian_model_has_no_trees():
    assert trees_of(BayesClassifier(covariance="full").fit(*rules(300))) is None


def test_counts_add_and_scale(model):
    (X, y), view = rules(400, 2), trees_of(model)
    weights = np.arange(400) % 3

    def counted(rows, weights=None):
        batch = read_batch(X.iloc[rows], model.model_.schema, y[rows], weights)
        return view.summarise(batch, y[rows], 3)

    whole, first, second = map(counted, (np.arange(400), np.arange(150), np.arange(150, 400)))
    same(whole.counts[: view.forest.n_trees] - np.bincount(y), 0)
    same((first + second).counts, whole.counts)
    same(whole.scaled(2).counts, (whole + whole).counts)
    same(counted(np.arange(400), weights).counts, counted(np.arange(400).repeat(weights)).counts)


def test_terms_and_contributions_add_up_to_the_scores(model):
    X, view = rules(200, 3)[0], trees_of(model)
    X.loc[::7, "dose"] = np.nan
    batch, expected = read_batch(X, model.model_.schema), scores(view, model, X)
    same(np.tensordot(view.weights, list(view.terms(batch)), 1), expected)
    parts = view.contributions(batch, np.zeros(200, int), np.full(200, 2))
    same(parts.sum(axis=1), expected[0] - expected[2])
    dose = [X.columns[position] for position in view.positions(model.model_.schema)].index("dose")
    assert not parts[::7, dose].any()
    assert parts[:, dose].any()


def test_a_row_scores_the_same_alone_in_a_new_view(model):
    X, view = rules(5, 4)[0], trees_of(model)
    fresh = view.scaled(1.0)
    same(scores(fresh, model, X[:1]), scores(view, model, X)[:, :1])


def test_an_unseen_level_is_a_gap_and_a_gap_that_training_never_had_says_nothing():
    X, y = rules(600)
    model = BayesClassifier().fit(X[y < 2].drop(columns="test"), y[y < 2])
    view, X = trees_of(model), X.drop(columns="test")
    same(scores(view, model, X.assign(site="z")), scores(view, model, X.assign(site=None)))
    same(scores(view, model, X.assign(site=None, dose=np.nan, idle=np.nan)), 0)


def test_a_class_without_rows_scores_nothing_and_changes_no_other(model):
    X, view = rules(50, 5)[0], trees_of(model)
    wider = scores(view.placed(np.array([0, 1, 3]), 4), model, X)
    same(wider, np.insert(scores(view, model, X), 2, 0, axis=0))


def test_the_marginal_stops_rows_at_other_columns():
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = (np.abs(X[:, 1:]) > 0.7).sum(axis=1) > 1
    model = BayesClassifier().fit(X, y)
    view, plane = trees_of(model), BayesClassifier().fit(X[:, [3, 1]], y)
    expected = scores(view, model, X * [np.nan, 1, np.nan, 1])
    same(scores(view.marginal(np.array([3, 1])), plane, X[:, [3, 1]]), expected)
    assert expected.any()


def test_units_names_and_threads_change_nothing(model):
    X, y = rules(1000)
    other = X.assign(
        dose=X.dose * -1e-7 + 3,
        test=X.test * 1e9,
        site=X.site.map(dict(zip("abcd", "zyxw", strict=True))),
    )
    posteriori.set_threads(3)
    try:
        view = trees_of(BayesClassifier().fit(other, y))
    finally:
        posteriori.set_threads(None)
    assert (view.forest.splits == trees_of(model).forest.splits).all()
    same(view.counts, trees_of(model).counts)


def test_leaving_one_out_is_no_more_hopeful_than_fresh_rows(model):
    (X, y), view = rules(1000), trees_of(model)
    batch = read_batch(X, model.model_.schema)
    assert (view.leave_one_out(batch, y).argmax(axis=0) == y).mean() > 0.8
    shuffled = np.random.default_rng(0).permutation(y)
    found = view.leave_one_out(batch, shuffled)
    assert abs(np.corrcoef(found[0] - found[1], shuffled == 0)[0, 1]) < 0.15


def test_rows_of_a_group_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    patients = np.arange(150).repeat(6)
    X, y = random.normal(size=(150, 4))[patients], random.integers(2, size=150)[patients]
    model = BayesClassifier().fit(X + random.normal(size=X.shape) / 9, y, groups=patients)
    assert log_loss(model, random.normal(size=(2000, 4)), random.integers(2, size=2000)) < 0.8


@allow.column_that_a_class_lacks
def test_a_level_that_one_class_never_shows_does_not_rule_it_out():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1000)
    X = pd.DataFrame(
        {"x": random.normal(size=1000) + 2.5 * y, "c": random.choice(["a", "b"], 1000)}
    )
    model = BayesClassifier().fit(X.assign(c=X.c.where(y == 1)), y)
    assert model.score(X, y) > 0.85


def test_a_saved_model_predicts_the_same(model, tmp_path):
    X = rules(100, 6)[0]
    model.save(tmp_path / "model.bayes")
    same(posteriori.load(tmp_path / "model.bayes").predict_proba(X), model.predict_proba(X), 0)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


PAST_THE_LAST = {"levels": np.arange(64), "bins": np.arange(64)}
DAMAGE = {
    "a loop": ("splits", lambda old: changed(old, (0, 0), ROUNDS * BAGS)),
    "a node before the first": ("splits", lambda old: changed(old, (0, 0), -1)),
    "a node split twice": ("splits", lambda old: changed(old, (1, 0), 0)),
    "a column past the last": ("splits", lambda old: changed(old, (0, 1), 4)),
    "a column before the first": ("splits", lambda old: changed(old, (0, 1), -1)),
    "too few counts": ("counts", lambda old: old[:-2]),
    "a negative count": ("counts", lambda old: changed(old, 5, -1)),
    "too few bits": ("listed", lambda old: old[:-1]),
    "another number of trees": ("trees", lambda old: old - 3),
    "no smoothing": ("unit", lambda old: 0),
    "too few edges": ("binning", lambda old: old | {"edges": old["edges"][:, 1:]}),
    "an unknown number": ("binning", lambda old: old | {"numeric": old["numeric"] + 3}),
    "an unknown category": ("binning", lambda old: old | {"categorical": np.array([1])}),
    "a bin past the last": ("binning", lambda old: old | {"levels": [PAST_THE_LAST]}),
}


@pytest.mark.parametrize(("key", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_state_is_refused(model, key, damage):
    stored, lengths = trees_of(model).state(), {"classes": 3, "numeric": 3, "categorical": 1}
    TreesBlock.restore(State(stored, lengths))
    with pytest.raises(ValueError, match="inconsistent"):
        TreesBlock.restore(State(stored | {key: damage(stored[key])}, lengths))


def test_weighted_counts_are_stored_exactly_and_mostly_for_leaves():
    X, y = rules(1000)
    view = trees_of(BayesClassifier().fit(X, y, np.random.default_rng(0).random(1000) + 0.5))
    stored = view.state()
    restored = TreesBlock.restore(State(stored, {"classes": 3, "numeric": 3, "categorical": 1}))
    assert (restored.counts == view.counts).all()
    assert len(stored["counts"]) < 0.6 * np.count_nonzero(view.counts)


@allow.unseen_category
def test_a_pickle_holds_no_level_of_the_rows_that_were_predicted(model):
    X = rules(20, 1)[0].assign(site="secret")
    expected, content = model.predict_proba(X), pickle.dumps(model)
    assert b"secret" not in content
    same(pickle.loads(content).predict_proba(X), expected)
