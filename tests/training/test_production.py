"""A model in service: restarts, unlike sites, drift and removal."""

import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    MultinomialNB,
    load,
)
from tests import allow
from tests.support import (
    FIRST_SEED,
    GAUSSIAN,
    LDA,
    NB,
    QDA,
    gaussians,
    log_loss,
    mixed,
    same,
    table,
)

TEXTBOOK = [*GAUSSIAN, MultinomialNB, BernoulliNB, ComplementNB, CategoricalNB]


def streamed(model, X, y, size=10, path=None):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
        if path:
            model.save(path)
            model = load(path)
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bayes"


def digits(seed):
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order, 18:46], y[order]


DRAWS = {
    "equal covariances": lambda seed: gaussians(3000, seed),
    "own covariances": lambda seed: table((1000, 1000, 1000), 6, seed, apart=0.4),
    "digits": digits,
    "mixed": lambda seed: mixed(3000, seed),
}


@allow.constant_column
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("name", DRAWS)
def test_restarts_without_rows_end_as_well_as_the_best_textbook_model(name, order, path):
    X, y = DRAWS[name](FIRST_SEED)
    rows = np.argsort(y[:1000], kind="stable") if order == "sorted" else np.arange(1000)
    seen, test = (X.take(rows, axis=0), y[rows]), (X[1000:], y[1000:])
    model = streamed(BayesClassifier(), *seen, path=path)
    same(model.class_count_, np.bincount(y[:1000]))
    best = min(log_loss(kind().fit(*seen), *test) for kind in GAUSSIAN)
    # There, one of them is the true model. A sorted stream was tuned on one class, and says so.
    assert log_loss(model, *test) < (1.15 if order == "sorted" else 1.05) * best
    assert "A new fit" in model.summary()
    own = model.class_typicality(test[0])[np.arange(len(test[1])), test[1]]
    assert 0.01 < (own < 0.05).mean() < 0.1


@pytest.mark.parametrize("half_life", [None, 100])
def test_with_kept_rows_a_restarted_stream_equals_an_unbroken_one(half_life, path):
    X, y = mixed(600, FIRST_SEED)
    model = BayesClassifier(keep_rows=True, half_life=half_life)
    restarted, unbroken = (streamed(clone(model), X, y, 20, each) for each in (path, None))
    same(restarted.predict_proba(X), unbroken.predict_proba(X))
    assert "holds rows" in restarted.summary()
    again = pickle.loads(pickle.dumps(restarted)).partial_fit(X, y)
    same(again.predict_proba(X), unbroken.partial_fit(X, y).predict_proba(X))


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("capacity", [20_000, 400])
def test_a_stream_ends_near_one_fit(order, capacity, monkeypatch):
    monkeypatch.setattr("posteriori.model.tuned.TUNING_ROWS", capacity)
    X, y = table((1500,) * 4, 4, FIRST_SEED)
    X, test = np.exp(X), (np.exp(X[2000:]), y[2000:])
    rows = np.argsort(y[:2000], kind="stable") if order == "sorted" else np.arange(2000)
    model = streamed(BayesClassifier(), X[rows], y[rows], 25)
    same(model.class_count_, np.bincount(y[:2000]))
    assert log_loss(model, *test) < 1.1 * log_loss(BayesClassifier().fit(X[rows], y[rows]), *test)


@pytest.mark.parametrize("kind", [NB, BayesClassifier])
@pytest.mark.parametrize("first", [{"size": None, "colour": None, "note": "ok"}, {"colour": "red"}])
def test_a_streams_first_row_does_not_settle_its_columns(kind, first):
    X, y = mixed(1500, FIRST_SEED)
    model = kind().partial_fit(first, y[0])
    streamed(model, X[1:500].to_dict("records"), y[1:500], 7)
    new = X[500:].to_dict("records")
    assert log_loss(model, new, y[500:]) < 1.1 * log_loss(
        kind().fit(X[:500], y[:500]), X[500:], y[500:]
    )


