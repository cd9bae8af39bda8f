"""The best single weight for a set of held-out log-likelihoods."""

import math
from typing import Any

from posteriori.kernels.compiler import Array, Matrix, Vector, kernel, step
from posteriori.kernels.elementary import exp, log1p, maximum
from posteriori.kernels.lanes import WIDE, add_up, load, spread


@step
def _loss(scores: Array, truths: Array, log_priors: Array, weights: Array, weight: float) -> Any:
    """The summed log loss, less the true classes' log priors, and its first two derivatives."""
    n_classes, n_rows = scores.shape
    loss = slope = curve = spread(0.0, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        truth, top = load(truths, (start,), WIDE, count), spread(-math.inf, WIDE)
        for k in range(n_classes):
            margin = load(scores, (k, start), WIDE, count) - truth
            top = maximum(margin * weight + log_priors[k], top)
        total = first = second = spread(0.0, WIDE)
        for k in range(n_classes):
            margin = load(scores, (k, start), WIDE, count) - truth
            share = exp(margin * weight + log_priors[k] - top)
            total, first = total + share, first + share * margin
            second = second + share * margin * margin
        each, mean = load(weights, (start,), WIDE, count), first / total
        loss = loss + each * (top + log1p(total - 1.0))
        slope, curve = slope + each * mean, curve + each * (second / total - mean * mean)
    return add_up(loss), add_up(slope), add_up(curve)


@kernel
def tempered_loss(
    scores: Matrix,
    truths: Vector,
    log_priors: Vector,
    weights: Vector,
    penalty: float,
    anchor: float,
) -> float:
    """The least, over w, of the log loss of w * scores plus penalty / 2 * (w - anchor)^2.

    `truths` holds each row's score for its own class. The loss is convex in w, so Newton's
    method is safe inside a bracket.
    """
    low, high, weight, best = 0.0, math.inf, anchor, math.inf
    for _ in range(40):
        loss, slope, curve = _loss(scores, truths, log_priors, weights, weight)
        best = min(best, loss + penalty / 2 * (weight - anchor) ** 2)
        slope, curve = slope + penalty * (weight - anchor), curve + penalty
        low, high = (low, weight) if slope > 0 else (weight, high)
        if slope * slope < 0.01 * curve or high < 1e-6:
            break
        weight -= slope / curve
        if not low < weight < high:
            weight = (3 * low + high) / 4
    return best
