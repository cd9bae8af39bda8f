"""Stacks of covariance matrices that hold their factors.

A stack of one matrix serves every mean. The three forms, diagonal, full and low-rank, have the same
attributes and methods, which are described on `FullCovariance`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.caching import quick_cached_property
from posteriori.kernels.cholesky import whitening
from posteriori.kernels.compiler import Array
from posteriori.kernels.distances import diagonal_distances, full_distances, linear_scores
from posteriori.kernels.marginals import marginal_distances
from posteriori.kernels.missing import impute
from posteriori.statistics.scatter import Dense, Diagonal, Scatter, Thin

# Up to this size, rows with gaps are quicker on whole matrices than with a factor for each pattern.
_MAX_DENSE_CELLS = 2**21
_MAX_QUICK_WIDTH = 512  # A wider matrix takes longer to invert than a few rows take without that.


class SingularError(ValueError):
    """A covariance has no inverse."""

    def __str__(self) -> str:
        return "A covariance matrix is too close to singular to invert. Set shrinkage above 0."


def project(rows: Array, origin: Array, directions: Array) -> Array:
    """Return directions @ (rows - origin).T, which is NaN where a row is not finite."""
    out = np.empty((len(directions), len(rows)))
    linear_scores(rows, origin[None], directions[None], np.zeros(len(directions)), out)
    return out


def patterns(rows: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the positions of each set of rows with the same observed columns, and those columns."""
    members_of: dict[bytes, list[int]] = {}
    for i, observed in enumerate(~np.isnan(rows)):
        members_of.setdefault(observed.tobytes(), []).append(i)
    for pattern, members in members_of.items():
        yield np.array(members), np.flatnonzero(np.frombuffer(pattern, bool))


@dataclass(frozen=True)
class DiagonalCovariance:
    """Independent columns."""

    variances: Array  # (matrices, columns)

    @property
    def n_matrices(self) -> int:
        return len(self.variances)

    @quick_cached_property
    def whiteners(self) -> Array:
        return 1 / np.sqrt(self.variances)

    @quick_cached_property
    def log_dets(self) -> Array:
        return np.log(self.variances).sum(axis=1)

    def dense(self) -> Array:
        return Diagonal(self.variances).dense()

    def select(self, columns: Array) -> "Covariance":
        return DiagonalCovariance(self.variances.take(columns, axis=1))

    def distances(
        self, rows: Array, means: Array, scale: float, offsets: Array, skip_missing: bool = False
    ) -> Array | None:
        out = np.empty((len(means), len(rows)))
        whiteners = self.whiteners
        if len(whiteners) < len(means):
            whiteners = whiteners.repeat(len(means), axis=0)
        finite = diagonal_distances(rows, means, whiteners, skip_missing, scale, offsets, out)
        return out if finite else None

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        squared = self.distances(rows, means, 1.0, np.zeros(len(means)), skip_missing=True)
        observed = (~np.isnan(rows)).astype(np.float64)
        log_dets = project(observed, np.zeros(rows.shape[1]), np.log(self.variances))
        return squared, log_dets

    def solve(self, vectors: Array) -> Array:
        return vectors / self.variances[0]

    def relative(self, index: int, scatter: Scatter) -> Array:
        white = scatter.scaled(self.whiteners[index, None])
        return white.dense()[0] if isinstance(white, Diagonal) else white.gram(0)

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        spreads = np.sqrt(self.variances[index])
        return random.standard_normal((n, len(spreads))) * spreads


def _euclidean_distances(
    points: Array, centres: Array, scale: float, offsets: Array
) -> Array | None:
    """Return `distances` under the identity matrix."""
    identity = DiagonalCovariance(np.ones((1, points.shape[1])))
    return identity.distances(points, centres, scale, offsets)


