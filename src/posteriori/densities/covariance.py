"""Stacks of covariance matrices that hold their factors.

A stack of one matrix serves every mean. All forms offer the same operations:

- `distances`: offsets[c] + scale * squared Mahalanobis distance to means[c], as (means, rows),
  or None when any is not finite.
- `marginal_distances`: squared distances and log-determinants over each row's observed cells.
- `solve`: vectors times the inverse of the first matrix.
- `relative`: a symmetric matrix with the non-zero eigenvalues of one scatter over one covariance.
- `draw`: centred random rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.kernels.cholesky import whitening
from posteriori.kernels.compiler import Array
from posteriori.kernels.distances import diagonal_distances, full_distances, linear_scores
from posteriori.kernels.marginals import marginal_distances
from posteriori.kernels.missing import impute
from posteriori.statistics.scatter import Dense, Diagonal, Scatter, Thin

# Up to this size, rows with gaps are quicker on whole matrices than with a factor for each pattern.
_MOST_DENSE_CELLS = 2**21


class SingularError(ValueError):
    def __str__(self) -> str:
        return "A covariance matrix is too close to singular to invert. Set shrinkage above 0."


def project(rows: Array, origin: Array, directions: Array) -> Array:
    """directions @ (rows - origin).T, which is NaN where a row is not finite."""
    out = np.empty((len(directions), len(rows)))
    linear_scores(rows, origin[None], directions[None], np.zeros(len(directions)), out)
    return out


def patterns(rows: Array) -> Iterator[tuple[Array, Array]]:
    """Each set of rows with the same observed columns, and those columns."""
    found: dict[bytes, list[int]] = {}
    for i, observed in enumerate(rows == rows):
        found.setdefault(observed.tobytes(), []).append(i)
    for pattern, members in found.items():
        yield np.array(members), np.flatnonzero(np.frombuffer(pattern, bool))


@dataclass(frozen=True)
class DiagonalCovariance:
    variances: Array  # (matrices, columns)

    @property
    def n_matrices(self) -> int:
        return len(self.variances)

    @cached_property
    def whiteners(self) -> Array:
        return 1 / np.sqrt(self.variances)

    @cached_property
    def log_dets(self) -> Array:
        return np.log(self.variances).sum(axis=1)

    def dense(self) -> Array:
        return Diagonal(self.variances).dense()

    def select(self, columns: Array) -> "Covariance":
        return DiagonalCovariance(self.variances.take(columns, axis=1))

    def distances(
        self, rows: Array, means: Array, scale: float, offsets: Array, skip_missing: bool = False
    ) -> Array | None:
        out, whiteners = np.empty((len(means), len(rows))), self.whiteners
        if len(whiteners) < len(means):
            whiteners = whiteners.repeat(len(means), axis=0)
        finite = diagonal_distances(rows, means, whiteners, skip_missing, scale, offsets, out)
        return out if finite else None

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        squared = self.distances(rows, means, 1.0, np.zeros(len(means)), skip_missing=True)
        observed = (rows == rows).astype(np.float64)
        return squared, project(observed, np.zeros(rows.shape[1]), np.log(self.variances))

    def solve(self, vectors: Array) -> Array:
        return vectors / self.variances[0]

    def relative(self, index: int, scatter: Scatter) -> Array:
        white = scatter.scaled(self.whiteners[index, None])
        return white.dense()[0] if isinstance(white, Diagonal) else white.gram(0)

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        spreads = np.sqrt(self.variances[index])
        return random.standard_normal((n, len(spreads))) * spreads


@dataclass(frozen=True)
class FullCovariance:
    matrices: Array  # (matrices, columns, columns)
    whiteners: Array  # Inverse Cholesky factors: W C W' = I, with W lower triangular.
    inflation: float  # The largest trace of an inverse correlation matrix.

    @staticmethod
    def of(matrices: Array) -> "FullCovariance":
        matrices = np.ascontiguousarray(matrices)
        whiteners, inflations = whitening(matrices)
        if not (inflation := inflations.max()) < np.inf:
            raise SingularError
        return FullCovariance(matrices, whiteners, inflation)

    @property
    def n_matrices(self) -> int:
        return len(self.matrices)

    @property
    def variances(self) -> Array:
        return self.matrices.diagonal(axis1=1, axis2=2)

    @cached_property
    def log_dets(self) -> Array:
        return -2 * np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def precisions(self) -> Array:
        return self.whiteners.transpose(0, 2, 1) @ self.whiteners

    @cached_property
    def _by_cell(self) -> Array:
        """The precisions, as (columns, columns, matrices)."""
        return np.ascontiguousarray(self.precisions.transpose(1, 2, 0))

    def dense(self) -> Array:
        return self.matrices

    def select(self, columns: Array) -> "Covariance":
        return covariance_of(Dense(self.matrices).select(columns))

    def distances(self, rows: Array, means: Array, scale: float, offsets: Array) -> Array | None:
        if len(self.whiteners) < len(means):  # Whiten once; what remains is Euclidean.
            origin, whitener = means[0], self.whiteners[0]
            white = project(rows, origin, whitener).T
            unit = DiagonalCovariance(np.ones((1, len(origin))))
            return unit.distances(white, (means - origin) @ whitener.T, scale, offsets)
        out = np.empty((len(means), len(rows)))
        return out if full_distances(rows, means, self.whiteners, scale, offsets, out) else None

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        rows = np.ascontiguousarray(rows)
        squared = np.empty((len(means), len(rows)))
        log_dets = np.empty((len(self.matrices), len(rows)))
        if len(self.matrices) < len(means):
            # One filling serves every mean: the distance to each is less by a quadratic form.
            origin, filled = means.mean(axis=0), np.empty_like(rows)
            slopes = self.solve(means - origin)
            impute(rows, origin, self.precisions[0], slopes, filled, log_dets[0], squared)
            whole = self.distances(filled, means, 1.0, np.zeros(len(means)))
            return None if whole is None else (whole - squared).clip(0), log_dets + self.log_dets
        if not marginal_distances(rows, means, self.whiteners, self._by_cell, squared, log_dets):
            return None, log_dets
        log_dets += self.log_dets[:, None]
        return squared, log_dets

    def solve(self, vectors: Array) -> Array:
        return vectors @ self.whiteners[0].T @ self.whiteners[0]

    def relative(self, index: int, scatter: Scatter) -> Array:
        return self.whiteners[index] @ scatter.dense()[0] @ self.whiteners[index].T

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        root = np.linalg.cholesky(self.matrices[index])
        return random.standard_normal((n, len(root))) @ root.T


@dataclass(frozen=True)
class LowRankCovariance:
    """Diagonal plus F'F, handled through Woodbury's identity."""

    base: DiagonalCovariance
    factors: tuple[Array, ...]

    @cached_property
    def _woodbury(self) -> tuple[list[Array], Array]:
        """For each matrix V, where its inverse is the base's less V'V; and the log-determinants."""
        corrections = []
        log_dets = self.base.log_dets.copy()
        for index, factor in enumerate(self.factors):
            if not len(factor):
                corrections.append(factor)
                continue
            white = factor * self.base.whiteners[index]
            core = FullCovariance.of((np.eye(len(white)) + white @ white.T)[None])
            white *= self.base.whiteners[index]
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
        core = Thin(tuple(factor[:, columns] for factor in self.factors))
        return covariance_of(core, self.base.variances.take(columns, axis=1))

    def distances(self, rows: Array, means: Array, scale: float, offsets: Array) -> Array | None:
        squared = self.base.distances(rows, means, 1.0, np.zeros(len(means)))
        if squared is None:
            return None
        if len(self.factors) < len(means):
            along, centres = (project(x, means[0], self.corrections[0]) for x in (rows, means))
            if len(along):
                unit = DiagonalCovariance(np.ones((1, len(along))))
                within = unit.distances(
                    along.T, np.ascontiguousarray(centres.T), 1.0, np.zeros(len(means))
                )
                if within is None:
                    return None
                squared -= within
        else:
            for line, mean, correction in zip(squared, means, self.corrections, strict=True):
                line -= (project(rows, mean, correction) ** 2).sum(axis=0)
        return squared.clip(0) * scale + offsets[:, None]

    def marginal_distances(self, rows: Array, means: Array) -> tuple[Array | None, Array]:
        if len(self.factors) * rows.shape[1] ** 2 <= _MOST_DENSE_CELLS:
            return self._as_full.marginal_distances(rows, means)
        squared, log_dets = self.base.marginal_distances(rows, means)
        if squared is None:
            return None, log_dets
        groups = list(patterns(rows))
        for index, factor in enumerate(self.factors):
            if not len(factor):
                continue
            owners = slice(None) if self.n_matrices == 1 else slice(index, index + 1)
            scales = self.base.whiteners[index]
            white = factor * scales
            whole_core = np.eye(len(white)) + white @ white.T
            for members, observed in groups:
                core = _observed_core(whole_core, white, observed)
                residuals = np.nan_to_num(rows[members] - means[owners, None]) * scales
                along = residuals @ white.T @ core.whiteners[0].T
                squared[owners, members] -= (along**2).sum(axis=2)
                log_dets[index, members] += core.log_dets[0]
        return squared.clip(0), log_dets

    def solve(self, vectors: Array) -> Array:
        correction = self.corrections[0]
        return self.base.solve(vectors) - vectors @ correction.T @ correction

    def relative(self, index: int, scatter: Scatter) -> Array:
        assert isinstance(scatter, Thin)
        along = scatter.factors[0] @ self.corrections[index].T
        return self.base.relative(index, scatter) - along @ along.T

    def draw(self, index: int, n: int, random: np.random.Generator) -> Array:
        factor = self.factors[index]
        shared = random.standard_normal((n, len(factor))) @ factor
        return self.base.draw(index, n, random) + shared


def _observed_core(whole_core: Array, white: Array, observed: Array) -> FullCovariance:
    """Return I + W W' over the observed columns of W, given that over all of its columns."""
    if 2 * len(observed) < white.shape[1]:
        seen = white[:, observed]
        return FullCovariance.of((np.eye(len(white)) + seen @ seen.T)[None])
    # The missing columns are the fewer, so it is quicker to subtract them.
    unseen = white[:, np.delete(np.arange(white.shape[1]), observed)]
    return FullCovariance.of((whole_core - unseen @ unseen.T)[None])


Covariance = DiagonalCovariance | FullCovariance | LowRankCovariance


def covariance_of(core: Scatter, ridge: Array | None = None) -> Covariance:
    """The covariances core + diag(ridge), in the cheapest form that holds them."""
    width = core.diagonals().shape[1]
    if isinstance(core, Dense) and width:
        if ridge is None:
            return FullCovariance.of(core.values)
        matrices = core.values.copy()
        matrices.reshape(len(core), -1)[:, :: width + 1] += ridge
        return FullCovariance.of(matrices)
    variances = core.diagonals() if isinstance(core, Diagonal) else np.zeros((len(core), width))
    base = DiagonalCovariance(
        np.ascontiguousarray(variances if ridge is None else variances + ridge)
    )
    if not (base.variances > 0).all():
        raise SingularError
    return LowRankCovariance(base, core.factors) if isinstance(core, Thin) else base
