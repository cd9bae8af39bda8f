"""Stacks of symmetric, positive semi-definite matrices, in three forms.

`Diagonal` holds only diagonals, `Dense` whole matrices, and `Thin` a factor of each. All three
have the same methods, which are described on `Dense`.
"""

from dataclasses import dataclass

import numpy as np

from posteriori.kernels.compiler import Array

MAX_CELLS = 2**28  # Of one table of statistics: 2 GB.
# Directions with less than this share of a correlation matrix's largest variance are rounding.
RANK_TOLERANCE = 1e-10
# Faded weights under this become 0, far from where their products and reciprocals would overflow.
NEGLIGIBLE = 1e-100
# A difference of weights under this share of the larger is rounding. A removal is refused only
# when it overdraws by more than the second share.
_WEIGHT_ROUNDING = 1e-11
_MAX_WEIGHT_OVERDRAFT = 1e-9
# A factor's eigenvalues under this share of the whole are the rounding of the decomposition.
_EIGENVALUE_ROUNDING = 1e-14


class RemovalError(ValueError):
    """Rows cannot be subtracted from statistics that did not hold them."""

    def __str__(self) -> str:
        return (
            "These rows cannot be removed: that would take out more than was learned. Check that "
            "each was learned, with the same values, label and weight, and is not already removed."
        )


def check_size(n_matrices: int, width: int) -> None:
    """Raise `ValueError` if this many dense matrices would be too large."""
    if n_matrices * width**2 > MAX_CELLS:
        raise ValueError(
            f"Covariances of {n_matrices} by {width:,} by {width:,} would pass the limit of "
            f"{MAX_CELLS:,} cells. Use fewer columns, or a model without a covariance for each "
            "class: LDA for thousands of columns, GaussianNB for more, MultinomialNB for counts."
        )


def zeros(n_lines: int, width: int) -> Array:
    """Return an empty table of statistics, such as classes by levels, unless it is too large."""
    if n_lines * width > MAX_CELLS:
        raise ValueError(
            f"Statistics of {n_lines:,} by {width:,} would pass the limit of {MAX_CELLS:,} cells. "
            "Use fewer classes, columns, levels or words."
        )
    return np.zeros((n_lines, width))


def reciprocal(values: Array) -> Array:
    """Return 1 / values, and 0 where they are not positive."""
    return 1.0 / np.where(values > 0, values, np.inf)


def faded(weights: Array, factor: float) -> Array:
    """Return weights * factor, and exactly 0 once that is negligible."""
    product = weights * factor
    return np.where(product > NEGLIGIBLE, product, 0.0)


def remaining(weights: Array, removed: Array) -> Array:
    """Return weights - removed, and exactly 0 where only rounding is left.

    Raises `RemovalError` if that is clearly negative.
    """
    left = weights - removed
    if (left < -_MAX_WEIGHT_OVERDRAFT * weights).any():
        raise RemovalError
    return np.where(left > _WEIGHT_ROUNDING * weights, left, 0.0)


def spaced(values: Array, index: Array, length: int) -> Array:
    """Return zeros of the given length, with `values` at `index`."""
    out = np.zeros((length, *values.shape[1:]), values.dtype)
    out[index] = values
    return out


@dataclass(frozen=True)
class Diagonal:
    """Matrices of which only the diagonals are kept."""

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
    """Matrices that are kept whole."""

    values: Array  # (matrices, columns, columns)

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "Scatter") -> "Scatter":
        return Dense(self.values + other.dense())

    def minus(self, other: "Scatter") -> tuple["Scatter", float]:
        """Return the difference without its negative eigenvalues, and the size of the largest."""
        difference = self.values - other.dense()
        deficit = 0.0
        for g in np.flatnonzero(other.diagonals().any(axis=1)):
            variances, axes = np.linalg.eigh(difference[g])
            negative = variances < 0
            shortfall = axes[:, negative] * np.sqrt(-variances[negative])
            difference[g] += shortfall @ shortfall.T
            deficit = max(deficit, -variances[0])
        return Dense(difference), deficit

    def diagonals(self) -> Array:
        """Return the (matrices, columns) diagonals."""
        return self.values.diagonal(axis1=1, axis2=2)

    def dense(self) -> Array:
        """Return the (matrices, columns, columns) entries."""
        return self.values

    def scaled(self, factors: Array) -> "Scatter":
        """Return entry (i, j) of each matrix times factors[i] * factors[j].

        `factors` is (matrices, columns). A stack of one matrix, or a single column, broadcasts.
        """
        return Dense(self.values * (factors[:, :, None] * factors[:, None, :]))

    def plus_rows(self, rows: Array) -> "Scatter":
        """Return each matrix plus the outer products of its rows, of (matrices, rows, columns)."""
        products = np.einsum("gri,grj->gij", rows, rows)
        products += self.values
        return Dense(products)

    def pooled(self) -> "Scatter":
        """Return the sum of the matrices, as a stack of one."""
        return Dense(self.values.sum(axis=0, keepdims=True))

    def placed(self, index: Array, length: int) -> "Scatter":
        """Return a longer stack with these matrices at `index`, and zeros elsewhere."""
        check_size(length, self.values.shape[1])
        return Dense(spaced(self.values, index, length))

    def take(self, index: Array) -> "Scatter":
        """Return only these matrices."""
        return Dense(self.values[index])

    def select(self, columns: Array) -> "Scatter":
        """Return the matrices over only these columns."""
        return Dense(self.values.take(columns, axis=1).take(columns, axis=2))

    def gram(self, index: int) -> Array:
        """Return a symmetric matrix with the same non-zero eigenvalues as the one at `index`."""
        return self.values[index]

    def principal_axes(self, index: int) -> tuple[Array, Array]:
        """Return one matrix's eigenvalues, and its eigenvectors as rows."""
        variances, directions = np.linalg.eigh(self.values[index])
        return variances, directions.T


