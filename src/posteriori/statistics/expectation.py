"""The E-step of EM: the moments that incomplete rows are expected to have.

Each gap is filled with its conditional mean, given the row's observed cells, and the conditional
covariance of the gaps is added to the scatter of the filled rows.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from posteriori.kernels.cholesky import whitening
from posteriori.kernels.compiler import UNWEIGHTED, Array, as_rows
from posteriori.kernels.missing import expect
from posteriori.kernels.threads import spans
from posteriori.statistics.moments import Moments, Structure, copied_rows, measure
from posteriori.statistics.scatter import RANK_TOLERANCE, Dense, correlations, reciprocal

# This keeps singular correlations invertible, and is too small to pass for a direction of variance.
_JITTER = RANK_TOLERANCE / 10
_MEAN_ROUNDING_ULPS = 4  # A mean that moves by so few units in its last place has not moved.


def needs_em(moments: Moments) -> bool:
    """Return whether EM would improve on these moments of the observed cells.

    Diagonals are exact without it, and a thin factor has too few rows for it.
    """
    return isinstance(moments.scatter, Dense) and moments.has_gaps


@dataclass(frozen=True)
class EMParameters:
    """The Gaussians that one round of EM fills gaps from."""

    structure: Structure
    means: Array  # (groups, columns)
    precisions: Array  # (matrices, columns, columns)
    varies: Array  # (matrices, columns): whether the variance is above 0
    seen: Array  # (groups, columns): whether any row had a value

    @staticmethod
    def of(moments: Moments) -> "EMParameters":
        """Return the Gaussians that these moments estimate."""
        width = moments.means.shape[1]
        covariances = moments.covariances()
        variances = covariances.diagonals()
        unit_free = correlations(covariances).dense() * (1 - _shrinkage(moments))[:, None, None]
        unit_free[:, range(width), range(width)] = 1 + _JITTER
        whiteners, inflations = whitening(np.ascontiguousarray(unit_free))
        if not np.isfinite(inflations).all():
            raise np.linalg.LinAlgError("A correlation matrix is not positive definite.")
        scales = np.where(variances > 0, np.sqrt(reciprocal(variances)), 1.0)
        whiteners *= scales[:, None, :]
        precisions = whiteners.transpose(0, 2, 1) @ whiteners
        return EMParameters(
            moments.structure, moments.means, precisions, variances > 0, moments.counts > 0
        )

    def moments(self, rows: Any, groups: Array, weights: Array | None) -> Moments:
        """Return the expected moments of these rows."""
        n_rows, width = rows.shape
        parts = (
            self._of_block(rows[span], groups[span], None if weights is None else weights[span])
            for span in spans(n_rows, copied_rows(width))
        )
        return reduce(add, parts)

    def _of_block(self, numbers: Any, groups: Array, weights: Array | None) -> Moments:
        """Return the expected moments of few enough rows to copy."""
        rows = np.ascontiguousarray(as_rows(numbers))
        filled = np.empty_like(rows)
        conditional = np.zeros_like(self.precisions)
        given = UNWEIGHTED if weights is None else weights
        expect(rows, groups, given, self.means, self.precisions, filled, conditional)
        moments = measure(filled, groups, weights, len(self.means), self.structure)
        symmetric = Dense((conditional + conditional.transpose(0, 2, 1)) / 2)
        # A constant column stays constant, and one that a group never showed stays unknown.
        scatter = moments.scatter + symmetric.scaled(self.varies)
        counts = np.where(self.seen, moments.counts, 0.0)
        return replace(moments, counts=counts, scatter=scatter)


def _shrinkage(moments: Moments) -> Array:
    """Return how far to shrink each matrix's correlations toward 0.

    With no more complete rows than columns the likelihood has no maximum, and plain EM would
    collapse onto those rows. Shrinking holds it back, and fades as rows arrive.
    """
    width = moments.means.shape[1]
    sizes = moments.sizes
    complete = moments.complete
    if moments.structure is Structure.SHARED:
        sizes = sizes.sum(keepdims=True)
        # The size of one group with as many degrees of freedom as all of these have.
        complete = (complete - 1).clip(0).sum(keepdims=True) + 1
    return np.where(complete > width, 0.0, width / (sizes + width))


def change(before: Moments, after: Moments) -> float:
    """Return the largest move of a mean or covariance, in units of the columns' spread."""
    old = before.covariances()
    new = after.covariances()
    scales = np.sqrt(reciprocal(new.diagonals()))
    rounding = _MEAN_ROUNDING_ULPS * np.spacing(np.abs(after.means))
    mean_moves = (np.abs(after.means - before.means) - rounding) * scales
    covariance_moves = Dense(new.dense() - old.dense()).scaled(scales).dense()
    return float(max(mean_moves.max(), np.abs(covariance_moves).max()))
