"""The textbook models, through their public methods, beside the fastest peer."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import posteriori
from benchmarks.machine import limit
from benchmarks.runner import main, slow
from benchmarks.tables import gaussians
from benchmarks.timing import Result, best_time, race

SHAPES = ((2_000_000, 2, 3), (1_000_000, 16, 5), (200_000, 64, 10), (30_000, 512, 10))
_QDA = discriminant_analysis.QuadraticDiscriminantAnalysis
_LDA = discriminant_analysis.LinearDiscriminantAnalysis
MODELS = {
    "QDA": (posteriori.QuadraticDiscriminantAnalysis(), [_QDA(solver="eigen"), _QDA()]),
    "LDA": (
        posteriori.LinearDiscriminantAnalysis(),
        [_LDA(solver="eigen"), _LDA(solver="lsqr"), _LDA()],
    ),
    "naive": (posteriori.GaussianNB(), [naive_bayes.GaussianNB()]),
}


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{count:,}" for count in shape)


def _least_time(
    name: str, method: str, n_rows: int, width: int, n_classes: int, cell: int
) -> float:
    """Each product costs two operations, and a triangle has half a square's."""
    if method == "fit":
        flops, written = 3 * width if name == "naive" else width**2, 1
    else:
        flops = n_classes * {"QDA": width**2, "LDA": 2 * width, "naive": 4 * width}[name]
        written = 1 if method == "predict" else n_classes
    return limit(n_rows * (width * cell + written * 8), n_rows * flops)


def _duel(
    group: str, case: str, name: str, methods: list[str], X, y, **options
) -> Iterator[Result]:
    ours, peers = MODELS[name]
    fitted = [clone(model) for model in (ours, *peers)]
    fits = [partial(model.fit, X, y, **options) for model in fitted]
    if methods[0] != "fit":
        for fit in fits:
            fit()
    for method in methods:
        # scikit-learn's lsqr solver cannot transform.
        able = [m for m in fitted if (method, getattr(m, "solver", "")) != ("transform", "lsqr")]
        calls = fits if method == "fit" else [partial(getattr(m, method), X) for m in able]
        cell = getattr(X, "itemsize", 8)
        least = _least_time(name, method, *X.shape, len(np.unique(y[:10_000])), cell)
        yield race(
            group, f"{name} {method}, {case}", *calls, limit=least if len(y) > 1000 else None
        )


def _duels(group: str, case: str, methods: list[str], X, y) -> Iterator[Result]:
    for name in MODELS:
        yield from _duel(group, case, name, methods, X, y)


BOTH = ["fit", "predict_proba"]


def headline() -> Iterator[Result]:
    for shape in SHAPES:
        yield from _duels(
            "Gaussian models against scikit-learn", _size(shape), BOTH, *gaussians(*shape)
        )


def variations() -> Iterator[Result]:
    group, (X, y) = "Other methods, types and shapes", gaussians(500_000, 16, 5)
    yield from _duels(group, "500,000 x 16 x 5", ["predict", "predict_log_proba"], X, y)
    yield from _duel(group, "500,000 x 16 x 5", "LDA", ["transform"], X, y)
    yield from _duels(group, "float32", BOTH, X.astype(np.float32), y)
    yield from _duels(group, "Fortran order", BOTH, np.asfortranarray(X), y)
    names = np.array(["ash", "beech", "cedar", "elm", "oak"])[y]
    yield from _duels(group, "string labels", ["fit", "predict"], X, names)
    # Of scikit-learn's three, only GaussianNB takes weights.
    yield from _duel(
        group, "weights", "naive", ["fit"], X, y, sample_weight=np.linspace(1, 2, len(y))
    )
    for shape in (
        (700_000, 3, 4),
        (500_000, 7, 2),
        (150_000, 37, 6),
        (50_000, 130, 4),
        (50_000, 12, 200),
    ):
        yield from _duels(group, _size(shape), BOTH, *gaussians(*shape))


@slow
def frames() -> Iterator[Result]:
    X, y = gaussians(1_000_000, 16, 5)
    columns = {f"c{j}": column.copy() for j, column in enumerate(X.T)}
    for case, frame in (("pandas", pd.DataFrame(columns)), ("Polars", pl.DataFrame(columns))):
        yield from _duels("Frames of 1,000,000 x 16 x 5", case, BOTH, frame, y)


