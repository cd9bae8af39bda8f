"""From moments to the textbook Gaussians: exact where they exist, repaired where they do not.

Usually each covariance is just estimated, smoothed as the user asked, and factored. If that fails:

1. Columns that are constant, or that follow exactly from others, are left out.
2. A singular covariance borrows what it lacks from the pooled one, or from that one's diagonal.
3. A column that is constant within a class gets a small variance there, and one that a class never
   showed gets its overall variance.

Repairs depend on rank and relative spread. So they are the same in any units and under any
scaling of the weights.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from posteriori.densities.covariance import (
    Covariance,
    DiagonalCovariance,
    FullCovariance,
    SingularError,
    covariance_of,
)
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.redundancy import Redundancy
from posteriori.kernels.compiler import Array
from posteriori.kernels.moments import ROUNDING, floored_variances
from posteriori.statistics.moments import Moments, Structure
from posteriori.statistics.scatter import (
    MAX_CELLS,
    RANK_TOLERANCE,
    Diagonal,
    Scatter,
    Thin,
    correlations,
    reciprocal,
)

# The variance, as a share of the column's overall one, that stands in for none at all.
FLOOR = 1e-6
# A singular matrix's missing variance is overstated tenfold, since too little is the worse error.
_NULL_VARIANCE_FACTOR = 10
# A matrix is singular by the nature of its columns, and not for want of rows, if it has this many
# rows a column and lacks no more than one direction in so many.
_MANY_ROWS_PER_COLUMN = 4
_COLUMNS_PER_LACKING_DIRECTION = 20
# What a covariance can be mixed from: the class's own, the pooled one, and the diagonal of each.
_OWN, _POOLED, _OWN_DIAGONAL, _POOLED_DIAGONAL = np.eye(4)[:, None]


@dataclass(frozen=True)
class Smoothing:
    """How the user asked for covariances to be estimated.

    `reg_param` and `var_smoothing` are scikit-learn's, and depend on the columns' units.
    """

    shrinkage: float | Literal["auto"] = 0.0
    pooling: float = 0.0
    unbiased: bool = False
    reg_param: float = 0.0
    var_smoothing: float = 0.0

    @property
    def is_additive(self) -> bool:
        """Whether even a constant column gets a variance."""
        return bool(self.reg_param or self.var_smoothing)

    @property
    def is_exact(self) -> bool:
        """Whether each covariance is just its own scatter, divided."""
        return not (self.shrinkage or self.pooling or self.is_additive)

    def epsilon(self, moments: Moments) -> float:
        """Return what `var_smoothing` adds to every variance."""
        if not self.var_smoothing:
            return 0.0
        _, variances = moments.overall()
        return self.var_smoothing * float(variances.max())


@dataclass
class Repairs:
    """What the data forced on a model, by the positions of columns and of classes.

    Under a shared covariance, class 0 stands for all in `borrowed` and `floored`.
    """

    constant: list[int] = field(default_factory=list)  # Columns, which are left out.
    redundancy: Redundancy | None = None  # Its columns are left out too.
    borrowed: list[int] = field(default_factory=list)  # Classes whose covariance was singular.
    floored: dict[int, list[int]] = field(default_factory=dict)  # Each class's constant columns.
    unseen: dict[int, list[int]] = field(default_factory=dict)  # Those where it had no values.

    @property
    def redundant(self) -> list[int]:
        return self.redundancy.columns.tolist() if self.redundancy else []


class Derived(NamedTuple):
    """Each class's Gaussian, and how it came about."""

    gaussians: Gaussians
    repairs: Repairs
    sources: Array  # (matrices or 1, 4): shares of own, pooled, own diagonal and pooled diagonal
    is_exact: bool  # Whether each covariance is just its own scatter, divided.


class _Estimate(NamedTuple):
    """The covariances core + diag(ridge), and the shares of their sources."""

    core: Scatter
    ridge: Array | None
    sources: Array

    def towards(self, target: "_Estimate", share: Array) -> "_Estimate":
        """Return the covariances moved toward the target by a (matrices, 1) share."""
        ridge = None if self.ridge is None else self.ridge * (1 - share)
        if target.ridge is not None:
            ridge = _plus(ridge, target.ridge * share)
        sources = self.sources * (1 - share) + target.sources * share
        return _Estimate(blend(self.core, target.core, share), ridge, sources)

    def shrunk(self, share: Array, variances: Array, sources: Array) -> "_Estimate":
        """Return the covariances moved toward a diagonal matrix of these variances."""
        core = self.core.scaled(np.sqrt(1 - share))
        kept_ridge = None if self.ridge is None else self.ridge * (1 - share)
        ridge = _plus(kept_ridge, variances * share)
        return _Estimate(core, ridge, self.sources * (1 - share) + sources * share)


