"""Whitening matrices, many at a time and without BLAS, whose threads would compete with ours."""

import math

import numpy as np

from posteriori.kernels.compiler import Array, OutStack, OutVector, Stack, kernel, step
from posteriori.kernels.lanes import WIDE, add_up, load, spread, store
from posteriori.kernels.tiles import scratch


@step
def _eliminate(work: Array, i: int, j: int, first: int) -> None:
    """Subtract the finished rows from `first` on from rows i to i + 3, in one set of lanes."""
    p = q = r = s = spread(0.0, WIDE)
    for k in range(np.uintp(first), np.uintp(i)):
        line = load(work, (k, j), WIDE, WIDE)
        p = p + line * work[k, np.uintp(i)]
        q = q + line * work[k, np.uintp(i + 1)]
        r = r + line * work[k, np.uintp(i + 2)]
        s = s + line * work[k, np.uintp(i + 3)]
    sums = (p, q, r, s)
    for row in range(4):
        store(work, (i + row, j), load(work, (i + row, j), WIDE, WIDE) - sums[row], WIDE)


@step
def _finish(work: Array, top: int, i: int, width: int) -> None:
    """Subtract the rows from `top` on from row i, and scale it by its pivot."""
    pivot = work[i, i]
    for k in range(top, i):
        pivot -= work[k, i] ** 2
    scale = 1 / math.sqrt(pivot)
    for j in range(top // 8 * 8, width + i + 1, WIDE):
        line = load(work, (i, j), WIDE, WIDE)
        for k in range(top, i):
            line = line - load(work, (k, j), WIDE, WIDE) * work[k, i]
        store(work, (i, j), line * scale, WIDE)


@kernel
def whiten(matrices: Stack, whiteners: OutStack, inflations: OutVector) -> None:
    """For each matrix C = L L', write inv(L), and the trace of the inverse of its correlations.

    Eliminating the rows of [C | I] leaves [L' | inv(L)]. The trace is not finite unless C is
    positive definite.
    """
    width = matrices.shape[1]
    work = scratch(width + 3, (2 * width + WIDE) // 16 * 16 + 24)
    for g in range(len(matrices)):
        for i in range(len(work)):
            for j in range(work.shape[1]):
                work[i, j] = 0.0
        for i in range(width):
            for j in range(i, width):
                work[i, np.uintp(j)] = matrices[g, i, np.uintp(j)]
            work[i, width + i] = 1.0
        for top in range(0, width, 4):
            for j in range(top // 8 * 8, width + top, WIDE):
                _eliminate(work, top, j, max(j - width, 0))
            for i in range(top, min(top + 4, width)):
                _finish(work, top, i, width)
        trace = spread(0.0, WIDE)
        variances = work[width]
        for j in range(width):
            variances[j] = matrices[g, j, j]
        for i in range(width):
            for j in range(0, width, WIDE):
                line = load(work, (i, width + j), WIDE, i + 1 - j)
                store(whiteners, (g, i, j), line, width - j)
                trace = trace + line * line * load(variances, (j,), WIDE, width - j)
        inflations[g] = add_up(trace)
