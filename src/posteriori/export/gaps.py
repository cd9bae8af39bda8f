"""Correlated Gaussians over each row's observed cells, which takes a linear system a row.

Results are squared distances (Gaussians, rows) and log-determinants (matrices, rows).
"""

from collections.abc import Callable, Sequence

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance, FullCovariance, LowRankCovariance
from posteriori.densities.gaussians import Gaussians
from posteriori.export.graph import Value
from posteriori.export.spans import CELLS
from posteriori.tables.batch import Array


def mend_gaps(
    cells: Value,
    gaussians: Gaussians,
    results: Sequence[Value],
    finish: Callable[[Value, Value, Value], Sequence[Value]],
) -> list[Value]:
    """Return the (any, rows) results, with `finish(squared, log_dets, dims)` in rows with gaps.

    Such a row shows as NaN in the first result, so that complete rows cost no search.
    """
    graph = cells.graph
    means = gaussians.means
    covariance = gaussians.covariance
    if isinstance(covariance, DiagonalCovariance):
        no_factors = (means[:0],) * len(covariance.log_dets)
        covariance = LowRankCovariance(covariance, no_factors)

    def mend_some(_: Value, pending: Value, *results: Value) -> list[Value]:
        """Mend rows whose systems have one size. `pending` is that size, or 0 once mended."""
        size = pending.max()
        n_rows = (float(CELLS) / _cells_a_row(size, means, covariance) + 1.0).as_int()
        chosen = pending.apply("Equal", size).apply("NonZero").take(0).part(0, n_rows)
        rows = cells.take(chosen, axis=1).T
        if isinstance(covariance, FullCovariance):
            squared, log_dets = _full(rows, size.as_int(), means, covariance)
        else:
            squared, log_dets = _low_rank(rows, means, covariance)
        dims = (~rows.is_nan()).as_float().sum(axis=1).T
        mended = finish(squared, log_dets, dims)
        still_pending = pending.apply("ScatterElements", chosen, pending.take(chosen) * 0.0)
        pairs = zip(results, mended, strict=True)
        return [still_pending, *(_with_columns(old, chosen, new) for old, new in pairs)]

    def mend_all(_: Value, *results: Value) -> list[Value]:
        pending = cells.is_nan().as_float().sum(keep=False)
        if isinstance(covariance, LowRankCovariance):
            # Its systems have the size of its rank, however many gaps a row has.
            pending = pending.apply("Sign")
        _, *mended = graph.loop(mend_some, pending, *results, while_any=True)
        return mended

    # A loop of one turn, or of none, serves as an `if`.
    has_gaps = results[0].take(0).sum(keep=False).is_nan()
    return graph.loop(mend_all, *results, turns=has_gaps.as_int())


def _cells_a_row(
    n_gaps: Value, means: Array, covariance: FullCovariance | LowRankCovariance
) -> Value:
    """Return roughly the working memory that mending one row takes."""
    n_gaussians, width = means.shape
    if isinstance(covariance, FullCovariance):
        cells_a_gap = len(covariance.log_dets) * width + n_gaussians
        return n_gaps * float(cells_a_gap) + float(means.size)
    largest_rank = max(map(len, covariance.factors))
    return n_gaps.graph.value([float(means.size + width * largest_rank)])


def _with_columns(table: Value, columns: Value, new: Value) -> Value:
    """Return the table after `table[:, columns] = new`."""
    positions = columns.apply("Expand", new.apply("Shape"))
    return table.apply("ScatterElements", positions, new, axis=1)


