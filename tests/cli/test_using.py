from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from posteriori import CategoricalNB, MultinomialNB, __version__, load
from posteriori.cli import results, viewing
from tests.support import same

ABC, SHARES = ["a", "b", "c"], ["p_ash", "p_elm", "p_oak"]


def test_predict_matches_columns_by_name_and_keeps_row_order(shell, trees, monkeypatch):
    monkeypatch.setattr(results, "_MOST_CELLS", 100)
    trees[["c", "a", "b"]].assign(extra="x", row=range(90)).to_csv("new.csv", index=False)
    found, model = shell.table("predict trees.bayes new.csv --keep ROW"), load("trees.bayes")
    assert list(found) == ["row", "prediction", *SHARES, "typicality"]
    assert list(found["row"]) == list(range(90))
    assert list(found["prediction"]) == list(model.predict(trees[ABC]))
    same(found[SHARES], model.predict_proba(trees[ABC]))
    same(found["typicality"], model.typicality(trees[ABC]))


def test_class_typicality_gets_a_column_for_each_class(shell, trees):
    found = shell.table("predict trees.bayes trees.csv --class-typicality --min-typicality 0.1")
    names = ["typicality_ash", "typicality_elm", "typicality_oak"]
    assert list(found) == ["prediction", *SHARES, "typicality", *names, "status"]
    same(found[names], load("trees.bayes").class_typicality(trees[ABC]))
    MultinomialNB().fit(abs(trees[ABC]), trees["kind"]).save("counts.bayes")
    assert "no typicality" in shell.error("predict counts.bayes trees.csv --class-typicality")


def test_top_gives_the_likeliest_classes_in_order(shell, trees):
    found = shell.table("predict trees.bayes trees.csv --top 2 --class-typicality")
    ranked = ["class_1", "p_1", "class_2", "p_2"]
    assert list(found) == ["prediction", *ranked, "typicality", "typicality_1", "typicality_2"]
    model, rows = load("trees.bayes"), np.arange(90)[:, None]
    order = np.argsort(-model.predict_proba(trees[ABC]))[:, :2]
    assert (found[["class_1", "class_2"]] == model.classes_[order]).all(axis=None)
    same(found[["p_1", "p_2"]], model.predict_proba(trees[ABC])[rows, order])
    same(found[["typicality_1", "typicality_2"]], model.class_typicality(trees[ABC])[rows, order])
    assert list(shell.table("predict trees.bayes trees.csv --top 9"))[-2] == "p_3"


def test_estimated_priors_come_with_a_warning_if_the_classes_have_changed(shell, trees):
    assert "Warning" not in shell("predict trees.bayes trees.csv --estimate-priors").stderr
    trees.assign(a=trees.a + 6).to_csv("new.csv", index=False)
    assert "may be far off" in shell("predict trees.bayes new.csv --estimate-priors").stderr


def test_a_kept_column_never_replaces_a_result(shell, trees):
    trees.assign(prediction="old", input_prediction="older").to_csv("new.csv", index=False)
    shell("predict trees.bayes new.csv --keep prediction,input_prediction -o out.parquet")
    first = pd.read_parquet("out.parquet").iloc[0]
    assert (first["input_prediction_"], first["input_prediction"]) == ("old", "older")
    assert first["prediction"] in set(trees["kind"])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_known_levels_count_and_unseen_ones_get_a_notice(shell, suffix):
    CategoricalNB().fit(pd.DataFrame({"region": ["EU", "NA"]}), ["east", "west"]).save("m.bayes")
    getattr(pd.DataFrame({"region": ["NA", "Asia", "?"]}), f"to_{suffix}")(f"new.{suffix}")
    same(shell.table(f"predict m.bayes new.{suffix}")["p_west"], [2 / 3, 0.5, 0.5])
    assert "'region': 1 cell counted as missing" in shell(f"predict m.bayes new.{suffix}").stderr


def test_abstaining(shell, trees):
    found = shell.table("predict trees.bayes trees.csv --min-typicality 0.1 --min-probability 0.9")
    unsure = np.where(found[SHARES].max(axis=1) < 0.9, "ambiguous", "ok")
    assert list(found["status"]) == list(np.where(found["typicality"] < 0.1, "novel", unsure))
    assert set(found["status"]) == {"ok", "novel", "ambiguous"}
    assert list(found["prediction"] == "") == list(found["status"] != "ok")
    assert "from 0 to 1" in shell.error("predict trees.bayes trees.csv --min-probability 90")


