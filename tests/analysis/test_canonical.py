import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway

from posteriori import canonical
from tests.support import LDA, same, table


@pytest.mark.parametrize(("name", "label"), [("iris", "Species"), ("wine", "cultivar")])
def test_it_matches_r(shared, name, label):
    X = pd.read_csv(shared / f"data/{name}.csv")
    y, known = X.pop(label), json.loads((shared / "data/ref_canonical.json").read_text())[name]
    found = canonical(X, y)
    assert list(found.columns) == known.pop("columns")
    assert list(map(str, found.classes)) == list(map(str, known.pop("classes")))
    signs = np.sign(found.raw[0] * known["raw"][0])
    for key in known.keys() - {"forward"}:
        ours = getattr(found, key) * (signs if np.ndim(known[key]) == 2 else 1)
        np.testing.assert_allclose(ours, known[key], rtol=1e-8, err_msg=key)


def test_scores_are_ldas_and_centroids_their_means():
    X, y = table(width=5)
    found = canonical(X, y)
    same(found.scores, LDA(unbiased=True).fit(X, y).transform(X))
    same(found.centroids, [found.scores[y == k].mean(axis=0) for k in range(3)])
    lines = found.to_frame("raw").set_index("column").to_numpy()
    same(X @ lines[:-1] + lines[-1], found.scores)


def test_one_column_is_an_analysis_of_variance():
    X, y = table(width=1, apart=0.3)
    found, (f, p) = canonical(X, y), f_oneway(*(X[y == k, 0] for k in range(3)))
    same([found.rao_f, found.f_to_remove[0], found.rao_p_value], [f, f, p])


def test_units_and_weights():
    X, y = table()
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    found = canonical(X * [1e-9, 1, 1e9] + [0, 1e4, 0], y, sample_weight=weights)
    expected = canonical(X.repeat(weights, axis=0), y.repeat(weights))
    for key in ("chi_square", "standardised", "structure", "centroids", "f_to_remove"):
        same(getattr(found, key), getattr(expected, key), 1e-8)


def test_what_is_left_out_is_named():
    X, y = table()
    plain = pd.DataFrame(X, columns=list("abc"))
    frame = plain.assign(total=X.sum(axis=1), one=1.0, site=list("pq") * 45)
    frame.loc[0, "a"] = np.nan
    found = canonical(frame, y)
    same(found.raw, canonical(plain[1:], y[1:]).raw)
    assert "missing numbers: 1 row." in str(found)
    assert "others: 'total', 'one', 'site'." in str(found)


def test_refusals():
    X, y = table()
    for rows, labels, message in (
        (*table((5, 5), width=200), "allow 8 columns, not 200. Choose some with StepwiseSelector"),
        (np.c_[X, y], y, "'x3', alone or with those before it, does not vary"),
        (X, 0 * y, "at least 2 classes"),
        (np.where(np.eye(3)[y], np.nan, X), y, "Every row has a missing number"),
        (pd.DataFrame({"site": list("pq") * 45}), y, "there is none"),
    ):
        with pytest.raises(ValueError, match=message):
            canonical(rows, labels)
