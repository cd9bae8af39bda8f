"""Holding, compressing and fading the cells that lie far beyond the training rows."""

from collections.abc import Callable

import numpy as np

from posteriori.densities.extent import FADE_LENGTH, FADE_START, FADE_STEPS, MARGIN, Extent
from posteriori.export.graph import Value
from posteriori.export.spans import Rows, Span
from posteriori.kernels.extent import MOST_EXCESS, MOST_RATIO
from posteriori.model.fading import KEPT_LEAD


def held(rows: Rows, extent: Extent, margin: float = MARGIN) -> Rows:
    """As `Extent.hold`."""
    if not extent.body.size:
        return rows
    rows.span.refuse(rows.numbers.apply("IsInf"))
    cells = rows.numbers
    low, high, low_span, high_span = extent.ends.T[..., None]
    lowest = low - margin * low_span
    highest = high + margin * high_span
    cells = (cells > highest).where(highest, (cells < lowest).where(lowest, cells))

    low_knot, high_knot, scale = extent.knots.T[..., None]

    def shrunk(distances: Value) -> Value:
        ratios: Value = distances * (1 / scale)
        return ratios.apply("Clip", 0.0, MOST_RATIO).log1p().apply("Mul", scale)

    above = shrunk(cells - high_knot) + high_knot
    below = low_knot - shrunk(low_knot - cells)
    cells = (cells > high_knot).where(above, (cells < low_knot).where(below, cells))
    return rows._replace(numbers=cells)


def excess(cells: Value, extent: Extent) -> Value:
    """As `Extent.excess`, but (columns, rows)."""
    low, high, low_span, high_span = extent.ends.T[..., None]
    beyond: Value = (cells < low).where((low - cells) / low_span, (cells - high) / high_span)
    return (beyond > 0.0).where(beyond, 0.0).apply("Min", MOST_EXCESS)


def faded(rows: Rows, extent: Extent, posteriors_of: Callable[[Rows], Value]) -> Value:
    """Return (classes, rows) posteriors as in `model.fading`, given those before any fading."""
    before = posteriors_of(rows)
    if not extent.body.size:
        return before
    span = rows.span
    steps = (excess(rows.numbers, extent) - FADE_START) * (FADE_STEPS / FADE_LENGTH)
    fades = steps.apply("Ceil").apply("Clip", 0.0, float(FADE_STEPS)) * (1 / FADE_STEPS)

    def withhold_more(_: Value, level: Value, total: Value) -> list[Value]:
        withheld = (fades > 0.0).apply("And", (fades < level).apply("Not"))
        next_level = withheld.where(0.0, fades).max()
        # Any row that has no answer was refused outside the loop already.
        inner = Span(span.cells, span.row_cells)
        rest = rows._replace(
            span=inner, numbers=withheld.where(np.nan, rows.numbers), withheld=withheld
        )
        total += posteriors_of(rest) * (level - next_level)
        span.reserve(inner.row_cells)
        return [next_level, total]

    most = fades.max()
    _, after = span.graph.loop(withhold_more, most, before * (1.0 - most), while_any=True)

    winner = before.apply("ArgMax")
    gaps = before.apply("GatherElements", winner) - before
    changes = (after.apply("GatherElements", winner) - after - gaps).apply("Abs")
    share = (changes > gaps).where(gaps / changes, 1.0).min() * (1 - KEPT_LEAD)
    return before + (after - before) * share
