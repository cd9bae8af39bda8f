"""The tests of significance that the screen applies to binned columns."""

import numpy as np

from posteriori.kernels.binning import GAP, sum_by_bin
from posteriori.kernels.compiler import Array
from posteriori.kernels.threads import spans
from posteriori.statistics.forest import BinnedRows, Tree
from posteriori.statistics.scatter import reciprocal

_COLUMNS_AT_A_TIME = 1024  # Bounds the memory of the tables of sums.
# A principal axis whose variance is under this share of the largest, or under this much at all, is
# rounding error.
_RELATIVE_ROUNDING_VARIANCE = 1e-9
_ABSOLUTE_ROUNDING_VARIANCE = 1e-20
_NULL_VARIANCE_FLOOR = 1e-9  # Keeps a statistic at 0 where there is nothing to test.
# Bonferroni's factor for a number's trend and bend. The test of gaps is not counted.
_TESTS_OF_A_NUMBER = 2


def benjamini_hochberg(p_values: Array, false_discovery_rate: float) -> Array:
    """Return the mask of the discoveries, by Benjamini and Hochberg's step-up procedure.

    Of m p-values they are the i smallest, for the largest i with p_(i) <= rate * i / m.
    """
    ordered = np.sort(p_values)
    thresholds = np.linspace(0, false_discovery_rate, len(ordered) + 1)[1:]
    largest_passing = ordered[ordered <= thresholds].max(initial=-1)
    return p_values <= largest_passing


def association_p_values(rows: BinnedRows, residuals: Array) -> Array:
    """Return each column's p-value for being unrelated to the (rows, responses) residuals.

    These are score tests. Once the residuals are white, their sum over the n rows of a bin is about
    N(0, n I) under the null hypothesis, so sums of squares of such sums are chi-squared.
    """
    n_rows, n_columns = rows.bins.shape
    white = _whitened(residuals * rows.weights[:, None])
    n_responses = white.shape[1]
    p_values = np.ones(n_columns)
    if not n_responses:
        return p_values

    ones_and_white = np.column_stack([np.ones(n_rows), white])
    for span in spans(n_columns, _COLUMNS_AT_A_TIME):
        bins = np.ascontiguousarray(rows.bins[:, span])
        table = np.zeros((bins.shape[1], GAP + 1, 1 + n_responses))
        sum_by_bin(bins, ones_and_white, table)
        sizes = table[..., 0]  # (columns, bins)
        sums = table[..., 1:]  # (columns, bins, responses)
        is_numeric = np.arange(span.start, span.stop) < rows.n_ordered
        p_values[span] = np.where(
            is_numeric, _trend_p_values(sizes, sums, n_rows), _pearson_p_values(sizes, sums)
        )
    return p_values


def _whitened(values: Array) -> Array:
    """Return the standardised principal components of (rows, any) values, less constant ones."""
    centred = values - values.mean(axis=0)
    covariance = np.einsum("nc,nd->cd", centred, centred) / len(values)
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > _RELATIVE_ROUNDING_VARIANCE * variances[-1] + _ABSOLUTE_ROUNDING_VARIANCE
    whitening = axes[:, varies] * variances[varies] ** -0.5
    return np.einsum("nc,cd->nd", centred, whitening)


def _pearson_p_values(sizes: Array, sums: Array) -> Array:
    """Return each column's p-value in Pearson's chi-squared test, which ignores the bins' order."""
    from scipy.special import chdtrc

    statistics = ((sums**2).sum(axis=2) * reciprocal(sizes)).sum(axis=1)
    n_levels = (sizes > 0).sum(axis=1)
    degrees_of_freedom = np.maximum(n_levels - 1, 1) * sums.shape[2]
    return chdtrc(degrees_of_freedom, statistics)


