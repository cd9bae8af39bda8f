"""Bayes' rule, from log-likelihoods (classes, rows) to a result for each row."""

import math
from typing import Any

from posteriori.kernels.compiler import Array, Matrix, OutIndices, OutMatrix, Vector, kernel, step
from posteriori.kernels.elementary import exp, log1p, maximum
from posteriori.kernels.lanes import WIDE, every, load, select, spread, store
from posteriori.kernels.tiles import scratch, write_tile


@step
def _joint(scores: Array, log_priors: Array, start: int, count: int, tile: Array) -> Any:
    """Fill the tile with joint log-probabilities and return their maximum.

    A row that is impossible under every class says nothing, and gets the priors.
    """
    top = spread(-math.inf, WIDE)
    for k in range(len(scores)):
        joint = load(scores, (k, start), WIDE, count) + log_priors[k]
        store(tile, (k, 0), joint, WIDE)
        top = maximum(joint, top)
    possible = top > -math.inf
    if not every(possible):
        for k in range(len(scores)):
            joint = select(possible, load(tile, (k, 0), WIDE, WIDE), log_priors[k])
            store(tile, (k, 0), joint, WIDE)
            top = maximum(joint, top)
    return top


@kernel
def posteriors(scores: Matrix, log_priors: Vector, out: OutMatrix) -> None:
    """Write the (rows, classes) probabilities: the softmax of scores plus log priors."""
    n_classes, n_rows = scores.shape
    tile = scratch(n_classes, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        top = _joint(scores, log_priors, start, count, tile)
        total = spread(0.0, WIDE)
        for k in range(n_classes):
            share = exp(load(tile, (k, 0), WIDE, WIDE) - top)
            store(tile, (k, 0), share, WIDE)
            total = total + share
        scale = 1.0 / total
        for k in range(n_classes):
            store(tile, (k, 0), load(tile, (k, 0), WIDE, WIDE) * scale, WIDE)
        write_tile(tile, start, count, out)


@kernel
def log_posteriors(scores: Matrix, log_priors: Vector, out: OutMatrix) -> None:
    """Write the logarithms of `posteriors`, without ever forming the probabilities."""
    n_classes, n_rows = scores.shape
    tile = scratch(n_classes, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        top = _joint(scores, log_priors, start, count, tile)
        # The winner's 1 stays out of the sum, so that its own tiny logarithm is exact too.
        others = spread(0.0, WIDE)
        ties = spread(-1.0, WIDE)  # The winner does not tie with itself.
        for k in range(n_classes):
            joint = load(tile, (k, 0), WIDE, WIDE)
            others = others + select(joint == top, 0.0, exp(joint - top))
            ties = ties + select(joint == top, 1.0, 0.0)
        evidence = log1p(others + ties)
        for k in range(n_classes):
            store(tile, (k, 0), load(tile, (k, 0), WIDE, WIDE) - top - evidence, WIDE)
        write_tile(tile, start, count, out)


@kernel
def most_probable(scores: Matrix, log_priors: Vector, out: OutIndices) -> None:
    """Write each row's first class with the highest posterior."""
    n_classes, n_rows = scores.shape
    tile = scratch(n_classes, WIDE)
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        top = _joint(scores, log_priors, start, count, tile)
        winner = spread(0.0, WIDE)
        for k in range(n_classes - 1, -1, -1):
            winner = select(load(tile, (k, 0), WIDE, WIDE) == top, k, winner)
        store(tile, (0, 0), winner, WIDE)
        for i in range(count):
            out[start + i] = int(tile[0, i])
