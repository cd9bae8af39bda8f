import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posteriori import CategoricalNB, GaussianNB
from posteriori.tables.columns.lookalikes import usual_spellings
from posteriori.tables.joining import concatenate
from posteriori.tables.known import KnownLevels
from posteriori.tables.levels import locate, unite
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.schema import Kind
from tests.tables.support import FRAMES, cells, records

TEXTS = ["0", "1", "1.0", "01", " 1", "2", "1e0", "True", "true", "nan", "1_0", "10", "a", "1.5"]
VOCABULARIES = st.one_of(
    st.sets(st.sampled_from(TEXTS), min_size=1).map(lambda each: np.array(sorted(each), object)),
    *(
        st.sets(st.sampled_from(values), min_size=1).map(lambda each: np.array(sorted(each)))
        for values in ([0, 1, 2, 10, 2**60, 2**60 + 1], [0.0, 1.0, 1.5], [False, True])
    ),
)


@settings(max_examples=300)
@given(VOCABULARIES, VOCABULARIES)
def test_uniting_keeps_apart_what_was_apart(first, second):
    united, *places = unite(first, second)
    assert united.tolist() == sorted(set(united.tolist()))
    for each, place in zip((first, second), places, strict=True):
        assert len(set(place)) == len(each)
        assert locate(united, each).tolist() == place.tolist()


@given(st.lists(VOCABULARIES, min_size=2, max_size=4))
def test_joining_batches_loses_no_cell(vocabularies):
    schema = infer_schema([["a"]], every=Kind.CATEGORICAL)
    joined = concatenate(read_batch(each[:, None], schema) for each in vocabularies)
    codes = np.split(joined.categorical.codes[:, 0], np.cumsum(list(map(len, vocabularies))))
    assert [len(set(each) - {-1}) for each in codes[:-1]] == list(map(len, vocabularies))


@pytest.mark.parametrize("order", [1, -1])
def test_merging_numbers_with_their_spellings_loses_no_row(order):
    X, sides = np.random.default_rng(0).normal(size=(90, 1)), [[0, 1, 2], ["1", "1.0", "2"]]
    first, second = (GaussianNB().fit(X, labels * 30) for labels in sides[::order])
    for model in (first.merge(second), first.partial_fit(X, sides[::order][1] * 30)):
        counts = dict(zip(model.classes_, model.class_count_, strict=True))
        assert counts == {"0": 30, "1": 60, "1.0": 30, "2": 60}
    first, second = (
        CategoricalNB(alpha=1e-9).fit(np.array(levels, object)[:, None], [label] * 3)
        for label, levels in enumerate(sides[::order])
    )
    found = first.merge(second).predict_proba([["0"], ["1"], ["1.0"]])[:, ::order]
    np.testing.assert_allclose(found, [[1, 0], [0.5, 0.5], [0, 1]], atol=1e-6)


def aligned(known, given, frame=pd.DataFrame):
    known = KnownLevels({"c": np.array(known, object if isinstance(known[0], str) else None)})
    X = frame({"c": given})
    return known, read_batch(X, infer_schema(X, categorical="c"), known=known)


@pytest.mark.parametrize("frame", [*FRAMES, records, lambda X: pd.DataFrame(X, dtype="category")])
@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    ("levels", "given", "expected"),
    [
        (["Blue", "Red"], ["red", " Red", "BLUE.", "N/A"], ["Red", "Red", "Blue", None]),
        (["False", "True"], ["TRUE", "false"], ["True", "False"]),
        (["FALSE", "TRUE"], [True, False], ["TRUE", "FALSE"]),
        ([False, True], ["TRUE", "false"], [True, False]),
        (["1", "2", "3+"], ["1.0", "2"], ["1", "2"]),
        (["1.0", "2.0"], [2, 1], ["2.0", "1.0"]),
        ([1, 2], ["2.0", " 1"], [2, 1]),
        (["AA", "Aa", "NA"], ["Aa", "NA"], ["Aa", "NA"]),
    ],
)
def test_a_level_is_matched_where_only_one_fits(levels, given, expected, repeats, frame):
    known, batch = aligned(levels, given * repeats, frame)
    assert cells(batch) == expected * repeats
    assert batch.categorical.levels is known.levels


def test_other_levels_are_unseen_and_get_one_warning():
    with pytest.warns(UserWarning, match="'c': 3 cells counted as missing.*'aa'") as caught:
        known, batch = aligned(["1.1", "AA", "Aa"], ["Aa", "aa", "1.10", None, "aa"])
    assert cells(batch) == ["Aa", "aa", "1.10", None, "aa"]
    assert batch.categorical.codes[:, 0].tolist() == [2, 3, 4, -1, 3]
    assert len(caught) == 1
    assert (known.unseen(batch) + known.unseen(batch.take([0, 2]))).cells == {"c": 4}
    with pytest.warns(UserWarning, match="'many'"):
        known, batch = aligned([1, 2], ["2", "many"])
    assert locate(known.levels[0], batch.categorical.levels[0]).tolist() == [0, 1, -1]


def test_unused_levels_of_a_categorical_type_are_not_unseen():
    known, batch = aligned(["a"], pd.Categorical(["a"] * 20, ["b", "a"]))
    assert batch.categorical.levels is known.levels


def test_only_a_rare_spelling_is_a_stray():
    def strays(counts, as_typed=False):
        return usual_spellings(counts, is_label=True, as_typed=as_typed)[1]

    found = strays({"Adelie": 150, "ADELIE": 1, "Adelie.": 2, "1": 5000, "1.0": 40, 3: 9})
    assert found == {"ADELIE": "Adelie", "Adelie.": "Adelie", "1.0": "1"}
    assert not strays({"Aa": 150, "aa": 12, "B": 3, "b": 1, "1.1": 500, "1.10": 1})
    assert not strays({"AA": 197, "Aa": 3})
    assert not strays({"AA": 197, "Aa": 3, "b": 50}, as_typed=True)
