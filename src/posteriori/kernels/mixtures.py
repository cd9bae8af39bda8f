"""From squared distances to each class's log density under a mixture of Student-t components."""

import math

from posteriori.kernels.compiler import Indices, Matrix, OutMatrix, Vector, kernel
from posteriori.kernels.elementary import exp, log1p, maximum
from posteriori.kernels.lanes import WIDE, load, select, spread, store
from posteriori.kernels.tiles import scratch


@kernel
def mix_student(
    squared: Matrix, offsets: Matrix, dims: Vector, dof: float, ends: Indices, out: OutMatrix
) -> None:
    """out[k] = log sum exp(offsets[c] - (dof + dims) / 2 * log(1 + squared[c] / dof)).

    Class k owns the components before ends[k]. `offsets` and `dims` have an entry for each row,
    or one for all.
    """
    n_components, n_rows = squared.shape
    tile = scratch(n_components, WIDE)
    by_row = len(dims) > 1
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        size = load(dims, (start,), WIDE, count) if by_row else spread(dims[0], WIDE)
        power = (size + dof) * -0.5
        for k in range(len(ends)):
            first, top = ends[k - 1] if k else 0, spread(-math.inf, WIDE)
            for c in range(first, ends[k]):
                term = log1p(load(squared, (c, start), WIDE, count) * (1.0 / dof)) * power
                term = term + (
                    load(offsets, (c, start), WIDE, count)
                    if by_row
                    else spread(offsets[c, 0], WIDE)
                )
                store(tile, (c, 0), term, WIDE)
                top = maximum(term, top)
            if ends[k] - first > 1:
                others = spread(-1.0, WIDE)
                for c in range(first, ends[k]):
                    others = others + exp(load(tile, (c, 0), WIDE, WIDE) - top)
                top = select(top > -math.inf, top + log1p(others), top)
            store(out, (k, start), top, count)
