"""How far a new row lies from Gaussians whose means and covariances were estimated.

Both null distributions allow for the error of those estimates. They take rows of the modelled
columns, and give (Gaussians, rows) p-values. The exact tails are slow, so where only the largest
among some `contenders` is wanted, those that cannot be the largest are left at 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.densities.covariance import project
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.textbook import Derived, Smoothing
from posteriori.kernels.compiler import Array
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import reciprocal

# One wild cell would be lost among thousands. Testing for it adds this share to the level.
WILD_SHARE = 0.01
# Exactly 1 says that there was nothing to judge, which is not so of a row at a class's mean.
MOST_TYPICAL = np.nextafter(1.0, 0.0)
# An approximate z-score is trusted to within this share of itself, or of 1. With few degrees of
# freedom it is far worse in the tails than near the middle.
_Z_ERROR = 0.5
# Two classes' errors differ by a share of under this times z^2 (|1/a - 1/a'| + |1/b - 1/b'|), where
# that is the lesser bound. A numerical search over shapes, and tails down to 1e-200, found 1.5.
_Z_ERROR_GROWTH = 4.0
_LEVERAGE_MARGIN = 1e-12  # A mean leverage is kept this far from 0 and 1, which are divided by.
_MIN_SCATTER_SHARE = 1e-6  # A covariance that is all T is treated as the limit of a small w n.
_MIN_ODDS_BY_COMPLEMENT = 1e-6  # Adding 1 to smaller odds rounds most of their digits away.


@dataclass(frozen=True)
class Hotelling:
    """The distribution of a new row's Mahalanobis distance, for correlated columns.

    It is exact for an unregularised covariance, and matched in two moments for any other.

    Let a covariance be w S + T, for a scatter S of n degrees of freedom. A residual left out of S
    has w D^2 = H / (1 - H), where H is its leverage when it is in. H is taken to follow the beta
    distribution with the mean and variance that the eigenvalues of w S / (w S + T) give it. For
    T = 0 it does, which is Hotelling's F. All fields but the first are (Gaussians, 1).
    """

    gaussians: Gaussians
    weight: Array  # w, less the allowance for an estimated mean and diagonal
    freedom: Array  # n
    ridge: Array  # The T / (w n) that would give uncorrelated columns the same mean leverage.
    dispersion: Array  # The variance of H, over what such columns would give.

    @staticmethod
    def of(moments: Moments, smoothing: Smoothing, derived: Derived) -> "Hotelling":
        """Return the distribution for the Gaussians that were derived from these moments."""
        gaussians = derived.gaussians
        width = len(gaussians.columns)
        rows = moments.rows
        weight, diagonal_weight = _scatter_weights(moments, smoothing, derived.sources)
        # Multiplying w by the weight of a row gives the w of a scatter whose rows weigh 1.
        if moments.structure is Structure.SHARED:
            freedom = (rows - 1).clip(0).sum(keepdims=True)
            row_weight = np.array([moments.weights.sum() / rows.sum()])
        else:
            freedom = (rows - 1).clip(0)
            row_weight = moments.weights * reciprocal(rows)

        ridge = np.zeros(len(freedom))
        dispersion = np.ones(len(freedom))
        if not derived.is_exact:
            scatter = moments.select(gaussians.columns).scatter
            for g in range(len(freedom)):
                residuals = scatter.take(np.array([g]))
                if freedom[g] < 1:  # A class of one row is judged by the others' residuals.
                    residuals = scatter.pooled()
                    freedom[g] = (rows - 1).clip(0).sum()
                n = max(freedom[g], 1)
                weight[g] = max(weight[g], _MIN_SCATTER_SHARE / (n * row_weight[g] or 1))
                hat = weight[g] * gaussians.covariance.relative(g, residuals)
                on_diagonal = diagonal_weight[g] / weight[g]
                ridge[g], dispersion[g], allowance = _match_moments(hat, n, width, on_diagonal)
                weight[g] *= allowance

        paired = _paired_share(moments, width, freedom)
        # The error of the mean adds 1 / rows to the variance of a new row's residual.
        weight = weight * row_weight * rows / (rows + 1) / paired
        fields = np.broadcast_arrays(weight, freedom * paired, ridge, dispersion)
        return Hotelling(gaussians.narrowed, *(each[:, None] for each in fields))

    def marginal(self, gaussians: Gaussians, columns: Array) -> "Hotelling":
        """Return it for these Gaussians, which cover some of the modelled columns."""
        return replace(self, gaussians=gaussians)

    def shapes(self, dims: Array) -> tuple[Array, Array]:
        """Return the beta distribution's (Gaussians, rows) a and b, for rows of `dims` cells."""
        # The mean leverage in as many columns as the row has, by Marchenko and Pastur's law.
        n = self.freedom.clip(1)
        ridge = self.ridge
        load = dims.clip(1) / n
        root = np.sqrt((1 - load) ** 2 + ridge * (ridge + 2 + 2 * load))
        mean = (2 * load / (1 + ridge + load + root)).clip(max=1 - _LEVERAGE_MARGIN)
        concentration = _concentration(n, ridge, mean) / self.dispersion
        a = concentration * mean
        # The half is for the residual that a new row does not take out of the scatter.
        b = concentration * (1 - mean) + 0.5 / self.dispersion
        return a, b

    def p_values(self, rows: Array, contenders: Array | None = None) -> Array:
        """Return the chance that a new row of each Gaussian lies farther out than each of these."""
        squared, _, dims = self.gaussians.distances(rows)
        a, b = self.shapes(dims)
        odds = squared * self.weight  # H / (1 - H)
        wanted = _worth_the_tail(a, b, odds, contenders)
        a = np.broadcast_to(a, odds.shape)[wanted]
        b = np.broadcast_to(b, odds.shape)[wanted]
        p_values = np.zeros(odds.shape)
        p_values[wanted] = _beta_tails(a, b, odds[wanted]).clip(max=MOST_TYPICAL)
        return np.where((dims > 0) & (self.freedom > 0), p_values, 1.0)


