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
    """Over each row's observed cells."""

    squared: Value  # (Gaussians, rows)
    log_dets: Value  # (Gaussians or 1, rows)
    dims: Value  # (1, rows)


def gaussian_scores(rows: Rows, block: GaussianBlock) -> Value:
    """As `Gaussians.discriminants`."""
    span, gaussians = rows.span, block.gaussians

    def densities(squared: Value, log_dets: Value, dims: Value) -> list[Value]:
        return [(squared + log_dets) * (dims.apply("Sign") * -0.5)]

    if not (gaussians.is_linear and gaussians.means.size):
        return densities(*distances(span, rows.numbers, gaussians))[0]
    cells, (origin, slopes, intercepts) = modelled(rows.numbers, gaussians), gaussians.linear
    linear = (cells - origin.T).times(slopes[0]) + intercepts[:, None]
    (scores,) = mend_gaps(cells, gaussians, [linear], densities)
    span.require_finite(scores)
    return scores


def mixture_scores(rows: Rows, block: MixtureBlock) -> Value:
    """As the block's relative scorer."""
    span, cells, parts, gaussians = rows.span, scaled_cells(rows, block), [], None
    for term in block.weighted_terms:
        if term.gaussians is not gaussians:
            squared, log_dets, dims = distances(span, cells, gaussians := term.gaussians)
        components, dof = term.components, float(term.regularisations[0].dof)
        offsets = log_dets * -0.5 + components.log_shares[:, None]
        terms = (squared * (1 / dof)).log1p() * ((dims + dof) * -0.5) + offsets
        parts.append(by_class(span, terms, components.ends, Value.log_sum_exp) * term.weights)
    return span.graph("Sum", span.zeros(block.components.n_classes), *parts)


def scaled_cells(rows: Rows, block: MixtureBlock) -> Value:
    """As `MixtureBlock.scaled_rows`."""
    cells = rows.numbers.take(block.columns)
    rows.span.refuse(cells.apply("IsInf"))
    return _transformed(cells, block.transform)


def modelled(cells: Value, gaussians: Gaussians) -> Value:
    return cells if len(gaussians.columns) == gaussians.width else cells.take(gaussians.columns)


def distances(span: Span, cells: Value, gaussians: Gaussians) -> Distances:
    """As `Gaussians.distances`."""
    means, covariance, zeros = gaussians.means, gaussians.covariance, span.zeros(1)
    if not means.size:
        return Distances(span.zeros(len(means)), zeros, zeros)
    span.reserve(means.size)
    cells = modelled(cells, gaussians)
    if isinstance(covariance, DiagonalCovariance):
        missing = cells.apply("IsNaN")
        observed = missing.apply("Not").as_float()
        residuals = (missing.where(0.0, cells) - means[..., None]) * observed
        squared = _lengths(residuals * covariance.whiteners[..., None])
        span.require_finite(squared)
        return Distances(squared, observed.times(np.log(covariance.variances)), observed.sum())

    if isinstance(covariance, FullCovariance):
        squared = _projected_lengths(cells, means, covariance.whiteners)
    else:
        squared = _lengths((cells - means[..., None]) * covariance.base.whiteners[..., None])
        squared -= _projected_lengths(cells, means, covariance.corrections)
    complete = squared, zeros + covariance.log_dets[:, None], zeros + float(means.shape[1])
    squared, log_dets, dims = mend_gaps(cells, gaussians, complete, Distances)
    span.require_finite(squared)
    return Distances(squared.apply("Max", 0.0), log_dets, dims)


def _projected_lengths(cells: Value, means: Array, matrices: Array | list[Array]) -> Value:
    """|matrices[g] (x - means[g])|^2. Centring comes first, or far-off data would cancel."""
    if isinstance(matrices, list):  # Factors of any rank, 0 included.
        matrices = [each if len(each) else np.zeros_like(means[:1]) for each in matrices]
    if len(matrices) < len(means):
        along = (cells - means[0, :, None]).times(matrices[0])
        return _lengths(along - ((means - means[0]) @ matrices[0].T)[..., None])
    if not isinstance(matrices, list):
        return _lengths((cells - means[..., None]).times(matrices))
    pairs = zip(means[:, None, :, None], matrices, strict=True)
    lengths = [_lengths((cells - mean).times(matrix[None])) for mean, matrix in pairs]
    return cells.graph("Concat", *lengths, axis=0)


def _lengths(vectors: Value) -> Value:
    """Squared, from (Gaussians, dimensions, rows) to (Gaussians, rows)."""
    return (vectors * vectors).sum(axis=1, keep=False)


def _transformed(cells: Value, transform: Transform) -> Value:
    z = (cells - transform.centres[:, None]) * (1 / transform.widths[:, None])
    size = z.apply("Abs")
    size = (size > FARTHEST).where(FARTHEST, size)  # Clip need not keep a NaN.
    if transform.asinh:  # onnxruntime's Asinh takes only float32.
        square = size * size
        size = (size + square / ((square + 1.0).apply("Sqrt") + 1.0)).log1p()
    return size * z.apply("Sign") * transform.gains[:, None]


def by_class(span: Span, terms: Value, ends: Array, reduce: Callable[[Value, int], Value]) -> Value:
    """Reduce the components before each of `ends`, in a way that ignores -inf."""
    sizes = np.diff(ends, prepend=0)
    if (sizes == 1).all():
        return terms
    slots = np.arange(sizes.max())
    used = slots < sizes[:, None]
    span.reserve(used.size)
    grid = terms.take(np.where(used, (ends - sizes)[:, None] + slots, 0))
    grid += np.where(used, 0.0, -np.inf)[..., None]
    return reduce(grid, 1).apply("Squeeze", [1])
