"""The speed of BayesClassifier, beside LightGBM with its defaults and the same threads."""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from river.forest import ARFClassifier
from river.naive_bayes import GaussianNB as RiverNB
from sklearn.linear_model import LogisticRegression

from benchmarks import files
from benchmarks.quality import lightgbm
from benchmarks.runner import main
from benchmarks.service import predict_then_learn, river_predict_then_learn, segments
from benchmarks.tables import LONG, TABLES, correlated, for_peers, gaussians, long_table, table
from benchmarks.timing import Result, race
from posteriori import BayesClassifier, GaussianNB

BATCH = 30_000
ONE_ROW_TABLES = ("credit_data", "mlc_churn", "hpc_data", "wdbc", "segment", "phoneme")
SERVE = """
import pickle
from pathlib import Path
{}
model.predict_proba(pickle.loads(Path("row.pickle").read_bytes()))
"""


def fit_fully(model, X, y) -> None:
    """Predicting a row makes sure that no part of the fit is left for later."""
    model.fit(X, y).predict_proba(X[:1])


def _size(X, y: np.ndarray) -> str:
    return f"{len(y):,} x {X.shape[1]} x {y.max() + 1}"


def tables() -> Iterator[Result]:
    for name in TABLES:
        (X, y), models = table(name), (BayesClassifier(), lightgbm())
        fits = (partial(fit_fully, model, X, y) for model in models)
        yield race("`fit` on frames, against LightGBM", f"{name}, {_size(X, y)}", *fits)
        rows = X.sample(BATCH, replace=True, random_state=0)
        calls = (partial(model.predict_proba, rows) for model in models)
        yield race(f"`predict_proba` on {BATCH:,} rows, against LightGBM", name, *calls)


def long_fits() -> Iterator[Result]:
    for name in LONG:
        X, y, train, _ = long_table(name)
        ours = partial(fit_fully, BayesClassifier(), X.iloc[train], y[train])
        peer = partial(fit_fully, lightgbm(), for_peers(X).iloc[train], y[train])
        yield race("`fit` on long tables, against LightGBM", name, ours, peer)


def _coded(X: pd.DataFrame) -> np.ndarray:
    """As LightGBM takes an array: categories by their codes."""
    codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
    return X.assign(**codes).where(X.notna()).to_numpy(float)


def single_rows() -> Iterator[Result]:
    for name in ONE_ROW_TABLES:
        X, y = table(name)
        ours, peer = (model.fit(X, y).predict_proba for model in (BayesClassifier(), lightgbm()))
        frame, array = X[:1], _coded(X)
        group = "One row as a frame, against LightGBM on a frame"
        yield race(group, name, partial(ours, frame), partial(peer, frame))
        levels = np.flatnonzero(X.dtypes == "category").tolist()
        peer = lightgbm().fit(array, y, categorical_feature=levels)
        on_array = partial(peer.predict_proba, array[:1])
        on_dict = partial(ours, frame.to_dict("records")[0])
        yield race("One row as a dict, against LightGBM on an array", name, on_dict, on_array)
        # It skips the checks of scikit-learn's interface, so it is LightGBM's quickest way.
        booster = partial(peer.booster_.predict, array[:1])
        yield race("One row as a dict, against LightGBM's bare Booster", name, on_dict, booster)
        if not levels:
            ours = partial(BayesClassifier().fit(array, y).predict_proba, array[:1])
            yield race("One row as an array, against LightGBM on an array", name, ours, on_array)


def streams() -> Iterator[Result]:
    X, y = segments()
    rows, labels = X.to_dict("records"), y.tolist()
    for case, ours, peer in (
        ("GaussianNB against its GaussianNB", GaussianNB, RiverNB),
        (
            "BayesClassifier against its ARFClassifier",
            BayesClassifier,
            partial(ARFClassifier, seed=0),
        ),
    ):
        yield race(
            f"Predict, then learn, {len(y):,} dicts one at a time, against river",
            case,
            lambda make=ours: predict_then_learn(make(), rows, labels),
            lambda make=peer: river_predict_then_learn(make(), rows, labels),
        )


def _large(against: str, peer, X: np.ndarray, y: np.ndarray) -> Iterator[Result]:
    (X, new), (y, truth) = (np.split(each, [-10_000]) for each in (X, y))
    models, group = (BayesClassifier(), peer), f"{_size(X, y)}, against {against}"
    fit = race(group, "", *(partial(fit_fully, model, X, y) for model in models))
    scores = " against ".join(f"{model.score(new, truth):.3f}" for model in models)
    yield Result(group, f"`fit`, to a held-out accuracy of {scores}", fit.ours, fit.peer)
    calls = (partial(model.predict_proba, X[:BATCH]) for model in models)
    yield race(group, f"`predict_proba` on {BATCH:,} rows", *calls)


def million_rows() -> Iterator[Result]:
    X, y = gaussians(1_010_000, 16, 5)
    X[:, ::2] = np.sinh(X[:, ::2] / 2)  # Not Gaussian, so that mixtures are worth their cost.
    yield from _large("LightGBM", lightgbm(), X, y)


def embeddings() -> Iterator[Result]:
    yield from _large("logistic regression", LogisticRegression(), *correlated(60_000, 100, 768))


def new_process() -> Iterator[Result]:
    group = "A new process that loads a model and predicts a row, against a pickled LightGBM"
    ours = SERVE.format('import posteriori; model = posteriori.load("model.bayes")')
    peer = SERVE.format('model = pickle.loads(Path("peer.pickle").read_bytes())')
    numbers, labels = table("wdbc")
    for case, X, y in (
        ("credit_data, a frame", *table("credit_data")),
        ("wdbc, an array", numbers.to_numpy(), labels),
    ):
        with TemporaryDirectory() as name:
            folder = Path(name)
            BayesClassifier().fit(X, y).save(folder / "model.bayes")
            (folder / "peer.pickle").write_bytes(pickle.dumps(lightgbm().fit(X, y)))
            (folder / "row.pickle").write_bytes(pickle.dumps(X[:1]))
            times = (files.measure(folder, "-c", each, repeats=3).time for each in (ours, peer))
            yield Result(group, case, *times)


def command_line() -> Iterator[Result]:
    yield from files.beside_script("auto", "LightGBM")


def first_run() -> Iterator[Result]:
    yield from files.first_runs("auto")


PARTS = (
    tables,
    single_rows,
    streams,
    long_fits,
    million_rows,
    embeddings,
    new_process,
    command_line,
    first_run,
)

if __name__ == "__main__":
    main(PARTS)
