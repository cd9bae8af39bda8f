"""From moments to the textbook Gaussians: exact where they exist, repaired where they do not.

Repairs depend on rank and relative spread. So they are the same in any units and under any
scaling of the weights.
"""

from contextlib import suppress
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
_GENEROSITY = 10
# What a covariance can be mixed from: the class's own, the pooled one, and the diagonal of each.
_OWN, _POOLED, _OWN_DIAGONAL, _POOLED_DIAGONAL = np.eye(4)[:, None]


@dataclass(frozen=True)
class Smoothing:
    """`reg_param` and `var_smoothing` are scikit-learn's, and depend on the columns' units."""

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
        return not (self.shrinkage or self.pooling or self.is_additive)

    def epsilon(self, moments: Moments) -> float:
        """Return what `var_smoothing` adds to every variance."""
        if not self.var_smoothing:
            return 0.0
        _, variances = moments.overall()
        return self.var_smoothing * float(variances.max())


@dataclass
class Repairs:
    """Positions of columns, and of classes; class 0 stands for all under a shared covariance."""

    constant: list[int] = field(default_factory=list)
    redundancy: Redundancy | None = None
    borrowed: list[int] = field(default_factory=list)
    floored: dict[int, list[int]] = field(default_factory=dict)
    unseen: dict[int, list[int]] = field(default_factory=dict)

    @property
    def redundant(self) -> list[int]:
        return self.redundancy.columns.tolist() if self.redundancy else []


class Derived(NamedTuple):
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
        ridges = [(self.ridge, 1 - share), (target.ridge, share)]
        parts = [ridge * weight for ridge, weight in ridges if ridge is not None]
        return _Estimate(
            blend(self.core, target.core, share),
            sum(parts[1:], parts[0]) if parts else None,
            self.sources * (1 - share) + target.sources * share,
        )

    def shrunk(self, share: Array, variances: Array, sources: Array) -> "_Estimate":
        """Return the covariances moved toward a diagonal matrix of these variances."""
        ridge = variances * share + (0.0 if self.ridge is None else self.ridge * (1 - share))
        core = self.core.scaled(np.sqrt(1 - share))
        return _Estimate(core, ridge, self.sources * (1 - share) + sources * share)


def derive(moments: Moments, smoothing: Smoothing) -> Derived:
    """Return each class's Gaussian, with the repairs that it needed."""
    width = moments.means.shape[1]
    repairs = Repairs()
    columns = np.arange(width)
    if moments.counts.all() and varies(moments.scatter.diagonals(), moments).all():
        with suppress(SingularError):
            core, ridge, sources = _smooth(moments, smoothing)
            covariance = covariance_of(core, ridge)
            if _is_sound(covariance):
                gaussians = Gaussians(moments.means, covariance, columns, width)
                return Derived(gaussians, repairs, sources, smoothing.is_exact)

    moments = replace(moments, counts=moments.counts * ~lone_cells(moments))
    mean, variance = moments.overall()
    additive = bool(smoothing.reg_param or smoothing.epsilon(moments))
    informative = variance > rounding(mean)
    if additive:
        informative |= moments.counts.any(axis=0)
    repairs.constant = columns[~informative].tolist()
    columns = columns[informative]
    moments = moments.select(columns)
    if not (smoothing.shrinkage or additive or moments.structure is Structure.DIAGONAL):
        varying = varies(moments.scatter.pooled().diagonals(), moments)[0]
        repairs.redundancy = Redundancy.find(moments, varying, columns)
        if repairs.redundancy:
            needed = np.flatnonzero(~np.isin(columns, repairs.redundant))
            columns = columns[needed]
            moments = moments.select(needed)
    core, ridge, sources = _repair(moments, smoothing, variance[columns], columns, repairs)
    means = np.where(moments.counts > 0, moments.means, mean[columns])
    gaussians = Gaussians(means, covariance_of(core, ridge), columns, width)
    repaired = repairs.borrowed or repairs.floored or repairs.unseen
    return Derived(gaussians, repairs, sources, smoothing.is_exact and not repaired)