@dataclass(frozen=True)
class FullCovariance:
    """Whole matrices, with the inverses of their Cholesky factors."""

    matrices: Array  # (matrices, columns, columns)
    whiteners: Array  # W C W' = I, with W lower triangular.
    inflation: float  # The largest trace of an inverse correlation matrix.

    @staticmethod
    def of(matrices: Array) -> "FullCovariance":
        """Return the matrices factored. Raises `SingularError` unless all are positive definite."""
        matrices = np.ascontiguousarray(matrices)
        whiteners, inflations = whitening(matrices)
        inflation = inflations.max()
        if not inflation < np.inf:  # It may be NaN.
            raise SingularError
        return FullCovariance(matrices, whiteners, inflation)

    @property
    def n_matrices(self) -> int:
        return len(self.matrices)

    @property
    def variances(self) -> Array:
        """The (matrices, columns) diagonals."""
        return self.matrices.diagonal(axis1=1, axis2=2)

    @cached_property
    def log_dets(self) -> Array:
        """The logarithm of each determinant."""
        return -2 * np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def precisions(self) -> Array:
        """The inverses of the matrices."""
        return self.whiteners.transpose(0, 2, 1) @ self.whiteners

    @cached_property
    def _precisions_by_cell(self) -> Array:
        """The precisions, as (columns, columns, matrices)."""
        return np.ascontiguousarray(self.precisions.transpose(1, 2, 0))

    def dense(self) -> Array:
        """Return the (matrices, columns, columns) entries."""
        return self.matrices

    def select(self, columns: Array) -> "Covariance":
        """Return the covariances of only these columns."""
        return covariance_of(Dense(self.matrices).select(columns))

    def distances(self, rows: Array, means: Array, scale: float, offsets: Array) -> Array | None:
        """Return offsets[c] + scale * (squared Mahalanobis distance to means[c]), as (means, rows).

        Returns None if any is not finite, as when a row has a gap.
        """
        if self.n_matrices < len(means):  # Whiten once; what remains is Euclidean.
            origin = means[0]
            whitener = self.whiteners[0]
            white_rows = project(rows, origin, whitener).T
            white_means = (means - origin) @ whitener.T
            return _euclidean_distances(white_rows, white_means, scale, offsets)
        out = np.empty((len(means), len(rows)))
        finite = full_distances(rows, means, self.whiteners, scale, offsets, out)
        return out if finite else None

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        """Return squared distances and log-determinants, over each row's observed cells.

        They are (means, rows) and (matrices, rows). The first is None if any is not finite.
        """
        rows = np.ascontiguousarray(rows)
        if self.n_matrices < len(means):
            return self._shared_marginal_distances(rows, means)
        squared = np.empty((len(means), len(rows)))
        log_dets = np.empty((len(means), len(rows)))
        precisions = self._precisions_by_cell
        if not marginal_distances(rows, means, self.whiteners, precisions, squared, log_dets):
            return None, log_dets
        # For observed columns O and missing ones M, det C[O, O] = det C * det P[M, M].
        log_dets += self.log_dets[:, None]
        return squared, log_dets

    def _shared_marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        """Return `marginal_distances` under one matrix, filling the gaps only once.

        Gaps are filled for the average mean. That overstates the distance to any other mean by a
        quadratic form in its slopes at the missing columns, which `impute` also gives.
        """
        origin = means.mean(axis=0)
        slopes = self.solve(means - origin)
        filled = np.empty_like(rows)
        log_dets = np.empty((1, len(rows)))
        excess = np.empty((len(means), len(rows)))
        impute(rows, origin, self.precisions[0], slopes, filled, log_dets[0], excess)
        log_dets += self.log_dets
        squared = self.distances(filled, means, 1.0, np.zeros(len(means)))
        if squared is None:
            return None, log_dets
        return (squared - excess).clip(0), log_dets

    def solve(self, vectors: Array) -> Array:
        """Return the vectors times the inverse of the first matrix."""
        return vectors @ self.whiteners[0].T @ self.whiteners[0]

    def relative(self, index: int, scatter: Scatter) -> Array:
        """Return a symmetric matrix with the non-zero eigenvalues of inv(C) S.

        C is the matrix at `index`, and S is the first of `scatter`.
        """
        return self.whiteners[index] @ scatter.dense()[0] @ self.whiteners[index].T

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        """Return n random rows with a mean of 0 and the covariance at `index`."""
        root = np.linalg.cholesky(self.matrices[index])
        return random.standard_normal((n, len(root))) @ root.T


