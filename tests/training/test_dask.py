"""Dask collections and --scheduler, on two real worker processes."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from typer.testing import CliRunner

import posteriori
from posteriori import BayesClassifier, load
from posteriori.cli.app import app
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.training.distributed import source_of
from tests.support import GAUSSIAN, LDA, NB, QDA, log_loss, same, table, with_gaps

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

UNEVEN = (0, 25, 0, 1, 44, 20, 0)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def sorted_table():
    X, y = table()
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def mixed_frame():
    """Sorted, so that most partitions lack a class and a colour."""
    X, y = sorted_table()
    frame = pd.DataFrame(with_gaps(X, 0.05), columns=["a", "b", "c"])
    frame["colour"] = ["red"] * 30 + ["green", None] * 15 + ["blue"] * 30
    frame["late"] = [None] * 70 + ["up", "down"] * 10
    frame["size"] = pd.Categorical([1] * 50 + [2, 3] * 20)
    frame["id"] = np.arange(90) + 500
    frame["kind"] = np.array(["oak", "elm", "ash"])[y]
    return frame


def partitioned(frame, sizes=UNEVEN):
    ends = np.cumsum(sizes)
    parts = [dask.delayed(frame[end - size : end]) for size, end in zip(sizes, ends, strict=True)]
    return dd.from_delayed(parts, meta=frame[:0])


@pytest.mark.parametrize("kind", GAUSSIAN)
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_arrays_with_empty_and_one_class_chunks_give_the_model_in_memory(kind, gaps):
    X, y = sorted_table()
    X = with_gaps(X, gaps)
    lazy = kind().fit(da.from_array(X, (UNEVEN, 2)), da.from_array(y, (UNEVEN,)))
    same(lazy.predict_proba(X), kind().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        list,
        pd.Series,
        partial(da.from_array, chunks=((7, 0, 80, 3),)),
        lambda values: da.from_array(values[:, None], 13),
        lambda values: dd.from_pandas(pd.Series(values), 4),
    ],
)
@pytest.mark.parametrize("known", [True, False])
def test_labels_and_weights_may_be_local_or_cut_differently(wrap, known):
    X, y = sorted_table()
    weights = np.random.default_rng(0).random(len(y))
    rows = da.from_array(X, (UNEVEN, 3)) if known else partitioned(pd.DataFrame(X)).to_dask_array()
    lazy = QDA().fit(rows, wrap(y), wrap(weights))
    same(lazy.predict_proba(X), QDA().fit(X, y, weights).predict_proba(X))


def test_many_partitions_make_a_tree_of_several_levels():
    X, y = table()
    same(LDA().fit(da.from_array(X, (2, 3)), y).predict_proba(X), LDA().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"])
def test_discrete_models(name):
    kind, (X, y) = getattr(posteriori, name), sorted_table()
    X = np.abs(X).round()
    rows = da.from_array(X, (UNEVEN, 3))
    if name != "CategoricalNB":
        rows = rows.map_blocks(csr_matrix)
    same(kind().fit(rows, y).predict_proba(rows).compute(), kind().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("kind", [QDA, NB])
def test_frames_with_categories_gaps_and_an_identifier(kind):
    frame = mixed_frame()
    lazy, X = partitioned(frame), frame.drop(columns="kind")
    with pytest.warns(UserWarning, match="'id' is left out"):
        local = kind().fit(X, frame["kind"])
    with pytest.warns(UserWarning, match="'id' is left out"):
        model = kind().fit(lazy.drop(columns="kind"), lazy["kind"])
    assert model.summary() == local.summary()
    same(model.predict_proba(lazy.drop(columns="kind")).compute(), local.predict_proba(X))
    assert list(model.predict(lazy.drop(columns="kind")).compute()) == list(local.predict(X))


def test_a_series_of_text():
    texts = pd.Series(["win cash now", "see you soon", "cash prize", "lunch soon"] * 10)
    labels, lazy = ["spam", "ham"] * 20, dd.from_pandas(texts, 3)
    model = BayesClassifier(text=0).fit(lazy, labels)
    assert list(model.predict(lazy).compute()) == labels


def test_partial_fit_adds_a_collection():
    X, y = sorted_table()
    model = QDA().fit(X[:50], y[:50]).partial_fit(da.from_array(X[50:], 15), y[50:])
    same(model.predict_proba(X), QDA().fit(X, y).predict_proba(X))


def explode(block):
    raise RuntimeError("computed")


@pytest.mark.parametrize(
    "method",
    [
        *("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"),
        *("typicality", "decision_function", "mahalanobis", "transform"),
    ],
)
def test_predictions_are_lazy_and_equal(method):
    X, y = table()
    apply, rows = getattr(LDA().fit(X, y), method), da.from_array(X, (UNEVEN, 2))
    expected, unused = apply(X), apply(rows.map_blocks(explode, meta=X[:0]))
    assert isinstance(unused, da.Array)
    assert (unused.shape, unused.dtype) == (expected.shape, expected.dtype)
    same(apply(rows).compute(), expected)


def test_score():
    frame, weights = mixed_frame().drop(columns="id"), np.arange(90.0)
    X, lazy = frame[["a", "b"]], partitioned(frame)
    model = NB().fit(X, frame["kind"])
    expected = model.score(X, frame["kind"], weights)
    assert model.score(lazy[["a", "b"]], lazy["kind"], weights) == pytest.approx(expected)


def test_the_tuned_model_is_as_good_as_in_memory():
    X, y = table((12_000, 9_000, 6_000), apart=0.7)
    X, order = np.sinh(X), np.argsort(y[:24_000], kind="stable")
    frame = pd.DataFrame(X[order], columns=["a", "b", "c"])
    lazy = partitioned(frame, (0, 9_000, 9_000, 6_000))
    test = pd.DataFrame(X[24_000:], columns=frame.columns), y[24_000:]
    local = log_loss(BayesClassifier().fit(frame, y[order]), *test)
    assert log_loss(BayesClassifier().fit(lazy, y[order]), *test) < 1.1 * local


def test_no_rows_reach_the_client(client, monkeypatch):
    received, gather = [], client.gather

    def watch(*arguments, **options):
        received.append(gather(*arguments, **options))
        return received[-1]

    frame = pd.DataFrame({"a": np.random.default_rng(0).random(60_000), "b": ["u", "v"] * 30_000})
    lazy = dd.from_pandas(frame, 4)
    monkeypatch.setattr(client, "gather", watch)
    QDA().fit(lazy, lazy["a"] > 0.5).score(lazy, lazy["a"] > 0.5)
    assert received
    assert len(pickle.dumps(received)) < 10_000


def test_mistakes_are_named():
    X, y = table()
    rows, frame = da.from_array(X, (30, 3)), pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="X has 90 rows and y has 89"):
        QDA().fit(rows, da.from_array(y[1:], 30))
    with pytest.raises(ValueError, match="different numbers of rows"):
        QDA().fit(partitioned(frame, (40, 50)), partitioned(frame, (50, 40))["a"] > 0)
    with pytest.raises(ValueError, match="nothing to learn"):
        QDA().fit(rows[:0], y[:0])
    with pytest.raises(ValueError, match="feature names"):
        QDA().fit(frame, y).predict(partitioned(frame)[["b", "a", "c"]])
    with pytest.raises(ValueError, match="features"):
        QDA().fit(X, y).predict(rows[:, :2])
    frame.loc[44, "b"] = np.inf
    with pytest.raises(ValueError, match=r"partition 1 .* column 'b', row 4 "):
        QDA().fit(partitioned(frame, (40, 50)), y)


@pytest.fixture
def shards(tmp_path):
    frame, paths = mixed_frame(), []
    frame.loc[80, "kind"] = None
    for number, (size, end) in enumerate(zip(UNEVEN, np.cumsum(UNEVEN), strict=True)):
        paths.append(str(tmp_path / f"part{number}.csv"))
        frame[end - size : end].to_csv(paths[-1], index=False)
    return paths


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("family", ["lda", "auto"])
def test_the_scheduler_gives_what_one_process_does(client, shards, tmp_path, family):
    model, out, results = tmp_path / "model.bayes", tmp_path / "out.csv", []
    for where in ([], ["--scheduler", client.scheduler.address]):
        with distributed.get_task_stream() as stream:
            fitted = run("fit", *shards, "-t", "kind", "--model", family, "-o", model, *where)
            run("predict", model, *shards, "--keep", "id", "--estimate-priors", "-o", out, *where)
        assert bool(stream.data) == bool(where)
        assert "left out 1 row" in fitted.stderr
        results.append(pd.read_csv(out))
        assert load(model).class_count_.sum() == 89
        model.unlink()
        out.unlink()
    compared = ["id"] if family == "auto" else list(results[0])  # Tuning draws other folds.
    pd.testing.assert_frame_equal(*(each[compared] for each in results), rtol=0, atol=1e-7)
    assert (results[0]["prediction"] == results[1]["prediction"]).mean() > 0.9


def test_the_scheduler_reports_faults_in_files(client, tmp_path):
    first, second = tmp_path / "a.csv", tmp_path / "b.csv"
    first.write_text("x,kind\n" + "".join(f"{x}.5,oak\n" for x in range(30)))
    second.write_text("x,kind\n1.5,Oak\n2.5,Oak\n3.5,elm\n")
    fit = ("fit", "-t", "kind", "--model", "lda", "-o", tmp_path / "model.bayes")
    fit += ("--scheduler", client.scheduler.address)
    assert "'Oak' is rare, and was read as 'oak'" in run(*fit, first, second).stderr
    second.write_text("x,kind\n1.5,elm\n2.S,elm\n")
    assert "b.csv, line 3, column 'x'" in run(*fit, first, second).stderr


def test_a_scheduler_that_does_not_answer(shards, tmp_path):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = run("fit", *shards, "-t", "kind", "-o", tmp_path / "m", "--scheduler", address)
    assert done.stderr.startswith(f"Error: No Dask scheduler answers at {address}.")


def test_a_worker_with_another_version_is_named(client, shards, tmp_path):
    def set_version(version):
        sys.modules["posteriori"].__version__ = version

    X, y = table()
    model = QDA().fit(da.from_array(X, 30), y)
    worker = min(client.nthreads())
    message = f"The Dask worker at {worker} has posteriori 0.0.1. Install posteriori"
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with pytest.raises(ImportError, match=message):
            QDA().fit(da.from_array(X, 30), y)
        with pytest.raises(ImportError, match=message):
            model.predict(da.from_array(X, 30))
        with dask.config.set(scheduler="threads"):
            same(QDA().fit(da.from_array(X, 30), y).means_, model.means_)
        fit = ("fit", *shards, "-t", "kind", "-o", tmp_path / "m")
        assert message in run(*fit, "--scheduler", client.scheduler.address).stderr
    finally:
        client.run(set_version, posteriori.__version__)


def test_the_first_worker_of_an_adaptive_cluster_is_checked(tmp_path):
    (preload := tmp_path / "older.py").write_text("import posteriori; posteriori.__version__ = '0'")
    X, y = table()
    with (
        distributed.LocalCluster(n_workers=0, preload=[str(preload)], **LOOPBACK) as cluster,
        distributed.Client(cluster),
    ):
        cluster.adapt(minimum=0, maximum=1, interval="0.5s", wait_count=100)
        with pytest.raises(ImportError, match=r"worker at \S+ has posteriori 0\. Install"):
            QDA().fit(da.from_array(X, 30), y)


def test_a_scheduler_without_posteriori_is_named(shards, tmp_path):
    (tmp_path / "posteriori.py").write_text("raise ModuleNotFoundError('none here')")
    serve = f"""
