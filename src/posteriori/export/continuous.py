"""Gaussians and mixtures, from (columns, rows) to (classes, rows)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance, FullCovariance
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.transform import Transform
from posteriori.export.gaps import mend_gaps
from posteriori.export.graph import Value
from posteriori.export.spans import Rows, Span
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.tables.batch import Array


class Distances(NamedTuple):
    """What Gaussian densities need to know of some rows, over each row's observed cells."""

    squared: Value  # (Gaussians, rows): Mahalanobis distances.
    log_dets: Value  # (Gaussians or 1, rows)
    dims: Value  # (1, rows): the number of observed cells.


def gaussian_scores(rows: Rows, block: GaussianBlock) -> Value:
    """Return (classes, rows) as `Gaussians.discriminants` does."""
    gaussians = block.gaussians

    def log_densities(squared: Value, log_dets: Value, dims: Value) -> list[Value]:
        # A row with no observed cell has a sign of 0, and so scores exactly 0 in every class.
        return [(squared + log_dets) * (dims.apply("Sign") * -0.5)]

    if not (gaussians.is_linear and gaussians.means.size):
        (scores,) = log_densities(*distances(rows.span, rows.numbers, gaussians))
        return scores
    cells = modelled(rows.numbers, gaussians)
    origin, slopes, intercepts = gaussians.linear
    if_complete = (cells - origin.T).times(slopes[0]) + intercepts[:, None]
    (scores,) = mend_gaps(cells, gaussians, [if_complete], log_densities)
    rows.span.require_finite(scores)
    return scores


def mixture_scores(rows: Rows, block: MixtureBlock) -> Value:
    """Return (classes, rows) as `MixtureBlock.scorer` does, up to a term common to all classes."""
    span = rows.span
    cells = scaled_cells(rows, block)
    by_term = []
    gaussians = None
    for term in block.weighted_terms:
        if term.gaussians is not gaussians:  # Terms that differ only in their tails share these.
            gaussians = term.gaussians
            squared, log_dets, dims = distances(span, cells, gaussians)
        # The log density of a multivariate t is -(dims + dof) / 2 * log(1 + squared / dof), plus
        # these offsets and what is the same for every component.
        dof = float(term.regularisations[0].dof)
        offsets = log_dets * -0.5 + term.components.log_shares[:, None]
        by_component = (squared * (1 / dof)).log1p() * ((dims + dof) * -0.5) + offsets
        scores = by_class(span, by_component, term.components.ends, Value.log_sum_exp)
        by_term.append(scores * term.weights)
    return span.graph("Sum", span.zeros(block.components.n_classes), *by_term)


def scaled_cells(rows: Rows, block: MixtureBlock) -> Value:
    """Return the block's (columns, rows) as `MixtureBlock.scaled_rows` does."""
    cells = rows.numbers.take(block.columns)
    rows.span.refuse(cells.is_inf())
    transform = block.transform
    z = standardised(cells, transform)
    size = z.abs()
    size = (size > FARTHEST).where(FARTHEST, size)  # Clip need not keep a NaN.
    if transform.asinh:
        size = _asinh(size)
    return size * z.apply("Sign") * transform.gains[:, None]


def standardised(cells: Value, transform: Transform) -> Value:
    """Return (columns, rows) cells less the transform's centres, over its widths."""
    return (cells - transform.centres[:, None]) * (1 / transform.widths[:, None])


def _asinh(x: Value) -> Value:
    """Return asinh(x) for x from 0 up, since onnxruntime's own takes only float32.

    It is log(x + sqrt(1 + x^2)), in which sqrt(1 + x^2) - 1 is written so that nothing cancels.
    """
    square = x * x
    return (x + square / ((square + 1.0).sqrt() + 1.0)).log1p()


def modelled(cells: Value, gaussians: Gaussians) -> Value:
    """Return those of the (columns, rows) cells that the Gaussians model."""
    if len(gaussians.columns) == gaussians.width:
        return cells
    return cells.take(gaussians.columns)


