"""Formats other than delimited text."""

import gzip
import json
import sys
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from posteriori.files.table import Files
from posteriori.tables.schema import Kind
from tests.files.support import CLEAN, ROWS, read, rows_of

NAMES = ["size", "site", "kind"]
ARFF = "@relation a\n@attribute x real\n@attribute kind {a}\n@data\n"


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_spreadsheets_text_stays_as_typed(tmp_path):
    rows = [(0.1 + 0.2 / 3, "1.1"), (1e-20, "1.10"), (123456.789, "2.50"), (1e300, "1e3")]
    found = read(workbook(tmp_path / "a.xlsx", data=[["x", "kind"], *rows]))
    assert [label for _, label in found] == [label for _, label in rows]
    assert [x for x, _ in found] == pytest.approx([x for x, _ in rows], rel=1e-15, abs=0)


def test_thousands_in_a_spreadsheets_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["x", "kind"], ["3,250", "a"], [1.234, "b"]])
    assert read(path, decimal=".") == [(3250, "a"), (1.234, "b")]
    assert "no --decimal" in Files(path, decimal=",").notices[0]


def test_the_first_visible_sheet_with_the_columns_is_read(tmp_path):
    sheets = {"old": [NAMES, ROWS[0]], "cover": [["Survey of trees"]], "data": [NAMES, *ROWS]}
    path = workbook(tmp_path / "a.xlsx", hidden=["old"], **sheets)
    assert read(path) == ROWS
    assert read(path, sheet="old") == ROWS[:1]
    with pytest.raises(ValueError, match="no column 'absent'"):
        read(path, "absent")


@pytest.fixture(params=["sav", "zsav", "dta"])
def save_labelled(request, tmp_path):
    def save(**columns):
        labels = {"kind": {1: "oak", 2: "elm"}, "site": {1: "Nord", 2: "Süd"}, "vigour": {1: "low"}}
        path, frame = str(tmp_path / "table"), pd.DataFrame(columns)
        if request.param == "dta":
            gaps = {"size": ["a"]}
            frame["size"] = frame["size"].astype(object).where(frame["size"] != -99, "a")
            pyreadstat.write_dta(
                frame, path, variable_value_labels=labels, missing_user_values=gaps
            )
        else:
            options = {"missing_ranges": {"size": [-99]}, "compress": request.param == "zsav"}
            pyreadstat.write_sav(frame, path, variable_value_labels=labels, **options)
        return path

    return save


def test_value_labels_and_missing_codes(save_labelled):
    path = save_labelled(
        size=[1.5, 1250.25, -99], vigour=[1, 4, 7], site=[1, 2, np.nan], kind=[1, 2, 1]
    )
    assert read(path) == [
        (1.5, 1, "Nord", "oak"),
        (1250.25, 4, "Süd", "elm"),
        (None, 7, None, "oak"),
    ]
    schema = Files(path).infer_schema("kind")
    # Here every vigour has a label and a site has none, yet the model's kinds hold.
    later = Files(save_labelled(size=[2.5, 2.5], vigour=[1, 1], site=[2, 3], kind=[1, 1]))
    assert rows_of(later.batches(schema, labelled=False)) == [(2.5, 1, "Süd"), (2.5, 1, "3")]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_versions(tmp_path, version):
    frame = pd.DataFrame({"size": [1.5, 2.5], "kind": pd.Categorical(["oak", "elm"])})
    frame.assign(day=pd.Timestamp("2024-01-02")).to_stata(
        tmp_path / "a", version=version, write_index=False
    )
    assert read(tmp_path / "a") == [(1.5, "oak"), (2.5, "elm")]


def test_the_missing_extra_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"SPSS.*\[readstat\]"):
        Files(save(b"$FL2@(#)"))


def test_a_folder_of_parquet_files_with_partition_columns(tmp_path):
    frame = pd.DataFrame([*ROWS, (2.5, "a/b=c", "elm")], columns=NAMES).assign(year=2024)
    frame.to_parquet(tmp_path / "rows", partition_cols=["kind", "site", "year"])
    (tmp_path / "rows/_SUCCESS").touch()
    (tmp_path / "rows/.hidden.parquet").touch()
    expected = {(size, 2024, site, kind) for size, site, kind in [*ROWS, (2.5, "a/b=c", "elm")]}
    assert set(read(tmp_path / "rows")) == expected


def test_parts_are_read_in_the_order_of_their_numbers(tmp_path):
    for part in range(12):
        size = [part + 0.5] if part else pa.nulls(1)
        pq.write_table(pa.table({"size": size, "kind": ["a"]}), tmp_path / f"part.{part}.parquet")
    assert [size for size, _ in read(tmp_path)] == [None, *np.arange(1.5, 12)]


