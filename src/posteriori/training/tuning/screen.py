"""Telling the columns that bear on the class from noise, which would blur trees and clusters.

A column stays if it is related to the class; or correlated with one that is, since it can then
sharpen that one. A few trial trees find the rest: columns that act only together, and those that
explain what trees on the others get wrong.
"""

import numpy as np

from posteriori.kernels.binning import GAP, sum_by_bin
from posteriori.kernels.compiler import Array
from posteriori.kernels.threads import spans
from posteriori.statistics.forest import BinnedRows, Tree
from posteriori.statistics.scatter import reciprocal
from posteriori.training.tuning.folds import Folds

_FEW_ROWS = 40  # Too few to tell.
_FALSE_DISCOVERIES = 0.02  # The share of the kept columns that may be noise.
_MOST_CONTRASTS = 15  # Between classes.
# These bound the time of the search for correlated columns.
_MOST_PARTNERS, _PARTNER_ROWS = 64, 2000
# With this share of the columns informative, the others cost less than the screen's misses would.
_LITTLE_NOISE = 0.7
_TRIAL_ROUNDS = 2  # Six trees show an interaction, at a sixth of the cost of them all.
_CLEAR_GAIN = 3.0  # Standard errors, by which trees on all columns must beat those on the kept.
_MOST_TRIAL_SCORES = 2**21  # Rows times classes, which bounds the memory of the trial trees.


def screen(folds: Folds) -> Array:
    """Whether each numeric column, and then each categorical one, is evidence."""
    if len(folds.batch) < _FEW_ROWS or folds.n_classes < 2:
        return folds.informative
    kept = folds.informative.copy()
    rows = folds.binned.select(kept)
    if kept.any():
        kept[np.flatnonzero(kept)] = _informative(rows, np.random.default_rng(0))
    is_little_noise = kept.sum() > _LITTLE_NOISE * folds.informative.sum()
    return folds.informative if is_little_noise else kept


def _informative(rows: BinnedRows, random: np.random.Generator) -> Array:
    n_rows, n_classes = len(rows.labels), rows.n_classes
    contrasts = random.standard_normal((n_classes, min(n_classes, _MOST_CONTRASTS)))
    truths = contrasts[rows.labels]
    p_values = _association(rows, truths - rows.shares @ contrasts)
    kept = _with_partners(rows.bins, p_values)
    if kept.mean() > _LITTLE_NOISE or n_rows * n_classes > _MOST_TRIAL_SCORES:
        return kept
    every_row = np.arange(n_rows)
    trees, with_all = rows.grow(every_row, random, _TRIAL_ROUNDS)
    p_values = np.minimum(p_values, _confirmation(rows, trees))
    kept |= _discoveries(p_values)
    if kept.mean() > _LITTLE_NOISE:
        return kept
    if kept.any():
        _, with_kept = rows.select(kept).grow(every_row, random, _TRIAL_ROUNDS)
    else:
        with_kept = np.zeros_like(with_all)
    posteriors = _posteriors(rows, with_kept)

    # Parity hides from every test of one column, so the last word is with the trees themselves.
    gains = rows.weights * (_posteriors(rows, with_all) - posteriors)[every_row, rows.labels]
    if gains.mean() > _CLEAR_GAIN * gains.std() / n_rows**0.5:
        return np.ones_like(kept)
    residuals = truths - np.einsum("nk,kc->nc", posteriors, contrasts)
    return kept | _discoveries(np.minimum(p_values, _association(rows, residuals)))


def _posteriors(rows: BinnedRows, terms: Array) -> Array:
    """Return (rows, classes) probabilities, from trees' out-of-bag terms at the least smoothing."""
    joint = rows.shares * np.exp(terms[:-1].sum(axis=0))
    return joint / joint.sum(axis=1, keepdims=True)


def _discoveries(p_values: Array) -> Array:
    """Benjamini and Hochberg's rule."""
    ranked = np.sort(p_values)
    passed = ranked <= np.linspace(0, _FALSE_DISCOVERIES, len(ranked) + 1)[1:]
    return p_values <= ranked[passed].max(initial=-1)


