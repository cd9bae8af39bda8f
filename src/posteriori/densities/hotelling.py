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


@dataclass(frozen=True)
class Hotelling:
    """Exact for an unregularised covariance, and matched in two moments for any other.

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
        gaussians, rows, weights = derived.gaussians, moments.rows, moments.weights
        width, shared = len(gaussians.columns), moments.structure is Structure.SHARED
        scatter = moments.select(gaussians.columns).scatter
        divisors = (weights - smoothing.unbiased).clip(0)
        own, pooled, own_diagonal, pooled_diagonal = derived.sources.T
        inverses = reciprocal(divisors.sum(keepdims=True) if shared else divisors)
        weight = own * inverses + pooled * reciprocal(divisors.sum())
        on_diagonal = own_diagonal * inverses + pooled_diagonal * reciprocal(divisors.sum())
        # From here on the scatter is that of rows of weight 1.
        freedom, unit = (rows - 1).clip(0), weights * reciprocal(rows)
        if shared:
            freedom, unit = freedom.sum(keepdims=True), np.array([weights.sum() / rows.sum()])
        ridge, dispersion = np.zeros(len(freedom)), np.ones(len(freedom))
        for g in range(0 if derived.is_exact else len(freedom)):
            residuals = scatter.take(np.array([g]))
            if freedom[g] < 1:  # A class of one row is judged by the others' residuals.
                residuals, freedom[g] = scatter.pooled(), (rows - 1).clip(0).sum()
            n = max(freedom[g], 1)
            # T alone is the limit of a small w.
            weight[g] = max(weight[g], 1e-6 / (n * unit[g] or 1))
            hat = weight[g] * gaussians.covariance.relative(g, residuals)
            mean = np.clip(np.trace(hat) / n, 1e-12, 1 - 1e-12)
            ridge[g] = max((width / n / mean - 1) * (1 - mean), 0)
            variance = 2 * ((hat**2).sum() / n - mean**2) / (n + 2)
            concentration = _concentration(n, ridge[g], mean)
            dispersion[g] = max(variance / (mean * (1 - mean)) * (concentration + 1), 1)
            # A row also moves the variances that are shrunk towards, which stretches new
            # distances as a t distribution does, by n / (n - 2) at most, and thickens their tail.
            error = min(on_diagonal[g] / weight[g] * mean / (1 - mean) / width, 1 / n)
            weight[g] *= max(1 - 2 * error, 1 / 3)
            dispersion[g] *= 1 + 6 * error  # The 6 is from simulation.
        # With gaps, a covariance rests on about the rows that hold both columns of a pair.
        pairs = ((moments.complete + 0.5) / (moments.sizes + 0.5)) ** (2 / max(width, 2))
        pairs = np.average(pairs, weights=rows) if shared else pairs
        pairs = np.maximum(pairs, (width * reciprocal(freedom)).clip(max=1))
        weight, freedom = weight * unit * rows / (rows + 1) / pairs, freedom * pairs
        fields = np.broadcast_arrays(weight, freedom, ridge, dispersion)
        return Hotelling(gaussians.narrowed, *(each[:, None] for each in fields))

    def marginal(self, gaussians: Gaussians, columns: Array) -> "Hotelling":
        return replace(self, gaussians=gaussians)

    def shapes(self, dims: Array) -> tuple[Array, Array]:
        """(Gaussians, rows): a and b of the beta distribution, for rows of `dims` cells."""
        # The mean leverage in as many columns as the row has, by Marchenko and Pastur's law.
        n, ridge = self.freedom.clip(1), self.ridge
        load = dims.clip(1) / n
        root = np.sqrt((1 - load) ** 2 + ridge * (ridge + 2 + 2 * load))
        mean = (2 * load / (1 + ridge + load + root)).clip(max=1 - 1e-12)
        concentration = _concentration(n, ridge, mean) / self.dispersion
        # The half is for the residual that a new row does not take out of the scatter.
        return concentration * mean, concentration * (1 - mean) + 0.5 / self.dispersion

    def p_values(self, rows: Array, contenders: Array | None = None) -> Array:
        from scipy.special import betainc, betaincc

        squared, _, dims = self.gaussians.distances(rows)
        a, b = self.shapes(dims)
        odds = squared * self.weight
        wanted = _worth_the_tail(a, b, odds, contenders)
        a, b, odds = (np.broadcast_to(each, squared.shape)[wanted] for each in (a, b, odds))
        tails = betainc(b, a, 1 / (1 + odds))
        lost = odds < 1e-6  # Adding 1 rounds most of these away. The other form is slower.
        tails[lost] = betaincc(a[lost], b[lost], odds[lost] / (1 + odds[lost]))
        p_values = np.zeros(squared.shape)
        p_values[wanted] = tails.clip(max=MOST_TYPICAL)
        return np.where((dims > 0) & (self.freedom > 0), p_values, 1.0)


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
    """a + b of the beta distribution of leverages, for uncorrelated columns."""
    return freedom * (1 + ridge / (1 - mean) ** 2) / 2


@dataclass(frozen=True)
class Student:
    """For independent columns, each of whose cells follows a t distribution.

    (n - 1/2) log(1 + t^2 / n) is close to chi-square however small n is, so the sum of these is
    close to a gamma distribution. Fields but the first are (Gaussians, modelled columns).
    """

    gaussians: Gaussians
    weight: Array  # From a squared residual to t^2 / n.
    freedom: Array  # n

    @staticmethod
    def of(moments: Moments, smoothing: Smoothing, derived: Derived) -> "Student":
        gaussians = derived.gaussians
        counts = moments.counts.take(gaussians.columns, axis=1)
        rows = counts * (moments.rows * reciprocal(moments.weights))[:, None]
        freedom = (rows - 1).clip(0)
        divisors = (counts - smoothing.unbiased) * rows * reciprocal(counts)
        borrowed = (freedom < 1) | (divisors <= 0)
        freedom = np.where(borrowed, freedom.sum(axis=0), freedom)
        divisors = np.where(borrowed, freedom if smoothing.unbiased else rows.sum(axis=0), divisors)
        weight = rows / (rows + 1) * reciprocal(divisors * gaussians.covariance.variances)
        return Student(gaussians.narrowed, weight * (freedom >= 1), freedom.clip(1))

    def marginal(self, gaussians: Gaussians, columns: Array) -> "Student":
        return Student(gaussians, self.weight.take(columns, 1), self.freedom.take(columns, 1))

    def cell_terms(self) -> tuple[Array, Array, Array]:
        """The factor n - 1/2 of each cell's term, and that term's mean and variance."""
        from scipy.special import digamma, zeta

        n = self.freedom
        scale = (n - 0.5) * (self.weight > 0)
        means = scale * (digamma(n / 2 + 0.5) - digamma(n / 2))
        return scale, means, scale**2 * (zeta(2, n / 2) - zeta(2, n / 2 + 0.5))

    def p_values(self, rows: Array, contenders: Array | None = None) -> Array:
        from scipy.special import erfc, gammaincc

        self.gaussians.distances(rows)  # Refuses what is not finite.
        observed, origin = (rows == rows) * 1.0, np.zeros(rows.shape[1])
        scale, *moments = self.cell_terms()
        means, variances = (project(observed, origin, each) for each in moments)
        totals, largest = np.empty((2, len(scale), len(rows)))
        for g, centre in enumerate(self.gaussians.means):
            terms = np.fmax(np.log1p((rows - centre) ** 2 * self.weight[g]) * scale[g], 0)
            totals[g], largest[g] = terms.sum(axis=1), terms.max(axis=1, initial=0)
        rates = reciprocal(variances) * means
        # The test for a wild cell can overturn any order of the classes, so all tails are needed.
        shapes = means * rates
        tails = gammaincc(shapes, totals * rates).clip(max=MOST_TYPICAL)
        wild = observed.sum(axis=1).clip(1) / WILD_SHARE * erfc(np.sqrt(largest / 2))
        return np.minimum(np.where(shapes > 0, tails, 1.0), wild)


Null = Hotelling | Student


def null_distribution(moments: Moments, smoothing: Smoothing, derived: Derived) -> Null:
    naive = moments.structure is Structure.DIAGONAL or not len(derived.gaussians.columns)
    return (Student if naive else Hotelling).of(moments, smoothing, derived)
