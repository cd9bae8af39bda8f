import decimal
import uuid
from functools import reduce

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import roc_auc_score

from posteriori import BayesClassifier
from posteriori.files.formats import delimited
from posteriori.files.table import Files
from posteriori.tables.columns.census import add_censuses, take_census
from posteriori.tables.columns.words import find_words
from posteriori.tables.kinds import judge
from posteriori.tables.kinds.screening import screened
from posteriori.tables.kinds.verdicts import CATEGORICAL, IDENTIFIER, NUMERIC, SUBJECT, TEXT
from posteriori.tables.memory import infer_schema, read_batch
from posteriori.tables.schema import Kind
from posteriori.tables.source import Stream
from posteriori.training.distributed import inspect
from tests.tables.support import cells, contents, read

ROWS = np.arange(300)


def verdicts(name, values):
    """As a frame holds the column, as a file's numbers, and as text."""
    values = np.asarray(values)
    forms = (values, values * 1.0, values.astype(str).astype(object))
    shuffled = np.random.default_rng(0).permutation(len(values))
    return {judge(each[order], name) for each in forms for order in (slice(None), shuffled)}


@pytest.mark.parametrize("seed", range(3))
def test_serial_numbers_are_identifiers(seed):
    random = np.random.default_rng(seed)
    thinned = np.sort(random.choice(1000, 300, replace=False)) + 5000
    for name, values in [
        ("customer_no", ROWS + 1000),
        ("rank", random.permutation(300)),
        ("anything", 900 - ROWS),
        ("anything", np.r_[ROWS[:150] + 1000, ROWS[:150] + 8000]),
        ("anything", thinned),
        ("anything", ROWS + 10**17),
        ("anything", random.permutation(ROWS) + 10**17),
        ("Invoice Number", random.permutation(thinned)),
        ("id", ROWS + 10**17),
        ("id", np.sort(random.integers(10**17, 10**18, 300))),
        ("id", np.r_[ROWS[:-1], 5]),
        ("PassengerId", [4, 9, 2]),
        ("Unnamed: 0", [4, 9, 2]),
    ]:
        assert verdicts(name, values) == {IDENTIFIER}, name


@pytest.mark.parametrize("seed", range(3))
def test_measurements_are_kept(seed):
    random = np.random.default_rng(seed)
    for name, values in [
        ("dose", [1, 2, 3, 4, 5, 6]),
        ("dose", np.repeat([1, 2, 3], 100)),
        ("hour", ROWS % 24),
        ("depth", ROWS / 4),
        ("income", np.sort(random.integers(20_000, 90_000, 300))),
        ("age", np.sort(random.integers(18, 90, 300))),
        ("age", np.sort(random.integers(18, 90, 22))),
        ("dose_mg", 5 * ROWS[:100]),
        ("cell_number", random.integers(0, 10**6, 300)),
        ("mass", random.uniform(1e20, 1e22, 300)),
        ("index", random.integers(0, 50, 300)),
        ("paid", [5, 7, 8, 9]),
        ("%", [5, 7, 8, 9]),
    ]:
        assert verdicts(name, values) == {NUMERIC}, name
    assert not infer_schema(ROWS[:, None]).reasons