def derive_naive(moments: Moments, smoothing: Smoothing) -> Gaussians | None:
    """Return the naive Gaussians of `derive` by a shortcut, for streams; None if there is none."""
    if moments.structure is not Structure.DIAGONAL or not smoothing.is_exact:
        return None
    arrays = moments.counts, moments.means, moments.scatter.diagonals()
    counts, means, squares = map(np.ascontiguousarray, arrays)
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
    rows = moments.counts * (moments.rows * reciprocal(moments.weights))[:, None]
    still = ~varies(moments.scatter.diagonals(), moments)
    return still & (rows > 0) & (rows < 1.5) & (moments.rows[:, None] > 2 * rows)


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
    each = np.ones((len(estimate.core), 1))
    if smoothing.pooling:
        estimate = estimate.towards(_pooled(moments, smoothing), each * smoothing.pooling)
    if smoothing.shrinkage:
        if smoothing.shrinkage == "auto":
            rows = moments.rows.sum(keepdims=True) if len(each) == 1 else moments.rows
            share = oracle_shrinkage(estimate.core, rows)
        else:
            share = each * smoothing.shrinkage
        diagonal = _OWN_DIAGONAL + (_POOLED_DIAGONAL - _OWN_DIAGONAL) * smoothing.pooling
        estimate = estimate.shrunk(share, estimate.core.diagonals(), diagonal)
    if smoothing.reg_param:
        estimate = estimate.shrunk(each * smoothing.reg_param, np.ones(moments.means.shape[1]), 0)
    if epsilon := smoothing.epsilon(moments):
        ridge = np.full(estimate.core.diagonals().shape, epsilon)
        return estimate._replace(ridge=ridge if estimate.ridge is None else ridge + estimate.ridge)
    return estimate


def _pooled(moments: Moments, smoothing: Smoothing) -> _Estimate:
    return _Estimate(moments.covariances(pooled=True, unbiased=smoothing.unbiased), None, _POOLED)


def blend(own: Scatter, pooled: Scatter, pooling: Array) -> Scatter:
    """Return (1 - pooling) * own + pooling * pooled, with `pooling` of shape (matrices, 1)."""
    return own.scaled(np.sqrt(1 - pooling)) + pooled.scaled(np.sqrt(pooling))


def oracle_shrinkage(covariances: Scatter, counts: Array) -> Array:
    """Return the share of Chen et al. 2010, equation 23, on correlations, without 2 / p terms."""
    unit_free = correlations(covariances)
    width = (covariances.diagonals() > 0).sum(axis=1)
    mass = np.array([(unit_free.gram(g) ** 2).sum() for g in range(len(covariances))])
    excess = (counts + 1) * (mass - width)
    return np.where(excess > 0, (mass + width**2) * reciprocal(excess), 1.0).clip(0, 1)[:, None]


def _is_sound(covariance: Covariance) -> bool:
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


def _lack(ranks: Array, varying: Array) -> Array:
    """Return the share of all directions that each singular matrix leaves out, as (matrices, 1).

    Constant columns alone do not count, unless no column varies: they get a floor instead.
    """
    n_varying = varying.sum(axis=1)
    short = (ranks < n_varying) | (n_varying == 0)
    return np.where(short, 1 - ranks / varying.shape[1], 0.0)[:, None]