@dataclass(frozen=True)
class LowRankCovariance:
    """A diagonal D plus F'F, for a factor F of few rows.

    With W = F / sqrt(D), call I + W W' the core. By Woodbury's identity the inverse is
    inv(D) - V'V, where V = (the core's whitener) F inv(D). The determinant is det D * det core.
    """

    base: DiagonalCovariance
    factors: tuple[Array, ...]

    @cached_property
    def _woodbury(self) -> tuple[list[Array], Array]:
        """Each matrix's V, and the log-determinants."""
        corrections = []
        log_dets = self.base.log_dets.copy()
        for index, factor in enumerate(self.factors):
            if not len(factor):
                corrections.append(factor)
                continue
            white = factor * self.base.whiteners[index]
            core = FullCovariance.of(_core(white)[None])
            white *= self.base.whiteners[index]  # Now F inv(D).
            corrections.append(core.whiteners[0] @ white)
            log_dets[index] += core.log_dets[0]
        return corrections, log_dets

    @cached_property
    def _as_full(self) -> FullCovariance:
        return FullCovariance.of(self.dense())

    @property
    def n_matrices(self) -> int:
        return len(self.factors)

    @property
    def corrections(self) -> list[Array]:
        """Each matrix's V."""
        return self._woodbury[0]

    @property
    def log_dets(self) -> Array:
        return self._woodbury[1]

    @property
    def variances(self) -> Array:
        return self.base.variances + Thin(self.factors).diagonals()

    def dense(self) -> Array:
        return Thin(self.factors).dense() + self.base.dense()

    def select(self, columns: Array) -> "Covariance":
        scatter = Thin(tuple(factor[:, columns] for factor in self.factors))
        return covariance_of(scatter, self.base.variances.take(columns, axis=1))

    def distances(self, rows: Array, means: Array, scale: float, offsets: Array) -> Array | None:
        no_offsets = np.zeros(len(means))
        squared = self.base.distances(rows, means, 1.0, no_offsets)
        if squared is None:
            return None
        if self.n_matrices >= len(means):
            for line, mean, correction in zip(squared, means, self.corrections, strict=True):
                line -= (project(rows, mean, correction) ** 2).sum(axis=0)
        elif len(self.corrections[0]):  # One projection serves every mean.
            points = project(rows, means[0], self.corrections[0]).T
            centres = np.ascontiguousarray(project(means, means[0], self.corrections[0]).T)
            explained = _euclidean_distances(points, centres, 1.0, no_offsets)
            if explained is None:
                return None
            squared -= explained
        return squared.clip(0) * scale + offsets[:, None]

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        n_rows, width = rows.shape
        repays_inverting = width <= _MAX_QUICK_WIDTH or 2 * n_rows >= width
        if repays_inverting and self.n_matrices * width**2 <= _MAX_DENSE_CELLS:
            return self._as_full.marginal_distances(rows, means)
        squared, log_dets = self.base.marginal_distances(rows, means)
        if squared is None:
            return None, log_dets
        found = list(patterns(rows))
        for index, factor in enumerate(self.factors):
            if not len(factor):
                continue
            served = slice(None) if self.n_matrices == 1 else slice(index, index + 1)
            for members, explained, log_det in self._explained(index, rows, means[served], found):
                squared[served, members] -= explained
                log_dets[index, members] += log_det
        return squared.clip(0), log_dets

    def _explained(
        self, index: int, rows: Array, means: Array, found: list[tuple[Array, Array]]
    ) -> Iterator[tuple[Array, Array, float]]:
        """Yield each pattern's rows, what one factor takes from their squared distances under the
        base, and what it adds to the log-determinant.

        Over the observed columns the covariance has the same form. In units of the base, and with
        V for the corrections, its core is I - M M' for the missing columns M of V. Where those are
        few, Woodbury's identity gives its inverse from the smaller I - M' M.
        """
        scales = self.base.whiteners[index]
        white = self.factors[index] * scales
        corrections = np.ascontiguousarray((self.corrections[index] / scales).T)
        whole_log_det = self.log_dets[index] - self.base.log_dets[index]
        for members, observed in found:
            residuals = np.nan_to_num(rows[members] - means[:, None]) * scales
            missing = np.delete(np.arange(len(scales)), observed)
            if len(missing) > len(white):
                core = FullCovariance.of(_core(white[:, observed])[None])
                along = residuals @ white.T @ core.whiteners[0].T
                yield members, (along**2).sum(axis=2), core.log_dets[0]
                continue
            along = residuals @ corrections
            explained = (along**2).sum(axis=2)
            log_det = whole_log_det
            if len(missing):
                lost = corrections[missing]
                small = FullCovariance.of((np.eye(len(missing)) - lost @ lost.T)[None])
                explained += ((along @ lost.T @ small.whiteners[0].T) ** 2).sum(axis=2)
                log_det += small.log_dets[0]
            yield members, explained, log_det

    def solve(self, vectors: Array) -> Array:
        correction = self.corrections[0]
        return self.base.solve(vectors) - vectors @ correction.T @ correction

    def relative(self, index: int, scatter: Scatter) -> Array:
        assert isinstance(scatter, Thin)
        explained = scatter.factors[0] @ self.corrections[index].T
        return self.base.relative(index, scatter) - explained @ explained.T

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        factor = self.factors[index]
        common = random.standard_normal((n, len(factor))) @ factor
        return self.base.draw(index, n, random) + common


def _core(white: Array) -> Array:
    """Return I + W W'."""
    return np.eye(len(white)) + white @ white.T


Covariance = DiagonalCovariance | FullCovariance | LowRankCovariance


def covariance_of(core: Scatter, ridge: Array | None = None) -> Covariance:
    """Return the covariances core + diag(ridge), in the cheapest form that holds them."""
    width = core.diagonals().shape[1]
    if isinstance(core, Dense) and width:
        if ridge is None:
            return FullCovariance.of(core.values)
        matrices = core.values.copy()
        diagonals = matrices.reshape(len(core), -1)[:, :: width + 1]  # A view.
        diagonals += ridge
        return FullCovariance.of(matrices)
    variances = core.diagonals() if isinstance(core, Diagonal) else np.zeros((len(core), width))
    if ridge is not None:
        variances = variances + ridge
    if not (variances > 0).all():
        raise SingularError
    base = DiagonalCovariance(np.ascontiguousarray(variances))
    return LowRankCovariance(base, core.factors) if isinstance(core, Thin) else base