import sys
from distributed import LocalCluster
with LocalCluster(n_workers=0, **{LOOPBACK}) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path, **pipes) as scheduler:
        address = scheduler.stdout.readline().strip()
        done = run("fit", *shards, "-t", "kind", "-o", tmp_path / "m", "--scheduler", address)
    assert done.exit_code == 1
    assert done.stderr.startswith("Error: The Dask scheduler cannot import posteriori (none here).")


def test_a_missing_extra_gives_the_install_command(client, shards, tmp_path, monkeypatch):
    address = client.scheduler.address
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "posteriori.training.distributed.files", raising=False)
    done = run("fit", *shards, "-t", "kind", "-o", tmp_path / "m", "--scheduler", address)
    assert done.exit_code == 1
    assert 'pip install ".[dask]"' in done.stderr


def test_a_worker_killed_midway_loses_nothing(tmp_path):
    X, y = sorted_table()
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 5 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    model = QDA().fit(da.from_array(X, (10, 3)).map_blocks(die_once, meta=X[:0]), y)
    assert marker.exists()
    same(model.predict_proba(X), QDA().fit(X, y).predict_proba(X))


def shuffled_frames():
    X, y = table((300, 200), apart=3)
    left = dd.from_pandas(pd.DataFrame(X, columns=["a", "b", "c"]).assign(key=range(500)), 4)
    right = dd.from_pandas(pd.DataFrame({"key": range(500), "kind": y})[::-1], 3, sort=False)
    whole = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=y, tie=np.arange(500) % 7)
    frames = [left.merge(right, on="key"), dd.from_pandas(whole, 4).sort_values("tie")]
    return frames, QDA().fit(X, y).means_


