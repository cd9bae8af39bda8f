"""Stacks of symmetric, positive semi-definite matrices, in three forms behind one vocabulary."""

from dataclasses import dataclass

import numpy as np

from posteriori.kernels.compiler import Array

MAX_CELLS = 2**28
# Directions with less than this share of a correlation matrix's largest variance are rounding.
RANK_TOLERANCE = 1e-10
# Faded weights under this become 0, far from where their products and reciprocals would overflow.
NEGLIGIBLE = 1e-100


class RemovalError(ValueError):
    def __str__(self) -> str:
        return (
            "These rows cannot be removed: that would take out more than was learned. Check that "
            "each was learned, with the same values, label and weight, and is not already removed."
        )


def check_size(n_matrices: int, width: int) -> None:
    if n_matrices * width**2 > MAX_CELLS:
        raise ValueError(
            f"Covariances of {n_matrices} by {width:,} by {width:,} would pass the limit of "
            f"{MAX_CELLS:,} cells. Use fewer columns, or a model without a covariance for each "
            "class: LDA for thousands of columns, GaussianNB for more, MultinomialNB for counts."
        )


def zeros(n_lines: int, width: int) -> Array:
    """A table of statistics, such as classes by levels."""
    if n_lines * width > MAX_CELLS:
        raise ValueError(
            f"Statistics of {n_lines:,} by {width:,} would pass the limit of {MAX_CELLS:,} cells. "
            "Use fewer classes, columns, levels or words."
        )
    return np.zeros((n_lines, width))


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are not positive."""
    return 1.0 / np.where(values > 0, values, np.inf)


def faded(weights: Array, factor: float) -> Array:
    """weights * factor, and exactly 0 once that is negligible."""
    product = weights * factor
    return np.where(product > NEGLIGIBLE, product, 0.0)


def remaining(weights: Array, removed: Array) -> Array:
    """weights - removed, and exactly 0 where only rounding is left. It cannot be negative."""
    left, error = weights - removed, 1e-11 * weights
    if (left < -100 * error).any():
        raise RemovalError
    return np.where(left > error, left, 0.0)


def spaced(values: Array, index: Array, length: int) -> Array:
    """Zeros of the given length, with `values` at `index`."""
    out = np.zeros((length, *values.shape[1:]), values.dtype)
    out[index] = values
    return out


@dataclass(frozen=True)
class Diagonal:
    values: Array  # (matrices, columns)

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "Scatter") -> "Scatter":
        return Diagonal(self.values + other.diagonals())

    def minus(self, other: "Scatter") -> tuple["Scatter", float]:
        difference = self.values - other.diagonals()
        return Diagonal(difference.clip(0)), -difference.min(initial=0)

    def diagonals(self) -> Array:
        return self.values

    def dense(self) -> Array:
        return self.values[:, :, None] * np.eye(self.values.shape[1])

    def scaled(self, factors: Array) -> "Scatter":
        return Diagonal(self.values * factors**2)

    def plus_rows(self, rows: Array) -> "Scatter":
        return Diagonal(self.values + (rows**2).sum(axis=1))

    def pooled(self) -> "Scatter":
        return Diagonal(self.values.sum(axis=0, keepdims=True))

    def placed(self, index: Array, length: int) -> "Scatter":
        return Diagonal(spaced(self.values, index, length))

    def take(self, index: Array) -> "Scatter":
        return Diagonal(self.values[index])

    def select(self, columns: Array) -> "Scatter":
        return Diagonal(self.values[:, columns])


@dataclass(frozen=True)
class Dense:
    values: Array  # (matrices, columns, columns)

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "Scatter") -> "Scatter":
        return Dense(self.values + other.dense())

    def minus(self, other: "Scatter") -> tuple["Scatter", float]:
        """The difference without its negative eigenvalues, and the size of the largest of those."""
        difference, deficit = self.values - other.dense(), 0.0
        for g in np.flatnonzero(other.diagonals().any(axis=1)):
            variances, axes = np.linalg.eigh(difference[g])
            negative = axes[:, variances < 0] * np.sqrt(-variances[variances < 0])
            difference[g] += negative @ negative.T
            deficit = max(deficit, -variances[0])
        return Dense(difference), deficit

    def diagonals(self) -> Array:
        return self.values.diagonal(axis1=1, axis2=2)

    def dense(self) -> Array:
        return self.values

    def scaled(self, factors: Array) -> "Scatter":
        """Entry (i, j) times factors[i] * factors[j]. A stack of one, or one column, broadcasts."""
        return Dense(self.values * (factors[:, :, None] * factors[:, None, :]))

    def plus_rows(self, rows: Array) -> "Scatter":
        """Each matrix plus the outer products of its (rows, columns) entry."""
        products = np.einsum("gri,grj->gij", rows, rows)
        products += self.values
        return Dense(products)

    def pooled(self) -> "Scatter":
        return Dense(self.values.sum(axis=0, keepdims=True))

    def placed(self, index: Array, length: int) -> "Scatter":
        """A longer stack with these matrices at `index`, and zeros elsewhere."""
        check_size(length, self.values.shape[1])
        return Dense(spaced(self.values, index, length))

    def take(self, index: Array) -> "Scatter":
        return Dense(self.values[index])

    def select(self, columns: Array) -> "Scatter":
        return Dense(self.values.take(columns, axis=1).take(columns, axis=2))

    def gram(self, index: int) -> Array:
        """A matrix with the same non-zero eigenvalues."""
        return self.values[index]

    def principal_axes(self, index: int) -> tuple[Array, Array]:
        """One matrix's eigenvalues, and its eigenvectors as rows."""
        variances, directions = np.linalg.eigh(self.values[index])
        return variances, directions.T


