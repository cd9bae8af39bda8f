"""A model that lives on through update and forget."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from posteriori import load
from posteriori.storage.file import load_learner, save_learner
from posteriori.tables.kinds.verdicts import DATES
from tests.support import same

SHARES = ["p_ash", "p_elm", "p_oak"]


@pytest.mark.parametrize("model", ["--model qda", "--keep-rows"])
def test_forgetting_gives_the_fit_without_the_rows(shell, trees, model):
    trees[::3].to_csv("gone.csv", index=False)
    trees.drop(trees.index[::3]).to_csv("rest.csv", index=False)
    shell(f"fit trees.csv -t kind {model} -o m")
    shell("forget m gone.csv -o m")
    shell(f"fit rest.csv -t kind {model} -o rest")
    found, expected = (shell.table(f"predict {name} trees.csv")[SHARES] for name in ("m", "rest"))
    same(found, expected)
    before = Path("m").read_bytes()
    assert "remov" in shell.error("forget m trees.csv -o m")
    assert "also an input" in shell.error("forget m gone.csv -o gone.csv")
    assert Path("m").read_bytes() == before


@pytest.mark.parametrize("family", ["lda", "auto"])
def test_old_rows_fade(shell, trees, family):
    rotated = trees.replace({"oak": "elm", "elm": "ash", "ash": "oak"})
    rotated.sample(frac=1, random_state=0).to_csv("rotated.csv", index=False)
    shell(f"fit trees.csv trees.csv trees.csv -t kind --model {family} -o plain")
    shell(f"fit trees.csv trees.csv trees.csv -t kind --model {family} --half-life 15 -o fading")
    before = shell.table("predict plain trees.csv")["prediction"]
    for words, fades in [("plain", False), ("fading", True), ("plain --half-life 15", True)]:
        shell(f"update {words} rotated.csv -o new")
        assert load("new").half_life == (15 if fades else None)
        kept = (shell.table("predict new trees.csv")["prediction"] == before).mean()
        assert (kept < 0.4) == fades
    assert "half_life" in shell.error("forget fading trees.csv -o new")
    assert "half_life" in shell.error("update plain trees.csv --half-life 0 -o new")


@pytest.mark.filterwarnings("always:keep_rows has no effect")  # The test reads it from stderr.
def test_rows_are_kept_only_while_asked_for(shell, trees):
    value = trees["a"][0].tobytes()
    for words, holds in [
        ("fit trees.csv -t kind", False),
        ("update m trees.csv --keep-rows", False),
        ("fit trees.csv -t kind --keep-rows", True),
        ("update m trees.csv", True),
        ("update m trees.csv --no-keep-rows", False),
    ]:
        said = shell(f"{words} -o m").stderr
        assert ("keep_rows has no effect" in said) == (words == "update m trees.csv --keep-rows")
        assert (value in Path("m").read_bytes()) == holds
    for words in ("fit trees.csv -t kind --model qda", "update trees.bayes trees.csv"):
        assert "--keep-rows needs --model auto" in shell.error(f"{words} --keep-rows -o m")


@pytest.mark.parametrize("keep", ["", "--keep-rows"])
@pytest.mark.parametrize(
    ("first", "cells", "kind"),
    [
        (None, ["0,5", "100,5"], "numeric"),
        (None, ["red", "blue"], "categorical"),
        (None, ["shall we meet for lunch at {}", "claim your prize of {} now"], "text"),
        ("ok", ["shall we meet for lunch at {}", "claim your prize of {} now"], "text"),
    ],
)
def test_a_poor_first_file_does_not_doom_a_column(shell, keep, first, cells, kind):
    random = np.random.default_rng(0)
    labels = np.arange(106) % 2
    frame = pd.DataFrame(
        {
            "late": [cells[label].format(row) for row, label in enumerate(labels)],
            "noise": random.normal(size=106),
            "code": random.integers(3, size=106),
            "kind": labels,
        }
    )
    frame[:6].assign(late=first).to_csv("first.csv", index=False)
    frame[6:].to_csv("next.csv", index=False, sep=";", decimal=",")
    shell(f"fit first.csv -t kind --categorical code {keep} -o m")
    assert "turns out" not in shell("update m first.csv -o m").stderr
    said = shell("update m next.csv -o m").stderr
    if not keep:  # Its first rows are gone, so the column stays as it was.
        assert "turns out" not in said
        assert ("A new fit can use it" in said) == (first is None)
        return
    assert said.count("turns out") == 1
    assert f"Column 'late' turns out to be {kind}." in said
    assert "112 rows" in said
    assert list(shell.table("predict m next.csv")["prediction"]) == list(labels[6:])
    assert "turns out" not in shell("update m first.csv -o m").stderr


@pytest.fixture
def late_column(shell):
    """Two files of one table. Its column "late" is empty in the first."""
    random = np.random.default_rng(0)
    labels = np.arange(120) % 2
    frame = pd.DataFrame(
        {
            "late": np.where(np.arange(120) % 3, random.normal(9 * labels).astype(str), "lost"),
            "noise": random.normal(size=120),
            "when": pd.date_range("2024-01-01", periods=120, freq="37h"),
            "size": pd.Categorical(random.choice(["S", "M", "L"], 120), ["S", "M", "L"], True),
            "kind": labels,
        }
    )
    frame[:60].assign(late=None).to_parquet("first.parquet")
    frame[60:].to_parquet("next.parquet")
    return frame


def test_a_column_that_changes_kind_leaves_the_others_as_they_were(shell, late_column):
    shell("fit first.parquet -t kind --missing lost --missing noise=-999 --keep-rows -o m")
    before = load("m").model_.schema
    assert before.time_parts
    assert before.grades
    assert "Column 'late' turns out to be numeric." in shell("update m next.parquet -o m").stderr
    after = load("m").model_.schema
    assert after.names == before.names
    assert after.missing_values == before.missing_values
    assert after.time_parts == before.time_parts
    assert after.grades == before.grades


def test_missing_values_do_not_fill_an_empty_column(shell, late_column):
    late_column[60:].assign(late="lost").to_parquet("next.parquet")
    shell("fit first.parquet -t kind --missing lost --keep-rows -o m")
    assert "turns out" not in shell("update m next.parquet -o m").stderr


def test_dates_that_an_earlier_release_left_out_stay_out(shell, late_column):
    shell("fit first.parquet -t kind --ignore when --missing lost --keep-rows -o m")
    learner = load_learner("m")
    schema = learner.model.schema.leaving_out({"when": DATES.reason})
    save_learner(replace(learner, model=replace(learner.model, schema=schema)), "m")
    assert "Column 'late' turns out to be numeric." in shell("update m next.parquet -o m").stderr
    assert load("m").model_.schema.names == schema.names
