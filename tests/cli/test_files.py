"""Files as people have them, through whole commands."""

import errno
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from posteriori import QuadraticDiscriminantAnalysis, cli, load
from posteriori.cli import app
from tests.support import same

SHARES = ["p_ash", "p_elm", "p_oak"]


def test_without_a_header(shell, trees):
    trees[["kind", "a", "b", "c"]].to_csv("bare", header=False, index=False, sep=":")
    trees[["a", "b", "c"]].to_csv("new", header=False, index=False, sep=":")
    options = "--no-header --separator :"
    shell(f"fit bare -t 1 --model qda -o bare.bayes {options}")
    expected = shell.table("predict trees.bayes trees.csv")
    for words in ("bare.bayes bare", "bare.bayes new", "trees.bayes new"):
        same(shell.table(f"predict {words} {options}")[SHARES], expected[SHARES])
    updated = shell(f"update trees.bayes bare -t 1 -o twice {options}")
    assert f"{2 * len(trees)} rows" in updated.stderr


def test_json_lines_in_and_out(shell, trees):
    trees.to_json("trees.jsonl", orient="records", lines=True, double_precision=15)
    expected = shell.table("predict trees.bayes trees.csv")
    shell("predict trees.bayes trees.jsonl -o out.jsonl")
    found = pd.read_json("out.jsonl", lines=True)
    assert list(found["prediction"]) == list(expected["prediction"])
    same(found[SHARES], expected[SHARES])
    words = "predict trees.bayes - --json --keep note --min-typicality 0.01"
    record = json.loads(shell(words, stdin='{"note": "=\\"é\\n", "c": 1e6}').stdout)
    assert (record["note"], record["prediction"], record["status"]) == ('="é\n', None, "novel")


def test_vectors_in_parquet(shell, trees):
    frame = pd.DataFrame({"v": list(trees[["a", "b", "c"]].to_numpy()), "kind": trees["kind"]})
    frame.assign(w=frame["v"]).to_parquet("v.parquet")
    shell("fit v.parquet -t kind --model qda --ignore w -o v.bayes")
    expected = shell.table("predict trees.bayes trees.csv")[SHARES]
    same(shell.table("predict v.bayes v.parquet")[SHARES], expected)


