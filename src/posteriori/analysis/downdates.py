"""Closed forms for a block's log-likelihood of each training row, had that row been left out.

All give (classes, rows), with NaN in rows for which the form does not hold or would lose digits.
"""

from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from posteriori.analysis.task import labels_of
from posteriori.densities.gaussians import LOG_2PI
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.counts import BernoulliBlock, MultinomialBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate
from posteriori.tables.numbers import Sparse

# A row may take all but this share of the scatter in its direction before too many digits cancel.
_LEAST_LEFT = 1e-4
_SPAN_CELLS = 2**19


def downdate(block: Block, batch: Batch, sizes: Array) -> Array:
    """`block` holds the statistics of exactly these unweighted rows; `sizes` counts each class."""
    out = np.full((len(sizes), len(batch)), np.nan)
    if form := _form(block):
        sparse = isinstance(batch.numeric, Sparse) and not isinstance(block, GaussianBlock)
        width = len(sizes) + (64 if sparse else batch.numeric.shape[1])
        with np.errstate(divide="ignore", invalid="ignore"):
            for span in spans(len(batch), _SPAN_CELLS // width + 1):
                part = batch.take(span)
                out[:, span] = form(block, part, labels_of(part).codes)
    return out


def _form(block: Block) -> Any:
    if isinstance(block, GaussianBlock):
        moments, smoothing, repairs = block.moments, block.smoothing, block.repairs
        if smoothing.shrinkage or smoothing.pooling:
            return None
        if repairs.borrowed or repairs.floored or repairs.unseen:
            return None
        if moments.structure is Structure.DIAGONAL:
            return _diagonal
        if moments.has_gaps:
            return None
        return _full if moments.structure is Structure.FULL else _shared
    if isinstance(block, CategoricalBlock):
        return _categorical if block.weights is None else None
    if isinstance(block, BernoulliBlock):
        return _bernoulli if np.all(block.alpha) and block.binarize is not None else None
    if isinstance(block, MultinomialBlock):
        return _multinomial if np.all(block.alpha) or not block.complement else None
    return _text if isinstance(block, TextBlock) else None


def _left(lost: Array) -> Array:
    left = 1 - lost
    left[left < _LEAST_LEFT] = np.nan
    return left


def _own_class(size: Array, unbiased: bool) -> tuple[Array, Array, Array]:
    """How a class of this size sees a row at squared distance d, once that row has left it.

    The scatter loses size / (size - 1) times the row's outer product. Of the three results (loss,
    gain, shrink), it keeps `left` = 1 - loss * d along the row, and its divisor falls by `shrink`.
    By Sherman and Morrison's identity the distance becomes gain * d / left, and by the determinant
    lemma the determinant changes by left / shrink ** columns.
    """
    stretch, divisor = size / (size - 1), size - unbiased
    shrink = (divisor - 1) / divisor
    return stretch / divisor, stretch**2 * shrink, shrink


def _full(block: GaussianBlock, batch: Batch, groups: Array) -> Array:
    gaussians, own = block.gaussians, (groups, np.arange(len(groups)))
    squared = gaussians.distances(as_rows(batch.numeric[:])).squared
    loss, gain, shrink = _own_class(block.moments.sizes, block.smoothing.unbiased)
    left, volume = _left(loss[groups] * squared[own]), len(gaussians.columns) * np.log(shrink)
    squared[own] = gain[groups] * squared[own] / left + np.log(left) - volume[groups]
    return gaussians.log_peaks[:, None] - 0.5 * squared


def _diagonal(block: GaussianBlock, batch: Batch, groups: Array) -> Array:
    """Every column is a Gaussian of its own, with its own count of observed cells."""
    gaussians, rows = block.gaussians, as_rows(batch.numeric[:])
    scores, rows = gaussians.log_densities(rows), gaussians.modelled(rows)
    counts, variances = block.moments.counts[:, gaussians.columns], gaussians.covariance.variances
    loss, gain, shrink = _own_class(counts, block.smoothing.unbiased)
    volumes = np.log(variances / shrink) + LOG_2PI
    for k in np.unique(groups):
        own = np.flatnonzero(groups == k)
        lost = rows[own] - gaussians.means[k]
        lost *= np.sqrt(loss[k] / variances[k])
        seen = rows[own] == rows[own] if block.moments.has_gaps else np.ones(rows.shape[1], bool)
        left = _left(np.square(lost, out=lost) if seen.all() else np.where(seen, lost**2, 0))
        distances = (1 / left - 1) @ (gain[k] / loss[k])
        scores[k, own] = -0.5 * (
            distances + np.log(left) @ np.ones(left.shape[1]) + seen @ volumes[k]
        )
    return scores


def _shared(block: GaussianBlock, batch: Batch, groups: Array) -> Array:
    """Without the determinant, which all classes share."""
    gaussians, sizes, own = block.gaussians, block.moments.sizes, (groups, np.arange(len(groups)))
    squared = gaussians.distances(as_rows(batch.numeric[:])).squared
    means = gaussians.means
    apart = gaussians.covariance.distances(means, means, 1.0, np.zeros(len(means)))
    assert apart is not None
    stretch = sizes[groups] / (sizes[groups] - 1)
    divisor, near = sizes.sum() - block.smoothing.unbiased * len(sizes), squared[own]
    left = _left(stretch * near / divisor)
    along = (squared + near - apart[:, groups]) / 2  # The law of cosines.
    squared += stretch / (divisor * left) * along**2
    squared[own] = stretch**2 * near / left
    return -0.5 * (divisor - 1) / divisor * squared


def _multinomial(block: MultinomialBlock, batch: Batch, groups: Array) -> Array:
    from scipy.sparse import csr_array

    numeric = batch.numeric
    rows = csr_array(numeric.matrix if isinstance(numeric, Sparse) else as_rows(numeric[:]))
    rows = rows.astype(np.float64)
    rows.eliminate_zeros()
    owners, n_rows = np.arange(len(groups)).repeat(np.diff(rows.indptr)), len(groups)
    counts = block.counts.sum(axis=0) - block.counts if block.complement else block.counts
    lengths, scores = rows.sum(axis=1), np.empty((len(counts), n_rows))
    for k, line in enumerate(counts):
        counted = (groups == k) != block.complement  # The rows that went into this line.
        alpha = block.alpha + np.zeros_like(line)
        left = (line[rows.indices] - counted[owners] * rows.data).clip(0) + alpha[rows.indices]
        logs, log_totals = np.log(left), np.log((line + alpha).sum() - counted * lengths)
        scores[k] = np.bincount(owners, rows.data * logs, n_rows) - lengths * log_totals
        if block.norm:
            before = np.log(line + alpha)
            change = np.bincount(owners, logs - before[rows.indices], n_rows)
            scores[k] /= len(line) * log_totals - before.sum() - change
    return -scores if block.complement else scores


class _BernoulliLessOne(BernoulliBlock):
    """Whichever outcome a cell has, its class has seen that outcome once less."""

    @cached_property
    def log_outcomes(self) -> tuple[Array, Array]:
        totals = np.log((self.trials - 1).clip(0) + 2 * self.alpha)
        yes, no = ((each - 1).clip(0) for each in (self.counts, self.trials - self.counts))
        return np.log(yes + self.alpha) - totals, np.log(no + self.alpha) - totals


def _bernoulli(block: BernoulliBlock, batch: Batch, groups: Array) -> Array:
    less = _BernoulliLessOne(**{each.name: getattr(block, each.name) for each in fields(block)})
    scores, without = (each.scorer(batch)(slice(0, len(batch))) for each in (block, less))
    return np.where(np.arange(len(scores))[:, None] == groups, without, scores)


def _categorical(block: CategoricalBlock, batch: Batch, groups: Array) -> Array:
    (codes, levels), scores = (
        batch.categorical,
        np.zeros((len(block.columns[0].counts), len(batch))),
    )
    for j, column in enumerate(block.columns):
        owners = np.flatnonzero(codes[:, j] >= 0)
        found = locate(column.levels, levels[j])[codes[owners, j]]
        scores += _frequencies(column, block.alpha, groups, owners, found, np.ones(len(owners)))
    return scores


def _text(block: TextBlock, batch: Batch, groups: Array) -> Array:
    rows, words = batch.text[block.position]
    owners = np.arange(len(groups)).repeat(np.diff(rows.indptr))
    found = locate(block.words.levels, words)[rows.indices]
    return block.weight * _frequencies(block.words, block.alpha, groups, owners, found, rows.data)


def _frequencies(
    table: Frequencies, alpha: float, groups: Array, owners: Array, levels: Array, times: Array
) -> Array:
    """Row owners[i] holds levels[i], times[i] times. A level that only it holds leaves with it."""
    n_rows, scores = len(groups), np.empty((len(table.counts), len(groups)))
    stays = table.counts.sum(axis=0)[levels] > times
    n_levels = len(table.levels) - np.bincount(owners[~stays], minlength=n_rows)
    lengths = np.bincount(owners, times, n_rows)
    owners, levels, times = owners[stays], levels[stays], times[stays]
    for k, line in enumerate(table.counts):
        own = groups == k
        totals = line.sum() - own * lengths + alpha * n_levels
        shares = (line[levels] - own[owners] * times + alpha) / totals[owners]
        scores[k] = np.bincount(owners, times * np.log(shares), n_rows)
    return scores