def _full(
    rows: Value, n_gaps: Value, means: Array, covariance: FullCovariance
) -> tuple[Value, Value]:
    """Return the results for full covariances, of (rows, columns) that each have `n_gaps` gaps.

    The marginal distance is the least that any filling of the gaps gives. Filling a gap moves the
    whitened residual along that column of the whitener, so this is least squares on those columns.
    The determinant of its normal equations is that of the precision among the gaps, and times the
    whole covariance's it gives the marginal's. Tensors are (matrices, rows, vectors, columns).
    """
    graph = rows.graph
    whiteners = covariance.whiteners
    is_missing = rows.is_nan()
    rows_by_gaps = graph.concatenate([[-1], n_gaps])
    gap_columns = is_missing.apply("NonZero").take(1).apply("Reshape", rows_by_gaps)

    # A shared covariance whitens each row once, from the first mean, and then shifts it.
    origins = means[: len(whiteners)]
    by_column = graph.transposed(whiteners)
    centred = is_missing.where(0.0, rows - origins[:, None])
    residuals = (centred @ by_column).unsqueeze(2)
    if len(whiteners) < len(means):
        residuals -= (means - origins) @ whiteners[0].T

    directions = by_column.take(gap_columns, axis=1)
    normal_equations = directions @ _flipped(graph.concatenate([directions, residuals], axis=2))
    fillings, log_dets = _solve(normal_equations, n_gaps)
    residuals -= _flipped(fillings) @ directions
    squared = _sums_by_gaussian(residuals * residuals, len(means))
    return squared, log_dets + covariance.log_dets[:, None]


def _low_rank(rows: Value, means: Array, covariance: LowRankCovariance) -> tuple[Value, Value]:
    """Return the results for covariances that are a diagonal plus a low-rank part.

    Scaled by its diagonal, such a covariance is I + A'A over the observed columns. Let S be
    I + AA'. By Woodbury's identity, a residual r has the distance r'r - (Ar)' inv(S) Ar, and the
    determinant is that of S. Tensors are (1, rows, vectors, columns).
    """
    graph = rows.graph
    rows = rows.unsqueeze(0, 2)
    is_missing = rows.is_nan()
    observed = (~is_missing).as_float()
    means_by_matrix = np.split(means, len(covariance.factors))
    matrices = zip(covariance.factors, covariance.base.whiteners, means_by_matrix, strict=True)
    all_squared = []
    all_log_dets = []
    for factor, whitener, own_means in matrices:
        axes = factor * whitener if len(factor) else np.zeros_like(means[:1])
        residuals = is_missing.where(0.0, rows - own_means) * whitener
        by_column = graph.transposed(axes)
        along_axes = _flipped(residuals @ by_column)
        system = (observed * axes) @ by_column + np.eye(len(axes))
        solved, log_det = _solve(graph.concatenate([system, along_axes], axis=3), len(axes))

        explained = _sums_by_gaussian(_flipped(along_axes * solved), len(own_means))
        all_squared.append(_sums_by_gaussian(residuals * residuals, len(own_means)) - explained)
        log_variances = -2 * np.log(whitener)
        all_log_dets.append(log_det + _sums_by_gaussian(observed * log_variances, 1))
    return graph.concatenate(all_squared).at_least(0.0), graph.concatenate(all_log_dets)


def _solve(systems: Value, size: Value | int) -> tuple[Value, Value]:
    """Return inv(A) B and log det A, from [A B] in the last two axes. A is positive definite.

    This is Gauss-Jordan elimination. Each turn drops the first column and moves the first line to
    the end, so the pivot is always in the corner.
    """

    def eliminate(_: Value, systems: Value, log_dets: Value) -> list[Value]:
        first_column = systems.part(0, 1, axis=3)
        rest = systems.part(1, None, axis=3)
        pivots = first_column.part(0, 1, axis=2)
        first_line = rest.part(0, 1, axis=2) / pivots
        other_lines = rest.part(1, None, axis=2) - first_column.part(1, None, axis=2) * first_line
        reduced = systems.graph.concatenate([other_lines, first_line], axis=2)
        return [reduced, log_dets + pivots.log()]

    zeros = np.zeros((1, 1, 1, 1))
    solved, log_dets = systems.graph.loop(eliminate, systems, zeros, turns=size)
    return solved, log_dets.squeeze(2, 3)


def _flipped(stack: Value) -> Value:
    """Return a tensor of four axes with the last two swapped."""
    # The Reshape changes nothing. Without it, onnxruntime 1.20 fuses a Transpose and a MatMul into
    # an operator that it has only for float32.
    return stack.apply("Transpose", perm=[0, 1, 3, 2]).apply("Reshape", [0, 0, 0, 0])


def _sums_by_gaussian(terms: Value, n_gaussians: int) -> Value:
    """Return (Gaussians, rows) sums over the last axis of (matrices, rows, means of each, any)."""
    sums = terms.sum(axis=3, keep=False).apply("Transpose", perm=[0, 2, 1])
    return sums.apply("Reshape", [n_gaussians, -1])