def distances(span: Span, cells: Value, gaussians: Gaussians) -> Distances:
    """Return what `Gaussians.distances` does, for (columns, rows) cells."""
    means = gaussians.means
    covariance = gaussians.covariance
    zeros = span.zeros(1)
    if not means.size:
        return Distances(span.zeros(len(means)), zeros, zeros)
    span.reserve(means.size)
    cells = modelled(cells, gaussians)
    if isinstance(covariance, DiagonalCovariance):
        return _diagonal_distances(span, cells, means, covariance)

    if isinstance(covariance, FullCovariance):
        squared = _projected_lengths(cells, means, covariance.whiteners)
    else:
        # By Woodbury's identity, the distance under the diagonal part less a low-rank correction.
        whitened = (cells - means[..., None]) * covariance.base.whiteners[..., None]
        squared = _squared_lengths(whitened)
        squared -= _projected_lengths(cells, means, covariance.corrections)
    if_complete = Distances(
        squared, log_dets=zeros + covariance.log_dets[:, None], dims=zeros + float(means.shape[1])
    )
    squared, log_dets, dims = mend_gaps(cells, gaussians, if_complete, Distances)
    span.require_finite(squared)
    return Distances(squared.at_least(0.0), log_dets, dims)


def _diagonal_distances(
    span: Span, cells: Value, means: Array, covariance: DiagonalCovariance
) -> Distances:
    """Return the distances for independent columns, where a missing cell just drops out."""
    is_missing = cells.is_nan()
    observed = (~is_missing).as_float()
    residuals = (is_missing.where(0.0, cells) - means[..., None]) * observed
    squared = _squared_lengths(residuals * covariance.whiteners[..., None])
    span.require_finite(squared)
    return Distances(squared, observed.times(np.log(covariance.variances)), observed.sum())


def _projected_lengths(cells: Value, means: Array, matrices: Array | list[Array]) -> Value:
    """Return (Gaussians, rows) |matrices[g] (x - means[g])|^2. One matrix may serve them all.

    The cells are centred before they are multiplied, or data far from 0 would cancel.
    """
    if isinstance(matrices, list):  # They are factors of any rank, and one of rank 0 has no lines.
        matrices = [matrix if len(matrix) else np.zeros_like(means[:1]) for matrix in matrices]
    if len(matrices) < len(means):
        (shared,) = matrices
        from_first_mean = (cells - means[0, :, None]).times(shared)
        other_means = (means - means[0]) @ shared.T
        return _squared_lengths(from_first_mean - other_means[..., None])
    if not isinstance(matrices, list):
        return _squared_lengths((cells - means[..., None]).times(matrices))
    lengths = [
        _squared_lengths((cells - mean[None, :, None]).times(matrix[None]))
        for mean, matrix in zip(means, matrices, strict=True)
    ]
    return cells.graph.concatenate(lengths)


def _squared_lengths(vectors: Value) -> Value:
    """Return (Gaussians, rows) from (Gaussians, dimensions, rows)."""
    return (vectors * vectors).sum(axis=1, keep=False)


def by_class(span: Span, terms: Value, ends: Array, reduce: Callable[[Value, int], Value]) -> Value:
    """Return (classes, rows) from (components, rows), by a reduction that ignores -inf.

    Each class's components are together, and end before its entry in `ends`.
    """
    sizes = np.diff(ends, prepend=0)
    if (sizes == 1).all():
        return terms
    # The terms are laid out as (classes, slots, rows), with -inf in the slots that are left over.
    slots = np.arange(sizes.max())
    is_used = slots < sizes[:, None]
    span.reserve(is_used.size)
    starts = ends - sizes
    grid = terms.take(np.where(is_used, starts[:, None] + slots, 0))
    grid += np.where(is_used, 0.0, -np.inf)[..., None]
    return reduce(grid, 1).squeeze(1)