def _association(rows: BinnedRows, residuals: Array) -> Array:
    """Each column's p-value for being unrelated to the (rows, any) residuals.

    Levels get Pearson's test. Numbers are tested for a trend, a bend and an effect of gaps.
    """
    from scipy.special import chdtrc

    n_rows, width = rows.bins.shape
    residuals = residuals * rows.weights[:, None]
    residuals -= residuals.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("nc,nd->cd", residuals, residuals) / n_rows)
    varying = variances > 1e-9 * variances[-1] + 1e-20
    white = np.einsum("nc,cd->nd", residuals, axes[:, varying] * variances[varying] ** -0.5)
    values, dof, out = np.column_stack([np.ones(n_rows), white]), varying.sum(), np.ones(width)
    for span in spans(width, 1024) if dof else ():
        bins = np.ascontiguousarray(rows.bins[:, span])
        table = np.zeros((bins.shape[1], GAP + 1, 1 + dof))
        sum_by_bin(bins, values, table)
        sizes, sums = table[..., 0], table[..., 1:]
        pearson = ((sums**2).sum(axis=2) * reciprocal(sizes)).sum(axis=1)
        by_level = chdtrc(((sizes > 0).sum(axis=1) - 1).clip(1) * dof, pearson)
        ranks = (sizes.cumsum(axis=1) - sizes / 2) * reciprocal(n_rows - sizes[:, GAP:]) - 0.5
        gaps = np.broadcast_to(np.arange(GAP + 1) == GAP, ranks.shape)
        shapes = np.array([ranks * ~gaps, ranks**2 * ~gaps, gaps])
        shapes -= (shapes * sizes).sum(axis=2, keepdims=True) / n_rows
        spreads = (shapes**2 * sizes).sum(axis=2) + 1e-9
        strongest = ((np.einsum("sjb,jbc->sjc", shapes, sums) ** 2).sum(axis=2) / spreads).max(0)
        ordered = np.arange(span.start, span.stop) < rows.n_ordered
        out[span] = np.where(ordered, 2 * chdtrc(dof, strongest), by_level)
    return out


def _with_partners(bins: Array, p_values: Array) -> Array:
    """The discoveries, and the columns that are correlated with one of the clearest."""
    from scipy.special import ndtri

    kept = _discoveries(p_values)
    if kept.all() or not kept.any():
        return kept
    clearest = np.argsort(p_values, kind="stable")[: min(kept.sum(), _MOST_PARTNERS)]
    columns = bins[:: len(bins) // _PARTNER_ROWS + 1].T.astype(np.float64, order="C")
    columns -= columns.mean(axis=1, keepdims=True)
    columns *= reciprocal(np.linalg.norm(columns, axis=1, keepdims=True))
    correlations = np.einsum("jn,ln->jl", columns[~kept], columns[clearest])
    least = -ndtri(_FALSE_DISCOVERIES / correlations.size) / columns.shape[1] ** 0.5
    kept[~kept] = np.abs(correlations).max(axis=1) > least
    return kept


def _confirmation(rows: BinnedRows, trees: list[Tree]) -> Array:
    """Each column's p-value for its splits parting the out-of-bag rows as they did the bag."""
    from scipy.special import ndtr

    agreement, variance = np.zeros((2, rows.bins.shape[1]))
    for tree, cells, outside in trees:
        bag, held = (
            tree.count(cells, rows.labels, part * 1.0, rows.n_classes)[1:].reshape(
                -1, 2, rows.n_classes
            )
            for part in (~outside, outside)
        )
        bag_sizes, sizes = bag.sum(axis=2), held.sum(axis=2)
        contrast = bag[:, 0] / bag_sizes[:, :1] - bag[:, 1] / bag_sizes[:, 1:]
        # A split counts by the root of its gain.
        gains = (contrast**2).sum(axis=1) * bag_sizes.prod(axis=1) / bag_sizes.sum(axis=1)
        contrast *= np.sqrt(gains)[:, None]
        shares = held.sum(axis=1) * reciprocal(sizes.sum(axis=1, keepdims=True))
        contrast -= (shares * contrast).sum(axis=1, keepdims=True)
        pairs = sizes.prod(axis=1) * reciprocal(sizes.sum(axis=1) - 1)
        np.add.at(agreement, tree.splits[:, 1], (contrast * held[:, 0]).sum(axis=1))
        np.add.at(variance, tree.splits[:, 1], pairs * (shares * contrast**2).sum(axis=1))
    return ndtr(-agreement / np.sqrt(variance + 1e-9))
