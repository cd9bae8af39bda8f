import numpy as np
import pytest

from posteriori.kernels.extent import MOST_EXCESS, hold_rows
from tests.kernels.support import SHAPES, close, every_layout, output


def plain_hold_rows(rows, ends, margin, knots):
    (low, high, low_span, high_span), (low_knot, high_knot, scale) = ends.T, knots.T
    beyond = np.fmax((low - rows) / low_span, (rows - high) / high_span)
    excess = np.fmax.reduce(beyond, axis=1, initial=0).clip(max=MOST_EXCESS)
    held = np.where(
        np.isnan(low), rows, rows.clip(low - margin * low_span, high + margin * high_span)
    )
    inside = held.clip(low_knot, high_knot)
    return (
        inside + np.sign(held - inside) * scale * np.log1p(abs(held - inside) / scale)
    ).T, excess


def case(shape, random):
    """The first column has no range, and the last no knots."""
    rows = random.normal(size=shape) * random.choice([1, 1, 5, 1e4, 1e200, np.nan], shape)
    ends = (random.random((shape[1], 4)) + 0.5) * [-3, 3, 1, 1]
    knots = (random.random((shape[1], 3)) + 0.5) * [-2, 2, 1]
    ends[0], knots[-1] = np.nan, [-np.inf, np.inf, 1]
    return rows, ends, knots


@every_layout
@pytest.mark.parametrize("margin", [0.25, np.inf])
def test_hold_rows(layout, margin, random):
    for shape in SHAPES:
        rows, ends, knots = case(shape, random)
        with output(*shape[::-1]) as out, output(shape[0]) as excess:
            hold_rows(layout(rows), ends, margin, knots, out, excess)
        for found, expected in zip(
            (out, excess), plain_hold_rows(rows, ends, margin, knots), strict=True
        ):
            close(found, expected)


@pytest.mark.parametrize("cell", [np.inf, -np.inf])
def test_only_an_infinite_cell_has_an_infinite_excess(cell, random):
    rows, ends, knots = case((9, 3), random)
    rows[2, 0] = rows[5, 1] = cell
    hold_rows(rows, ends, 0.25, knots, np.empty((3, 9)), excess := np.empty(9))
    assert np.flatnonzero(np.isinf(excess)).tolist() == [2, 5]
