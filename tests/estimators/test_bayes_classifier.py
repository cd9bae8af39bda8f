"""The self-tuning default."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from sklearn.datasets import load_digits, load_iris, make_moons

from posteriori import BayesClassifier, estimate_priors, load
from posteriori.model.blocks.continuous import continuous_among
from posteriori.tables.memory import read_batch
from tests.support import FIRST_SEED, GAUSSIAN, QDA, log_loss, mixed, same, table, with_gaps

X, y = table((1500, 1000, 500), 4)
MOONS, HALVES = make_moons(6000, noise=0.25, random_state=0)


def test_close_to_the_right_textbook_model_on_gaussian_data():
    ours, right = (kind().fit(X[:1000], y[:1000]) for kind in (BayesClassifier, QDA))
    assert log_loss(ours, X[1000:], y[1000:]) < 1.05 * log_loss(right, X[1000:], y[1000:])


def skewed(seed):
    X, y = table((1500, 1000, 500), 4, seed)
    return np.exp(2 * X), y


@pytest.mark.filterwarnings("ignore:.*too few")
@pytest.mark.parametrize(
    ("draw", "n_train"),
    [
        (lambda seed: make_moons(4000, noise=0.25, random_state=seed), 2000),
        (skewed, 1000),
        (lambda seed: table((300, 300), 25, seed, apart=0.4), 60),
    ],
    ids=["curved", "skewed", "few rows"],
)
def test_beats_every_textbook_model_where_their_assumptions_fail(draw, n_train):
    def loss(kind):  # One small table can be lucky for any model, so take the mean of several.
        tables = map(draw, range(6 if n_train > 100 else 20))
        return np.mean(
            [
                log_loss(kind().fit(X[:n_train], y[:n_train]), X[n_train:], y[n_train:])
                for X, y in tables
            ]
        )

    assert loss(BayesClassifier) < 0.95 * min(map(loss, GAUSSIAN))


def test_close_classes_are_told_apart_beside_a_distant_one():
    far = X + (y == 2)[:, None] * 1e4
    ours, right = (kind().fit(far[:1000], y[:1000]) for kind in (BayesClassifier, QDA))
    assert log_loss(ours, far[1000:], y[1000:]) < 1.1 * log_loss(right, far[1000:], y[1000:])


@pytest.mark.parametrize("loader", [load_iris, load_digits])
def test_deterministic_and_unit_free_even_with_ties(loader):
    X, y = (each[:600] for each in loader(return_X_y=True))
    moved = (X + 3) * np.resize([0.3, -70, 1e-6], X.shape[1])
    expected = BayesClassifier().fit(X, y)
    same(BayesClassifier().fit(X, y).predict_proba(X), expected.predict_proba(X), 0)
    model = BayesClassifier().fit(moved, y)
    same(model.predict_proba(moved), expected.predict_proba(X), 1e-7)
    same(model.typicality(moved), expected.typicality(X), 1e-6)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2), (2, 2), (30, 2, 1)])
def test_tiny_classes(sizes):
    X, y = table(sizes, apart=8)
    model = BayesClassifier().fit(X, y)
    same(model.predict(X), y)
    assert (model.typicality(X + 1000) < 0.05).all()


@pytest.mark.parametrize("width", [1, 2, 30])
def test_far_in_every_column_posteriors_return_smoothly_to_equal_priors(width):
    X, y = table((200, 100, 50), width, apart=3)
    model = BayesClassifier().fit(X, y).with_priors([1 / 3] * 3)
    steps = np.random.default_rng(0).choice([-1, 1], (200, width)) * np.ptp(X, axis=0)
    for times in (10, 1e200):
        same(model.predict_proba(X.mean(axis=0) + times * steps), 1 / 3, 1e-8)
    path = model.predict_proba(X.mean(axis=0) + np.linspace(1.5, 10, 500)[:, None] * steps[0])
    assert np.abs(np.diff(path, axis=0)).max() < 0.05


@pytest.mark.parametrize("priors", [None, [0.001, 0.009, 0.99]])
def test_under_other_priors_they_go_as_far_as_the_decision_allows(priors):
    X, y = table((200, 100, 50), 2, apart=3)
    model = BayesClassifier().fit(X, y).with_priors(priors)
    steps = np.random.default_rng(0).choice([-1, 1], (20, 2)) * np.ptp(X, axis=0)
    near, far = (model.predict_proba(X.mean(axis=0) + times * steps) for times in (1.5, 100))
    same(far.argmax(axis=1), near.argmax(axis=1))
    assert (abs(far - model.priors_) <= abs(near - model.priors_) + 1e-12).all()
    is_likeliest = near[:, model.priors_.argmax()] > 0.9
    same(far[is_likeliest] - model.priors_, 0, 1e-6)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_typicality_is_calibrated_on_heavy_tails(gaps):
    X, y = table((9000, 9000), 6)
    X /= np.sqrt(np.random.default_rng(0).chisquare(8, (len(X), 1)) / 8)
    p = BayesClassifier().fit(X[:4000], y[:4000]).typicality(with_gaps(X[4000:], gaps))
    assert 0.003 < (p < 0.01).mean() < 0.02
    assert 0.4 < (p < 0.5).mean() < 0.6


def test_typicality_is_calibrated_on_mixed_tables_and_notices_each_kind():
    model, (new, _) = BayesClassifier().fit(*mixed(3000)), mixed(6000, seed=1)
    assert 0.002 < (model.typicality(new) < 0.01).mean() < 0.02
    assert model.typicality(new.assign(size=7.0)).max() < 0.01
    assert model.typicality(new.assign(note="w0 w75 " * 9)).max() < 0.01


def test_typicality_goes_on_falling_beyond_ninety_rows():
    model = BayesClassifier().fit(X[:90], y[:90])
    p = model.typicality(X.mean(axis=0) + np.array([[5], [10], [20]]) * X.std(axis=0))
    assert 1 / 91 > p[0] > p[1] > p[2]


def test_a_view_is_a_density_and_marginalises_exactly():
    model = BayesClassifier().fit(np.exp(MOONS[:500]), HALVES[:500]).model_
    grid = np.sinh(np.linspace(-14, 14, 40_001))

    def densities(block, first, second):
        batch = read_batch(np.column_stack(np.broadcast_arrays(first, second)), model.schema)
        return np.exp(block.unweighted.scorer(batch)(slice(None)))

    for block in continuous_among(model.blocks):
        same(trapezoid(densities(block, grid, np.nan), grid), 1, 0.01)
        same(
            trapezoid(densities(block, 1.5, grid), grid), densities(block, 1.5, np.nan)[:, 0], 0.002
        )


def test_samples_look_like_the_data():
    drawn, labels = BayesClassifier().fit(MOONS, HALVES).sample(20_000, random_state=0)
    for k in (0, 1):
        same(
            *(
                np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
                for rows in (drawn[labels == k], MOONS[k == HALVES])
            ),
            0.08,
        )


@pytest.mark.parametrize(
    ("covariance", "words"),
    [("full", "own full"), ("shared", "sharing one"), ("diagonal", "no correlations")],
)
def test_settings_can_be_fixed(covariance, words):
    summary = BayesClassifier(covariance=covariance, components=3).fit(MOONS, HALVES).summary()
    views = [line for line in summary.splitlines() if "numeric columns" in line]
    assert views
    assert all(words in view and "up to 3 clusters" in view for view in views)


def test_every_kind_of_column_adds_evidence():
    (X, y), test = mixed(1500), mixed(3000, seed=1)
    whole = log_loss(BayesClassifier().fit(X, y), *test)
    for name in X:
        fewer = BayesClassifier().fit(X.drop(columns=name), y)
        assert whole < 0.97 * log_loss(fewer, test[0].drop(columns=name), test[1])
    drawn, _ = BayesClassifier().fit(X, y).sample(50, random_state=0)
    assert set(drawn[:, 1]) == set(X.colour)
    assert all(word.startswith("w") for word in " ".join(drawn[:, 2]).split())


def test_copies_of_a_category_are_not_counted_again():
    (X, y), (new, truth) = mixed(1500), mixed(3000, seed=1)
    losses = [
        log_loss(
            BayesClassifier().fit(X[["colour"] * n].to_numpy(), y),
            new[["colour"] * n].to_numpy(),
            truth,
        )
        for n in (1, 6)
    ]
    assert losses[1] < 1.01 * losses[0]


def test_missing_cells_at_fitting_cost_little():
    whole, gappy = (
        BayesClassifier().fit(rows, HALVES[:3000])
        for rows in (MOONS[:3000], with_gaps(MOONS[:3000]))
    )
    assert gappy.class_count_.sum() == 3000
    assert log_loss(gappy, MOONS[3000:], HALVES[3000:]) < 1.15 * log_loss(
        whole, MOONS[3000:], HALVES[3000:]
    )


def test_a_class_without_any_number_can_still_win():
    X, y = mixed(600)
    X["size"] = X["size"].where(y != 1)
    assert (BayesClassifier().fit(X, y).predict(X[y == 1]) == 1).mean() > 0.4


def test_copies_of_rows_do_not_leak_between_folds():
    once, thrice = (
        BayesClassifier().fit(np.tile(X[:400], (n, 1)), np.tile(y[:400], n)) for n in (1, 3)
    )
    assert log_loss(thrice, X[400:], y[400:]) < 1.02 * log_loss(once, X[400:], y[400:])
    assert (thrice.typicality(X[400:]) < 0.01).mean() < 0.025


def test_rows_that_agree_by_chance_are_separate_evidence():
    bits = np.random.default_rng(0).integers(2, size=(150, 3))
    parity = bits.sum(axis=1) % 2
    assert BayesClassifier().fit(bits, parity).score(bits, parity) == 1


def test_wild_outliers_in_training_cost_little():
    wild = X[:300].copy()
    wild[range(4), range(4)] = 999_999
    clean, spoiled = (BayesClassifier().fit(rows, y[:300]) for rows in (X[:300], wild))
    assert spoiled.score(X[300:], y[300:]) > clean.score(X[300:], y[300:]) - 0.05


def test_a_model_that_outgrew_its_tuning_says_so():
    model = BayesClassifier().fit(X[:100], y[:100])
    for start in range(100, 600, 100):
        assert ("chosen on 100 of" in model.summary()) == (start > 400)
        model = pickle.loads(pickle.dumps(model)).partial_fit(
            X[start : start + 100], y[start : start + 100]
        )


def test_the_scale_of_weights_does_not_matter_and_zero_removes_a_row():
    X, y = mixed(300)
    expected = BayesClassifier().fit(X, y).predict_proba(X)
    padded, labels = pd.concat([X, X[:1].assign(size=1e9)]), np.append(y, 7)
    model = BayesClassifier().fit(padded, labels, sample_weight=np.append(np.full(300, 1e-10), 0))
    same(model.predict_proba(X), expected, 1e-7)


def test_all_rows_count_beyond_the_tuning_sample_and_rare_classes_survive():
    X, y = table((60_000, 30_000, 3), apart=6, seed=1)
    model = BayesClassifier().fit(X, y)
    same(model.class_count_, [60_000, 30_000, 3])
    assert "on 20,00" in model.summary()
    same(model.predict(X[y == 2]), 2)


@pytest.mark.parametrize("reload", [False, True])
def test_batches_end_near_one_fit(reload, tmp_path):
    """Reloading loses the first rows for all but the coarsest views, unless rows are kept."""
    (X, y), losses = load_digits(return_X_y=True), []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):  # A few hard rows decide one split's loss.
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [1200])
        model = BayesClassifier()
        for number, part in enumerate(np.array_split(train, 20)):
            model.partial_fit(X[part], y[part])
            if reload and number == 2:
                model.save(tmp_path / "model.bayes")
                model = load(tmp_path / "model.bayes")
        same(model.class_count_, np.bincount(y[train]))
        rows = train[180 * reload :]
        losses.append(
            [
                log_loss(m, X[test], y[test])
                for m in (model, BayesClassifier().fit(X[rows], y[rows]))
            ]
        )
    streamed, whole = np.mean(losses, axis=0)
    assert streamed < 1.15 * whole + 0.01


def test_new_classes_and_categories_arrive_after_fit():
    X, y = mixed(1500)
    late = X[:200].assign(size=X["size"][:200] + 30, colour="gold")
    model = BayesClassifier().fit(X, y).partial_fit(late, [-1] * 200, classes=[-1, 5])
    assert model.classes_.tolist() == [-1, 0, 1, 2, 5]
    assert (model.predict(late) == -1).all()
    assert model.predict(late[:1].assign(size=np.nan, note="")) == -1
    assert (model.predict(X) == y).mean() > 0.6


def test_a_stream_may_reuse_its_buffer_and_a_pickle_holds_no_rows():
    model, buffer = BayesClassifier(), np.empty((100, 4))
    for start in (0, 100, 200):
        buffer[:] = X[start : start + 100]
        model.partial_fit(buffer, y[start : start + 100])
    same(model.predict_proba(X), BayesClassifier().fit(X[:300], y[:300]).predict_proba(X))
    assert not any(row.tobytes() in pickle.dumps(model) for row in X[:300])


@pytest.mark.parametrize(
    "data", [(MOONS, HALVES), (np.exp(X), y), mixed(3000)], ids=["curved", "skewed", "mixed"]
)
def test_merged_halves_are_no_worse_than_either(data):
    X, y = data
    losses = []
    for start in range(0, 1600, 400):  # One half can be lucky, so average over a few pairs.
        parts = slice(start, start + 200), slice(start + 200, start + 400)
        halves = [BayesClassifier().fit(X[part], y[part]) for part in parts]
        merged = halves[0].merge(halves[1])
        same(merged.class_count_, np.bincount(y[start : start + 400]))
        losses.append([log_loss(model, X[1600:], y[1600:]) for model in (merged, *halves)])
    assert np.argmin(np.mean(losses, axis=0)) == 0


def test_a_small_distant_site_is_not_beyond_the_horizon_after_merging():
    far, labels = X[:10] + 1000, [7] * 5 + [8] * 5
    merged = BayesClassifier().fit(X, y).merge(BayesClassifier().fit(far, labels))
    assert merged.predict_proba(far)[:, 3:].sum(axis=1).min() > 0.9


def test_merging_sites_that_saw_different_classes():
    X, y = table((400, 400, 400, 400), apart=2)
    first, second = (BayesClassifier().fit(X[own], y[own]) for own in (y < 2, y >= 2))
    assert first.merge(second).score(X, y) > QDA().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
def test_shifted_priors_are_estimated_from_unlabelled_rows(kind):
    X, y = table((6000, 6000, 6000))
    kept = np.random.default_rng(0).random(15_000) < np.array([0.1, 1, 0.4])[y[3000:]]
    same(
        estimate_priors(kind().fit(X[:3000], y[:3000]), X[3000:][kept]),
        np.bincount(y[3000:][kept]) / kept.sum(),
        0.02,
    )


@pytest.mark.parametrize(
    "copy_of",
    [
        copy.copy,
        copy.deepcopy,
        lambda model: model.with_costs(None),
        lambda model: model.with_priors(None),
    ],
)
def test_copies_carry_what_a_stream_holds(copy_of):
    unbroken, copied = BayesClassifier(), BayesClassifier()
    for part in np.split(np.arange(600), 10):
        unbroken.partial_fit(X[part], y[part])
        copied = copy_of(copied.partial_fit(X[part], y[part]))
    same(copied.predict_proba(X), unbroken.predict_proba(X), 0)
