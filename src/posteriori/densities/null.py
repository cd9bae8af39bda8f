"""From a row's surprise to a p-value, by comparison with held-out training rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.statistics.scatter import reciprocal

_MAX_KNOTS = 200  # Enough to place a p-value within 4% of itself.
_MIN_JUDGED_ROWS = 3  # With fewer, there is no null distribution.
# The blur, in standard deviations of the surprises. A normal tail is as steep only beyond five.
_BLUR = 0.2
# The tail is fitted to this share of the largest surprises, and to at least this many.
_TAIL_SHARE = 0.05
_MIN_TAIL_ROWS = 10
_MIN_FADED_WEIGHT = 1e-4  # Lighter rows are dropped, or those long faded would take up the knots.
# `typicality` is the largest p-value over the classes, so it would seize on any class that was
# widened by chance. The evidence that is asked for therefore grows with their number. For each
# class there is, a class's shift must pass this many squared standard errors, and its spread is
# drawn toward the common one by this many pseudo-rows. Both are from simulation.
_SHIFT_EVIDENCE_PER_CLASS = 1 / 3
_SPREAD_PSEUDO_ROWS_PER_CLASS = 7
# A smaller variance of surprises, or weight of a class, is what rounding left of 0.
_NEGLIGIBLE_VARIANCE = 1e-12
_NEGLIGIBLE_WEIGHT = 1e-9


@dataclass(frozen=True)
class NullDistribution:
    """Quantiles of held-out surprises, with an exponential tail fitted to the largest."""

    surprises: Array  # (knots,), ascending.
    shares: Array  # (knots,): the share of held-out rows that were at least as surprising.
    tail: float  # The scale of the exponential tail: the mean excess over its start.
    rows: float  # The number of rows that it rests on.
    blur: float  # The p-value falls by at most a factor of e over this much surprise.

    @staticmethod
    def of(surprises: Array, weights: Array, rows: float = 0) -> "NullDistribution | None":
        """Return the distribution of these surprises, or None if too few are finite and distinct.

        They count as so many `rows`, or by default as one each.
        """
        is_judged = np.isfinite(surprises) & (weights > 0)
        values, value_of_row = np.unique(surprises[is_judged], return_inverse=True)
        if len(values) < 2 or len(value_of_row) < _MIN_JUDGED_ROWS:
            return None
        n_rows = rows or len(value_of_row)
        masses = np.bincount(value_of_row, weights[is_judged])

        # A new row passes the r-th largest of n others with probability r / (n + 1).
        masses_from_here_up = masses[::-1].cumsum()[::-1]
        shares = masses_from_here_up / masses.sum() * n_rows / (n_rows + 1)
        shares[0] = 1.0

        variance = np.cov(values, aweights=masses / masses.sum(), bias=True)
        blur = _BLUR * float(np.sqrt(variance))
        tail = max(_tail_scale(values, masses, shares, n_rows), blur)
        knots = _knots(shares)
        return NullDistribution(values[knots], shares[knots], tail, n_rows, blur)

    def with_rows(self, kept: float, surprises: Array, weights: Array) -> "NullDistribution":
        """Return it with more held-out rows, and the share `kept` of the earlier ones' weight."""
        # The knots stand in for the earlier rows, each with the mass up to the next knot.
        knot_masses = -np.diff(self.shares, append=0)
        knot_weights = knot_masses / knot_masses.sum() * kept * self.rows
        surprises = np.concatenate([self.surprises, surprises])
        weights = np.concatenate([knot_weights, weights])
        weights[weights < _MIN_FADED_WEIGHT] = 0
        n_rows = weights[np.isfinite(surprises)].sum()
        return NullDistribution.of(surprises, weights, n_rows) or self

    def loosened(self, blur: float) -> "NullDistribution":
        """Return it with at least this much blur, in the tail too."""
        return replace(self, blur=max(self.blur, blur), tail=max(self.tail, blur))

    @cached_property
    def log_shares(self) -> Array:
        """The log p-value at each knot, raised so that it never falls faster than `blur` allows.

        Rows with the same levels tie, and the final model puts them a little off from where the
        folds' models did. Unblurred, that could take a common level past every held-out row.
        """
        if not self.blur:
            return np.log(self.shares)
        # The condition is that log p + surprise / blur never falls, which a running maximum meets.
        allowed_fall = (self.surprises - self.surprises[0]) / self.blur
        return np.maximum.accumulate(np.log(self.shares) + allowed_fall) - allowed_fall

    def p_values(self, surprises: Array) -> Array:
        """Return the chance of a surprise at least as large as each of these."""
        interpolated = np.interp(surprises, self.surprises, self.log_shares)
        beyond_largest = (surprises - self.surprises[-1]).clip(0)
        return np.exp(interpolated - beyond_largest / self.tail)


def _tail_scale(values: Array, masses: Array, shares: Array, n_rows: float) -> float:
    """Return the mean excess of the largest values, which estimates an exponential's scale."""
    tail_share = max(_TAIL_SHARE, _MIN_TAIL_ROWS / n_rows, shares[-1])
    first_in_tail = int(np.argmax(shares <= tail_share))
    start = min(first_in_tail, len(values) - 2)  # At least one value must lie beyond it.
    excesses = values[start + 1 :] - values[start]
    return float(np.average(excesses, weights=masses[start + 1 :]))


