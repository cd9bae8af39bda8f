"""The E-step of EM: the moments that incomplete rows are expected to have."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from posteriori.kernels.cholesky import whitening
from posteriori.kernels.compiler import UNWEIGHTED, Array, as_rows
from posteriori.kernels.missing import expect
from posteriori.kernels.threads import spans
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.statistics.scatter import RANK_TOLERANCE, Dense, correlations, reciprocal


def needs_em(moments: Moments) -> bool:
    """Diagonals are exact without it, and a thin factor has too few rows for it."""
    return isinstance(moments.scatter, Dense) and moments.has_gaps


@dataclass(frozen=True)
class EMParameters:
    """The Gaussians that one round of EM fills gaps from."""

    structure: Structure
    means: Array
    precisions: Array
    varies: Array  # (matrices, columns)
    seen: Array  # (groups, columns)

    @staticmethod
    def of(moments: Moments) -> "EMParameters":
        covariances = moments.covariances()
        variances, width = covariances.diagonals(), moments.means.shape[1]
        sizes, complete = moments.sizes, moments.complete
        if moments.structure is Structure.SHARED:
            sizes, complete = (
                sizes.sum(keepdims=True),
                (complete - 1).clip(0).sum(keepdims=True) + 1,
            )
        # With so few complete rows the likelihood has no maximum, and plain EM would collapse
        # onto them. Shrinking the correlations holds it back, and fades as rows arrive.
        shrinkage = np.where(complete > width, 0.0, width / (sizes + width))[:, None, None]
        unit_free = correlations(covariances).dense() * (1 - shrinkage)
        unit_free[:, range(width), range(width)] = 1 + RANK_TOLERANCE / 10
        scales = np.where(variances > 0, np.sqrt(reciprocal(variances)), 1.0)
        whiteners, inflations = whitening(np.ascontiguousarray(unit_free))
        if not np.isfinite(inflations).all():
            raise np.linalg.LinAlgError("A correlation matrix is not positive definite.")
        whiteners *= scales[:, None, :]
        precisions = whiteners.transpose(0, 2, 1) @ whiteners
        return EMParameters(
            moments.structure, moments.means, precisions, variances > 0, moments.counts > 0
        )

    def moments(self, rows: Any, groups: Array, weights: Array | None) -> Moments:
        width = self.means.shape[1]
        blocks = spans(rows.shape[0], max(2**19 // width, 8 * width))
        parts = (
            self._block(rows[span], groups[span], None if weights is None else weights[span])
            for span in blocks
        )
        return reduce(add, parts)

    def _block(self, numbers: Any, groups: Array, weights: Array | None) -> Moments:
        rows = np.ascontiguousarray(as_rows(numbers))
        filled, conditional = np.empty_like(rows), np.zeros_like(self.precisions)
        given = UNWEIGHTED if weights is None else weights
        expect(rows, groups, given, self.means, self.precisions, filled, conditional)
        moments = measure(filled, groups, weights, len(self.means), self.structure)
        scatter = moments.scatter + Dense(
            (conditional + conditional.transpose(0, 2, 1)) / 2
        ).scaled(self.varies)
        # A column that a group never showed stays unknown, whatever was filled in.
        return replace(moments, counts=moments.counts * self.seen, scatter=scatter)


def change(before: Moments, after: Moments) -> float:
    """The largest move of a mean or covariance, in units of the columns' spread."""
    old, new = before.covariances(), after.covariances()
    scales = np.sqrt(reciprocal(new.diagonals()))
    moves = np.abs(after.means - before.means) - 4 * np.spacing(np.abs(after.means))
    turns = Dense(new.dense() - old.dense()).scaled(scales).dense()
    return float(max((moves * scales).max(), np.abs(turns).max()))
