"""Whitening matrices, many at a time.

Only very wide ones go to LAPACK, whose threads would compete with ours.
"""

import math

import numpy as np

from posteriori.kernels.compiler import Array, OutStack, OutVector, Stack, kernel, step, unsigned
from posteriori.kernels.lanes import LINE, WIDE, add_up, load, spread, store
from posteriori.kernels.threads import in_parallel, spans
from posteriori.kernels.tiles import scratch

# On a wider matrix the kernel's work outgrows the cache: at 2,048 it has a fifth of its speed.
_MAX_KERNEL_WIDTH = 1024
_MIN_THREAD_PRODUCTS = 2**22  # Fewer multiplications do not repay handing them to a thread.


def whitening(matrices: Array) -> tuple[Array, Array]:
    """Return the whiteners and inflations of contiguous matrices, as `whiten` defines them."""
    n_matrices, width, _ = matrices.shape
    whiteners = np.empty_like(matrices)
    inflations = np.empty(n_matrices)
    if width > _MAX_KERNEL_WIDTH:
        _whiten_by_lapack(matrices, whiteners, inflations)
    elif n_matrices * width**3 <= _MIN_THREAD_PRODUCTS:
        whiten(matrices, whiteners, inflations)
    else:
        in_parallel(
            lambda span: whiten(matrices[span], whiteners[span], inflations[span]),
            spans(n_matrices, _MIN_THREAD_PRODUCTS // width**3 + 1),
        )
    return whiteners, inflations


def _whiten_by_lapack(matrices: Array, whiteners: Array, inflations: Array) -> None:
    """Do what `whiten` does, by LAPACK's blocked algorithms."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    for g, matrix in enumerate(matrices):
        # LAPACK works by columns, so its upper triangles are our lower ones.
        root, failed = dpotrf(matrix.T)
        if failed:
            inflations[g] = np.inf
            continue
        inverse, _ = dtrtri(root, overwrite_c=True)
        whiteners[g] = inverse.T
        inflations[g] = np.einsum("ij,ij->j", whiteners[g], whiteners[g]) @ matrix.diagonal()


@step
def _start(matrix: Array, work: Array) -> None:
    """Set `work` to [C | I], with only the upper triangle of C, and zeros all around."""
    width = len(matrix)
    for i in range(len(work)):
        for j in range(0, work.shape[1], LINE):
            store(work, (i, j), spread(0.0, LINE), LINE)
    for i in range(width):
        for j in range(i, width, LINE):
            store(work, (i, j), load(matrix, (i, j), LINE, width - j), LINE)
        work[i, width + i] = 1.0


@step
def _eliminate(work: Array, i: int, j: int, first: int) -> None:
    """Subtract the finished rows from `first` on from rows i to i + 3, in the lanes from j on."""
    p = q = r = s = spread(0.0, WIDE)
    for k in range(unsigned(first), unsigned(i)):
        finished = load(work, (k, j), WIDE, WIDE)
        p = p + finished * work[k, unsigned(i)]
        q = q + finished * work[k, unsigned(i + 1)]
        r = r + finished * work[k, unsigned(i + 2)]
        s = s + finished * work[k, unsigned(i + 3)]
    sums = (p, q, r, s)
    for row in range(4):
        store(work, (i + row, j), load(work, (i + row, j), WIDE, WIDE) - sums[row], WIDE)


@step
def _finish(work: Array, top: int, i: int, width: int) -> None:
    """Subtract the rows from `top` on from row i, and scale it by its pivot."""
    pivot = work[i, i]
    for k in range(top, i):
        pivot -= work[k, i] * work[k, i]
    scale = 1 / math.sqrt(pivot)
    for j in range(top // LINE * LINE, width + i + 1, WIDE):
        cells = load(work, (i, j), WIDE, WIDE)
        for k in range(top, i):
            cells = cells - load(work, (k, j), WIDE, WIDE) * work[k, i]
        store(work, (i, j), cells * scale, WIDE)


@kernel
def whiten(matrices: Stack, whiteners: OutStack, inflations: OutVector) -> None:
    """For each matrix C = L L', write inv(L), and the trace of the inverse of its correlations.

    Eliminating the rows of [C | I] leaves [L' | inv(L)]. The trace is the sum of the variance
    inflation factors, C[j, j] inv(C)[j, j], and is not finite unless C is positive definite.
    """
    width = matrices.shape[1]
    # Rows go four at a time and columns WIDE at a time, so both need room to overshoot. An odd
    # number of cache lines a row keeps the rows from sharing the same cache sets.
    n_lines = (2 * width + WIDE) // (2 * LINE) * 2 + 3
    work = scratch(width + 3, n_lines * LINE)
    for g in range(len(matrices)):
        _start(matrices[g], work)
        for top in range(0, width, 4):
            for j in range(top // LINE * LINE, width + top, WIDE):
                _eliminate(work, top, j, max(j - width, 0))  # inv(L) is 0 above its diagonal.
            for i in range(top, min(top + 4, width)):
                _finish(work, top, i, width)
        variances = work[width]  # A spare row.
        for j in range(width):
            variances[j] = matrices[g, j, j]
        trace = spread(0.0, WIDE)
        for i in range(width):
            for j in range(0, width, WIDE):
                cells = load(work, (i, width + j), WIDE, i + 1 - j)
                store(whiteners, (g, i, j), cells, width - j)
                trace = trace + cells * cells * load(variances, (j,), WIDE, width - j)
        inflations[g] = add_up(trace)
