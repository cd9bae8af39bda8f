import csv
import gzip
import io
import pickle
import subprocess
import sys
from operator import add

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from posteriori.files.formats import delimited, text
from posteriori.files.lookalikes import Respelled
from posteriori.files.table import Files
from posteriori.tables.memory import infer_schema
from posteriori.tables.schema import Kind
from posteriori.tables.source import Stream
from tests.files.support import CLEAN, ROWS, read, rows_of


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,\r\n,,\r\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace("1250.25", '"1,250.25"'),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
        CLEAN.replace(",,", "#N/A,NA,"),
        CLEAN.replace(",", " , ").replace("Nord", '"Nord"').replace("kind", "KIND"),
        "Survey,,\n# made, by, a, tool\n\n" + CLEAN,
        CLEAN + "sum,,\n",
        CLEAN + "1251.75,,Total\n",
        '"",size,site,kind\n"1",1.5,Nord,oak\n"2",1250.25,Süd,elm\n"3",NA,NA,oak\n',
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_ways_of_saving_give_the_same_rows(save, content):
    assert read(save(content)) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_named_or_asked_for(save, encoding):
    path = save(CLEAN.encode(encoding))
    assert read(path, encoding=encoding) == ROWS
    with pytest.raises(ValueError, match="--encoding"):
        read(path)


def test_a_mark_that_could_be_either_needs_the_option(save):
    path = save("mass;kind\n927;a\n1.109;b\n")
    with pytest.raises(ValueError, match=r"line 3.*--decimal"):
        read(path)
    assert read(path, decimal=",") == [(927, "a"), (1109, "b")]
    assert read(path, decimal=".") == [(927, "a"), (1.109, "b")]


def test_parquet_and_csv_are_matched_by_name(save, tmp_path):
    size, site, kind = zip(*ROWS, strict=True)
    pq.write_table(pa.table({"kind": kind, "Site": site, "size": size}), tmp_path / "[a]*.parquet")
    assert read([save(CLEAN), tmp_path / "[a]*.parquet"]) == ROWS * 2
    assert read(tmp_path / "[a]*.parquet") == ROWS
    with pytest.raises(ValueError, match="Parquet"):
        read(save((tmp_path / "[a]*.parquet").read_bytes()[:-20]))


