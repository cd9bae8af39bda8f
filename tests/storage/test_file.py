"""The model file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from scipy.spatial.distance import cdist

from posteriori import (
    BayesClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    MultinomialNB,
    load,
)
from posteriori.model.blocks.continuous import continuous_among
from posteriori.storage import layout
from posteriori.storage.file import FORMAT_VERSION
from tests.support import GAUSSIAN, LDA, QDA, same, table

X, y = table()
COUNTS = np.abs(X).round()
MIXED = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    colour=np.where(X[:, 0] + y > 1, "red", "blue"),
    note=[f"this is note{i % 60} about kind{k} leaves" for i, k in enumerate(y)],
)
WIDE = np.hstack([X, np.cos(np.outer(X[:, 0], np.arange(1, 131)))])
CASES = {
    "qda": (QDA(shrinkage="auto", priors={0: 0.2, 1: 0.3, 2: 0.5}, costs={0: {1: 5}}), MIXED),
    "lda": (LDA(unbiased=True, n_components=1, priors=[0.2, 0.3, 0.5]), X),
    "thin": (LDA(shrinkage=0.5), WIDE[:20]),
    "naive": (GAUSSIAN[2](), X),
    "multinomial": (MultinomialNB(alpha=np.array([0.1, 1, 2])), COUNTS),
    "bernoulli": (BernoulliNB(binarize=1.0), COUNTS),
    "complement": (ComplementNB(norm=True), COUNTS),
    "categorical": (CategoricalNB(), COUNTS),
    "tuned": (BayesClassifier(), MIXED),
}
SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bayes"


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_the_same_and_goes_on_learning(name, path):
    model, rows = CASES[name]
    labels = y[: len(rows)]
    model.fit(rows, labels).save(path)
    loaded = load(path)
    assert (type(loaded), loaded.summary()) == (type(model), model.summary())
    same(loaded.predict_joint_log_proba(rows), model.predict_joint_log_proba(rows), 0)
    same(loaded.predict(rows), model.predict(rows))
    loaded.partial_fit(rows[:9], labels[:9])
    same(loaded.predict_proba(rows), model.partial_fit(rows[:9], labels[:9]).predict_proba(rows), 0)


@pytest.mark.parametrize("folder", sorted(SAVED.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", CASES)
def test_files_of_every_released_format_predict_as_they_did_and_go_on_learning(folder, name, path):
    model, rows = load(folder / f"{name}.bayes"), CASES[name][1]
    expected = np.loadtxt(folder / f"{name}.txt")
    same(model.predict_proba(rows[: len(expected)]), expected)
    model.save(path)
    same(load(path).predict_proba(rows), model.predict_proba(rows), 0)
    assert model.partial_fit(rows[:3], y[:3]).class_count_.sum() == len(rows) + 3


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("coded", np.where(np.arange(90)[:, None] % 7 == np.arange(3), -999, X)),
        ("merged", X + 20),
        ("streamed", MIXED),
    ],
)
def test_so_do_the_other_forms_of_the_default_in_format_2(name, rows):
    model = load(SAVED / f"format2/{name}.bayes")
    same(model.predict_proba(rows[:5]), np.loadtxt(SAVED / f"format2/{name}.txt"), 1e-7)
    assert model.missing_values == ([-999] if name == "coded" else None)
    assert model.typicality(rows[:5]).min() > 0.001
    before = model.class_count_
    same(model.partial_fit(rows, y).class_count_, before + np.bincount(y))


def long_table(n_rows):
    """Return rows that call for boosted trees, a difference, a ranked code and a timestamp."""
    number = np.arange(n_rows)
    price, discount = 100 + 80 * np.sin(number), np.sin(number**2 / 7)
    sold = pd.Timestamp("2024-01-01") + pd.to_timedelta(number * 37, "min")
    store = number * 7 % 101
    names = [f"s{each}" for each in store]
    rows = {"price": price, "paid": price - discount, "store": names, "sold": sold}
    return pd.DataFrame(rows), ((discount > 0) ^ (store % 3 == 0)) & (sold.hour > 3)


def test_so_does_the_model_of_a_long_table_in_format_3():
    model, (rows, labels) = load(SAVED / "format3/long.bayes"), long_table(50)
    assert "boosted trees" in model.summary()
    same(model.predict_proba(rows), np.loadtxt(SAVED / "format3/long.txt"), 1e-7)
    assert model.partial_fit(rows, labels).class_count_.sum() == 26_050


@pytest.mark.parametrize(
    "classes",
    [
        ["é", "1.10", "a\nb"],
        np.array(["x", "yy", "z"]),
        np.array([b"a", b"b", b"c"]),
        [1.0, 2.0, 9.0],
        np.array([1, 2, 3], "datetime64[D]"),
        np.array([-1, 0, 2**62]),
        [True, False, True],
    ],
    ids=str,
)
def test_labels_keep_their_type(classes, path):
    model = LDA().fit(X, [classes[k] for k in y] if isinstance(classes, list) else classes[y])
    model.save(path)
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X), strict=True)


def leaked(rows, path):
    """Whether some stored line is a row, or a row less its class's mean, on any view's scale."""
    model, arrays = load(path).model_, load_file(path).values()
    width = rows.shape[1]
    lines = np.vstack([a.reshape(-1, width) for a in arrays if a.shape[-1:] == (width,)])
    scales = [rows, *(each.scaled_rows(rows) for each in continuous_among(model.blocks))]
    residuals = [x - np.array([x[y == k].mean(axis=0) for k in range(3)])[y] for x in scales]
    return cdist(np.vstack([*scales, *residuals]), lines).min() < 1e-9


@pytest.mark.parametrize(
    ("model", "rows"),
    [(QDA(shrinkage=0.5), WIDE), (BayesClassifier(), X), (BayesClassifier(components=30), X)],
    ids=["thin", "tuned", "clusters"],
)
def test_the_file_holds_no_rows(model, rows, path):
    model.partial_fit(rows, y).save(path)
    assert not leaked(rows, path)


def test_a_stored_row_would_be_noticed(path):
    BayesClassifier().fit(X, np.append(7, y[1:])).save(path)  # A class's only row is its mean.
    assert leaked(X, path)


def spoiled(state):
    """Copies of stored state, each with one array of the wrong shape, type or content."""
    if isinstance(state, dict):
        for key in state.keys() - {"parameters", "levels"}:
            yield from (state | {key: each} for each in spoiled(state[key]))
    elif isinstance(state, list):
        for i, part in enumerate(state):
            yield from ([*state[:i], each, *state[i + 1 :]] for each in spoiled(part))
    elif isinstance(state, np.ndarray) and state.size and state.dtype.kind in "if":
        yield from (state[None], np.concatenate([state, state], axis=-1))
        with np.errstate(over="ignore"):
            retyped = state.astype(np.float32)
        yield retyped if state.dtype.kind == "f" else -1 - state
        yield state * np.nan


@pytest.mark.parametrize("name", CASES)
def test_inconsistent_arrays_are_refused_under_a_valid_checksum(name, path, monkeypatch):
    model, rows = CASES[name]
    states = list(spoiled(layout.state_of(model.fit(rows, y[: len(rows)])._fitted.shareable)))
    assert len(states) > 10
    for state in states:
        monkeypatch.setattr(layout, "state_of", lambda _, state=state: state)
        model.save(path)
        with pytest.raises(ValueError, match="damaged"):
            load(path)


@pytest.mark.parametrize("old", [False, True])
def test_a_changed_element_type_is_damage(old, path):
    CASES["tuned"][0].fit(MIXED, y).save(path)
    whole = (SAVED / "format1/tuned.bayes" if old else path).read_bytes()
    for found in re.finditer(b'"([FI])64"', whole):
        other = b"I" if found[1] == b"F" else b"F"
        path.write_bytes(whole[: found.start(1)] + other + whole[found.end(1) :])
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_truncated_damaged_foreign_and_newer_files(path):
    QDA().fit(X, y).save(path)
    whole, arrays = path.read_bytes(), load_file(path)
    flipped = (
        whole[:-2000] + bytes([whole[-2000] ^ 1]) + whole[-1999:]
        if len(whole) > 2000
        else whole[:-1] + b"!"
    )
    for content, cause in (
        (whole[:-1], "truncated"),
        (whole[:100], "truncated"),
        (flipped, "damaged"),
        (b"", "not a posteriori model"),
        (b"a,b\n1,2\n" * 50, "not a posteriori model"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            load(path)
    for metadata, cause in (
        (None, "not a posteriori"),
        ({"posteriori": "99 0"}, "newer.*format 99"),
    ):
        save_file(arrays, path, metadata)
        with pytest.raises(ValueError, match=cause):
            load(path)


def write_samples():
    """Save the samples of a new format version."""
    (folder := SAVED / f"format{FORMAT_VERSION}").mkdir(parents=True)
    for name, (model, rows) in CASES.items():
        model.fit(rows, y[: len(rows)]).save(folder / f"{name}.bayes")
        np.savetxt(folder / f"{name}.txt", model.predict_proba(rows[:5]))
    rows, labels = long_table(26_000)
    model = BayesClassifier().fit(rows, labels)
    model.save(folder / "long.bayes")
    np.savetxt(folder / "long.txt", model.predict_proba(rows[:50]))


if __name__ == "__main__":
    write_samples()


def test_equal_arrays_are_stored_once(tmp_path):
    model = CategoricalNB().fit(COUNTS[:, [0, 0, 1]], y)
    model.save(path := tmp_path / "model.bayes")
    found = [(each.shape, each.dtype, each.tobytes()) for each in load_file(path).values()]
    assert len(set(found)) == len(found)
    same(load(path).predict_proba(COUNTS), model.predict_proba(COUNTS), 0)
