"""Trees in ONNX."""

import numpy as np
import pytest

from posteriori import BayesClassifier
from tests import allow
from tests.export.test_export import agree, export  # noqa: F401
from tests.model.test_trees import rules, trees_of


@allow.unseen_category
@pytest.mark.parametrize("kinds", ["both", "numbers", "categories"])
def test_the_graph_agrees_on_gaps_and_unseen_levels(export, kinds):  # noqa: F811
    X, y = rules(900)
    if kinds == "numbers":
        X = X.assign(site=X.site.map(ord).astype(float))
    if kinds == "categories":
        X = X[["site"]].assign(high=np.where(X.dose > 0.3, "yes", "no"))
    model = BayesClassifier().fit(X[:500], y[:500])
    assert trees_of(model).is_scored
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    X.loc[::9, "site"] = 96.5 if kinds == "numbers" else "new"
    agree(export(model), model, X[500:])