@pytest.mark.parametrize("keep_rows", [False, True])
def test_after_a_restart_that_takes_the_rows(keep_rows, path):
    X, y = mixed(1500, FIRST_SEED)
    first = {"size": None, "colour": "red", "note": "ok"}
    BayesClassifier(keep_rows=keep_rows).partial_fit(first, y[0]).save(path)
    if not keep_rows:
        with pytest.raises(ValueError, match="'size' was empty in the rows so far"):
            load(path).partial_fit(X[1:11], y[1:11])
        return
    model = streamed(load(path), X[1:500], y[1:500], 10, path)
    same(model.class_count_, np.bincount(y[:500]))
    test = X[500:], y[500:]
    assert log_loss(model, *test) < 1.1 * log_loss(NB().fit(X[:500], y[:500]), *test)


def test_a_late_key_is_skipped_and_the_model_keeps_what_it_knew():
    random = np.random.default_rng(FIRST_SEED)
    bits = random.integers(2, size=(900, 2))
    y = bits.sum(axis=1) % 2 ^ (random.random(900) < 0.03)
    X = pd.DataFrame(np.array(["no", "yes"])[bits], columns=["a", "b"])
    model = BayesClassifier().fit(X, y)
    with pytest.warns(UserWarning, match="'extra' is not among the model's columns"):
        model.partial_fit({"a": "no", "b": "no", "extra": 1.5}, 0)
    assert model.score(X, y) > 0.95


