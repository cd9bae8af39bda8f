"""How well BayesClassifier predicts, beside CatBoost and LightGBM with their default settings.

CatBoost takes over half an hour, so its scores (of version 1.2.10) are stored, and the parts
`catboost` and `catboost_long` compute them again.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.runner import main, on_request, slow
from benchmarks.tables import (
    EVERYDAY,
    LONG,
    NUMERIC,
    TABLES,
    UNSEEN,
    UNSEEN_LONG,
    folds,
    for_peers,
    generated,
    long_table,
    table,
    with_noise,
)
from benchmarks.timing import print_table
from posteriori import BayesClassifier
from posteriori.kernels.threads import thread_count

STORED = Path(__file__).with_name("catboost.csv")
STORED_LONG = Path(__file__).with_name("catboost_long.csv")


def judge(model, X, y) -> tuple[float, float]:
    """Error and log loss."""
    p = model.predict_proba(X)
    return np.mean(p.argmax(axis=1) != y), -np.log(p[np.arange(len(y)), y].clip(1e-15)).mean()


def ratio(ours, theirs):
    """The margin keeps a table that both nearly solve from deciding the mean."""
    return (ours + 0.005) / (theirs + 0.005)


def cross_validate(make: Callable, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Error and log loss of the held-out rows together."""
    found, sizes = [], []
    for train, test in folds(X, y):
        found.append(judge(make().fit(X.iloc[train], y[train]), X.iloc[test], y[test]))
        sizes.append(len(test))
    return np.average(found, axis=0, weights=sizes)


@cache
def ours(name: str) -> np.ndarray:
    return cross_validate(BayesClassifier, *table(name))


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1, n_jobs=thread_count())


def _catboost_for(X: pd.DataFrame) -> tuple[Callable, pd.DataFrame]:
    """Return a maker of CatBoost models for a frame, and the frame as they take it."""
    from catboost import CatBoostClassifier

    levels = list(X.select_dtypes("category"))
    options = {"verbose": False, "allow_writing_files": False, "thread_count": thread_count()}
    make = partial(CatBoostClassifier, cat_features=levels, **options)
    return make, X.astype(dict.fromkeys(levels, str))


def catboost_scores(name: str) -> np.ndarray:
    X, y = table(name)
    return cross_validate(*_catboost_for(X), y)


@on_request
def catboost() -> None:
    names = (*TABLES, *UNSEEN)
    scores = pd.DataFrame(map(catboost_scores, names), names, ["error", "log_loss"])
    scores.to_csv(STORED, index_label="table", float_format="%.4f")


def _compare(title: str, names: tuple[str, ...]) -> None:
    own = np.array([ours(name) for name in names])
    peers = {
        "CatBoost": pd.read_csv(STORED, index_col="table").loc[list(names)].to_numpy(),
        "LightGBM": np.array([cross_validate(lightgbm, *table(name)) for name in names]),
    }
    print(f"### {title}\n\nError / log loss.\n")
    cells = ([f"{a:.4f} / {b:.4f}" for a, b in scores] for scores in (own, *peers.values()))
    print_table(["Table", "posteriori", *peers], zip(names, *cells, strict=True))
    summary = []
    for peer, scores in peers.items():
        errors, losses = ratio(own, scores).T
        means = (f"{geometric_mean(each):.3f}" for each in (errors, losses))
        behind = [f"{names[i]} {losses[i]:.2f}" for i in np.argsort(-losses) if losses[i] > 1]
        summary.append([peer, *means, ", ".join(behind) or "none"])
    print_table(["Ratio to", "Error", "Log loss", "Tables with a higher log loss"], summary)


def accuracy() -> None:
    _compare("Everyday tables", EVERYDAY)
    _compare("Numeric tables", NUMERIC)


@on_request
def unseen() -> None:
    """For a finished design only: a table that is looked at after each change is not unseen."""
    _compare("Tables that did not shape the design", UNSEEN)


