"""Splitting the log-likelihood ratio of two classes among the columns.

Everything here takes `first` and `second`, the (rows,) positions of the classes to compare.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance, FullCovariance, patterns
from posteriori.densities.discrete import at_positions
from posteriori.densities.gaussians import Gaussians
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model import prediction
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.counts import BernoulliBlock, MultinomialBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate
from posteriori.tables.numbers import Sparse
from posteriori.tables.schema import Kind

MOST_CELLS = 2**27
_SPAN_CELLS = 2**19

# From centred rows to decorrelated ones; and each column's share of the log-determinant.
Whitening = tuple[Callable[[Array], Array], Array]


def contributions(model: Model, batch: Batch, first: Array, second: Array) -> Any:
    """(rows, columns): an array, or a sparse one for sparse counts."""
    block, width = model.blocks[0], len(model.schema.names)
    if isinstance(block, MultinomialBlock) and isinstance(batch.numeric, Sparse):
        return count_ratios(batch.numeric.matrix, block.log_probabilities, first, second)
    if len(batch) * width > MOST_CELLS:
        raise ValueError(
            f"The contributions of {len(batch):,} rows and {width:,} columns would pass the limit "
            f"of {MOST_CELLS:,} cells. Explain {MOST_CELLS // width:,} rows or fewer at a time."
        )
    out = np.zeros((len(batch), width))
    for span in spans(len(batch), _SPAN_CELLS // width + 1):
        part, pair = batch.take(span), (first[span], second[span])
        for block in model.scored:
            positions, ratios = _block_ratios(model, block, part, *pair)
            out[span, positions] += ratios
        if model.tuning and model.tuning.reach:
            out[span] *= _fading(model, part, out[span].sum(axis=1), *pair)[:, None]
    return out


def count_ratios(counts: Any, table: Array, first: Array, second: Array) -> Any:
    """Sparse (rows, words) counts, each times its word's ratio in a (classes, words) table."""
    from scipy.sparse import csr_array

    ratios = csr_array(counts, dtype=np.float64, copy=True)
    ratios.eliminate_zeros()
    rows, words = np.arange(len(first)).repeat(np.diff(ratios.indptr)), ratios.indices
    ratios.data *= _minus(table[first[rows], words], table[second[rows], words])
    return ratios


def word_ratios(block: TextBlock, batch: Batch, first: Array, second: Array) -> Any:
    """Sparse, over the batch's own words."""
    counts, words = batch.text[block.position]
    table = at_positions(block.log_probabilities, locate(block.words.levels, words))
    return count_ratios(counts, block.weight * table, first, second)


def _minus(ours: Array, theirs: Array) -> Array:
    """What is impossible in both classes favours neither."""
    return np.subtract(ours, theirs, out=np.zeros_like(ours), where=ours != theirs)


def _fading(model: Model, batch: Batch, raw: Array, first: Array, second: Array) -> Array:
    """The share of each row's ratio that the background leaves."""
    score, each = prediction.scorer(model, batch, relative=True), np.arange(len(batch))
    scores = prediction.by_rows(model, batch, score, len(model.classes))
    faded = scores[each, first] - scores[each, second]
    return np.divide(faded, raw, out=np.ones_like(raw), where=np.abs(raw) > 1e-10)


def _block_ratios(
    model: Model, block: Block, batch: Batch, first: Array, second: Array
) -> tuple[list[int], Array]:
    """The positions of a block's columns, and their (rows, columns) ratios."""
    if isinstance(block, TextBlock):
        ratios = word_ratios(block, batch, first, second).sum(axis=1)[:, None]
        return [model.schema.positions(Kind.TEXT)[block.position]], ratios
    if isinstance(block, CategoricalBlock):
        codes, levels = batch.categorical
        ratios = np.empty(codes.shape)
        for j, (column, table) in enumerate(zip(block.columns, block.log_likelihoods, strict=True)):
            # The last position, of zeros, is the one that a missing cell's -1 picks.
            table = at_positions(table, np.append(locate(column.levels, levels[j]), -1))
            ratios[:, j] = _minus(table[first, codes[:, j]], table[second, codes[:, j]])
        return list(model.schema.positions(Kind.CATEGORICAL)), ratios
    rows = as_rows(batch.numeric[:])
    if isinstance(block, MultinomialBlock):
        ratios = _times(rows, block.log_probabilities, first, second)
    elif isinstance(block, BernoulliBlock):
        yeses = rows if block.binarize is None else (rows > block.binarize) + 0 * rows
        yes, no = block.log_outcomes
        ratios = _times(yeses, yes, first, second) + _times(1 - yeses, no, first, second)
    else:
        assert isinstance(block, GaussianBlock | MixtureBlock)
        ratios = _density_ratios(block, rows, first, second)
    return list(model.schema.positions(Kind.NUMERIC)), ratios


