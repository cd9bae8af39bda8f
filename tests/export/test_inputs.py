"""A graph's inputs: float32, and the values that mean a gap."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from posteriori import BayesClassifier, MultinomialNB
from posteriori.cli.app import app
from tests import allow
from tests.support import GAUSSIAN, NB, same, table, with_gaps

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

TYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "string": object}


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(model, dtype):
    model.to_onnx("model.onnx", hasattr(model, "typicality"), dtype=dtype)
    onnx.checker.check_model("model.onnx", full_check=True)
    return onnxruntime.InferenceSession("model.onnx")


def input_types(session):
    return {each.name: TYPES[each.type[len("tensor(") : -1]] for each in session.get_inputs()}


def agree(session, model, X):
    types = input_types(session)
    if isinstance(X, pd.DataFrame):
        feed = {name: X[name].to_numpy(dtype) for name, dtype in types.items()}
    else:
        feed = {"X": X.astype(types["X"])}
    labels, probabilities, *typicality = session.run(None, feed)
    assert probabilities.dtype == np.float64
    same(probabilities, model.predict_proba(X), 1e-6)
    assert labels.tolist() == model.predict(X).tolist()
    for p_values in typicality:
        same(p_values, model.typicality(X), 1e-6)


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier, MultinomialNB])
def test_float32_rows_get_the_librarys_answers(kind):
    X, y = table()
    X = np.abs(X) if kind is MultinomialNB else with_gaps(X, 0.05)
    model = kind().fit(X, y)
    session = exported(model, "float32")
    assert input_types(session) == {"X": np.float32}
    agree(session, model, X.astype(np.float32))


def levelled(**levels):
    """A numeric column, and a telling categorical one for each three levels."""
    X, y = table()
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": X[:, 0].astype(np.float32)})
    for name, three in levels.items():
        noisy = np.where(random.random(len(y)) < 0.6, y, random.integers(3, size=len(y)))
        frame[name] = pd.Categorical(np.array(three)[noisy])
    return frame, y


@allow.unseen_category
def test_levels_are_float32_only_where_it_tells_them_apart():
    X, y = levelled(
        dose=[0.1, 0.2, 0.7],
        close=[0.0, 0.1, 0.1 + 1e-12],
        store=[1, 2, 2**24],
        account=[1, 2, 2**60],
        word=["oak", "elm", "ash"],
    )
    model = NB().fit(X, y)
    session = exported(model, np.float32)
    expected = [np.float32, np.float32, np.float64, np.float64, np.int64, object]
    assert input_types(session) == dict(zip(X, expected, strict=True))
    agree(session, model, X)
    agree(session, model, X.assign(dose=[np.nan, 0.3, 0.7] * 30, store=2**24 + 1))


@pytest.mark.parametrize("dtype", ["float16", int, "single precision"])
def test_other_types_are_refused(dtype):
    with pytest.raises(ValueError, match="dtype must be 'float32' or 'float64'"):
        NB().fit(*table()).to_onnx("model.onnx", dtype=dtype)


def test_the_command_takes_float32():
    NB().fit(*table()).save("model.bayes")
    CliRunner().invoke(app, ["export", "model.bayes", "-o", "model.onnx", "--float32"])
    assert input_types(onnxruntime.InferenceSession("model.onnx")) == {"X": np.float32}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_declared_numbers_are_gaps_in_their_own_columns(dtype):
    X, y = table()
    model = BayesClassifier(missing_values={0: [-99.9, 0], 2: [1]}).fit(X, y)
    X = X.astype(dtype)
    X[:3] = [[-99.9, 0, 0], [0, 1, 1], [1, 0, 1]]
    same(model.predict_proba(X[:1]), model.predict_proba([[np.nan, 0, 0]]))
    agree(exported(model, dtype), model, X)


@allow.unseen_category
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_declared_levels_are_gaps_and_not_unseen(dtype):
    X, y = levelled(dose=[0.1, 0.2, 0.7], account=[1, 2, 2**60], word=["oak", "elm", "ash"])
    model = BayesClassifier(missing_values=[-9, 9.9, "refused"]).fit(X, y)
    X = X[:6].assign(
        size=[-9, 1, 2, 0.5, -9, 0],
        dose=[0.1, -9, 9.9, 0.2, 5, 0.7],
        account=[-9, 1, 2**60, -9, 9, 2],
        word=["Refused", "-9", "-9.0", "9.9", "oak", "fir"],
    )
    agree(exported(model, dtype), model, X)
