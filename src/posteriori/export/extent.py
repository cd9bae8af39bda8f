"""Holding, compressing and fading the cells that lie far beyond the training rows."""

from collections.abc import Callable

import numpy as np

from posteriori.densities.extent import FADE_LENGTH, FADE_START, FADE_STEPS, MARGIN, Extent
from posteriori.export.graph import Value
from posteriori.export.spans import Rows, Span
from posteriori.kernels.extent import MOST_EXCESS, MOST_RATIO
from posteriori.model.fading import KEPT_LEAD


def held(rows: Rows, extent: Extent, margin: float = MARGIN) -> Rows:
    """Return the rows with their numbers as `Extent.hold` gives them."""
    if not extent.body.size:  # There are no numeric columns.
        return rows
    cells = rows.numbers
    rows.span.refuse(cells.is_inf())
    low, high, low_span, high_span = extent.ends.T[..., None]
    lowest = low - margin * low_span
    highest = high + margin * high_span
    cells = (cells > highest).where(highest, (cells < lowest).where(lowest, cells))
    return rows._replace(numbers=_compressed(cells, extent))


def _compressed(cells: Value, extent: Extent) -> Value:
    """Return the cells as they are between their column's knots, and on a log scale beyond."""
    low_knot, high_knot, scale = extent.knots.T[..., None]

    def shrunk(distances: Value) -> Value:
        ratios: Value = distances * (1 / scale)
        logs: Value = ratios.clip(0.0, MOST_RATIO).log1p() * scale
        return logs

    above = shrunk(cells - high_knot) + high_knot
    below = low_knot - shrunk(low_knot - cells)
    compressed: Value = (cells > high_knot).where(above, (cells < low_knot).where(below, cells))
    return compressed


def excess(cells: Value, extent: Extent) -> Value:
    """Return what `Extent.excess` does, but as (columns, rows)."""
    low, high, low_span, high_span = extent.ends.T[..., None]
    beyond: Value = (cells < low).where((low - cells) / low_span, (cells - high) / high_span)
    return (beyond > 0.0).where(beyond, 0.0).at_most(MOST_EXCESS)  # A gap's NaN becomes 0.


def faded(rows: Rows, extent: Extent, posteriors_of: Callable[[Rows], Value]) -> Value:
    """Return (classes, rows) posteriors as in `model.fading`, given those before any fading."""
    before = posteriors_of(rows)
    if not extent.body.size:
        return before
    after = _mean_over_fades(rows, _fades(rows.numbers, extent), before, posteriors_of)
    share = _allowed_share(before, after)
    return before + (after - before) * share


def _fades(cells: Value, extent: Extent) -> Value:
    """Return what `Extent.fades` does, but as (columns, rows)."""
    steps = (excess(cells, extent) - FADE_START) * (FADE_STEPS / FADE_LENGTH)
    return steps.apply("Ceil").clip(0.0, float(FADE_STEPS)) * (1 / FADE_STEPS)


def _mean_over_fades(
    rows: Rows, fades: Value, before: Value, posteriors_of: Callable[[Rows], Value]
) -> Value:
    """Return the mean of the posteriors as ever more of the fading cells are withheld."""
    span = rows.span

    def withhold_more(_: Value, thresholds: Value, total: Value) -> list[Value]:
        withheld = (fades > 0.0) & ~(fades < thresholds)
        next_thresholds = withheld.where(0.0, fades).max()
        # This span's refusals are dropped: any row without an answer was refused outside the loop.
        inner = Span(span.cells, span.row_cells)
        numbers = withheld.where(np.nan, rows.numbers)
        rest = rows._replace(span=inner, numbers=numbers, withheld=withheld)
        total += posteriors_of(rest) * (thresholds - next_thresholds)
        span.reserve(inner.row_cells)
        return [next_thresholds, total]

    largest = fades.max()
    _, mean = span.graph.loop(withhold_more, largest, before * (1.0 - largest), while_any=True)
    return mean


def _allowed_share(before: Value, after: Value) -> Value:
    """Return how far each row's posteriors may move toward `after`, and keep their winner."""
    winners = before.apply("ArgMax")
    leads = before.apply("GatherElements", winners) - before
    faded_leads = after.apply("GatherElements", winners) - after
    changes = (faded_leads - leads).abs()
    return (changes > leads).where(leads / changes, 1.0).min() * (1 - KEPT_LEAD)
