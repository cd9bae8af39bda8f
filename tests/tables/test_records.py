from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from posteriori.tables.memory import infer_schema, names_match, read_batch
from posteriori.tables.schema import Kind
from tests.tables.support import contents

ROWS = [{"size": None, "colour": None}, {"colour": "red", "legs": 4, "size": 1.5}, {"legs": 2}]
SCHEMA = infer_schema(ROWS)


def test_records_go_by_name():
    assert infer_schema(pd.DataFrame(ROWS)) == SCHEMA
    expected = ([[None, None], [1.5, 4], [None, 2]], [[None, "red", None]], [])
    assert contents(read_batch(ROWS, SCHEMA)) == expected
    for record in (ROWS[1], MappingProxyType(ROWS[1]), ROWS[1] | {"spare": [1], "size": "1.5"}):
        assert names_match(record, SCHEMA)
        assert contents(read_batch(record, SCHEMA)) == ([[1.5, 4]], [["red"]], [])
    assert contents(read_batch({}, SCHEMA)) == ([[None, None]], [[None]], [])


@pytest.mark.parametrize("label", ["oak", 3, True, np.str_("oak"), ["oak"]])
def test_one_record_takes_one_label_weight_and_group(label):
    batch = read_batch(ROWS[1], SCHEMA, label, 2, 7)
    assert batch.labels.classes[batch.labels.codes].tolist() == np.ravel(label).tolist()
    assert (batch.weights.tolist(), batch.groups.tolist()) == ([2], [7])


def test_keys_may_be_numbers():
    assert infer_schema({0: 1.5, 1: "a"}).names_of(Kind.CATEGORICAL) == ("1",)
    for record in ({1: 5.0}, {"x1": 5.0}):
        assert contents(read_batch(record, infer_schema(np.eye(2))))[0] == [[None, 5]]


def test_a_misspelt_key_gets_a_warning():
    with pytest.warns(UserWarning, match="'color' is no column.*'colour' has no key"):
        read_batch({"size": 1, "legs": 2, "color": "red"}, SCHEMA)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"height": 1}, None, "No key of X, such as 'height'"),
        ([{"size": 1}, [1, 2, 3]], None, "Row 1 .* is a list"),
        ([{"size": 1}, {"size": "big"}], None, "'size', row 1 .* not a number"),
        ({"size": [1, 2]}, None, "A dict is one row"),
        ({"size": 1}, ["a", "b"], "A dict is one row"),
    ],
)
def test_bad_records_name_the_cause(X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_batch(X, SCHEMA, y)