def test_priors_and_costs(shell, trees):
    Path("costs.csv").write_text(",oak,elm,ash\nash,50,50,0\noak,0,1,1\nelm,1,0,1\n")
    found = shell.table(
        "predict trees.bayes trees.csv --costs costs.csv --priors", "oak=.8, elm=.1,ash=1e-1"
    )
    model = load("trees.bayes").with_priors([0.1, 0.1, 0.8])
    same(found[SHARES], model.predict_proba(trees[ABC]))
    costly = model.with_costs([[0, 50, 50], [1, 0, 1], [1, 1, 0]])
    assert list(found["prediction"]) == list(costly.predict(trees[ABC]))
    assert list(found["prediction"]) != list(model.predict(trees[ABC]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("true,oak,fir\noak,0,1\n", "'fir'"),
        ("true,oak,elm\noak,0,much\n", "line 2"),
        ("true,oak,elm\noak,0,1\noak,0,2\n", "'oak' twice"),
        ("true,oak,elm\noak,0,\n", "empty"),
        ("true,oak,elm\noak,0,1\n,5,0\n", "true class"),
        ("oak\n1\n", "true class"),
    ],
)
def test_faulty_costs(shell, trees, text, message):
    Path("costs.csv").write_text(text)
    assert message in shell.error("predict trees.bayes trees.csv --costs costs.csv")


def test_costs_between_numbered_classes(shell, trees):
    trees.assign(kind=(trees["kind"] == "oak") * 1).to_csv("coded.csv", index=False)
    Path("costs.csv").write_text("true,0,1\n0,0,1\n1,1e30,0\n")
    shell("fit coded.csv -t kind --model lda --costs costs.csv -o m")
    assert set(shell.table("predict m coded.csv")["prediction"]) == {1}


def test_estimated_priors_follow_a_shift(shell, trees):
    shell("sample trees.bayes -n 5000 --seed 0 --priors ash=0.7,elm=0.2,oak=0.1 -o new.csv")
    done = shell("predict trees.bayes new.csv --estimate-priors -o out.csv")
    same(pd.read_csv("out.csv")[SHARES].mean(), [0.7, 0.2, 0.1], 0.03)
    assert done.stderr.startswith("Estimated priors: ash=0.")


def test_a_model_of_counts_has_no_typicality(shell):
    MultinomialNB(alpha=0).fit([[2, 0], [1, 3]], [0, 1]).save("m")
    found = shell.table("predict m -", stdin="u,v\n1,0\n")
    assert list(found) == ["prediction", "p_0", "p_1"]
    same(found.iloc[0], [0, 0.8, 0.2])
    Path("new.csv").write_text("u,v\n1,0\n")
    assert "no typicality" in shell.error("predict m new.csv --min-typicality 0.1")
    assert "cannot draw" in shell.error("sample m")


def test_sample_is_seeded_and_refits(shell, trees, monkeypatch):
    monkeypatch.setattr(viewing, "_CELLS_DRAWN_AT_A_TIME", 900)
    drawn = shell("sample trees.bayes -n 4000 --seed 1").stdout
    assert drawn == shell("sample trees.bayes -n 4000 --seed 1").stdout
    assert len(set(drawn.splitlines())) == 4001
    shell("fit - -t kind --model qda -o again", stdin=drawn)
    same(load("again").means_, load("trees.bayes").means_, 0.15)


def test_export(shell, trees):
    onnxruntime = pytest.importorskip("onnxruntime")
    shell("export trees.bayes -o m.onnx --priors ash=0.7,elm=0.2,oak=0.1")
    (found,) = onnxruntime.InferenceSession("m.onnx").run(
        ["probabilities"], {"X": trees[ABC].values}
    )
    same(found, load("trees.bayes").with_priors([0.7, 0.2, 0.1]).predict_proba(trees[ABC]), 1e-6)
    shell("export trees.bayes -o m.onnx --typicality")
    *_, found = onnxruntime.InferenceSession("m.onnx").run(None, {"X": trees[ABC].values})
    same(found, load("trees.bayes").typicality(trees[ABC]), 1e-6)


def test_show_and_version(shell, trees):
    assert shell("show trees.bayes").stdout == load("trees.bayes").summary() + "\n"
    assert shell("--version").stdout == f"posteriori {__version__}\n"


def test_labels_and_names_stay_text(shell, trees):
    labels = {"oak": "[/bold]", "elm": "\x1b[2Jelm", "ash": "a=b, c"}
    trees.assign(kind=trees["kind"].map(labels)).to_csv("odd.csv", index=False)
    said = shell("fit odd.csv -t kind --model lda -o", "m\x1b[0m").stderr
    said += shell("show", "m\x1b[0m").stdout
    said += shell("predict", "m\x1b[0m", "odd.csv", "--estimate-priors").stderr
    assert "[/bold]" in said
    assert "\\x1b[2Jelm" in said
    assert "\x1b" not in said
    shell("predict", "m\x1b[0m", "odd.csv", "--priors", "a=b, c=0.5,[/bold]=0.25,\x1b[2Jelm=0.25")


def test_the_demo_never_replaces_a_file(shell):
    Path("posteriori-demo").mkdir()
    Path("posteriori-demo/train.csv").write_text("mine")
    assert "train.csv" in shell.error("demo -o posteriori-demo")
    said = shell("demo").stdout
    assert Path("posteriori-demo/train.csv").read_text() == "mine"
    assert "$ posteriori fit posteriori-demo-2/train.csv" in said
    assert "novel" in said
    assert "</html>" in Path("posteriori-demo-2/report.html").read_text()