def _onnx_peer(name: str, X, y) -> Callable:
    """onnxruntime on skl2onnx's export, with its faster, plain output."""
    import onnxruntime
    import skl2onnx

    peer = clone(MODELS[name][1][-1]).fit(X, y)
    graph = skl2onnx.to_onnx(peer, X[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return lambda rows: session.run(["probabilities"], {"X": rows})


@slow
def runtimes() -> Iterator[Result]:
    for shape, dtype in product(((1_000_000, 16, 5), (100_000, 64, 10)), ("float64", "float32")):
        X, y = gaussians(*shape)
        X = X.astype(dtype)
        for name, (ours, _) in MODELS.items():
            calls = clone(ours).fit(X, y).predict_proba, _onnx_peer(name, X[:20_000], y[:20_000])
            least = _least_time(name, "predict_proba", *shape, X.itemsize)
            group, case = "Batches against onnxruntime", f"{name}, {_size(shape)}, {dtype}"
            yield race(group, case, *(partial(call, X) for call in calls), limit=least)


def one_row() -> Iterator[Result]:
    X, y = gaussians(5000, 16, 5)
    for name, (ours, peers) in MODELS.items():
        predict, *others = (
            partial(clone(m).fit(X, y).predict_proba, X[:1]) for m in (ours, *peers)
        )
        group = "One row of 16 columns"
        yield race(group, f"{name} against scikit-learn", predict, *others)
        yield race(
            group, f"{name} against onnxruntime", predict, partial(_onnx_peer(name, X, y), X[:1])
        )


def small() -> Iterator[Result]:
    yield from _duels("Small fits", "150 x 4 x 3", ["fit"], *gaussians(150, 4, 3))
    X, y = gaussians(100, 16, 5)
    for name, rows in (("GaussianNB", X), ("MultinomialNB", np.abs(X).round())):
        models = (getattr(library, name)().fit(rows, y) for library in (posteriori, naive_bayes))
        calls = (partial(model.partial_fit, rows, y) for model in models)
        yield race("Small fits", f"{name} partial_fit, 100 x 16 x 5", *calls)


def discrete() -> Iterator[Result]:
    random = np.random.default_rng(0)
    words = (100_000 ** random.random((200_000, 60))).astype(np.int32)  # Zipf's law.
    ends = np.arange(0, words.size + 1, 60, dtype=np.int32)
    documents = sparse.csr_array((np.ones(words.size), words.ravel(), ends), (200_000, 100_000))
    documents.sum_duplicates()
    text = documents, random.integers(20, size=200_000), "sparse 200,000 x 100,000 x 20"
    levels = (
        random.integers(8, size=(1_000_000, 20)),
        random.integers(5, size=1_000_000),
        "1,000,000 x 20 x 5",
    )
    for name, (X, y, case) in (
        ("MultinomialNB", text),
        ("BernoulliNB", text),
        ("ComplementNB", text),
        ("CategoricalNB", levels),
        ("MultinomialNB", levels),
        ("BernoulliNB", levels),
    ):
        models = [getattr(library, name)() for library in (posteriori, naive_bayes)]
        stored = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        # Predicting one row makes sure that no part of the fit is left for later.
        fits = (lambda m=m, X=X, y=y: m.fit(X, y).predict(X[:1]) for m in models)
        yield race("Discrete naive Bayes", f"{name} fit, {case}", *fits, limit=limit(stored, 0))
        calls = (partial(model.predict_proba, X) for model in models)
        least = limit(stored + 8 * len(y) * (y.max() + 1), 0)
        yield race("Discrete naive Bayes", f"{name} predict_proba, {case}", *calls, limit=least)


@slow
def leave_one_out() -> Iterator[Result]:
    X, y = gaussians(5000, 20, 3)
    for name, (ours, peers) in MODELS.items():
        fastest = min(peers, key=lambda peer: best_time(partial(peer.fit, X, y)))
        refit = partial(cross_val_predict, fastest, X, y, cv=LeaveOneOut(), method="predict_proba")
        times = best_time(partial(posteriori.leave_one_out, ours, X, y)), best_time(refit, least=1)
        yield Result("leave_one_out against refitting", f"{name}, 5,000 x 20 x 3", *times)


@slow
def gaps() -> Iterator[Result]:
    X, y = gaussians(200_000, 16, 5)
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    for name, (ours, _) in MODELS.items():
        predict = clone(ours).fit(X, y).predict_proba
        group = "Complete rows against the same with 10% of cells missing (the cost of gaps)"
        yield race(group, f"{name}, 200,000 x 16 x 5", partial(predict, X), partial(predict, gappy))


def _with_cells(kind: str, X: np.ndarray):
    """The same table with dense, sparse, binary or gappy cells."""
    large = np.quantile(X, 0.95) < X
    return {
        "dense": X,
        "sparse": sparse.csr_array(X * large),
        "binary": large * 1.0,
        "gappy": np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X),
    }[kind]


@slow
def widths() -> Iterator[Result]:
    group = "A table against one of ten times the columns (the cost of width)"
    kinds = ("dense", "sparse", "binary", "gappy")
    for (n_rows, width), kind in product(((4000, 30), (300, 400)), kinds):
        tables = [gaussians(n_rows, columns, 4) for columns in (width, 10 * width)]
        tables = [(_with_cells(kind, X), y) for X, y in tables]
        for name, (ours, _) in MODELS.items():
            case = f"{kind} {_size((n_rows, width, 4))}"
            models = [clone(ours), clone(ours)]
            pairs = list(zip(models, tables, strict=True))
            yield race(group, f"{name} fit, {case}", *(partial(m.fit, X, y) for m, (X, y) in pairs))
            calls = (partial(m.predict_proba, X) for m, (X, _) in pairs)
            yield race(group, f"{name} predict_proba, {case}", *calls)


PARTS = (
    headline,
    variations,
    frames,
    runtimes,
    one_row,
    small,
    discrete,
    leave_one_out,
    gaps,
    widths,
)

if __name__ == "__main__":
    main(PARTS)
