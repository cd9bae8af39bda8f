"""The default classifier."""

import warnings
from dataclasses import fields
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from posteriori.analysis.task import Task
from posteriori.estimators.generative import DensityClassifier
from posteriori.model.learner import Learner
from posteriori.model.rule import DecisionRule
from posteriori.specifications import Tuned
from posteriori.tables.memory import infer_schema
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source
from posteriori.tables.suspects import Watched, suspicions
from posteriori.training.waiting import with_waiting_row

_MOST_SPARSE_COLUMNS = 100_000


class BayesClassifier(DensityClassifier):
    """A generative classifier that tunes itself, for any mix of numbers, categories and text.

    It stacks several models of what each class looks like, with weights chosen on held-out rows.
    A number far beyond the training data is discounted, so the model gives up its certainty there.

    Parameters
    ----------
    covariance : {"auto", "full", "shared", "diagonal"}, default="auto"
        Any other value than "auto" gives a plain Gaussian model of the numeric columns.
    components : "auto" or int, default="auto"
        The most clusters a class. A number also gives a plain Gaussian model.
    numeric, categorical, text : name, position or list of them, default=None
        Columns to take as measurements, as categories, or as free text, whatever they look like.
    missing_values : list, or mapping from column to list, default=None
        Numbers or texts that mean a gap, such as `[-999]`. The model remembers them.
    priors : mapping or array-like of shape (n_classes,), default=None
        By label, or in the order of `classes_`. With None, the classes' shares.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the tuning sample, its folds, clusters and trees.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.
    keep_rows : bool, default=False
        Whether the tuning sample is part of the model: saved, pickled and merged. The model can
        then be tuned again after a restart, and give rows back, but its file holds rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        Each class's total weight.
    priors_ : ndarray of shape (n_classes,)
        The priors in force.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> X = [[size, "north"] for size in (1, 2, 3)] + [[size, "south"] for size in (7, 8, 9)]
    >>> model = BayesClassifier().fit(X, list("aaabbb"))
    >>> model.predict([[2.5, None]]), model.predict_proba([[500, "north"]]).round(2)
    (array(['a'], dtype=object), array([[0.5, 0.5]]))
    """

    _kind = Tuned

    def __init__(
        self,
        *,
        covariance: str = Tuned.covariance,
        components: int | str = Tuned.components,
        numeric: Any = None,
        categorical: Any = None,
        text: Any = None,
        missing_values: Any = None,
        priors: Any = None,
        costs: Any = None,
        random_state: Any = Tuned.random_state,
        half_life: float | None = Tuned.half_life,
        keep_rows: bool = Tuned.keep_rows,
    ) -> None:
        self.covariance = covariance
        self.components = components
        self.numeric = numeric
        self.categorical = categorical
        self.text = text
        self.missing_values = missing_values
        self.priors = priors
        self.costs = costs
        self.random_state = random_state
        self.half_life = half_life
        self.keep_rows = keep_rows

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune the model and learn from these rows alone.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts, of shape (n_samples, n_features)
            The rows. Cells may be missing. A list of strings is one text column.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row twice.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's visits, are held out together in tuning.

        Returns
        -------
        self

        Examples
        --------
        >>> rows = [{"size": size, "side": "ns"[size > 5]} for size in (1, 2, 3, 7, 8, 9)]
        >>> BayesClassifier().fit(rows, list("aaabbb")).predict({"size": 8}).tolist()
        ['b']
        """
        return self._fit(X, y, sample_weight, groups)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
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
        groups : array-like of shape (n_samples,), default=None
            As in `fit`. A group's rows may arrive in different batches.

        Returns
        -------
        self

        Examples
        --------
        >>> model = BayesClassifier()
        >>> for size, label in zip((1, 7, 2, 8, 3, 9), "ababab"):
        ...     model = model.partial_fit({"size": size}, label)
        >>> model.predict({"size": 8}).tolist()
        ['b']
        """
        return self._partial_fit(X, y, classes, sample_weight, groups)

    def as_task(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Task:
        """These parameters with labelled rows, and a warning for any suspect columns.

        This is not part of the public interface.
        """
        task = super().as_task(X, y, sample_weight, groups)
        for notice in suspicions(task.schema, task.batch):
            warnings.warn(notice, stacklevel=4)
        return task

    def _with_row(self, learner: Learner, X: Any, y: Any) -> Learner | None:
        # A change of parameters must take effect at once, or be refused at once.
        model = learner.model
        names = ("covariance", "components", "half_life", "keep_rows")
        if any(getattr(self, name) != getattr(model.specification, name) for name in names):
            return None
        if DecisionRule.of(self.priors, self.costs) != model.rule:
            return None
        return with_waiting_row(learner, X, y)

    def _infer_schema(self, X: Any) -> Schema:
        if issparse(X) and X.shape[-1] > _MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"This sparse table has {X.shape[-1]:,} columns, and BayesClassifier takes up to "
                f"{_MOST_SPARSE_COLUMNS:,}. Use MultinomialNB, ComplementNB or BernoulliNB, which "
                "keep it sparse, or give the text itself."
            )
        return infer_schema(
            X,
            numeric=self.numeric,
            categorical=self.categorical,
            text=self.text,
            missing_values=self.missing_values,
        )

    def _watched(self, source: Source, schema: Schema) -> Source:
        return Watched(source, schema, warnings.warn)

    def _specification(self) -> Tuned:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator | None):
            seed = int(np.random.default_rng(seed).integers(2**31))
        given = {each.name: getattr(self, each.name) for each in fields(Tuned)}
        return Tuned(**given | {"random_state": seed})
