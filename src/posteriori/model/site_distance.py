"""Testing whether two tuned models, which have the same classes, learned from unlike rows.

Each column is tested by itself, within classes, so that other shares of the classes are not taken
for a difference. A column's *shift* is a squared distance: between the two means in variances, or
between the two shares of levels by chi-square. A shift that may be chance counts as 0.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.mixture_merging import joined
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.tuned import TunedModel
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind

# A column differs if its chi-square statistic passes twice its degrees of freedom by this much...
_CHI_SQUARE_MARGIN = 12.0
# ...and its shift is at least this, since among many rows even a trivial shift is beyond chance.
_LEAST_SHIFT = 0.1
_VARIANCE_FLOOR = 1e-6  # So that a column that is constant at each site can still differ.


def distance(first: TunedModel, second: TunedModel) -> float:
    """Return the sum of the shifts of all their numeric and categorical columns."""
    return float(numeric_shifts(first, second).sum() + categorical_shifts(first, second).sum())


def numeric_shifts(first: TunedModel, second: TunedModel) -> Array:
    """Return the shift of each numeric column."""
    both = joined_mixture([first, second], by_site=True)
    if both is None:
        return np.empty(0)
    # The moments are of the first model's classes, and then of the second's.
    moments = both.moments
    first_means, second_means = np.split(moments.means, 2)
    variances = moments.covariances(pooled=True).diagonals()[0]
    shifts = (first_means - second_means) ** 2 * reciprocal(variances + _VARIANCE_FLOOR)
    observed_rows = moments.sizes[:, None] * moments.counts * reciprocal(moments.weights)[:, None]
    first_rows, second_rows = np.split(observed_rows, 2)
    return _beyond_chance(shifts, first_rows, second_rows, freedom=1)


def categorical_shifts(first: TunedModel, second: TunedModel) -> Array:
    """Return the shift of each categorical column."""
    pairs = list(zip(level_counts(first), level_counts(second), strict=True))
    if not pairs:
        return np.empty(0)
    n_classes = len(first.classes)
    # Counts are of weights, and the test needs rows.
    rows_per_weight = np.concatenate(
        [site.sizes * reciprocal(site.weights) for site in (first, second)]
    )
    shifts, first_rows, second_rows, freedom = np.empty((4, n_classes, len(pairs)))
    for j, pair in enumerate(pairs):
        # Taking the second model's classes for further ones lines the two sets of levels up.
        both = pair[0].placed(np.arange(n_classes), 2 * n_classes)
        both += pair[1].placed(np.arange(n_classes, 2 * n_classes), 2 * n_classes)
        first_counts, second_counts = np.split(both.counts * rows_per_weight[:, None], 2)
        shifts[:, j] = _chi_square_distances(first_counts, second_counts)
        first_rows[:, j] = first_counts.sum(axis=1)
        second_rows[:, j] = second_counts.sum(axis=1)
        freedom[:, j] = (np.count_nonzero(first_counts + second_counts, axis=1) - 1).clip(0)
    return _beyond_chance(shifts, first_rows, second_rows, freedom)


def _chi_square_distances(first: Array, second: Array) -> Array:
    """Return sum((p - q)^2 / r) for each line of two (classes, levels) tables of counts.

    p and q are the two lines' shares of the levels, and r is their pooled share.
    """
    first_rows = first.sum(axis=1, keepdims=True)
    second_rows = second.sum(axis=1, keepdims=True)
    differences = first * reciprocal(first_rows) - second * reciprocal(second_rows)
    return (differences**2 * reciprocal(first + second) * (first_rows + second_rows)).sum(axis=1)


def _beyond_chance(
    shifts: Array, first_rows: Array, second_rows: Array, freedom: Array | int
) -> Array:
    """Return each column's mean shift over the classes, or 0. The arrays are (classes, columns).

    Between like samples of m and n rows, a shift times mn / (m + n) is about chi-square, with
    `freedom` degrees of freedom. The classes are independent, so their statistics add.
    """
    effective_rows = first_rows * second_rows * reciprocal(first_rows + second_rows)
    chi_square = (shifts * effective_rows).sum(axis=0)
    total_freedom = np.where(effective_rows > 0, freedom, 0).sum(axis=0)
    mean_shifts = chi_square * reciprocal(effective_rows.sum(axis=0))
    # The tail of chi-square falls as exp(-x / 2), so this is Bonferroni's correction.
    allowance_for_columns = 2 * np.log(len(mean_shifts))
    is_clear = chi_square > 2 * total_freedom + _CHI_SQUARE_MARGIN + allowance_for_columns
    return np.where(is_clear & (mean_shifts > _LEAST_SHIFT), mean_shifts, 0.0)


def level_counts(site: TunedModel) -> list[Frequencies]:
    """Return the counts of each categorical column."""
    views = [view for view in site.density if view.kinds == (Kind.CATEGORICAL,)]
    return [column for view in cast(list[CategoricalBlock], views) for column in view.columns]


def joined_mixture(sites: Sequence[TunedModel], by_site: bool) -> MixtureBlock | None:
    """Return one density of the numeric columns, with a component for each class of each site.

    Its classes are the sites if `by_site`. It is None if there are no numeric columns.
    """
    views = [site.coarsest for site in sites]
    if not all(views):
        return None
    return joined(cast(list[MixtureBlock], views), by_site)
