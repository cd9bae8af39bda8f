"""How an estimator learns, and how it holds what it has learned."""

import warnings
from dataclasses import fields, replace
from threading import Lock
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.exceptions import NotFittedError

from posteriori.estimators.inputs import check_columns, labelled_source
from posteriori.estimators.persistence import Persistent
from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.tables.inputs.lazy import is_lazy
from posteriori.tables.kinds.screening import as_grouped, screened
from posteriori.tables.memory import encode_labels
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source
from posteriori.training import distributed, fitting, learning
from posteriori.training.revising import revised
from posteriori.training.waiting import is_overdue

# Kept outside the estimators, so that they can still be copied and pickled.
_LOCKS: "WeakKeyDictionary[Trainable, Lock]" = WeakKeyDictionary()


class Trainable(Persistent):
    """An estimator whose whole state is one immutable `Learner`.

    Learning makes a new learner and adopts it last. So an error leaves the old one in place, and
    a prediction on another thread never sees half an update.
    """

    _kind: ClassVar[type[Specification]]
    _learner: Learner | None = None
    priors: Any
    costs: Any

    # What each kind of classifier supplies. Only the first has no default.

    def _infer_schema(self, X: Any) -> Schema:
        """Return the names and kinds of the columns, judged without the labels."""
        raise NotImplementedError

    def _specification(self) -> Specification:
        """Return the estimator's parameters, checked."""
        return self._kind(**{each.name: getattr(self, each.name) for each in fields(self._kind)})

    def _watched(self, source: Source, schema: Schema) -> Source:
        """Return the rows for `fit`. A classifier may have them checked for suspect columns."""
        return source

    def _check_complete(self, model: Model) -> None:
        """Raise if a parameter does not suit the model, now that all its classes are known."""

    def _with_row(self, learner: Learner, X: Any, y: Any) -> Learner | None:
        """Return the learner with one more row, if there is a shortcut to that."""
        return None

    # Learning.

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        """Learn from these rows alone."""
        specification = self._specification()
        rule = DecisionRule.of(self.priors, self.costs)
        schema = self._first_schema(X, y, groups)
        source = self._watched(labelled_source(self, X, schema, y, sample_weight, groups), schema)
        if specification.keeps_rows:
            learner = learning.start(specification, schema, rule, source)
        else:
            learner = Learner(fitting.fit(specification, schema, rule, source))
        model = learner.model
        rule.check(model.classes, model.weights)
        self._check_complete(model)
        for message in model.warnings():
            warnings.warn(message, stacklevel=3)
        return self._adopt(learner)

    def _partial_fit(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, groups: Any = None
    ) -> Self:
        """Add these rows to what was learned, under the parameters as they are now."""
        with self._lock:
            is_bare = classes is None and sample_weight is None and groups is None
            if is_bare and (learner := self._by_shortcut(X, y)):
                return self._adopt(learner)

            before = self._caught_up(self._learner) if self._learner else None
            specification = self._specification()
            rule = DecisionRule.of(self.priors, self.costs)
            declared = None if classes is None else encode_labels(classes)
            if before:
                check_columns(self, X, before.model.schema)
                before = replace(before, model=before.model.respecified(specification, rule))
                learner = self._with_batch(before, X, y, sample_weight, groups)
            else:
                schema = self._first_schema(X, y, groups, is_stream=True)
                source = labelled_source(self, X, schema, y, sample_weight, groups)
                learner = learning.start(specification, schema, rule, source)

            if declared:
                used = declared.classes[np.unique(declared.codes)]
                learner = replace(learner, model=learner.model.including(used))
            if rule.priors is not None or rule.costs is not None:
                _ = learner.model.priors, learner.model.costs  # These raise if they miss a class.
            return self._adopt(learner)

    def _by_shortcut(self, X: Any, y: Any) -> Learner | None:
        """Return the learner with a single plain row added, or None if there is no shortcut."""
        if self._learner is None:
            return None
        learner = self._with_row(self._learner, X, y)
        if learner and learner.waiting and is_overdue(learner):
            return self._caught_up(learner)
        return learner

    def _with_batch(
        self, learner: Learner, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Learner:
        """Return the learner with these rows added. They may change the kinds of its columns."""
        if not is_lazy(X):
            learner = revised(learner, X, self._infer_schema)
        source = labelled_source(self, X, learner.model.schema, y, sample_weight, groups)
        return learning.learn(learner, source)

    def _caught_up(self, learner: Learner) -> Learner:
        """Return the learner with its waiting rows learned."""
        if not learner.waiting:
            return learner
        records = [row.record for row in learner.waiting]
        labels = learner.model.classes[[row.position for row in learner.waiting]]
        return self._with_batch(replace(learner, waiting=()), records, labels)

    def _judged_schema(self, X: Any, y: Any, groups: Any, is_stream: bool = False) -> Schema:
        """Return the kinds of the columns, less those that the labels show to be unsafe."""
        schema = distributed.inspect(self._infer_schema, X) if is_lazy(X) else self._infer_schema(X)
        schema = screened(schema, lambda some: labelled_source(self, X, some, y), is_stream)
        return schema if groups is None else as_grouped(schema)

    def _first_schema(self, X: Any, y: Any, groups: Any, is_stream: bool = False) -> Schema:
        """Return the schema of a new model, with a warning for each column that is left out."""
        schema = self._judged_schema(X, y, groups, is_stream)
        for name, reason in schema.reasons.items():
            warnings.warn(f"Column {name!r} is left out: {reason}.", stacklevel=4)
        return schema

    # What was learned.

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    def _adopt(self, learner: Learner) -> Self:
        """Make this the estimator's state, and return the estimator."""
        self._learner = learner
        return self

    @property
    def _latest(self) -> Learner:
        """The learner, in which some rows may still be waiting."""
        if self._learner is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._learner

    @property
    def _fitted(self) -> Learner:
        """The learner, once no row is waiting."""
        with self._lock:
            learner = self._caught_up(self._latest)
            self._learner = learner
        return learner

    def _catch_up(self) -> None:
        with self._lock:
            self._learner = self._caught_up(self._learner) if self._learner else None

    @property
    def _lock(self) -> Lock:
        """What a thread holds while it changes `_learner` from its present value."""
        return _LOCKS.get(self) or _LOCKS.setdefault(self, Lock())
