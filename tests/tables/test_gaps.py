"""Values that a user declares to mean a gap."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone

from posteriori import BayesClassifier, load
from posteriori.files.table import Files
from posteriori.model.state import State
from posteriori.storage.columns import restore_schema, schema_state
from posteriori.tables.joining import concatenate
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Kind, Schema
from tests.support import gaussians, same, with_gaps
from tests.tables.support import FRAMES, contents, records

SCHEMA = Schema(
    ("size", "age", "site", "note"),
    (Kind.NUMERIC, Kind.NUMERIC, Kind.CATEGORICAL, Kind.TEXT),
    missing_values={"size": (-999.0,), "age": ("refused", 0.0), "site": (9.0,), "note": ("n.r",)},
)
TABLE = {
    "size": [0.0, -999.0, 2.5],
    "age": ["Refused", "-999", "0"],
    "site": ["a", "9", "9.0"],
    "note": ["N.R.", "so so", "well"],
}
READ = (
    [[0, None], [None, -999], [2.5, None]],
    [["a", None, None]],
    [[{}, {"so": 2}, {"well": 1}]],
)


@pytest.mark.parametrize("frame", [*FRAMES, records])
def test_each_column_has_its_own_missing_values(frame):
    assert contents(read_batch(frame(TABLE), SCHEMA)) == READ


def test_files_are_read_alike(tmp_path):
    lines = [TABLE, *zip(*TABLE.values(), strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    with Files(tmp_path / "t.csv") as files:
        assert contents(concatenate(files.batches(SCHEMA, labelled=False))) == READ


@pytest.mark.parametrize("container", [np.array, np.float32, csr_array])
def test_arrays_are_blanked_and_stay_as_they_were(container):
    X = container(np.array([[1, -99.9], [-99.9, 0]]))
    schema = Schema(("x0", "x1"), (Kind.NUMERIC,) * 2, named=False)
    batch = read_batch(X, replace(schema, missing_values={"x1": (-99.9,)}))
    assert np.isnan(np.asarray(batch.numeric)).tolist() == [[False, True], [False, False]]
    assert np.isnan(np.asarray(batch.take(np.array([0])).numeric)).tolist() == [[False, True]]
    assert np.isfinite(X.sum())


def test_missing_values_are_stored():
    assert restore_schema(State(schema_state(SCHEMA))).missing_values == SCHEMA.missing_values


def coded(seed, n_rows=400):
    """A table with gaps, the same with -999 for them, and its labels."""
    X, y = gaussians(n_rows, seed)
    X = with_gaps(X, 0.1, seed)
    return X, np.nan_to_num(X, nan=-999), y


def test_a_model_remembers_its_missing_values(tmp_path):
    X, codes, y = coded(0)
    model = BayesClassifier(missing_values=[-999]).fit(codes, y)
    expected = BayesClassifier().fit(X, y).predict_proba(X)
    same(model.predict_proba(codes), expected)
    same(model.predict_proba(da.from_array(codes, 150)).compute(), expected)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.missing_values == [-999]
    same(clone(loaded).fit(codes, y).predict_proba(codes), expected)
    other = BayesClassifier().fit(*coded(1)[::2])
    for each in (other.merge(loaded), loaded.partial_fit(*coded(2)[1:])):
        same(each.predict_proba(codes), each.predict_proba(X))
        same(each.predict_proba(codes[:1] * 0 - 999), each.predict_proba(X[:1] * np.nan))


def test_missing_values_by_column_come_before_the_kinds(tmp_path):
    X = pd.DataFrame({"kids": ["0", "1", "2", "refused"] * 10, "n": range(40), "b": 9})
    model = BayesClassifier(missing_values={"Kids": "Refused", 2: [9, None]}, numeric="n")
    model.fit(X, np.arange(40) // 20).save(tmp_path / "model")
    assert model.model_.schema.is_numeric
    loaded = load(tmp_path / "model")
    assert (loaded.missing_values, loaded.numeric) == ({"kids": ["refused"], "b": [9]}, ["n"])
    with pytest.raises(ValueError, match="finite numbers and texts"):
        BayesClassifier(missing_values=[np.inf]).fit(X, np.arange(40) // 20)
