"""Headers, separators and decimal marks."""

import numpy as np
import pytest

from posteriori.files.table import Files
from posteriori.tables.schema import Kind
from tests.files.support import CLEAN, ROWS, read, rows_of

NO_HEADER = {
    "numbers": ("5.1,3.5,oak\n4.9,3.0,oak\n7.0,3.2,elm\n", "oak"),
    "a label seen once": ("5.1,3.5,ash\n4.9,3.0,oak\n7.0,3.2,elm\n", "ash"),
    "numbered classes": ("1,14.23,1065\n1,13.2,1050\n2,12.37,520\n", "1"),
    "mixed": ("39, State, Male, low\n50, Self, Male, low\n38, Self, Female, high\n", "low"),
    "categories": ("high,2,small,bad\nhigh,more,big,bad\nlow,2,small,good\n", "bad"),
    "prose": ("ham\tSee you at the station\nspam\tWin a prize right now\nham\tOn my way\n", "ham"),
    "sorted": ("drug,ill\ndrug,ill\nplacebo,well\n", "ill"),
    "a gap": ("?,3.5,oak\n4.9,3.0,oak\n7.0,3.2,elm\n", "oak"),
}


@pytest.mark.parametrize(("content", "cell"), NO_HEADER.values(), ids=NO_HEADER)
def test_a_first_row_of_data_is_never_lost(save, content, cell):
    position = "1" if content.startswith(cell) else str(content.split("\n")[0].count(",") + 1)
    for target in (cell, position):
        with pytest.raises(ValueError, match="--no-header"):
            read(save(content), target)
    rows = read(save(content), position, header=False)
    assert (len(rows), rows[0][-1]) == (3, cell)


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0,1,2\n0.5,1.5,2\n0.7,1.2,1\n", "2"),
        ("850.5,852.1,857,kind\n2.5,2.6,2.7,a\n2.4,2.2,2.9,b\n", "kind"),
        ("2019,2020,2021,kind\n1900,2500,2100,a\n2400,1200,2900,b\n", "kind"),
        ("length,spam\n1.5,spam\n2.5,ham\n", "spam"),
    ],
)
def test_names_may_be_numbers_or_labels(save, content, target):
    assert len(read(save(content), target)) == 2


def test_the_option_settles_a_header_that_looks_like_data(save):
    path = save("spam,topic\nspam,prizes\nham,lunch\n")
    with pytest.raises(ValueError, match="or --header"):
        read(path, "spam")
    assert read(path, "spam", header=True) == [("prizes", "spam"), ("lunch", "ham")]


def test_without_a_header_columns_go_by_order(save):
    numbered = Files(save("a,1.5,7.5\nb,2.5,8.5\n"), header=False).infer_schema("1")
    named = Files(save("x,y,kind\n1.5,7.5,a\n2.5,8.5,b\n")).infer_schema("kind")
    for schema, content in [(numbered, "a,3,4"), (numbered, "\ufeff3,4"), (named, "# new\n3,4")]:
        files = Files(save(content + "\n"), header=False)
        assert rows_of(files.batches(schema, labelled=False)) == [(3, 4)]
    with pytest.raises(ValueError, match=r"3 columns.*fitted on 2"):
        list(Files(save("3,4,5\n"), header=False).batches(named, labelled=False))


@pytest.mark.parametrize("spilled", [0, 3, 29])
def test_a_row_that_spills_is_not_the_header(save, spilled):
    lines = [f"{'ab'[row % 2]},these are the words of message {row},,," for row in range(30)]
    lines[spilled] = "a,and this one, has, three, commas"
    files = Files(save("label,text,,,\n" + "\n".join(lines)))
    schema = files.infer_schema("label")
    assert schema.kinds == (Kind.TEXT, *[Kind.IGNORED] * 3)
    assert sum(map(len, files.batches(schema, labelled=True))) == 30


@pytest.mark.parametrize(
    "content",
    [
        "size site kind\n1.5 Nord oak\n1250.25 Süd elm\nNA NA oak\n",
        "   size  site kind \r\n    1.5  Nord  oak\r\n1250.25 \t Süd  elm  \r\n  ?  ?  oak\r\n\r\n",
        '"size" "site" "kind"\n"1" 1.5 "Nord" "oak"\n"2" 1250.25 "Süd" "elm"\n"3" NA NA "oak"\n',
        '"size" "site" "kind"\n"1" 1,5 "Nord" "oak"\n"2" 1250,25 "Süd" "elm"\n"3" NA NA "oak"\n',
        "size\tsite\tkind\n1\t1.5\tNord\toak\n2\t1250.25\tSüd\telm\n3\tNA\tNA\toak\n",
        '"size","site","kind"\n"1",1.5,"Nord","oak"\n"2",1250.25,"Süd","elm"\n"3",NA,NA,"oak"\n',
        "     size site kind\n1    1.50 Nord  oak\n2 1250.25  Süd  elm\n3      NA <NA>  oak\n",
    ],
)
def test_spaces_and_row_names(save, content):
    assert read(save(content)) == ROWS


@pytest.mark.usefixtures("small_blocks")
def test_aligning_spaces_leaves_quoted_cells_and_lines_alone(save):
    content = "  x  site kind\n" + ' 1.5  "New  York, \n  NY"   oak\n' * 500
    assert read(save(content)) == [(1.5, "New  York, \n  NY", "oak")] * 500
    with pytest.raises(ValueError, match="line 1002"):
        read(save(content + " 1.5   oak\n"))


