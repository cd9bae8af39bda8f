"""A monotone change of scale for each numeric column."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.kernels.compiler import Array
from posteriori.kernels.warp import FARTHEST, warp_rows
from posteriori.statistics.moments import Moments, NotFiniteError, Structure, measure
from posteriori.statistics.scatter import reciprocal


@dataclass(frozen=True)
class Transform:
    """gains * f((x - centres) / widths), where f is `asinh` or nothing.

    asinh is straight near the centre and logarithmic beyond, which tames skew and outliers.
    """

    centres: Array
    widths: Array
    asinh: bool
    gains: Array

    @staticmethod
    def both(rows: Array) -> tuple["Transform", "Transform"]:
        """Without asinh and with it, each fitted to give these rows variance 1."""
        centres = _medians(rows)
        away = np.abs(rows - centres)
        moved = away > 4 * np.spacing(np.abs(centres))
        # Medians ignore outliers. Cells at the centre narrow the width, but cannot make it 0.
        shares = moved.sum(axis=0) / (rows == rows).sum(axis=0).clip(1)
        widths = 0.6 * _medians(np.where(moved, away, np.nan)) * shares
        varies, together = widths > 0, np.zeros(len(rows), np.int64)
        widths = np.where(varies, widths, np.abs(centres).clip(1))

        def fitted(asinh: bool) -> Transform:
            unit = Transform(centres, widths, asinh, np.ones(len(centres)))
            _, variances = measure(unit(rows), together, None, 1, Structure.DIAGONAL).overall()
            return replace(unit, gains=np.where(varies, variances, 1.0) ** -0.5)

        return fitted(False), fitted(True)

    def __call__(self, rows: Array) -> Array:
        if rows.shape[1] != len(self.centres):  # The kernel checks no bounds.
            raise ValueError(f"Expected {len(self.centres)} numeric columns, not {rows.shape[1]}.")
        out = np.empty(rows.shape[::-1])
        if not warp_rows(rows, self.centres, self.widths, self.asinh, self.gains, out):
            raise NotFiniteError
        return out.T

    def select(self, columns: Array) -> "Transform":
        return Transform(
            self.centres[columns], self.widths[columns], self.asinh, self.gains[columns]
        )

    def inverse(self, transformed: Array) -> Array:
        plain = transformed / self.gains
        plain = np.sinh(plain.clip(-np.log(FARTHEST), np.log(FARTHEST))) if self.asinh else plain
        return plain * self.widths + self.centres

    def log_slopes(self, rows: Array) -> Array:
        """(rows, columns): the log derivative, by which the transform scales a density."""
        linear = np.log(self.gains / self.widths)
        if not self.asinh:
            return np.where(rows == rows, linear, np.nan)
        plain = ((rows - self.centres) / self.widths).clip(-FARTHEST, FARTHEST)
        return linear - np.log1p(plain**2) / 2

    def convert(self, moments: Moments, source: "Transform") -> Moments:
        """Moments measured under `source`, as they would about be under this transform.

        Each column's mean and variance move by quadrature, and correlations stay.
        """
        variances = moments.covariances().diagonals()
        nodes, shares = np.polynomial.hermite_e.hermegauss(3)
        points = [self(source.inverse(moments.means + node * variances**0.5)) for node in nodes]
        means = points[1] + np.average(np.subtract(points, points[1]), axis=0, weights=shares)
        moved = np.average((np.array(points) - means) ** 2, axis=0, weights=shares)
        if moments.structure is Structure.SHARED:
            moved = (moved * moments.counts).sum(axis=0) * reciprocal(moments.counts.sum(axis=0))
        stretch = np.sqrt(moved / np.where(variances > 0, variances, np.inf))
        means = np.ascontiguousarray(means * (moments.counts > 0))
        return replace(moments, means=means, scatter=moments.scatter.scaled(stretch))


def varying(rows: Array) -> Array:
    """(columns,): whether the cells differ by more than rounding."""
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    return high - low > 8 * np.spacing(np.abs(high))


def _medians(rows: Array) -> Array:
    """Of each column's observed cells, or 0 where there are none."""
    counts = (rows == rows).sum(axis=0)
    ordered = np.sort(np.ascontiguousarray(rows.T))  # NaN comes last.
    middle = np.array([(counts - 1) // 2, counts // 2]).clip(0)
    return np.nan_to_num(np.take_along_axis(ordered, middle.T, axis=1).mean(axis=1))
