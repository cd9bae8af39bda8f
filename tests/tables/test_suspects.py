"""Notices about leaks and about codes for gaps."""

import numpy as np
import pandas as pd
import pytest

from posteriori import BayesClassifier, evaluate
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.source import Stream
from posteriori.tables.suspects import Watched
from tests.support import gaussians, with_gaps


def notices(X, y, n_batches=1):
    schema = infer_schema(X)
    whole = read_batch(X, schema, y)
    batches = [whole.take(rows) for rows in np.array_split(np.arange(len(y)), n_batches)]
    found = []
    watched = Watched(Stream.of(*batches), schema, found.append)
    assert [watched.reduce(len, int.__add__) for _ in range(2)] == [len(y)] * 2
    return found


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_rows", "n_batches"), [(200, 1), (20_000, 1), (20_000, 4)])
def test_only_suspect_columns_are_named(seed, n_rows, n_batches):
    X, y = gaussians(n_rows, seed)
    X, y = X[np.argsort(y)], np.sort(y)
    random = np.random.default_rng(seed)
    sound = pd.DataFrame(with_gaps(X, 0.6, seed)).add_prefix("x")
    sound["apart"] = X[:, 0] + 100 * y
    sound["age"] = random.integers(90, 100, n_rows)
    sound["rare"] = (np.arange(n_rows) < 3).astype(int)
    sound["constant"] = 999
    assert not notices(sound, y, n_batches)
    suspect = sound.assign(
        outcome=np.array(["a", "b", "c", "d"])[2 * y + random.integers(2, size=n_rows)],
        later=np.where(y, X[:, 1], np.nan),
        income=np.where(random.random(n_rows) < 0.1, -999, random.integers(10**5, size=n_rows)),
    )
    copy, absent, code = notices(suspect, y, n_batches)
    assert copy.startswith("Column 'outcome': each value goes with just one class")
    assert absent.startswith("Column 'later': always empty in class '0'")
    assert code.startswith("Column 'income'")
    assert "missing_values=[-999]" in code


@pytest.mark.parametrize(
    ("name", "column"), [("leak", "outcome_code"), ("skipped_question", "how")]
)
def test_fit_and_evaluate_name_a_leak(shared, name, column):
    X = pd.read_csv(shared / f"files/exports/{name}.csv")
    y = X.pop("kind")
    with pytest.warns(UserWarning, match=f"Column '{column}'"):
        BayesClassifier().fit(X, y)
    with pytest.warns(UserWarning, match=f"Column '{column}'"):
        evaluate(BayesClassifier(), X, y)