def test_one_column_of_prose_is_not_split_at_spaces(save):
    for header in ("text", "message text"):
        path = save(f"{header}\nwin cash\nsee you soon\nnot now thanks a lot\n")
        assert Files(path).columns == (header,)


def test_a_comma_too_many_is_not_a_row_name(save):
    with pytest.raises(ValueError, match="line 2"):
        read(save("size,kind\n1,5,oak\n2,5,elm\n"))


@pytest.mark.parametrize(("option", "mark"), [(":", ":"), ("tab", "\t"), ("\\t", "\t")])
def test_a_given_separator(save, option, mark):
    assert read(save(CLEAN.replace(",", mark)), separator=option) == ROWS


@pytest.mark.parametrize("option", ["", "::", '"', "§"])
def test_a_separator_is_one_plain_character(save, option):
    with pytest.raises(ValueError, match="--separator must"):
        Files(save(CLEAN), separator=option)


@pytest.mark.parametrize(("separator", "mark", "other"), [";,.", "\t.,", "|.,"])
@pytest.mark.parametrize("n_before", [1, 400])
def test_a_mark_in_doubt_is_asked_for(save, separator, mark, other, n_before):
    content = f"mass{separator}kind\n" + f"950{separator}a\n" * n_before
    path = save(content + f"1{mark}234{separator}b\n")
    with pytest.raises(ValueError, match=f"line {n_before + 2}, column 'mass'.*--decimal"):
        read(path)
    assert read(path, decimal=other)[-1] == (1234, "b")
    assert read(path, decimal=mark)[-1] == (1.234, "b")
    assert read(save(content + f"1{mark}234{separator}b\n0{mark}5{separator}b\n"))[-2][0] == 1.234


@pytest.mark.parametrize("content", ["x\tkind\n1.234\ta\n5.678\tb\n", "x,kind\n1.234,a\n950,b\n"])
def test_three_decimals_alone_raise_no_doubt(save, content):
    assert read(save(content))[0] == (1.234, "a")


def test_error_cells_of_a_spreadsheet_are_missing(save):
    content = CLEAN.replace(",,", "#DIV/0!,#REF!,") + "2.5,Nord,#VALUE!\n"
    assert read(save(content)) == ROWS


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("customer_no", 1000 + np.arange(300)),
        ("anything", np.arange(300)[::-1] + 20),
        ("id", 10**17 + np.arange(300)),
        ("id", np.r_[0, np.arange(299)] * 7 + 3),
    ],
)
def test_serial_numbers_are_left_out(save, name, numbers, seed):
    values = np.random.default_rng(seed).integers(1000, size=300)
    lines = (f"{numbers[row]},{values[row]},{'ab'[row // 150]}\n" for row in range(300))
    schema = Files(save(f"{name},x,kind\n" + "".join(lines))).infer_schema("kind")
    assert schema.kinds == (Kind.IGNORED, Kind.NUMERIC)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_joined_files_repeat_their_header(save, ending, mark):
    part = mark + "pet,kind\n" + "Dog,a\nCat,b\n" * 6
    files = Files(save((part * 3).replace("\n", ending)))
    rows = rows_of(files.batches(files.infer_schema("kind"), labelled=True))
    assert rows == [("Dog", "a"), ("Cat", "b")] * 18
    assert "repeat the header" in files.notices[0]
    with pytest.raises(ValueError, match="line 27"):
        read(save((part * 2 + "Dog\n").replace("\n", ending)))


def test_the_header_and_the_rows_below_it_may_be_given(save):
    table = 'size;kind\n"in\ncm";"which, if any?"\n\n-;{id}\n' + "1,5;a\n2,5;b\n" * 5
    rows = [(1.5, "a"), (2.5, "b")] * 5
    with pytest.raises(ValueError, match=r"line 2.*--skip-rows 3 "):
        read(save(table))
    assert read(save(table * 2), skip_rows=3) == rows * 2
    assert read(save("a, b, c\n" * 300 + table), header_row=301, skip_rows=3) == rows
    assert read(save(table), "2", header=False, skip_rows=4) == rows
    for options in ({"header_row": 99}, {"skip_rows": 99}, {"header_row": 1, "header": False}):
        with pytest.raises(ValueError, match=r"--(header-row|skip-rows)"):
            read(save(table), **options)


def test_a_first_label_that_occurs_once_may_be_data(save):
    assert len(read(save("x,kind\n1,ash\n" + "2,oak\n3,elm\n" * 9))) == 19
    assert len(read(save("x,kind\nred,ash\n" + "red,oak\ntan,elm\n" * 9), skip_rows=0)) == 19


def test_a_label_or_a_title_is_not_taken_for_the_header(save):
    assert read(save("Kind,,\n" + CLEAN)) == ROWS
    with pytest.raises(ValueError, match="no column 'oak'"):
        read(save(CLEAN + CLEAN.partition("\n")[2]), "oak")


def test_repeated_names_are_numbered_as_in_pandas(save):
    files = Files(save("a,a,a.1,a,kind\n1,2,3,4,x\n"))
    assert files.columns == ("a", "a.2", "a.1", "a.3", "kind")
    assert "'a.2', 'a.3'" in files.notices[0]
