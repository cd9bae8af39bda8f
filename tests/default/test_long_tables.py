"""What the default gains from many rows: boosted trees, rankings of codes, and differences."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from posteriori import BayesClassifier, load
from tests.support import FIRST_SEED, log_loss, same

N_STORES = 1500


def sales(n_rows, seed):
    """Return a table, its labels and their true chances.

    A store's effect changes sign with the hour, and a discount of a few percent matters.
    """
    effects = np.random.default_rng(FIRST_SEED).normal(size=N_STORES)
    random = np.random.default_rng([FIRST_SEED, seed])
    store = random.integers(N_STORES, size=n_rows)
    hour = random.uniform(0, 24, n_rows)
    price = random.uniform(20, 200, n_rows)
    discount = random.normal(size=n_rows)
    chances = expit(effects[store] * np.where(hour < 18, 1.5, -0.5) + discount)
    columns = {"hour": hour, "price": price, "paid": price - discount, "store": store.astype(str)}
    X = pd.DataFrame(columns).astype({"store": "category"})
    return X, (random.random(n_rows) < chances).astype(int), chances


X, y, _ = sales(60_000, 1)
NEW, TRUTH, CHANCES = sales(10_000, 2)
BEST = -np.log(np.where(TRUTH, CHANCES, 1 - CHANCES)).mean()


@pytest.fixture(scope="module")
def model():
    return BayesClassifier().fit(X, y)


def boosted(fitted):
    return next(view for view in fitted.model_.blocks if view.tag == "boosted trees")


def test_codes_interact_and_differences_are_seen(model):
    assert "boosted trees" in model.summary()
    assert log_loss(model, NEW, TRUTH) < 1.09 * BEST


def test_a_short_table_gains_from_a_difference_too():
    columns = ["price", "paid"]
    random = np.random.default_rng(FIRST_SEED)
    # Neither Gaussians nor cuts on one column can follow these stripes.
    stripes = np.floor(2 * (X.price - X.paid)).to_numpy()[:6000] % 2
    stripes = np.where(random.random(6000) < 0.02, 1 - stripes, stripes)
    fitted = BayesClassifier().fit(X[columns][:3000], stripes[:3000])
    assert fitted.score(X[columns][3000:6000], stripes[3000:]) > 0.85


def test_a_code_that_says_nothing_does_no_harm():
    labels = (np.random.default_rng(FIRST_SEED).random(len(X)) < expit(X.hour / 6 - 2)).to_numpy()
    fitted = BayesClassifier().fit(X[:50_000], labels[:50_000])
    without = BayesClassifier().fit(X[["hour"]][:50_000], labels[:50_000])
    loss = log_loss(fitted, X[50_000:], labels[50_000:])
    assert loss < 1.005 * log_loss(without, X[["hour"]][50_000:], labels[50_000:])


def test_the_model_file_holds_all_of_it(model, tmp_path):
    model.save(tmp_path / "model.bayes")
    same(load(tmp_path / "model.bayes").predict_proba(NEW), model.predict_proba(NEW))


def test_contributions_add_up_and_a_difference_is_shared(model):
    why = model.explain(NEW[:200])
    ordered = np.sort(model.predict_log_proba(NEW[:200]), axis=1)
    same(why.baseline + why.contributions.sum(axis=1), ordered[:, -1] - ordered[:, -2], 1e-8)
    assert (np.abs(why.contributions).mean(axis=0) > 0.1).all()


def test_a_row_of_gaps_is_near_the_priors(model):
    same(model.predict_proba({"hour": None})[0], model.priors_, 0.05)


def test_later_rows_add_to_the_boosted_trees(model):
    updated = model.with_priors(None).partial_fit(NEW[:50], np.full(50, 2))
    same(boosted(updated).counts[0], np.bincount(np.r_[y, [2] * 50]))
    assert log_loss(updated, NEW, TRUTH) < 1.02 * log_loss(model, NEW, TRUTH)
    kept = updated.with_classes([0, 1])
    assert log_loss(kept, NEW, TRUTH) < 1.01 * log_loss(model, NEW, TRUTH)


def test_leaving_one_out_does_not_flatter_the_boosted_trees(model):
    """With shuffled labels, anything that the scores know of them is a leak."""
    shuffled = np.random.default_rng(FIRST_SEED).permutation(y[:6000])
    rows = model.model_.prepared(model.as_batch(X[:6000]))
    scores = boosted(model).leave_one_out(rows, shuffled)
    assert abs(np.corrcoef(scores[1] - scores[0], shuffled)[0, 1]) < 0.06


def test_a_kept_sample_is_no_larger_for_it(tmp_path):
    sizes = []
    for keep_rows in (False, True):
        BayesClassifier(keep_rows=keep_rows).fit(X, y).save(tmp_path / "model.bayes")
        sizes.append((tmp_path / "model.bayes").stat().st_size)
    bytes_a_row = 8 * (X.shape[1] + 4)  # With its label, weight, position and key.
    assert 0 < sizes[1] - sizes[0] < 26_000 * bytes_a_row
