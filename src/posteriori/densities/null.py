"""From a row's surprise to a p-value, by comparison with held-out training rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.statistics.scatter import reciprocal

_KNOTS = 200  # Enough to place a p-value within 4% of itself.
_BLUR = 0.2  # Standard deviations. A normal tail is as steep only beyond five.
# The tail is fitted to this share of the largest surprises, and to at least this many.
_TAIL_SHARE = 0.05
_TAIL_ROWS = 10
# `typicality` is the largest p-value over the classes, so it would seize on any class that was
# widened by chance. The evidence that is asked for therefore grows with their number. For each
# class there is, a class's shift must pass this many squared standard errors, and its spread is
# drawn toward the common one by this many pseudo-rows. Both are from simulation.
_SHIFT_EVIDENCE = 1 / 3
_SPREAD_PSEUDO_ROWS = 7


@dataclass(frozen=True)
class NullDistribution:
    """Quantiles of held-out surprises, with an exponential tail fitted to the largest."""

    surprises: Array
    shares: Array  # Of held-out rows that were at least as surprising.
    tail: float  # The mean excess over the start of the tail.
    rows: float  # How many stand behind it.
    blur: float  # The p-value falls by at most a factor of e over this much surprise.

    @staticmethod
    def of(surprises: Array, weights: Array, rows: float = 0) -> "NullDistribution | None":
        """None when too few rows had anything to judge."""
        judged = np.isfinite(surprises) & (weights > 0)
        values, which = np.unique(surprises[judged], return_inverse=True)
        if len(values) < 2 or len(which) < 3:
            return None
        count, mass = rows or len(which), np.bincount(which, weights[judged])
        shares = mass[::-1].cumsum()[::-1] / mass.sum() * count / (count + 1)
        shares[0] = 1.0
        in_tail = max(_TAIL_SHARE, _TAIL_ROWS / count)
        start = min(int(np.argmax(shares <= max(in_tail, shares[-1]))), len(values) - 2)
        tail = np.average(values[start + 1 :] - values[start], weights=mass[start + 1 :])
        # Evenly spaced in log p, since small p-values are the ones that are used.
        wanted = np.geomspace(1, shares[-1], _KNOTS)
        knots = np.unique(np.searchsorted(-shares, -wanted).clip(0, len(values) - 1))
        blur = _BLUR * float(np.sqrt(np.cov(values, aweights=mass / mass.sum(), bias=True)))
        return NullDistribution(values[knots], shares[knots], max(float(tail), blur), count, blur)

    @staticmethod
    def after(
        null: "NullDistribution | None", kept: float, surprises: Array, weights: Array
    ) -> "NullDistribution | None":
        """With more held-out rows, and this share `kept` of the earlier ones' weight."""
        if null is None:
            return NullDistribution.of(surprises, weights)
        masses = -np.diff(null.shares, append=0)
        points, weights = (
            np.r_[null.surprises, surprises],
            np.r_[masses / masses.sum() * kept * null.rows, weights],
        )
        weights[weights < 1e-4] = 0  # Or rows long faded would take up the knots.
        return NullDistribution.of(points, weights, weights[np.isfinite(points)].sum()) or null

    def loosened(self, blur: float) -> "NullDistribution":
        return replace(self, blur=max(self.blur, blur), tail=max(self.tail, blur))

    @cached_property
    def log_shares(self) -> Array:
        """Rows with the same levels tie, and the final model puts them a little off from where
        the folds' did. Unblurred, that could take a common level past every held-out row."""
        if not self.blur:
            return np.log(self.shares)
        slope = (self.surprises - self.surprises[0]) / self.blur
        return np.maximum.accumulate(np.log(self.shares) + slope) - slope

    def p_values(self, surprises: Array) -> Array:
        beyond = (surprises - self.surprises[-1]).clip(0)
        within = np.interp(surprises, self.surprises, self.log_shares)
        return np.exp(within - beyond / self.tail)