def _plus(ridge: Array | None, more: Array) -> Array:
    """Return the sum of two ridges, where None stands for zeros."""
    return more if ridge is None else ridge + more


def derive(moments: Moments, smoothing: Smoothing) -> Derived:
    """Return each class's Gaussian, with the repairs that it needed."""
    return _derive_unrepaired(moments, smoothing) or _derive_repaired(moments, smoothing)


def _derive_unrepaired(moments: Moments, smoothing: Smoothing) -> Derived | None:
    """Return the Gaussians as estimated, or None if they may need repair."""
    if not (moments.counts.all() and varies(moments.scatter.diagonals(), moments).all()):
        return None
    estimate = _smooth(moments, smoothing)
    try:
        covariance = covariance_of(estimate.core, estimate.ridge)
    except SingularError:
        return None
    if not _has_full_rank(covariance):
        return None
    width = moments.means.shape[1]
    gaussians = Gaussians(moments.means, covariance, np.arange(width), width)
    return Derived(gaussians, Repairs(), estimate.sources, smoothing.is_exact)


def _derive_repaired(moments: Moments, smoothing: Smoothing) -> Derived:
    """Return Gaussians over the columns that tell something, with covariances of full rank."""
    width = moments.means.shape[1]
    repairs = Repairs()
    moments = replace(moments, counts=np.where(lone_cells(moments), 0.0, moments.counts))
    mean, variance = moments.overall()

    is_additive = bool(smoothing.reg_param or smoothing.epsilon(moments))
    informative = variance > rounding(mean)
    if is_additive:
        informative |= moments.counts.any(axis=0)
    repairs.constant = np.flatnonzero(~informative).tolist()
    columns = np.flatnonzero(informative)
    moments = moments.select(columns)

    # A ridge, or having no correlations, makes a redundant column harmless.
    if not (smoothing.shrinkage or is_additive or moments.structure is Structure.DIAGONAL):
        varying = varies(moments.scatter.pooled().diagonals(), moments)[0]
        repairs.redundancy = Redundancy.find(moments, varying, columns)
    if repairs.redundancy:
        needed = np.flatnonzero(~np.isin(columns, repairs.redundant))
        columns = columns[needed]
        moments = moments.select(needed)

    estimate = _repair(moments, smoothing, variance[columns], columns, repairs)
    means = np.where(moments.counts > 0, moments.means, mean[columns])
    gaussians = Gaussians(means, covariance_of(estimate.core, estimate.ridge), columns, width)
    is_exact = smoothing.is_exact and not (repairs.borrowed or repairs.floored or repairs.unseen)
    return Derived(gaussians, repairs, estimate.sources, is_exact)


def derive_naive(moments: Moments, smoothing: Smoothing) -> Gaussians | None:
    """Return the naive Gaussians of `derive` by a shortcut, for streams; None if there is none."""
    if moments.structure is not Structure.DIAGONAL or not smoothing.is_exact:
        return None
    counts = np.ascontiguousarray(moments.counts)
    means = np.ascontiguousarray(moments.means)
    squares = np.ascontiguousarray(moments.scatter.diagonals())
    variances = np.empty(means.shape)
    width = means.shape[1]
    if not floored_variances(counts, means, squares, smoothing.unbiased, FLOOR, variances):
        return None
    return Gaussians(means, DiagonalCovariance(variances), np.arange(width), width)


def lone_cells(moments: Moments) -> Array:
    """Return where a class of several rows has a single value in a column.

    That tells nothing of its spread, so the column is taken to be missing there, not constant.
    """
    if moments.structure is Structure.SHARED:
        return np.zeros(moments.counts.shape, bool)
    rows_per_weight = moments.rows * reciprocal(moments.weights)
    n_values = moments.counts * rows_per_weight[:, None]
    has_one_value = (n_values > 0) & (n_values < 1.5)  # Weights make it a fraction.
    is_mostly_missing = moments.rows[:, None] > 2 * n_values
    return has_one_value & is_mostly_missing & ~varies(moments.scatter.diagonals(), moments)


def rounding(means: Array) -> Array:
    """Return the variance that rounding gives to values of this size, as in 0.3 and 0.1 + 0.2."""
    return (ROUNDING * means) ** 2


def varies(scatter: Array, moments: Moments) -> Array:
    """Return where the diagonals of each scatter, or of their sum, are more than rounding."""
    noise = rounding(moments.means) * moments.counts
    return scatter > (noise.sum(axis=0) if len(scatter) == 1 else noise)


