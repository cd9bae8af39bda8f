"""Weighing blocks against each other, so that the probabilities can be believed.

The held-out log loss of softmax(log prior + sum of weight * scores) is convex in the weights.
"""

from dataclasses import dataclass

import numpy as np

from posteriori.kernels.bayes import log_posteriors
from posteriori.tables.batch import Array
from posteriori.training.tuning.folds import PENALTY, Folds

# How firmly each categorical column's weight is drawn toward that of the others.
_LIKENESS = 3.0
_LEAST_VIEW_PENALTY = 0.1


@dataclass(frozen=True)
class Family:
    """Held-out scores that are rival `views` of the same columns, or else of different ones."""

    scores: list[Array]
    views: bool = False

    def prior(self, anchor: float) -> tuple[Array, Array]:
        """The penalty is (w - centre)' matrix (w - centre) / 2."""
        count = len(self.scores)
        ones, eye = np.ones((count, count)), np.eye(count)
        if self.views:  # Their sum plays the part of one block's weight.
            return np.full(count, anchor / count), PENALTY * ones + _LEAST_VIEW_PENALTY * eye
        return np.full(count, max(anchor, 0.6)), PENALTY * ones / count**2 + _LIKENESS * (
            eye - ones / count
        )


def weigh(folds: Folds, families: list[Family]) -> tuple[list[Array], float]:
    """Non-negative weights for each family's scores, by Newton's method, and their loss."""
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    centres, matrices = zip(*(family.prior(folds.anchor) for family in families), strict=True)
    centre, penalty = np.concatenate(centres), block_diag(*matrices)
    margins = np.array([each - folds.truths(each) for family in families for each in family.scores])
    counts = folds.held_weights

    def evaluate(weights: Array) -> tuple[float, Array]:
        logs = np.empty(margins.shape[:0:-1])
        log_posteriors(np.einsum("m,mkn->kn", weights, margins), folds.log_priors, logs)
        away = weights - centre
        return away @ penalty @ away / 2 - folds.truths(logs.T) @ counts, np.exp(logs.T.clip(-60))

    weights = centre
    loss, shares = evaluate(weights)
    for _ in range(50):
        means = np.einsum("mkn,kn->mn", margins, shares)
        spread = ((margins - means[:, None]) * np.sqrt(shares * counts)).reshape(len(margins), -1)
        gradient, hessian = (
            means @ counts + penalty @ (weights - centre),
            spread @ spread.T + penalty,
        )
        scales = hessian.diagonal() ** -0.5
        root = np.linalg.cholesky(hessian * np.outer(scales, scales) + 1e-10 * np.eye(len(scales)))
        target = root.T @ (weights / scales) - np.linalg.solve(root, gradient * scales)
        step = nnls(root.T, target, maxiter=100 * len(scales))[0] * scales - weights
        if -gradient @ step < 0.01:
            break
        while (trial := evaluate(weights + step))[0] > loss and np.abs(step).max() > 1e-12:
            step /= 2
        weights, (loss, shares) = (weights + step).clip(0), trial
    return np.split(weights, np.cumsum([len(family.scores) for family in families[:-1]])), loss
