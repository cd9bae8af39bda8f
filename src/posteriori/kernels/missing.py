"""A Gaussian's missing cells, given the observed ones.

With precision P and missing columns M, the missing cells have covariance inv(P[M, M]) and mean
mu[M] - inv(P[M, M]) P[M, O] (x - mu)[O]. So each row costs a factorisation the size of its gaps,
not of its observed part, and rows need not share a pattern.
"""

import math

import numpy as np

from posteriori.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import NARROW, add_up, load, select, spread, store


@step
def find_gaps(row: Array, gaps: Array) -> int:
    """List the row's missing columns at the start of `gaps`, and return how many there are."""
    n_gaps = 0
    for j in range(len(row)):
        gaps[unsigned(n_gaps)] = j
        n_gaps += math.isnan(row[j])  # Not an `if`, which the processor would often mispredict.
    return n_gaps


@step
def _factor(precision: Array, gaps: Array, n_gaps: int, factor: Array) -> float:
    """Factor P[M, M] as L D L', and return its log determinant.

    `factor` gets L below the diagonal, 1 / D on it, and (L D)' above it.
    """
    log_det = 0.0
    product = 1.0  # Of the pivots that are not yet in `log_det`.
    for a in range(n_gaps):
        pivot = precision[gaps[a], gaps[a]]
        for b in range(a):
            value = precision[gaps[a], gaps[b]]
            for t in range(b):
                value -= factor[t, a] * factor[b, t]
            factor[b, a] = value
            factor[a, b] = value * factor[b, b]
            pivot -= value * factor[a, b]
        factor[a, a] = 1.0 / pivot
        product *= pivot
        # A logarithm costs more than the rest of a small row, so it waits until overflow nears.
        if not 1e-100 < product < 1e100:
            log_det += math.log(product)
            product = 1.0
    return log_det + math.log(product)


@step
def _forward(factor: Array, n_gaps: int, vector: Array) -> float:
    """vector <- inv(L D) vector. Returns the quadratic form of the original in inv(P[M, M])."""
    form = 0.0
    for a in range(n_gaps):
        value = vector[a]
        for b in range(a):
            value -= factor[b, a] * vector[b]
        vector[a] = value * factor[a, a]
        form += value * vector[a]
    return form


@step
def _solve(factor: Array, n_gaps: int, vector: Array) -> None:
    """vector <- inv(P[M, M]) vector."""
    _forward(factor, n_gaps, vector)
    for a in range(n_gaps - 1, 0, -1):
        for b in range(a):
            vector[b] -= factor[a, b] * vector[a]


@step
def _invert(factor: Array, n_gaps: int, inverse: Array) -> None:
    """Write inv(P[M, M]). This is `_solve` on the columns of I, with one column in each lane."""
    for first in range(0, n_gaps, NARROW):
        for a in range(n_gaps):
            store(inverse, (a, first), spread(0.0, NARROW), NARROW)
        for a in range(first, min(first + NARROW, n_gaps)):
            inverse[a, a] = 1.0
        for a in range(first, n_gaps):  # These columns are 0 above `first`.
            value = load(inverse, (a, first), NARROW, NARROW)
            for b in range(first, a):
                value = value - load(inverse, (b, first), NARROW, NARROW) * factor[b, a]
            store(inverse, (a, first), value * factor[a, a], NARROW)
        for a in range(n_gaps - 1, 0, -1):
            solved = load(inverse, (a, first), NARROW, NARROW)
            for b in range(a):
                value = load(inverse, (b, first), NARROW, NARROW) - solved * factor[a, b]
                store(inverse, (b, first), value, NARROW)


@step
def _fill(
    row: Array, mean: Array, precision: Array, gaps: Array, n_gaps: int, work: Array, filled: Array
) -> None:
    """Write the row with its conditional mean in the gaps.

    `work` holds the factor, and then one spare line.
    """
    width = len(row)
    shift = work[-1]
    for j in range(0, width, NARROW):
        store(filled, (j,), load(row, (j,), NARROW, width - j), width - j)
    for a in range(n_gaps):
        total = spread(0.0, NARROW)
        for j in range(0, width, NARROW):
            residual = load(row, (j,), NARROW, width - j) - load(mean, (j,), NARROW, width - j)
            observed = select(residual == residual, residual, 0.0)
            total = total + observed * load(precision, (gaps[a], j), NARROW, width - j)
        shift[a] = add_up(total)
    _solve(work, n_gaps, shift)
    for a in range(n_gaps):
        filled[gaps[a]] = mean[gaps[a]] - shift[a]


@kernel
def impute(
    rows: Matrix,
    mean: Vector,
    precision: Matrix,
    slopes: Matrix,
    filled: OutMatrix,
    log_dets: OutVector,
    forms: OutMatrix,
) -> None:
    """Fill gaps with their conditional mean, which gives the marginal's Mahalanobis distance.

    Also gives log det P[M, M], and slopes[c, M]' inv(P[M, M]) slopes[c, M] as forms[c].
    """
    n_rows, width = rows.shape
    gaps = np.empty(width, np.uintp)
    work = np.empty((width + 1, width))
    vector = work[width]
    for i in range(n_rows):
        n_gaps = find_gaps(rows[i], gaps)
        log_dets[i] = _factor(precision, gaps, n_gaps, work)
        _fill(rows[i], mean, precision, gaps, n_gaps, work, filled[i])
        for c in range(len(slopes)):
            for a in range(n_gaps):
                vector[a] = slopes[c, gaps[a]]
            forms[c, i] = _forward(work, n_gaps, vector)


@kernel
def expect(
    rows: Matrix,
    groups: Indices,
    weights: Vector,
    means: Matrix,
    precisions: Stack,
    filled: OutMatrix,
    conditional: OutStack,
) -> None:
    """Do the E-step: fill gaps, and add their weighted covariance to conditional[group].

    Stacks of one matrix serve every group.
    """
    n_rows, width = rows.shape
    gaps = np.empty(width, np.uintp)
    work = np.empty((width + 1, width))
    inverse = np.empty((width, width + NARROW))
    for i in range(n_rows):
        g = min(groups[i], len(precisions) - 1)
        n_gaps = find_gaps(rows[i], gaps)
        _factor(precisions[g], gaps, n_gaps, work)
        _fill(rows[i], means[groups[i]], precisions[g], gaps, n_gaps, work, filled[i])
        weight = weights[i] if len(weights) else 1.0
        _invert(work, n_gaps, inverse)
        for a in range(n_gaps):
            for b in range(n_gaps):
                conditional[g, gaps[a], gaps[b]] += inverse[a, b] * weight