def _null_variance(spectrum: Array, width: int, freedom: float) -> float:
    """Return a generous estimate of a singular correlation matrix's variance where it has none."""
    least = _GENEROSITY * RANK_TOLERANCE * spectrum[-1]
    # Repeated rows would pass for plenty, but they leave out more than a few directions.
    plenty = freedom > 4 * width + 8 and width - len(spectrum) <= max(1, width // 20)
    if plenty or spectrum[0] < least:  # The rank is not low for want of rows.
        return float(least)
    # Each row's squared distance from the span of the others, shared among those directions.
    rank = len(spectrum)
    return float(_GENEROSITY * rank**2 / (1 / spectrum).sum() / (width - rank + 1))


def _borrow(
    estimate: _Estimate, lack: Array, pooled: _Estimate, varying: Array, freedom: float
) -> _Estimate:
    """Fill in what each matrix lacks from the pooled covariance, or from its diagonal."""
    variances = pooled.core.diagonals()
    (spectrum,) = _spectra(pooled.core, varying)
    pooled_lack = _lack(np.array([len(spectrum)]), varying)
    width = varying.shape[1]
    if not pooled_lack and not isinstance(pooled.core, Thin):
        return estimate.towards(pooled, lack)
    # Columns that nearly determine each other, as in spectra, hold their class differences in
    # directions of tiny variance, which the diagonal would drown.
    if len(spectrum) and (least := _null_variance(spectrum, varying.sum(), freedom)) < pooled_lack:
        share = np.full((1, 1), least)
        if len(lack) == 1:
            return estimate.shrunk(share, variances, _POOLED_DIAGONAL)
        if len(lack) * len(spectrum) * width <= MAX_CELLS:
            return estimate.towards(pooled.shrunk(share, variances, _POOLED_DIAGONAL), lack)
    return estimate.shrunk(lack, variances, _POOLED_DIAGONAL)


def _repair(
    moments: Moments, smoothing: Smoothing, overall: Array, columns: Array, repairs: Repairs
) -> _Estimate:
    """Return covariances that have an inverse, and note in `repairs` what that took."""
    if not len(columns):
        return _Estimate(Diagonal(moments.scatter.diagonals()), None, _OWN)
    estimate = _smooth(moments, smoothing)
    pooled = _pooled(moments, smoothing)
    pooled_varying = varies(moments.scatter.pooled().diagonals(), moments)
    pooled_varying &= pooled.core.diagonals() > 0  # An unbiased divisor may leave nothing.
    varying = varies(moments.scatter.diagonals(), moments)
    if smoothing.pooling:
        varying = varying | pooled_varying
    if estimate.ridge is None:
        varying &= estimate.core.diagonals() > 0
        lack = _lack(np.array(list(map(len, _spectra(estimate.core, varying)))), varying)
    else:
        varying = (varying | smoothing.is_additive) & (estimate.ridge > 0)
        lack = _lack(varying.sum(axis=1), varying)
    if lack.any():
        freedom = (moments.sizes - 1).clip(0).sum()
        estimate = _borrow(estimate, lack, pooled, pooled_varying, freedom)
        varying = varying | (lack > 0) & pooled_varying
    present = moments.sizes[:, None] > 0
    unseen = (moments.counts == 0) & present
    if moments.structure is Structure.SHARED:
        present = np.ones((1, 1), bool)
        blank = np.zeros_like(varying)
    else:
        blank = unseen & (~varying | smoothing.is_additive)
    core, given, sources = estimate
    # A column without values gets its overall variance, and one that is constant gets the floor.
    ridge = np.select([blank, ~varying], [1.0, FLOOR]) * overall
    if given is not None:
        ridge = ridge + given
    if isinstance(core, Thin):  # Woodbury's identity needs a base to start from.
        ridge = np.maximum(ridge, FLOOR * core.diagonals())
    repairs.borrowed = np.flatnonzero((lack > 0) & present & pooled_varying.any()).tolist()
    repairs.floored = _by_class(~varying & ~blank & present, columns)
    repairs.unseen = _by_class(unseen, columns)
    return _Estimate(core, ridge, sources)


def _by_class(marks: Array, columns: Array) -> dict[int, list[int]]:
    return {k: columns[line].tolist() for k, line in enumerate(marks) if line.any()}
