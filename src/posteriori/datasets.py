"""Labelled rows to learn with."""

from typing import Any

import numpy as np

from posteriori.tables.batch import Array

__all__ = ["make_gaussians", "three_classes", "two_classes"]

_CORRELATION_ROUNDING = 1e-8  # An eigenvalue of a correlation matrix may come out this far below 0.


def make_gaussians(
    means: Any, covariances: Any, sizes: Any, *, labels: Any = None, random_state: Any = 0
) -> tuple[Array, Array]:
    """Draw Gaussian classes, one after another.

    Parameters
    ----------
    means : array-like of shape (n_classes, n_features)
        The centre of each class.
    covariances : array-like of shape (n_classes, n_features, n_features)
        Or one matrix for all classes.
    sizes : int or array-like of shape (n_classes,)
        The rows of each class.
    labels : array-like of shape (n_classes,), default=None
        By default 0, 1, ...
    random_state : int, Generator or None, default=0
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)

    Examples
    --------
    >>> X, y = make_gaussians([[0, 0], [3, 1]], [[1, 0.5], [0.5, 1]], sizes=[3, 2])
    >>> X.shape, y
    ((5, 2), array([0, 0, 0, 1, 1]))
    """
    means = np.asarray(means, np.float64)
    covariances = np.asarray(covariances, np.float64)
    _check_gaussians(means, covariances)
    n_classes, width = means.shape
    counts = np.asarray(sizes)
    if counts.shape not in ((), (n_classes,)) or counts.dtype.kind not in "iu" or counts.min() < 0:
        raise ValueError(f"sizes must be a whole number, or {n_classes} of them, not {sizes!r}.")
    names = np.arange(n_classes) if labels is None else np.asarray(labels)
    if names.shape != (n_classes,):
        raise ValueError(f"labels must name each of the {n_classes} classes, not be {labels!r}.")

    counts = np.broadcast_to(counts, n_classes)
    covariances = np.broadcast_to(covariances, (n_classes, width, width))
    random = np.random.default_rng(random_state)
    parts = [
        mean + random.standard_normal((count, width)) @ _root(covariance)
        for mean, covariance, count in zip(means, covariances, counts, strict=True)
    ]
    return np.vstack(parts), names.repeat(counts)


def three_classes(random_state: Any = 0) -> tuple[Array, Array]:
    """Three classes of 30 points in the plane. Class "C" is narrow and strongly correlated.

    Parameters
    ----------
    random_state : int, Generator or None, default=0
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (90, 2)
    y : ndarray of shape (90,)

    Examples
    --------
    >>> X, y = three_classes()
    >>> X.shape, np.unique(y)
    ((90, 2), array(['A', 'B', 'C'], dtype='<U1'))
    """
    means = [[-2.2, 1.8], [2.6, -1.6], [0.4, 0.6]]
    covariances = [[[1.1, -0.1], [-0.1, 0.8]], [[1.3, -0.4], [-0.4, 1.0]], [[3.0, 2.8], [2.8, 2.8]]]
    return make_gaussians(means, covariances, 30, labels=list("ABC"), random_state=random_state)


def two_classes(random_state: Any = 0) -> tuple[Array, Array]:
    """Two overlapping classes in the plane: 2000 points of a bent "A", 1000 of a skewed "B".

    Parameters
    ----------
    random_state : int, Generator or None, default=0
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (3000, 2)
    y : ndarray of shape (3000,)

    Examples
    --------
    >>> X, y = two_classes()
    >>> X.shape, np.unique(y, return_counts=True)[1]
    ((3000, 2), array([2000, 1000]))
    """
    covariances = [[[2.0, 0.3], [0.3, 0.5]], [[0.7, -0.3], [-0.3, 0.8]]]
    X, y = make_gaussians(
        np.zeros((2, 2)), covariances, [2000, 1000], labels=list("AB"), random_state=random_state
    )
    bent = X[:2000]
    bent[:, 1] += 0.16 * bent[:, 0] ** 2
    skewed = X[2000:]
    skewed[:] = 4 * np.expm1(skewed / 4) + [-0.4, 2.7]
    return X, y


def _check_gaussians(means: Array, covariances: Array) -> None:
    """Raise `ValueError` unless both are finite, and have shapes that go together."""
    if means.ndim != 2 or not means.size:
        raise ValueError(f"means must have shape (classes, columns), not {means.shape}.")
    n_classes, width = means.shape
    if covariances.shape not in ((width, width), (n_classes, width, width)):
        raise ValueError(
            f"covariances must have shape {(n_classes, width, width)}, or {(width, width)} for "
            f"one that all classes share, not {covariances.shape}."
        )
    if not (np.isfinite(means).all() and np.isfinite(covariances).all()):
        raise ValueError("means and covariances must not contain NaN or infinity.")


def _root(covariance: Array) -> Array:
    """Return a matrix R for which R'R is the covariance.

    It is made from the symmetric root of the correlations. That is unique, unlike eigenvectors, so
    draws agree across machines.
    """
    spreads = np.sqrt(np.abs(covariance.diagonal()))
    spreads = np.where(spreads > 0, spreads, 1.0)
    correlations = covariance / np.outer(spreads, spreads)
    variances, axes = np.linalg.eigh(correlations)
    if not np.allclose(correlations, correlations.T) or variances.min() < -_CORRELATION_ROUNDING:
        raise ValueError(
            f"A covariance must be symmetric and positive semi-definite, not {covariance.tolist()}."
        )
    symmetric_root = (axes * np.sqrt(variances.clip(0))) @ axes.T
    return symmetric_root * spreads