def test_folders_that_are_no_table(tmp_path):
    with pytest.raises(ValueError, match="no Parquet file"):
        Files(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta"):
        Files(tmp_path)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 2), pa.list_(pa.float64()), "tensor"])
def test_vectors_are_columns_of_numbers(tmp_path, kind):
    cells = [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]]
    column = (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(cells))
        if kind == "tensor"
        else pa.array(cells, kind)
    )
    table = pa.table({"v": column, "tags": [[1], [], [2, 3]], "kind": ["a", None, "b"]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert Files(tmp_path / "a.parquet").columns == ("v[0]", "v[1]", "tags", "kind")
    assert read(tmp_path / "a.parquet") == [(0.5, 1.5, "a"), (4.5, 5.5, "b")]


def test_a_vector_of_another_length_is_named(tmp_path):
    cells = [None] * 1500 + [[0.5, 1.5]] * 1500 + [[1.0]]
    pq.write_table(pa.table({"v": cells, "kind": ["a"] * 3001}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"row 3001, column 'v'.*2 numbers"):
        read(tmp_path / "a.parquet")


def test_unusual_parquet_types_are_used_or_left_out(tmp_path):
    columns = {
        "key": pa.array([UUID(int=row).bytes for row in range(30)], pa.uuid()),
        "extra": pa.array([json.dumps({"a": row}) for row in range(30)], pa.json_()),
        "site": pa.array(["Nord", "Süd"] * 15, pa.string_view()),
        "kind": pa.array(["oak", "elm", None] * 10, pa.string_view()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    files = Files(tmp_path / "a.parquet")
    schema = files.infer_schema("kind")
    assert set(schema.reasons) == {"key", "extra"}
    ((batch, kept),) = files.batches_keeping(schema, ["key", "extra"], labelled=True)
    assert rows_of([batch])[:2] == [("Nord", "oak"), ("Süd", "elm")]
    assert [each[1].as_py() for each in kept.values()] == [str(UUID(int=1)), '{"a": 1}']


JSON_LINES = (
    '{"kind": "oak", "size": null}\n'
    '{"size": 1.5, "site": "Nord", "kind": "oak", "more": {"a": [1]}}\r\n\n'
    '{"kind": "elm", "site": "S\\u00fcd", "size": "1250.25"}'
)


@pytest.mark.parametrize("blocks", ["save", "small_blocks"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_with_absent_keys_in_any_order(request, save, blocks, pack):
    request.getfixturevalue(blocks)
    assert read(save(pack(JSON_LINES.encode()))) == [ROWS[2], *ROWS[:2]]


def test_a_key_that_no_record_has_is_missing(save):
    schema = Files(save(CLEAN)).infer_schema("kind")
    files = Files(save('{"size": 2}\n'))
    assert rows_of(files.batches(schema, labelled=False)) == [(2, None)]
    assert "no record has 'site'" in files.notices[0]
    with pytest.raises(ValueError, match="no column 'size'"):
        list(Files(save('{"other": 2}\n')).batches(schema, labelled=False))
    assert read([save(CLEAN), save('{"kind": "ash"}', "b")]) == [*ROWS, (None, None, "ash")]


def test_json_keeps_its_types(save):
    records = [{"v": [1, 2.5], "big": 2**70, "flag": True, "kind": 1}, {"flag": False, "kind": 2}]
    files = Files(save("\n".join(map(json.dumps, records))))
    schema = files.infer_schema("kind", ignore=["big"])
    ((batch, kept),) = files.batches_keeping(schema, ["big"], labelled=True)
    assert rows_of([batch]) == [(1, 2.5, True, 1), (None, None, False, 2)]
    assert kept["big"].to_pylist() == [str(2**70), None]


def test_arff(save):
    content = (
        "% Trees\n@RELATION trees\n@attribute size numeric\n@attribute site {1,2}\n"
        "@attribute kind {oak,'red elm'}\n@data\n?,?,'red elm'\n% none\n1.5,1,oak\n"
    )
    assert read(save(content)) == [(None, None, "red elm"), (1.5, "1", "oak")]
    assert Files(save(content)).infer_schema("kind").kinds == (Kind.NUMERIC, Kind.CATEGORICAL)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("@relation a\n@attribute kind relational\n", "line 2.*'relational'"),
        (ARFF + "1.5\n", "line 5.*2 attributes and this row has 1"),
        (ARFF + "1.5,a\n1O,a\n", "line 6.*'1O' in column 'x' is not a number"),
        (ARFF + "1.5,b\n", "line 5.*'b' in column 'kind' is not a declared value"),
        (ARFF + "1.5,'a\n", "line 5.*quote"),
        (ARFF + "1.5,a,{-1}\n", "line 5.*weight"),
        (ARFF + "{2 a}\n", "line 5.*position"),
        (ARFF + "inf,a\n", "line 5.*infinite"),
        (ARFF, "no rows"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS"),
        ('{"x": 1.5, "kind": {"a": 1}}\n', "target holds nested values"),
        ("@relation a\n@attribute x real\n", "ARFF"),
        ("+1 1:0.5 7:-1e-3\n-1 2:1\n", "LIBSVM"),
        ('[\n {"kind": 1}\n]', "JSON array"),
        ('{\n "kind": 1\n}', "line 1: in JSON Lines"),
        ('{"kind": 1}\n\n[1]\n', "line 3: in JSON Lines"),
        ('// note\n{"kind": 1}\n', "line 1: in JSON Lines"),
        ("".join(f'{{"key{row}": 1}}\n' for row in range(5000)), "5,000 keys"),
        ("{}\n", "no keys"),
        ('{"x": 1.5, "kind": 1}\n' * 20 + '{"x": "1O", "kind": 1}', "record 21, column 'x'"),
        (b"$FL2 cut off", "SPSS"),
        (b"<stata_dta><header>", "Stata"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_faults_are_named(save, content, message):
    with pytest.raises(ValueError, match=message):
        read(save(content))


def test_arff_as_weka_writes_it(save):
    content = r"""@relation 'my trees'
@attribute "my x" REAL
@attribute site {Süd,Nord, 'it\'s, ok', '?'} % where
@attribute day date "dd/MM/yyyy"
@attribute seen date
@attribute note string
@attribute kind{oak,'red elm'}
@data
1.5, Nord,02/01/2024,2024-01-02T03:04:05,'50% off', oak
?,'it\'s, ok',?,?,b,"red elm",{100}
{1 '?', 2 ?, 3 ?, 4 b}, {0.5}
{0 2, 2 ?, 3 ?, 5 'red elm'}
"""
    files = Files(save(content))
    schema = files.infer_schema("kind", ignore=["note"])
    ((batch, kept),) = files.batches_keeping(schema, ["day", "note"], labelled=True)
    assert rows_of([batch]) == [
        (1.5, "Nord", "oak"),
        (None, "it's, ok", "red elm"),
        (0, "?", "oak"),
        (2, "Süd", "red elm"),
    ]
    assert batch.weights.tolist() == [1, 100, 0.5, 1]
    assert [each[0].as_py() for each in kept.values()] == ["2024-01-02T00:00:00", "50% off"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("order", [1, -1])
def test_a_key_with_numbers_and_later_words_is_categorical(save, order):
    cells = [row % 4 for row in range(600)] + ["u", 1] * 5
    lines = [json.dumps({"a": cell, "kind": "x"}) for cell in cells[::order]]
    assert read(save("\n".join(lines))) == [(str(cell), "x") for cell in cells[::order]]


def test_an_unnamed_pandas_index_is_no_column(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    pd.concat([frame, frame]).to_parquet(tmp_path / "a.parquet")
    assert Files(tmp_path / "a.parquet").columns == tuple(NAMES)
    frame.set_index("site").to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == ROWS


def test_a_folder_gives_every_row_that_pandas_reads(tmp_path):
    for name in ("rows/a.parquet", "rows/b.parquet.gzip", "rows/000001_0", "elsewhere/c.parquet"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame(ROWS, columns=NAMES).to_parquet(tmp_path / name)
    (tmp_path / "rows/linked").symlink_to(tmp_path / "elsewhere")
    assert len(read(tmp_path / "rows")) == len(pd.read_parquet(tmp_path / "rows")) == 12
    (tmp_path / "rows/README").write_text("Trees")
    assert "'README'" in Files(tmp_path / "rows").notices[0]


@pytest.mark.parametrize(
    ("write", "display", "value"),
    [
        (pyreadstat.write_dta, "%td", 23_377),
        (pyreadstat.write_dta, "%tc", 23_377 * 86_400_000),
        (pyreadstat.write_sav, "DATE11", 13_923_532_800),
    ],
)
def test_an_impossible_date_is_missing(tmp_path, write, display, value):
    frame = pd.DataFrame({"day": [value, 1e17], "size": [1.5, 2.5], "kind": ["oak", "elm"]})
    write(frame, str(tmp_path / "a"), variable_format={"day": display})
    files = Files(tmp_path / "a", encoding="latin-1")
    ((batch, kept),) = files.batches_keeping(files.infer_schema("kind"), ["day"], labelled=True)
    assert rows_of([batch]) == [(1.5, "oak"), (2.5, "elm")]
    assert kept["day"].to_pylist() == ["2024-01-02 00:00:00", None]