@dataclass(frozen=True)
class Thin:
    """Each matrix is F'F, for a factor F with fewer rows than columns."""

    factors: tuple[Array, ...]

    @staticmethod
    def of(factors: list[Array]) -> "Scatter":
        """The scatter of these residuals, dense once that is no larger.

        Factors are turned onto their principal axes, so that they depend on the scatter alone and
        no longer hold the rows.
        """
        if sum(map(len, factors)) >= factors[0].shape[1]:
            return Dense(Thin(tuple(factors)).dense())
        turned = []
        for factor in factors:
            unit_free = factor * np.sqrt(reciprocal((factor**2).sum(axis=0)))
            variances, axes = np.linalg.eigh(unit_free @ unit_free.T)
            turned.append(axes.T[variances > 1e-14 * variances.max(initial=0)] @ factor)
        return Thin(tuple(turned))

    def __len__(self) -> int:
        return len(self.factors)

    def __add__(self, other: "Scatter") -> "Scatter":
        if not isinstance(other, Thin):
            return other + self
        return Thin(tuple(map(np.vstack, zip(self.factors, other.factors, strict=True))))

    def minus(self, other: "Scatter") -> tuple["Scatter", float]:
        if not isinstance(other, Thin):
            return Dense(self.dense()).minus(other)
        factors, deficit = [], 0.0
        for ours, theirs in zip(self.factors, other.factors, strict=True):
            # Subtract within the span of both factors, which is the size of their rows.
            span, coordinates = np.linalg.qr(np.vstack([ours, theirs]).T)
            signs = np.repeat([1.0, -1.0], [len(ours), len(theirs)])
            variances, axes = np.linalg.eigh(coordinates * signs @ coordinates.T)
            kept = variances > 1e-14 * (coordinates**2).sum()
            factors.append((span @ axes[:, kept] * np.sqrt(variances[kept])).T)
            deficit = max(deficit, -variances.min(initial=0))
        return Thin(tuple(factors)), deficit

    def diagonals(self) -> Array:
        return np.array([np.einsum("rj,rj->j", factor, factor) for factor in self.factors])

    def dense(self) -> Array:
        check_size(len(self), self.factors[0].shape[1])
        return np.array([factor.T @ factor for factor in self.factors])

    def scaled(self, factors: Array) -> "Scatter":
        pairs = range(max(len(self), len(factors)))
        products = (self.factors[g % len(self)] * factors[g % len(factors)] for g in pairs)
        return Thin(tuple(product[product.any(axis=1)] for product in products))

    def plus_rows(self, rows: Array) -> "Scatter":
        return Thin.of([np.vstack(pair) for pair in zip(self.factors, rows, strict=True)])

    def pooled(self) -> "Scatter":
        return Thin((np.vstack(self.factors),))

    def placed(self, index: Array, length: int) -> "Scatter":
        moved = dict(zip(index.tolist(), self.factors, strict=True))
        return Thin(tuple(moved.get(g, self.factors[0][:0]) for g in range(length)))

    def take(self, index: Array) -> "Scatter":
        return Thin(tuple(self.factors[g] for g in index))

    def select(self, columns: Array) -> "Scatter":
        return Thin.of([factor[:, columns] for factor in self.factors])

    def gram(self, index: int) -> Array:
        return self.factors[index] @ self.factors[index].T

    def principal_axes(self, index: int) -> tuple[Array, Array]:
        # F F' = U S^2 U' gives the directions as inv(S) U' F, several times as fast as an SVD.
        variances, mixes = np.linalg.eigh(self.gram(index))
        return variances, (mixes * np.sqrt(reciprocal(variances))).T @ self.factors[index]


Scatter = Diagonal | Dense | Thin


def correlations(scatter: Scatter) -> Dense | Thin:
    """The matrices with a unit diagonal, or 0 where a column does not vary."""
    unit_free = scatter.scaled(np.sqrt(reciprocal(scatter.diagonals())))
    assert not isinstance(unit_free, Diagonal)
    return unit_free