def _smooth(moments: Moments, smoothing: Smoothing) -> _Estimate:
    """Return the covariances pooled, then shrunk, then regularised, as the user asked."""
    estimate = _Estimate(moments.covariances(unbiased=smoothing.unbiased), None, _OWN)
    if smoothing.is_exact:
        return estimate
    n_matrices = len(estimate.core)
    if smoothing.pooling:
        share = np.full((n_matrices, 1), float(smoothing.pooling))
        estimate = estimate.towards(_pooled(moments, smoothing), share)
    if smoothing.shrinkage:
        if smoothing.shrinkage == "auto":
            rows = moments.rows.sum(keepdims=True) if n_matrices == 1 else moments.rows
            share = oracle_shrinkage(estimate.core, rows)
        else:
            share = np.full((n_matrices, 1), float(smoothing.shrinkage))
        sources = _OWN_DIAGONAL + (_POOLED_DIAGONAL - _OWN_DIAGONAL) * smoothing.pooling
        estimate = estimate.shrunk(share, estimate.core.diagonals(), sources)
    if smoothing.reg_param:
        share = np.full((n_matrices, 1), float(smoothing.reg_param))
        # The identity is not estimated from the rows, so it is none of the sources.
        estimate = estimate.shrunk(share, np.ones(moments.means.shape[1]), sources=0)
    if epsilon := smoothing.epsilon(moments):
        ridge = _plus(estimate.ridge, np.full(estimate.core.diagonals().shape, epsilon))
        estimate = estimate._replace(ridge=ridge)
    return estimate


def _pooled(moments: Moments, smoothing: Smoothing) -> _Estimate:
    """Return the covariance within classes, pooled over all of them."""
    return _Estimate(moments.covariances(pooled=True, unbiased=smoothing.unbiased), None, _POOLED)


def blend(own: Scatter, pooled: Scatter, pooling: Array) -> Scatter:
    """Return (1 - pooling) * own + pooling * pooled, with `pooling` of shape (matrices, 1)."""
    return own.scaled(np.sqrt(1 - pooling)) + pooled.scaled(np.sqrt(pooling))


def oracle_shrinkage(covariances: Scatter, counts: Array) -> Array:
    """Return the (matrices, 1) shares of oracle approximating shrinkage, on correlations.

    For a p by p correlation matrix R of n rows, equation 23 of Chen et al. 2010 is, without its
    2 / p terms, (tr R^2 + p^2) / ((n + 1) (tr R^2 - p)).
    """
    unit_free = correlations(covariances)
    width = (covariances.diagonals() > 0).sum(axis=1)
    trace_of_square = np.array([(unit_free.gram(g) ** 2).sum() for g in range(len(covariances))])
    denominator = (counts + 1) * (trace_of_square - width)
    shares = np.where(denominator > 0, (trace_of_square + width**2) * reciprocal(denominator), 1.0)
    return shares.clip(0, 1)[:, None]


def _has_full_rank(covariance: Covariance) -> bool:
    """Return whether a cheap bound proves full rank.

    A correlation matrix's largest eigenvalue is at most its width, and the reciprocal of its
    smallest is at most the trace of its inverse.
    """
    if not isinstance(covariance, FullCovariance):
        return True
    return bool(covariance.inflation * covariance.matrices.shape[1] * RANK_TOLERANCE < 1)


def _spectra(covariances: Scatter, varying: Array) -> list[Array]:
    """Return each correlation matrix's eigenvalues that are above rounding, in rising order."""
    if isinstance(covariances, Diagonal):
        return [np.ones(count) for count in varying.sum(axis=1)]
    unit_free = correlations(covariances.scaled(varying))
    spectra = (np.linalg.eigvalsh(unit_free.gram(g)) for g in range(len(covariances)))
    return [each[each > RANK_TOLERANCE * each.max(initial=0)] for each in spectra]


def _lacking_shares(ranks: Array, varying: Array) -> Array:
    """Return the share of all directions that each singular matrix leaves out, as (matrices, 1).

    Constant columns alone do not count, unless no column varies: they get a floor instead.
    """
    n_varying = varying.sum(axis=1)
    is_singular = (ranks < n_varying) | (n_varying == 0)
    return np.where(is_singular, 1 - ranks / varying.shape[1], 0.0)[:, None]


