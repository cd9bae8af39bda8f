"""Each row's typicality for every class, under a textbook model of all the other rows.

Let a scatter matrix S have v degrees of freedom in d columns. A new row at distance x from the
mean of m rows has the odds m / (m + 1) x' inv(S) x = B / (1 - B), where B follows the beta
distribution with parameters d / 2 and (v - d + 1) / 2. This is Hotelling's test. For a row that
is left out of its own class of n rows, B is its leverage n / (n - 1) x' inv(S) x in the whole fit.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from posteriori.analysis.task import Task
from posteriori.densities import downdates
from posteriori.densities.hotelling import MOST_TYPICAL, Student
from posteriori.densities.textbook import Repairs
from posteriori.kernels.compiler import as_rows
from posteriori.model import prediction
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.discriminants import gaussian_block
from posteriori.model.model import Model
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array


def class_typicality(task: Task, most_refits: int) -> Array | None:
    """Return (rows, classes) p-values, or None if too many rows have no closed form."""
    model = task.fit()
    if not prediction.has_typicality(model):
        return None
    p_values = np.full((len(task.batch), len(task.classes)), np.nan)
    if _has_closed_form(model):
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = _closed_form(model, task)
    unsettled = np.flatnonzero(np.isnan(p_values).any(axis=1))
    if len(unsettled) > most_refits:
        return None
    positions = np.arange(len(task.batch))
    for row in unsettled:
        others, held = task.fold(np.delete(positions, row), positions[[row]])
        p_values[row] = prediction.class_typicality(others, held)[0]
    return p_values


def _has_closed_form(model: Model) -> bool:
    """Return whether the model is just the plain Gaussians of complete rows of equal weight."""
    if model.plain is None or model.specification.half_life:
        return False
    block = gaussian_block(model)
    # A column that is constant stays so without any one row, and no row departs from it.
    is_unrepaired = replace(block.repairs, constant=[]) == Repairs()
    is_modelled = len(block.gaussians.columns) > 0
    return block.smoothing.is_exact and is_unrepaired and is_modelled and not block.moments.has_gaps


def _closed_form(model: Model, task: Task) -> Array:
    """Return the p-values, with NaN where a covariance without the row is singular, or nearly."""
    block = gaussian_block(model)
    rows = as_rows(task.batch.numeric[:])
    if block.moments.structure is Structure.SHARED:
        return _shared(block, rows, task.truth)
    # Leaving a row out changes only its own class.
    p_values = prediction.class_typicality(model, task.batch)
    own = _own_full if block.moments.structure is Structure.FULL else _own_diagonal
    p_values[np.arange(len(rows)), task.truth] = own(block, rows, task.truth)
    return p_values


def _shared(block: GaussianBlock, rows: Array, truth: Array) -> Array:
    """Return (rows, classes) p-values under one covariance, which every row has a part in."""
    sizes = block.moments.sizes
    unbiased = block.smoothing.unbiased
    squared = -2 * downdates.shared(block.gaussians, block.moments, unbiased, rows, truth).T
    divisor = sizes.sum() - 1 - (len(sizes) if unbiased else 0)
    other_rows = sizes - (truth[:, None] == np.arange(len(sizes)))
    odds = other_rows / (other_rows + 1) * squared.clip(0) / divisor
    return _hotelling_tail(odds, sizes.sum() - 1 - len(sizes), len(block.gaussians.columns))


def _own_full(block: GaussianBlock, rows: Array, truth: Array) -> Array:
    """Return each row's p-value for its own class, which has a full covariance."""
    squared = block.gaussians.distances(rows).squared[truth, np.arange(len(rows))]
    sizes = block.moments.sizes[truth]
    odds = _odds_without_row(squared, sizes, block.smoothing.unbiased)
    return _hotelling_tail(odds, sizes - 2, len(block.gaussians.columns))


def _own_diagonal(block: GaussianBlock, rows: Array, truth: Array) -> Array:
    """Return each row's p-value for its own class, where every column is a test of its own."""
    means = block.gaussians.means[truth]
    residuals = block.gaussians.modelled(rows) - means
    squared = residuals**2 / block.gaussians.covariance.variances[truth]
    odds = _odds_without_row(squared, block.moments.sizes[truth, None], block.smoothing.unbiased)
    # The null distribution joins the cells' odds, which it takes as weighted squared residuals.
    null = cast(Student, block.null)
    null = replace(null, weight=np.ones_like(null.weight), freedom=null.freedom - 1)
    p_values = null.p_values(means + np.sqrt(odds))[truth, np.arange(len(rows))]
    return np.where(np.isnan(odds).any(axis=1), np.nan, p_values)


def _odds_without_row(squared: Array, sizes: Array, unbiased: bool) -> Array:
    """Return B / (1 - B), from squared distances under the covariance of the row's whole class."""
    divisors = sizes - 1 if unbiased else sizes
    leverage = sizes / (sizes - 1) * squared / divisors
    return leverage / downdates.share_left(leverage)


def _hotelling_tail(odds: Array, freedom: Array, width: int) -> Array:
    from scipy.special import fdtrc

    residual_freedom = freedom - width + 1
    return fdtrc(width, residual_freedom, odds * residual_freedom / width).clip(max=MOST_TYPICAL)
