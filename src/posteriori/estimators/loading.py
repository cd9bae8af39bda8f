"""From a model, or its file, back to an estimator."""

import os
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from posteriori.estimators import discrete, gaussian
from posteriori.estimators.base import Classifier
from posteriori.estimators.bayes import BayesClassifier
from posteriori.model.model import Model
from posteriori.model.specification import Search
from posteriori.storage.file import load_learner
from posteriori.tables.columns.spelling import PLAIN
from posteriori.tables.schema import Kind, Schema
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
    estimator_type = _ESTIMATORS[type(model.specification)]
    # The parameters are copied, so that changing one in place cannot reach the fitted model.
    return estimator_type(**deepcopy(parameters))._adopt(learner)


def _column_parameters(model: Model) -> dict[str, Any]:
    """Return the parameters with which a clone reads the columns as this model does."""
    schema = model.schema
    # The parameters give columns by name or, for an array, by position.
    keys = {name: name if schema.named else j for j, name in enumerate(schema.names)}
    numeric = [name for name in schema.names_of(Kind.NUMERIC) if name in schema.declared]
    return {
        "numeric": [keys[name] for name in numeric] or None,
        "categorical": [keys[name] for name in _settled_categories(model)] or None,
        "text": [keys[name] for name in schema.names_of(Kind.TEXT)] or None,
        "missing_values": _missing_values(schema, keys),
    }


def _settled_categories(model: Model) -> list[str]:
    """Return the categorical columns of the user's table that further rows could not change.

    A stream's first rows may not show whether words are categories or text. Numbers are not in
    doubt, since they are categories only by their column's name or by declaration.
    """
    schema = model.schema
    is_settled = not is_unsettled(model)
    names = []
    for name, levels in model.levels.items():
        if name in schema.time_parts:  # It is made from a column of the table, and is none itself.
            continue
        holds_numbers = len(levels) > 0 and PLAIN.read(str(levels[0])) is not None
        if is_settled or holds_numbers or name in schema.declared:
            names.append(name)
    return names


def _missing_values(schema: Schema, keys: Mapping[str, str | int]) -> Any:
    """Return the parameter `missing_values`: one list if all columns share it, or else a dict."""
    columns = [name for name in schema.names if name not in schema.time_parts]
    distinct = {schema.missing_values.get(name, ()) for name in columns}
    if len(distinct) == 1:
        return list(distinct.pop()) or None
    return {keys[name]: list(values) for name, values in schema.missing_values.items()}
