"""A tuned model's p-values for a row being like each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posteriori.densities.extent import UNHEARD_OF, Extent, HeldNumbers
from posteriori.densities.null import ClassNulls, joint_p_values
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer, View
from posteriori.tables.batch import Array, Batch

_MIN_EXCESS = 1e-200  # A cell without any excess then gives a bound far over 1, and no 1 / 0.


def typicality_scorer(
    batch: Batch,
    views: Sequence[View],
    nulls: Sequence[ClassNulls],
    extent: Extent,
    mean_excesses: Array,
) -> Scorer:
    """Return a function from a span of the batch's rows to their (classes, rows) p-values.

    Each view's surprise is referred to its null distribution, and Sidak's rule joins the p-values.
    """
    # With no bound on the margin, far cells are compressed but not held at the training range.
    numbers = HeldNumbers(batch.numeric, extent, margin=np.inf)
    compressed = replace(batch, numeric=numbers)
    surprise_scorers = [view.surprise(compressed) for view in views]
    view_shares = np.array([view.novelty_share for view in views])[:, None, None]

    def p_values(span: slice) -> Array:
        surprises = np.array([scorer(span) for scorer in surprise_scorers])
        by_view = [null.p_values(own) for null, own in zip(nulls, surprises, strict=True)]
        # A view that has no cell of a row to judge takes no share of the false alarms.
        shares = np.where(surprises > -np.inf, view_shares, 0)
        joint = joint_p_values(np.array(by_view), shares)

        # One far cell can be lost among many, so it also bounds the p-value by itself.
        far = np.flatnonzero(numbers.read(span).excess > UNHEARD_OF)
        if len(far):
            bounds = _markov_bounds(as_rows(batch.numeric[span])[far], extent, mean_excesses)
            joint[:, far] = np.minimum(joint[:, far], bounds)
        return joint

    return p_values


def _markov_bounds(rows: Array, extent: Extent, mean_excesses: Array) -> Array:
    """Return a bound on each row's p-value, by Markov's inequality: P(excess >= e) <= mean / e."""
    excesses = np.maximum(extent.excess(rows) - UNHEARD_OF, _MIN_EXCESS)
    return (mean_excesses / excesses).min(axis=1, initial=1)
