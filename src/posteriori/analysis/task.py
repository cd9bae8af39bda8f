"""A way of fitting, together with the labelled rows to try it on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.statistics.counts import tally
from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.memory import read_batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Stream
from posteriori.training import fitting

# A model, and rows that it has not seen.
Fold = tuple[Model, Batch]
# Steps that learn from the rows at some positions. They give those rows, and the rows at other
# positions, as the model is to get them.
Preparation = Callable[[Schema, Batch, Array, Array], tuple[Schema, Batch, Batch]]


@dataclass(frozen=True)
class Task:
    """The labels are coded among all the classes, which only a fold's rows may lack."""

    specification: Specification
    schema: Schema
    rule: DecisionRule
    batch: Batch
    prepare: Preparation | None = None  # What comes before the model in each fold.
    is_sample: bool = False  # Of a larger table, whose class shares the weights restore.
    fits_weights: bool = True  # If not, the weights count only in the figures.

    @staticmethod
    def of(
        specification: Specification,
        schema: Schema,
        rule: DecisionRule,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> "Task":
        task = Task(specification, schema, rule, read_labelled(X, schema, y, sample_weight, groups))
        rule.check(task.classes, task.sizes)
        return task

    @property
    def truth(self) -> Array:
        """(rows,): the position of each row's class."""
        return labels_of(self.batch).codes

    @property
    def classes(self) -> Array:
        return labels_of(self.batch).classes

    @property
    def sizes(self) -> Array:
        return tally(self.truth, None, len(self.classes))[0]

    @property
    def estimated_priors(self) -> Array | None:
        """(classes,): the classes' shares of the rows; None if the priors are not estimated."""
        rule = self.specification.completed(self.rule, len(self.classes))
        if rule.priors is not None or not self.specification.learns_priors:
            return None
        weights = self.batch.weights if self.fits_weights else None
        totals = np.bincount(self.truth, weights, len(self.classes))
        return totals / totals.sum()

    def fit(self, rows: Array | None = None) -> Model:
        """Return a model of these rows, or of all. It has every class, with or without rows."""
        batch = self.batch if rows is None else self.batch.take(rows)
        if not self.fits_weights:
            batch = replace(batch, weights=None)
        model = fitting.fit(self.specification, self.schema, self.rule, Stream.of(batch))
        return model.including(self.classes)

    def prepared(self, seen: Array, held: Array) -> tuple["Task", Batch]:
        """Return the task of the rows `seen`, and the rows `held` as its models read them."""
        if self.prepare is None:
            return replace(self, batch=self.batch.take(seen)), self.batch.take(held)
        schema, training, tested = self.prepare(self.schema, self.batch, seen, held)
        return replace(self, schema=schema, batch=training, prepare=None), tested

    def fold(self, seen: Array, held: Array) -> Fold:
        training, tested = self.prepared(seen, held)
        return training.fit(), tested


def checked(estimator: Any) -> Any:
    """Return the estimator, or raise unless it is one of our classifiers."""
    if not hasattr(estimator, "as_task") or isinstance(estimator, type):
        raise ValueError(
            f"Expected a posteriori classifier, such as BayesClassifier(), not {estimator!r:.80}."
        )
    return estimator


def read_labelled(
    X: Any, schema: Schema, y: Any, sample_weight: Any = None, groups: Any = None
) -> Batch:
    """Return the rows with their labels, among only the classes that occur."""
    if y is None:
        raise ValueError("This needs the rows' labels, but y is None.")
    y = np.ravel(y) if getattr(y, "shape", ())[1:] == (1,) else y
    batch = read_batch(X, schema, y, sample_weight, groups)
    codes, classes = labels_of(batch)
    used = tally(codes, None, len(classes))[0] > 0
    if used.all():
        return batch
    return replace(batch, labels=Labels((used.cumsum() - 1)[codes], classes[used]))


def labels_of(batch: Batch) -> Labels:
    if batch.labels is None:
        raise ValueError("This needs the rows' labels. Give y.")
    return batch.labels


def by_class(truth: Array, random: np.random.Generator | None) -> Array:
    """Return positions of rows, class after class, shuffled within each if `random` is given."""
    order = np.arange(len(truth)) if random is None else random.permutation(len(truth))
    return order[np.argsort(truth[order], kind="stable")]
