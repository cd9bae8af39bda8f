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
    """Set out[k] = log sum exp(offsets[c] - (dof + dims) / 2 * log(1 + squared[c] / dof)).

    The sum is over the components c of class k, which are those from ends[k - 1] to before ends[k].
    `squared` is (components, rows). `offsets` and `dims` have an entry for each row, or one for
    all.
    """
    n_components, n_rows = squared.shape
    log_terms = scratch(n_components, WIDE)
    varies_by_row = len(dims) > 1
    for start in range(0, n_rows, WIDE):
        count = min(WIDE, n_rows - start)
        n_cells = load(dims, (start,), WIDE, count) if varies_by_row else spread(dims[0], WIDE)
        power = (n_cells + dof) * -0.5
        first = 0
        for k in range(len(ends)):
            end = ends[k]
            largest = spread(-math.inf, WIDE)
            for c in range(first, end):
                log_term = log1p(load(squared, (c, start), WIDE, count) * (1.0 / dof)) * power
                if varies_by_row:
                    offset = load(offsets, (c, start), WIDE, count)
                else:
                    offset = spread(offsets[c, 0], WIDE)
                log_term = log_term + offset
                store(log_terms, (c, 0), log_term, WIDE)
                largest = maximum(log_term, largest)

            # log sum exp is the largest term plus log(1 + the others' ratios to it).
            log_density = largest
            if end - first > 1:
                others = spread(-1.0, WIDE)  # The largest term's own ratio, 1, cancels this.
                for c in range(first, end):
                    others = others + exp(load(log_terms, (c, 0), WIDE, WIDE) - largest)
                log_density = select(largest > -math.inf, largest + log1p(others), largest)
            store(out, (k, start), log_density, count)
            first = end
