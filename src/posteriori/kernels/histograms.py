"""Judging the smoothings of histograms by leaving out each of their rows."""

from posteriori.kernels.compiler import Indices, Matrix, OutStack, Stack, Vector, kernel
from posteriori.kernels.elementary import log1p, maximum
from posteriori.kernels.lanes import load, store


@kernel
def add_left_out_losses(
    counts: Matrix,
    pooled: Stack,
    class_shares: Matrix,
    units: Vector,
    level_units: Vector,
    columns: Indices,
    pseudo_rows: Vector,
    out: OutStack,
) -> None:
    """Add each row's log loss, were it left out of its level, to out[column, pooling, smoothing].

    `counts` and `class_shares` are (classes, levels), and `pooled` has such counts for each
    pooling. Each of up to eight smoothings adds its `pseudo_rows`, shared out as the classes are.
    One row weighs its class's unit, and a pseudo-row the level's.
    """
    n_classes, n_levels = counts.shape
    n_smoothings = len(pseudo_rows)
    added_rows = load(pseudo_rows, (0,), 8, n_smoothings)
    for pooling in range(len(pooled)):
        for level in range(n_levels):
            total = 0.0
            for k in range(n_classes):
                total += pooled[pooling, k, level]
            added = added_rows * level_units[level]
            at = (columns[level], pooling, 0)
            losses = load(out, at, 8, n_smoothings)
            for k in range(n_classes):
                if counts[k, level] > 0:
                    row = min(counts[k, level], units[k])
                    own = added * class_shares[k, level] + (pooled[pooling, k, level] - row)
                    odds_against = maximum((added + (total - row)) / own - 1.0, 0.0)
                    losses = losses + log1p(odds_against) * (counts[k, level] / level_units[level])
            store(out, at, losses, n_smoothings)
