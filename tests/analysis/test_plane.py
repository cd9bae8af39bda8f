import numpy as np
import pytest

from posteriori import BayesClassifier, MultinomialNB
from posteriori.analysis.plane import plane_of, points
from posteriori.model import prediction
from posteriori.tables.memory import read_batch
from tests import allow
from tests.support import LDA, NB, QDA, same, table


def on_plane(model, X, columns, function=prediction.posteriors):
    plane = plane_of(model.model_, columns)
    return function(plane.model, points(plane.locate(read_batch(X, model.model_.schema))))


@allow.too_few_rows
@pytest.mark.parametrize("width", [5, 140])
@pytest.mark.parametrize("model", [QDA(shrinkage="auto"), LDA(), NB(), BayesClassifier()], ids=repr)
def test_a_pair_of_columns_is_the_model_with_the_rest_blank(model, width):
    X, y = table(width=width)
    model.fit(X, y)
    rows = np.vstack([X[:5], 30 * X[:5]])
    blanked = np.where(np.isin(range(width), [3, 1]), rows, np.nan)
    same(on_plane(model, rows, (3, "x1")), model.predict_proba(blanked))
    same(on_plane(model, rows, (3, 1), prediction.typicality), model.typicality(blanked))


@pytest.mark.parametrize("sizes", [(40, 30, 20), (40, 30)])
def test_the_discriminant_plane_holds_all_that_lda_knows(sizes):
    X, y = table(sizes, width=5)
    model = LDA().fit(X, y)
    same(on_plane(model, X, "discriminant"), model.predict_proba(X))


def test_a_tuned_model_classifies_well_on_its_discriminant_plane():
    X, y = table(width=6, apart=2)
    model = BayesClassifier().fit(np.exp(X / 2), y)
    assert (on_plane(model, np.exp(X / 2), "discriminant").argmax(axis=1) == y).mean() > 0.9


@allow.too_few_rows
def test_the_default_pair_is_the_telling_one():
    X, y = table(width=12, apart=0)
    X[:, 4] += 4 * (y == 0)
    X[:, 9] += 4 * (y == 1)
    assert plane_of(QDA().fit(X, y).model_).model.schema.names == ("x4", "x9")


@pytest.mark.parametrize("kind", [LDA, BayesClassifier])
@pytest.mark.parametrize(("n_gaps", "names"), [(2, ("x0", "x1")), (120, ("x0", "x2"))])
def test_the_default_pair_allows_for_the_rows_that_it_could_not_show(kind, n_gaps, names):
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 3))
    X += np.c_[4 * (y == 0), 4.5 * (y == 1), 3 * (y == 1)]
    X[:n_gaps, 1] = np.nan
    model = kind().fit(X, y).model_
    assert plane_of(model, batch=read_batch(X, model.schema)).model.schema.names == names


def test_refusals():
    X, y = table()
    for columns in ("x0", (0, 0), (0, 9), ("x0", "x1", "x2")):
        with pytest.raises(ValueError, match="two of the numeric columns"):
            plane_of(QDA().fit(X, y).model_, columns)
    with pytest.raises(ValueError, match="two numeric columns"):
        plane_of(QDA().fit(X[:, :1], y).model_)
    with pytest.raises(ValueError, match="no density"):
        plane_of(MultinomialNB().fit(abs(X), y).model_)