def test_spreadsheets_keep_every_digit(tmp_path):
    book = openpyxl.Workbook()
    rows = [*ROWS, (1.23456789e-12, "Nord", "01")]
    for row in [["Survey"], [], ["size", "site", "kind"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == rows
    book.active.append(["1O", "Nord", "oak"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="line 8, column 'size': '1O'"):
        read(tmp_path / "a.xlsx")


def test_standard_input_can_be_reread(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read("-") == ROWS


def test_files_pickle(save):
    files = pickle.loads(pickle.dumps(Files(save(CLEAN.encode("utf-16")), encoding="utf-16")))
    assert rows_of(files.batches(files.infer_schema("kind"), labelled=True)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,kind\n", "no rows"),
        ("a," * 100_000 + "kind", "limit is 100,000"),
        ("a,kinds\n1,x\n", "Did you mean 'kinds'"),
        ("1.5,2.5,x\n1,2,x\n", "--no-header"),
        ("a,kind\n1,x\n2\n3,y\n", "line 3"),
        ('a,kind\n1,"x\n2,y\n3,"z"\n', "line 2: a quoted cell"),
        ("a,kind\n" + "".join(f"1,{row / 7}\n" for row in range(50)), "continuous measurement"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip"),
        (b"PK\x03\x04 not a workbook", "spreadsheet"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_faults_are_named(save, content, message):
    with pytest.raises(ValueError, match=message):
        read(save(content))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("oops", "'oops'"),
        ('"2,5"', "'2,5'"),
        ("inf", "inf"),
        ("1e999", "inf"),
        ("1,2", "row has 4"),
    ],
)
def test_a_late_fault_names_its_line(save, ending, cell, message):
    early = "".join(f'{row * 3.5},"two\nlines",a\n\n1,x,\n' for row in range(1000))
    content = f"n,note,kind\n{early}1,x,\n{cell},x,b\n7,x,b\n".replace("\n", ending)
    with pytest.raises(ValueError, match=f"table.csv, line 4003.*{message}"):
        read(save(content))


@pytest.mark.usefixtures("small_blocks")
def test_kinds_come_from_the_whole_of_a_sorted_file(save):
    first = "".join(f"{row % 50},,,1,a\n" for row in range(15_000))
    files = Files(save("n,late,word,code,kind\n" + first + "2.5,7,red,B,b\n" * 15_000))
    schema, shares = files.infer_schema("kind"), []
    batches = list(files.batches(schema, labelled=True, progress=shares.append))
    assert rows_of(batches)[14_999:15_001] == [
        (49, None, None, "1", "a"),
        (2.5, 7, "red", "B", "b"),
    ]
    assert len(batches) > 10
    assert [batch.start for batch in batches[1:]] == np.cumsum([*map(len, batches)])[:-1].tolist()
    assert shares == sorted(shares)
    assert shares[-1] == 1


@given(st.lists(st.text('a", \n;', max_size=6), min_size=1, max_size=6))
def test_quoted_cells_survive_any_cut(tmp_path_factory, texts):
    path, texts = tmp_path_factory.mktemp("cut") / "a.csv", [f"<{each}>" for each in texts] * 300
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["n", "note", "kind"], *([0.5, each, "a"] for each in texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 1)
        patch.setattr(text, "HEAD_BYTES", 256)
        files = Files(path)
        pairs = files.batches_keeping(files.infer_schema("kind", ignore=["note"]), ["note"])
        assert [cell for _, kept in pairs for cell in kept["note"].to_pylist()] == texts


@pytest.mark.usefixtures("small_blocks")
def test_a_late_byte_of_another_encoding_names_its_line(save):
    with pytest.raises(ValueError, match=r"line 3002.*--encoding"):
        read(save(b"a,kind\n" + b"1.5,oak\n" * 3000 + b"2,S\xfcd\n"))


def test_a_line_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 2**18)
    with pytest.raises(ValueError, match=r"line 2.*limit"):
        read(save("a,kind\n" + "1" * 2**20))


def test_prediction_keeps_every_row_and_the_kept_text(save):
    schema = Files(save(CLEAN)).infer_schema("kind")
    files = Files(save("extra,SITE,size\nx,Nord,01.50\n,,\ny,Ost,2\n", "new.csv"))
    ((batch, kept),) = files.batches_keeping(schema, ["Size"])
    assert rows_of([batch]) == [(1.5, "Nord"), (None, None), (2, "Ost")]
    assert kept["size"].to_pylist() == ["01.50", "", "2"]
    with pytest.raises(ValueError, match="no column 'site'"):
        list(Files(save("size\n1\n")).batches(schema, labelled=False))


def test_an_unnamed_schema_goes_by_position(save):
    schema = infer_schema(np.ones((1, 2)))
    assert rows_of(Files(save("a,b\n1,2\n")).batches(schema, labelled=False)) == [(1, 2)]
    assert rows_of(Files(save("x1,x0\n1,2\n")).batches(schema, labelled=False)) == [(2, 1)]
    for content, message in [("a,b,c\n1,2,3\n", "3 columns"), ("1.5,2\n1,2\n", "header")]:
        with pytest.raises(ValueError, match=message):
            list(Files(save(content)).batches(schema, labelled=False))


def test_notices_come_once(save):
    files = Files(save(CLEAN + "1,NORD,Oak\n2,Nord,\n"))
    schema = files.infer_schema("kind")
    rows = Respelled(Stream(lambda: files.batches(schema, labelled=True)), schema, files.note)
    assert [rows.reduce(len, add) for _ in range(2)] == [4, 4]
    unlabelled, labels, levels = files.notices
    assert "1 row" in unlabelled
    assert "'Oak' and 'oak'" in labels
    assert "'NORD' and 'Nord'" in levels


@pytest.mark.usefixtures("small_blocks")
def test_groups_agree_across_batches_and_are_no_feature(save):
    content = "x,litter,kind\n" + "".join(f"{row}.5,L{row % 7},a\n" for row in range(1000))
    files = Files(save(content))
    schema = files.infer_schema("kind", group="Litter")
    assert schema.kinds == (Kind.NUMERIC, Kind.IGNORED)
    groups = np.concatenate([batch.groups for batch in files.batches(schema, labelled=True)])
    assert len(set(groups)) == 7
    assert_array_equal(groups[7:], groups[:-7])
    assert rows_of(Files(save("x\n1\n")).batches(schema, labelled=False)) == [(1,)]
    with pytest.raises(ValueError, match="line 1002, column 'litter': the group is missing"):
        list(Files(save(content + "1, ,a\n")).batches(schema, labelled=True))


def test_a_declared_target_is_never_a_measurement(save):
    files = Files(save("a,kind\n" + "".join(f"1,{row}.5\n" for row in range(30))))
    assert files.infer_schema("kind", categorical=["kind"]).names == ("a",)


def test_reading_and_writing_load_no_heavy_library(save):
    program = """
import sys
from posteriori.files.table import Files
from posteriori.files.output import write_table
files = Files(sys.argv[1])
pairs = files.batches_keeping(files.infer_schema("kind"), ["site"], labelled=True)
write_table({"a": batch.labels, "b": batch.numeric[:, 0], **kept} for batch, kept in pairs)
assert not {"pandas", "sklearn", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, save(CLEAN)], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("excel_utf8.csv", None),
        ("decimal_comma.csv", None),
        ("title_rows.csv", None),
        ("spaces.csv", None),
        ("total_row.csv", None),
        ("windows_1252.csv", "cp1252"),
        ("utf16.txt", "utf-16"),
    ],
)
def test_shared_files_equal_the_clean_one(shared, name, encoding):
    clean, files = (
        Files(shared / "files/clean.csv"),
        Files(shared / "files" / name, encoding=encoding),
    )
    expected = read(clean.paths)
    assert expected[-1] == (20.2, 1262.6, "Süd", "ash")
    assert read(files.paths, encoding=encoding) == expected
    predicted = rows_of(files.batches(clean.infer_schema("kind"), labelled=False))
    assert len(predicted) == 45 + (name == "total_row.csv")


@pytest.mark.parametrize(
    ("name", "message"), [("ragged", "line 32"), ("typo", "line 32, column 'length': '1O.5'")]
)
def test_shared_faults_are_refused(shared, name, message):
    with pytest.raises(ValueError, match=message):
        read(shared / f"files/{name}.csv")


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("numeric", {"1.1", "1.10", "01"}),
        ("words", {"NA", "None", "true"}),
        ("markup", {"=1+1", "<b>elm</b>", "[red]$a_$"}),
    ],
)
def test_shared_labels_stay_as_typed(shared, name, labels):
    assert {row[-1] for row in read(shared / f"files/labels_{name}.csv")} == labels


def test_shared_missing_spellings(shared):
    assert [row[0] for row in read(shared / "files/missing_spellings.csv")].count(None) == 5


def test_shared_tables_get_their_kinds(shared):
    penguins = Files(shared / "data/penguins.csv").infer_schema("species")
    assert penguins.names_of(Kind.CATEGORICAL) == ("island", "sex")
    sms = Files(shared / "data/sms_spam.csv").infer_schema("label")
    assert_array_equal(sms.kinds, [Kind.TEXT, Kind.CATEGORICAL])
