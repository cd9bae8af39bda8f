import html
import os
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from posteriori.cli.app import app
from posteriori.report.page import _typicality
from tests.support import table

SECTIONS = [
    "verdict",
    "models",
    "figures",
    "classes",
    "columns",
    "problems",
    "suspects",
    "atypical",
]
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
# Runs in a page of the test's own, which frames the report and reads what the browser made of it.
PROBE = """<iframe src="report.html" style="width: 400px" onload="
  const page = this.contentDocument, broken = [...page.images].filter(each => !each.naturalWidth);
  const overflow = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  const planted = [...page.querySelectorAll('b')].filter(each => each.textContent == 'elm');
  document.body.textContent = `images ${page.images.length} broken ${broken.length} ` +
    `overflow ${overflow} planted ${planted.length} ${page.body.innerText}`;
"></iframe>"""


@pytest.fixture
def report(tmp_path):
    def write(data, *words):
        if isinstance(data, pd.DataFrame):
            data.to_csv(tmp_path / "data.csv", index=False)
            data = tmp_path / "data.csv"
        output = tmp_path / "report.html"
        words = ["report", str(data), "--target", "kind", "-o", str(output), *words]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        assert "Warning" not in done.stderr
        return output.read_text(encoding="utf-8")

    return write


@pytest.fixture(autouse=True)
def short_learning_curve(monkeypatch):
    """The full curve takes 64 fits. Two repeats still give it bands."""
    monkeypatch.setattr("posteriori.report.study._CURVE_STEPS", 3)
    monkeypatch.setattr("posteriori.report.study._MOST_CURVE_REPEATS", 2)


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests of the page's words, since drawing takes most of a report's time."""
    monkeypatch.setattr("posteriori.report.figures._image", lambda *_: "data:,")


words_only = pytest.mark.usefixtures("blank_figures")


def section(page, name):
    inner = re.search(rf'id="{name}">(.*?)</(?:section|header)>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inner)).split())


def trees(sizes=(40, 30, 20), apart=4):
    X, y = table(sizes, apart=apart)
    return pd.DataFrame(X, columns=list("abc")).assign(kind=np.array(["oak", "elm", "ash"])[y])


def test_page_stands_alone_and_leaves_matplotlib_as_it_was(report, tmp_path, monkeypatch):
    settings = dict(dict.items(matplotlib.rcParams))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
    page = report(trees())
    assert dict(dict.items(matplotlib.rcParams)) == settings
    assert re.findall(r'id="(\w+)"', page) == [*SECTIONS[:5], "canonical", *SECTIONS[5:]]
    assert {
        link[:5] if link[0] != "#" else "#" for link in re.findall(r'(?:src|href)="(.*?)"', page)
    } == {"#", "data:"}
    assert not any(word in page for word in ("<script", "url(", "://", str(tmp_path)))
    assert "The model gets “kind” right for" in section(page, "verdict")


@words_only
@pytest.mark.parametrize("most_rows", [20_000, 400])
def test_a_planted_label_is_found_by_its_row_in_the_file(report, monkeypatch, most_rows):
    monkeypatch.setattr("posteriori.model.tuned.TUNING_ROWS", most_rows)
    frame = trees((600, 600, 30))
    planted = frame.index[frame.kind == "oak"][-1]
    frame.loc[planted, "kind"], frame.loc[[3, 4], "kind"] = "ash", None
    page = report(frame, "--model", "lda")
    assert re.search(rf"Looks like \w \w \w {planted + 1} ash \S+ oak ", section(page, "suspects"))
    assert str(frame.a[planted]) in section(page, "suspects")
    assert "left out 2 rows" in section(page, "problems")
    assert "how the file was read" in section(page, "verdict").lower()
    assert ("random sample" in section(page, "verdict")) == (most_rows == 400)


@words_only
@pytest.mark.parametrize("words", [(), ("--model", "qda", "--loo")])
def test_rows_unlike_their_own_class_are_listed(report, words):
    frame = trees((150, 150, 1))
    stray, mislabelled = frame.index[frame.kind == "oak"][:2]
    frame.loc[stray, ["a", "b"]] = 40, -40
    frame.loc[mislabelled, "kind"] = "elm"
    text = section(report(frame, *words), "atypical")
    assert re.search(rf" {stray + 1} oak (< )?0.00\d no class ", text)
    assert re.search(rf" {mislabelled + 1} elm (< )?0.00\d oak 0\.", text)
    assert not re.search(r"\d ash (< )?0", text)


@words_only
def test_an_atypical_row_is_shown_with_its_oddest_number(report):
    frame = trees((100, 100), apart=6)
    frame = frame.assign(d=frame.a + frame.b**2, e=frame.b + frame.c**2, same=1.0)
    frame["noise"] = np.random.default_rng(1).normal(size=200)
    frame.loc[7, ["a", "noise"]] = np.nan, 12.5
    text = section(report(frame, "--model", "lda"), "atypical")
    assert re.search(r" 8 \w+ < 0.001 no class 12.5 noise ", text)


def test_a_typicality_under_the_limit_is_not_rounded_up_to_it():
    shown = [_typicality(value) for value in (0.0009, 0.0099, 0.01, 1.0)]
    assert shown == ["< 0.001", "0.009", "0.010", "1.000"]


@words_only
def test_the_verdict_names_strong_columns_that_repeat_each_other_and_no_noise(report):
    random = np.random.default_rng(0)
    y = np.arange(600) % 2
    size = random.normal(size=600) + 3 * y
    frame = pd.DataFrame({"wing": size, "bill": size + 0.1 * random.normal(size=600), "kind": y})
    frame["noise"] = random.normal(size=600)
    twins = "The most evidence comes from “(wing|bill)”(,| and) “(wing|bill)”"
    verdict = section(report(frame, "--model", "lda"), "verdict")
    assert re.search(rf"{twins}\. No single column is clearly needed\.", verdict)
    frame["claw"] = random.normal(size=600) + 1.5 * y
    verdict = section(report(frame, "--model", "lda"), "verdict")
    assert re.search(twins, verdict)
    assert "The hardest to replace is “claw”." in verdict


@words_only
@pytest.mark.parametrize(("n_gaps", "n_rows", "n_columns"), [(30, 60, 3), (60, 90, 2)])
def test_discriminant_functions_rest_on_most_rows(report, n_gaps, n_rows, n_columns):
    frame = trees()
    frame.loc[frame.sample(n_gaps, random_state=0).index, "b"] = np.nan
    text = section(report(frame, "--model", "lda"), "canonical")
    assert f"analysis of {n_rows} rows, {n_columns} columns" in text
    assert ("Left out for too many gaps: “b”." in text) == (n_columns == 2)


@words_only
def test_a_model_that_calls_ordinary_rows_novel_is_told_on(report):
    X = np.random.default_rng(0).standard_t(2, size=(1500, 6))
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=list("ab") * 750)
    assert "too many ordinary rows" in section(report(frame, "--model", "lda"), "atypical")


@words_only
def test_problems_are_named(report):
    frame = trees((40, 30, 4), apart=1).assign(same=1.0, id=range(74))
    frame["code"] = frame.kind.str.upper()
    frame.loc[0, "a"], frame.loc[1, "b"] = -999, np.nan
    text = section(report(pd.concat([frame, frame[5:7]]), "--ignore", "id"), "problems")
    for words in (
        "off “code” alone",
        "2 rows",
        "reaches -999",
        "10 rows of “ash”",
        "“b” (1.3%)",
        "varies in “same”",
        "“id” (",
    ):
        assert words in text


@words_only
def test_noise_is_not_called_a_result(report):
    verdict = section(report(trees((100, 100), apart=0).assign(kind=["a", "b"] * 100)), "verdict")
    assert "no clear sign" in verdict


@words_only
def test_a_subject_is_named_on_the_first_screen_until_it_is_the_group(report):
    random, patient = np.random.default_rng(0), np.arange(40).repeat(8)
    X = random.normal(size=(40, 12))[patient] + 0.2 * random.normal(size=(320, 12))
    frame = pd.DataFrame(X).add_prefix("x").assign(patient_id=patient + 100, kind=patient % 2)
    assert "run again with --group patient_id." in section(
        report(frame, "--model", "qda"), "verdict"
    )
    verdict = section(report(frame, "--model", "qda", "--group", "patient_id"), "verdict")
    assert "320 rows in 40 groups" in verdict
    assert "no clear sign" in verdict
    assert "--group" not in verdict


@pytest.mark.parametrize("seed", range(2))
def test_costs_are_judged_by_cost_and_a_rare_label_is_not_doubted(report, tmp_path, seed):
    random = np.random.default_rng(seed)
    bad = random.random(6000) < 0.05
    kinds = np.where(bad, "bad", "good")
    frame = pd.DataFrame({"debt": random.normal(size=6000) + 1.1 * bad, "kind": kinds})
    (costs := tmp_path / "costs.csv").write_text("true,bad,good\nbad,0,15\ngood,1,0\n")
    page = report(frame, "--model", "lda", "--costs", str(costs))
    assert 22 < int(re.search(r"costs (\d+)% less than guessing", page)[1]) < 42
    assert int((re.search(r"(\d+) labels?</a>", page) or [0, 0])[1]) < 0.03 * bad.sum()
    assert section(page, "detection").startswith("Detecting “bad”")
    assert 'id="canonical"' not in page


@pytest.mark.parametrize("words", [(), ("--max-columns", "5")])
def test_wide_noise_is_not_given_a_clear_view(report, words):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(45, 200))).add_prefix("g")
    page = report(frame.assign(kind=list("abc") * 15), "--model", "lda", *words)
    assert "no clear sign" in section(page, "verdict")
    assert "How far apart new rows lie" in page
    assert not any(text in page for text in ("clearest view", "Biplot", "Jeffries", "doubts"))
    assert ("kept 5 of 200 numeric columns" in page) == bool(words)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, 2], "kind": list("ab")},
        {"x": [1, 1, 1, 1], "z": [None, 2, None, None], "kind": list("abab")},
        {"x": list("ppq") * 8, "kind": list("aab") * 8},
        {"x": range(5, 65, 2), "z": [1, 5, 2] * 10, "kind": [f"木{k // 2}" for k in range(30)]},
    ],
)
def test_tiny_and_odd_tables_get_a_whole_page(report, columns):
    page = report(pd.DataFrame(columns))
    assert not re.search(
        r"\b(nan|inf|None)\b(?!\.| found| gives)",
        " ".join(section(page, name) for name in SECTIONS),
    )


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium on PATH")
@pytest.mark.parametrize("outside", [False, True])
def test_in_a_browser(report, tmp_path, request, outside):
    labels = {"oak": "=1+1", "elm": "<b>elm</b>", "ash": "[red]$a_$"}
    if outside:
        report(request.getfixturevalue("shared") / "files/labels_markup.csv")
    else:
        report(trees(apart=1).replace(labels).rename(columns={"a": '"><b>elm</b>'}))
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [BROWSER, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    seen = html.unescape(subprocess.run(command, capture_output=True, timeout=120).stdout.decode())
    assert re.search("images [89] broken 0 overflow false planted 0", seen), seen[:300]
    assert all(label in seen for label in labels.values())