@dataclass(frozen=True)
class ClassNulls:
    """A null distribution for each class: one shape, moved and stretched to suit the class.

    So a small class borrows its tails from the others. `sums` has the weight, the sum and the sum
    of squares of each class's held-out surprises. Without a shape, surprises are taken as z-scores.
    """

    shape: NullDistribution | None
    sums: Array  # (3, classes)

    @staticmethod
    def of(surprises: Array, labels: Array, weights: Array, n_classes: int) -> "ClassNulls":
        """From the (rows,) surprises of held-out rows under their own classes."""
        return ClassNulls(None, np.zeros((3, n_classes))).after(0.0, surprises, labels, weights)

    def after(self, kept: float, surprises: Array, labels: Array, weights: Array) -> "ClassNulls":
        """With more held-out rows, and this share `kept` of the earlier ones' weight."""
        judged = np.isfinite(surprises)
        surprises, labels, weights = surprises[judged], labels[judged], weights[judged]
        powers = np.array([weights, weights * surprises, weights * surprises**2])
        n_classes = self.sums.shape[1]
        sums = kept * self.sums + [np.bincount(labels, each, n_classes) for each in powers]
        # Each row is left out of its own class's sums, as a new row would be.
        slopes, intercepts = _standardisers(sums, sums[:, labels] - powers)
        standard = slopes * surprises + intercepts
        return ClassNulls(NullDistribution.after(self.shape, kept, standard, weights), sums)

    def scaled(self, factor: float) -> "ClassNulls":
        shape = self.shape and replace(self.shape, rows=factor * self.shape.rows)
        return ClassNulls(shape, factor * self.sums)

    @cached_property
    def standardisers(self) -> tuple[Array, Array]:
        """The (classes, 1) slopes and intercepts that put surprises on the scale of the shape."""
        slopes, intercepts = _standardisers(self.sums, self.sums)
        return slopes[:, None], intercepts[:, None]

    def p_values(self, surprises: Array) -> Array:
        """Both are (classes, rows)."""
        if self.shape is None:
            return normal_tail(surprises)
        slopes, intercepts = self.standardisers
        return self.shape.p_values(slopes * surprises + intercepts)


def _standardisers(by_class: Array, sums: Array) -> tuple[Array, Array]:
    """Return the lines that bring each set of `sums` down to the mean and spread of all classes.

    A class that is less surprising than the others is left so, which errs toward accepting a row.
    """
    n_classes = by_class.shape[1]
    _, mean, mean_square = by_class.sum(axis=1) * reciprocal(by_class[0].sum())
    variance = mean_square - mean**2
    if not variance > 1e-12:  # No rows, or all alike.
        return np.ones(sums.shape[1]), np.zeros(sums.shape[1])

    rows, total, squares = sums * (sums[0] > 1e-9)
    shifts = ((total - mean * rows) * reciprocal(rows)).clip(0)
    by_chance = _SHIFT_EVIDENCE * n_classes * variance * reciprocal(rows)
    shifts = (shifts - by_chance * reciprocal(shifts)).clip(0)  # Breiman's garrote.

    pseudo_rows = _SPREAD_PSEUDO_ROWS * n_classes
    scatters = squares - total**2 * reciprocal(rows)
    variances = (scatters + pseudo_rows * variance) / ((rows - 1).clip(0) + pseudo_rows)
    slopes = np.sqrt(variance / np.maximum(variances, variance))
    return slopes, mean - slopes * (mean + shifts)


def normal_tail(surprises: Array) -> Array:
    from scipy.special import ndtr

    return ndtr(-surprises)


def joint_p_values(p_values: Array, shares: Array) -> Array:
    """The chance that the oddest of several independent tests is as odd as this (Sidak).

    Both have the tests first. Each test gets its share of the chance, which is 0 if it had nothing
    to judge.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log1p(-p_values) * (shares.sum(axis=0) / shares)
    return -np.expm1(logs.max(axis=0, where=shares > 0, initial=-np.inf))
