"""Scoring a model on labelled rows, and refitting it and its rivals on folds."""

from dataclasses import replace
from functools import partial

import numpy as np

from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.task import Splits, Task, labels_of
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.summary import n_parameters
from posteriori.tables.batch import Array, Batch
from posteriori.tables.joining import compact
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind
from posteriori.training import recipes

FAMILIES = dict(
    zip(("full", "shared", "naive", "tuned"), (*recipes.STRUCTURES, recipes.TUNED), strict=True)
)
_MOST_RIVAL_CELLS = 2**23


def score(model: Model, batch: Batch) -> Evaluation:
    """A fitted model on labelled rows. Those of a class that it does not know count as wrong."""
    codes, labels = labels_of(batch)
    classes, ours, theirs = unite(model.classes, labels)
    log_posterior = np.full((len(batch), len(classes)), -np.inf)
    log_posterior[:, ours] = prediction.log_posteriors(model, batch)
    predicted = ours[prediction.decisions(model, batch)]
    about = model.recipe.name, "scored as fitted", n_parameters(model)
    return Evaluation(*about, classes, theirs[codes], predicted, log_posterior, _weights(batch))


def cross_validate(task: Task, splits: Splits) -> Evaluation:
    """Every row, under the model that did not see it."""
    found = _held_out(task, splits)
    if task.recipe.name not in FAMILIES.values():
        return found
    # A copy, since the caller may change its table before it asks for the comparison.
    kept = replace(task, batch=compact(task.batch))
    return replace(found, _compare=partial(_compare, kept, splits))


def _held_out(task: Task, splits: Splits) -> Evaluation:
    log_posterior = np.empty((len(task.batch), len(task.classes)))
    predicted, sizes = np.empty(len(task.batch), np.int64), []
    for seen, held in splits:
        model = task.fit(seen)
        log_posterior[held] = prediction.log_posteriors(model, task.batch.take(held))
        predicted[held] = prediction.decide(model, np.exp(log_posterior[held]))
        sizes.append(n_parameters(model))
    about = task.recipe.name, f"{len(splits)}-fold cross-validation", int(np.median(sizes))
    results = np.array(task.groups, np.int64), predicted, log_posterior, _weights(task.batch)
    return Evaluation(*about, task.classes, *results)


def _weights(batch: Batch) -> Array:
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def _compare(task: Task, splits: Splits, own: Evaluation) -> dict[str, Evaluation]:
    """Rivals have their default settings. One whose covariances would be huge is left out."""
    width, found = len(task.schema.positions(Kind.NUMERIC)), {}
    for family, name in FAMILIES.items():
        matrices = {"full": len(task.classes), "shared": 1}.get(family, 0)
        if name == task.recipe.name:
            found[family] = own
        elif matrices * width * min(width, len(task.batch)) <= _MOST_RIVAL_CELLS:
            found[family] = _held_out(replace(task, recipe=recipes.recipe(name)), splits)
    return found