def _scatter_weights(moments: Moments, smoothing: Smoothing, sources: Array) -> tuple[Array, Array]:
    """Return the factor of each scatter in its own covariance, and that of its diagonal."""
    own, pooled, own_diagonal, pooled_diagonal = sources.T
    divisors = (moments.weights - (1 if smoothing.unbiased else 0)).clip(0)
    if moments.structure is Structure.SHARED:
        divisors = divisors.sum(keepdims=True)
    per_own = reciprocal(divisors)
    per_pooled = reciprocal(divisors.sum())
    weight = own * per_own + pooled * per_pooled
    diagonal_weight = own_diagonal * per_own + pooled_diagonal * per_pooled
    return weight, diagonal_weight


def _match_moments(
    hat: Array, n: float, width: int, on_diagonal: float
) -> tuple[float, float, float]:
    """Return the `ridge`, the `dispersion` and a factor for w, of one regularised covariance.

    `hat` has the eigenvalues of w S / (w S + T). T holds the diagonal of w S `on_diagonal` times.
    """
    mean = np.clip(np.trace(hat) / n, _LEVERAGE_MARGIN, 1 - _LEVERAGE_MARGIN)
    variance = 2 * ((hat**2).sum() / n - mean**2) / (n + 2)
    ridge = max((width / n / mean - 1) * (1 - mean), 0)  # The law in `shapes`, solved for it.
    # A beta distribution's variance is mean (1 - mean) / (a + b + 1).
    dispersion = max(variance / (mean * (1 - mean)) * (_concentration(n, ridge, mean) + 1), 1)
    # A row also moves the variances that are shrunk towards, which stretches new distances as a t
    # distribution does, by n / (n - 2) at most, and thickens their tail.
    error = min(on_diagonal * mean / (1 - mean) / width, 1 / n)
    allowance = max(1 - 2 * error, 1 / 3)
    dispersion *= 1 + 6 * error  # The 6 is from simulation.
    return ridge, dispersion, allowance


def _paired_share(moments: Moments, width: int, freedom: Array) -> Array:
    """Return about what share of the rows hold both columns of a pair, as a covariance needs.

    If cells go missing independently, that is the complete share to the power 2 / width. It is
    never so small as to leave fewer degrees of freedom than columns.
    """
    complete_share = (moments.complete + 0.5) / (moments.sizes + 0.5)  # The halves keep it from 0.
    share = complete_share ** (2 / max(width, 2))
    if moments.structure is Structure.SHARED:
        share = np.average(share, weights=moments.rows)
    return np.maximum(share, (width * reciprocal(freedom)).clip(max=1))


def _beta_tails(a: Array, b: Array, odds: Array) -> Array:
    """Return P(H / (1 - H) > odds), for H from Beta(a, b)."""
    from scipy.special import betainc, betaincc

    tails = betainc(b, a, 1 / (1 + odds))
    small = odds < _MIN_ODDS_BY_COMPLEMENT  # Only these get the other form, which is slower.
    tails[small] = betaincc(a[small], b[small], odds[small] / (1 + odds[small]))
    return tails


def _worth_the_tail(a: Array, b: Array, odds: Array, contenders: Array | None) -> Array:
    """Return the mask of the (Gaussians, rows) odds whose tail may be a row's largest."""
    if contenders is None:
        return np.ones(odds.shape, bool)
    # Paulson's normal approximation to the F distribution, without its factor of 3.
    root = np.cbrt(odds * (b / a))
    z = ((1 - 1 / (9 * b)) * root - (1 - 1 / (9 * a))) / np.sqrt(root**2 / b + 1 / a)
    z[~contenders] = np.inf
    least = z.min(axis=0)
    size = np.maximum(np.abs(least), 1)
    # Classes whose distributions are alike have errors that are alike, which keep their order.
    unlikeness = np.ptp(1 / a, axis=0) + np.ptp(1 / b, axis=0)
    error = np.minimum(_Z_ERROR_GROWTH * unlikeness * size**2, _Z_ERROR)
    return z <= least + error * size


