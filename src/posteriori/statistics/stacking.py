"""The weights of several log-likelihoods that minimise log loss, which is convex in them."""

from typing import NamedTuple

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.kernels.tempering import NEWTON_TOLERANCE, stacked_loss

_MAX_NEWTON_STEPS = 50
_MIN_STEP = 1e-12  # If so short a step still raises the loss, the search ends.
# Added to the Hessian's unit diagonal, so that it has a Cholesky factor even if two terms agree.
_JITTER = 1e-9
_MAX_NNLS_ITERATIONS_PER_TERM = 100


class Quadratic(NamedTuple):
    """A penalty on the weights, given by a point and its gradient and Hessian there."""

    centre: Array
    gradient: Array
    hessian: Array


class Optimum(NamedTuple):
    """Some weights, with the penalised loss and its derivatives there.

    The derivatives stand in for the rows once those are gone.
    """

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
    """Return the best non-negative weights for softmax(log_priors + weights @ margins).

    `margins` are (terms, classes, rows) scores, less that of each row's own class, and `counts` are
    the weights of the rows. It uses Newton's method, and halves any step that raises the loss.
    """
    # With margins, a row's log loss is the kernel's log-sum-exp less its own class's log prior.
    own_log_priors = log_priors[labels] @ counts

    def evaluate(weights: Array) -> Optimum:
        shift = weights - penalty.centre
        gradient = penalty.gradient + penalty.hessian @ shift
        hessian = penalty.hessian.copy()
        # A quadratic rises by the mean of its gradients at both ends, times the shift.
        loss = (penalty.gradient + gradient) @ shift / 2 - own_log_priors
        # The kernel also adds the rows' derivatives to the penalty's.
        loss += stacked_loss(margins, weights, log_priors, counts, gradient, hessian)
        return Optimum(weights, gradient, hessian, loss)

    best = evaluate(start)
    if not len(start):
        return best
    for _ in range(_MAX_NEWTON_STEPS):
        step = _newton_step(best)
        if -best.gradient @ step < NEWTON_TOLERANCE:
            break
        trial = evaluate((best.weights + step).clip(min=0))
        while trial.loss > best.loss:
            step = step / 2
            if np.abs(step).max() < _MIN_STEP:
                return best
            trial = evaluate((best.weights + step).clip(min=0))
        best = trial
    return best


def _newton_step(point: Optimum) -> Array:
    """Return the step to the non-negative weights that minimise the quadratic approximation.

    With the gradient g and the Hessian L L' at w, the approximation at x is, up to a constant,
    |L' x - (L' w - inv(L) g)|^2 / 2. That is a problem of non-negative least squares.
    """
    from scipy.optimize import nnls

    # Weights are measured in units that give the Hessian a diagonal of ones.
    n_terms = len(point.weights)
    units = point.hessian.diagonal() ** -0.5
    weights = point.weights / units
    gradient = point.gradient * units
    hessian = point.hessian * np.outer(units, units) + _JITTER * np.eye(n_terms)

    factor = np.linalg.cholesky(hessian)
    target = factor.T @ weights - np.linalg.solve(factor, gradient)
    solution, _ = nnls(factor.T, target, maxiter=_MAX_NNLS_ITERATIONS_PER_TERM * n_terms)
    return solution * units - point.weights
