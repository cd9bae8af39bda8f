"""Averages and projections of covariances, in whichever form they are held."""

import numpy as np

from posteriori.densities.covariance import (
    Covariance,
    DiagonalCovariance,
    FullCovariance,
    covariance_of,
)
from posteriori.kernels.compiler import Array
from posteriori.statistics.scatter import Dense, Diagonal, Thin


def averaged(covariance: Covariance, index: Array, shares: Array, spread: Array) -> Covariance:
    """Return one matrix: those at `index` weighted by `shares`, plus spread' spread."""
    if covariance.n_matrices == 1:
        index = np.zeros(1, np.int64)
        shares = np.ones(1)
    if isinstance(covariance, DiagonalCovariance):
        variances = shares[None] @ covariance.variances[index]
        return covariance_of(Diagonal(variances).plus_rows(spread[None]))
    if isinstance(covariance, FullCovariance):
        matrix = np.tensordot(shares, covariance.matrices[index], 1)
        return covariance_of(Dense(matrix[None]).plus_rows(spread[None]))
    factors = [covariance.factors[g] * share**0.5 for g, share in zip(index, shares, strict=True)]
    base = shares[None] @ covariance.base.variances[index]
    return covariance_of(Thin.of([np.vstack([*factors, spread])]), base)


def projected(covariance: Covariance, directions: Array) -> Array:
    """Return the (matrices, directions, directions) covariances of directions @ x."""
    if isinstance(covariance, FullCovariance):
        return directions @ covariance.matrices @ directions.T
    if isinstance(covariance, DiagonalCovariance):
        return np.einsum("aj,gj,bj->gab", directions, covariance.variances, directions)
    thin = Thin(tuple(factor @ directions.T for factor in covariance.factors))
    return projected(covariance.base, directions) + thin.dense()
