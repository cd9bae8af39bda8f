"""What every classifier does."""

import os
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import fields, replace
from threading import Lock
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import column_or_1d, validate_data

from posteriori.analysis.task import Task, read_labelled
from posteriori.estimators import images
from posteriori.estimators.persistence import Persistent
from posteriori.model import prediction, summary
from posteriori.model.classes import chosen_classes
from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.storage.file import save_learner
from posteriori.tables.batch import Array, Batch
from posteriori.tables.inputs.lazy import is_lazy
from posteriori.tables.kinds.screening import as_grouped, screened
from posteriori.tables.known import KnownLevels
from posteriori.tables.memory import encode_labels, names_match, read_batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import distributed, fitting, learning
from posteriori.training.removal import without
from posteriori.training.revising import revised
from posteriori.training.scoring import accuracy
from posteriori.training.waiting import is_overdue

if TYPE_CHECKING:
    from posteriori.analysis.explanation import Explanation

# Kept outside the estimators, so that they can still be copied and pickled.
_LOCKS: "WeakKeyDictionary[Classifier, Lock]" = WeakKeyDictionary()


class Classifier(ClassifierMixin, Persistent):  # type: ignore[misc]
    """X is an array, a sparse matrix, a data frame, or one or more dicts. y is (rows,).

    Every classifier takes `priors`, by label or in the order of `classes_`, with the class shares
    as the default; and `costs[true][predicted]`, which changes `predict` and no probability.
    """

    _kind: ClassVar[type[Specification]]
    _learner: Learner | None = None
    priors: Any
    costs: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts, of shape (n_samples, n_features)
            The rows. Cells may be missing.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row twice.

        Returns
        -------
        self

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> GaussianNB().fit([[1], [3], [6], [8]], list("aabb")).class_count_
        array([2., 2.])
        """
        return self._fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to what was learned.

        If it raises, the model is as it was. Calls from several threads take turns.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
        y : array-like of shape (n_samples,)
            Their labels, or the label itself for a dict.
        classes : array-like, default=None
            Classes to make room for. It is optional, since new ones may arrive at any time.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row twice.

        Returns
        -------
        self

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.partial_fit([[20], [22]], ["c", "c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row, or the cheapest one when there are costs.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
            An image of shape (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        labels : ndarray of shape (n_samples,)

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.predict([[4], [5]]).tolist()
        ['a', 'b']
        """
        return self._classify(_labels, X)

    def predict_proba(self, X: Any) -> Array:
        """The posterior probability of each class.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
            An image of shape (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.predict_proba([[4]]).round(3)
        array([[0.924, 0.076]])
        """
        return self._classify(prediction.posteriors, X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the posterior probabilities, accurate however small those are.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
            An image of shape (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.predict_log_proba([[1000]])[:, 0].round(1)
        array([-4977.5])
        """
        return self._classify(prediction.log_posteriors, X)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Log prior plus log-likelihood: the posteriors before they are normalised.

        For `BayesClassifier` the likelihood is its tuned score, which is not a density.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
            An image of shape (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        joint : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.predict_joint_log_proba([[4]]).round(2)
        array([[-3.61, -6.11]])
        """
        return self._apply(_joint, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row twice.

        Returns
        -------
        accuracy : float

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.score([[4], [5]], ["a", "a"])
        0.5
        """
        model = self.model_
        self._check_columns(X, model.schema)
        return accuracy(model, self._source(X, model.schema, y, sample_weight, known=model.known))

    def explain(self, X: Any) -> "Explanation":
        """Bayes' rule for each row, and what each column contributed.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row.

        Returns
        -------
        Explanation
            It prints as a table, and its attributes hold the figures.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.explain([[4]]).contributions
        array([[2.5]])
        """
        from posteriori.analysis.explanation import explain

        return explain(self.model_, self.as_batch(X))

    def merge(self, other: "Classifier") -> Self:
        """Combine what two models learned, as from separate sites.

        For textbook models of complete rows, the result equals one fit on all the rows.

        Parameters
        ----------
        other : Classifier
            A fitted model of the same type and columns. Its classes may differ.

        Returns
        -------
        Classifier
            A new model. Neither of these changes.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> other = GaussianNB().fit([[4], [8]], ["a", "a"])
        >>> model.merge(other).means_
        array([[4.],
               [7.]])
        """
        if not isinstance(other, Classifier):
            raise ValueError(f"Only posteriori models can be merged, not a {type(other).__name__}.")
        return copy(self)._adopt(learning.merge(self._fitted, other._fitted))

    def without(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take rows out again.

        A textbook model of complete rows becomes the fit without them. `BayesClassifier` is fitted
        again on the rest of its sample of rows, so it needs `keep_rows` or an unbroken stream.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows that were learned, of shape (n_samples, n_features).
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that they were learned with.

        Returns
        -------
        Classifier
            A new model. This one does not change.

        Raises
        ------
        ValueError
            If that would take out more than was added, the model has a `half_life`, or it needs
            a sample of rows that it does not have.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [50], [6], [8]], list("aaabb"))
        >>> model.without([[50]], ["a"]).means_.round(9)
        array([[2.],
               [7.]])
        """
        schema = self.model_.schema
        self._check_columns(X, schema)
        return copy(self)._adopt(without(self._fitted, self._source(X, schema, y, sample_weight)))

    def with_classes(self, classes: Any) -> Self:
        """Keep only some classes, or rename some, without refitting.

        Priors that were given keep their ratios. A shared covariance stays that of all classes.

        Parameters
        ----------
        classes : list or mapping
            The labels to keep, or `{old label: new label}` for those to rename.

        Returns
        -------
        Classifier
            A new model. This one does not change.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8], [20], [22]], list("aabbcc"))
        >>> model.with_classes(["a", "c"]).with_classes({"a": "low"}).classes_.tolist()
        ['c', 'low']
        """
        learner = self._fitted
        learner = learning.with_classes(learner, *chosen_classes(learner.model, classes))
        before, after = self.model_.parameters, learner.model.parameters
        changed = {name: value for name, value in after.items() if value is not before[name]}
        return copy(self)._adopt(learner).set_params(**changed)  # type: ignore[no-any-return]

    def with_priors(self, priors: Any) -> Self:
        """Change the priors, without refitting.

        Parameters
        ----------
        priors : mapping, array-like of shape (n_classes,) or None
            By label, or in the order of `classes_`. With None, the classes' shares.

        Returns
        -------
        Classifier
            A new model. This one does not change.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.with_priors({"a": 0.01, "b": 0.99}).predict([[4]]).tolist()
        ['b']
        """
        return self._with_rule(
            replace(self.model_.rule, priors=DecisionRule.of(priors).priors), priors=priors
        )

    def with_costs(self, costs: Any) -> Self:
        """Make `predict` choose the class of least expected cost. No probability changes.

        Parameters
        ----------
        costs : mapping, array-like of shape (n_classes, n_classes) or None
            `costs[true][predicted]`. With None, all mistakes cost the same.

        Returns
        -------
        Classifier
            A new model. This one does not change.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.with_costs([[0, 1], [20, 0]]).predict([[4]]).tolist()
        ['b']
        """
        return self._with_rule(
            replace(self.model_.rule, costs=DecisionRule.of(None, costs).costs), costs=costs
        )

    def summary(self) -> str:
        """What was learned, and how, in plain words.

        Returns
        -------
        text : str
            Several paragraphs, to print.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> "4 rows" in model.summary()
        True
        """
        return summary.summary(self._fitted.model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `posteriori.load` and the command line read.

        Parameters
        ----------
        path : str or path-like
            Where to save it. A file there is replaced only once the new one is whole.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.save("model.bayes")
        """
        save_learner(learning.joined(self._fitted), path)

    def to_onnx(
        self, path: str | os.PathLike[str], typicality: bool = False, dtype: Any = "float64"
    ) -> None:
        """Write an ONNX graph with outputs `label` and `probabilities`. Needs the onnx extra.

        Parameters
        ----------
        path : str or path-like
            Where to save it. If the model cannot be exported, as with a text column, a
            `ValueError` is raised and the file stays as it was.
        typicality : bool, default=False
            Whether to add a third output, `typicality`, of shape (n_samples,). Models of counts
            have none.
        dtype : {"float64", "float32"}, default="float64"
            The type of the graph's numeric inputs. Its arithmetic and outputs are always float64.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1.0], [2.0], [7.0], [9.0]], list("aabb"))
        >>> model.to_onnx("model.onnx", typicality=True)  # doctest: +SKIP
        """
        from posteriori.export import write_onnx

        write_onnx(self._fitted.model, path, typicality, dtype)

    def as_batch(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Batch:
        """Rows as the fitted model reads them, for the functions that analyse and draw it.

        This is not part of the public interface.
        """
        model = self.model_
        self._check_columns(X, model.schema)
        if y is None:
            return read_batch(X, model.schema, None, sample_weight, groups, known=model.known)
        batch = model.known.align(read_labelled(X, model.schema, y, sample_weight, groups))
        model.known.warn(batch.categorical)
        return batch

    def as_task(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Task:
        """These parameters with labelled rows, for the functions that refit them.

        This is not part of the public interface.
        """
        rule = DecisionRule.of(self.priors, self.costs)
        schema = self._judged_schema(X, y, groups)
        return Task.of(self._specification(), schema, rule, X, y, sample_weight, groups)

    @property
    def model_(self) -> Model:
        """The fitted statistics and settings. Their layout is not part of the public interface."""
        return self._latest.model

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
            self._learner = learner = self._caught_up(self._latest)
        return learner

    def _catch_up(self) -> None:
        with self._lock:
            self._learner = self._learner and self._caught_up(self._learner)

    @property
    def classes_(self) -> Array:
        return read_only(self.model_.classes)

    @property
    def class_count_(self) -> Array:
        return read_only(self._latest.class_weights)

    @property
    def priors_(self) -> Array:
        return read_only(self.model_.priors)

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.schema.given_names)

    @property
    def feature_names_in_(self) -> Array:
        if not self.model_.schema.named:
            raise AttributeError("This model was fitted without column names.")
        return np.array(self.model_.schema.given_names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        """shap sets None on a copy, to pass it plain arrays."""
        if names is not None:
            raise AttributeError("feature_names_in_ can only be set to None, to forget the names.")
        model = replace(self._fitted.model, schema=replace(self.model_.schema, named=False))
        self._learner = replace(self._fitted, model=model)

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        specification, rule = self._specification(), DecisionRule.of(self.priors, self.costs)
        schema = self._first_schema(X, y, groups)
        source = self._watched(self._source(X, schema, y, sample_weight, groups), schema)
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
        with self._lock:
            is_usual = classes is None and sample_weight is None and groups is None
            if self._learner and is_usual and (learner := self._with_row(self._learner, X, y)):
                if learner.waiting and is_overdue(learner):
                    learner = self._caught_up(learner)
                return self._adopt(learner)
            before = self._learner and self._caught_up(self._learner)
            specification, rule = self._specification(), DecisionRule.of(self.priors, self.costs)
            declared = None if classes is None else encode_labels(classes)
            if before:
                self._check_columns(X, before.model.schema)
                before = replace(before, model=before.model.respecified(specification, rule))
                learner = self._with_batch(before, X, y, sample_weight, groups)
            else:
                schema = self._first_schema(X, y, groups, is_stream=True)
                source = self._source(X, schema, y, sample_weight, groups)
                learner = learning.start(specification, schema, rule, source)
            if declared:
                used = declared.classes[np.unique(declared.codes)]
                learner = replace(learner, model=learner.model.including(used))
            if rule.priors is not None or rule.costs is not None:
                _ = learner.model.priors, learner.model.costs  # These raise if they miss a class.
            return self._adopt(learner)

    def _with_batch(
        self, learner: Learner, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Learner:
        if not is_lazy(X):
            learner = revised(learner, X, self._infer_schema)
        source = self._source(X, learner.model.schema, y, sample_weight, groups)
        return learning.learn(learner, source)

    def _with_row(self, learner: Learner, X: Any, y: Any) -> Learner | None:
        """Return it with one more row, if there is a shortcut to that."""
        return None

    def _caught_up(self, learner: Learner) -> Learner:
        """Return it with its waiting rows learned."""
        if not learner.waiting:
            return learner
        records, positions = map(list, zip(*learner.waiting, strict=True))
        labels = learner.model.classes[positions]
        return self._with_batch(replace(learner, waiting=()), records, labels)

    @property
    def _lock(self) -> Lock:
        return _LOCKS.get(self) or _LOCKS.setdefault(self, Lock())

    def _infer_schema(self, X: Any) -> Schema:
        raise NotImplementedError

    def _judged_schema(self, X: Any, y: Any, groups: Any, is_stream: bool = False) -> Schema:
        """Return the kinds of the columns, less those that the labels show to be unsafe."""
        schema = distributed.inspect(self._infer_schema, X) if is_lazy(X) else self._infer_schema(X)
        schema = screened(schema, lambda some: self._source(X, some, y, None), is_stream)
        return schema if groups is None else as_grouped(schema)

    def _watched(self, source: Source, schema: Schema) -> Source:
        """Return the rows for `fit`. A classifier may have them checked for suspect columns."""
        return source

    def _first_schema(self, X: Any, y: Any, groups: Any, is_stream: bool = False) -> Schema:
        schema = self._judged_schema(X, y, groups, is_stream)
        for name, reason in schema.reasons.items():
            warnings.warn(f"Column {name!r} is left out: {reason}.", stacklevel=4)
        return schema

    def _check_complete(self, model: Model) -> None:
        """Raise if a parameter does not suit the model, now that all its classes are known."""

    def _specification(self) -> Specification:
        return self._kind(**{each.name: getattr(self, each.name) for each in fields(self._kind)})

    def _source(
        self,
        X: Any,
        schema: Schema,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        known: KnownLevels | None = None,
    ) -> Source:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if is_lazy(X):
            return distributed.source_of(X, schema, y, sample_weight, groups, known)
        for name, column in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
            if is_lazy(column):
                distributed.check_beside_local(column, name)
        if len(getattr(y, "shape", ())) == 2 or (isinstance(y, list) and np.ndim(y[:1]) == 2):
            y = column_or_1d(y, warn=True)
        return Stream.of(read_batch(X, schema, y, sample_weight, groups, known=known))

    def _adopt(self, learner: Learner) -> Self:
        self._learner = learner
        return self

    def _with_rule(self, rule: DecisionRule, **parameter: Any) -> Self:
        changed: Self = copy(self).set_params(**parameter)
        changed._learner = replace(self._fitted, model=self._fitted.model.with_rule(rule))
        return changed

    def _check_columns(self, X: Any, schema: Schema) -> None:
        """scikit-learn's rule: the same names in the same order. Usual cases skip its cost."""
        if type(X) is not np.ndarray and is_lazy(X):
            X = distributed.outline(X)
        if type(X) is not np.ndarray and names_match(X, schema):
            return
        shape = getattr(X, "shape", ())
        if schema.named or type(X) is not np.ndarray or shape[1:] != (len(schema.names),):
            # A table with timestamps may have either of two widths, which reading it checks.
            check_width = len(shape) == 2 and not schema.time_parts
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=check_width)

    def _classify(self, function: Callable[[Model, Batch | Array], Array], X: Any) -> Array:
        model = self._learner and self._learner.model
        if model and (rows := prediction.few_numbers(model, X)) is not None:
            return function(model, rows)
        return self._apply(function, X)

    def _apply(self, function: Callable[[Model, Batch], Array], X: Any) -> Array:
        if images.is_image(X):
            return images.apply_to_image(function, self.model_, X, gives_labels=function is _labels)
        if is_lazy(X):
            self._check_columns(X, self.model_.schema)
            return distributed.apply_lazily(function, self.model_, X)
        return function(self.model_, self.as_batch(X))


def read_only(array: Array) -> Array:
    """A view for users, since writing to statistics would not reach what is derived from them."""
    view = array.view()
    view.flags.writeable = False
    return view


def _labels(model: Model, batch: Batch | Array) -> Array:
    return model.classes.take(prediction.decisions(model, batch))


def _joint(model: Model, batch: Batch) -> Array:
    joint = prediction.log_likelihoods(model, batch)
    joint += model.log_priors
    return joint