def _times(counts: Array, table: Array, first: Array, second: Array) -> Array:
    ratios = _minus(table[first], table[second])
    return np.multiply(counts, ratios, out=np.zeros_like(ratios), where=counts > 0)


def _density_ratios(
    block: GaussianBlock | MixtureBlock, rows: Array, first: Array, second: Array
) -> Array:
    gaussians, out = block.gaussians, np.zeros(rows.shape)
    rows = gaussians.modelled(block.warp(rows) if isinstance(block, MixtureBlock) else rows)
    for members, observed in patterns(rows):
        if not len(observed):
            continue
        marginal = _Marginal(gaussians, observed)
        for sign, classes in ((1, first[members]), (-1, second[members])):
            for k in np.unique(classes):
                own = members[classes == k]
                cells = rows[own[:, None], observed]
                if isinstance(block, MixtureBlock):
                    shares = block.weight * _mixture_shares(block, marginal, k, cells)
                else:
                    shares = -0.5 * np.add(*marginal.squares(k, cells))
                out[own[:, None], gaussians.columns[observed]] += sign * shares
    return out


class _Marginal:
    """Gaussians over some of their columns."""

    def __init__(self, gaussians: Gaussians, columns: Array) -> None:
        self._shared, self._means = gaussians.shared, gaussians.means[:, columns]
        self._whitening = cache(lambda g: _whitening(gaussians, g, columns))

    def squares(self, g: int, cells: Array) -> tuple[Array, Array]:
        """Each cell's share of the squared distance, and each column's of the log-determinant."""
        whiten, log_dets = self._whitening(0 if self._shared else g)
        return whiten(cells - self._means[g]) ** 2, log_dets


def _whitening(gaussians: Gaussians, g: int, columns: Array) -> Whitening:
    """Standardise, then apply the symmetric inverse root of the correlations.

    Of all whitenings this keeps each column closest to itself (ZCA-cor in Kessy, Lewin and
    Strimmer 2018), and it favours neither an order of the columns nor their units.
    """
    covariance = gaussians.covariance
    if isinstance(covariance, DiagonalCovariance):
        scales = covariance.whiteners[g, columns]
        return lambda centred: centred * scales, -2 * np.log(scales)
    if isinstance(covariance, FullCovariance):
        own = FullCovariance.of(covariance.matrices[g][np.ix_(columns, columns)][None])
        # Rotating the model's own whitener keeps its distances, however ill-conditioned.
        turn, gains, axes = np.linalg.svd(own.whiteners[0] * np.sqrt(own.variances))
        symmetric = own.whiteners[0].T @ turn @ axes
        log_dets = np.log(own.variances[0]) - 2 * np.log(gains) @ axes**2
        return lambda centred: centred @ symmetric, log_dets
    scales = covariance.base.whiteners[g, columns]
    _, spreads, axes = np.linalg.svd(covariance.factors[g][:, columns] * scales, False)
    cuts = (1 + spreads**2) ** -0.5 - 1
    log_dets = np.log1p(spreads**2) @ axes**2 - 2 * np.log(scales)
    return lambda centred: centred * scales + (centred * scales) @ axes.T * cuts @ axes, log_dets


def _mixture_shares(block: MixtureBlock, marginal: _Marginal, k: int, cells: Array) -> Array:
    """Each cell's share of one class's log density, less what all classes have in common."""
    log_shares, dof = block.components.log_shares, block.blend.dof
    own = np.flatnonzero((block.owners == k) & (log_shares > -np.inf))
    shares = np.empty((len(own), *cells.shape))
    for share, g in zip(shares, own.tolist(), strict=True):
        squares, log_dets = marginal.squares(g, cells)
        distance = squares.sum(axis=1, keepdims=True).clip(1e-200)
        # Student's tails discount the whole distance, and so every cell's part of it alike.
        discount = (dof + cells.shape[1]) * np.log1p(distance / dof) / distance
        share[:] = -0.5 * (discount * squares + log_dets)
    joint = shares.sum(axis=2) + log_shares[own, None]
    density = np.logaddexp.reduce(joint, axis=0)
    belief = np.exp(joint - joint.max(axis=0))
    expected = np.einsum("cr,crj->rj", belief / belief.sum(axis=0), shares)
    # What remains is the price of picking a cluster. It falls to the cells that do the picking.
    sway = np.ptp(shares, axis=0) + 1e-200
    rest = density - expected.sum(axis=1)
    return expected + rest[:, None] * (sway / sway.sum(axis=1, keepdims=True))
