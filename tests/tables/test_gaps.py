"""Values that a user declares to mean a gap."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from posteriori.files.table import Files
from posteriori.model.state import State
from posteriori.storage.columns import restore_schema, schema_state
from posteriori.tables.joining import concatenate
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Kind, Schema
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
