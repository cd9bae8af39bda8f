"""Pipelines that end in one of our classifiers."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from posteriori.analysis.task import Task, checked, labels_of
from posteriori.estimators.base import Classifier
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.kinds import SUBJECT
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Schema


def task_of(model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Task:
    """Return the task of refitting. Transformers are fitted anew on each set of training rows."""
    transformers, classifier = _parts(model)
    if transformers:
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        # The rows mean nothing until they are transformed, so the task holds only their labels.
        task = classifier.as_task(np.zeros((n_rows, 1)), y, sample_weight, groups)
        rows = _safe_indexing(indexable(X)[0], np.arange(n_rows))  # A copy, for later comparisons.
        given_groups = None if groups is None else np.array(groups)
        prepare = _Transformers(clone(transformers), clone(classifier), rows, given_groups)
        task = replace(task, prepare=prepare)
    else:
        task = classifier.as_task(X, y, sample_weight, groups)
        for name, reason in task.schema.reasons.items():
            if reason == SUBJECT.reason:
                warnings.warn(f"Column {name!r} is left out: {reason}.", stacklevel=3)
    # None means that no request was set, and False or another name declines these weights.
    request = get_routing_for_object(classifier).fit.requests.get("sample_weight")
    return replace(task, fits_weights=request in (None, True))


def transformed(model: Any, X: Any) -> tuple[Classifier, Any]:
    """Return the classifier of a fitted model or pipeline, and the rows as they reach it."""
    transformers, classifier = _parts(model)
    for transformer in transformers:
        X = transformer.transform(X)
    return classifier, X


def fitted(
    model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> tuple[Model, Batch]:
    """Return the fitted model, and the labelled rows as they reach it."""
    classifier, X = transformed(model, X)
    batch = classifier.as_batch(X, y, sample_weight, groups)
    labels_of(batch)  # Raises if y is None.
    return classifier.model_, batch


def _parts(model: Any) -> tuple[list[Any], Classifier]:
    """Return the transformers, and the classifier that follows them."""
    *first, last = _steps(model)
    return [step for step in first if step not in (None, "passthrough")], checked(last)


def _steps(model: Any) -> list[Any]:
    """Return the steps of a pipeline, with those of inner pipelines in their places."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


@dataclass(frozen=True)
class _Transformers:
    """The `prepare` of a pipeline's task, which fits its transformers on each fold's rows."""

    steps: list[Any]
    classifier: Classifier
    X: Any
    groups: Array | None  # As given, since a step's splitter may go by their order.

    def __call__(
        self, _: Schema, batch: Batch, seen: Array, held: Array
    ) -> tuple[Schema, Batch, Batch]:
        """Return the schema of the transformed rows, then those `seen`, then those `held` out."""
        training = batch.take(seen)
        labels = labels_of(training)
        y = labels.classes[labels.codes]
        metadata = {}
        if training.weights is not None:
            metadata["sample_weight"] = training.weights
        if self.groups is not None:
            metadata["groups"] = self.groups[seen]

        X_seen = _safe_indexing(self.X, seen)
        X_held = _safe_indexing(self.X, held)
        for step in clone(self.steps):
            options = _metadata_for(step, metadata)
            if hasattr(step, "fit_transform"):
                X_seen = step.fit_transform(X_seen, y, **options)
            else:
                X_seen = step.fit(X_seen, y, **options).transform(X_seen)
            X_held = step.transform(X_held)
        task = self.classifier.as_task(X_seen, y, None, training.groups)
        tested = read_batch(X_held, task.schema)
        return task.schema, _labelled(task.batch, training), _labelled(tested, batch.take(held))


def _metadata_for(step: Any, metadata: dict[str, Array]) -> dict[str, Array]:
    """Return the weights and groups that a step is fitted with.

    With scikit-learn's metadata routing on, its requests decide. Otherwise a step gets what its
    `fit` names, and the groups if it holds a splitter that needs them, as `RFECV` may.
    """
    if get_config()["enable_metadata_routing"]:
        fitting = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner="evaluate").add(step=step, method_mapping=fitting)
        return dict(router.route_params(caller="fit", params=metadata).step.fit)
    requested = get_routing_for_object(step).consumes("fit", metadata)
    return {
        name: values
        for name, values in metadata.items()
        if name in requested or has_fit_parameter(step, name)
    }


def _labelled(rows: Batch, like: Batch) -> Batch:
    """Return the rows with the labels, weights and groups of another batch."""
    return replace(rows, labels=like.labels, weights=like.weights, groups=like.groups)
