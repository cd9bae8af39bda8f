import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import f_oneway
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from posteriori import StepwiseSelector, evaluate
from tests.support import LDA, same, table, with_gaps


def wilks(X, y):
    within = sum(np.atleast_2d(np.cov(X[y == k].T, bias=True)) * (y == k).sum() for k in set(y))
    return np.linalg.det(within) / np.linalg.det(np.atleast_2d(np.cov(X.T, bias=True)) * len(y))


@parametrize_with_checks([StepwiseSelector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "label"), [("iris", "Species"), ("wine", "cultivar")])
def test_forward_steps_match_klar(shared, name, label):
    X = pd.read_csv(shared / f"data/{name}.csv")
    known = json.loads((shared / "data/ref_canonical.json").read_text())[name]["forward"]
    found = StepwiseSelector(direction="forward").fit(X.drop(columns=label), X[label])
    assert found.order_ == known["columns"]
    same(found.steps_["wilks_lambda"], known["wilks_lambda"])
    same(found.steps_["f"], known["f_to_enter"], 1e-8)


@pytest.mark.parametrize("most", [10, None])
def test_a_few_genes_classify_khan(shared, most):
    train, test = (pd.read_csv(shared / f"data/khan_{part}.csv") for part in ("train", "test"))
    y, truth = train.pop("y"), test.pop("y")
    model = make_pipeline(StepwiseSelector(max_columns=most), LDA()).fit(train, y)
    assert 5 < len(model[0].order_) <= 10
    assert (model.predict(test) != truth).sum() <= 2


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_later_ones_make_needless_is_removed(seed):
    random, y = np.random.default_rng(seed), np.arange(2000) % 2
    parts = random.normal(size=(2000, 2)) + y[:, None]
    X = np.c_[parts.sum(axis=1) + 0.7 * random.normal(size=2000), parts]
    both = StepwiseSelector(1e-4).fit(X, y)
    assert both.steps_["action"].tolist() == ["enter"] * 3 + ["remove"]
    assert sorted(both.order_) == [1, 2]
    same(both.steps_["wilks_lambda"][-2:], [wilks(X, y), wilks(parts, y)])
    assert StepwiseSelector(1e-4, direction="forward").fit(X, y).order_[0] == 0


def test_more_columns_than_rows_give_the_best_step_each_time():
    X, y = table((10, 10, 10), width=150, apart=0.4)
    found, chosen = StepwiseSelector(max_columns=3, direction="forward").fit(X, y), []
    for _ in range(3):
        others = [j for j in range(150) if j not in chosen]
        chosen.append(min(others, key=lambda j: wilks(X[:, [*chosen, j]], y)))
    assert found.order_ == chosen
    same(found.steps_["wilks_lambda"][-1], wilks(X[:, chosen], y))


def test_noise_stays_at_chance_when_each_fold_chooses():
    honest, flattered, y = [], [], np.arange(60) % 3
    for seed in range(4):
        X, selector = (
            np.random.default_rng(seed).normal(size=(60, 2000)),
            StepwiseSelector(0.05, 10),
        )
        honest.append(evaluate(make_pipeline(selector, LDA()), X, y).accuracy)
        flattered.append(evaluate(LDA(), selector.fit_transform(X, y), y).accuracy)
        assert len(StepwiseSelector().fit(X, y).order_) <= 3
    assert np.mean(honest) < 0.45 < 0.8 < min(flattered)


def test_copies_constants_gaps_and_a_giveaway():
    X, y = table(apart=2)
    assert len(StepwiseSelector(1).fit(np.c_[X, X, X.sum(axis=1), 0 * y], y).order_) == 3
    assert StepwiseSelector().fit(np.c_[X, y], y).order_[0] == 3
    X = with_gaps(X, 0.3)
    found = StepwiseSelector().fit(X, y)
    tests = f_oneway(*(X[y == k] for k in range(3)), nan_policy="omit")
    same(found.steps_["f"][0], tests.statistic.max())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_keeps_its_kind_and_its_categories(frame):
    y = np.arange(40) % 2
    noise, signal = np.random.default_rng(0).normal(size=(2, 40))
    X = frame({"site": list("ppqq") * 10, "noise": noise, "signal": signal + 5 * y})
    selector = StepwiseSelector(0.001).fit(X, y)
    assert selector.order_ == ["signal"]
    assert selector.get_feature_names_out().tolist() == ["site", "signal"]
    assert LDA().fit(selector.transform(X), y).feature_names_in_.tolist() == ["site", "signal"]
    assert evaluate(make_pipeline(selector, LDA()), X, y).accuracy > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_is_the_row_repeated_even_when_the_rows_run_out(seed):
    random = np.random.default_rng(seed)
    X, y, weights = random.random((15, 30)), np.arange(15) % 3, random.integers(0, 5, 15)
    repeated = StepwiseSelector().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert StepwiseSelector().fit(X, y, weights).order_ == repeated.order_


def test_refusals():
    for options in ({"alpha": 0}, {"max_columns": 0}, {"max_columns": 2.5}, {"direction": "back"}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            StepwiseSelector(**options).fit(*table())
    with pytest.raises(ValueError, match="Scale them up"):
        StepwiseSelector().fit(*table(), sample_weight=np.full(90, 1 / 90))


def test_dicts_stay_dicts():
    X, y = table((40, 40), width=2, apart=0)
    frame = pd.DataFrame({"site": list("ppqq") * 20, "noise": X[:, 0], "signal": X[:, 1] + 5 * y})
    records = frame.to_dict("records")
    selector = StepwiseSelector(1e-4)
    kept = selector.fit_transform(records, y)
    assert kept == frame[["site", "signal"]].to_dict("records")
    assert selector.transform(records[0]) == kept[0]
    assert selector.transform(frame).columns.tolist() == ["site", "signal"]
    assert evaluate(make_pipeline(selector, LDA()), records, y).accuracy > 0.9