def _concentration(freedom: Array, ridge: Array, mean: Array) -> Array:
    """Return a + b of the beta distribution of leverages, for uncorrelated columns."""
    return freedom * (1 + ridge / (1 - mean) ** 2) / 2


@dataclass(frozen=True)
class Student:
    """The distribution of a new row, for independent columns whose cells each follow Student's t.

    (n - 1/2) log(1 + t^2 / n) is close to chi-square however small n is, so the sum of these is
    close to a gamma distribution. Fields but the first are (Gaussians, modelled columns).
    """

    gaussians: Gaussians
    weight: Array  # From a squared residual to t^2 / n.
    freedom: Array  # n

    @staticmethod
    def of(moments: Moments, smoothing: Smoothing, derived: Derived) -> "Student":
        """Return the distribution for the Gaussians that were derived from these moments."""
        gaussians = derived.gaussians
        counts = moments.counts.take(gaussians.columns, axis=1)
        # Counts and divisors are put in rows, whatever those weigh.
        rows = counts * (moments.rows * reciprocal(moments.weights))[:, None]
        freedom = (rows - 1).clip(0)
        divisors = (counts - (1 if smoothing.unbiased else 0)) * rows * reciprocal(counts)

        # A cell with too few rows has the variance pooled over the classes.
        borrowed = (freedom < 1) | (divisors <= 0)
        freedom = np.where(borrowed, freedom.sum(axis=0), freedom)
        pooled_divisors = freedom if smoothing.unbiased else rows.sum(axis=0)
        divisors = np.where(borrowed, pooled_divisors, divisors)

        # t^2 / n is the squared residual over the scatter, less the error of the mean.
        weight = rows / (rows + 1) * reciprocal(divisors * gaussians.covariance.variances)
        return Student(gaussians.narrowed, np.where(freedom >= 1, weight, 0.0), freedom.clip(1))

    def marginal(self, gaussians: Gaussians, columns: Array) -> "Student":
        """Return it for these Gaussians, which cover these of the modelled columns."""
        weight = self.weight.take(columns, axis=1)
        return Student(gaussians, weight, self.freedom.take(columns, axis=1))

    def cell_terms(self) -> tuple[Array, Array, Array]:
        """Return the factor n - 1/2 of each cell's term, and that term's mean and variance.

        1 / (1 + t^2 / n) follows Beta(n / 2, 1 / 2), whose logarithm has the digamma function in
        its mean and the trigamma function, zeta(2, .), in its variance.
        """
        from scipy.special import digamma, zeta

        n = self.freedom
        scale = np.where(self.weight > 0, n - 0.5, 0.0)
        means = scale * (digamma(n / 2 + 0.5) - digamma(n / 2))
        variances = scale**2 * (zeta(2, n / 2) - zeta(2, n / 2 + 0.5))
        return scale, means, variances

    def p_values(self, rows: Array, contenders: Array | None = None) -> Array:
        """Return the lesser of two p-values: for the sum of a row's terms, and for its largest.

        The second can overturn any order of the classes, so `contenders` saves nothing here.
        """
        from scipy.special import erfc, gammaincc

        self.gaussians.distances(rows)  # Refuses what is not finite.
        scale, cell_means, cell_variances = self.cell_terms()
        totals = np.empty((len(scale), len(rows)))
        largest = np.empty((len(scale), len(rows)))
        for g, centre in enumerate(self.gaussians.means):
            terms = np.log1p((rows - centre) ** 2 * self.weight[g]) * scale[g]
            terms = np.fmax(terms, 0)  # A missing cell's NaN becomes 0.
            totals[g] = terms.sum(axis=1)
            largest[g] = terms.max(axis=1, initial=0)

        # The gamma distribution with the mean and variance of a sum over the observed cells.
        observed = (~np.isnan(rows)).astype(np.float64)
        origin = np.zeros(rows.shape[1])
        means = project(observed, origin, cell_means)
        variances = project(observed, origin, cell_variances)
        rates = reciprocal(variances) * means
        shapes = means * rates
        sum_tails = gammaincc(shapes, totals * rates).clip(max=MOST_TYPICAL)

        # The chi-square tail of the largest term, with Bonferroni's correction for the cells.
        wild_tails = observed.sum(axis=1).clip(1) / WILD_SHARE * erfc(np.sqrt(largest / 2))
        return np.minimum(np.where(shapes > 0, sum_tails, 1.0), wild_tails)


Null = Hotelling | Student


def null_distribution(moments: Moments, smoothing: Smoothing, derived: Derived) -> Null:
    """Return the distribution that suits the structure of the covariances."""
    if moments.structure is Structure.DIAGONAL or not len(derived.gaussians.columns):
        return Student.of(moments, smoothing, derived)
    return Hotelling.of(moments, smoothing, derived)
