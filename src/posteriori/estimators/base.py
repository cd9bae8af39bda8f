"""The public methods of every classifier. `trainable.py` has the steps of learning."""

import os
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from posteriori.analysis.task import Task, read_labelled
from posteriori.estimators import images
from posteriori.estimators.inputs import check_columns, labelled_source
from posteriori.estimators.trainable import Trainable
from posteriori.model import prediction, summary
from posteriori.model.classes import chosen_classes
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.storage.file import save_learner
from posteriori.tables.batch import Array, Batch
from posteriori.tables.inputs.lazy import is_lazy
from posteriori.tables.memory import read_batch
from posteriori.training import distributed, learning
from posteriori.training.removal import without
from posteriori.training.scoring import accuracy

if TYPE_CHECKING:
    from posteriori.analysis.explanation import Explanation


class Classifier(ClassifierMixin, Trainable):  # type: ignore[misc]
    """X is an array, a sparse matrix, a data frame, or one or more dicts. y is (rows,).

    Every classifier takes `priors`, by label or in the order of `classes_`, with the class shares
    as the default; and `costs[true][predicted]`, which changes `predict` and no probability.
    """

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
        check_columns(self, X, model.schema)
        source = labelled_source(self, X, model.schema, y, sample_weight, known=model.known)
        return accuracy(model, source)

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
        check_columns(self, X, schema)
        learner = without(self._fitted, labelled_source(self, X, schema, y, sample_weight))
        return copy(self)._adopt(learner)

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
        kept, labels = chosen_classes(learner.model, classes)
        learner = learning.with_classes(learner, kept, labels)
        # Parameters that are given by class, such as priors, must follow.
        before = self.model_.parameters
        after = learner.model.parameters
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
        rule = replace(self.model_.rule, priors=DecisionRule.of(priors=priors).priors)
        return self._with_rule(rule, priors=priors)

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
        rule = replace(self.model_.rule, costs=DecisionRule.of(costs=costs).costs)
        return self._with_rule(rule, costs=costs)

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
        """Return rows as the fitted model reads them, for the functions that analyse and draw it.

        This is not part of the public interface.
        """
        model = self.model_
        check_columns(self, X, model.schema)
        if y is None:
            return read_batch(X, model.schema, None, sample_weight, groups, known=model.known)
        batch = model.known.align(read_labelled(X, model.schema, y, sample_weight, groups))
        model.known.warn(batch.categorical)
        return batch

    def as_task(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Task:
        """Return these parameters with labelled rows, for the functions that refit them.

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
        """Forget the names. shap does this to a copy, so as to pass it plain arrays."""
        if names is not None:
            raise AttributeError("feature_names_in_ can only be set to None, to forget the names.")
        model = replace(self._fitted.model, schema=replace(self.model_.schema, named=False))
        self._learner = replace(self._fitted, model=model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _with_rule(self, rule: DecisionRule, **parameter: Any) -> Self:
        """Return a copy with this rule, and with the parameter that the rule came from."""
        changed: Self = copy(self).set_params(**parameter)
        learner = self._fitted
        return changed._adopt(replace(learner, model=learner.model.with_rule(rule)))

    def _classify(self, function: Callable[[Model, Batch | Array], Array], X: Any) -> Array:
        """Return `_apply` of a function that can also take a few numbers without a batch."""
        if learner := self._learner:
            rows = prediction.few_numbers(learner.model, X)
            if rows is not None:
                return function(learner.model, rows)
        return self._apply(function, X)

    def _apply(self, function: Callable[[Model, Batch], Array], X: Any) -> Array:
        """Return the function of the model and X, a table, an image or a Dask collection."""
        if images.is_image(X):
            return images.apply_to_image(function, self.model_, X, gives_labels=function is _labels)
        if is_lazy(X):
            check_columns(self, X, self.model_.schema)
            return distributed.apply_lazily(function, self.model_, X)
        return function(self.model_, self.as_batch(X))


def read_only(array: Array) -> Array:
    """Return a view for users, since writing to statistics would not reach what they derive."""
    view = array.view()
    view.flags.writeable = False
    return view


def _labels(model: Model, batch: Batch | Array) -> Array:
    """Return the label that is decided on for each row."""
    return model.classes.take(prediction.decisions(model, batch))


def _joint(model: Model, batch: Batch) -> Array:
    """Return the (rows, classes) log priors plus log-likelihoods."""
    joint = prediction.log_likelihoods(model, batch)
    joint += model.log_priors
    return joint