@dataclass(frozen=True)
class Thin:
    """Each matrix is F'F, for a factor F with fewer rows than columns."""

    factors: tuple[Array, ...]

    @staticmethod
    def of(factors: list[Array]) -> "Scatter":
        """Return the scatter of these residuals, dense once that is no larger.

        Factors are turned onto their principal axes, so that they depend on the scatter alone and
        no longer hold the rows.
        """
        if sum(map(len, factors)) >= factors[0].shape[1]:
            return Dense(Thin(tuple(factors)).dense())
        turned = []
        for factor in factors:
            unit_free = factor * np.sqrt(reciprocal((factor**2).sum(axis=0)))
            variances, axes = np.linalg.eigh(unit_free @ unit_free.T)
            kept = variances > _EIGENVALUE_ROUNDING * variances.max(initial=0)
            turned.append(axes.T[kept] @ factor)
        return Thin(tuple(turned))

    def __len__(self) -> int:
        return len(self.factors)

    def __add__(self, other: "Scatter") -> "Scatter":
        if not isinstance(other, Thin):
            return other + self
        pairs = zip(self.factors, other.factors, strict=True)
        return Thin(tuple(np.vstack(pair) for pair in pairs))

    def minus(self, other: "Scatter") -> tuple["Scatter", float]:
        if not isinstance(other, Thin):
            return Dense(self.dense()).minus(other)
        factors = []
        deficit = 0.0
        for ours, theirs in zip(self.factors, other.factors, strict=True):
            # Subtract within the span of both factors, which is the size of their rows.
            span, coordinates = np.linalg.qr(np.vstack([ours, theirs]).T)
            signs = np.repeat([1.0, -1.0], [len(ours), len(theirs)])
            variances, axes = np.linalg.eigh(coordinates * signs @ coordinates.T)
            kept = variances > _EIGENVALUE_ROUNDING * (coordinates**2).sum()
            factors.append((span @ axes[:, kept] * np.sqrt(variances[kept])).T)
            deficit = max(deficit, -variances.min(initial=0))
        return Thin(tuple(factors)), deficit

    def diagonals(self) -> Array:
        return np.array([np.einsum("rj,rj->j", factor, factor) for factor in self.factors])

    def dense(self) -> Array:
        check_size(len(self), self.factors[0].shape[1])
        return np.array([factor.T @ factor for factor in self.factors])

    def scaled(self, factors: Array) -> "Scatter":
        products = []
        for g in range(max(len(self), len(factors))):  # Either stack may be of one.
            product = self.factors[g % len(self)] * factors[g % len(factors)]
            products.append(product[product.any(axis=1)])  # Rows of zeros add nothing.
        return Thin(tuple(products))

    def plus_rows(self, rows: Array) -> "Scatter":
        return Thin.of([np.vstack(pair) for pair in zip(self.factors, rows, strict=True)])

    def pooled(self) -> "Scatter":
        return Thin((np.vstack(self.factors),))

    def placed(self, index: Array, length: int) -> "Scatter":
        moved = dict(zip(index.tolist(), self.factors, strict=True))
        empty = self.factors[0][:0]
        return Thin(tuple(moved.get(g, empty) for g in range(length)))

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
    """Return the matrices with a unit diagonal, or 0 where a column does not vary."""
    unit_free = scatter.scaled(np.sqrt(reciprocal(scatter.diagonals())))
    assert not isinstance(unit_free, Diagonal)
    return unit_free
