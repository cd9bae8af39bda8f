"""The log loss of weighted log-likelihoods, for choosing their weights.

Both losses are of a softmax whose logits are linear in the weights. So the gradient is the mean of
the margins under the posteriors, and the Hessian is their covariance. A margin is a class's score
less that of the row's own class.
"""

import math
from typing import Any

from posteriori.kernels.compiler import (
    Array,
    Matrix,
    OutMatrix,
    OutVector,
    Stack,
    Vector,
    kernel,
    step,
)
from posteriori.kernels.elementary import exp, log1p, maximum
from posteriori.kernels.lanes import WIDE, add_up, load, spread, store
from posteriori.kernels.tiles import scratch

# Newton's method stops when its squared decrement is less. That is about twice the nats, summed
# over all rows, that are left to gain.
NEWTON_TOLERANCE = 0.01
_MAX_TEMPERING_STEPS = 40
_NEGLIGIBLE_WEIGHT = 1e-6
_MIN_LOG_ODDS = -200.0  # Keeps products of posteriors clear of subnormal numbers, which are slow.


@step
def _loss_and_derivatives(
    scores: Array, own_scores: Array, log_priors: Array, row_weights: Array, weight: float
) -> Any:
    """Return the log loss of weight * scores, and its first two derivatives by that weight.

    The loss lacks the log priors of the rows' own classes, which do not depend on the weight.
    """
    n_classes, n_rows = scores.shape
    zeros = spread(0.0, WIDE)
    loss = slope = curvature = zeros
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        own_score = load(own_scores, (start,), WIDE, count)

        # Logits are measured from the largest, so that exp cannot overflow.
        largest = spread(-math.inf, WIDE)
        for k in range(n_classes):
            margin = load(scores, (k, start), WIDE, count) - own_score
            largest = maximum(margin * weight + log_priors[k], largest)

        total = margin_sum = square_sum = zeros
        for k in range(n_classes):
            margin = load(scores, (k, start), WIDE, count) - own_score
            odds = exp(margin * weight + log_priors[k] - largest)
            total = total + odds
            margin_sum = margin_sum + odds * margin
            square_sum = square_sum + odds * margin * margin

        row_weight = load(row_weights, (start,), WIDE, count)
        mean = margin_sum / total
        loss = loss + row_weight * (largest + log1p(total - 1.0))
        slope = slope + row_weight * mean
        curvature = curvature + row_weight * (square_sum / total - mean * mean)
    return add_up(loss), add_up(slope), add_up(curvature)


@kernel
def tempered_loss(
    scores: Matrix,
    own_scores: Vector,
    log_priors: Vector,
    row_weights: Vector,
    penalty: float,
    anchor: float,
) -> float:
    """Return the least, over w, of the log loss of w * scores plus penalty / 2 * (w - anchor)^2.

    `own_scores` holds each row's score for its own class. The loss is convex in w, so Newton's
    method is safe inside a bracket.
    """
    low = 0.0
    high = math.inf
    weight = anchor
    least = math.inf
    for _ in range(_MAX_TEMPERING_STEPS):
        loss, slope, curvature = _loss_and_derivatives(
            scores, own_scores, log_priors, row_weights, weight
        )
        least = min(least, loss + penalty / 2 * (weight - anchor) ** 2)
        slope += penalty * (weight - anchor)
        curvature += penalty

        if slope > 0:
            high = weight
        else:
            low = weight
        if slope * slope < NEWTON_TOLERANCE * curvature or high < _NEGLIGIBLE_WEIGHT:
            break
        weight -= slope / curvature
        if not low < weight < high:  # The step left the bracket, so go a quarter of the way in.
            weight = (3 * low + high) / 4
    return least


@kernel
def stacked_loss(
    margins: Stack,
    weights: Vector,
    log_priors: Vector,
    row_weights: Vector,
    gradient: OutVector,
    hessian: OutMatrix,
) -> float:
    """Return the sum over rows of row_weights * log sum exp(log_priors + weights @ margins).

    `margins` are (terms, classes, rows). The derivatives by the weights are added to `gradient` and
    `hessian`.
    """
    n_terms, n_classes, n_rows = margins.shape
    odds = scratch(n_classes, WIDE)  # Each class's logit, and then its odds against the largest.
    means = scratch(n_terms, WIDE)
    deviations = scratch(n_terms, WIDE)
    hessian_lanes = scratch(n_terms * n_terms, WIDE)  # Entry (t, u) is at t * n_terms + u.
    zeros = spread(0.0, WIDE)
    for entry in range(len(hessian_lanes)):
        store(hessian_lanes, (entry, 0), zeros, WIDE)

    loss = zeros
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        row_weight = load(row_weights, (start,), WIDE, count)

        # The logits, and the largest of them.
        largest = spread(-math.inf, WIDE)
        for k in range(n_classes):
            logit = spread(log_priors[k], WIDE)
            for t in range(n_terms):
                logit = logit + load(margins, (t, k, start), WIDE, count) * weights[t]
            store(odds, (k, 0), logit, WIDE)
            largest = maximum(logit, largest)

        # The loss. A class's posterior is its odds over their total.
        total = zeros
        for k in range(n_classes):
            class_odds = exp(maximum(load(odds, (k, 0), WIDE, WIDE) - largest, _MIN_LOG_ODDS))
            store(odds, (k, 0), class_odds, WIDE)
            total = total + class_odds
        loss = loss + row_weight * (largest + log1p(total - 1.0))
        inverse_total = 1.0 / total

        # The gradient: each term's mean margin.
        for t in range(n_terms):
            margin_sum = zeros
            for k in range(n_classes):
                margin = load(margins, (t, k, start), WIDE, count)
                margin_sum = margin_sum + margin * load(odds, (k, 0), WIDE, WIDE)
            store(means, (t, 0), margin_sum * inverse_total, WIDE)
            gradient[t] += add_up(row_weight * margin_sum * inverse_total)

        # The lower triangle of the Hessian: the covariances of the terms' margins.
        for k in range(n_classes):
            mass = load(odds, (k, 0), WIDE, WIDE) * inverse_total * row_weight
            for t in range(n_terms):
                margin = load(margins, (t, k, start), WIDE, count)
                deviation = margin - load(means, (t, 0), WIDE, WIDE)
                store(deviations, (t, 0), deviation, WIDE)
                for u in range(t + 1):
                    product = deviation * mass * load(deviations, (u, 0), WIDE, WIDE)
                    at = (t * n_terms + u, 0)
                    store(hessian_lanes, at, load(hessian_lanes, at, WIDE, WIDE) + product, WIDE)

    for t in range(n_terms):
        for u in range(n_terms):
            in_lower_triangle = max(t, u) * n_terms + min(t, u)
            hessian[t, u] += add_up(load(hessian_lanes, (in_lower_triangle, 0), WIDE, WIDE))
    return float(add_up(loss))
