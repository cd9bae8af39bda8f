"""Exported graphs, run by onnxruntime, against the models they came from."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    MultinomialNB,
    load,
)
from posteriori.densities.covariance import LowRankCovariance
from posteriori.model.learner import Learner
from posteriori.model.sites import Sites
from tests import allow
from tests.model.test_projection import projections, shapes
from tests.storage.test_file import CASES, SAVED
from tests.support import GAUSSIAN, LDA, NB, QDA, same, table, with_gaps

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(string)": object}
STRUCTURES = ["full", "shared", "diagonal"]
COSTS = [[0, 1, 4], [7, 0, 1.5], [2, 9, 0]]


@pytest.fixture
def export(tmp_path, capfd):
    def session_of(model):
        path = tmp_path / "model.onnx"
        model.to_onnx(path, typicality=hasattr(model, "typicality"))
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        assert not capfd.readouterr().err
        return session

    return session_of


def fact(session, key):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def run(session, X, outputs=("label", "probabilities")):
    inputs = session.get_inputs()
    if len(inputs[0].shape) == 2:
        return session.run(outputs, {"X": np.asarray(X, np.float64)})
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    feed = {}
    for each, column in zip(inputs, fact(session, "columns"), strict=True):
        cells = frame[column].fillna("") if each.type == "tensor(string)" else frame[column]
        feed[each.name] = cells.to_numpy(TYPES[each.type])
    return session.run(outputs, feed)


def agree(session, model, X, typicality=True):
    """Labels may differ only between classes that tie to rounding."""
    if typicality and hasattr(model, "typicality"):
        same(*run(session, X, ["typicality"]), model.typicality(X), 1e-6)
    labels, probabilities = run(session, X)
    expected, predicted = model.predict_proba(X), model.predict(X)
    same(probabilities, expected, 1e-6)
    merits = expected if model.costs is None else -expected @ model.model_.costs
    for i in np.flatnonzero(labels != predicted):
        ours, theirs = (model.classes_.tolist().index(each[i]) for each in (labels, predicted))
        same(merits[i, ours], merits[i, theirs], 1e-12)


def refuses_only(session, model, X, bad):
    labels, probabilities = run(session, X)
    assert 0 < bad.sum() < len(X)
    assert np.isnan(probabilities[bad]).all()
    assert (labels[bad] == fact(session, "no_label")).all()
    same(probabilities[~bad], model.predict_proba(X[~bad]), 1e-6)
    if hasattr(model, "typicality"):
        (p_values,) = run(session, X, ["typicality"])
        assert np.isnan(p_values[bad]).all()
        same(p_values[~bad], model.typicality(X[~bad]), 1e-6)
    np.testing.assert_array_equal(labels[~bad], model.predict(X[~bad]))


def moved(X, distance):
    return X + distance * X.std(axis=0) * np.random.default_rng(1).normal(size=X.shape)


def lumpy(n_rows=360, width=3):
    """Three skewed classes, of one to three clusters each."""
    X, clusters = table((n_rows // 6,) * 6, width, apart=2.0)
    return np.exp(X / 2), np.array([0, 1, 1, 2, 2, 2])[clusters]


def mixed(n_rows=240):
    X, y = table((n_rows // 2, n_rows // 3, n_rows // 6), 2)
    random = np.random.default_rng(2)
    noisy = [
        np.where(random.random(len(y)) < 0.5, y, random.integers(3, size=len(y))) for _ in "1234"
    ]
    columns = {
        "a": X[:, 0],
        "word": np.array(["oak", "élm", "a b"])[noisy[0]],
        "b": X[:, 1],
        "whole": noisy[1] - 1,
        "real": np.array([0.0, 0.1, 0.1 + 1e-12])[noisy[2]],
        "truth": noisy[3] > 0,
    }
    return pd.DataFrame(columns), y


def spoiled(X):
    """With wild numbers, unseen levels, and ever more gaps up to a row of nothing else."""
    X = X.astype({"whole": float, "truth": float})
    for start, column in enumerate(X):
        X.loc[start::17, column] = "ash" if column == "word" else 40.0 * (-3) ** start
    return X.mask(np.isnan(with_gaps(np.zeros(X.shape), np.linspace(0, 1, len(X))[:, None] ** 3)))


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
@pytest.mark.parametrize("sizes", [(30,), (40, 25), range(20, 31)])
@pytest.mark.parametrize(
    ("width", "unit", "offset"), [(3, 1, 0), (3, 1, 1e9), (1, 1e-60, 0), (1, 1e60, 0)]
)
def test_numeric_models_agree_near_and_far(export, kind, sizes, width, unit, offset):
    X, y = table(tuple(sizes), width)
    X = X * unit + offset
    model = kind().fit(X, y)
    session = export(model)
    for distance in (0, 3, 30, 1000):
        agree(session, model, moved(X, distance))


@pytest.mark.parametrize("covariance", STRUCTURES)
@pytest.mark.parametrize("asinh", [False, True])
def test_mixtures_agree(export, covariance, asinh):
    X, y = lumpy()
    model = BayesClassifier(covariance=covariance, components=3).fit(X, y)
    views = [replace(b, transform=replace(b.transform, asinh=asinh)) for b in model.model_.blocks]
    assert any(len(view.owners) > 3 for view in views if view.is_scored)
    model._adopt(Learner(replace(model.model_, blocks=tuple(views))))
    session = export(model)
    for distance in (0, 3, 30, 1000, 1e160, 1e300):
        agree(session, model, moved(X, distance))


@allow.too_few_rows
@pytest.mark.parametrize("kind", [QDA, LDA, BayesClassifier])
def test_more_columns_than_rows(export, kind):
    X, y = table((12, 7, 1), 400, apart=0.05)
    model = (kind(covariance="full") if kind is BayesClassifier else kind()).fit(X + 1e9, y)
    assert isinstance(model.model_.blocks[0].gaussians.covariance, LowRankCovariance)
    session, rows = export(model), moved(X, 1) + 1e9
    agree(session, model, rows)
    rows[3:] = with_gaps(rows[3:], np.linspace(0, 1, len(X) - 3)[:, None])
    agree(session, model, rows)


def test_classes_too_far_apart_for_the_linear_form(export):
    X, y = table()
    X[y == 2] += 1e6
    model = LDA().fit(X, y)
    assert not model.model_.blocks[0].gaussians.is_linear
    agree(export(model), model, moved(X, 1e-6))


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
def test_constant_and_redundant_columns(export, kind):
    X, y = table()
    X = np.column_stack([np.full(len(X), 7.0), X, X[:, 0] - X[:, 1]])
    model, rows = kind().fit(X, y), moved(X, 1)
    rows[:40], rows[40:50, 0] = X[:40], 7.1
    rows[::2, 0] = rows[::3, 1] = np.nan
    agree(export(model), model, rows)
    model = kind().fit(X[:, :1], y)
    agree(export(model), model, rows[:, :1])


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier, MultinomialNB, ComplementNB])
def test_priors_costs_and_classes_without_rows(export, kind):
    X, y = lumpy()
    model = kind().fit(X, y)
    costly = model.with_costs(COSTS)
    assert (costly.predict(X) != model.predict(X)).any()
    empty = kind().partial_fit(X, 2 * y, classes=range(5))
    free_if_empty = np.where(np.arange(5) % 2, 0, 1 - np.eye(5))
    for each in (costly, model.with_priors([0.9, 0, 0.1]), empty, empty.with_costs(free_if_empty)):
        agree(export(each), each, np.vstack([X, 1000 * X]))


@allow.constant_column
@allow.unseen_category
@pytest.mark.parametrize("kind", [QDA, BayesClassifier])
def test_merged_and_updated_models(export, kind):
    X, y = mixed()
    first = (y < 2) & (X["word"] != "oak")
    model, other = kind().fit(X[first], y[first]), kind().fit(X[~first], y[~first])
    for each in (model.merge(other), model.partial_fit(X[~first], y[~first])):
        agree(export(each), each, spoiled(X))


@allow.code_for_a_gap
@allow.unseen_category
@pytest.mark.parametrize(
    "model",
    [QDA(), LDA(shrinkage=1.0), QDA(shrinkage="auto", unbiased=True), NB(), BayesClassifier()],
    ids=repr,
)
def test_mixed_tables_with_gaps_wild_cells_and_unseen_levels(export, model):
    X, y = mixed(600)
    X = X.assign(noise=np.cos(np.arange(600)), coded=np.where(X.index % 9, X.a + X.b**2, -999))
    model.fit(X.assign(b=with_gaps(X.b)), y, sample_weight=1 + X.index % 3)
    agree(export(model), model, spoiled(X))


@allow.pooled_models
@allow.unseen_category
@pytest.mark.parametrize(("dropped", "offset"), [([], 0), ([], 3), ([], 20), (["a", "b"], 0)])
def test_mergers_of_sites_with_their_own_classes_and_levels(export, dropped, offset):
    X, y = mixed(900)
    site = X.index % 3
    X[["a", "b"]] += offset * site.to_numpy()[:, None]
    X.loc[(site == 1) & (X.word == "oak"), "word"] = "fir"
    X, parts = X.drop(columns=dropped), (site == 0, site == 1, (site == 2) & (y > 0))
    first, second, third = (BayesClassifier().fit(X[part], y[part]) for part in parts)
    model = first.merge(second).merge(third)
    assert isinstance(model.model_, Sites)
    assert len(model.model_.gate) == 1 + bool(offset)
    for each in (model, model.with_priors([0.1, 0.0, 0.9]).with_costs(COSTS)):
        agree(export(each), each, spoiled(X))


@allow.unseen_category
@pytest.mark.parametrize("half_life", [None, 100])
def test_a_stream_with_restarts(export, tmp_path, half_life):
    (X, y), model = mixed(), BayesClassifier(half_life=half_life)
    for rows in np.split(np.arange(len(y)), 6):
        model.partial_fit(X.iloc[rows], y[rows]).save(tmp_path / "model.bayes")
        model = load(tmp_path / "model.bayes")
    agree(export(model), model, spoiled(X))


@pytest.mark.parametrize("kind", [*GAUSSIAN, BayesClassifier])
def test_titanic(export, shared, kind):
    X = pd.read_csv(shared / "data" / "titanic_passengers.csv")
    y = X.pop("survived")
    model = kind().fit(X, y)
    assert X.age.isna().sum() == 263
    agree(export(model), model, X)


@pytest.mark.parametrize("folder", sorted(SAVED.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", [name for name in CASES if name not in ("qda", "tuned")])  # Text.
def test_files_of_every_released_format(export, folder, name):
    model, rows = load(folder / f"{name}.bayes"), CASES[name][1]
    agree(export(model), model, rows if name in ("multinomial", "complement") else with_gaps(rows))


def test_typicality_after_very_many_rows(export):
    X, y = table((50_000, 50_000))
    model = LDA(shrinkage=1.0).fit(X, y)
    agree(export(model), model, with_gaps(X[:200]))


@pytest.mark.parametrize("kind", GAUSSIAN)
def test_typicality_does_not_jump_at_the_mean_of_a_class(export, kind):
    X, y = mixed()
    X = X[["a", "b", "word"]]
    model, mean = kind().fit(X, y), X[["a", "b"]][y == 0].mean()
    rows = pd.DataFrame([mean, mean + 1e-4]).assign(word="élm")
    same(*model.typicality(rows), 1e-6)
    agree(export(model), model, rows)


def test_small_p_values_keep_their_digits(export):
    X, y = mixed()
    rows = X.assign(a=np.linspace(5, 15, len(X)))
    for model in (QDA().fit(X, y), NB().fit(X, y), BayesClassifier().fit(X, y)):
        (found,), expected = run(export(model), rows, ["typicality"]), model.typicality(rows)
        assert expected.min() < 1e-3
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_typicality_is_an_output_only_on_request(tmp_path):
    X, y = mixed()
    model, path = NB().fit(X[["a", "word"]].rename(columns={"a": "typicality"}), y), tmp_path / "m"
    for asked, first_input in ((False, "typicality"), (True, "typicality_")):
        model.to_onnx(path, typicality=asked)
        graph = onnx.load(path).graph
        assert [each.name for each in graph.output][2:] == ["typicality"] * asked
        assert graph.input[0].name == first_input


@allow.unseen_category
@pytest.mark.parametrize(
    "model",
    [
        *(kind(alpha=a) for kind in (MultinomialNB, ComplementNB, BernoulliNB) for a in (0, 0.5)),
        ComplementNB(norm=True),
        BernoulliNB(binarize=1),
        CategoricalNB(),
        CategoricalNB(alpha=0),
    ],
    ids=repr,
)
def test_discrete_models(export, model):
    random, y = np.random.default_rng(0), np.arange(60) % 3
    X = random.poisson((4 * random.random((3, 6)) * (1 - np.eye(3, 6)))[y])
    model.fit(X, y)
    agree(export(model), model, np.vstack([X, 1000 * X, random.poisson(0.7, (200, 6))]))


@pytest.mark.parametrize("alpha", [0, 1])
def test_bernoulli_without_a_threshold(export, alpha):
    X, y = table()
    X = X.clip(0, 1) * (1 - np.eye(3))[y]
    model, rows = BernoulliNB(alpha=alpha, binarize=None).fit(X, y), with_gaps(X)
    session = export(model)
    agree(session, model, rows)
    rows[0, 0], rows[1, 2] = -0.1, 1.1
    refuses_only(session, model, rows, np.arange(len(X)) < 2)


@pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in GAUSSIAN),
        *(BayesClassifier(covariance=each, components=2) for each in STRUCTURES),
        BernoulliNB(binarize=1.0),
    ],
    ids=repr,
)
def test_gaps_are_marginalised_and_infinity_is_refused(export, model):
    X, y = lumpy(width=6)
    session, rows = export(model.fit(X, y)), with_gaps(X, np.linspace(0, 1, len(X))[:, None])
    agree(session, model, rows)
    rows = with_gaps(X, 0.05)
    rows[0, 0], rows[1, 2] = np.inf, -np.inf
    refuses_only(session, model, rows, np.arange(len(X)) < 2)


@pytest.mark.parametrize("model", [MultinomialNB(), ComplementNB(costs=COSTS)], ids=repr)
def test_models_of_counts_give_no_answer_for_gaps_or_infinity(export, model):
    X, y = lumpy()
    rows = with_gaps(X)
    rows[0, 0], rows[1, 2] = np.inf, -np.inf
    refuses_only(export(model.fit(X, y)), model, rows, ~np.isfinite(rows).all(axis=1))


@pytest.mark.parametrize(
    ("kind", "cell"), [(MultinomialNB, -1), (ComplementNB, -1e-9), (QDA, 1e160), (NB, -1e160)]
)
def test_cells_the_library_refuses_get_no_answer(export, kind, cell):
    X, y = lumpy()
    model = kind().fit(X, y)
    X[4, 1] = cell
    with pytest.raises(ValueError, match=r"Negative|too large"):
        model.predict(X)
    refuses_only(export(model), model, X, np.arange(len(X)) == 4)


@pytest.mark.parametrize("shrinkage", [None, 1.0])
def test_the_linear_form_reaches_past_overflow(export, shrinkage):
    X, y = table()
    model = LDA(shrinkage=shrinkage).fit(X, y)
    session, far = export(model), moved(X, 1e160)
    agree(session, model, with_gaps(X))
    agree(session, model, np.vstack([far, with_gaps(X)]), typicality=False)
    with pytest.raises(ValueError, match="too large"):
        model.typicality(far)
    assert np.isnan(run(session, far, ["typicality"])).all()


@allow.copy_of_the_label
@allow.unseen_category
@pytest.mark.parametrize("kind", [NB, BayesClassifier])
def test_other_spellings_of_a_level(export, kind):
    levels = np.array(["Red", "dark green", "AA", "aa", "True", "7", "NA"])
    y = np.arange(140) % 7
    model = kind().fit(pd.DataFrame({"word": levels[y], "size": np.cos(np.arange(140))}), y)
    spelled = ["red", " RED", "Dark Green ", "Aa", "aa", "TRUE", "7.0", "NA", "N/A", "?"]
    rows = pd.DataFrame({"word": spelled, "size": 0.0})
    assert model.predict(rows)[:3].tolist() == [0, 0, 1]
    agree(export(model), model, rows)


@allow.unseen_category
def test_levels_of_every_type_unseen_and_missing(export):
    X, y = mixed()
    X["huge"], X["blank"] = 2**60 + (y + np.arange(len(y)) % 2), None
    new = X.astype({"whole": float, "truth": float})
    new.loc[::3, ["word", "whole", "real", "huge"]] = "ash", 17, 0.3, -1
    new.loc[1::4, ["word", "whole", "real", "truth"]] = None
    new.loc[new["real"] == 0, "real"] = -0.0
    tuned = BayesClassifier(categorical=["whole", "real", "huge", "blank"]).fit(X, y)
    session = export(tuned)
    types = {each.name: TYPES[each.type] for each in session.get_inputs()}
    assert [types[name] for name in ("word", "whole", "truth", "huge")] == [
        object,
        np.float64,
        np.float64,
        np.int64,
    ]
    agree(session, tuned, new)
    no_integer = run(session, new.assign(huge=-(2**63)), ["typicality"])
    same(*no_integer, tuned.typicality(new.assign(huge=None)), 1e-6)
    new.loc[5, "real"] = np.inf
    refuses_only(session, tuned, new, new.index == 5)
    new.loc[5, "real"] = np.nan
    plain = CategoricalNB().fit(X.drop(columns=["a", "b"]), y)
    agree(export(plain), plain, new.drop(columns=["a", "b"]))


@pytest.mark.parametrize(
    ("columns", "inputs"),
    [
        (["label", "probabilities", "label_", ""], ["label__", "probabilities_", "label_", "_"]),
        (["v0", "v7", "X", "rows"],) * 2,
        (["größe (cm)", 'a/b:"0"', " 1\n", "名前"],) * 2,
    ],
)
def test_awkward_column_names(export, columns, inputs):
    X, y = mixed()
    X = X[["a", "word", "b", "truth"]].set_axis(columns, axis=1)
    model = NB().fit(X, y)
    session = export(model)
    assert [each.name for each in session.get_inputs()] == inputs
    agree(session, model, X)


@allow.column_left_out
def test_a_column_left_out_is_no_input(export):
    X, y = mixed()
    X = X[["a", "b"]].assign(id=[f"row{i}" for i in range(len(y))])
    model = BayesClassifier().fit(X, y)
    session = export(model)
    assert [each.name for each in session.get_inputs()] == ["a", "b"]
    agree(session, model, X)


@pytest.mark.parametrize(
    ("classes", "dtype", "sentinel"),
    [
        (np.array(["oak", "élm"]), object, ""),
        (np.array([3, 2**60 + 1]), np.int64, -1),
        (np.array([-1, 1], np.int32), np.int32, 2**31 - 1),
        (np.array([0, 255], np.uint8), np.uint8, 254),
        (np.array([False, True]), np.int64, -1),
        (np.array([-1, 2], np.float32), np.float32, np.nan),
        (np.array(["2020-01-01", "2021-05-06"], "M8[D]"), object, ""),
    ],
)
def test_label_types(export, classes, dtype, sentinel):
    X, y = table((20, 20))
    model = QDA().fit(X, classes[y])
    session, expected = export(model), model.predict(X)
    labels, _ = run(session, np.vstack([X, [np.inf] * 3]))
    assert labels.dtype == dtype
    np.testing.assert_array_equal(labels[:-1].astype(classes.dtype), expected)
    np.testing.assert_array_equal(labels[-1], sentinel)
    np.testing.assert_array_equal(np.array(fact(session, "classes"), classes.dtype), classes)


@allow.too_few_rows
def test_batches_of_any_length(export):
    X, y = table((30,) * 20, 16, apart=0.2)
    model = QDA().fit(X, y)
    session, rows = export(model), moved(np.tile(X, (3, 1)), 1)
    for count in (1, 409, 410, 1799):
        agree(session, model, rows[:count])
    assert [each.shape for each in run(session, rows[:0])] == [(0,), (0, 20)]


@allow.too_few_rows
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("model", "sizes", "width", "n_rows", "gaps"),
    [
        (NB(), (40,) * 40, 24, 30_000, 0),
        (QDA(), (40,) * 10, 24, 10_000, 12),
        (QDA(), (300, 300), 200, 200, 150),
        (QDA(shrinkage=0.5), (20, 20), 1500, 400, 1000),
    ],
)
def test_memory_stays_bounded(tmp_path, model, sizes, width, n_rows, gaps):
    """Taking all the rows at once would need a tensor of 70 MB or more, and several of them."""
    model.fit(*table(sizes, width)).to_onnx(tmp_path / "model.onnx", typicality=True)
    program = (
        "import numpy, onnxruntime, re\n"
        "def peak(): return int(re.search(r'VmHWM:(.*)kB', open('/proc/self/status').read())[1])\n"
        "options = onnxruntime.SessionOptions(); options.intra_op_num_threads = 1\n"
        "session = onnxruntime.InferenceSession('model.onnx', options)\n"
        f"X = numpy.ones(({n_rows}, {width})); X[:, :{gaps}] = numpy.nan\n"
        "before = peak()\n"
        "assert numpy.isfinite(session.run(None, {'X': X})[1]).all()\n"
        "print(peak() - before)"
    )
    growth = int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) * 1024
    assert growth < 50e6 + 5 * n_rows * len(sizes) * 8  # And a few copies of the output.


def test_refusals_leave_the_file_alone(tmp_path, monkeypatch):
    X, y = mixed()
    path = tmp_path / "model.onnx"
    path.write_text("before")
    with pytest.raises(ValueError, match="Text column 'word'"):
        BayesClassifier(text="word").fit(X, y).to_onnx(path)
    with pytest.raises(ValueError, match="Column 'x0' has levels"):
        CategoricalNB().fit(np.array([[1], [2**63 + 1]], np.uint64), [0, 1]).to_onnx(path)
    with pytest.raises(ValueError, match="no typicality"):
        BernoulliNB().fit(*table()).to_onnx(path, typicality=True)
    model = QDA().fit(*table((200, 200), 50))
    monkeypatch.setattr("posteriori.export.graph.MOST_BYTES", 40_000)
    with pytest.raises(ValueError, match="too large for ONNX"):
        model.to_onnx(path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        model.to_onnx(path)
    assert path.read_text() == "before"
    assert list(tmp_path.iterdir()) == [path]


def test_only_standard_operators_and_float64(tmp_path):
    BayesClassifier(costs=COSTS).fit(*mixed()).to_onnx(tmp_path / "model.onnx", typicality=True)
    proto = onnx.load(tmp_path / "model.onnx")
    assert proto.ir_version == 9
    assert {each.domain: each.version for each in proto.opset_import} == {"": 18, "ai.onnx.ml": 4}
    assert onnx.TensorProto.FLOAT not in {each.data_type for each in proto.graph.initializer}


def test_the_view_along_principal_axes_agrees(export):
    X, y = shapes(400)
    model, rows = BayesClassifier().fit(X, y), X[:12]
    assert projections(model)
    agree(
        export(model), model, np.r_[rows, moved(rows, 3), with_gaps(rows), with_gaps(rows[:2], 1)]
    )


def test_differences_rankings_and_boosted_trees_agree(export):
    random = np.random.default_rng(0)
    store, price = random.integers(200, size=26_000), random.uniform(20, 200, 26_000)
    discount = random.normal(size=26_000)
    y = np.sin(3 * discount) * random.normal(size=200)[store] > random.logistic(size=26_000) / 3
    X = pd.DataFrame({"price": price, "paid": price - discount, "store": store.astype(str)})
    X.loc[::11, "paid"] = np.nan
    model = BayesClassifier().fit(X, y)
    assert "boosted trees" in model.summary()
    rows = X[:300].assign(price=price[:300] * np.resize([1, 1, 6, 100], 300))
    agree(export(model), model, rows)
