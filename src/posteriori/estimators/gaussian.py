"""The textbook Gaussian classifiers."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from posteriori.estimators.generative import DensityClassifier
from posteriori.model import discriminants
from posteriori.model.discriminants import gaussian_block
from posteriori.model.learner import Learner
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.specifications import Linear, Naive, Quadratic
from posteriori.tables.batch import Array
from posteriori.tables.memory import holds_only_numbers, infer_schema
from posteriori.tables.schema import Kind, Schema
from posteriori.training.shortcut import with_row

_MAX_LISTED_WIDTH = 100  # Of a model whose matrices `dir` lists.
_NO_RULE = DecisionRule()


class _Gaussian(DensityClassifier):
    """What QDA, LDA and Gaussian naive Bayes share. Columns that are not numeric are naive."""

    def _infer_schema(self, X: Any) -> Schema:
        return infer_schema(X, every=Kind.NUMERIC if holds_only_numbers(X) else None)

    def _with_row(self, learner: Learner, X: Any, y: Any) -> Learner | None:
        model = learner.model
        # The shortcut neither fades rows nor checks priors and costs.
        if model.specification.half_life or model.rule != _NO_RULE:
            return None
        if self.priors is not None or self.costs is not None:
            return None
        # Nor does it apply a parameter that has been set since the model was fitted.
        is_unchanged = vars(model.specification).items() <= vars(self).items()
        return with_row(learner, X, y) if is_unchanged else None

    @property
    def means_(self) -> Array:
        return gaussian_block(self.model_).means


class _Discriminant(_Gaussian):
    """What QDA and LDA share, with the parameters that scikit-learn's programs pass."""

    _matrices: ClassVar[tuple[str, ...]] = ("covariance_",)
    _solvers: ClassVar[tuple[str, ...]] = ("svd", "lsqr", "eigen")
    solver: str
    covariance_estimator: Any

    def __dir__(self) -> list[str]:
        """List the attributes, without a wide model's matrices, since notebooks evaluate all."""
        names = set(object.__dir__(self))
        if self.__sklearn_is_fitted__() and self.n_features_in_ > _MAX_LISTED_WIDTH:
            names -= set(self._matrices)
        return [name for name in names if hasattr(self, name)]

    def decision_function(self, X: Any) -> Array:
        """Log posteriors, up to a constant for each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes)
            For two classes, of shape (n_samples,): the log odds of the second.

        Examples
        --------
        >>> model = LinearDiscriminantAnalysis().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.decision_function([[4]]).round(3)
        array([-2.5])
        """
        return self._apply(discriminants.decision_scores, X)

    def mahalanobis(self, X: Any) -> Array:
        """How far each row lies from each class's mean, over its observed cells.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_classes)
            Squared, as in R and scikit-learn.

        Examples
        --------
        >>> model = LinearDiscriminantAnalysis().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.mahalanobis([[4]]).round(3)
        array([[4., 9.]])
        """
        return self._apply(discriminants.mahalanobis, X)

    def _specification(self) -> Specification:
        if self.solver not in self._solvers:
            raise ValueError(f"solver must be one of {self._solvers}, not {self.solver!r}.")
        if self.covariance_estimator is not None:
            raise ValueError(
                'covariance_estimator is not supported. Use shrinkage="auto" for LedoitWolf or '
                "OAS, a number as shrinkage for ShrunkCovariance, and BayesClassifier for "
                "MinCovDet."
            )
        return super()._specification()


class QuadraticDiscriminantAnalysis(_Discriminant):
    """A Gaussian for each class, with its own full covariance.

    A covariance is pooled, then shrunk, then regularised. Columns that are not numeric are
    modelled by naive Bayes.

    Parameters
    ----------
    pooling : float from 0 to 1, default=0.0
        How far to blend each covariance with the one pooled over all classes.
    shrinkage : float from 0 to 1 or "auto", default=None
        How far to pull the covariance toward its own diagonal. "auto" estimates that from the
        data, and suits tables with few rows for their columns.
    reg_param : float from 0 to 1, default=0.0
        How far to pull each covariance toward the identity, which depends on the columns' units.
    unbiased : bool, default=False
        Divide scatter by n - 1, as R does, instead of by n.
    solver : {"svd", "eigen"}, default="svd"
        Accepted for scikit-learn's programs. There is one exact method.
    store_covariance : bool, default=False
        Likewise. `covariance_` is always there.
    tol : float, default=1e-4
        Likewise. Rank is judged on correlations, so that units do not matter.
    covariance_estimator : None
        Anything else is refused, since it could not be updated or merged. Use `shrinkage`.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
        The class means. This and the other arrays cover the numeric columns.
    covariance_ : ndarray of shape (n_classes, n_features, n_features)
        The covariances in use.
    scalings_ : ndarray of shape (n_classes, n_features)
        Their eigenvalues, largest first.
    rotations_ : ndarray of shape (n_classes, n_features, n_features)
        Their eigenvectors, as columns.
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
    >>> X, y = [[1.0], [2.0], [3.0], [6.0], [8.0], [10.0]], list("aaabbb")
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict_proba([[4.0]]).round(3)
    array([[0.667, 0.333]])
    """

    _kind = Quadratic
    _matrices = ("covariance_", "rotations_", "scalings_")
    _solvers = ("svd", "eigen")

    def __init__(
        self,
        *,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
        shrinkage: float | str | None = Quadratic.shrinkage,
        pooling: float = Quadratic.pooling,
        reg_param: float = Quadratic.reg_param,
        unbiased: bool = Quadratic.unbiased,
        solver: str = "svd",
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
    ) -> None:
        self.priors = priors
        self.costs = costs
        self.half_life = half_life
        self.shrinkage = shrinkage
        self.pooling = pooling
        self.reg_param = reg_param
        self.unbiased = unbiased
        self.solver = solver
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @property
    def covariance_(self) -> Array:
        return gaussian_block(self.model_).covariances()

    @property
    def scalings_(self) -> Array:
        return np.linalg.eigvalsh(self.covariance_)[:, ::-1]

    @property
    def rotations_(self) -> Array:
        return np.linalg.eigh(self.covariance_).eigenvectors[:, :, ::-1]


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    _Discriminant,
):
    """A Gaussian for each class, with one covariance shared by all.

    Columns that are not numeric are modelled by naive Bayes.

    Parameters
    ----------
    shrinkage : float from 0 to 1 or "auto", default=None
        How far to pull the covariance toward its own diagonal. "auto" estimates that from the
        data, and suits tables with few rows for their columns.
    n_components : int, default=None
        The most columns that `transform` returns. It changes no prediction.
    unbiased : bool, default=False
        Divide scatter by n - n_classes, as R does, instead of by n.
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Accepted for scikit-learn's programs. There is one exact method.
    store_covariance : bool, default=False
        Likewise. `covariance_` is always there.
    tol : float, default=1e-4
        Likewise. Rank is judged on correlations, so that units do not matter.
    covariance_estimator : None
        Anything else is refused, since it could not be updated or merged. Use `shrinkage`.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
        The class means. This and the other arrays cover the numeric columns.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance in use.
    coef_ : ndarray of shape (n_classes, n_features)
        The slopes of `decision_function`. For two classes, one row: the second against the first.
    intercept_ : ndarray of shape (n_classes,)
        Its constants, likewise.
    xbar_ : ndarray of shape (n_features,)
        The prior-weighted mean, which `transform` sends to zero.
    scalings_ : ndarray of shape (n_features, n_directions)
        The directions along which the class means differ, most telling first.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each one's share of the variance between classes.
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
    >>> X, y = [[1.0], [2.0], [3.0], [6.0], [7.0], [8.0]], list("aaabbb")
    >>> LinearDiscriminantAnalysis().fit(X, y).coef_.round(3)
    array([[7.5]])
    """

    _kind = Linear

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = Linear.shrinkage,
        priors: Any = None,
        n_components: int | None = Linear.n_components,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
        unbiased: bool = Linear.unbiased,
    ) -> None:
        self.priors = priors
        self.costs = costs
        self.half_life = half_life
        self.shrinkage = shrinkage
        self.n_components = n_components
        self.unbiased = unbiased
        self.solver = solver
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    def transform(self, X: Any) -> Array:
        """Fisher's coordinates, `(X - xbar_) @ scalings_`, in which each class has unit variance.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            A missing cell takes its expected value.

        Examples
        --------
        >>> model = LinearDiscriminantAnalysis().fit([[1], [3], [6], [8]], list("aabb"))
        >>> abs(model.transform([[6.5]])).round(3)
        array([[2.]])
        """
        project = partial(discriminants.coordinates, count=self._n_features_out)
        return self._apply(project, X)

    @property
    def covariance_(self) -> Array:
        return gaussian_block(self.model_).covariances()[0]

    @property
    def coef_(self) -> Array:
        slopes, _ = discriminants.coefficients(self.model_)
        return slopes

    @property
    def intercept_(self) -> Array:
        _, intercepts = discriminants.coefficients(self.model_)
        return intercepts

    @property
    def xbar_(self) -> Array:
        return self.priors_ @ self.means_

    @property
    def scalings_(self) -> Array:
        return discriminants.directions(self.model_).T

    @property
    def explained_variance_ratio_(self) -> Array:
        return discriminants.explained_shares(self.model_)[: self._n_features_out]

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` returns, which scikit-learn's mixin names."""
        wanted = self.model_.specification.parameters["n_components"]
        return len(discriminants.explained_shares(self.model_)[:wanted])

    def _check_complete(self, model: Model) -> None:
        most = min(len(model.classes) - 1, len(model.schema.positions(Kind.NUMERIC)))
        if self.n_components and self.n_components > most:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1), "
                f"which is {most} with {len(model.classes)} class(es)."
            )


class GaussianNB(_Gaussian):
    """A Gaussian for each class, with its own variances and no correlations.

    Columns that are not numeric are modelled by their levels' or words' frequencies.

    Parameters
    ----------
    var_smoothing : float, default=0.0
        The share of the largest column's variance that is added to every variance. It depends on
        the columns' units. Without it, only a variance of zero gets a floor.
    unbiased : bool, default=False
        Divide scatter by n - 1, as R does, instead of by n.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in the order of `classes_`. By default, the
        classes' shares of the rows.
    costs : mapping or array-like of shape (n_classes, n_classes), default=None
        `costs[true][predicted]`. It changes `predict`, and no probability.
    half_life : float, default=None
        The number of rows after which a row counts half. With None, rows never fade.

    Attributes
    ----------
    means_, theta_ : ndarray of shape (n_classes, n_features)
        The class means. This and the other arrays cover the numeric columns.
    var_ : ndarray of shape (n_classes, n_features)
        The variances in use.
    epsilon_ : float
        What `var_smoothing` added to them.
    class_prior_ : ndarray of shape (n_classes,)
        scikit-learn's name for `priors_`.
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
    >>> X, y = [[1.0], [3.0], [6.0], [10.0]], list("aabb")
    >>> GaussianNB().fit(X, y).var_
    array([[1.],
           [4.]])
    """

    _kind = Naive

    def __init__(
        self,
        *,
        priors: Any = None,
        costs: Any = None,
        half_life: float | None = Specification.half_life,
        var_smoothing: float = Naive.var_smoothing,
        unbiased: bool = Naive.unbiased,
    ) -> None:
        self.priors = priors
        self.costs = costs
        self.half_life = half_life
        self.var_smoothing = var_smoothing
        self.unbiased = unbiased

    @property
    def theta_(self) -> Array:
        return self.means_

    @property
    def class_prior_(self) -> Array:
        return self.priors_

    @property
    def var_(self) -> Array:
        return gaussian_block(self.model_).variances()

    @property
    def epsilon_(self) -> float:
        block = gaussian_block(self.model_)
        return block.smoothing.epsilon(block.moments)