def _trend_p_values(sizes: Array, sums: Array, n_rows: int) -> Array:
    """Return each column's p-value for the strongest of a trend, a bend and an effect of gaps.

    Each is a Cochran-Armitage test: with a centred score s for each bin, the statistic is
    |sum of s * sums|^2 / (sum of s^2 * sizes). The scores are the bins' midranks, as in the
    Kruskal-Wallis test; their squares, as in Mood's test of scale; and the indicator of a gap.
    """
    from scipy.special import chdtrc

    n_observed = n_rows - sizes[:, GAP:]
    midranks = (sizes.cumsum(axis=1) - sizes / 2) * reciprocal(n_observed) - 0.5
    midranks[:, GAP] = 0
    gap_indicator = np.zeros_like(midranks)
    gap_indicator[:, GAP] = 1

    scores = np.array([midranks, midranks**2, gap_indicator])  # (tests, columns, bins)
    scores -= (scores * sizes).sum(axis=2, keepdims=True) / n_rows
    variances = (scores**2 * sizes).sum(axis=2) + _NULL_VARIANCE_FLOOR
    scored_sums = np.einsum("sjb,jbc->sjc", scores, sums)
    statistics = (scored_sums**2).sum(axis=2) / variances
    return _TESTS_OF_A_NUMBER * chdtrc(sums.shape[2], statistics.max(axis=0))


def are_correlated(bins: Array, tested: Array, others: Array, level: float) -> Array:
    """Return whether each of the `tested` columns is correlated with any of the `others`.

    Over n rows, the correlation of independent columns is about N(0, 1 / n). Each tail of each
    pair's test has an equal part of the `level` (Bonferroni).
    """
    from scipy.special import ndtri

    columns = bins.T.astype(np.float64, order="C")
    columns -= columns.mean(axis=1, keepdims=True)
    columns *= reciprocal(np.linalg.norm(columns, axis=1, keepdims=True))
    correlations = np.einsum("jn,ln->jl", columns[tested], columns[others])
    critical_z = -ndtri(level / correlations.size)
    return np.abs(correlations).max(axis=1) > critical_z / len(bins) ** 0.5


def split_p_values(rows: BinnedRows, trees: list[Tree]) -> Array:
    """Return each column's p-value for its splits parting out-of-bag rows as they did the bag.

    It is a one-sided permutation test in its normal approximation, summed over the column's splits
    as the Cochran-Mantel-Haenszel test sums over strata.
    """
    from scipy.special import ndtr

    n_columns = rows.bins.shape[1]
    statistics = np.zeros(n_columns)
    variances = np.zeros(n_columns)
    for tree in trees:
        class_scores = _class_scores(_counts_by_side(rows, tree, ~tree.outside))
        out_of_bag = _counts_by_side(rows, tree, tree.outside)
        left_sums, left_variances = _left_sums(class_scores, out_of_bag)
        split_columns = tree.forest.splits[:, 1]
        np.add.at(statistics, split_columns, left_sums)
        np.add.at(variances, split_columns, left_variances)
    z_scores = statistics / np.sqrt(variances + _NULL_VARIANCE_FLOOR)
    return ndtr(-z_scores)


def _counts_by_side(rows: BinnedRows, tree: Tree, is_counted: Array) -> Array:
    """Return (splits, 2, classes): how many of the counted rows go left and right at each split."""
    weights = is_counted.astype(np.float64)
    by_node = tree.forest.count(tree.cells, rows.labels, weights, rows.n_classes)
    return by_node[1:].reshape(-1, 2, rows.n_classes)  # After the root, nodes come in pairs.


def _class_scores(counts: Array) -> Array:
    """Return (splits, classes): how much commoner each class is on the left than on the right.

    Each split's scores are multiplied by the root of its Gini gain, so that clear ones count more.
    """
    sizes = counts.sum(axis=2)
    shares = counts / sizes[:, :, None]
    differences = shares[:, 0] - shares[:, 1]
    gini_gains = (differences**2).sum(axis=1) * sizes.prod(axis=1) / sizes.sum(axis=1)
    return differences * np.sqrt(gini_gains)[:, None]


def _left_sums(class_scores: Array, counts: Array) -> tuple[Array, Array]:
    """Return each split's sum of centred scores over the rows that go left, and its null variance.

    Drawing l of n rows without replacement, a sum has l (n - l) / (n - 1) times a row's variance.
    """
    sizes = counts.sum(axis=2)
    n_rows = sizes.sum(axis=1)
    shares = counts.sum(axis=1) * reciprocal(n_rows)[:, None]
    centred = class_scores - (shares * class_scores).sum(axis=1, keepdims=True)
    row_variances = (shares * centred**2).sum(axis=1)
    left_sums = (centred * counts[:, 0]).sum(axis=1)
    return left_sums, sizes.prod(axis=1) * reciprocal(n_rows - 1) * row_variances
