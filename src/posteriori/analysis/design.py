"""Means and 95% intervals that know which observations are independent."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from posteriori.tables.batch import Array, Batch

NORMAL_QUANTILE = 1.959963984540054  # The standard errors in half of a 95% interval.


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Design:
    """The weight, row and group of each prediction. Repeated splits predict a row many times.

    Variances are those of totals over independent units (Taylor linearisation): the groups, or
    else the rows. So neither repeats nor large weights can narrow an interval. Wherever `among`
    is taken, it marks the predictions to use.
    """

    weights: Array
    rows: Array
    groups: Array | None = None  # Counting from 0.

    @staticmethod
    def of(batch: Batch, rows: Array | None = None) -> "Design":
        """Return the design of the batch's rows at these positions, or of all its rows."""
        if rows is None:
            rows = np.arange(len(batch))
        weights = np.ones(len(rows)) if batch.weights is None else batch.weights[rows]
        if batch.groups is None:
            return Design(weights, rows)
        _, groups = np.unique(batch.groups[rows], return_inverse=True)
        return Design(weights, rows, groups)

    @property
    def units(self) -> Array:
        """(predictions,): the independent unit that each belongs to."""
        return self.rows if self.groups is None else self.groups

    def count(self, among: Array = True) -> int:
        """Return the number of independent units."""
        return int(np.count_nonzero(np.bincount(self.units, self.weights * among)))

    def effective_count(self, among: Array = True) -> float:
        """Return the number of units of equal weight that these units are worth."""
        return _kish(np.bincount(self.units, self.weights * among))

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each prediction."""
        return float(self.weights @ values / self.weights.sum())

    def standard_error(self, terms: Array) -> float:
        """Return the standard error of an estimate whose error is the sum of these terms."""
        return float(np.linalg.norm(np.bincount(self.units, terms)))

    def margin(self, values: Array) -> float:
        """Return half the width of the interval for the mean of some gains and losses."""
        mean = self.mean(values)
        terms = self.weights * (values - mean) / self.weights.sum()
        return float(self._margins(mean, self.standard_error(terms) ** 2))

    def means_and_margins(self, parts: Any) -> tuple[Array, Array]:
        """Return many means and their margins, from a sparse (units, means) array of addends."""
        shares = np.bincount(self.units, self.weights) / self.weights.sum()
        means = parts.sum(axis=0)
        # The sum over units of (part - share * mean)^2, expanded so that `parts` stays sparse.
        squares = (parts**2).sum(axis=0) - 2 * means * (shares @ parts)
        squares += means**2 * (shares @ shares)
        return means, self._margins(means, squares.clip(0))

    def share(self, hits: Array, among: Array = True) -> Estimate:
        """Return the share of hits, with Wilson's interval."""
        return self.bounded_mean(hits, 0.0, 1.0, among)

    def bounded_mean(
        self, values: Array, least: float, most: float, among: Array = True
    ) -> Estimate:
        """Return the mean of values that must lie from `least` to `most`, with a score interval.

        For values of 0 and 1 the interval is Wilson's. It has a width even if all values agree.
        """
        weights = self.weights * among
        if not weights.any():
            return UNKNOWN
        mean, variance = _mean_and_variance(values, weights)
        size = self.effective_size(values, among)
        if self.groups is not None:
            # Korn and Graubard's allowance for a variance that is estimated from few groups.
            size *= (NORMAL_QUANTILE / student_quantile(self.effective_count(among))) ** 2
            size = max(size, 1.0)
        low = _score_limit(mean, variance, size, least)
        high = _score_limit(mean, variance, size, most)
        return Estimate(mean, low, high)

    def effective_size(self, values: Array, among: Array = True) -> float:
        """Return how many independent rows of equal weight would give as precise a mean."""
        weights = self.weights * among
        mean, variance = _mean_and_variance(values, weights)
        size = _kish(np.bincount(self.rows, weights))
        error = self.standard_error(weights * (values - mean) / weights.sum())
        if error > 0:
            size = min(size, variance / error**2)
        if self.groups is None:
            return size
        # How alike a group's rows are shows only in groups that have a part in the variance, such
        # as those with an error. One more group speaks for the worst case, that rows are copies.
        n_groups = self.effective_count(among)
        squares = np.bincount(self.groups, weights * (values - mean) ** 2)
        n_telling = _kish(squares) if variance > 0 else 0
        return (n_telling + 1) / (n_telling / size + 1 / n_groups)

    def _margins(self, means: Array, variances: Array) -> Array:
        """Return half of Student's interval for means with these uncorrected variances.

        Gains in log loss are skewed: most are small, and a few sure mistakes are large losses,
        which a small sample can miss. So the variance includes one more unit, whose value is the
        mean with its sign reversed. Then six units must agree on a sign, as in the sign test.
        """
        n_units = self.effective_count()
        variances = variances * bessel(self.count()) ** 2 + (2 * means / n_units) ** 2
        return student_quantile(n_units) * np.sqrt(variances)


def bessel(count: int) -> float:
    """Return Bessel's correction to a standard error from this many units, or NaN for one."""
    return float(np.sqrt(count / (count - 1))) if count > 1 else np.nan


def student_quantile(count: float) -> float:
    """Return the standard errors in half of a 95% interval for a mean of this many units."""
    from scipy.special import stdtrit

    return float(stdtrit(max(count - 1, 1), 0.975))


def _kish(weights: Array) -> float:
    """Return Kish's effective sample size."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def _mean_and_variance(values: Array, weights: Array) -> tuple[float, float]:
    """Return the weighted mean, and the variance without Bessel's correction."""
    # Measured from one of the values, equal ones have no variance at all, whatever the rounding.
    origin = float(values[weights.argmax()])
    mean = origin + float(np.average(values - origin, weights=weights))
    return mean, float(np.average((values - mean) ** 2, weights=weights))


def _score_limit(mean: float, variance: float, size: float, bound: float) -> float:
    """Return the end of a score interval that lies toward `bound`.

    Move a share e of the population to the bound, at a distance d. The mean moves by e d, and the
    variance becomes (1 - e) (variance + e d^2). The limit is where the move is z standard errors:
    e^2 = k (1 - e) (r + e), with k = z^2 / size and r = variance / d^2.
    """
    distance = bound - mean
    if distance == 0:
        return bound
    k = NORMAL_QUANTILE**2 / size
    r = variance / distance**2
    slope = k * (1 - r)
    moved = (slope + np.sqrt(slope**2 + 4 * (1 + k) * k * r)) / (2 * (1 + k))
    return float(mean + moved * distance)