@pytest.mark.parametrize("name", ["id", "ID", "Subject", "patient_no", "PatientID", "bird_id"])
def test_repeated_codes_are_categories_unless_each_has_one_label(name):
    assert verdicts(name, ROWS // 6) == {CATEGORICAL}
    for codes in (ROWS // 6, [f"P{row // 6}" for row in ROWS], pd.Categorical(ROWS // 6)):
        X = pd.DataFrame({name: codes, "x": ROWS / 7})
        assert not left_out(X, ROWS % 2)
        assert left_out(X, ROWS // 6 % 2) == {name: SUBJECT.reason}
        assert not left_out(X, ROWS // 6 % 2, categorical=name)
        assert not left_out(X, ROWS // 6)


def left_out(X, y, **options):
    schema = infer_schema(X, **options)
    return screened(schema, lambda some: Stream.of(read_batch(X, some, y))).reasons


@pytest.mark.parametrize("seed", range(2))
def test_many_stores_are_learned(seed):
    random = np.random.default_rng(seed)
    stores = np.arange(600).repeat(40)
    y = random.random(len(stores)) < random.beta(0.7, 0.7, 600)[stores]
    X = pd.DataFrame({"store_id": stores, "x": random.normal(size=len(y))})
    model = BayesClassifier().fit(X[::2], y[::2])
    assert roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1]) > 0.82


@pytest.mark.parametrize("order", [np.sort, np.random.default_rng(0).permutation, np.asarray])
def test_frames_files_and_dask_agree_in_any_order_of_many_rows(tmp_path, monkeypatch, order):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**17)
    rows = np.arange(45_000)
    X = pd.DataFrame(
        {
            "user_id": order(rows % 15_000),
            "step": order(rows % 15_000),
            "n": order(rows),
            "tag": order([f"t{row % 15_000}" for row in rows]),
            "name": order([f"t{row}" for row in rows]),
            "kids": order([str(row % 3) if row < 44_000 else "many" for row in rows]),
        }
    )
    X.assign(kind=rows % 7).to_csv(tmp_path / "t.csv", index=False)
    expected = tuple(each[0] for each in (CATEGORICAL, NUMERIC, IDENTIFIER))
    expected += tuple(each[0] for each in (CATEGORICAL, IDENTIFIER, CATEGORICAL))
    assert infer_schema(X).kinds == expected
    assert Files(tmp_path / "t.csv").infer_schema("kind").kinds == expected
    assert inspect(infer_schema, dd.from_pandas(X, 7)).kinds == expected


def test_a_declared_measurement_is_kept():
    X = pd.DataFrame({"day": ROWS, "store_id": ROWS % 9, "grade": pd.Categorical(ROWS % 3)})
    assert infer_schema(X, numeric=X.columns).is_numeric
    assert contents(read(X, numeric=X.columns))[0][4] == [4, 4, 1]
    with pytest.raises(ValueError, match="both numeric and text"):
        infer_schema(X, numeric="day", text="Day")


def test_titles_of_three_words_are_text_and_names_are_not():
    words = np.random.default_rng(0).choice([f"w{n}" for n in range(500)], (300, 3))
    assert judge(np.array([" ".join(row) for row in words], object), "title") == TEXT
    assert judge(np.array([" ".join(row[:2]) for row in words], object), "name") == IDENTIFIER


@pytest.mark.parametrize(
    ("cell", "value"), [("<0.05", 0.025), ("< LOD", 0), ("n.d.", 0), (">9", 9)]
)
@pytest.mark.parametrize("count", [1, 250])
def test_values_beyond_a_detection_limit_are_numbers(cell, value, count):
    X = pd.DataFrame({"lead": [cell] * count + [str(row / 8) for row in range(50)]})
    with pytest.warns(UserWarning, match="'lead' has values beyond a detection limit"):
        assert contents(read(X, np.arange(len(X)) % 2))[0][0] == [value]


@pytest.mark.parametrize("end", ["3+", ">2", "3 or more", "3more"])
@pytest.mark.parametrize("count", [1, 100])
def test_counts_with_an_open_end_are_categories(end, count):
    assert judge(np.array(["0", "1", "2"] * 100 + [end] * count, object), "kids") == CATEGORICAL


@pytest.mark.parametrize("rows", [8, 300])
@pytest.mark.parametrize("form", ["{}kg", "{} °C", "{}°", "USD {}0", "R$ {}", "{}km/h", "₹{}"])
def test_numbers_with_units_are_refused_by_name(form, rows):
    X = pd.DataFrame({"load": [form.format(row + 0.3) for row in range(rows)], "other": 1.5})
    with pytest.raises(ValueError, match=r"'load', row 0 .* is not a number"):
        read(X)


def test_codes_with_letters_are_not_quantities():
    for codes in (
        [f"{row % 30}{'ABCDEF'[row % 7 % 6]}" for row in range(900)],
        [f"{row % 25 + 4}th" for row in range(300)],
        ["1.5L", "2.0L", "36 months"] * 50,
        ["0.5", "1", "2", "3", "5", *["some"] * 9] * 9,
    ):
        assert judge(np.array(codes, object), "seat") == CATEGORICAL


def test_words_in_any_script():
    assert find_words("मैं हिन्दी बोलता") == ["मैं", "हिन्दी", "बोलता"]
    assert find_words("iPhone很好。ok") == ["iphone", "很", "好", "很好", "ok"]
    assert find_words("น้ำดี") == ["น้", "ำ", "ดี", "น้ำ", "ำดี"]
    assert find_words("cafe\u0301 İzmir ❤\ufe0fyou") == ["café", "izmir", "you"]


@pytest.mark.parametrize(
    ("space", "topics"),
    [
        (" ", ["खेल टीम जीत गेंद मैच पारी", "पैसा बैंक लोन सोना बीमा पूंजी"]),
        ("", ["足球 比赛 球队 冠军 教练 进攻", "银行 股票 利率 市场 贷款 投资"]),
        ("", ["ฟุตบอล ทีม ชนะ สนาม ประตู โค้ช", "ธนาคาร หุ้น เงิน ตลาด ภาษี กำไร"]),
    ],
)
def test_topics_are_told_apart_in_any_script(space, topics):
    random, y = np.random.default_rng(0), ROWS % 2
    X = pd.DataFrame({"message": [space.join(random.choice(topics[k].split(), 5)) for k in y]})
    assert infer_schema(X).kinds == (Kind.TEXT,)
    assert BayesClassifier().fit(X[:200], y[:200]).score(X[200:], y[200:]) == 1


def test_unusual_types_are_used_or_left_out():
    colours = ["red", None, "blue"] * 4000
    X = pa.table(
        {
            "key": pa.array([uuid.UUID(int=row).bytes for row in range(12_000)], pa.uuid()),
            "extra": pa.array(['{"a": 1}'] * 12_000, pa.json_()),
            "tags": [["a"], [], ["b", "c"]] * 4000,
            "view": pa.array(colours, pa.string_view()),
            "runs": pc.run_end_encode(pa.array(colours)),
            "price": [decimal.Decimal("1.5")] * 12_000,
        }
    )
    assert set(infer_schema(X).reasons) == {"key", "extra", "tags"}
    assert cells(read(X), 0) == cells(read(X), 1) == colours
    assert cells(read(X, categorical="extra"))[0] == '{"a": 1}'
    wide = pl.DataFrame({"n": pl.Series([2**70, None, 3] * 4, dtype=pl.Int128)})
    assert contents(read(wide))[0][:3] == [[2**70], [None], [3]]
    lists = pd.DataFrame({"a": 1.5, "tags": [None, ["a"], []], "more": [{"b": 1}, {}, None]})
    assert infer_schema(lists).reasons == dict.fromkeys(["tags", "more"], "nested values")


@pytest.mark.parametrize("wrap", [np.asarray, lambda cells: pa.array(cells, from_pandas=True)])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_census_of_a_long_column_is_the_sum_of_its_parts(wrap, as_text):
    cells = np.random.default_rng(0).integers(50_000, size=60_000).astype(float)
    if as_text:
        cells = np.array([f"case {cell}" for cell in cells], object)
    cells[::7] = np.nan
    parts = [take_census(wrap(part)) for part in np.split(cells, 4)]
    assert take_census(wrap(cells)) == reduce(add_censuses, parts)


@pytest.mark.parametrize("dtypes", [float, {"count": int}])
def test_columns_are_judged_together_as_they_are_alone(dtypes):
    rows = np.arange(200)
    X = pd.DataFrame(
        {
            "length": rows / 8,
            "count": rows % 3,
            "late_tie": rows % 150,
            "row": rows,
            "store_id": rows % 3,
            "Unnamed: 0": rows % 3,
            "huge": 2.0**60 + 40 * rows,
            "row_or_infinite": np.where(rows < 2, np.inf, rows),
        },
        dtype=float,
    ).astype(dtypes)
    assert infer_schema(X).kinds == tuple(judge(X[name].to_numpy(), name).kind for name in X)
