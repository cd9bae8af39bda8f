"""The weights of several log-likelihoods that minimise log loss, which is convex in them."""

from typing import NamedTuple

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.kernels.tempering import stacked_loss


class Quadratic(NamedTuple):
    """A penalty on the weights, given by a point and its gradient and Hessian there."""

    centre: Array
    gradient: Array
    hessian: Array


class Optimum(NamedTuple):
    """With the loss's derivatives there, which stand in for the rows once they are gone."""

    weights: Array
    gradient: Array
    hessian: Array
    loss: float


def minimise(
    margins: Array,
    labels: Array,
    counts: Array,
    log_priors: Array,
    penalty: Quadratic,
    start: Array,
) -> Optimum:
    """Non-negative weights for softmax(log_priors + weights @ margins), by Newton's method.

    `margins` are (terms, classes, rows) scores, less that of each row's own class.
    """
    centre, slope, curve = penalty
    offset = log_priors[labels] @ counts

    def at(weights: Array) -> Optimum:
        away = weights - centre
        gradient, hessian = slope + curve @ away, curve.copy()
        loss = (slope + gradient) @ away / 2 - offset
        loss += stacked_loss(margins, weights, log_priors, counts, gradient, hessian)
        return Optimum(weights, gradient, hessian, loss)

    best = at(start)
    for _ in range(50 if len(start) else 0):
        step = _newton_step(best)
        if -best.gradient @ step < 0.01:
            break
        while (trial := at((best.weights + step).clip(0))).loss > best.loss:
            if np.abs(step := step / 2).max() < 1e-12:
                return best
        best = trial
    return best


def _newton_step(point: Optimum) -> Array:
    """To the least of the quadratic among non-negative weights."""
    from scipy.optimize import nnls

    scales = point.hessian.diagonal() ** -0.5
    root = np.linalg.cholesky(point.hessian * np.outer(scales, scales) + 1e-9 * np.eye(len(scales)))
    target = root.T @ (point.weights / scales) - np.linalg.solve(root, point.gradient * scales)
    return nnls(root.T, target, maxiter=100 * len(scales))[0] * scales - point.weights