def test_our_output_reads_back_the_same(shell, trees):
    signed = trees.replace({"oak": "+ve", "elm": "-ve", "ash": "'-1"}).rename(columns={"a": "=a"})
    signed.assign(site=["@home", "=away"] * (len(trees) // 2)).to_parquet("signed.parquet")
    shell("fit signed.parquet -t kind --model qda -o m")
    for name in ("drawn.csv", "drawn.jsonl"):
        shell(f"sample m -n 50 --seed 0 -o {name}")
        assert "New" not in shell(f"update m {name} -o m").stderr
    assert list(load("m").classes_) == ["'-1", "+ve", "-ve"]
    assert "never seen" not in shell("predict m drawn.csv").stderr


def test_levels_match_between_a_spreadsheet_and_its_csv(shell, trees):
    frame = trees.assign(tall=trees["kind"] == "oak", grade=(trees["kind"] == "elm") + 1)
    frame.to_excel("a.xlsx", index=False)
    shell("fit a.xlsx -t kind --categorical grade --model lda -o m")
    frame.assign(tall=np.where(frame["tall"], "TRUE", "FALSE"), grade=frame["grade"] * 1.0).to_csv(
        "a.csv"
    )
    same(shell.table("predict m a.csv")[SHARES], shell.table("predict m a.xlsx")[SHARES])
    shell("update m a.csv -o updated")
    shell("fit a.xlsx a.csv -t kind --categorical grade --model lda -o both")
    shell("update m a.xlsx -o twice")
    expected = shell.table("predict twice a.csv")[SHARES]
    for name in ("updated", "both"):
        same(shell.table(f"predict {name} a.csv")[SHARES], expected)


def test_counts_with_an_open_end_and_units(shell, trees):
    trees.assign(children=np.resize(["0", "1", "2", "0", "3+"], len(trees))).to_csv("a.csv")
    shell("fit a.csv -t kind --model lda -o m")
    assert "3+" in shell("sample m -n 100 --seed 0").stdout
    trees.assign(a=trees["a"].map("{:.1f}kg".format)).to_csv("a.csv")
    assert "line 2, column 'a'" in shell.error("fit a.csv -t kind --model lda -o m")


def test_a_row_with_nothing_to_read_is_not_ok(shell):
    Path("a.csv").write_text("x,site,kind\n" + "1.5,N,a\n2.5,N,a\n3.5,S,b\n4.7,S,b\n" * 5)
    shell("fit a.csv -t kind --model lda -o m")
    Path("new.csv").write_text("x,site\n-,(name)\n,\n,N\n2,\n")
    found = shell.table("predict m new.csv --min-typicality 0.01")
    assert list(found["status"]) == ["empty", "empty", "ok", "ok"]
    assert list(found["prediction"]) == ["", "", "a", "a"]


@pytest.mark.parametrize("stray", ["OAK", "oak."])
@pytest.mark.parametrize("family", ["qda", "auto"])
def test_a_rare_stray_spelling_joins_the_usual_one(shell, trees, stray, family):
    clean = trees.assign(site=np.resize(["Nord", "Süd"], len(trees)))
    typed = clean.copy()
    typed.loc[(trees["kind"] == "oak").idxmax(), "kind"], typed.loc[0, "site"] = stray, "nord"
    clean.to_csv("clean.csv")
    typed.to_csv("typed.csv")
    shell(f"fit clean.csv -t kind --model {family} -o clean")
    said = shell(f"fit typed.csv -t kind --model {family} -o typed").stderr
    assert said.count(f"'{stray}' is rare, and was read as 'oak'") == 1
    assert "'nord' is rare" in said
    found, expected = (shell.table(f"predict {name} clean.csv") for name in ("typed", "clean"))
    same(found[SHARES], expected[SHARES])
    typed[typed["kind"] == stray].to_csv("one.csv")
    assert "3 classes" in shell("update clean one.csv -o more").stderr


def test_common_spellings_stay_apart_and_are_named(shell, trees):
    trees.replace({"oak": "Oak"}).to_csv("other.csv", index=False)
    shell("fit other.csv -t kind --model qda -o other")
    for words in (
        "fit trees.csv other.csv -t kind --model qda",
        "update trees.bayes other.csv",
        "merge trees.bayes other",
    ):
        said = shell(f"{words} -o both").stderr
        assert said.count("The labels 'Oak' and 'oak' differ only") == 1
        assert "4 classes" in said


@pytest.mark.parametrize(
    "words",
    [
        "fit -t kind -o part1.csv part2.csv",
        "update trees.bayes -o part1.csv part2.csv",
        "merge -o part1.csv trees.bayes trees.bayes",
        "export trees.bayes -o part1.csv",
        "report -t kind -o part1.csv part2.csv",
        "predict trees.bayes -o part1.csv part2.csv",
        "predict trees.bayes part1.csv -o other.bayes",
        "sample trees.bayes -o other.bayes",
        "predict trees.bayes parts -o parts/0.parquet",
    ],
)
def test_a_forgotten_output_name_destroys_nothing(shell, trees, words):
    Path("parts").mkdir()
    trees.to_parquet("parts/0.parquet")
    trees[:50].to_csv("part1.csv", index=False)
    trees[50:].to_csv("part2.csv", index=False)
    Path("other.bayes").write_bytes(Path("trees.bayes").read_bytes())
    output = Path(words.split("-o ")[1].split()[0])
    before = output.read_bytes()
    assert "Give another name" in shell.error(words)
    assert output.read_bytes() == before


def test_a_result_replaces_its_own_kind_or_an_empty_file(shell, trees):
    for words in (
        "fit trees.csv -t kind --model lda",
        "predict trees.bayes trees.csv",
        "sample trees.bayes",
        "export trees.bayes",
    ):
        Path("out").write_bytes(b"")
        for _ in range(2):
            shell(f"{words} -o out")
            assert Path("out").stat().st_size


def test_weights_count_as_rows_in_fit_and_update(shell, trees):
    counts = np.resize([1, 3, 0, 2], len(trees))
    trees.assign(N=counts).to_csv("weighted.csv", index=False)
    shell("fit weighted.csv -t kind --model qda --weight n -o m")
    shell("update m weighted.csv -o m")
    repeated = trees.loc[trees.index.repeat(2 * counts)]
    expected = QuadraticDiscriminantAnalysis().fit(repeated[["a", "b", "c"]], repeated["kind"])
    found = shell.table("predict m trees.csv")[SHARES]
    same(found, expected.predict_proba(trees[["a", "b", "c"]]))
    for wrong in (-1, None):
        trees.assign(N=[1, wrong, *counts[2:]]).to_csv("weighted.csv", index=False)
        assert "line 3, column 'N': a weight" in shell.error("update m weighted.csv -o m")
    trees.assign(N=0).to_csv("weighted.csv", index=False)
    assert "weight" in shell.error("fit weighted.csv -t kind --weight N -o m")
    assert "both the target" in shell.error("fit trees.csv -t kind --weight kind -o m")


def test_windows_expands_stars_and_leaves_brackets(shell):
    for name in ("data1.csv", "data[1].csv", "data[1]b.csv"):
        Path(name).touch()
    found = cli._expanded(["data[1].csv", "data[1]?.csv", "d*b.csv", "why?"])
    assert found == ["data[1].csv", "data[1]b.csv", "data[1]b.csv", "why?"]


def test_windows_calls_a_closed_pipe_an_invalid_argument(monkeypatch):
    closed, bad_name = OSError(errno.EINVAL, "Invalid"), OSError(errno.EINVAL, "Invalid", "a?b")
    for windows in (False, True):
        monkeypatch.setattr(app, "WINDOWS", windows)
        assert app._is_closed_pipe(closed) is windows
        assert not app._is_closed_pipe(bad_name)


@pytest.mark.parametrize("family", ["lda", "auto"])
def test_missing_values_are_suggested_and_then_remembered(shell, trees, family):
    gaps = trees.assign(
        a=trees["a"].mask(trees.index % 9 == 0), b=trees["b"].mask(trees.index == 1)
    )
    gaps.to_csv("gaps.csv", index=False)
    gaps.fillna({"a": -999, "b": 77}).to_csv("codes.csv", index=False)
    assert "--missing -999" in shell(f"fit codes.csv -t kind --model {family} -o m").stderr
    said = shell(
        f"fit codes.csv -t kind --model {family} --missing -999 --missing b=77 -o m"
    ).stderr
    assert "--missing" not in said
    shell("update m codes.csv -o m")
    shell(f"fit gaps.csv -t kind --model {family} -o expected")
    shell("update expected codes.csv --missing -999 --missing 77 -o expected")
    expected = shell.table("predict expected gaps.csv")[SHARES]
    for name in ("m", "expected"):
        same(shell.table(f"predict {name} codes.csv")[SHARES], expected)
    found = shell.table("predict trees.bayes codes.csv --missing -999 --missing 77")
    same(found[SHARES], shell.table("predict trees.bayes gaps.csv")[SHARES])


def test_row_numbers_may_be_declared_numeric(shell, trees):
    trees.assign(day=range(len(trees))).to_csv("a.csv", index=False)
    assert "Left out: 'day'" in shell("fit a.csv -t kind --model lda -o m").stderr
    assert "Left out" not in shell("fit a.csv -t kind --model lda --numeric day -o m").stderr
    for words in ("evaluate", "report -o -"):
        assert "Left out" not in shell(f"{words} a.csv -t kind --model lda --numeric day").stderr


def test_declared_spellings_and_the_only_two_stay_apart(shell):
    genes = ["AA"] * 197 + ["Aa"] * 3
    frame = pd.DataFrame({"x": np.arange(200) % 7, "gene": [*genes[10:], *["b"] * 10], "y": genes})
    frame.to_csv("a.csv", index=False)
    said = shell("fit a.csv -t y --model lda --categorical gene -o m").stderr
    assert "2 classes" in said
    assert "taken as typed" in said
    assert list(load("m").model_.levels["gene"]) == ["AA", "Aa", "b"]


@pytest.mark.parametrize(
    ("name", "column"), [("leak", "outcome_code"), ("skipped_question", "how")]
)
def test_a_leak_is_named(shell, shared, name, column):
    path = shared / f"files/exports/{name}.csv"
    for words in ("fit -t kind --model lda -o m", "evaluate -t kind --model lda"):
        assert shell(words, path).stderr.count(f"Column '{column}': ") == 1


@pytest.mark.parametrize(
    ("name", "target", "skipped"),
    [
        ("second_header.csv", "Member?", 1),
        ("second_header_multi.csv", "Member?", 1),
        ("qualtrics_choices.csv", "Q3", 2),
        ("qualtrics_choices.csv", "Are you a member?", 1),
        ("qualtrics_numbers.csv", "Q2", 2),
        ("orange_three_rows.tab", "member", 2),
        ("codes_above_names.csv", "late", 0),
        ("notes_above.xlsx", "kind", 0),
        ("notes_below.xlsx", "kind", 0),
        ("same_name_twice.csv", "kind", 0),
        ("space_in_levels.arff", "class", 0),
        ("space_in_row.arff", "class", 0),
    ],
)
def test_exports_are_read_or_name_the_option_that_reads_them(shell, shared, name, target, skipped):
    path = shared / "files/exports" / name
    option = f"--skip-rows {skipped}" if skipped else ""
    if skipped:
        assert re.search(rf"line \d.*{option} ", shell.error("fit -o m", path, "-t", target))
    assert (
        "2 classes, 60 rows" in shell(f"fit --model lda -o m {option}", path, "-t", target).stderr
    )
    n_rows = 62 if name == "notes_below.xlsx" else 60
    assert len(shell.table(f"predict m {option}", path)) == n_rows


def test_a_typo_in_a_row_to_predict_is_refused(shell, trees):
    typed = trees.astype({"a": str})
    typed.loc[5, "a"] = "1O"
    for frame in (typed, typed.assign(kind=None), typed.drop(columns="kind")):
        frame.to_csv("new.csv", index=False)
        assert "line 7, column 'a'" in shell.error("predict trees.bayes new.csv")


def test_detection_limits_cost_little(shell, shared):
    def accuracy(name):
        done = shell("evaluate -t kind --json", shared / f"files/exports/limit_{name}.csv")
        assert "Numeric: 'z', 'lead'" in done.stderr
        assert done.stderr.count("detection limit") == (name != "none")
        return json.loads(done.stdout)["accuracy"]

    assert accuracy("3") == pytest.approx(accuracy("none"), abs=0.03)
    assert accuracy("nd_30") > 0.8
    assert accuracy("mostly") > 0.62  # Two thirds of its rows are under the limit, and alike.


@pytest.mark.parametrize(
    ("name", "new", "least"),
    [
        ("stamp_tweet", "stamp_tweet_new", 0.83),
        ("stamp_forms", "stamp_forms_new", 0.83),
        ("night_or_day", "night_or_day", 0.9),
        ("duration_text", "duration_text", 0.83),
    ],
)
def test_times_are_used_and_leak_nothing(shell, shared, name, new, least):
    folder = shared / "files/exports"
    held_out = json.loads(shell("evaluate -t kind --json", folder / f"{name}.csv").stdout)
    shell("fit -t kind -o m", folder / f"{name}.csv")
    found = shell.table("predict m --keep kind", folder / f"{new}.csv")
    accuracy = (found["prediction"] == found["kind"]).mean()
    assert min(accuracy, held_out["accuracy"]) > least
    assert held_out["accuracy"] < accuracy + 0.05


def test_timestamps_go_through_every_command(shell, trees):
    hours = (
        24 * np.arange(len(trees)) + trees["kind"].map({"oak": 2, "elm": 4, "ash": 6}) + trees["a"]
    )
    trees.assign(seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).to_csv(
        "a.csv", index=False
    )
    assert "'seen (hour)'" in shell("fit a.csv -t kind --model lda -o m").stderr
    shell("sample m -n 20 -o drawn.csv")
    assert "110 rows" in shell("update m drawn.csv -o m").stderr
    assert "seen (hour)" in shell("explain m a.csv").stdout
    assert "seen (hour)" in shell("report a.csv -t kind --model lda -o -").stdout
    shell("fit a.csv -t kind --model lda --max-columns 1 -o few")
    assert len(shell.table("predict few a.csv")) == len(trees)
