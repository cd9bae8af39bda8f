"""The textbook discrete naive Bayes classifiers."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from posteriori.estimators.base import Classifier, read_only
from posteriori.model.model import Model
from posteriori.model.specification import Specification
from posteriori.specifications import Bernoulli, Categorical, Complement, Discrete, Multinomial
from posteriori.statistics.scatter import MAX_CELLS
from posteriori.tables.batch import Array
from posteriori.tables.memory import infer_schema
from posteriori.tables.schema import Kind, Schema


class _Discrete(Classifier):
    """The parameters and attributes that all four have."""

    def __init__(
        self,
        *,
        alpha: Any = Discrete.alpha,
        force_alpha: bool = Discrete.force_alpha,
        fit_prior: bool = Discrete.fit_prior,
        class_prior: Any = Discrete.class_prior,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.priors = priors
        self.costs = costs
        self.half_life = half_life

    def _infer_schema(self, X: Any) -> Schema:
        return infer_schema(X, every=Kind.NUMERIC)

    @property
    def _block(self) -> Any:
        (block,) = self.model_.blocks  # Every column is of one kind.
        return block

    def _check_complete(self, model: Model) -> None:
        _ = model.priors  # This raises if `class_prior` does not fit the classes.

    @property
    def class_log_prior_(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors_)

    @property
    def feature_log_prob_(self) -> Any:
        tables = self._block.log_probabilities
        if isinstance(tables, list):  # Categorical columns have a table each.
            return [read_only(table) for table in tables]
        return read_only(tables)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On the measurements that scikit-learn tests with.
        return tags


class _Counts(_Discrete):
    """A classifier whose statistics are one table of classes by columns."""

    @property
    def feature_count_(self) -> Array:
        return read_only(self._block.counts)


class MultinomialNB(_Counts):
    """Each class draws words, or other counted events, with its own probabilities.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count. 0 gives maximum likelihood.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), default=None
        scikit-learn's form of `priors`, which it gives way to. It need not sum to 1.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's total count of each column.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of its smoothed share.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithms of `priors_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    priors_ : ndarray of shape (n_classes,)
        The priors in use.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> MultinomialNB(alpha=0).fit([[2, 0], [1, 3]], ["a", "b"]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    _kind: ClassVar[type[Discrete]] = Multinomial

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        tags.input_tags.positive_only = True
        return tags


class ComplementNB(MultinomialNB):
    """Picks the class whose complement fits worst, which suits unbalanced text.

    Only `priors` enter a prediction. As in scikit-learn, the classes' shares, `fit_prior` and
    `class_prior` do not.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count. 0 gives maximum likelihood.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), default=None
        scikit-learn's form of `priors`, which it gives way to. It need not sum to 1.
    norm : bool, default=False
        Scale each class's weights to sum to 1.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's total count of each column.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        What one count adds to a class's score.
    feature_all_ : ndarray of shape (n_features,)
        The total count of each column.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithms of `priors_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    priors_ : ndarray of shape (n_classes,)
        The priors in use.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> ComplementNB().fit([[2, 0], [1, 3]], [0, 1]).predict([[0, 2]])
    array([1])
    """

    _kind = Complement

    def __init__(
        self,
        *,
        alpha: Any = Discrete.alpha,
        force_alpha: bool = Discrete.force_alpha,
        fit_prior: bool = Discrete.fit_prior,
        class_prior: Any = Discrete.class_prior,
        norm: bool = Complement.norm,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            priors=priors,
            costs=costs,
            half_life=half_life,
        )
        self.norm = norm

    @property
    def feature_all_(self) -> Array:
        return self.feature_count_.sum(axis=0)


class BernoulliNB(_Counts):
    """Each column is a yes or a no, at a rate of its own in each class.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to every count. 0 gives maximum likelihood.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), default=None
        scikit-learn's form of `priors`, which it gives way to. It need not sum to 1.
    binarize : float or None, default=0.0
        A cell above this is a yes. With None, cells are 0 or 1 already.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's number of yeses in each column.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of their smoothed rate.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithms of `priors_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    priors_ : ndarray of shape (n_classes,)
        The priors in use.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["a", "b"]).predict_proba([[1, 0]]).round(3)
    array([[0.8, 0.2]])
    """

    _kind = Bernoulli

    def __init__(
        self,
        *,
        alpha: Any = Discrete.alpha,
        force_alpha: bool = Discrete.force_alpha,
        fit_prior: bool = Discrete.fit_prior,
        class_prior: Any = Discrete.class_prior,
        binarize: float | None = Bernoulli.binarize,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            priors=priors,
            costs=costs,
            half_life=half_life,
        )
        self.binarize = binarize


class CategoricalNB(_Discrete):
    """Each column holds levels: strings or numbers. An unknown level counts as missing.

    Parameters
    ----------
    alpha : float, default=1.0
        What is added to every count. 0 gives maximum likelihood.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array-like of shape (n_classes,), default=None
        scikit-learn's form of `priors`, which it gives way to. It need not sum to 1.
    min_categories : int or array-like of shape (n_features,), default=None
        Take the levels to be the codes from 0 to the largest seen, and at least this many. By
        default they are the values seen.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    categories_ : list of ndarray of shape (n_categories,)
        Each column's levels, sorted.
    n_categories_ : ndarray of shape (n_features,)
        How many each has.
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        Each class's number of rows at each level.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        The logarithm of their smoothed share.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithms of `priors_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    priors_ : ndarray of shape (n_classes,)
        The priors in use.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> CategoricalNB().fit([["red"], ["blue"]], ["a", "b"]).predict_proba([["red"]]).round(3)
    array([[0.667, 0.333]])
    """

    _kind = Categorical

    def __init__(
        self,
        *,
        alpha: Any = Discrete.alpha,
        force_alpha: bool = Discrete.force_alpha,
        fit_prior: bool = Discrete.fit_prior,
        class_prior: Any = Discrete.class_prior,
        min_categories: Any = Categorical.min_categories,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            priors=priors,
            costs=costs,
            half_life=half_life,
        )
        self.min_categories = min_categories

    def _infer_schema(self, X: Any) -> Schema:
        if issparse(X) and math.prod(X.shape) > MAX_CELLS:
            raise ValueError(
                "CategoricalNB would make this sparse matrix dense, past the limit of "
                f"{MAX_CELLS:,} cells. Use BernoulliNB for flags, or MultinomialNB for counts."
            )
        return infer_schema(X, every=Kind.CATEGORICAL)

    @property
    def categories_(self) -> list[Array]:
        return [read_only(column.levels) for column in self._block.columns]

    @property
    def category_count_(self) -> list[Array]:
        return [read_only(column.counts) for column in self._block.columns]

    @property
    def n_categories_(self) -> Array:
        return np.array([len(levels) for levels in self.categories_])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags
