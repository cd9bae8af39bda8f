"""Questions to ask of an estimator, or of a labelled table."""

import warnings
from typing import Any

import numpy as np

from posteriori.analysis import canonical as _canonical
from posteriori.analysis import curve, separation, validation
from posteriori.analysis import importance as _importance
from posteriori.analysis import leave_one_out as _leave_one_out
from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.splits import LEAVE_ONE_OUT, split
from posteriori.estimators.gaussian import QuadraticDiscriminantAnalysis
from posteriori.estimators.pipelines import fitted, task_of, transformed
from posteriori.model import shift
from posteriori.tables.batch import Array


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    random_state: int = 0,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    positive: Any = None,
) -> Evaluation:
    """Held-out accuracy, AUC, log loss, calibration and more. Print it to compare models.

    Parameters
    ----------
    model : classifier, or a Pipeline that ends in one
        Clones are fitted, so it need not be.
    X : array, sparse matrix or data frame of shape (rows, columns)
    y : array-like of shape (rows,)
    cv : int, "loo", splitter, list of (train, test) positions or None, default=5
        A number of stratified folds; each row, or group, left out in turn; any scikit-learn
        splitter; or None to score the fitted model as it is. With a number of folds, or when
        leaving one out, estimated priors are those of all the rows.
    random_state : int, default=0
        Shuffles the rows for a number of folds.
    groups : array-like of shape (rows,), optional
        Such as each row's patient. A group is held out whole, also in tuning, and counts once in
        the intervals.
    sample_weight : array-like of shape (rows,), optional
        For fitting and for every figure. A row is held out with all its weight.
    positive : label, optional
        Of two classes, the one to detect. The default is the second in sorted order.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> result = evaluate(GaussianNB(), *datasets.two_classes())
    >>> round(result.accuracy, 2), round(result.auc, 2), result.confusion.shape
    (0.96, 0.99, (2, 2))
    """
    if cv is None:
        fitted_model, batch = fitted(model, X, y, sample_weight, groups)
        return validation.score(fitted_model, batch, positive)
    task = task_of(model, X, y, sample_weight, groups)
    with warnings.catch_warnings():  # A splitter may ignore groups that tuning and intervals use.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        pairs = cv.split(X, task.truth, groups) if hasattr(cv, "get_n_splits") else cv
        splits = split(task, pairs, random_state)
    found = validation.cross_validate(task, splits, positive)
    if warning := validation.uneven_folds_warning(found):
        warnings.warn(warning, stacklevel=2)
    return found


def leave_one_out(model: Any, X: Any, y: Any) -> Array:
    """Each row's posteriors under a model of the other rows.

    The priors stay those of all the rows, as in R's MASS. A `BayesClassifier` is tuned once, on
    all the rows, so its result is optimistic.

    Parameters
    ----------
    model : classifier, or a Pipeline that ends in one
        It need not be fitted. A pipeline is fitted whole for each row, up to 1,000 times.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels.

    Returns
    -------
    probabilities : ndarray of shape (n_samples, n_classes)
        The classes are sorted.

    Examples
    --------
    >>> from posteriori import LinearDiscriminantAnalysis
    >>> X, y = [[1.0], [2.0], [4.0], [5.0], [7.0], [8.0]], list("aaabbb")
    >>> leave_one_out(LinearDiscriminantAnalysis(), X, y)[:, 0].round(2)
    array([1. , 1. , 0.6, 0.4, 0. , 0. ])
    """
    task = task_of(model, X, y)
    if task.prepare is None:
        return _leave_one_out.leave_one_out(task)
    # A pipeline's transformers have no closed form, so it is refitted for each row.
    logs = validation.cross_validate(task, split(task, LEAVE_ONE_OUT)).log_posterior
    assert logs is not None  # They are dropped only for far more rows than can be refitted.
    return np.exp(logs)


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    sizes: Any = None,
    repeats: int | None = None,
    shuffle: bool = True,
    random_state: Any = 0,
    groups: Any = None,
) -> curve.LearningCurve:
    """Errors on the remaining rows after fitting clones on more and more of them.

    Parameters
    ----------
    model : classifier, or a Pipeline that ends in one
    X : array, sparse matrix or data frame of shape (rows, columns)
    y : array-like of shape (rows,)
    sizes : list of int, optional
        Numbers of training rows, shared out as the classes are.
    repeats : int, optional
        Each shuffles anew. The default is 20, or 4 for a model that tunes itself.
    shuffle : bool, default=True
        If False, there is one repeat, which takes the first rows of each class.
    random_state : int, default=0
    groups : array-like of shape (rows,), optional
        A group with a training row is not tested on.

    Returns
    -------
    LearningCurve

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> learning_curve(GaussianNB(), *datasets.two_classes(), sizes=[9, 90]).trained.tolist()
    [[6, 3], [60, 30]]
    """
    task = task_of(model, X, y, groups=groups)
    return curve.learning_curve(task, sizes, repeats, shuffle, random_state)


def importance(
    model: Any, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None
) -> _importance.Importance:
    """The rise in log loss when each column in turn is treated as missing, with an interval.

    Parameters
    ----------
    model : fitted classifier, or a fitted Pipeline that ends in one
        Of a pipeline, the columns are those that reach the classifier.
    X : array, sparse matrix or data frame of shape (rows, columns)
        Best rows that the model has not seen. At most 5,000 are used.
    y : array-like of shape (rows,)
    groups, sample_weight : array-like of shape (rows,), optional
        As for `evaluate`.

    Returns
    -------
    Importance

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.two_classes()
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> importance(model, X[1::2], y[1::2]).values.round(2)
    array([0.06, 0.45])
    """
    fitted_model, batch = fitted(model, X, y, sample_weight, groups)
    return _importance.importance([(fitted_model, batch)], fitted_model.schema.names)


def canonical(X: Any, y: Any, *, sample_weight: Any = None) -> _canonical.Canonical:
    """Canonical discriminant analysis: eigenvalues, Wilks' lambda, coefficients and centroids.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
        Its numeric columns are used, over the rows that have them all.
    y : array-like of shape (rows,)
    sample_weight : array-like of shape (rows,), optional
        A weight of 2 counts as the row twice, in the tests too.

    Returns
    -------
    Canonical

    Examples
    --------
    >>> from posteriori import datasets
    >>> canonical(*datasets.three_classes()).canonical_correlations.round(2)
    array([0.95, 0.06])
    """
    task = QuadraticDiscriminantAnalysis().as_task(X, y, sample_weight)
    return _canonical.canonical(task.schema, task.batch)


def separability(X: Any, y: Any) -> separation.Separability:
    """The Bhattacharyya and Jeffries-Matusita distances between the classes' Gaussians.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The rows. Only numeric columns are used.
    y : array-like of shape (n_samples,)
        Their labels.

    Returns
    -------
    Separability

    Examples
    --------
    >>> separability([[1], [3], [5], [7]], list("aabb")).bhattacharyya
    array([[0., 2.],
           [2., 0.]])
    """
    return separation.separability(QuadraticDiscriminantAnalysis().as_task(X, y))


def box_m(X: Any, y: Any) -> separation.BoxM:
    """Box's test that the classes share a covariance. Heavy tails alone can make it reject.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The rows. Only numeric columns are used, over the rows that have them all.
    y : array-like of shape (n_samples,)
        Their labels.

    Returns
    -------
    BoxM

    Examples
    --------
    >>> from posteriori import datasets
    >>> box_m(*datasets.three_classes()).p_value < 0.001
    True
    """
    return separation.box_m(QuadraticDiscriminantAnalysis().as_task(X, y))


def estimate_priors(model: Any, X: Any) -> Array:
    """The class shares of unlabelled rows, for when they differ from those in training.

    Parameters
    ----------
    model : fitted classifier, or a fitted Pipeline that ends in one
        Each class should look as it did in training. If too many rows have a low `typicality`
        for that, there is a warning.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows.

    Returns
    -------
    priors : ndarray of shape (n_classes,)
        In the order of `classes_`, as `with_priors` takes them.

    Examples
    --------
    >>> from posteriori import GaussianNB
    >>> model = GaussianNB().fit([[0], [1], [10], [11]], list("aabb"))
    >>> estimate_priors(model, [[0], [10], [11], [12]])
    array([0.25, 0.75])
    """
    classifier, X = transformed(model, X)
    estimate = shift.estimate_priors(classifier.model_, [classifier.as_batch(X)])
    if estimate.warning:
        warnings.warn(estimate.warning, stacklevel=2)
    return estimate.priors