@pytest.mark.parametrize(("method", "case"), [("p2p", 0), ("tasks", 1), ("disk", 0), ("disk", 1)])
def test_shuffled_rows_are_in_line_or_refused(method, case):
    scheduler = {} if method == "p2p" else {"scheduler": "threads"}
    with dask.config.set({"dataframe.shuffle.method": method, **scheduler}):
        frames, means = shuffled_frames()
        X, y = frames[case][["a", "b", "c"]], frames[case]["kind"]
        model = QDA().fit(X, y)
        same(model.means_, means)
        array = frames[case][["a", "b", "c", "kind"]].to_dask_array()
        same(QDA().fit(array[:, :3], array[:, 3]).means_, means)
        for apart in [
            (X, np.zeros(500)),
            (np.ones((500, 3)), y),
            (X.to_dask_array(), y.to_dask_array()),
        ]:
            with pytest.raises(ValueError, match=r"out of line.*persist"):
                QDA().fit(*apart)
        with pytest.raises(ValueError, match=r"matched to their rows.*persist"):
            model.predict(X)
        fixed = frames[case].persist()
        X, y = fixed[["a", "b", "c"]], fixed["kind"].compute()
        same(QDA().fit(X.to_dask_array(), y).means_, means)
        assert list(model.predict(X).compute()) == list(model.predict(X.compute()))


def test_an_array_with_new_chunks_is_not_taken_for_shuffled():
    X, y = table()
    rows = da.from_array(X, (90, 1)).rechunk((10, 3), method="p2p")
    same(QDA().fit(rows, y).predict_proba(rows).compute(), QDA().fit(X, y).predict_proba(X))


def test_a_column_may_have_the_name_of_an_attribute():
    X, y = table()
    frame = pd.DataFrame(X, columns=["chunks", "collect", "filled"])
    lazy = dd.from_pandas(frame, 3)
    same(QDA().fit(lazy, y).predict_proba(lazy).compute(), QDA().fit(X, y).predict_proba(X))


def test_groups_agree_across_partitions():
    frame = pd.DataFrame({"a": np.arange(90) / 7, "who": ["ann", "bo", "cy"] * 30})
    lazy, schema = partitioned(frame), infer_schema(frame[["a"]])
    expected = read_batch(frame[["a"]], schema, groups=frame["who"]).groups.tolist()
    for groups in (lazy["who"], frame["who"]):
        rows = source_of(lazy[["a"]], schema, np.zeros(90), None, groups)
        assert rows.reduce(lambda batch: batch.groups.tolist(), list.__add__) == expected
