"""Telling the columns that bear on the class from noise, which would blur trees and clusters.

A column is kept if it passes any of four tests, which are in `significance.py`:

1. It is associated with the class.
2. It is correlated with a column that is, since it can then sharpen that one.
3. Its splits in a few trial trees hold up out of bag. This finds columns that act only together.
4. It is associated with what trees on the kept columns get wrong.
"""

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.statistics.forest import BinnedRows
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.significance import (
    are_correlated,
    association_p_values,
    benjamini_hochberg,
    split_p_values,
)

_MIN_ROWS_TO_SCREEN = 40  # With fewer, the tests cannot tell.
_FALSE_DISCOVERY_RATE = 0.02  # The share of the kept columns that may be noise.
# If over this share of the columns pass, the others cost less than the screen's misses would.
_SHARE_TO_KEEP_ALL = 0.7
_TRIAL_ROUNDS = 2  # Six trees show an interaction, at a sixth of the cost of them all.
_CLEAR_GAIN = 3.0  # Standard errors, by which trees on all columns must beat those on the kept.

# These bound the time and memory of the tests.
_MAX_CONTRASTS = 15  # Between classes.
_MAX_CORRELATED_WITH = 64  # The kept columns with which the others are compared.
_MAX_ROWS_FOR_CORRELATIONS = 2000
_MAX_TRIAL_SCORES = 2**21  # Rows times classes.


def screen(folds: Folds) -> Array:
    """Return whether each numeric column, and then each categorical one, is evidence."""
    varies = folds.informative  # So far, only constant columns are ruled out.
    if len(folds.batch) < _MIN_ROWS_TO_SCREEN or folds.n_classes < 2 or not varies.any():
        return varies
    kept = varies.copy()
    kept[varies] = _passing_columns(folds.binned.select(varies), np.random.default_rng(0))
    if kept.sum() > _SHARE_TO_KEEP_ALL * varies.sum():
        return varies
    return kept


def _passing_columns(rows: BinnedRows, random: np.random.Generator) -> Array:
    """Return the mask of the columns that pass a test. It stops early once most of them have."""
    n_rows = len(rows.labels)
    n_classes = rows.n_classes
    # Random contrasts stand for the classes' indicators, so that many classes cost no more.
    contrasts = random.standard_normal((n_classes, min(n_classes, _MAX_CONTRASTS)))
    responses = contrasts[rows.labels]

    # Tests 1 and 2.
    p_values = association_p_values(rows, responses - rows.shares @ contrasts)
    kept = _with_correlated_columns(rows.bins, _discoveries(p_values), p_values)
    if kept.mean() > _SHARE_TO_KEEP_ALL or n_rows * n_classes > _MAX_TRIAL_SCORES:
        return kept

    # Test 3.
    every_row = np.arange(n_rows)
    trees, terms_with_all = rows.grow(every_row, random, _TRIAL_ROUNDS)
    p_values = np.minimum(p_values, split_p_values(rows, trees))
    kept |= _discoveries(p_values)
    if kept.mean() > _SHARE_TO_KEEP_ALL:
        return kept

    # Parity hides from every test of one column, so the trees themselves may overrule the tests.
    if kept.any():
        _, terms_with_kept = rows.select(kept).grow(every_row, random, _TRIAL_ROUNDS)
    else:
        terms_with_kept = np.zeros_like(terms_with_all)
    posteriors = _posteriors(rows, terms_with_kept)
    if _is_clearly_better(rows, _posteriors(rows, terms_with_all), than=posteriors):
        return np.ones_like(kept)

    # Test 4.
    residuals = responses - np.einsum("nk,kc->nc", posteriors, contrasts)
    p_values = np.minimum(p_values, association_p_values(rows, residuals))
    return kept | _discoveries(p_values)


def _discoveries(p_values: Array) -> Array:
    return benjamini_hochberg(p_values, _FALSE_DISCOVERY_RATE)


def _with_correlated_columns(bins: Array, kept: Array, p_values: Array) -> Array:
    """Return the mask of the kept columns, and of those correlated with one of the clearest."""
    if kept.all() or not kept.any():
        return kept
    n_clearest = min(kept.sum(), _MAX_CORRELATED_WITH)
    clearest = np.argsort(p_values, kind="stable")[:n_clearest]
    others = np.flatnonzero(~kept)
    some_rows = bins[:: len(bins) // _MAX_ROWS_FOR_CORRELATIONS + 1]
    widened = kept.copy()
    widened[others] = are_correlated(some_rows, others, clearest, _FALSE_DISCOVERY_RATE)
    return widened


def _posteriors(rows: BinnedRows, terms: Array) -> Array:
    """Return (rows, classes) probabilities, from trees' out-of-bag terms at the least smoothing."""
    joint = rows.shares * np.exp(terms[:-1].sum(axis=0))
    return joint / joint.sum(axis=1, keepdims=True)


def _is_clearly_better(rows: BinnedRows, posteriors: Array, than: Array) -> bool:
    """Return whether the posteriors give the true classes more probability, by a paired z-test."""
    n_rows = len(rows.labels)
    gains = rows.weights * (posteriors - than)[np.arange(n_rows), rows.labels]
    standard_error = gains.std() / n_rows**0.5
    return bool(gains.mean() > _CLEAR_GAIN * standard_error)