def _null_variance(spectrum: Array, width: int, freedom: float) -> float:
    """Return a generous estimate of a singular correlation matrix's variance where it has none."""
    rank = len(spectrum)
    least = _NULL_VARIANCE_FACTOR * RANK_TOLERANCE * spectrum[-1]
    has_many_rows = freedom > _MANY_ROWS_PER_COLUMN * (width + 2)
    # Repeated rows would pass for many, but they leave out more than a few directions.
    lacks_few = width - rank <= max(1, width // _COLUMNS_PER_LACKING_DIRECTION)
    if (has_many_rows and lacks_few) or spectrum[0] < least:  # It is not for want of rows.
        return float(least)
    # Each row's squared distance from the span of the others, shared among those directions.
    return float(_NULL_VARIANCE_FACTOR * rank**2 / (1 / spectrum).sum() / (width - rank + 1))


def _borrow(
    estimate: _Estimate, lacking: Array, pooled: _Estimate, varying: Array, freedom: float
) -> _Estimate:
    """Return each matrix with its `lacking` share taken from the pooled one, or from its diagonal.

    `varying` and `freedom` are the pooled matrix's varying columns and degrees of freedom.
    """
    (spectrum,) = _spectra(pooled.core, varying)
    rank = len(spectrum)
    pooled_lacking = _lacking_shares(np.array([rank]), varying)
    if not pooled_lacking and not isinstance(pooled.core, Thin):
        return estimate.towards(pooled, lacking)

    # Columns that nearly determine each other, as in spectra, hold their class differences in
    # directions of tiny variance, which the diagonal would drown. So they get only a little of it.
    variances = pooled.core.diagonals()
    null_variance = _null_variance(spectrum, varying.sum(), freedom) if rank else np.inf
    if null_variance < pooled_lacking:
        share = np.full((1, 1), null_variance)
        n_matrices = len(lacking)
        if n_matrices == 1:
            return estimate.shrunk(share, variances, _POOLED_DIAGONAL)
        if n_matrices * rank * varying.shape[1] <= MAX_CELLS:
            return estimate.towards(pooled.shrunk(share, variances, _POOLED_DIAGONAL), lacking)
    return estimate.shrunk(lacking, variances, _POOLED_DIAGONAL)


def _with_variance(estimate: _Estimate, varying: Array, is_additive: bool) -> tuple[Array, Array]:
    """Return which columns have a variance in each matrix, and the rank of each over those.

    `varying` marks the columns whose data vary by more than rounding.
    """
    if estimate.ridge is None:
        varying = varying & (estimate.core.diagonals() > 0)
        return varying, np.array([len(each) for each in _spectra(estimate.core, varying)])
    varying = (varying | is_additive) & (estimate.ridge > 0)
    return varying, varying.sum(axis=1)


def _repair(
    moments: Moments, smoothing: Smoothing, overall: Array, columns: Array, repairs: Repairs
) -> _Estimate:
    """Return covariances that have an inverse, and note in `repairs` what that took.

    `overall` holds the variance of each column over all classes, and `columns` its position.
    """
    if not len(columns):
        return _Estimate(Diagonal(moments.scatter.diagonals()), None, _OWN)
    estimate = _smooth(moments, smoothing)
    pooled = _pooled(moments, smoothing)
    pooled_varying = varies(moments.scatter.pooled().diagonals(), moments)
    pooled_varying &= pooled.core.diagonals() > 0  # An unbiased divisor may leave nothing.
    varying = varies(moments.scatter.diagonals(), moments)
    if smoothing.pooling:
        varying = varying | pooled_varying
    varying, ranks = _with_variance(estimate, varying, smoothing.is_additive)

    lacking = _lacking_shares(ranks, varying)
    borrows = lacking > 0
    if borrows.any():
        freedom = (moments.sizes - 1).clip(0).sum()
        estimate = _borrow(estimate, lacking, pooled, pooled_varying, freedom)
        varying = varying | (borrows & pooled_varying)

    has_rows = moments.sizes[:, None] > 0
    unseen = (moments.counts == 0) & has_rows
    if moments.structure is Structure.SHARED:
        has_rows = np.ones((1, 1), bool)
        unknown = np.zeros_like(varying)
    else:
        unknown = unseen & (~varying | smoothing.is_additive)
    # A column without values gets its overall variance, and one that is constant gets the floor.
    ridge = _plus(estimate.ridge, np.select([unknown, ~varying], [1.0, FLOOR]) * overall)
    if isinstance(estimate.core, Thin):  # Woodbury's identity needs a base to start from.
        ridge = np.maximum(ridge, FLOOR * estimate.core.diagonals())

    if pooled_varying.any():
        repairs.borrowed = np.flatnonzero(borrows & has_rows).tolist()
    repairs.floored = _by_class(~varying & ~unknown & has_rows, columns)
    repairs.unseen = _by_class(unseen, columns)
    return estimate._replace(ridge=ridge)


def _by_class(marks: Array, columns: Array) -> dict[int, list[int]]:
    """Return the marked columns of each class that has any."""
    return {k: columns[line].tolist() for k, line in enumerate(marks) if line.any()}
