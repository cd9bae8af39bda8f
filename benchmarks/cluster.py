"""Dask: beside dask-ml on one local cluster, and the costs of a single partition."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
from dask_ml.naive_bayes import GaussianNB as PeerNB
from distributed import Client, LocalCluster, wait

from benchmarks.files import CLASSES, COLUMNS, draw, write
from benchmarks.runner import main, slow
from benchmarks.timing import Result, best_time, print_table, race, seconds
from posteriori import BayesClassifier, GaussianNB, QuadraticDiscriminantAnalysis, set_threads
from posteriori.files.table import Files
from posteriori.model.model import plus
from posteriori.model.tuned import capacity
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.source import Stream
from posteriori.training import sample
from posteriori.training.tuning.template import tune

PARTITION, PARTITIONS = 1_000_000, 8


@contextmanager
def two_workers() -> Iterator[Client]:
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@slow
def two_processes() -> Iterator[Result]:
    """Both sides get the same persisted chunks, and dask-ml is told the classes."""
    n_rows, random = PARTITIONS * PARTITION, da.random.default_rng(0)
    group = f"Dask on two workers, {n_rows:,} x {COLUMNS} x {CLASSES}, beside dask-ml's GaussianNB"
    with two_workers() as client:
        y = random.integers(CLASSES, size=n_rows, chunks=PARTITION)
        X = random.normal(size=(n_rows, COLUMNS), chunks=(PARTITION, COLUMNS)) + 0.3 * y[:, None]
        X, y = client.persist([X, y])
        wait([X, y])
        model, peer = GaussianNB(), PeerNB(classes=np.arange(CLASSES))

        def fit_peer() -> None:
            peer.fit(X, y)  # Its statistics stay lazy until they are asked for.
            names = ("theta_", "sigma_", "class_count_", "class_prior_")
            values = da.compute(*(getattr(peer, name) for name in names))
            vars(peer).update(zip(names, values, strict=True))

        def finish(estimator: GaussianNB | PeerNB) -> None:
            wait(estimator.predict_proba(X).persist())

        yield race(group, "`fit`", partial(model.fit, X, y), fit_peer)
        np.testing.assert_allclose(model.var_, peer.sigma_, rtol=1e-6)
        yield race(group, "`predict_proba`", partial(finish, model), partial(finish, peer))


@slow
def partition_costs() -> None:
    """What an estimate for a large cluster needs, on one thread."""
    print(f"### One partition of {PARTITION:,} x {COLUMNS} x {CLASSES}\n")
    set_threads(1)
    try:
        print_table(("Step", "Time", "Size of result"), _partition_rows())
    finally:
        set_threads(None)


def _partition_rows() -> Iterator[tuple[str, str, str]]:
    def row(step: str, work: Callable[[], object]) -> tuple[str, str, str]:
        return step, seconds(best_time(work)), f"{len(pickle.dumps(work())) / 1e3:,.1f} kB"

    frame = draw(PARTITION, 1)
    X, y = frame.drop(columns="kind").to_numpy(), np.unique(frame["kind"], return_inverse=True)[1]
    schema = infer_schema(X)
    batch = read_batch(X, schema, y)
    tuned = BayesClassifier().fit(X, y).model_
    for name, model in (
        ("QDA", QuadraticDiscriminantAnalysis().fit(X, y).model_),
        ("tuned", tuned),
    ):
        yield row(f"Statistics, {name}", partial(model.summarise, batch))
        summary = model.summarise(batch)
        yield row(f"Adding two, {name}", partial(plus, summary, summary))
    draw_sample = partial(sample.draw, Stream.of(batch), schema, sample.long_size(schema), 0)
    yield row("Tuning sample", draw_sample)
    tuning_sample = sample.reduced(draw_sample(), capacity(schema))
    yield row("Tuning, once", partial(tune, tuned.specification, schema, tuned.rule, tuning_sample))
    yield "Parsing it from CSV", seconds(_parsing_time(frame)), ""
    with two_workers():
        many, labels = da.from_array(X[:10_000], (10, COLUMNS)), da.from_array(y[:10_000], 10)
        time = best_time(partial(QuadraticDiscriminantAnalysis().fit, many, labels))
    yield "Scheduling, from a fit of 1,000 tiny partitions", seconds(time / 1000), ""


def _parsing_time(frame: pd.DataFrame) -> float:
    threads = pa.cpu_count()
    with TemporaryDirectory() as folder:
        write(frame, Path(folder, "part.csv"))
        pa.set_cpu_count(1)
        try:
            with Files(Path(folder, "part.csv")) as files:
                schema = files.infer_schema("kind")
                return best_time(lambda: sum(map(len, files.batches(schema, labelled=True))))
        finally:
            pa.set_cpu_count(threads)


PARTS = (two_processes, partition_costs)

if __name__ == "__main__":
    main(PARTS)
