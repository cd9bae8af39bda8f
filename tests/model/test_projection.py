"""The view of wide tables along their principal axes."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from posteriori import BayesClassifier, load
from posteriori.densities.axes import Axes
from posteriori.tables.batch import Batch, Categories
from tests import allow
from tests.support import log_loss, same, with_gaps


def shapes(n_rows, n_classes=4, width=300, apart=0.3):
    """Classes that differ mostly in the directions they vary along, with rows of any strength."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([0, n_rows])
    basis, y = fixed.normal(size=(24, width)), np.arange(n_rows) % n_classes
    factors = fixed.normal(size=(n_classes, 5, 24))
    hidden = np.einsum("nf,nfh->nh", random.normal(size=(n_rows, 4)), factors[y, 1:])
    rows = (hidden + apart * factors[y, 0]) @ basis + 20 * random.normal(size=(n_rows, width))
    return rows * random.lognormal(0, 0.25, (n_rows, 1)), y


def projections(model):
    return [view for view in model.model_.scored if view.tag == "projection"]


(X, y), (FRESH, TRUTH) = shapes(480), shapes(1000)


@pytest.fixture(scope="module")
def model():
    return BayesClassifier().fit(X, y)


@pytest.mark.parametrize("n_rows", [30, 200])
def test_axes_are_the_singular_vectors_of_columns_over_their_ranges(n_rows):
    rows, weights = np.c_[X[:n_rows, :50], np.ones(n_rows)], np.arange(n_rows) % 3 + 1
    repeated = rows.repeat(weights, axis=0)
    scaled = (repeated - repeated.mean(axis=0)) / np.ptp(rows, axis=0).clip(1e-9)
    expected = scaled @ np.linalg.svd(scaled, False)[2][:6].T
    coordinates, coverage = Axes.of(rows, weights * 1.0, 6)(repeated)
    same(abs(coordinates), abs(expected))
    same(coverage, 1, 0)


def test_classes_that_differ_in_their_correlations_are_told_apart(model):
    assert projections(model)
    shared = BayesClassifier(covariance="shared").fit(X, y)
    assert not projections(shared)
    assert log_loss(model, FRESH, TRUTH) < 0.4 * log_loss(shared, FRESH, TRUTH)


def test_units_do_not_matter(model):
    units = np.geomspace(1e-6, 1e6, 300)
    other = BayesClassifier().fit((X + 500) * units, y)
    same(other.predict_proba((FRESH + 500) * units), model.predict_proba(FRESH), 1e-5)


def test_it_is_left_out_where_it_adds_nothing():
    random, y = np.random.default_rng(0), np.arange(600) % 4
    X = random.normal(size=(600, 300)) + 0.12 * random.normal(size=(4, 300))[y]
    assert not projections(BayesClassifier().fit(X, y))


def test_a_new_class_is_novel():
    known = y < 3
    ours, without = (
        roc_auc_score(TRUTH == 3, -each.fit(X[known], y[known]).typicality(FRESH))
        for each in (BayesClassifier(), BayesClassifier(covariance="shared"))
    )
    assert ours > max(0.75, without + 0.15)


def test_typicality_still_sees_one_wild_cell(model):
    wild = FRESH[:20].copy()
    wild[:, 7] = 50 * X[:, 7].std()
    assert model.typicality(wild).max() < 0.01


def test_gaps_weaken_the_evidence_and_no_more(model):
    assert model.score(with_gaps(FRESH, 0.3), TRUTH) > model.score(FRESH, TRUTH) - 0.1
    assert log_loss(model, with_gaps(FRESH[:200], 0.97), TRUTH[:200]) < np.log(4) + 0.05
    empty = np.full((1, 300), np.nan)
    same(model.predict_proba(empty), 0.25)
    same(model.typicality(empty), 1)


def test_rows_without_a_vector_teach_nothing(model):
    (view,), nothing = projections(model), Categories(np.empty((500, 0), int), ())
    rows = model.model_.prepared(Batch(np.r_[X, np.full((20, 300), np.nan)], nothing))
    found = view.summarise(rows, np.r_[y, y[:20]], 4).mixture.moments
    same(found.weights, view.mixture.moments.weights)
    same(found.means, view.mixture.moments.means)


def test_contributions_add_up_and_skip_missing_cells(model):
    rows = np.r_[FRESH[:5], with_gaps(FRESH[5:10])]
    found, logs = model.explain(rows), np.sort(model.predict_log_proba(rows))
    same(found.contributions.sum(axis=1), logs[:, -1] - logs[:, -2], 1e-6)
    same(found.contributions[np.isnan(rows)], 0, 0)


@allow.pooled_models
@pytest.mark.parametrize("first", [np.arange(480) < 240, y < 2], ids=["rows", "classes"])
def test_merged_parts_keep_most_of_the_gain(model, first):
    ours, theirs = (BayesClassifier().fit(X[part], y[part]) for part in (first, ~first))
    assert ours.merge(theirs).score(FRESH, TRUTH) > model.score(FRESH, TRUTH) - 0.2


def test_a_saved_model_is_the_same_and_learns_a_new_class(tmp_path):
    known, path = y < 3, tmp_path / "model.bayes"
    model = BayesClassifier().fit(X[known], y[known])
    model.save(path)
    loaded = load(path)
    same(loaded.predict_proba(FRESH), model.predict_proba(FRESH), 0)
    same(loaded.typicality(FRESH), model.typicality(FRESH), 0)
    assert loaded.partial_fit(X[~known], y[~known]).score(FRESH, TRUTH) > 0.8


def test_it_needs_a_fraction_of_the_cells_of_full_covariances():
    (view,) = projections(BayesClassifier().fit(*shapes(1500, 15, 384)))
    assert view.n_parameters < 0.2 * 15 * 384**2 / 2


def test_rare_pixels_are_not_wild():
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(1000, 150)) * (random.random((1000, 150)) < 0.004)
    rows, labels = np.c_[FRESH[:, :5], pixels], TRUTH
    model = BayesClassifier().fit(rows[:400], labels[:400])
    assert np.mean(model.typicality(rows[400:]) < 0.01) < 0.04
    rows[:, 9] = 9999
    assert model.typicality(rows[:9]).max() < 0.01


def test_typicality_is_calibrated_though_the_axes_saw_every_row(model):
    assert 0.015 < np.mean(model.typicality(FRESH) < 0.05) < 0.1
    assert 0.015 < np.mean(model.typicality(with_gaps(FRESH, 0.1)) < 0.05) < 0.15