def _knots(shares: Array) -> Array:
    """Return the positions to keep among these descending shares.

    They are evenly spaced in log p, since small p-values are the ones that are used.
    """
    wanted = np.geomspace(1, shares[-1], _MAX_KNOTS)
    positions = np.searchsorted(-shares, -wanted)  # Negated, as it needs ascending order.
    return np.unique(positions.clip(0, len(shares) - 1))


@dataclass(frozen=True)
class ClassNulls:
    """A null distribution for each class: one shape, moved and stretched to suit the class.

    So a small class borrows its tails from the others. Without a shape, surprises are taken as
    z-scores.
    """

    shape: NullDistribution | None
    # (3, classes): the weight, the sum and the sum of squares of each class's held-out surprises.
    sums: Array

    @staticmethod
    def of(surprises: Array, labels: Array, weights: Array, n_classes: int) -> "ClassNulls":
        """Return the nulls of held-out rows, from their surprises under their own classes."""
        empty = ClassNulls(None, np.zeros((3, n_classes)))
        return empty.with_rows(0.0, surprises, labels, weights)

    def with_rows(
        self, kept: float, surprises: Array, labels: Array, weights: Array
    ) -> "ClassNulls":
        """Return them with more held-out rows, and the share `kept` of the earlier ones' weight."""
        is_judged = np.isfinite(surprises)
        surprises = surprises[is_judged]
        labels = labels[is_judged]
        weights = weights[is_judged]

        n_classes = self.sums.shape[1]
        by_row = np.array([weights, weights * surprises, weights * surprises**2])
        by_class = [np.bincount(labels, each, minlength=n_classes) for each in by_row]
        sums = kept * self.sums + by_class

        # Each row is left out of its own class's sums, as a new row would be.
        slopes, intercepts = _standardisers(sums, sums[:, labels] - by_row)
        standardised = slopes * surprises + intercepts
        if self.shape is None:
            return ClassNulls(NullDistribution.of(standardised, weights), sums)
        return ClassNulls(self.shape.with_rows(kept, standardised, weights), sums)

    def scaled(self, factor: float) -> "ClassNulls":
        """Return them with every row's weight times a factor."""
        shape = self.shape
        if shape is not None:
            shape = replace(shape, rows=factor * shape.rows)
        return ClassNulls(shape, factor * self.sums)

    @cached_property
    def standardisers(self) -> tuple[Array, Array]:
        """The (classes, 1) slopes and intercepts that put surprises on the scale of the shape."""
        slopes, intercepts = _standardisers(self.sums, self.sums)
        return slopes[:, None], intercepts[:, None]

    def p_values(self, surprises: Array) -> Array:
        """Return the p-values of (classes, rows) surprises."""
        if self.shape is None:
            return normal_tail(surprises)
        slopes, intercepts = self.standardisers
        return self.shape.p_values(slopes * surprises + intercepts)


def _standardisers(class_sums: Array, sums: Array) -> tuple[Array, Array]:
    """Return the slope and intercept that bring each set of surprises to the common scale.

    Each column of `sums` describes one set, and the common mean and spread are those of all the
    `class_sums` together. A set that is less surprising is left so, which errs toward accepting a
    row.
    """
    n_classes = class_sums.shape[1]
    _, mean, mean_square = class_sums.sum(axis=1) * reciprocal(class_sums[0].sum())
    variance = mean_square - mean**2
    if not variance > _NEGLIGIBLE_VARIANCE:  # No rows, or all alike.
        return np.ones(sums.shape[1]), np.zeros(sums.shape[1])
    rows, totals, squares = np.where(sums[0] > _NEGLIGIBLE_WEIGHT, sums, 0.0)

    # Breiman's non-negative garrote takes a shift s to s - t^2 / s, or to 0 below the threshold t.
    shifts = ((totals - mean * rows) * reciprocal(rows)).clip(min=0)
    squared_thresholds = _SHIFT_EVIDENCE_PER_CLASS * n_classes * variance * reciprocal(rows)
    shifts = (shifts - squared_thresholds * reciprocal(shifts)).clip(min=0)

    pseudo_rows = _SPREAD_PSEUDO_ROWS_PER_CLASS * n_classes
    scatters = squares - totals**2 * reciprocal(rows)
    own_variances = (scatters + pseudo_rows * variance) / ((rows - 1).clip(min=0) + pseudo_rows)
    slopes = np.sqrt(variance / np.maximum(own_variances, variance))
    intercepts = mean - slopes * (mean + shifts)
    return slopes, intercepts


def normal_tail(surprises: Array) -> Array:
    """Return the chance that a standard normal variable is above each surprise."""
    from scipy.special import ndtr

    return ndtr(-surprises)


def joint_p_values(p_values: Array, shares: Array) -> Array:
    """Return the chance that the oddest of several independent tests is as odd as this one.

    Both arrays have the tests first. By Sidak's rule with weights, a test that has the share s of
    the false alarms gives 1 - (1 - p)^(1 / s), and the least of these is the result. A test that
    had nothing to judge has the share 0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        exponents = shares.sum(axis=0) / shares
        log_complements = np.log1p(-p_values) * exponents
    return -np.expm1(log_complements.max(axis=0, where=shares > 0, initial=-np.inf))