def two_sites(n_rows, offset, seed):
    X, y = gaussians(n_rows, seed)
    X[n_rows // 2 :] += offset
    return X, y


@allow.pooled_models
@pytest.mark.parametrize("offset", [0, 2, 5, 20])
@pytest.mark.parametrize("how", ["merge", "update", "batches", "shards"])
def test_unlike_sites(offset, how, path):
    (X, y), test = two_sites(2000, offset, FIRST_SEED), two_sites(6000, offset, FIRST_SEED)
    if how in ("merge", "shards"):
        parts = np.split(np.arange(2000), 2 if how == "merge" else 50)
        model = reduce(BayesClassifier.merge, (BayesClassifier().fit(X[p], y[p]) for p in parts))
    else:
        model = BayesClassifier().fit(X[:1000], y[:1000])
        model = streamed(model, X[1000:], y[1000:], 1000 if how == "update" else 20)
    model.save(path)
    model = load(path)
    same(model.class_count_, 1000)
    ratio = log_loss(model, *test) / log_loss(BayesClassifier().fit(X, y), *test)
    if how == "shards" or (how == "batches" and offset):  # These lack the rows to do as well.
        assert "A new fit" in model.summary()
        assert ratio < 1.35 or how == "batches"
    else:
        assert "A new fit" not in model.summary()
        assert ratio < 1.1
        same((np.reshape(model.typicality(test[0]), (2, -1)) < 0.05).mean(axis=1), 0.05, 0.04)
    same(model.predict_proba([[1e4] * 5]), 0.5)
    assert path.stat().st_size < 10**6


def merged(X, y, homes):
    parts = (BayesClassifier().fit(X[homes == h], y[homes == h]) for h in np.unique(homes))
    return reduce(BayesClassifier.merge, parts)


def offset_sites(n_rows, offsets, seed):
    """Only the first column tells the classes apart, so chance decides what else a site uses."""
    X, y = gaussians(n_rows, seed, width=1)
    homes = np.arange(n_rows) % len(offsets)
    return np.c_[X, np.random.default_rng(seed).normal(size=(n_rows, 4))] + offsets[homes], y, homes


@pytest.mark.parametrize("n_sites", [2, 4, 10])
def test_sites_that_differ_in_columns_which_only_some_of_them_use(n_sites):
    offsets = 20.0 * np.arange(n_sites)[:, None] * np.ones(5)
    X, y, homes = offset_sites(400 * n_sites, offsets, FIRST_SEED)
    X[homes == 0, 1] += y[homes == 0]
    model, (fresh, truth, _) = merged(X, y, homes), offset_sites(4000, offsets, FIRST_SEED + 1)
    assert log_loss(model, fresh, truth) < 0.35
    same(model.predict_proba([[1e5] * 5])[0], model.priors_)


@allow.pooled_models
@pytest.mark.parametrize("purity", [0.95, 1])
def test_like_sites_with_other_shares_of_the_classes(purity):
    (X, y), test = gaussians(2000, FIRST_SEED), gaussians(6000, FIRST_SEED)
    model = merged(X, y, y ^ (np.random.default_rng(FIRST_SEED).random(2000) > purity))
    assert log_loss(model, *test) < 1.15 * log_loss(LDA().fit(X, y), *test)
    same((model.typicality(test[0]) < 0.05).mean(), 0.05, 0.04)


def test_a_class_that_only_one_of_two_like_sites_has():
    X, y = gaussians(2000, FIRST_SEED)
    X[:80, 0], y[:80] = X[:80, 0] + 12, 2
    assert merged(X, y, np.arange(2000) // 1000).predict_proba(X[:80])[:, 2].mean() > 0.95


@pytest.mark.parametrize("how", ["merge", "update"])
def test_sites_that_differ_only_in_their_categories(how):
    random, homes = np.random.default_rng(FIRST_SEED), np.arange(1200) // 600
    y = random.integers(2, size=1200)
    sign = y ^ homes ^ (random.random(1200) < 0.1)
    X = np.array([np.array(["here", "there"])[homes], np.array(["up", "down"])[sign]], object).T
    updated = BayesClassifier().fit(X[:600], y[:600]).partial_fit(X[600:], y[600:])
    model = merged(X, y, homes) if how == "merge" else updated
    assert log_loss(model, X, y) < 1.1 * log_loss(BayesClassifier().fit(X, y), X, y)


@pytest.mark.parametrize("other", ["w", "v"])
def test_sites_with_the_same_words_or_their_own(other):
    X, y = mixed(3200, FIRST_SEED)
    homes = np.arange(3200) % 2
    X.loc[homes == 1, "note"] = X.note.str.replace("w", other)
    (X, y), test = (X[:1200], y[:1200]), (X[1200:], y[1200:])
    model = merged(X, y, homes[:1200])
    assert log_loss(model, *test) < 1.1 * log_loss(BayesClassifier().fit(X, y), *test)


def test_an_update_leaves_common_levels_typical():
    for seed in range(FIRST_SEED, FIRST_SEED + 12):
        random = np.random.default_rng(seed)
        y = random.integers(3, size=3200)
        colour = np.where(random.random(3200) < 0.4, y, random.integers(3, size=3200))
        X = np.c_[colour, random.random(3200) < 0.3 + 0.1 * y]
        model = BayesClassifier(categorical=[0, 1]).fit(X[:600], y[:600])
        assert model.partial_fit(X[600:1200], y[600:1200]).typicality(X[1200:]).min() > 0.01


def test_a_merged_model_explains_draws_and_takes_priors():
    X, y = mixed(1200)
    X.loc[600:, "size"] += 10
    model = BayesClassifier().fit(X[:600], y[:600]).merge(BayesClassifier().fit(X[600:], y[600:]))
    why = model.with_priors([0.1, 0.2, 0.7]).explain(X[::50])
    same(why.baseline + why.contributions.sum(axis=1), why.log_odds)
    drawn, _ = model.sample(2000, random_state=0)
    same((drawn[:, 0] > 5).mean(), 0.5, 0.05)
    assert "merger of 2 models" in model.summary()


def test_merging_kept_rows_gives_one_fit():
    X, y = mixed(600)
    parts = (
        BayesClassifier(keep_rows=True).fit(X[s : s + 200], y[s : s + 200]) for s in (0, 200, 400)
    )
    same(
        reduce(BayesClassifier.merge, parts).predict_proba(X),
        BayesClassifier().fit(X, y).predict_proba(X),
    )


@pytest.mark.parametrize("kind", TEXTBOOK)
def test_half_life_is_a_weight_that_halves(kind):
    X, y = table()
    X, weights = np.abs(X).round(1), 0.5 ** (np.arange(90)[::-1] / 30)
    expected = kind().fit(X, y, sample_weight=weights)
    for model in (
        kind(half_life=30).fit(X, y),
        *(streamed(kind(half_life=30), X, y, n) for n in (1, 13)),
    ):
        same(model.predict_proba(X), expected.predict_proba(X))
        same(model.class_count_, expected.class_count_)


@pytest.mark.parametrize("how", ["stream", "fit first", "restarts"])
def test_a_fading_model_follows_drift(how, path):
    X, y = table((500, 500, 500), 4, FIRST_SEED, apart=2.5)
    y[700:] = (y[700:] + 1) % 3
    model = BayesClassifier(half_life=60)
    if how == "fit first":
        streamed(model.fit(X[:700], y[:700]), X[700:1000], y[700:1000])
    else:
        model = streamed(model, X[:1000], y[:1000], path=path if how == "restarts" else None)
    same(model.class_count_, np.bincount(y[:1000], 0.5 ** (np.arange(1000)[::-1] / 60)))
    assert (
        model.score(X[1000:], y[1000:])
        > QDA().fit(X[700:1000], y[700:1000]).score(X[1000:], y[1000:]) - 0.05
    )


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
@pytest.mark.parametrize("half_life", [1e-6, 0.5, 20])
def test_any_amount_of_decay_stays_finite(kind, half_life, path):
    """At 1e-6, these rows decay as a billion would at a half-life of one."""
    X, y = mixed(1000)
    y[:50] = 9
    model = streamed(kind(half_life=half_life), X, y, 50, path)
    streamed(model, X, y % 9, 50)
    same(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.typicality(X)).all()


@allow.unseen_category
@pytest.mark.parametrize("kind", TEXTBOOK)
@pytest.mark.parametrize("whole_class", [False, True])
def test_without_is_a_fit_without_the_rows(kind, whole_class):
    (X, y), weights = table(), np.arange(90) % 3 + 0.5
    X, gone = np.abs(X).round(1), (y == 1) if whole_class else np.arange(90) < 25
    model = kind().fit(X, y, sample_weight=weights).without(X[gone], y[gone], weights[gone])
    expected = kind().fit(X[~gone], y[~gone], sample_weight=weights[~gone])
    same(model.predict_proba(X), expected.predict_proba(X))
    same(model.classes_, expected.classes_)


@pytest.mark.parametrize("kind", [LDA, CategoricalNB, lambda: BayesClassifier(keep_rows=True)])
def test_removing_more_than_was_added_is_refused(kind):
    X, y = table()
    model = kind().fit(X, y)
    before = model.predict_proba(X)
    for rows, labels in (
        (X[y == 2].repeat(2, 0), [2] * 40),
        (X[:9] + 4, y[:9]),
        (X[:1], [7]),
        (X, y),
    ):
        with pytest.raises(ValueError, match=r"emov|never learned"):
            model.without(rows, labels)
    same(model.predict_proba(X), before, 0)


def test_a_fading_model_refuses_removal():
    X, y = table()
    with pytest.raises(ValueError, match="half_life"):
        LDA(half_life=9).fit(X, y).without(X[:1], y[:1])


@pytest.mark.parametrize("capacity", [20_000, 200])
def test_removed_rows_leave_the_default(capacity, path, monkeypatch):
    monkeypatch.setattr("posteriori.model.tuned.TUNING_ROWS", capacity)
    ratios = []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):  # Tuning on 200 rows is a matter of luck.
        X, y = mixed(1500, seed)
        X.loc[:39, ["colour", "note"]] = "secretcolour", "a secretword among w1 w2"
        whole = BayesClassifier(keep_rows=True).fit(X[:600], y[:600])
        whole.without(X[:100], y[:100]).save(path)
        assert b"secret" not in path.read_bytes()
        same(load(path).class_count_, np.bincount(y[100:600]))
        rest = BayesClassifier().fit(X[100:600], y[100:600])
        ratios.append(log_loss(load(path), X[600:], y[600:]) / log_loss(rest, X[600:], y[600:]))
    # Past the capacity of the sample, only the sample is left to fit again.
    assert np.mean(ratios) < (1.2 if capacity < 500 else 1 + 1e-9)
    load(path).partial_fit(X[600:], y[600:])


@pytest.mark.parametrize("capacity", [20_000, 200])
def test_a_retried_removal_is_refused(capacity, monkeypatch):
    monkeypatch.setattr("posteriori.model.tuned.TUNING_ROWS", capacity)
    X, y = gaussians(600, FIRST_SEED)
    model = BayesClassifier(keep_rows=True).fit(X, y).without(X[:100], y[:100])
    with pytest.raises(ValueError, match="already removed"):
        model.without(X[:100], y[:100])


def test_without_its_rows_the_default_refuses_a_removal():
    X, y = gaussians(600, FIRST_SEED)
    with pytest.raises(ValueError, match="keep_rows"):
        BayesClassifier().fit(X, y).without(X[:100], y[:100])


def test_a_site_can_be_taken_out_of_a_merged_model_that_keeps_its_rows():
    X, y = two_sites(2000, 20, FIRST_SEED)
    parts = slice(1000), slice(1000, None)
    first, second = (BayesClassifier(keep_rows=True).fit(X[part], y[part]) for part in parts)
    left = first.merge(second).without(X[1000:], y[1000:])
    same(left.predict_proba(X), first.predict_proba(X))


def test_merging_says_when_it_pools_small_models():
    X, y = gaussians(60, FIRST_SEED)
    first, second = (BayesClassifier().fit(X[s : s + 30], y[s : s + 30]) for s in (0, 30))
    with pytest.warns(UserWarning, match="pooled.*keep_rows"):
        first.merge(second)


def test_a_file_with_kept_rows_stops_growing(path, monkeypatch):
    monkeypatch.setattr("posteriori.model.tuned.TUNING_ROWS", 400)
    X, y = gaussians(3000, FIRST_SEED)
    model = BayesClassifier(keep_rows=True)
    for start in range(0, 3000, 500):
        streamed(model, X[start : start + 500], y[start : start + 500], 50).save(path)
        (part,) = load(path)._fitted.parts
        assert len(part.sample.rows) == 500


@pytest.mark.parametrize("size", [20, 1000])
def test_a_site_whose_one_class_looks_like_the_others_other(size):
    def draw(n_rows, seed):
        X, y = gaussians(n_rows, seed, width=1)
        X[n_rows // 2 :] += 2
        return np.c_[X, np.random.default_rng(seed).normal(size=(n_rows, 4))], y

    (X, y), test = draw(2000, FIRST_SEED), draw(6000, FIRST_SEED + 1)
    model = streamed(BayesClassifier().fit(X[:1000], y[:1000]), X[1000:], y[1000:], size)
    assert log_loss(model, *test) < 1.1 * log_loss(BayesClassifier().fit(X, y), *test)


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
@pytest.mark.parametrize("n_rows", [1, 9])
def test_a_batch_whose_every_value_is_huge_is_refused(kind, n_rows):
    X, y = gaussians(200, 0)
    model = kind().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="too large to square"):
        model.partial_fit(np.full((n_rows, 5), 1e200), y[:n_rows])
    same(model.predict_proba(X), before)
