"""From a model, or its file, back to an estimator."""

import os
from copy import deepcopy
from itertools import count
from typing import Any

from posteriori.estimators import discrete, gaussian
from posteriori.estimators.base import Classifier
from posteriori.estimators.bayes import BayesClassifier
from posteriori.model.model import Model
from posteriori.model.specification import Search
from posteriori.storage.file import load_learner
from posteriori.tables.columns.spelling import PLAIN
from posteriori.tables.schema import Kind
from posteriori.training.learning import is_unsettled

_ESTIMATORS: dict[type, type[Classifier]] = {
    estimator._kind: estimator
    for estimator in (
        BayesClassifier,
        gaussian.QuadraticDiscriminantAnalysis,
        gaussian.LinearDiscriminantAnalysis,
        gaussian.GaussianNB,
        discrete.MultinomialNB,
        discrete.ComplementNB,
        discrete.BernoulliNB,
        discrete.CategoricalNB,
    )
}


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read a model file. The model can go on learning.

    The file holds only data, so reading it runs no code.

    Parameters
    ----------
    path : str or path-like
        A file written by `save` or by the command line, of this release or an earlier one.

    Returns
    -------
    Classifier
        Fitted, and of the type that was saved.

    Examples
    --------
    >>> from posteriori import GaussianNB
    >>> GaussianNB().fit([[1], [3], [6], [8]], list("aabb")).save("model.bayes")
    >>> load("model.bayes").predict([[4]]).tolist()
    ['a']
    """
    learner = load_learner(path)
    model = learner.model
    parameters = model.parameters
    if isinstance(model.specification, Search):
        parameters |= _column_parameters(model)
    return _ESTIMATORS[type(model.specification)](**deepcopy(parameters))._adopt(learner)


def _column_parameters(model: Model) -> dict[str, Any]:
    """Return the parameters with which a clone reads the columns as this model does."""
    schema = model.schema
    keys = dict(zip(schema.names, schema.names if schema.named else count(), strict=False))
    # A stream's first rows may not show whether words are categories or text, so more rows may
    # still decide that. Numbers are categories only by their name or by declaration.
    open_to_doubt = {
        name
        for name, levels in model.levels.items()
        if is_unsettled(model)
        and name not in schema.declared
        and not any(PLAIN.read(str(each)) is not None for each in levels[:1])
    }
    open_to_doubt |= schema.time_parts.keys()  # They are no columns of the user's table.
    chosen = {
        "numeric": [name for name in schema.names_of(Kind.NUMERIC) if name in schema.declared],
        "categorical": [n for n in schema.names_of(Kind.CATEGORICAL) if n not in open_to_doubt],
        "text": list(schema.names_of(Kind.TEXT)),
    }
    parameters: dict[str, Any] = {
        parameter: [keys[name] for name in names] or None for parameter, names in chosen.items()
    }
    lists = {
        schema.missing_values.get(name, ())
        for name in schema.names
        if name not in schema.time_parts
    }
    if len(lists) == 1:
        parameters["missing_values"] = list(lists.pop()) or None
    else:
        by_name = schema.missing_values.items()
        parameters["missing_values"] = {keys[name]: list(values) for name, values in by_name}
    return parameters