@slow
def noise() -> None:
    rises = {}
    for name in TABLES:
        X, y = table(name)
        rises[name] = ratio(cross_validate(BayesClassifier, with_noise(X), y), ours(name))[1]
    long = [name for name in TABLES if len(table(name)[1]) > 1000]
    worst = [max(names, key=rises.get) for names in (TABLES, long)]
    cells = (f"{name} {rises[name]:.2f}" for name in worst)
    print("### Log loss with 60 columns of noise, over that without\n")
    header = ["Geometric mean", "Worst table", "Worst with over 1,000 rows"]
    print_table(header, [[f"{geometric_mean(rises.values()):.3f}", *cells]])


def sizes() -> None:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in TABLES:
            BayesClassifier().fit(*table(name)).save(path := Path(folder, "model.bayes"))
            found[name] = path.stat().st_size / 1e6
    largest = sorted(found, key=found.get, reverse=True)[:3]
    print(f"### Model files\n\nThe median is {np.median(list(found.values())):.1f} MB.\n")
    print_table(["Largest", "MB"], ([name, f"{found[name]:.1f}"] for name in largest))


def many_rows() -> None:
    (X, y), test = generated(1_000_000, seed=0), generated(100_000, seed=1)

    def row(n: int) -> list[str]:
        models = (make().fit(X[:n], y[:n]) for make in (BayesClassifier, lightgbm))
        return [f"{n:,}", *(f"{judge(model, *test)[1]:.4f}" for model in models)]

    print("### Log loss on a generated table, as its rows grow\n")
    print_table(["Rows", "posteriori", "LightGBM"], map(row, (20_000, 100_000, 1_000_000)))


def _long_loss(model, name: str, convert: Callable = lambda X: X) -> float:
    X, y, train, test = long_table(name)
    X = convert(X)
    return judge(model.fit(X.iloc[train], y[train]), X.iloc[test], y[test])[1]


@on_request
def catboost_long() -> None:
    def loss(name: str) -> float:
        peer, _ = _catboost_for(for_peers(long_table(name)[0]))
        return _long_loss(peer(), name, lambda X: _catboost_for(for_peers(X))[1])

    names = (*LONG, *UNSEEN_LONG)
    scores = pd.Series(map(loss, names), names, name="log_loss")
    scores.to_csv(STORED_LONG, index_label="table", float_format="%.4f")


def _compare_long(title: str, names: tuple[str, ...]) -> None:
    stored = pd.read_csv(STORED_LONG, index_col="table").log_loss
    rows = []
    ratios = []
    for name in names:
        losses = _long_loss(BayesClassifier(), name), stored[name]
        ratios.append(losses[0] / losses[1])
        cells = (f"{loss:.4f}" for loss in (*losses, _long_loss(lightgbm(), name, for_peers)))
        rows.append([name, f"{len(long_table(name)[2]):,}", *cells, f"{ratios[-1]:.3f}"])
    print(f"### {title}\n\nThe mean ratio to CatBoost is {geometric_mean(ratios):.3f}.\n")
    print_table(["Table", "Rows", "posteriori", "CatBoost", "LightGBM", "Ratio"], rows)


@slow
def long_scores() -> None:
    _compare_long("Log loss on long tables", LONG)


@on_request
def unseen_long() -> None:
    """For a finished design only, as `unseen` is."""
    _compare_long("Log loss on long tables that did not shape the design", UNSEEN_LONG)


def splits(name: str):
    X, y = table(name)
    for train, test in folds(X, y):
        yield X.to_numpy(float)[train], y[train], X.to_numpy(float)[test], y[test]


def false_alarms() -> None:
    def flagged(name: str) -> float:
        found = [BayesClassifier().fit(X, y).typicality(new) for X, y, new, _ in splits(name)]
        return np.mean(np.concatenate(found) < 0.01)

    print("### Ordinary rows with typicality under 0.01\n")
    names = ("satimage", "letter", "wdbc")
    print_table(["Table", "Flagged"], ([name, f"{flagged(name):.2%}"] for name in names))


PARTS = (
    *(accuracy, unseen, noise, sizes, many_rows, long_scores, unseen_long, false_alarms),
    *(catboost, catboost_long),
)

if __name__ == "__main__":
    main(PARTS)
